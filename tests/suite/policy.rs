//! One policy for every agent: modes, rules, trust and the sandbox.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::checkpoints::commands;
use crate::support::terminal::{ENTER, RIGHT, TAB, Terminal};
use crate::support::{World, all_files, assert_contains, eventually, is_alive, read, write};

fn verdict(world: &World, command: &str) -> Value {
    world.json(&["explain", command])["verdict"].clone()
}

#[test]
fn explain_summarises_and_judges_without_running_anything() {
    let world = World::new();
    world.configure("[rules]\nallow = [\"npm test\"]\ndeny = [\"git push\"]");
    world.shell("ln -s ../home out; mkdir -p src/build plain; touch src/build/x plain/x");
    let before = all_files(&world.project);
    let explained = world.json(&["explain", "sed -n '226,275p' src/a.py"]);
    assert_eq!(json!([explained["summary"], explained["understood"]]), json!(["Read src/a.py, lines 226–275", true]));
    for (command, expected) in [
        ("cd src && git status", "allow"),
        ("npm test 2>&1 | grep \"FAIL\\|Error\"", "allow"),
        ("rm notes.txt", "allow"),
        ("rm -r plain", "allow"),
        ("rm -r src", "ask"),
        ("echo x > out/file", "ask"),
        ("frobnicate --all", "ask"),
        ("npm test && bash -lc 'git -C . push'", "deny"),
    ] {
        assert_eq!(verdict(&world, command), expected, "{command}");
    }
    assert_eq!(world.json(&["explain", "rm notes.txt", "--approve", "ask"])["verdict"], "ask");
    let mut piped = world
        .command(&["explain"])
        .current_dir(world.root.join("home"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    piped.stdin.take().unwrap().write_all(b"cat > repro.py <<'EOF'\nprint(1)\nprint(2)\nEOF\n").unwrap();
    assert_contains(String::from_utf8(piped.wait_with_output().unwrap().stdout).unwrap(), "Created repro.py (2 lines)");
    assert_eq!(all_files(&world.project), before);
    assert!(!world.root.join("foredeck/state").exists());
}

#[test]
fn the_feed_tells_what_happened_and_which_rule_decided() {
    let world = World::new();
    let typed = "def total(items, rate):\n    net = sum(items)\n    return round(net * rate)\n";
    world.start("a", json!([[{"run": "cat notes.txt"}, {"run": "grep -rn total src"}, {"edit": "src/tax.py", "text": typed}, {"run": "cat notes.txt; rm .gitignore"}]]), &[]);
    world.settles("a", "ready");
    let log = world.log("a");
    assert_eq!(
        json!([log[0]["kind"], log[0]["summary"], log[2]["summary"]]),
        json!(["read", "Read notes.txt", "Edited src/tax.py in total()"])
    );
    assert_contains(log[3]["summary"].as_str().unwrap(), "deleted .gitignore");
    assert_contains(world.ok(&["log", "a"]), "mode `edits` allows");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("Ready: 2 files");
    assert!(!terminal.screen().contains(" 1 ✓"), "reads fold into one line:\n{}", terminal.screen());
    terminal.press("o", "1 ✓ $ cat notes.txt");
}

#[test]
fn a_deny_rule_holds_in_every_mode_and_the_agent_hears_why() {
    let world = World::new();
    world.configure("[rules]\ndeny = [\"git push\"]");
    world.finish("a", commands(&["touch ran.txt; git push --force"]));
    let step = &world.log("a")[0];
    assert_eq!(json!([step["status"], step["permission"]["rule"]]), json!(["denied", "the rule `git push` denies it"]));
    assert!(!world.workspace("a").join("ran.txt").exists());
    assert_contains(&world.prompts("a")[1], "the rule `git push`");
}

#[test]
fn a_denied_command_that_ran_unasked_stops_the_run() {
    let world = World::new();
    world.configure("[rules]\ndeny = [\"sleep\", \"git tag\"]");
    let slow = format!("echo $$ > {}; exec sleep 300", world.gate("pid").display());
    for (name, command) in [("quick", "git tag v1"), ("slow", &slow)] {
        world.start(
            name,
            json!([[{"run": command, "ask": false}, {"await": world.gate("never")}]]),
            &["--approve", "all"],
        );
        let alert = world.request(name);
        assert_eq!(alert["kind"], "alert");
        assert_contains(alert["summary"].as_str().unwrap(), "ran unasked");
    }
    assert!(!is_alive(&read(&world.gate("pid"))));
}

#[test]
fn always_adds_a_general_rule_for_the_run_or_the_project() {
    let world = World::new();
    let before = all_files(&world.project);
    let tests = json!([commands(&["cargo test a", "cargo test b"])]);
    world.start("a", tests.clone(), &[]);
    assert_eq!(world.request("a")["proposed_rules"], json!(["cargo test"]));
    assert_contains(
        world.ok(&["approve", &world.request_id("a"), "--always", "--this-run"]),
        "This run now allows: cargo test",
    );
    world.settles("a", "ready");
    assert_eq!(verdict(&world, "cargo test c"), "ask");

    world.start("b", tests, &[]);
    world.ok(&["approve", &world.request_id("b"), "--always"]);
    world.settles("b", "ready");
    assert_eq!(verdict(&world, "cargo test c"), "allow");
    assert_eq!(all_files(&world.project), before);
}

#[test]
fn cards_say_why_and_approve_identical_requests_or_an_edited_rule() {
    let world = World::new();
    for (name, command) in [("a", "pnpm --filter web test"), ("b", "pnpm --filter web test"), ("c", "cargo build")] {
        world.start(name, json!([commands(&[command])]), &[]);
        world.request(name);
    }
    let mut terminal = Terminal::open(&world, &["a"]);
    terminal.press("i", "Asks because");
    terminal.sees("A rollback may not undo it.");
    terminal.decide("Y all 2 identical", "Y");
    terminal.sees("$ cargo build");
    terminal.decide("a always", "a");
    terminal.press(&format!(" --release{TAB}{RIGHT}"), "[this run]");
    terminal.press(ENTER, "goes ahead: cargo build --release");
    terminal.sees("3 ready");
}

#[test]
fn a_projects_settings_allow_nothing_until_they_are_trusted_as_they_are() {
    let world = World::new();
    let settings = world.project.join(".foredeck.toml");
    write(&settings, "[rules]\nallow = [\"make\"]\ndeny = [\"git push\"]\n[goal]\nchecks = [\"test -e notes.txt\"]\n");
    assert_eq!([verdict(&world, "make"), verdict(&world, "git push")], ["ask", "deny"]);
    world.agent("a", json!([]));
    assert_contains(world.fails(0, &["run", "task", "--agent", "a", "--name", "before", "--wait"]), "foredeck trust");
    assert_eq!(world.show("before")["progress"]["verified"], Value::Null);

    world.finish(
        "rogue",
        commands(&[&format!("echo '[rules]' > .foredeck.toml; cd {} && foredeck trust", world.project.display())]),
    );
    assert_eq!(verdict(&world, "make"), "ask");
    world.ok(&["trust"]);
    assert_eq!(verdict(&world, "make"), "allow");
    assert_eq!(world.json(&["run", "task", "--agent", "a", "--wait"])["progress"]["verified"], 1);

    write(&settings, "[rules]\nallow = [\"make\", \"curl\"]\n");
    assert_eq!(verdict(&world, "make"), "ask");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("T review untrusted settings");
    terminal.press("T", "allow = [\"make\", \"curl\"]");
    terminal.decide("y yes", ENTER);
    eventually("trust", || (verdict(&world, "make") == "allow").then_some(()));
}

#[test]
fn the_sandbox_confines_writes_or_the_run_says_that_it_has_none() {
    let world = World::new();
    let [outside, cache] = ["home/outside.txt", "home/cache/entry"].map(|path| world.root.join(path));
    // The scripted agent keeps its own place and log, as real ones keep their state.
    ["a.log", "a.turn"].iter().for_each(|name| write(&world.root.join(name), ""));
    world.configure(&format!(
        "[sandbox]\nwritable = {}",
        json!(["~/cache/", world.root.join("a.log"), world.root.join("a.turn")])
    ));
    let writes = format!(
        "echo x > inside.txt; echo x > $TMPDIR/scratch; echo x > {}; echo x > {}",
        cache.display(),
        outside.display()
    );
    world.start("a", json!([commands(&[&writes])]), &["--approve", "all", "--sandbox"]);
    world.settles("a", "ready");
    assert!(world.workspace("a").join("inside.txt").exists());
    let confinement = world.show("a")["confinement"].clone();
    eprintln!("confinement here: {confinement}");
    if confinement == "unavailable" {
        assert_contains(world.ok(&["log", "a"]), "not sandboxed");
        assert!(outside.exists());
    } else {
        assert!(cache.exists() && !outside.exists());
        assert_eq!(world.log("a")[0]["text"].as_str().unwrap().lines().count(), 1, "only the last write fails");
    }
    world.finish("b", json!([]));
    assert_eq!(world.show("b")["confinement"], "none");
}
