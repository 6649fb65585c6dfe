//! One backlog over several shards, and the dashboard for every project.

use serde_json::{Value, json};

use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, eventually, write};

/// Its agent does the items that a prompt lists, after running `first`.
fn start(world: &World, first: &str, verify: &str) {
    let agent = format!(
        r#"import json, os, re, subprocess, sys
for message in map(json.loads, sys.stdin):
    result = {{"protocolVersion": 1, "sessionId": "s"}}
    if message.get("method") == "session/prompt":
        text, result = message["params"]["prompt"][0]["text"], {{"stopReason": "end_turn"}}
        for item in re.findall(r"(?m)^- (item[0-9])", text):
            if subprocess.run({first:?}, shell=True, env=os.environ | {{"ITEM": item, "TEXT": text}}).returncode:
                sys.exit(1)
            open(item, "w").write(os.environ["FOREDECK_RUN"])
    if "id" in message:
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], "result": result}}), flush=True)
"#
    );
    write(&world.root.join("worker.py"), agent);
    world.configure(&format!("[agents.worker]\ncommand = ['python3', '{}']", world.root.join("worker.py").display()));
    write(&world.root.join("items.txt"), (1..=6).map(|number| format!("item{number}\n")).collect::<String>());
    let goal = ["--items", "../items.txt", "--verify", verify, "--shards", "3"];
    let names =
        world.ok(&[&["run", "Work", "--name", "all", "--agent", "worker", "--approve", "all"], &goal[..]].concat());
    assert_eq!(names, "all-1\nall-2\nall-3\n");
}

fn tally(world: &World, run: &str) -> (Value, Value) {
    let group = &world.show(run)["group"];
    (group["verified"].clone(), group["target"].clone())
}

#[test]
fn what_a_failed_shard_leaves_goes_to_another_and_the_group_lands_each_item_once() {
    let world = World::new();
    start(&world, "[ $FOREDECK_RUN$ITEM != all-2item4 ]", "test -e $FOREDECK_ITEM");
    world.settles("all", "ready");
    assert_eq!([tally(&world, "all"), tally(&world, "all-1")], [(json!(6), json!(6)), (json!(6), json!(6))]);
    assert_contains(world.ok(&["log", "all-2"]), "Left ");
    world.ok(&["land", "all"]);
    assert_eq!(world.shell("ls item*").lines().count(), 6);
    assert_ne!(world.shell("cat item4"), "all-2");
    assert_eq!(world.show("all")["state"], "accepted");
}

#[test]
fn the_total_is_verified_again_on_the_merged_files() {
    let world = World::new();
    // Each shard passes alone, but the first item fails beside the last.
    start(
        &world,
        "[ $FOREDECK_RUN != all ]",
        "test -e $FOREDECK_ITEM && ! { [ $FOREDECK_ITEM = item1 ] && test -e item6; }",
    );
    world.settles("all", "failed");
    assert_eq!(tally(&world, "all"), (json!(5), json!(6)));
    assert_contains(
        world.command(&["land", "all"]).output().map(|it| String::from_utf8(it.stdout).unwrap()).unwrap(),
        "merged files",
    );
    assert_eq!(world.shell("git status --short"), "");
}

#[test]
fn one_pause_and_one_message_cover_the_group_and_its_row_unfolds() {
    let world = World::new();
    let heard = world.root.join("heard");
    let first = format!("case $TEXT in *Hurry*) echo $FOREDECK_RUN >> {};; *) sleep 60;; esac", heard.display());
    start(&world, &first, "test -e $FOREDECK_ITEM");
    let mut terminal = Terminal::open(&world, &["all"]);
    terminal.sees("all × 3 ▸");
    assert!(!terminal.screen().contains("● all-2"));
    terminal.press(";", "● all-2");
    world.ok(&["pause", "all"]);
    let states = world.json(&["list"]);
    assert!(states.as_array().unwrap().iter().all(|run| run["state"] == "paused"), "{states}");
    world.ok(&["say", "all", "Hurry"]);
    world.settles("all", "ready");
    assert_eq!(world.shell("sort -u ../heard"), "all-1\nall-2\nall-3\n");
    terminal.sees("6/6");
}

#[test]
fn a_dashboard_tells_of_another_project_and_answers_it_at_fifty_columns() {
    let world = World::new();
    world.finish("own", json!([{"say": "Done."}]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("own");
    world.agent("far", json!([[{"run": "git push"}]]));
    world.shell("git init -q ../blog; cd ../blog; foredeck run Publish --name far --agent far --approve ask");
    terminal.sees("1 needs you in blog (0)");
    terminal.resize(24, 50);
    terminal.sees("1 needs you elsewhere (0)");
    terminal.press("0", "blog/far");
    terminal.sees("shop/own");
    terminal.press("i", "git push");
    terminal.decide("y approve", "y");
    eventually("the approval", || (world.json(&["inbox", "--all"]) == json!([])).then_some(()));

    let mut command = portable_pty::CommandBuilder::new("/bin/sh");
    command.args(["-c", "cd /; exec foredeck --all"]);
    let outside = Terminal::start(&world, command, &[]);
    outside.sees("all projects");
    outside.sees("shop/own");
}
