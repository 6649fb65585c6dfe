//! All that the dashboard knows. Updates change it; views only read it.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::appearance::Appearance;
use super::diff::{Document, Options, Row, Slot};
use super::overlay::{Form, Overlay};
use crate::protocol::AgentOffer;
use crate::run::{
    CheckpointId, Collision, Extent, Feed, FeedEntry, FilePath, Request, RequestId, ReviewFile, Run, RunId, State,
    StepKind, StepNumber, StepStatus, Timestamp,
};

pub struct Model {
    pub project: PathBuf,
    pub appearance: Appearance,
    pub now: Timestamp,
    pub is_connected: bool,
    pub runs: BTreeMap<RunId, Run>,
    pub agents: Vec<AgentOffer>,
    /// The text of a project file that awaits the user's trust.
    pub untrusted: Option<String>,
    pub collisions: Vec<Collision>,
    /// When collisions were last asked for; absent while an answer is awaited.
    pub collisions_asked: Option<Timestamp>,
    /// By id, so that it stays on its run when the list is reordered.
    pub selected: Option<RunId>,
    pub focus: Focus,
    pub tab: Tab,
    pub shows_raw: bool,
    pub feed: FeedPane,
    /// How far the Goal tab is scrolled from its top, or the Conversation tab from its end.
    pub tab_scroll: Scroll,
    pub step_diff: DiffPane,
    pub changes: DiffPane,
    pub card_diff: DiffPane,
    pub only_since_viewed: bool,
    pub last_serial: u64,
    /// The top one gets the keys.
    pub overlays: Vec<Overlay>,
    pub drafts: HashMap<RunId, String>,
    pub request_drafts: HashMap<RequestId, String>,
    pub note_draft: String,
    pub form_drafts: Vec<Form>,
    pub comments: HashMap<RunId, Vec<Comment>>,
    pub notice: Option<Notice>,
    pub page: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    Runs,
    Tab,
    /// The selected step fills the pane.
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Feed,
    Changes,
    Goal,
    Conversation,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Feed, Self::Changes, Self::Goal, Self::Conversation];
}

/// An offset into content whose length only its view knows, since that depends on wrapping.
#[derive(Debug, Default)]
pub struct Scroll {
    offset: usize,
    limit: Cell<usize>,
}

impl Scroll {
    pub fn move_by(&mut self, rows: isize) {
        self.offset = self.offset.min(self.limit.get()).saturating_add_signed(rows).min(self.limit.get());
    }

    /// The offset to draw at, for content that can be scrolled by at most `limit`.
    pub fn within(&self, limit: usize) -> usize {
        self.limit.set(limit);
        self.offset.min(limit)
    }
}

/// The selected run's steps, as far as they are loaded.
#[derive(Default)]
pub struct FeedPane {
    pub steps: Feed,
    pub is_loaded: bool,
    pub is_loading: bool,
    /// Without one, the feed follows its end.
    pub cursor: Option<StepNumber>,
    pub detail_scroll: Scroll,
    /// The last step that the user had seen when they came to this run.
    pub seen: StepNumber,
    pub opened: Timestamp,
}

/// What a diff pane shows. When this changes, the pane is loaded again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Review { run: RunId, extent: Extent, checkpoint: Option<CheckpointId>, viewed: BTreeMap<String, CheckpointId> },
    Card(RequestId),
}

#[derive(Default)]
pub struct DiffPane {
    pub subject: Option<Subject>,
    pub is_loading: bool,
    pub files: Arc<Vec<ReviewFile>>,
    /// The checkpoint that holds the later side of `files`.
    pub checkpoint: Option<CheckpointId>,
    pub problem: Option<String>,
    pub options: Options,
    pub serial: u64,
    pub document: Option<Arc<Document>>,
    pub cursor: usize,
    pub top: Cell<usize>,
    pub column: usize,
}

impl DiffPane {
    pub fn row(&self) -> Option<(&Row, &ReviewFile)> {
        let document = self.document.as_ref()?;
        let row = document.rows.get(self.cursor)?;
        Some((row, document.files.get(row.file)?))
    }

    pub fn length(&self) -> usize {
        self.document.as_ref().map_or(0, |document| document.rows.len())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub path: FilePath,
    pub old_line: Option<usize>,
    pub new_line: Option<usize>,
    pub quote: String,
    pub text: String,
}

pub struct Notice {
    pub text: String,
    pub is_problem: bool,
}

/// Runs are listed by who has to act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Working,
    Ready,
    Paused,
    Done,
}

impl Group {
    pub fn of(run: &Run) -> Self {
        match run.state() {
            State::Waiting | State::Failed | State::Interrupted => Self::NeedsYou,
            State::Paused if run.problem.is_some() => Self::NeedsYou,
            State::Paused => Self::Paused,
            State::Ready => Self::Ready,
            state if state.is_active() => Self::Working,
            _ => Self::Done,
        }
    }
}

impl Model {
    pub fn new(project: PathBuf, appearance: Appearance, now: Timestamp) -> Self {
        Self {
            project,
            appearance,
            now,
            is_connected: true,
            runs: BTreeMap::new(),
            agents: Vec::new(),
            untrusted: None,
            collisions: Vec::new(),
            collisions_asked: Some(0),
            selected: None,
            focus: Focus::Runs,
            tab: Tab::Feed,
            shows_raw: false,
            feed: FeedPane::default(),
            tab_scroll: Scroll::default(),
            step_diff: DiffPane::default(),
            changes: DiffPane::default(),
            card_diff: DiffPane::default(),
            only_since_viewed: false,
            last_serial: 0,
            overlays: Vec::new(),
            drafts: HashMap::new(),
            request_drafts: HashMap::new(),
            note_draft: String::new(),
            form_drafts: Vec::new(),
            comments: HashMap::new(),
            notice: None,
            page: 10,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        self.runs.get(&self.selected?)
    }

    /// In the order of the list. A discarded run stays only while it is selected.
    pub fn listed(&self) -> Vec<&Run> {
        let mut runs: Vec<_> =
            self.runs.values().filter(|run| run.phase != State::Discarded || Some(run.id) == self.selected).collect();
        runs.sort_by_key(|run| (Group::of(run), run.requests.first().map_or(u64::MAX, |request| request.id.0)));
        runs
    }

    /// Oldest first.
    pub fn requests(&self) -> Vec<(&Run, &Request)> {
        let mut requests: Vec<_> =
            self.runs.values().flat_map(|run| run.requests.iter().map(move |request| (run, request))).collect();
        requests.sort_by_key(|(_, request)| request.id);
        requests
    }

    pub fn request(&self, id: RequestId) -> Option<(&Run, &Request)> {
        self.runs.values().find_map(|run| Some((run, run.request(id)?)))
    }

    /// The step under the cursor; while the feed follows its end, the newest that has something to show.
    pub fn shown_step(&self) -> Option<&FeedEntry> {
        let entries = &self.feed.steps.entries;
        let has_detail =
            |entry: &&FeedEntry| entry.step.change.is_some() || (!entry.text.is_empty() && !is_looking(entry));
        match self.feed.cursor {
            Some(cursor) => entries.get(&cursor),
            None => entries.values().rev().take(20).find(has_detail).or(entries.values().next_back()),
        }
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

/// A read or a search that went well. The feed folds runs of these into one line.
pub fn is_looking(entry: &FeedEntry) -> bool {
    matches!(entry.step.kind, StepKind::Read | StepKind::Search)
        && entry.step.status == StepStatus::Ok
        && entry.step.change.is_none()
}
