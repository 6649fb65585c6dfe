//! Items of a backlog or a count: when two are the same, and where each stands.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::problem::{Problem, Result};

/// In characters. Items are quoted whole to the agent, so this bounds its messages.
const LONGEST_ITEM: usize = 1000;

pub fn trim_item(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}'))
}

pub fn check_item(item: &str) -> Result<()> {
    let cause = if item.is_empty() {
        "an item is empty".to_owned()
    } else if item.chars().any(|character| character.is_control() && character != '\t') {
        "an item holds a line break or a control character".to_owned()
    } else if item.chars().nth(LONGEST_ITEM).is_some() {
        format!("an item is longer than {LONGEST_ITEM} characters")
    } else {
        return Ok(());
    };
    Err(Problem::usage(cause, "Give each item as one short line of text, such as a path or a name."))
}

/// The spelling that all spellings of an item share: trimmed, composed (NFC), and as a path, resolved.
pub fn item_key(text: &str) -> String {
    let text = trim_item(text);
    let text: String = if text.is_ascii() { text.to_owned() } else { text.nfc().collect() };
    // Addresses, build labels and comments hold slashes that mean something.
    if !text.contains('/') || text.starts_with("//") || text.contains("://") || text.contains("// ") {
        return text;
    }
    let mut names = Vec::new();
    for name in text.split('/') {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    match (text.starts_with('/'), names.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".to_owned(),
        (false, path) => path,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemState {
    #[default]
    Pending,
    /// Submitted and not judged yet, or given to the agent and not passing yet.
    Attempted,
    Verified,
    Rejected,
    /// It passed once, and fails now.
    Regressed,
}

impl ItemState {
    const ALL: [Self; 5] = [Self::Pending, Self::Attempted, Self::Verified, Self::Rejected, Self::Regressed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Attempted => "attempted",
            Self::Verified => "verified",
            Self::Rejected => "rejected",
            Self::Regressed => "regressed",
        }
    }

    pub(super) fn after_failing(self) -> Self {
        if matches!(self, Self::Verified | Self::Regressed) { Self::Regressed } else { Self::Rejected }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub state: ItemState,
    /// Whether the agent has submitted it.
    pub is_claimed: bool,
    /// Whether it was judged on the files of the ledger's newest verdict.
    pub is_fresh: bool,
}

impl Mark {
    pub fn awaits_verdict(self) -> bool {
        self.is_claimed && self.state == ItemState::Attempted
    }
}

/// Stored as one letter an item, since a run is written whole with every batch of events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Marks(pub Vec<Mark>);

impl From<Marks> for String {
    fn from(marks: Marks) -> Self {
        let letter = |mark: &Mark| {
            char::from(b'a' + mark.state as u8 * 4 + u8::from(mark.is_claimed) * 2 + u8::from(mark.is_fresh))
        };
        marks.0.iter().map(letter).collect()
    }
}

impl From<String> for Marks {
    fn from(letters: String) -> Self {
        let mark = |code: u8| Mark {
            state: ItemState::ALL.get(usize::from(code / 4)).copied().unwrap_or_default(),
            is_claimed: code & 2 != 0,
            is_fresh: code & 1 != 0,
        };
        Self(letters.bytes().map(|letter| mark(letter.wrapping_sub(b'a'))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_item_share_a_key() {
        for spelling in [" src/caf\u{e9}.py", "./src//cafe\u{301}.py/", "src/x/../caf\u{e9}.py\u{200b}"] {
            assert_eq!(item_key(spelling), "src/caf\u{e9}.py");
        }
        for distinct in ["https://example.com/a/", "//lib:core", "../a", "/a", "A.py", "x\u{b2}"] {
            assert_eq!(item_key(distinct), distinct);
        }
    }

    #[test]
    fn the_stored_letters_keep_their_meaning() {
        let marks = Marks::from("aglor".to_owned());
        assert_eq!(marks.0.iter().map(|mark| mark.state).collect::<Vec<_>>(), ItemState::ALL);
        assert_eq!(marks.0[2], Mark { state: ItemState::Verified, is_claimed: true, is_fresh: true });
        assert_eq!(String::from(marks), "aglor");
    }
}
