//! The open tool calls, whose updates are merged by id.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::actions::ActionReader;
use super::call_result::{CallResult, OUTPUT_LIMIT};
use super::housekeeping::is_housekeeping;
use super::json::text_at;
use super::profile::{Profile, Quirk};
use crate::run::{Action, FileChange};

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
            let (input, changes) = (&merged.fields["rawInput"], self.reader().proposed_changes(&merged.fields));
            let is_shown = call.action.command.is_some() || !changes.is_empty();
            let arguments = (!is_shown && !input.is_null()).then(|| format!("{input:#}"));
            proposals.push(Proposal { call, changes, arguments });
        }
        proposals
    }

    fn reader(&self) -> ActionReader<'_> {
        ActionReader { profile: &self.profile, workspace: &self.workspace }
    }

    fn read(&self, id: &str, merged: &Merged) -> ToolCall {
        let fields = &merged.fields;
        let status = match fields["status"].as_str() {
            Some("in_progress") => CallStatus::Running,
            Some("completed") => CallStatus::Completed,
            Some("failed" | "cancelled") => CallStatus::Failed,
            _ => CallStatus::Pending,
        };
        let CallResult { output, exit_code } = match status.has_ended() {
            true => CallResult::read(&self.profile, fields, &merged.streamed_output),
            false => CallResult::default(),
        };
        ToolCall {
            id: id.to_owned(),
            action: self.reader().action(fields),
            status,
            exit_code,
            output,
            is_housekeeping: is_housekeeping(&self.profile, id, &merged.first_title, fields),
        }
    }
}
