//! Commands and patches as Codex's events tell of them.

use serde_json::Value;

use super::super::entry::{Call, Ending};
use super::super::files::Edit;
use super::super::json::{first, string, text};
use super::super::tools;
use crate::run::ActionKind;

pub fn work_ending(id: &str, work: &Value) -> Ending {
    let result = first(work, &["aggregated_output", "stdout", "result", "error"]);
    Ending {
        id: id.to_owned(),
        output: text(result.get("Ok").unwrap_or(result)),
        exit_code: work["exit_code"].as_i64(),
        failed: matches!(string(&work["status"]), "failed" | "declined")
            || work["success"] == false
            || result.get("Err").is_some(),
        ..Ending::default()
    }
}

pub fn file_changes(id: &str, changes: &Value) -> Call {
    let mut call = tools::call(id, "apply_patch", &Value::Null);
    call.action.kind = ActionKind::Edit;
    for (path, change) in changes.as_object().into_iter().flatten() {
        let diff = string(&change["unified_diff"]);
        let edits = match string(&change["type"]) {
            "add" => vec![Edit::Write(text(&change["content"]))],
            "delete" => vec![Edit::saw_whole(string(&change["content"])), Edit::Delete],
            _ => diff.find("@@ -").map(|start| Edit::Hunks(diff[start..].to_owned())).into_iter().collect(),
        };
        call.changes.extend(edits.into_iter().map(|edit| edit.of(path)));
        call.action.paths.push(path.clone());
    }
    call
}
