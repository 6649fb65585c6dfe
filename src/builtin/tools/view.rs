//! `view`: a window of numbered lines.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use serde_json::json;

use super::Place;
use super::gate::{Card, Gate};
use super::result::{ToolResult, done, failed};
use super::text_file::TextFile;
use crate::builtin::conversation::Observation;
use crate::text::{count, name_some};

const WINDOW: usize = 100;
/// A line that is asked for stands a sixth of the way down.
const LEAD: usize = WINDOW / 6;
const OVERLAP: usize = 2;
const LONGEST_LINE: usize = 500;
const MOST_NAMES: usize = 200;

pub async fn view(place: &Place, path: &str, line: Option<usize>, gate: &mut Gate) -> ToolResult {
    let path = place.resolve(path);
    let name = place.name(&path);
    let read = || TextFile::read(&path);
    let mut input = json!({"path": name});
    if let Some(total) = read().ok().flatten().map(|file| file.text.lines().count()).filter(|total| *total > WINDOW) {
        (input["offset"], input["limit"]) = ((window(total, line).start + 1).into(), WINDOW.into());
    }
    place.ask_to_read(&path, Card::new("read", &format!("View {name}"), input).about(&path), gate).await?;
    if path.is_dir() {
        return list(&path, &name);
    }
    let file = read().map_err(|cause| failed(format!("{name} {cause}.")))?.ok_or_else(|| missing(&name))?;
    let total = file.text.lines().count();
    let shown = window(total, line);
    let mut text = framed(&name, &file.text, shown.clone());
    text.extend(file.guessed_encoding().map(|name| format!("(Read as {name}, which edits keep.)\n")));
    if shown.end < total {
        let _ = write!(text, "To read on, view line {}.", (shown.end - OVERLAP + LEAD + 1).min(total));
    } else if line.is_some_and(|line| line > total) {
        text += "The line that you asked for is past the end.";
    }
    Ok(Observation { seen: Some((path, file.hash)), ..done(text) })
}

pub fn missing(name: &str) -> Observation {
    failed(format!("{name} does not exist. `find_file` finds a file by its name."))
}

fn list(folder: &Path, name: &str) -> ToolResult {
    let entries = folder.read_dir().map_err(|error| failed(format!("{name} cannot be read: {error}.")))?.flatten();
    let label = |entry: std::fs::DirEntry| {
        format!("{}{}", entry.file_name().to_string_lossy(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = entries.map(label).collect();
    names.sort();
    Ok(done(format!("{name} is a folder of {}: {}", count(names.len(), "item"), name_some(&names, MOST_NAMES))))
}

/// Counted from 0.
pub fn window(total: usize, line: Option<usize>) -> Range<usize> {
    let start = line.unwrap_or(1).saturating_sub(LEAD + 1).min(total.saturating_sub(WINDOW));
    start..total.min(start + WINDOW)
}

pub fn shortened(line: &str, limit: usize) -> String {
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}[… {} more bytes]", &line[..end], line.len() - end),
        None => line.to_owned(),
    }
}

pub fn numbered(text: &str, lines: Range<usize>) -> String {
    let lines = text.lines().enumerate().skip(lines.start).take(lines.len());
    lines.map(|(index, line)| format!("{}:{}\n", index + 1, shortened(line, LONGEST_LINE))).collect()
}

/// The lines, and how many lie above and below them.
pub fn framed(name: &str, text: &str, lines: Range<usize>) -> String {
    let total = text.lines().count();
    let more = |number: usize, side: &str| match number {
        0 => String::new(),
        _ => format!("({} {side})\n", count(number, "more line")),
    };
    let (above, below) = (more(lines.start, "above"), more(total.saturating_sub(lines.end), "below"));
    format!("[File: {name} ({} total)]\n{above}{}{below}", count(total, "line"), numbered(text, lines))
}
