//! What a run's end is called: gained or only kept, given up, a question, and its brief.

use serde_json::json;

use crate::goals::edit;
use crate::support::shop::{CHEAT, ROUNDED, TESTS, shop, work};
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, read};

#[test]
fn only_what_failed_at_the_start_counts_as_verified() {
    let world = shop();
    work(&world, "fix", &[("tax.py", ROUNDED)], "Fixed.");
    let progress = &world.show("fix")["progress"];
    assert_eq!([&progress["gained"], &progress["verified"], &progress["target"]], [1, 2, 2]);
    assert_contains(world.ok(&["log", "fix"]), "1 gained, 1 kept");

    world.start("idle", json!([[edit("a.txt", "a\n"), {"say": "Done."}]]), &["--approve", "all", "--check", "true"]);
    world.settles("idle", "ready");
    assert_eq!(world.show("idle")["progress"]["gained"], 0);
    for command in ["show", "log", "brief", "goal"] {
        let text = world.ok(&[command, "idle"]).to_lowercase();
        assert!(
            text.contains("nothing broke") && !text.replace("has been verified", "").contains("verified"),
            "{command}: {text}"
        );
    }
}

#[test]
fn a_run_that_gives_up_or_asks_is_named_and_not_landed() {
    let (world, flags) = (World::new(), ["--approve", "all", "--check", "true"]);
    let ends = [
        ("admits", "I could not get this working and gave up"),
        ("asks", "There are two ways. Should I drop the column?"),
        ("fine", "Added it."),
    ];
    for (name, words) in ends {
        world.start(name, json!([[edit(&format!("{name}.txt"), "a\n"), {"say": words}]]), &flags);
        world.settles(name, "ready");
        assert_eq!(world.show(name)["last_words"], words);
    }
    let terminal = Terminal::open(&world, &[]);
    terminal.sees("Should I drop");
    let screen = terminal.screen();
    let places = ["NEEDS YOU", "Should I drop", "READY"].map(|text| screen.find(text).expect(&screen));
    assert!(places.is_sorted(), "{screen}");

    let landed = world.command(&["land"]).output().unwrap();
    let said = String::from_utf8_lossy(&[landed.stdout, landed.stderr].concat()).into_owned();
    assert!(said.contains("admits") && said.contains("gave up") && said.contains("question"), "{said}");
    let is_landed = |name: &str| world.project.join(format!("{name}.txt")).exists();
    assert_eq!(["admits", "asks", "fine"].map(is_landed), [false, false, true]);
    world.ok(&["land", "asks"]);
    assert!(is_landed("asks"));
}

#[test]
fn an_agent_that_is_sent_back_is_told_how_to_give_up_and_is_then_left_alone() {
    let world = shop();
    let give_up = json!({"tool": "give_up", "arguments": {"reason": "The two tests contradict each other."}});
    let turns = json!([[{"say": "Done."}], [edit("a.txt", "a\n"), give_up, {"say": "Sorry."}]]);
    world.start("a", turns, &["--approve", "all", "--tests", TESTS]);
    assert_contains(world.request("a")["summary"].as_str().unwrap(), "contradict");
    let prompts = world.prompts("a");
    assert_eq!(prompts.len(), 2);
    assert_contains(&prompts[1], "`give_up`");
    assert_eq!(world.show("a")["gave_up"], true);
}

#[test]
fn files_that_have_a_verdict_are_not_tested_again() {
    let world = shop();
    let turns = json!([[edit("tax.py", ROUNDED)], [{"say": "Because of rounding."}], [], [edit("b.py", "b = 1\n")]]);
    world.start("a", turns, &["--approve", "all", "--tests", TESTS]);
    world.settles("a", "ready");
    let runs = || read(&world.root.join("runs")).len();
    let before = runs();
    for (words, is_tested) in [("Why?", false), ("/compact", false), ("Add b", true)] {
        world.ok(&["say", "a", words]);
        world.settles("a", "ready");
        assert_eq!(runs() > before, is_tested, "{words}");
        assert_eq!(world.show("a")["progress"]["stale"], false);
    }
}

#[test]
fn the_brief_is_short_and_is_what_the_dashboard_shows_first() {
    let world = shop();
    work(&world, "cheat", &[("tax.py", CHEAT)], &format!("All tests pass. {}", "And more. ".repeat(200)));
    let brief = world.ok(&["brief", "cheat"]);
    for part in ["The task of cheat", "tax.py (+2", "in doubt", "start at tax.py:2", "All tests pass… And more."] {
        assert_contains(&brief, part);
    }
    assert!(brief.split_whitespace().count() <= 60, "{brief}");
    assert_eq!(world.json(&["brief"])[0]["brief"], brief.trim_end());
    Terminal::open(&world, &["cheat"]).sees("start at tax.py:2");
}
