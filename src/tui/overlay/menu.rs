//! A list to choose from by typing. Every picker is one of these; `MenuChoice` says what choosing does.

use std::cmp::Reverse;
use std::path::PathBuf;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::Editor;
use crate::protocol::Order;
use crate::run::{RunId, StepNumber};
use crate::tui::intent::Intent;

pub struct Menu {
    pub title: &'static str,
    pub header: Option<String>,
    pub items: Vec<MenuItem>,
    /// A table under the items, with its header first.
    pub footer: Vec<String>,
    /// Present if the supervisor does the searching.
    pub search: Option<MenuSearch>,
    pub filter: Editor,
    /// Best first.
    pub matches: Vec<Found>,
    /// An index into `matches`.
    pub cursor: usize,
}

#[derive(Default)]
pub struct MenuSearch {
    pub asked: String,
    pub awaited: Option<u64>,
    pub has_more: bool,
}

pub struct MenuItem {
    pub label: String,
    /// Stands at the right, and is not searched.
    pub detail: String,
    pub choice: MenuChoice,
}

#[derive(Clone, Debug)]
pub enum MenuChoice {
    Intent(Intent),
    Order(RunId, Order),
    Run(RunId),
    /// It takes over the run's work.
    Agent(RunId, String),
    /// It reads the run's changes.
    Reviewer(RunId, String),
    Step(RunId, StepNumber),
    /// For the Changes tab.
    StepFilter(Option<StepNumber>),
    Import(PathBuf),
    RemoveRule(crate::config::ListedRule),
    /// Into the editor below the menu.
    Insert(String),
    Copy(String),
}

/// A candidate that matches, and which of its characters do.
pub struct Found {
    pub index: usize,
    pub characters: Vec<u32>,
}

/// The best `limit` candidates. Those that match equally well keep their order.
pub fn fuzzy<'a>(query: &str, candidates: impl Iterator<Item = &'a str>, limit: usize) -> Vec<Found> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT), Vec::new());
    let score = |(index, text)| Some((pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)?, index, text));
    let mut scored: Vec<_> = candidates.enumerate().filter_map(score).collect();
    scored.sort_by_key(|(score, ..)| Reverse(*score));
    let found = |(_, index, text)| {
        let mut characters = Vec::new();
        pattern.indices(Utf32Str::new(text, &mut buffer), &mut matcher, &mut characters);
        Found { index, characters }
    };
    scored.into_iter().take(limit).map(found).collect()
}

impl MenuItem {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, choice: MenuChoice) -> Self {
        Self { label: label.into(), detail: detail.into(), choice }
    }
}

impl Menu {
    pub fn new(title: &'static str, items: Vec<MenuItem>) -> Self {
        let mut menu = Self {
            title,
            header: None,
            items,
            footer: Vec::new(),
            search: None,
            filter: Editor::new(""),
            matches: Vec::new(),
            cursor: 0,
        };
        menu.refilter();
        menu
    }

    pub fn refilter(&mut self) {
        let labels = self.items.iter().map(|item| item.label.as_str());
        let query = if self.search.is_some() { String::new() } else { self.query() };
        (self.matches, self.cursor) = (fuzzy(&query, labels, usize::MAX), 0);
        // A whole word comes before a part of one, and a run's name before any other word.
        self.matches.sort_by_key(|found| {
            let item = &self.items[found.index];
            let is_whole = item.label.split(' ').any(|word| word == query);
            (!is_whole, is_whole && !matches!(item.choice, MenuChoice::Run(_)))
        });
    }

    pub fn query(&self) -> String {
        crate::text::one_line(&self.filter.text(), 200)
    }

    pub fn is_searching(&self) -> bool {
        self.search.as_ref().is_some_and(|search| search.awaited.is_some())
    }

    pub fn chosen(&self) -> Option<&MenuChoice> {
        Some(&self.items[self.matches.get(self.cursor)?.index].choice)
    }
}
