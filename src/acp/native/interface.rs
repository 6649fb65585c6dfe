//! What an agent's own interface is started with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::UnboundedSender;

use crate::acp::dialect::Dialect;
use crate::acp::event::AgentEvent;
use crate::problem::{FileContext, Problem, Result};
use crate::process::table::descends_from;
use crate::process::{Kept, Launcher, describe_exit};

pub struct Interface {
    pub dialect: Dialect,
    /// The program's side of the pseudo-terminal.
    pub streams: [Stdio; 3],
    /// Types into that terminal.
    pub keys: UnboundedSender<Vec<u8>>,
    pub socket: Socket,
    /// Where the agent's home folder really lies.
    pub home: PathBuf,
    /// The task, if the first prompt is about to give it.
    pub opening: Option<String>,
}

/// Where the interface reaches its driver.
pub struct Socket {
    pub(super) path: PathBuf,
    listener: UnixListener,
}

impl Socket {
    pub fn bind(path: PathBuf) -> Result<Self> {
        let _ = std::fs::remove_file(&path);
        Ok(Self { listener: UnixListener::bind(&path).at("listen on", &path)?, path })
    }

    /// Only from a descendant of `keeper`. Safe to cancel.
    pub(super) async fn accept(&self, keeper: u32) -> UnixStream {
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                continue;
            };
            let peer = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
            if peer.is_some_and(|peer| descends_from(peer, keeper)) {
                return stream;
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

pub fn spawn(launcher: &Launcher, program: &Path, arguments: Vec<String>, streams: [Stdio; 3]) -> Result<Kept> {
    let own = ["terminal".into(), "--".into(), program.into()].into_iter();
    let arguments: Vec<OsString> = own.chain(arguments.into_iter().map(Into::into)).collect();
    launcher.spawn_with(&launcher.executable, &arguments, streams)
}

/// What the end of the interface's process means.
pub fn ending(title: &str, exit: Option<ExitStatus>) -> AgentEvent {
    if exit.is_some_and(|exit| exit.success()) {
        return AgentEvent::Left;
    }
    let cause = format!("{title} exited with {}", describe_exit(exit));
    AgentEvent::Ended(Problem::new(cause, "Its own last words may say why. Deal with that, then attach again."))
}
