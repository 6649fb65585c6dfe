//! Forms: their fields, and what has been filled in.

use super::Editor;
use crate::run::{RequestId, RunId, StepNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormKind {
    NewRun,
    Fork(RunId, Option<StepNumber>),
    Commit(RunId),
    Branch(RunId),
    Always(RequestId),
    Goal(RunId),
    Export(RunId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldName {
    Task,
    Agent,
    Model,
    Effort,
    Approve,
    Checks,
    Tests,
    Items,
    Count,
    Verify,
    Protect,
    Plan,
    Attempts,
    Shards,
    After,
    Host,
    Name,
    Instruction,
    Branch,
    Message,
    Commits,
    Hooks,
    Folder,
    Rules,
    Scope,
    Format,
    File,
}

pub struct Form {
    pub kind: FormKind,
    pub fields: Vec<Field>,
    pub focused: usize,
    pub problem: Option<String>,
    pub is_sent: bool,
    /// What the supervisor is doing for it before it can be sent.
    pub preparing: Option<String>,
    /// Closing it then keeps it for the next time.
    pub is_edited: bool,
}

pub struct Field {
    pub name: FieldName,
    pub input: Input,
}

pub enum Input {
    Text(Editor),
    Choice { options: Vec<String>, chosen: usize },
}

impl FieldName {
    /// Its label, the rows of its editor, and a hint.
    pub fn looks(self) -> (&'static str, u16, &'static str) {
        match self {
            Self::Task => (
                "Task",
                3,
                "What the agent should do, or the address of a GitHub issue; @ names a file. The rest is optional.",
            ),
            Self::Agent => ("Agent", 1, "← → to choose."),
            Self::Model => ("Model", 1, "Empty for the agent's default."),
            Self::Effort => {
                ("Effort", 1, "How hard the model thinks, such as low or high. Empty for the agent's default.")
            }
            Self::Approve => (
                "Approve",
                1,
                "Unasked: reads (ask), also undoable edits (edits), also what a sandbox holds (auto), or all.",
            ),
            Self::Checks => {
                ("Checks", 2, "Commands that must pass, one a line. They run the workspace's code unasked.")
            }
            Self::Tests => ("Tests", 1, "A command that runs tests. Those present at the start must pass at the end."),
            Self::Items => ("Items", 2, "A backlog, one item a line; paste a list. Each must pass Verify."),
            Self::Count => ("Count", 1, "Instead of a backlog: how many distinct items the agent must find."),
            Self::Verify => ("Verify", 1, "A command that judges the item in $FOREDECK_ITEM."),
            Self::Protect => ("Protect", 2, "Globs of files that the agent must not change, one a line."),
            Self::Plan => ("Plan first", 1, "With yes, nothing is changed until you have approved the agent's plan."),
            Self::Host => ("Host", 1, "Where it runs. On a host, the agent need not be installed here."),
            Self::Format => ("Format", 1, "atif is a trajectory as JSON, swebench a prediction. Secrets are masked."),
            Self::File => ("File", 1, "Counted from the project's folder. A file that exists is never replaced."),
            Self::Attempts => ("Attempts", 1, "Several runs of the same task, to compare."),
            Self::Shards => ("Shards", 1, "Split Items over this many runs, with one counter. Empty for one run."),
            Self::After => ("After", 1, "Names of runs. It starts when they are ready, on their files."),
            Self::Name => ("Name", 1, "Empty to have one chosen."),
            Self::Instruction => ("Instruction", 4, "What the fork should do differently. May be empty."),
            Self::Branch => ("Branch", 1, "A new branch. Your files, index and current branch stay as they are."),
            Self::Rules => {
                ("Allow", 3, "These go ahead from now on: a command by its leading words, or a host, tool or folder.")
            }
            Self::Scope => ("For", 1, "← → to choose."),
            Self::Message => {
                ("Message", 6, "Empty for the agent's own commit message, or else one that names the files.")
            }
            Self::Commits => ("Commits", 1, "One for all of the changes, or each of the agent's by itself."),
            Self::Hooks => ("Hooks", 1, "Your pre-commit and commit-msg hooks."),
            Self::Folder => (
                "Folder",
                1,
                "Where the agent and the goal run, such as services/api, or . for here. Empty for the top.",
            ),
        }
    }
}

impl Field {
    pub fn text(name: FieldName, text: &str) -> Self {
        Self { name, input: Input::Text(Editor::new(text)) }
    }

    pub fn choice(name: FieldName, options: impl IntoIterator<Item = impl Into<String>>, chosen: &str) -> Self {
        let options: Vec<String> = options.into_iter().map(Into::into).collect();
        Self {
            name,
            input: Input::Choice { chosen: options.iter().position(|option| option == chosen).unwrap_or(0), options },
        }
    }
}

impl Form {
    pub fn new(kind: FormKind, fields: Vec<Field>) -> Self {
        Self { kind, fields, focused: 0, problem: None, is_sent: false, preparing: None, is_edited: false }
    }

    pub fn value(&self, name: FieldName) -> String {
        match self.fields.iter().find(|field| field.name == name).map(|field| &field.input) {
            Some(Input::Text(editor)) => editor.text().trim().to_owned(),
            Some(Input::Choice { options, chosen }) => options.get(*chosen).cloned().unwrap_or_default(),
            None => String::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.is_sent || self.preparing.is_some()
    }

    /// The first option stands for this machine.
    pub fn host(&self) -> Option<String> {
        match &self.fields.iter().find(|field| field.name == FieldName::Host)?.input {
            Input::Choice { options, chosen: chosen @ 1.. } => options.get(*chosen).cloned(),
            _ => None,
        }
    }

    pub fn optional(&self, name: FieldName) -> Option<String> {
        Some(self.value(name)).filter(|value| !value.is_empty())
    }
}
