//! Workspaces that are set up in advance, and queued runs that have none yet.

use std::path::PathBuf;

use serde_json::json;

use crate::checkpoints::add_submodule;
use crate::support::fault::crash_at;
use crate::support::{World, assert_contains, eventually, files, is_alive, read, write};

/// Slow while nothing is installed. Like make, it builds only from a source that is newer than the build.
const SET_UP: &str = "ls node_modules/left-pad 2> /dev/null || { sleep 3; mkdir node_modules; pwd > node_modules/left-pad; }; \
    mkdir -p build; [ build/out -nt notes.txt ] || cp notes.txt build/out; cp src/* build; echo churn >> src/tax.py; touch made";

fn project(extra: &str) -> World {
    let world = World::new();
    write(&world.project.join(".gitignore"), "build/\n.env\n");
    write(&world.project.join(".env"), "KEY=1\n");
    world.project_settings(&format!("copy = '.env'\nsetup = {}\n{extra}", json!(SET_UP)));
    world
}

fn spare(world: &World) -> String {
    world.json(&["gc", "--dry-run"])["spare"]["name"].as_str().unwrap_or_default().to_owned()
}

fn await_spare(world: &World) {
    eventually("a spare", || (spare(world) == "(spare workspace)").then_some(()));
}

fn with_spare() -> World {
    let world = project("");
    world.finish("first", json!([{"run": "echo mine | tee leak build/leak node_modules/leak"}]));
    await_spare(&world);
    world
}

fn opening(world: &World, run: &str) -> Vec<String> {
    let own = world.log(run).into_iter().filter(|step| step["author"] == "setup");
    own.map(|step| step["summary"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_later_run_needs_no_set_up_and_gets_nothing_of_an_earlier_agents() {
    let world = with_spare();
    assert_contains(world.ok(&["log", "first"]), "Began setting up a spare workspace");
    world.ok(&["shutdown"]);
    world.finish("second", json!([{"edit": "notes.txt", "text": "new\n"}]));
    let workspace = world.workspace("second");
    assert_eq!(opening(&world, "second"), ["Took a workspace that was set up in advance"]);
    assert_eq!(read(&workspace.join("node_modules/left-pad")).trim(), workspace.to_str().unwrap());
    assert_eq!(world.shell_in(&workspace, "find . -name leak; cat .env; ls made"), "KEY=1\nmade\n");
    assert_eq!(world.show("second")["left_out"], json!([]));
    assert_contains(world.shell_in(&workspace, "foredeck list"), "second");

    let mut expected = files(&world.project);
    world.ok(&["accept", "second"]);
    let accepted = files(&world.project);
    expected.retain(|path, _| !path.ends_with("notes.txt"));
    assert!(accepted.len() == expected.len() + 1 && expected.iter().all(|(path, file)| accepted[path] == *file));
    await_spare(&world);
    assert_contains(world.ok(&["gc"]), "(spare workspace)");
    assert!(!workspace.exists() && spare(&world).is_empty());
    world.ok(&["rollback", "second", "--to", "0"]);
    assert_eq!(read(&workspace.join("notes.txt")), "alpha\nbeta\ngamma\n");
}

#[test]
fn no_build_of_the_spares_outlives_a_change_even_to_a_source_with_an_old_time() {
    let world = with_spare();
    world.shell("echo new > notes.md; rm src/tax.py; touch src/vat.py; touch -t 200001010000 notes.md src/vat.py");
    world.finish("code", json!([]));
    assert_eq!(
        opening(&world, "code")[..2],
        ["Took the dependencies that were installed in advance", "Set up the workspace"]
    );
    let build = world.workspace("code").join("build");
    assert!(build.join("vat.py").exists() && !build.join("tax.py").exists());
    assert_eq!(world.ok(&["diff", "code"]), "");

    // An installer could read a file of this kind.
    await_spare(&world);
    world.shell("echo new > notes.txt; touch -t 200001010000 notes.txt");
    world.finish("other", json!([]));
    assert_eq!(opening(&world, "other")[0], "Set up the workspace");
    assert_eq!(read(&world.workspace("other").join("build/out")), "new\n");
}

#[test]
fn a_spare_is_taken_whole_only_if_the_set_up_could_not_tell_the_difference() {
    let changes = [
        "echo KEY=2 > .env;",
        "git commit -q --allow-empty -m more;",
        "NODE_ENV=production",
        "PATH=$PATH:/sbin/..:/etc",
    ];
    std::thread::scope(|scope| {
        for change in changes {
            scope.spawn(move || {
                let world = with_spare();
                world.shell(&format!("{change} foredeck run Work --agent first --name later --approve all --wait"));
                assert!(opening(&world, "later").contains(&"Set up the workspace".to_owned()), "{change}");
            });
        }
    });
}

#[test]
fn no_spare_is_made_when_it_is_turned_off_or_the_set_up_belongs_to_one_run() {
    let cases = [
        ("spare_workspace = false", "", ""),
        ("", "spare_workspace = false", ""),
        ("", "teardown = 'true'", ""),
        ("", "", "createdb shop_$FOREDECK_RUN"),
    ];
    std::thread::scope(|scope| {
        for (own, of_project, script) in cases {
            scope.spawn(move || {
                let world = project(of_project);
                world.configure(own);
                write(&world.project.join("scripts/prepare"), script);
                world.finish("run", json!([]));
                assert_eq!(spare(&world), "", "{own}{of_project}{script}");
            });
        }
    });
}

#[test]
fn gc_and_shutdown_stop_a_spares_set_up_and_leave_nothing_of_it() {
    let world = World::new();
    let pids = world.gate("pids").display().to_string();
    // Only a spare's folder has so long a number.
    world.project_settings(&format!(
        "setup = 'sleep 3; case $PWD in */runs/[0-9][0-9][0-9]*) nice > {pids}.nice; echo $$ > {pids}; exec sleep 600;; esac'"
    ));
    for command in ["gc", "shutdown"] {
        world.finish(command, json!([]));
        let pid =
            eventually("the spare's set-up", || std::fs::read_to_string(&pids).ok().filter(|pid| pid.ends_with('\n')));
        assert_eq!(spare(&world), "(spare workspace, being set up)");
        assert_eq!(read(format!("{pids}.nice").as_ref()), "19\n");
        world.ok(&[command]);
        eventually("its end", || {
            (!is_alive(pid.trim()) && world.shell("ls $FOREDECK_HOME/state/spares").is_empty()).then_some(())
        });
        assert_eq!(world.shell("find $FOREDECK_HOME/state/runs -maxdepth 1 -name '??????????*'"), "");
        std::fs::remove_file(&pids).unwrap();
    }
}

#[test]
fn a_crash_while_a_spare_is_taken_leaves_a_run_that_sets_itself_up() {
    let world = with_spare();
    crash_at(&world, "created", &["run", "Work", "--agent", "first", "--name", "later", "--approve", "all"]);
    world.ok(&["resume", "later"]);
    world.settles("later", "ready");
    assert_eq!(opening(&world, "later")[0], "Set up the workspace");
    assert_eq!(world.ok(&["diff", "later"]), "");
}

#[test]
fn a_spare_serves_only_runs_that_are_contained_as_it_was() {
    let world = project("");
    let logs = ["a.log", "a.turn", "b.log", "b.turn"].map(|name| world.root.join(name));
    logs.iter().for_each(|path| write(path, ""));
    world.configure(&format!("[sandbox]\nwritable = {}", json!(logs)));
    for (run, mode, expected) in [("a", "auto", "Set up"), ("b", "auto", "Took a workspace"), ("c", "all", "Set up")] {
        world.start(run, json!([[{"run": "cat build/out && git commit -qm x --allow-empty"}]]), &["--approve", mode]);
        world.settles(run, "ready");
        assert!(opening(&world, run)[0].starts_with(expected), "{}", world.ok(&["log", run]));
        assert!(world.log(run).iter().all(|step| step["status"] == "ok"), "{}", world.ok(&["log", run]));
        await_spare(&world);
    }
}

/// Has every further run queue until the gate opens.
fn fill_the_only_slot(world: &World) {
    world.configure("max_running = 1");
    let wait = format!("until [ -e {} ]; do sleep 0.02; done", world.gate("slot").display());
    world.start("busy", json!([[{"run": wait}]]), &["--approve", "all"]);
}

#[test]
fn a_queued_run_has_no_workspace_and_starts_from_the_checkout_as_it_was() {
    let world = World::new();
    add_submodule(&world);
    world.configure("[checkpoints]\nuntracked_bytes = 100");
    write(&world.project.join(".gitignore"), ".env*\n");
    write(&world.project.join(".worktreeinclude"), ".env*\n");
    world.shell("echo old > .env; ln -s notes.txt .env.link; seq 100 > large; echo staged > notes.txt; git add notes.txt; echo more >> notes.txt");
    fill_the_only_slot(&world);
    let describe = |top: PathBuf| {
        (files(&top), world.shell_in(&top, "git status --short --branch; git log --oneline; git submodule status"))
    };
    let asked = describe(world.workspace("busy"));
    world.start("queued", json!([]), &[]);
    world.start("pinned", json!([]), &["--from", "HEAD"]);
    let commit = world.shell("git rev-parse HEAD");
    assert!(world.show("queued")["state"] == "queued" && !world.workspace("queued").exists());
    assert_eq!(world.ok(&["diff", "queued"]), "");

    world.shell("echo new > .env; seq 200 > large; rm -r src; git add -A; git commit -qm later; git switch -qc other; foredeck gc");
    world.kill_supervisor();
    world.open_gate("slot");
    world.ok(&["resume", "--all"]);
    ["queued", "pinned"].iter().for_each(|run| world.settles(run, "ready"));
    assert!(describe(world.workspace("queued")) == asked);
    assert_eq!(world.shell_in(&world.workspace("pinned"), "git rev-parse HEAD"), commit);
    assert_eq!(world.shell("find $FOREDECK_HOME/state/runs -maxdepth 2 -name 'snapshot*'"), "");
}

#[test]
fn a_queued_run_can_be_forked_synced_and_discarded() {
    let world = World::new();
    fill_the_only_slot(&world);
    ["forked", "synced", "discarded"].iter().for_each(|run| world.start(run, json!([]), &[]));
    write(&world.project.join("notes.txt"), "later\n");
    world.ok(&["fork", "forked", "--name", "fork"]);
    world.shell("foredeck pause synced && foredeck sync synced");
    assert_eq!(
        ["fork", "synced"].map(|run| read(&world.workspace(run).join("notes.txt"))),
        ["alpha\nbeta\ngamma\n", "later\n"]
    );
    let folder = world.workspace("discarded").ancestors().nth(2).unwrap().to_owned();
    world.ok(&["discard", "discarded"]);
    assert!(!folder.exists());
}

#[test]
#[ignore = "needs TMPDIR on a file system that can clone; tests/cloning.sh makes one"]
fn on_a_disk_that_can_clone_workspaces_share_blocks_and_not_changes() {
    let world = World::new();
    world.shell("head -c 8000000 /dev/urandom > asset; git add -A; git commit -qm asset");
    world.project_settings("setup = 'sleep 3; mkdir build; head -c 7000000 asset > build/same; pwd > build/own'");
    let free = || {
        rustix::fs::sync();
        let disk = rustix::fs::statvfs(&world.root).unwrap();
        disk.f_bfree * disk.f_frsize
    };
    world.finish("first", json!([{"run": "echo more >> asset"}]));
    await_spare(&world);
    let before = free();
    world.finish("second", json!([]));
    await_spare(&world);
    // The file system frees the blocks of a replaced file in its own time.
    eventually("a run that takes under 1.5 MB", || (before.saturating_sub(free()) < 1_500_000).then_some(()));

    world.shell_in(
        &world.workspace("second"),
        "echo mine | dd conv=notrunc of=build/same; echo mine | dd conv=notrunc of=asset",
    );
    world.finish("third", json!([]));
    let checks = format!(
        "cmp asset {}/asset; head -c 7000000 asset | cmp - build/same; pwd | cmp - build/own",
        world.project.display()
    );
    world.shell_in(&world.workspace("third"), &format!("set -e; {checks}"));
    assert_eq!(world.shell("git status --short -uno"), "");
}
