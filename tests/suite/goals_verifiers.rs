//! How verifiers are run: what they may write, how long they may take, and how many run at once.

use serde_json::json;

use crate::goals::{edit, progress, start, states, step_that, tally, tool_results};
use crate::goals_items::{VERIFY, finish, start_backlog, submit};
use crate::support::{World, assert_contains, eventually, is_alive, read, write};

#[test]
fn what_a_verifier_writes_neither_makes_a_verdict_stale_nor_reaches_accept() {
    let world = World::new();
    let verify = format!("echo x >> report.txt; echo x >> cache.log; echo x >> notes.txt; {VERIFY}");
    let moves = json!([finish("a"), finish("b"), submit(&["a"]), submit(&["b"]), {"await": world.gate("go")}]);
    start_backlog(&world, "a\nb\n", json!([moves]), &verify);
    eventually("both submissions", || (tool_results(&world).len() == 2).then_some(()));
    assert_eq!((tally(&world), progress(&world)["stale"].clone()), ((2, 2), json!(false)));
    world.open_gate("go");
    world.settles("a", "ready");
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("git status --porcelain --ignored"), "?? done/\n");
}

#[test]
fn an_item_is_only_ever_text() {
    let world = World::new();
    let (seen, trap) = (world.root.join("seen"), world.gate("trap"));
    let items = format!("$(touch {0})\n'; touch {0}; '\n-n \\t \"*\"\n", trap.display());
    world.configure("[goals]\nparallel = 1");
    start_backlog(&world, &items, json!([]), &format!("cat; printf '%s\\n' \"$FOREDECK_ITEM\" >> {}", seen.display()));
    world.settles("a", "ready");
    assert_eq!(read(&seen), items.repeat(2), "at the start and at the end");
    assert!(!trap.exists());
}

#[test]
fn a_slow_verdict_is_pending_and_arrives_as_a_message_without_costing_work() {
    let world = World::new();
    world.configure("[goals]\nsubmit_seconds = 1");
    let verify = format!("touch junk; until test -f {}; do sleep 0.05; done; {VERIFY}", world.gate("go").display());
    let moves = json!([finish("a"), submit(&["a"]), edit("later.txt", "kept"), {"run": format!("touch {}", world.gate("go").display())}]);
    start_backlog(&world, "a\n", json!([moves]), &verify);
    world.settles("a", "ready");
    assert!(tool_results(&world)[0].starts_with("pending"));
    assert_contains(&world.prompts("a")[1], "The verdict is in: 1 of 1 items verified");
    assert_eq!(progress(&world)["false_completions"], 0);
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("git status --porcelain"), "?? done/\n?? later.txt\n");
}

#[test]
fn nothing_is_verified_while_a_command_of_the_agents_runs_but_a_queued_one_is_no_obstacle() {
    for (status, reply) in [("in_progress", "pending"), ("pending", "1 accepted")] {
        let world = World::new();
        world.configure(&format!("[goals]\nsubmit_seconds = {}", if status == "pending" { 30 } else { 1 }));
        let fields = json!({"toolCallId": "x", "kind": "execute", "status": status, "rawInput": {"command": "make"}});
        let moves = json!([{"update": "tool_call", "fields": fields}, submit(&["a"])]);
        start_backlog(&world, "a\n", json!([moves]), "true");
        world.settles("a", "ready");
        assert!(tool_results(&world)[0].starts_with(reply), "{:?}", tool_results(&world));
    }
}

#[test]
fn verifiers_give_way_to_an_agent_that_edits_beside_its_submit_call() {
    for asks in [true, false] {
        let world = World::new();
        let [judging, go, end] = ["judging", "go", "end"].map(|name| world.gate(name).display().to_string());
        let verify = format!("touch junk {judging}; until test -f {go}; do sleep 0.05; done");
        let moves = json!([{"tool": "submit", "arguments": {"items": ["a"]}, "background": true}, {"await": judging},
            {"edit": "work.txt", "text": "kept", "ask": asks}, {"run": format!("touch {go}")}, {"await": end}]);
        start_backlog(&world, "a\n", json!([moves]), &verify);
        assert_contains(eventually("the verdict", || tool_results(&world).pop()), "1 accepted");
        world.open_gate("end");
        world.settles("a", "ready");
        assert_eq!(read(&world.workspace("a").join("work.txt")), "kept");
        assert!(!asks || !world.workspace("a").join("junk").exists());
    }
}

#[test]
fn a_verifier_that_cannot_run_is_not_the_agents_failure() {
    for turns in [json!([[submit(&["a"]), {"await": "never"}]]), json!([])] {
        let world = World::new();
        start_backlog(&world, "a\n", turns, "no-such-linter");
        world.settles("a", "waiting");
        // That is before the first prompt, and the user insists.
        world.ok(&["resume", "a"]);
        world.settles("a", "waiting");
        assert_contains(world.request("a")["summary"].as_str().unwrap(), "`no-such-linter` cannot run, exit code 127");
        assert_eq!((progress(&world)["false_completions"].clone(), world.prompts("a").len()), (json!(0), 1));
        assert_ne!(states(&world), ["a rejected"]);
        world.ok(&["goal", "a", "--verify", "true"]);
        world.ok(&["resume", "a"]);
        world.settles("a", "ready");
    }
}

#[test]
fn a_submission_is_not_judged_by_a_changed_verifier() {
    let world = World::new();
    write(&world.project.join("judge.sh"), "false\n");
    start_backlog(
        &world,
        "a\n",
        json!([[edit("judge.sh", "true\n"), submit(&["a"]), {"await": "never"}]]),
        "sh judge.sh",
    );
    world.settles("a", "waiting");
    assert_contains(step_that(&world, "protected file")["text"].as_str().unwrap(), "-false\n+true");
    assert_eq!(tally(&world), (0, 1));
}

#[test]
fn a_verifier_that_hangs_or_floods_is_cut_off_and_the_next_item_is_still_judged() {
    let world = World::new();
    world.configure("check_timeout_seconds = 2");
    world.configure("[goals]\nparallel = 1\ncontroller = 'off'");
    let pid = world.root.join("pid");
    let verify = format!(
        "case $FOREDECK_ITEM in hang) echo $$ > {}; exec sleep 300;; flood) seq 100000; false;; esac",
        pid.display()
    );
    let list = world.root.join("items.txt");
    write(&list, "hang\nflood\nfine\n");
    start(&world, json!([]), &["--check", "seq 100000", "--items", list.to_str().unwrap(), "--verify", &verify]);
    world.settles("a", "waiting");
    assert!(!is_alive(&read(&pid)));
    let text = step_that(&world, "1 of 3 items")["text"].as_str().unwrap().to_owned();
    for expected in ["hang: timed out after 2 s", "99999 100000", "bytes left out"] {
        assert_contains(&text, expected);
    }
    assert!(text.len() < 40_000, "{}", text.len());
}

#[test]
fn all_runs_share_one_bound_on_verifiers() {
    let world = World::new();
    world.configure("[goals]\nparallel = 3");
    let trace = world.root.join("trace");
    let verify = format!("echo 1 >> {0}; sleep 0.4; echo -1 >> {0}", trace.display());
    write(&world.root.join("items.txt"), "1\n2\n3\n4\n5\n6\n");
    for name in ["a", "b"] {
        world.start(name, json!([[{"await": world.gate("go")}]]), &["--items", "../items.txt", "--verify", &verify]);
    }
    world.open_gate("go");
    world.settles("a", "ready");
    world.settles("b", "ready");
    let (mut running, mut most) = (0, 0);
    for change in read(&trace).lines() {
        running += change.parse::<i32>().unwrap();
        most = most.max(running);
    }
    assert!((2..=3).contains(&most), "{most} ran at once");
}
