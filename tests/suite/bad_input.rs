//! Bad input gets a cause and a remedy, and nothing is lost.

use serde_json::json;

use crate::support::{World, assert_contains, write};

#[test]
fn outside_a_repository_nothing_starts() {
    let world = World::new();
    world.agent("a", json!([]));
    for arguments in [&["run", "task", "--agent", "a"][..], &["list"], &[]] {
        let output = world.command(arguments).current_dir(world.root.join("home")).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(String::from_utf8_lossy(&output.stderr), "not inside a git repository");
    }
    assert!(world.heard("a").is_empty());
}

#[test]
fn unknown_names_and_empty_texts_are_refused() {
    let world = World::new();
    world.finish("parser", json!([{"say": "Done."}]));
    for (code, arguments, message) in [
        (1, &["show", "parsre"][..], "Did you mean `parser`?"),
        (1, &["run", "task", "--agent", "clod"], "no agent named `clod`"),
        (1, &["run", "task", "--agent", "parser", "--name", "parser"], "already has a run"),
        (1, &["run", "task", "--agent", "parser", "--from", "nowhere"], "not a commit"),
        (1, &["rollback", "parser", "--to", "9"], "no step 9"),
        (1, &["diff", "parser", "--step", "18446744073709551615"], "no step"),
        (1, &["approve", "r99"], "no request r99"),
        (1, &["answer", "what", "x"], "no request what"),
        (2, &["run", " \n"], "task is empty"),
        (2, &["run", "-"], "task is empty"),
        (2, &["run", "task", "--check", ""], "check is empty"),
        (2, &["say", "parser", ""], "message is empty"),
        (2, &["wait", "parser", "--timeout", "soon"], "number of seconds"),
    ] {
        assert_contains(world.fails(code, arguments), message);
    }
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 1);
    assert_eq!(world.show("parser")["state"], "ready");
}

#[test]
fn broken_settings_give_line_and_column_and_leave_runs_usable() {
    let world = World::new();
    world.finish("a", json!([{"edit": "new.txt", "text": "x"}]));
    let settings = world.root.join("foredeck/config.toml");
    write(&settings, "\u{feff}theme = \"default\"\r\n[agents.a]\r\ncommand = \"not a list\"\r\n");
    assert_contains(world.fails(1, &["run", "task"]), "config.toml:3:11");
    world.ok(&["accept", "a"]);
    write(&settings, "them = \"light\"\n");
    assert_contains(world.fails(0, &["list"]), "Did you mean `theme`?");
    write(&world.project.join(".foredeck.toml"), "[rule]\ndeny = [\"git push\"]\n");
    assert_contains(world.fails(0, &["trust"]), "Did you mean `rules`?");
}

#[test]
fn garbage_and_unknown_requests_from_an_agent_are_survived() {
    let world = World::new();
    let moves = json!([
        {"print": "\u{1b}[31mWelcome!"},
        {"print": "{\"half\": "},
        {"update": "from_the_future", "fields": {"x": 1}},
        {"update": "plan", "fields": {"entries": 7}},
        {"request": "fs/read_text_file"},
        {"say": "Still \u{1b}]0;title\u{7}here."},
    ]);
    world.finish("a", moves);
    let log = world.ok(&["log", "a"]);
    assert_contains(&log, "Ignored output that is not ACP: Welcome!");
    assert_contains(&log, "here.");
    assert!(!log.contains(['\u{1b}', '\u{7}']));
    assert!(world.heard("a").iter().any(|message| message["error"]["code"] == -32601));
}

#[test]
fn state_from_a_newer_version_is_refused_and_left_alone() {
    let world = World::new();
    world.ok(&["list"]);
    world.ok(&["shutdown"]);
    let journal = world.root.join("foredeck/state/journal.sqlite");
    // The supervisor may still be closing the journal, and would then move this change into the file itself.
    let newer = "PRAGMA user_version = 99; PRAGMA wal_checkpoint(TRUNCATE)";
    rusqlite::Connection::open(&journal).unwrap().execute_batch(newer).unwrap();
    let before = std::fs::read(&journal).unwrap();
    assert_contains(world.fails(1, &["list"]), "Upgrade Foredeck");
    assert!(std::fs::read(&journal).unwrap() == before);
}

#[test]
fn a_program_that_prints_but_is_no_agent_fails_its_run() {
    let world = World::new();
    world.configure("[agents.chat]\ncommand = [\"sh\", \"-c\", \"echo How can I help?; sleep 300\"]");
    assert_contains(
        world.fails(1, &["run", "task", "--agent", "chat", "--wait"]),
        "does not speak ACP: it printed `How can I help?`",
    );
}
