//! Claude Code: a session's log, or what `--output-format stream-json` prints.

mod background;
mod results;
mod subagents;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::entry::{Call, Entries, Entry, Fact, Phase};
use super::json::{between, calls_within, first, is_session_id, string, sum, text};
use super::reader::{Format, Reader, SubagentLog};
use super::tools;
use crate::run::Speaker;
use crate::text::is_among;
use background::{Background, Report};
use subagents::{Finder, Start, Subagents};

pub const FORMAT: Format = Format { name: "claude-code", agent: "claude", fits, reader: || Box::<Claude>::default() };

const BOOKKEEPING: &str = "summary file-history-snapshot permission-mode mode attachment progress queue-operation \
    agent-name agent-color agent-setting custom-title ai-title last-prompt tag pr-link frame-link relocated \
    worktree-state bridge-session stream_event rate_limit_event tool_progress tool_use_summary tools-used atis-latch \
    api-request api-request-blob api-request-shape";
/// Text that the program sends in the user's name.
const INJECTED: &str = "<system-reminder> <local-command-stdout> <local-command-stderr> <local-command-caveat> \
    <bash-stdout> <bash-stderr> <ide_opened_file> <ide_selection>";

fn fits(record: &Value) -> bool {
    match string(&record["type"]) {
        "user" | "assistant" => record["message"].is_object(),
        "file-history-snapshot" => true,
        "summary" => record["leafUuid"].is_string(),
        kind => {
            (kind == "system" || is_among(kind, BOOKKEEPING)) && first(record, &["sessionId", "session_id"]).is_string()
        }
    }
}

/// A subagent's records may be in its own log and again in its parent's, and a resumed session may write earlier
/// records again. So one reader reads all the files, and remembers what it has met.
#[derive(Default)]
struct Claude {
    session: String,
    calls: HashMap<String, KnownCall>,
    texts: HashSet<blake3::Hash>,
    /// Each block of a reply is a record of its own, and repeats the reply's usage so far.
    replies: HashMap<String, u64>,
    tokens: u64,
    cost: f64,
    has_conversation: bool,
    /// The subagent whose log this is, if it is imported by itself.
    own_subagent: Option<String>,
    subagents: Subagents,
    background: Background,
    finder: Finder,
    has_looked: bool,
}

struct KnownCall {
    tool: String,
    /// Kept only for the tools whose results need it.
    input: Value,
    is_main: bool,
    has_ended: bool,
}

impl Reader for Claude {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        let session = string(first(record, &["sessionId", "session_id"]));
        let is_root = record.get("parentUuid").is_some_and(Value::is_null) && record["logicalParentUuid"].is_null();
        let is_sidechain = record["isSidechain"] == true;
        let is_inner = is_sidechain && self.has_conversation && self.own_subagent.is_none();
        if (is_root || record["subtype"] == "init") && is_session_id(session) && session != self.session && !is_inner {
            *self = Self { session: session.to_owned(), finder: std::mem::take(&mut self.finder), ..Self::default() };
            entries.push(Entry::Begin);
        }
        let subagent = is_sidechain.then(|| self.subagents.author_of(record));
        if record["message"].is_object() && !std::mem::replace(&mut self.has_conversation, true) {
            self.own_subagent.clone_from(&subagent);
            entries.fact(is_sidechain.then_some(Fact::Delegated));
        }
        match subagent.filter(|subagent| self.has_conversation && self.own_subagent.as_ref() != Some(subagent)) {
            Some(subagent) => self.read_subagent(&subagent, record, entries),
            None => {
                entries.parent = record["parent_tool_use_id"].as_str().map(str::to_owned);
                self.read_record(record, entries);
            }
        }
    }

    fn find_subagents(&mut self, main: &Path, may_have_grown: bool) -> Vec<SubagentLog> {
        let is_ready = self.has_conversation && self.own_subagent.is_none();
        let is_due = is_ready && (!std::mem::replace(&mut self.has_looked, true) || may_have_grown);
        if is_due { self.finder.find(main, &self.session) } else { Vec::new() }
    }

    fn can_place(&mut self, subagent: &str, first_record: &Value) -> bool {
        match self.finder.start_of(subagent) {
            _ if self.subagents.call_of(subagent).is_some() => {}
            Some(Start::Workflow(workflow)) => return self.subagents.call_of(workflow).is_some(),
            Some(Start::Call(call)) if self.calls.contains_key(call) => self.subagents.link(subagent, call),
            Some(Start::Call(_)) => {}
            None => self.subagents.link_by_prompt(subagent, first_record),
        }
        self.subagents.call_of(subagent).is_some()
    }

    fn read_subagent(&mut self, subagent: &str, record: &Value, entries: &mut Entries) {
        if self.can_place(subagent, record)
            && self.subagents.call_of(subagent).is_none()
            && let Some(Start::Workflow(workflow)) = self.finder.start_of(subagent)
        {
            let prompt = text(&record["message"]["content"]);
            entries.parent = self.subagents.call_of(workflow).map(str::to_owned);
            entries.set_time(&record["timestamp"]);
            self.subagents.link(subagent, subagent);
            self.is_new(subagent, &prompt);
            entries.push(Entry::Subagent { id: subagent.to_owned(), prompt });
        }
        entries.parent = Some(self.subagents.call_of(subagent).unwrap_or(subagent).to_owned());
        self.read_record(record, entries);
    }
}

impl Claude {
    fn read_record(&mut self, record: &Value, entries: &mut Entries) {
        entries.set_time(&record["timestamp"]);
        entries.text_fact(Fact::Folder, &record["cwd"]);
        let content = &record["message"]["content"];
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let attachment = &record["attachment"];
        match string(&record["type"]) {
            "user" => blocks.iter().for_each(|block| self.read_user(record, block, entries)),
            "assistant" => {
                self.count(record, entries);
                blocks.iter().for_each(|block| self.read_assistant(record, block, entries));
            }
            "system" => match string(&record["subtype"]) {
                "compact_boundary" => entries.notice("The conversation was compacted.", false),
                "error" | "api_error" => entries.notice(&text(&record["error"]), true),
                "task_notification" => self.read_report(&Report::in_fields(record), true, entries),
                _ => {}
            },
            "result" => {
                entries.fact(first(record, &["total_cost_usd", "cost_usd"]).as_f64().map(Fact::Cost));
                entries.fact(record["duration_ms"].as_u64().map(Fact::Milliseconds));
                entries.text_fact(Fact::Outcome, &record["subtype"]);
            }
            "cost-state" => entries.fact(record["totalCostUSD"].as_f64().map(Fact::Cost)),
            "progress" => self.read_progress(record, entries),
            // What arrives while the agent works is filed as an attachment.
            "attachment" if attachment["type"] == "queued_command" => {
                self.read_user(record, &Value::String(text(&attachment["prompt"])), entries)
            }
            "attachment" if attachment["type"] == "task_status" => {
                self.read_report(&Report::in_fields(attachment), false, entries)
            }
            // This is when the work ended. The agent hears of it later, or never.
            "queue-operation" if string(&record["content"]).starts_with("<task-notification>") => {
                let reports = Report::in_message(string(&record["content"]));
                reports.iter().for_each(|report| self.read_report(report, false, entries));
            }
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown_record(kind, record),
        }
    }

    /// It may wrap a record of a subagent's.
    fn read_progress(&mut self, record: &Value, entries: &mut Entries) {
        let data = &record["data"];
        match record["parentToolUseID"].as_str().filter(|_| data["message"]["type"].is_string()) {
            Some(call) => {
                if let Some(subagent) = data["agentId"].as_str() {
                    self.subagents.link(subagent, call);
                }
                entries.parent = Some(call.to_owned());
                self.read_record(&data["message"], entries);
            }
            None if calls_within(data) > 0 => {
                entries.unknown_record(&format!("progress/{}", string(&data["type"])), data)
            }
            None => {}
        }
    }

    fn read_report(&self, report: &Report, was_delivered: bool, entries: &mut Entries) {
        if let Some(ending) = self.background.ending(report) {
            entries.push(Entry::Ended(ending));
        }
        if was_delivered {
            entries.notice(&report.words(), false);
        }
    }

    /// Whether these words have not been met yet under this id. Without an id, there is no telling.
    fn is_new(&mut self, id: &str, words: &str) -> bool {
        id.is_empty() || self.texts.insert(blake3::hash(format!("{id} {}", words.trim()).as_bytes()))
    }

    fn count(&mut self, record: &Value, entries: &mut Entries) {
        const TOKENS: [&str; 4] =
            ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
        let message = &record["message"];
        if message["model"] != "<synthetic>" {
            entries.text_fact(Fact::Model, &message["model"]);
        }
        let mut added = sum(&message["usage"], &TOKENS).unwrap_or(0);
        if let Some(id) = message["id"].as_str() {
            let counted = self.replies.entry(id.to_owned()).or_default();
            added = added.saturating_sub(*counted);
            *counted += added;
        }
        self.tokens = self.tokens.saturating_add(added);
        entries.fact(Some(Fact::Tokens(self.tokens)));
        if let Some(cost) = record["costUSD"].as_f64() {
            self.cost += cost;
            entries.fact(Some(Fact::Cost(self.cost)));
        }
    }

    fn read_assistant(&mut self, record: &Value, block: &Value, entries: &mut Entries) {
        let reply = string(&record["message"]["id"]);
        match block["type"].as_str().unwrap_or("text") {
            "text" if !self.is_new(reply, &text(block)) => {}
            "text" if record["isApiErrorMessage"] == true => entries.notice(&text(block), true),
            "text" => entries.say(Speaker::Agent, &text(block)),
            "thinking" if self.is_new(reply, &format!("thinking: {}", block["thinking"])) => {
                entries.think(string(&block["thinking"]))
            }
            "tool_use" | "server_tool_use" | "mcp_tool_use" => self.read_call(reply, block, entries),
            "thinking" | "redacted_thinking" | "fallback" => {}
            kind if kind.ends_with("_tool_result") => self.read_result(record, block, entries),
            kind => entries.unknown_record(&format!("assistant/{kind}"), block),
        }
    }

    fn read_call(&mut self, reply: &str, block: &Value, entries: &mut Entries) {
        let (id, tool, input) = (string(&block["id"]), string(&block["name"]), &block["input"]);
        if !id.is_empty() && self.calls.contains_key(id) {
            return;
        }
        if is_among(tool, "Agent Task") {
            self.subagents.note_call(id, input);
            // The call's step shows the prompt, so the subagent's first message is not needed.
            self.is_new(id, string(&input["prompt"]));
        }
        let kept = if is_among(tool, "TaskStop KillShell KillBash") { input.clone() } else { Value::Null };
        let known =
            KnownCall { tool: tool.to_owned(), input: kept, is_main: entries.parent.is_none(), has_ended: false };
        self.calls.insert(id.to_owned(), known);
        entries.push(Entry::Called(Call { reply: reply.to_owned(), ..tools::call(id, tool, input) }));
    }

    fn read_result(&mut self, record: &Value, block: &Value, entries: &mut Entries) {
        let details = first(record, &["toolUseResult", "tool_use_result"]);
        let mut ending = results::ending(block, details);
        let Some(call) = self.calls.get_mut(&ending.id).filter(|_| !ending.id.is_empty()) else {
            return entries.push(Entry::Ended(ending));
        };
        // A fork's log begins with stand-ins for the results that its parent still awaits.
        if (call.is_main && entries.parent.is_some()) || std::mem::replace(&mut call.has_ended, true) {
            return;
        }
        if ending.failed {
            self.subagents.forget(&ending.id);
            return entries.push(Entry::Ended(ending));
        }
        if let Some(subagent) = first(details, &["agentId", "runId"]).as_str()
            && is_among(&call.tool, "Agent Task Skill Workflow")
        {
            self.subagents.link(subagent, &ending.id);
        }
        ending.has_subagent = is_among(&call.tool, "Agent Task") && details["totalToolUseCount"] != 0;
        if self.background.note_launch(&call.tool, details, &ending) {
            ending.phase = Phase::Launch;
        }
        let other = self.background.told_by(&call.tool, &call.input, details);
        [ending].into_iter().chain(other).for_each(|ending| entries.push(Entry::Ended(ending)));
    }

    fn read_user(&mut self, record: &Value, block: &Value, entries: &mut Entries) {
        if block["type"] == "tool_result" {
            return self.read_result(record, block, entries);
        }
        let words = if block["type"] == "image" { String::new() } else { text(block) };
        let origin = record["attachment"].get("origin").unwrap_or(&record["origin"]);
        let is_injected = INJECTED.split_whitespace().any(|tag| words.trim_start().starts_with(tag));
        let is_report = origin["kind"] == "task-notification"
            || (origin["kind"] != "human" && words.trim_start().starts_with("<task-notification>"))
            || (words.starts_with("<system-reminder>") && words.contains("\n<task-notification>\n"));
        let is_hidden = is_injected || record["isMeta"] == true || record["isCompactSummary"] == true;
        if words.trim().is_empty() || (is_hidden && !is_report) || !self.is_new(string(&record["uuid"]), &words) {
            return;
        }
        let command = between(&words, "<command-name>", "</command-name>");
        let arguments = between(&words, "<command-args>", "</command-args>").unwrap_or_default();
        match command {
            _ if is_report => match &Report::in_message(&words)[..] {
                [] => entries.notice(&words, false),
                reports => reports.iter().for_each(|report| self.read_report(report, true, entries)),
            },
            _ if words.starts_with("[Request interrupted") => entries.notice(&words, false),
            _ if let Some(parent) = entries.parent.clone() => {
                if self.is_new(&parent, &words) {
                    entries.say(Speaker::User, &words);
                }
            }
            Some(command) if arguments.is_empty() || is_among(command, "/model /effort") => {
                entries.notice(&format!("The user ran {command} {arguments}"), false)
            }
            _ => entries.say(Speaker::User, &command.map_or(words.clone(), |command| format!("{command} {arguments}"))),
        }
    }
}
