//! State that an earlier release wrote. `tests/stored` holds one archive for each format, which is never made again.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Server, call};
use crate::support::{World, all_files, assert_contains, read, write};

fn archive(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/format-{format}.tar.gz"))
}

fn tar(world: &World, action: &str, archive: &Path, more: &[&str]) {
    assert!(
        Command::new("tar").arg(action).arg(archive).args(more).current_dir(&world.root).status().unwrap().success()
    );
}

/// All that a user can read of the state.
fn contents(world: &World) -> Value {
    let run = |run: &Value| {
        let name = run["name"].as_str().unwrap();
        let diff = (run["state"] != "discarded").then(|| world.ok(&["diff", name]));
        json!({"show": world.show(name), "log": world.log(name), "diff": diff})
    };
    json!({"runs": world.json(&["list"]).as_array().unwrap().iter().map(run).collect::<Value>(), "inbox": world.json(&["inbox"])})
}

/// A later release may add fields.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_holds(&now[name], value, &format!("{place}.{name}")))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| assert_holds(&now[index], item, &format!("{place}[{index}]")));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Unpacks a state. Its paths, and the names made from the project's, are moved to this world's.
fn unpack(format: u32) -> (World, Value) {
    let world = World::without_commit();
    tar(&world, "-xzpf", &archive(format), &["--no-same-owner"]);
    let (old, new) = (read(&world.root.join("root")), world.root.to_str().unwrap());
    let journal = rusqlite::Connection::open(world.root.join("foredeck/state/journal.sqlite")).unwrap();
    journal
        .execute("UPDATE runs SET project = replace(project, ?1, ?2), folded = replace(folded, ?1, ?2)", [&old, new])
        .unwrap();
    journal.execute("UPDATE events SET event = replace(event, ?1, ?2)", [&old, new]).unwrap();
    let hash = |root: &str| blake3::hash(Path::new(root).join("shop").as_os_str().as_bytes()).to_hex()[..16].to_owned();
    for name in ["state/stores/#", "projects/shop-#.toml", "projects/shop-#"] {
        let [from, to] = [&old, new].map(|root| world.root.join("foredeck").join(name.replace('#', &hash(root))));
        fs::rename(from, to).unwrap();
    }
    let expected = serde_json::from_str(&read(&world.root.join("contents.json")).replace(&old, new)).unwrap();
    (world, expected)
}

#[test]
fn a_state_of_format_1_opens_whole_and_its_runs_go_on() {
    let (world, expected) = unpack(1);
    assert_holds(&contents(&world), &expected, "state");
    assert_contains(world.ok(&["skills"]), "projects/shop-");
    assert_eq!(world.json(&["explain", "make lint"])["verdict"], "allow");

    world.ok(&["accept", "landed", "--undo"]);
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ngamma\n");
    world.ok(&["rollback", "undone", "--to", "2"]);
    assert_eq!(read(&world.workspace("undone").join("a.txt")), "two\n");
    world.agent("plan", json!([[{"edit": "planned.txt", "text": "x"}]]));
    world.ok(&["approve", &world.request_id("plan")]);
    world.settles("plan", "ready");
    let server = Server::for_world(&world, "openai", "");
    world.ok(&["say", "own", "Go on"]);
    world.settles("own", "ready");
    assert_contains(server.last_request(), "remembered-text");
}

#[test]
fn a_state_from_a_newer_version_is_refused_and_left_untouched() {
    let (world, _) = unpack(1);
    let state = world.root.join("foredeck/state");
    rusqlite::Connection::open(state.join("journal.sqlite")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let stored = || {
        all_files(&state)
            .into_iter()
            .filter(|(path, _)| !path.to_str().unwrap().starts_with("supervisor."))
            .collect::<Vec<_>>()
    };
    let before = stored();
    assert_contains(world.fails(1, &["list"]), "has format 99");
    assert!(stored() == before);
    assert_contains(world.shell("! foredeck doctor"), "has format 99");
}

#[test]
fn doctor_finds_damage_in_the_middle_of_the_journal() {
    let (world, _) = unpack(1);
    world.ok(&["doctor"]);
    let journal = world.root.join("foredeck/state/journal.sqlite");
    rusqlite::Connection::open(&journal).unwrap().pragma_update(None, "journal_mode", "DELETE").unwrap();
    let mut bytes = fs::read(&journal).unwrap();
    let last_page = bytes.len() - 4096;
    bytes[last_page..].fill(0);
    write(&journal, bytes);
    assert_contains(world.shell("! foredeck doctor"), "to start afresh");
}

#[test]
#[ignore = "writes the archive for a new format"]
fn store_the_present_format() {
    let world = World::new();
    world.project_settings("setup = 'mkdir -p build'\n[rules]\nallow = ['make lint']");
    let edit = |path: &str, text: &str| json!({"edit": path, "text": text});
    world.start(
        "landed",
        json!([[edit("notes.txt", "ALPHA\nbeta\ngamma\n"), {"say": "Done"}]]),
        &["--check", "grep -q ALPHA notes.txt"],
    );
    world.settles("landed", "ready");
    world.ok(&["accept", "landed"]);
    world.ok(&["workflow", "landed", "--approve"]);
    let moves = json!([edit("a.txt", "two\n"), {"question": "Which?", "options": ["Red"]}, {"run": "git push"}, edit("a.txt", "three\n")]);
    world.start("undone", json!([moves]), &[]);
    world.ok(&["answer", &world.request_id("undone"), "Red"]);
    world.ok(&["deny", &world.request_id("undone")]);
    world.settles("undone", "ready");
    world.ok(&["rollback", "undone", "--to", "0"]);
    world.start("plan", json!([[{"say": "1. Write planned.txt"}]]), &["--plan"]);
    world.settles("plan", "waiting");
    world.start(
        "counted",
        json!([[{"tool": "submit", "arguments": {"items": ["notes.txt", "absent"]}}]]),
        &["--count", "1", "--verify", "test -f $FOREDECK_ITEM"],
    );
    world.settles("counted", "ready");
    world.ok(&["discard", "counted"]);
    Server::for_world(&world, "openai", "")
        .script([call("create", json!({"path": "own.txt", "text": "remembered-text"}))]);
    world.ok(&["run", "Write", "--agent", "builtin", "--name", "own", "--wait"]);
    world.shell("foredeck export undone --format atif > ../undone.json && foredeck import ../undone.json --name read");
    world.ok(&["shutdown"]);
    write(&world.root.join("contents.json"), contents(&world).to_string());
    write(&world.root.join("root"), world.root.to_str().unwrap());
    world.ok(&["shutdown"]);
    let journal = rusqlite::Connection::open(world.root.join("foredeck/state/journal.sqlite")).unwrap();
    let format = journal.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    drop(journal);
    assert!(!archive(format).exists(), "format {format} is stored already");
    tar(
        &world,
        "-czf",
        &archive(format),
        &[
            "--numeric-owner",
            "--exclude=supervisor.*",
            "--exclude=*.sample",
            "root",
            "contents.json",
            "shop",
            "foredeck/state",
            "foredeck/projects",
        ],
    );
}
