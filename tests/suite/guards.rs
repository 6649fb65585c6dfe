//! A guard that cannot read what it guards refuses, a panic stays inside its run, and the log says what was decided.

use std::collections::HashMap;
use std::fs;

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::fault::{Fault, crash_at, hash_of, hold_at};
use crate::support::{World, assert_contains, files, read, write};

fn log_of(world: &World) -> std::path::PathBuf {
    world.root.join("foredeck/state/supervisor.log")
}

fn with_two_edits() -> World {
    let world = World::new();
    world.finish("r", commands(&["sed -i s/alpha/agent/ notes.txt; echo '# agent' >> src/tax.py"]));
    world
}

#[test]
fn a_save_on_the_same_lines_during_an_accept_wins_and_nothing_is_written() {
    let (world, mut expected) = (with_two_edits(), None);
    let output = hold_at(&world, "staged", &["accept", "r"], || {
        write(&world.project.join("notes.txt"), "mine\nbeta\ngamma\n");
        expected = Some(world.shell("git diff"));
    });
    assert!(!output.status.success());
    assert_contains(String::from_utf8_lossy(&output.stderr), "notes.txt");
    assert_eq!((Some(world.shell("git diff")), world.shell("git ls-files --others")), (expected, String::new()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_open_for_writing_is_not_taken_from_its_program() {
    use std::io::Write;

    let (edit, delete) = ("sed -i s/alpha/agent/ notes.txt", "rm notes.txt");
    for (command, opens_late) in [(edit, false), (edit, true), (delete, false), ("chmod +x notes.txt", false)] {
        let world = World::new();
        world.finish("r", commands(&[command]));
        let notes = world.project.join("notes.txt");
        let open = || Some(fs::OpenOptions::new().append(true).open(&notes).unwrap());
        let mut writer = None;
        let output = hold_at(&world, if opens_late { "staged" } else { "announced" }, &["accept", "r"], || {
            writer = open();
        });
        assert!(!output.status.success(), "{command}");
        assert_contains(String::from_utf8_lossy(&output.stderr), "notes.txt open for writing");
        writer.take().unwrap().write_all(b"late\n").unwrap();
        assert_eq!(read(&notes), "alpha\nbeta\ngamma\nlate\n");
        assert_eq!(world.shell("git status --porcelain"), " M notes.txt\n");

        world.shell("git checkout -q notes.txt");
        let _reader = fs::File::open(&notes).unwrap();
        world.ok(&["accept", "r"]);
    }
}

/// In a folder of 100,000 files there usually are two such paths.
#[test]
fn two_files_whose_paths_have_hashes_that_begin_alike_are_both_accepted() {
    let (world, mut seen) = (World::new(), HashMap::new());
    let twins = (0..).find_map(|number| {
        let digits = hash_of(&world.project.join(format!("f{number}")))[..8].to_owned();
        seen.insert(digits, number).map(|earlier| [earlier, number].map(|number| format!("f{number}")))
    });
    let [one, other] = twins.unwrap();
    world.shell(&format!("echo one > {one}; echo other > {other}"));
    world.finish("r", commands(&[&format!("sed -i 's/$/ edited/' {one} {other}")]));
    world.ok(&["accept", "r"]);
    assert_eq!(files(&world.project), files(&world.workspace("r")));
    assert_eq!(world.shell(&format!("cat {one} {other}")), "one edited\nother edited\n");
}

#[test]
fn a_file_that_the_first_release_left_half_written_goes_with_its_accept() {
    let world = with_two_edits();
    crash_at(&world, "announced", &["accept", "r"]);
    write(&world.project.join(format!(".foredeck-{:.8}.tmp", hash_of(&world.project.join("notes.txt")))), "age");
    world.ok(&["rollback", "r", "--to", "0", "--dry-run"]);
    assert_eq!(world.shell("git status --porcelain"), "");
}

#[test]
fn a_part_of_a_killed_accept_that_was_edited_since_stays_and_is_named() {
    let world = with_two_edits();
    crash_at(&world, "written", &["accept", "r"]);
    world.shell("sed -i 's/agent/agent and me/' notes.txt");
    world.ok(&["rollback", "r", "--to", "0", "--dry-run"]);
    assert_eq!(world.shell("git status --porcelain; head -1 notes.txt"), " M notes.txt\nagent and me\n");
    assert_contains(world.ok(&["log", "r"]), "An unfinished accept was taken back, except in notes.txt");
}

#[test]
fn an_unreadable_note_of_an_unfinished_write_stops_everything_that_could_lose_work() {
    for name in ["intent", "accepting", "rewriting"] {
        let world = with_two_edits();
        let (note, before) = (world.workspace("r").ancestors().nth(2).unwrap().join(name), files(&world.project));
        world.ok(&["shutdown"]);
        write(&note, "{\"operation\": \"acc");
        for command in [&["accept", "r"][..], &["rollback", "r", "--to", "0"], &["gc"]] {
            assert_contains(world.fails(1, command), "tells of an unfinished write, and cannot be read");
        }
        assert_eq!(files(&world.project), before);
        fs::remove_file(note).unwrap();
        world.ok(&["accept", "r"]);
    }
}

#[test]
fn a_workspace_whose_stashes_cannot_be_listed_is_not_deleted() {
    let world = World::new();
    world.finish("r", commands(&["echo x >> notes.txt; git stash -q"]));
    let workspace = world.workspace("r");
    write(&workspace.join(".git/config"), "[broken");
    assert_contains(world.fails(1, &["discard", "r"]), "cannot tell whether the workspace has stashes");
    world.ok(&["gc"]);
    assert!(workspace.join(".git/refs/stash").exists());
}

#[test]
fn a_panic_fails_its_run_and_frees_its_slot() {
    let world = World::new();
    world.configure("max_running = 1");
    let _fault = Fault::set(&world, "concluding", "panic");
    world.start("first", json!([[{"run": "echo a > a.txt"}, {"await": world.gate("go")}]]), &["--approve", "all"]);
    world.start("second", json!([[]]), &[]);
    assert_eq!(world.show("second")["state"], "queued");
    world.open_gate("go");
    world.settles("first", "failed");
    world.settles("second", "ready");
    assert_contains(world.ok(&["show", "first"]), "doctor --report");
    world.ok(&["resume", "first"]);
    world.settles("first", "ready");
    assert_contains(world.ok(&["diff", "first"]), "a.txt");
    assert_contains(read(&log_of(&world)), "panicked");
    // Every other test fails on that word.
    write(&log_of(&world), "");
}

#[test]
fn the_log_gives_decisions_with_reasons_and_the_report_masks_secrets() {
    const KEY: &str = "sk-ant-api03-0123456789abcdefghijklmnop";
    let world = World::new();
    world.configure("[rules]\ndeny = ['git push']");
    world.finish("quiet", commands(&["echo a > a.txt", "git push"]));
    world.ok(&["accept", "quiet"]);
    let log = read(&log_of(&world));
    ["Deny, because the rule `git push` denies it", "writing the accept"]
        .iter()
        .for_each(|words| assert_contains(&log, words));
    assert!(!log.contains("session/prompt"), "{log}");

    world.ok(&["shutdown"]);
    assert!(world.command(&["list"]).env("FOREDECK_LOG", "trace").output().unwrap().status.success());
    world.finish("loud", json!([{"say": "Hello"}, {"run": format!("echo {KEY}")}]));
    assert_contains(read(&log_of(&world)), "session/prompt");
    let report = String::from_utf8(world.command(&["doctor", "--report"]).output().unwrap().stdout).unwrap();
    assert_contains(&report, "session/prompt");
    assert!(read(&log_of(&world)).contains(KEY) && !report.contains(KEY));
}
