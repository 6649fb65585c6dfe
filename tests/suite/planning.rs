//! Plan first, and runs that only answer a question.

use serde_json::json;

use crate::support::{World, assert_contains, read};

#[test]
fn nothing_changes_until_the_plan_is_approved_even_across_a_restart() {
    let world = World::new();
    let edit = |asks: bool| json!({"edit": "notes.txt", "text": "done\n", "ask": asks});
    let turns = json!([
        [{"run": "cat notes.txt"}, {"run": "touch made"}, {"await": world.gate("never")}],
        [edit(false), {"say": "1. Rewrite the notes"}],
        [{"say": "1. Keep a copy\n2. Rewrite the notes"}],
        [edit(true)],
    ]);
    world.start(
        "plan",
        json!({"turns": turns, "load": true}),
        &["--plan", "--approve", "all", "--check", "grep done notes.txt"],
    );
    world.settles("plan", "waiting");
    let (request, workspace) = (world.request("plan"), world.workspace("plan"));
    assert_eq!((&request["kind"], &request["plan"]), (&json!("approval"), &json!("1. Rewrite the notes")));
    let statuses: Vec<_> =
        world.log("plan").into_iter().filter(|it| it["command"].is_string()).map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, ["ok", "denied"]);
    assert_eq!(world.ok(&["diff", "plan"]), "", "an edit that did not ask is taken back");
    assert_contains(world.fails(1, &["resume", "plan"]), "approve its plan");

    world.ok(&["deny", request["id"].as_str().unwrap(), "--reason", "Keep a copy"]);
    world.settles("plan", "waiting");
    world.ok(&["shutdown"]);
    world.ok(&["answer", &world.request_id("plan"), "1. Rewrite the notes in lower case"]);
    world.settles("plan", "ready");
    let prompts = world.prompts("plan");
    assert!(prompts[..3].iter().all(|prompt| prompt.contains("Plan first")) && !prompts[3].contains("Plan first"));
    assert_contains(&prompts[2], "Keep a copy");
    assert_contains(&prompts[3], "in lower case");
    assert_eq!(read(&workspace.join("notes.txt")), "done\n");
}

#[test]
fn a_run_that_only_answers_shows_its_answer_and_can_be_archived() {
    let world = World::new();
    world.finish(
        "ask",
        json!([{"say": "Let me look."}, {"read": "src/tax.py"}, {"say": "The rate is applied in total()."}]),
    );
    assert_eq!(world.show("ask")["answer"], "The rate is applied in total().");
    assert_eq!(world.json(&["archive", "ask"])["state"], "accepted");
    assert!(!world.workspace("ask").exists());
    assert_contains(world.ok(&["show", "ask"]), "Answer     The rate is applied");

    world.finish("work", json!([{"edit": "new.txt", "text": "x"}, {"say": "Done."}]));
    assert!(world.show("work")["answer"].is_null());
    assert_contains(world.fails(1, &["archive", "work"]), "unaccepted changes: new.txt");
}
