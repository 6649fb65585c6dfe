//! Decides what follows a verdict.

use std::fmt::Write;

use super::CheckRun;
use crate::text::{cut_middle, printable};

/// How often in a row an agent is sent back with nothing gained before the user is asked.
const FRUITLESS_ROUNDS: usize = 3;
const OUTPUT_PER_MESSAGE: usize = 6000;

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    SendBack(String),
    /// The message is for when the user lets the agent try again.
    Stalled(String),
}

#[derive(Default)]
pub struct Controller {
    best: Option<usize>,
    fruitless: usize,
}

impl Controller {
    pub fn next(&mut self, runs: &[CheckRun]) -> Next {
        let failed: Vec<_> = runs.iter().filter(|run| !run.result.passed).collect();
        let passed = runs.len() - failed.len();
        if failed.is_empty() {
            *self = Self::default();
            return Next::Done;
        }
        self.fruitless = if Some(passed) > self.best { 0 } else { self.fruitless + 1 };
        self.best = self.best.max(Some(passed));
        let mut message = format!("The task is not done: {passed} of {} checks pass. Fix what fails.", runs.len());
        for run in &failed {
            let output = cut_middle(printable(&run.output).trim(), OUTPUT_PER_MESSAGE / failed.len());
            let _ = write!(message, "\n\n$ {}\n{output}\n[{}]", run.result.command, run.result.outcome);
        }
        if self.fruitless < FRUITLESS_ROUNDS {
            return Next::SendBack(message);
        }
        self.fruitless = 0;
        Next::Stalled(message)
    }
}
