//! `foredeck batch`.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// Its default agent is `tally_agent.sh`.
fn world() -> World {
    let world = World::without_commit();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/support/tally_agent.sh");
    world.configure(&format!("[agents.tally]\ncommand = {}", json!(["sh", program, world.root])));
    world.configure("default_agent = \"tally\"");
    world
}

fn file(world: &World, name: &str, content: impl AsRef<[u8]>) -> String {
    write(&world.root.join(name), content);
    world.root.join(name).display().to_string()
}

fn jobs(numbers: impl Iterator<Item = usize>) -> String {
    numbers.fold("task\n".to_owned(), |text, number| format!("{text}job-{number}\n"))
}

/// The lines that the agents have written to this file, sorted.
fn noted(world: &World, name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(world.root.join(name)).unwrap_or_default();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort_by_key(|line| (line.len(), line.clone()));
    lines
}

fn in_state(world: &World, state: &str) -> usize {
    world.json(&["list"]).as_array().unwrap().iter().filter(|run| run["state"] == state).count()
}

fn begin(world: &World, path: &str) -> Child {
    world.command(&["batch", path, "--wait", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(batch: Child) -> Value {
    let output = batch.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn two_hundred_tasks_run_once_each_with_eight_at_a_time_across_a_crash() {
    let world = world();
    world.configure("max_running = 8");
    let path = file(&world, "tasks.csv", jobs(1..=200));
    file(&world, "hold", "101\n");
    assert_eq!(world.ok(&["batch", &path]).lines().count(), 200);
    eventually("eight to be held", || {
        (noted(&world, "held").len() >= 8 && in_state(&world, "working") == 8).then_some(())
    });
    assert_eq!(["ready", "queued"].map(|state| in_state(&world, state)), [100, 92]);
    let are_gone = |pids: &[String]| pids.iter().all(|pid| !is_alive(pid)).then_some(());
    let (held, mut finished) = (noted(&world, "held"), noted(&world, "started"));
    finished.retain(|pid| !held.contains(pid));
    eventually("the finished runs' agents to end", || are_gone(&finished));

    world.kill_supervisor();
    eventually("the held agents to end", || are_gone(&held));
    std::fs::remove_file(world.root.join("hold")).unwrap();
    let outcome = finish(begin(&world, &path));
    assert_eq!(json!([outcome["started"], outcome["resumed"], outcome["skipped"]]), json!([0, 100, 100]));
    assert_eq!(noted(&world, "done"), jobs(1..=200).lines().skip(1).collect::<Vec<_>>());
    assert_eq!((in_state(&world, "ready"), world.json(&["list"]).as_array().unwrap().len()), (200, 200));
}

#[test]
fn a_waiting_batch_outlives_a_crash_but_not_a_shutdown_and_leaves_the_users_pause_alone() {
    let world = world();
    world.configure("max_running = 1");
    let path = file(&world, "tasks.csv", jobs(1..=3));
    file(&world, "hold", "1\n");
    let batch = begin(&world, &path);
    let is_held = |times| (noted(&world, "held").len() == times && in_state(&world, "queued") == 2).then_some(());
    eventually("the first to be held", || is_held(1));
    world.kill_supervisor();
    eventually("it to be held again", || is_held(2));
    world.ok(&["pause", "job-3"]);
    world.ok(&["shutdown"]);
    assert_eq!(batch.wait_with_output().unwrap().status.code(), Some(1));
    std::fs::remove_file(world.root.join("hold")).unwrap();
    assert_contains(world.fails(1, &["batch", &path, "--wait"]), "job-3 paused");
    assert_eq!(noted(&world, "done"), ["job-1", "job-2"]);
}

#[test]
fn an_entry_starts_once_however_the_file_changes_and_however_many_batches_race() {
    let world = world();
    let path = file(&world, "a.csv", "task,attempts\njob-1,\njob-2,2\njob-1,\n");
    [begin(&world, &path), begin(&world, &path)].into_iter().for_each(|batch| drop(finish(batch)));
    assert_eq!(noted(&world, "done"), ["job-1", "job-1", "job-2", "job-2"]);
    let entries = [json!({"task": "job-3"}), json!({"task": "job-2", "attempts": 3}), json!("job-1"), json!("job-1")];
    let outcome = finish(begin(&world, &file(&world, "b.jsonl", entries.map(|entry| format!("{entry}\n")).concat())));
    assert_eq!(json!([outcome["started"], outcome["skipped"]]), json!([2, 4]));
    world.ok(&["fork", "job-3", "--name", "forked"]);
    assert_eq!(world.show("forked")["forked_from"]["run"], "job-3");
}

#[test]
fn every_way_of_writing_an_entry_gives_the_same_run() {
    let world = world();
    file(&world, "lists/items.txt", "a\nb\n");
    let clean = "task,max-minutes,check,check,whole-home,items,verify\n\"Fix café, job-1\",1.5,true,echo a,true,items.txt,true\n";
    let path = file(&world, "lists/clean.csv", clean);
    let run = &finish(begin(&world, &path))["runs"][0];
    assert_eq!(
        json!([run["task"], run["budget"]["minutes"], run["checks"], run["progress"]["verified"]]),
        json!(["Fix café, job-1", 1.5, ["true", "echo a"], 4])
    );
    let saved = "Tasks;;\r\n;;\r\n TASK ;Max Minutes;Checks;whole_home;Items;Verify;Notes;\r\n\r\n\
                 Fix café, job-1;1,50;\"true\necho a\";WAHR;items.txt;true;later;\r\nTotal;1,50\r\n;;;\r\n";
    let utf16 = format!("\u{feff}{}", saved.replace(';', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rest = "max_minutes = 1.5\ncheck = ['true', 'echo a']\nwhole-home = true\nitems = 'items.txt'\nverify = 'true'";
    let object = json!({"Task": "Fix café, job-1", "maxMinutes": "1.5", "checks": ["true", "echo a"], "agent": null,
                        "whole_home": true, "sandbox": false, "items": "items.txt", "verify": "true"});
    let forms: [(&str, Vec<u8>); 7] = [
        ("bom.csv", format!("\u{feff}{saved}").into()),
        ("windows.csv", saved.chars().map(|character| character as u8).collect()),
        ("unicode.txt", utf16),
        ("tables.toml", format!("[[job]]\ntask = 'Fix café, job-1'\n{rest}").into()),
        ("defaults.toml", format!("tasks = ['Fix café, job-1']\n[defaults]\n{rest}").into()),
        ("lines.jsonl", format!("\n{object}\r\n").into()),
        ("array.json", format!("[\n{object:#}]").into()),
    ];
    for (name, content) in forms {
        let outcome = world.json(&["batch", &file(&world, &format!("lists/{name}"), content)]);
        assert_eq!(json!([outcome["started"], outcome["skipped"]]), json!([0, 1]), "{name}");
    }
}

#[test]
fn the_whole_file_is_checked_first_and_errors_name_their_rows() {
    let world = world();
    world.ok(&["run", "job-0", "--name", "taken"]);
    let rows = "Title\n\ntask,name,agent,max-steps,from,count\nfine,a\n\"two\nlines\",a\n\n,b\nx,,nobody\nx,,,many\n\
                x,taken\nx,,,,gone\nx,,,,,3\nx,no good\nx,,,,,,extra\n\"open,\nx\n";
    let errors = world.fails(1, &["batch", &file(&world, "bad.csv", rows)]);
    for part in [
        "row 5: row 4 has the name `a` too",
        "row 7: the task is empty",
        "row 8: there is no agent",
        "row 9: max-steps cannot be `many`",
        "row 10: this project already has a run named `taken`",
        "row 11: `gone` is not a commit",
        "row 12: the items have no verify command",
        "row 13: `no good` cannot be a run's name",
        "row 14: `extra` stands in column 7",
        "row 15: a quote is not closed",
        "10 errors, so nothing was started",
    ] {
        assert_contains(&errors, part);
    }
    for (name, content, part) in [
        ("a.csv", "task,chek\nx,true\n", "row 1: `chek` is not a field\nDid you mean `check`?"),
        ("a.csv", "what,who\nx,y\n", "no row has a column named `task`"),
        ("a.csv", "task\n\n", "it has no entries"),
        ("a.jsonl", "{\"task\": \"x\"}\n\n{\"task\": x}\n", "line 3: this is not JSON"),
        (
            "a.toml",
            "[[run]]\ntask = 'x'\n\n[[run]]\ntask = 'y'\napprove = 'some'",
            "entry 2 (line 4): approve cannot be",
        ),
        ("a.toml", "[[run]]\ntask = x", "line 2"),
    ] {
        assert_contains(world.fails(2, &["batch", &file(&world, name, content)]), part);
    }
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
fn waiting_ends_when_only_the_user_can_move_the_batch_on() {
    let world = world();
    world.configure("max_running = 1");
    world.agent("asks", json!([[{"run": "git push"}]]));
    world.agent("dies", json!([[{"exit": 4}]]));
    let path = file(&world, "a.toml", "[first]\ntask = 'x'\nagent = 'asks'\n[second]\ntask = 'job-1'");
    assert_contains(world.fails(3, &["batch", &path, "--wait"]), "first waiting: Wants to");
    world.ok(&["deny", &world.request_id("first")]);
    assert_contains(world.ok(&["batch", &path, "--wait"]), "skipped 2 already started. Of 2 runs: 2 ready.");
    assert_contains(world.fails(1, &["batch", &file(&world, "b.csv", "task,agent\nx,dies"), "--wait"]), "failed");
}
