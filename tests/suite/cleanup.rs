//! Discard and gc never remove unaccepted work, or anything that is not ours.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, read, write};

#[test]
fn discard_refuses_to_lose_commits_branches_and_stashes() {
    let world = World::new();
    world.shell("git branch users-own $(git commit-tree -m aside HEAD^{tree})");
    for (name, work, named) in [
        ("commit", "echo x > notes.txt; git commit -qam work", "notes.txt"),
        ("branch", "git checkout -qb side; echo x > notes.txt; git commit -qam work; git checkout -q main", "`side`"),
        ("stash", "echo x > notes.txt; git stash -q", "`stash`"),
    ] {
        world.finish(name, commands(&[work]));
        assert_contains(world.fails(1, &["discard", name]), named);
        let workspace = world.workspace(name);
        assert!(workspace.exists());
        assert_eq!(world.json(&["discard", name, "--force"])["state"], "discarded");
        assert!(!workspace.exists());
    }
    world.finish("idle", json!([{"say": "Nothing to do."}]));
    world.ok(&["discard", "idle"]);
    assert_contains(world.fails(1, &["say", "idle", "hello"]), "was discarded");
}

#[test]
fn work_that_reached_the_checkout_another_way_is_not_pending() {
    let world = World::new();
    world.finish("a", commands(&["echo done > notes.txt; git commit -qam 'their message'"]));
    world.shell("foredeck diff a | git apply; git commit -qam 'squashed under another message'");
    world.ok(&["discard", "a"]);
}

#[test]
fn gc_shows_disk_use_and_frees_only_what_is_finished() {
    let world = World::new();
    let build = "mkdir build; head -c 3000000 /dev/urandom > build/out; head -c 500000 /dev/urandom > made.bin";
    for name in ["landed", "pending", "dropped"] {
        world.finish(name, commands(&[&build.replace("made", name)]));
    }
    world.start("busy", json!([[{"await": world.gate("never")}]]), &[]);
    world.ok(&["accept", "landed"]);
    world.ok(&["discard", "dropped", "--force"]);
    let neighbour = world.root.join("foredeck/state/runs/my-own-worktree/work.txt");
    write(&neighbour, "mine");
    let _second_dashboard = [Terminal::open(&world, &[]), Terminal::open(&world, &[])];

    let preview = world.json(&["gc", "--dry-run"]);
    assert!(preview["runs"][0]["bytes"].as_u64().unwrap() > 3_000_000 && world.workspace("landed").exists());
    let freed = world.json(&["gc"])["store_freed"].as_u64().unwrap();
    assert!((500_000..1_000_000).contains(&freed), "{freed}");
    assert_eq!(["landed", "pending", "busy"].map(|run| world.workspace(run).exists()), [false, true, true]);
    assert_eq!(read(&neighbour), "mine");

    // What was kept is whole, and a freed workspace comes back when it is needed.
    world.ok(&["rollback", "pending", "--to", "0"]);
    world.ok(&["rollback", "pending", "--to", "1"]);
    world.ok(&["accept", "landed", "--undo"]);
    assert_eq!([&world.project, &world.workspace("landed")].map(|top| top.join("landed.bin").exists()), [false, true]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_removal_that_fails_is_reported_and_not_forced() {
    let world = World::new();
    world.finish("a", json!([{"say": "Done."}]));
    // A job of the user's own, which keeps refilling a folder while it is being removed.
    let script = "import itertools, os\nos.mkdir('build')\nos.chdir('build')\nfor n in itertools.islice(itertools.count(), 3_000_000): open(str(n), 'w').close()";
    let workspace = world.workspace("a");
    let mut job = std::process::Command::new(world.root.join("bin/python3"))
        .args(["-c", script])
        .current_dir(&workspace)
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    crate::support::eventually("the job", || workspace.join("build/3000").exists().then_some(()));
    let output = world.command(&["discard", "a"]).output().unwrap();
    job.kill().and_then(|()| job.wait()).unwrap();
    // Whichever wins the race, the report must be true.
    assert_eq!(output.status.success(), !workspace.exists());
    assert_eq!(output.status.success(), world.show("a")["state"] == "discarded");
    assert!(output.status.success() || String::from_utf8_lossy(&output.stderr).contains("Stop whatever still uses"));
}
