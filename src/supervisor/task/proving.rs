//! Starting and stopping experiments with a run's tests, and taking in a second agent's opinion.

use std::time::Duration;

use super::control::save;
use super::goals::Examined;
use super::parts::Parts;
use crate::goal::Experiments;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::blocking;
use crate::review::Change;
use crate::run::{Author, Opinion, ScriptKind, Step, StepKind, StepStatus};
use crate::supervisor::delivery::require_stopped;
use crate::supervisor::ledger::roster;
use crate::supervisor::recorder::Recorder;
use crate::text::{count, cut_middle};
use crate::workspace::Span;

/// Experiments that nobody asked for hold a run up for at most so many times `quick_seconds`.
const UNASKED_BUDGET: u32 = 4;

/// Also says whether a Python file has changed. Gives nothing if the newest experiments were made on these changes.
async fn plan(recorder: &mut Recorder, even_if_known: bool) -> Result<Option<(Experiments, bool)>> {
    let known = match recorder.run().evidence.proof.filter(|_| !even_if_known) {
        Some(step) => recorder.step(step).await?.proof.map(|proof| proof.change),
        None => None,
    };
    recorder.flush(Durability::Streamed).await?;
    let (run, span) = (recorder.run(), Span::SinceBase(recorder.head()?.checkpoint));
    let (goal, history, roster) =
        (&run.assignment.goal, recorder.hub().history(run), roster(&recorder.hub().journal, run).await?);
    let (commands, have_passed) =
        (goal.tests.clone().map_or_else(|| goal.checks.clone(), |tests| vec![tests]), run.is_goal_met());
    // A check that passes may still print a failure, such as one that is expected.
    let have_passed = have_passed && goal.tests.is_some();
    blocking(move || {
        let id = history.change_id(span)?;
        if known == Some(id) {
            return Ok(None);
        }
        let files = history.review(span, &<_>::default(), false, &[])?;
        let has_python = files.iter().any(|file| file.change.path.0.ends_with(b".py"));
        Ok(Some((Experiments::new(id, Change::of(&files), commands, roster, have_passed), has_python)))
    })
    .await
}

/// Experiments that are under way go on.
pub async fn start(parts: &mut Parts, seconds: Option<u64>) -> Result<()> {
    if parts.prover.is_busy() {
        return Ok(());
    }
    require_stopped(parts.run())?;
    if parts.scripts.is_editing() {
        return Err(Problem::new("you are editing the run's files", "Leave the editor or the shell, then try again."));
    }
    parts.surroundings.reload_settings()?;
    save(parts).await?;
    let budget =
        Duration::from_secs(seconds.unwrap_or(parts.surroundings.settings().review.prove_seconds).min(1 << 30));
    if let Some((experiments, has_python)) = plan(&mut parts.recorder, true).await? {
        parts.prover.begin(&mut parts.recorder, experiments, budget, has_python);
    }
    Ok(())
}

/// For a run that has just met its goal. It turns ready only afterwards, so that nobody meets its files half taken out.
pub async fn start_if_quick(parts: &mut Parts, examined: &Examined) -> Result<bool> {
    let quick = Duration::from_secs(parts.surroundings.settings().review.quick_seconds.min(1 << 20));
    if examined.duration() >= quick || !parts.run().has_work() || !examined.results.has_test_results() {
        return Ok(false);
    }
    let planned = plan(&mut parts.recorder, false).await?.filter(|(experiments, _)| !experiments.is_empty());
    let Some((experiments, has_python)) = planned else { return Ok(false) };
    parts.prover.begin(&mut parts.recorder, experiments, quick * UNASKED_BUDGET, has_python);
    Ok(true)
}

pub async fn make_experiment(Parts { recorder, files, actions, surroundings, prover, .. }: &mut Parts) -> Result<()> {
    let Some(experiment) = prover.next(recorder) else { return Ok(()) };
    let lent = files.lend_varied(recorder, actions, ScriptKind::Experiment, experiment.variant).await;
    match lent.and_then(|(lease, _)| surroundings.script_launcher(recorder.run(), lease)) {
        Ok(launcher) => {
            prover.launch(launcher, experiment.commands, surroundings.settings());
            crate::fault::point("experimenting");
            Ok(())
        }
        Err(problem) => files.take_back(recorder).await.and(Err(problem)),
    }
}

/// A run that waited only for the experiments is ready at once, so that the job which stops them finds it so.
pub async fn give_way(parts: &mut Parts) -> Result<()> {
    if !parts.prover.is_busy() {
        return Ok(());
    }
    parts.scripts.stop_setup(&mut parts.recorder, &mut parts.files).await?;
    parts.prover.stop(&mut parts.recorder, &mut parts.files).await?;
    if parts.run().phase.is_active() && parts.run().is_goal_met() && parts.run().requests.is_empty() {
        parts.goals.finish_on_verdict(&mut parts.recorder);
    }
    Ok(())
}

pub fn record_opinion(recorder: &mut Recorder, opinion: Box<Opinion>, reply: &str, cost: Option<f64>) {
    let cost = cost.map(|cost| format!(", for ${cost:.2}")).unwrap_or_default();
    let summary = format!("{} reviewed the changes{cost}: {}", opinion.agent, count(opinion.remarks.len(), "remark"));
    let step = Step { opinion: Some(opinion), ..Step::new(StepKind::Other, StepStatus::Ok, summary) };
    let step = recorder.add_step(Author::Foredeck, step);
    recorder.add_text(step, &cut_middle(reply, 32_000));
}
