//! The result of a call, with the details that Claude Code files beside it.

use std::fmt::Write;

use serde_json::Value;

use super::super::entry::Ending;
use super::super::files::{Change, Edit, Excerpt};
use super::super::json::{items, string};
use super::super::tools;

pub fn ending(block: &Value, details: &Value) -> Ending {
    let mut ending = tools::ending(string(&block["tool_use_id"]), &block["content"]);
    // The flag is the last word: a command may print anything.
    ending.failed = block["is_error"] == true || details["interrupted"] == true;
    ending.exit_code = ending.exit_code.filter(|_| ending.failed);
    ending.changes = changes(details);
    let file = &details["file"];
    if let Some((content, first_line)) = file["content"].as_str().zip(file["startLine"].as_u64()) {
        let is_whole = first_line <= 1 && file["numLines"] == file["totalLines"];
        let text = if is_whole { content.to_owned() } else { format!("{content}\n") };
        let excerpt = Excerpt { first_line: (first_line as u32).max(1) as usize, text, is_whole };
        ending.seen.push(Edit::Saw(excerpt).of(string(&file["filePath"])));
    }
    ending
}

/// What an edit did, from the file as it was or else from the hunks. Without either, the call's arguments must do.
fn changes(details: &Value) -> Vec<Change> {
    let path = string(&details["filePath"]);
    let edit = match details["oldString"].as_str() {
        Some(old) => Some(Edit::Replace {
            old: old.to_owned(),
            new: string(&details["newString"]).to_owned(),
            everywhere: details["replaceAll"] == true,
        }),
        None => details["content"].as_str().map(|content| Edit::Write(content.to_owned())),
    };
    if let Some((original, edit)) = details["originalFile"].as_str().filter(|text| !text.is_empty()).zip(edit) {
        return vec![Edit::saw_whole(original).of(path), edit.of(path)];
    }
    let mut hunks = String::new();
    for hunk in items(&details["structuredPatch"]) {
        let [old, old_count, new, new_count] = ["oldStart", "oldLines", "newStart", "newLines"].map(|key| &hunk[key]);
        let _ = writeln!(hunks, "@@ -{old},{old_count} +{new},{new_count} @@");
        hunks.extend(items(&hunk["lines"]).iter().flat_map(|line| [string(line), "\n"]));
    }
    (!hunks.is_empty()).then(|| Edit::Hunks(hunks).of(path)).into_iter().collect()
}
