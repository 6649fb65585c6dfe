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
mod identity;
mod incoming;
mod json;
mod limits;
mod message;
mod options;
mod own_files;
mod plan;
mod profile;
mod questions;
mod reply;
mod session;
mod tasks;
mod transport;
mod turn;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::Instrument;

pub use adapters::version_of;
pub use calls::{CallStatus, Proposal, ToolCall};
pub use identity::SERVER_NAME;
pub use limits::is_overload;
pub use message::{Image, Message};
pub use options::{Options, find_offer};
pub use own_files::OwnFiles;
pub use profile::{Profile, Quirk};
pub use questions::Form;
pub use reply::{PermissionReply, Reply};
pub use session::SessionFacts;
pub use turn::TurnEnd;

use crate::problem::{Problem, Result};
use crate::process::Launcher;
use crate::run::{PlanEntry, Setting, SlashCommand, Usage};
use driver::{Driver, Order};

/// How many events may wait for the run before the agent is made to wait.
const BACKLOG: usize = 1024;

#[derive(Debug)]
pub enum AgentEvent {
    Ready(Box<SessionFacts>),
    Speech(Speech),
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
    /// It has changed its own options, as after one of its slash commands.
    Options(Options),
    /// It has begun a turn by itself.
    Woke,
    TurnEnded(TurnEnd),
    /// The end of a turn that it began, and that no prompt joined.
    OwnTurnEnded(TurnEnd),
    /// A sentence about something that it sent or lacks, which Foredeck can do nothing about.
    Unsupported(String),
    /// Something on its output that is not part of the protocol.
    Noise(String),
    /// The process is gone, and so is all that it started.
    Ended(Problem),
}

/// A piece of a message or of the model's thinking.
#[derive(Debug)]
pub struct Speech {
    pub text: String,
    /// The call that started the subagent which speaks.
    pub parent: Option<String>,
    pub is_thinking: bool,
    /// The agent has marked it as the start of another message.
    pub is_new: bool,
}

pub struct Setup {
    pub profile: Profile,
    pub workspace: PathBuf,
    /// A session to pick up again, if the agent can.
    pub reload: Option<String>,
    pub wishes: Wishes,
    pub bridge: Bridge,
    /// Where Claude Code keeps the project's memory.
    pub memory: Option<PathBuf>,
    pub own_files: OwnFiles,
    /// In US dollars, for an agent that can stop itself there.
    pub max_cost: Option<f64>,
}

/// What to set in a session before its first prompt.
#[derive(Default)]
pub struct Wishes {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub options: BTreeMap<String, String>,
    pub plan_mode: bool,
    /// The agent has taken these before.
    pub were_in_force: bool,
}

/// How the agent's MCP server and hook reach the supervisor.
pub struct Bridge {
    pub program: PathBuf,
    pub socket: String,
    pub token: String,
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
