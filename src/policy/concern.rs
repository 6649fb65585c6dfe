//! A reason to ask about an action, and the rule that would settle it.

use std::path::Path;

use super::{Address, spelling};

/// What a rule that is not for a command can be about. A path is absolute.
#[derive(Clone, PartialEq)]
pub enum Subject {
    Web(Address),
    Tool(String),
    Read(String),
    Write(String),
}

impl Subject {
    pub fn rule(&self) -> String {
        match self {
            Self::Web(address) => format!("web:{address}"),
            Self::Tool(name) => format!("tool:{name}"),
            Self::Read(path) => format!("read:{path}"),
            Self::Write(path) => format!("write:{path}"),
        }
    }

    pub fn is_covered_by(&self, rule: &str) -> bool {
        match (self, spelling::kind(&spelling::own(rule))) {
            (Self::Web(address), Some(("web", pattern))) => address.matches(pattern),
            // opencode calls an MCP tool `SERVER_TOOL`.
            (Self::Tool(tool), Some(("tool", name))) => {
                tool == name || name.strip_prefix("mcp__").is_some_and(|name| name.replacen("__", "_", 1) == *tool)
            }
            (Self::Read(path), Some(("read" | "write", folder))) | (Self::Write(path), Some(("write", folder))) => {
                folder.starts_with('/') && Path::new(path).starts_with(folder)
            }
            _ => false,
        }
    }
}

/// A reason to ask.
#[derive(Clone)]
pub struct Concern {
    pub reason: String,
    pub undoable: bool,
    pub remedy: Remedy,
}

impl Concern {
    pub fn lasting(reason: impl Into<String>, remedy: Remedy) -> Self {
        Self { reason: reason.into(), undoable: false, remedy }
    }
}

/// What settles a concern, short of asking.
#[derive(Clone, PartialEq)]
pub enum Remedy {
    Nothing,
    /// A rule that allows the part.
    Rule,
    /// Such a rule, if it also holds this flag or assignment.
    RuleWith(String),
    /// A rule that covers this host, tool or path. The second is the one to propose.
    RuleFor(Subject, Option<String>),
}
