//! Codex's rollouts. They hold most things twice or more: as the model saw them, and as events for the screen.

use std::collections::HashSet;

use serde_json::Value;

use super::entry::{Call, Ending, Entries, Entry, Fact};
use super::files::Edit;
use super::json::{first, is_among, is_session_id, items, string, text};
use super::{Format, Reader, tools};
use crate::run::{ActionKind, Speaker};

pub const FORMAT: Format = Format { name: "codex", agent: "codex", fits, reader: || Box::<Codex>::default() };

const BOOKKEEPING: &str = "world_state inter_agent_communication_metadata reasoning ghost_snapshot compaction \
    agent_reasoning agent_reasoning_raw_content agent_reasoning_section_break task_started task_complete turn_started \
    turn_complete thread_settings_applied thread_name_updated thread_goal_updated context_compacted web_search_begin \
    web_search_end image_generation_end view_image_tool_call entered_review_mode exited_review_mode turn_diff \
    exec_command_output_delta patch_apply_begin mcp_tool_call_begin item_started session_configured tool_search_output \
    dynamic_tool_call_request dynamic_tool_call_response guardian_assessment sub_agent_activity \
    collab_agent_spawn_end collab_waiting_end collab_close_end collab_agent_interaction_end \
    Reasoning WebSearch Extension ContextCompaction ImageView";

fn fits(record: &Value) -> bool {
    let is_wrapped = is_among(string(&record["type"]), "session_meta response_item event_msg turn_context");
    (is_wrapped && record["payload"].is_object()) || record["msg"]["type"].is_string() || is_early_header(record)
}

/// Early rollouts have no wrapper around their items, and early `exec --json` begins with its settings and prompt.
fn is_early_header(record: &Value) -> bool {
    let has = |keys: &[&str]| keys.iter().all(|key| record.get(key).is_some());
    record["type"].is_null()
        && (has(&["id", "timestamp", "instructions"]) || has(&["record_type"]) || has(&["workdir", "sandbox"]))
}

#[derive(Clone, Copy, PartialEq)]
enum Telling {
    Model,
    Event,
    Item,
}

#[derive(Default)]
struct Codex {
    sessions: HashSet<String>,
    has_spoken: bool,
    /// The last message, and the ways in which it has been told.
    said: (String, Vec<Telling>),
    calls: HashSet<String>,
    /// Calls that are known from an event alone.
    begun: HashSet<String>,
}

impl Reader for Codex {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        let payload = &record["payload"];
        // A fork repeats its parent's header right after its own.
        let session = string(&payload["id"]);
        if record["type"] == "session_meta" && is_session_id(session) {
            if self.has_spoken && !self.sessions.contains(session) {
                *self = Self::default();
                entries.push(Entry::Begin);
            }
            self.sessions.insert(session.to_owned());
        }
        entries.set_time(&record["timestamp"]);
        match string(&record["type"]) {
            "session_meta" | "turn_context" => {
                entries.text_fact(Fact::Folder, &payload["cwd"]);
                entries.text_fact(Fact::Model, &payload["model"]);
            }
            "response_item" => self.read_item(payload, entries),
            "event_msg" => self.read_event(payload, entries),
            "compacted" => entries.notice("The conversation was compacted.", false),
            "" if record["msg"].is_object() => self.read_event(&record["msg"], entries),
            "" if record["prompt"].is_string() => entries.say(Speaker::User, string(&record["prompt"])),
            "" if is_early_header(record) => {}
            _ => self.read_item(record, entries),
        }
    }
}

impl Codex {
    fn say(&mut self, speaker: Speaker, words: &str, telling: Telling, entries: &mut Entries) {
        if words.trim().is_empty() {
            return;
        }
        if self.said.0 != words.trim() || self.said.1.contains(&telling) {
            self.said = (words.trim().to_owned(), Vec::new());
            entries.say(speaker, words);
        }
        self.has_spoken = true;
        self.said.1.push(telling);
    }

    fn call(&mut self, call: Call, entries: &mut Entries) {
        self.calls.insert(call.id.clone());
        entries.push(Entry::Called(call));
    }

    fn read_item(&mut self, item: &Value, entries: &mut Entries) {
        let id = string(first(item, &["call_id", "id"]));
        match string(&item["type"]) {
            "message" => match string(&item["role"]) {
                "assistant" => self.say(Speaker::Agent, &spoken(&item["content"], |_| true), Telling::Model, entries),
                "user" => self.say(Speaker::User, &spoken(&item["content"], is_typed), Telling::Model, entries),
                _ => {}
            },
            "function_call" | "custom_tool_call" => {
                self.call(tools::call(id, string(&item["name"]), first(item, &["arguments", "input"])), entries)
            }
            "local_shell_call" => self.call(tools::call(id, "shell", &item["action"]), entries),
            "function_call_output" | "custom_tool_call_output" => {
                entries.push(Entry::Ended(tools::ending(id, &item["output"])))
            }
            kind @ ("web_search_call" | "tool_search_call" | "image_generation_call") => {
                self.call(
                    tools::call(id, kind.trim_end_matches("_call"), first(item, &["action", "arguments"])),
                    entries,
                );
                entries.push(Entry::Ended(Ending {
                    id: id.to_owned(),
                    failed: item["status"] == "failed",
                    ..Ending::default()
                }));
            }
            "agent_message" => entries.notice(&text(&item["content"]), false),
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown(kind),
        }
    }

    fn read_event(&mut self, event: &Value, entries: &mut Entries) {
        let id = string(first(event, &["call_id", "id"]));
        match string(&event["type"]) {
            "user_message" if is_typed(string(&event["message"])) => {
                self.say(Speaker::User, string(&event["message"]), Telling::Event, entries)
            }
            "user_message" => {}
            "agent_message" => self.say(Speaker::Agent, string(&event["message"]), Telling::Event, entries),
            "item_completed" => self.read_event(&event["item"], entries),
            "UserMessage" => self.say(Speaker::User, &spoken(&event["content"], is_typed), Telling::Item, entries),
            "AgentMessage" => self.say(Speaker::Agent, &spoken(&event["content"], |_| true), Telling::Item, entries),
            "Plan" => self.say(Speaker::Agent, string(&event["text"]), Telling::Item, entries),
            "token_count" => {
                entries.fact(event["info"]["total_token_usage"]["total_tokens"].as_u64().map(Fact::Tokens))
            }
            "error" | "stream_error" => entries.notice(string(&event["message"]), true),
            "turn_aborted" => entries.notice("The turn was interrupted.", false),
            "thread_rolled_back" | "undo_completed" => entries.notice("The user went back to an earlier turn.", false),
            "exec_command_begin" if !self.calls.contains(id) => {
                self.begun.insert(id.to_owned());
                self.call(tools::call(id, "shell", event), entries);
            }
            "exec_command_begin" => {}
            kind @ ("exec_command_end" | "CommandExecution" | "patch_apply_end" | "FileChange"
            | "mcp_tool_call_end" | "McpToolCall") => self.read_work(id, kind, event, entries),
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown(&format!("event_msg/{kind}")),
        }
    }

    /// Work that the model did not call for by itself, such as a script's commands, shows only in these events.
    fn read_work(&mut self, id: &str, kind: &str, event: &Value, entries: &mut Entries) {
        if !self.calls.contains(id) {
            let invocation = event.get("invocation").unwrap_or(event);
            let call = match kind {
                "exec_command_end" | "CommandExecution" => tools::call(id, "shell", event),
                "patch_apply_end" | "FileChange" => file_changes(id, &event["changes"]),
                _ => tools::call(id, string(&invocation["tool"]), &invocation["arguments"]),
            };
            self.call(call, entries);
        } else if !self.begun.remove(id) {
            return;
        }
        entries.push(Entry::Ended(work_ending(id, event)));
    }
}

pub fn work_ending(id: &str, work: &Value) -> Ending {
    let result = first(work, &["aggregated_output", "stdout", "result", "error"]);
    Ending {
        id: id.to_owned(),
        output: text(result.get("Ok").unwrap_or(result)),
        exit_code: work["exit_code"].as_i64(),
        failed: matches!(string(&work["status"]), "failed" | "declined")
            || work["success"] == false
            || result.get("Err").is_some(),
        ..Ending::default()
    }
}

fn file_changes(id: &str, changes: &Value) -> Call {
    let mut call = tools::call(id, "apply_patch", &Value::Null);
    call.action.kind = ActionKind::Edit;
    for (path, change) in changes.as_object().into_iter().flatten() {
        let diff = string(&change["unified_diff"]);
        let edits = match string(&change["type"]) {
            "add" => vec![Edit::Write(text(&change["content"]))],
            "delete" => vec![Edit::saw_whole(string(&change["content"])), Edit::Delete],
            _ => diff.find("@@ -").map(|start| Edit::Hunks(diff[start..].to_owned())).into_iter().collect(),
        };
        call.changes.extend(edits.into_iter().map(|edit| edit.of(path)));
        call.action.paths.push(path.clone());
    }
    call
}

fn spoken(content: &Value, is_wanted: fn(&str) -> bool) -> String {
    let parts = items(content).iter().filter_map(|part| part["text"].as_str()).chain(content.as_str());
    parts.filter(|part| is_wanted(part)).collect::<Vec<_>>().join("\n")
}

/// Codex sends its context in the user's name, in tags such as `<environment_context>`.
fn is_typed(words: &str) -> bool {
    let tag = words.trim_start().strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
    let is_context =
        tag.is_some_and(|tag| tag.contains('_') || is_among(tag, "image /image skill permissions INSTRUCTIONS"));
    !is_context && !words.starts_with("# AGENTS.md instructions")
}
