//! What `codex exec --json` prints. It holds no prompt, no times and no file contents.

use std::collections::HashSet;

use serde_json::Value;

use super::entry::{Ending, Entries, Entry, Fact};
use super::json::{first, items, string, sum, text, unpacked};
use super::reader::{Format, Reader};
use super::{codex, tools};
use crate::run::Speaker;
use crate::text::is_among;

pub const FORMAT: Format = Format { name: "codex-exec", agent: "codex", fits, reader: || Box::<CodexExec>::default() };

fn fits(record: &Value) -> bool {
    is_among(string(&record["type"]), "thread.started session.created turn.started item.started item.completed")
}

#[derive(Default)]
struct CodexExec {
    thread: String,
    begun: HashSet<String>,
    tokens: u64,
    /// A failed turn repeats the error before it.
    last_error: String,
}

impl Reader for CodexExec {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        match string(&record["type"]) {
            "thread.started" | "session.created" => {
                let thread = string(first(record, &["thread_id", "session_id"]));
                if !self.thread.is_empty() && thread != self.thread {
                    *self = Self::default();
                    entries.push(Entry::Begin);
                }
                thread.clone_into(&mut self.thread);
            }
            "turn.started" => self.begun.clear(),
            "turn.completed" => {
                let tokens = sum(&record["usage"], &["input_tokens", "output_tokens"]).unwrap_or(0);
                self.tokens = self.tokens.saturating_add(tokens);
                entries.fact(Some(Fact::Tokens(self.tokens)));
                entries.fact(Some(Fact::Outcome("completed".to_owned())));
            }
            "turn.failed" => {
                self.read_error(&record["error"]["message"], entries);
                entries.fact(Some(Fact::Outcome("failed".to_owned())));
            }
            "error" => self.read_error(&record["message"], entries),
            "item.started" | "item.updated" => self.read_item(&record["item"], false, entries),
            "item.completed" => self.read_item(&record["item"], true, entries),
            kind => entries.unknown(kind),
        }
    }
}

impl CodexExec {
    fn read_error(&mut self, message: &Value, entries: &mut Entries) {
        let error = unpacked(message)["error"]["message"].as_str().map_or_else(|| text(message), str::to_owned);
        if error != self.last_error {
            entries.notice(&error, true);
            self.last_error = error;
        }
    }

    fn read_item(&mut self, item: &Value, has_ended: bool, entries: &mut Entries) {
        let (id, kind) = (string(&item["id"]), string(first(item, &["type", "item_type"])));
        let mut call = match kind {
            "command_execution" => tools::call(id, "shell", item),
            "mcp_tool_call" | "collab_tool_call" => {
                tools::call(id, string(&item["tool"]), item.get("arguments").unwrap_or(item))
            }
            // The rest say what they are about only once they have ended.
            _ if !has_ended && kind != "todo_list" => return,
            "file_change" => tools::call(id, "apply_patch", &Value::Null),
            "web_search" => tools::call(id, kind, item),
            "todo_list" => return entries.fact(tools::call(id, kind, item).plan.map(Fact::Plan)),
            "agent_message" | "assistant_message" => return entries.say(Speaker::Agent, string(&item["text"])),
            "error" => return self.read_error(&item["message"], entries),
            "reasoning" => return entries.think(string(&item["text"])),
            _ => return entries.unknown(&format!("item/{kind}")),
        };
        call.action.paths.extend(items(&item["changes"]).iter().map(|change| text(&change["path"])));
        if self.begun.insert(id.to_owned()) {
            entries.push(Entry::Called(call));
        }
        if has_ended {
            self.begun.remove(id);
            let has_subagent = item["tool"] == "spawn_agent" && item["status"] == "completed";
            entries.push(Entry::Ended(Ending { has_subagent, ..codex::work_ending(id, item) }));
        }
    }
}
