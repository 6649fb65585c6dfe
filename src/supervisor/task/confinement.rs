//! Deciding what really confines a run, and saying so when that is less than was asked for.

use super::parts::Parts;
use crate::problem::{Problem, Result};
use crate::process::landlock;
use crate::run::{ApprovalMode, Confinement, Event, Run, StepStatus};

const NOT_CONTAINED: &str = "No sandbox, so `auto` acts as `edits`";
const NO_LANDLOCK: &str = "This system has no Landlock, so the run is not sandboxed";

/// Why the run has no sandbox and how to mend that, if it should have one.
pub fn refusal(run: &Run) -> Option<&String> {
    run.confinement_caveats.first().filter(|_| run.assignment.approve == ApprovalMode::Auto)
}

fn is_contained(run: &Run) -> bool {
    run.confinement == Confinement::Contained
}

/// Whether its files come from a contained run. If the project's runs cannot be read, they are taken to.
fn inherits_sandbox(run: &Run, runs: Result<Vec<Run>>) -> bool {
    let unknown = |problem: &Problem| tracing::warn!("contained, since its source cannot be read: {}", problem.cause);
    let Ok(runs) = runs.inspect_err(unknown) else { return true };
    let source = runs.iter().filter(|source| run.assignment.fork.as_ref().is_some_and(|fork| fork.run == source.id));
    source.chain(run.unaccepted_ancestors(&runs)).any(is_contained)
}

/// Before the run's programs start. A run that has been contained stays so in any mode, and so do its forks and children, because
/// their files may hold settings that the agent would obey outside.
pub async fn settle(Parts { recorder, files, .. }: &mut Parts) {
    let (run, hub) = (recorder.run(), recorder.hub());
    let mut was_contained = is_contained(run);
    if run.head.is_none() && (run.assignment.fork.is_some() || run.awaits_parents()) {
        let runs = hub.journal.runs(Some(&run.assignment.project)).await;
        was_contained |= inherits_sandbox(run, runs.map(|(runs, _)| runs));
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
    let (earlier, mut others) = (run.confinement_caveats.clone(), run.caveats.clone());
    others.retain(|caveat| !earlier.contains(caveat) && !own.contains(caveat));
    if confinement != run.confinement || own != earlier {
        for caveat in own.iter().filter(|caveat| !earlier.contains(caveat)) {
            let step = recorder.report(StepStatus::Failed, caveat);
            recorder.add_text(step, caveat);
        }
        let caveats = [own.clone(), others].concat();
        recorder.record(Event::Limited { confinement, caveats, confinement_caveats: Some(own) });
        files.follow_confinement(recorder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_contained_unless_its_parent_is_known_not_to_be() {
        let (mut parent, mut child) = (Run { phase: crate::run::State::Working, ..Run::default() }, Run::default());
        (parent.assignment.name, child.assignment.after) = ("api".to_owned(), vec!["api".to_owned()]);
        assert!(!inherits_sandbox(&child, Ok(vec![parent.clone()])));
        assert!(inherits_sandbox(&child, Ok(vec![Run { confinement: Confinement::Contained, ..parent }])));
        assert!(inherits_sandbox(&child, Err(Problem::internal("disk I/O error"))));
    }
}
