//! The supervisor: one per user, started on demand. It owns the agents, so closing a terminal stops nothing.

mod collect;
mod connection;
mod export;
mod github;
mod history;
mod hosts;
mod hub;
mod import;
mod imported;
mod landing;
mod log;
mod names;
mod notification;
mod once;
mod queries;
mod runner;
mod slots;
mod start;
mod tickets;
mod workflows;

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Folders;
use crate::journal::Journal;
use crate::problem::{FileContext, Problem, Result};
use hub::Hub;

/// How long an exit waits for a watcher that does not read.
const FAREWELL: Duration = Duration::from_secs(1);
/// How long it stays with no client and no run at work.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    User,
    /// Also a check, or anything else that descends from the supervisor.
    Agent,
}

/// Returns at once if another supervisor holds the lock. One in the `foreground` never leaves for being idle.
pub async fn serve(folders: Folders, foreground: bool) -> Result<()> {
    if !foreground {
        // Leaves the terminal's session, so that neither its hang-up nor Ctrl-C reaches us.
        let _ = rustix::process::setsid();
    }
    let mut lock = File::options().create(true).append(true).open(folders.lock()).at("create", &folders.lock())?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) if foreground => {
            return Err(Problem::new(
                "a supervisor is already running",
                "Stop it with `foredeck shutdown`, then try again.",
            ));
        }
        Err(TryLockError::WouldBlock) => return Ok(()),
        locked => locked.at("lock", &folders.lock())?,
    }
    // For people and scripts that need to find this process. A full disk is no reason not to start.
    let _ = lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id()));
    log::start(&folders.log(), !foreground)?;
    let mut terminated = signal(SignalKind::terminate()).map_err(Problem::internal)?;
    let mut interrupted = signal(SignalKind::interrupt()).map_err(Problem::internal)?;
    let (journal, lost) = Journal::open(&folders.journal())?;
    crate::process::end_leftovers(&folders.process_records());
    let hub = Hub::new(folders.clone(), journal).await?;
    hub.report_losses(&lost).await?;
    hub.recover().await?;
    github::recover(&hub).await?;

    let socket = folders.socket()?;
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    let mut busy = hub.busy.subscribe();
    loop {
        let is_idle = *busy.borrow_and_update() == 0 && !foreground;
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(tokio::spawn(connection::serve(Arc::clone(&hub), stream, hub.occupy()))),
                // Out of file descriptors, most likely; the runs at work are worth keeping.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            _ = busy.changed() => {}
            () = tokio::time::sleep(LINGER), if is_idle => break,
            () = hub.told_to_exit.notified() => break,
            _ = terminated.recv() => break,
            _ = interrupted.recv() => break,
        }
    }
    drop(listener);
    let _ = fs::remove_file(&socket);
    hub.stop_runs().await;
    hub.farewell.send_replace(());
    let _ = tokio::time::timeout(FAREWELL, hub.farewell.closed()).await;
    Ok(())
}
