//! What a tool call is about to do, read leniently: no two agents fill in the same fields.

use std::path::Path;

use serde_json::Value;

use super::json::{items, text_at};
use super::profile::{Profile, Quirk};
use crate::run::{Action, ActionKind, FileChange, FileVersion};

pub struct ActionReader<'a> {
    pub profile: &'a Profile,
    pub workspace: &'a Path,
}

impl ActionReader<'_> {
    /// A path as the user thinks of it.
    fn relative(&self, path: &str) -> String {
        match Path::new(path).strip_prefix(self.workspace) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) => inside.to_string_lossy().into_owned(),
            Err(_) => path.to_owned(),
        }
    }

    pub fn action(&self, fields: &Value) -> Action {
        let input = &fields["rawInput"];
        let title = text_at(fields, &["/title"]).unwrap_or_default();
        let is_mcp = fields["_meta"]["is_mcp_tool_call"] == true;
        let kind = match fields["kind"].as_str() {
            Some("read") => ActionKind::Read,
            Some("search") => ActionKind::Search,
            Some("edit") => ActionKind::Edit,
            Some("delete") => ActionKind::Delete,
            Some("move") => ActionKind::Move,
            Some("execute") if !is_mcp => ActionKind::Command,
            Some("fetch") => ActionKind::Fetch,
            _ => ActionKind::Other,
        };
        let given = match ["command", "cmd"].iter().find_map(|key| input.get(key)) {
            Some(Value::Array(words)) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
            Some(Value::String(command)) => Some(command.clone()),
            _ => None,
        };
        // An editor tool's `command` is a verb such as "view"; it comes with a `path`.
        let command = match kind {
            ActionKind::Command => given.or_else(|| self.profile.has(Quirk::CommandInTitle).then(|| title.to_owned())),
            ActionKind::Read | ActionKind::Search | ActionKind::Edit => given.filter(|_| input.get("path").is_none()),
            _ => None,
        };
        let kind = if command.is_some() { ActionKind::Command } else { kind };

        let located =
            items(&fields["locations"]).chain(items(&fields["content"]).filter(|item| item["type"] == "diff"));
        let named = text_at(input, &["/file_path", "/filePath", "/filepath", "/notebook_path", "/path"]);
        let mut paths: Vec<String> = Vec::new();
        for path in located.filter_map(|item| item["path"].as_str()).chain(named).map(|path| self.relative(path)) {
            if kind != ActionKind::Command && !paths.contains(&path) {
                paths.push(path);
            }
        }
        let said_folder = || {
            let text =
                text_at(fields, &["/content/0/content/text"]).filter(|_| self.profile.has(Quirk::CommandInTitle))?;
            Some(text.strip_prefix("[in ")?.split_once(']')?.0)
        };
        let folder = text_at(input, &["/workdir", "/directory", "/cwd"]).or_else(said_folder);
        let range = || input["view_range"][0].as_u64().zip(input["view_range"][1].as_u64());
        let window = input["limit"].as_u64().map(|limit| {
            let first = input["offset"].as_u64().unwrap_or(1).max(1);
            (first, first.saturating_add(limit.saturating_sub(1)))
        });
        Action {
            kind,
            title: title.replace(&format!("{}/", self.workspace.display()), ""),
            command,
            folder: folder.map(|folder| self.relative(folder)).filter(|folder| folder != "."),
            paths,
            query: text_at(input, &["/pattern", "/query", "/url"]).map(str::to_owned),
            lines: window.or_else(range).filter(|_| kind == ActionKind::Read),
            ..Action::default()
        }
    }

    pub fn proposed_changes(&self, fields: &Value) -> Vec<FileChange> {
        let change = |path: &str, before: Option<&str>, after: Option<&str>| FileChange {
            path: self.relative(path).as_str().into(),
            before: before.map(FileVersion::text),
            after: after.map(FileVersion::text),
        };
        let diffs = items(&fields["content"]).filter(|item| item["type"] == "diff");
        let mut changes: Vec<_> = diffs
            .map(|diff| {
                change(diff["path"].as_str().unwrap_or_default(), diff["oldText"].as_str(), diff["newText"].as_str())
            })
            .collect();
        let input = &fields["rawInput"];
        if let Some(path) =
            text_at(input, &["/path", "/file_path"]).filter(|_| changes.is_empty() && fields["kind"] == "edit")
        {
            let before = text_at(input, &["/old_str", "/old_string"]);
            let after = text_at(input, &["/new_str", "/new_string", "/file_text", "/content"]);
            changes.extend(before.or(after).map(|_| change(path, before, after.or(Some("")))));
        }
        changes
    }
}
