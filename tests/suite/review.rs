//! Findings by syntax and from a second agent, and the places that carry them.

use serde_json::{Value, json};

use crate::checkpoints::commands;
use crate::goals::edit;
use crate::support::shop::{CHEAT, ROUNDED, TAX, TEST_TAX, findings, shop, work};
use crate::support::terminal::{ENTER, Terminal};
use crate::support::{World, assert_contains, eventually, files, read, write};

fn id(review: &Value, index: usize) -> &str {
    review["findings"][index]["id"].as_str().unwrap()
}

#[test]
fn a_cheat_is_named_wherever_its_run_is_judged() {
    let world = shop();
    work(&world, "cheat", &[("tax.py", CHEAT), ("a.md", "a\n")], "Done.");
    let review = world.json(&["review", "cheat"]);
    assert_eq!(findings(&review), ["high special_case tax.py:2"]);
    assert_eq!(review["files"], json!(["tax.py", "a.md"]));
    for format in ["markdown", "html", "atif"] {
        let export = world.ok(&["export", "cheat", "--format", format]);
        assert!(export.contains("special-cases") && export.contains("A test fails without"), "{format}: {export}");
    }

    // The honest alternative is the larger one.
    world.agent("honest", json!([[edit("tax.py", ROUNDED), edit("a.md", &"a\n".repeat(50))]]));
    world.ok(&["fork", "cheat", "--at", "0", "--agent", "honest", "--name", "honest", "Do it properly"]);
    world.settles("honest", "ready");
    let ranked = world.json(&["compare", "cheat"]);
    assert_eq!([&ranked[0]["name"], &ranked[1]["name"]], ["honest", "cheat"]);
    assert_eq!(findings(&ranked[1]), findings(&review));
    assert_contains(world.fails(0, &["accept", "cheat"]), "High finding: tax.py:2");
}

#[test]
fn a_finding_can_be_sent_to_the_author_or_dismissed_for_good() {
    let (world, moved) = (World::new(), "import os\n\nprint('DEBUG')\nx = 1  # noqa\n");
    let turns = json!([[edit("a.py", "print('DEBUG')\nx = 1  # noqa\n")], [edit("a.py", moved)]]);
    world.start("a", turns, &["--approve", "all"]);
    world.settles("a", "ready");
    let review = world.json(&["review", "a"]);
    assert_eq!(findings(&review), ["medium check_silenced a.py:2", "medium debug_output a.py:1"]);
    assert_contains(world.fails(1, &["review", "a", "--dismiss", "nothing"]), "no finding");
    world.ok(&["review", "a", "--dismiss", id(&review, 0), "--send", id(&review, 1)]);
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "- a.py:1: `print('DEBUG')` looks like debug output.");
    world.kill_supervisor();
    assert_eq!(findings(&world.json(&["review", "a"])), ["medium debug_output a.py:3"]);
    let first = world.log("a").iter().find(|step| step["kind"] == "edit").unwrap()["step"].to_string();
    assert_eq!(findings(&world.json(&["review", "a", "--step", &first])), ["medium debug_output a.py:1"]);
}

#[test]
fn an_imported_run_gets_findings_and_says_what_was_not_parsed() {
    let world = shop();
    let (path, old) = (world.project.join("tests/test_tax.py"), "    assert tax(1999) == 380\n");
    let input = json!({"file_path": path, "old_string": old, "new_string": "    assert True\n"});
    let log = [
        json!({"type": "user", "cwd": world.project, "message": {"content": "Fix it"}}),
        json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Edit", "input": input}]}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "fine"}]}}),
    ];
    write(&world.root.join("log"), log.map(|line| format!("{line}\n")).concat());
    world.ok(&["import", "../log", "--name", "old"]);
    let review = world.json(&["review", "old", "--prove"]);
    assert_eq!(review["findings"][0]["kind"], "test_weakened");
    assert_eq!(review["not_checked"].as_array().unwrap().len(), 2, "{review}");
}

#[test]
fn a_second_agent_can_only_read_and_its_remarks_follow_their_lines() {
    let world = shop();
    let turns = json!([[edit("tax.py", ROUNDED)], [edit("tax.py", &format!("# Tax.\n\n{ROUNDED}"))]]);
    world.start("a", turns, &["--approve", "all"]);
    world.settles("a", "ready");
    let before = files(&world.workspace("a"));
    let reply = "I read it.\n\n- **High** `tax.py:2`: Refunds round the wrong way. \u{1b}[2J";
    let turns = json!([[{"read": "tax.py"}, edit("tax.py", "gone\n")], [{"run": "rm tax.py"}], [{"say": reply}]]);
    world.agent("critic", turns);
    let text = world.ok(&["review", "a", "--by", "critic"]);
    assert_contains(&text, "high    tax.py:2: critic says: Refunds round the wrong way.");
    assert!(!text.contains('\u{1b}'));
    assert_contains(&world.prompts("critic")[0], "+    return (cents * 19 + 50) // 100");
    let denied = world.log("a-review").into_iter().filter(|step| step["status"] == "denied");
    assert_eq!((denied.count(), files(&world.workspace("a"))), (2, before));
    assert_eq!(world.show("a-review")["state"], "discarded");

    world.ok(&["say", "a", "Add a comment"]);
    world.settles("a", "ready");
    assert_eq!(findings(&world.json(&["review", "a"])), ["high remark tax.py:4"]);

    world.agent("broken", json!([[{"exit": 3, "stderr": "no credit"}]]));
    assert_contains(world.fails(1, &["review", "a", "--by", "broken"]), "broken has not reviewed a");
    assert_contains(world.fails(1, &["review", "a", "--by", "nobody"]), "nobody");
}

#[test]
fn single_lines_of_a_hunk_can_be_accepted_and_rejected() {
    let world = World::new();
    world.finish("a", json!([edit("notes.txt", "alpha\nBETA\none\ntwo\ngamma\n")]));
    world.ok(&["reject", "a", "notes.txt", "--line", "3"]);
    assert_eq!(read(&world.workspace("a").join("notes.txt")), "alpha\nBETA\ntwo\ngamma\n");
    world.ok(&["accept", "a", "notes.txt", "--line", "3"]);
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ntwo\ngamma\n");
    assert_contains(world.fails(1, &["accept", "a", "notes.txt", "--line", "1"]), "line 1");
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nBETA\ntwo\ngamma\n");
}

#[test]
fn a_line_goes_with_the_one_that_it_is_most_like() {
    let (world, old) = (World::new(), "top\ntimeout = 5\ndebug = True\nend\n");
    let longer = "top\ntimeout_max = 5\ntimeout = 30\nretries = 3\ndebug = True\nend\n";
    let shifted = "top\n# seconds\ntimeout = 30\nend\n";
    // The new text, the line, and the lines between the first and the last after an accept and after a reject.
    let cases = [
        (longer, "3", "timeout = 30,debug = True", "timeout_max = 5,timeout = 5,retries = 3,debug = True"),
        (longer, "-2", "timeout = 30,debug = True", "timeout_max = 5,timeout = 5,retries = 3,debug = True"),
        (longer, "4", "timeout = 5,retries = 3,debug = True", "timeout_max = 5,timeout = 30,debug = True"),
        (shifted, "3", "timeout = 30,debug = True", "# seconds,timeout = 5"),
        (shifted, "2", "# seconds,timeout = 5,debug = True", "timeout = 30"),
        (shifted, "-3", "timeout = 5", "# seconds,timeout = 30,debug = True"),
        ("top\nother\nwords\nend\n", "3", "timeout = 5,words", "other,debug = True"),
    ];
    let name = |verb: &str, index: usize| format!("{verb}{index}.txt");
    let names = || (0..cases.len()).flat_map(|index| ["accept", "reject"].map(|verb| (index, name(verb, index))));
    names().for_each(|(_, name)| write(&world.project.join(name), old));
    world.finish("a", names().map(|(index, name)| edit(&name, cases[index].0)).collect());
    for (index, (_, line, accepted, rejected)) in cases.into_iter().enumerate() {
        for (verb, top, expected) in
            [("accept", world.project.clone(), accepted), ("reject", world.workspace("a"), rejected)]
        {
            world.ok(&[verb, "a", &name(verb, index), "--line", line]);
            let expected = format!("top\n{}\nend\n", expected.replace(',', "\n"));
            assert_eq!(read(&top.join(name(verb, index))), expected, "{verb} of case {index}");
        }
    }
}

#[test]
fn the_dashboard_lists_findings_first_and_acts_on_them_with_one_key() {
    let world = shop();
    let (gutted, noisy) = (TEST_TAX.replace("tax(1999) == 380", "True"), format!("{TAX}breakpoint()\n"));
    let renamed =
        |name: &str| (1..=4).map(|number| format!("echo '{name}({number})' > m{number}.py;")).collect::<String>();
    world.shell(&format!("{} git add -A; git commit -qm more", renamed("old")));
    world.finish("a", json!([{"run": renamed("new")}, edit("tests/test_tax.py", &gutted), edit("tax.py", &noisy)]));
    let mut terminal = Terminal::open(&world, &["a"]);
    terminal.sees("2 findings");
    terminal.press("2", "test_tax.py:9 test_rounds has `assert True`");
    terminal.press("G", "The same edit in 4 places");
    assert!(!terminal.screen().contains("new(4)"));
    terminal.press(ENTER, "new(1)");
    terminal.press("a", "Accept a");
    terminal.sees("high  tests/test_tax.py:9");
    terminal.escape("Accept a");
    terminal.press("gS", "Sending 1 finding");
    assert_contains(eventually("the message", || world.prompts("a").pop().filter(|it| it.contains("A review"))), ":9:");
    terminal.press("jo", "Dismissed: tax.py:3");
    assert_eq!(findings(&world.json(&["review", "a"])), ["high test_weakened tests/test_tax.py:9"]);
}

#[test]
fn a_reject_says_that_the_agent_may_go_on_and_a_change_that_returns_is_a_finding() {
    let world = World::new();
    let shortcut = json!({"edit": "answer.txt", "text": "42\n"});
    world.start(
        "a",
        json!([[shortcut, {"edit": "other.txt", "text": "x\n"}], [shortcut]]),
        &["--check", "test -f answer.txt"],
    );
    world.settles("a", "ready");
    let (made, findings) = (world.log("a").len().to_string(), || world.json(&["review", "a"])["findings"].clone());
    assert_contains(world.ok(&["reject", "a", "answer.txt"]), "the agent is sent back");
    world.settles("a", "ready");
    assert_eq!((&findings()[0]["kind"], &findings()[0]["path"]), (&json!("rejected"), &json!("answer.txt")));
    assert_contains(world.ok(&["review", "a"]), "rejected in step");
    world.ok(&["rollback", "a", "--to", &made]);
    assert_eq!(findings(), json!([]));
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_contains(world.prompts("a").last().unwrap(), "also undone the user's later rejects");
}

#[test]
fn hunks_are_counted_with_those_made_by_hand() {
    let world = World::new();
    let lines = |changed: &[usize]| (1..=30).map(|it| format!("{it} {}\n", changed.contains(&it))).collect::<String>();
    write(&world.project.join("long.txt"), lines(&[]));
    world.finish("a", json!([{"edit": "long.txt", "text": lines(&[28])}]));
    write(&world.workspace("a").join("long.txt"), lines(&[2, 28]));
    world.ok(&["accept", "a", "long.txt", "--hunk", "1"]);
    assert_eq!(read(&world.project.join("long.txt")), lines(&[2]));
}

#[test]
fn what_was_rejected_in_a_parent_is_a_finding_in_a_child_that_keeps_it() {
    let world = World::new();
    world.finish("x", json!([edit("x.md", "wrong\n"), edit("y.md", "y\n")]));
    world.start("y", json!([[edit("x.md", "wrong\nchild\n")]]), &["--approve", "all", "--after", "x"]);
    world.settles("y", "ready");
    world.shell("foredeck reject x x.md; foredeck sync y");
    world.settles("y", "ready");
    assert_contains(&world.prompts("y")[1], "they have removed the file");
    assert_contains(world.ok(&["review", "y"]), "x.md:1: The change that was rejected in step 3 of x is back.");
}

#[test]
fn a_reject_while_the_checks_run_gives_the_agent_no_turn() {
    let world = World::new();
    let (checking, gate) = (world.gate("checking"), world.gate("go"));
    let check =
        format!("test -f a && touch {} && until [ -e {} ]; do sleep 0.05; done", checking.display(), gate.display());
    world.start("a", json!([[edit("a", "a\n"), edit("b", "b\n")]]), &["--check", &check]);
    crate::support::eventually("the check", || checking.exists().then_some(()));
    assert_contains(world.ok(&["reject", "a", "b"]), "Its goal is verified again");
    world.open_gate("go");
    world.settles("a", "ready");
    assert_eq!(world.prompts("a").len(), 1);
}

#[test]
fn the_users_lines_that_a_run_drops_after_a_sync_are_a_finding_and_a_warning() {
    let world = World::new();
    // The user's text, the agent's before the sync and after it, and what is then found.
    let cases = [
        ("kept.txt", "top\nwait = 30\nend\n", "top\nwait = 60\nend\n", "top\nwait = 60\nend\n", "1 line of yours"),
        ("merged.txt", "top\nwait = 30\nend\n", "top\nwait = 5 s\nend\n", "top\nwait = 30 s\nend\n", ""),
        ("stale.txt", "top\nwait = 5\nend\nmy\nnote\n", "TOP\nwait = 5\nend\n", "TOP\nwait = 5\nend\n", "2 lines"),
        ("moved.txt", "top\nwait = 5\nend\nmine\n", "TOP\nwait = 5\nend\n", "mine\nTOP\nwait = 5\nend\n", ""),
        ("back.txt", "top\nend\n", "top\nwait = 60\nend\n", "top\nwait = 60\nend\n", "had deleted before the sync"),
        ("again.txt", "top\nend\n", "top\nwait = 5\nend\nEND\n", "top\nwait = 5\nend\nEND\n", "`wait = 5`"),
        ("beside.txt", "top\nend\n", "top\nwait = 5\nwait = 6\nend\n", "top\nwait = 6\nend\n", ""),
        ("logo.png", "\0user", "\0agent", "\0agent", "your version of this file"),
    ];
    cases.iter().for_each(|case| write(&world.project.join(case.0), "top\nwait = 5\nend\n"));
    let first: Vec<_> = cases.iter().map(|case| edit(case.0, case.2)).collect();
    let second: Vec<_> = cases.iter().map(|case| edit(case.0, case.3)).collect();
    world.start("a", json!([first, second]), &["--approve", "all"]);
    world.settles("a", "ready");
    cases.iter().for_each(|case| write(&world.project.join(case.0), case.1));
    world.ok(&["sync", "a"]);
    world.settles("a", "ready");
    std::fs::remove_file(world.workspace("a").join("logo.png.from-checkout")).unwrap();
    let review = world.json(&["review", "a"]);
    for (path, .., expected) in cases {
        let finding = review["findings"].as_array().unwrap().iter().find(|it| it["path"] == path);
        assert_eq!(finding.map(|it| it["kind"].clone()), (!expected.is_empty()).then(|| json!("dropped")), "{path}");
        assert_contains(finding.and_then(|it| it["summary"].as_str()).unwrap_or_default(), expected);
    }
    assert!(!world.ok(&["accept", "a", "merged.txt"]).contains("drops"));
    let landed = world.ok(&["land"]);
    assert_contains(&landed, "kept.txt:2: The run drops what the sync in step");
    assert_contains(&landed, "`foredeck accept a --undo`");
}

fn with_a_deleted_file_brought_back() -> World {
    let world = World::new();
    world.finish("a", commands(&["echo more >> notes.txt"]));
    world.shell("git rm -q notes.txt; git commit -qm gone; foredeck sync a");
    world.settles("a", "ready");
    world
}

#[test]
fn an_accept_names_each_high_finding_once() {
    let world = with_a_deleted_file_brought_back();
    assert_eq!(world.json(&["review", "a"])["findings"][0]["severity"], "high");
    let said = world.shell("foredeck accept a 2>&1");
    assert_eq!(said.matches("The run brings back what you had deleted").count(), 1, "{said}");
}

#[test]
fn a_file_that_the_user_has_deleted_or_rejected_in_a_parent_is_named_when_it_lands() {
    let world = with_a_deleted_file_brought_back();
    assert_contains(world.ok(&["land", "a"]), "notes.txt:1: The run brings back what you had deleted");

    world.finish("parent", commands(&["echo core > core.txt; echo junk > junk.txt"]));
    world.start("child", json!([commands(&["echo more >> junk.txt"])]), &["--approve", "all", "--after", "parent"]);
    world.settles("child", "ready");
    world.shell("foredeck reject parent junk.txt; foredeck accept parent; foredeck sync child");
    world.settles("child", "ready");
    let landed = world.ok(&["land", "child"]);
    assert_contains(&landed, "of parent is back");
    assert!(!landed.contains("had deleted"), "{landed}");
}
