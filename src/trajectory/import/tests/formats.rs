//! A small file of each format, written for these tests.

use serde_json::{Value, json};

use super::{Imported, import};

fn lines(records: &Value) -> String {
    records.as_array().unwrap().iter().map(|record| format!("{record}\n")).collect()
}

/// Imports one run that leaves no notes, and checks its feed. Each file is also a sample to mutate.
#[track_caller]
fn check(text: &str, feed: &[&str]) -> Imported {
    let (mut runs, notes) = import(text);
    assert_eq!((runs.len(), notes), (1, vec![]));
    assert_eq!(runs[0].lines(), feed);
    runs[0].assert_stable(text);
    super::fuzz::survives_mutation(text);
    runs.remove(0)
}

fn hunks(patch: &str) -> &str {
    &patch[patch.find("@@").unwrap_or(0)..]
}

#[test]
fn swe_agent_edits_are_placed_by_the_window_that_it_saw() {
    let step = |action: &str, observation: &str| json!({"action": action, "observation": observation, "state": "{\"working_dir\": \"/repo\"}"});
    let refused = step("edit 8:8\n)\nend_of_edit", "Your proposed edit has introduced new syntax error(s).");
    let file = json!({
        "history": [{"role": "user", "is_demo": true, "content": "demo"}, {"role": "user", "content": "Hi\nISSUE:\nFix it\n\nINSTRUCTIONS:\nGo"}],
        "trajectory": [
            step("open a.py 8\n", "[File: /repo/a.py (9 lines total)]\r\n7:x = 1\r\n8:y = 2\r\n9:z = 3"),
            refused, refused, refused,
            step("edit 8:8\ny = 5\nend_of_edit", "[File: /repo/a.py (9 lines total)]\n7:x = 1\n8:y = 5"),
            step("str_replace_editor create /repo/b.txt --file_text 'two words\n'", "File created"),
            step("pytest -q", "3 passed in 0.1s"),
            step("submit", ""),
        ],
        "info": {"submission": "\r\ndiff --git a/a.py b/a.py\r\n--- a/a.py\r\n+++ b/a.py\r\n@@ -8 +8 @@\r\n-y = 2\r\n+y = 5", "model_stats": {"instance_cost": 0.5}},
    });
    let failed = "✗ Tried to edit a.py: failed";
    let feed = [
        "✓ Read a.py",
        failed,
        failed,
        failed,
        "✗ Watchdog: Failed to edit a.py 3 times in a row",
        "✓ Edited a.py",
        "✓ Created b.txt",
        "✓ Ran the tests: 3 passed",
        "✓ Submitted its changes",
    ];
    let imported = check(&file.to_string(), &feed);
    assert_eq!((imported.run.assignment.task.as_str(), imported.run.usage.cost), ("Fix it", Some(0.5)));
    assert_eq!(hunks(&imported.patch(6)), "@@ -7,3 +7,3 @@\n x = 1\n-y = 2\n+y = 5\n z = 3\n");
    assert_eq!(hunks(&imported.patch(0)), "@@ -8 +8 @@\n-y = 2\n+y = 5\n");
}

#[test]
fn mini_swe_agent_runs_only_a_reply_with_one_block() {
    let file = json!([
        {"role": "system", "content": "Reply with one ```bash block."},
        {"role": "user", "content": "<pr_description>\nConsider the following PR description:\nFix it\n</pr_description>"},
        {"role": "assistant", "content": "```bash\nls\n```\n```bash\npwd\n```"},
        {"role": "user", "content": "Please always provide EXACTLY ONE action"},
        {"role": "assistant", "content": "THOUGHT: Look.\n\n```bash\ncat a.py\n```"},
        {"role": "user", "content": "<returncode>1</returncode>\n<output>\nno such file\n</output>"},
    ]);
    let feed = [
        "» ```bash ls ``` ```bash pwd ```",
        "» Error: Please always provide EXACTLY ONE action",
        "» Look.",
        "✗ Tried to read a.py: exit 1",
    ];
    let imported = check(&file.to_string(), &feed);
    assert_eq!(
        (imported.run.assignment.task.as_str(), imported.feed().entries[&4].text.as_str()),
        ("Fix it", "no such file\n")
    );
}

#[test]
fn mini_swe_agent_2_lists_its_commands() {
    let reply = |actions: Value| json!({"role": "assistant", "content": null, "extra": {"actions": actions, "cost": 0.25, "timestamp": 1.7e9}});
    let file = json!({"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": [
        {"role": "user", "content": "Fix it"},
        reply(json!([{"command": "cat a.py", "tool_call_id": "1"}, {"command": "pytest", "tool_call_id": "2"}])),
        {"role": "tool", "tool_call_id": "1", "content": "{\"returncode\": 0, \"output\": \"x\"}"},
        {"type": "function_call_output", "call_id": "2", "output": "", "extra": {"raw_output": "1 failed, 1 passed in 0.10s", "returncode": 1}},
        reply(json!([{"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}])),
        {"role": "exit", "content": "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x\n+y\n", "extra": {"exit_status": "Submitted"}},
    ]});
    let imported =
        check(&file.to_string(), &["✓ Read a.py", "✗ Ran the tests: 1 of 2 failed", "✓ Submitted its changes"]);
    assert_eq!((imported.run.usage.cost, imported.run.unaccepted().added), (Some(0.5), 1));
}

#[test]
fn openhands_events_make_one_run_for_each_line_of_results() {
    let events = json!([
        {"id": 0, "source": "user", "action": "message", "args": {"content": "Fix it"}, "timestamp": "2025-01-01T10:00:00.5"},
        {"id": 1, "source": "agent", "action": "run", "args": {"command": "cat a.py", "thought": "Look."}},
        {"id": 2, "cause": 1, "observation": "run", "content": "x", "extras": {"metadata": {"exit_code": 0}}},
        {"id": 3, "source": "agent", "action": "edit", "args": {"path": "/workspace/a.py", "content": ""}},
        {"id": 4, "cause": 3, "observation": "edit", "content": "", "timestamp": "2025-01-01T10:00:09.5",
         "extras": {"path": "/workspace/a.py", "prev_exist": true, "old_content": "x\n", "new_content": "y\n"}},
        {"id": 5, "source": "agent", "action": "finish", "args": {"final_thought": "Done."}},
    ]);
    let imported = check(&events.to_string(), &["» Look.", "✓ Read a.py", "✓ Edited a.py", "» Done."]);
    assert_eq!((hunks(&imported.patch(0)), imported.run.worked), ("@@ -1,1 +1,1 @@\n-x\n+y\n", 9000));

    let result = |id: &str| json!({"instance_id": id, "history": events, "metrics": {"accumulated_cost": 2.0}});
    let (runs, _) = import(lines(&json!([result("a-1"), result("b-2")])));
    let facts: Vec<_> = runs
        .iter()
        .map(|it| json!([it.run.origin.as_ref().unwrap().instance, it.run.calls, it.run.usage.cost]))
        .collect();
    assert_eq!(json!(facts), json!([["a-1", 2, 2.0], ["b-2", 2, 2.0]]));
}

#[test]
fn openhands_sdk_events_keep_the_users_refusal() {
    let action = |id: &str, command: &str| json!({"kind": "ActionEvent", "source": "agent", "tool_name": "terminal", "tool_call_id": id, "action": {"command": command}});
    let events = json!([
        {"kind": "MessageEvent", "source": "user", "llm_message": {"content": [{"type": "text", "text": "Fix it"}]}},
        action("1", "cat a.py"),
        action("2", "rm a.py"),
        {"kind": "ObservationEvent", "source": "environment", "tool_call_id": "1", "observation": {"content": [], "exit_code": 0}},
        {"kind": "UserRejectObservation", "source": "environment", "tool_call_id": "2", "rejection_reason": "no"},
    ]);
    check(&lines(&events), &["✓ Read a.py", "⊘ Did not delete a.py"]);
}

fn claude(session: char) -> Value {
    let id = "00000000-0000-0000-0000-000000000000".replace('0', &session.to_string());
    let reply = |block: Value| json!({"type": "assistant", "message": {"id": "m", "content": [block], "usage": {"input_tokens": 5, "output_tokens": 2}}});
    let edit = json!({"file_path": "/p/a.py", "old_string": "b", "new_string": "B"});
    json!([
        {"type": "user", "parentUuid": null, "sessionId": id, "cwd": "/p", "isMeta": true, "message": {"content": "Caveat"}},
        {"type": "user", "message": {"content": "Fix it"}},
        reply(json!({"type": "tool_use", "id": "1", "name": "Edit", "input": edit})),
        reply(json!({"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "cat c.py"}})),
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "2", "is_error": true, "content": "Exit code 2\nno"}]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]},
         "toolUseResult": {"filePath": "/p/a.py", "oldString": "b", "newString": "B", "originalFile": "a\nb\n"}},
        {"type": "user", "message": {"content": "Thanks"}},
    ])
}

#[test]
fn claude_code_results_find_their_calls_and_a_reply_is_counted_once() {
    let imported = check(&lines(&claude('1')), &["✓ Edited a.py", "✗ Tried to read c.py: exit 2", "› User: Thanks"]);
    assert_eq!((hunks(&imported.patch(1)), imported.run.usage.tokens), ("@@ -1,2 +1,2 @@\n a\n-b\n+B\n", Some(7)));
    assert_eq!(import(lines(&claude('1')) + &lines(&claude('2'))).0.len(), 2);
}

#[test]
fn what_is_skipped_is_counted_and_a_cut_off_line_loses_only_itself() {
    let text =
        format!("{{\"type\":\"new\"}}\n{}{{\"type\":\"new\"}}\nnoise\n{{\"type\":\"user\",\"mess", lines(&claude('1')));
    let (runs, notes) = import(text);
    runs[0].assert_same(&import(lines(&claude('1'))).0[0], "with faults");
    assert_eq!(
        notes,
        [
            "skipped 2 unknown records: new (2)",
            "skipped 1 unreadable record, not valid JSON, at line 10",
            "the record at line 11 is cut off; all before the cut was read"
        ]
    );
}

#[test]
fn a_codex_rollout_tells_things_twice_and_they_count_once() {
    let item = |payload: Value| json!({"type": "response_item", "payload": payload});
    let user = |text: &str| {
        item(json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}))
    };
    let patch = "*** Begin Patch\n*** Add File: n.txt\n+one\n+two\n*** Update File: n.txt\n@@\n one\n-two\n+2\n\
                 *** Update File: a.py\n@@ def f():\n x\n-y\n+z\n@@\n-p\n+q\n*** End Patch";
    let file = json!([
        {"type": "session_meta", "payload": {"cwd": "/p"}},
        user("<environment_context>/p</environment_context>"),
        user("Fix it"),
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Fix it"}},
        item(json!({"type": "function_call", "name": "shell", "call_id": "1", "arguments": "{\"command\":[\"bash\",\"-lc\",\"cat a.py\"]}"})),
        {"type": "event_msg", "payload": {"type": "exec_command_end", "call_id": "1", "command": ["cat"], "exit_code": 1}},
        item(json!({"type": "function_call_output", "call_id": "1", "output": "Wall time: 1s\nProcess exited with code 1\nOutput:\nno"})),
        item(json!({"type": "custom_tool_call", "name": "apply_patch", "call_id": "2", "input": patch})),
        item(json!({"type": "custom_tool_call_output", "call_id": "2", "output": "{\"output\":\"ok\",\"metadata\":{\"exit_code\":0}}"})),
    ]);
    let imported = check(&lines(&file), &["✗ Tried to read a.py: exit 1", "✓ Edited a.py and created n.txt"]);
    let whole = imported.patch(0);
    assert!(whole.ends_with("+++ b/n.txt\n@@ -0,0 +1,2 @@\n+one\n+2\n"), "{whole}");
    assert!(
        whole.contains("position unknown\n x\n-y\n+z\n") && whole.contains("position unknown\n-p\n+q\n"),
        "{whole}"
    );
}

#[test]
fn codex_exec_has_no_task() {
    let command = |stage: &str, code: Value| json!({"type": stage, "item": {"id": "0", "type": "command_execution", "command": "cat a.py", "exit_code": code}});
    let file = json!([
        {"type": "thread.started", "thread_id": "t"},
        command("item.started", Value::Null),
        command("item.completed", json!(0)),
        {"type": "item.completed", "item": {"id": "1", "type": "file_change", "changes": [{"path": "a.py"}], "status": "completed"}},
        {"type": "error", "message": "quota"},
        {"type": "turn.failed", "error": {"message": "quota"}},
    ]);
    let imported = check(&lines(&file), &["✓ Read a.py", "✓ Edited a.py", "» Error: quota"]);
    assert_eq!(imported.run.origin.unwrap().outcome.as_deref(), Some("failed"));
}

#[test]
fn atif_calls_are_read_from_fields_and_from_replies() {
    let file = json!({"schema_version": "ATIF-v1.7", "agent": {"name": "mine", "version": "1"}, "steps": [
        {"source": "user", "message": [{"type": "text", "text": "Fix it"}]},
        {"source": "agent", "message": "", "metrics": {"cost_usd": 0.5}, "tool_calls": [
            {"tool_call_id": "1", "function_name": "Read", "arguments": {"file_path": "a.py"}},
            {"tool_call_id": "2", "function_name": "lookup", "arguments": {"city": "Oslo"}},
        ], "observation": {"results": [{"source_call_id": "2", "content": "cold"}, {"source_call_id": "1", "content": "x"}]}},
        {"source": "agent", "message": "{\"analysis\": \"Look.\", \"commands\": [{\"keystrokes\": \"cat b.py\\n\"}]}"},
    ]});
    let imported = check(&file.to_string(), &["✓ Read a.py", "✓ Used the tool \"lookup\"", "» Look.", "✓ Read b.py"]);
    assert_eq!(imported.feed().entries[&2].text, "{\"city\":\"Oslo\"}\n→ cold");
    assert_eq!((imported.run.assignment.agent.as_str(), imported.run.usage.cost), ("mine", Some(0.5)));
}
