//! Tool calls and their results. Agents share many tools, and ATIF keeps each agent's own names for them.

use serde_json::Value;

use super::entry::{Call, Ending};
use super::files::{Change, Edit, Excerpt};
use super::json::{between, first, items, string, text, unpacked};
use super::plan::{self, TaskChange};
use crate::run::{Action, ActionKind, StepKind};
use crate::text::{is_among, one_line};
use crate::toolbox::{self, Meaning};

const SHELLS: &str = "bash shell shell_command exec_command local_shell container.exec execute_bash terminal \
    bash_command run_shell_command run_command run_terminal_cmd powershell run monitor";
const EDITORS: &str = "str_replace_editor str_replace_based_edit_tool file_editor text_editor";
const PATH: &[&str] = &["file_path", "path", "filePath", "absolute_path", "notebook_path", "dir_path", "filename"];

pub fn command(id: &str, command: &str) -> Call {
    let action = Action { kind: ActionKind::Command, command: Some(command.to_owned()), ..Action::default() };
    Call { id: id.to_owned(), action, ..Call::default() }
}

/// A command line, or a list of words. A shell that only wraps a script is left out.
pub fn command_line(value: &Value) -> Option<String> {
    let words: Vec<_> = items(value).iter().map(string).collect();
    match words[..] {
        [] => value.as_str().map(str::to_owned),
        [shell, "-c" | "-lc", script] if shell.ends_with("sh") => Some(script.to_owned()),
        _ => Some(shlex::try_join(words.iter().copied()).unwrap_or_else(|_| words.join(" "))),
    }
}

pub fn call(id: &str, name: &str, arguments: &Value) -> Call {
    let (arguments, tool) = (&unpacked(arguments), name.to_ascii_lowercase());
    let field = |keys: &[&str]| string(first(arguments, keys));
    let path = field(PATH);
    let paths = Some(path.to_owned()).filter(|path| !path.is_empty()).into_iter().collect();
    let mut call = Call { id: id.to_owned(), ..Call::default() };
    call.action = Action { title: name.to_owned(), paths, intent: toolbox::intent(arguments), ..Action::default() };
    let query = |keys: &[&str]| Some(field(keys).to_owned()).filter(|query| !query.is_empty());
    let label = |sentence: String| Some((StepKind::Other, sentence));
    let line = command_line(first(arguments, &["command", "cmd", "keystrokes"])).filter(|_| is_among(&tool, SHELLS));
    if let Some(line) = line {
        return shell_call(id, &line, arguments);
    }
    match if is_among(&tool, EDITORS) { field(&["command"]) } else { &tool } {
        "read" | "view" | "read_file" | "view_image" | "notebookread" => {
            call.action.kind = ActionKind::Read;
            let (range, offset) = (&arguments["view_range"], arguments["offset"].as_u64().unwrap_or(1));
            let limited = arguments["limit"].as_u64().map(|limit| (offset, offset.saturating_add(limit.max(1) - 1)));
            call.action.lines = range[0].as_u64().zip(range[1].as_u64()).or(limited);
        }
        "grep" | "glob" | "ls" | "search" | "grep_files" | "list_dir" | "list_directory" | "search_file_content" => {
            (call.action.kind, call.action.query) = (ActionKind::Search, query(&["pattern", "query"]));
        }
        "webfetch" | "websearch" | "web_fetch" | "web_search" | "google_web_search" | "fetch" | "browse"
        | "browser_navigate" => (call.action.kind, call.action.query) = (ActionKind::Fetch, query(&["url", "query"])),
        "write" | "create" | "write_file" | "edit" | "str_replace" | "replace" | "multiedit" | "insert"
        | "undo_edit" | "notebookedit" => {
            call.action.kind = ActionKind::Edit;
            let edits = arguments["edits"].as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
            call.changes = edits.iter().filter_map(edit).map(|edit| edit.of(path)).collect();
        }
        "apply_patch" => return patch_call(id, arguments.as_str().unwrap_or(field(&["input", "patch", "patchText"]))),
        "execute_ipython_cell" | "run_ipython" | "python" => return python_call(id, field(&["code"])),
        "todowrite" | "todo_write" | "update_plan" | "task_tracker" | "task_tracking" | "write_todos" | "todo_list" => {
            call.plan =
                first(arguments, &["todos", "plan", "task_list", "items"]).as_array().map(|plan| plan::read(plan));
            call.label = label("Updated its plan".to_owned());
        }
        "taskcreate" => {
            (call.task, call.label) = (Some(TaskChange::creating(arguments)), label("Added to its plan".to_owned()))
        }
        "taskupdate" => {
            (call.task, call.label) = (Some(TaskChange::updating(arguments)), label("Updated its plan".to_owned()))
        }
        "askuserquestion" | "ask_user_question" | "request_user_input" | "request_user_input_async" => {
            let questions: Vec<_> = items(&arguments["questions"]).iter().map(|it| string(&it["question"])).collect();
            call.input = questions.join("\n");
            call.label = Some((StepKind::Question, format!("Asked: {}", one_line(&call.input, 200))));
        }
        "delegate" => {
            call.label = label(format!("Delegated: {}", one_line(field(&["prompt", "message", "agent"]), 80)))
        }
        "think" => (call.is_thinking, call.input) = (true, field(&["thought"]).to_owned()),
        "write_stdin" if field(&["chars"]).is_empty() => call.label = label("Waited for more output".to_owned()),
        "finish" | "submit" | "mark_task_complete" => call.label = label("Said that it had finished".to_owned()),
        _ => describe(&mut call, name, arguments),
    }
    let has_arguments = arguments.as_object().map_or(!arguments.is_null(), |fields| !fields.is_empty());
    let is_told = !matches!(call.action.kind, ActionKind::Delegate | ActionKind::Internal | ActionKind::Other);
    if !is_told && call.input.is_empty() && has_arguments {
        let prompt =
            first(arguments, &["prompt", "message"]).as_str().filter(|_| call.action.kind == ActionKind::Delegate);
        call.input = prompt.or(arguments.as_str()).map_or_else(|| arguments.to_string(), str::to_owned);
    }
    // The `description` of an unknown tool, or of an entry in a plan, is its content and not a reason.
    call.action.intent.take_if(|_| !is_told && call.action.phrase.is_none());
    if !is_told || call.action.kind == ActionKind::Search {
        call.action.arguments = if arguments.is_object() && !call.is_thinking {
            toolbox::deciding_arguments(arguments)
        } else {
            call.input.clone()
        };
    }
    call
}

/// For a tool that has no special reading here.
fn describe(call: &mut Call, name: &str, arguments: &Value) {
    let Some(tool) = toolbox::find(name) else { return };
    // A live run has no step for bookkeeping. A log is read to see all that was called.
    if tool.meaning == Meaning::Bookkeeping {
        let sentence = match name {
            "TaskGet" | "TaskList" => "Looked at its plan",
            "ToolSearch" | "tool_search" => "Looked up tools",
            "ListAgents" | "list_agents" => "Listed its subagents",
            "exec" => "Ran a script that calls its tools",
            "wait" => "Waited for background work",
            _ => "Did its own bookkeeping",
        };
        call.label = Some((StepKind::Other, sentence.to_owned()));
        return;
    }
    call.action.kind = tool.kind();
    call.action.query = first(arguments, &["pattern", "query", "url"]).as_str().map(str::to_owned);
    tool.describe(&mut call.action, arguments);
}

fn shell_call(id: &str, line: &str, arguments: &Value) -> Call {
    let line = if arguments["keystrokes"].is_string() { line.trim_end_matches('\n') } else { line };
    let mut call = command(id, line);
    if line.trim().is_empty() {
        call.label = Some((StepKind::Command, "Waited for more output".to_owned()));
    } else if line.starts_with("apply_patch") || line.starts_with("applypatch") {
        let patch = arguments["command"][1].as_str().filter(|word| word.starts_with("***")).unwrap_or(line);
        call = patch_call(id, patch);
        call.action.command = Some(line.to_owned());
    }
    call.action.intent = toolbox::intent(arguments);
    call.action.folder = first(arguments, &["workdir", "working_directory", "cwd"]).as_str().map(|folder| {
        let path = reqwest::Url::parse(folder).ok().and_then(|url| url.to_file_path().ok());
        path.map_or(folder.to_owned(), |path| path.to_string_lossy().into_owned())
    });
    call
}

fn edit(arguments: &Value) -> Option<Edit> {
    let new = string(first(arguments, &["new_string", "new_str", "newString", "insert_text"])).to_owned();
    if let Some(line) = arguments["insert_line"].as_u64().filter(|_| arguments["command"] == "insert") {
        return Some(Edit::Lines { first: line as u32 as usize + 1, count: 0, new });
    }
    match first(arguments, &["old_string", "old_str", "oldString"]).as_str() {
        Some(old) if !old.is_empty() => {
            Some(Edit::Replace { old: old.to_owned(), new, everywhere: arguments["replace_all"] == true })
        }
        _ if arguments["command"] == "undo_edit" => None,
        _ => Some(Edit::Write(first(arguments, &["file_text", "content", "new_string"]).as_str()?.to_owned())),
    }
}

/// Early OpenHands edited files through Python functions.
fn python_call(id: &str, code: &str) -> Call {
    let mut call = Call { id: id.to_owned(), input: code.to_owned(), ..Call::default() };
    let path = code.split(['\'', '"']).nth(1);
    call.action.kind = match code.trim_start().split('(').next().unwrap_or_default() {
        "open_file" => ActionKind::Read,
        "create_file" | "edit_file_by_replace" | "insert_content_at_line" | "append_file" => ActionKind::Edit,
        _ => ActionKind::Other,
    };
    call.action.title = code.to_owned();
    match path.filter(|_| call.action.kind != ActionKind::Other) {
        Some(path) => call.action.paths.push(path.to_owned()),
        None => call.label = Some((StepKind::Command, format!("Ran Python: {}", one_line(code, 80)))),
    }
    call
}

/// Codex's own kind of patch, whose hunks have no line numbers.
fn patch_call(id: &str, patch: &str) -> Call {
    let mut call = Call { id: id.to_owned(), ..Call::default() };
    call.action = Action { kind: ActionKind::Edit, title: "apply_patch".to_owned(), ..Action::default() };
    for section in patch.split("\n*** ") {
        let (heading, body) = section.split_once('\n').unwrap_or((section, ""));
        let Some((verb, path)) = heading.split_once(": ").map(|(verb, path)| (verb, path.trim())) else { continue };
        let side = |hunk: &str, sign: char| -> String {
            let lines =
                hunk.lines().filter_map(|line| line.strip_prefix([' ', sign]).or(line.is_empty().then_some("")));
            lines.flat_map(|line| [line, "\n"]).collect()
        };
        match verb {
            "Add File" => call.changes.push(Edit::Write(side(body, '+')).of(path)),
            "Delete File" => call.changes.push(Edit::Delete.of(path)),
            "Update File" | "Move to" => {
                let replace = |hunk| Edit::Replace { old: side(hunk, '-'), new: side(hunk, '+'), everywhere: false };
                // The space keeps a bare `@@` from reading as an empty line of context.
                let body = format!("\n{body}").replace("\n@@", "\n@@@ ");
                let hunks =
                    body.trim_start_matches('\n').split("\n@@").filter(|hunk| side(hunk, '-') != side(hunk, '+'));
                call.changes.extend(hunks.map(|hunk| replace(hunk).of(path)));
            }
            _ => continue,
        }
        call.action.paths.push(path.to_owned());
    }
    call
}

/// Reads the exit code and the signs of failure that tools write around their output.
pub fn ending(id: &str, result: &Value) -> Ending {
    const FAILURES: &[&str] = &[
        "ERROR:\n",
        "<tool_use_error>",
        "No replacement was performed",
        "Your proposed edit has introduced new syntax error",
        "[Your proposed edit has introduced new syntax error",
        "[No exact match found",
        "apply_patch verification failed",
        "aborted by user",
        "failed in sandbox",
    ];
    let mut ending = Ending { id: id.to_owned(), output: text(result), ..Ending::default() };
    let wrapped = unpacked(result);
    let exit_code = wrapped["metadata"]["exit_code"].as_i64().or(wrapped["returncode"].as_i64());
    let output = std::mem::take(&mut ending.output);
    let number = |text: &str, open, close| between(text, open, close).and_then(|code| code.trim().parse().ok());
    (ending.exit_code, ending.output) = if exit_code.is_some() {
        let parts = ["output", "output_head", "output_tail"].map(|key| wrapped[key].as_str());
        (exit_code, parts.into_iter().flatten().collect::<Vec<_>>().join("\n[…]\n"))
    } else if let Some((_, rest)) = output.split_once("</returncode>").filter(|_| output.starts_with('<')) {
        let inner = rest.trim().strip_prefix("<output>").and_then(|rest| rest.strip_suffix("</output>"));
        (
            number(&output, "<returncode>", "<"),
            inner.map_or(rest, |inner| inner.strip_prefix('\n').unwrap_or(inner)).to_owned(),
        )
    } else if let Some((head, rest)) = output.split_once("\nOutput:\n").filter(|(head, _)| head.contains("Wall time")) {
        let head = format!("{head}\n");
        (number(&head, "Exit code: ", "\n").or(number(&head, "exited with code ", "\n")), rest.to_owned())
    } else {
        let stated = output.strip_prefix("Exit code ").and_then(|rest| rest.lines().next()?.parse().ok());
        (stated.or(number(&output, "[Command finished with exit code ", "]")), output)
    };
    ending.failed = FAILURES.iter().any(|sign| ending.output.trim_start().starts_with(sign));
    ending.refused = ["The user doesn't want to proceed", "exec command rejected by user", "patch rejected by user"]
        .iter()
        .any(|sign| ending.output.starts_with(sign));
    ending.seen.extend(listed_file(&ending.output));
    ending
}

/// The part of a file that `str_replace_editor` shows after a view or an edit.
fn listed_file(output: &str) -> Option<Change> {
    let path = between(output.lines().next()?, "running `cat -n` on ", ":")?.trim_start_matches("a snippet of ");
    Some(Edit::Saw(Excerpt::of_listing(output, '\t')?).of(path))
}
