//! Importing, following, exporting, searching and the history.

use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually, files, write};

fn said(folder: &Path, text: &str) -> String {
    format!("{}\n", json!({"type": "user", "cwd": folder, "message": {"content": text}}))
}

/// Two lines of a Claude Code log: a call, and its result.
fn call(id: &str, tool: &str, input: Value) -> [String; 2] {
    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": id, "name": tool, "input": input}]}});
    let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": "fine"}]}});
    [format!("{call}\n"), format!("{result}\n")]
}

fn bash(command: &str) -> String {
    call(command, "Bash", json!({"command": command})).concat()
}

fn append(path: &Path, text: &str) {
    std::fs::File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn column(world: &World, run: &str, field: &str) -> Value {
    world.log(run).iter().map(|step| step[field].clone()).collect()
}

fn await_column(world: &World, run: &str, field: &str, wanted: Value) {
    eventually(&format!("{field} to be {wanted}"), || (column(world, run, field) == wanted).then_some(()));
}

#[test]
fn an_imported_run_reads_like_any_other_and_can_do_nothing() {
    let world = World::new();
    let created = call("w", "Write", json!({"file_path": world.project.join("new.txt"), "content": "one\n"})).concat();
    write(&world.root.join("log"), said(&world.project, "Tidy the shop") + &bash("rm notes.txt") + &created + "{\"cut");
    let before = files(&world.project);
    let output = world.command(&["import", "../log"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "tidy-shop\n");
    assert_contains(String::from_utf8_lossy(&output.stderr), "line 6 is cut off");
    assert_eq!(
        (&world.show("tidy-shop")["state"], &world.json(&["list"])[0]["agent"]),
        (&json!("imported"), &json!("claude"))
    );
    assert_eq!(column(&world, "tidy-shop", "summary"), json!(["Deleted notes.txt", "Created new.txt"]));
    assert_eq!(world.ok(&["log", "tidy-shop", "--speed", "100"]), world.ok(&["log", "tidy-shop"]));

    for order in
        ["say x", "resume", "pause", "accept", "sync", "fork", "rollback --to 0", "goal --check true", "model m"]
    {
        let mut words: Vec<_> = order.split(' ').collect();
        words.insert(1, "tidy-shop");
        assert_contains(world.fails(1, &words), "read-only");
    }
    world.ok(&["gc"]);
    assert_eq!(files(&world.project), before);
    assert_contains(world.fails(1, &["diff", "tidy-shop", "--step", "3"]), "no step 3");
    assert_eq!(world.ok(&["diff", "tidy-shop", "--step", "1"]), "");
    assert_eq!(world.shell("foredeck diff tidy-shop --step 2 | git apply && cat new.txt"), "one\n");

    assert_contains(world.fails(1, &["import", "../log", "--name", "tidy-shop"]), "already has a run");
    assert_contains(world.fails(1, &["import", "notes.txt"]), "SWE-agent (.traj), mini-swe-agent");
    assert_contains(world.fails(1, &["import", "src"]), "not a file");
    assert_eq!(world.ok(&["discard", "tidy-shop"]), "tidy-shop is discarded.\n");
    assert_eq!((world.json(&["list"]).as_array().unwrap().len(), world.json(&["search", "tidy"])), (1, json!([])));
}

#[test]
fn a_followed_log_survives_half_lines_truncation_and_a_crash() {
    let world = World::new();
    let log = world.root.join("live.jsonl");
    write(&log, "");
    world.ok(&["import", "../live.jsonl", "--follow", "--name", "live"]);
    let [begun, ended] = call("1", "Bash", json!({"command": "make"}));
    append(&log, &(said(&world.project, "Build it") + &begun + &ended[..20]));
    await_column(&world, "live", "status", json!(["running"]));
    assert_eq!(world.show("live")["task"], "Build it");
    append(&log, &ended[20..]);
    await_column(&world, "live", "status", json!(["ok"]));

    write(&log, bash("ls"));
    await_column(&world, "live", "command", json!(["make", "ls"]));
    // Written again from the top, as mini-swe-agent and SWE-agent do after each step.
    write(&world.root.join("next"), bash("ls") + &call("2", "Bash", json!({"command": "pwd"}))[0]);
    std::fs::rename(world.root.join("next"), &log).unwrap();
    await_column(&world, "live", "command", json!(["make", "ls", "pwd"]));

    world.kill_supervisor();
    assert_eq!(world.show("live")["imported"]["following"], false);
    assert_eq!(column(&world, "live", "status"), json!(["ok", "ok", "failed"]));
    world.ok(&["import", "../live.jsonl", "--follow", "--name", "again"]);
    assert_eq!(world.json(&["pause", "again"])["imported"]["following"], false);
}

#[test]
fn a_followed_log_takes_up_a_subagents_file() {
    let world = World::new();
    let log = world.root.join("live.jsonl");
    write(&log, said(&world.project, "Build it"));
    world.ok(&["import", "../live.jsonl", "--follow", "--name", "live"]);
    let [begun, ended] = call("1", "Agent", json!({"description": "Help", "prompt": "Run make"}));
    append(&log, &begun);
    write(&world.root.join("live/subagents/agent-a.jsonl"), said(&world.project, "Run make") + &bash("make"));
    await_column(&world, "live", "command", json!([null, "make"]));
    append(&log, &ended);
    await_column(&world, "live", "status", json!(["ok", "ok"]));
    let export: Value = serde_json::from_str(&world.ok(&["export", "live", "--format", "atif"])).unwrap();
    assert_eq!(export["steps"][2]["extra"]["foredeck"]["parent_step_id"], export["steps"][1]["step_id"]);
    assert_eq!(world.json(&["pause", "live"])["imported"]["notes"], json!([]));
}

#[test]
fn the_recent_logs_are_this_projects() {
    let world = World::new();
    let folder = world.project.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    write(&world.root.join(format!("home/.claude/projects/{folder}/a.jsonl")), said(&world.project, "Ours"));
    write(
        &world.root.join(format!("home/.claude/projects/{folder}-2/b.jsonl")),
        said(&world.root.join("shop-2"), "Theirs"),
    );
    for (name, folder) in [("Here", world.project.join("src")), ("Elsewhere", world.root.clone())] {
        let header = json!({"type": "session_meta", "payload": {"cwd": folder}});
        let task = json!({"type": "event_msg", "payload": {"type": "user_message", "message": name}});
        write(&world.root.join(format!("home/.codex/sessions/2026/01/02/{name}.jsonl")), format!("{header}\n{task}\n"));
    }
    for (name, source) in [("Packed", json!("cli")), ("Delegated", json!({"subagent": "review"}))] {
        let id = "11111111-1111-1111-1111-111111111111";
        let header = json!({"type": "session_meta", "payload": {"id": id, "cwd": world.project, "source": source}});
        let task = json!({"type": "event_msg", "payload": {"type": "user_message", "message": name}});
        let packed = zstd::encode_all(format!("{header}\n{task}\n").as_bytes(), 1).unwrap();
        write(&world.root.join(format!("home/.codex/sessions/2026/01/02/{name}.jsonl.zst")), packed);
    }
    let logs = world.json(&["import", "--list"]);
    let mut found: Vec<_> =
        logs.as_array().unwrap().iter().map(|log| format!("{} {}", log["agent"], log["task"])).collect();
    found.sort();
    assert_eq!(found, [r#""claude" "Ours""#, r#""codex" "Here""#, r#""codex" "Packed""#]);
    assert_contains(world.fails(2, &["import"]), "--list");
}

const TASK: &str = "Fix <script>alert(1)</script> the ``` tax";

/// A run with an approval, a denial, a question, a rollback and a verdict. Gives the secret in it.
fn eventful_run(world: &World) -> String {
    let secret = format!("ghp_{}", "x7".repeat(18));
    let tax = "def total(items, rate):\n    net = sum(items)\n    return round(net * rate, 2)  # </td>\n";
    world.agent(
        "a",
        json!([[
            {"say": "I will round the total, <b>carefully</b>."},
            {"edit": "src/tax.py", "text": tax},
            {"question": "Round up or to even?", "options": ["up", "even"]},
            {"run": format!("python3 -c 'print(\"{secret}\")'")},
            {"edit": "notes.txt", "text": "scratch\n"},
            {"run": "git push origin main"},
        ]]),
    );
    world.ok(&["run", TASK, "--agent", "a", "--name", "a", "--check", "grep -q round src/tax.py"]);
    world.ok(&["answer", &world.request_id("a"), "even"]);
    world.ok(&["approve", &world.request_id("a")]);
    world.ok(&["deny", &world.request_id("a"), "--reason", "not yet"]);
    world.settles("a", "ready");
    world.ok(&["rollback", "a", "--to", "5"]);
    world.ok(&["say", "a", "Leave the notes alone"]);
    world.settles("a", "ready");
    secret
}

#[test]
fn an_export_says_who_decided_what_and_keeps_text_as_text() {
    let world = World::new();
    let secret = eventful_run(&world);
    let patch = world.ok(&["diff", "a"]);
    world.ok(&["accept", "a"]);
    let export = |format: &str| world.ok(&["export", "a", "--format", format]);
    let tags = regex::Regex::new("</?i( class=[a-z]+)?>").unwrap();
    for format in ["html", "markdown", "atif"] {
        let document = export(format);
        for wanted in [
            "approved by the user",
            "denied by the user",
            "allowed by policy: ",
            "Round up or to even?",
            "→ even",
            "not yet",
            "Rolled back",
            "grep -q round src/tax.py",
            "net * rate",
            "1 secret masked",
        ] {
            assert_contains(tags.replace_all(&document, ""), wanted);
        }
        assert!(!document.contains(&secret[..10]), "{document}");
        assert_contains(world.ok(&["export", "a", "--format", format, "--no-mask"]), &secret);
    }
    let page = export("html");
    assert_contains(&page, "Fix &lt;script&gt;alert(1)&lt;/script&gt;");
    assert_contains(&page, "<i class=keyword>return</i>");
    assert!(!page.contains("<script") && !page.contains("<b>care") && !page.contains("</td>"));
    let markdown = export("markdown");
    let is_markup = |event| matches!(event, pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_));
    assert!(!pulldown_cmark::Parser::new(&markdown).any(is_markup), "{markdown}");
    assert_contains(markdown, TASK);
    let prediction: Value = serde_json::from_str(&export("swebench")).unwrap();
    assert_eq!(prediction, json!({"instance_id": "a", "model_name_or_path": "a", "model_patch": patch}));

    world.shell("foredeck export a --format atif --no-mask > ../a.json && foredeck import ../a.json --name b");
    for field in
        ["step", "summary", "kind", "status", "command", "files", "text", "permission", "rolled_back", "at", "changes"]
    {
        assert_eq!(column(&world, "a", field), column(&world, "b", field), "{field}");
    }
    assert_eq!((world.ok(&["diff", "b"]), &world.show("b")["task"]), (patch, &json!(TASK)));
    world.ok(&["discard", "a"]);
    world.ok(&["gc"]);
    assert_contains(export("markdown"), "no longer stored");
}

#[test]
fn past_runs_can_be_searched_and_summed() {
    let world = World::new();
    eventful_run(&world);
    write(&world.root.join("log"), said(&world.project, "Other work") + &bash("grep -r Carefully ."));
    world.ok(&["import", "../log"]);
    let places = |words: &[&str]| -> Value {
        let hits = world.json(&[&["search"], words].concat());
        hits.as_array().unwrap().iter().map(|hit| json!([hit["run"], hit["step"]])).collect()
    };
    assert_eq!(places(&["CAREFULLY"]), json!([["other-work", 1], ["a", 2]]));
    assert_eq!(places(&["carefully", "round the total"]), json!([["a", 2]]));
    assert_eq!(places(&["alert(1)"]), json!([["a", 0]]));
    assert_eq!(places(&["carefully", "--limit", "1"]), json!([["other-work", 1]]));
    assert_contains(world.ok(&["search", "not yet"]), "Denied: not yet");

    world.ok(&["accept", "a"]);
    let history = world.json(&["history"]);
    let interventions = json!({"approvals": 1, "denials": 1, "answers": 1, "messages": 1, "rollbacks": 1, "edits": 0});
    assert_eq!(history["runs"][0]["interventions"], interventions);
    let totals = |agent: &Value| json!([agent["agent"], agent["outcomes"], agent["verified"], agent["interventions"]]);
    let totals: Value = history["agents"].as_array().unwrap().iter().map(totals).collect();
    assert_eq!(totals, json!([["a", {"accepted": 1}, 1, 5], ["claude", {"imported": 1}, 0, 0]]));
}

#[test]
fn the_history_does_not_call_a_run_verified_that_has_gained_nothing() {
    let world = World::new();
    world.start("a", json!([[{"edit": "a.txt", "text": "a"}]]), &["--approve", "all", "--check", "true"]);
    world.settles("a", "ready");
    assert_contains(world.ok(&["history"]), "ready, nothing broke");
}
