//! Regular expressions that are compiled when they are first used.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

/// Its classes are ASCII, which compiles many times as fast and is all that code needs. Whitespace in it is ignored.
pub struct Pattern {
    source: &'static str,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub const fn new(source: &'static str) -> Self {
        Self { source, regex: OnceLock::new() }
    }

    fn regex(&self) -> &Regex {
        let build = || RegexBuilder::new(self.source).unicode(false).ignore_whitespace(true).build();
        self.regex.get_or_init(|| build().expect("a valid pattern"))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }

    pub fn ranges<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        self.regex().find_iter(text.as_bytes()).map(|found| found.range())
    }

    pub fn all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> + 'a {
        self.ranges(text).filter_map(|range| text.get(range))
    }

    /// The first group that has matched, or without any the whole match.
    pub fn capture<'a>(&self, text: &'a str) -> Option<&'a str> {
        let groups = self.regex().captures(text.as_bytes())?;
        text.get(groups.iter().skip(1).flatten().next().or(groups.get(0))?.range())
    }
}
