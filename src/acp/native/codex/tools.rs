//! The items of Codex's app server that are tool calls, in the shape in which an ACP agent reports them.

use serde_json::{Value, json};

use crate::acp::json::items;

/// Codex shows a script as the last word of its shell's command line.
fn script_of(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flag, script]) if shell.ends_with("sh") && ["-lc", "-c"].contains(&flag.as_str()) => {
            script.clone()
        }
        _ => command.to_owned(),
    }
}

/// For a command's item, or for the request to approve it.
pub fn command(item: &Value) -> Value {
    let script = item["command"].as_str().map(script_of);
    let input = json!({"command": script, "cwd": item["cwd"], "justification": item["reason"]});
    json!({"name": "exec_command", "kind": "execute", "title": script, "rawInput": input})
}

fn diff(change: &Value) -> Value {
    let text = change["diff"].as_str().unwrap_or_default();
    let side = |mark: char| {
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', mark]));
        Some(lines.collect::<String>())
    };
    let (before, after) = match change["kind"]["type"].as_str() {
        Some("add") => (None, Some(text.to_owned())),
        Some("delete") => (Some(text.to_owned()), None),
        _ => (side('-'), side('+')),
    };
    json!({"type": "diff", "path": change["path"], "oldText": before, "newText": after})
}

/// Nothing for an item that is no call of the agent's.
pub fn call(item: &Value, is_finished: bool) -> Option<Value> {
    let mut call = match item["type"].as_str()? {
        // The user's own `!` command.
        "commandExecution" if item["source"] == "userShell" => return None,
        "commandExecution" => {
            let mut call = command(item);
            call["rawOutput"] = json!({"output": item["aggregatedOutput"], "exit_code": item["exitCode"]});
            call
        }
        "fileChange" => {
            let changes = || items(&item["changes"]);
            let paths = changes().flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
            json!({
                "name": "apply_patch", "title": "Editing files", "content": changes().map(diff).collect::<Value>(),
                "kind": if changes().all(|change| change["kind"]["type"] == "delete") { "delete" } else { "edit" },
                "locations": paths.map(|path| json!({"path": path})).collect::<Value>(),
            })
        }
        "mcpToolCall" => json!({
            "title": format!("{}.{}", item["server"].as_str()?, item["tool"].as_str()?),
            "rawInput": {"server": item["server"], "tool": item["tool"], "arguments": item["arguments"]},
            "rawOutput": item["error"]["message"].as_str().or(item["result"]["content"][0]["text"].as_str()),
            "_meta": {"is_mcp_tool_call": true},
        }),
        "webSearch" => json!({"name": "web_search", "title": "Web search", "rawInput": {"query": item["query"]}}),
        "imageView" => json!({"name": "view_image", "title": "View an image", "rawInput": {"path": item["path"]}}),
        "contextCompaction" => json!({"name": "compact", "title": "Compact conversation"}),
        _ => return None,
    };
    call["toolCallId"] = item["id"].clone();
    call["status"] = match item["status"].as_str() {
        _ if !is_finished => "in_progress",
        Some("failed" | "declined") => "failed",
        _ => "completed",
    }
    .into();
    Some(call)
}
