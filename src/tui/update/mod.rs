//! Changes the model and says what else must be done. No I/O happens here.

mod dashboard;
mod dialogs;
mod forms;
mod inbox;
mod loading;
mod replies;
mod review;

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::appearance::Appearance;
use super::diff::{Document, Job, Slot};
use super::keymap::Context;
use super::model::{Focus, Model, Subject, Tab};
use super::overlay::{Overlay, Writing};
use super::visit::Visit;
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply};
use crate::run::{Record, RunId, StepNumber};

pub use loading::next_wake;

pub enum Message {
    Key(KeyEvent),
    /// Enter, with more text right behind it: a paste from a terminal that does not mark pastes.
    LineBreak,
    Paste(String),
    Resized {
        rows: u16,
    },
    Tick,
    Records(Vec<Record>),
    Replied(Purpose, Result<Reply>),
    LaidOut {
        slot: Slot,
        serial: u64,
        document: Arc<Document>,
    },
    Restyled(Result<Appearance>),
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
    Reconnect,
    Quit,
}

/// Why a command was sent, and so what to do with its reply.
#[derive(Clone, Debug)]
pub enum Purpose {
    Watch,
    Agents,
    ProjectFile,
    Collisions,
    Steps(RunId),
    Review(Slot, Subject),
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
    /// Nobody needs to hear of it.
    Quiet,
}

fn steer(run: RunId, order: Order) -> Effect {
    Effect::Send(Command::Steer { run, order }, Purpose::Order)
}

/// Agents may have been installed, and the project's settings changed, since these were last asked for.
fn refresh_setup(model: &Model) -> [Effect; 2] {
    let project = || model.project.clone();
    [
        Effect::Send(Command::Agents { project: project() }, Purpose::Agents),
        Effect::Send(Command::ProjectFile { project: project() }, Purpose::ProjectFile),
    ]
}

pub fn update(model: &mut Model, message: Message) -> Vec<Effect> {
    let mut effects = match message {
        Message::Key(key) => press(model, key),
        Message::LineBreak if dialogs::editor(model).is_some() => paste(model, "\n"),
        Message::LineBreak | Message::Tick => Vec::new(),
        Message::Paste(text) => paste(model, &text),
        Message::Resized { rows } => {
            model.page = usize::from(rows / 2).max(1);
            Vec::new()
        }
        Message::Records(records) => {
            records.iter().for_each(|record| replies::fold(model, record));
            Vec::new()
        }
        Message::Replied(purpose, reply) => replies::receive(model, purpose, reply),
        Message::LaidOut { slot, serial, document } => {
            review::show(model.pane(slot), serial, document);
            Vec::new()
        }
        Message::Restyled(Ok(appearance)) => {
            model.appearance = appearance;
            model.notice = None;
            Vec::new()
        }
        Message::Restyled(Err(problem)) => {
            model.warn(problem);
            Vec::new()
        }
        Message::Connected => {
            model.is_connected = true;
            let watch = Command::Watch { project: Some(model.project.clone()), after: None };
            std::iter::once(Effect::Send(watch, Purpose::Watch)).chain(refresh_setup(model)).collect()
        }
        Message::Disconnected => {
            model.is_connected = false;
            Vec::new()
        }
    };
    effects.extend(loading::wanted(model));
    effects
}

fn press(model: &mut Model, key: KeyEvent) -> Vec<Effect> {
    model.notice = None;
    let keymap = &model.appearance.keymap;
    let mut effects = match model.overlays.last() {
        Some(Overlay::Inbox(_)) => inbox::press(model, keymap.intent(Context::Inbox, key), key),
        Some(Overlay::Help(_)) => dialogs::press(model, keymap.intent(Context::Dashboard, key), key),
        Some(_) => dialogs::press(model, keymap.intent(Context::Dialog, key), key),
        None => {
            let reviewing = keymap
                .intent(Context::Changes, key)
                .filter(|_| model.tab == Tab::Changes && model.focus != Focus::Runs);
            reviewing
                .or(keymap.intent(Context::Dashboard, key))
                .map(|intent| dashboard::act(model, intent))
                .unwrap_or_default()
        }
    };
    if !model.is_connected && !matches!(effects.last(), Some(Effect::Quit)) {
        effects.insert(0, Effect::Reconnect);
    }
    effects
}

/// A paste is always text. With no editor open it begins a message.
fn paste(model: &mut Model, text: &str) -> Vec<Effect> {
    let mut effects = Vec::new();
    if dialogs::editor(model).is_none() {
        match (inbox::writing(model), model.selected) {
            (Some(writing), _) => dialogs::write(model, writing),
            (None, Some(run)) => dialogs::write(model, Writing::Message(run)),
            (None, None) => effects = forms::open_new_run(model),
        }
    }
    if let Some(editor) = dialogs::editor(model) {
        editor.insert(text);
    }
    effects
}

/// The character that a key types, if it types one.
pub fn typed(key: KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Char(character) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => Some(character),
        _ => None,
    }
}
