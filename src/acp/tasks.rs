//! Claude Code's own messages about its work, which its adapter passes on if asked to. ACP v1 has no words for them.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::Value;

use super::call_result::{CallResult, OUTPUT_LIMIT};
use super::json::{items, text_at};

pub const METHOD: &str = "_claude/sdkMessage";

pub enum Report<'a> {
    /// Whether the model has the turn, by a prompt or not.
    Running(bool),
    /// The model asked for these calls in one reply.
    Batch {
        reply: &'a str,
        calls: Vec<&'a str>,
    },
    /// A call has begun a task. Any command that takes a while is one.
    Started {
        task: &'a str,
        call: &'a str,
        is_background: bool,
    },
    Ended {
        task: &'a str,
        call: Option<&'a str>,
        message: &'a Value,
    },
    /// The outcome of a turn that it began by itself.
    OwnTurn {
        tokens: u64,
        error: Option<String>,
    },
}

/// How a task or a subagent ended.
#[derive(Clone, Debug, Default)]
pub struct TaskEnd {
    pub outcome: Outcome,
    pub result: CallResult,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Completed,
    Failed,
    Stopped,
}

pub fn read(message: &Value) -> Option<Report<'_>> {
    let (task, call) = (message["task_id"].as_str(), message["tool_use_id"].as_str());
    Some(match (message["type"].as_str()?, message["subtype"].as_str()) {
        ("system", Some("session_state_changed")) => Report::Running(message["state"] != "idle"),
        ("system", Some("task_started")) => {
            Report::Started { task: task?, call: call?, is_background: message["is_backgrounded"] == true }
        }
        ("system", Some("task_notification")) => Report::Ended { task: task?, call, message },
        ("assistant", _) => {
            let calls = items(&message["message"]["content"]).filter(|block| block["type"] == "tool_use");
            let calls = calls.filter_map(|block| block["id"].as_str()).collect();
            Report::Batch { reply: message["message"]["id"].as_str()?, calls }
        }
        ("result", _) => {
            let counts = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
            let tokens = counts.iter().filter_map(|name| message["usage"][name].as_u64()).fold(0, u64::saturating_add);
            let said = text_at(message, &["/errors/0", "/result", "/subtype"]).filter(|_| message["is_error"] == true);
            Report::OwnTurn { tokens, error: said.map(str::to_owned) }
        }
        _ => return None,
    })
}

impl TaskEnd {
    /// A command's output is in a file. A subagent's file is its whole transcript, and its summary is its answer.
    pub fn read(message: &Value, is_command: bool) -> Self {
        let summary = message["summary"].as_str().unwrap_or_default();
        let outcome = match message["status"].as_str() {
            Some("completed") => Outcome::Completed,
            Some("stopped" | "killed") => Outcome::Stopped,
            _ => Outcome::Failed,
        };
        // The model's own description comes first in the summary, and may hold these words too.
        let code = summary.rsplit_once("exit code ").and_then(|(_, code)| code.trim_end_matches(')').parse().ok());
        let output = message["output_file"].as_str().filter(|_| is_command).and_then(|file| end_of(Path::new(file)));
        let exit_code = code.filter(|_| is_command);
        Self { outcome, result: CallResult { output: output.unwrap_or_else(|| summary.to_owned()), exit_code } }
    }
}

fn end_of(path: &Path) -> Option<String> {
    // Opening a pipe would block.
    let size = path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let (mut file, mut bytes) = (std::fs::File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(size.saturating_sub(OUTPUT_LIMIT as u64))).ok()?;
    file.take(OUTPUT_LIMIT as u64).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
