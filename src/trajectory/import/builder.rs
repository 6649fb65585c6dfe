//! Turns one run's entries into the events that a live run would have had.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::super::patch;
use super::branch::{Branch, Outcome};
use super::call::{OpenCall, running_step, thought};
use super::entry::{Call, Ending, Entry, Fact, Phase, Placed};
use super::files::Files;
use super::plan::Tasks;
use super::update::Update;
use crate::run::{
    ChangeSize, Conversation, Event, ImportEvent, ObjectId, Origin, Rollback, Speaker, Step, StepChange, StepKind,
    StepNumber, StepStatus, Timestamp, Usage,
};
use crate::text::{count, cut_middle, name_some, one_line, printable};
use crate::watchdog::Observation;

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
    pub is_delegated: bool,
    entries_added: usize,
    gaps: Gaps,
    model: Option<String>,
    usage: Usage,
    submission: Option<String>,
    /// The time at work: as the file states it, and as its clock and its calls add up.
    stated_time: Option<u64>,
    clocked_time: u64,
    call_time: u64,
    at: Timestamp,
    last_step: StepNumber,
    open: Vec<OpenCall>,
    /// The step of each id that may be named as a parent.
    starts: HashMap<String, StepNumber>,
    /// By the step that started each. The main agent's has none.
    branches: HashMap<Option<StepNumber>, Branch>,
    /// The first prompt of each subagent that has no step to hang from yet.
    unplaced: HashMap<String, String>,
    tasks: Tasks,
    files: Files,
    file_sizes: BTreeMap<String, ChangeSize>,
    /// What has not been taken yet. Only a step's latest form is kept.
    steps: BTreeMap<StepNumber, Step>,
    events: Vec<Event>,
    /// The events about the whole run that were last taken.
    told: Vec<Event>,
}

/// What the log lacks.
#[derive(Default)]
struct Gaps {
    /// Results whose calls are not in the file.
    strays: usize,
    /// The steps that stand in for the missing calls of subagents.
    without_call: Vec<StepNumber>,
    /// The calls of whose subagents nothing has been read.
    without_log: BTreeSet<StepNumber>,
    others: Vec<String>,
}

impl Builder {
    pub fn new(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.last_step == 0 && self.task.is_none()
    }

    pub fn entries_added(&self) -> usize {
        self.entries_added
    }

    pub fn add(&mut self, Placed { at, parent, entry }: Placed) {
        self.entries_added += 1;
        if let Entry::Fact(fact) = entry {
            // A subagent's model, plan and outcome are not the run's.
            if parent.is_none() || matches!(fact, Fact::Tokens(_) | Fact::Cost(_)) {
                self.note(fact);
            }
            return;
        }
        // Waiting for the user is not work.
        if self.at > 0 && !(parent.is_none() && matches!(entry, Entry::Said(Speaker::User, _))) {
            self.clocked_time += at.saturating_sub(self.at);
        }
        self.at = at.max(self.at);
        match parent.map(|id| self.place(id, &entry)) {
            Some(None) => {}
            parent => self.add_under(parent.flatten(), entry),
        }
    }

    /// The step that a subagent's entry hangs from. One that no call started gets a step when it first acts: until
    /// then it is taken for a side talk of the program's own, such as a summary or a suggestion.
    fn place(&mut self, id: String, entry: &Entry) -> Option<StepNumber> {
        match (self.starts.get(&id), entry) {
            (Some(&step), _) => {
                self.gaps.without_log.remove(&step);
                self.branches.entry(Some(step)).or_default();
                return Some(step);
            }
            (None, Entry::Called(_) | Entry::Subagent { .. }) => {
                let prompt = self.unplaced.remove(&id).unwrap_or_default();
                let step = self.add_subagent(None, id, prompt);
                self.gaps.without_call.push(step);
                return Some(step);
            }
            (None, Entry::Said(Speaker::User, prompt)) => drop(self.unplaced.entry(id).or_insert(prompt.clone())),
            (None, Entry::Ended(ending)) if ending.phase == Phase::Only => self.gaps.strays += 1,
            _ => {}
        }
        None
    }

    fn add_subagent(&mut self, parent: Option<StepNumber>, id: String, prompt: String) -> StepNumber {
        let about = if prompt.is_empty() { "its task is not in the log" } else { &summary_of(&prompt) };
        let step = Step::new(StepKind::Other, StepStatus::Ok, format!("Subagent: {}", one_line(about, 90)));
        let number = self.add_step(Step { parent, ..step }, prompt).number;
        self.starts.insert(id, number);
        number
    }

    fn add_under(&mut self, parent: Option<StepNumber>, entry: Entry) {
        match entry {
            Entry::Said(Speaker::User, text) if parent.is_some() => {
                let step = Step::new(StepKind::Message, StepStatus::Ok, format!("Was told: {}", summary_of(&text)));
                self.add_step(Step { parent, ..step }, text);
                self.watch(parent, Observation::UserMessage);
            }
            Entry::Said(Speaker::User, text) if self.task.is_none() => self.task = Some(text),
            Entry::Said(speaker, text) => {
                let is_user = speaker == Speaker::User;
                let prefix = if is_user { "User: " } else { "" };
                let step = Step::new(StepKind::Message, StepStatus::Ok, format!("{prefix}{}", summary_of(&text)));
                self.add_step(Step { speaker: Some(speaker), parent, ..step }, text);
                self.watch(parent, if is_user { Observation::UserMessage } else { Observation::AgentMessage });
            }
            Entry::Thought(text) => drop(self.add_step(Step { parent, ..thought(&text) }, text)),
            Entry::Subagent { id, prompt } => drop(self.add_subagent(parent, id, prompt)),
            Entry::Notice { text, failed } => {
                let (status, prefix) = if failed { (StepStatus::Failed, "Error") } else { (StepStatus::Ok, "System") };
                let step = Step::new(StepKind::Message, status, format!("{prefix}: {}", summary_of(&text)));
                self.add_step(Step { parent, ..step }, text);
                // An agent that answers its harness is not talking to itself.
                self.watch(parent, Observation::Notice);
            }
            Entry::Called(call) => self.begin_call(parent, call),
            Entry::Ended(ending) => self.add_result(ending),
            Entry::Step { mut step, text, patch, rolled_back_to } => {
                (step.checkpoint, step.change, step.shared_until) = (None, None, None);
                step.parent = parent.or(step.parent.filter(|parent| (1..=self.last_step).contains(parent)));
                let mut step = self.add_step(step, text);
                self.attach(&mut step, patch);
                self.events.extend(rolled_back_to.map(|to| Event::RolledBack(Rollback { step: step.number, to })));
                self.steps.insert(step.number, step);
            }
            Entry::Note(note) => self.gaps.others.push(one_line(&printable(&note), 300)),
            Entry::Begin | Entry::Fact(_) | Entry::Unknown(..) => {}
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
            Fact::Delegated => self.is_delegated = true,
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

    fn begin_call(&mut self, parent: Option<StepNumber>, mut call: Call) {
        call.action.paths = call.action.paths.iter().map(|path| self.relative(path)).collect();
        call.action.folder = call.action.folder.map(|folder| self.relative(&folder)).filter(|folder| folder != ".");
        let step = self.add_step(Step { parent, ..running_step(&call) }, cut_middle(&call.input, LONGEST_TEXT));
        self.events.extend(call.plan.take().filter(|_| parent.is_none()).map(Event::Planned));
        self.starts.insert(call.id.clone(), step.number);
        let batch = self.branches.entry(parent).or_default().batch_of(&call, step.number);
        self.open.push(OpenCall { has_text: !call.input.is_empty(), step, call, batch, early_end: None });
        self.watch(parent, Observation::Call);
    }

    fn add_result(&mut self, ending: Ending) {
        let is_meant = |open: &OpenCall| open.call.id == ending.id || ending.id.is_empty();
        let Some(index) = self.open.iter().rposition(is_meant) else {
            self.gaps.strays += usize::from(ending.phase != Phase::Late);
            return;
        };
        let open = &mut self.open[index];
        if ending.has_subagent && !self.branches.contains_key(&Some(open.step.number)) {
            self.gaps.without_log.insert(open.step.number);
        }
        match ending.phase {
            Phase::Late if !open.step.is_background => drop(open.early_end.get_or_insert(ending)),
            Phase::Launch => {
                let mut open = self.open.remove(index);
                open.step.is_background = true;
                self.steps.insert(open.step.number, open.step.clone());
                self.add_output(&mut open, &ending.output);
                self.watch_action(&open, &ending);
                match open.early_end.take() {
                    Some(ending) => self.end_call(open, ending),
                    None => self.open.insert(index, open),
                }
            }
            _ => {
                let open = self.open.remove(index);
                self.end_call(open, ending);
            }
        }
    }

    fn add_output(&mut self, open: &mut OpenCall, output: &str) {
        if !output.is_empty() && !open.call.is_thinking {
            let gap = if std::mem::replace(&mut open.has_text, true) { "\n→ " } else { "" };
            self.add_text(open.step.number, format!("{gap}{}", cut_middle(output, LONGEST_TEXT)));
        }
    }

    fn end_call(&mut self, mut open: OpenCall, mut ending: Ending) {
        // Tools use -1 for a command that has not ended.
        ending.exit_code = ending.exit_code.filter(|code| *code != -1);
        ending.failed |= ending.stopped || ending.exit_code.is_some_and(|code| code != 0);
        let has_worked = !ending.failed && !ending.refused;
        let changes = if ending.changes.is_empty() { &mut open.call.changes } else { &mut ending.changes };
        let mut patch = String::new();
        for change in changes.drain(..).chain(ending.seen.drain(..)).filter(|_| has_worked) {
            patch += &self.files.apply(&self.relative(&change.path), change.edit);
        }
        open.conclude(&ending, &patch);
        if let Some(change) = open.call.task.take().filter(|_| has_worked) {
            open.step.summary = printable(&self.tasks.apply(change, &ending.output));
            self.events.push(Event::Planned(self.tasks.plan()));
        }
        let clocked = (open.step.at > 0 && self.at > open.step.at).then(|| self.at - open.step.at);
        open.step.milliseconds = ending.milliseconds.or(clocked);
        self.call_time = self.call_time.saturating_add(ending.milliseconds.unwrap_or(0));
        self.add_output(&mut open, &ending.output);
        self.attach(&mut open.step, patch);
        self.steps.insert(open.step.number, open.step.clone());
        // Background work was watched at its launch, which is when the agent chose it.
        if !open.step.is_background {
            self.watch_action(&open, &ending);
        }
    }

    fn watch_action(&mut self, OpenCall { step, call, batch, .. }: &OpenCall, ending: &Ending) {
        let has_delegated_changes =
            step.is_background || self.branches.get(&Some(step.number)).is_none_or(Branch::has_changed_files);
        let branch = self.branches.entry(step.parent).or_default();
        branch.note_result();
        if !(ending.refused || ending.stopped) {
            let outcome =
                Outcome { failed: ending.failed, output: &ending.output, batch: *batch, has_delegated_changes };
            let finding = branch.watch_action(step, call, outcome);
            self.add_symptom(step.parent, finding);
        }
    }

    fn watch(&mut self, parent: Option<StepNumber>, observation: Observation<'_>) {
        let finding = self.branches.entry(parent).or_default().watch(observation);
        self.add_symptom(parent, finding);
    }

    fn add_symptom(&mut self, parent: Option<StepNumber>, finding: Option<String>) {
        if let Some(finding) = finding {
            let step = Step::new(StepKind::Decision, StepStatus::Failed, format!("Watchdog: {finding}"));
            self.add_step(Step { parent, ..step }, String::new());
        }
    }

    /// Closes the calls whose results the file lacks.
    pub fn finish(&mut self) {
        for open in std::mem::take(&mut self.open) {
            if open.step.is_background {
                self.steps.insert(open.step.number, open.without_result());
            } else {
                self.end_call(open, Ending { stopped: true, ..Ending::default() });
            }
        }
        self.origin.following = false;
    }

    /// What the run lacks.
    pub fn notes(&self) -> Vec<String> {
        let Gaps { strays, without_call, without_log, others } = &self.gaps;
        let about = |steps: &[StepNumber], words: &str| {
            let subagents = count(steps.len(), "subagent");
            (!steps.is_empty()).then(|| format!("{words} {subagents}, at step {}", name_some(steps, 5)))
        };
        let notes = [
            (*strays > 0).then(|| format!("skipped {} whose call is not in the file", count(*strays, "result"))),
            about(without_call, "found no call that started"),
            about(&Vec::from_iter(without_log.iter().copied()), "found no log of the steps of"),
        ];
        notes.into_iter().flatten().chain(others.iter().cloned()).collect()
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
