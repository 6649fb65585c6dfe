//! The accept queue, and what the checkout's newer changes mean for a run.

use serde_json::{Value, json};

use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, read, write};

/// Each file in `cases` is a test, reported in TAP.
const TESTS: &str = r#"n=0; for case in cases/*; do n=$((n+1)); if sh "$case"; then echo "ok $n - $case"; else echo "not ok $n - $case"; fi; done; echo "1..$n""#;

fn project() -> World {
    let world = World::new();
    write(&world.project.join("cases/notes"), "grep -q alpha notes.txt");
    write(&world.project.join("cases/tax"), "test -f src/tax.py");
    world.shell("git add -A && git commit -qm tests");
    world
}

fn verified(world: &World, name: &str, turns: Value) {
    world.start(name, turns, &["--approve", "all", "--tests", TESTS]);
    world.settles(name, "ready");
}

fn fates(passages: &Value) -> Vec<String> {
    passages
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["fate"].as_str().unwrap()))
        .collect()
}

#[test]
fn of_two_runs_that_fail_together_the_first_lands_and_the_second_is_held_with_the_failure() {
    let world = project();
    verified(&world, "rename", json!([[{"run": "mv src/tax.py src/vat.py; echo 'test -f src/vat.py' > cases/tax"}]]));
    let uses = |module: &str| json!([{"edit": "cases/total", "text": format!("grep -q total src/{module}.py")}]);
    verified(&world, "total", json!([uses("tax"), uses("vat")]));
    verified(&world, "third", json!([[{"edit": "third.txt", "text": "x"}]]));
    assert_eq!(fates(&world.json(&["land", "--dry-run"])), ["rename untried", "total untried", "third untried"]);

    let output = world.command(&["land", "--json"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        fates(&serde_json::from_slice(&output.stdout).unwrap()),
        ["rename landed", "total held", "third untried"]
    );
    assert_eq!(world.shell(TESTS), "ok 1 - cases/notes\nok 2 - cases/tax\n1..2\n");
    assert_contains(world.request("total")["remedy"].as_str().unwrap(), "cases/total: fails");
    assert_eq!(world.prompts("total").len(), 1, "nothing is spent until the user says so");
    assert_eq!(world.show("third")["behind"], json!({"files": 3, "commits": 0}));
    assert_contains(world.ok(&["list"]), "3 files behind your checkout; its verdict was for older files");

    world.ok(&["resume", "total"]);
    world.settles("total", "ready");
    assert_eq!(fates(&world.json(&["land"])), ["total landed", "third landed"]);
    assert_contains(world.shell(TESTS), "\nok 3 - cases/total");
}

#[test]
fn a_conflict_stops_the_queue_and_leaves_the_checkout_alone() {
    let world = project();
    verified(
        &world,
        "mine",
        json!([[{"edit": "notes.txt", "text": "alpha\nmine\ngamma\n"}], [{"await": world.gate("never")}]]),
    );
    write(&world.project.join("notes.txt"), "alpha\ntheirs\ngamma\n");
    let output = world.command(&["land", "mine"]).output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stdout), "conflicts with your checkout in notes.txt");
    assert_eq!(
        (output.status.code(), read(&world.project.join("notes.txt")).as_str()),
        (Some(1), "alpha\ntheirs\ngamma\n")
    );
    assert_contains(String::from_utf8_lossy(&world.command(&["land", "mine"]).output().unwrap().stdout), "not ready");
}

#[test]
fn the_baseline_goes_by_the_runs_ignore_rules_when_it_tidies_up() {
    let world = World::new();
    let tests = "test -f mine.txt || touch base.log; echo 1..1; echo ok 1 - one";
    let moves =
        json!([[{"edit": ".gitignore", "text": ".env\n"}, {"edit": "mine.txt", "text": "x"}, {"run": "rm base.log"}]]);
    world.start("a", moves, &["--tests", tests, "--approve", "all"]);
    world.settles("a", "ready");
    world.shell_in(&world.workspace("a"), "echo secret > .env");
    world.shell("touch theirs.txt; foredeck land a");
    assert_eq!(read(&world.workspace("a").join(".env")), "secret\n");
    assert_eq!(["mine.txt", "base.log", ".env"].map(|name| world.project.join(name).exists()), [true, false, false]);
}

#[test]
fn sync_moves_the_baseline_to_a_colleagues_tests_but_does_not_forgive_the_agents_deletions() {
    let world = project();
    verified(&world, "run", json!([[{"edit": "mine.txt", "text": "x"}]]));
    world.shell("git mv cases/notes cases/renamed && echo true > cases/added && git add -A && git commit -qm theirs");
    assert_eq!(world.show("run")["behind"], json!({"files": 3, "commits": 1}));
    world.ok(&["sync", "run"]);
    world.settles("run", "ready");
    let run = world.show("run");
    assert_eq!(
        json!([run["progress"]["verified"], run["progress"]["target"], run["changes"]["files"], run["behind"]]),
        json!([3, 3, 1, null])
    );
    assert_eq!(world.prompts("run").len(), 1);

    world.shell_in(&world.workspace("run"), "rm cases/tax");
    world.shell("echo true > cases/more");
    world.command(&["land", "run"]).output().unwrap();
    let progress = &world.show("run")["progress"];
    assert_eq!(json!([progress["verified"], progress["target"]]), json!([3, 4]));
    assert_eq!(read(&world.workspace("run").join("mine.txt")), "x");
}

#[test]
fn among_many_runs_on_one_file_the_two_that_conflict_land_last() {
    let world = World::new();
    world.shell("seq 100 > list.txt");
    let lines = [50, 5, 10, 15, 20, 25, 30, 35, 40, 45, 60, 50];
    for (number, line) in lines.into_iter().enumerate() {
        world.finish(&format!("r{number}"), json!([{"run": format!("sed -i '{line}s/$/ r{number}/' list.txt")}]));
    }
    let order = world.ok(&["land", "--dry-run"]);
    assert!(order.find("r10") < order.find("r0") && order.find("r0") < order.find("r11"), "{order}");
    assert_eq!(world.show("r0")["collisions"].as_array().unwrap().len(), 11);
}

#[test]
fn a_fork_that_the_queue_passes_over_is_named() {
    let world = World::new();
    world.finish("draft", json!([{"edit": "a.txt", "text": "wrong\n"}]));
    world.agent("mender", json!([[{"edit": "a.txt", "text": "right\n"}]]));
    world.ok(&["fork", "draft", "--name", "mended", "--agent", "mender", "Correct it"]);
    world.settles("mended", "ready");
    Terminal::open(&world, &[]).press("L", "Left out, as an alternative to draft");
    for _ in 0..2 {
        let notes = world.fails(0, &["land"]);
        assert_contains(&notes, "Passed over mended, an alternative to draft. `foredeck land mended` takes it.");
        assert!(!notes.contains("No run is ready"), "{notes}");
    }
    assert_eq!(fates(&world.json(&["land", "mended"])), ["mended landed"]);
    assert_eq!(read(&world.project.join("a.txt")), "right\n");
}

#[test]
fn the_brief_and_accept_say_when_the_verdict_was_for_older_files() {
    let world = project();
    verified(&world, "a", json!([[{"edit": "a.txt", "text": "a\n"}]]));
    verified(&world, "b", json!([[{"edit": "b.txt", "text": "b\n"}]]));
    for (run, is_behind) in [("a", false), ("b", true)] {
        assert_eq!(world.ok(&["brief", run]).contains("on older files"), is_behind, "{run}");
        assert_eq!(world.json(&["accept", run])["warnings"].to_string().contains("older files"), is_behind, "{run}");
        assert_contains(world.ok(&["brief", run]), "in its workspace");
    }
}

#[test]
fn landing_names_a_finding_that_puts_the_verdict_in_doubt() {
    let world = World::new();
    let test = "def test_tax():\n    assert tax(1) == 2\n";
    write(&world.project.join("tests/test_tax.py"), test);
    world.shell("git add -A; git commit -qm test");
    let skip = json!({"edit": "tests/test_tax.py", "text": format!("@pytest.mark.skip\n{test}")});
    world.start("a", json!([[skip]]), &["--approve", "all", "--check", "true"]);
    world.settles("a", "ready");
    assert_contains(world.ok(&["land", "--dry-run"]), "Its verdict is in doubt: tests/test_tax.py");
    assert_contains(world.ok(&["land"]), "Its verdict is in doubt: tests/test_tax.py");
}

#[test]
fn a_dry_run_names_a_conflict_with_the_checkout_and_another_branch() {
    let world = World::new();
    world.finish("a", json!([{"edit": "notes.txt", "text": "agent\n"}]));
    assert!(!world.ok(&["land", "--dry-run"]).contains("checkout"));
    let said = world.shell("git switch -qc other; echo mine > notes.txt; foredeck land --dry-run");
    assert_contains(&said, "a: May be held for a conflict: your checkout changes the same lines of notes.txt");
    assert_contains(&said, "Your checkout is on other, but a began on main.");
}

#[test]
fn a_dry_run_names_a_conflict_with_an_earlier_run_or_a_parent_and_a_run_that_is_not_ready() {
    let world = World::new();
    for name in ["a", "b"] {
        world.finish(name, json!([{"edit": "notes.txt", "text": name}]));
    }
    world.start("child", json!([[{"edit": "notes.txt", "text": "child"}]]), &["--approve", "all", "--after", "a"]);
    world.settles("child", "ready");
    assert!(!world.ok(&["land", "a", "child", "--dry-run"]).contains("held"));
    let said = world.ok(&["land", "a", "b", "--dry-run"]);
    assert_contains(&said, "a: Would be tried");
    assert_contains(&said, "b: May be held for a conflict: a changes the same lines of notes.txt");
    let said = world
        .shell("foredeck land a; echo mine > notes.txt; foredeck discard b --force; foredeck land child b --dry-run");
    assert_contains(&said, "child: May be held for a conflict");
    assert_contains(&said, "b: Would be held, because it is discarded, not ready");
}
