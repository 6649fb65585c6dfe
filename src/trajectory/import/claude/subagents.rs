//! Which call started each of Claude Code's subagents, and where their logs are.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::super::json::{string, text};
use super::super::log::Log;
use super::super::reader::{SubagentLog, children, log_name};

#[derive(Default)]
pub struct Subagents {
    /// For the id of a subagent or of a workflow, the call that started it.
    calls: HashMap<String, String>,
    /// The calls whose subagent is not known yet, with their prompts.
    unclaimed: Vec<(String, String)>,
    /// The earliest logs tell subagents apart only by the chain of their records.
    chains: HashMap<String, String>,
    latest_chain: String,
}

impl Subagents {
    pub fn note_call(&mut self, call: &str, input: &Value) {
        match (input["resume"].as_str(), input["prompt"].as_str().map(str::trim)) {
            (Some(subagent), _) if !subagent.is_empty() => self.link(subagent, call),
            (_, Some(prompt)) if !prompt.is_empty() => self.unclaimed.push((call.to_owned(), prompt.to_owned())),
            _ => {}
        }
    }

    /// A call that failed has no subagent left to claim it.
    pub fn forget(&mut self, call: &str) {
        self.unclaimed.retain(|(known, _)| known != call);
    }

    pub fn link(&mut self, subagent: &str, call: &str) {
        self.forget(call);
        self.calls.insert(subagent.to_owned(), call.to_owned());
    }

    pub fn call_of(&self, subagent: &str) -> Option<&str> {
        self.calls.get(subagent).map(String::as_str)
    }

    /// Where no record links the two, a subagent's first message is its call's prompt, in some versions with a frame.
    pub fn link_by_prompt(&mut self, subagent: &str, record: &Value) {
        if self.calls.contains_key(subagent) || self.unclaimed.is_empty() || record["type"] != "user" {
            return;
        }
        let words = text(&record["message"]["content"]);
        let is_framed = |prompt: &str| words.starts_with('<') && words.contains(prompt);
        let exact = self.unclaimed.iter().find(|(_, prompt)| prompt == words.trim());
        if let Some((call, _)) = exact.or_else(|| self.unclaimed.iter().find(|(_, prompt)| is_framed(prompt))).cloned()
        {
            self.link(subagent, &call);
        }
    }

    /// The subagent of a record that is marked `isSidechain`.
    pub fn author_of(&mut self, record: &Value) -> String {
        if let Some(subagent) = record["agentId"].as_str() {
            return subagent.to_owned();
        }
        let id = string(&record["uuid"]);
        match record.get("parentUuid") {
            Some(Value::Null) => id.clone_into(&mut self.latest_chain),
            Some(parent) if let Some(chain) = self.chains.get(string(parent)) => self.latest_chain.clone_from(chain),
            _ => {}
        }
        self.chains.insert(id.to_owned(), self.latest_chain.clone());
        self.latest_chain.clone()
    }
}

/// What a subagent's files say of its start.
pub enum Start {
    Call(String),
    Workflow(String),
}

#[derive(Default)]
pub struct Finder {
    known: HashSet<PathBuf>,
    paths: HashMap<String, PathBuf>,
    starts: HashMap<String, Start>,
}

impl Finder {
    /// The logs that have not been given yet. `session` is empty or a UUID.
    pub fn find(&mut self, main: &Path, session: &str) -> Vec<SubagentLog> {
        let Some(project) = main.parent() else { return Vec::new() };
        let mut files = Vec::new();
        // The session's own name still leads to its folder after the log was renamed.
        for name in log_name(main).into_iter().chain([session]).filter(|name| !name.is_empty()) {
            let folder = project.join(name).join("subagents");
            files.extend(children(&folder).into_iter().map(|file| (file, None)));
            for workflow in children(&folder.join("workflows")) {
                let id = workflow.file_name().map(|name| name.to_string_lossy().into_owned());
                files.extend(children(&workflow).into_iter().map(|file| (file, id.clone())));
            }
        }
        // Version 2.0 kept them beside the logs of all sessions.
        for file in children(project).into_iter().filter(|file| !session.is_empty() && id_of(file).is_some()) {
            match (file != main && !self.known.contains(&file)).then(|| Log::first_record(&file)).flatten() {
                Some(record) if record["sessionId"] == session => files.push((file, None)),
                Some(_) => drop(self.known.insert(file)),
                None => {}
            }
        }
        let mut found = Vec::new();
        for (path, workflow) in files {
            let Some(id) = id_of(&path).filter(|id| !self.paths.contains_key(*id)).map(str::to_owned) else { continue };
            self.starts.extend(workflow.map(|workflow| (id.clone(), Start::Workflow(workflow))));
            self.known.insert(path.clone());
            self.paths.insert(id.clone(), path.clone());
            found.push(SubagentLog { id, path });
        }
        self.read_meta_files();
        found
    }

    /// One may be written after its log. Without it, the subagent's prompt or its call's result places it.
    fn read_meta_files(&mut self) {
        for (id, path) in &self.paths {
            if !self.starts.contains_key(id)
                && let Some(meta) = Log::first_record(&path.with_file_name(format!("agent-{id}.meta.json")))
                && let Some(call) = meta["toolUseId"].as_str()
            {
                self.starts.insert(id.clone(), Start::Call(call.to_owned()));
            }
        }
    }

    pub fn start_of(&self, subagent: &str) -> Option<&Start> {
        self.starts.get(subagent)
    }
}

fn id_of(path: &Path) -> Option<&str> {
    log_name(path)?.strip_prefix("agent-")
}
