//! Lending the terminal to the user's editor or shell, or to an agent's own interface.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, Relocation};

#[derive(Clone, Debug)]
pub struct Visit {
    pub workspace: PathBuf,
    /// A file and a line for the editor; without them, a shell.
    pub file: Option<(PathBuf, usize)>,
}

fn not_runnable(program: &str, variable: &str) -> Problem {
    Problem::new(format!("`{program}` could not be run"), format!("Set {variable} to a program that is installed."))
}

/// Says whether the editor ended well.
async fn edit(folder: &Path, file: &Path, line: Option<usize>) -> Result<bool> {
    let own = Environment::current();
    let editor = own.get("VISUAL").or(own.get("EDITOR")).unwrap_or("vi");
    let takes_line = ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "hx", "kak", "micro"];
    let name = editor.split_whitespace().next().and_then(|program| program.rsplit('/').next());
    let line = line.filter(|_| name.is_some_and(|name| takes_line.contains(&name)));
    // The variable may hold arguments, as for git. The file's name is never part of the script.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{editor} \"$@\""), "editor"]).args(line.map(|line| format!("+{line}"))).arg(file);
    match command.current_dir(folder).status().await {
        Ok(status) if !matches!(status.code(), Some(126 | 127)) => Ok(status.success()),
        _ => Err(not_runnable(editor, "EDITOR")),
    }
}

pub async fn hand_over(visit: &Visit, project: &Path) -> Result<()> {
    if let Some((path, line)) = &visit.file {
        return edit(&visit.workspace, &visit.workspace.join(path), Some(*line)).await.map(drop);
    }
    println!("This is the run's workspace. What you change becomes a step; leave with `exit`.");
    let own = Environment::current();
    let shell = own.get("SHELL").unwrap_or("/bin/sh");
    let relocation = Relocation { checkout: project, workspace: &visit.workspace, trusts_workspace: false };
    let mut command = Command::new(shell);
    command.env_clear().envs(relocation.apply(&own).0).current_dir(&visit.workspace);
    command.status().await.map(drop).map_err(|_| not_runnable(shell, "SHELL"))
}

/// In a process of its own, so that nothing is left reading the keyboard afterwards.
pub async fn attach(run: &str, project: &Path, folders: &crate::config::Folders) -> Result<()> {
    println!("Attaching to {run}. Leave its interface, or press Ctrl-Z, to come back.");
    let mut command = Command::new(std::env::current_exe().map_err(Problem::internal)?);
    // It may be relative.
    command
        .current_dir(project)
        .envs(Environment::current().get("FOREDECK_HOME").map(|_| ("FOREDECK_HOME", &folders.config)));
    let child = command.args(["attach", "--", run]).stderr(Stdio::piped()).spawn().map_err(Problem::internal)?;
    let ended = child.wait_with_output().await.map_err(Problem::internal)?;
    let said = String::from_utf8_lossy(&ended.stderr);
    let Some((_, error)) = said.rsplit_once("error: ").filter(|_| !ended.status.success()) else { return Ok(()) };
    let (cause, remedy) = error.trim().rsplit_once('\n').unwrap_or((error, ""));
    Err(Problem::new(cause, remedy))
}

/// The text as the user's editor leaves it.
pub async fn compose(text: &str, project: &Path) -> Result<String> {
    let folder = tempfile::tempdir().at("write to", &std::env::temp_dir())?;
    let path = folder.path().join("message.md");
    std::fs::write(&path, text).at("write", &path)?;
    if !edit(project, &path, None).await? {
        return Err(Problem::new("the editor ended with an error", "Your text is as it was."));
    }
    let bytes = std::fs::read(&path).at("read", &path)?;
    Ok(crate::encoding::decode(&bytes).lines().trim_end().to_owned())
}
