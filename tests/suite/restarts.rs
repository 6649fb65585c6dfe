//! What a new supervisor takes over from the last one's scans, and what it must not believe.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use crate::support::{World, files, read, write};

const FILES: usize = 40;
const FILE_BYTES: usize = 250_000;

fn text(number: usize) -> String {
    format!("{number:09}\n").repeat(FILE_BYTES / 10)
}

/// A finished run whose workspace has a record of all its files.
fn recorded_world() -> World {
    let world = World::new();
    (0..FILES).for_each(|number| write(&world.project.join(format!("data/{number}")), text(number)));
    world.finish("a", json!([{"edit": "notes.txt", "text": "new\n"}]));
    // Files of the last 50 ms are not recorded.
    std::thread::sleep(Duration::from_millis(100));
    world.ok(&["shutdown"]);
    world.ok(&["diff", "a"]);
    world.ok(&["list"]);
    world.kill_supervisor();
    world
}

fn store(world: &World) -> PathBuf {
    fs::read_dir(world.root.join("foredeck/state/stores")).unwrap().next().unwrap().unwrap().path()
}

fn damage_saved_copy(world: &World, content: &str) {
    let id = blake3::hash(content.as_bytes()).to_string();
    let object = store(world).join(&id[..2]).join(&id[2..]);
    write(&object, vec![0; fs::read(&object).unwrap().len()]);
}

#[cfg(target_os = "linux")]
#[test]
fn unchanged_files_are_not_read_again_unless_their_record_is_damaged() {
    let world = recorded_world();
    let bytes_read_by = |command: &[&str]| {
        world.ok(command);
        let counts = read(format!("/proc/{}/io", world.supervisor_pid()).as_ref());
        world.ok(&["shutdown"]);
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let run = world.workspace("a").ancestors().nth(2).unwrap().to_owned();
    for (command, folder) in [(&["list"][..], store(&world)), (&["rollback", "a", "--to", "0"], run)] {
        assert!(bytes_read_by(command) < FILES * FILE_BYTES / 4, "{command:?}");
        let mut record = fs::read(folder.join("stamps")).unwrap();
        record[200] ^= 1;
        write(&folder.join("stamps"), record);
        assert!(bytes_read_by(command) > FILES * FILE_BYTES, "{command:?}");
        assert!(bytes_read_by(command) < FILES * FILE_BYTES / 4, "{command:?}");
    }
    assert!(files(&world.workspace("a")) == files(&world.project));
}

#[test]
fn a_hidden_edit_and_a_damaged_copy_are_found_after_a_restart() {
    let world = recorded_world();
    let edited = world.workspace("a").join("data/1");
    world.kill_supervisor();
    let modified = edited.metadata().unwrap().modified().unwrap();
    write(&edited, text(99));
    fs::File::open(&edited).unwrap().set_modified(modified).unwrap();
    damage_saved_copy(&world, &text(2));
    world.agent("b", json!([]));
    world.ok(&["fork", "a", "--name", "b", "--agent", "b"]);
    world.settles("b", "ready");
    assert!(read(&world.workspace("b").join("data/1")) == text(99));
    assert!(files(&world.workspace("b")) == files(&world.workspace("a")));
}

#[test]
fn a_file_whose_saved_copy_is_damaged_is_saved_again_before_it_is_overwritten() {
    let world = World::new();
    let original = read(&world.project.join("src/tax.py"));
    world.finish("a", json!([{"edit": "src/tax.py", "text": "only here\n"}]));
    damage_saved_copy(&world, "only here\n");
    for step in ["0", "1"] {
        world.ok(&["rollback", "a", "--to", step]);
    }
    damage_saved_copy(&world, &original);
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("src/tax.py")), "only here\n");
    world.ok(&["accept", "a", "--undo"]);
    assert_eq!(read(&world.project.join("src/tax.py")), original);
}
