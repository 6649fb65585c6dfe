//! The `[goals]` table of `config.toml`.

use std::num::NonZeroUsize;

use serde::Deserialize;

/// What happens when a turn ends short of the goal. The weaker two exist to measure the third against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControllerMode {
    /// The run stops with an alert.
    Off,
    /// The agent is sent back with the count.
    Gate,
    /// It is also told what failed, what comes next and what not to repeat.
    #[default]
    Tracking,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GoalSettings {
    pub controller: ControllerMode,
    /// How often in a row an agent is sent back and gains nothing before the user is asked.
    pub stall_rounds: NonZeroUsize,
    /// How many verifiers run at once, over all runs.
    pub parallel: NonZeroUsize,
    /// How long `submit` waits for a verdict before it answers "pending".
    pub submit_seconds: u64,
}

impl Default for GoalSettings {
    fn default() -> Self {
        let positive = |number: usize| NonZeroUsize::new(number).unwrap_or(NonZeroUsize::MIN);
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            controller: ControllerMode::default(),
            stall_rounds: positive(3),
            parallel: positive(cores.clamp(4, 16)),
            submit_seconds: 35,
        }
    }
}
