//! Keys in the Changes tab.

use std::collections::HashMap;
use std::sync::Arc;

use super::confirming::{confirm, unmet_goal};
use super::effect::{Effect, steer, visit};
use super::{findings, loading, writing};
use crate::protocol::Order;
use crate::run::{Anchor, Destination, HUNK_CONTEXT, Hunk, Pick, Review, ReviewFile, Run, State};
use crate::text::count;
use crate::tui::comment::Comment;
use crate::tui::diff::{Document, Row, RowContent, Slot};
use crate::tui::intent::Intent;
use crate::tui::model::{DiffPane, Model};
use crate::tui::overlay::Writing;

const COLUMNS_PER_KEY: usize = 20;
/// A finding stands under its line, which needs its own context.
const ROWS_ABOVE_FINDING: usize = 7;

/// Its number among the `later` hunks. An accept moves the lines of the base, and an edit those of the run's file.
fn same_hunk(file: &ReviewFile, hunk: usize, later: &ReviewFile) -> Option<usize> {
    let has_same_base = file.change.before == later.change.before;
    let place = |hunk: &Hunk| if has_same_base { hunk.old.clone() } else { hunk.new.clone() };
    let wanted = place(file.hunks.get(hunk)?);
    later.hunks.iter().map(place).position(|lines| lines.start <= wanted.end && wanted.start <= lines.end)
}

/// Puts the files in reading order, and has what was chosen or written about the earlier ones follow.
pub fn receive(model: &mut Model, slot: Slot, mut files: Vec<ReviewFile>, review: Review) {
    let places: HashMap<_, usize> = review.files.iter().map(|file| file.path.as_str()).zip(0..).collect();
    files.sort_by_cached_key(|file| places.get(file.change.path.to_string().as_str()).copied());
    let comments = model.selected.filter(|_| slot == Slot::Changes).and_then(|run| model.comments.get_mut(&run));
    comments.into_iter().flatten().for_each(|comment| comment.follow(&files));
    let pane = model.pane(slot);
    pane.chosen_findings.retain(|id| review.findings.iter().any(|finding| finding.id == *id));
    pane.chosen_lines.retain(|pick| files.iter().any(|file| file.is_as_when_picked(pick)));
    (pane.files, pane.review) = (files.into(), review.into());
}

/// The row that stands for the same finding or fold.
fn same_mark(before: &Document, old: &Row, after: &Document) -> Option<usize> {
    let mark = |document: &Document, row: &Row| match row.content {
        RowContent::Finding { index, is_listed } => Some((document.review.findings.get(index)?.id.clone(), is_listed)),
        RowContent::Fold { index, is_heading: true, .. } => {
            Some((document.review.folds.get(index)?.summary.clone(), true))
        }
        _ => None,
    };
    let wanted = mark(before, old)?;
    after.rows.iter().position(|row| mark(after, row).as_ref() == Some(&wanted))
}

/// Keeps the cursor on the line that it was on, as far as that still exists.
pub fn show(pane: &mut DiffPane, serial: u64, document: Arc<Document>) {
    if pane.serial != serial {
        return;
    }
    let marked =
        pane.document.as_deref().and_then(|before| same_mark(before, before.rows.get(pane.cursor)?, &document));
    let same_place = pane.row().filter(|(row, _)| row.is_in_file()).and_then(|(old, file)| {
        let index = document.files.iter().position(|new| new.change.path == file.change.path)?;
        let mut rows = document.rows.iter().enumerate().filter(|(_, row)| row.file == index && row.is_in_file());
        let hunk = old.hunk.map(|hunk| same_hunk(file, hunk, &document.files[index]).unwrap_or(hunk));
        let in_hunk = rows.clone().filter(|(_, row)| row.hunk == hunk);
        let numbers = |row: &Row| row.line().map(|line| (line.old, line.new));
        let has_same_text = |row: &Row| row.line().map(|line| &line.text) == old.line().map(|line| &line.text);
        let exact = in_hunk.clone().find(|(_, row)| numbers(row) == numbers(old));
        let moved = || in_hunk.clone().find(|(_, row)| has_same_text(row));
        exact.or_else(moved).or_else(|| in_hunk.clone().next()).or_else(|| rows.next()).map(|(position, _)| position)
    });
    pane.cursor = marked.or(same_place).unwrap_or(pane.cursor).min(document.rows.len().saturating_sub(1));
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
    let options = pane.options.clone();
    let is_heading =
        |content: &RowContent| matches!(content, RowContent::File | RowContent::Fold { is_heading: true, .. });
    match intent {
        Intent::NextFinding | Intent::PreviousFinding => {
            jump(pane, intent == Intent::NextFinding, |content| {
                matches!(content, RowContent::Finding { is_listed: false, .. })
            });
            pane.top.set(pane.cursor.saturating_sub(ROWS_ABOVE_FINDING));
        }
        Intent::Open | Intent::Fold => open(pane),
        Intent::Choose => choose(model),
        Intent::SendFindings => return findings::send(model, run),
        Intent::Dismiss => return findings::dismiss(model, run),
        Intent::FilterByStep => findings::offer_steps(model),
        Intent::NextHunk | Intent::PreviousHunk => {
            jump(pane, intent == Intent::NextHunk, |content| matches!(content, RowContent::Hunk))
        }
        Intent::NextFile | Intent::PreviousFile => jump(pane, intent == Intent::NextFile, is_heading),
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
        Intent::AcceptHunk | Intent::RejectHunk if !pane.chosen_lines.is_empty() => {
            decide_lines(model, run, intent == Intent::AcceptHunk)
        }
        _ => return act_on_row(model, run, intent).into_iter().collect(),
    }
    if model.changes.options == options { Vec::new() } else { vec![loading::lay_out(model, Slot::Changes)] }
}

/// Opens or closes a fold, or goes between a finding in the list and the same at its line.
fn open(pane: &mut DiffPane) {
    let Some(document) = pane.document.clone() else { return };
    match document.rows.get(pane.cursor).map(|row| &row.content) {
        Some(&RowContent::Fold { index, .. }) => {
            let summary = &document.review.folds[index].summary;
            if !pane.options.open_folds.remove(summary) {
                pane.options.open_folds.insert(summary.clone());
            }
        }
        Some(&RowContent::Finding { index, is_listed }) => {
            let is_twin = |row: &Row| matches!(row.content, RowContent::Finding { index: own, is_listed: listed } if own == index && listed != is_listed);
            pane.cursor = document.rows.iter().position(is_twin).unwrap_or(pane.cursor);
            pane.top.set(if is_listed { pane.cursor.saturating_sub(ROWS_ABOVE_FINDING) } else { 0 });
        }
        _ => {}
    }
}

fn choose(model: &mut Model) {
    let (pane, is_partial) = (&mut model.changes, model.only_since_viewed);
    let line = pane
        .row()
        .and_then(|(row, file)| Some((row.line()?, file)))
        .filter(|(line, _)| line.old.is_none() || line.new.is_none());
    let pick = line.filter(|_| !is_partial).and_then(|(line, file)| file.pick_line(line.old, line.new));
    match (pane.finding().map(|finding| finding.id.clone()), pick) {
        (Some(id), _) if pane.chosen_findings.remove(&id) => {}
        (Some(id), _) => _ = pane.chosen_findings.insert(id),
        (None, Some(pick)) if pane.chosen_lines.contains(&pick) => pane.chosen_lines.retain(|chosen| *chosen != pick),
        (None, Some(pick)) => {
            pane.chosen_lines.retain(|chosen| chosen.path == pick.path);
            pane.chosen_lines.push(pick);
        }
        (None, None) => model
            .tell("Choose a finding, or a changed line of a plain file that was not renamed, with all changes shown."),
    }
}

fn decide_lines(model: &mut Model, run: &Run, accepts: bool) {
    let picks = model.changes.chosen_lines.clone();
    let what = format!("{} of {}", count(picks.len(), "line"), picks[0].path);
    if accepts {
        confirm_accept(model, run, &what, picks, (None, true))
    } else {
        confirm_reject(model, run, &what, picks, None)
    }
}

/// `more` says what else it takes, and `is_part` whether something is left.
fn confirm_accept(model: &mut Model, run: &Run, what: &str, picks: Vec<Pick>, (more, is_part): (Option<String>, bool)) {
    let lines = std::iter::once("It is merged into your checkout. You can undo this.".to_owned())
        .chain(more)
        .chain(unmet_goal(run))
        .chain(run.verdict_warnings(is_part))
        .chain(model.unsent_comments(run.id))
        .chain(findings::among(&model.changes.review, &picks))
        .collect();
    let order =
        Order::Accept { picks, destination: Destination::Checkout, force: false, despite_goal: !run.is_goal_met() };
    confirm(model, format!("Accept {what}?"), lines, Some((run.id, order)));
}

fn confirm_reject(model: &mut Model, run: &Run, what: &str, picks: Vec<Pick>, more: Option<String>) {
    let effect = "It is reverted in the workspace, and the agent is told. A rollback brings it back.";
    let may_wake = run.phase == State::Ready && !run.assignment.goal.is_empty();
    let sequel = may_wake.then(|| "If the goal then fails, the agent is sent back to meet it without this.".to_owned());
    let lines = std::iter::once(effect.to_owned()).chain(sequel).chain(more).collect();
    confirm(model, format!("Reject {what}?"), lines, Some((run.id, Order::Reject { picks })));
}

fn act_on_row(model: &mut Model, run: &Run, intent: Intent) -> Option<Effect> {
    let Some((row, file)) = model.changes.row() else {
        if matches!(intent, Intent::AcceptHunk | Intent::AcceptFile | Intent::RejectHunk | Intent::RejectFile) {
            model.warn("Move to a file or a hunk first.");
        }
        return None;
    };
    let path = file.change.path.clone();
    match intent {
        Intent::AcceptHunk | Intent::RejectHunk if model.only_since_viewed => {
            model.tell("Hunks can be chosen only while all changes are shown.")
        }
        Intent::AcceptHunk | Intent::AcceptFile | Intent::RejectHunk | Intent::RejectFile => {
            let is_hunk = matches!(intent, Intent::AcceptHunk | Intent::RejectHunk)
                && file.can_be_split()
                && !file.hunks.is_empty();
            let hunk = is_hunk.then(|| row.hunk.unwrap_or(0));
            let (what, picks) =
                (hunk.map_or(path.to_string(), |hunk| format!("hunk {} of {path}", hunk + 1)), file.picks(hunk));
            let more = match intent {
                _ if model.only_since_viewed => Some("This includes the hidden changes, which you have viewed."),
                _ if model.changes.options.step.is_some() && !is_hunk => {
                    Some("This includes the hidden changes of other steps.")
                }
                Intent::AcceptHunk | Intent::RejectHunk if file.renamed_from.is_some() => {
                    Some("A renamed file goes whole: the rename and every hunk.")
                }
                Intent::AcceptHunk | Intent::RejectHunk if file.shown_as.is_some() => {
                    Some("This kind of file goes whole.")
                }
                _ => None,
            };
            let more = more.map(str::to_owned);
            if matches!(intent, Intent::AcceptHunk | Intent::AcceptFile) {
                let is_part = run.unaccepted().files > picks.len() || (is_hunk && file.hunks.len() > 1);
                confirm_accept(model, run, &what, picks, (more, is_part));
            } else {
                confirm_reject(model, run, &what, picks, more);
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
            let finding = model.changes.finding().map(|finding| (None, Some(finding.line)));
            let (old_line, new_line) = row.line().map(|line| (line.old, line.new)).or(finding).unwrap_or_default();
            let (old, new) = file.change.texts().unwrap_or_default();
            let line = new_line.map(|line| (new, line)).or(old_line.map(|line| (old, line)));
            let own = line.and_then(|(text, line)| crate::lines::split(text).get(line - 1).copied());
            let quote = crate::text::one_line(&String::from_utf8_lossy(own.unwrap_or_default()), 200);
            let (anchor, comments) =
                (line.map(|(text, line)| Anchor::new(text, line)), model.comments.entry(run.id).or_default());
            let earlier = comments.iter().position(|comment| comment.is_at(&path, old_line, new_line));
            let comment = earlier.map(|index| comments.remove(index));
            let new = Comment { path, old_line, new_line, anchor, quote, text: String::new() };
            writing::open(model, Writing::Comment(run.id, comment.unwrap_or(new)));
        }
        Intent::EditFile => {
            let line = row
                .line()
                .and_then(|line| line.new)
                .or(model.changes.finding().map(|finding| finding.line))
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
        (None, None) if !comment.quote.is_empty() => {
            format!("\n\n{}, a line that has changed since\n> {}\n{}", comment.path, comment.quote, comment.text)
        }
        (None, None) => format!("\n\n{}\n{}", comment.path, comment.text),
    };
    format!("Review comments on your changes:{}", comments.iter().map(part).collect::<String>())
}
