//! Claude Code: a session's log, or what `--output-format stream-json` prints.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use super::entry::{Entries, Entry, Fact};
use super::files::{Change, Edit, Excerpt};
use super::json::{between, first, is_among, is_session_id, items, string, sum, text};
use super::{Format, Reader, tools};
use crate::run::Speaker;

pub const FORMAT: Format = Format { name: "claude-code", agent: "claude", fits, reader: || Box::<Claude>::default() };

const BOOKKEEPING: &str = "summary file-history-snapshot permission-mode mode attachment progress queue-operation \
    agent-name agent-color agent-setting custom-title ai-title last-prompt tag pr-link frame-link relocated \
    worktree-state bridge-session stream_event rate_limit_event";
/// Text that the program sends in the user's name.
const INJECTED: &str = "<system-reminder> <local-command-stdout> <local-command-stderr> <local-command-caveat> \
    <bash-stdout> <bash-stderr> <task-notification> <ide_opened_file> <ide_selection>";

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

#[derive(Default)]
struct Claude {
    session: String,
    /// A resumed session may write earlier records again.
    calls: HashSet<String>,
    has_task: bool,
    /// Each block of a reply is a record of its own, and repeats the reply's usage so far.
    reply: (String, u64),
    earlier_tokens: u64,
    cost: f64,
}

impl Reader for Claude {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        let session = string(first(record, &["sessionId", "session_id"]));
        let is_root = record.get("parentUuid").is_some_and(Value::is_null) && record["logicalParentUuid"].is_null();
        if (is_root || record["subtype"] == "init") && is_session_id(session) && session != self.session {
            *self = Self { session: session.to_owned(), ..Self::default() };
            entries.push(Entry::Begin);
        }
        entries.set_time(&record["timestamp"]);
        entries.text_fact(Fact::Folder, &record["cwd"]);
        let content = &record["message"]["content"];
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        match string(&record["type"]) {
            "user" => blocks.iter().for_each(|block| self.read_user(record, block, entries)),
            "assistant" => {
                self.count(record, entries);
                blocks.iter().for_each(|block| self.read_assistant(record, block, entries));
            }
            "system" => match string(&record["subtype"]) {
                "compact_boundary" => entries.notice("The conversation was compacted.", false),
                "error" | "api_error" => entries.notice(&text(&record["error"]), true),
                _ => {}
            },
            "result" => {
                entries.fact(first(record, &["total_cost_usd", "cost_usd"]).as_f64().map(Fact::Cost));
                entries.fact(record["duration_ms"].as_u64().map(Fact::Milliseconds));
                entries.text_fact(Fact::Outcome, &record["subtype"]);
            }
            // What the user types while the agent works is filed as an attachment.
            "attachment" if record["attachment"]["type"] == "queued_command" => {
                self.read_user(record, &Value::String(text(&record["attachment"]["prompt"])), entries)
            }
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown(kind),
        }
    }
}

impl Claude {
    fn count(&mut self, record: &Value, entries: &mut Entries) {
        const TOKENS: [&str; 4] =
            ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
        let message = &record["message"];
        if message["model"] != "<synthetic>" {
            entries.text_fact(Fact::Model, &message["model"]);
        }
        if message["id"] != self.reply.0 {
            self.earlier_tokens = self.earlier_tokens.saturating_add(self.reply.1);
        }
        self.reply = (string(&message["id"]).to_owned(), sum(&message["usage"], &TOKENS).unwrap_or(0));
        entries.fact(Some(Fact::Tokens(self.earlier_tokens.saturating_add(self.reply.1))));
        if let Some(cost) = record["costUSD"].as_f64() {
            self.cost += cost;
            entries.fact(Some(Fact::Cost(self.cost)));
        }
    }

    fn read_assistant(&mut self, record: &Value, block: &Value, entries: &mut Entries) {
        match block["type"].as_str().unwrap_or("text") {
            "text" if record["isApiErrorMessage"] == true => entries.notice(&text(block), true),
            "text" => entries.say(Speaker::Agent, &text(block)),
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                let id = string(&block["id"]);
                if id.is_empty() || self.calls.insert(id.to_owned()) {
                    entries.push(Entry::Called(tools::call(id, string(&block["name"]), &block["input"])));
                }
            }
            "thinking" | "redacted_thinking" | "fallback" => {}
            kind if kind.ends_with("_tool_result") => read_result(record, block, entries),
            kind => entries.unknown(&format!("assistant/{kind}")),
        }
    }

    fn read_user(&mut self, record: &Value, block: &Value, entries: &mut Entries) {
        if block["type"] == "tool_result" {
            return read_result(record, block, entries);
        }
        let words = if block["type"] == "image" { String::new() } else { text(block) };
        let is_injected = INJECTED.split_whitespace().any(|tag| words.trim_start().starts_with(tag));
        if is_injected || record["isMeta"] == true || record["isCompactSummary"] == true || words.trim().is_empty() {
            return;
        }
        let command = between(&words, "<command-name>", "</command-name>");
        let arguments = between(&words, "<command-args>", "</command-args>").unwrap_or_default();
        let is_subagent = record["isSidechain"] == true || record["parent_tool_use_id"].is_string();
        match command {
            Some(command) if arguments.is_empty() || command == "/model" => {
                entries.notice(&format!("The user ran {command} {arguments}"), false)
            }
            _ if (is_subagent && self.has_task) || words.starts_with("[Request interrupted") => {
                entries.notice(&words, false)
            }
            _ => {
                self.has_task = true;
                entries.say(Speaker::User, &command.map_or(words.clone(), |command| format!("{command} {arguments}")));
            }
        }
    }
}

fn read_result(record: &Value, block: &Value, entries: &mut Entries) {
    let mut ending = tools::ending(string(&block["tool_use_id"]), &block["content"]);
    let details = first(record, &["toolUseResult", "tool_use_result"]);
    // The flag is the last word: a command may print anything.
    ending.failed = block["is_error"] == true || details["interrupted"] == true;
    ending.exit_code = ending.exit_code.filter(|_| ending.failed);
    ending.changes = changes(details);
    let file = &details["file"];
    if let Some((content, first_line)) = file["content"].as_str().zip(file["startLine"].as_u64()) {
        let is_whole = first_line <= 1 && file["numLines"] == file["totalLines"];
        let text = if is_whole { content.to_owned() } else { format!("{content}\n") };
        let excerpt = Excerpt { first_line: (first_line as u32).max(1) as usize, text, is_whole };
        ending.seen.push(Edit::Saw(excerpt).of(string(&file["filePath"])));
    }
    entries.push(Entry::Ended(ending));
}

/// What an edit did, from the file as it was or else from the hunks. Without either, the call's arguments must do.
fn changes(details: &Value) -> Vec<Change> {
    let path = string(&details["filePath"]);
    let edit = match details["oldString"].as_str() {
        Some(old) => Some(Edit::Replace {
            old: old.to_owned(),
            new: string(&details["newString"]).to_owned(),
            everywhere: details["replaceAll"] == true,
        }),
        None => details["content"].as_str().map(|content| Edit::Write(content.to_owned())),
    };
    if let Some((original, edit)) = details["originalFile"].as_str().filter(|text| !text.is_empty()).zip(edit) {
        return vec![Edit::saw_whole(original).of(path), edit.of(path)];
    }
    let mut hunks = String::new();
    for hunk in items(&details["structuredPatch"]) {
        let [old, old_count, new, new_count] = ["oldStart", "oldLines", "newStart", "newLines"].map(|key| &hunk[key]);
        let _ = writeln!(hunks, "@@ -{old},{old_count} +{new},{new_count} @@");
        hunks.extend(items(&hunk["lines"]).iter().flat_map(|line| [string(line), "\n"]));
    }
    (!hunks.is_empty()).then(|| Edit::Hunks(hunks).of(path)).into_iter().collect()
}
