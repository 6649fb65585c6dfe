//! One line for a run of reads and searches.

use std::collections::HashSet;

use crate::run::{Step, StepKind, StepStatus};
use crate::shell::{self, Access};
use crate::text::{capitalized, count, name_some, one_line, visible};

/// "Read a.py, b.py and 2 more, searched 3 times".
pub fn fold(steps: &[&Step]) -> String {
    if let [step] = steps {
        return step.summary.clone();
    }
    let has_failed =
        |step: &&&Step| step.kind == StepKind::Read && matches!(step.status, StepStatus::Failed | StepStatus::Denied);
    let reads: Vec<_> = steps.iter().filter(|step| step.kind == StepKind::Read && !has_failed(step)).collect();
    let mut seen = HashSet::new();
    let files: Vec<_> = reads.iter().flat_map(|step| files(step)).filter(|file| seen.insert(file.clone())).collect();
    let times = |number| if number == 1 { "once".to_owned() } else { count(number, "time") };
    let searches = steps.iter().filter(|step| step.kind == StepKind::Search).count();
    let failures = steps.iter().filter(has_failed).count();
    let line = |read: String| {
        let clauses = [
            (!reads.is_empty()).then(|| format!("read {read}")),
            (searches > 0).then(|| format!("searched {}", times(searches))),
            (failures > 0).then(|| format!("{} failed", count(failures, "read"))),
        ];
        capitalized(&visible(&clauses.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    };
    let named = (1..=3).rev().filter(|_| !files.is_empty()).map(|most| line(name_some(&files, most)));
    let counted = line(if files.is_empty() { times(reads.len()) } else { count(files.len(), "file") });
    one_line(
        &named.into_iter().find(|line| line.chars().count() <= super::fit::LONGEST).unwrap_or(counted),
        super::fit::LONGEST,
    )
}

fn files(step: &Step) -> Vec<String> {
    let Some(command) = step.command.as_ref().filter(|_| step.files.is_empty()) else { return step.files.clone() };
    let read = |part: &shell::Part| -> Vec<String> {
        let touches = part.meaning.touches.iter().chain(&part.redirects).filter(|touch| touch.access == Access::Read);
        touches.filter_map(|touch| Some(part.folders.first()?.join(&touch.path).text)).collect()
    };
    shell::parse(command).parts.iter().flat_map(read).collect()
}
