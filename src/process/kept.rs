//! The supervisor's handle on a program that runs under a keeper.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::Environment;
use super::table::{Process, Table};
use crate::problem::{FileContext, Result};

/// Starts programs for one run.
#[derive(Clone)]
pub struct Launcher {
    /// The `foredeck` binary.
    pub executable: PathBuf,
    /// Holds a file per live keeper, so that one left over from a crash can be found.
    pub records: PathBuf,
    pub folder: PathBuf,
    pub environment: Environment,
    /// The program that runs the commands of goals and scripts.
    pub shell: String,
    /// The only places that Landlock lets it write to. Empty for no limit.
    pub writable: Vec<PathBuf>,
    /// The words before the program that start it in a sandbox.
    pub wrapper: Vec<OsString>,
}

/// Dropping this ends the program and all that it started.
pub struct Kept {
    pub child: Child,
    keeper: Process,
    record: PathBuf,
}

impl Launcher {
    /// Starts a program with its output and errors piped.
    pub fn spawn(&self, program: &Path, arguments: &[impl AsRef<OsStr>], input: Stdio) -> Result<Kept> {
        self.spawn_with(program, arguments, [input, Stdio::piped(), Stdio::piped()])
    }

    pub fn spawn_with(
        &self,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
        [input, output, errors]: [Stdio; 3],
    ) -> Result<Kept> {
        let child = Command::new(&self.executable)
            .arg("keeper")
            .args(self.writable.iter().flat_map(|path| ["--writable".as_ref(), path.as_os_str()]))
            .arg("--")
            .args(&self.wrapper)
            .arg(program)
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.environment.0)
            .env(super::keeper::PARENT_VARIABLE, std::process::id().to_string())
            .stdin(input)
            .stdout(output)
            .stderr(errors)
            .process_group(0)
            .spawn()
            .at("start a program in", &self.folder)?;
        let id = child.id().unwrap_or_default();
        let keeper = Table::read().find(id).unwrap_or(Process { id, started: String::new() });
        let kept = Kept { child, record: self.records.join(id.to_string()), keeper };
        fs::create_dir_all(&self.records).at("create", &self.records)?;
        fs::write(&kept.record, &kept.keeper.started).at("write", &kept.record)?;
        Ok(kept)
    }
}

impl Kept {
    pub fn id(&self) -> u32 {
        self.keeper.id
    }

    /// Waits for the program to end by itself. Nothing that it started is left afterwards.
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        let was_running = self.child.id().is_some();
        let status = self.child.wait().await.ok();
        // A keeper that was killed could not clean up; its group is the best that is left.
        if was_running && status.is_some_and(|status| status.signal().is_some()) {
            let _ = Pid::from_raw(self.keeper.id as i32).map(|group| kill_process_group(group, Signal::KILL));
        }
        status
    }

    pub async fn end(&mut self) -> Option<ExitStatus> {
        self.ask_to_stop();
        self.wait().await
    }

    fn ask_to_stop(&self) {
        // Until the child is reaped, its id cannot have been reused.
        if self.child.id().is_some() {
            self.keeper.signal(Signal::TERM);
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.ask_to_stop();
        let _ = fs::remove_file(&self.record);
    }
}

/// "exit code 3", "signal 9". A keeper passes on a signal as 128 plus its number.
pub fn describe_exit(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status.signal())) {
        Some((Some(code @ 129..160), _)) => format!("exit code {code} (signal {})", code - 128),
        Some((Some(code), _)) => format!("exit code {code}"),
        Some((_, Some(signal))) => format!("signal {signal}"),
        _ => "an unknown status".to_owned(),
    }
}

/// Ends the keepers that an earlier supervisor left behind, with their descendants.
pub fn end_leftovers(records: &Path) {
    for record in fs::read_dir(records).into_iter().flatten().flatten() {
        let id = record.file_name().to_str().and_then(|name| name.parse().ok());
        if let (Some(id), Ok(started)) = (id, fs::read_to_string(record.path())) {
            let keeper = Process { id, started };
            let began = Instant::now();
            let mut table = Table::read();
            while table.is_alive(&keeper) && began.elapsed() < Duration::from_secs(5) {
                table.descendants(id).iter().for_each(|process| process.signal(Signal::KILL));
                keeper.signal(Signal::CONT);
                keeper.signal(Signal::TERM);
                std::thread::sleep(Duration::from_millis(10));
                table = Table::read();
            }
        }
        let _ = fs::remove_file(record.path());
    }
}
