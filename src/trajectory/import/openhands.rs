//! OpenHands before its SDK: actions and observations, bare or under `history` with a line for each run.

use serde_json::{Value, json};

use super::entry::{Entries, Entry, Fact};
use super::json::{between, first, items, string, sum, task_in, text, thinking};
use super::openhands_sdk::{OpenHandsSdk, edit_of};
use super::reader::{Format, Reader};
use super::tools;
use crate::run::{ActionKind, Speaker};
use crate::text::is_among;

pub const FORMAT: Format =
    Format { name: "openhands", agent: "openhands", fits, reader: || Box::<OpenHands>::default() };

const BOOKKEEPING: &str =
    "null system recall change_agent_state agent_state_changed condensation condensation_request condense";
const TOOLS: &str =
    "run run_ipython read write edit browse browse_interactive think call_tool_mcp delegate task_tracking";

fn fits(record: &Value) -> bool {
    let is_event = |event: &Value| {
        (event["action"].is_string() && event["args"].is_object())
            || (event["observation"].is_string() && event["extras"].is_object())
    };
    let is_result =
        record.get("history").is_some() && ["instance_id", "git_patch"].iter().any(|key| record.get(key).is_some());
    is_result || events(record).into_iter().take(2).chain([record]).any(is_event)
}

/// Early versions paired each action with its observation.
fn events(record: &Value) -> Vec<&Value> {
    let listed = items(first(record, &["history", "trajectory", "events"])).iter();
    listed.flat_map(|event| event.as_array().map_or(std::slice::from_ref(event), Vec::as_slice)).collect()
}

#[derive(Default)]
struct OpenHands {
    has_task: bool,
    open: Vec<String>,
    tokens: u64,
    last_response: String,
}

impl Reader for OpenHands {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        if ["history", "trajectory", "events"].iter().all(|key| record.get(key).is_none()) {
            return self.read_event(record, entries);
        }
        *self = Self::default();
        entries.push(Entry::Begin);
        entries.text_fact(Fact::Instance, &record["instance_id"]);
        let (events, mut sdk) = (events(record), OpenHandsSdk::default());
        if events.is_empty() {
            entries.say(Speaker::User, task_in(string(&record["instruction"])));
        }
        for event in events {
            if event["kind"].is_string() { sdk.read(event, entries) } else { self.read_event(event, entries) }
        }
        read_metrics(&record["metrics"], entries);
        entries.text_fact(Fact::Submission, &record["git_patch"]);
        entries.text_fact(Fact::Submission, &record["test_result"]["git_patch"]);
        entries.text_fact(Fact::Outcome, &record["error"]);
        entries.notice(string(&record["error"]), true);
    }
}

fn read_metrics(metrics: &Value, entries: &mut Entries) {
    entries.fact(metrics["accumulated_cost"].as_f64().map(Fact::Cost));
    entries.fact(sum(&metrics["accumulated_token_usage"], &["prompt_tokens", "completion_tokens"]).map(Fact::Tokens));
}

impl OpenHands {
    fn read_event(&mut self, event: &Value, entries: &mut Entries) {
        entries.set_time(&event["timestamp"]);
        match (event["action"].as_str(), event["observation"].as_str()) {
            (Some(kind), _) | (_, Some(kind)) if is_among(kind, BOOKKEEPING) => {}
            (Some(kind), _) => self.read_action(kind, event, entries),
            (_, Some(kind)) => self.read_observation(kind, event, entries),
            _ => entries.unknown(string(&event["type"])),
        }
    }

    fn read_action(&mut self, kind: &str, event: &Value, entries: &mut Entries) {
        let arguments = event.get("args").unwrap_or(event);
        let response = &event["tool_call_metadata"]["model_response"];
        entries.text_fact(Fact::Model, &response["model"]);
        // The calls of one reply each repeat it.
        if let Some(id) = response["id"].as_str().filter(|id| *id != self.last_response) {
            id.clone_into(&mut self.last_response);
            self.tokens = self.tokens.saturating_add(response["usage"]["total_tokens"].as_u64().unwrap_or(0));
            entries.fact(Some(Fact::Tokens(self.tokens)));
            entries.think(&thinking(&response["choices"][0]["message"]));
        }
        read_metrics(&event["llm_metrics"], entries);
        let content = string(&arguments["content"]);
        match kind {
            "message" if !self.has_task && event["source"] != "agent" => {
                self.has_task = true;
                let folder = between(content, "<uploaded_files>", "</uploaded_files>").unwrap_or("/workspace");
                entries.fact(Some(Fact::Folder(folder.trim().to_owned())));
                entries.say(Speaker::User, task_in(content));
            }
            "message" => entries.say(if event["source"] == "user" { Speaker::User } else { Speaker::Agent }, content),
            "finish" | "reject" => {
                let words = [&arguments["final_thought"], &arguments["thought"], &event["message"]].map(text);
                entries.say(
                    Speaker::Agent,
                    words.iter().find(|words| !words.is_empty()).map_or("Finished.", String::as_str),
                );
                entries.fact(Some(Fact::Outcome(format!("{kind}ed"))));
            }
            _ if is_among(kind, TOOLS) => {
                if kind != "think" {
                    entries.say(Speaker::Agent, &text(&arguments["thought"]));
                }
                let id = event.get("id").map(Value::to_string).unwrap_or_default();
                let mut call = match kind {
                    "call_tool_mcp" => tools::call(&id, string(&arguments["name"]), &arguments["arguments"]),
                    "browse_interactive" => {
                        tools::call(&id, "browser", &json!({"actions": arguments["browser_actions"]}))
                    }
                    _ => tools::call(&id, kind, arguments),
                };
                // Without a command, `content` is a draft for a model to merge, or nothing.
                if kind == "edit" && string(&arguments["command"]).is_empty() {
                    call.changes.clear();
                }
                if call.action.kind == ActionKind::Command {
                    call.action.folder = None;
                }
                string(&response["id"]).clone_into(&mut call.reply);
                self.open.push(id);
                entries.push(Entry::Called(call));
            }
            _ => entries.unknown(kind),
        }
    }

    fn read_observation(&mut self, kind: &str, event: &Value, entries: &mut Entries) {
        let extras = event.get("extras").unwrap_or(event);
        let cause = event.get("cause").filter(|cause| !cause.is_null()).map(Value::to_string);
        let index = self.open.iter().rposition(|id| cause.as_ref().is_none_or(|cause| cause == id || id.is_empty()));
        let id = match index {
            Some(index) => self.open.remove(index),
            None if kind == "error" => return entries.notice(string(&event["content"]), true),
            None => return entries.unknown(&format!("{kind} without an action")),
        };
        let output = extras.get("formatted_output_and_error").filter(|output| !string(output).is_empty());
        let mut ending = tools::ending(&id, output.unwrap_or(&event["content"]));
        ending.exit_code = extras["metadata"]["exit_code"].as_i64().or(extras["exit_code"].as_i64());
        ending.failed |= kind == "error" || extras["error"] == true;
        ending.refused = kind == "user_rejected";
        if kind == "edit" {
            ending.changes = edit_of(extras);
        }
        entries.push(Entry::Ended(ending));
    }
}
