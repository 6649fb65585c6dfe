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
    All,
}

impl ApprovalMode {
    pub const ALL: [Self; 3] = [Self::Ask, Self::Edits, Self::All];

    /// What goes ahead unasked.
    pub fn description(self) -> &'static str {
        match self {
            Self::Ask => "only reading",
            Self::Edits => "also what a rollback can undo",
            Self::All => "everything that no rule denies",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Edits => "edits",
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
