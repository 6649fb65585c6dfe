//! What can lie on top of the dashboard. Only the user's own keys open or close one.

use ratatui::style::Style;
use ratatui_textarea::{TextArea, WrapMode};

use super::intent::Intent;
use super::model::{Comment, Scroll};
use crate::problem::Result;
use crate::protocol::{Command, Order};
use crate::run::{RequestId, RollbackReport, RunId, StepNumber, Timestamp};

/// Keys meant for whatever was on the screen before must not decide what has just appeared.
const GUARD_MILLISECONDS: u64 = 400;

pub enum Overlay {
    Help(Scroll),
    Inbox(Card),
    Writing(Writing, Editor),
    Form(Form),
    Timeline(Timeline),
    Confirm(Confirm),
    Menu(Menu),
}

/// While it is up, decision keys are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Until(Timestamp),
    /// Text was typed at it, so the key that opened it was probably the first letter of a sentence.
    Tripped,
}

impl Guard {
    pub fn from(now: Timestamp) -> Self {
        Self::Until(now + GUARD_MILLISECONDS)
    }

    pub fn is_up(self, now: Timestamp) -> bool {
        match self {
            Self::Until(end) => now < end,
            Self::Tripped => true,
        }
    }
}

pub struct Card {
    /// It stays even if the request is decided elsewhere, so that no other card slides under a key.
    pub request: Option<RequestId>,
    pub guard: Guard,
    pub option: usize,
    pub scroll: Scroll,
}

impl Card {
    pub fn new(request: Option<RequestId>, now: Timestamp) -> Self {
        Self { request, guard: Guard::from(now), option: 0, scroll: Scroll::default() }
    }
}

/// What the text in an editor is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Writing {
    Message(RunId),
    Reason(RequestId),
    Answer(RequestId),
    Comment(RunId, Comment),
}

pub struct Editor(pub Box<TextArea<'static>>);

impl Editor {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor is shown instead, which input methods need.
        area.set_cursor_style(Style::new());
        let mut editor = Self(Box::new(area));
        editor.insert(text);
        editor
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste line breaks as carriage returns.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.0.insert_str(
            if text.contains(|character: char| character.is_control() && !matches!(character, '\n' | '\t')) {
                crate::text::visible(&text)
            } else {
                text
            },
        );
    }

    pub fn text(&self) -> String {
        self.0.lines().join("\n")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormKind {
    NewRun,
    Fork(RunId, Option<StepNumber>),
    Branch(RunId),
    Always(RequestId),
    Goal(RunId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldName {
    Task,
    Agent,
    Model,
    Approve,
    Checks,
    Tests,
    Items,
    Count,
    Verify,
    Protect,
    Attempts,
    Name,
    Instruction,
    Branch,
    Message,
    Rules,
    Scope,
}

pub struct Form {
    pub kind: FormKind,
    pub fields: Vec<Field>,
    pub focused: usize,
    pub problem: Option<String>,
    pub is_sent: bool,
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
            Self::Task => ("Task", 3, "What the agent should do."),
            Self::Agent => ("Agent", 1, "← → to choose."),
            Self::Model => ("Model", 1, "Empty for the agent's default."),
            Self::Approve => (
                "Approve",
                1,
                "What goes ahead unasked: ask only reads, edits also what can be undone, all everything.",
            ),
            Self::Checks => {
                ("Checks", 2, "Commands that must pass, one a line. They run the workspace's code unasked.")
            }
            Self::Tests => ("Tests", 1, "A command that runs tests. Those present at the start must pass at the end."),
            Self::Items => ("Items", 2, "A backlog, one item a line; paste a list. Each must pass Verify."),
            Self::Count => ("Count", 1, "Instead of a backlog: how many distinct items the agent must find."),
            Self::Verify => ("Verify", 1, "A command that judges the item in $FOREDECK_ITEM."),
            Self::Protect => ("Protect", 2, "Globs of files that the agent must not change, one a line."),
            Self::Attempts => ("Attempts", 1, "Several runs of the same task, to compare."),
            Self::Name => ("Name", 1, "Empty to have one chosen."),
            Self::Instruction => ("Instruction", 4, "What the fork should do differently. May be empty."),
            Self::Branch => ("Branch", 1, "A new branch. Your files, index and current branch stay as they are."),
            Self::Rules => ("Allow", 3, "Commands that start with these words go ahead from now on. One rule a line."),
            Self::Scope => ("For", 1, "← → to choose."),
            Self::Message => ("Message", 6, "Committed with your identity, hooks and signing."),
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
        Self { kind, fields, focused: 0, problem: None, is_sent: false, is_edited: false }
    }

    pub fn value(&self, name: FieldName) -> String {
        match self.fields.iter().find(|field| field.name == name).map(|field| &field.input) {
            Some(Input::Text(editor)) => editor.text().trim().to_owned(),
            Some(Input::Choice { options, chosen }) => options.get(*chosen).cloned().unwrap_or_default(),
            None => String::new(),
        }
    }

    pub fn optional(&self, name: FieldName) -> Option<String> {
        Some(self.value(name)).filter(|value| !value.is_empty())
    }
}

/// Choosing the step to roll back to.
pub struct Timeline {
    pub target: StepNumber,
    /// The step whose preview is awaited.
    pub asked: Option<StepNumber>,
    pub preview: Option<(StepNumber, Result<RollbackReport>)>,
    pub note: Editor,
    pub is_writing: bool,
    pub guard: Guard,
}

pub struct Confirm {
    pub title: String,
    pub lines: Vec<String>,
    /// Without one, confirming quits.
    pub command: Option<Command>,
    pub scroll: Scroll,
    pub guard: Guard,
}

pub struct Menu {
    pub title: &'static str,
    pub header: Option<String>,
    pub items: Vec<(String, MenuChoice)>,
    pub filter: Editor,
    pub cursor: usize,
}

#[derive(Clone, Debug)]
pub enum MenuChoice {
    Intent(Intent),
    Order(RunId, Order),
    Run(RunId),
}

impl Menu {
    pub fn new(title: &'static str, items: Vec<(String, MenuChoice)>) -> Self {
        Self { title, header: None, items, filter: Editor::new(""), cursor: 0 }
    }

    /// The items that hold every word of the filter.
    pub fn matches(&self) -> Vec<&(String, MenuChoice)> {
        let filter = self.filter.text().to_lowercase();
        self.items
            .iter()
            .filter(|(label, _)| filter.split_whitespace().all(|word| label.to_lowercase().contains(word)))
            .collect()
    }
}
