//! The user's lines that a sync has brought in, and that the run takes out again. An agent does this when it settles a
//! conflict in its own favour, or writes a whole file from memory.

use std::collections::{HashMap, HashSet};

use crate::lines::pair_up;
use crate::review::file::{ChangedFile, Edit, quote};
use crate::review::text::Text;
use crate::run::{Finding, FindingKind, ReviewFile, SIDE_COPY, Severity, StepNumber};
use crate::text::count;

/// What one sync did to the files that the run changes.
pub struct Synced {
    pub step: StepNumber,
    /// With the markers and copies of its conflicts.
    pub in_workspace: Vec<ReviewFile>,
    /// The user's own changes, also where a conflict has kept them out of the workspace.
    pub in_base: Vec<ReviewFile>,
}

/// `changes` are what `files` were read from.
pub fn find(files: &[ChangedFile], changes: &[ReviewFile], synced: &[Synced]) -> Vec<Finding> {
    if synced.is_empty() {
        return Vec::new();
    }
    let added: HashSet<_> =
        files.iter().flat_map(|file| file.added().map(|line| file.new.text.line(line).trim())).collect();
    let by_path: HashMap<_, _> = files
        .iter()
        .zip(changes)
        .map(|(file, change)| (file.renamed_from.as_deref().unwrap_or(&file.path), (file, change)))
        .collect();
    let of_file = |(step, brought): (StepNumber, &ReviewFile)| {
        let path = brought.change.path.to_string();
        let (line, what, file) = match path.strip_suffix(SIDE_COPY) {
            Some(original) => {
                let (file, change) = by_path.get(original).filter(|_| !by_path.contains_key(path.as_str()))?;
                let is_unmerged = file.is_deleted || change.change.texts().is_none();
                is_unmerged.then(|| (0, "your version of this file".to_owned(), file))?
            }
            None => {
                let (file, _) = by_path.get(path.as_str()).filter(|(file, _)| !file.is_machine_made())?;
                let lines = dropped_lines(file, &ChangedFile::read(brought, false), &added);
                let first = *lines.first()?;
                let what =
                    format!("{} of yours, from {} on", count(lines.len(), "line"), quote(file.old.text.line(first)));
                (file.line_for(first), what, file)
            }
        };
        let summary = format!("The run drops what the sync in step {step} brought: {what}.");
        Some(file.finding(FindingKind::Dropped, Severity::High, line, &format!("{step} {what}"), summary))
    };
    synced.iter().flat_map(|sync| sync.in_workspace.iter().map(|file| (sync.step, file))).filter_map(of_file).collect()
}

/// Lines of the old version. One that is among the `added` has only moved, and one with a new likeness was merged.
fn dropped_lines(file: &ChangedFile, sync: &ChangedFile, added: &HashSet<&str>) -> Vec<usize> {
    let brought: HashSet<_> = sync.added().map(|line| sync.new.text.line(line).trim()).collect();
    let [before_sync, after_sync, now] = [&sync.old.text, &sync.new.text, &file.new.text].map(tally);
    let is_gone = |text: &str| {
        let is_telling = text.contains(char::is_alphanumeric);
        is_telling && brought.contains(text) && !added.contains(text) && now.get(text) < after_sync.get(text)
    };
    let mut dropped = Vec::new();
    for Edit { old, new } in &file.edits {
        let removed: Vec<_> = old.clone().map(|line| file.old.text.line(line).trim()).collect();
        let written = new.clone().map(|line| file.new.text.line(line).trim());
        let written: Vec<_> = written.filter(|text| !before_sync.contains_key(text)).map(str::as_bytes).collect();
        let merged = pair_up(&removed.iter().map(|text| text.as_bytes()).collect::<Vec<_>>(), &written);
        let is_dropped = |place: &usize| is_gone(removed[*place]) && merged.iter().all(|(was, _)| was != place);
        dropped.extend((0..removed.len()).filter(is_dropped).map(|place| old.start + place));
    }
    dropped
}

fn tally(text: &Text) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    (0..text.length()).for_each(|line| *counts.entry(text.line(line).trim()).or_default() += 1);
    counts
}
