//! Looking back on runs: how they ended, how often the user stepped in, and playing them again.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Permission, Run, RunId, Speaker, State, Step, StepKind, StepNumber, StepStatus, Timestamp};
use crate::text::count;

/// How often the user stepped in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interventions {
    pub approvals: usize,
    pub denials: usize,
    pub answers: usize,
    pub messages: usize,
    pub rollbacks: usize,
    /// Changes that the user made or rejected in the workspace.
    pub edits: usize,
}

impl Interventions {
    pub fn of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Self {
        let mut tally = Self::default();
        for step in steps {
            match (step.kind, step.status, &step.permission) {
                (_, StepStatus::Denied, Some(Permission::User)) | (StepKind::Question, StepStatus::Denied, _) => {
                    tally.denials += 1
                }
                (_, _, Some(Permission::User)) => tally.approvals += 1,
                (StepKind::Question, StepStatus::Ok, _) => tally.answers += 1,
                (StepKind::Rollback, StepStatus::Ok, _) => tally.rollbacks += 1,
                (_, _, Some(Permission::Own)) => tally.edits += 1,
                _ => tally.messages += usize::from(step.speaker == Some(Speaker::User)),
            }
        }
        tally
    }

    fn parts(self) -> [(usize, &'static str); 6] {
        [
            (self.approvals, "approval"),
            (self.denials, "denial"),
            (self.answers, "answer"),
            (self.messages, "message"),
            (self.rollbacks, "rollback"),
            (self.edits, "edit"),
        ]
    }

    pub fn total(self) -> usize {
        self.parts().iter().map(|(number, _)| number).sum()
    }

    /// "2 approvals, 1 rollback", or "none".
    pub fn label(self) -> String {
        let parts: Vec<_> = self.parts().iter().filter(|part| part.0 > 0).map(|part| count(part.0, part.1)).collect();
        if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
    }
}

/// One line of the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub id: RunId,
    pub name: String,
    pub project: std::path::PathBuf,
    pub agent: String,
    pub created: Timestamp,
    /// Its state, except that a run stays accepted when it is discarded afterwards.
    pub outcome: State,
    /// Whether its goal is met. Absent without one.
    pub verified: Option<bool>,
    /// How much of that did not pass at the start.
    #[serde(default)]
    pub gained: Option<usize>,
    pub interventions: Interventions,
    pub cost: Option<f64>,
    pub milliseconds: u64,
}

impl PastRun {
    pub fn new(run: &Run, interventions: Interventions, now: Timestamp) -> Self {
        let was_accepted = run.phase == State::Discarded && !run.acceptances.is_empty();
        Self {
            id: run.id,
            name: run.name().to_owned(),
            project: run.assignment.project.clone(),
            agent: run.assignment.agent.clone(),
            created: run.created,
            outcome: if was_accepted { State::Accepted } else { run.state() },
            verified: run.progress().verified.map(|_| run.is_goal_met()),
            gained: run.progress().gained,
            interventions,
            cost: run.usage.cost,
            milliseconds: run.worked_by(now),
        }
    }

    /// "accepted, verified". It is called verified only if something was gained.
    pub fn outcome_label(&self) -> String {
        let verdict = match (self.verified, self.gained) {
            (None, _) => "",
            (Some(false), _) => ", unmet",
            (Some(true), Some(0)) => ", nothing broke",
            (Some(true), _) => ", verified",
        };
        format!("{}{verdict}", self.outcome)
    }
}

/// The sums over one agent's runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AgentTotals {
    pub agent: String,
    pub runs: usize,
    /// How many runs ended in each way.
    pub outcomes: BTreeMap<String, usize>,
    pub verified: usize,
    pub interventions: usize,
    /// Over the `costed_runs` that reported one.
    pub cost: Option<f64>,
    pub costed_runs: usize,
    pub milliseconds: u64,
}

/// In the order of the agents' names.
pub fn totals_by_agent(runs: &[PastRun]) -> Vec<AgentTotals> {
    let mut agents: BTreeMap<&str, AgentTotals> = BTreeMap::new();
    for run in runs {
        let totals =
            agents.entry(&run.agent).or_insert_with(|| AgentTotals { agent: run.agent.clone(), ..Default::default() });
        totals.runs += 1;
        *totals.outcomes.entry(run.outcome.to_string()).or_default() += 1;
        totals.verified += usize::from(run.verified == Some(true));
        totals.interventions += run.interventions.total();
        totals.milliseconds = totals.milliseconds.saturating_add(run.milliseconds);
        if let Some(cost) = run.cost {
            *totals.cost.get_or_insert(0.0) += cost;
            totals.costed_runs += 1;
        }
    }
    agents.into_values().collect()
}

/// A step that holds all the words searched for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    pub id: RunId,
    pub run: String,
    pub project: std::path::PathBuf,
    /// 0 stands for the run's name and task.
    pub step: StepNumber,
    pub summary: String,
    pub excerpt: String,
}

/// The pause before a step in a playback. Long waits are shortened, and steps without a time get an even beat.
pub fn playback_pause(previous: &Step, next: &Step, speed: f64) -> Duration {
    const EVEN_BEAT: u64 = 1000;
    const LONGEST: u64 = 5000;
    let has_times = previous.at > 0 && next.at > 0;
    let milliseconds = if has_times { next.at.saturating_sub(previous.at).min(LONGEST) } else { EVEN_BEAT };
    Duration::try_from_secs_f64(milliseconds as f64 / 1000.0 / speed).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn playback_keeps_short_pauses_and_shortens_long_ones() {
        let pause = |from, to, speed| {
            let [previous, next] = [from, to].map(|at| Step { at, ..Step::default() });
            playback_pause(&previous, &next, speed).as_millis()
        };
        assert_eq!(pause(1000, 3000, 4.0), 500);
        assert_eq!(pause(1000, 900_000, 1.0), 5000);
        assert_eq!(pause(0, 0, 2.0), 500);
        assert_eq!(pause(3000, 1000, 1.0), 0);
    }
}
