//! `edit`, `replace` and `create`: a change is worked out, checked, approved, and only then written.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Place;
use super::gate::{Card, Gate};
use super::guard::{Guard, Revision};
use super::result::{ToolResult, done, failed};
use super::text_file::{self, TextFile};
use super::view::{framed, missing, numbered, window};
use crate::builtin::conversation::Observation;
use crate::text::{count, name_some};

/// The hash of each file as the model last saw it.
pub type Seen = HashMap<PathBuf, String>;

/// The lines shown on each side of a rejected change, and the most of the change itself.
const MARGIN: usize = 4;
const MOST_LINES: usize = 100;

pub enum Change {
    Lines { first: usize, last: usize, text: String },
    Text { old: String, new: String },
    Whole { text: String },
}

impl Change {
    /// The file's new text. An error completes "The file …".
    fn apply(&self, file: &TextFile) -> Result<String, String> {
        let (range, new) = match self {
            Self::Whole { text } => (0..file.text.len(), file.with_own_endings(text)),
            Self::Text { old, new } => (locate(&file.text, old)?, file.with_own_endings(new)),
            Self::Lines { first, last, text } => return replace_lines(file, *first, *last, text),
        };
        Ok([&file.text[..range.start], &new, &file.text[range.end..]].concat())
    }

    fn input(&self, name: &str) -> Value {
        match self {
            Self::Lines { first, last, text } => {
                json!({"path": name, "start_line": first, "end_line": last, "text": text})
            }
            Self::Text { old, new } => json!({"path": name, "old": old, "new": new}),
            Self::Whole { text } => json!({"path": name, "text": text}),
        }
    }
}

fn replace_lines(file: &TextFile, first: usize, last: usize, text: &str) -> Result<String, String> {
    let ending = file.with_own_endings("\n");
    // Worked on as if it ended with a newline, which is taken off again.
    let is_open = !file.text.is_empty() && !file.text.ends_with('\n');
    let closed = if is_open { format!("{}{ending}", file.text) } else { file.text.clone() };
    let lines: Vec<_> = closed.split_inclusive('\n').collect();
    let appends = first == lines.len() + 1 && last == first;
    if first == 0 || last + 1 < first || (last > lines.len() && !appends) {
        return Err(format!("has {}, so lines {first} to {last} are not a range of it", count(lines.len(), "line")));
    }
    let new = if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    let result =
        [lines[..first - 1].concat(), file.with_own_endings(&new), lines[last.min(lines.len())..].concat()].concat();
    Ok(result.strip_suffix(&ending).filter(|_| is_open).unwrap_or(&result).to_owned())
}

/// Where `old` stands, whatever the line endings of either.
fn locate(text: &str, old: &str) -> Result<Range<usize>, String> {
    let (plain, old) = (text.replace("\r\n", "\n"), old.replace("\r\n", "\n"));
    let Some(first) = old.chars().next() else { return Err("cannot be searched for an empty `old`".to_owned()) };
    let line_of = |offset: usize| plain[..offset].matches('\n').count() + 1;
    // Occurrences that overlap count too.
    let next = |&start: &usize| Some(start + first.len_utf8() + plain[start + first.len_utf8()..].find(&old)?);
    let starts: Vec<_> = std::iter::successors(plain.find(&old), next).take(MOST_LINES).collect();
    // Each Windows line ending before an offset moves it by one.
    let real = |offset: usize| text.match_indices("\r\n").fold(offset, |real, (at, _)| real + usize::from(at < real));
    match starts[..] {
        [start] => Ok(real(start)..real(start + old.len())),
        [] => {
            let opening = old.lines().map(str::trim).find(|line| !line.is_empty());
            let near =
                opening.and_then(|line| plain.find(line)).map(|offset| format!("; see line {}", line_of(offset)));
            Err(format!(
                "does not contain `old`: it was not found exactly, spaces included{}",
                near.unwrap_or_default()
            ))
        }
        _ => {
            let lines: Vec<_> = starts.iter().map(|&start| line_of(start)).collect();
            Err(format!(
                "contains `old` more than once, on lines {}; give enough of it to be unique",
                name_some(&lines, 10)
            ))
        }
    }
}

pub struct Editor<'a> {
    pub place: &'a Place,
    pub seen: &'a Seen,
    pub guard: &'a mut Guard,
}

struct Draft {
    before: Option<TextFile>,
    text: String,
    bytes: Vec<u8>,
    /// Counted from 0.
    first_changed: usize,
    remarks: String,
}

impl Editor<'_> {
    pub async fn edit(&mut self, path: &str, change: &Change, gate: &mut Gate) -> ToolResult {
        let path = self.place.resolve(path);
        let name = self.place.name(&path);
        let verb = if matches!(change, Change::Whole { .. }) { "Write" } else { "Edit" };
        let card = Card::new("edit", &format!("{verb} {name}"), change.input(&name)).about(&path);
        let draft = match self.draft(&path, &name, change).await {
            Ok(draft) => draft,
            Err(refusal) => {
                // Nothing is changed, but the refusal quotes the file.
                if self.place.is_guarded(&path) {
                    gate.ask(card).await?
                } else {
                    gate.show(card)
                }
                return Err(refusal);
            }
        };
        gate.ask(card.changing(&path, draft.before.as_ref().map(|file| file.text.as_str()), &draft.text)).await?;
        // The user may have edited it while deciding.
        let hash_now = TextFile::read(&path).map(|file| file.map(|file| file.hash));
        if hash_now != Ok(draft.before.as_ref().map(|file| file.hash.clone())) {
            return Err(stale(&name));
        }
        text_file::write(&path, &draft.bytes)
            .map_err(|error| failed(format!("{name} could not be written: {error}.")))?;
        let total = draft.text.lines().count();
        let text = match change {
            Change::Whole { .. } => format!("Wrote {name} ({}).", count(total, "line")),
            _ => format!("Edited.\n{}", framed(&name, &draft.text, window(total, Some(draft.first_changed + 1)))),
        };
        Ok(Observation { seen: Some((path, text_file::hash(&draft.bytes))), ..done(text + &draft.remarks) })
    }

    async fn draft(&mut self, path: &Path, name: &str, change: &Change) -> Result<Draft, Observation> {
        let refuse = |cause: String| failed(format!("Nothing was changed: {name} {cause}."));
        let before = TextFile::read(path).map_err(refuse)?;
        match &before {
            None if !matches!(change, Change::Whole { .. }) => return Err(missing(name)),
            Some(file) if self.seen.get(path).is_some_and(|hash| *hash != file.hash) => return Err(stale(name)),
            _ => {}
        }
        let empty = TextFile::empty();
        let file = before.as_ref().unwrap_or(&empty);
        let text = change.apply(file).map_err(refuse)?;
        let bytes = file.encode(&text).map_err(refuse)?;
        let revision = Revision::new(&file.text, &text);
        let remarks = self.guard.check(self.place, path, &revision).await.map_err(|errors| {
            let around = |lines: &Range<usize>| {
                lines.start.saturating_sub(MARGIN)..lines.end.min(lines.start + MOST_LINES) + MARGIN
            };
            failed(format!(
                "Edit rejected: it would add a syntax error, so {name} was not changed.\n{errors}\n\n\
                 How it would have looked:\n{}\nThe original, which still stands:\n{}",
                numbered(&text, around(&revision.added)),
                if before.is_some() { numbered(&file.text, around(&revision.removed)) } else { "(no file)".to_owned() },
            ))
        })?;
        let first_changed = revision.added.start;
        Ok(Draft { before, text, bytes, first_changed, remarks })
    }
}

fn stale(name: &str) -> Observation {
    failed(format!("Edit refused: {name} has changed since you last viewed it. View it again first."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(text: &str, change: &Change) -> Result<String, String> {
        let mut file = TextFile::empty();
        file.text = text.to_owned();
        change.apply(&file)
    }

    #[test]
    fn lines_are_replaced_inserted_and_deleted_with_the_endings_kept() {
        let cases = [
            ("a\r\nb\r\nc\n", (2, 2, "x\ny"), Some("a\r\nx\r\ny\r\nc\n")),
            ("a\nb", (2, 2, "x\n"), Some("a\nx")),
            ("a\nb", (3, 3, "c"), Some("a\nb\nc")),
            ("a\nb\n", (1, 0, "top"), Some("top\na\nb\n")),
            ("a\nb\n", (1, 1, ""), Some("b\n")),
            ("", (1, 1, "a"), Some("a\n")),
            ("a\nb\n", (0, 1, "x"), None),
            ("a\nb\n", (2, 3, "x"), None),
            ("a\nb\n", (3, 1, "x"), None),
            ("a\nb\n", (4, 3, "x"), None),
        ];
        for (text, (first, last, new), expected) in cases {
            let change = Change::Lines { first, last, text: new.to_owned() };
            assert_eq!(applied(text, &change).ok().as_deref(), expected, "{text:?} {first} {last}");
        }
    }

    #[test]
    fn text_is_replaced_only_where_it_is_unique() {
        let replace = |text, old: &str| applied(text, &Change::Text { old: old.to_owned(), new: "x\ny".to_owned() });
        assert_eq!(replace("é\r\nb\r\nc\r\nd\r\n", "b\nc").unwrap(), "é\r\nx\r\ny\r\nd\r\n");
        assert_eq!(replace("a\r\nb\r\nc", "\nb\n").unwrap(), "ax\r\nyc");
        assert!(replace("aaa", "aa").unwrap_err().contains("more than once"));
        assert!(replace("a\n  b\n", "\tb").unwrap_err().contains("see line 2"));
    }
}
