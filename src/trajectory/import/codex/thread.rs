//! One thread's rollout: the main agent's, or a subagent's.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::super::entry::{Call, Ending, Entries, Entry, Fact, Phase};
use super::super::json::{between, first, items, string, text, unpacked};
use super::super::tools;
use super::subagents::Subagents;
use super::work::{file_changes, work_ending};
use crate::run::Speaker;
use crate::text::is_among;

const BOOKKEEPING: &str = "world_state inter_agent_communication_metadata ghost_snapshot compaction \
    agent_reasoning_section_break task_started turn_started thread_settings_applied \
    thread_name_updated thread_goal_updated context_compacted web_search_begin web_search_end image_generation_end \
    view_image_tool_call entered_review_mode exited_review_mode turn_diff exec_command_output_delta \
    patch_apply_begin mcp_tool_call_begin item_started session_configured tool_search_output additional_tools \
    token_usage_record dynamic_tool_call_request dynamic_tool_call_response guardian_assessment collab_waiting_end \
    collab_close_end collab_agent_interaction_end CollabAgentToolCall WebSearch Extension ContextCompaction ImageView";

/// Early rollouts have no wrapper around their items, and early `exec --json` begins with its settings and prompt.
pub fn is_early_header(record: &Value) -> bool {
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
pub struct Thread {
    has_spoken: bool,
    /// The last message, and the ways in which it has been told.
    said: (String, Vec<Telling>),
    calls: HashSet<String>,
    /// Calls that are known from an event alone.
    begun: HashSet<String>,
    /// The ways in which each thought has been told.
    thoughts: HashMap<blake3::Hash, Vec<Telling>>,
    spawns: HashSet<String>,
    /// For each command that outlasted its call, by the number of its session: that call.
    processes: HashMap<String, String>,
    /// The session that each call of `write_stdin` is about.
    polls: HashMap<String, String>,
    total_tokens: u64,
    /// A fork's total may go on from its parent's.
    inherited_tokens: Option<u64>,
}

impl Thread {
    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }

    pub fn has_called(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn tokens(&self) -> u64 {
        self.total_tokens.saturating_sub(self.inherited_tokens.unwrap_or(0))
    }

    pub fn read(&mut self, record: &Value, subagents: &mut Subagents, entries: &mut Entries) {
        let payload = &record["payload"];
        entries.set_time(&record["timestamp"]);
        match string(&record["type"]) {
            "session_meta" | "turn_context" => {
                entries.text_fact(Fact::Folder, &payload["cwd"]);
                entries.text_fact(Fact::Model, &payload["model"]);
            }
            "response_item" => self.read_item(payload, subagents, entries),
            "event_msg" => self.read_event(payload, subagents, entries),
            "compacted" => entries.notice("The conversation was compacted.", false),
            "" if record["msg"].is_object() => self.read_event(&record["msg"], subagents, entries),
            "" if record["prompt"].is_string() => entries.say(Speaker::User, string(&record["prompt"])),
            "" if is_early_header(record) => {}
            _ => self.read_item(record, subagents, entries),
        }
    }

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

    /// One telling has the parts together, and another has each by itself.
    fn think(&mut self, parts: &[&Value], telling: Telling, entries: &mut Entries) {
        let parts = parts.iter().flat_map(|part| part.as_array().map_or(std::slice::from_ref(*part), Vec::as_slice));
        let is_new = |part: &String| {
            let tellings = self.thoughts.entry(blake3::hash(part.trim().as_bytes())).or_default();
            if tellings.contains(&telling) {
                tellings.clear();
            }
            tellings.push(telling);
            tellings.len() == 1
        };
        entries.think(&parts.map(text).filter(is_new).collect::<Vec<_>>().join("\n\n"));
    }

    fn call(&mut self, call: Call, entries: &mut Entries) {
        self.calls.insert(call.id.clone());
        entries.push(Entry::Called(call));
    }

    fn read_item(&mut self, item: &Value, subagents: &mut Subagents, entries: &mut Entries) {
        let id = string(first(item, &["call_id", "id"]));
        match string(&item["type"]) {
            "message" => match string(&item["role"]) {
                "user"
                    if let Some(notice) =
                        between(&text(&item["content"]), "<subagent_notification>", "</subagent_notification>") =>
                {
                    read_notification(notice, subagents, entries)
                }
                "assistant" => self.say(Speaker::Agent, &spoken(&item["content"], |_| true), Telling::Model, entries),
                "user" => self.say(Speaker::User, &spoken(&item["content"], is_typed), Telling::Model, entries),
                _ => {}
            },
            "reasoning" => self.think(&[&item["summary"], &item["content"]], Telling::Model, entries),
            "function_call" | "custom_tool_call" => {
                let (tool, arguments) = (string(&item["name"]), unpacked(first(item, &["arguments", "input"])));
                match tool {
                    "spawn_agent" => drop(self.spawns.insert(id.to_owned())),
                    "write_stdin" => drop(self.polls.insert(id.to_owned(), arguments["session_id"].to_string())),
                    _ => {}
                }
                self.call(tools::call(id, tool, &arguments), entries)
            }
            "local_shell_call" => self.call(tools::call(id, "shell", &item["action"]), entries),
            // A fork is given a result for the call that made it, which is its parent's.
            "function_call_output" if entries.parent.as_deref() == Some(id) => {}
            "function_call_output" | "custom_tool_call_output" => {
                self.read_output(id, &item["output"], subagents, entries)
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
            kind => entries.unknown_record(kind, item),
        }
    }

    fn read_output(&mut self, id: &str, output: &Value, subagents: &mut Subagents, entries: &mut Entries) {
        let (mut ending, whole) = (tools::ending(id, output), text(output));
        // Only the head is Codex's own. What follows is the command's.
        let head = whole.split_once("\nOutput:").map_or("", |(head, _)| head);
        let session = head.lines().find_map(|line| line.strip_prefix("Process running with session ID "));
        ending.failed |= head.starts_with("Script failed");
        if self.spawns.remove(id) {
            let spawned = unpacked(output);
            subagents.link(string(&spawned["agent_id"]), id);
            // It answers with JSON, or else with why it could not.
            (ending.has_subagent, ending.failed) = (spawned.is_object(), !spawned.is_object());
            ending.phase = if ending.failed { Phase::Only } else { Phase::Launch };
        } else if let Some(polled) = self.polls.remove(id) {
            if let Some(call) = ending.exit_code.and_then(|_| self.processes.remove(&polled)) {
                entries.push(Entry::Ended(Ending { phase: Phase::Late, ..tools::ending(&call, output) }));
            }
        } else if let Some(session) = session {
            self.processes.insert(session.to_owned(), id.to_owned());
            ending.phase = Phase::Launch;
        }
        entries.push(Entry::Ended(ending));
    }

    fn read_event(&mut self, event: &Value, subagents: &mut Subagents, entries: &mut Entries) {
        let id = string(first(event, &["call_id", "id"]));
        match string(&event["type"]) {
            "user_message" if is_typed(string(&event["message"])) => {
                self.say(Speaker::User, string(&event["message"]), Telling::Event, entries)
            }
            "user_message" => {}
            "agent_message" => self.say(Speaker::Agent, string(&event["message"]), Telling::Event, entries),
            "item_completed" => self.read_event(&event["item"], subagents, entries),
            "UserMessage" => self.say(Speaker::User, &spoken(&event["content"], is_typed), Telling::Item, entries),
            "AgentMessage" => self.say(Speaker::Agent, &spoken(&event["content"], |_| true), Telling::Item, entries),
            "Plan" => self.say(Speaker::Agent, string(&event["text"]), Telling::Item, entries),
            "agent_reasoning" | "agent_reasoning_raw_content" => self.think(&[&event["text"]], Telling::Event, entries),
            "Reasoning" => self.think(&[&event["summary_text"], &event["raw_content"]], Telling::Item, entries),
            "token_count" => {
                let tokens = |usage: &str| event["info"][usage]["total_tokens"].as_u64();
                self.total_tokens = tokens("total_token_usage").unwrap_or(self.total_tokens);
                if let Some(last) = tokens("last_token_usage").filter(|_| entries.parent.is_some()) {
                    self.inherited_tokens.get_or_insert(self.total_tokens.saturating_sub(last));
                }
            }
            "collab_agent_spawn_end" => subagents.link(string(&event["new_thread_id"]), id),
            "sub_agent_activity" | "SubAgentActivity" => {
                let thread = string(&event["agent_thread_id"]);
                match string(&event["kind"]) {
                    "started" => subagents.link(thread, string(first(event, &["id", "event_id"]))),
                    "completed" => end_subagent(subagents.call_of(thread), Ending::default(), entries),
                    _ => {}
                }
            }
            "task_complete" | "turn_complete" => {
                let error = &event["error"];
                let output = text(if error.is_null() { &event["last_agent_message"] } else { error });
                let ending = Ending { output, failed: !error.is_null(), ..Ending::default() };
                end_subagent(entries.parent.clone().as_deref(), ending, entries);
            }
            "error" | "stream_error" => entries.notice(string(&event["message"]), true),
            "turn_aborted" => {
                entries.notice("The turn was interrupted.", false);
                end_subagent(entries.parent.clone().as_deref(), Ending { stopped: true, ..Ending::default() }, entries);
            }
            "thread_rolled_back" | "undo_completed" => entries.notice("The user went back to an earlier turn.", false),
            "exec_command_begin" if !self.calls.contains(id) => {
                self.begun.insert(id.to_owned());
                self.call(tools::call(id, "shell", event), entries);
            }
            "exec_command_begin" => {}
            kind @ ("exec_command_end" | "CommandExecution" | "patch_apply_end" | "FileChange"
            | "mcp_tool_call_end" | "McpToolCall") => self.read_work(id, kind, event, entries),
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown_record(&format!("event_msg/{kind}"), event),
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
            // The call's own output is its result, unless that came while the work went on.
            return entries.push(Entry::Ended(Ending { phase: Phase::Late, ..work_ending(id, event) }));
        }
        entries.push(Entry::Ended(work_ending(id, event)));
    }
}

fn end_subagent(call: Option<&str>, ending: Ending, entries: &mut Entries) {
    if let Some(call) = call {
        entries.push(Entry::Ended(Ending { id: call.to_owned(), phase: Phase::Late, ..ending }));
    }
}

/// Codex tells a parent that its subagent has ended in the user's name.
fn read_notification(notice: &str, subagents: &Subagents, entries: &mut Entries) {
    let notice = unpacked(&notice.into());
    let (status, thread) = (&notice["status"], string(first(&notice, &["agent_id", "agent_path"])));
    let (output, failed) = (text(first(status, &["completed", "errored"])), status.get("errored").is_some());
    entries.notice(&format!("A subagent has ended.\n{output}"), false);
    let ending = Ending { output, failed, stopped: status.is_string(), ..Ending::default() };
    end_subagent(subagents.call_of(thread), ending, entries);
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
