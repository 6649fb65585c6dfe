//! The `[review]` table of `config.toml`.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewSettings {
    /// The time for the experiments that the user asks for.
    pub prove_seconds: u64,
    /// If a goal is verified in less than this, experiments follow unasked.
    pub quick_seconds: u64,
}

impl Default for ReviewSettings {
    fn default() -> Self {
        Self { prove_seconds: 300, quick_seconds: 5 }
    }
}
