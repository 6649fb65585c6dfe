//! What a log says, in the same words for every format.

use serde_json::Value;

use super::files::Change;
use crate::run::{Action, PlanEntry, Speaker, Step, StepKind, StepNumber, Timestamp};

#[derive(Debug)]
pub enum Entry {
    /// What follows belongs to another run.
    Begin,
    Fact(Fact),
    /// The user's first words are the task.
    Said(Speaker, String),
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
    /// A record of a type that this reader does not know.
    Unknown(String),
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
}

#[derive(Debug, Default)]
pub struct Ending {
    pub id: String,
    pub output: String,
    pub exit_code: Option<i64>,
    pub failed: bool,
    /// The user did not allow it.
    pub refused: bool,
    pub milliseconds: Option<u64>,
    /// A better account than the call's of what happened to files.
    pub changes: Vec<Change>,
    /// What it showed of files, which helps to place later edits.
    pub seen: Vec<Change>,
}

/// Collects entries, each with the newest time that the log has given.
#[derive(Default)]
pub struct Entries {
    at: Timestamp,
    pub list: Vec<(Timestamp, Entry)>,
}

impl Entries {
    pub fn push(&mut self, entry: Entry) {
        if matches!(entry, Entry::Begin) {
            self.at = 0;
        }
        self.list.push((self.at, entry));
    }

    /// Takes seconds since the epoch, or ISO 8601. A time without a zone counts as UTC.
    pub fn set_time(&mut self, time: &Value) {
        let parsed = |time: &str| time.parse::<jiff::Timestamp>().or_else(|_| format!("{time}Z").parse()).ok();
        let written = time.as_str().and_then(parsed).and_then(|time| u64::try_from(time.as_millisecond()).ok());
        let counted = time.as_f64().map(|number| if number < 1e11 { number * 1000.0 } else { number } as u64);
        self.at = written.or(counted).filter(|at| (1..1 << 47).contains(at)).unwrap_or(self.at);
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

    pub fn notice(&mut self, text: &str, failed: bool) {
        if !text.trim().is_empty() {
            self.push(Entry::Notice { text: text.trim().to_owned(), failed });
        }
    }

    pub fn unknown(&mut self, kind: &str) {
        self.push(Entry::Unknown(if kind.is_empty() { "no type" } else { kind }.to_owned()));
    }
}
