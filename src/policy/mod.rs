//! Decides which actions go ahead: what can be undone does, and what cannot asks. Pure.

use crate::run::{Action, ActionKind, ApprovalMode, Location};

/// Changing these would change what an agent asks about.
const AGENT_SETTINGS: &[&str] = &[
    ".claude",
    ".codex",
    ".gemini",
    ".opencode",
    ".openhands",
    ".qwen",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

/// Ordered, so that the strictest of several is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub verdict: Verdict,
    pub reason: String,
}

pub struct Policy<'a> {
    pub mode: ApprovalMode,
    pub locate: &'a dyn Fn(&str) -> Location,
}

impl Policy<'_> {
    pub fn judge(&self, action: &Action) -> Ruling {
        let allow = |reason: &str| Ruling { verdict: Verdict::Allow, reason: reason.to_owned() };
        let ask = |reason: &str| Ruling { verdict: Verdict::Ask, reason: reason.to_owned() };
        let changes = matches!(action.kind, ActionKind::Edit | ActionKind::Delete | ActionKind::Move);
        match action.kind {
            _ if self.mode == ApprovalMode::All => return allow("this run approves everything"),
            ActionKind::Command => return ask("a command can do things that a rollback cannot undo"),
            ActionKind::Fetch => return ask("it uses the network"),
            ActionKind::Other => return ask("Foredeck does not know what this tool does"),
            _ if action.paths.is_empty() && action.kind != ActionKind::Search => {
                return ask("it does not say which files");
            }
            _ => {}
        }
        for location in action.paths.iter().map(|path| (self.locate)(path)) {
            match location {
                Location::Outside { path } => return ask(&format!("{path} is outside the workspace")),
                Location::Inside { path, covered: false } if changes => {
                    return ask(&format!("checkpoints do not cover {path}, so this cannot be undone"));
                }
                Location::Inside { path, .. }
                    if changes && path.split('/').any(|name| AGENT_SETTINGS.contains(&name)) =>
                {
                    return ask(&format!("{path} holds an agent's own settings"));
                }
                Location::Inside { .. } => {}
            }
        }
        match (changes, self.mode) {
            (false, _) => allow("it only reads inside the workspace"),
            (true, ApprovalMode::Ask) => ask("this run asks before every change"),
            (true, _) => allow("a rollback can undo it"),
        }
    }
}
