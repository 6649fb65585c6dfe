//! The real binary in a pseudo-terminal.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::terminal::{DOWN, ENTER, RIGHT, TAB, Terminal, UP};
use crate::support::{UNCONTAINED, World, all_files, assert_contains, eventually, read, write};

#[test]
fn three_agents_are_supervised_from_start_to_accept() {
    let world = World::new();
    world.configure(UNCONTAINED);
    write(&world.project.join("draft.txt"), "my uncommitted work\n");
    let checkout = all_files(&world.project);
    let typed = "def total(items: list, rate):\n    net = sum(items)\n    return net * rate\n";
    world.agent("typer", json!([
        [{"plan": [["Add types", "completed"], ["Tidy", "pending"]]}, {"edit": "src/tax.py", "text": typed},
         {"run": "python3 -c 'open(\"report.txt\", \"w\").write(\"ran\")'"}, {"await": world.gate("never")}],
        [{"edit": "notes.txt", "text": "redirected\n"}, {"run": "python3 -c 'import os; os.remove(\"src/tax.py\")'"}],
    ]));
    world
        .agent("pusher", json!([[{"run": "git push origin main"}], [{"edit": "PULL.md", "text": "A pull request\n"}]]));
    world.agent("asker", json!([[{"question": "Which delimiter?", "options": ["comma", "tab"]}, {"edit": "export.csv", "text": "a\tb\n"}]]));

    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("✓ typer");
    terminal.press("n", "New run");
    terminal.press(&format!("Add types{TAB}t"), "[typer]");
    terminal.press(&format!("{TAB}{TAB}{TAB}grep -q list src/tax.py"), "grep -q list");
    terminal.press(ENTER, "add-types · typer");
    terminal.sees("1 needs you");
    for (name, waiting) in [("pusher", "2 need you"), ("asker", "3 need you")] {
        world.ok(&["run", "Do your part", "--agent", name, "--name", name]);
        terminal.sees(waiting);
    }
    terminal.sees("Edited src/tax.py");
    terminal.sees("+ def total(items: list, rate):");
    eventually("highlighting", || (terminal.colour_of("def total") != terminal.colour_of("net = ")).then_some(()));

    terminal.press("i", "$ python3 -c 'open(\"report.txt\"");
    terminal.decide("y approve", "y");
    terminal.sees("$ git push origin main");
    terminal.decide("r deny with a reason", "r");
    terminal.press("open a pull request", "open a pull request");
    terminal.press(ENTER, "2  tab");
    terminal.decide("enter choose", "2");
    terminal.sees("1 working · 2 ready");

    // Closing the dashboard stops nothing, and the next one finds everything.
    terminal.send("q");
    terminal.ends();
    assert_eq!(world.show("add-types")["state"], "working");
    let mut terminal = Terminal::open(&world, &["add-types"]);
    for text in ["1 working · 2 ready", "Edited src/tax.py", "report.txt", "0/1 verified", "pusher", "asker"] {
        terminal.sees(text);
    }
    terminal.press("m", "Message to add-types");
    terminal.press("also update the notes", "also update the notes");
    terminal.press(ENTER, "delivered");
    terminal.sees("1 needs you");
    terminal.press("i", "os.remove");
    terminal.decide("y approve", "y");
    terminal.sees("Not getting further");
    let workspace = world.workspace("add-types");
    assert!(!workspace.join("src/tax.py").exists());

    let step =
        world.log("add-types").iter().find(|step| step["files"] == json!(["notes.txt"])).unwrap()["step"].clone();
    terminal.press("u", &format!("Roll back add-types to step {step}"));
    terminal.sees("bring back  src/tax.py");
    terminal.press(UP, "restore     notes.txt");
    terminal.send(DOWN);
    terminal.loses("restore     notes.txt");
    terminal.decide("y roll back", ENTER);
    terminal.sees("The run is paused");
    assert_eq!(read(&workspace.join("src/tax.py")), typed);
    terminal.press("p", "3 ready");
    terminal.sees("1/1 verified");
    assert_eq!(all_files(&world.project), checkout, "the checkout is untouched until accept");

    terminal.press("a", "Accept add-types?");
    terminal.decide("y yes", ENTER);
    terminal.sees("Accepted 3 files");
    world.ok(&["accept", "pusher"]);
    world.ok(&["accept", "asker"]);
    let contents = ["src/tax.py", "notes.txt", "report.txt", "PULL.md", "export.csv", "draft.txt"]
        .map(|path| read(&world.project.join(path)));
    assert_eq!(contents, [typed, "redirected\n", "ran", "A pull request\n", "a\tb\n", "my uncommitted work\n"]);
    assert_contains(&world.prompts("pusher")[1], "open a pull request");
    assert_contains(&world.prompts("typer")[1], "also update the notes");
    assert!(world.heard("asker").iter().any(|message| message["result"]["content"]["question_0"] == "tab"));
}

#[test]
fn typing_and_pasting_while_approvals_arrive_decides_nothing_and_loses_nothing() {
    let world = World::new();
    world.finish("listener", json!([{"say": "Ready."}]));
    let askers = ["one", "two", "three", "four"];
    for name in askers {
        world.start(name, json!([[{"await": world.gate(name)}, {"run": "git push"}]]), &[]);
    }
    let mut terminal = Terminal::open(&world, &["listener"]);
    terminal.press("m", "Message to listener");
    let typed = "yes iy yy n r 1 q a 한글 déjà y";
    for (index, name) in askers.iter().enumerate() {
        world.open_gate(name);
        for character in typed.chars() {
            terminal.send(&character.to_string());
            std::thread::sleep(Duration::from_millis(4));
        }
        terminal.sees(&format!("{} need", index + 1));
    }
    terminal.send("\x1b[200~\riy\ry\r\x1b[201~");
    // A terminal that does not mark pastes sends them as one burst.
    terminal.press("raw\riy\rend", "end");
    terminal.press(ENTER, "delivered");
    assert_contains(&world.prompts("listener")[1], &format!("{}\niy\ny\nraw\niy\nend", typed.repeat(4)));

    // With no editor open a paste is still text, even on an open card; and a new card ignores keys.
    terminal.press("\x1b[200~iyyy\x1b[201~", "iyyy");
    terminal.escape("Message to");
    terminal.press("iyyy", "Inbox 1 of 4");
    terminal.decide("y approve", "\x1b[200~y\x1b[201~");
    terminal.sees("Message to");
    assert_eq!(world.json(&["inbox"]).as_array().unwrap().len(), 4);
    assert!(askers.iter().all(|name| world.heard(name).iter().all(|message| message.get("result").is_none())));
}

#[test]
fn a_card_that_is_decided_elsewhere_is_not_replaced_under_the_users_hand() {
    let world = World::new();
    for name in ["first", "second"] {
        world.start(name, json!([[{"run": "git push"}]]), &[]);
        world.request(name);
    }
    let mut terminal = Terminal::open(&world, &["first"]);
    terminal.press("i", "Inbox 1 of 2 · first");
    world.ok(&["deny", &world.request_id("first")]);
    terminal.sees("was decided elsewhere");
    std::thread::sleep(Duration::from_millis(500));
    terminal.press(&format!("y{TAB}"), "Inbox 1 of 1 · second");
    assert_eq!(world.show("second")["state"], "waiting");
}

#[test]
fn a_confirmation_covers_only_the_files_that_it_was_opened_for() {
    let world = World::new();
    let turns: Vec<_> = (0..3).map(|turn| json!([{"edit": format!("{turn}.txt"), "text": "new\n"}])).collect();
    world.start("a", turns.into(), &[]);
    world.settles("a", "ready");
    let mut terminal = Terminal::open(&world, &[]);
    for (key, title, size) in [("a", "Accept a?", "+2"), ("D", "Discard a?", "+3")] {
        terminal.press(key, title);
        world.ok(&["say", "a", "more"]);
        world.settles("a", "ready");
        terminal.sees(size);
        terminal.decide("y yes", ENTER);
        terminal.sees("changed since you were asked");
        assert_eq!(world.show("a")["state"], "ready");
    }
    terminal.press("a", "3 files");
    terminal.decide("y yes", ENTER);
    terminal.sees("Accepted 3 files");
    world.ok(&["rollback", "a", "--to", "0"]);
    let log = world.log("a");
    let is_marked = |start: &str| {
        &log.iter().find(|step| step["summary"].as_str().unwrap().starts_with(start)).unwrap()["rolled_back"]
    };
    assert_eq!([is_marked("You: more"), is_marked("Accepted")], [true, false]);
}

#[test]
fn escape_sequences_never_reach_the_terminal_and_cards_show_them() {
    let world = World::new();
    let hostile = "\u{1b}]52;c;aGk=\u{7}\u{202e}";
    write(&world.project.join("output.txt"), format!("\x1b[31mred{hostile}\x1b[0m\x1b[?1049l plain\n"));
    let moves = json!([{"say": format!("Hello{hostile}&#27;]52;")}, {"edit": format!("a{hostile}.txt"), "text": format!("line{hostile}\n")}, {"run": "cat output.txt"}, {"run": format!("git push{hostile}")}]);
    world.start("a", json!([moves]), &[]);
    world.request("a");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("i", "$ git push<ESC>]52;c;aGk=<U+0007><U+202E>");
    terminal.escape("Inbox 1");
    terminal.press("d", "+ line<ESC>");
    terminal.press(&TAB.repeat(2), "Hello");
    terminal.press("w", "main · wall");
    terminal.press("F", "All runs");
    terminal.press(&format!("1{UP}{UP}"), "red plain");
    assert_ne!(terminal.colour_of("red plain"), terminal.colour_of("plain"), "output keeps its colours");
    assert!(!terminal.received().contains("\x1b[?1049l"));
    assert!(!terminal.received().contains("\x1b]52") && !terminal.received().contains(['\u{7}', '\u{202e}']));
}

#[test]
fn the_terminal_is_given_back_after_tiny_sizes_and_a_signal() {
    let world = World::new();
    world.start("a", json!([[{"edit": "notes.txt", "text": "one\n"}, {"question": "Which?", "options": ["x"]}]]), &[]);
    world.request("a");
    let mut terminal = Terminal::open(&world, &[]);
    for keys in ["", "d", TAB, "i", "n", "m", "u", "?", ":", "a"] {
        terminal.send(keys);
        for (rows, columns) in [(1, 1), (3, 5), (7, 21), (24, 80)] {
            terminal.resize(rows, columns);
            std::thread::sleep(Duration::from_millis(40));
        }
        terminal.send("\x1b");
        std::thread::sleep(Duration::from_millis(40));
    }
    terminal.receives("\x1b[?1002h");
    world.shell(&format!("kill -TERM {}", terminal.pid()));
    terminal.ends();
}

#[test]
fn themes_and_keymaps_reload_and_a_bad_one_leaves_the_last_good() {
    let world = World::new();
    let mut terminal = Terminal::open(&world, &[]);
    let [keymap, theme] =
        ["keymaps", "themes"].map(|folder| world.root.join("foredeck").join(folder).join("default.toml"));
    write(&keymap, "\u{feff}[dashboard]\r\nw = \"new_run\"\r\n");
    terminal.sees("w new");
    write(&theme, "[palette]\nblue = \"#010203\"\n");
    eventually("the new colour", || (terminal.colour_of("foredeck") == Some(vt100::Color::Rgb(1, 2, 3))).then_some(()));
    write(&keymap, "[dashboard]\nw = \"new_rnu\"\n");
    terminal.sees("default.toml:2:5");
    terminal.sees("Did you mean `new_run`?");
    terminal.press("w", "New run");
}

#[test]
fn hunks_are_reviewed_commented_edited_accepted_and_rejected() {
    let world = World::new();
    let lines = |changed: &[usize]| {
        (1..=40)
            .map(|line| format!("line {line}{}\n", if changed.contains(&line) { " changed" } else { "" }))
            .collect::<String>()
    };
    write(&world.project.join("long.txt"), lines(&[]));
    write(&world.root.join("editor"), "#!/bin/sh\necho by hand >> \"$1\"\n");
    world.shell("chmod +x ../editor");
    let turns = json!([
        [{"edit": "long.txt", "text": lines(&[2])}, {"edit": "long.txt", "text": lines(&[2, 20, 38])}, {"run": "mv notes.txt notes.md; chmod +x src/tax.py"}],
        [{"say": "Noted."}],
    ]);
    world.start("a", turns, &["--approve", "all"]);
    world.settles("a", "ready");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("d", "hunk 1 of 3 · step 1, allowed by policy");
    terminal.sees("hunk 2 of 3 · step 2");
    terminal.press("+", "line 10");
    terminal.press("-}", "renamed from notes.txt");
    terminal.sees("→ 755");

    terminal.press("g]y", "Accept hunk 1 of long.txt?");
    terminal.decide("y yes", ENTER);
    terminal.sees("hunk 1 of 2 · step 2");
    assert_eq!(read(&world.project.join("long.txt")), lines(&[2]));
    terminal.press("g]x", "Reject hunk 1 of long.txt?");
    terminal.decide("y yes", ENTER);
    terminal.sees("hunk 1 of 1");
    assert_eq!(read(&world.workspace("a").join("long.txt")), lines(&[2, 38]));

    terminal.press("g]jjjjjc", "Comment on long.txt:38");
    terminal.press("why this line?", "why this line?");
    terminal.press(ENTER, "C send comments");
    terminal.press("g}v", "✓ long.txt");
    terminal.press("g}e", "+ by hand");
    terminal.press("V", "Showing only what changed");
    terminal.loses("+ line 38 changed");
    terminal.sees("your own edit");
    terminal.send("C");
    let prompt = eventually("the comments", || world.prompts("a").get(1).cloned());
    for told in
        ["long.txt:38\n> line 38 changed\nwhy this line?", "rejected this change", "+line 20 changed", "by hand"]
    {
        assert_contains(&prompt, told);
    }
    terminal.send("t");
    terminal.press("V", "line 38 changed");
    eventually("two columns", || {
        terminal
            .screen()
            .lines()
            .any(|line| line.contains("- line 38") && line.contains("+ line 38 changed"))
            .then_some(())
    });
}

#[test]
fn huge_diffs_open_and_scroll_without_holding_up_keys() {
    let world = World::new();
    let script = "seq 20000 | sed 's/.*/let value_& = compute(&);/' > big.rs; python3 -c 'print(\"ab\" * 2_600_000 + \"END\")' > line.json";
    world.finish("a", json!([{"run": script}]));
    let mut terminal = Terminal::open(&world, &[]);
    let mut slowest = Duration::ZERO;
    let mut timed = |terminal: &mut Terminal, keys: &str, effect: &str| {
        let began = Instant::now();
        terminal.press(keys, effect);
        slowest = slowest.max(began.elapsed());
    };
    // Help opens while the diff is still being fetched and laid out.
    timed(&mut terminal, "d?", "DASHBOARD");
    terminal.escape("DASHBOARD");
    terminal.sees("let value_1 =");
    timed(&mut terminal, "G", "abababab");
    timed(&mut terminal, RIGHT, "+ mpute(19999);");
    timed(&mut terminal, "g?", "DASHBOARD");
    eprintln!("slowest key: {slowest:?}");
    assert!(slowest < Duration::from_secs(3), "{slowest:?}");
}

#[test]
fn a_goal_is_set_in_the_form_shown_item_by_item_and_edited() {
    let world = World::new();
    world.configure(UNCONTAINED);
    let submit = json!({"tool": "submit", "arguments": {"items": ["a.txt", "./a.txt", "b.txt"]}});
    world.agent("a", json!([[{"edit": "a.txt", "text": "x"}, submit, {"await": world.gate("go")}]]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("✓ a ");
    terminal.press("n", "New run");
    terminal.press(&format!("Make files{}\x1b[200~a.txt\rb.txt\rc.txt\x1b[201~", TAB.repeat(6)), "c.txt");
    terminal.press(ENTER, "--verify");
    terminal.press(&format!("{TAB}{TAB}ls \"$FOREDECK_ITEM\""), "ls \"$FOREDECK_ITEM\"");
    terminal.press(ENTER, "1/3 verified");
    terminal.press(&TAB.repeat(2), "claimed 2 · drift +1 · 1 duplicate · 0 false completions");
    for row in ["✓ verified  a.txt", "✗ rejected  b.txt", "No such file", "· pending   c.txt", "a minute"] {
        terminal.sees(row);
    }
    terminal.press("e", "The goal of make-files");
    terminal.send(&format!("{TAB}{TAB}{}", "\x7f".repeat(12)));
    terminal.press(TAB, "› Count");
    terminal.press(ENTER, "1/1 verified");
    world.open_gate("go");
    world.settles("make-files", "ready");

    world.shell_in(&world.workspace("make-files"), "rm a.txt");
    terminal.press("P", "bring back  a.txt");
    assert_eq!(world.json(&["fork", "make-files", "--at", "2"])["progress"]["verified"], 1);
}

#[test]
fn a_sentence_typed_without_an_editor_destroys_nothing_and_answers_a_question() {
    let world = World::new();
    world.start(
        "a",
        json!([[{"edit": "n.txt", "text": "n"}, {"tool": "ask_user", "arguments": {"question": "What name?"}}]]),
        &[],
    );
    world.request("a");
    let mut terminal = Terminal::open(&world, &[]);
    for sentence in ["Do not touch the tests", "use tabs", "is it ok?"] {
        terminal.press(sentence, "You were typing");
        std::thread::sleep(Duration::from_millis(500));
        terminal.send(ENTER);
        std::thread::sleep(Duration::from_millis(100));
        terminal.escape("You were typing");
    }
    terminal.press("i", "Type your answer");
    terminal.decide("enter answer", "name it");
    terminal.sees("name it");
    terminal.escape("Your answer to");
    terminal.decide("enter answer", " bob");
    terminal.sees("name it bob");
    terminal.press(ENTER, "1 ready");
    assert!(world.heard("a").iter().any(|message| message["tool_result"] == "name it bob"));
    assert_eq!(read(&world.workspace("a").join("n.txt")), "n");

    terminal.press(&format!("nhalf a task{}true", TAB.repeat(4)), "true");
    terminal.escape("New run");
    terminal.press("n", "Checks      true");
}

#[test]
fn an_edit_by_hand_is_among_the_changes_and_accepting_an_unmet_goal_waives_nothing_else() {
    let world = World::new();
    world.start("a", json!([[{"edit": "done", "text": "1"}]]), &["--check", "test -f done", "--protect", "notes.txt"]);
    world.settles("a", "ready");
    let before = read(&world.project.join("notes.txt"));
    write(&world.workspace("a").join("notes.txt"), "typed there\n");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("d", "+ typed there");
    terminal.sees("0/1 verified");
    terminal.press("a", "Its goal is NOT met");
    terminal.decide("y yes", ENTER);
    terminal.sees("has changed a protected file");
    assert_eq!(read(&world.project.join("notes.txt")), before);
}
