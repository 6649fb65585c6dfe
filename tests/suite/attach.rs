//! What goes wrong on the way to an agent's own interface. `tests/agents/interfaces.py` drives the real ones.

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, read, write};

/// A ready run of a scripted agent under the preset `claude`, whose own interface is the program `native`.
fn ready_run(world: &World) {
    let turns = json!([[{"edit": "new.txt", "text": "kept\n"}], [{"say": "Still here."}]]);
    world.agent("claude", json!({"turns": turns, "load": true}));
    let settings = world.root.join("foredeck/config.toml");
    write(&settings, read(&settings).replace("[agents.claude]", "[agents.claude]\nnative_program = \"native\""));
    world.ok(&["run", "Add a file", "--agent", "claude", "--name", "work", "--approve", "all"]);
    world.settles("work", "ready");
}

#[track_caller]
fn assert_unharmed(world: &World) {
    assert_eq!(world.show("work")["attached"], false);
    world.ok(&["say", "work", "Are you there?"]);
    world.settles("work", "ready");
    assert_eq!(world.show("work")["last_words"], "Still here.");
    assert_eq!(read(&world.workspace("work").join("new.txt")), "kept\n");
}

#[test]
fn an_agent_without_a_route_and_a_script_without_a_terminal_are_refused() {
    let world = World::new();
    world.finish("plain", json!([{"say": "Done."}]));
    Terminal::run(&world, &["attach", "plain"]).fails_with("works with the agents claude and codex");
    Terminal::run(&world, &["run", "--native", "--agent", "plain"]).fails_with("claude and codex");
    assert_contains(world.fails(1, &["attach", "plain"]), "needs a terminal");
    assert_contains(world.fails(1, &["run", "--native", "Do it"]), "needs a terminal");
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 1);
    assert_eq!(world.show("plain")["state"], "ready");
}

#[test]
fn a_missing_or_crashing_interface_leaves_the_run_unharmed() {
    let world = World::new();
    ready_run(&world);
    Terminal::run(&world, &["attach", "work"]).fails_with("`native` was not found");
    world.program("native", "echo Out of luck; exit 7");
    let terminal = Terminal::run(&world, &["attach", "work"]);
    terminal.sees("Out of luck");
    terminal.fails_with("exited with");
    assert_unharmed(&world);
}

#[test]
fn only_one_terminal_is_attached_and_the_run_cannot_end_under_it() {
    let world = World::new();
    ready_run(&world);
    world.program("native", "echo The interface; exec sleep 600");
    let mut first = Terminal::run(&world, &["attach", "work"]);
    first.sees("The interface");
    assert_eq!(world.show("work")["attached"], true);
    Terminal::run(&world, &["attach", "work"]).fails_with("attached in another terminal");
    for command in ["accept", "discard", "archive"] {
        assert_contains(world.fails(1, &[command, "work"]), "Leave that interface first");
    }
    assert_contains(world.ok(&["land"]), "Left out, because it is attached");
    first.press("\x1a", "To come back");
    first.ends();
    assert_unharmed(&world);
}

#[test]
fn accepting_the_last_file_leaves_the_interface_open_and_tears_down_only_afterwards() {
    let world = World::new();
    let torn_down = world.root.join("torn-down");
    world.project_settings(&format!("teardown = [{}]", json!(format!("touch {}", torn_down.display()))));
    ready_run(&world);
    world.program("native", "echo The interface; read line; echo \"Heard $line\"; exec sleep 600");
    let mut terminal = Terminal::run(&world, &["attach", "work"]);
    terminal.sees("The interface");
    terminal.press("half a", "half a");
    world.ok(&["accept", "work", "new.txt"]);
    let run = world.show("work");
    assert_eq!((&run["state"], &run["attached"], torn_down.exists()), (&json!("accepted"), &json!(true), false));
    terminal.press(" prompt\r", "Heard half a prompt");
    terminal.press("\x1a", "work");
    terminal.ends();
    assert!(torn_down.exists());
}

#[test]
fn only_a_known_conversation_is_adopted() {
    let world = World::new();
    world.finish("plain", json!([{"say": "Done."}]));
    assert_eq!(world.json(&["adopt", "--list"]), json!([]));
    assert_contains(world.fails(1, &["adopt", "0badcafe"]), "have no conversation `0badcafe`");
    assert_contains(world.fails(1, &["adopt", "../../etc"]), "adopt --list");
    assert_contains(world.fails(1, &["adopt", "plain"]), "foredeck attach plain");
}
