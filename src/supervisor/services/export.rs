//! Gathers a run's steps and diffs for an export.

use super::shared::Services;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::{Environment, blocking, now};
use crate::protocol::{Reply, expect_reply};
use crate::run::{Feed, Run, RunId, State};
use crate::supervisor::job::Job;
use crate::supervisor::reviews;
use crate::text::{count, name_some};
use crate::trajectory::{self, ExportFormat, Report, imported_patch};
use crate::workspace::{History, Span};

pub async fn export(
    Services { hub, registry, .. }: Services,
    run: RunId,
    format: ExportFormat,
    mask: bool,
    environment: Option<Environment>,
) -> Result<Reply> {
    let mut run = hub.run(run).await?;
    if run.phase != State::Discarded {
        run = expect_reply!(registry.submit(run.id, Job::Look, environment).await?, Reply::Run(run) => *run)?;
    }
    let mut report = Report::new(run.clone(), now());
    for page in hub.journal.pages(&run).filter(|_| format != ExportFormat::Swebench) {
        let records = page.await?;
        for records in records.chunk_by(|one, other| one.event.step() == other.event.step()) {
            let events = || records.iter().map(|record| &record.event);
            let entries = Feed::of(events()).entries.into_iter();
            report.steps.extend(entries.map(|(number, entry)| (entry, imported_patch(events(), number))));
        }
    }
    let imported = reviews::patch_of_import(&hub, &run, None).await?;
    if format != ExportFormat::Swebench {
        let review = match imported {
            Some(_) => reviews::of_run(&hub, &run, None).await,
            None => reviews::of_span(&hub, &run, whole_span(&run)).await,
        };
        match review {
            Ok(review) => report.review = Some(review).filter(|review| !review.files.is_empty()),
            // `gc` has freed its checkpoints, which the missing diff is about to say.
            Err(problem) if run.phase == State::Discarded && problem.is(ProblemKind::Damaged) => {}
            Err(problem) => report.warnings.push(format!("its changes were not checked: {}", problem.cause)),
        }
    }
    blocking(move || {
        match imported {
            Some(patch) => report.patch = patch,
            None => {
                let history = hub.history(&run);
                if let Err(problem) = add_diffs(&mut report, &run, &history) {
                    // A prediction is nothing but its patch.
                    if format == ExportFormat::Swebench {
                        return Err(problem);
                    }
                    report.warnings.push(format!("the run's diff is missing: {}", problem.cause));
                }
            }
        }
        Ok(Reply::Exported(trajectory::export(report, format, mask)))
    })
    .await
}

fn whole_span(run: &Run) -> Option<Span> {
    let (start, head) = run.start.zip(run.head)?;
    // An accept moves the base, and would leave nothing to show.
    Some(if run.acceptances.is_empty() {
        Span::SinceBase(head.checkpoint)
    } else {
        Span::Between(start, head.checkpoint)
    })
}

fn add_diffs(report: &mut Report, run: &Run, history: &History) -> Result<()> {
    let mut lost = 0;
    for (entry, patch) in report.steps.iter_mut().filter(|(it, _)| !run.assignment.is_adopted_step(it.step.number)) {
        let span =
            entry.step.change.zip(entry.step.checkpoint).map(|(change, after)| Span::Between(change.before, after));
        match span.map(|span| history.patch(span)) {
            Some(Ok((bytes, _))) => *patch = String::from_utf8_lossy(&bytes).into_owned(),
            Some(Err(_)) => lost += 1,
            None => {}
        }
    }
    report.warnings.extend((lost > 0).then(|| format!("the diffs of {} are no longer stored", count(lost, "step"))));
    let Some(span) = whole_span(run) else { return Ok(()) };
    let (patch, left_out) = history.patch(span).map_err(|problem| match run.phase {
        State::Discarded => {
            Problem::new(format!("{} was discarded, and its files are gone", run.name()), "Export another run.")
        }
        _ => problem,
    })?;
    report.patch = String::from_utf8(patch).unwrap_or_else(|error| {
        report
            .warnings
            .push("bytes that are not UTF-8 were replaced in the patch; `foredeck diff` has them".to_owned());
        String::from_utf8_lossy(error.as_bytes()).into_owned()
    });
    report
        .warnings
        .extend((!left_out.is_empty()).then(|| format!("too large to be in the patch: {}", name_some(&left_out, 10))));
    Ok(())
}
