//! The dashboard before a run starts and after it ends, in a pseudo-terminal.

use serde_json::json;

use crate::support::github::{Hosted, TOKEN};
use crate::support::terminal::{DOWN, ENTER, RIGHT, TAB, Terminal};
use crate::support::{BINARY, UNCONTAINED, World, assert_contains, eventually, read, write};

const BACK_TAB: &str = "\x1b[Z";

#[test]
fn a_projects_first_run_proposes_its_settings_and_one_key_settles_them() {
    for (key, is_saved, has_rules) in [(ENTER, true, false), ("\x14", true, true), ("\x04", false, false)] {
        let world = World::new();
        write(&world.project.join("go.mod"), "module shop\n");
        let rules = json!({"permissions": {"allow": ["Bash(make lint:*)"]}});
        write(&world.root.join("home/.claude/settings.json"), rules.to_string());
        let mut terminal = Terminal::open(&world, &[]);
        terminal.press(",", "go mod download");
        terminal.sees("allow make lint");
        terminal.decide("y save", key);
        terminal.loses("go mod download");
        let allows = |command| world.json(&["explain", command])["verdict"] == "allow";
        eventually("the settings", || ((allows("go vet"), allows("make lint")) == (is_saved, has_rules)).then_some(()));
        assert_eq!(world.project.join(".foredeck.toml").exists(), is_saved);
        terminal.press("n", "What should the agent do?");
    }

    let world = World::new();
    write(&world.project.join("go.mod"), "module shop\n");
    world.configure(UNCONTAINED);
    world.agent("plain", json!([[{"say": "Hello."}]]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("✓ plain");
    // It comes with the form or, if it was slow, when the form is sent.
    terminal.send("n");
    let shown = || ["Save and trust", "New run"].into_iter().find(|title| terminal.screen().contains(title));
    if eventually("a dialog", shown) == "New run" {
        terminal.press("Greet", "Greet");
        terminal.press(ENTER, "Save and trust");
    }
    terminal.decide("y save", "\x04");
    terminal.loses("Save and trust");
    terminal.press("\x15Greet me", "Greet me");
    terminal.press(ENTER, "Hello.");
    assert_eq!(world.fails(0, &["run", "Look", "--agent", "plain"]), "", "it was declined for good");
}

#[test]
fn a_missing_agent_is_installed_after_asking_and_says_what_is_wrong() {
    let world = World::new();
    world.configure("default_agent = \"claude\"");
    world.program("claude", "");
    world.program("node", "echo v18.1.0");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("n", "offers to install it");
    terminal.press("Tidy up", "Tidy up");
    terminal.press(ENTER, "Install claude?");
    terminal.decide("y install", ENTER);
    terminal.sees("Node.js 22");

    world.program("node", "echo v24.0.0");
    let program = "node_modules/.bin/claude-agent-acp";
    world.program("npm", &format!("mkdir -p node_modules/.bin; echo '#!/bin/sh' > {program}; chmod +x {program}"));
    terminal.press(ENTER, "Install claude?");
    terminal.decide("y install", ENTER);
    terminal.sees("tidy-up · claude");
}

#[test]
fn a_plan_is_sent_back_then_edited_and_approved() {
    let world = World::new();
    world.configure(UNCONTAINED);
    let turns = json!([[{"say": "1. **Rewrite** the notes"}], [{"say": "1. Keep a copy"}], [{"edit": "notes.txt", "text": "done\n"}]]);
    world.agent("planner", turns);
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("n", "[planner]");
    terminal.press(&format!("Tidy{}{RIGHT}", BACK_TAB.repeat(5)), "[yes]");
    terminal.press(ENTER, "to read its plan");
    terminal.press("i", "y approve");
    terminal.sees("1. Rewrite the notes");
    terminal.decide("r send back", "r");
    terminal.press("Not without a copy", "Not without a copy");
    terminal.press(ENTER, "You sent the plan back");
    terminal.sees("Keep a copy");
    terminal.sees("to read its plan");
    terminal.send("i");
    terminal.decide("e edit", "e");
    terminal.press(" in old/", "1. Keep a copy in old/");
    terminal.press(ENTER, "1 ready");
    let prompts = world.prompts("planner");
    assert_contains(&prompts[1], "Not without a copy");
    assert_contains(&prompts[2], "1. Keep a copy in old/");
}

#[test]
fn an_answer_is_shown_and_archived_with_one_key() {
    let world = World::new();
    world.finish("ask", json!([{"read": "src/tax.py"}, {"say": "In short:\n\nThe rate is applied in **total**."}]));
    let mut terminal = Terminal::open(&world, &[]);
    for text in ["├ Answer ─", "The rate is applied in total.", "A archive"] {
        terminal.sees(text);
    }
    terminal.press("A", "Archived ask");
    eventually("the workspace to go", || (!world.workspace("ask").exists()).then_some(()));
}

#[test]
fn the_queue_lands_the_chosen_runs_in_order_and_a_verified_one_becomes_a_workflow() {
    let world = World::new();
    for name in ["one", "two", "three", "four"] {
        let check = if name == "one" { "test ! -f two.txt" } else { "true" };
        world.start(name, json!([[{"edit": format!("{name}.txt"), "text": "x"}]]), &["--check", check]);
        world.settles(name, "ready");
    }
    let mut terminal = Terminal::open(&world, &["two"]);
    terminal.press("L", "Each is synced");
    terminal.press(&format!("J{DOWN}{DOWN} "), "Left out");
    terminal.decide("y land", ENTER);
    for text in ["Landed 1 of 3", "✓ two", "✗ one", "Not tried, because one was held"] {
        terminal.sees(text);
    }
    terminal.escape("Accept queue");
    terminal.sees("four behind");
    assert_eq!(world.shell("git status --short"), "?? two.txt\n");

    terminal.sees("Press W to keep it as a workflow");
    terminal.press("W", "Keep this workflow?");
    terminal.decide("e edit", "e");
    terminal.press("Mind the cents.", "Mind the cents.");
    terminal.press(ENTER, "Later tasks that match get");
    let kept = world.json(&["workflow", "two"]);
    assert_eq!(kept["approved"], true);
    assert_contains(kept["text"].as_str().unwrap(), "Mind the cents.");
}

#[test]
fn a_preview_and_a_picture_are_handed_to_the_system_and_a_script_is_not() {
    let world = World::new();
    let opened = world.root.join("opened");
    write(&opened, "");
    for opener in ["xdg-open", "open"] {
        world.program(opener, &format!("echo \"$1\" >> {}", opened.display()));
    }
    world.project_settings("preview = \"sleep 600\"");
    world.finish("draw", json!([{"edit": "a $(b).svg", "text": "<svg/>"}, {"edit": "b.sh", "text": "true"}]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("t", "Preview at http://localhost:");
    terminal.send("\x0f");
    eventually("the address", || read(&opened).starts_with("http://localhost:").then_some(()));
    terminal.send("t");
    terminal.loses("Preview at");
    terminal.press("d", "<svg/>");
    terminal.press("O", "b.sh is of a kind that the system might run");
    terminal.send("}O");
    eventually("the picture", || read(&opened).ends_with("/a $(b).svg\n").then_some(()));
}

#[test]
fn an_issue_is_started_from_the_form_and_becomes_a_pull_request_after_a_preview() {
    let world = Hosted::new("");
    world.github.order(json!(["issue", "reporter", "Totals are off", "By a cent."]));
    world.configure(UNCONTAINED);
    world.agent("fixer", json!([[{"edit": "first.txt", "text": "x\n"}]]));
    let mut terminal = Terminal::launch(&world, &[BINARY], &[("GITHUB_TOKEN", TOKEN)]);
    terminal.press("n", "[fixer]");
    terminal.press("https://github.com/acme/shop/issues/1 Be brief", "Be brief");
    terminal.press(ENTER, "1 ready");
    for part in ["Be brief", "> By a cent."] {
        assert_contains(&world.prompts("fixer")[0], part);
    }
    terminal.send("a");
    terminal.decide("B pull request instead", "B");
    terminal.sees("acme/shop: Totals are off");
    assert!(world.github.all("pulls").is_empty());
    terminal.decide("y push", ENTER);
    terminal.sees("Pushed to https://github.com/acme/shop/pull/2");
    terminal.sees("#2 open");
}

#[test]
fn a_log_is_imported_followed_searched_played_and_exported() {
    let world = World::new();
    world.finish("own", json!([{"run": "echo needle-in-output"}, {"edit": "new.txt", "text": "x"}]));
    let folder = world.project.to_string_lossy().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    let log = world.root.join(format!("home/.claude/projects/{folder}/a.jsonl"));
    let line = |kind: &str, text: &str| {
        format!(
            "{}\n",
            json!({"type": kind, "cwd": world.project, "message": {"content": [{"type": "text", "text": text}]}})
        )
    };
    write(&log, line("user", "Round the totals") + &line("assistant", "First words"));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("I", "Round the totals");
    terminal.press(ENTER, "IMPORTED 1");
    terminal.sees("First words");
    write(&log, read(&log) + &line("user", "Go on") + &line("assistant", "Last words"));
    for text in ["Last words", "following"] {
        terminal.sees(text);
    }
    terminal.press("a", "can only be read");
    terminal.press("RR", "held ×1");
    terminal.sees("read-only");
    terminal.loses("» Last words");
    terminal.press("++", "held ×4");
    terminal.press("R", "» Last words");
    terminal.loses("×4");

    write(&world.project.join("mine.md"), "mine");
    terminal.press(&format!("E{TAB}mine.md"), "mine.md");
    terminal.press(ENTER, "exists already");
    terminal.press("\x15new.md", "new.md");
    terminal.press(ENTER, "Wrote ");
    assert_eq!(read(&world.project.join("mine.md")), "mine");
    assert_contains(read(&world.project.join("new.md")), "Last words");

    terminal.press("H", "Totals");
    terminal.sees("ACCEPTED");
    terminal.escape("ACCEPTED");
    terminal.press("SNEEDLE-in", "own · step 1");
    // Enter does nothing while the last letters are being looked for.
    eventually("the jump", || {
        terminal.send(if terminal.screen().contains("Search all runs") { ENTER } else { "" });
        std::thread::sleep(std::time::Duration::from_millis(100));
        terminal.screen().contains("$ echo needle-in-output").then_some(())
    });
}

#[test]
fn the_questions_before_an_accept_and_a_discard_go_by_the_files_as_they_are() {
    let world = World::new();
    world.finish("a", json!([{"edit": "a.txt", "text": "a\n"}]));
    let mut terminal = Terminal::open(&world, &["a"]);
    write(&world.workspace("a").join("mine.md"), "one\ntwo\n");
    terminal.press("D", "Its changes (2 files, +3");
    terminal.escape("Discard a?");
    write(&world.project.join("a.txt"), "other\n");
    terminal.press("a", "2 files, +3");
    terminal.sees("Note: your checkout changes the same lines");
    terminal.escape("Accept a?");

    world.shell("rm a.txt; foredeck accept a");
    terminal.sees("undo accept");
    write(&world.workspace("a").join("later.md"), "three\n");
    terminal.press("D", "Its changes (1 file, +1");
    write(&world.workspace("a").join("last.md"), "four\n");
    terminal.decide("y yes", ENTER);
    terminal.sees("changed since you were asked");
    assert!(world.workspace("a").join("last.md").exists());
}
