//! Holding a run back until its parents are ready, and then starting it on their files.

use std::sync::Arc;

use super::confinement;
use super::launch::{make_workspace, take_slot};
use super::parts::Parts;
use crate::problem::{Problem, ProblemKind, Result};
use crate::run::{ApprovalMode, Delay, GoalChange, Run, State, StepStatus, Verdict};
use crate::supervisor::hub::{Hub, Signal};
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::show_delay;
use crate::text::name_some;
use crate::workspace::Effort;

/// Reads the runs after asking to be woken by them, so that no change falls in between.
async fn follow(hub: &Hub, child: &Run, names: impl IntoIterator<Item = &str>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for name in names {
        if let Some(run) = hub.journal.named(&child.assignment.project, name).await? {
            hub.board.follow(run.id, child.id);
            runs.push(hub.run(run.id).await?);
        }
    }
    Ok(runs)
}

/// Makes the workspace if all of the run's ancestors are ready. Otherwise the run is woken when one of them moves on.
pub async fn start_if_due(parts: &mut Parts, effort: Arc<Effort>) -> Result<()> {
    // So that a run which waits shows the sandbox that it will have.
    if parts.run().assignment.approve == ApprovalMode::Auto && parts.run().assignment.host.is_none() {
        confinement::settle(parts).await;
    }
    let (hub, child) = (Arc::clone(parts.recorder.hub()), parts.run().clone());
    let parents = follow(&hub, &child, child.assignment.after.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let mut delay = Delay::of(parents.iter().filter(|parent| !parent.is_spent_shard()));
    if child.assignment.is_group && child.next_handover(&parents).is_some() {
        // After a restart, the first client brings one and wakes the group.
        parts
            .surroundings
            .environment()
            .inspect(|&environment| hub.signal(Signal::HandOverItems(child.id, environment.clone())));
        delay = Some(Delay::Waiting(vec!["items to move to another shard".to_owned()]));
    }
    if let Some(delay) = delay {
        hold_back(parts, delay);
        return Ok(());
    }
    let (runs, _) = hub.journal.runs(Some(&child.assignment.project)).await?;
    let ancestors = follow(&hub, &child, child.ancestors(&runs).into_iter().map(Run::name).collect::<Vec<_>>()).await?;
    if let Some(delay) = Delay::of(&ancestors) {
        hold_back(parts, delay);
        return Ok(());
    }
    if child.assignment.host.is_none() && !take_slot(parts) {
        show_delay(&mut parts.recorder, Delay::Waiting(vec!["another run to stop".to_owned()]));
        return Ok(());
    }
    parts.files.build_on(child.layers(&ancestors));
    match make_workspace(parts, effort).await {
        Err(problem) if problem.is(ProblemKind::ParentsConflict) => {
            hold_back(parts, Delay::Held(Problem { cause: format!("Held, because {}", problem.cause), ..problem }));
            Ok(())
        }
        made => made.and_then(|()| record_start(&mut parts.recorder, &parents)),
    }
}

/// It leaves the queue for a slot, which its parents may need.
fn hold_back(parts: &mut Parts, delay: Delay) {
    parts.slot = None;
    show_delay(&mut parts.recorder, delay);
}

fn record_start(recorder: &mut Recorder, parents: &[Run]) -> Result<()> {
    recorder.enter(State::Starting, None);
    if recorder.run().assignment.is_group {
        // Only the shards have seen the files of the start.
        let (files, passed_at_start) =
            (recorder.head()?.files, parents.iter().flat_map(Run::items_passed_at_start).collect());
        recorder.record(
            GoalChange::Judged(Verdict { is_baseline: true, passed_at_start, ..Verdict::empty(files, files) }).at(0),
        );
    }
    let names: Vec<_> = parents.iter().filter(|parent| !parent.is_spent_shard()).map(Run::name).collect();
    recorder.report(StepStatus::Ok, format!("Started on the files of {}", name_some(&names, 3)));
    Ok(())
}
