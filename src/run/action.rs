//! What an agent wants to do or is doing, in the same words for every agent.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Action {
    pub kind: ActionKind,
    /// The agent's own label. A model may have chosen it, so nothing is granted on it.
    pub title: String,
    /// The exact shell command.
    pub command: Option<String>,
    /// Where the command runs, if the agent says.
    pub folder: Option<String>,
    /// Relative to the workspace when inside it, otherwise as the agent gave them.
    pub paths: Vec<String>,
    /// A search pattern, the address to fetch, or the subject of `phrase`.
    pub query: Option<String>,
    /// The first and last line read.
    pub lines: Option<(u64, u64)>,
    /// A verb and its object, for a known tool that has neither a command nor a path to be told by.
    pub phrase: Option<&'static str>,
    /// The agent's own reason for it, which is a claim.
    pub intent: Option<String>,
    /// The tool's name, if the agent and not its model has given it. An MCP tool's is `mcp__SERVER__TOOL`.
    pub tool: Option<String>,
    /// For a search or a tool of unknown kind, all that decides its result. It is compared, and never shown.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ActionKind {
    Read,
    Search,
    Edit,
    Delete,
    Move,
    Command,
    Fetch,
    /// It starts a subagent, whose own actions are judged one by one.
    Delegate,
    /// It affects only the agent itself, as compacting its conversation does.
    Internal,
    #[default]
    Other,
}

impl ActionKind {
    pub fn may_change_files(self) -> bool {
        !matches!(self, Self::Read | Self::Search | Self::Fetch | Self::Delegate | Self::Internal)
    }
}

/// How much goes ahead without asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    Ask,
    #[default]
    Edits,
    Auto,
    All,
}

impl ApprovalMode {
    pub const ALL: [Self; 4] = [Self::Ask, Self::Edits, Self::Auto, Self::All];

    /// What goes ahead unasked.
    pub fn description(self) -> &'static str {
        match self {
            Self::Ask => "only reading",
            Self::Edits => "also what a rollback can undo",
            Self::Auto => "also what the sandbox contains",
            Self::All => "everything that no rule denies",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Edits => "edits",
            Self::Auto => "auto",
            Self::All => "all",
        }
    }
}

/// Where a path that an agent names really leads, with links resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// `path` is from the top of the workspace. What is `covered` can be rolled back.
    Inside {
        path: String,
        covered: bool,
    },
    Outside {
        path: String,
    },
}

impl Location {
    /// By the path's name alone, without a look at the disk. One that climbs counts as outside.
    pub fn of(workspace: &std::path::Path, path: &str) -> Self {
        let full = workspace.join(path);
        match full.strip_prefix(workspace).ok().filter(|_| !path.starts_with('~') && !path.contains("..")) {
            Some(inside) => Self::Inside { path: inside.to_string_lossy().into_owned(), covered: false },
            None if path.starts_with('~') => Self::Outside { path: path.to_owned() },
            None => Self::Outside { path: full.to_string_lossy().into_owned() },
        }
    }
}
