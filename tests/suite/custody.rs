//! Who wrote what: the agent, the user and scripts each get steps of their own, and the base follows every accept.

use serde_json::{Value, json};

use crate::checkpoints::commands;
use crate::support::{World, assert_contains, eventually, files, read, write};

fn turns(world: &World, name: &str, turns: &[&str]) {
    world.start(name, turns.iter().map(|command| commands(&[command])).collect(), &["--approve", "all"]);
    world.settles(name, "ready");
}

fn go_on(world: &World, run: &str) {
    world.ok(&["say", run, "Go on"]);
    world.settles(run, "ready");
}

/// The first step that changed this file.
fn step_of(world: &World, run: &str, file: &str) -> Value {
    let changes = |step: &Value| step["files"].as_array().unwrap().contains(&json!(file));
    world.log(run).into_iter().find(changes).unwrap_or_else(|| panic!("{}", world.ok(&["log", run])))
}

#[test]
fn every_step_names_its_author() {
    let world = World::new();
    world.project_settings("setup = 'echo setup >> notes.txt'\nteardown = 'echo teardown >> notes.txt'");
    let flags = ["--approve", "all", "--check", "test -e a.txt && echo check >> notes.txt"];
    world.start("r", json!([[{"run": "echo a > a.txt"}, {"say": "Done."}]]), &flags);
    world.settles("r", "ready");
    write(&world.workspace("r").join("mine.txt"), "mine\n");
    world.ok(&["accept", "r", "--force"]);
    let steps = world.log("r");
    let author_of = |words| {
        let step = steps.iter().find(|step| step["summary"].as_str().unwrap().contains(words));
        step.unwrap_or_else(|| panic!("no {words:?} in {steps:#?}"))["author"].as_str().unwrap()
    };
    let summaries =
        ["The set-up wrote", "a.txt", "Done.", "while the checks ran", "By hand", "Accepted", "The teardown wrote"];
    assert_eq!(summaries.map(author_of), ["setup", "agent", "agent", "check", "user", "user", "teardown"]);
    assert!(steps.iter().all(|step| step["author"].is_string()));
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ngamma\n");
}

#[test]
fn an_edit_by_hand_is_a_step_before_the_agents_next_one() {
    let world = World::new();
    turns(&world, "r", &["echo a > a.txt", "echo b > b.txt"]);
    let workspace = world.workspace("r");
    write(&workspace.join("mine.txt"), "mine\n");
    go_on(&world, "r");
    let (mine, agents) = (step_of(&world, "r", "mine.txt"), step_of(&world, "r", "b.txt"));
    assert_eq!((&mine["author"], &agents["files"]), (&json!("user"), &json!(["b.txt"])));
    assert_contains(world.prompts("r").pop().unwrap(), "mine.txt");

    let before = files(&workspace);
    world.ok(&["rollback", "r", "--to", &world.log("r").last().unwrap()["step"].to_string()]);
    assert_eq!(files(&workspace), before);
    world.ok(&["rollback", "r", "--to", &(agents["step"].as_u64().unwrap() - 1).to_string()]);
    assert!(workspace.join("mine.txt").exists() && !workspace.join("b.txt").exists());
}

#[test]
fn an_edit_by_hand_while_an_approval_is_open_is_not_the_agents() {
    let world = World::new();
    world.start("r", json!([[{"run": "echo b > b.txt"}]]), &["--approve", "ask"]);
    let request = world.request_id("r");
    write(&world.workspace("r").join("mine.txt"), "mine\n");
    world.ok(&["approve", &request]);
    world.settles("r", "ready");
    let (mine, agents) = (step_of(&world, "r", "mine.txt"), step_of(&world, "r", "b.txt"));
    assert_eq!((&mine["author"], &agents["files"]), (&json!("user"), &json!(["b.txt"])));
    assert!(mine["step"].as_u64() < agents["step"].as_u64());
}

#[test]
fn what_a_preview_and_its_set_up_write_stays_out_of_the_checkout() {
    let world = World::new();
    let preview = format!("echo preview >> src/tax.py; touch {}; sleep 60", world.gate("up").display());
    world.project_settings(&format!("setup = 'echo churn >> notes.txt'\npreview = '{preview}'"));
    let mut expected = files(&world.project);
    turns(&world, "r", &["echo 1 > one.txt; echo 2 > two.txt"]);
    world.ok(&["reject", "r", "two.txt"]);
    world.ok(&["preview", "r"]);
    eventually("the preview", || world.gate("up").exists().then_some(()));
    world.ok(&["accept", "r"]);
    expected.extend(files(&world.workspace("r")).into_iter().filter(|(path, _)| path.ends_with("one.txt")));
    assert_eq!(files(&world.project), expected);
    assert!(world.log("r").iter().any(|step| step["author"] == "preview"));
}

#[test]
fn a_fork_from_before_an_undo_brings_all_its_files() {
    let world = World::new();
    turns(&world, "r", &["echo lib > lib.txt", "echo uses-lib > app.txt"]);
    world.ok(&["accept", "r"]);
    go_on(&world, "r");
    world.ok(&["accept", "r", "--undo"]);
    world.ok(&["fork", "r", "--at", &step_of(&world, "r", "app.txt")["step"].to_string(), "--name", "f"]);
    world.settles("f", "ready");
    world.ok(&["accept", "f"]);
    assert_eq!(files(&world.project), files(&world.workspace("f")));
}

#[test]
fn a_fork_does_not_conflict_with_its_parent_in_either_order() {
    for order in [["parent", "child"], ["child", "parent"]] {
        let world = World::new();
        turns(&world, "parent", &["seq 5 > api.txt", "sed -i s/2/two/ api.txt"]);
        world.agent("child", json!([commands(&["echo c > cli.txt"])]));
        world.ok(&["fork", "parent", "--agent", "child", "--name", "child"]);
        world.settles("child", "ready");
        go_on(&world, "parent");
        order.iter().for_each(|run| drop(world.ok(&["accept", run])));
        assert_eq!(world.shell("cat api.txt cli.txt"), "1\ntwo\n3\n4\n5\nc\n");
    }
}

#[test]
fn a_rollback_to_before_a_fork_does_not_revert_what_was_accepted_from_the_fork() {
    let world = World::new();
    world.finish("parent", commands(&["echo shared >> notes.txt"]));
    world.agent("child", json!([[]]));
    world.ok(&["fork", "parent", "--agent", "child", "--name", "child"]);
    world.settles("child", "ready");
    world.ok(&["accept", "child"]);
    world.ok(&["rollback", "parent", "--to", "0"]);
    assert_eq!(world.ok(&["diff", "parent"]), "");
    world.ok(&["sync", "parent"]);
    assert_eq!(read(&world.workspace("parent").join("notes.txt")), "alpha\nbeta\ngamma\nshared\n");
}

#[test]
fn what_a_fork_shares_is_offered_again_when_its_parents_accept_is_undone() {
    let world = World::new();
    turns(&world, "parent", &["echo api > api.txt", "echo cli > cli.txt"]);
    world.ok(&["fork", "parent", "--name", "child"]);
    world.settles("child", "ready");
    world.ok(&["accept", "parent"]);
    eventually("the fork to follow", || (!world.ok(&["diff", "child"]).contains("api.txt")).then_some(()));
    world.ok(&["accept", "child", "--branch", "whole"]);
    assert_eq!(world.shell("git diff --name-only main whole"), "api.txt\ncli.txt\n");
    world.ok(&["accept", "parent", "--undo"]);
    world.ok(&["accept", "child"]);
    assert_eq!(world.shell("cat api.txt cli.txt"), "api\ncli\n");
}

#[test]
fn accepting_nothing_does_not_hide_an_accept_from_undo() {
    let world = World::new();
    let before = files(&world.project);
    turns(&world, "r", &["echo x >> notes.txt; echo l > a.log"]);
    world.ok(&["accept", "r", "notes.txt"]);
    world.ok(&["accept", "r"]);
    world.ok(&["accept", "r", "--undo"]);
    assert_eq!(files(&world.project), before);
}

#[test]
fn a_rollback_past_an_accept_says_that_the_checkout_still_holds_it() {
    let world = World::new();
    let before = files(&world.project);
    turns(&world, "r", &["echo x >> notes.txt"]);
    world.ok(&["accept", "r"]);
    let said = world.ok(&["rollback", "r", "--to", "0"]);
    assert_contains(said, "This goes back past an accept, which your checkout still holds. `foredeck accept r --undo`");
    world.ok(&["accept", "r", "--undo"]);
    assert_eq!((files(&world.project), world.ok(&["diff", "r"])), (before, String::new()));
    assert_eq!(world.json(&["rollback", "r", "--to", "0"])["accepts_kept"], 0);
}

#[test]
fn a_shared_file_that_was_committed_stays_delivered_when_it_is_renamed() {
    let world = World::new();
    world.finish("parent", json!([{"edit": "a.txt", "text": "a\n"}]));
    world.agent("other", json!([[{"edit": "b.txt", "text": "b\n"}]]));
    world.ok(&["fork", "parent", "--name", "fork", "--agent", "other", "More"]);
    world.settles("fork", "ready");
    world.ok(&["accept", "fork"]);
    world.shell("git add -A && git commit -qm both && git mv a.txt renamed.txt");
    world.ok(&["discard", "parent"]);
}
