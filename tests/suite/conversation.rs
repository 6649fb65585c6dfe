//! A run's conversation and settings over time, and agents that do more than answer a prompt.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually};

fn summaries(world: &World, run: &str) -> String {
    world.log(run).iter().map(|step| format!("{}\n", step["summary"].as_str().unwrap())).collect()
}

fn say(world: &World, text: &str) {
    world.ok(&["say", "a", text]);
    world.settles("a", "ready");
}

#[test]
fn a_later_message_goes_as_written_and_a_redirect_restates_only_the_work_in_hand() {
    let world = World::new();
    let turns =
        json!([[{"say": "So it works."}], [{"say": "On it."}, {"await": world.gate("work")}], [{"say": "Done."}]]);
    world.start("a", turns, &[]);
    world.settles("a", "ready");
    world.ok(&["say", "a", "Now sort the notes"]);
    eventually("the second turn", || summaries(&world, "a").contains("On it.").then_some(()));
    say(&world, "By date");
    let prompts = world.prompts("a");
    assert_eq!(prompts[1], "Now sort the notes");
    let added = prompts[2].strip_prefix("By date\n\n").unwrap();
    assert!(added.contains("Now sort the notes") && !added.contains("The task of a"), "{added}");
    assert!(world.log("a").iter().any(|step| step["added"] == added));
}

#[test]
fn a_cleared_conversation_stays_cleared_and_the_files_stay() {
    let world = World::new();
    let turns = json!([[{"edit": "kept.txt", "text": "x"}, {"say": "FIRST"}], [{"say": "Noted."}], [{"say": "Yes."}]]);
    world.start("a", turns, &[]);
    world.settles("a", "ready");
    say(&world, "/clear");
    say(&world, "The word is pelican");
    world.ok(&["shutdown"]);
    say(&world, "Which word?");
    // This agent cannot reload, so it is given a digest.
    let digest = &world.prompts("a")[2];
    assert!(digest.contains("pelican") && !digest.contains("FIRST") && !digest.contains("The task of a"), "{digest}");
    assert!(world.workspace("a").join("kept.txt").exists());
}

#[test]
fn set_changes_the_approvals_and_the_model_and_refuses_what_is_not_offered() {
    let world = World::new();
    let turns = json!([[{"say": "Hello."}], [{"edit": "one.txt", "text": "x"}, {"edit": "two.txt", "text": "x"}]]);
    world.start("a", json!({"turns": turns, "models": ["small", "large"], "load": true}), &[]);
    world.settles("a", "ready");
    world.fails(2, &["set", "a"]);
    assert_contains(world.fails(1, &["set", "a", "--model", "huge", "--approve", "all"]), "It offers: small, large");
    assert_contains(world.fails(1, &["set", "a", "--effort", "high"]), "no choice of effort");
    world.ok(&["shutdown"]);
    world.ok(&["set", "a", "--model", "large", "--approve", "ask"]);
    world.ok(&["say", "a", "Write them"]);
    world.settles("a", "waiting");
    assert_eq!(world.calls("a", "session/set_config_option")[0]["value"], "large");

    world.ok(&["set", "a", "--approve", "edits"]);
    world.ok(&["approve", &world.request_id("a")]);
    world.settles("a", "ready");
    let by = |step: &Value| step["permission"]["by"].as_str().map(str::to_owned);
    assert_eq!(world.log("a").iter().filter_map(by).collect::<Vec<_>>(), ["user", "policy"]);
}

#[test]
fn an_agent_that_wakes_by_itself_is_supervised() {
    let world = World::new();
    let later = json!([{"await": world.gate("wake")}, {"run": "sh -c 'touch late.txt'; git push"}]);
    world.start("a", json!([[{"say": "Later."}, {"afterwards": later}]]), &[]);
    world.settles("a", "ready");
    world.open_gate("wake");
    eventually("its request", || (world.show("a")["state"] == "waiting").then_some(()));
    world.ok(&["approve", &world.request_id("a")]);
    world.settles("a", "ready");
    let step = world.log("a").pop().unwrap();
    assert_eq!((&step["files"], &step["author"]), (&json!(["late.txt"]), &json!("agent")));
}

#[test]
fn messages_that_follow_each_other_are_told_apart_by_their_ids() {
    let world = World::new();
    let piece =
        |id, text| json!({"update": "agent_message_chunk", "fields": {"messageId": id, "content": {"text": text}}});
    world.finish("a", json!([piece("m1", "One "), piece("m1", "whole."), piece("m2", "Another.")]));
    assert_eq!(summaries(&world, "a"), "One whole.\nAnother.\n");
}

#[test]
fn what_an_agent_sends_that_is_unknown_gets_one_note() {
    let world = World::new();
    let unknown = json!({"update": "hologram", "fields": {}});
    world.finish("a", json!([unknown, unknown, {"request": "browser/open"}]));
    let feed = summaries(&world, "a");
    assert_eq!((feed.matches("hologram").count(), feed.matches("browser/open").count()), (1, 1), "{feed}");
}

#[test]
fn a_mode_is_set_by_an_option_where_there_is_no_method_and_it_is_said_if_neither_works() {
    let world = World::new();
    let errors = json!({"session/set_mode": {"code": -32601, "message": "Method not found"}});
    let option = json!({"id": "access", "category": "mode", "currentValue": "yolo", "options": []});
    for (name, options) in [("claude", json!([option])), ("codex", json!([]))] {
        world.start(name, json!({"turns": [[{"say": "Hello."}]], "errors": errors, "options": options}), &[]);
        world.settles(name, "ready");
    }
    let set = &world.calls("claude", "session/set_config_option")[0];
    assert_eq!((&set["configId"], &set["value"]), (&json!("access"), &json!("default")));
    assert_eq!(world.show("claude")["caveats"], json!([]));
    assert_contains(summaries(&world, "codex"), "may act without asking");
}

#[test]
fn a_codex_adapter_that_would_not_ask_never_gets_the_task() {
    let world = World::new();
    world.start("codex", json!({"turns": [[{"say": "Hello."}]], "version": "1.12.0"}), &[]);
    world.settles("codex", "failed");
    assert_contains(world.show("codex")["error"]["cause"].as_str().unwrap(), "nothing would ask");
    assert!(world.prompts("codex").is_empty());
}
