//! What an update asks the dashboard's loop to do.

use std::path::PathBuf;

use crate::protocol::{Command, Order};
use crate::run::{Run, RunId, StepNumber};
use crate::trajectory::Export;
use crate::tui::diff::{Job, Slot};
use crate::tui::model::{Model, Subject};
use crate::tui::notification::Notification;
use crate::tui::overlay::Overlay;
use crate::tui::viewer::Viewed;
use crate::tui::visit::Visit;

pub enum Effect {
    Send(Command, Purpose),
    LayOut(Job),
    /// Hands the terminal to an editor or a shell, and then sends the command.
    HandOver {
        visit: Visit,
        then: Command,
    },
    /// Hands it to the own interface of this run's agent.
    Attach(String),
    /// Has the user's own editor change this text.
    Compose(String),
    /// Hands it to the system's viewer.
    View(Viewed),
    Save(PathBuf, Export),
    Suspend,
    Redraw,
    Copy(String),
    Notify(Notification),
    /// Saves the drafts, and adds to the history.
    Remember {
        sent: Option<String>,
    },
    Reconnect,
    Quit,
}

/// Why a command was sent, and so what to do with its reply.
#[derive(Clone, Debug)]
pub enum Purpose {
    Watch,
    Agents,
    ProjectFile,
    Proposal,
    Survey,
    Checkout,
    /// Fills the dialog that awaits this serial, if it is still open.
    Dialog(u64, Content),
    Hits(u64),
    Land,
    Install,
    /// A fork that takes over a run's work, and so the selection.
    Successor,
    /// The issue that this start is about.
    Issue(Box<Command>),
    Export(PathBuf),
    /// If it fails, the text is kept.
    Workflow(RunId, String),
    Steps {
        serial: u64,
        last: StepNumber,
    },
    Tail(RunId),
    Files(Option<RunId>),
    Review(Slot, Box<Subject>),
    Findings(RunId),
    Preview(StepNumber),
    Form,
    /// If it fails, the words go back into that run's draft.
    Words(RunId, String),
    Editing {
        run: RunId,
        visit: Visit,
        resume: bool,
    },
    Order,
    /// An order whose success would not show otherwise.
    Announced(String),
    /// Nobody needs to hear of it.
    Quiet,
}

/// What a dialog awaits from the supervisor.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    Proposal,
    Landing,
    Accept,
    Discard,
    PullRequest(RunId),
    Workflow(RunId),
    Logs,
    Import,
    History,
    Rules,
}

pub fn steer(run: RunId, order: Order) -> Effect {
    Effect::Send(Command::Steer { run, order }, Purpose::Order)
}

pub fn visit(run: &Run, file: Option<(PathBuf, usize)>) -> Effect {
    let visit = Visit { workspace: run.assignment.workspace.clone(), file };
    Effect::Send(
        Command::Steer { run: run.id, order: Order::BeginEditing },
        Purpose::Editing { run: run.id, visit, resume: run.phase.is_active() },
    )
}

/// Agents may have been installed, and the project's settings changed, since these were last asked for.
pub fn refresh_setup(model: &Model) -> [Effect; 4] {
    let project = || model.project.clone();
    [
        Effect::Send(Command::DefaultApproval, Purpose::Proposal),
        Effect::Send(Command::Agents { project: project() }, Purpose::Agents),
        Effect::Send(Command::ProjectFile { project: project() }, Purpose::ProjectFile),
        Effect::Send(Command::Propose { project: project() }, Purpose::Proposal),
    ]
}

/// Opens a dialog that the reply fills. The key opens it, so the reply takes no focus.
pub fn await_dialog(model: &mut Model, title: &str, command: Command, content: Content) -> Vec<Effect> {
    let serial = model.next_serial();
    model.overlays.push(Overlay::Awaited { title: title.to_owned(), serial, was_typed_into: false });
    vec![Effect::Send(command, Purpose::Dialog(serial, content))]
}
