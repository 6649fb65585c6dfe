//! What the user is searching for.

use regex::{Regex, RegexBuilder};

use crate::run::{FeedEntry, Run};

/// Literal text in any case. An empty one matches everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub text: String,
    pub pattern: Option<Regex>,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let text = crate::text::one_line(text, 200);
        let pattern = RegexBuilder::new(&regex::escape(&text)).case_insensitive(true).build().ok();
        Self { pattern: pattern.filter(|_| !text.is_empty()), text }
    }

    pub fn is_set(&self) -> bool {
        self.pattern.is_some()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
    }

    pub fn matches_run(&self, run: &Run) -> bool {
        let assignment = &run.assignment;
        [&assignment.name, &run.agent_label(), &assignment.task].into_iter().any(|text| self.matches(text))
            || self.matches(&run.state().to_string())
    }

    pub fn matches_step(&self, FeedEntry { step, text }: &FeedEntry) -> bool {
        [&step.summary, text, &step.added]
            .into_iter()
            .chain(&step.intent)
            .chain(&step.command)
            .chain(&step.files)
            .any(|text| self.matches(text))
    }
}
