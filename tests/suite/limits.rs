//! Past a limit of size or depth, the refusal names it. Input without an end shows that it does not read on.

use std::fs::File;

use serde_json::json;

use crate::support::socket::Socket;
use crate::support::{World, assert_contains, read, write};

#[test]
fn endless_input_is_refused_at_its_limit() {
    let world = World::new();
    world.agent("a", json!([]));
    for (arguments, limit) in [
        (&["run", "-", "--agent", "a"][..], "the task is longer than the limit of 4 MiB"),
        (&["run", "task", "--agent", "a", "--items", "-", "--verify", "true"], "16 MiB"),
        (&["say", "a", "-"], "the message is longer than the limit of 4 MiB"),
        (&["batch", "-"], "limit of 16 MiB"),
        (&["batch", "/dev/zero"], "limit of 16 MiB"),
        (&["explain"], "limit of 16 MiB"),
    ] {
        let output = world.command(arguments).stdin(File::open("/dev/zero").unwrap()).output().unwrap();
        assert!(!output.status.success(), "{arguments:?}");
        assert_contains(String::from_utf8_lossy(&output.stderr), limit);
    }
    world.shell("ln -s /dev/zero .foredeck.toml");
    assert_contains(world.fails(1, &["run", "task", "--agent", "a"]), "limit of 16 MiB");
    assert_eq!(world.json(&["list"]), json!([]));
}

#[test]
fn a_task_or_message_arrives_whole_up_to_its_limit() {
    let world = World::new();
    world.agent("a", json!([]));
    world.ok(&["list"]);
    let (mut socket, longest) = (Socket::greet(&world).unwrap(), "x".repeat(4 << 20));
    let start = |task: &str| json!({"start": {"project": world.project, "agent": "a", "name": "a", "task": task}});
    let too_long = format!("{longest}x");
    assert_contains(socket.call(&start(&too_long)).unwrap_err(), "limit of 4 MiB");
    socket.ok(&start(&longest));
    world.settles("a", "ready");
    assert!(world.prompts("a")[0].contains(&longest));
    for command in [
        json!({"steer": {"run": 1, "order": {"say": {"text": too_long, "now": false}}}}),
        json!({"steer": {"run": 1, "order": {"roll_back": {"to": 0, "dry_run": false, "note": too_long}}}}),
        json!({"decide": {"request": "r1", "decision": {"decision": "answer", "text": too_long}}}),
    ] {
        assert_contains(socket.call(&command).unwrap_err(), "the message is longer than the limit of 4 MiB");
    }
    assert_eq!(world.show("a")["state"], "ready");
}

#[test]
fn a_frame_that_is_too_long_or_too_deep_is_refused() {
    let world = World::new();
    world.ok(&["list"]);
    let mut socket = Socket::connect(&world).unwrap();
    socket.send_bytes(&vec![b'x'; 17 << 20]);
    assert_contains(socket.reply().unwrap().unwrap_err(), "limit of 16 MiB");

    let mut socket = Socket::greet(&world).unwrap();
    let once = format!(r#"{{"once": {{"key": "{}", "command": "#, "0".repeat(64));
    socket.send_bytes(format!("{{\"id\": 1, \"command\": {}\n", once.repeat(10_000)).as_bytes());
    assert_contains(socket.reply().unwrap().unwrap_err(), "limit of 127 levels");
    socket.ok(&json!("ping"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_frame_is_served_if_it_fits_and_never_ends_a_supervisor_with_little_memory() {
    let world = World::new();
    let ping = |mebibytes: usize| {
        let (mut socket, padding) = (Socket::greet(&world).unwrap(), vec![b' '; 1 << 20]);
        socket.send_bytes(br#"{"id": 1, "command": "ping"}"#);
        (0..mebibytes).for_each(|_| socket.send_bytes(&padding));
        socket.send_bytes(b"\n");
        socket.reply().unwrap()
    };
    world.ok(&["list"]);
    ping(400).unwrap();
    assert_contains(ping(1025).unwrap_err(), "limit of 1024 MiB");
    world.ok(&["shutdown"]);
    world.shell("ulimit -v 2000000; foredeck list");
    assert_contains(ping(1100).unwrap_err(), "not enough memory");
    ping(0).unwrap();
}

#[test]
fn files_that_are_too_deep_or_too_many_are_refused() {
    let world = World::new();
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (name, text, limit) in [
        ("many.csv", format!("task\n{}", "Fix it\n".repeat(10_001)), "limit of 10000 entries"),
        ("huge.csv", format!("task\n{}", "x\n".repeat(8_000_000)), "limit of 1100000 lines"),
        ("wide.csv", "task,".repeat(1000), "limit of 500 columns"),
        ("huge.toml", format!("tasks = [{}]", "'x',".repeat(4_000_000)), "limit of 600000 commas"),
        ("many.jsonl", "{\"task\": \"Fix it\"}\n".repeat(10_001), "limit of 10000 entries"),
        ("many.toml", "[[tasks]]\ntask = 'Fix it'\n".repeat(10_001), "limit of 10000 entries"),
        (
            "graph.jsonl",
            format!("{}\n", json!({"task": "x", "after": "a,".repeat(100_001)})),
            "limit of 100000 parents",
        ),
        ("deep.jsonl", format!("{{\"task\": {deep}}}"), "limit of 127 levels"),
        ("deep.toml", format!("task = {deep}"), "limit of 80 levels"),
    ] {
        write(&world.root.join(name), text);
        assert_contains(world.fails(2, &["batch", &format!("../{name}")]), limit);
    }
    world.agent("a", json!([]));
    let entry = |number| format!("a,Fix it,n{number},n{}\n", (number + 1) % 100);
    write(&world.root.join("cycle.csv"), format!("agent,task,name,after\n{}", String::from_iter((0..100).map(entry))));
    assert_contains(world.fails(1, &["batch", "../cycle.csv"]), "has at least 21 errors");
    assert_contains(world.fails(1, &["import", "../deep.jsonl"]), "limit of 127 levels");
    File::create(world.root.join("huge.jsonl")).and_then(|file| file.set_len(3 << 30)).unwrap();
    assert_contains(world.fails(1, &["import", "../huge.jsonl"]), "2.0 GiB");
    write(&world.project.join(".foredeck.toml"), format!("copy = {deep}"));
    assert_contains(world.fails(1, &["trust"]), "limit of 80 levels");
}

#[test]
fn a_project_that_is_too_deep_and_too_many_attempts_are_refused() {
    let world = World::new();
    world.agent("a", json!([]));
    assert_contains(world.fails(2, &["run", "task", "--agent", "a", "--attempts", "21"]), "1 to 20");
    assert_contains(world.fails(2, &["run", "task", "--agent", "a", "--name", &"n".repeat(65)]), "64");
    write(&world.project.join("d/".repeat(210)).join("file"), "");
    assert_contains(world.fails(1, &["run", "task", "--agent", "a"]), "200");
}

#[test]
fn a_named_pipe_in_place_of_a_settings_file_is_refused() {
    let world = World::new();
    world.agent("a", json!([]));
    world.shell("mkfifo .foredeck.toml");
    assert_contains(world.fails(1, &["run", "task", "--agent", "a"]), "it is a named pipe");
    world.shell("mv .foredeck.toml .worktreeinclude");
    world.ok(&["run", "task", "--agent", "a", "--wait"]);
    let log = read(&world.root.join("foredeck/state/supervisor.log"));
    assert_contains(log, ".worktreeinclude: it is a named pipe");
}

#[test]
fn the_supervisor_raises_its_limit_on_open_files_and_names_it_when_it_cannot() {
    let world = World::new();
    world.agent("a", json!([]));
    let start = |limit: &str| {
        world.shell(&format!(
            "ulimit {limit}; for _ in 1 2 3 4 5 6 7 8 9 10; do foredeck run task --agent a --wait || :; done 2>&1"
        ))
    };
    assert_eq!(start("-Sn 48").matches("ready").count(), 10);
    world.ok(&["shutdown"]);
    let said = start("-n 48");
    assert!(said.contains("limit on open files") && !said.contains("Install git"), "{said}");
}
