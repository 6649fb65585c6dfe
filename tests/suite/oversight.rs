//! The watchdog, budgets, attempts and the queue.

use serde_json::{Value, json};

use crate::checkpoints::commands;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, eventually, read};

fn alert(world: &World, run: &str) -> String {
    let request = world.request(run);
    assert_eq!((&request["kind"], &world.show(run)["state"]), (&json!("alert"), &json!("waiting")));
    request["summary"].as_str().unwrap().to_owned()
}

#[test]
fn a_loop_is_nudged_once_and_then_held_until_the_user_acts() {
    let world = World::new();
    let looping = commands(&["cat notes.txt"; 9]);
    world.start("a", json!([looping, looping, [{"edit": "fixed.txt", "text": "x"}]]), &[]);
    alert(&world, "a");
    assert_eq!(world.prompts("a").len(), 2);
    assert_eq!(world.ok(&["log", "a"]).matches("Nudged the agent").count(), 1);
    world.ok(&["shutdown"]);
    alert(&world, "a");
    world.ok(&["say", "a", "write the file instead"]);
    world.settles("a", "ready");
    assert!(world.workspace("a").join("fixed.txt").exists());
}

#[test]
fn rerunning_tests_after_edits_and_a_quiet_build_are_not_loops() {
    let world = World::new();
    let cycle = |round: usize| {
        [
            json!({"say": "Trying."}),
            json!({"edit": "notes.txt", "text": format!("{round}\n")}),
            json!({"run": "echo 1 failed; false"}),
        ]
    };
    let build = json!({"run": format!("until test -e {}; do sleep 0.05; done", world.gate("built").display())});
    world.start("a", json!([(0..8).flat_map(cycle).chain([build]).collect::<Value>()]), &["--approve", "all"]);
    let terminal = Terminal::open(&world, &[]);
    let shows_elapsed =
        |line: &str| line.contains("25 ●") && (1..30).any(|seconds| line.contains(&format!(" {seconds}s │")));
    eventually("the elapsed time", || terminal.screen().lines().any(shows_elapsed).then_some(()));
    world.open_gate("built");
    world.settles("a", "ready");
    assert_eq!(world.prompts("a").len(), 1);
}

#[test]
fn a_budget_of_steps_holds_the_run_with_its_work_and_resuming_grants_it_again() {
    let world = World::new();
    let edits = |names: &[&str]| names.iter().map(|name| json!({"edit": name, "text": "x"})).collect::<Value>();
    world.start("a", json!([edits(&["1", "2", "3"]), edits(&["4", "5"])]), &["--max-steps", "2"]);
    assert_contains(alert(&world, "a"), "2 steps");
    assert_eq!(["1", "2", "3"].map(|name| world.workspace("a").join(name).exists()), [true, true, false]);
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert!(world.workspace("a").join("5").exists());
}

#[test]
fn minutes_count_only_while_the_run_works() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push"}, {"await": world.gate("never")}]]), &["--max-minutes", "0.04"]);
    let id = world.request_id("a");
    std::thread::sleep(std::time::Duration::from_secs(3));
    world.ok(&["approve", &id]);
    assert_contains(alert(&world, "a"), "0.04 min");
    assert_eq!(world.log("a")[0]["permission"]["by"], "user");
}

#[test]
fn a_budget_of_cost_holds_the_run_and_says_when_it_cannot() {
    let world = World::new();
    let cost = |amount: f64| json!({"update": "usage_update", "fields": {"used": 1, "size": 9, "cost": {"amount": amount, "currency": "USD"}}});
    world.start(
        "claude",
        json!([[cost(0.4), {"edit": "kept.txt", "text": "x"}, cost(1.2), {"await": world.gate("never")}]]),
        &["--max-cost", "1"],
    );
    assert_contains(alert(&world, "claude"), "$1.00");
    assert_eq!(
        (read(&world.workspace("claude").join("kept.txt")), &world.log("claude")[0]["kind"]),
        ("x".to_owned(), &json!("edit"))
    );
    world.agent("codex", json!([]));
    assert_contains(world.fails(0, &["run", "task", "--agent", "codex", "--max-cost", "1"]), "report its cost");
    assert_contains(world.fails(2, &["run", "task", "--max-cost", "0"]), "above 0");
}

#[test]
fn runs_beyond_the_limit_queue_and_start_in_order() {
    let world = World::new();
    world.configure("max_running = 1");
    for name in ["a", "b", "c", "d"] {
        world.start(name, json!([[{"await": world.gate(name)}]]), &[]);
    }
    let states = || ["b", "c", "d"].map(|name| world.show(name)["state"].as_str().unwrap().to_owned());
    assert_eq!(states(), ["queued"; 3]);
    assert!(world.heard("b").is_empty());
    world.ok(&["pause", "b"]);
    world.open_gate("a");
    eventually("the next to start", || (states() == ["paused", "working", "queued"]).then_some(()));
    ["b", "c", "d"].into_iter().for_each(|name| world.open_gate(name));
    world.ok(&["resume", "b"]);
    ["b", "c", "d"].into_iter().for_each(|name| world.settles(name, "ready"));
}

#[test]
fn a_message_to_a_run_that_still_waits_points_to_the_inbox() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push"}]]), &[]);
    world.settles("a", "waiting");
    assert_contains(world.ok(&["say", "a", "Keep it small"]), "`foredeck inbox` says for what.");
}

#[test]
fn attempts_are_started_together_and_compared() {
    let world = World::new();
    world.configure("max_running = 1");
    // The attempts share a script, so each takes the next turn of it.
    world.agent(
        "a",
        json!([[{"edit": "fix.txt", "text": "one\ntwo\nthree\n"}], [{"edit": "fix.txt", "text": "one\n"}]]),
    );
    let started =
        world.ok(&["run", "task", "--agent", "a", "--name", "fix", "--attempts", "2", "--check", "test -e fix.txt"]);
    assert_eq!(started, "fix-1\nfix-2\n");
    started.lines().for_each(|name| world.settles(name, "ready"));
    let table = world.ok(&["compare", "fix-1"]);
    assert_contains(
        table.lines().nth(1).unwrap(),
        "fix-2  a      ready  1/1 verified  1 medium  none      +1 −0    unknown",
    );
    assert_eq!(world.show("fix-1")["collisions"], json!([]));
    Terminal::open(&world, &[]).press("=", "1 medium  none      +3 −0");
    assert_contains(world.fails(2, &["run", "task", "--agent", "a", "--attempts", "0"]), "1 to 20");
}

#[test]
fn coming_back_to_a_run_gives_a_digest() {
    let world = World::new();
    world.start(
        "a",
        json!([[{"say": "Starting."}, {"await": world.gate("go")}, {"edit": "a.txt", "text": "x"}, {"run": "false"}]]),
        &["--approve", "all"],
    );
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("1 » Starting.");
    terminal.send("q");
    terminal.ends();
    world.open_gate("go");
    world.settles("a", "ready");
    Terminal::open(&world, &[]).sees("Since you last looked: 2 steps, 1 file changed");
}

#[test]
fn narration_between_calls_that_never_ask_is_not_idle_talk() {
    let world = World::new();
    let round =
        |round: usize| [json!({"say": "Next."}), json!({"edit": format!("{round}.txt"), "text": "x", "ask": false})];
    world.finish("a", (0..300).flat_map(round).collect());
    assert_eq!((world.prompts("a").len(), &world.show("a")["changes"]["files"]), (1, &json!(300)));
}
