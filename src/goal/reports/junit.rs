//! JUnit XML, printed by the command or written by it anywhere in the workspace.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::WalkBuilder;

use super::report::{Report, Status};

const DEEPEST: usize = 8;
const LARGEST: u64 = 64 << 20;
const NESTED_SUITES: usize = 200;
/// Large folders in which no runner leaves its reports.
const NOT_SEARCHED: &[&str] = &[".git", ".venv", "venv", "node_modules", "incremental", "deps", ".fingerprint"];

/// The workspace's XML files before the tests run, so that an old report is not taken for a new one.
pub struct ReportFiles {
    top: PathBuf,
    modified: BTreeMap<PathBuf, SystemTime>,
}

impl ReportFiles {
    pub fn find(top: PathBuf) -> Self {
        let mut walk = WalkBuilder::new(&top);
        walk.standard_filters(false).max_depth(Some(DEEPEST + 1));
        walk.filter_entry(|entry| entry.depth() == 0 || !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name));
        let candidates = walk.build().flatten().filter(|entry| entry.path().extension().is_some_and(|it| it == "xml"));
        let modified = candidates.filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST)?;
            Some((entry.into_path(), metadata.modified().ok()?))
        });
        Self { modified: modified.collect(), top }
    }

    /// The reports that a command with this `output` has written since, or has left alone as still valid.
    pub fn read_current(self, output: &str, is_quiet_gradle: bool) -> Option<Report> {
        let (now, reused) = (Self::find(self.top).modified, reused_by_gradle(output));
        let is_reused = |path: &Path| match path.parent() {
            Some(folder) if is_quiet_gradle => folder.parent().is_some_and(|it| it.ends_with("build/test-results")),
            folder => reused.iter().any(|task| folder.is_some_and(|folder| folder.ends_with(task))),
        };
        let newer = now.iter().filter(|(path, modified)| self.modified.get(*path) != Some(modified) || is_reused(path));
        let texts = newer.filter_map(|(path, _)| fs::read(path).ok());
        texts.filter_map(|bytes| read_within(&String::from_utf8_lossy(&bytes))).reduce(Report::merge)
    }
}

/// The folders of the tasks in lines such as "> Task :app:test UP-TO-DATE". Gradle has checked their files itself.
fn reused_by_gradle(output: &str) -> Vec<PathBuf> {
    let tasks = output.lines().filter_map(|line| line.strip_suffix(" UP-TO-DATE").or(line.strip_suffix(" FROM-CACHE")));
    let folder = |task: &str| {
        let (module, name) = task.trim_start_matches("> Task ").rsplit_once(':')?;
        Some(Path::new(module.rsplit(':').next()?).join("build/test-results").join(name))
    };
    tasks.filter_map(folder).collect()
}

/// Reads the documents in a text, whatever stands around them.
pub fn read_within(mut text: &str) -> Option<Report> {
    let mut report: Option<Report> = None;
    while let Some(start) = text.find("<testsuite") {
        text = &text[start..];
        let is_plural = text.starts_with("<testsuites");
        let closing = if is_plural { "</testsuites>" } else { "</testsuite>" };
        // Suites may be nested, so the first closing tag need not be the root's.
        let mut ends = text.match_indices(closing).take(NESTED_SUITES).map(|(index, _)| index + closing.len());
        let Some((end, document)) = ends.find_map(|end| Some((end, roxmltree::Document::parse(&text[..end]).ok()?)))
        else {
            break;
        };
        for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
            let holds = |tags: &[&str]| case.children().any(|child| tags.contains(&child.tag_name().name()));
            let report = report.get_or_insert_default();
            if case.children().any(|child| child.attribute("message") == Some("collection failure")) {
                report.is_partial = true;
                continue;
            }
            let status = match (holds(&["failure", "error"]), holds(&["skipped"])) {
                (true, _) => Status::Failed,
                (false, true) => Status::Skipped,
                (false, false) => Status::Passed,
            };
            let parts = ["classname", "name"].iter().filter_map(|name| case.attribute(*name));
            report.add(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" > "), status);
        }
        text = &text[end..];
    }
    report
}
