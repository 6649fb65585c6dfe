//! Background work, plans, reasons, thinking, and what the watchdog makes of them.

use serde_json::{Value, json};

use super::claude_log::*;
use super::{Folder, Imported, Importer, import, try_import_file};
use crate::run::PlanStatus;
use crate::trajectory::ExportFormat;

#[track_caller]
fn session(records: impl IntoIterator<Item = Value>) -> Imported {
    let text = lines(&[vec![task()], records.into_iter().collect()].concat());
    let (mut runs, notes) = import(&text);
    assert_eq!(notes, [""; 0]);
    runs[0].assert_stable(&text);
    runs.remove(0)
}

fn launch(second: u64, id: &str) -> [Value; 2] {
    let input = json!({"command": format!("pytest {id}"), "run_in_background": true});
    [call(second, id, "Bash", input), detailed(second, id, json!({"backgroundTaskId": format!("b{id}")}))]
}

fn notification(id: &str, status: &str, summary: &str) -> String {
    format!(
        "<task-notification>\n<task-id>b{id}</task-id>\n<status>{status}</status>\n<summary>{summary}</summary>\n</task-notification>"
    )
}

#[test]
fn background_work_ends_with_its_later_result() {
    let failure = notification("a", "failed", "Background command \"Expect exit code 0\" failed with exit code 4");
    let output = json!({"task": {"task_id": "bb", "status": "completed", "exitCode": 0, "output": "3 passed in 0.1s"}});
    let later = [
        json!({"type": "queue-operation", "timestamp": time(8), "content": failure}),
        user(9, failure.as_str()),
        call(10, "o", "TaskOutput", json!({"task_id": "bb"})),
        detailed(10, "o", output),
        call(11, "s", "TaskStop", json!({"task_id": "bc"})),
        result(11, "s", "Stopped"),
    ];
    let records = [launch(1, "a"), launch(2, "b"), launch(3, "c"), launch(4, "d")].concat().into_iter().chain(later);
    let imported = session(records.clone());
    let feed = [
        "✗ Ran the tests: exit 4",
        "✓ Ran the tests: 3 passed",
        "✗ Ran the tests: stopped",
        "✓ Running the tests: no result in the log",
        "» System: Background command \"Expect exit code 0\" failed with exit code 4",
        "✓ Checked the output of background work",
        "✓ Stopped background work",
    ];
    assert_eq!(imported.lines(), feed);
    let step = &imported.feed().entries[&1].step;
    assert_eq!((step.is_background, step.milliseconds), (true, Some(7000)));
    super::fuzz::survives_mutation(&lines(&records.collect::<Vec<_>>()));
}

#[test]
fn a_codex_command_that_outlasts_its_call_ends_with_its_exit_code_and_a_thought_counts_once() {
    let item = |payload: Value| json!({"type": "response_item", "payload": payload});
    let event = |payload: Value| json!({"type": "event_msg", "payload": payload});
    let call = |id: &str, name: &str, arguments: Value| {
        item(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}))
    };
    let output = |id: &str, state: &str| {
        item(
            json!({"type": "function_call_output", "call_id": id, "output": format!("Wall time: 1s\nProcess {state}\nOutput:\n")}),
        )
    };
    let (runs, _) = import(lines(&[
        event(json!({"type": "agent_reasoning", "text": "**Testing**\n\nFirst the tests."})),
        item(
            json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "**Testing**\n\nFirst the tests."}]}),
        ),
        call("1", "exec_command", json!({"cmd": "pytest", "justification": "It needs the network"})),
        output("1", "running with session ID 7"),
        call("2", "write_stdin", json!({"session_id": 7, "chars": ""})),
        output("2", "exited with code 2"),
        call("3", "exec_command", json!({"cmd": "pytest"})),
        event(json!({"type": "item_completed", "item": {"type": "CommandExecution", "id": "3", "exit_code": 5}})),
        output("3", "running with session ID 8"),
    ]));
    let feed = ["~ Thought: Testing", "✗ Ran the tests: exit 2", "✗ Waited for more output", "✗ Ran the tests: exit 5"];
    assert_eq!(runs[0].lines(), feed);
    assert_eq!(runs[0].feed().entries[&2].step.intent.as_deref(), Some("It needs the network"));
}

#[test]
fn tasks_make_the_plan_and_a_subagents_own_list_does_not() {
    let create = |second, number: u64, subject: &str| {
        let output = format!("Task #{number} created successfully: {subject}");
        [
            call(second, subject, "TaskCreate", json!({"subject": subject, "description": "More"})),
            result(second, subject, &output),
        ]
    };
    let update = |second: u64, task: &str, status: &str, end: fn(u64, &str, &str) -> Value| {
        let id = second.to_string();
        [call(second, &id, "TaskUpdate", json!({"taskId": task, "status": status})), end(second, &id, "")]
    };
    let own =
        with(call(9, "t", "TodoWrite", json!({"todos": [{"content": "Mine"}]})), json!({"parent_tool_use_id": "d"}));
    let records = [
        create(1, 7, "Parse"),
        create(2, 8, "Print"),
        create(3, 9, "Polish"),
        update(4, "7", "completed", result),
        update(5, "9", "deleted", result),
        update(6, "8", "completed", error),
        [delegate(8, "d"), own],
    ];
    let imported = session(records.concat());
    let plan: Vec<_> = imported.run.plan.iter().map(|entry| (entry.text.as_str(), entry.status)).collect();
    assert_eq!(plan, [("Parse", PlanStatus::Completed), ("Print", PlanStatus::Pending)]);
    let feed =
        ["✓ Added to its plan: Polish", "✓ Marked as done in its plan: Parse", "✓ Dropped from its plan: Polish"];
    assert_eq!(imported.lines()[2..5], feed);
    assert!(imported.feed().entries.values().all(|entry| entry.step.intent.is_none()));
}

#[test]
fn reasons_and_thinking_are_exported_as_text_and_masked() {
    let thinking = format!("Which key?\n<b>Perhaps</b> ghp_{}", "b".repeat(30));
    let cut = format!("{} ghp_{}", "x".repeat(146), "b".repeat(30));
    let imported = session([
        reply(1, json!({"type": "thinking", "thinking": thinking})),
        call(
            1,
            "1",
            "Bash",
            json!({"command": "rm a.py", "description": "Only <i>list</i>\u{1b}[2J with password=hunter2hunter2"}),
        ),
        result(2, "1", "hunter2hunter2"),
        call(3, "2", "Bash", json!({"command": "ls", "description": cut})),
    ]);
    assert_eq!(imported.lines()[..2], ["~ Thought: Which key?", "✓ Deleted a.py"]);
    assert_eq!(imported.feed().entries[&1].text, thinking);
    for (format, reason, thought) in [
        (ExportFormat::Atif, "\"description\": \"Only <i>list</i> with", "\"reasoning_content\": \"Which key?\\n<b>"),
        (ExportFormat::Markdown, "reason: “Only &lt;i&gt;list", "Thinking</summary>\n\n```text\nWhich key?\n<b>"),
        (ExportFormat::Html, "reason\">Only &lt;i&gt;list", "<div class=prose>Which key?\n&lt;b&gt;"),
    ] {
        let export = crate::trajectory::export(imported.report(), format, true);
        assert_eq!(export.masked, Some(2));
        let document = export.document;
        assert!(document.contains(reason) && document.contains(thought), "{document}");
        assert!(!document.contains("hunter2") && !document.contains("ghp"), "{document}");
    }
}

#[test]
fn thinking_is_read_from_each_format_that_has_it() {
    let reply = json!({"choices": [{"message": {"reasoning_content": "Hm"}}], "id": "r"});
    for file in [
        json!({"schema_version": "ATIF-v1.6", "steps": [{"source": "agent", "reasoning_content": "Hm"}]}),
        json!({"trajectory": [{"action": "ls", "thinking_blocks": [{"thinking": "Hm"}]}]}),
        json!({"info": {}, "messages": [{"role": "assistant", "extra": {"response": reply}}]}),
        json!({"action": "run", "args": {"command": "ls"}, "tool_call_metadata": {"model_response": reply}}),
        json!({"kind": "ActionEvent", "source": "agent", "thought": "<think>Hm</think>Look."}),
        json!({"kind": "ActionEvent", "source": "agent", "tool_name": "think", "action": {"thought": "Hm"}}),
        json!({"type": "item.completed", "item": {"type": "reasoning", "text": "Hm"}}),
    ] {
        let imported = &import(file.to_string()).0[0];
        assert_eq!(
            (imported.lines()[0].as_str(), imported.feed().entries[&1].text.as_str()),
            ("~ Thought: Hm", "Hm"),
            "{file}"
        );
    }
}

#[test]
fn the_watchdog_counts_replies_compares_all_arguments_and_lets_an_agent_answer_notices() {
    let edits = |reply: fn(u64) -> u64| {
        let edit = move |n: u64| {
            let input = json!({"file_path": "a.py", "old_string": n.to_string(), "new_string": ""});
            [call(reply(n), &n.to_string(), "Edit", input), error(n, &n.to_string(), "File has not been read yet")]
        };
        session((1..=3).flat_map(edit)).findings()
    };
    assert_eq!((edits(|_| 1), edits(|n| n)), (0, 1));
    let searches = |glob: fn(u64) -> u64| {
        let search = move |n: u64| {
            let input = json!({"pattern": "x", "glob": format!("*.{}", glob(n))});
            [call(n, &n.to_string(), "Grep", input), result(n, &n.to_string(), "No files found")]
        };
        session((1..=4).flat_map(search)).findings()
    };
    assert_eq!((searches(|n| n), searches(|_| 1)), (0, 1));
    let answers = (1..=3).flat_map(|n| [user(n, notification("a", "completed", "Done")), says(n, "Noted.")]);
    assert_eq!((session(answers).findings(), session((1..=3).map(|n| says(n, "Noted."))).findings()), (0, 1));
}

#[test]
fn each_subagent_is_watched_by_itself() {
    let failures = |parents: [Option<&str>; 3]| {
        let attempt = |(n, parent): (u64, Option<&str>)| {
            let records = [call(n, &n.to_string(), "Bash", json!({"command": "make"})), error(n, &n.to_string(), "No")];
            records.map(|record| with(record, json!({"parent_tool_use_id": parent})))
        };
        let imported =
            session([delegate(1, "a"), delegate(1, "b")].into_iter().chain((2..).zip(parents).flat_map(attempt)));
        imported.tree().into_iter().filter(|line| line.contains("Watchdog")).collect::<Vec<_>>()
    };
    assert_eq!(failures([None, Some("a"), Some("b")]), [""; 0]);
    assert!(failures([Some("b"); 3])[0].starts_with("2: ✗ Watchdog: Got the same error 3 times"));
}

#[test]
fn a_compressed_log_reads_as_the_plain_one_and_a_broken_one_is_refused() {
    let text = lines(&[task(), read(1, "a.py"), result(2, "a.py", &"long ".repeat(100_000))]);
    let (folder, packed) = (Folder::new(), zstd::encode_all(text.as_bytes(), 1).unwrap());
    folder.append("a.jsonl.zst", &packed);
    folder.import("a.jsonl.zst").0.assert_same(&import(&text).0[0], "compressed");
    assert!(Importer::open(&folder.path("a.jsonl.zst"), true).err().unwrap().cause.contains("is compressed"));

    let megabyte = zstd::encode_all(&[b' '; 1 << 20][..], 1).unwrap();
    for (name, bytes, cause) in [
        ("cut.jsonl.zst", &packed[..packed.len() - 3], "is cut off: its compressed data"),
        ("plain.jsonl.zst", text.as_bytes(), "is damaged, or is not compressed with zstd"),
        ("huge.jsonl.zst", &megabyte.repeat(2049), "unpacks to more than 2"),
    ] {
        folder.append(name, bytes);
        let problem = try_import_file(&folder.path(name)).unwrap_err();
        assert!(problem.cause.contains(cause), "{problem}");
    }
}
