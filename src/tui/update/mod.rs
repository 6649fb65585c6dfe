//! Changes the model and says what else must be done. No I/O happens here.

mod awaited;
mod cards;
mod commands;
mod confirming;
mod dashboard;
mod dialogs;
mod effect;
mod findings;
mod forms;
mod history;
mod inbox;
mod keys;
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

use std::sync::Arc;

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::Rect;

use super::appearance::Appearance;
use super::diff::{Document, Slot, Spans};
use super::model::Model;
use super::prose::Snippet;
use crate::problem::Result;
use crate::protocol::{Reply, RunElsewhere};
use crate::run::Record;

pub use effect::{Effect, Purpose};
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

pub fn update(model: &mut Model, message: Message) -> Vec<Effect> {
    let mut effects = Vec::new();
    match message {
        Message::Key(key) => {
            survey::renew_if_old(model);
            effects = keys::press(model, key)
        }
        Message::Mouse(event) => effects = mouse::point(model, event),
        Message::LineBreak if writing::editor(model).is_some() => effects = keys::paste(model, "\n"),
        Message::LineBreak => {}
        Message::Tick => playback::advance(model),
        Message::Paste(text) => effects = keys::paste(model, &text),
        Message::Composed(text) => writing::editor(model).into_iter().for_each(|editor| editor.replace(&text)),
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
        effects.extend(effect::refresh_setup(model));
    }
    effects.extend(loading::wanted(model));
    effects
}
