//! Workspaces that can build: copied files, set-up, teardown, ports and the preview.

use serde_json::json;

use crate::checkpoints::{add_submodule, commands};
use crate::support::{World, assert_contains, eventually, is_alive, read, write};

#[test]
fn a_workspace_gets_the_listed_ignored_files_and_no_others() {
    let world = World::new();
    write(&world.project.join(".gitignore"), ".env*\nbuild/\nlocal/\n");
    for path in [".env", "api/.env", ".env.production", "build/.env", "local/keys/a.pem", "local/b.txt"] {
        write(&world.project.join(path), path);
    }
    write(&world.project.join(".foredeck.toml"), "copy = '.env'\nsetup = 'touch ran'\n");
    write(&world.project.join(".worktreeinclude"), "\u{feff}# keys\r\nlocal/keys/*.pem\r\n");
    world.finish("first", json!([{"run": "echo changed > .env"}]));
    world.ok(&["fork", "first", "--name", "second"]);
    for run in ["first", "second"] {
        let found = world.shell_in(&world.workspace(run), "git ls-files --others --ignored --exclude-standard");
        assert_eq!(found, ".env\napi/.env\nlocal/keys/a.pem\n");
    }
    assert!(!world.workspace("first").join("ran").exists(), "an untrusted set-up must not run");
    assert_eq!(world.ok(&["diff", "first"]), "");
    assert_eq!(read(&world.project.join(".env")), ".env");
}

#[test]
fn the_set_up_runs_before_the_agent_and_again_on_other_files_and_never_reaches_accept() {
    let world = World::new();
    world.project_settings(
        "setup = ['mkdir -p build && cp notes.txt build/out && echo built', 'echo x > stray; echo churn >> src/tax.py']",
    );
    let edit = json!({"edit": "notes.txt", "text": "new\n"});
    world.finish("run", json!([{"run": "cat build/out"}, edit, {"run": "cp notes.txt build/out"}]));
    let (workspace, log) = (world.workspace("run"), world.log("run"));
    assert_eq!(log[0]["summary"], "Set up the workspace");
    assert_contains(log[0]["text"].as_str().unwrap(), "built");
    assert_contains(
        log.iter().find(|step| step["command"] == "cat build/out").unwrap()["text"].as_str().unwrap(),
        "alpha",
    );
    assert!(workspace.join("stray").exists());
    assert_eq!(world.show("run")["changes"]["files"], 1);

    world.ok(&["fork", "run", "--name", "fork"]);
    world.settles("fork", "ready");
    assert_eq!(read(&world.workspace("fork").join("build/out")), "new\n");
    world.ok(&["rollback", "run", "--to", "0"]);
    world.ok(&["resume", "run"]);
    world.settles("run", "ready");
    assert_eq!(read(&workspace.join("build/out")), "alpha\nbeta\ngamma\n");
    write(&world.project.join("notes.txt"), "theirs\n");
    world.ok(&["sync", "run"]);
    world.ok(&["say", "run", "Go on"]);
    world.settles("run", "ready");
    assert_eq!(read(&workspace.join("build/out")), "theirs\n");
    assert_eq!(world.ok(&["diff", "run"]), "");
}

#[test]
fn neither_the_teardown_nor_an_earlier_set_up_reaches_a_later_accept() {
    let world = World::new();
    world.project_settings("setup = 'mkdir made; touch stray made/a'\nteardown = 'touch torn; rm -f src/tax.py'");
    world.finish("a", json!([{"edit": "notes.txt", "text": "new\n"}]));
    world.ok(&["accept", "a"]);
    let accepted = crate::support::files(&world.project);
    for detour in ["true", "foredeck gc"] {
        world.shell(&format!("{detour}; foredeck accept a --undo; foredeck accept a"));
        assert_eq!(crate::support::files(&world.project), accepted, "{detour}");
    }
    assert_contains(world.ok(&["log", "a"]), "The teardown wrote");
    assert!(world.workspace("a").join("stray").exists());
}

#[test]
fn a_failed_set_up_holds_the_agent_once_and_a_slow_one_shows_progress_and_can_be_paused() {
    let world = World::new();
    world.project_settings("setup = ['echo no such package >&2; exit 7', 'touch never']");
    world.start("broken", json!([[{"say": "Hello"}]]), &[]);
    world.settles("broken", "failed");
    assert_contains(world.show("broken")["error"]["cause"].as_str().unwrap(), "exit code 7\n$ echo no such");
    assert!(world.heard("broken").is_empty() && !world.workspace("broken").join("never").exists());
    world.ok(&["resume", "broken"]);
    world.settles("broken", "ready");
    assert_contains(&world.prompts("broken")[0], "no such package");

    world.project_settings("setup = 'echo $$ > pid.log; while true; do echo Fetching; sleep 0.1; done'");
    world.start("slow", json!([]), &[]);
    eventually("progress", || (world.show("slow")["now"] == "Setting up: Fetching").then_some(()));
    world.ok(&["pause", "slow"]);
    assert!(!is_alive(&read(&world.workspace("slow").join("pid.log"))));
    assert_eq!(world.log("slow")[0]["summary"], "The set-up was stopped");
}

#[test]
fn each_run_has_its_own_ports_and_preview_and_is_torn_down_once() {
    let world = World::new();
    let record = world.root.join("torn");
    world.project_settings(&format!(
        "preview = 'echo $$ > pid.log; echo At http://127.0.0.1:$PORT/shop; sleep 100'\n\
         teardown = 'echo $FOREDECK_RUN $FOREDECK_PORT >> {}'",
        record.display()
    ));
    let ports = ["one", "two"].map(|name| {
        world.finish(name, json!([{"edit": format!("{name}.txt"), "text": "x"}]));
        assert_eq!(world.heard(name)[0]["environment"]["FOREDECK_PORT"], world.show(name)["ports"][0].to_string());
        world.show(name)["ports"].clone()
    });
    assert!(ports[0][1].as_u64() < ports[1][0].as_u64());
    assert_eq!(world.ok(&["preview", "one"]).trim(), format!("http://localhost:{}/", ports[0][0]));
    eventually("its own address", || {
        (world.show("one")["preview"] == format!("http://127.0.0.1:{}/shop", ports[0][0])).then_some(())
    });
    let server = read(&world.workspace("one").join("pid.log"));
    world.ok(&["accept", "one"]);
    assert!(!is_alive(&server) && world.show("one")["preview"].is_null());
    world.ok(&["discard", "one"]);
    world.ok(&["discard", "two", "--force"]);
    assert_eq!(read(&record), format!("one {}\ntwo {}\n", ports[0][0], ports[1][0]));
}

#[test]
fn a_first_run_points_to_the_proposal_and_init_saves_it_with_claude_codes_rules() {
    let world = World::new();
    write(&world.project.join("go.mod"), "module shop\n");
    let rules = json!({"permissions": {"allow": ["Bash(make lint:*)", "Read(*)"], "deny": ["Bash(git push:*)"]}});
    write(&world.root.join("home/.claude/settings.json"), rules.to_string());
    world.agent("plain", json!([]));
    assert_contains(world.fails(0, &["run", "Look", "--agent", "plain", "--wait"]), "`foredeck init`");
    assert_eq!(world.json(&["init"])["saved"], false);
    assert!(!world.project.join(".foredeck.toml").exists());
    assert_eq!(world.fails(0, &["run", "Look", "--agent", "plain", "--wait"]), "");

    assert_contains(world.shell("printf 'y\\ny\\n' | foredeck init"), "Saved and trusted");
    assert_contains(read(&world.project.join(".foredeck.toml")), "go mod download");
    for (command, verdict) in [("go test ./...", "allow"), ("make lint", "allow"), ("git push", "deny")] {
        assert_eq!(world.json(&["explain", command])["verdict"], verdict);
    }
}

#[test]
fn a_token_in_a_remotes_address_does_not_reach_the_workspace() {
    let world = World::new();
    world.shell("git remote add origin https://me:token@example.com/shop@2.git");
    world.finish("run", json!([]));
    assert_eq!(
        world.shell_in(&world.workspace("run"), "git remote get-url origin"),
        "https://example.com/shop@2.git\n"
    );
}

#[test]
fn what_the_agent_adds_to_a_folder_of_the_set_up_is_its_work() {
    let world = World::new();
    world.project_settings(
        "setup = 'mkdir -p out/many empty node_modules; touch out/made node_modules/a; cd out/many; seq 1001 | xargs touch'",
    );
    world
        .finish("a", commands(&["echo 1 > out/first; echo 2 > empty/second; touch node_modules/cache out/many/cache"]));
    // A workspace that is made again must ignore no more than the first did.
    world.ok(&["fork", "a", "--at", "1", "--name", "fork"]);
    world.settles("fork", "ready");
    write(&world.workspace("fork").join("out/third"), "3\n");
    world.shell("foredeck accept a; foredeck accept fork out/third");
    let new = world.shell("git ls-files --others");
    assert_eq!(new, ".foredeck.toml\nempty/second\nout/first\nout/third\n");
}

#[test]
fn the_set_up_may_build_in_a_submodule_and_in_an_uncommitted_folder() {
    let world = World::new();
    add_submodule(&world);
    write(&world.project.join("draft/a.c"), "int a;\n");
    world.project_settings("setup = 'touch vendor/lib.o draft/a.o'");
    world.finish("a", commands(&["cat vendor/lib.o draft/a.o && touch built"]));
    assert_eq!(world.json(&["accept", "a"])["summary"], "Accepted built into your checkout");
}

#[test]
fn files_too_large_to_save_do_not_reach_accept_from_the_checks_either() {
    let world = World::new();
    world.configure("[checkpoints]\nuntracked_bytes = 100\nignored_bytes = 100");
    world.shell("seq 100 > users.db");
    let check = "seq 200 > test.db; echo row >> users.db";
    world.start("a", json!([[{"edit": "notes.txt", "text": "new\n"}]]), &["--check", check]);
    world.settles("a", "ready");
    assert_eq!(world.json(&["accept", "a"])["summary"], "Accepted notes.txt into your checkout");

    world.start("b", json!([commands(&["seq 300 > users.db"])]), &["--approve", "all", "--check", check]);
    world.settles("b", "ready");
    assert_contains(world.ok(&["log", "b"]), "Could not be put back, and now among the run's changes: users.db");
}

#[test]
fn edits_made_after_a_crash_in_the_set_up_are_not_blamed_on_it_and_can_be_had_back() {
    let world = World::new();
    world.project_settings("setup = 'echo $$ > pid.log; sleep 60'");
    world.start("a", json!([[]]), &[]);
    let workspace = world.workspace("a");
    eventually("the set-up", || world.ok(&["log", "a"]).contains("Setting up").then_some(()));
    world.kill_supervisor();
    write(&workspace.join("mine.txt"), "mine");
    world.settles("a", "interrupted");
    let log = world.log("a");
    assert_eq!(log[0]["summary"], "Setting up the workspace: cut off");
    assert_contains(log[1]["summary"].as_str().unwrap(), "roll back to this step if it was yours: mine.txt");
    world.ok(&["rollback", "a", "--to", "2"]);
    assert_eq!(read(&workspace.join("mine.txt")), "mine");
}

#[test]
fn a_sync_replaces_a_file_of_the_set_up_with_the_users_own() {
    let world = World::new();
    world.project_settings("setup = 'test -e lock || echo made > lock'");
    world.finish("a", json!([{"edit": "notes.txt", "text": "new\n"}]));
    write(&world.project.join("lock"), "the user's\n");
    assert_eq!(world.json(&["sync", "a"])["conflicts"], json!([]));
    assert_eq!(read(&world.workspace("a").join("lock")), "the user's\n");
    assert_eq!(world.json(&["accept", "a"])["summary"], "Accepted notes.txt into your checkout");
}

#[test]
fn too_many_patterns_to_copy_fail_the_run_and_name_the_limit() {
    let world = World::new();
    write(&world.project.join(".worktreeinclude"), "**/a*b\n".repeat(900_000));
    world.agent("run", json!([]));
    world.command(&["run", "Work", "--agent", "run", "--name", "run"]).output().unwrap();
    assert_contains(world.show("run")["error"]["cause"].as_str().unwrap(), "past the limit of 10000 patterns");
}
