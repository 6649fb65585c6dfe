//! Which tool a call uses, told from fields that the agent fills in and the model does not.

use serde_json::Value;

use super::json::text_at;
use super::profile::{Profile, Quirk};
use crate::toolbox::{self, Meaning, Tool};

/// The name under which agents know our MCP server.
pub const SERVER_NAME: &str = "foredeck";
const OUR_TOOLS: &[&str] = &["ask_user", "ask_user_question", "progress", "submit", "give_up"];
/// Codex names no tool for this, but no model writes the title of a call of this kind.
const COMPACTION: (&str, &str) = ("think", "Compact conversation");

#[derive(Clone, Copy)]
pub enum Identity {
    Ours,
    /// A tool of another MCP server. Its name says nothing that we can rely on.
    Foreign,
    Known(Tool),
    Unknown,
}

impl Identity {
    pub fn of(profile: &Profile, id: &str, first_title: &str, fields: &Value) -> Self {
        let is_mcp = fields["_meta"]["is_mcp_tool_call"] == true;
        if let Some(server) = server_name(fields) {
            return if server == SERVER_NAME { Self::Ours } else { Self::Foreign };
        }
        let Some(name) = tool_name(profile, id, first_title, fields) else {
            return if is_mcp { Self::Foreign } else { Self::Unknown };
        };
        let ours = ["mcp__foredeck__", "mcp_foredeck_", "foredeck_"].iter().find_map(|it| name.strip_prefix(it));
        match toolbox::find(name) {
            _ if ours.is_some_and(|tool| OUR_TOOLS.contains(&tool)) => Self::Ours,
            Some(tool) if !is_mcp => Self::Known(tool),
            // opencode joins a server's name to its tool's, and has no other mark for them.
            _ if is_mcp || name.starts_with("mcp_") || (profile.has(Quirk::ToolInFirstTitle) && name.contains('_')) => {
                Self::Foreign
            }
            _ => Self::Unknown,
        }
    }

    pub fn meaning(self) -> Option<Meaning> {
        if let Self::Known(tool) = self { Some(tool.meaning) } else { None }
    }

    /// Whether it needs no step. A plan gets one when it is brought to the user.
    pub fn is_housekeeping(self) -> bool {
        matches!(self, Self::Ours) || matches!(self.meaning(), Some(Meaning::Bookkeeping | Meaning::Plan))
    }
}

fn server_name(fields: &Value) -> Option<&str> {
    let pointers = ["/_meta/claudeCode/mcpServer/name", "/_meta/gemini-cli/mcp/server_name", "/_meta/serverId"];
    let is_mcp = fields["_meta"]["is_mcp_tool_call"] == true;
    text_at(fields, &pointers).or(text_at(fields, &["/rawInput/server"]).filter(|_| is_mcp))
}

/// The same for an MCP tool in every agent that tells its server: `mcp__SERVER__TOOL`.
pub fn name_for_rules(profile: &Profile, id: &str, first_title: &str, fields: &Value) -> Option<String> {
    let name = tool_name(profile, id, first_title, fields);
    let Some(server) = server_name(fields).filter(|_| !name.is_some_and(|name| name.starts_with("mcp__"))) else {
        return name.map(str::to_owned);
    };
    let is_mcp = fields["_meta"]["is_mcp_tool_call"] == true;
    let given = text_at(fields, &[if is_mcp { "/rawInput/tool" } else { "/_meta/gemini-cli/mcp/tool_name" }]);
    Some(format!("mcp__{server}__{}", given.or(name)?))
}

fn tool_name<'a>(profile: &Profile, id: &'a str, first_title: &'a str, fields: &'a Value) -> Option<&'a str> {
    text_at(fields, &["/_meta/claudeCode/toolName", "/_meta/toolName", "/name"])
        .or_else(|| id.split_once("__").map(|(name, _)| name).filter(|_| profile.has(Quirk::ToolInCallId)))
        .or_else(|| profile.has(Quirk::ToolInFirstTitle).then_some(first_title))
        .or_else(|| text_at(fields, &["/rawInput/kind"]).filter(|_| profile.has(Quirk::ApprovalCoversOpenCalls)))
        .or_else(|| (fields["kind"] == COMPACTION.0 && first_title == COMPACTION.1).then_some("compact"))
        .or_else(|| {
            (fields["kind"] == "switch_mode" && fields["rawInput"]["plan"].is_string()).then_some("exit_plan_mode")
        })
}
