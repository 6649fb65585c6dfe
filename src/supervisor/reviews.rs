//! Putting a run's review together: what its syntax shows, what experiments and second agents have added, and what the
//! user has dismissed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::hub::Hub;
use crate::problem::{Problem, Result};
use crate::process::blocking;
use crate::review::{self, Rejected, Subject, Synced};
use crate::run::{
    CheckpointId, FilePath, Finding, ObjectId, Opinion, Proof, Review, ReviewFile, Run, SIDE_COPY, State, StepNumber,
};
use crate::text::count;
use crate::trajectory::{imported_patch, review_of};
use crate::workspace::{History, Span};

/// Of one step or of the whole run. Nothing unless that comes from a log.
pub async fn patch_of_import(hub: &Hub, run: &Run, step: Option<StepNumber>) -> Result<Option<String>> {
    let number = match step {
        _ if run.origin.is_none() && !step.is_some_and(|step| run.assignment.is_adopted_step(step)) => return Ok(None),
        Some(0) => return Ok(Some(String::new())),
        Some(number) => hub.step(run, number).await?.number,
        None => 0,
    };
    let records = hub.journal.steps(run.id, number..=number, None).await?;
    Ok(Some(imported_patch(records.iter().map(|record| &record.event), number)))
}

/// What a step has changed, or without one what the run has yet to have accepted. Nothing where nothing changed.
pub async fn span(hub: &Hub, run: &Run, number: Option<StepNumber>) -> Result<Option<Span>> {
    if run.phase == State::Discarded {
        return Err(Problem::new(
            format!("{} was discarded, and its changes with it", run.name()),
            "`foredeck log` still shows what it did.",
        ));
    }
    let Some(number) = number else { return Ok(run.head.map(|head| Span::SinceBase(head.checkpoint))) };
    let step = hub.step(run, number).await?;
    Ok(step.change.zip(step.checkpoint).map(|(change, after)| Span::Between(change.before, after)))
}

pub async fn of_run(hub: &Arc<Hub>, run: &Run, step: Option<StepNumber>) -> Result<Review> {
    match patch_of_import(hub, run, step).await? {
        Some(patch) => of_files(hub, run, None, review_of(&patch)).await.map(|(_, review)| review),
        None => of_span(hub, run, span(hub, run, step).await?).await,
    }
}

pub async fn of_span(hub: &Arc<Hub>, run: &Run, span: Option<Span>) -> Result<Review> {
    let (Some(span), history) = (span, hub.history(run)) else { return Ok(Review::default()) };
    let files = blocking(move || history.review(span, &<_>::default(), false, &[])).await?;
    of_files(hub, run, Some(span), files).await.map(|(_, review)| review)
}

/// Without a span, the files come from a patch. They are given back.
pub async fn of_files(
    hub: &Arc<Hub>,
    run: &Run,
    span: Option<Span>,
    files: Vec<ReviewFile>,
) -> Result<(Vec<ReviewFile>, Review)> {
    let (history, dismissed, mut testimony) = (hub.history(run), run.evidence.dismissed.clone(), Testimony::default());
    let mut proven_at = None;
    for &number in run.evidence.proof.iter().chain(run.evidence.opinions.values()) {
        let step = hub.step(run, number).await?;
        proven_at = proven_at.or(step.checkpoint.filter(|_| step.proof.is_some()));
        testimony.proof = testimony.proof.or(step.proof.map(|proof| *proof));
        testimony.opinions.extend(step.opinion.map(|opinion| *opinion));
    }
    // One step's change is not measured against what the user did later.
    let (rejections, syncs) = match span {
        Some(Span::SinceBase(_)) => (rejections(hub, run).await?, syncs(hub, run).await?),
        _ => Default::default(),
    };
    blocking(move || {
        let change = span.map(|span| history.change_id(span)).transpose()?;
        if let (Some(Span::SinceBase(now)), Some(then)) = (span, proven_at)
            && testimony.proof.as_ref().map(|proof| proof.change) != change
        {
            testimony.has_same_work = history.has_same_work(then, now).unwrap_or_default();
        }
        let other_tests = || {
            let changed: BTreeSet<_> = files.iter().map(|file| file.change.path.to_string()).collect();
            let wanted = |path: &str| review::is_test(path) && review::is_code(path) && !changed.contains(path);
            span.and_then(|span| history.texts(span.end(), wanted).ok()).unwrap_or_default()
        };
        let findings = testimony.findings(change, &files);
        let (rejected, synced) = (&rejected_files(&history, rejections), &synced_files(&history, syncs, &files));
        let subject =
            Subject { files: &files, is_from_patch: span.is_none(), findings, rejected, synced, dismissed: &dismissed };
        let mut review = review::review(subject, other_tests);
        if !files.is_empty() {
            testimony.add_to(&mut review, change);
        }
        Ok((files, review))
    })
    .await
}

/// For each reject that is in force, in the run or in one that it builds on, the change that it took out.
async fn rejections(hub: &Hub, run: &Run) -> Result<Vec<(String, Span)>> {
    let is_child = !run.assignment.after.is_empty();
    let runs = if is_child { hub.journal.runs(Some(&run.assignment.project)).await?.0 } else { Vec::new() };
    let mut spans = Vec::new();
    for source in run.ancestors(&runs).into_iter().chain([run]) {
        let owner = if source.id == run.id { String::new() } else { format!(" of {}", source.name()) };
        for &number in source.evidence.rejections.iter().filter(|&&number| !source.is_rolled_back(number)) {
            let step = hub.step(source, number).await?;
            let span = step.checkpoint.zip(step.change).map(|(kept, change)| Span::Between(kept, change.before));
            spans.extend(span.map(|span| (format!("step {number}{owner}"), span)));
        }
    }
    Ok(spans)
}

/// A damaged checkpoint from earlier is no reason not to review the present files.
fn rejected_files(history: &History, rejections: Vec<(String, Span)>) -> Vec<Rejected> {
    let of_step = |(step, span): (String, Span)| {
        let files = history.review(span, &<_>::default(), false, &[]).unwrap_or_default();
        files.into_iter().map(move |file| Rejected { step: step.clone(), file })
    };
    rejections.into_iter().flat_map(of_step).collect()
}

/// A sync's step, and the checkpoints before and after it.
type SyncStep = (StepNumber, (CheckpointId, CheckpointId));

async fn syncs(hub: &Hub, run: &Run) -> Result<Vec<SyncStep>> {
    let mut syncs = Vec::new();
    for &number in run.evidence.syncs.iter().filter(|&&number| !run.is_rolled_back(number)) {
        let step = hub.step(run, number).await?;
        syncs.extend(step.synced_from.zip(step.checkpoint).map(|checkpoints| (number, checkpoints)));
    }
    Ok(syncs)
}

/// A sync may bring thousands of files, so only those that the run changes are read.
fn synced_files(history: &History, syncs: Vec<SyncStep>, changed: &[ReviewFile]) -> Vec<Synced> {
    let changed: BTreeSet<_> =
        changed.iter().map(|file| &file.renamed_from.as_ref().unwrap_or(&file.change.path).0[..]).collect();
    let is_wanted = |path: &FilePath| changed.contains(path.0.strip_suffix(SIDE_COPY.as_bytes()).unwrap_or(&path.0));
    let read = |span| history.review_only(span, is_wanted).unwrap_or_default();
    let of_step = |(step, (before, after))| Synced {
        step,
        in_workspace: read(Span::Between(before, after)),
        in_base: read(Span::BetweenBases(before, after)),
    };
    syncs.into_iter().map(of_step).collect()
}

/// What others than the parser have said, perhaps of an earlier state of the files.
#[derive(Default)]
struct Testimony {
    proof: Option<Proof>,
    /// The run's files are still those of the experiments, though the user may have accepted a part since.
    has_same_work: bool,
    opinions: Vec<Opinion>,
}

impl Testimony {
    /// An experiment holds only for the files that it was made on. A remark holds for as long as its line is there.
    fn findings(&self, change: Option<ObjectId>, files: &[ReviewFile]) -> Vec<Finding> {
        let remarks = self.opinions.iter().flat_map(|opinion| &opinion.remarks).filter_map(|remark| {
            let file = files.iter().find(|file| file.change.path.to_string() == remark.finding.path)?;
            let text = file.change.texts().unwrap_or_default().1;
            let line = if text.is_empty() { 1 } else { remark.anchor.find(text)? };
            Some(Finding { line, ..remark.finding.clone() })
        });
        let is_offered = |finding: &Finding| files.iter().any(|file| file.change.path.to_string() == finding.path);
        let proven = self.proof.iter().flat_map(|proof| {
            let holds = move |it: &&Finding| Some(proof.change) == change || (self.has_same_work && is_offered(it));
            proof.findings.iter().filter(holds).cloned()
        });
        proven.chain(remarks).collect()
    }

    fn add_to(self, review: &mut Review, change: Option<ObjectId>) {
        match self.proof {
            Some(proof) if Some(proof.change) == change => {
                review.not_checked.extend(proof.not_checked);
                review.evidence.extend(proof.proven.sentences());
                review.proven = Some(proof.proven);
            }
            Some(_) if self.has_same_work => review.evidence.push(
                "The last experiments were made on the same files, before an accept or an undo. Their findings hold."
                    .to_owned(),
            ),
            Some(_) => review.evidence.push("The last experiments were made on other changes than these.".to_owned()),
            None => {}
        }
        for Opinion { agent, change: read, remarks, words } in self.opinions {
            let what = if Some(read) == change { "these changes" } else { "an earlier version" };
            let said =
                words.map_or(format!("made {}.", count(remarks.len(), "remark")), |words| format!("said: {words}"));
            review.evidence.push(format!("{agent} read {what}, and {said}"));
        }
    }
}
