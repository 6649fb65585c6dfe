//! What waits at the sandbox's boundary for the run to decide.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::policy::Address;
use crate::process::Environment;

pub enum Crossing {
    Connection(Connection),
    Command(OutsideCall),
}

/// Whose program has made a connection. The agent and the scripts each have a proxy of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Agent,
    Script,
}

/// Dropping it refuses the connection.
pub struct Connection {
    pub address: Address,
    /// Known only if it came through a proxy.
    pub origin: Option<Origin>,
    pub(super) client: OwnedFd,
    pub(super) verdict: oneshot::Sender<Result<(), String>>,
}

#[derive(Serialize, Deserialize)]
pub struct CallRequest {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: Environment,
}

/// Dropping it refuses the command.
pub struct OutsideCall {
    pub(super) request: CallRequest,
    pub(super) client: OwnedFd,
    /// With the names of the caller's variables that go along.
    pub(super) verdict: oneshot::Sender<Result<Vec<String>, String>>,
}

impl OutsideCall {
    pub fn words(&self) -> &[String] {
        &self.request.words
    }

    pub fn folder(&self) -> &PathBuf {
        &self.request.folder
    }

    /// The words as one line for a shell.
    pub fn command(&self) -> String {
        shlex::try_join(self.words().iter().map(String::as_str)).unwrap_or_default()
    }
}

impl Crossing {
    pub fn origin(&self) -> Option<Origin> {
        if let Self::Connection(connection) = self { connection.origin } else { None }
    }

    /// A command gets these of its caller's variables.
    pub fn allow(self, variables: Vec<String>) {
        match self {
            Self::Connection(connection) => drop(connection.verdict.send(Ok(()))),
            Self::Command(call) => drop(call.verdict.send(Ok(variables))),
        }
    }

    /// The program is given the `explanation`, where its protocol has room for one.
    pub fn refuse(self, explanation: String) {
        match self {
            Self::Connection(connection) => drop(connection.verdict.send(Err(explanation))),
            Self::Command(call) => drop(call.verdict.send(Err(explanation))),
        }
    }

    /// False once the program has given up, or has ended.
    pub fn is_awaited(&self) -> bool {
        #[cfg(target_os = "linux")]
        const CLOSED: PollFlags = PollFlags::RDHUP;
        #[cfg(not(target_os = "linux"))]
        const CLOSED: PollFlags = PollFlags::HUP;
        let (Self::Connection(Connection { client, .. }) | Self::Command(OutsideCall { client, .. })) = self;
        poll(&mut [PollFd::new(client, CLOSED)], Some(&Timespec::default())) == Ok(0)
    }
}
