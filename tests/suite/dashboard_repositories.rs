//! The dashboard with branches, signing keys, files that are hard to show, and terminals of all kinds.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, eventually, read, write};

#[test]
fn the_branch_is_named_before_a_sync_and_y_accepts() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt"]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("shop · main");
    world.shell("git switch -qc experiment");
    terminal.press("s", "Your checkout is on experiment, but a began on main.");
    terminal.escape("Sync a?");
    terminal.press("a", "Accept a?");
    terminal.decide("y yes", "y");
    terminal.sees("Accepted a.txt");
}

#[test]
fn a_signing_passphrase_is_typed_while_the_dashboard_stands_aside() {
    let world = World::new();
    world.program("stty", "exec /bin/stty \"$@\"");
    world.shell(
        "/usr/bin/ssh-keygen -q -t ed25519 -N sesame -f ../key; git config gpg.format ssh; git config commit.gpgsign true
         git config gpg.ssh.program /usr/bin/ssh-keygen; git config user.signingkey $PWD/../key",
    );
    world.finish("a", commands(&["echo a > a.txt"]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("shop · main");
    terminal.press("C", "commit it on main");
    terminal.press("\r", "Enter passphrase");
    terminal.press("sesame\r", "and committed");
    assert!(!terminal.received().contains("sesame"));
    assert_contains(world.shell("git cat-file commit main"), "SSH SIGNATURE");
}

#[test]
fn long_lines_notebooks_and_other_encodings_show_their_changes() {
    let world = World::new();
    let notebook =
        |source| json!({"cells": [{"cell_type": "code", "source": source, "outputs": []}], "nbformat": 4}).to_string();
    let versions = |new: bool| {
        let (days, filler) = (if new { 90 } else { 30 }, "Plain words of a paragraph. ".repeat(50));
        let utf16 = format!("\u{feff}Set-Limit {days}1\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let source = if new { json!("a = 1\nb = drop(2)\n") } else { json!(["a = 1\n", "b = load(2)\n"]) };
        [
            ("terms.md", format!("{filler}Refunds take {days} days. {filler}Swaps take {days} weeks.\n").into_bytes()),
            ("job.ps1", utf16),
            (
                "price.c",
                encoding_rs::SHIFT_JIS.encode(&format!("/* 税込みの価格を計算します {days}2 */\n")).0.into_owned(),
            ),
            ("study.ipynb", notebook(source).into_bytes()),
        ]
    };
    versions(false).iter().for_each(|(name, bytes)| write(&world.project.join(name), bytes));
    versions(true).iter().for_each(|(name, bytes)| write(&world.root.join("new").join(name), bytes));
    world.finish("a", commands(&[&format!("cp {}/new/* .", world.root.display())]));
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("ready");
    terminal.send("d");
    for shown in
        ["90 days", "90 weeks", "Set-Limit 901", "read as UTF-16LE", "税込み", "read as Shift_JIS", "+ b = drop(2)"]
    {
        terminal.sees(shown);
    }
    world.ok(&["accept", "a", "job.ps1", "--hunk", "1"]);
    assert_eq!(std::fs::read(world.project.join("job.ps1")).unwrap(), versions(true)[1].1);
}

#[test]
fn shift_enter_makes_a_line_and_a_copy_reaches_pbcopy() {
    let world = World::new();
    world.program("pbcopy", "cat > ~/copied.new; mv ~/copied.new ~/copied");
    world.start("a", json!([[{"say": "The answer"}], []]), &["--wait"]);
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("The answer");
    terminal.receives("\x1b[>1u");
    terminal.press("y", "workspace's path");
    terminal.send("workspace's path\r");
    let copied = world.root.join("home/copied");
    assert_contains(eventually("the copy", || copied.exists().then(|| read(&copied))), "/workspace/shop");
    terminal.press("mfirst\x1b[13;2usecond", "second");
    terminal.send("\r");
    assert_contains(eventually("the message", || world.prompts("a").get(1).cloned()), "first\nsecond");
}

#[test]
fn a_card_that_does_not_fit_cannot_be_decided() {
    let world = World::new();
    world.start("a", json!([commands(&["sh deploy.sh"])]), &[]);
    let id = world.request_id("a");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.sees("needs you");
    terminal.send("i");
    terminal.decide("approve", "");
    terminal.resize(6, 60);
    terminal.receives("small");
    terminal.send("y\x1b");
    // A resize can overtake keys, so it waits until they have closed the card.
    terminal.sees("quit");
    terminal.resize(36, 120);
    terminal.sees("i inbox");
    assert_eq!(world.request_id("a"), id);
}
