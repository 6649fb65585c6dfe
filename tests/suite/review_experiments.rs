//! Findings by experiment, and that experiments leave the files as they were.

use std::path::Path;

use serde_json::json;

use crate::goals::edit;
use crate::support::fault::{crash_at, spawn};
use crate::support::shop::{ROUNDED, TAX, TEST_TAX, TESTS, findings, shop, work};
use crate::support::{Files, World, assert_contains, eventually, files, read, write};

const ONLY_WHEN_ASKED: &str = "[review]\nquick_seconds = 0";

fn without_caches(folder: &Path) -> Files {
    files(folder).into_iter().filter(|(path, _)| !path.starts_with("__pycache__")).collect()
}

#[test]
fn quick_tests_are_experimented_with_before_the_run_is_ready() {
    let world = shop();
    let bent = TEST_TAX.replace("380", "379") + "\n\ndef test_zero():\n    assert tax(0) == 0\n";
    work(&world, "a", &[("tests/test_tax.py", &bent), ("tax.py", &format!("{TAX}\n\nRATE = 19\n"))], "Done.");
    let expected = [
        "high old_test_fails tests/test_tax.py:8",
        "medium test_weakened tests/test_tax.py:9",
        "medium test_proves_nothing tests/test_tax.py:12",
        "medium untested tax.py:3",
    ];
    assert_eq!(findings(&world.json(&["review", "a"])), expected);

    // They say nothing of other files than those that they were made on.
    write(&world.workspace("a").join("tax.py"), TAX);
    let review = world.json(&["review", "a"]);
    assert_eq!((findings(&review), review["proven"].is_null()), (vec![expected[1].to_owned()], true));
}

#[test]
fn findings_by_experiment_outlast_the_accept_of_another_file() {
    let world = shop();
    let (bent, source) = (TEST_TAX.replace("380", "379"), format!("{TAX}\n\nRATE = 19\n"));
    work(&world, "a", &[("tests/test_tax.py", &bent), ("tax.py", &source), ("NEWS.md", "Rates\n")], "Done.");
    let before = findings(&world.json(&["review", "a"]));
    assert_eq!(before[0], "high old_test_fails tests/test_tax.py:8");
    world.ok(&["accept", "a", "NEWS.md"]);
    assert_eq!(findings(&world.json(&["review", "a"])), before);
    assert_contains(world.ok(&["brief", "a"]), "1 high");
    write(&world.project.join("mine.txt"), "mine\n");
    assert_contains(world.ok(&["land", "a"]), "The old version of");
}

#[test]
fn a_change_is_taken_out_by_file_then_by_hunk_and_a_broken_build_proves_nothing() {
    let world = shop();
    let filler = "\n".repeat(10);
    write(&world.project.join("tax.py"), format!("{TAX}{filler}LIMIT = 1\n"));
    world.shell("git commit -qam more");
    world.configure(ONLY_WHEN_ASKED);
    let source = format!("{ROUNDED}{filler}LIMIT = 2\n");
    let tests = format!("import fees\n{TEST_TAX}\n\ndef test_half():\n    assert tax(50) == 10\n");
    work(&world, "a", &[("tax.py", &source), ("fees.py", "FEE = 1\n"), ("tests/test_tax.py", &tests)], "Done.");
    assert!(world.json(&["review", "a"])["proven"].is_null());
    let (before, diff) = (without_caches(&world.workspace("a")), world.ok(&["diff", "a"]));
    assert_contains(world.fails(0, &["review", "a", "--prove"]), "Experiment ");
    assert_eq!(findings(&world.json(&["review", "a"])), ["low untested tax.py:13"]);
    let text = world.ok(&["review", "a"]);
    assert_contains(&text, "Not checked: fees.py: taking out this file only breaks the build or removes a name,");
    assert_contains(&text, "The old versions of the goal's tests pass on the new code.");
    assert_eq!((without_caches(&world.workspace("a")), world.ok(&["diff", "a"])), (before, diff));
    assert_eq!((&world.show("a")["state"], &world.show("a")["progress"]["stale"]), (&json!("ready"), &json!(false)));
    assert_contains(world.ok(&["review", "a", "--prove", "--seconds", "0"]), "did not reach");
}

#[test]
fn a_new_test_is_judged_only_if_the_goal_runs_it() {
    let case = |body: &str| format!("import unittest\nfrom tax import tax\n\n\nclass Tax(unittest.TestCase):\n{body}");
    let whole = "    def test_whole(self):\n        self.assertEqual(tax(1000), 190)\n";
    let zero = "    def test_zero(self):\n        self.assertEqual(tax(0), 0)\n";
    // Without -v, unittest only counts the tests that pass.
    for flag in ["", "-v"] {
        let world = shop();
        world.configure(ONLY_WHEN_ASKED);
        write(&world.project.join("test_old.py"), case(whole));
        let check = format!("python3 -m unittest {flag} test_old");
        let placings =
            [("outside", "test_new.py", case(zero)), ("inside", "test_old.py", case(&format!("{whole}\n{zero}")))];
        for (run, file, text) in placings {
            let moves = json!([[edit("tax.py", ROUNDED), edit(file, &text)]]);
            world.start(run, moves, &["--approve", "all", "--check", &check]);
            world.settles(run, "ready");
            let review = world.ok(&["review", run, "--prove"]);
            assert_eq!(review.contains("`test_zero` passes on the old code too"), run == "inside", "{review}");
            assert_eq!(review.contains("not show that they run 1 new test: `test_zero`"), run == "outside", "{review}");
        }
    }
}

#[test]
fn flaky_and_unreadable_tests_give_no_clean_bill() {
    let world = shop();
    world.configure(ONLY_WHEN_ASKED);
    let moody = format!("def test_mood():\n    assert len(open({}).read()) % 2 == 0\n", json!(world.root.join("runs")));
    work(&world, "flaky", &[("tax.py", ROUNDED), ("tests/test_mood.py", &moody)], "Done.");
    world.start("mute", json!([[edit("tax.py", ROUNDED)]]), &["--approve", "all", "--check", "true"]);
    world.finish("aimless", json!([edit("tax.py", ROUNDED)]));
    world.settles("mute", "ready");
    for (run, reason) in [("flaky", "are flaky"), ("mute", "no test results can be read"), ("aimless", "has no tests")]
    {
        let text = world.ok(&["review", run, "--prove"]);
        assert!(text.contains("No findings; 1 not checked") && text.contains(reason), "{text}");
    }
}

/// Its experiments wait once they have taken the fix out.
fn held() -> (World, Files) {
    let world = shop();
    world.configure(ONLY_WHEN_ASKED);
    let moves = json!([[edit("tax.py", ROUNDED), edit("new/fees.py", "FEE = 1\r\n"), {"run": "chmod +x new/fees.py"}]]);
    world.start("a", moves, &["--approve", "all", "--tests", TESTS]);
    world.settles("a", "ready");
    write(&world.root.join("hold"), "");
    let before = without_caches(&world.workspace("a"));
    (world, before)
}

fn begin_and_await_a_variant(world: &World) -> std::process::Child {
    let _ = std::fs::remove_file(world.root.join("held"));
    let command = spawn(world, &["review", "a", "--prove"]);
    eventually("the old code", || world.root.join("held").exists().then_some(()));
    command
}

#[test]
fn experiments_can_be_stopped_and_give_way_to_an_accept() {
    let (world, before) = held();
    let mut command = begin_and_await_a_variant(&world);
    assert_contains(world.ok(&["diff", "a"]), "+ 50");
    assert_contains(world.ok(&["review", "a", "--stop"]), "because they were stopped");
    assert!(command.wait().unwrap().success());
    assert_eq!(without_caches(&world.workspace("a")), before);

    let mut command = begin_and_await_a_variant(&world);
    world.ok(&["accept", "a"]);
    command.wait().unwrap();
    assert_eq!(read(&world.project.join("tax.py")), ROUNDED);
    assert_eq!(without_caches(&world.workspace("a")), before);
}

#[test]
fn a_crash_leaves_the_files_byte_for_byte_and_keeps_an_edit_made_since() {
    let (world, before) = held();
    let (workspace, diff) = (world.workspace("a"), world.ok(&["diff", "a"]));
    crash_at(&world, "experimenting", &["review", "a", "--prove"]);
    let mut command = begin_and_await_a_variant(&world);
    assert_eq!(read(&workspace.join("tax.py")), TAX);
    world.kill_supervisor();
    command.wait().unwrap();
    write(&workspace.join("mine.txt"), "by hand\n");
    assert_eq!((world.ok(&["diff", "a"]), without_caches(&workspace)), (diff, before));
    // Nobody can tell it from what the tests wrote, so it is set aside.
    let run = world.show("a");
    assert_eq!((&run["state"], &run["left_out"][0]["path"]), (&json!("ready"), &json!("mine.txt")));
    world.ok(&["accept", "a", "mine.txt"]);
    assert_eq!(read(&world.project.join("mine.txt")), "by hand\n");
}
