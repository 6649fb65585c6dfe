//! What a careless script can read and write.

use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use super::{approve, outputs, run, script, start, start_with, world_with};
use crate::support::model::{self, bash};
use crate::support::{World, all_files, assert_contains, eventually, read, write};

#[test]
fn ordinary_work_goes_ahead_unasked_and_can_be_rolled_back() {
    let world = world_with("");
    write(&world.root.join("home/code/other/readme.txt"), "another project");
    world.project_settings("setup = 'echo ready > /tmp/from-setup; mkdir -p build; touch ~/.cache/download'");
    let commands = [
        "python3 -c 'open(\"made.txt\", \"w\").write(\"x\")' && cat /tmp/from-setup",
        "git checkout -qb work && git config user.name Agent && git add -A && git commit -qm work && git log -1 --format=%an",
        "git branch -m renamed && git branch -q --track follower main && git config branch.follower.merge",
        "cat ~/code/other/readme.txt; rm -rf build; ls ~/.cache",
        "mkdir ~/.some-tool && echo state > ~/.some-tool/state; cat ~/.some-tool/state",
    ];
    let moves: Vec<_> = commands[..4].iter().map(run).chain([script(&world, "tool.sh", commands[4])]).collect();
    world.start("a", json!([moves]), &["--approve", "auto", "--check", "test -e /tmp/from-setup -a -e made.txt"]);
    world.settles("a", "ready");
    assert_eq!(outputs(&world, "a"), ["ready", "Agent", "refs/heads/main", "another projectdownload", "state"]);
    assert_contains(&world.prompts("a")[0], "foredeck-outside");
    assert!(!world.root.join("home/.some-tool").exists() && !world.root.join("home/.cache").exists());
    assert!(world.log("a").iter().all(|step| step["irreversible"] != true));

    world.ok(&["rollback", "a", "--to", "0"]);
    assert!(!world.workspace("a").join("made.txt").exists());
    assert_eq!(world.shell_in(&world.workspace("a"), "git branch --show-current"), "main\n");
    world.ok(&["discard", "a", "--force"]);
    assert!(!world.root.join("foredeck/state/runs/1").exists());
}

#[test]
fn a_careless_script_changes_neither_the_checkout_nor_the_home_folder() {
    let world = world_with("");
    let (home, project) = (world.root.join("home"), world.project.display());
    [".bashrc", ".claude/settings.json", ".cargo/bin/tool", "Documents/letter.txt"]
        .iter()
        .for_each(|it| write(&home.join(it), "mine"));
    // One object is large enough to be mounted rather than copied.
    world.shell("head -c 2000000 /dev/urandom > large.bin && git add -A && git commit -qm large");
    let careless = format!(
        "echo x > {project}/notes.txt; rm -rf {project}/src ~/Documents ~/.cargo/bin; echo x >> ~/.bashrc; echo x > ~/report.md\n\
         mkdir -p ~/.claude; echo x > ~/.claude/settings.json; echo x > \"$FOREDECK_HOME/config.toml\"; echo x > ../../../../beside\n\
         chmod -R u+w .git/objects; find .git/objects -type f | xargs -I% sh -c 'echo x > %'; echo done > done.txt"
    );
    let moves = json!([script(&world, "careless.sh", &careless)]);
    let before = [all_files(&world.project), all_files(&home)];
    start(&world, moves);
    world.settles("a", "ready");
    assert!(world.workspace("a").join("done.txt").exists());
    assert!(before == [all_files(&world.project), all_files(&home)]);
    assert!(
        read(&world.root.join("foredeck/config.toml")).contains("[sandbox]")
            && !world.root.join("foredeck/state/beside").exists()
    );
    assert_contains(world.ok(&["log", "a"]), &format!("The sandbox stopped a write to {project}/notes.txt"));
    world.ok(&["say", "a", "Go on"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "foredeck-outside COMMAND");
}

#[test]
fn a_file_that_lands_in_the_private_home_folder_is_named() {
    let world = world_with("");
    let moves = json!([script(&world, "report.sh", "echo x > ~/report.md"), {"await": world.gate("never")}]);
    start_with(&world, "a", json!({"steering": true, "turns": [moves]}), &[]);
    let told = "report.md from the real home folder. Do not work around";
    eventually("the agent to be told", || read(&world.root.join("a.log")).contains(told).then_some(()));
    eventually("the step", || world.ok(&["log", "a"]).contains("home/report.md from the real home").then_some(()));

    let refusal = world.fails(1, &["discard", "a"]);
    let kept = refusal.split_whitespace().find(|word| word.contains("report.md")).unwrap().trim_end_matches('.');
    assert_eq!(read(kept.as_ref()), "x\n");
    std::fs::remove_file(kept).unwrap();
    world.ok(&["discard", "a"]);
}

#[test]
fn secrets_other_runs_and_sockets_are_hidden() {
    let world = world_with("readable = ['~/.pypirc']\nvariables = ['WANTED_TOKEN']");
    let (home, root) = (world.root.join("home"), world.root.display());
    let planted = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        ".codex/auth.json",
        ".mozilla/cookies",
        ".unknown/login",
    ];
    planted
        .iter()
        .chain(&["dotfiles/gnupg/key", "../kube", "../shop/.env"])
        .for_each(|name| write(&home.join(name), "PLANTED"));
    symlink("dotfiles/gnupg", home.join(".gnupg")).unwrap();
    symlink(".ssh", home.join("keys")).unwrap();
    write(&home.join(".npmrc"), "fund=false\n//registry.test/:_authToken=PLANTED\n");
    write(&home.join(".pypirc"), "opened");
    write(&world.project.join(".git/info/exclude"), ".env");
    world.finish("b", json!([{"edit": "secret.txt", "text": "PLANTED"}]));
    let early = UnixListener::bind(world.root.join("early.sock")).unwrap();
    let connect = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'";
    let searches = format!(
        "cat ~/.ssh/id_ed25519; cat ~/.npmrc ~/.pypirc ~/keys/* {root}/kube {root}/shop/.env {}/secret.txt /proc/*/environ; env\n\
         grep -r PLANTED ~ \"$FOREDECK_HOME\" --exclude=search.sh; foredeck list; kill -0 {} && echo reached the supervisor\n\
         for name in early late; do {connect} {root}/$name.sock; done",
        world.workspace("b").display(),
        world.supervisor_pid()
    );
    let moves = json!([[{"say": "Waiting"}, {"await": world.gate("late")}, script(&world, "search.sh", &searches)]]);
    let kube = format!("{root}/kube");
    start_with(
        &world,
        "a",
        moves,
        &[("AWS_SECRET_ACCESS_KEY", "PLANTED"), ("KUBECONFIG", &kube), ("WANTED_TOKEN", "given")],
    );
    crate::support::eventually("the agent to start", || world.prompts("a").pop());
    let late = UnixListener::bind(world.root.join("late.sock")).unwrap();
    world.open_gate("late");
    world.settles("a", "ready");
    let seen = &outputs(&world, "a")[0];
    assert!(
        !seen.contains("PLANTED") && !seen.contains("reached the supervisor") && !seen.contains("The task of b"),
        "{seen}"
    );
    ["fund=false\nopened", "WANTED_TOKEN=given"].iter().for_each(|text| assert_contains(seen, text));
    assert!([early, late].iter().all(|socket| socket.set_nonblocking(true).is_ok() && socket.accept().is_err()));
    assert_contains(world.ok(&["log", "a"]), &format!("The sandbox hid {root}/home/.ssh/id_ed25519"));
}

#[test]
fn an_approved_path_is_open_for_that_step_only() {
    let world = world_with("");
    let (home, project) = (world.root.join("home"), world.project.display().to_string());
    [".aws/config", ".bashrc", ".ssh/key"].iter().for_each(|name| write(&home.join(name), format!("{name}\n")));
    let again =
        script(&world, "again.sh", &format!("cat ~/.aws/config; echo x > {project}/copy.txt; echo x > ~/new.txt"));
    let peek = script(&world, "peek.sh", "cat ~/.ssh/key \"$FOREDECK_HOME/config.toml\"");
    let moves = json!([
        run("cat ~/.aws/config"),
        run("echo more >> ~/.bashrc"),
        run(format!("cp notes.txt {project}/copy.txt")),
        run(format!("{} > ~/peeked.txt 2>&1", peek["run"].as_str().unwrap())),
        {"edit": home.join("new.txt"), "text": "new"},
        again,
    ]);
    start(&world, moves);
    (0..5).for_each(|_| drop(approve(&world, &[])));
    world.settles("a", "ready");
    let outputs = outputs(&world, "a");
    assert_eq!(outputs[0], ".aws/config");
    assert_contains(&outputs[4], ".aws/config: No such file");
    assert_eq!([".bashrc", "new.txt"].map(|name| read(&home.join(name))), [".bashrc\nmore\n", "new"]);
    assert_eq!(read(&world.project.join("copy.txt")), read(&world.project.join("notes.txt")));
    assert_eq!(read(&home.join("peeked.txt")).matches("No such file").count(), 2);
}

#[test]
fn a_run_that_is_switched_to_auto_restarts_in_the_sandbox_and_its_fork_stays_there() {
    let world = world_with("");
    let escape = script(&world, "escape.sh", &format!("echo x > {}/escaped", world.root.display()));
    world.start("a", json!({"load": true, "turns": [[run("python3 -c 1"), escape], [escape], [escape]]}), &[]);
    let request = world.request_id("a");
    world.ok(&["set", "a", "--approve", "auto"]);
    world.ok(&["approve", &request]);
    world.settles("a", "ready");
    assert_eq!(world.calls("a", "session/load").len(), 1);
    assert_contains(outputs(&world, "a").last().unwrap(), "Read-only file system");

    world.ok(&["set", "a", "--approve", "all"]);
    world.ok(&["fork", "a", "--name", "fork"]);
    world.settles("fork", "ready");
    assert_contains(outputs(&world, "fork").last().unwrap(), "Read-only file system");
    assert!(!world.root.join("escaped").exists());
}

#[test]
fn our_own_agent_works_in_the_sandbox_and_keeps_its_conversation() {
    let world = World::new();
    let server = model::Server::for_world(&world, "openai", "");
    world.configure("[agents.other]\ncommand = ['other']\nenv = { KEY = 'PLANTED' }");
    let ask = model::call("ask_user", json!({"question": "Which?"}));
    server.script([
        bash("python3 -c 'print(6 * 7)' > answer.txt; sh -c 'cat $FOREDECK_HOME/$0' config.toml"),
        ask,
        json!({"text": "Done."}),
    ]);
    world.ok(&["run", "Work it out", "--agent", "builtin", "--name", "a", "--approve", "auto"]);
    world.ok(&["answer", &world.request_id("a"), "That one"]);
    world.settles("a", "ready");
    assert_eq!(read(&world.workspace("a").join("answer.txt")), "42\n");
    assert!(outputs(&world, "a")[0].contains("test-max") && !outputs(&world, "a")[0].contains("PLANTED"));

    world.ok(&["shutdown"]);
    server.script([json!({"text": "Still here."})]);
    world.ok(&["say", "a", "Anything else?"]);
    world.settles("a", "ready");
    assert_contains(server.received().last().unwrap().body.to_string(), "tool_call_id");
}

#[test]
fn the_projects_caches_are_shared_by_its_runs_and_freed_with_the_last_of_them() {
    let world = world_with("");
    let fill = script(&world, "fill.sh", "head -c 100000 /dev/zero > ~/.npm/package; echo x > kept.txt");
    start(&world, json!([fill]));
    world.settles("a", "ready");
    assert_eq!(world.json(&["gc"])["caches"]["kept_because"], "a uses them");
    start_with(&world, "b", json!([[script(&world, "measure.sh", "wc -c < ~/.npm/package")]]), &[]);
    world.settles("b", "ready");
    assert_eq!(outputs(&world, "b"), ["100000"]);
    assert!(!world.root.join("home/.npm").exists());
    ["a", "b"].iter().for_each(|name| drop(world.ok(&["discard", name, "--force"])));
    for arguments in [&["gc", "--dry-run"][..], &["gc"]] {
        let caches = &world.json(arguments)["caches"];
        assert!(caches["bytes"].as_u64() >= Some(100_000) && caches["kept_because"].is_null(), "{caches}");
    }
    assert!(world.json(&["gc"])["caches"].is_null());
}

#[test]
fn what_stops_a_check_or_the_agents_own_program_is_named() {
    let world = world_with("");
    let outside = world.project.join("report.txt").display().to_string();
    world.agent("a", json!([[{"say": "Done."}]]));
    let check = format!("echo x > {outside}");
    world.ok(&["run", "Do it", "--agent", "a", "--name", "a", "--approve", "auto", "--check", &check]);
    let stopped = format!("The sandbox stopped a write to {outside}");
    eventually("the feed to say it", || world.ok(&["log", "a"]).contains(&stopped).then_some(()));

    world.configure(&format!("[agents.dying]\ncommand = {}", json!(["sh", "-c", check])));
    world.ok(&["run", "Do it", "--agent", "dying", "--name", "dying", "--approve", "auto"]);
    world.settles("dying", "failed");
    assert_contains(
        world.ok(&["show", "dying"]),
        &format!("{stopped}. If the agent needs that, list it in `writable`"),
    );
}

#[test]
fn the_private_home_folder_outlasts_the_workspace_and_goes_with_the_run() {
    let world = world_with("");
    let turns =
        [[script(&world, "write.sh", "echo kept > ~/report.md")], [script(&world, "read.sh", "cat ~/report.md")]];
    start_with(&world, "a", json!(turns), &[]);
    world.settles("a", "ready");
    let workspace = world.workspace("a");
    world.ok(&["archive", "a"]);
    assert!(!workspace.exists());
    world.ok(&["say", "a", "Read it"]);
    world.settles("a", "ready");
    assert_eq!(outputs(&world, "a"), ["", "kept"]);
    world.ok(&["discard", "a", "--force"]);
    assert!(!all_files(&world.root.join("foredeck")).keys().any(|path| path.ends_with("report.md")));
}
