//! `foredeck contain`: the work that needs a process of its own, with one thread.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Subcommand;

#[cfg(target_os = "linux")]
use super::linux::enter;
use super::plan::Plan;
#[cfg(not(target_os = "linux"))]
use super::seatbelt::enter;
use super::{outside, self_test};

#[derive(Subcommand)]
pub enum Task {
    /// Run a program in the sandbox that a plan describes
    Enter { plan: PathBuf, program: OsString, arguments: Vec<OsString> },
    /// Hold a run's network
    #[cfg(target_os = "linux")]
    Network,
    /// Change the mounts of a sandbox that is running
    #[cfg(target_os = "linux")]
    Change { process: u32, change: String },
    /// Try what the self-test expects to fail
    Probe { folder: PathBuf, server: u16, proxy: u16 },
    /// Have the supervisor run a command outside the sandbox
    Outside(outside::Shim),
}

pub fn perform(task: Task) -> ExitCode {
    let result = match task {
        Task::Enter { plan, program, arguments } => run_inside(&plan, program, arguments),
        #[cfg(target_os = "linux")]
        Task::Network => super::linux::hold_network().map(|()| 0),
        #[cfg(target_os = "linux")]
        Task::Change { process, change } => {
            let change = serde_json::from_str(&change).map_err(io::Error::from);
            change.and_then(|change| super::linux::change(process, &change)).map(|()| 0)
        }
        Task::Probe { folder, server, proxy } => self_test::probe(&folder, server, proxy).map(|()| 0),
        Task::Outside(shim) => shim.run(),
    };
    result.map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("foredeck's sandbox: {error}");
        ExitCode::from(126)
    })
}

fn run_inside(plan: &Path, program: OsString, arguments: Vec<OsString>) -> io::Result<u8> {
    let plan: Plan = serde_json::from_slice(&std::fs::read(plan)?)?;
    let mut command = Command::new(program);
    plan.apply_variables(command.args(arguments));
    enter(&plan, command)
}
