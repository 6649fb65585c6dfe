//! Imports files without a supervisor, and folds the events as the journal's readers do.

mod claude_log;
mod corpus;
mod formats;
mod fuzz;
mod subagents;
mod work;

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Importer;
use crate::run::{Event, Feed, Run, StepKind};
use crate::trajectory::{ExportFormat, Report, imported_patch};

#[derive(Debug, Default)]
struct Imported {
    run: Run,
    events: Vec<Event>,
}

fn import_file(path: &Path) -> (Vec<Imported>, Vec<String>) {
    try_import_file(path).unwrap()
}

fn try_import_file(path: &Path) -> crate::problem::Result<(Vec<Imported>, Vec<String>)> {
    let mut importer = Importer::open(path, false)?;
    let mut updates = Vec::new();
    while importer.advance()? {
        updates.extend(importer.take(false));
    }
    importer.finish()?;
    let mut runs = Vec::new();
    for update in updates.into_iter().chain(importer.take(true)) {
        runs.resize_with(update.index + 1, Imported::default);
        runs[update.index].apply(update.events);
    }
    Ok((runs, importer.notes()))
}

fn import(bytes: impl AsRef<[u8]>) -> (Vec<Imported>, Vec<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    import_file(file.path())
}

fn records(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

/// For logs that are made of several files.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = std::fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn import(&self, name: &str) -> (Imported, Vec<String>) {
        let (mut runs, notes) = import_file(&self.path(name));
        assert_eq!(runs.len(), 1);
        (runs.remove(0), notes)
    }
}

impl Imported {
    fn apply(&mut self, events: Vec<Event>) {
        events.iter().for_each(|event| self.run.apply(1, event));
        self.events.extend(events);
    }

    /// The lines, each after the number of its parent if it has one.
    fn tree(&self) -> Vec<String> {
        let parents = self.feed().entries.into_values().map(|entry| entry.step.parent.map(|step| format!("{step}: ")));
        parents.zip(self.lines()).map(|(parent, line)| parent.unwrap_or_default() + &line).collect()
    }

    fn feed(&self) -> Feed {
        Feed::of(&self.events)
    }

    fn patch(&self, step: u64) -> String {
        imported_patch(&self.events, step)
    }

    fn lines(&self) -> Vec<String> {
        self.feed().entries.values().map(|entry| format!("{} {}", entry.step.mark(), entry.step.summary)).collect()
    }

    /// The command of each tool call, if it has one.
    fn calls(&self) -> Vec<Option<String>> {
        self.feed().entries.into_values().filter(|entry| entry.step.is_call).map(|entry| entry.step.command).collect()
    }

    fn report(&self) -> Report {
        let mut report = Report::new(self.run.clone(), 1);
        report.steps = self.feed().entries.into_iter().map(|(step, entry)| (entry, self.patch(step))).collect();
        report.patch = self.patch(0);
        report
    }

    fn findings(&self) -> usize {
        self.feed().entries.values().filter(|entry| entry.step.kind == StepKind::Decision).count()
    }

    #[track_caller]
    fn assert_same(&self, other: &Self, what: &str) {
        let whole = |it: &Self| {
            let patches: Vec<_> = (0..=it.run.last_step).map(|step| it.patch(step)).collect();
            (it.run.assignment.clone(), it.run.usage, it.run.worked, it.feed().entries, patches)
        };
        assert_eq!(whole(self), whole(other), "{what}");
    }

    /// However the file is saved, and after a trip through ATIF, it gives this run.
    #[track_caller]
    fn assert_stable(&self, text: &str) {
        let write = |layout: fn(&Value) -> String| records(text).iter().map(layout).collect::<String>();
        for (what, variant) in [
            ("BOM", format!("\u{feff}{text}")),
            ("CRLF", text.replace('\n', "\r\n")),
            ("blank lines", format!("\n{}", text.replace('\n', "\n \n"))),
            ("compact", write(|record| format!("{record}\n"))),
            ("indented", write(|record| format!("{record:#}\n").replace("\n  ", "\n\t"))),
            ("ATIF", crate::trajectory::export(self.report(), ExportFormat::Atif, false).document),
        ] {
            let (runs, _) = import(variant);
            assert_eq!(runs.len(), 1, "{what}");
            self.assert_same(&runs[0], what);
        }
    }
}
