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
mod housekeeping;
mod incoming;
mod json;
mod limits;
mod message;
mod plan;
mod profile;
mod questions;
mod session;
mod transport;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::Instrument;

pub use adapters::version_of;
pub use calls::{CallStatus, Proposal, ToolCall};
pub use housekeeping::SERVER_NAME;
pub use incoming::{PermissionReply, Reply};
pub use message::{Image, Message};
pub use profile::{Profile, Quirk};
pub use questions::Form;
pub use session::{SessionFacts, find_model};

use crate::problem::{Problem, Result};
use crate::process::Launcher;
use crate::run::{PlanEntry, SlashCommand, Timestamp, Usage};
use driver::{Driver, Order};

/// How many events may wait for the run before the agent is made to wait.
const BACKLOG: usize = 1024;

#[derive(Debug)]
pub enum AgentEvent {
    Ready(SessionFacts),
    Text(String),
    Call(ToolCall),
    Plan(Vec<PlanEntry>),
    /// Its cost counts from the start of this process's session.
    Usage(Usage),
    /// How many a turn took.
    Tokens(u64),
    Commands(Vec<SlashCommand>),
    Credential(String),
    Permission(Vec<Proposal>, PermissionReply),
    Questions(Form, Reply),
    /// Whether a steering message joined the turn.
    Steered(bool),
    TurnEnded(TurnEnd),
    /// Something on its output that is not part of the protocol.
    Noise(String),
    /// The process is gone, and so is all that it started.
    Ended(Problem),
}

#[derive(Debug, PartialEq, Eq)]
pub enum TurnEnd {
    Finished,
    Cancelled,
    Failed(Problem),
    /// A rate or usage limit, and when it resets if that is known.
    Limited {
        said: String,
        resets: Option<Timestamp>,
    },
}

pub struct Setup {
    pub profile: Profile,
    pub workspace: PathBuf,
    /// A session to pick up again, if the agent can.
    pub reload: Option<String>,
    pub model: Option<String>,
    pub bridge: Bridge,
    /// Where Claude Code keeps the project's memory.
    pub memory: Option<PathBuf>,
}

/// How the agent starts our MCP server.
pub struct Bridge {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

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
            codex::overrule_allowances(&mut launcher.environment, &setup.workspace)?;
        }
        let process = launcher.spawn(&invocation.program, &invocation.arguments, Stdio::piped())?;
        let (event_sender, events) = mpsc::channel(BACKLOG);
        let (orders, order_receiver) = mpsc::unbounded_channel();
        let translator =
            Arc::new(Mutex::new(incoming::Translator::new(setup.profile.clone(), setup.workspace.clone())));
        let driver = Driver { setup: Arc::new(setup), events: event_sender, orders: orders.clone(), translator };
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

    pub fn choose_model(&self, model: String) -> oneshot::Receiver<Result<String>> {
        let (reply, chosen) = oneshot::channel();
        self.order(Order::ChooseModel(model, reply));
        chosen
    }

    /// Returns when the agent and all that it started are gone.
    pub async fn end(self) {
        drop(self.events);
        let _ = self.driver.await;
    }
}
