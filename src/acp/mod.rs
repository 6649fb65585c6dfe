//! Drives an agent over the Agent Client Protocol and reports what it does in our own terms.
//!
//! `native` does the same for an agent that runs in its own interface.
//!
//! The official crate carries the JSON-RPC. Messages are read as plain JSON, because real agents
//! send fields and shapes that the schema lacks, and a strict reading would lose whole updates.

mod actions;
mod adapters;
mod bursts;
mod call_result;
mod calls;
mod codex;
mod dialect;
mod driver;
mod ending;
mod event;
mod identity;
mod incoming;
mod json;
mod limits;
mod logs;
mod message;
mod native;
mod needs;
mod options;
mod order;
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
pub use dialect::Dialect;
pub use event::{AgentEvent, SessionFacts, Speech};
pub use identity::SERVER_NAME;
pub use limits::is_overload;
pub use logs::{ConversationLog, LogCopy};
pub use message::{Image, Message};
pub use native::{Interface, Socket, run_hook};
pub use options::{Options, find_offer};
pub use order::DialogId;
pub use own_files::OwnFiles;
pub use profile::{Profile, Quirk};
pub use questions::Form;
pub use reply::{Dialog, PermissionReply, Reply};
pub use setup::{Bridge, Setup, Wishes};
pub use turn::TurnEnd;

use crate::problem::Result;
use crate::process::Launcher;
use crate::run::Setting;
use driver::Driver;
use order::{InterfaceOrder, Order};

/// How many events may wait for the run before the agent is made to wait.
const BACKLOG: usize = 1024;

pub struct Agent {
    pub events: mpsc::Receiver<AgentEvent>,
    /// The id of the keeper that all its processes descend from.
    pub keeper: u32,
    pub is_in_interface: bool,
    orders: mpsc::UnboundedSender<Order>,
    driver: JoinHandle<()>,
}

impl Agent {
    /// `files` is a folder of the run's own, outside the workspace. With an `interface`, `program` is the agent's own.
    pub fn start(
        setup: Setup,
        interface: Option<Interface>,
        program: PathBuf,
        mut launcher: Launcher,
        files: &Path,
    ) -> Result<Self> {
        let invocation = setup.profile.prepare(program, &mut launcher.environment, files)?;
        if setup.profile.has(Quirk::CodexAllowances) {
            codex::overrule_allowances(&mut launcher.environment, &setup.workspace, &setup.subfolder)?;
        }
        let (event_sender, events) = mpsc::channel(BACKLOG);
        let (orders, order_receiver) = mpsc::unbounded_channel();
        if let Some(interface) = interface {
            let link = native::Link::new(event_sender, orders.clone(), order_receiver);
            let (keeper, driver) = native::start(setup, interface, &invocation.program, (launcher, files), link)?;
            return Ok(Self {
                events,
                keeper,
                is_in_interface: true,
                orders,
                driver: tokio::spawn(driver.in_current_span()),
            });
        }
        let process = launcher.spawn(&invocation.program, &invocation.arguments, Stdio::piped())?;
        let (translator, reporting) = (Arc::new(Mutex::new(incoming::Translator::new(&setup))), Arc::default());
        let driver =
            Driver { setup: Arc::new(setup), events: event_sender, orders: orders.clone(), translator, reporting };
        Ok(Self {
            events,
            keeper: process.id(),
            is_in_interface: false,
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

    /// Tells its own interface that no prompt follows the last turn, and shows the user `remark` there.
    pub fn rest(&self, remark: String) {
        self.order(Order::Interface(InterfaceOrder::Rest(remark)));
    }

    /// Tells its own interface that what the user has typed begins no turn.
    pub fn refuse_typed(&self, reason: String) {
        self.order(Order::Interface(InterfaceOrder::Refuse(reason)));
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
