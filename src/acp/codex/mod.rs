//! Overrules what a user has allowed in Codex. It has no setting for that, so each allowance is met by name.

mod approved_tools;
mod prefix_rules;

use std::path::{Path, PathBuf};

use super::profile::merge_into_variable;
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

/// Codex's usual sandbox mounts file systems, which Landlock forbids. Its older one is Landlock too, and stacks on ours.
pub fn use_landlock(environment: &mut Environment) -> Result<()> {
    merge_into_variable(environment, "CODEX_CONFIG", &serde_json::json!({"features": {"use_legacy_landlock": true}}))
}
