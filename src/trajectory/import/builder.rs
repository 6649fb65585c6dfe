//! Turns one run's entries into the events that a live run would have had.

use std::collections::{BTreeMap, HashSet};

use super::super::patch;
use super::Update;
use super::entry::{Call, Ending, Entry, Fact};
use super::files::Files;
use crate::narrate::{self, ActionEnd, Stage};
use crate::run::{
    ChangeSize, Conversation, Event, FileEffect, ImportEvent, ObjectId, Origin, Permission, Rollback, Speaker, Step,
    StepChange, StepKind, StepNumber, StepStatus, Timestamp, Usage,
};
use crate::text::{cut_middle, one_line, printable};
use crate::watchdog::{Observation, Response, Watchdog};

/// Of a call's arguments, and of its output.
const LONGEST_TEXT: usize = 64 << 10;
const MESSAGE_SUMMARY: usize = 200;
const NO_TASK: &str = "(The file does not say what the task was.)";

#[derive(Default)]
pub struct Builder {
    pub origin: Origin,
    pub agent: String,
    pub task: Option<String>,
    pub folder: Option<String>,
    /// Results whose calls are not in the file.
    pub strays: usize,
    model: Option<String>,
    usage: Usage,
    submission: Option<String>,
    /// The time at work: as the file states it, and as its clock and its calls add up.
    stated_time: Option<u64>,
    clocked_time: u64,
    call_time: u64,
    at: Timestamp,
    last_step: StepNumber,
    open: Vec<(Step, Call)>,
    files: Files,
    file_sizes: BTreeMap<String, ChangeSize>,
    watchdog: Watchdog,
    commands: HashSet<blake3::Hash>,
    /// What has not been taken yet. Only a step's latest form is kept.
    steps: BTreeMap<StepNumber, Step>,
    events: Vec<Event>,
    /// The events about the whole run that were last taken.
    told: Vec<Event>,
}

impl Builder {
    pub fn new(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.last_step == 0 && self.task.is_none()
    }

    pub fn add(&mut self, at: Timestamp, entry: Entry) {
        if !matches!(entry, Entry::Fact(_)) {
            // Waiting for the user is not work.
            if self.at > 0 && !matches!(entry, Entry::Said(Speaker::User, _)) {
                self.clocked_time += at.saturating_sub(self.at);
            }
            self.at = at.max(self.at);
        }
        match entry {
            Entry::Fact(fact) => self.note(fact),
            Entry::Said(Speaker::User, text) if self.task.is_none() => self.task = Some(text),
            Entry::Said(speaker, text) => {
                let prefix = if speaker == Speaker::User { "User: " } else { "" };
                let step = Step::new(StepKind::Message, StepStatus::Ok, format!("{prefix}{}", summary_of(&text)));
                self.add_step(Step { speaker: Some(speaker), ..step }, text);
                self.watch(if speaker == Speaker::User { Observation::UserMessage } else { Observation::AgentMessage });
            }
            Entry::Notice { text, failed } => {
                let (status, prefix) = if failed { (StepStatus::Failed, "Error") } else { (StepStatus::Ok, "System") };
                self.add_step(Step::new(StepKind::Message, status, format!("{prefix}: {}", summary_of(&text))), text);
                // An agent that answers its harness is not talking to itself.
                self.watch(Observation::Call);
            }
            Entry::Called(call) => self.begin_call(call),
            Entry::Ended(ending) => {
                match self.open.iter().rposition(|(_, call)| call.id == ending.id || ending.id.is_empty()) {
                    Some(index) => self.end_call(index, ending, false),
                    None => self.strays += 1,
                }
            }
            Entry::Step { mut step, text, patch, rolled_back_to } => {
                (step.checkpoint, step.change, step.shared_until) = (None, None, None);
                let mut step = self.add_step(step, text);
                self.attach(&mut step, patch);
                self.events.extend(rolled_back_to.map(|to| Event::RolledBack(Rollback { step: step.number, to })));
                self.steps.insert(step.number, step);
            }
            Entry::Begin | Entry::Unknown(_) => {}
        }
    }

    fn note(&mut self, fact: Fact) {
        let short = |text: String| one_line(&printable(&text), 200);
        match fact {
            Fact::Agent(agent) => self.agent = short(agent),
            Fact::Model(model) => self.model = Some(short(model)),
            Fact::Folder(folder) => drop(self.folder.get_or_insert(folder)),
            Fact::Instance(instance) => self.origin.instance = Some(short(instance)),
            Fact::Outcome(outcome) => self.origin.outcome = Some(short(outcome)),
            Fact::Cost(cost) => self.usage.cost = Some(cost).filter(|cost| cost.is_finite() && *cost > 0.0),
            Fact::Tokens(tokens) => self.usage.tokens = Some(tokens).filter(|tokens| *tokens > 0),
            Fact::Milliseconds(milliseconds) => self.stated_time = Some(milliseconds),
            Fact::Plan(plan) => self.events.push(Event::Planned(plan)),
            Fact::Submission(text) => {
                let patch = patch::tidy(&text);
                let size = patch::size_of(&patch);
                if size.files > 0 && self.submission.as_ref() != Some(&patch) {
                    (self.origin.changes, self.submission) = (size, Some(patch.clone()));
                    self.events.push(import_event(ImportEvent::Submission { patch }));
                }
            }
        }
    }

    fn add_step(&mut self, step: Step, text: String) -> Step {
        self.last_step += 1;
        let step = Step { number: self.last_step, at: if step.at > 0 { step.at } else { self.at }, ..step };
        self.steps.insert(step.number, step.clone());
        self.add_text(step.number, text);
        step
    }

    fn add_text(&mut self, step: StepNumber, text: String) {
        if !text.is_empty() {
            self.events.push(Event::Text { step, text });
        }
    }

    fn attach(&mut self, step: &mut Step, patch: String) {
        if !patch.is_empty() {
            step.change = Some(StepChange { before: ObjectId([0; 32]), size: patch::size_of(&patch) });
            self.events.push(import_event(ImportEvent::StepPatch { step: step.number, patch }));
        }
    }

    fn relative(&self, path: &str) -> String {
        let inside = self.folder.as_ref().and_then(|folder| std::path::Path::new(path).strip_prefix(folder).ok());
        inside.and_then(|path| path.to_str()).map_or(path, |path| if path.is_empty() { "." } else { path }).to_owned()
    }

    fn begin_call(&mut self, mut call: Call) {
        call.action.paths = call.action.paths.iter().map(|path| self.relative(path)).collect();
        call.action.folder = call.action.folder.map(|folder| self.relative(&folder)).filter(|folder| folder != ".");
        let (kind, summary) = (call.label.clone())
            .unwrap_or_else(|| (narrate::kind(&call.action), narrate::sentence(&call.action, Stage::Running)));
        let (command, files) = (call.action.command.clone(), call.action.paths.clone());
        let step = Step { command, files, is_call: true, ..Step::new(kind, StepStatus::Running, printable(&summary)) };
        let step = self.add_step(step, cut_middle(&call.input, LONGEST_TEXT));
        self.events.extend(call.plan.take().map(Event::Planned));
        self.open.push((step, call));
        self.watch(Observation::Call);
    }

    fn end_call(&mut self, index: usize, ending: Ending, stopped: bool) {
        let (mut step, mut call) = self.open.remove(index);
        let Ending { output, exit_code, refused, .. } = ending;
        // Tools use -1 for a command that has not ended.
        let exit_code = exit_code.filter(|code| *code != -1);
        let failed = ending.failed || stopped || exit_code.is_some_and(|code| code != 0);
        let changes = if ending.changes.is_empty() { call.changes } else { ending.changes };
        let mut patch = String::new();
        for change in changes.into_iter().chain(ending.seen).filter(|_| !failed && !refused) {
            patch += &self.files.apply(&self.relative(&change.path), change.edit);
        }
        let effects = effects_of(&patch, &step.files);
        if call.label.is_none() {
            let outcome = ActionEnd { failed, stopped, exit_code, output: &output, effects: &effects, function: None };
            step.summary =
                narrate::sentence(&call.action, if refused { Stage::Refused } else { Stage::Ended(outcome) });
        }
        (step.status, step.permission) = match (refused, failed) {
            (true, _) => (StepStatus::Denied, Some(Permission::User)),
            (_, true) => (StepStatus::Failed, None),
            _ => (StepStatus::Ok, None),
        };
        let clocked = (step.at > 0 && self.at > step.at).then(|| self.at - step.at);
        (step.exit_code, step.milliseconds) = (exit_code, ending.milliseconds.or(clocked));
        self.call_time = self.call_time.saturating_add(ending.milliseconds.unwrap_or(0));
        let gap = if call.input.is_empty() || output.is_empty() { "" } else { "\n→ " };
        self.add_text(step.number, format!("{gap}{}", cut_middle(&output, LONGEST_TEXT)));
        self.attach(&mut step, patch);

        // No checkpoint says what a command wrote. One that is new and succeeds gets the benefit of the doubt.
        let identity = blake3::hash(call.action.command.as_ref().unwrap_or(&call.action.title).as_bytes());
        let is_new_command = step.kind == StepKind::Command && self.commands.insert(identity);
        let changed_files = !failed && (step.kind == StepKind::Edit || is_new_command);
        let batch = step.number;
        self.steps.insert(step.number, step);
        let is_waiting = call.action.command.as_deref() == Some("") || is_polling(&call.action.title);
        if !(refused || stopped || is_waiting) {
            // Calls of one tool with other arguments are not repeats.
            call.action.query.get_or_insert(call.input);
            self.watch(Observation::Action { action: &call.action, failed, output: &output, changed_files, batch });
        }
    }

    /// Each loop is noted once, where a live run would have been nudged.
    fn watch(&mut self, observation: Observation<'_>) {
        if let Some(finding) = self.watchdog.observe(observation).filter(|finding| finding.response == Response::Nudge)
        {
            let summary = format!("Watchdog: {}", finding.summary);
            self.add_step(Step::new(StepKind::Decision, StepStatus::Failed, summary), String::new());
        }
    }

    /// Closes the calls whose results the file lacks.
    pub fn finish(&mut self) {
        while !self.open.is_empty() {
            self.end_call(0, Ending::default(), true);
        }
        self.origin.following = false;
    }

    /// What is new since the last call.
    pub fn take(&mut self, index: usize, is_watched: bool) -> Update {
        // The patch of a whole file replaces the one before, so it waits for the end unless somebody is looking.
        let changed = if is_watched || !self.origin.following { self.files.take_changed() } else { Vec::new() };
        for (path, patch) in changed {
            self.file_sizes.insert(path.clone(), patch::size_of(&patch));
            self.events.push(import_event(ImportEvent::FilePatch { path, patch }));
        }
        if self.submission.is_none() {
            let total = |part: fn(&ChangeSize) -> usize| self.file_sizes.values().map(part).sum();
            self.origin.changes = ChangeSize {
                files: total(|it| it.files),
                added: total(|it| it.added),
                removed: total(|it| it.removed),
            };
        }
        let whole = vec![
            import_event(ImportEvent::Described {
                origin: self.origin.clone(),
                agent: Some(self.agent.as_str()).filter(|agent| !agent.is_empty()).unwrap_or("unknown").to_owned(),
                task: self.task.clone().unwrap_or_else(|| NO_TASK.to_owned()),
                milliseconds: self.stated_time.unwrap_or(self.clocked_time.max(self.call_time)),
            }),
            Event::Connected(Conversation { model: self.model.clone(), ..Conversation::default() }),
            Event::Used(self.usage),
        ];
        let mut events: Vec<_> = whole.iter().filter(|event| !self.told.contains(event)).cloned().collect();
        self.told = whole;
        events.extend(std::mem::take(&mut self.steps).into_values().map(|step| Event::Step(Box::new(step))));
        events.append(&mut self.events);
        Update { index, instance: self.origin.instance.clone(), task: self.task.clone(), events }
    }
}

fn import_event(event: ImportEvent) -> Event {
    Event::Import(Box::new(event))
}

fn summary_of(message: &str) -> String {
    one_line(&printable(&message[..message.floor_char_boundary(4000)]), MESSAGE_SUMMARY)
}

/// Asking again whether something has finished is no loop.
fn is_polling(tool: &str) -> bool {
    super::json::is_among(tool, "write_stdin wait wait_agent BashOutput TaskOutput")
}

/// One for each file, under the name that the step has for it.
fn effects_of(patch: &str, names: &[String]) -> Vec<FileEffect> {
    let effect = |file: &patch::PatchedFile<'_>| {
        let name = names.iter().find(|name| name.trim_start_matches('/') == file.path).unwrap_or(&file.path);
        let ChangeSize { added, removed, .. } = file.size();
        FileEffect { path: name.as_str().into(), kind: file.kind, saved: true, function: None, added, removed }
    };
    let mut effects: Vec<_> = patch::parse(patch).iter().map(effect).collect();
    effects.dedup_by(|one, other| one.path == other.path);
    effects
}
