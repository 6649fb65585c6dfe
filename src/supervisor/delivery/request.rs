//! Gathering from the journal what a commit needs to know of its run.

use crate::problem::Result;
use crate::run::{CommitWishes, Permission, Selection, Step, StepNumber};
use crate::supervisor::recorder::Recorder;
use crate::workspace::{CommitRequest, Span};

/// How many of the newest changes are searched for those that the agent did not make.
const STEPS_SEARCHED: usize = 20_000;

pub(super) async fn commit_request(
    recorder: &Recorder,
    selection: Selection,
    wishes: CommitWishes,
) -> Result<CommitRequest> {
    let mut request = CommitRequest::new(recorder.run(), recorder.head()?, selection, wishes);
    if request.wishes.keep_commits {
        request.changes_by_others = changes_by_others(recorder, &request).await?;
    }
    Ok(request)
}

/// A fork has its source's commits, and so whatever happened to their files before it was made.
async fn changes_by_others(recorder: &Recorder, request: &CommitRequest) -> Result<Vec<Span>> {
    let (journal, mut spans) = (&recorder.hub().journal, Vec::new());
    let mut next = Some((recorder.run().clone(), StepNumber::MAX));
    while let Some((run, last)) = next.take() {
        let is_by_others = |step: &Step| step.permission == Some(Permission::Own) || step.synced_from.is_some();
        let steps = journal.changing_steps(run.id, STEPS_SEARCHED).await?.into_iter().filter(is_by_others);
        let steps = steps.filter(|step| step.number <= last);
        spans.extend(steps.filter_map(|step| Some(Span::Between(step.change?.before, step.checkpoint?))));
        spans.extend(run.start.map(|start| Span::BetweenBases(start, request.now.checkpoint)));
        if let Some(fork) = &run.assignment.fork {
            next = journal.run(fork.run).await?.map(|source| (source, fork.step));
        }
    }
    Ok(spans)
}
