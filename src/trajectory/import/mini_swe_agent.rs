//! mini-swe-agent: a conversation, bare or under `messages`. Version 1 writes its command in a fenced block;
//! version 2 lists the commands under `extra.actions`.

use std::collections::VecDeque;

use serde_json::Value;

use super::entry::{Ending, Entries, Entry, Fact};
use super::json::{first, items, string, task_in, text, thinking, unpacked};
use super::reader::{Format, Reader};
use super::tools;
use crate::run::{Speaker, StepKind};

pub const FORMAT: Format =
    Format { name: "mini-swe-agent", agent: "mini-swe-agent", fits, reader: || Box::<MiniSweAgent>::default() };

const FENCES: [&str; 2] = ["```mswea_bash_command", "```bash"];
const SUBMISSIONS: [&str; 2] = ["COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT"];

/// Any chat has roles and contents, so a bare one must show the agent's own prompt.
fn fits(record: &Value) -> bool {
    let is_prompt = |message: &Value| {
        let prompt = text(&message["content"]);
        let signs = FENCES.iter().chain(&SUBMISSIONS);
        message["role"].is_string() && message["type"].is_null() && signs.into_iter().any(|sign| prompt.contains(sign))
    };
    let messages = items(&record["messages"]);
    string(&record["trajectory_format"]).starts_with("mini-swe-agent")
        || (!messages.is_empty() && record["info"].is_object())
        || string(&record["content"]).starts_with("You are a helpful assistant that can interact")
        || messages.iter().take(2).chain([record]).any(is_prompt)
}

#[derive(Default)]
struct MiniSweAgent {
    has_task: bool,
    /// The calls that await their results, each with whether it submits.
    open: VecDeque<(String, bool)>,
    cost: f64,
    tokens: u64,
}

impl Reader for MiniSweAgent {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        let Some(messages) = record["messages"].as_array() else { return self.read_message(record, entries) };
        *self = Self::default();
        entries.push(Entry::Begin);
        let (info, config) = (&record["info"], &record["info"]["config"]);
        entries.text_fact(Fact::Instance, &record["instance_id"]);
        entries.text_fact(Fact::Model, &config["model"]["model_name"]);
        entries.text_fact(Fact::Folder, &config["environment"]["cwd"]);
        messages.iter().for_each(|message| self.read_message(message, entries));
        entries.fact(info["model_stats"]["instance_cost"].as_f64().map(Fact::Cost));
        entries.text_fact(Fact::Outcome, &info["exit_status"]);
        entries.text_fact(Fact::Submission, &info["submission"]);
    }
}

impl MiniSweAgent {
    fn read_message(&mut self, message: &Value, entries: &mut Entries) {
        let extra = &message["extra"];
        for time in [&extra["response"]["created"], &message["timestamp"], &extra["timestamp"]] {
            entries.set_time(time);
        }
        let content = text(first(message, &["content", "output"]));
        match string(first(message, &["role", "object", "type"])) {
            "system" | "developer" => {}
            "assistant" | "response" => self.read_reply(message, &content, entries),
            "user" if !std::mem::replace(&mut self.has_task, true) => entries.say(Speaker::User, task_in(&content)),
            "user" if extra["actions"].is_array() => self.read_reply(message, "", entries),
            role @ ("user" | "tool" | "function_call_output" | "exit") => {
                self.read_result(message, &content, role == "exit", entries)
            }
            other => entries.unknown(other),
        }
    }

    fn read_reply(&mut self, message: &Value, content: &str, entries: &mut Entries) {
        let extra = &message["extra"];
        self.cost += extra["cost"].as_f64().unwrap_or(0.0);
        let usage = if message["usage"].is_object() { &message["usage"] } else { &extra["response"]["usage"] };
        self.tokens = self.tokens.saturating_add(usage["total_tokens"].as_u64().unwrap_or(0));
        entries.fact(Some(Fact::Cost(self.cost)));
        entries.fact(Some(Fact::Tokens(self.tokens)));

        let listed =
            items(&extra["actions"]).iter().map(|action| (string(&action["tool_call_id"]), text(&action["command"])));
        let called = items(&message["tool_calls"]).iter();
        let called =
            called.map(|call| (string(&call["id"]), text(&unpacked(&call["function"]["arguments"])["command"])));
        let block = only_block(content);
        let commands: Vec<_> = match extra["actions"].is_array() {
            true => listed.collect(),
            false if message["tool_calls"].is_array() => called.collect(),
            false => block.iter().map(|(_, command)| ("", (*command).to_owned())).collect(),
        };
        let thought = block.filter(|_| !commands.is_empty()).map_or_else(|| content.to_owned(), |(thought, _)| thought);
        let own = Some(thinking(message)).filter(|thinking| !thinking.is_empty());
        entries.think(&own.unwrap_or_else(|| thinking(&extra["response"]["choices"][0]["message"])));
        entries.say(Speaker::Agent, thought.trim_start().trim_start_matches("THOUGHT:"));
        for (id, command) in commands {
            let submits = SUBMISSIONS.iter().any(|word| command.contains(word));
            self.open.push_back((id.to_owned(), submits));
            let mut call = tools::command(id, &command);
            call.label = submits.then(|| (StepKind::Command, "Submitted its changes".to_owned()));
            entries.push(Entry::Called(call));
        }
    }

    fn read_result(&mut self, message: &Value, content: &str, is_exit: bool, entries: &mut Entries) {
        let extra = &message["extra"];
        entries.text_fact(Fact::Outcome, &extra["exit_status"]);
        let Some((id, submits)) = self.open.pop_front() else {
            let is_user = matches!(string(&extra["interrupt_type"]), "UserNewTask" | "UserInterruption")
                || content.starts_with("The user added a new task");
            return if is_user { entries.say(Speaker::User, content) } else { entries.notice(content, true) };
        };
        let mut ending = tools::ending(&id, &Value::String(content.to_owned()));
        if let Some(output) = extra["raw_output"].as_str() {
            ending = Ending { output: output.to_owned(), exit_code: extra["returncode"].as_i64(), ..ending };
        }
        ending.refused = content.starts_with("Command not executed") || content.starts_with("Commands not executed");
        ending.failed = content.starts_with("The last command <command>")
            || !string(&extra["exception_info"]).is_empty()
            || (is_exit && !submits);
        if submits && ending.exit_code.is_none() {
            entries.fact(Some(Fact::Submission(content.to_owned())));
        }
        entries.push(Entry::Ended(ending));
    }
}

/// The text around a reply's block, and the command in it. With several blocks the agent runs none.
fn only_block(reply: &str) -> Option<(String, &str)> {
    let block = |fence: &str, text| {
        let text: &str = text;
        let opens = |(start, _): &(usize, &str)| {
            text[start + fence.len()..].trim_start_matches([' ', '\t', '\r']).starts_with('\n')
        };
        let (start, _) = text.match_indices(fence).find(opens)?;
        let (command, after) = text[start + fence.len()..].split_once("\n```")?;
        Some((&text[..start], command.trim(), after))
    };
    FENCES.iter().find_map(|fence| {
        let (before, command, after) = block(fence, reply)?;
        block(fence, after).is_none().then(|| (format!("{before}{after}"), command))
    })
}
