//! Drives an agent over the Agent Client Protocol and reports what it does in our own terms.
//!
//! The official crate carries the JSON-RPC. Messages are read as plain JSON, because real agents
//! send fields and shapes that the schema lacks, and a strict reading would lose whole updates.

mod actions;
mod adapters;
mod call_result;
mod calls;
mod codex;
mod driver;
mod ending;
mod event;
mod identity;
mod incoming;
mod json;
mod limits;
mod message;
mod needs;
mod options;
mod own_files;
mod plan;
mod profile;
mod questions;
mod reply;
mod session;
mod setup;
mod tasks;
mod transport;
mod turn;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::Instrument;

pub use adapters::version_of;
pub use calls::{CallStatus, Proposal, ToolCall};
pub use codex::daemon_folder as codex_daemon_folder;
pub use event::{AgentEvent, SessionFacts, Speech};
pub use identity::SERVER_NAME;
pub use limits::is_overload;
pub use message::{Image, Message};
pub use options::{Options, find_offer};
pub use own_files::OwnFiles;
pub use profile::{Profile, Quirk};
pub use questions::Form;
pub use reply::{PermissionReply, Reply};
pub use setup::{Bridge, Setup, Wishes};
pub use turn::TurnEnd;

use crate::problem::Result;
use crate::process::Launcher;
use crate::run::Setting;
use driver::{Driver, Order};

/// How many events may wait for the run before the agent is made to wait.
const BACKLOG: usize = 1024;

pub struct Agent {
    pub events: mpsc::Receiver<AgentEvent>,
    /// The id of the keeper that all its processes descend from.
    pub keeper: u32,
    orders: mpsc::UnboundedSender<Order>,
    driver: JoinHandle<()>,
}

impl Agent {
    /// `files` is a folder of the run's own, outside the workspace.
    pub fn start(setup: Setup, program: PathBuf, mut launcher: Launcher, files: &Path) -> Result<Self> {
        let invocation = setup.profile.prepare(program, &mut launcher.environment, files)?;
        if setup.profile.has(Quirk::CodexAllowances) {
            codex::overrule_allowances(&mut launcher.environment, &setup.workspace, &setup.subfolder)?;
        }
        let process = launcher.spawn(&invocation.program, &invocation.arguments, Stdio::piped())?;
        let (event_sender, events) = mpsc::channel(BACKLOG);
        let (orders, order_receiver) = mpsc::unbounded_channel();
        let (translator, reporting) = (Arc::new(Mutex::new(incoming::Translator::new(&setup))), Arc::default());
        let driver =
            Driver { setup: Arc::new(setup), events: event_sender, orders: orders.clone(), translator, reporting };
        Ok(Self {
            events,
            keeper: process.id(),
            orders,
            driver: tokio::spawn(driver.run(process, order_receiver).in_current_span()),
        })
    }

    fn order(&self, order: Order) {
        // If the agent has gone, `Ended` is on its way.
        let _ = self.orders.send(order);
    }

    pub fn prompt(&self, message: Message) {
        self.order(Order::Prompt(message));
    }

    pub fn steer(&self, message: Message) {
        self.order(Order::Steer(message));
    }

    pub fn cancel(&self) {
        self.order(Order::Cancel);
    }

    /// Takes it out of its plan mode, or any other in which it does not ask.
    pub fn restore_mode(&self) {
        self.order(Order::RestoreMode);
    }

    /// Gives the options as they are afterwards.
    pub fn choose(&self, setting: Setting, wanted: String) -> oneshot::Receiver<Result<Options>> {
        let (reply, chosen) = oneshot::channel();
        self.order(Order::Choose(setting, wanted, reply));
        chosen
    }

    /// Returns when the agent and all that it started are gone.
    pub async fn end(self) {
        drop(self.events);
        let _ = self.driver.await;
    }
}
