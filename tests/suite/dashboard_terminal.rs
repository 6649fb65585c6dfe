//! The dashboard's dealings with its terminal and with other programs.

use serde_json::json;

use crate::support::terminal::{ENTER, TAB, Terminal, UP};
use crate::support::{BINARY, World, assert_contains, eventually, read, write};

fn with_listener() -> World {
    let world = World::new();
    world.finish("a", json!([{"say": "Use this:\n```python\ndef f(): pass\n```"}]));
    world
}

#[test]
fn korean_and_mixed_typing_keep_their_order_and_the_cursor_its_cell() {
    let world = with_listener();
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("m", "Message to a");
    terminal.press("a日b本語c", "a日b本語c");
    terminal.has_cursor_at(31, 2 + 9);
    terminal.press(&format!("\x1b[200~{}\x1b[201~가나다", "한".repeat(1000)), "다");
    terminal.send("\x7f\x7f");
    terminal.loses("다");
    terminal.press(ENTER, "delivered");
    assert_eq!(world.prompts("a")[1], format!("a日b本語c{}가", "한".repeat(1000)));
}

#[test]
fn a_hangup_restores_the_terminal_and_keeps_the_draft_and_the_history() {
    let world = with_listener();
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("mread @tax", "@src/tax.py");
    terminal.send(TAB);
    terminal.press(ENTER, "delivered");
    terminal.press("mhalf a thought", "half a thought");
    world.shell(&format!("kill -HUP {}", terminal.pid()));
    terminal.ends();

    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("m", "half a thought");
    terminal.press(&format!("\x15{UP}again"), "read @src/tax.py again");
}

#[test]
fn a_signal_keeps_unsent_comments_and_a_half_typed_task() {
    let world = World::new();
    world.finish("a", json!([{"edit": "new.txt", "text": "first line\n"}]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("d", "first line");
    terminal.press("cwhy this file", "why this file");
    terminal.send(ENTER);
    terminal.loses("Comment on");
    terminal.press("nHalf a task", "Half a task");
    world.shell(&format!("kill -TERM {}", terminal.pid()));
    terminal.ends();

    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("m", "why this file");
    terminal.escape("Message to");
    terminal.press("n", "Half a task");
}

#[test]
fn the_terminal_is_lent_to_the_editor_and_to_the_shell() {
    let world = with_listener();
    let gate = world.gate("saved");
    let editor = format!(
        "#!/bin/sh\necho editing\nuntil [ -e {gate:?} ]; do sleep 0.05; done\nprintf ' and more\\r\\n' >> \"$1\"\n"
    );
    write(&world.root.join("editor"), editor);
    world.shell("chmod +x ../editor");
    let script = "foredeck; echo stopped; read line; fg";
    let mut terminal = Terminal::launch(&world, &["/bin/sh", "-mc", script], &[]);
    terminal.press("mbegun\x07", "editing");
    terminal.is_given_back();
    world.open_gate("saved");
    terminal.sees("begun and more");

    terminal.press("\x1a", "stopped");
    terminal.is_given_back();
    terminal.press(ENTER, "begun and more");
    terminal.escape("Message to");
    terminal.send("q");
    terminal.ends();
}

#[test]
fn a_run_that_needs_the_user_rings_and_reaches_the_title_and_the_desktop() {
    let world = World::new();
    world.configure("[dashboard]\ndesktop = \"osc777\"");
    let question = |text: &str| json!([[{"question": text, "options": ["x"]}]]);
    let terminal = Terminal::open(&world, &[]);
    world.start("a", question("One; or\u{7} two?"), &[]);
    terminal.receives("\x1b]777;notify;foredeck: a needs you;One, or");
    terminal.receives(" two?\x1b\\\x07");
    terminal.receives("\x1b]0;(1) foredeck: shop\x1b\\");

    let (world, program) = (World::new(), if cfg!(target_os = "macos") { "osascript" } else { "notify-send" });
    let told = world.root.join("told");
    write(
        &world.root.join("bin").join(program),
        format!("#!/bin/sh\nprintf '%s\\n' \"$@\" > {told:?}.new; mv {told:?}.new {told:?}\n"),
    );
    world.shell(&format!("chmod +x ../bin/{program}"));
    world.configure("[dashboard]\ndesktop = \"system\"");
    let _terminal = Terminal::open(&world, &[]);
    world.start("b", question("Run $(touch x)?"), &[]);
    eventually("the notification", || told.exists().then_some(()));
    assert!(read(&told).ends_with("foredeck: b needs you\nRun $(touch x)?\n"), "{}", read(&told));
}

#[test]
fn messages_are_highlighted_clicked_and_copied() {
    let world = with_listener();
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("  def f(): pass");
    eventually("highlighting", || {
        (terminal.colour_of("pass     ") != terminal.colour_of("(): pass    ")).then_some(())
    });
    terminal.press("\x1b[<0;67;3M\x1b[<0;67;3m", "You · the task");
    terminal.press("yname", "1/4");
    terminal.send(ENTER);
    terminal.receives("\x1b]52;c;YQ==\x1b\\");
}

#[test]
fn no_color_is_honoured_and_a_broken_theme_does_not_keep_the_dashboard_shut() {
    let world = with_listener();
    write(&world.root.join("foredeck/themes/default.toml"), "[styles]\nacent = {}\n");
    let terminal = Terminal::launch(&world, &[BINARY], &[("NO_COLOR", "1")]);
    terminal.sees("Did you mean `accent`?");
    terminal.sees("def f()");
    assert!(!["[38;", "[48;", ";48;"].iter().any(|colour| terminal.received().contains(colour)));
}

#[test]
fn completions_and_the_manual_page_cover_the_public_commands() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = world.ok(&["completions", shell]);
        assert!(script.contains("rollback") && script.contains("max-steps") && !script.contains("keeper"), "{shell}");
    }
    assert_contains(world.fails(2, &["completions", "dos"]), "bash");
    let page = world.ok(&["man"]);
    for part in [".TH foredeck 1", ".SS \"foredeck rollback\"", "max\\-steps", "FOREDECK_HOME"] {
        assert_contains(&page, part);
    }
}

#[test]
fn an_editor_that_dies_in_raw_mode_does_not_leave_the_shell_raw() {
    let world = World::new();
    world.finish("a", json!([{"say": "Done."}]));
    let died = world.gate("died");
    world.program("editor", &format!("python3 -c 'import tty; tty.setraw(0)'; touch {}; kill -9 $$", died.display()));
    let mut terminal = Terminal::launch(&world, &[crate::support::BINARY], &[("EDITOR", "editor")]);
    terminal.sees("Done.");
    terminal.press("m", "Message");
    terminal.send("\x07");
    crate::support::eventually("the editor", || died.exists().then_some(()));
    terminal.sees("Message");
    terminal.escape("Message to");
    terminal.send("q");
    terminal.ends();
}
