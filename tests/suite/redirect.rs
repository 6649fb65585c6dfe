//! Messages, pause and resume.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually, is_alive, read};

/// A command that notes its process id and then waits for a gate.
fn slow_command(world: &World) -> Value {
    let (pid, gate) = (world.gate("pid"), world.gate("slow"));
    json!({"run": format!("echo $$ > {0}.new; mv {0}.new {0}; until test -e {1}; do sleep 0.05; done; touch done.txt", pid.display(), gate.display())})
}

fn slow_pid(world: &World) -> String {
    eventually("the command to start", || std::fs::read_to_string(world.gate("pid")).ok())
}

fn message(world: &World) -> Value {
    world.log("a").into_iter().find(|step| step["speaker"] == "user").unwrap()
}

#[test]
fn a_message_waits_for_the_current_step_and_restates_the_task() {
    let world = World::new();
    let turns =
        json!([[slow_command(&world), {"edit": "wrong.txt", "text": "x"}], [{"edit": "right.txt", "text": "x"}]]);
    world.start("a", turns, &["--approve", "all"]);
    slow_pid(&world);
    assert_contains(world.ok(&["say", "a", "keep the signatures"]), "Queued");
    assert_eq!(message(&world)["delivery"], "queued");
    assert!(world.calls("a", "session/cancel").is_empty());

    world.open_gate("slow");
    world.settles("a", "ready");
    assert_eq!(message(&world)["delivery"], "delivered");
    assert_contains(&world.prompts("a")[1], "keep the signatures");
    assert_contains(&world.prompts("a")[1], "The task of a");
    assert_eq!(
        ["done.txt", "wrong.txt", "right.txt"].map(|name| world.workspace("a").join(name).exists()),
        [true, false, true]
    );
}

#[test]
fn a_message_joins_the_turn_of_an_agent_that_takes_steering() {
    let world = World::new();
    world.start("a", json!({"steering": true, "turns": [[slow_command(&world)]]}), &["--approve", "all"]);
    slow_pid(&world);
    world.ok(&["say", "a", "use tabs"]);
    eventually("delivery", || (message(&world)["delivery"] == "delivered").then_some(()));
    world.open_gate("slow");
    world.settles("a", "ready");
    assert_eq!(world.calls("a", "_session/steering")[0]["prompt"][0]["text"], "use tabs");
    assert_eq!((world.prompts("a").len(), world.calls("a", "session/cancel").len()), (1, 0));
}

#[test]
fn a_message_that_joined_a_step_is_said_again_if_that_step_is_cut_off() {
    let cuts: [&dyn Fn(&World); 4] = [
        &|world| drop(world.ok(&["pause", "a"])),
        &|world| drop(world.ok(&["say", "a", "and hurry", "--now"])),
        &|world| drop(world.ok(&["shutdown"])),
        &|world| world.kill_supervisor(),
    ];
    for (number, cut) in cuts.into_iter().enumerate() {
        let world = World::new();
        let turns = json!([[{"run": "true"}, slow_command(&world)], [{"say": "Done."}]]);
        world.start("a", json!({"steering": true, "load": true, "turns": turns}), &["--approve", "all"]);
        slow_pid(&world);
        world.ok(&["say", "a", "use tabs"]);
        eventually("delivery", || (message(&world)["delivery"] == "delivered").then_some(()));
        cut(&world);
        if number != 1 {
            world.ok(&["resume", "a"]);
        }
        world.settles("a", "ready");
        assert_eq!(world.prompts("a").concat().matches("use tabs").count(), 1, "{number}: {:?}", world.prompts("a"));
    }
}

#[test]
fn a_pause_and_a_rollback_say_that_a_message_is_still_to_be_read() {
    let world = World::new();
    world.start("a", json!({"steering": true, "turns": [[slow_command(&world)]]}), &["--approve", "all"]);
    slow_pid(&world);
    world.ok(&["say", "a", "use tabs"]);
    eventually("delivery", || (message(&world)["delivery"] == "delivered").then_some(()));
    world.ok(&["pause", "a"]);
    assert_contains(world.ok(&["log", "a"]), "The agent was stopped before it read your message");
    assert_contains(world.ok(&["rollback", "a", "--to", "0"]), "You: use tabs (the agent has yet to read this");
}

#[test]
fn a_message_that_the_model_has_answered_is_not_said_again() {
    let world = World::new();
    let moves = json!([slow_command(&world), {"edit": "tabs.txt", "text": "x"}, {"await": world.gate("never")}]);
    world.start("a", json!({"steering": true, "turns": [moves, []]}), &["--approve", "all"]);
    slow_pid(&world);
    world.ok(&["say", "a", "use tabs"]);
    eventually("delivery", || (message(&world)["delivery"] == "delivered").then_some(()));
    world.open_gate("slow");
    eventually("the edit", || world.workspace("a").join("tabs.txt").exists().then_some(()));
    world.ok(&["pause", "a"]);
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert!(!world.prompts("a")[1].contains("use tabs"));
}

#[test]
fn a_message_sent_now_ends_a_command_that_cancel_leaves_running() {
    for load in [false, true] {
        let world = World::new();
        world.start(
            "a",
            json!({"load": load, "turns": [[slow_command(&world)], [{"say": "Stopped."}]]}),
            &["--approve", "all"],
        );
        let pid = slow_pid(&world);
        world.ok(&["say", "a", "stop that", "--now"]);
        assert!(!is_alive(&pid));
        world.settles("a", "ready");
        assert_contains(&world.prompts("a")[1], "stop that");
        assert_eq!(world.calls("a", "session/new").len(), 1, "the conversation is kept");
        let log = world.log("a");
        assert_eq!(log[0]["status"], "failed");
        assert!(log.iter().all(|step| step["summary"] != "Replayed history."));
    }
}

#[test]
fn pause_withdraws_requests_and_resume_carries_on() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push"}], [{"edit": "after.txt", "text": "x"}]]), &[]);
    let id = world.request_id("a");
    assert_eq!(world.json(&["pause", "a"])["state"], "paused");
    assert_eq!(world.json(&["inbox"]), json!([]));
    assert_contains(world.fails(1, &["approve", &id]), "withdrawn");
    assert_eq!(world.command(&["wait", "a"]).output().unwrap().status.code(), Some(1));
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_eq!(read(&world.workspace("a").join("after.txt")), "x");
}

#[test]
fn a_message_wakes_a_run_that_is_ready() {
    let world = World::new();
    world.start(
        "a",
        json!([[{"say": "Done."}], [{"await": world.gate("go")}, {"edit": "more.txt", "text": "x"}]]),
        &[],
    );
    world.settles("a", "ready");
    world.ok(&["say", "a", "one more thing"]);
    assert_eq!(world.command(&["wait", "a", "--timeout", "0.1"]).output().unwrap().status.code(), Some(124));
    world.open_gate("go");
    world.settles("a", "ready");
    assert!(world.workspace("a").join("more.txt").exists());
}

#[test]
fn following_the_log_ends_with_each_step_in_its_last_form() {
    let world = World::new();
    world.start("a", json!([[slow_command(&world), {"say": "All done, at some length."}]]), &["--approve", "all"]);
    slow_pid(&world);
    let mut follower =
        world.command(&["log", "a", "--follow", "--json"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut latest = std::collections::BTreeMap::new();
    for line in std::io::BufRead::lines(std::io::BufReader::new(follower.stdout.take().unwrap())) {
        let step: Value = serde_json::from_str(&line.unwrap()).unwrap();
        latest.insert(step["step"].as_u64(), step);
        world.open_gate("slow");
    }
    assert!(follower.wait().unwrap().success());
    assert_eq!(latest.into_values().collect::<Vec<_>>(), world.log("a"));
}
