//! Recognises calls that need no approval and no step: our own tools, and an agent's bookkeeping.

use serde_json::Value;

use super::json::text_at;
use super::profile::{Profile, Quirk};

/// The name under which agents know our MCP server.
pub const SERVER_NAME: &str = "foredeck";
/// Tools that only keep the agent's own notes, or whose question arrives by another way.
const BOOKKEEPING: &[&str] = &[
    "AskUserQuestion",
    "TaskTrackerAction",
    "ThinkAction",
    "TodoWrite",
    "ToolSearch",
    "ask_user_question",
    "todo_write",
    "todowrite",
    "tool_search",
    "update_topic",
    "write_todos",
];
const OUR_TOOLS: &[&str] = &["ask_user", "ask_user_question", "progress", "submit"];

/// The tool's name, from fields that the agent fills in and the model does not.
fn tool_name<'a>(profile: &Profile, id: &'a str, first_title: &'a str, fields: &'a Value) -> Option<&'a str> {
    text_at(fields, &["/_meta/claudeCode/toolName", "/_meta/toolName", "/name"])
        .or_else(|| id.split_once("__").map(|(name, _)| name).filter(|_| profile.has(Quirk::ToolInCallId)))
        .or_else(|| profile.has(Quirk::ToolInFirstTitle).then_some(first_title))
        .or_else(|| text_at(fields, &["/rawInput/kind"]).filter(|_| profile.has(Quirk::ApprovalCoversOpenCalls)))
}

pub fn is_housekeeping(profile: &Profile, id: &str, first_title: &str, fields: &Value) -> bool {
    let server =
        text_at(fields, &["/_meta/claudeCode/mcpServer/name", "/_meta/gemini-cli/mcp/server_name", "/_meta/serverId"])
            .or_else(|| text_at(fields, &["/rawInput/server"]).filter(|_| fields["_meta"]["is_mcp_tool_call"] == true));
    if let Some(server) = server {
        return server == SERVER_NAME;
    }
    tool_name(profile, id, first_title, fields).is_some_and(|name| {
        let ours =
            ["mcp__foredeck__", "mcp_foredeck_", "foredeck_"].iter().find_map(|prefix| name.strip_prefix(prefix));
        BOOKKEEPING.contains(&name) || ours.is_some_and(|tool| OUR_TOOLS.contains(&tool))
    })
}
