//! The agents whose own interface Foredeck can supervise, and whose conversations it can copy.

use std::path::PathBuf;

use serde::Deserialize;

use crate::process::Environment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Claude,
    Codex,
}

impl Dialect {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    /// Of its preset, and of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// Where it keeps its settings and conversations.
    pub fn home(self, environment: &Environment) -> Option<PathBuf> {
        let places = match self {
            Self::Claude => ["$CLAUDE_CONFIG_DIR", "~/.claude"],
            Self::Codex => ["$CODEX_HOME", "~/.codex"],
        };
        places.into_iter().find_map(|place| environment.expand_path(place))
    }

    /// The copy that comes with its ACP adapter, counted from a `node_modules` folder.
    pub(super) fn bundled_program(self) -> String {
        let system = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
        let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        match self {
            Self::Claude => format!("@anthropic-ai/claude-agent-sdk-{system}-{processor}/claude"),
            Self::Codex => ".bin/codex".to_owned(),
        }
    }
}
