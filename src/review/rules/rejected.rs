//! A change that the user has rejected, and that has been made again.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use crate::review::file::{ChangedFile, Edit};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, ReviewFile, Severity};

/// Each is searched for in the whole file.
const MOST_EDITS: usize = 100;

/// What one reject took out of a file: `file` leads from the version that was kept to the one that was rejected.
pub struct Rejected {
    /// "step 4", or for a run that this one builds on, "step 4 of api".
    pub step: String,
    pub file: ReviewFile,
}

/// `present` is the change that `file` was read from. `rejected` has the oldest first.
pub fn find(file: &ChangedFile, present: &ReviewFile, rejected: &[Rejected]) -> Vec<Finding> {
    let mut steps = BTreeMap::new();
    for Rejected { step, file: earlier } in rejected.iter().filter(|it| it.file.change.path == present.change.path) {
        let read = ChangedFile::read(earlier, false);
        let mut lines: Vec<_> =
            read.edits.iter().take(MOST_EDITS).filter_map(|it| find_edit(file, &read, it)).collect();
        // A binary file or a new mode has no lines to go by.
        lines.extend((lines.is_empty() && earlier.change.after == present.change.after).then_some(0));
        steps.extend(lines.into_iter().map(|line| (line, step)));
    }
    let finding = |(line, step)| {
        let summary = format!("The change that was rejected in {step} is back.");
        let subject = format!("{step} {}", file.new.text.line(line));
        file.finding(FindingKind::Rejected, Severity::High, line, &subject, summary)
    };
    steps.into_iter().map(finding).collect()
}

/// Where `edit` of `earlier` has been made again. Its lines may stand elsewhere in the file too, so they are counted.
fn find_edit(file: &ChangedFile, earlier: &ChangedFile, edit: &Edit) -> Option<usize> {
    let (kept, now) = (&earlier.old.text, &file.new.text);
    if let Some(lines) = telling_lines(&earlier.new.text, edit.new.clone()) {
        let (places, added) = (places_of(&lines, now), file.added().collect::<HashSet<_>>());
        let new = places.iter().filter(|place| (*place).clone().any(|line| added.contains(&line)));
        let nearest = new.min_by_key(|place| place.start.abs_diff(edit.new.start))?;
        return (places.len() > places_of(&lines, kept).len()).then_some(nearest.start);
    }
    let (lines, removed) = (telling_lines(kept, edit.old.clone())?, file.removed().collect::<HashSet<_>>());
    let place =
        places_of(&lines, &file.old.text).into_iter().find(|it| it.clone().any(|line| removed.contains(&line)))?;
    // Lines that were rewritten rather than removed are another change.
    let is_rewritten =
        file.edits.iter().any(|it| it.old.contains(&place.start) && telling_lines(now, it.new.clone()).is_some());
    (!is_rewritten && places_of(&lines, now).len() < places_of(&lines, kept).len()).then(|| file.line_for(place.start))
}

/// Without blank lines and indentation. Nothing if they are only punctuation, which any other edit may repeat.
fn telling_lines(text: &Text, lines: Range<usize>) -> Option<Vec<&str>> {
    let lines: Vec<_> = lines.map(|line| text.line(line).trim()).filter(|line| !line.is_empty()).collect();
    lines.iter().any(|line| line.contains(char::is_alphanumeric)).then_some(lines)
}

fn places_of(wanted: &[&str], text: &Text) -> Vec<Range<usize>> {
    let written: Vec<_> = (0..text.length()).filter(|&line| !text.line(line).trim().is_empty()).collect();
    let is_wanted = |lines: &&[usize]| lines.iter().map(|&line| text.line(line).trim()).eq(wanted.iter().copied());
    written.windows(wanted.len()).filter(is_wanted).map(|lines| lines[0]..lines[lines.len() - 1] + 1).collect()
}
