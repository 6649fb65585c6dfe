//! All that the dashboard knows. Updates change it; views only read it.

mod activities;
mod panes;
mod pointer;
mod query;
mod selection;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::appearance::Appearance;
use super::appearance::keymap::Key;
use super::comment::Comment;
use super::diff::Slot;
use super::intent::{Context, Intent};
use super::memory::Drafts;
use super::overlay::{Completion, Form, FormKind, Guard, Overlay, Writing};
use super::prose::Prose;
use super::scroll::Scroll;
use crate::config::Proposal;
use crate::protocol::AgentOffer;
use crate::run::{RequestId, Review, Run, RunId, State, StepNumber, Timestamp};
use crate::text::count;
pub use activities::*;
pub use panes::*;
pub use pointer::*;
pub use query::Query;
pub use selection::Group;

const NARROWEST_LIST: u16 = 20;
const NARROWEST_RUN: u16 = 30;
const NOTIFICATION_GAP: u64 = 2000;

#[derive(Default)]
pub struct Model {
    /// The one that commands are for. With every project's runs shown, it is the selected run's.
    pub project: PathBuf,
    /// The one that the dashboard was opened in, and where in it.
    pub own_project: PathBuf,
    pub subfolder: String,
    pub shows_all: bool,
    /// The runs of other projects than its own that need the user.
    pub elsewhere: Vec<crate::protocol::RunElsewhere>,
    /// The groups whose shards are listed.
    pub unfolded: BTreeSet<RunId>,
    pub appearance: Appearance,
    pub now: Timestamp,
    pub screen: Rect,
    pub is_connected: bool,
    pub runs: BTreeMap<RunId, Run>,
    pub agents: Vec<AgentOffer>,
    /// The text of a project file that awaits the user's trust.
    pub untrusted: Option<String>,
    pub proposal: Proposal,
    pub default_approval: crate::protocol::DefaultApproval,
    /// Once shown, it is not shown again unasked, even if it was put off.
    pub has_proposed: bool,
    pub survey: Survey,
    pub reviews: BTreeMap<RunId, KnownReview>,
    pub landing: Option<AcceptQueue>,
    pub playback: Option<Playback>,

    /// By id, so that it stays on its run when the list is reordered.
    pub selected: Option<RunId>,
    /// A message goes to all of these.
    pub marked: BTreeSet<RunId>,
    pub view: View,
    /// Where going back from a run leads.
    pub came_from: View,
    pub focus: Focus,
    pub tab: Tab,
    pub is_plain: bool,
    pub shows_raw: bool,
    pub run_query: Query,
    /// For the open tab or the merged feed.
    pub pane_query: Query,
    /// Set once the user has moved a divider. The feed's share is in percent.
    pub list_width: Option<u16>,
    pub feed_share: Option<u16>,
    pub list_top: std::cell::Cell<usize>,

    pub feed: FeedPane,
    pub tails: BTreeMap<RunId, Tail>,
    pub merged: MergedPane,
    /// How far the Goal tab is scrolled from its top, or the Conversation tab from its end.
    pub tab_scroll: Scroll,
    /// While the conversation is scrolled, it ends at this step and this much of its text, so that it holds still.
    pub conversation_end: Option<(StepNumber, usize)>,
    pub step_diff: DiffPane,
    pub changes: DiffPane,
    pub card_diff: DiffPane,
    pub only_since_viewed: bool,
    pub prose: Prose,
    pub last_serial: u64,

    /// The top one gets the keys.
    pub overlays: Vec<Overlay>,
    /// The key that last approved or denied.
    pub last_decision: Option<(KeyEvent, Guard)>,
    /// The start of a sequence.
    pub pending_keys: Vec<Key>,
    /// As last drawn; later ones lie on top.
    pub targets: Vec<(Rect, Target)>,
    /// As last drawn: the top overlay asks something that the screen has no room to show.
    pub hides_question: bool,
    pub dragged: Option<Divider>,
    pub completion: Option<Completion>,
    /// For completing `@`: a run's files or the checkout's, empty while they are awaited.
    pub files: Option<(Option<RunId>, Vec<String>)>,
    pub drafts: Drafts,
    /// Sent messages, oldest first.
    pub history: Vec<String>,
    pub request_drafts: HashMap<RequestId, String>,
    pub plan_drafts: HashMap<RequestId, String>,
    pub workflow_drafts: HashMap<RunId, String>,
    pub note_draft: String,
    /// What an earlier dashboard had in the form for a new run when it was ended.
    pub task_draft: String,
    pub form_drafts: Vec<Form>,
    pub comments: HashMap<RunId, Vec<Comment>>,

    pub notice: Option<Notice>,
    pub errand: Option<Errand>,
    /// Whether the terminal has said that it has the focus.
    pub is_watched: bool,
    pub last_notified: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Runs,
    Wall,
    Merged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Focus {
    #[default]
    Runs,
    Tab,
    /// The selected step fills the pane.
    Step,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Feed,
    Changes,
    Goal,
    Conversation,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Feed, Self::Changes, Self::Goal, Self::Conversation];
}

pub struct Notice {
    pub text: String,
    pub is_problem: bool,
}

/// Something that the user asked for and the supervisor has yet to finish.
#[derive(Clone, Copy, Debug)]
pub struct Errand {
    pub label: &'static str,
    pub since: Timestamp,
}

impl Model {
    pub fn new(project: PathBuf, appearance: Appearance, now: Timestamp) -> Self {
        let mut model = Self { own_project: project.clone(), project, now, is_connected: true, ..Self::default() };
        model.restyle(appearance);
        model
    }

    pub fn restyle(&mut self, appearance: Appearance) {
        if appearance.settings.plain != self.appearance.settings.plain {
            self.is_plain = appearance.settings.plain;
        }
        let warnings: Vec<_> = appearance.warnings.iter().take(3).map(ToString::to_string).collect();
        self.notice = (!warnings.is_empty()).then(|| Notice { text: warnings.join("\n"), is_problem: true });
        self.appearance = appearance;
        self.pending_keys.clear();
        self.prose.forget();
    }

    pub fn is_reviewing(&self) -> bool {
        (self.view, self.tab, self.focus) == (View::Runs, Tab::Changes, Focus::Tab)
    }

    /// The keymap's tables that are in force. Earlier ones come first.
    pub fn contexts(&self) -> &'static [Context] {
        use Context::*;
        match self.overlays.last() {
            Some(Overlay::Inbox(_)) => &[Inbox, Everywhere],
            Some(Overlay::Help(_)) => &[Dashboard, Everywhere],
            Some(Overlay::Confirm(_) | Overlay::Landing(_)) => &[Confirm, Dialog, Everywhere],
            Some(Overlay::Timeline(timeline)) if !timeline.is_writing => &[Confirm, Dialog, Everywhere],
            Some(_) => &[Dialog, Everywhere],
            None if self.is_reviewing() && self.pane_query.is_set() => &[Search, Changes, Dashboard, Everywhere],
            None if self.is_reviewing() => &[Changes, Dashboard, Everywhere],
            None if self.view == View::Wall => &[Wall, Dashboard, Everywhere],
            None => &[Dashboard, Everywhere],
        }
    }

    /// An action's key as a sentence would name it. One that has no key can still be found in the palette.
    pub fn key_of(&self, intent: Intent) -> String {
        let key = self.appearance.keymap.home_keys(intent).into_iter().next();
        key.unwrap_or_else(|| format!("“{}”", intent.description()))
    }

    /// How many rows a page key moves by.
    pub fn page(&self) -> usize {
        usize::from(self.screen.height / 2).max(1)
    }

    /// The list's width when it stands beside a run.
    pub fn list_columns(&self) -> u16 {
        let usual = (self.screen.width.min(200) * 35 / 100).clamp(32, 52);
        self.list_width.unwrap_or(usual).min(self.screen.width.saturating_sub(NARROWEST_RUN)).max(NARROWEST_LIST)
    }

    pub fn files_of(&self, run: RunId) -> Option<crate::run::ObjectId> {
        Some(self.runs.get(&run)?.head?.files)
    }

    /// Nothing while it is out of date, unless the run is at work and so would never have one.
    pub fn review(&self, run: &Run) -> Option<&Review> {
        let known = self.reviews.get(&run.id).filter(|_| run.unaccepted().files > 0)?;
        known
            .review
            .as_ref()
            .filter(|_| run.phase.is_active() || (!known.is_awaited && known.basis == ReviewBasis::of(run)))
    }

    /// Whether the selected run has moved since the user last looked, other than before their eyes.
    pub fn shows_brief(&self, run: &Run) -> bool {
        let mut unseen = self.feed.steps.entries.range(self.feed.seen + 1..).map(|(_, entry)| &entry.step);
        let has_moved = unseen.next().is_some_and(|step| step.at < self.feed.opened || !run.state().is_active());
        let is_reading = self.feed.cursor.is_some() || self.pane_query.is_set() || self.playback.is_some();
        has_moved && !is_reading && run.answer().is_none() && run.phase != State::Discarded
    }

    /// A warning for whoever is about to accept the run.
    pub fn unsent_comments(&self, run: RunId) -> Option<String> {
        let comments = self.comments.get(&run).map(Vec::len).filter(|&comments| comments > 0)?;
        let key = self.key_of(Intent::SendComments);
        Some(format!(
            "You have {} that the agent has NOT been sent; {key} in the Changes tab sends them.",
            count(comments, "comment")
        ))
    }

    /// A warning, if the checkout is not on the branch that the run began on.
    pub fn other_branch(&self, run: &Run) -> Option<String> {
        self.survey.checkout.as_ref()?.other_branch(&run.assignment)
    }

    /// The drafts, with the message that is being written.
    pub fn unsent_messages(&self) -> Drafts {
        let open = self.overlays.iter().filter_map(|overlay| match overlay {
            Overlay::Writing(Writing::Message(runs), editor) => Some((*runs.first()?, editor.text())),
            _ => None,
        });
        self.drafts.clone().into_iter().chain(open).filter(|(_, text)| !text.trim().is_empty()).collect()
    }

    /// Whether the run that this form starts would be on this machine. A fork stays where its source is.
    pub fn runs_here(&self, form: &Form) -> bool {
        match form.kind {
            FormKind::Fork(run, _) => self.runs.get(&run).is_none_or(|run| run.assignment.host.is_none()),
            _ => form.host().is_none(),
        }
    }

    /// Counts as a notification if it says yes.
    pub fn may_notify(&mut self) -> bool {
        let is_due = !self.is_watched && self.last_notified + NOTIFICATION_GAP <= self.now;
        self.last_notified = if is_due { self.now } else { self.last_notified };
        is_due
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// An empty pane for the selected run.
    pub fn fresh_feed(&self) -> FeedPane {
        FeedPane { seen: self.run().map_or(0, |run| run.seen), opened: self.now, ..FeedPane::default() }
    }

    pub fn pane(&mut self, slot: Slot) -> &mut DiffPane {
        match slot {
            Slot::Card => &mut self.card_diff,
            Slot::Step => &mut self.step_diff,
            Slot::Changes => &mut self.changes,
        }
    }

    pub fn tell(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_problem: false });
    }

    pub fn warn(&mut self, text: impl ToString) {
        self.notice = Some(Notice { text: text.to_string(), is_problem: true });
    }
}
