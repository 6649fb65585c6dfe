//! What a tool call is about to do, read leniently: no two agents fill in the same fields.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::identity::Identity;
use super::json::{items, text_at};
use super::own_files::OwnFiles;
use super::profile::{Profile, Quirk};
use crate::run::{Action, ActionKind, FileChange, FileVersion};
use crate::toolbox;

/// What an editor tool has as its `command`, beside a `path`.
const EDITOR_VERBS: &[&str] = &["view", "create", "str_replace", "insert", "undo_edit"];
const TYPING_TOOL: &str = "write_stdin";

pub struct ActionReader<'a> {
    pub profile: &'a Profile,
    pub workspace: &'a Path,
    /// The agent's relative paths start here.
    pub subfolder: &'a Path,
    pub own_files: &'a OwnFiles,
}

impl ActionReader<'_> {
    /// A path as the user thinks of it.
    fn relative(&self, path: &str) -> String {
        match Path::new(path).strip_prefix(self.workspace) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) => inside.to_string_lossy().into_owned(),
            Err(_) if path.starts_with('~') || self.subfolder == Path::new("") => path.to_owned(),
            Err(_) => self.subfolder.join(path).components().collect::<PathBuf>().to_string_lossy().into_owned(),
        }
    }

    /// The command that a call runs, if it runs one.
    fn command(&self, fields: &Value, kind: ActionKind) -> Option<String> {
        let input = &fields["rawInput"];
        let given = match ["command", "cmd"].iter().find_map(|key| input.get(key)) {
            Some(Value::Array(words)) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
            Some(Value::String(command)) if self.profile.has(Quirk::QuotesCommands) => Some(as_written(command)),
            Some(Value::String(command)) => Some(command.clone()),
            _ => None,
        };
        if kind == ActionKind::Command {
            return given.or_else(|| {
                self.profile.has(Quirk::CommandInTitle).then(|| fields["title"].as_str().unwrap_or_default().to_owned())
            });
        }
        given.filter(|word| input.get("path").is_none() || !EDITOR_VERBS.contains(&word.as_str()))
    }

    pub fn action(&self, fields: &Value, identity: Identity) -> Action {
        let input = &fields["rawInput"];
        let title = text_at(fields, &["/title"]).unwrap_or_default();
        let kind = match (fields["kind"].as_str(), identity) {
            (Some("read"), _) => ActionKind::Read,
            (Some("search"), _) => ActionKind::Search,
            (Some("edit"), _) => ActionKind::Edit,
            (Some("delete"), _) => ActionKind::Delete,
            (Some("move"), _) => ActionKind::Move,
            (Some("fetch"), _) => ActionKind::Fetch,
            (_, Identity::Ours | Identity::Foreign) => ActionKind::Other,
            (Some("execute"), _) => ActionKind::Command,
            (_, Identity::Known(tool)) => tool.kind(),
            (_, Identity::Unknown) => ActionKind::Other,
        };
        let command = self.command(fields, kind).filter(|_| !identity.is_housekeeping());
        // Another server's tool stays unknown, so that deny rules see its command and nothing is allowed on it.
        let kind = match (&command, identity) {
            (Some(_), Identity::Foreign) => ActionKind::Other,
            (Some(_), _) => ActionKind::Command,
            (None, _) => kind,
        };

        let located =
            items(&fields["locations"]).chain(items(&fields["content"]).filter(|item| item["type"] == "diff"));
        let named = text_at(input, &["/file_path", "/filePath", "/filepath", "/notebook_path", "/path"]);
        let mut paths: Vec<String> = Vec::new();
        for path in located.filter_map(|item| item["path"].as_str()).chain(named).map(|path| self.relative(path)) {
            if kind != ActionKind::Command && !paths.contains(&path) {
                paths.push(path);
            }
        }
        // "[in FOLDER] (DESCRIPTION)"
        let said = text_at(fields, &["/content/0/content/text"]).filter(|_| self.profile.has(Quirk::CommandInTitle));
        let said_folder = || Some(said?.strip_prefix("[in ")?.split_once(']')?.0);
        let said_intent = || Some(said?.strip_prefix('[')?.split_once("] (")?.1.rsplit_once(')')?.0);
        let folder = text_at(input, &["/workdir", "/directory", "/cwd"]).or_else(said_folder);
        let folder = folder.or(command.as_ref().map(|_| "."));
        let range = || input["view_range"][0].as_u64().zip(input["view_range"][1].as_u64());
        let window = input["limit"].as_u64().map(|limit| {
            let first = input["offset"].as_u64().unwrap_or(1).max(1);
            (first, first.saturating_add(limit.saturating_sub(1)))
        });
        let is_told_by_arguments = matches!(kind, ActionKind::Search | ActionKind::Fetch | ActionKind::Other);
        let mut action = Action {
            kind,
            title: title.replace(&format!("{}/", self.workspace.display()), ""),
            command,
            folder: folder.map(|folder| self.relative(folder)).filter(|folder| folder != "."),
            paths,
            query: text_at(input, &["/pattern", "/query", "/url"]).map(str::to_owned),
            lines: window.or_else(range).filter(|_| kind == ActionKind::Read),
            phrase: None,
            tool: None,
            intent: match identity {
                // There, a `description` is as likely to be what the tool is given.
                Identity::Foreign => None,
                _ => toolbox::intent(input).or_else(|| toolbox::intent(&json!({"description": said_intent()?}))),
            },
            arguments: if is_told_by_arguments { toolbox::deciding_arguments(input) } else { String::new() },
        };
        if let (Identity::Known(tool), None) = (identity, &action.command) {
            tool.describe(&mut action, input);
        }
        if let Some(typed) = action.command.as_deref().filter(|_| self.profile.has(Quirk::QuotesCommands))
            && let Some((typed, tool)) = typed_text(typed).zip(toolbox::find(TYPING_TOOL))
        {
            action.command = Some(typed);
            tool.describe(&mut action, &Value::Null);
        }
        self.own_files.recognise(&mut action);
        action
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

/// Codex quotes a script to make it one word of `bash -lc`. Its adapter takes that off only if it is one pair of quotes.
fn as_written(command: &str) -> String {
    let is_one_pair = |quote| {
        command.strip_prefix(quote).is_some_and(|rest: &str| rest.find(quote) == Some(rest.len().wrapping_sub(1)))
    };
    match shlex::split(command).as_deref() {
        // A script that merely ends in a comment is one word too, and has no quotes around it.
        Some([script])
            if command.contains(['"', '\'']) && !is_one_pair('"') && !is_one_pair('\'') && !has_comment(command) =>
        {
            script.clone()
        }
        _ => command.to_owned(),
    }
}

fn has_comment(command: &str) -> bool {
    shlex::split(&format!("{command} end")).is_none_or(|words| words.len() != 2)
}

/// The text in "write_stdin --session-id 7 TEXT", which is how Codex asks to type into a command that runs.
pub fn typed_text(command: &str) -> Option<String> {
    let words = shlex::split(command.strip_prefix(TYPING_TOOL)?.strip_prefix(" --session-id ")?)?;
    if let [_, text] = &words[..] { Some(text.trim_end_matches('\n').to_owned()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_codex_quoted_is_read_as_written() {
        for script in
            ["grep -c '^1' notes.txt", r#"rg "a b" 'c$' | wc -l"#, "echo 'hi!' \"$HOME\"", "cat <<'E'\n`x`\nE"]
        {
            assert_eq!(as_written(&shlex::try_quote(script).unwrap()), script);
        }
        for plain in ["ls", "echo 'a b'", "'./my script.sh'", "\"ls\" # it's", "ls # \"x\"", "a 'b"] {
            assert_eq!(as_written(plain), plain);
        }
    }
}
