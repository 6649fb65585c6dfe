//! Running the user's editor or shell in a workspace.

use std::path::{Path, PathBuf};

use crate::problem::{Problem, Result};
use crate::process::Environment;

#[derive(Clone, Debug)]
pub struct Visit {
    pub workspace: PathBuf,
    /// A file and a line for the editor; without them, a shell.
    pub file: Option<(PathBuf, usize)>,
}

pub async fn hand_over(visit: &Visit, project: &Path) -> Result<()> {
    let own = Environment::current();
    let mut command = tokio::process::Command::new("/bin/sh");
    let (variable, program) = match &visit.file {
        Some((path, line)) => {
            // The variable may hold arguments, as for git. The file's name is never part of the script.
            let editor = own.get("VISUAL").or(own.get("EDITOR")).unwrap_or("vi");
            let takes_line = ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "hx", "kak", "micro"];
            let name = editor.split_whitespace().next().and_then(|program| program.rsplit('/').next());
            command.args(["-c", &format!("{editor} \"$@\""), "editor"]);
            command
                .args(name.filter(|name| takes_line.contains(name)).map(|_| format!("+{line}")))
                .arg(visit.workspace.join(path));
            ("EDITOR", editor)
        }
        None => {
            println!("This is the run's workspace. What you change becomes a step; leave with `exit`.");
            let shell = own.get("SHELL").unwrap_or("/bin/sh");
            command.args(["-c", "exec \"$0\"", shell]).env_clear().envs(own.for_workspace(project, &visit.workspace).0);
            ("SHELL", shell)
        }
    };
    match command.current_dir(&visit.workspace).status().await {
        Ok(status) if visit.file.is_none() || !matches!(status.code(), Some(126 | 127)) => Ok(()),
        _ => Err(Problem::new(
            format!("`{program}` could not be run in the workspace"),
            format!("Set {variable} to a program that is installed."),
        )),
    }
}
