//! Which runs, requests and steps are shown, and in what order.

use super::{Model, Moment, View, is_looking};
use crate::protocol::AgentOffer;
use crate::run::{FeedEntry, Progress, Request, RequestId, Run, State};
use crate::tui::intent::Intent;

/// The least that a tile of the wall needs, and the most tiles that are worth watching at once.
const TILE: (u16, u16) = (40, 11);
const MOST_TILES: (usize, usize) = (5, 4);

/// Runs are listed by who has to act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Working,
    Ready,
    Paused,
    Imported,
    Done,
}

impl Group {
    /// Within a group, the longest wait comes first.
    pub fn rank(run: &Run) -> (Self, u64) {
        (Self::of(run), run.requests.first().map_or(u64::MAX, |request| request.id.0))
    }

    /// Whether no more is to be expected of the run.
    pub fn is_over(run: &Run) -> bool {
        matches!(Self::of(run), Self::Imported | Self::Done) && !run.is_followed()
    }

    pub fn of(run: &Run) -> Self {
        match run.state() {
            _ if run.needs_user() => Self::NeedsYou,
            State::Paused => Self::Paused,
            State::Ready => Self::Ready,
            State::Imported => Self::Imported,
            state if state.is_active() => Self::Working,
            _ => Self::Done,
        }
    }
}

/// The page of the wall that holds the selected run.
pub struct Wall<'a> {
    pub runs: Vec<&'a Run>,
    pub columns: usize,
    pub page: usize,
    pub pages: usize,
}

impl Model {
    pub fn run(&self) -> Option<&Run> {
        self.runs.get(&self.selected?)
    }

    /// An imported run can only be read. Pausing it ends the following of its file.
    pub fn allows(&self, intent: Intent) -> bool {
        let imported = self.run().filter(|run| run.origin.is_some());
        imported.is_none_or(|run| !intent.needs_own_run() && (intent != Intent::Pause || run.is_followed()))
    }

    /// In the order of the screen. A discarded run stays only while it is selected.
    pub fn listed(&self) -> Vec<&Run> {
        let is_open = |run: &Run| match self.view {
            View::Runs => run.phase != State::Discarded,
            View::Wall | View::Merged => !Group::is_over(run),
        };
        let is_listed = |run: &&Run| (is_open(run) || Some(run.id) == self.selected) && self.run_query.matches_run(run);
        let mut runs: Vec<_> = self.runs.values().filter(is_listed).collect();
        let folded: Vec<_> = runs.iter().copied().filter(|run| self.is_folded(run)).collect();
        // A shard that needs the user is never hidden.
        runs.retain(|run| {
            run.needs_user() || Some(run.id) == self.selected || !folded.iter().any(|group| run.is_shard_of(group))
        });
        // Tiles keep their places as states change.
        if self.view == View::Runs {
            runs.sort_by_key(|run| Group::rank(run));
        }
        runs
    }

    pub fn is_folded(&self, group: &Run) -> bool {
        group.assignment.is_group
            && self.view == View::Runs
            && !self.unfolded.contains(&group.id)
            && !self.run_query.is_set()
    }

    /// The run itself if it is a group, or the one that it is a shard of.
    pub fn group_of<'a>(&'a self, run: &'a Run) -> Option<&'a Run> {
        let own = run.assignment.is_group.then_some(run);
        own.or_else(|| run.assignment.group.as_ref().and_then(|_| self.runs.values().find(|it| run.is_shard_of(it))))
    }

    pub fn progress(&self, run: &Run) -> Progress {
        run.progress_among(self.runs.values())
    }

    pub fn wall(&self) -> Wall<'_> {
        let runs = self.listed();
        let across = usize::from(self.screen.width / TILE.0).clamp(1, MOST_TILES.0);
        let down = usize::from(self.screen.height.saturating_sub(2) / TILE.1).clamp(1, MOST_TILES.1);
        let shown = runs.len().clamp(1, across * down);
        // Wide tiles are better than narrow ones, as long as there are rows to spare.
        let roomy = usize::from(self.screen.width / (TILE.0 * 3 / 2)).max(1);
        let rows = shown.div_ceil(roomy).min(down);
        let page = runs.iter().position(|run| Some(run.id) == self.selected).unwrap_or(0) / shown;
        let (pages, runs) = (runs.len().div_ceil(shown), runs.into_iter().skip(page * shown).take(shown).collect());
        Wall { runs, columns: shown.div_ceil(rows), page, pages }
    }

    /// The loaded steps of all runs that match the search, oldest first.
    pub fn merged(&self) -> Vec<(Moment, &Run, &FeedEntry)> {
        let mut steps = Vec::new();
        for (run, tail) in self.tails.iter().filter_map(|(id, tail)| Some((self.runs.get(id)?, tail))) {
            let is_named = self.pane_query.matches(run.name());
            let entries = tail.steps.entries.values().filter(|entry| is_named || self.pane_query.matches_step(entry));
            steps.extend(
                entries.map(|entry| (Moment { at: entry.step.at, run: run.id, step: entry.step.number }, run, entry)),
            );
        }
        steps.sort_by_key(|(moment, ..)| *moment);
        steps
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

    /// A search also looks into folded branches.
    pub fn shows(&self, entry: &FeedEntry) -> bool {
        if self.pane_query.is_set() { self.pane_query.matches_step(entry) } else { !self.feed.is_hidden(&entry.step) }
    }

    /// The selected run's loaded steps that are shown.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &FeedEntry> {
        self.feed.steps.entries.values().filter(|entry| self.shows(entry))
    }

    /// Those that are installed and could take over a run's work.
    pub fn other_agents(&self, run: &Run) -> impl Iterator<Item = &AgentOffer> {
        self.agents.iter().filter(|offer| offer.missing.is_none() && offer.name != run.assignment.agent)
    }

    /// The step under the cursor; while the feed follows its end, the newest that has something to show.
    pub fn shown_step(&self) -> Option<&FeedEntry> {
        let has_detail = |entry: &&FeedEntry| {
            entry.step.change.is_some() || (!entry.text.is_empty() && !is_looking(entry) && !entry.step.is_thinking)
        };
        match self.feed.cursor {
            Some(cursor) => self.feed.steps.entries.get(&cursor),
            None => self
                .answer()
                .or_else(|| self.steps().rev().take(20).find(has_detail))
                .or_else(|| self.steps().next_back()),
        }
    }

    /// The reply of the selected run, if that is all it has made and no other step is asked for.
    pub fn answer(&self) -> Option<&FeedEntry> {
        let step = self.run()?.answer().filter(|_| self.feed.cursor.is_none() && !self.pane_query.is_set())?;
        self.feed.steps.entries.get(&step)
    }
}
