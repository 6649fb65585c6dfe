//! What a log says, in the same words for every format.

use serde_json::Value;

use super::files::Change;
use super::json;
use super::plan::TaskChange;
use crate::run::{Action, PlanEntry, Speaker, Step, StepKind, StepNumber, Timestamp};

#[derive(Debug)]
pub enum Entry {
    /// What follows belongs to another run.
    Begin,
    Fact(Fact),
    /// The user's first words are the task. In a subagent's part, the user is whoever prompts it.
    Said(Speaker, String),
    Thought(String),
    /// A subagent that has no call to itself, as those of a workflow. Its `id` serves as the parent of its entries.
    Subagent {
        id: String,
        prompt: String,
    },
    /// From the program around the model.
    Notice {
        text: String,
        failed: bool,
    },
    Called(Call),
    Ended(Ending),
    /// A step that the file holds ready-made.
    Step {
        step: Step,
        text: String,
        patch: String,
        rolled_back_to: Option<StepNumber>,
    },
    /// A record of a type that this reader does not know, and how many calls were seen in it.
    Unknown(String, usize),
    /// Something else that the run lacks.
    Note(String),
}

/// Something about the run as a whole. Sums are for the run so far.
#[derive(Debug)]
pub enum Fact {
    Agent(String),
    Model(String),
    /// Where the agent started; paths are shown from there.
    Folder(String),
    Instance(String),
    Outcome(String),
    Submission(String),
    Cost(f64),
    Tokens(u64),
    Milliseconds(u64),
    Plan(Vec<PlanEntry>),
    /// The whole log is a subagent's.
    Delegated,
}

#[derive(Debug, Default)]
pub struct Call {
    /// Empty where results simply follow their calls.
    pub id: String,
    pub action: Action,
    /// Its kind and sentence, for a tool that no action describes.
    pub label: Option<(StepKind, String)>,
    /// Its arguments, where neither a command nor a diff shows them.
    pub input: String,
    /// What it does to files if it succeeds.
    pub changes: Vec<Change>,
    pub plan: Option<Vec<PlanEntry>>,
    pub task: Option<TaskChange>,
    /// The model's reply that made it, if the log names that.
    pub reply: String,
    /// It only writes a thought down, which is its `input`.
    pub is_thinking: bool,
}

/// Which of a call's results this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Only,
    /// The work goes on in the background.
    Launch,
    /// The end of work in the background. A log may tell it several times, or before the launch.
    Late,
}

#[derive(Debug, Default)]
pub struct Ending {
    pub id: String,
    pub phase: Phase,
    pub output: String,
    pub exit_code: Option<i64>,
    pub failed: bool,
    /// The user did not allow it.
    pub refused: bool,
    pub stopped: bool,
    /// It started a subagent whose steps should be in some log.
    pub has_subagent: bool,
    pub milliseconds: Option<u64>,
    /// A better account than the call's of what happened to files.
    pub changes: Vec<Change>,
    /// What it showed of files, which helps to place later edits.
    pub seen: Vec<Change>,
}

/// An entry, with the newest time that the log has given.
pub struct Placed {
    pub at: Timestamp,
    pub parent: Option<String>,
    pub entry: Entry,
}

#[derive(Default)]
pub struct Entries {
    at: Timestamp,
    /// The call that started the subagent whose entries come now.
    pub parent: Option<String>,
    pub list: Vec<Placed>,
}

impl Entries {
    pub fn push(&mut self, entry: Entry) {
        if matches!(entry, Entry::Begin) {
            self.at = 0;
        }
        self.list.push(Placed { at: self.at, parent: self.parent.clone(), entry });
    }

    pub fn set_time(&mut self, time: &Value) {
        self.at = json::time(time).unwrap_or(self.at);
    }

    pub fn fact(&mut self, fact: Option<Fact>) {
        fact.into_iter().for_each(|fact| self.push(Entry::Fact(fact)));
    }

    /// Notes a fact if the value is a string with something in it.
    pub fn text_fact(&mut self, fact: fn(String) -> Fact, value: &Value) {
        self.fact(value.as_str().filter(|text| !text.trim().is_empty()).map(|text| fact(text.to_owned())));
    }

    pub fn say(&mut self, speaker: Speaker, text: &str) {
        if !text.trim().is_empty() {
            self.push(Entry::Said(speaker, text.trim().to_owned()));
        }
    }

    pub fn think(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.push(Entry::Thought(text.trim().to_owned()));
        }
    }

    pub fn notice(&mut self, text: &str, failed: bool) {
        if !text.trim().is_empty() {
            self.push(Entry::Notice { text: text.trim().to_owned(), failed });
        }
    }

    pub fn unknown(&mut self, kind: &str) {
        self.unknown_record(kind, &Value::Null);
    }

    pub fn unknown_record(&mut self, kind: &str, record: &Value) {
        let kind = if kind.is_empty() { "no type" } else { kind };
        self.push(Entry::Unknown(kind.to_owned(), json::calls_within(record)));
    }
}
