//! Commands and subagents that go on after their call has returned, and the several ways in which their end is told.

use std::collections::HashMap;

use serde_json::Value;

use super::super::entry::{Ending, Phase};
use super::super::json::{between, first, string, text};
use crate::text::is_among;

/// What a log says of one piece of background work.
#[derive(Default)]
pub struct Report {
    task: String,
    call: String,
    status: String,
    exit_code: Option<i64>,
    summary: String,
    result: String,
}

impl Report {
    /// One message may hold several.
    pub fn in_message(words: &str) -> Vec<Self> {
        let report = |notice: &str| {
            // A result is free text, which may hold any tag.
            let (head, rest) = notice.split_once("<result>").or(notice.split_once("<event>")).unwrap_or((notice, ""));
            let tag = |name| between(head, &format!("<{name}>"), &format!("</{name}>")).unwrap_or_default();
            let result = rest.rsplit_once("</result>").or(rest.rsplit_once("</event>")).map_or("", |(inner, _)| inner);
            Self {
                task: tag("task-id").to_owned(),
                call: tag("tool-use-id").to_owned(),
                status: tag("status").to_owned(),
                exit_code: None,
                summary: unescaped(tag("summary")),
                result: unescaped(result),
            }
        };
        words.split("<task-notification>").skip(1).map(report).collect()
    }

    /// From `stream-json`, an attachment, or the result of a tool that looks at the work.
    pub fn in_fields(fields: &Value) -> Self {
        let field = |keys| text(first(fields, keys));
        Self {
            task: field(&["task_id", "taskId", "shellId"]),
            call: field(&["tool_use_id"]),
            status: field(&["status"]),
            exit_code: fields["exitCode"].as_i64(),
            summary: field(&["summary"]),
            result: field(&["output", "stdout"]),
        }
    }

    pub fn words(&self) -> String {
        let summary = if self.summary.is_empty() { "Its background work reported back." } else { &self.summary };
        if self.status.is_empty() { format!("{summary}\n{}", self.result) } else { summary.to_owned() }
    }
}

fn unescaped(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

#[derive(Default)]
pub struct Background {
    /// The call that launched each task.
    calls: HashMap<String, String>,
}

impl Background {
    /// Whether this result only says that the work has begun.
    pub fn note_launch(&mut self, tool: &str, details: &Value, ending: &Ending) -> bool {
        let word_after = |opening: &str, label: &str| {
            let rest = ending.output.strip_prefix(opening)?.split_once(label)?.1;
            rest.split(|character: char| !character.is_ascii_alphanumeric()).next()
        };
        let task = match tool {
            // The logs of subagents leave the details out.
            "Bash" | "PowerShell" if !details.is_object() => word_after("Command running in background", "ID: "),
            "Agent" | "Task" if !details.is_object() => word_after("Async agent launched", "agentId: "),
            "Monitor" if !details.is_object() => word_after("Monitor started", "task "),
            "Monitor" | "Workflow" => details["taskId"].as_str(),
            _ if details["status"] == "async_launched" => details["agentId"].as_str(),
            _ => details["backgroundTaskId"].as_str(),
        };
        task.map(|task| self.calls.insert(task.to_owned(), ending.id.clone())).is_some()
    }

    /// The end of other work that this tool's result tells of.
    pub fn told_by(&self, tool: &str, input: &Value, details: &Value) -> Option<Ending> {
        match tool {
            "TaskOutput" => self.ending(&Report::in_fields(&details["task"])),
            "BashOutput" => self.ending(&Report::in_fields(details)),
            "TaskStop" | "KillShell" | "KillBash" => {
                let task = string(first(input, &["task_id", "shell_id"])).to_owned();
                self.ending(&Report { task, status: "killed".to_owned(), ..Report::default() })
            }
            _ => None,
        }
    }

    /// Nothing while the work goes on.
    pub fn ending(&self, report: &Report) -> Option<Ending> {
        let id = self.calls.get(&report.task).or(Some(&report.call)).filter(|call| !call.is_empty())?;
        // The summary quotes the model's description first, which may say anything.
        let stated = report.summary.rsplit('"').next().and_then(|end| end.split_once("exit code "));
        let stated = stated.and_then(|(_, rest)| rest.split([')', ' ', ':', ',', '.']).next()?.parse().ok());
        is_among(&report.status, "completed failed killed stopped").then(|| Ending {
            id: id.clone(),
            phase: Phase::Late,
            output: if report.result.is_empty() { &report.summary } else { &report.result }.clone(),
            exit_code: report.exit_code.or(stated),
            failed: report.status == "failed",
            stopped: is_among(&report.status, "killed stopped"),
            ..Ending::default()
        })
    }
}
