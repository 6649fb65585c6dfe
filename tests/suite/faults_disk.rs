//! A disk that is really full: a small one, mounted where only the test can see it.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::{World, assert_contains, eventually, files, read};

const INSIDE: &str = "FOREDECK_TEST_MAY_MOUNT";

/// Runs the calling test again in a mount namespace of its own. True only there.
fn may_mount() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let scratch = tempfile::tempdir().unwrap();
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]).env(INSIDE, "1").env("TMPDIR", scratch.path());
        command
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: this machine allows no private mounts");
        return false;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let output = unshare().arg(std::env::current_exe().unwrap()).args(["--exact", &test]).output().unwrap();
    assert_contains(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "ok. 1 passed");
    false
}

fn mount_small_disk(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m,mode=700", "small"]).arg(folder).status();
    assert!(mounted.unwrap().success());
}

/// Leaves `room` bytes free.
fn fill(filler: &Path, room: u64) {
    let mut file = File::create(filler).unwrap();
    let mut zeros = std::io::Read::take(std::io::repeat(0), 17 << 20);
    assert_eq!(std::io::copy(&mut zeros, &mut file).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    file.set_len(file.metadata().unwrap().len() - room).unwrap();
}

#[test]
fn with_the_state_on_a_full_disk_nothing_is_acknowledged_and_all_goes_on_once_there_is_room() {
    if !may_mount() {
        return;
    }
    let world = World::new();
    let filler = world.root.join("foredeck/state/filler");
    mount_small_disk(filler.parent().unwrap());
    world.finish("done", json!([{"edit": "done.txt", "text": "done\n"}]));
    let (ran, edit) = (world.gate("ran"), json!({"edit": "notes.txt", "text": "later\n"}));
    world.start("asking", json!([[{"run": format!("touch {}", ran.display())}], [edit]]), &[]);
    let (request, checkout) = (world.request_id("asking"), files(&world.project));
    fill(&filler, 0);

    for arguments in [&["approve", &request][..], &["accept", "done"], &["run", "More", "--agent", "done"]] {
        let error = world.fails(1, arguments);
        assert!(error.contains("space") && !error.contains("internally"), "{arguments:?}: {error}");
    }
    assert_eq!(files(&world.project), checkout);
    assert_contains(world.ok(&["list"]), "asking");
    world.kill_supervisor();
    let listed = world.command(&["list"]).output().unwrap();
    assert!(listed.status.success() || String::from_utf8_lossy(&listed.stderr).contains("space"), "{listed:?}");

    fs::remove_file(&filler).unwrap();
    eventually("the run to stop", || (world.show("asking")["state"] != "waiting").then_some(()));
    world.ok(&["resume", "asking"]);
    world.settles("asking", "ready");
    assert!(!ran.exists(), "an approval that was refused took effect");
    ["done", "asking"].iter().for_each(|run| drop(world.ok(&["accept", run])));
    assert_eq!(["done.txt", "notes.txt"].map(|name| read(&world.project.join(name))), ["done\n", "later\n"]);
}

#[test]
fn a_checkpoint_that_does_not_fit_pauses_only_its_run() {
    if !may_mount() {
        return;
    }
    let world = World::new();
    let filler = world.root.join("foredeck/state/stores/filler");
    mount_small_disk(filler.parent().unwrap());
    fill(&filler, 1 << 20);
    let moves = json!([{"run": "head -c 2000000 /dev/urandom > large.bin"}, {"edit": "next.txt", "text": ""}]);
    world.start("large", json!([moves]), &["--approve", "all"]);
    world.settles("large", "paused");
    assert_contains(world.show("large")["error"]["remedy"].as_str().unwrap(), "Free some disk space");
    assert!(world.log("large")[0]["checkpoint"].is_null() && !world.workspace("large").join("next.txt").exists());
    world.finish("small", json!([{"edit": "notes.txt", "text": "small\n"}]));

    fs::remove_file(&filler).unwrap();
    let written = files(&world.workspace("large"));
    world.ok(&["resume", "large"]);
    world.settles("large", "ready");
    ["0", "1"].iter().for_each(|step| drop(world.ok(&["rollback", "large", "--to", step])));
    assert!(files(&world.workspace("large")) == written);
}

#[test]
fn an_accept_that_does_not_fit_leaves_the_checkout_as_it_was() {
    if !may_mount() {
        return;
    }
    let mut world = World::new();
    let disk = world.root.join("disk");
    mount_small_disk(&disk);
    world.shell("cp -a . ../disk/shop");
    world.project = disk.join("shop");
    world.finish("a", json!([{"run": "echo new > notes.txt; rm src/tax.py; head -c 2000000 /dev/urandom > z.bin"}]));
    let before = files(&world.project);
    // Files are written side by side, so which of them gets the last free block varies.
    for room in [0, 1 << 20].repeat(4) {
        fill(&disk.join("filler"), room);
        assert_contains(world.fails(1, &["accept", "a"]), "Free some disk space");
        assert!(files(&world.project) == before, "{:?}", files(&world.project).keys());
    }
    fs::remove_file(disk.join("filler")).unwrap();
    world.ok(&["accept", "a"]);
    assert!(files(&world.project) == files(&world.workspace("a")));
}

#[test]
fn an_accept_that_the_journal_cannot_hold_is_taken_back() {
    if !may_mount() {
        return;
    }
    let world = World::new();
    let state = world.root.join("foredeck/state");
    [state.clone(), state.join("stores"), state.join("runs")].iter().for_each(|folder| mount_small_disk(folder));
    world.finish("a", json!([{"edit": "notes.txt", "text": "new\n"}]));
    fill(&state.join("filler"), 0);
    assert_contains(world.fails(1, &["accept", "a"]), "space");
    world.kill_supervisor();
    fs::remove_file(state.join("filler")).unwrap();
    assert_eq!(world.show("a")["state"], "ready");
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ngamma\n");
}
