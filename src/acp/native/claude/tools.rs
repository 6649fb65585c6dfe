//! The tool calls that hooks tell of, in the shape in which Claude Code's ACP adapter reports them.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use crate::acp::calls::{Calls, Proposal, ToolCall};
use crate::acp::json::text_at;
use crate::acp::setup::Setup;
use crate::acp::tasks::TaskEnd;
use crate::run::ActionKind;
use crate::toolbox;

pub struct Tools {
    calls: Calls,
    /// The call that started each subagent.
    subagents: HashMap<String, String>,
    /// Calls whose subagent has not begun. Its hook does not name the call.
    delegations: VecDeque<String>,
}

/// The text between a notification's `<name>` and `</name>`.
fn tagged<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}

fn output_of(response: &Value) -> String {
    let pointers = ["/stdout", "/stderr", "/file/content", "/content", "/content/0/text", "/0/text", "/result"];
    let texts: Vec<_> = pointers.into_iter().filter_map(|pointer| text_at(response, &[pointer])).collect();
    response.as_str().map_or_else(|| texts.join("\n"), str::to_owned)
}

impl Tools {
    pub fn new(setup: &Setup) -> Self {
        Self { calls: Calls::new(setup), subagents: HashMap::new(), delegations: VecDeque::new() }
    }

    pub fn propose(&mut self, event: &Value) -> Vec<Proposal> {
        let (name, mut input) = (event["tool_name"].as_str().unwrap_or_default(), event["tool_input"].clone());
        let kind = toolbox::find(name).map(toolbox::Tool::kind);
        // Its shell stays in the folder to which an earlier command has changed.
        if kind == Some(ActionKind::Command) && input.is_object() {
            input["cwd"] = event["cwd"].clone();
        }
        let call = json!({
            "toolCallId": event["tool_use_id"], "title": name, "name": name, "rawInput": input,
            "kind": (kind == Some(ActionKind::Edit)).then_some("edit"),
        });
        let parent = event["agent_id"].as_str().and_then(|agent| self.subagents.get(agent));
        self.calls.propose(&call, parent.map(String::as_str))
    }

    pub fn begin(&mut self, id: &str) -> Option<ToolCall> {
        let call = self.calls.update(&json!({"toolCallId": id, "status": "in_progress"}), None)?;
        self.delegations.extend((call.action.kind == ActionKind::Delegate).then(|| id.to_owned()));
        Some(call)
    }

    /// For `PostToolUse` and `PostToolUseFailure`, and for one call of `PostToolBatch` that has had neither.
    pub fn end(&mut self, event: &Value) -> Option<ToolCall> {
        let (response, has_worked) = (&event["tool_response"], event["hook_event_name"] == "PostToolUse");
        let is_launch = response["backgroundTaskId"].is_string() || response["isAsync"] == true;
        self.delegations.retain(|call| is_launch || event["tool_use_id"] != **call);
        let update = json!({
            "toolCallId": event["tool_use_id"],
            "status": if has_worked { "completed" } else { "failed" },
            "rawOutput": event["error"].as_str().map_or_else(|| output_of(response), str::to_owned),
            "_meta": {"claudeCode": {"toolResponse": response}},
        });
        self.calls.update(&update, None)
    }

    pub fn start_subagent(&mut self, agent: &str) -> Option<ToolCall> {
        let call = self.delegations.pop_front()?;
        self.subagents.insert(agent.to_owned(), call.clone());
        self.calls.start_task(&call, agent, false)
    }

    pub fn end_subagent(&mut self, event: &Value) -> Option<ToolCall> {
        let report = json!({"status": "completed", "summary": event["last_assistant_message"]});
        self.calls.end_task(event["agent_id"].as_str()?, None, |_| TaskEnd::read(&report, false))
    }

    /// For the prompt by which Claude Code tells its model that background work has ended.
    pub fn end_task(&mut self, notification: &str) -> Option<ToolCall> {
        let [status, summary, file] = ["status", "summary", "output-file"].map(|name| tagged(notification, name));
        let report = json!({"status": status?, "summary": summary, "output_file": file});
        self.calls.end_task(tagged(notification, "task-id")?, None, |is_command| TaskEnd::read(&report, is_command))
    }

    pub fn end_turn(&mut self) {
        self.calls.end_turn();
    }
}
