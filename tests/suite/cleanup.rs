//! Discard and gc never remove unaccepted work, or anything that is not ours.

use std::process::Stdio;

use serde_json::json;

use crate::checkpoints::{add_submodule, commands};
use crate::support::fault::crash_at;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, files, read, write};

#[test]
fn discard_refuses_to_lose_commits_branches_and_stashes() {
    let world = World::new();
    world.shell("git branch users-own $(git commit-tree -m aside HEAD^{tree}); git tag -am own v0 users-own");
    for (name, work, named) in [
        ("commit", "echo x > notes.txt; git commit -qam work", "notes.txt"),
        ("branch", "git checkout -qb side; echo x > notes.txt; git commit -qam work; git checkout -q main", "`side`"),
        ("tag", "echo x > notes.txt; git commit -qam work; git tag -am v1 v1; git reset -q --hard HEAD^", "`v1`"),
        ("stash", "echo x > notes.txt; git stash -q", "`stash@{0}`"),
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
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    crate::support::eventually("the job", || workspace.join("build/3000").exists().then_some(()));
    let output = world.command(&["discard", "a"]).output().unwrap();
    job.kill().and_then(|()| job.wait()).unwrap();
    // Whichever wins the race, the report must be true.
    assert_eq!(output.status.success(), !workspace.ancestors().nth(2).unwrap().exists());
    assert_eq!(output.status.success(), world.show("a")["state"] == "discarded");
    assert!(output.status.success() || String::from_utf8_lossy(&output.stderr).contains("Stop whatever still uses"));
}

#[test]
fn a_workspace_that_was_half_removed_is_not_taken_for_deletions() {
    let world = World::new();
    world.finish("a", commands(&["echo work > new.txt"]));
    let (workspace, mut expected) = (world.workspace("a"), files(&world.project));
    // So many that the supervisor can be killed among them.
    (0..20_000).for_each(|number| write(&workspace.join(format!("build/{}/{number}", number / 100)), ""));
    let mut discard = world.command(&["discard", "a", "--force"]).stderr(Stdio::null()).spawn().unwrap();
    while workspace.exists() && discard.try_wait().unwrap().is_none() {}
    world.kill_supervisor();
    discard.wait().unwrap();
    if world.show("a")["state"] == "discarded" {
        return eprintln!("the removal won the race");
    }
    // Killed before the removal was recorded, the workspace is as if the user had deleted it.
    if String::from_utf8_lossy(&world.command(&["land"]).output().unwrap().stdout).contains("is gone") {
        world.ok(&["resume", "a"]);
        world.settles("a", "ready");
        world.ok(&["land"]);
    }
    expected.extend(files(&world.project).into_iter().filter(|(path, _)| path.ends_with("new.txt")));
    assert_eq!((read(&world.project.join("new.txt")), files(&world.project)), ("work\n".to_owned(), expected));
}

#[test]
fn what_lies_beside_a_workspace_is_left_and_named() {
    let world = World::new();
    for (name, command) in [("dropped", &["discard", "dropped", "--force"][..]), ("freed", &["gc"])] {
        world.finish(name, commands(&["mkdir ../feature ../../mine; echo work | tee ../feature/a ../../mine/b"]));
        let workspace = world.workspace(name);
        world.ok(command);
        assert!(!workspace.exists());
        for path in [workspace.with_file_name("feature/a"), workspace.parent().unwrap().with_file_name("mine/b")] {
            assert_eq!(read(&path), "work\n");
            assert_contains(world.ok(&["log", name]), path.parent().unwrap().to_str().unwrap());
        }
    }
    world.finish("tidy", commands(&["true"]));
    world.ok(&["discard", "tidy"]);
    assert!(!world.workspace("tidy").ancestors().nth(2).unwrap().exists());
}

#[test]
fn following_the_remedy_keeps_every_branch_and_stash_also_of_a_submodule() {
    let world = World::new();
    add_submodule(&world);
    let side = "git checkout -qb side; echo side > notes.txt; git commit -qam work; git checkout -q main";
    let stashes = "for text in older newer; do echo $text > notes.txt; git stash -q; done";
    let nested = "cd vendor; echo nested > lib.txt; git -c user.name=T -c user.email=t@t stash -q";
    world.finish("a", commands(&[side, stashes, nested]));
    for _ in 0..4 {
        assert_contains(world.ok(&["gc"]), "kept: not accepted: commits in");
        world.shell(world.fails(1, &["discard", "a"]).split('`').find(|part| part.starts_with("git -C")).unwrap());
    }
    world.ok(&["discard", "a"]);
    let kept =
        "for name in side stash-0 stash-1; do git show a-$name:notes.txt; done; git -C vendor show a-stash-0:lib.txt";
    assert_eq!(world.shell(kept), "side\nnewer\nolder\nnested\n");
}

#[test]
fn what_is_written_where_a_freed_workspace_was_is_kept() {
    let world = World::new();
    world.finish("a", commands(&["echo work > new.txt"]));
    world.shell("foredeck accept a; foredeck gc");
    write(&world.workspace("a").join("late.txt"), "mine");
    world.shell("foredeck gc; foredeck accept a --undo");
    let log = world.ok(&["log", "a"]);
    let place = log.split_once("freed workspace to ").unwrap().1.lines().next().unwrap();
    assert_eq!(read(&std::path::Path::new(place).join("late.txt")), "mine");
    assert_eq!(read(&world.workspace("a").join("new.txt")), "work\n");
}

#[test]
fn the_runs_of_a_moved_project_are_pointed_out_and_work_once_it_is_back() {
    let world = World::new();
    world.start("left", json!([[{"edit": "a.txt", "text": "kept"}]]), &[]);
    world.settles("left", "ready");
    let script = "mv shop moved; cd moved; foredeck list 2>&1; ! foredeck accept left 2>&1; cd ..; mv moved shop";
    let said = world.shell_in(&world.root, script);
    assert_eq!(said.matches("left has unaccepted changes for").count(), 2, "{said}");
    assert!(!world.fails(1, &["show", "absent"]).contains("is gone"));
    world.ok(&["accept", "left"]);
    assert_eq!(read(&world.project.join("a.txt")), "kept");
}

#[test]
fn a_crash_while_a_workspace_is_freed_leaves_nothing_behind_and_loses_nothing() {
    for point in ["moved-out", "freed"] {
        let world = World::new();
        for run in ["dropped", "kept"] {
            world.finish(run, commands(&["echo work > new.txt"]));
        }
        world.ok(&["accept", "kept"]);
        for (run, command) in [("dropped", &["discard", "dropped", "--force"][..]), ("kept", &["gc"])] {
            let folder = world.workspace(run).ancestors().nth(2).unwrap().to_owned();
            crash_at(&world, point, command);
            world.ok(command);
            assert!(!folder.exists(), "{point}, {run}: {}", world.ok(&["log", run]));
        }
        world.ok(&["accept", "kept", "--undo"]);
        assert_eq!(read(&world.workspace("kept").join("new.txt")), "work\n");
    }
}
