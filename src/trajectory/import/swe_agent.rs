//! SWE-agent's `.traj`: one document, with the steps under `trajectory`.

use serde_json::{Value, json};

use super::entry::{Call, Entries, Entry, Fact};
use super::files::{Edit, Excerpt};
use super::json::{between, first, items, string, sum, task_in, text, thinking, unpacked};
use super::reader::{Format, Reader};
use super::tools;
use crate::run::{ActionKind, Speaker, StepKind};

pub const FORMAT: Format = Format { name: "swe-agent", agent: "swe-agent", fits, reader: || Box::new(SweAgent) };

fn fits(record: &Value) -> bool {
    let has_steps = record["trajectory"].as_array().is_some_and(|steps| match steps.first() {
        Some(step) => step.get("action").is_some() && step.get("args").is_none(),
        None => record["history"].is_array(),
    });
    // Demonstrations may hold only the conversation, and retries hold a document for each attempt.
    let is_action = |message: &Value| message["role"] == "assistant" && message["action"].is_string();
    has_steps || items(&record["history"]).iter().any(is_action) || items(&record["attempts"]).iter().any(fits)
}

struct SweAgent;

impl Reader for SweAgent {
    fn read(&mut self, record: &Value, entries: &mut Entries) {
        match items(&record["attempts"]) {
            _ if !fits(record) => entries.unknown(""),
            [] => read_run(record, entries),
            attempts => attempts.iter().for_each(|attempt| read_run(attempt, entries)),
        }
    }
}

fn read_run(record: &Value, entries: &mut Entries) {
    entries.push(Entry::Begin);
    let (info, config) = (&record["info"], unpacked(&record["replay_config"]));
    let history: Vec<_> = items(&record["history"]).iter().filter(|message| message["is_demo"] != true).collect();
    let prompt = history.iter().find(|message| message["role"] == "user").map(|message| text(&message["content"]));
    let prompt = prompt.unwrap_or_default();
    entries.say(Speaker::User, config["problem_statement"]["text"].as_str().unwrap_or(task_in(&prompt)));
    entries.text_fact(Fact::Instance, &config["problem_statement"]["id"]);
    entries.text_fact(Fact::Model, &config["agent"]["model"]["name"]);

    let spoken = history.iter().enumerate().filter(|(_, message)| message["action"].is_string());
    let spoken = spoken.map(|(index, message)| {
        let observation = history.get(index + 1).map(|next| &next["content"]);
        json!({"thought": message["thought"], "action": message["action"], "observation": observation,
               "thinking_blocks": message["thinking_blocks"]})
    });
    let rebuilt: Vec<_> = spoken.filter(|_| !record["trajectory"].is_array()).collect();
    let mut open_file = String::new();
    for step in items(&record["trajectory"]).iter().chain(&rebuilt) {
        read_step(step, &mut open_file, entries);
    }

    let stats = &info["model_stats"];
    entries.fact(first(stats, &["instance_cost", "total_cost"]).as_f64().map(Fact::Cost));
    entries.fact(sum(stats, &["tokens_sent", "tokens_received"]).map(Fact::Tokens));
    entries.text_fact(Fact::Outcome, &info["exit_status"]);
    entries.text_fact(Fact::Submission, &info["submission"]);
}

fn read_step(step: &Value, open_file: &mut String, entries: &mut Entries) {
    entries.text_fact(Fact::Folder, &unpacked(&step["state"])["working_dir"]);
    entries.think(&thinking(step));
    entries.say(Speaker::Agent, string(&step["thought"]));
    let observation = text(&step["observation"]).replace("\r\n", "\n");
    let action = string(&step["action"]).trim();
    if action.is_empty() {
        return entries.notice(&observation, false);
    }
    let mut call = read_action(action, open_file);
    call.action.command = Some(action.to_owned());
    let mut ending = tools::ending("", &Value::String(observation));
    ending.milliseconds = step["execution_time"].as_f64().map(|seconds| (seconds * 1000.0) as u64);
    if call.action.kind == ActionKind::Edit {
        let is_missing =
            ending.output.starts_with("Your edit was not applied") || ending.output.starts_with("No file open");
        ending.failed |= is_missing || (ending.output.starts_with("File ") && ending.output.contains("already exists"));
    }
    if let Some(path) = between(&ending.output, "[File: ", " (").filter(|_| call.action.kind != ActionKind::Command) {
        path.clone_into(open_file);
        ending.seen.extend(Excerpt::of_listing(&ending.output, ':').map(|excerpt| Edit::Saw(excerpt).of(path)));
    }
    entries.push(Entry::Called(call));
    entries.push(Entry::Ended(ending));
}

/// SWE-agent's tools are typed as commands. Any other command goes to the shell.
fn read_action(action: &str, open_file: &str) -> Call {
    let (line, body) = action.split_once('\n').unwrap_or((action, ""));
    let body = body.rsplit_once("end_of_edit").map(|(body, _)| body);
    let words = shlex::split(if body.is_some() { line } else { action }).unwrap_or_default();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let tool = |name, arguments: Value| tools::call("", name, &arguments);
    match words[..] {
        ["open", path, ..] => tool("read", json!({"path": path})),
        ["goto" | "scroll_up" | "scroll_down", ..] => tool("read", json!({"path": open_file})),
        ["create", path] => tool("create", json!({"path": path, "content": "\n"})),
        ["find_file" | "search_dir", pattern, ref rest @ ..] => {
            tool("grep", json!({"pattern": pattern, "path": rest.first()}))
        }
        ["search_file", pattern, ref rest @ ..] => {
            tool("grep", json!({"pattern": pattern, "path": rest.first().unwrap_or(&open_file)}))
        }
        ["edit", range] if body.is_some() => {
            let lines =
                range.split_once(':').and_then(|(first, last)| first.parse::<u32>().ok().zip(last.parse::<u32>().ok()));
            let edit = lines.map(|(first, last)| Edit::Lines {
                first: first as usize,
                count: (last as usize + 1).saturating_sub(first as usize),
                new: body.unwrap_or_default().to_owned(),
            });
            Call {
                changes: edit.map(|edit| edit.of(open_file)).into_iter().collect(),
                ..tool("edit", json!({"path": open_file}))
            }
        }
        ["edit", old, new, ref rest @ ..] => {
            let everywhere = rest.first().is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
            tool("edit", json!({"path": open_file, "old_str": old, "new_str": new, "replace_all": everywhere}))
        }
        ["insert", new, ref rest @ ..] => {
            let line = rest.first().and_then(|line| line.parse::<u64>().ok());
            tool("insert", json!({"command": "insert", "path": open_file, "new_str": new, "insert_line": line}))
        }
        ["edit", ..] => tool("edit", json!({"path": open_file})),
        ["str_replace_editor", command, path, ref flags @ ..] => {
            let after =
                |flag, offset: usize| flags.iter().position(|word| *word == flag).and_then(|at| flags.get(at + offset));
            let number = |flag, offset| after(flag, offset).and_then(|word| word.parse::<u64>().ok());
            let arguments = json!({
                "command": command,
                "path": path,
                "file_text": after("--file_text", 1),
                "old_str": after("--old_str", 1),
                "new_str": after("--new_str", 1),
                "insert_line": number("--insert_line", 1),
                "view_range": [number("--view_range", 1), number("--view_range", 2)],
            });
            tool("str_replace_editor", arguments)
        }
        ["submit", ..] => {
            Call { label: Some((StepKind::Other, "Submitted its changes".to_owned())), ..tool("submit", Value::Null) }
        }
        _ => tools::command("", action),
    }
}
