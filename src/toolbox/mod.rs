//! What the tools of known agents mean, by the names that the agents give them. Pure.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::run::{Action, ActionKind};
use crate::text::one_line;

const LONGEST_INTENT: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Acts(ActionKind),
    /// It asks for the approval of a plan.
    Plan,
    /// It needs neither an approval nor a step.
    Bookkeeping,
}

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub meaning: Meaning,
    /// A verb and its object.
    phrase: Option<&'static str>,
    /// The arguments that may name its subject, separated by commas.
    subjects: &'static str,
}

static TOOLS: LazyLock<HashMap<&str, Tool>> = LazyLock::new(|| {
    let rows = include_str!("tools.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.flat_map(|row| {
        let mut cells = row.split('|').map(str::trim);
        let (names, meaning, words) = (cells.next().unwrap_or_default(), cells.next(), cells.next());
        let meaning = match meaning {
            Some("command") => Meaning::Acts(ActionKind::Command),
            Some("read") => Meaning::Acts(ActionKind::Read),
            Some("search") => Meaning::Acts(ActionKind::Search),
            Some("edit") => Meaning::Acts(ActionKind::Edit),
            Some("fetch") => Meaning::Acts(ActionKind::Fetch),
            Some("delegate") => Meaning::Acts(ActionKind::Delegate),
            Some("internal") => Meaning::Acts(ActionKind::Internal),
            Some("other") => Meaning::Acts(ActionKind::Other),
            Some("plan") => Meaning::Plan,
            Some("bookkeeping") => Meaning::Bookkeeping,
            _ => panic!("tools.txt has a row with no meaning: {row}"),
        };
        let (phrase, subjects) = words.map(|words| words.split_once(" {").unwrap_or((words, ""))).unzip();
        let tool = Tool { meaning, phrase, subjects: subjects.unwrap_or_default().trim_end_matches('}') };
        names.split_whitespace().map(move |name| (name, tool))
    })
    .collect()
});

pub fn find(name: &str) -> Option<Tool> {
    TOOLS.get(name).copied()
}

impl Tool {
    pub fn kind(self) -> ActionKind {
        match self.meaning {
            Meaning::Acts(kind) => kind,
            Meaning::Plan | Meaning::Bookkeeping => ActionKind::Internal,
        }
    }

    /// Gives the action this tool's own kind and words, unless a command, a path or a query says it all.
    pub fn describe(self, action: &mut Action, arguments: &Value) {
        if self.phrase.is_some() {
            let subject = self.subjects.split(',').find_map(|name| arguments[name].as_str());
            (action.kind, action.phrase, action.query) = (self.kind(), self.phrase, subject.map(str::to_owned));
            action.intent.take_if(|_| subject.is_some());
        }
    }
}

/// The reason that the model gave for a call. It is a claim, and nothing is granted on it.
pub fn intent(arguments: &Value) -> Option<String> {
    let said = ["description", "justification", "instruction"].iter().find_map(|name| arguments[name].as_str())?;
    Some(one_line(said, LONGEST_INTENT)).filter(|said| !said.is_empty())
}

/// The arguments that decide a call's result, which leaves out its reason. Two calls are the same if these are.
pub fn deciding_arguments(arguments: &Value) -> String {
    let fields = arguments.as_object().into_iter().flatten();
    let is_deciding = |name: &str| !["description", "justification", "summary", "thought"].contains(&name);
    let mut fields: Vec<_> = fields.filter(|(name, _)| is_deciding(name)).collect();
    fields.sort_by_key(|(name, _)| *name);
    fields.iter().map(|(name, value)| format!("{name}={value} ")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_that_has_no_command_or_path_to_show_has_words_of_its_own() {
        for (name, tool) in TOOLS.iter() {
            let needs_words = matches!(tool.kind(), ActionKind::Delegate | ActionKind::Internal | ActionKind::Other);
            assert_eq!(tool.phrase.is_some(), needs_words && tool.meaning != Meaning::Bookkeeping, "{name}");
        }
    }

    #[test]
    fn a_subject_is_not_repeated_as_the_reason() {
        let arguments = json!({"description": "Find the parser", "prompt": "Look in src"});
        let mut action = Action { intent: intent(&arguments), ..Action::default() };
        find("Agent").unwrap().describe(&mut action, &arguments);
        assert_eq!(
            (action.kind, action.query.as_deref(), action.intent),
            (ActionKind::Delegate, Some("Find the parser"), None)
        );
    }
}
