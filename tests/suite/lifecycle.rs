//! The supervisor and its agents: starting, failing, crashing and coming back.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{World, all_files, assert_contains, eventually, is_alive, read};

#[test]
fn clients_that_start_together_share_one_supervisor() {
    let world = World::new();
    world.agent("a", json!([]));
    let start = |_| world.command(&["run", "Same task", "--agent", "a"]).stdout(Stdio::piped()).spawn().unwrap();
    let clients: Vec<_> = (0..4).map(start).collect();
    let mut names: Vec<_> = clients.into_iter().map(|client| client.wait_with_output().unwrap().stdout).collect();
    names.sort();
    assert_eq!(String::from_utf8(names.concat()).unwrap(), "same-task\nsame-task-2\nsame-task-3\nsame-task-4\n");
    assert_eq!(world.json(&["list"]).as_array().unwrap().len(), 4);
}

#[test]
fn a_home_too_long_for_a_socket_works() {
    let world = World::new();
    let home = world.root.join("x".repeat(120));
    for (command, printed) in [("list", "[]\n"), ("shutdown", "{\"stopped\":true}\n")] {
        let output = world.command(&[command, "--json"]).env("FOREDECK_HOME", &home).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), printed);
    }
}

#[test]
fn an_agent_gets_its_clients_keys_which_never_reach_the_disk() {
    let world = World::new();
    world.agent("a", json!([]));
    world.command(&["list"]).env("FIRST_CLIENT", "1").output().unwrap();
    let mut run = world.command(&["run", "task", "--agent", "a", "--wait"]);
    assert!(run.envs([("MODEL_KEY", "sk-very-secret"), ("GH_TOKEN", "ghp")]).output().unwrap().status.success());
    let environment = &world.heard("a")[0]["environment"];
    assert_eq!(
        json!([environment["MODEL_KEY"], environment["GH_TOKEN"], environment["FIRST_CLIENT"]]),
        json!(["sk-very-secret", null, null])
    );
    world.ok(&["shutdown"]);
    for (path, (_, content)) in all_files(&world.root.join("foredeck")) {
        assert!(!String::from_utf8_lossy(&content).contains("sk-very-secret"), "{path:?}");
    }
}

#[test]
fn a_missing_logged_out_or_dying_agent_says_why_and_harms_no_other_run() {
    let world = World::new();
    world.start("healthy", json!([[{"await": world.gate("go")}, {"say": "Done."}]]), &[]);

    assert_contains(
        world.fails(1, &["run", "task", "--agent", "claude", "--name", "missing"]),
        "npm install -g @agentclientprotocol/claude-agent-acp",
    );
    assert_eq!(world.show("missing")["state"], "failed");

    world.start(
        "codex",
        json!({"turns": [], "errors": {"session/new": {"code": -32000, "message": "Authentication required"}}}),
        &[],
    );
    assert_contains(world.fails(1, &["wait", "codex"]), "codex login");

    world.start("dies", json!([[{"edit": "kept.txt", "text": "x"}, {"exit": 7, "stderr": "out of memory"}]]), &[]);
    let errors = world.fails(1, &["wait", "dies"]);
    assert_contains(&errors, "exit code 7");
    assert_contains(&errors, "out of memory");
    assert_contains(world.ok(&["diff", "dies"]), "kept.txt");

    world.configure("[agents.instant]\ncommand = [\"sh\", \"-c\", \"echo no such flag >&2; exit 2\"]");
    assert_contains(
        world.fails(1, &["run", "task", "--agent", "instant", "--wait"]),
        "exit code 2. Its last stderr:\nno such flag",
    );

    world.open_gate("go");
    world.settles("healthy", "ready");
    world.ok(&["resume", "dies"]);
    world.settles("dies", "ready");
    assert_contains(&world.prompts("dies")[1], "Created kept.txt");
}

#[test]
fn a_model_error_that_codex_sends_as_text_is_a_failure() {
    let world = World::new();
    world.start("codex", json!([[{"say": r#"{"type": "error", "error": {"message": "quota exceeded"}}"#}]]), &[]);
    assert_contains(world.fails(1, &["wait", "codex"]), "quota exceeded");
}

#[test]
fn a_crash_interrupts_runs_ends_their_processes_and_loses_nothing() {
    let world = World::new();
    let pid_file = world.gate("pid");
    let slow = format!("echo half > half.txt; echo $$ > {}; exec sleep 300", pid_file.display());
    let turns = json!([[{"edit": "notes.txt", "text": "one\n"}, {"run": slow}], [{"say": "Back."}]]);
    world.start("claude", json!({"load": true, "turns": turns}), &["--approve", "all"]);
    let pid = eventually("the command", || std::fs::read_to_string(&pid_file).ok().filter(|pid| pid.ends_with('\n')));
    world.ok(&["say", "claude", "remember this"]);
    world.kill_supervisor();

    assert_eq!(world.show("claude")["state"], "interrupted");
    assert!(!is_alive(&pid));
    assert_eq!(world.calls("claude", "initialize").len(), 1, "nothing launches until a client asks");
    assert_eq!(world.log("claude")[1]["files"], json!(["half.txt"]));
    world.ok(&["resume", "--all"]);
    world.settles("claude", "ready");
    assert_contains(&world.prompts("claude")[1], "remember this");
    assert_eq!(read(&world.workspace("claude").join("notes.txt")), "one\n");
    // The preset holds after a reload too.
    assert_eq!(world.calls("claude", "session/set_mode").len(), 2);
    assert_eq!(
        world.calls("claude", "session/load")[0]["_meta"]["claudeCode"]["options"]["settings"]["permissions"]["ask"][0],
        "Bash"
    );
}

#[test]
fn shutdown_pauses_runs_and_ends_their_processes() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push"}]]), &[]);
    world.request("a");
    let (agent, supervisor) = (world.heard("a")[0]["pid"].to_string(), world.supervisor_pid());
    world.ok(&["shutdown"]);
    assert!(!is_alive(&agent));
    eventually("the supervisor to exit", || (!is_alive(&supervisor)).then_some(()));
    assert_eq!(world.show("a")["state"], "paused");
}

#[test]
fn those_who_wait_hear_that_a_shutdown_paused_the_run() {
    let world = World::new();
    world.start("a", json!([[{"run": "sleep 600"}]]), &["--approve", "all"]);
    let mut follower = world.command(&["log", "a", "--follow"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(follower.stdout.take().unwrap()));
    lines.next().unwrap().unwrap();
    world.ok(&["shutdown"]);
    lines.for_each(drop);
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_workspace_stands_for_its_project() {
    let world = World::new();
    world.finish("a", json!([{"edit": "src/new.py", "text": "1\n"}, {"edit": "other.txt", "text": "2\n"}]));
    world.shell_in(&world.workspace("a").join("src"), "foredeck accept a new.py");
    world.shell("ln -s shop ../link; foredeck accept a ../link/other.txt");
    assert_eq!(world.shell("cat src/new.py other.txt"), "1\n2\n");
}

#[test]
fn an_idle_agent_is_ended_and_reloaded_with_the_chosen_model() {
    let world = World::new();
    world.configure("idle_seconds = 0");
    world.start(
        "a",
        json!({"load": true, "models": ["small", "large"], "turns": [[{"say": "Done."}]]}),
        &["--model", "large"],
    );
    world.settles("a", "ready");
    let pid = world.heard("a")[0]["pid"].to_string();
    eventually("the agent to be ended", || (!is_alive(&pid)).then_some(()));
    assert_contains(world.fails(1, &["model", "a", "huge"]), "It offers: small, large");
    world.ok(&["model", "a", "small"]);
    world.ok(&["say", "a", "more"]);
    world.settles("a", "ready");
    let chosen: Vec<_> =
        world.calls("a", "session/set_config_option").iter().map(|call| call["value"].clone()).collect();
    assert_eq!((json!(chosen), world.calls("a", "session/load").len()), (json!(["large", "small"]), 1));
}

#[test]
fn a_client_of_another_version_is_told_what_to_do() {
    let world = World::new();
    world.ok(&["list"]);
    let mut stream = UnixStream::connect(world.root.join("foredeck/state/supervisor.sock")).unwrap();
    writeln!(stream, "{}\nnot json", json!({"id": 1, "command": {"hello": {"version": 999, "environment": {}}}}))
        .unwrap();
    for line in BufReader::new(stream).lines().take(2) {
        let frame: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert_contains(frame["reply"]["result"]["Err"]["remedy"].as_str().unwrap(), "foredeck shutdown");
    }
}

#[test]
fn the_supervisor_exits_by_itself_once_nothing_is_at_work() {
    let world = World::new();
    world.finish("a", json!([{"say": "Done."}]));
    let (agent, supervisor) = (world.heard("a")[0]["pid"].to_string(), world.supervisor_pid());
    std::thread::sleep(std::time::Duration::from_secs(20));
    eventually("both to exit", || (!is_alive(&supervisor) && !is_alive(&agent)).then_some(()));
    assert_eq!(world.show("a")["state"], "ready");
}

#[test]
fn a_reader_that_has_left_changes_no_exit_status_and_ends_a_followed_log() {
    let world = World::new();
    let status = |arguments: &[&str]| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        world.command(arguments).stdout(writer).output().unwrap().status.code()
    };
    world.agent("crash", json!([[{"exit": 9}]]));
    assert_eq!(status(&["run", "Fail", "--agent", "crash", "--wait"]), Some(1));
    world.start("asks", json!([[{"run": "git push"}]]), &[]);
    assert_eq!(status(&["wait", "asks"]), Some(3));
    assert_eq!(status(&["log", "asks", "--follow"]), Some(0));
}

#[test]
fn a_program_outlives_the_thread_of_the_supervisor_that_started_it() {
    let world = World::new();
    let mut keeper = world.command(&["keeper", "--", "sh", "-c", "touch begun; sleep 1"]);
    let begun = world.project.join("begun");
    let starter = std::thread::spawn(move || {
        let child = keeper.spawn();
        eventually("the program to begin", || begun.exists().then_some(()));
        child
    });
    assert_eq!(starter.join().unwrap().unwrap().wait().unwrap().code(), Some(0));
}

#[test]
fn a_stopped_command_never_goes_on_to_its_next_part() {
    let world = World::new();
    let command = "for n in $(seq 60); do (: > began$n; sleep 600; : > went-on$n) & done; wait";
    for stop in ["pause", "shutdown"] {
        world.start(stop, json!([[{"run": command}]]), &["--approve", "all"]);
        let workspace = world.workspace(stop);
        eventually("the command", || {
            (world.shell_in(&workspace, "ls | grep -c began || true") == "60\n").then_some(())
        });
        world.ok(&[stop, stop][..if stop == "pause" { 2 } else { 1 }]);
        assert_eq!(world.shell_in(&workspace, "find . -name 'went-on*'"), "", "{stop}");
    }
}
