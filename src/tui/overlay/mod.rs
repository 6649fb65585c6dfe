//! What can lie on top of the dashboard. Only the user's own keys open or close one.

mod editor;
mod form;
mod menu;

use std::collections::BTreeSet;

use super::comment::Comment;
use super::intent::Intent;
use super::scroll::Scroll;
use crate::problem::Result;
use crate::protocol::Command;
use crate::run::{ObjectId, RequestId, RollbackReport, RunId, StepNumber, Timestamp};
pub use editor::{Completion, Editor};
pub use form::*;
pub use menu::*;

/// Keys meant for whatever was on the screen before must not decide what has just appeared.
const GUARD_MILLISECONDS: u64 = 400;

#[allow(clippy::large_enum_variant, reason = "only a few are open at once")]
pub enum Overlay {
    Help(Scroll),
    Inbox(Card),
    Writing(Writing, Editor),
    Form(Form),
    Timeline(Timeline),
    Confirm(Confirm),
    Menu(Menu),
    Search(Scope, Editor),
    /// Shows `Model::landing`.
    Landing(Guard),
    /// Holds the place of a dialog whose contents the supervisor has yet to give.
    Awaited {
        title: String,
        serial: u64,
        /// The key that opened it may have been a letter of a sentence.
        was_typed_into: bool,
    },
}

/// What a search looks through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Runs,
    Pane,
}

/// While it is up, decision keys are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Until(Timestamp),
    /// Text was typed at it, so the key that opened it was probably the first letter of a sentence.
    Tripped,
}

impl Guard {
    pub fn from(now: Timestamp) -> Self {
        Self::Until(now + GUARD_MILLISECONDS)
    }

    pub fn is_up(self, now: Timestamp) -> bool {
        match self {
            Self::Until(end) => now < end,
            Self::Tripped => true,
        }
    }
}

pub struct Card {
    /// It stays even if the request is decided elsewhere, so that no other card slides under a key.
    pub request: Option<RequestId>,
    pub guard: Guard,
    pub option: usize,
    /// Of a question that takes several.
    pub ticked: BTreeSet<usize>,
    /// Its question has been answered, and the next one of the call that has this place in the inbox is coming.
    pub awaits: Option<RequestId>,
    pub scroll: Scroll,
}

impl Card {
    pub fn new(request: Option<RequestId>, now: Timestamp) -> Self {
        Self {
            request,
            guard: Guard::from(now),
            option: 0,
            ticked: BTreeSet::new(),
            awaits: None,
            scroll: Scroll::default(),
        }
    }
}

/// What the text in an editor is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Writing {
    /// If it is not sent, it is the first run's draft.
    Message(Vec<RunId>),
    Reason(RequestId),
    Answer(RequestId),
    Plan(RequestId),
    Workflow(RunId),
    Comment(RunId, Comment),
}

/// Choosing the step to roll back to.
pub struct Timeline {
    pub target: StepNumber,
    /// The step whose preview is awaited.
    pub asked: Option<StepNumber>,
    /// The run's files when a preview was last asked for.
    pub files: Option<ObjectId>,
    pub preview: Option<(StepNumber, Result<RollbackReport>)>,
    /// Whether the agent is to forget what came later, if it can.
    pub rewinds: bool,
    pub note: Editor,
    pub is_writing: bool,
    pub guard: Guard,
}

pub struct Confirm {
    pub title: String,
    pub lines: Vec<String>,
    /// Without one, confirming quits.
    pub command: Option<Command>,
    /// The run and its files when this was opened, if confirming is safe only for those.
    pub shown: Option<(RunId, Option<ObjectId>)>,
    /// The run whose findings stand under the lines, once they have come.
    pub review_of: Option<RunId>,
    /// The run that this moves changes to or from, so that the checkout's branch is named.
    pub branch_of: Option<RunId>,
    /// What confirming and what leaving are called.
    pub labels: (&'static str, &'static str),
    pub alternatives: Vec<Alternative>,
    pub scroll: Scroll,
    pub guard: Guard,
}

/// A further answer to a confirmation.
pub struct Alternative {
    pub intent: Intent,
    pub label: &'static str,
    /// Without one, it leads to another dialog.
    pub command: Option<Command>,
}

impl Confirm {
    pub fn new(title: String, lines: Vec<String>, command: Option<Command>, now: Timestamp) -> Self {
        let (scroll, guard) = (Scroll::default(), Guard::from(now));
        Self {
            title,
            lines,
            command,
            shown: None,
            review_of: None,
            branch_of: None,
            labels: ("yes", "no"),
            alternatives: Vec::new(),
            scroll,
            guard,
        }
    }

    pub fn offers(&self, intent: Option<Intent>) -> bool {
        self.alternatives.iter().any(|alternative| Some(alternative.intent) == intent)
    }
}
