//! Moving between views, runs, tabs and steps.

use super::effect::{Effect, Purpose};
use crate::protocol::{Command, Order};
use crate::run::{RunId, State};
use crate::tui::intent::Intent;
use crate::tui::model::{Focus, Group, Model, Moment, Query, Region, Tab, View};
use crate::tui::scroll::Scroll;

const COLUMNS_PER_KEY: u16 = 4;

/// Nothing if the intent is not a movement.
pub fn act(model: &mut Model, intent: Intent) -> Option<Vec<Effect>> {
    if let Some(rows) = intent.rows(model.page()) {
        return Some(move_by(model, rows));
    }
    match intent {
        Intent::NextRun => return Some(select_by(model, 1)),
        Intent::PreviousRun => return Some(select_by(model, -1)),
        Intent::NextWaiting => return Some(next_waiting(model)),
        Intent::NextTab | Intent::PreviousTab => {
            let step = if intent == Intent::NextTab { 1 } else { Tab::ALL.len() - 1 };
            show_tab(model, Tab::ALL[(model.tab as usize + step) % Tab::ALL.len()]);
        }
        Intent::ShowFeed => show_tab(model, Tab::Feed),
        Intent::ShowChanges => show_tab(model, Tab::Changes),
        Intent::ShowGoal => show_tab(model, Tab::Goal),
        Intent::ShowConversation => show_tab(model, Tab::Conversation),
        Intent::Wall => show_view(model, if model.view == View::Wall { View::Runs } else { View::Wall }),
        Intent::MergedFeed => show_view(model, if model.view == View::Merged { View::Runs } else { View::Merged }),
        Intent::PlainView => {
            show_view(model, View::Runs);
            (model.is_plain, model.shows_raw) = (!model.is_plain, false);
        }
        Intent::NarrowList => model.list_width = Some(model.list_columns().saturating_sub(COLUMNS_PER_KEY)),
        Intent::WidenList => model.list_width = Some(model.list_columns() + COLUMNS_PER_KEY),
        Intent::Open => return Some(open(model)),
        Intent::Back => back(model),
        _ => return None,
    }
    Some(Vec::new())
}

fn open(model: &mut Model) -> Vec<Effect> {
    match (model.view, model.focus) {
        _ if model.run().is_none() => {}
        (View::Merged, _) => {
            let moment = model.merged.cursor.or_else(|| model.merged().last().map(|(moment, ..)| *moment));
            let effects = moment.map(|moment| select(model, moment.run)).unwrap_or_default();
            show_tab(model, Tab::Feed);
            model.feed.cursor = moment.map(|moment| moment.step);
            return effects;
        }
        (View::Wall, _) => show_tab(model, Tab::Feed),
        (_, Focus::Runs) => (model.focus, model.came_from) = (Focus::Tab, View::Runs),
        _ if model.tab == Tab::Feed => {
            model.feed.cursor = model.shown_step().map(|entry| entry.step.number);
            model.focus = if model.feed.cursor.is_some() { Focus::Step } else { Focus::Tab };
        }
        _ => {}
    }
    Vec::new()
}

/// Undoes one thing at a time, the innermost first.
fn back(model: &mut Model) {
    match (model.view, model.focus) {
        (View::Runs, Focus::Step) => model.focus = Focus::Tab,
        _ if model.pane_query.is_set() => model.pane_query = Query::default(),
        (View::Runs, Focus::Tab) => show_view(model, model.came_from),
        _ if model.run_query.is_set() => model.run_query = Query::default(),
        _ if !model.marked.is_empty() => model.marked.clear(),
        _ => show_view(model, View::Runs),
    }
}

fn show_view(model: &mut Model, view: View) {
    show_tab(model, Tab::Feed);
    (model.view, model.focus, model.feed.cursor, model.merged.cursor) = (view, Focus::Runs, None, None);
    model.came_from = View::Runs;
}

pub fn show_tab(model: &mut Model, tab: Tab) {
    if model.view != View::Runs || model.focus == Focus::Runs {
        model.came_from = model.view;
    }
    (model.view, model.tab, model.pane_query) = (View::Runs, tab, Query::default());
    model.focus = if model.run().is_some() { Focus::Tab } else { Focus::Runs };
    (model.tab_scroll, model.conversation_end) = (Scroll::default(), None);
}

/// Notes how far the user has read the run that they are leaving.
pub fn leave(model: &Model) -> Option<Effect> {
    let run =
        model.run().filter(|run| run.seen < run.last_step && run.phase != State::Discarded && model.feed.is_loaded)?;
    Some(Effect::Send(Command::Steer { run: run.id, order: Order::MarkSeen { step: run.last_step } }, Purpose::Quiet))
}

pub fn select(model: &mut Model, run: RunId) -> Vec<Effect> {
    if model.selected == Some(run) {
        return Vec::new();
    }
    let left = leave(model);
    model.selected = Some(run);
    (model.feed, model.tab_scroll, model.conversation_end) = (model.fresh_feed(), Scroll::default(), None);
    if model.focus == Focus::Step {
        model.focus = Focus::Tab;
    }
    left.into_iter().collect()
}

/// Selects a run that the filter may be hiding.
pub fn reveal(model: &mut Model, run: RunId) -> Vec<Effect> {
    if model.runs.get(&run).is_some_and(|run| !model.run_query.matches_run(run)) {
        model.run_query = Query::default();
    }
    if model.view == View::Merged {
        show_view(model, View::Runs);
    }
    select(model, run)
}

pub fn select_by(model: &mut Model, rows: isize) -> Vec<Effect> {
    let listed: Vec<_> = model.listed().iter().map(|run| run.id).collect();
    let index = listed.iter().position(|&id| Some(id) == model.selected).map_or(0, |at| at.saturating_add_signed(rows));
    listed.get(index).or(listed.last()).map(|&run| select(model, run)).unwrap_or_default()
}

/// Goes round what waits for an answer, what has failed, and what is ready for review.
fn next_waiting(model: &mut Model) -> Vec<Effect> {
    let mut waiting: Vec<_> =
        model.runs.values().filter(|run| matches!(Group::of(run), Group::NeedsYou | Group::Ready)).collect();
    waiting.sort_by_key(|run| Group::rank(run));
    let place = waiting.iter().position(|run| Some(run.id) == model.selected).map_or(0, |place| place + 1);
    match waiting.get(place).or(waiting.first()) {
        Some(run) => reveal(model, run.id),
        None => {
            model.tell("Nothing needs you.");
            Vec::new()
        }
    }
}

pub fn move_by(model: &mut Model, rows: isize) -> Vec<Effect> {
    let region = match model.focus {
        Focus::Runs => Region::List,
        Focus::Tab => Region::Tab,
        Focus::Step => Region::Detail,
    };
    scroll(model, region, rows)
}

pub fn scroll(model: &mut Model, region: Region, rows: isize) -> Vec<Effect> {
    match (model.view, region, model.tab) {
        (View::Wall, ..) => return select_by(model, rows.saturating_mul(model.wall().columns as isize)),
        (View::Merged, ..) => {
            let moments: Vec<_> = model.merged().into_iter().map(|(moment, ..)| moment).collect();
            return point_at(model, moved(&moments, model.merged.cursor, rows));
        }
        (_, Region::List, _) => return select_by(model, rows),
        (_, Region::Detail, _) => {
            // The step must not be replaced while it is being read.
            model.feed.cursor = model.shown_step().map(|entry| entry.step.number);
            model.feed.detail_scroll.move_by(rows);
        }
        (.., Tab::Feed) => move_in_feed(model, rows),
        (.., Tab::Changes) => {
            let last = model.changes.length().saturating_sub(1);
            model.changes.cursor = model.changes.cursor.saturating_add_signed(rows).min(last);
        }
        (.., Tab::Goal) => model.tab_scroll.move_by(rows),
        (.., Tab::Conversation) => {
            model.tab_scroll.move_by(rows.saturating_neg());
            let end = model.feed.steps.entries.last_key_value().map(|(number, entry)| (*number, entry.text.len()));
            model.conversation_end = model.conversation_end.or(end).filter(|_| !model.tab_scroll.is_at_start());
        }
    }
    Vec::new()
}

/// The run of the step under the cursor is the one that keys act on.
pub fn point_at(model: &mut Model, moment: Option<Moment>) -> Vec<Effect> {
    model.merged.cursor = moment;
    moment.map(|moment| select(model, moment.run)).unwrap_or_default()
}

/// Where a cursor goes among sorted places. Past the last there is none, which follows the end.
fn moved<T: Ord + Copy>(places: &[T], cursor: Option<T>, rows: isize) -> Option<T> {
    let index = cursor.map_or(places.len(), |cursor| places.partition_point(|&place| place < cursor));
    places.get(index.saturating_add_signed(rows)).copied()
}

fn move_in_feed(model: &mut Model, rows: isize) {
    let last = model.run().map_or(0, |run| run.last_step);
    model.feed.cursor = if model.pane_query.is_set() {
        moved(&model.steps().map(|entry| entry.step.number).collect::<Vec<_>>(), model.feed.cursor, rows)
    } else {
        let mut step = model.feed.cursor.unwrap_or(last + 1).saturating_add_signed(rows as i64).max(1);
        while step > 1 && model.feed.steps.entries.get(&step).is_some_and(|entry| model.feed.is_hidden(&entry.step)) {
            step = step.saturating_add_signed(if rows < 0 { -1 } else { 1 });
        }
        Some(step).filter(|&step| step <= last)
    };
    model.feed.detail_scroll = Scroll::default();
}

/// Acts on the subagent that the cursor is on or in; without a cursor, on the newest.
pub fn fold(model: &mut Model) {
    let feed = &mut model.feed;
    let subagent = match feed.cursor {
        Some(cursor) if feed.branch(cursor).next().is_some() => Some(cursor),
        Some(cursor) => feed.steps.entries.get(&cursor).and_then(|entry| entry.step.parent),
        None => feed.steps.entries.values().rev().find_map(|entry| entry.step.parent),
    };
    let Some(subagent) = subagent else { return model.tell("There is no subagent here.") };
    feed.folds.insert(subagent, !feed.is_folded(subagent));
    feed.cursor = feed.cursor.and(Some(subagent));
}
