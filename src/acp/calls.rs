//! Tool calls, merged by id and read leniently: no two agents fill in the same fields.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::profile::{Profile, Quirk};
use crate::run::{Action, ActionKind, FileChange, FileVersion, PlanEntry, PlanStatus};

/// The name under which agents know our MCP server.
pub const SERVER_NAME: &str = "foredeck";
/// Tools that only keep the agent's own notes, or whose question arrives by another way.
const BOOKKEEPING: &[&str] = &[
    "AskUserQuestion",
    "TaskTrackerAction",
    "ThinkAction",
    "TodoWrite",
    "ToolSearch",
    "ask_user_question",
    "todo_write",
    "todowrite",
    "tool_search",
    "update_topic",
    "write_todos",
];
const OUTPUT_LIMIT: usize = 64 << 10;
/// How many finished calls are remembered, so that a late update does not revive one.
const REMEMBERED: usize = 512;

/// A tool call in its latest form.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub action: Action,
    pub status: CallStatus,
    pub exit_code: Option<i64>,
    /// Filled in when the call has ended.
    pub output: String,
    /// Ours, or the agent's own bookkeeping: approved unasked and left out of the feed.
    pub is_housekeeping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStatus {
    Pending,
    Running,
    Completed,
    Failed,
}

impl CallStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

/// A call that waits for permission, with what its approval card shows.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub call: ToolCall,
    pub changes: Vec<FileChange>,
    pub arguments: Option<String>,
}

#[derive(Default)]
struct Merged {
    order: u64,
    fields: Value,
    first_title: String,
    streamed_output: String,
    was_asked: bool,
}

pub struct Calls {
    profile: Profile,
    workspace: PathBuf,
    open: BTreeMap<String, Merged>,
    ended: VecDeque<String>,
    ended_set: HashSet<String>,
    seen: u64,
}

fn text_at<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str()).filter(|text| !text.is_empty())
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn merge_fields(into: &mut Value, update: &Value) {
    if !into.is_object() {
        *into = Value::Object(Map::new());
    }
    for (key, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match value {
            Value::Object(_) if matches!(key.as_str(), "_meta" | "claudeCode") => merge_fields(&mut into[key], value),
            Value::Array(list) if list.is_empty() && into.get(key).is_some() => {}
            _ => into[key] = value.clone(),
        }
    }
}

impl Calls {
    pub fn new(profile: Profile, workspace: PathBuf) -> Self {
        Self { profile, workspace, open: BTreeMap::new(), ended: VecDeque::new(), ended_set: HashSet::new(), seen: 0 }
    }

    fn merge(&mut self, update: &Value) -> String {
        let id = update["toolCallId"].as_str().map_or_else(|| update["toolCallId"].to_string(), str::to_owned);
        self.seen += 1;
        let merged = self.open.entry(id.clone()).or_insert_with(|| Merged {
            order: self.seen,
            first_title: text_at(update, &["/title"]).unwrap_or_default().to_owned(),
            ..Merged::default()
        });
        merge_fields(&mut merged.fields, update);
        if let Some(output) = text_at(update, &["/_meta/terminal_output_delta/data", "/_meta/terminal_output/data"]) {
            merged.streamed_output.push_str(output);
            if merged.streamed_output.len() > OUTPUT_LIMIT * 2 {
                merged.streamed_output = crate::text::cut_middle(&merged.streamed_output, OUTPUT_LIMIT);
            }
        }
        id
    }

    /// Takes in a `tool_call` or `tool_call_update`. Gives nothing while the call is a placeholder.
    pub fn update(&mut self, update: &Value) -> Option<ToolCall> {
        let is_late =
            update["toolCallId"].as_str().is_some_and(|id| self.ended_set.contains(id) && !self.open.contains_key(id));
        if is_late && update["sessionUpdate"] != "tool_call" {
            return None;
        }
        let id = self.merge(update);
        let merged = &self.open[&id];
        let call = self.read(&id, merged);
        let no_arguments =
            merged.fields["rawInput"].as_object().is_some_and(|input| input.keys().all(|key| key == "cwd"));
        if call.status == CallStatus::Pending && no_arguments && !merged.was_asked {
            return None;
        }
        if call.status.has_ended() {
            self.forget(id);
        }
        Some(call)
    }

    fn forget(&mut self, id: String) {
        self.open.remove(&id);
        self.ended_set.insert(id.clone());
        self.ended.push_back(id);
        if self.ended.len() > REMEMBERED {
            self.ended.pop_front().map(|oldest| self.ended_set.remove(&oldest));
        }
    }

    /// Some calls never complete; the end of a turn ends them all.
    pub fn end_turn(&mut self) {
        std::mem::take(&mut self.open).into_keys().for_each(|id| self.forget(id));
    }

    /// The calls that a permission request is about.
    pub fn propose(&mut self, tool_call: &Value) -> Vec<Proposal> {
        let mut waiting: Vec<_> = self.open.iter().filter(|(_, merged)| !merged.was_asked).collect();
        waiting.sort_by_key(|(_, merged)| merged.order);
        let ids = if self.profile.has(Quirk::ApprovalCoversOpenCalls) && !waiting.is_empty() {
            waiting.into_iter().map(|(id, _)| id.clone()).collect()
        } else {
            vec![self.merge(tool_call)]
        };
        let mut proposals = Vec::new();
        for id in ids {
            self.open.entry(id.clone()).or_default().was_asked = true;
            let merged = &self.open[&id];
            let call = ToolCall { status: CallStatus::Pending, ..self.read(&id, merged) };
            let (input, changes) = (&merged.fields["rawInput"], self.proposed_changes(&merged.fields));
            let is_shown = call.action.command.is_some() || !changes.is_empty();
            let arguments = (!is_shown && !input.is_null()).then(|| format!("{input:#}"));
            proposals.push(Proposal { call, changes, arguments });
        }
        proposals
    }

    /// A path as the user thinks of it.
    fn relative(&self, path: &str) -> String {
        match Path::new(path).strip_prefix(&self.workspace) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) => inside.to_string_lossy().into_owned(),
            Err(_) => path.to_owned(),
        }
    }

    /// The tool's name, from fields that the agent fills in and the model does not.
    fn tool_name<'a>(&self, id: &'a str, merged: &'a Merged) -> Option<&'a str> {
        let is_openhands = self.profile.has(Quirk::ApprovalCoversOpenCalls);
        text_at(&merged.fields, &["/_meta/claudeCode/toolName", "/_meta/toolName", "/name"])
            .or_else(|| {
                self.profile.has(Quirk::ToolInCallId).then(|| id.split_once("__")).flatten().map(|(name, _)| name)
            })
            .or_else(|| self.profile.has(Quirk::ToolInFirstTitle).then_some(merged.first_title.as_str()))
            .or_else(|| text_at(&merged.fields, &["/rawInput/kind"]).filter(|_| is_openhands))
    }

    fn is_housekeeping(&self, id: &str, merged: &Merged) -> bool {
        let fields = &merged.fields;
        let server = text_at(
            fields,
            &["/_meta/claudeCode/mcpServer/name", "/_meta/gemini-cli/mcp/server_name", "/_meta/serverId"],
        )
        .or_else(|| text_at(fields, &["/rawInput/server"]).filter(|_| fields["_meta"]["is_mcp_tool_call"] == true));
        if let Some(server) = server {
            return server == SERVER_NAME;
        }
        self.tool_name(id, merged).is_some_and(|name| {
            let ours =
                ["mcp__foredeck__", "mcp_foredeck_", "foredeck_"].iter().find_map(|prefix| name.strip_prefix(prefix));
            BOOKKEEPING.contains(&name) || ours.is_some_and(|tool| matches!(tool, "ask_user" | "progress" | "submit"))
        })
    }

    fn read(&self, id: &str, merged: &Merged) -> ToolCall {
        let fields = &merged.fields;
        let status = match fields["status"].as_str() {
            Some("in_progress") => CallStatus::Running,
            Some("completed") => CallStatus::Completed,
            Some("failed" | "cancelled") => CallStatus::Failed,
            _ => CallStatus::Pending,
        };
        let action = self.action(fields);
        let output = if status.has_ended() { output(merged) } else { String::new() };
        let exit_code = (status.has_ended()).then(|| exit_code(fields, status, &output)).flatten();
        ToolCall {
            id: id.to_owned(),
            action,
            status,
            exit_code,
            output,
            is_housekeeping: self.is_housekeeping(id, merged),
        }
    }

    fn action(&self, fields: &Value) -> Action {
        let input = &fields["rawInput"];
        let title = text_at(fields, &["/title"]).unwrap_or_default();
        let is_mcp = fields["_meta"]["is_mcp_tool_call"] == true;
        let kind = match fields["kind"].as_str() {
            Some("read") => ActionKind::Read,
            Some("search") => ActionKind::Search,
            Some("edit") => ActionKind::Edit,
            Some("delete") => ActionKind::Delete,
            Some("move") => ActionKind::Move,
            Some("execute") if !is_mcp => ActionKind::Command,
            Some("fetch") => ActionKind::Fetch,
            _ => ActionKind::Other,
        };
        let given = match ["command", "cmd"].iter().find_map(|key| input.get(key)) {
            Some(Value::Array(words)) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
            Some(Value::String(command)) => Some(command.clone()),
            _ => None,
        };
        // An editor tool's `command` is a verb such as "view"; it comes with a `path`.
        let command = match kind {
            ActionKind::Command => given.or_else(|| self.profile.has(Quirk::CommandInTitle).then(|| title.to_owned())),
            ActionKind::Read | ActionKind::Search | ActionKind::Edit => given.filter(|_| input.get("path").is_none()),
            _ => None,
        };
        let kind = if command.is_some() { ActionKind::Command } else { kind };

        let located =
            items(&fields["locations"]).chain(items(&fields["content"]).filter(|item| item["type"] == "diff"));
        let named = text_at(input, &["/file_path", "/filePath", "/filepath", "/notebook_path", "/path"]);
        let mut paths: Vec<String> = Vec::new();
        for path in located.filter_map(|item| item["path"].as_str()).chain(named).map(|path| self.relative(path)) {
            if kind != ActionKind::Command && !paths.contains(&path) {
                paths.push(path);
            }
        }
        let said_folder = || {
            let text =
                text_at(fields, &["/content/0/content/text"]).filter(|_| self.profile.has(Quirk::CommandInTitle))?;
            Some(text.strip_prefix("[in ")?.split_once(']')?.0)
        };
        let folder = text_at(input, &["/workdir", "/directory", "/cwd"]).or_else(said_folder);
        let range = || input["view_range"][0].as_u64().zip(input["view_range"][1].as_u64());
        let window = input["limit"].as_u64().map(|limit| {
            let first = input["offset"].as_u64().unwrap_or(1).max(1);
            (first, first.saturating_add(limit.saturating_sub(1)))
        });
        Action {
            kind,
            title: title.replace(&format!("{}/", self.workspace.display()), ""),
            command,
            folder: folder.map(|folder| self.relative(folder)).filter(|folder| folder != "."),
            paths,
            query: text_at(input, &["/pattern", "/query", "/url"]).map(str::to_owned),
            lines: window.or_else(range).filter(|_| kind == ActionKind::Read),
        }
    }

    fn proposed_changes(&self, fields: &Value) -> Vec<FileChange> {
        let change = |path: &str, before: Option<&str>, after: Option<&str>| FileChange {
            path: self.relative(path).as_str().into(),
            before: before.map(FileVersion::text),
            after: after.map(FileVersion::text),
        };
        let diffs = items(&fields["content"]).filter(|item| item["type"] == "diff");
        let mut changes: Vec<_> = diffs
            .map(|diff| {
                change(diff["path"].as_str().unwrap_or_default(), diff["oldText"].as_str(), diff["newText"].as_str())
            })
            .collect();
        let input = &fields["rawInput"];
        if let Some(path) =
            text_at(input, &["/path", "/file_path"]).filter(|_| changes.is_empty() && fields["kind"] == "edit")
        {
            let before = text_at(input, &["/old_str", "/old_string"]);
            let after = text_at(input, &["/new_str", "/new_string", "/file_text", "/content"]);
            changes.extend(before.or(after).map(|_| change(path, before, after.or(Some("")))));
        }
        changes
    }
}

fn output(merged: &Merged) -> String {
    let fields = &merged.fields;
    let pointers = ["/rawOutput", "/rawOutput/output", "/rawOutput/observation/content/0/text", "/rawOutput/stdout"];
    let text = match text_at(fields, &pointers) {
        _ if !merged.streamed_output.is_empty() => merged.streamed_output.clone(),
        Some(text) => text.to_owned(),
        None => {
            let texts = items(&fields["content"]).filter_map(|item| item["content"]["text"].as_str());
            // What an agent says about a command before it runs stays in place if it prints nothing.
            let texts =
                texts.filter(|text| !text.starts_with("[current working directory ") && !text.starts_with("[in "));
            texts.flat_map(str::lines).map(str::trim_end).collect::<Vec<_>>().join("\n")
        }
    };
    crate::text::cut_middle(&text, OUTPUT_LIMIT)
}

fn exit_code(fields: &Value, status: CallStatus, output: &str) -> Option<i64> {
    let pointers = [
        "/_meta/terminal_exit/exit_code",
        "/rawOutput/exit_code",
        "/rawOutput/exitCode",
        "/rawOutput/metadata/exit",
        "/rawOutput/observation/exit_code",
    ];
    let written =
        || output.lines().next()?.strip_prefix("Exit code ")?.parse().ok().filter(|_| status == CallStatus::Failed);
    pointers.iter().find_map(|pointer| fields.pointer(pointer)?.as_i64()).or_else(written)
}

/// The entries of a `plan` update, or of a to-do tool's arguments.
pub fn plan(entries: &Value) -> Vec<PlanEntry> {
    let entry = |entry: &Value| {
        let status = match entry["status"].as_str() {
            Some("completed" | "done") => PlanStatus::Completed,
            Some("in_progress") => PlanStatus::InProgress,
            Some("cancelled") => return None,
            _ => PlanStatus::Pending,
        };
        Some(PlanEntry { text: crate::text::one_line(text_at(entry, &["/content", "/description"])?, 300), status })
    };
    items(entries).filter_map(entry).collect()
}
