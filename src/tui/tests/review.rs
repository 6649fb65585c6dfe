//! Deciding on changes that keep changing.

use super::*;
use crate::run::{FileChange, FileVersion, Head, ObjectId, ReviewFile};

/// Sixty numbered lines, of which these have been changed.
fn file_with(changed: &[usize]) -> ReviewFile {
    let text = |changed: &[usize]| {
        let line = |number| format!("{} {number}\n", if changed.contains(&number) { "new" } else { "line" });
        Some(FileVersion::text(&(1..=60).map(line).collect::<String>()))
    };
    ReviewFile::new(FileChange { path: "a".into(), before: text(&[]), after: text(changed) })
}

impl Bench {
    fn reviewing(file: ReviewFile) -> Self {
        let mut bench = Self::new(120, 36);
        (bench.files, bench.model.selected) = (vec![file], Some(RunId(4)));
        bench.press("d");
        bench
    }

    fn change_files(&mut self) -> &mut Self {
        let (head, other) = (self.model.runs[&RunId(4)].head.unwrap(), ObjectId([99; 32]));
        self.happen(4, Event::Checkpoint(Head { checkpoint: other, files: other, ..head }.into()));
        self
    }
}

#[test]
fn the_cursor_stays_on_its_hunk_when_one_is_added_above() {
    let mut bench = Bench::reviewing(file_with(&[5, 55]));
    bench.click("new 55").files = vec![file_with(&[5, 30, 55])];
    bench.change_files().press("y").shows("Accept hunk 3 of a?");
}

#[test]
fn a_confirmation_says_when_it_covers_more_than_is_under_the_cursor() {
    let mut bench = Bench::reviewing(ReviewFile { renamed_from: Some("old".into()), ..file_with(&[5, 55]) });
    bench.click("new 55").press("x").shows("A renamed file goes whole");
    bench.press("esc shift-x").lacks("hidden").press("esc shift-v shift-x").shows("includes the hidden changes");
}

#[test]
fn rejecting_a_file_and_landing_lapse_when_the_files_change() {
    for key in ["shift-x", "esc shift-l"] {
        let mut bench = Bench::reviewing(file_with(&[5]));
        bench.press(key).commands();
        bench.change_files().press("enter").shows("files have changed since");
        assert!(bench.commands().is_empty());
    }
}

#[test]
fn a_rollback_preview_is_made_again_when_the_files_change() {
    let mut bench = Bench::reviewing(file_with(&[5]));
    bench.press("u").shows("orders/tax.py").undone.path = "later.txt".into();
    bench.lacks("later.txt").change_files().shows("later.txt");
}
