//! What an agent is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::own_files::OwnFiles;
use super::profile::Profile;

pub struct Setup {
    pub profile: Profile,
    pub workspace: PathBuf,
    /// Where in the workspace it runs.
    pub subfolder: PathBuf,
    /// Added to its profile's.
    pub session_meta: Option<serde_json::Value>,
    /// A session to pick up again, if the agent can.
    pub reload: Option<String>,
    pub wishes: Wishes,
    pub bridge: Bridge,
    /// Where Claude Code keeps the project's memory.
    pub memory: Option<PathBuf>,
    pub own_files: OwnFiles,
    /// In US dollars, for an agent that can stop itself there.
    pub max_cost: Option<f64>,
}

impl Setup {
    pub fn working_path(&self) -> PathBuf {
        self.workspace.join(&self.subfolder).components().collect()
    }
}

/// What to set in a session before its first prompt.
#[derive(Default)]
pub struct Wishes {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub options: BTreeMap<String, String>,
    pub plan_mode: bool,
    /// The agent has taken these before.
    pub were_in_force: bool,
}

/// How the agent's MCP server and hook reach the supervisor.
pub struct Bridge {
    pub program: PathBuf,
    pub socket: String,
    pub token: String,
}

impl Bridge {
    /// The MCP server's command, as agents' settings spell it.
    pub(super) fn server(&self) -> serde_json::Value {
        serde_json::json!({"command": self.program, "args": ["mcp", self.socket, self.token]})
    }
}

#[cfg(test)]
impl Setup {
    pub fn sample(agent: &str) -> Self {
        let (subfolder, session_meta, reload, wishes, memory, own_files, max_cost) = Default::default();
        let profile = Profile::find(agent, &Default::default()).unwrap();
        let bridge = Bridge { program: "foredeck".into(), socket: "socket".into(), token: "token".into() };
        let workspace = "/nowhere/shop".into();
        Self { profile, workspace, subfolder, session_meta, reload, wishes, bridge, memory, own_files, max_cost }
    }
}
