//! What the agent says when it must stop before the work is done.

use std::path::Path;

use tokio::process::Command;

use crate::process::Environment;
use crate::text::cut_middle;

const DIFF_BYTES: usize = 12_000;
const MOST_NEW_FILES: usize = 20;

/// The reason, and the folder's uncommitted changes as a diff.
pub async fn message(reason: &str, folder: &Path, environment: &Environment) -> String {
    let git = async |arguments: &[&str]| {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(folder).env_clear().envs(&environment.0).kill_on_drop(true);
        let output = command.env("GIT_OPTIONAL_LOCKS", "0").stdin(std::process::Stdio::null()).output().await;
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    };
    let mut diff = git(&["diff", "--no-color", "--no-ext-diff", "HEAD"]).await;
    let new_files = git(&["ls-files", "-z", "--others", "--exclude-standard"]).await;
    for file in new_files.split_terminator('\0').take(MOST_NEW_FILES) {
        diff += &git(&["diff", "--no-color", "--no-ext-diff", "--no-index", "--", "/dev/null", file]).await;
    }
    let work = match diff.trim_end() {
        "" => "Git shows no uncommitted changes.".to_owned(),
        diff => format!("The files hold my work so far:\n\n````diff\n{}\n````", cut_middle(diff, DIFF_BYTES)),
    };
    format!("\n\nI stopped before the task was done: {reason}. {work}")
}
