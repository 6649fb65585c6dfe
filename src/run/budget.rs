//! Limits on a run: what it may spend, and where it may write.

use serde::{Deserialize, Serialize};

use super::{Run, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// Tool calls.
    pub steps: Option<u64>,
    pub minutes: Option<f64>,
    /// US dollars.
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    pub calls: u64,
    pub milliseconds: u64,
    pub cost: f64,
}

impl Run {
    pub fn spending(&self, now: Timestamp) -> Spending {
        Spending { calls: self.calls, milliseconds: self.worked_by(now), cost: self.usage.cost.unwrap_or(0.0) }
    }

    /// Milliseconds of work until the budget of minutes is spent.
    pub fn time_left(&self, now: Timestamp) -> Option<u64> {
        let allowed = (self.assignment.budget.minutes? * 60_000.0) as u64;
        Some(allowed.saturating_sub(self.worked_by(now).saturating_sub(self.budget_start.milliseconds)))
    }

    /// US dollars until the budget of cost is spent.
    pub fn cost_left(&self) -> Option<f64> {
        Some(self.assignment.budget.cost? - (self.usage.cost.unwrap_or(0.0) - self.budget_start.cost))
    }

    /// The budget that has run out. A run may take exactly its number of steps; the one after is too many.
    pub fn spent_budget(&self, now: Timestamp) -> Option<String> {
        let (budget, spent, start) = (self.assignment.budget, self.spending(now), self.budget_start);
        let steps = budget
            .steps
            .filter(|&steps| spent.calls.saturating_sub(start.calls) > steps)
            .map(|steps| crate::text::count(steps as usize, "step"));
        let minutes = budget.minutes.filter(|_| self.time_left(now) == Some(0)).map(|minutes| format!("{minutes} min"));
        let cost = budget.cost.filter(|&cost| spent.cost - start.cost >= cost).map(|cost| format!("${cost:.2}"));
        steps.or(minutes).or(cost)
    }
}

/// What really keeps a run's processes from writing outside its workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    #[default]
    None,
    /// A sandbox was asked for, and this system has none.
    Unavailable,
    /// An older Landlock, which cannot stop a file from being truncated.
    MostWrites,
    Writes,
    /// The sandbox of `auto`, which also hides secrets and holds the network.
    Contained,
}

impl Confinement {
    pub fn label(self) -> &'static str {
        match self {
            Self::None => "no sandbox",
            Self::Unavailable => "NO sandbox: it is unavailable here",
            Self::MostWrites => "partly sandboxed (old Landlock)",
            Self::Writes => "writes sandboxed",
            Self::Contained => "contained",
        }
    }
}
