//! Bounds on what users and scripts hand in. `docs/limits.md` lists them, with those that belong to one module.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use crate::problem::{FileContext, Problem, Result};

/// Of a task or a message. About a million tokens, and it is written again whenever its run changes.
pub const LONGEST_TEXT: usize = 4 << 20;
/// Of a file that is read whole. It may be a pipe or a device, which has no end.
pub const LARGEST_FILE: usize = 16 << 20;
/// `serde_json` enforces this, and does not name it.
const DEEPEST_JSON: usize = 127;
/// Likewise `toml`.
const DEEPEST_TOML: usize = 80;

/// A parser of TOML or JSON needs about a microsecond and 300 bytes for each value.
const MOST_VALUES: usize = 600_000;

/// Counts the marks that begin a value, which is quick, and errs only for text that is full of them.
pub fn check_values(bytes: &[u8]) -> Result<()> {
    if bytes.iter().filter(|byte| matches!(byte, b',' | b'=' | b'[' | b'{' | b'.')).nth(MOST_VALUES).is_none() {
        return Ok(());
    }
    let cause = format!("it has more than the limit of {MOST_VALUES} commas, dots, equals signs and brackets");
    Err(Problem::usage(cause, "Make it smaller."))
}

pub fn check_toml(text: impl AsRef<[u8]>) -> Result<()> {
    let remedy = "Make it smaller. A batch can be split, or written as JSON Lines.";
    check_values(text.as_ref()).map_err(|problem| Problem::usage(problem.cause, remedy))
}

pub fn check_text(what: &str, text: &str) -> Result<()> {
    if text.len() <= LONGEST_TEXT { Ok(()) } else { Err(text_too_long(what)) }
}

pub fn text_too_long(what: &str) -> Problem {
    Problem::usage(
        format!("{what} is longer than the limit of {} MiB", LONGEST_TEXT >> 20),
        "Put the bulk of it in a file of the project, and name that file.",
    )
}

/// Nothing if there is more than `limit`; the rest is left unread.
pub fn read_within(source: impl Read, limit: usize) -> std::io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// All of `source`, which errors call `name`.
pub fn read_whole(source: impl Read, name: &Path) -> Result<Vec<u8>> {
    read_within(source, LARGEST_FILE).at("read", name)?.ok_or_else(|| {
        Problem::new(
            format!("{} is larger than the limit of {} MiB", name.display(), LARGEST_FILE >> 20),
            "Check that it is what you meant, and make it smaller.",
        )
    })
}

fn too_deep(limit: usize) -> String {
    format!("nested deeper than the limit of {limit} levels")
}

pub fn json_too_deep() -> String {
    too_deep(DEEPEST_JSON)
}

/// An error quotes the value that it is about, however long that is.
fn start_of(error: &serde_json::Error) -> String {
    let mut start = Cursor::new([0; 2000]);
    let _ = write!(start, "{error}");
    String::from_utf8_lossy(&start.get_ref()[..start.position() as usize]).into_owned()
}

pub fn is_about_depth(error: &serde_json::Error) -> bool {
    start_of(error).starts_with("recursion limit")
}

/// Parses only text with enough brackets, which is rare.
pub fn is_json_too_deep(text: &str) -> bool {
    text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() > DEEPEST_JSON
        && serde_json::from_str::<serde_json::Value>(text).is_err_and(|error| is_about_depth(&error))
}

/// In the parser's words, unless it is about depth.
pub fn describe_json_error(error: &serde_json::Error) -> String {
    if is_about_depth(error) { format!("it is {}", json_too_deep()) } else { start_of(error) }
}

pub fn describe_toml_error(error: &toml::de::Error) -> String {
    match error.message().trim() {
        said if said.starts_with("cannot recurse") || said == "recursion limit" => {
            format!("this is {}", too_deep(DEEPEST_TOML))
        }
        said => said.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_exact() {
        let parse = |depth| serde_json::from_str::<serde_json::Value>(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(parse(DEEPEST_JSON).is_ok());
        assert!(describe_json_error(&parse(DEEPEST_JSON + 1).unwrap_err()).contains("limit of 127 levels"));
        let parse = |depth| toml::from_str::<toml::Table>(&format!("a = {}{}", "[".repeat(depth), "]".repeat(depth)));
        assert!(parse(DEEPEST_TOML).is_ok());
        assert!(describe_toml_error(&parse(DEEPEST_TOML + 1).unwrap_err()).contains("limit of 80 levels"));
        assert!(check_text("it", &"x".repeat(LONGEST_TEXT)).is_ok());
        assert!(check_text("it", &"x".repeat(LONGEST_TEXT + 1)).is_err());
        assert_eq!(read_within(&b"abc"[..], 3).unwrap().unwrap(), b"abc");
        assert_eq!(read_within(std::io::repeat(0), 3).unwrap(), None);
    }
}
