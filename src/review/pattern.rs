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

    /// A class may match the first byte of a character, which then belongs to that match as a whole.
    pub fn ranges<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        self.regex().find_iter(text.as_bytes()).filter_map(|found| {
            let range = text.ceil_char_boundary(found.start())..text.ceil_char_boundary(found.end());
            (found.is_empty() || !range.is_empty()).then_some(range)
        })
    }

    pub fn all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> + 'a {
        self.ranges(text).map(|range| &text[range])
    }

    /// The first group that has matched, or without any the whole match.
    pub fn capture<'a>(&self, text: &'a str) -> Option<&'a str> {
        let groups = self.regex().captures(text.as_bytes())?;
        text.get(groups.iter().skip(1).flatten().next().or(groups.get(0))?.range())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_never_ends_inside_a_character() {
        assert_eq!(Vec::from_iter(Pattern::new(r"assert\s[^\s]").all("assert été")), ["assert é"]);
        assert_eq!(Vec::from_iter(Pattern::new(r"[^\s]").all("a€ b")), ["a", "€", "b"]);
    }
}
