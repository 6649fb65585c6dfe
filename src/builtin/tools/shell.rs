//! `bash`.
//!
//! Each command gets a shell of its own, which takes over the last one's folder, variables and functions.
//! So `exit`, `set -e` and a timeout cost none of them, and a timeout spares the jobs of earlier commands.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::Place;
use super::child::{Output, Running, exit_code, report, time_limit};
use super::gate::{Card, Gate};
use super::result::{ToolResult, failed};
use crate::process::Group;

/// Prints commands that set the variables and functions again, without those that bash keeps itself.
const SAVE_BASH: &str = r#"IFS=$'\n'; for __name in $(compgen -v); do case $__name in
    BASH_ENV) declare -p BASH_ENV ;;
    BASH* | COMP_* | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO | OPTIND | PIPESTATUS) ;;
    PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID | _ | __name) ;;
    *) declare -p "$__name" ;;
    esac; done; declare -f"#;
const SAVE_SH: &str = "set; export -p";
/// The state has been written by the time the shell exits, unless it was killed or replaced.
const STATE_PATIENCE: Duration = Duration::from_millis(200);

pub struct Shell {
    program: PathBuf,
    folder: PathBuf,
    /// Commands that restore the variables. It holds the environment, so it stays off the disk.
    state: Option<Vec<u8>>,
    background: Vec<Group>,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Shell {
    pub fn new(place: &Place) -> Self {
        let program = ["bash", "/bin/bash", "sh"].iter().find_map(|name| place.find_program(name));
        let program = program.unwrap_or_else(|| "/bin/sh".into());
        Self { program, folder: place.folder.clone(), state: None, background: Vec::new() }
    }

    pub async fn run(&mut self, place: &Place, command: &str, seconds: Option<f64>, gate: &mut Gate) -> ToolResult {
        if !self.folder.is_dir() {
            let gone = std::mem::replace(&mut self.folder, place.folder.clone());
            return Err(failed(format!(
                "Not run: {} is gone. The shell is back in the top folder.",
                place.name(&gone)
            )));
        }
        let folder = self.folder.clone();
        gate.ask(Card::new("execute", command, json!({"command": command, "cwd": folder.to_string_lossy()}))).await?;
        let executed = self.execute(place, command, time_limit(seconds)).await;
        let (output, ending) = executed.map_err(|error| failed(format!("The shell could not be started: {error}")))?;
        let remark = (self.folder != folder).then(|| format!("(The shell is now in {}.)", place.name(&self.folder)));
        Ok(report(output, ending, &remark.unwrap_or_default(), gate))
    }

    /// The shell reads this from its input. Its stderr carries the state back, and the command's errors join its output.
    fn script(&self, command: &str) -> Vec<u8> {
        let (save, eval) = if self.program.ends_with("bash") { (SAVE_BASH, "eval") } else { (SAVE_SH, "command eval") };
        // With TTIN ignored, reading a password from the terminal fails at once instead of stopping the job.
        let rest = format!(
            "\nexec 9>&2 2>&1; trap '' TTIN TTOU\n\
             __save() ( {{ set +eux; pwd -P; printf '\\0'; {save}; printf '\\0'; }} >&9 ) 2>/dev/null\n\
             trap '{{ __save; }} 2>/dev/null' EXIT\n\
             {{ {eval} {} </dev/null; {{ set -- $?; __save; }} 2>/dev/null; exit $1; }}\n",
            quoted(command)
        );
        [b"exec 8>&2 2>/dev/null\n", self.state.as_deref().unwrap_or_default(), b"\nexec 2>&8 8>&-", rest.as_bytes()]
            .concat()
    }

    async fn execute(
        &mut self,
        place: &Place,
        command: &str,
        limit: Duration,
    ) -> io::Result<(String, Result<i32, Duration>)> {
        self.background.retain(Group::is_alive);
        let mut shell = place.command(&self.program);
        // Under its bare name bash gives no line numbers in errors, which would count the restored state too.
        shell.arg0(self.program.file_name().unwrap_or_default());
        if self.state.is_some() {
            shell.env_clear();
        }
        let Running { mut child, group, mut input, output: mut pipe, errors } =
            Running::start(shell.arg("-s").current_dir(&self.folder))?;
        let mut saved = tokio::spawn(async move {
            let (mut reader, mut folder, mut state) = (BufReader::new(errors), Vec::new(), Vec::new());
            let _ = (reader.read_until(0, &mut folder).await, reader.read_until(0, &mut state).await);
            // The shell may save twice, and must not block on that.
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
            let folder = PathBuf::from(OsStr::from_bytes(folder.strip_suffix(b"\n\0")?));
            Some((folder, state.strip_suffix(b"\0")?.to_vec()))
        });
        let (script, mut output) = (self.script(command), Output::default());
        let ending = async {
            input.write_all(&script).await?;
            child.wait().await
        };
        let Ok(status) = output.read_until(&mut pipe, tokio::time::timeout(limit, ending)).await else {
            return Ok((output.text(), Err(limit)));
        };
        if let Ok(Ok(Some((folder, state)))) = tokio::time::timeout(STATE_PATIENCE, &mut saved).await {
            (self.folder, self.state) = (folder, Some(state));
        }
        if group.is_alive() {
            self.background.push(group);
            // A server that logs would die of a closed pipe.
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
        Ok((output.text(), Ok(exit_code(status?))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Environment;

    #[tokio::test]
    async fn bash_and_sh_keep_their_state_through_errors_exits_and_timeouts() {
        for program in ["/bin/bash", "/bin/sh"].map(PathBuf::from).into_iter().filter(|program| program.exists()) {
            let scratch = tempfile::tempdir().unwrap();
            let given = [("PATH", "/usr/bin:/bin"), ("GONE", "here")].map(|(name, value)| (name.into(), value.into()));
            let place = Place::new(scratch.path().canonicalize().unwrap(), Environment(given.into()));
            let mut shell = Shell { program, ..Shell::new(&place) };
            let mut run = async |command: &str, seconds| {
                shell.execute(&place, command, Duration::from_secs(seconds)).await.unwrap()
            };
            let set =
                "mkdir sub; cd sub; plain=\"it's\n$((1+1))\"; export SHARED=yes; unset GONE; echo oops >&2; exit 3";
            assert_eq!(run(set, 60).await, ("oops\n".to_owned(), Ok(3)));
            assert_eq!(run("echo 'unclosed", 60).await.1, Ok(2));
            assert_eq!(run("set -e; trap 'echo bye' EXIT; later=kept; cat", 60).await, ("bye\n".to_owned(), Ok(0)));
            assert!(run("while :; do :; done", 1).await.1.is_err());
            let (output, _) =
                run("false; echo \"$plain\" $later ${GONE-unset} ${PWD##*/}; sh -c 'echo $SHARED'", 60).await;
            assert_eq!(output, "it's\n2 kept unset sub\nyes\n");
        }
    }
}
