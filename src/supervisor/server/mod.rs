//! Puts the supervisor's parts together, and listens on its socket until it is idle or told to exit.

mod connection;
mod once;

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::github::{self, Github};
use super::hosts::{self, Hosts};
use super::hub::{FAREWELL, Hub, Signal};
use super::job::Job;
use super::log;
use super::registry::Registry;
use super::services::{Services, collect_remarks, hand_over_items};
use super::start::Starter;
use crate::config::Folders;
use crate::journal::Journal;
use crate::problem::{FileContext, Problem, Result};
use connection::{Scope, Shared};

/// How long it stays with no client and no run at work.
const LINGER: Duration = Duration::from_secs(30);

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
    allow_more_open_files();
    let mut terminated = signal(SignalKind::terminate()).map_err(Problem::internal)?;
    let mut interrupted = signal(SignalKind::interrupt()).map_err(Problem::internal)?;
    let (journal, lost) = Journal::open(&folders.journal())?;
    crate::process::end_leftovers(&folders.process_records());
    let services = assemble(folders.clone(), journal).await?;
    let (hub, registry) = (Arc::clone(&services.hub), Arc::clone(&services.registry));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), process = std::process::id(), "the supervisor has started");
    registry.report_losses(&lost).await?;
    registry.recover().await?;
    github::recover(&services.github).await?;

    let (sockets, shared) = ([folders.socket()?, folders.tool_socket()?], Arc::new(Shared::new(services)));
    let listen = |socket: &PathBuf| {
        let _ = fs::remove_file(socket);
        UnixListener::bind(socket).at("listen on", socket)
    };
    let (tools, listener) = (listen(&sockets[1])?, listen(&sockets[0])?);
    let mut busy = hub.busy.subscribe();
    let reason = loop {
        let is_idle = *busy.borrow_and_update() == 0 && !foreground;
        tokio::select! {
            (accepted, scope) = accept(&listener, &tools) => match accepted {
                Ok(stream) => drop(tokio::spawn(connection::serve(Arc::clone(&shared), stream, scope, hub.keep_alive()))),
                // Out of file descriptors, most likely; the runs at work are worth keeping.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            _ = busy.changed() => {}
            () = tokio::time::sleep(LINGER), if is_idle => break "it has nothing to do",
            () = shared.told_to_exit() => break "a client asked for it",
            _ = terminated.recv() => break "it got SIGTERM",
            _ = interrupted.recv() => break "it got SIGINT",
        }
    };
    tracing::info!("the supervisor exits, because {reason}");
    drop((listener, tools));
    let _ = sockets.map(fs::remove_file);
    registry.stop_runs().await;
    hub.spares.stop(None).await;
    hub.farewell.send_replace(());
    let _ = tokio::time::timeout(FAREWELL, hub.farewell.closed()).await;
    Ok(())
}

/// Each live agent needs several, and macOS starts a program with 256. This many is the most that macOS grants.
fn allow_more_open_files() {
    const WANTED: u64 = 10_240;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: Some(limit.maximum.unwrap_or(WANTED).min(WANTED)), ..limit });
    }
}

async fn accept(clients: &UnixListener, tools: &UnixListener) -> (std::io::Result<UnixStream>, Scope) {
    let (accepted, scope) = tokio::select! {
        accepted = clients.accept() => (accepted, Scope::Everything),
        accepted = tools.accept() => (accepted, Scope::Tools),
    };
    (accepted.map(|(stream, _)| stream), scope)
}

/// Each layer gets a handle to those below it. What goes upwards goes through a channel.
async fn assemble(folders: Folders, journal: Journal) -> Result<Services> {
    let ((signals, mut signalled), (hosted, mailboxes)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let hub = Hub::new(folders, journal, signals).await?;
    let registry = Registry::new(Arc::clone(&hub), hosted);
    let hosts = Hosts::new(Arc::clone(&hub), Arc::clone(&registry));
    tokio::spawn(hosts::serve_runs(Arc::clone(&hosts), mailboxes));
    let starter = Starter::new(Arc::clone(&hub), Arc::clone(&registry), Arc::clone(&hosts));
    let github = Github::new(Arc::clone(&hub), Arc::clone(&registry), starter.clone());
    let services = Services { hub, registry: Arc::clone(&registry), hosts, starter, github: Arc::clone(&github) };
    let own = services.clone();
    tokio::spawn(async move {
        while let Some(signal) = signalled.recv().await {
            match signal {
                Signal::Wake(run) => drop(registry.submit(run, Job::Wake, None)),
                Signal::SettleBase(run) => drop(registry.submit(run, Job::SettleBase, None)),
                Signal::Reviewed(run) => {
                    let collected = collect_remarks(own.clone(), run);
                    tokio::spawn(
                        collected
                            .inspect_err(|problem| tracing::warn!("a reviewer's remarks stay in its feed: {problem}")),
                    );
                }
                Signal::HandOverItems(group, environment) => {
                    let moved = hand_over_items(own.clone(), group, environment);
                    tokio::spawn(moved.inspect_err(|problem| tracing::warn!("items stay with their shard: {problem}")));
                }
                Signal::PollGithub(project) => github.poll_now(&project),
            }
        }
    });
    Ok(services)
}
