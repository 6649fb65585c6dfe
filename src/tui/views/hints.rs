//! The likeliest keys, as the active keymap has them.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, split_bottom, split_left, split_right, width};
use crate::run::{Run, State};
use crate::skills::why_no_workflow;
use crate::text::age;
use crate::tui::appearance::Role;
use crate::tui::diff::RowContent;
use crate::tui::intent::Intent::{self, *};
use crate::tui::model::{Focus, Model, Tab, Target, View};
use crate::tui::overlay::Guard;

const SPINNER: [char; 8] = ['⠋', '⠙', '⠸', '⢰', '⣠', '⣄', '⡆', '⠇'];
/// What is done sooner than this needs no spinner.
const SLOW: u64 = 200;

#[derive(Clone)]
pub struct Hint {
    intent: Intent,
    label: String,
    is_armed: bool,
}

#[derive(Clone, Default)]
pub struct Hints {
    remark: Option<&'static str>,
    list: Vec<Hint>,
    /// So many at the end stay, while those before them give way.
    pinned: usize,
}

impl Hints {
    pub fn new(hints: &[(Intent, &str)]) -> Self {
        Self { pinned: 1, ..Self::default().pin(hints) }
    }

    pub fn pin(mut self, hints: &[(Intent, &str)]) -> Self {
        self.list.extend(hints.iter().map(|&(intent, label)| Hint { intent, label: label.to_owned(), is_armed: true }));
        Self { pinned: hints.len(), ..self }
    }

    /// Dimmed while their keys are off.
    pub fn guarded(mut self, guard: Guard, now: u64) -> Self {
        self.list.iter_mut().for_each(|hint| hint.is_armed = !guard.is_up(now));
        self
    }

    pub fn tripped(ways_out: &[(Intent, &str)]) -> Self {
        Self { remark: Some("You were typing, so nothing will be done. "), ..Self::new(ways_out) }
    }

    pub fn too_small() -> Self {
        Self { remark: Some("Too small to decide. "), ..Self::new(&[(Back, "close")]) }
    }

    /// What has no key is left out.
    fn fitted(&self, canvas: &Canvas<'_>, columns: u16) -> Vec<(Intent, Text)> {
        let (keymap, contexts) = (&canvas.model.appearance.keymap, canvas.model.contexts());
        let text = |hint: &Hint| {
            let key = keymap.keys(contexts, hint.intent).next()?;
            let key = canvas.span(key, if hint.is_armed { Role::Accent } else { Role::Muted });
            Some((hint.intent, vec![key, canvas.span(format!(" {}", hint.label), Role::Muted)]))
        };
        let mut shown: Vec<_> = self.list.iter().filter_map(text).collect();
        let needed = |shown: &[(Intent, Text)]| shown.iter().map(|(_, text)| width(text) + 2).sum::<usize>();
        while needed(&shown) > usize::from(columns) + 2 && shown.len() > self.pinned + 1 {
            shown.remove(shown.len() - self.pinned - 1);
        }
        shown
    }

    /// With `is_on_line`, they interrupt a border.
    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect, is_on_line: bool) {
        let (remark, mut area) = split_left(area, self.remark.map_or(0, str::len));
        canvas.line(remark, vec![canvas.span(self.remark.unwrap_or_default(), Role::Attention)]);
        for (intent, text) in self.fitted(canvas, area.width.saturating_sub(2 * u16::from(is_on_line))) {
            let own;
            (own, area) = split_left(area, width(&text) + 2);
            if is_on_line {
                canvas.label(own, text)
            } else {
                canvas.line(own, text)
            }
            canvas.target(own, Target::Action(intent));
        }
    }
}

pub fn draw_footer(canvas: &mut Canvas<'_>, hints: Hints) {
    let (model, bar) = (canvas.model, split_bottom(canvas.area(), 1).1);
    canvas.fill(bar, Role::Bar);
    let waited = model.errand.map(|errand| (errand.label, model.now.saturating_sub(errand.since)));
    let progress: Text = waited
        .filter(|(_, waited)| *waited >= SLOW)
        .map(|(label, waited)| {
            let spinner = SPINNER[(waited / 100) as usize % SPINNER.len()];
            canvas.span(format!(" {spinner} {label}… {}", age(waited)), Role::Working)
        })
        .into_iter()
        .collect();
    let (keys, end) = split_right(padded(bar), width(&progress));
    hints.draw(canvas, keys, false);
    canvas.line(end, progress);
}

/// What is likeliest to be wanted of a run in this state.
fn for_run(model: &Model, run: &Run) -> Vec<(Intent, &'static str)> {
    let message = (Message, if model.marked.is_empty() { "message" } else { "message marked" });
    let (diff, roll_back) = ((ShowChanges, "diff"), (RollBack, "roll back"));
    match run.state() {
        State::Imported => {
            let stop = run.is_followed().then_some((Pause, "stop following"));
            stop.into_iter().chain([(Play, "play"), diff, (Export, "export")]).collect()
        }
        State::Ready if run.needs_user() => vec![message, diff, (Discard, "discard")],
        State::Ready if run.answer().is_some() => vec![(Archive, "archive"), message, (Copy, "copy")],
        State::Ready if model.is_plain => vec![(Accept, "accept"), message, (Discard, "discard")],
        State::Ready
            if model.runs.values().filter(|run| run.state() == State::Ready && run.unaccepted().files > 0).count()
                > 1 =>
        {
            vec![(Accept, "accept"), diff, message, (Land, "land all")]
        }
        State::Ready => vec![(Accept, "accept"), diff, message],
        State::Accepted if why_no_workflow(run).is_none() => {
            vec![(Workflow, "workflow"), message, (UndoAccept, "undo accept")]
        }
        State::Accepted if run.acceptances.is_empty() => vec![message, (Discard, "discard")],
        State::Accepted => vec![message, (UndoAccept, "undo accept"), (Discard, "discard")],
        State::Discarded => Vec::new(),
        _ if run.is_at_long_limit(model.now) => vec![(SwitchAgent, "other agent"), message, diff, (Pause, "pause")],
        State::Waiting if model.is_plain => vec![message],
        State::Waiting => vec![message, diff],
        state if model.is_plain => vec![message, (Pause, if state.is_active() { "pause" } else { "resume" })],
        state if state.is_active() => vec![message, diff, (Pause, "pause"), roll_back],
        _ => vec![(Pause, "resume"), message, diff, roll_back],
    }
}

fn for_review(model: &Model, run: &Run) -> Vec<(Intent, &'static str)> {
    let has_comments = model.comments.get(&run.id).is_some_and(|comments| !comments.is_empty());
    let (pane, has_lines) = (&model.changes, !model.changes.chosen_lines.is_empty());
    let is_on_fold = pane
        .document
        .as_ref()
        .and_then(|it| it.rows.get(pane.cursor))
        .is_some_and(|row| matches!(row.content, RowContent::Fold { .. }));
    let first = [
        is_on_fold.then_some((Open, "fold or unfold")),
        pane.finding().map(|_| (Open, "go")),
        (pane.finding().is_some() || !pane.chosen_findings.is_empty()).then_some((SendFindings, "send")),
        pane.finding().map(|_| (Dismiss, "dismiss")),
        pane.finding().map(|_| (Choose, "choose")),
        (pane.finding().is_none() && !pane.review.findings.is_empty()).then_some((NextFinding, "finding")),
        model.pane_query.is_set().then_some((NextMatch, "next match")),
        has_comments.then_some((SendComments, "send comments")),
        (run.state() == State::Ready).then_some((Accept, "accept all")),
    ];
    let others = [
        (NextHunk, "next"),
        (AcceptHunk, if has_lines { "accept lines" } else { "accept hunk" }),
        (RejectHunk, if has_lines { "reject lines" } else { "reject" }),
        (Comment, "comment"),
        (Prove, if run.evidence.proving.is_some() { "stop" } else { "prove" }),
        (MarkViewed, "viewed"),
        (Search, "search"),
        (SideBySide, "split"),
        (EditFile, "edit"),
        (ViewFile, "view"),
        (MoreContext, "context"),
        (SinceViewed, "only new"),
    ];
    first.into_iter().flatten().chain(others).collect()
}

pub fn for_dashboard(model: &Model) -> Hints {
    let Some(run) = model.run() else { return Hints::new(&[(NewRun, "new"), (Quit, "quit")]).pin(&[(Help, "help")]) };
    let is_asked = model.runs.values().any(|run| !run.requests.is_empty());
    let (inbox, own) = (is_asked.then_some((Inbox, "inbox")), for_run(model, run));
    let (follow, filter, next) = ((Bottom, "follow"), (Search, "filter"), (NextWaiting, "next"));
    let (first, last) = match (model.view, model.focus, model.tab) {
        _ if model.is_reviewing() => (for_review(model, run), Vec::new()),
        _ if let Some(playback) = model.playback => {
            let hold = (Play, if playback.since.is_some() { "hold" } else { "play" });
            (vec![hold, (Faster, "faster"), (Slower, "slower"), (Bottom, "stop")], vec![(Open, "details")])
        }
        (View::Wall, ..) => ([&[(Open, "open")], &own[..]].concat(), vec![next, filter, (Mark, "mark")]),
        (View::Merged, ..) if model.merged.cursor.is_some() => (vec![(Open, "open"), follow, filter], own),
        (View::Merged, ..) => (vec![(Up, "scroll"), filter], vec![(Wall, "wall")]),
        (_, Focus::Step, _) => (
            vec![(Down, "scroll"), (Copy, "copy"), (RollBack, "roll back")],
            vec![(Fork, "fork"), (Search, "search"), (ViewFile, "view file")],
        ),
        (_, Focus::Tab, Tab::Feed) if model.feed.cursor.is_some_and(|it| model.feed.branch(it).next().is_some()) => {
            (vec![(Fold, "fold or unfold"), (Open, "details"), follow, filter], own)
        }
        (_, Focus::Tab, Tab::Feed) if model.feed.cursor.is_some() => (vec![(Open, "details"), follow, filter], own),
        (_, Focus::Tab, Tab::Feed) => (vec![(Up, "steps"), (NextTab, "next tab"), filter], own),
        (_, Focus::Tab, Tab::Goal) => {
            (vec![(EditGoal, "edit goal"), (Down, "scroll"), (NextTab, "next tab"), filter], own)
        }
        (_, Focus::Tab, _) => (vec![(Up, "scroll"), (NextTab, "next tab"), filter], own),
        _ if model.is_plain => (own, vec![(NewRun, "new"), (PlainView, "details"), next]),
        _ => (own, vec![(NewRun, "new"), (Open, "steps"), next, (Wall, "wall"), filter, (Commands, "commands")]),
    };
    let is_filtered = model.pane_query.is_set() || (model.run_query.is_set() && model.focus == Focus::Runs);
    let is_inside = model.view != View::Runs || model.focus != Focus::Runs;
    let back = (is_filtered || is_inside).then_some((Back, if is_filtered { "clear" } else { "back" }));
    let all: Vec<_> = inbox
        .filter(|_| !model.is_reviewing())
        .into_iter()
        .chain(first)
        .chain(last)
        .filter(|(intent, _)| model.allows(*intent))
        .collect();
    Hints::new(&all).pin(&[back.unwrap_or((Quit, "quit")), (Help, "help")])
}

pub fn guarded_hints(canvas: &Canvas<'_>, guard: Guard, hints: &[(Intent, &str)]) -> Hints {
    if guard == Guard::Tripped {
        Hints::tripped(&[(Back, "close")])
    } else {
        Hints::new(hints).guarded(guard, canvas.model.now)
    }
}
