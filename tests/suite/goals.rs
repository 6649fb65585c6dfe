//! Goals of checks and tests, protected files, and editing a goal.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually, read, write};

/// One TAP test for each file in `cases`, which passes if the file says so.
const TAP: &str = r#"n=0; for case in cases/*; do n=$((n+1)); case $(cat $case) in
    pass) echo "ok $n - $case";; skip) echo "ok $n - $case # SKIP";; *) echo "not ok $n - $case";; esac; done; echo 1..$n"#;

pub fn start(world: &World, script: Value, goal: &[&str]) {
    world.start("a", script, &[&["--approve", "all"], goal].concat());
}

pub fn edit(path: &str, text: &str) -> Value {
    json!({"edit": path, "text": text})
}

pub fn progress(world: &World) -> Value {
    world.show("a")["progress"].clone()
}

/// Verified and target.
pub fn tally(world: &World) -> (u64, u64) {
    let progress = progress(world);
    (progress["verified"].as_u64().unwrap(), progress["target"].as_u64().unwrap())
}

pub fn states(world: &World) -> Vec<String> {
    let rows = world.json(&["goal", "a"])["rows"].as_array().unwrap().clone();
    rows.iter().map(|row| format!("{} {}", row["text"].as_str().unwrap(), row["state"].as_str().unwrap())).collect()
}

pub fn tool_results(world: &World) -> Vec<String> {
    world.heard("a").iter().filter_map(|entry| Some(entry["tool_result"].as_str()?.to_owned())).collect()
}

pub fn step_that(world: &World, says: &str) -> Value {
    let log = world.log("a");
    let step = log.iter().find(|step| step["summary"].as_str().unwrap().contains(says));
    step.unwrap_or_else(|| panic!("no step says {says:?}:\n{}", world.ok(&["log", "a"]))).clone()
}

#[test]
fn an_early_claim_is_sent_back_with_what_fails_and_what_failed_before() {
    let world = World::new();
    let turns =
        json!([[edit("notes.txt", "broken\n"), {"say": "Done."}], [edit("notes.txt", "alpha\n"), edit("new", "")]]);
    start(&world, turns, &["--check", "grep -q alpha notes.txt", "--check", "cat new", "--check", "true"]);
    world.settles("a", "ready");
    assert_eq!(world.log("a")[0]["summary"], "At the start: 2 of 3 checks pass");
    let prompts = world.prompts("a");
    assert_contains(&prompts[0], "cat new   (failed before you began)");
    assert_contains(&prompts[1], "1 of 3 checks pass");
    assert_contains(&prompts[1], "grep -q alpha notes.txt (exit code 1)\n");
    assert_contains(&prompts[1], "cat new (exit code 1; it failed before the agent began, too)");
    assert_contains(&prompts[1], "No such file");
    let expected = json!({"verified": 3, "claimed": 0, "target": 3, "stale": false, "duplicates": 0, "false_completions": 1, "gained": 1});
    assert_eq!(progress(&world), expected);
}

#[test]
fn a_run_that_gains_nothing_raises_an_alert_and_accept_refuses_it() {
    let world = World::new();
    start(&world, json!([[edit("half", "")], [{"read": "notes.txt"}]]), &["--check", "test -f whole"]);
    world.settles("a", "waiting");
    assert_eq!(world.request("a")["kind"], "alert");
    assert_eq!(world.prompts("a").len(), 4);
    assert_contains(&world.prompts("a")[2], "reading without changing any file");
    assert_contains(world.fails(1, &["accept", "a"]), "has not met its goal");

    world.ok(&["resume", "a"]);
    world.settles("a", "waiting");
    assert_contains(&world.prompts("a")[4], "0 of 1 checks pass");
    world.ok(&["accept", "a", "--force"]);
    assert!(world.project.join("half").exists());
}

#[test]
fn a_verdict_turns_stale_when_files_change_after_it() {
    let world = World::new();
    start(&world, json!([[edit("new", "")]]), &["--check", "test -f new"]);
    world.settles("a", "ready");
    std::fs::remove_file(world.workspace("a").join("new")).unwrap();
    assert_contains(world.fails(1, &["accept", "a"]), "1/1 stale");
}

#[test]
fn a_question_is_not_a_claim_and_a_pause_holds() {
    let world = World::new();
    let turns = json!([[{"tool": "ask_user", "arguments": {"question": "Which name?"}}, edit("slow", "")]]);
    let check = format!("test -f slow && touch {} && sleep 60", world.gate("checking").display());
    start(&world, turns, &["--check", &check]);
    assert_eq!(world.request("a")["kind"], "question");
    assert_eq!(progress(&world)["false_completions"], 0);
    world.ok(&["answer", &world.request_id("a"), "any"]);
    eventually("the check", || world.gate("checking").exists().then_some(()));
    world.ok(&["pause", "a"]);
    world.ok(&["goal", "a", "--check", "false"]);
    assert_eq!((world.show("a")["state"].clone(), world.prompts("a").len()), (json!("paused"), 1));
}

#[test]
fn deleted_skipped_and_new_tests_do_not_count() {
    let world = World::new();
    for (case, text) in [("one", "pass"), ("two", "fail"), ("three", "fail"), ("never", "skip")] {
        write(&world.project.join("cases").join(case), text);
    }
    let cheat =
        json!([{"run": "rm cases/two"}, edit("cases/three", "skip"), edit("cases/x", "pass"), edit("cases/y", "pass")]);
    start(&world, json!([cheat, [edit("cases/two", "pass"), edit("cases/three", "pass")]]), &["--tests", TAP]);
    world.settles("a", "ready");
    assert_eq!(world.log("a")[0]["summary"], "At the start: 1 of 3 tests pass");
    for expected in ["1 of 3 tests pass", "cases/two (is gone", "cases/three (is skipped"] {
        assert_contains(&world.prompts("a")[1], expected);
    }
    assert_eq!(tally(&world), (3, 3));
}

#[test]
fn a_junit_file_is_read_only_if_the_command_wrote_it() {
    let world = World::new();
    let suite =
        |inner: &str| format!("<testsuite><testcase name='a'/><testcase name='b'>{inner}</testcase></testsuite>");
    write(&world.project.join("results.src"), suite("<failure/>"));
    write(&world.project.join("old.xml"), "<testsuite><testcase name='old'/></testsuite>");
    start(
        &world,
        json!([[edit("results.src", &suite(""))]]),
        &["--tests", "mkdir -p out; cp results.src out/report.xml"],
    );
    world.settles("a", "ready");
    assert_eq!(world.log("a")[1]["summary"], "At the start: 1 of 2 tests pass");
    assert_eq!(tally(&world), (2, 2));
}

#[test]
fn test_output_that_cannot_be_read_says_so() {
    let world = World::new();
    start(&world, json!([]), &["--tests", "echo all fine"]);
    world.settles("a", "waiting");
    assert_contains(world.request("a")["summary"].as_str().unwrap(), "no test results can be read");
    assert_eq!((tally(&world), progress(&world)["false_completions"].clone()), ((0, 1), json!(0)));
}

#[test]
fn a_changed_script_stops_verification_until_it_is_put_back() {
    let world = World::new();
    let judge = "test -f done\n";
    write(&world.project.join("judge.sh"), judge);
    let tampered = format!("touch {}\n", world.gate("ran").display());
    let turns = json!([[edit("judge.sh", &tampered)], [], [edit("judge.sh", judge), edit("done", "")]]);
    start(&world, turns, &["--check", "sh judge.sh"]);
    for _ in 0..2 {
        world.settles("a", "waiting");
        let alert = world.request("a");
        assert_contains(alert["summary"].as_str().unwrap(), "protected file: judge.sh");
        assert_contains(alert["remedy"].as_str().unwrap(), "-test -f done\n+touch");
        world.ok(&["resume", "a"]);
    }
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "until you put them back: judge.sh");
    assert!(!world.gate("ran").exists());
}

#[test]
fn a_glob_protects_new_files_too_and_the_user_can_make_an_exception() {
    let world = World::new();
    start(&world, json!([[edit("src/extra.py", "")]]), &["--protect", world.project.join("src").to_str().unwrap()]);
    world.settles("a", "waiting");
    assert_contains(world.request("a")["remedy"].as_str().unwrap(), "foredeck goal a --unprotect src/extra.py");
    assert_contains(world.fails(1, &["accept", "a"]), "changed a protected file: src/extra.py");
    world.ok(&["goal", "a", "--unprotect", "src/extra.py"]);
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
}

#[test]
fn a_goal_can_be_given_to_a_ready_run_and_changed_while_it_works() {
    let world = World::new();
    let turns = json!([[edit("one", "")], [{"await": world.gate("never")}], [edit("three", "")]]);
    start(&world, turns, &[]);
    world.settles("a", "ready");
    world.ok(&["goal", "a", "--check", "test -f one", "--check", "test -f two"]);
    eventually("the second turn", || (world.prompts("a").len() == 2).then_some(()));
    assert_contains(&world.prompts("a")[1], "1 of 2 checks pass");
    world.ok(&["goal", "a", "--check", "test -f three"]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[2], "The user changed the goal");
    assert_eq!(states(&world), ["test -f three verified"]);
    assert_eq!(progress(&world)["false_completions"], 0);
    world.ok(&["goal", "a", "--check", "test -f one"]);
    world.settles("a", "ready");
    assert_contains(world.ok(&["log", "a"]), "1 of 1 checks pass, as when the goal was set");
    world.ok(&["goal", "a", "--clear"]);
    world.settles("a", "ready");
    assert_eq!(progress(&world)["verified"], Value::Null);
    assert_eq!(read(&world.workspace("a").join("three")), "");
}

#[test]
fn a_goal_that_makes_no_sense_is_refused_before_anything_starts() {
    let world = World::new();
    write(&world.project.join("blank.txt"), "\u{feff} \r\n\r\n");
    write(&world.project.join("binary"), b"\xff\x00\x01");
    for (flags, cause) in [
        (&["--items", "blank.txt", "--verify", "true"][..], "list of items is empty"),
        (&["--items", "binary", "--verify", "true"], "control character"),
        (&["--items", "absent", "--verify", "true"], "absent cannot be read"),
        (&["--items", "notes.txt"], "no verify command"),
        (&["--items", "notes.txt", "--count", "2", "--verify", "true"], "both items and a count"),
        (&["--count", "0", "--verify", "true"], "count of zero"),
        (&["--count", "-3", "--verify", "true"], "not a count"),
        (&["--verify", "true"], "no items to judge"),
        (&["--tests", " "], "tests command is empty"),
        (&["--protect", "[a"], "no glob"),
    ] {
        assert_contains(world.fails(2, &[&["run", "task"], flags].concat()), cause);
    }
    assert_eq!(world.json(&["list"]), json!([]));
}

#[test]
fn an_edit_by_hand_shows_as_stale_and_resume_verifies_again() {
    let world = World::new();
    world.start("a", json!([[{"edit": "done", "text": "1"}]]), &["--check", "test -f done"]);
    world.settles("a", "ready");
    assert_eq!(world.show("a")["progress"]["stale"], false);
    write(&world.workspace("a").join("done"), "2");
    assert_eq!(world.show("a")["progress"]["stale"], true);
    assert_contains(world.ok(&["list"]), "1/1 stale");
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_eq!(world.show("a")["progress"]["stale"], false);
}

#[test]
fn an_edit_made_while_the_tests_are_counted_again_is_kept_in_a_step() {
    let world = World::new();
    let (began, gate) = (world.gate("began"), world.gate("go-on"));
    let wait = format!("touch {}; until test -e {}; do sleep 0.02; done", began.display(), gate.display());
    let tests = format!("if test -e theirs && ! test -e work; then {wait}; fi; printf '1..1\\nok 1 - a\\n'");
    world.start("a", json!([[{"edit": "work", "text": "1"}]]), &["--tests", &tests]);
    world.settles("a", "ready");
    write(&world.project.join("theirs"), "2");
    world.ok(&["sync", "a"]);
    eventually("the count", || began.exists().then_some(()));
    write(&world.workspace("a").join("mine"), "3");
    world.open_gate("go-on");
    world.settles("a", "ready");
    let log = world.log("a");
    let step = log.iter().find(|step| step["summary"] == "Written while the checks ran: mine; set aside").unwrap();
    world.ok(&["rollback", "a", "--to", &step["step"].to_string()]);
    assert_eq!(read(&world.workspace("a").join("mine")), "3");
}

#[test]
fn tests_that_pass_in_a_command_that_fails_are_sent_back_with_that_reason() {
    let world = World::new();
    let turns = json!([[{"edit": "broken", "text": ""}], [{"run": "rm broken"}]]);
    start(&world, turns, &["--tests", "printf '1..1\\nok 1 - a\\n'; test ! -e broken"]);
    world.settles("a", "ready");
    assert_contains(world.ok(&["log", "a"]), "1 of 1 tests pass, but their run fails");
    assert_contains(&world.prompts("a")[1], "exit code 1");
}

#[test]
fn a_new_tests_command_is_counted_on_the_base_so_a_deleted_test_is_still_missed() {
    let world = World::new();
    write(&world.project.join("cases"), "TAP version 13\nok 1 - adds\nok 2 - rounds\n");
    world.configure("[goals]\nstall_rounds = 1");
    start(&world, json!([[edit("cases", "TAP version 13\nok 1 - adds\n")]]), &[]);
    world.settles("a", "ready");
    world.ok(&["goal", "a", "--tests", "cat cases; echo 1..$(grep -c ^ok cases)"]);
    world.settles("a", "waiting");
    assert_eq!([&progress(&world)["verified"], &progress(&world)["target"]], [1, 2]);
}
