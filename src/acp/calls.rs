//! The open tool calls, whose updates are merged by id.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::actions::{ActionReader, typed_text};
use super::call_result::{CallResult, OUTPUT_LIMIT};
use super::identity::{Identity, name_for_rules};
use super::json::text_at;
use super::own_files::{OwnFiles, is_plan};
use super::profile::{Profile, Quirk};
use super::tasks::{Outcome, TaskEnd};
use crate::run::{Action, ActionKind, FileChange};
use crate::toolbox::Meaning;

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
    /// Ours, or the agent's own bookkeeping, which has no step.
    pub is_housekeeping: bool,
    /// The call that started the subagent whose call this is.
    pub parent: Option<String>,
    /// The same for calls of one reply of the model's, where the agent tells.
    pub batch: Option<u64>,
    /// The agent's own name for the command or subagent that this call started.
    pub task: Option<String>,
    pub has_outlived_turn: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStatus {
    Pending,
    Running,
    /// It goes on, and the agent does not wait for it.
    Background,
    Completed,
    Failed,
    Stopped,
}

impl CallStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Stopped)
    }
}

/// A call that waits for permission, with what its approval card shows.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub call: ToolCall,
    pub changes: Vec<FileChange>,
    pub arguments: Option<String>,
    /// Set if the agent asks to leave its own plan mode.
    pub plan: Option<String>,
    /// The agent will report nothing more about it.
    pub has_no_result: bool,
}

#[derive(Default)]
struct Merged {
    order: u64,
    fields: Value,
    first_title: String,
    streamed_output: String,
    was_asked: bool,
    parent: Option<String>,
    task: Option<Task>,
    has_outlived_turn: bool,
}

/// Work that a call has started, and whose end is reported apart from the call's.
#[derive(Default)]
struct Task {
    id: String,
    is_background: bool,
    end: Option<TaskEnd>,
}

pub struct Calls {
    profile: Profile,
    workspace: PathBuf,
    subfolder: PathBuf,
    own_files: OwnFiles,
    open: BTreeMap<String, Merged>,
    ended: VecDeque<String>,
    ended_set: HashSet<String>,
    /// By call. This may be known before the call is.
    batches: HashMap<String, u64>,
    seen: u64,
    /// The plan file that the agent last touched.
    plan_file: Option<PathBuf>,
}

fn merge_fields(into: &mut Value, update: &Value) {
    if !into.is_object() {
        *into = Value::Object(Map::new());
    }
    for (key, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match value {
            Value::Object(_) if matches!(key.as_str(), "_meta" | "claudeCode") => merge_fields(&mut into[key], value),
            _ if is_empty(value) && into.get(key).is_some() => {}
            // Codex calls a command pending when it asks about it, and says nothing when it then runs.
            _ if key == "status" && value == "pending" && into[key] == "in_progress" => {}
            _ => into[key] = value.clone(),
        }
    }
}

/// A permission request repeats a call in part, with the rest left empty.
fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

impl Merged {
    /// Whether the call has returned, and its work goes on or has ended since.
    fn is_detached(&self) -> bool {
        let has_returned = self.fields["status"] == "completed";
        has_returned && self.task.as_ref().is_some_and(|task| task.is_background || task.end.is_none())
    }
}

impl Calls {
    pub fn new(setup: &super::setup::Setup) -> Self {
        let (profile, own_files) = (setup.profile.clone(), setup.own_files.clone());
        let (workspace, subfolder) = (setup.workspace.clone(), setup.subfolder.clone());
        let (open, ended, ended_set, batches) = Default::default();
        Self { profile, workspace, subfolder, own_files, open, ended, ended_set, batches, seen: 0, plan_file: None }
    }

    fn merge(&mut self, id: &str, update: &Value, parent: Option<&str>) {
        self.seen += 1;
        let merged = self.open.entry(id.to_owned()).or_insert_with(|| Merged {
            order: self.seen,
            first_title: text_at(update, &["/title"]).unwrap_or_default().to_owned(),
            ..Merged::default()
        });
        let description = merged.fields["rawInput"].get("description").cloned();
        merge_fields(&mut merged.fields, update);
        if let Some((description, input)) =
            description.zip(merged.fields.get_mut("rawInput").and_then(Value::as_object_mut))
        {
            input.entry("description").or_insert(description);
        }
        merged.parent = parent.map(str::to_owned).or(merged.parent.take());
        if let Some(output) = text_at(update, &["/_meta/terminal_output_delta/data", "/_meta/terminal_output/data"]) {
            merged.streamed_output.push_str(output);
            if merged.streamed_output.len() > OUTPUT_LIMIT * 2 {
                merged.streamed_output = crate::text::cut_middle(&merged.streamed_output, OUTPUT_LIMIT);
            }
        }
        // The task's own report may come only after the call has returned.
        if let Some(task) = launched_task(&self.profile, update) {
            merged.task.get_or_insert_with(|| Task { id: task.to_owned(), ..Task::default() }).is_background = true;
        }
    }

    /// Takes in a `tool_call` or `tool_call_update`. Gives nothing while the call is a placeholder.
    pub fn update(&mut self, update: &Value, parent: Option<&str>) -> Option<ToolCall> {
        let id = id_of(update);
        let is_late = self.ended_set.contains(&id) && !self.open.contains_key(&id);
        if is_late && update["sessionUpdate"] != "tool_call" {
            return None;
        }
        self.merge(&id, update, parent);
        let merged = &self.open[&id];
        let no_arguments =
            merged.fields["rawInput"].as_object().is_some_and(|input| input.keys().all(|key| key == "cwd"));
        if status_of(merged) == CallStatus::Pending && no_arguments && !merged.was_asked {
            return None;
        }
        self.report(id)
    }

    fn report(&mut self, id: String) -> Option<ToolCall> {
        let call = self.read(&id, self.open.get(&id)?);
        if call.status.has_ended() {
            self.forget(id);
        }
        let written = call.action.paths.first().filter(|_| call.action.kind == ActionKind::Internal);
        if let Some(path) = written.map(PathBuf::from).filter(|path| is_plan(path)) {
            self.plan_file = Some(path);
        }
        Some(call)
    }

    fn forget(&mut self, id: String) {
        self.open.remove(&id);
        self.batches.remove(&id);
        self.ended_set.insert(id.clone());
        self.ended.push_back(id);
        if self.ended.len() > REMEMBERED {
            self.ended.pop_front().map(|oldest| self.ended_set.remove(&oldest));
        }
    }

    /// Whether any call is under way that the agent waits for.
    pub fn has_open(&self) -> bool {
        self.open.values().any(|merged| status_of(merged) != CallStatus::Background)
    }

    pub fn note_batch(&mut self, call: &str, reply: &str) {
        let mut hasher = DefaultHasher::new();
        reply.hash(&mut hasher);
        self.batches.insert(call.to_owned(), hasher.finish());
    }

    pub fn start_task(&mut self, call: &str, task: &str, is_background: bool) -> Option<ToolCall> {
        let known =
            self.open.get_mut(call)?.task.get_or_insert_with(|| Task { id: task.to_owned(), ..Task::default() });
        known.is_background |= is_background;
        self.report(call.to_owned())
    }

    /// `end` is told whether the task is a command.
    pub fn end_task(&mut self, task: &str, call: Option<&str>, end: impl FnOnce(bool) -> TaskEnd) -> Option<ToolCall> {
        let has_task = |merged: &Merged| merged.task.as_ref().is_some_and(|known| known.id == task);
        let (id, merged) = self.open.iter_mut().find(|(id, merged)| has_task(merged) || call == Some(id.as_str()))?;
        let (is_detached, is_command) = (merged.is_detached(), merged.fields["rawInput"]["command"].is_string());
        let known = merged.task.get_or_insert_default();
        known.is_background |= is_detached;
        known.end = Some(if known.is_background { end(is_command) } else { TaskEnd::default() });
        let id = id.clone();
        self.report(id)
    }

    /// A subagent that has a session of its own stands in the feed as the call that started it, under that session's id.
    pub fn start_subagent(&mut self, session: &str, title: &str, parent: Option<&str>) -> Option<ToolCall> {
        let call = json!({"name": "spawn_agent", "status": "completed", "rawInput": {"description": title}});
        self.merge(session, &call, parent);
        self.start_task(session, session, true)
    }

    /// Some calls never complete; the end of a turn ends them all. Gives the commands that run on instead.
    pub fn end_turn(&mut self) -> Vec<ToolCall> {
        let mut outliving = Vec::new();
        for id in self.open.keys().cloned().collect::<Vec<_>>() {
            let call = self.read(&id, &self.open[&id]);
            let runs_on = self.profile.has(Quirk::CommandsOutliveTurn) && call.action.kind == ActionKind::Command;
            match call.status {
                CallStatus::Background => {}
                CallStatus::Running if runs_on => {
                    self.open.entry(id).and_modify(|merged| merged.has_outlived_turn = true);
                    outliving.push(ToolCall { status: CallStatus::Background, ..call });
                }
                _ => self.forget(id),
            }
        }
        outliving
    }

    /// The calls that a permission request is about.
    pub fn propose(&mut self, tool_call: &Value, parent: Option<&str>) -> Vec<Proposal> {
        let mut waiting: Vec<_> = self.open.iter().filter(|(_, merged)| !merged.was_asked).collect();
        waiting.sort_by_key(|(_, merged)| merged.order);
        let is_typing = tool_call["rawInput"]["command"].as_str().and_then(typed_text).is_some();
        let ids = if self.profile.has(Quirk::ApprovalCoversOpenCalls) && !waiting.is_empty() {
            waiting.into_iter().map(|(id, _)| id.clone()).collect()
        } else {
            // Typing comes under the id of the command that is typed into, which has its own step.
            let id = if is_typing { format!("input {}", self.seen) } else { id_of(tool_call) };
            self.merge(&id, tool_call, parent);
            vec![id]
        };
        let mut proposals = Vec::new();
        for id in ids {
            self.open.entry(id.clone()).or_default().was_asked = true;
            let merged = &self.open[&id];
            let call = ToolCall { status: CallStatus::Pending, ..self.read(&id, merged) };
            let (input, changes) = (&merged.fields["rawInput"], self.reader().proposed_changes(&merged.fields));
            let is_shown =
                (call.action.command.is_some() && call.action.kind == ActionKind::Command) || !changes.is_empty();
            let arguments = (!is_shown && !input.is_null() && !is_typing).then(|| format!("{input:#}"));
            let plan = self.proposed_plan(&id, merged);
            if is_typing {
                self.forget(id);
            }
            proposals.push(Proposal { call, changes, arguments, plan, has_no_result: is_typing });
        }
        proposals
    }

    /// Empty if the agent asks for approval of a plan that it has only said.
    fn proposed_plan(&self, id: &str, merged: &Merged) -> Option<String> {
        let given = text_at(&merged.fields, &["/rawInput/plan"]);
        let is_plan =
            Identity::of(&self.profile, id, &merged.first_title, &merged.fields).meaning() == Some(Meaning::Plan);
        let written = || crate::file::read_text(&self.own_files.real_path(self.plan_file.as_ref()?)?);
        is_plan.then(|| given.map(str::to_owned).or_else(written).unwrap_or_default())
    }

    fn reader(&self) -> ActionReader<'_> {
        ActionReader {
            profile: &self.profile,
            workspace: &self.workspace,
            subfolder: &self.subfolder,
            own_files: &self.own_files,
        }
    }

    fn read(&self, id: &str, merged: &Merged) -> ToolCall {
        let (fields, status) = (&merged.fields, status_of(merged));
        let CallResult { output, exit_code } = match merged.task.as_ref().and_then(|task| task.end.as_ref()) {
            Some(end) if merged.is_detached() => end.result.clone(),
            _ if status.has_ended() => CallResult::read(&self.profile, fields, &merged.streamed_output),
            _ => CallResult::default(),
        };
        let identity = Identity::of(&self.profile, id, &merged.first_title, fields);
        ToolCall {
            id: id.to_owned(),
            action: Action {
                tool: name_for_rules(&self.profile, id, &merged.first_title, fields),
                ..self.reader().action(fields, identity)
            },
            status,
            exit_code,
            output,
            is_housekeeping: identity.is_housekeeping(),
            parent: merged.parent.clone(),
            batch: self.batches.get(id).copied(),
            task: merged.task.as_ref().map(|task| task.id.clone()),
            has_outlived_turn: merged.has_outlived_turn,
        }
    }
}

/// The agent's name for the work that this update says has gone to the background.
fn launched_task<'a>(profile: &Profile, update: &'a Value) -> Option<&'a str> {
    if profile.has(Quirk::ExitCodeInText) {
        let report = update["content"][0]["content"]["text"].as_str()?;
        return Some(report.strip_prefix("Command moved to background (PID: ")?.split_once(')')?.0);
    }
    let response = &update["_meta"]["claudeCode"]["toolResponse"];
    let subagent = response["agentId"].as_str().filter(|_| response["isAsync"] == true);
    response["backgroundTaskId"].as_str().or(subagent).filter(|_| profile.has(Quirk::ReportsTasks))
}

fn id_of(update: &Value) -> String {
    update["toolCallId"].as_str().map_or_else(|| update["toolCallId"].to_string(), str::to_owned)
}

fn status_of(merged: &Merged) -> CallStatus {
    let outcome = merged.task.as_ref().and_then(|task| task.end.as_ref()).map(|end| end.outcome);
    match (merged.fields["status"].as_str(), outcome) {
        (_, None) if merged.is_detached() => CallStatus::Background,
        (_, Some(Outcome::Failed)) if merged.is_detached() => CallStatus::Failed,
        (_, Some(Outcome::Stopped)) if merged.is_detached() => CallStatus::Stopped,
        (Some("completed"), _) => CallStatus::Completed,
        (Some("failed" | "cancelled"), _) => CallStatus::Failed,
        _ if merged.has_outlived_turn => CallStatus::Background,
        (Some("in_progress"), _) => CallStatus::Running,
        _ => CallStatus::Pending,
    }
}
