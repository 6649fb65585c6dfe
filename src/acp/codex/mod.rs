//! Overrules what a user has allowed in Codex. It has no setting for that, so each allowance is met by name.

mod approved_tools;
mod prefix_rules;

use std::path::{Path, PathBuf};

use crate::problem::Result;
use crate::process::Environment;

const FOLDER: &str = ".codex";

pub fn overrule_allowances(environment: &mut Environment, workspace: &Path) -> Result<()> {
    let home = environment.get("CODEX_HOME").map(PathBuf::from);
    let home = home.or_else(|| environment.get("HOME").map(|home| Path::new(home).join(FOLDER)));
    let folders: Vec<_> = home.into_iter().chain([workspace.join(FOLDER)]).collect();
    prefix_rules::overrule(&folders, workspace)?;
    approved_tools::overrule(&folders, environment)
}
