//! Keys in the Changes tab.

use std::sync::Arc;

use super::dashboard::{confirm, unmet_goal, visit};
use super::{Effect, loading, steer, writing};
use crate::protocol::Order;
use crate::run::{Destination, HUNK_CONTEXT, Hunk, ReviewFile, Run};
use crate::tui::diff::{Document, Row, RowContent, Slot};
use crate::tui::intent::Intent;
use crate::tui::model::{Comment, DiffPane, Model};
use crate::tui::overlay::Writing;

const COLUMNS_PER_KEY: usize = 20;

/// Its number among the `later` hunks. An accept moves the lines of the base, and an edit those of the run's file.
fn same_hunk(file: &ReviewFile, hunk: usize, later: &ReviewFile) -> Option<usize> {
    let has_same_base = file.change.before == later.change.before;
    let place = |hunk: &Hunk| if has_same_base { hunk.old.clone() } else { hunk.new.clone() };
    let wanted = place(file.hunks.get(hunk)?);
    later.hunks.iter().map(place).position(|lines| lines.start <= wanted.end && wanted.start <= lines.end)
}

/// Keeps the cursor on the line that it was on, as far as that still exists.
pub fn show(pane: &mut DiffPane, serial: u64, document: Arc<Document>) {
    if pane.serial != serial {
        return;
    }
    let same_place = pane.row().and_then(|(old, file)| {
        let index = document.files.iter().position(|new| new.change.path == file.change.path)?;
        let mut rows = document.rows.iter().enumerate().filter(|(_, row)| row.file == index);
        let hunk = old.hunk.map(|hunk| same_hunk(file, hunk, &document.files[index]).unwrap_or(hunk));
        let in_hunk = rows.clone().filter(|(_, row)| row.hunk == hunk);
        let numbers = |row: &Row| row.line().map(|line| (line.old, line.new));
        let has_same_text = |row: &Row| row.line().map(|line| &line.text) == old.line().map(|line| &line.text);
        let exact = in_hunk.clone().find(|(_, row)| numbers(row) == numbers(old));
        let moved = || in_hunk.clone().find(|(_, row)| has_same_text(row));
        exact.or_else(moved).or_else(|| in_hunk.clone().next()).or_else(|| rows.next()).map(|(position, _)| position)
    });
    pane.cursor = same_place.unwrap_or(pane.cursor).min(document.rows.len().saturating_sub(1));
    pane.document = Some(document);
}

fn jump(pane: &mut DiffPane, forwards: bool, is_stop: fn(&RowContent) -> bool) {
    let Some(document) = &pane.document else { return };
    let is_stop = |index: &usize| is_stop(&document.rows[*index].content);
    let found = if forwards {
        (pane.cursor + 1..document.rows.len()).find(is_stop)
    } else {
        (0..pane.cursor).rev().find(is_stop)
    };
    if let Some(index) = found {
        pane.cursor = index;
        pane.top.set(index.saturating_sub(1));
    }
}

pub fn act(model: &mut Model, run: &Run, intent: Intent) -> Vec<Effect> {
    let pane = &mut model.changes;
    let options = pane.options;
    match intent {
        Intent::NextHunk | Intent::PreviousHunk => {
            jump(pane, intent == Intent::NextHunk, |content| matches!(content, RowContent::Hunk))
        }
        Intent::NextFile | Intent::PreviousFile => {
            jump(pane, intent == Intent::NextFile, |content| matches!(content, RowContent::File))
        }
        Intent::ScrollRight => pane.column += COLUMNS_PER_KEY,
        Intent::ScrollLeft => pane.column = pane.column.saturating_sub(COLUMNS_PER_KEY),
        Intent::SideBySide => pane.options.side_by_side = !options.side_by_side,
        Intent::MoreContext => pane.options.context = options.context.saturating_mul(3).min(1 << 20),
        Intent::LessContext => pane.options.context = (options.context / 3).max(HUNK_CONTEXT),
        Intent::SinceViewed => model.only_since_viewed = !model.only_since_viewed,
        Intent::SendComments => match model.comments.remove(&run.id).filter(|comments| !comments.is_empty()) {
            Some(comments) => return vec![writing::say(run.id, compose(&comments), false)],
            None => model.tell("There are no comments to send."),
        },
        _ => return act_on_row(model, run, intent).into_iter().collect(),
    }
    if model.changes.options == options { Vec::new() } else { vec![loading::lay_out(model, Slot::Changes)] }
}

fn act_on_row(model: &mut Model, run: &Run, intent: Intent) -> Option<Effect> {
    let (row, file) = model.changes.row()?;
    let path = file.change.path.clone();
    match intent {
        Intent::AcceptHunk | Intent::RejectHunk if model.only_since_viewed => {
            model.tell("Hunks can be chosen only while all changes are shown.")
        }
        Intent::AcceptHunk | Intent::AcceptFile | Intent::RejectHunk | Intent::RejectFile => {
            let is_hunk = matches!(intent, Intent::AcceptHunk | Intent::RejectHunk)
                && file.renamed_from.is_none()
                && !file.hunks.is_empty();
            let hunk = is_hunk.then(|| row.hunk.unwrap_or(0));
            let (what, picks) =
                (hunk.map_or(path.to_string(), |hunk| format!("hunk {} of {path}", hunk + 1)), file.picks(hunk));
            let more = match intent {
                _ if model.only_since_viewed => Some("This includes the hidden changes, which you have viewed."),
                Intent::AcceptHunk | Intent::RejectHunk if file.renamed_from.is_some() => {
                    Some("A renamed file goes whole: the rename and every hunk.")
                }
                _ => None,
            };
            let more = more.map(str::to_owned);
            if matches!(intent, Intent::AcceptHunk | Intent::AcceptFile) {
                let is_part = run.unaccepted().files > picks.len() || (is_hunk && file.hunks.len() > 1);
                let lines = std::iter::once("It is merged into your checkout. You can undo this.".to_owned())
                    .chain(more)
                    .chain(unmet_goal(run))
                    .chain(run.verdict_warnings(is_part))
                    .collect();
                let order = Order::Accept { picks, destination: Destination::Checkout, force: !run.is_goal_met() };
                confirm(model, format!("Accept {what}?"), lines, Some((run.id, order)));
            } else {
                let effect = "It is reverted in the workspace, and the agent is told. A rollback brings it back.";
                let lines = std::iter::once(effect.to_owned()).chain(more).collect();
                confirm(model, format!("Reject {what}?"), lines, Some((run.id, Order::Reject { picks })));
            }
        }
        Intent::MarkViewed => {
            let checkpoint = model.changes.checkpoint.filter(|_| !file.viewed);
            if checkpoint.is_some() {
                jump(&mut model.changes, true, |content| matches!(content, RowContent::File));
            }
            return Some(steer(run.id, Order::MarkViewed { paths: vec![path.to_string()], checkpoint }));
        }
        Intent::Comment => {
            let (old_line, new_line) = row.line().map_or((None, None), |line| (line.old, line.new));
            let quote = row.line().map(|line| crate::text::one_line(&line.text, 200)).unwrap_or_default();
            let comments = model.comments.entry(run.id).or_default();
            let earlier = comments
                .iter()
                .position(|comment| (&comment.path, comment.old_line, comment.new_line) == (&path, old_line, new_line));
            let text = earlier.map(|index| comments.remove(index).text).unwrap_or_default();
            writing::open(model, Writing::Comment(run.id, Comment { path, old_line, new_line, quote, text }));
        }
        Intent::EditFile => {
            let line = row
                .line()
                .and_then(|line| line.new)
                .or(file.hunks.get(row.hunk.unwrap_or(0)).map(|hunk| hunk.new.start + 1));
            return Some(visit(run, Some((path.as_path().to_owned(), line.unwrap_or(1)))));
        }
        _ => {}
    }
    None
}

pub fn compose(comments: &[Comment]) -> String {
    let part = |comment: &Comment| match (comment.new_line, comment.old_line) {
        (Some(line), _) => format!("\n\n{}:{line}\n> {}\n{}", comment.path, comment.quote, comment.text),
        (None, Some(line)) => {
            format!("\n\n{}, removed line {line}\n> {}\n{}", comment.path, comment.quote, comment.text)
        }
        (None, None) => format!("\n\n{}\n{}", comment.path, comment.text),
    };
    format!("Review comments on your changes:{}", comments.iter().map(part).collect::<String>())
}
