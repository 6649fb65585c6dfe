//! Overrules what a user has allowed in Codex. It has no setting for that, so each allowance is met by name.

mod approved_tools;
mod prefix_rules;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::problem::Result;
use crate::process::Environment;
use prefix_rules::FOLDER;

pub fn overrule_allowances(environment: &mut Environment, workspace: &Path, subfolder: &Path) -> Result<()> {
    let home = environment.get("CODEX_HOME").map(PathBuf::from);
    let home = home.or_else(|| environment.get("HOME").map(|home| Path::new(home).join(FOLDER)));
    // It reads one in each folder from the top of the project down to its own.
    let own = subfolder.ancestors().map(|folder| workspace.join(folder).join(FOLDER));
    let folders: Vec<_> = home.into_iter().chain(own).collect();
    prefix_rules::overrule(&folders, workspace)?;
    approved_tools::overrule(&folders, environment)
}

/// Codex's own sandbox does not start unless it can write here, whatever TMPDIR says.
pub fn daemon_folder() -> PathBuf {
    let folder = PathBuf::from(format!("/tmp/codex-daemon-{}", rustix::process::geteuid().as_raw()));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    folder
}
