//! Printing. What agents and files say is made harmless on the way out.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;

use crate::problem::Problem;
use crate::text::visible;

static HAS_READER_LEFT: AtomicBool = AtomicBool::new(false);

/// For commands that do nothing but print.
pub fn has_reader_left() -> bool {
    HAS_READER_LEFT.load(Relaxed)
}

/// A reader that has left, as `head` does, is no error. The command still finishes, and exits as it would have.
pub fn raw(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return HAS_READER_LEFT.store(true, Relaxed);
        }
        note(&format!("error: cannot write the output: {error}"));
        std::process::exit(1);
    }
}

pub fn line(text: &str) {
    raw(format!("{}\n", visible(text)).as_bytes());
}

pub fn json(value: &Value) {
    // JSON escapes the controls below space, but not those that terminals know above it.
    let escape = |character: char| match character {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    let text = value.to_string();
    let text = if text.contains(char::is_control) { text.chars().map(escape).collect() } else { text };
    raw(format!("{text}\n").as_bytes());
}

pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", visible(text));
}

pub fn complain(level: &str, problem: &Problem) {
    note(&format!("{level}: {problem}"));
}

pub fn table(rows: &[Vec<String>]) {
    crate::text::columns(rows).iter().for_each(|row| line(row));
}

/// Asks on stderr and reads a line from stdin. Anything but a yes is a no, as is no input at all.
pub fn confirm(question: &str) -> bool {
    let _ = write!(io::stderr(), "{} [y/N] ", visible(question));
    let mut answer = String::new();
    if !io::stdin().read_line(&mut answer).is_ok_and(|read| read > 0) {
        note("");
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// The text of what the user has handed in. If its encoding had to be guessed, the user is told.
pub fn text_of(bytes: &[u8], name: impl std::fmt::Display) -> String {
    let decoded = crate::encoding::decode(bytes);
    decoded.notice(name).iter().for_each(|notice| complain("note", notice));
    decoded.lines()
}
