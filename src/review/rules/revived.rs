//! What the user has deleted, and the run brings back after a sync. An agent does this when it had changed the same
//! lines, and keeps its own side of the conflict.

use std::collections::HashSet;
use std::ops::Range;

use super::dropped::Synced;
use crate::lines::{are_alike, pair_up};
use crate::review::file::{ChangedFile, Edit, quote};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, ReviewFile, Severity};

/// A diff may place the same edit a few lines higher or lower.
const NEIGHBOURS: usize = 3;
/// Each deleted line is compared with each line that was written in its place.
const MOST_LINES: usize = 200;

pub fn find(file: &ChangedFile, synced: &[Synced]) -> Option<Finding> {
    let is_same = |other: &&ReviewFile| other.change.path.to_string() == file.path;
    synced.iter().rev().filter(|_| !file.is_machine_made()).find_map(|Synced { step, in_workspace, in_base }| {
        let users = ChangedFile::read(in_base.iter().find(is_same)?, false);
        let (line, what) = if users.is_deleted {
            file.is_new.then(|| (0, "this file".to_owned()))?
        } else {
            let before_sync = in_workspace.iter().find(is_same).map(|it| ChangedFile::read(it, false).old.text);
            let line = revived_line(file, &users, before_sync.as_ref())?;
            (line, quote(file.new.text.line(line)))
        };
        let summary = format!("The run brings back what you had deleted before the sync in step {step}: {what}.");
        Some(file.finding(FindingKind::Dropped, Severity::High, line, &format!("{step} {what}"), summary))
    })
}

/// The first added line that stands where the user deleted it, as it was or as the agent had rewritten it.
fn revived_line(file: &ChangedFile, users: &ChangedFile, before_sync: Option<&Text>) -> Option<usize> {
    let moved: HashSet<_> = file.removed().map(|line| file.old.text.line(line).trim()).collect();
    let kept: Option<HashSet<_>> = before_sync.map(|text| (0..text.length()).map(|it| text.line(it).trim()).collect());
    let is_revival = |deleted: &str, written: &str| {
        let was_rewritten = kept.as_ref().is_some_and(|kept| !kept.contains(deleted));
        deleted == written || (was_rewritten && are_alike(deleted.as_bytes(), written.as_bytes()))
    };
    users.edits.iter().find_map(|deletion| {
        let (deleted, around) = (deleted_lines(users, deletion), neighbours(&users.new.text, &deletion.new));
        let is_there = |edit: &&Edit| around.is_empty() || !around.is_disjoint(&neighbours(&file.old.text, &edit.old));
        let written = file.edits.iter().filter(|it| !deleted.is_empty() && is_there(it)).flat_map(|it| it.new.clone());
        written.take(MOST_LINES).find(|&line| {
            let text = file.new.text.line(line).trim();
            !moved.contains(text) && deleted.iter().any(|deleted| is_revival(deleted, text))
        })
    })
}

/// Without those that the edit has only rewritten, and those that are only punctuation.
fn deleted_lines<'a>(file: &'a ChangedFile, Edit { old, new }: &Edit) -> Vec<&'a str> {
    let lines = |text: &'a Text, lines: &Range<usize>| -> Vec<_> {
        lines.clone().map(|line| text.line(line).trim().as_bytes()).collect()
    };
    let rewritten: HashSet<_> = pair_up(&lines(&file.old.text, old), &lines(&file.new.text, new))
        .into_iter()
        .map(|it| old.start + it.0)
        .collect();
    let deleted = old.clone().filter(|line| !rewritten.contains(line)).map(|line| file.old.text.line(line).trim());
    deleted.filter(|text| is_telling(text)).take(MOST_LINES).collect()
}

fn neighbours<'a>(text: &'a Text, lines: &Range<usize>) -> HashSet<&'a str> {
    let read = |line| Some(text.line(line).trim()).filter(|text| is_telling(text));
    let above = (0..lines.start).rev().filter_map(read).take(NEIGHBOURS);
    above.chain((lines.end..text.length()).filter_map(read).take(NEIGHBOURS)).collect()
}

fn is_telling(line: &str) -> bool {
    line.contains(char::is_alphanumeric)
}
