//! JSON as other programs write it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub fn parse(line: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(line).or_else(|_| serde_json::from_str(&mended(line)))
}

/// JavaScript writes half of a surrogate pair where it cuts a string, and Python writes NaN. JSON has neither.
pub fn mended(line: &str) -> Cow<'_, str> {
    static FAULTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("a valid pattern"));
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("a valid pattern"));
    let escape = |found: &Captures<'_>| if found.get(1).is_some() { r"\ufffd" } else { &found[0] }.to_owned();
    FAULTS.replace_all(line, |found: &Captures<'_>| match found[0].starts_with('"') {
        true => ESCAPES.replace_all(&found[0], escape).into_owned(),
        false => "null".to_owned(),
    })
}
