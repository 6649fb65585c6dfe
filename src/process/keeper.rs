//! `foredeck keeper PROGRAM…` runs a program and ends everything it started when the program
//! exits, the keeper is told to stop, or the supervisor dies.
//!
//! Agents put their commands in new sessions, so signalling a process group misses them. On Linux
//! the keeper is a subreaper and inherits every orphan. Elsewhere it notes descendants once a second.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getppid, wait};
use tokio::signal::unix::{SignalKind, signal};

use super::table::{Process, Table};

/// How long a process gets to save its state before it is killed.
const GRACE: Duration = Duration::from_millis(1500);
/// Holds the id of the process that starts a keeper.
pub(super) const PARENT_VARIABLE: &str = "FOREDECK_KEEPER_PARENT";

/// With `writable` paths, nothing starts unless the sandbox holds.
pub async fn keep(program: &OsString, arguments: &[OsString], writable: &[PathBuf]) -> ExitCode {
    if !writable.is_empty() && super::landlock::confine(writable) == crate::run::Confinement::Unavailable {
        eprintln!("the sandbox could not be set up");
        return ExitCode::from(126);
    }
    match watch(program, arguments).await {
        Ok(code) => ExitCode::from(code),
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            ExitCode::from(127)
        }
    }
}

async fn watch(program: &OsString, arguments: &[OsString]) -> io::Result<u8> {
    let mut child_changed = signal(SignalKind::child())?;
    let mut told_to_stop = signal(SignalKind::terminate())?;
    let mut parent_ended = signal(SignalKind::user_defined1())?;
    let supervisor = getppid();
    let inherits_orphans = inherit_orphans();
    // Its death is signalled only from here on, and it may have died before it could record this keeper.
    if std::env::var(PARENT_VARIABLE).is_ok_and(|parent| parent != Pid::as_raw(getppid()).to_string()) {
        return Ok(143);
    }
    // `reap` waits for it, along with the orphans.
    let child = Pid::from_child(&Command::new(program).args(arguments).env_remove(PARENT_VARIABLE).spawn()?);
    // So that the reader notices when the program closes its output.
    let _ = std::fs::File::options().write(true).open("/dev/null").map(rustix::stdio::dup2_stdout);
    let mut seen = Vec::new();
    let code = loop {
        tokio::select! {
            _ = child_changed.recv() => if let Some(code) = reap(child) { break code },
            _ = told_to_stop.recv() => break 143,
            // Linux also signals the end of the mere thread that started this process.
            _ = parent_ended.recv() => if getppid() != supervisor { break 143 },
            () = tokio::time::sleep(Duration::from_secs(1)), if !inherits_orphans => {
                note_descendants(&mut seen);
                if getppid() != supervisor {
                    break 143;
                }
            }
        }
    };
    let began = Instant::now();
    note_descendants(&mut seen);
    seen.iter().for_each(|process| process.signal(Signal::TERM));
    while !seen.is_empty() && began.elapsed() < GRACE * 3 {
        if began.elapsed() > GRACE {
            seen.iter().for_each(|process| process.signal(Signal::KILL));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
        note_descendants(&mut seen);
    }
    reap(child);
    Ok(code)
}

#[cfg(target_os = "linux")]
fn inherit_orphans() -> bool {
    use rustix::process::{getpid, set_child_subreaper, set_parent_process_death_signal};
    set_child_subreaper(Some(getpid())).is_ok() && set_parent_process_death_signal(Some(Signal::USR1)).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn inherit_orphans() -> bool {
    false
}

/// Keeps parents before their children.
fn note_descendants(seen: &mut Vec<Process>) {
    let table = Table::read_own();
    seen.retain(|process| table.is_alive(process));
    let roots: Vec<u32> = seen.iter().map(|process| process.id).chain([std::process::id()]).collect();
    let mut known: HashSet<_> = seen.iter().cloned().collect();
    seen.extend(roots.into_iter().flat_map(|root| table.descendants(root)).filter(|it| known.insert(it.clone())));
}

/// Collects every child that has ended, and gives the exit code of `child` if it is one of them.
fn reap(child: Pid) -> Option<u8> {
    let mut code = None;
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        if pid == child {
            code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    code.map(|code| code as u8)
}
