//! Changes the model and says what else must be done. No I/O happens here.

mod awaited;
mod commands;
mod dashboard;
mod dialogs;
mod findings;
mod forms;
mod history;
mod inbox;
mod landing;
mod loading;
mod mouse;
mod navigation;
mod outputs;
mod playback;
mod projects;
mod replies;
mod review;
mod salvage;
mod search;
mod starting;
mod survey;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseEvent};
use ratatui::layout::Rect;

use super::appearance::Appearance;
use super::appearance::keymap::Lookup;
use super::diff::{Document, Job, Slot, Spans};
use super::intent::Intent;
use super::model::{Model, Subject};
use super::notification::Notification;
use super::overlay::{Overlay, Writing};
use super::prose::Snippet;
use super::scroll::Scroll;
use super::viewer::Viewed;
use super::visit::Visit;
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply, RunElsewhere};
use crate::run::{Record, RunId, StepNumber};
use crate::trajectory::Export;

pub use loading::next_wake;
pub use projects::watch;
pub use salvage::salvage;

pub enum Message {
    Key(KeyEvent),
    /// Enter, with more text right behind it: a paste from a terminal that does not mark pastes.
    LineBreak,
    Paste(String),
    Mouse(MouseEvent),
    Resized(Rect),
    /// Whether the terminal has the focus.
    Looking(bool),
    /// From the user's own editor.
    Composed(String),
    Highlighted(Snippet, Vec<Spans>),
    Tick,
    Records(Vec<Record>),
    Elsewhere(Vec<RunElsewhere>),
    Replied(Purpose, Result<Reply>),
    LaidOut {
        slot: Slot,
        serial: u64,
        document: Arc<Document>,
    },
    Restyled(Result<Box<Appearance>>),
    Connected,
    Disconnected,
}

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
    Dialog(u64, awaited::Content),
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

fn steer(run: RunId, order: Order) -> Effect {
    Effect::Send(Command::Steer { run, order }, Purpose::Order)
}

/// Agents may have been installed, and the project's settings changed, since these were last asked for.
fn refresh_setup(model: &Model) -> [Effect; 4] {
    let project = || model.project.clone();
    [
        Effect::Send(Command::DefaultApproval, Purpose::Proposal),
        Effect::Send(Command::Agents { project: project() }, Purpose::Agents),
        Effect::Send(Command::ProjectFile { project: project() }, Purpose::ProjectFile),
        Effect::Send(Command::Propose { project: project() }, Purpose::Proposal),
    ]
}

pub fn update(model: &mut Model, message: Message) -> Vec<Effect> {
    let mut effects = Vec::new();
    match message {
        Message::Key(key) => {
            survey::renew_if_old(model);
            effects = press(model, key)
        }
        Message::Mouse(event) => effects = mouse::point(model, event),
        Message::LineBreak if dialogs::editor(model).is_some() => effects = paste(model, "\n"),
        Message::LineBreak => {}
        Message::Tick => playback::advance(model),
        Message::Paste(text) => effects = paste(model, &text),
        Message::Composed(text) => dialogs::editor(model).into_iter().for_each(|editor| editor.replace(&text)),
        Message::Resized(screen) => model.screen = screen,
        Message::Looking(is_watched) => {
            model.is_watched = is_watched;
            model.survey.is_due |= is_watched;
        }
        Message::Records(records) => effects.extend(replies::fold(model, &records)),
        Message::Elsewhere(runs) => effects.extend(projects::hear(model, runs)),
        Message::Replied(purpose, reply) => effects = replies::receive(model, purpose, reply),
        Message::LaidOut { slot, serial, document } => review::show(model.pane(slot), serial, document),
        Message::Highlighted(snippet, lines) => model.prose.highlighted(&snippet, lines),
        Message::Restyled(Ok(appearance)) => model.restyle(*appearance),
        Message::Restyled(Err(problem)) => model.warn(problem),
        Message::Connected => {
            model.is_connected = true;
            effects.push(Effect::Send(watch(model), Purpose::Watch));
        }
        Message::Disconnected => model.is_connected = false,
    }
    playback::end_if_left(model);
    if projects::follow_selection(model) {
        effects.extend(refresh_setup(model));
    }
    effects.extend(loading::wanted(model));
    effects
}

fn press(model: &mut Model, key: KeyEvent) -> Vec<Effect> {
    let mut keys = std::mem::take(&mut model.pending_keys);
    keys.push(key.into());
    let intent = match model.appearance.keymap.look_up(model.contexts(), &keys) {
        // On a question every character begins the answer.
        Lookup::Prefix
            if keys.len() == 1 && typed(key).is_some() && matches!(inbox::writing(model), Some(Writing::Answer(_))) =>
        {
            None
        }
        Lookup::Prefix => {
            model.pending_keys = keys;
            return Vec::new();
        }
        Lookup::Found(intent) => Some(intent),
        // A sequence that leads nowhere ends; only text is still typed.
        Lookup::Unbound if keys.len() > 1 && typed(key).is_none() => return Vec::new(),
        Lookup::Unbound => None,
    };
    dispatch(model, intent, if keys.len() > 1 && intent.is_some() { KeyCode::Null.into() } else { key })
}

/// Does what an action's key would do.
fn perform(model: &mut Model, intent: Intent) -> Vec<Effect> {
    dispatch(model, Some(intent), KeyCode::Null.into())
}

fn dispatch(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    model.notice = None;
    let mut effects = match (model.overlays.last(), intent) {
        (_, Some(Intent::Suspend)) => return vec![Effect::Suspend],
        (_, Some(Intent::Redraw)) => return vec![Effect::Redraw],
        (Some(_), _) if model.hides_question && intent != Some(Intent::Back) => Vec::new(),
        (Some(Overlay::Inbox(_)), _) => inbox::press(model, intent, key),
        (None | Some(Overlay::Writing(..) | Overlay::Form(_)), Some(Intent::Help)) => {
            model.completion = None;
            model.overlays.push(Overlay::Help(Scroll::default()));
            Vec::new()
        }
        (Some(_), _) => dialogs::press(model, intent, key),
        (None, _) if inbox::is_late_decision(model, key) => Vec::new(),
        (None, Some(intent)) => dashboard::act(model, intent),
        (None, None) => Vec::new(),
    };
    model.hides_question &= intent != Some(Intent::Back);
    if !model.is_connected && !matches!(effects.last(), Some(Effect::Quit)) {
        effects.insert(0, Effect::Reconnect);
    }
    effects
}

/// A paste is always text. With no editor open it begins a message.
fn paste(model: &mut Model, text: &str) -> Vec<Effect> {
    let mut effects = Vec::new();
    (model.completion, model.pending_keys) = (None, Vec::new());
    model.overlays.pop_if(|overlay| matches!(overlay, Overlay::Help(_)));
    if let [.., Overlay::Form(_), Overlay::Confirm(_)] = model.overlays[..] {
        model.overlays.pop();
    }
    if dialogs::editor(model).is_none() {
        match (inbox::writing(model), model.selected) {
            (Some(purpose), _) => writing::open(model, purpose),
            (None, Some(run)) => writing::open_message(model, run),
            (None, None) => effects = forms::open_new_run(model),
        }
    }
    dialogs::editor(model).into_iter().for_each(|editor| editor.insert(text));
    effects.extend(dialogs::refilter(model));
    effects
}

/// The character that a key types, if it types one.
pub fn typed(key: KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => Some(character),
        _ => None,
    }
}
