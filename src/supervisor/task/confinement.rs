//! Deciding what really confines a run, and saying so when that is less than was asked for.

use super::parts::Parts;
use crate::process::landlock;
use crate::run::{ApprovalMode, Confinement, Event, Run, StepStatus};

const NOT_CONTAINED: &str = "No sandbox, so `auto` acts as `edits`";
const NO_LANDLOCK: &str = "This system has no Landlock, so the run is not sandboxed";

/// Why the run has no sandbox and how to mend that, if it should have one.
pub fn refusal(run: &Run) -> Option<&String> {
    run.caveats.iter().find(|caveat| run.assignment.approve == ApprovalMode::Auto && caveat.starts_with(NOT_CONTAINED))
}

/// Before the run's programs start. A run that has been contained stays so in any mode, and so do its forks and children, because
/// their files may hold settings that the agent would obey outside.
pub async fn settle(Parts { recorder, files, .. }: &mut Parts) {
    let (run, hub) = (recorder.run(), recorder.hub());
    let is_contained = |run: &Run| run.confinement == Confinement::Contained;
    let mut was_contained = is_contained(run);
    if run.head.is_none() && (run.assignment.fork.is_some() || run.awaits_parents()) {
        let (runs, _) = hub.journal.runs(Some(&run.assignment.project)).await.unwrap_or_default();
        let source =
            runs.iter().filter(|source| run.assignment.fork.as_ref().is_some_and(|fork| fork.run == source.id));
        was_contained |= source.chain(run.unaccepted_ancestors(&runs)).any(is_contained);
    }
    let is_wanted = was_contained || run.assignment.approve == ApprovalMode::Auto;
    let test = if is_wanted { Some(hub.test_sandbox().await) } else { None };
    let confinement = match test {
        Some(Ok(())) => Confinement::Contained,
        _ if run.assignment.sandbox => landlock::probe(),
        Some(Err(_)) => Confinement::Unavailable,
        None => Confinement::None,
    };
    let refusal = test
        .and_then(Result::err)
        .map(|problem| format!("{NOT_CONTAINED}: {}. {}", problem.cause, problem.remedy.trim_end_matches('.')));
    let lacks_landlock = run.assignment.sandbox && confinement == Confinement::Unavailable;
    let own: Vec<_> = refusal.into_iter().chain(lacks_landlock.then(|| NO_LANDLOCK.to_owned())).collect();
    let (earlier, others): (Vec<_>, Vec<_>) =
        run.caveats.iter().cloned().partition(|caveat| caveat.starts_with(NOT_CONTAINED) || caveat == NO_LANDLOCK);
    if confinement != run.confinement || own != earlier {
        for caveat in own.iter().filter(|caveat| !earlier.contains(caveat)) {
            let step = recorder.report(StepStatus::Failed, caveat);
            recorder.add_text(step, caveat);
        }
        recorder.record(Event::Limited { confinement, caveats: [own, others].concat() });
        files.follow_confinement(recorder);
    }
}
