//! Filtering runs and steps, and searching a diff.

use super::effect::Effect;
use super::navigation;
use crate::tui::diff::{Document, Row, RowContent};
use crate::tui::model::{Focus, Model, Query, View};
use crate::tui::overlay::{Editor, Overlay, Scope};
use crate::tui::scroll::Scroll;

pub fn open(model: &mut Model) {
    let is_of_runs = model.view == View::Wall || (model.view == View::Runs && model.focus == Focus::Runs);
    let (scope, query) = if is_of_runs { (Scope::Runs, &model.run_query) } else { (Scope::Pane, &model.pane_query) };
    model.overlays.push(Overlay::Search(scope, Editor::new(&query.text)));
}

/// Takes effect with each key.
pub fn apply(model: &mut Model, scope: Scope, text: &str) -> Vec<Effect> {
    if scope == Scope::Runs {
        model.run_query = Query::new(text);
        return navigation::select_by(model, 0);
    }
    model.pane_query = Query::new(text);
    (model.merged.cursor, model.feed.detail_scroll) = (None, Scroll::default());
    if model.is_reviewing() {
        find(model, 0, true);
    } else if model.focus == Focus::Tab && model.pane_query.is_set() {
        model.feed.cursor = None;
    }
    Vec::new()
}

pub fn next_match(model: &mut Model, forwards: bool) {
    if !find(model, 1, forwards) {
        model.warn("Nothing in this diff matches the search.");
    }
}

fn matches(query: &Query, document: &Document, row: &Row) -> bool {
    match &row.content {
        RowContent::File => query.matches(&document.files[row.file].change.path.to_string()),
        RowContent::Line(line) => query.matches(&line.text),
        RowContent::Pair(old, new) => old.iter().chain(new).any(|line| query.matches(&line.text)),
        RowContent::Finding { .. } => document.finding(row).is_some_and(|finding| query.matches(&finding.summary)),
        RowContent::Hunk | RowContent::Note(_) | RowContent::Aside { .. } | RowContent::Fold { .. } => false,
    }
}

/// Moves the diff's cursor to the nearest match that is at least `least` rows away, going round the end.
fn find(model: &mut Model, least: usize, forwards: bool) -> bool {
    let (pane, query) = (&mut model.changes, &model.pane_query);
    let Some(document) = pane.document.as_deref().filter(|_| query.is_set()) else { return false };
    let length = document.rows.len();
    let place = |distance| if forwards { pane.cursor + distance } else { pane.cursor + length - distance } % length;
    let found = (least..least + length).map(place).find(|&index| matches(query, document, &document.rows[index]));
    if let Some(index) = found {
        pane.cursor = index;
        pane.top.set(index.saturating_sub(3));
    }
    found.is_some()
}
