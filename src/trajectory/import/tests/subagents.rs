//! Subagents, from each place in which a log may keep them.

use serde_json::{Value, json};

use super::claude_log::*;
use super::{Folder, Imported, Importer, import};
use crate::trajectory::ExportFormat;

const TREE: [&str; 5] = ["✓ Delegated \"look\"", "1: ✓ Read a.py", "1: » Found it.", "✓ Read b.py", "» Done."];

fn work() -> Vec<Value> {
    vec![user(2, "Please look"), read(3, "a.py"), result(4, "a.py", "x"), says(5, "Found it.")]
}

fn session(between: Vec<Value>) -> String {
    let end =
        [detailed(6, "look", json!({"agentId": "a1"})), read(7, "b.py"), result(8, "b.py", "x"), says(9, "Done.")];
    lines(&[vec![task(), delegate(1, "look")], between, end.to_vec()].concat())
}

fn marked(records: Vec<Value>, fields: Value) -> Vec<Value> {
    records.into_iter().map(|record| with(record, fields.clone())).collect()
}

fn progress() -> Vec<Value> {
    let wrapped = |inner: Value| {
        let data = json!({"type": "agent_progress", "agentId": "a1", "message": inner});
        json!({"type": "progress", "timestamp": inner["timestamp"], "parentToolUseID": "look", "data": data})
    };
    work().into_iter().map(wrapped).collect()
}

fn own_log() -> String {
    lines(&marked(work(), json!({"isSidechain": true, "agentId": "a1", "sessionId": SESSION})))
}

#[test]
fn a_subagent_gives_the_same_steps_from_every_place_and_from_two_at_once() {
    let (own, file) = (own_log(), "s/subagents/agent-a1.jsonl");
    let by_session = format!("{SESSION}/subagents/agent-a1.jsonl");
    let places: [(Vec<Value>, &[&str]); 8] = [
        (marked(work(), json!({"isSidechain": true, "agentId": "a1"})), &[]),
        (marked(work(), json!({"parent_tool_use_id": "look"})), &[]),
        (progress(), &[]),
        (vec![], &[file]),
        (vec![], &[&by_session]),
        (vec![], &["agent-a1.jsonl"]),
        (progress(), &[file]),
        (marked(work(), json!({"isSidechain": true, "agentId": "a1"})), &[file]),
    ];
    for (index, (between, files)) in places.into_iter().enumerate() {
        let folder = Folder::new();
        files.iter().for_each(|file| folder.append(file, &own));
        folder.append("agent-other.jsonl", own.replace("a.py", "z.py").replace("1111-", "2222-"));
        folder.append("s.jsonl", session(between));
        let (imported, notes) = folder.import("s.jsonl");
        assert_eq!((imported.tree(), notes), (TREE.map(str::to_owned).to_vec(), vec![]), "place {index}");
        assert_eq!((imported.run.assignment.task.as_str(), imported.run.usage.tokens), ("Fix it", Some(50)));
    }
    let text = session(progress());
    import(&text).0[0].assert_stable(&text);
    super::fuzz::survives_mutation(&text);
}

#[test]
fn a_subagents_log_by_itself_is_a_run() {
    let imported = &import(own_log()).0[0];
    assert_eq!(imported.run.assignment.task, "Please look");
    assert_eq!(imported.tree(), ["✓ Read a.py", "» Found it."]);
}

#[test]
fn early_sidechains_are_told_apart_by_their_chains() {
    let side =
        |record, parent: Value| with(record, json!({"isSidechain": true, "parentUuid": parent, "sessionId": SESSION}));
    let (runs, _) = import(lines(&[
        task(),
        delegate(1, "one"),
        delegate(1, "two"),
        side(user(2, "Please two"), Value::Null),
        side(user(3, "Please one"), Value::Null),
        side(says(4, "Second."), json!("u2")),
        side(says(5, "First."), json!("u3")),
    ]));
    assert_eq!(runs[0].tree()[2..], ["2: » Second.", "1: » First."]);
}

#[test]
fn meta_files_place_nested_subagents_whose_prompts_are_alike() {
    let folder = Folder::new();
    let launch = |second, id: &str| call(second, id, "Agent", json!({"description": id, "prompt": "Go"}));
    folder.append(
        "s.jsonl",
        lines(&[task(), launch(1, "one"), launch(1, "two"), result(20, "one", ""), result(21, "two", "")]),
    );
    for (id, call, work) in [
        ("a", "two", vec![user(2, "Go"), launch(3, "inner"), result(9, "inner", "")]),
        ("b", "inner", vec![user(4, "Go"), read(5, "deep.py"), result(6, "deep.py", "")]),
        ("c", "one", vec![user(7, "Go"), says(8, "Nothing."), user(10, "Try again")]),
    ] {
        folder.append(&format!("s/subagents/agent-{id}.jsonl"), lines(&work));
        folder.append(&format!("s/subagents/agent-{id}.meta.json"), json!({"toolUseId": call}).to_string());
    }
    let (imported, notes) = folder.import("s.jsonl");
    let branches = ["2: ✓ Delegated \"inner\"", "3: ✓ Read deep.py", "1: » Nothing.", "1: » Was told: Try again"];
    assert_eq!((&imported.tree()[2..], notes.len()), (&branches.map(str::to_owned)[..], 0));

    let page = crate::trajectory::export(imported.report(), ExportFormat::Html, false).document;
    let marks = regex::Regex::new(r"id=step-\d|Subagent: \d|</details>\n</details>\n").unwrap();
    let order: Vec<_> = marks.find_iter(&page).map(|it| it.as_str()).filter(|it| !it.starts_with('<')).collect();
    assert_eq!(order.join(" ").replace("id=step-", ""), "1 Subagent: 2 5 6 2 Subagent: 1 3 Subagent: 1 4");
    assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
    let markdown = crate::trajectory::export(imported.report(), ExportFormat::Markdown, false).document;
    assert!(markdown.contains("#### 4. ✓ Read deep.py\n\nBy the subagent of step 3"), "{markdown}");
}

#[test]
fn each_subagent_of_a_workflow_has_its_own_branch() {
    let folder = Folder::new();
    let launched = detailed(2, "w", json!({"status": "async_launched", "taskId": "t", "runId": "wf_1"}));
    folder.append("s.jsonl", lines(&[task(), call(1, "w", "Workflow", json!({})), launched]));
    folder.append("s/subagents/workflows/wf_1/agent-a1.jsonl", own_log());
    folder.append("s/subagents/workflows/wf_1/journal.jsonl", "{\"type\": \"started\"}\n");
    let (imported, notes) = folder.import("s.jsonl");
    assert_eq!(imported.tree()[1..], ["1: ✓ Subagent: Please look", "2: ✓ Read a.py", "2: » Found it."]);
    assert_eq!(notes, [""; 0]);
}

#[test]
fn what_cannot_be_read_or_placed_is_named() {
    let folder = Folder::new();
    let strange = json!({"type": "novel", "inner": [read(1, "n.py")]});
    let wrapped = json!({"type": "progress", "data": {"type": "novel", "calls": [read(1, "p.py")]}});
    folder.append("s.jsonl", session(vec![strange, wrapped]));
    let stray = lines(&[user(2, "Warm up"), read(3, "w.py")]) + "noise\n" + &lines(&[result(4, "w.py", "")]) + "{\"cu";
    folder.append("s/subagents/agent-b.jsonl", stray);
    folder.append("s/subagents/agent-acompact.jsonl", lines(&[user(2, "Sum up"), says(3, "So far")]));
    folder.append("s/subagents/agent-c.jsonl/inside", "");
    let (imported, notes) = folder.import("s.jsonl");
    assert_eq!(imported.tree()[3..], ["✓ Subagent: Warm up", "4: ✓ Read w.py"]);
    let notes: Vec<_> = notes.iter().map(|note| note.replace(folder.path("").to_str().unwrap(), "")).collect();
    let expected = [
        "skipped 2 unknown records: novel (1, with 1 tool call) and progress/novel (1, with 1 tool call)",
        "steps of a subagent are missing: s/subagents/agent-c.jsonl is not a file",
        "in agent-b.jsonl, skipped 1 unreadable record, not valid JSON, at line 3",
        "in agent-b.jsonl, the record at line 5 is cut off; all before the cut was read",
        "found no call that started 1 subagent, at step 4",
        "found no log of the steps of 1 subagent, at step 1",
    ];
    assert_eq!(notes, expected);
}

#[test]
fn a_followed_session_takes_up_a_subagent_whose_files_come_before_its_call() {
    let (folder, mut imported) = (Folder::new(), Imported::default());
    let (main, own) = (session(progress()), own_log());
    let [main, own] = [&main, &own].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    folder.append("s.jsonl", main[0]);
    let mut importer = Importer::open(&folder.path("s.jsonl"), true).unwrap();
    let mut after = |file: &str, text: &str| {
        folder.append(file, text);
        while importer.advance().unwrap() {}
        importer.take(true).into_iter().for_each(|update| imported.apply(update.events));
        imported.tree()
    };
    assert_eq!(after("s/subagents/agent-a1.jsonl", &(own[..2].concat() + &own[2][..9])), [""; 0]);
    assert_eq!(after("s.jsonl", main[1]), ["● Delegating \"look\"", "1: ● Reading a.py"]);
    assert_eq!(after("s/subagents/agent-a1.jsonl", &(own[2][9..].to_owned() + own[3]))[1..], TREE[1..3]);
    assert_eq!(after("s.jsonl", &main[2..].concat()), TREE);
    // Written again from the top.
    std::fs::write(folder.path("s.jsonl"), "").unwrap();
    assert_eq!(after("s.jsonl", main[0]), TREE);
    assert_eq!(after("s.jsonl", &main[1..].concat()), TREE);
}

const CHILD: &str = "22222222-2222-2222-2222-222222222222";

fn rollout(records: &[(u64, &str, Value)]) -> String {
    let record = |(second, kind, payload): &(u64, &str, Value)| json!({"timestamp": time(*second), "type": kind, "payload": payload});
    lines(&records.iter().map(record).collect::<Vec<_>>())
}

#[test]
fn a_codex_subagent_is_found_on_a_later_day_compressed_and_without_what_it_copied() {
    let call = |id: &str, name: &str, arguments: Value| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
    let output = |id: &str, output: &str| json!({"type": "function_call_output", "call_id": id, "output": output});
    let start = [
        (0, "session_meta", json!({"id": SESSION, "cwd": "/p"})),
        (0, "event_msg", json!({"type": "user_message", "message": "Fix it"})),
        (1, "response_item", call("1", "exec_command", json!({"cmd": "cat a.py"}))),
        (2, "response_item", output("1", "x")),
        (3, "response_item", call("2", "spawn_agent", json!({"message": "Look"}))),
    ];
    let spawned = json!({"agent_id": CHILD}).to_string();
    let parent = rollout(&start) + &rollout(&[(4, "response_item", output("2", &spawned))]);
    let header = json!({"id": CHILD, "forked_from_id": SESSION, "cwd": "/p"});
    let own = [
        (5, "response_item", output("2", "You are the fork")),
        (6, "response_item", call("3", "exec_command", json!({"cmd": "cat b.py"}))),
        (7, "response_item", output("3", "x")),
        (8, "event_msg", json!({"type": "task_complete", "last_agent_message": "It is in b.py"})),
    ];
    let child = rollout(&[(4, "session_meta", header)]) + &rollout(&start) + &rollout(&own);

    let (folder, main) = (Folder::new(), "2026/01/31/rollout-a.jsonl");
    folder.append(main, parent);
    let (imported, notes) = folder.import(main);
    assert_eq!(notes, ["found no log of the steps of 1 subagent, at step 2"]);
    assert_eq!(imported.tree()[1], "✓ Delegating \"Look\": no result in the log");
    folder.append(&format!("2026/02/01/rollout-b-{CHILD}.jsonl.zst"), zstd::encode_all(child.as_bytes(), 1).unwrap());
    let (imported, notes) = folder.import(main);
    assert_eq!(imported.tree(), ["✓ Read a.py", "✓ Delegated \"Look\"", "2: ✓ Read b.py"]);
    assert!(notes.is_empty() && imported.feed().entries[&2].text.ends_with("→ It is in b.py"));
}

#[test]
fn an_atif_call_takes_the_trajectory_that_it_refers_to() {
    let step = |tool: &str, arguments: Value, references: Value| {
        json!({"source": "agent", "tool_calls": [{"tool_call_id": "1", "function_name": tool, "arguments": arguments}],
               "observation": {"results": [{"source_call_id": "1", "subagent_trajectory_ref": references}]}})
    };
    let trajectory = |id: &str, step: Value| json!({"schema_version": "ATIF-v1.7", "trajectory_id": id, "steps": [{"source": "user", "message": id}, step]});
    let read = step("Read", json!({"path": "a.py"}), json!([]));
    let references = json!([{"trajectory_id": "look"}, {"trajectory_path": "more.json"}]);
    let main = trajectory("main", step("Agent", json!({"description": "look"}), references));
    let embedded = [trajectory("look", read.clone()), trajectory("loose", read)];
    let (runs, notes) = import(with(main, json!({"subagent_trajectories": embedded})).to_string());
    assert_eq!(runs[0].tree(), ["✓ Delegated \"look\"", "1: » Was told: look", "1: ✓ Read a.py"]);
    assert_eq!(runs[1].run.assignment.task, "loose");
    assert_eq!(notes, ["in run 1 of the file, the steps of 1 subagent are in other files: more.json"]);
}
