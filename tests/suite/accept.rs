//! Changes on their way into the user's checkout and repository, and back.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::{World, all_files, assert_contains, eventually, files, read, write};

fn numbered(changes: &[(usize, &str)]) -> String {
    (1..=30)
        .map(|line| {
            changes.iter().find(|(at, _)| *at == line).map_or(format!("{line}\n"), |(_, text)| format!("{text}\n"))
        })
        .collect()
}

/// A project with `long.txt`, and a ready run that changed its line 3.
fn world_with_edit(later_turns: &[serde_json::Value]) -> World {
    let world = World::new();
    write(&world.project.join("long.txt"), numbered(&[]));
    world.shell("git add -A; git commit -qm long");
    let first =
        json!([{"edit": "long.txt", "text": numbered(&[(3, "agent")])}, {"edit": "new/file.txt", "text": "new\n"}]);
    world.start("a", [&[first], later_turns].concat().into(), &["--approve", "all"]);
    world.settles("a", "ready");
    world
}

#[test]
fn accept_merges_into_the_users_newer_edits_and_undo_keeps_them() {
    let world = world_with_edit(&[]);
    let long = world.project.join("long.txt");
    write(&long, numbered(&[(15, "before")]));
    let index = std::fs::read(world.project.join(".git/index")).unwrap();
    world.ok(&["accept", "a"]);
    assert_eq!(
        (read(&long), &world.show("a")["state"]),
        (numbered(&[(3, "agent"), (15, "before")]), &json!("accepted"))
    );
    assert_eq!(world.ok(&["diff", "a"]), "");

    write(&long, numbered(&[(3, "agent"), (15, "before"), (28, "after")]));
    world.ok(&["accept", "a", "--undo"]);
    assert_eq!((read(&long), &world.show("a")["state"]), (numbered(&[(15, "before"), (28, "after")]), &json!("ready")));
    assert!(!world.project.join("new").exists());
    assert_contains(world.ok(&["diff", "a"]), "+agent");
    assert_contains(world.fails(1, &["accept", "a", "--undo"]), "no accept to undo");
    assert_eq!(std::fs::read(world.project.join(".git/index")).unwrap(), index);
}

#[test]
fn a_partial_accept_keeps_the_state_and_a_later_one_brings_only_what_is_new() {
    let world = world_with_edit(&[
        json!([{"edit": "long.txt", "text": numbered(&[(3, "agent"), (14, "second"), (27, "third")])}]),
    ]);
    assert_contains(world.fails(1, &["accept", "a", "notes.txt"]), "no changes in notes.txt");
    world.shell_in(&world.project.join("src"), "foredeck accept a ../long.txt");
    assert_eq!((world.project.join("new").exists(), &world.show("a")["state"]), (false, &json!("ready")));
    write(&world.project.join("long.txt"), numbered(&[(3, "reworded by the user")]));
    world.ok(&["say", "a", "more"]);
    world.settles("a", "ready");
    world.ok(&["reject", "a", "long.txt", "--hunk", "2"]);
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("long.txt")), numbered(&[(3, "reworded by the user"), (14, "second")]));
    assert_eq!(read(&world.project.join("new/file.txt")), "new\n");
}

#[test]
fn a_conflict_writes_nothing_and_sync_hands_it_to_the_agent() {
    let world = world_with_edit(&[
        json!([{"say": "Looking."}]),
        json!([{"edit": "long.txt", "text": numbered(&[(3, "both")])}]),
    ]);
    write(&world.project.join("long.txt"), numbered(&[(3, "user")]));
    let before = all_files(&world.project);
    let errors = world.fails(1, &["accept", "a", "--force"]);
    assert_contains(&errors, "long.txt");
    assert_contains(&errors, "foredeck sync a");

    assert_eq!(world.json(&["sync", "a"])["conflicts"], json!(["long.txt"]));
    world.settles("a", "ready");
    assert_contains(&world.prompts("a")[1], "long.txt: both versions are in it");
    assert_contains(read(&world.workspace("a").join("long.txt")), "<<<<<<< this run\nagent\n");
    assert_contains(world.fails(1, &["accept", "a"]), "still open in long.txt");
    for command in ["list", "show a", "land --dry-run", "land a --dry-run", "land"] {
        assert_contains(world.shell(&format!("foredeck {command}")), "conflict from a sync is still open in long.txt");
    }
    assert_eq!(world.show("a")["conflicts"], json!(["long.txt"]));
    assert_eq!(all_files(&world.project), before);
    world.ok(&["say", "a", "finish it"]);
    world.settles("a", "ready");
    assert_eq!(world.show("a")["conflicts"], json!([]));
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("long.txt")), numbered(&[(3, "both")]));
}

#[test]
fn a_binary_conflict_keeps_both_versions_until_it_is_resolved() {
    let world = World::new();
    world.shell("printf '\\0base' > logo.png");
    world.finish("a", commands(&["printf '\\0agent' > logo.png"]));
    world.shell("printf '\\0user' > logo.png");
    world.ok(&["sync", "a"]);
    world.settles("a", "ready");
    assert_eq!(read(&world.workspace("a").join("logo.png.from-checkout")), "\0user");
    assert_contains(world.fails(1, &["accept", "a"]), "still open");
    assert_contains(world.fails(1, &["accept", "a", "logo.png"]), "still open in logo.png");
}

#[test]
fn a_deletion_that_conflicts_cannot_be_accepted_by_its_path_and_the_rest_can() {
    let world = World::new();
    world.shell("mkdir d; echo base > d/x; echo base > gone.txt");
    world.finish("a", commands(&["rm -r d gone.txt; echo file > d; echo new > other.txt"]));
    world.shell("echo user > d/x; echo user > gone.txt");
    world.ok(&["sync", "a"]);
    world.settles("a", "ready");
    for path in ["gone.txt", "d"] {
        assert_contains(world.fails(1, &["accept", "a", path]), "still open");
    }
    world.ok(&["accept", "a", "other.txt"]);
    assert_eq!(world.shell("cat d/x gone.txt other.txt").trim(), "user\nuser\nnew");
}

#[test]
fn sync_then_a_rollback_past_it_then_accept_keeps_the_users_newer_edits() {
    let world = world_with_edit(&[]);
    write(&world.project.join("long.txt"), numbered(&[(20, "user")]));
    world.shell("echo newer > mine.txt; rm notes.txt");
    world.ok(&["sync", "a"]);
    assert_eq!(read(&world.workspace("a").join("long.txt")), numbered(&[(3, "agent"), (20, "user")]));
    assert!(!world.ok(&["diff", "a"]).contains("mine.txt"));
    world.ok(&["rollback", "a", "--to", "1"]);
    world.ok(&["accept", "a"]);
    assert_eq!(read(&world.project.join("long.txt")), numbered(&[(3, "agent"), (20, "user")]));
    assert_eq!(["mine.txt", "notes.txt"].map(|name| world.project.join(name).exists()), [true, false]);
}

#[test]
fn accept_refuses_a_working_run_and_never_writes_through_a_link() {
    let world = World::new();
    world.start(
        "a",
        json!([[{"edit": "src/tax.py", "text": "x\n"}, {"edit": "a.txt", "text": "x"}, {"await": world.gate("go")}]]),
        &[],
    );
    assert_contains(world.fails(1, &["accept", "a", "--force"]), "still working");
    world.open_gate("go");
    world.settles("a", "ready");
    world.shell("mv src ../elsewhere; ln -s ../elsewhere src");
    let before = (files(&world.project), files(&world.root.join("elsewhere")));
    assert_contains(world.fails(1, &["accept", "a"]), "src/tax.py");
    assert_eq!((files(&world.project), files(&world.root.join("elsewhere"))), before);
}

#[test]
fn a_crash_during_accept_leaves_all_of_it_or_none() {
    let world = World::new();
    world
        .finish("a", commands(&["echo new > notes.txt; mkdir many; for n in $(seq 1500); do echo $n > many/$n; done"]));
    let (before, after) = (files(&world.project), files(&world.workspace("a")));
    let mut accept = world.command(&["accept", "a"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("the accept to begin", || std::fs::read_dir(world.project.join("many")).ok()?.next().map(drop));
    world.kill_supervisor();
    accept.wait().unwrap();
    let state = world.show("a")["state"].clone();
    assert!(files(&world.project) == if state == "accepted" { after.clone() } else { before }, "{state}");
    world.ok(&["accept", "a"]);
    assert!(files(&world.project) == after);
}

#[test]
fn no_git_command_of_an_agent_reaches_the_users_repository() {
    let world = World::new();
    world.shell("echo stashed >> notes.txt; git stash -q; echo staged > staged.txt; git add staged.txt; git remote add self \"$PWD\"; git worktree add -q ../linked");
    let before = all_files(&world.project);
    world.finish("a", commands(&[
        "git stash pop; git stash clear; git config user.name Rogue; git branch -D linked; git tag v1",
        "git commit -qam work; git push self HEAD:refs/heads/pushed; git push --all; git worktree prune",
        "git reflog expire --expire=now --all; git gc -q --prune=now; git checkout -qb other; git reset -q --hard HEAD~1",
    ]));
    assert_contains(world.log("a")[0]["text"].as_str().unwrap(), "No stash entries found");
    world.ok(&["rollback", "a", "--to", "1"]);
    world.ok(&["sync", "a"]);
    world.ok(&["discard", "a", "--force"]);
    assert_eq!(all_files(&world.project), before);
}

#[test]
fn a_branch_holds_only_the_runs_changes_made_with_the_users_hooks_filters_and_signing() {
    let world = World::new();
    write(&world.project.join("long.txt"), numbered(&[]));
    write(
        &world.root.join("sign"),
        "#!/bin/sh\ncat > /dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\nprintf -- '-----BEGIN PGP SIGNATURE-----\\ntest\\n-----END PGP SIGNATURE-----\\n'\n",
    );
    write(
        &world.project.join(".git/hooks/commit-msg"),
        "#!/bin/sh\ngrep -q forbidden \"$1\" && echo no thanks && exit 1\nprintf '\\nHooked: yes\\n' >> \"$1\"\n",
    );
    world.shell("echo '*.dat filter=up' > .gitattributes; git config filter.up.clean 'tr a-z A-Z'; git add -A; git commit -qm long
         chmod +x ../sign .git/hooks/commit-msg; git config commit.gpgsign true; git config gpg.program \"$PWD/../sign\"");
    write(&world.project.join("long.txt"), numbered(&[(25, "uncommitted")]));
    write(&world.project.join("private.txt"), "untracked\n");
    world.finish("a", json!([{"edit": "long.txt", "text": numbered(&[(3, "agent"), (25, "uncommitted")])}, {"edit": "x.dat", "text": "lower\n"}, {"run": "rm notes.txt"}]));
    let before = (files(&world.project), world.shell("git status --short --branch; git stash list; cat .git/config"));

    assert_contains(world.fails(1, &["accept", "a", "--branch", "main"]), "already exists");
    assert_contains(world.fails(1, &["accept", "a", "--branch", "fix", "-m", "forbidden"]), "no thanks");
    assert_eq!(world.shell("git branch --list fix"), "");
    world.ok(&["accept", "a", "--branch", "fix", "-m", "Fix line three"]);
    assert_eq!(
        world.shell("git diff --name-status main fix; git show fix:x.dat"),
        "M\tlong.txt\nD\tnotes.txt\nA\tx.dat\nLOWER\n"
    );
    assert_eq!(world.shell("git show fix:long.txt"), numbered(&[(3, "agent")]));
    assert_eq!(world.shell("git log --format='%an|%B' main..fix").trim(), "Tester|Fix line three\n\nHooked: yes");
    assert_contains(world.shell("git cat-file commit fix"), "gpgsig");
    assert_eq!(
        (files(&world.project), world.shell("git status --short --branch; git stash list; cat .git/config")),
        before
    );
    assert_eq!(world.show("a")["state"], "accepted");
    world.ok(&["discard", "a"]);

    world.finish("b", commands(&["echo more >> private.txt"]));
    assert_contains(world.fails(1, &["accept", "b", "--branch", "leak"]), "private.txt");
}

#[test]
fn a_project_with_no_commit_can_be_accepted_to_a_branch() {
    let world = World::without_commit();
    world.finish("a", commands(&["echo one > one.txt"]));
    world.ok(&["accept", "a", "--branch", "first"]);
    assert_eq!(world.shell("git log --format=%s --name-only first"), "Add one.txt\n\none.txt\n");
}

#[test]
fn collisions_tell_the_same_lines_from_the_same_file() {
    let world = world_with_edit(&[]);
    world.finish("near", json!([{"edit": "long.txt", "text": numbered(&[(3, "rival")])}]));
    world.finish("far", json!([{"edit": "long.txt", "text": numbered(&[(20, "elsewhere")])}]));
    write(&world.project.join("long.txt"), numbered(&[(20, "user")]));
    let collisions = |run: &str| {
        world.show(run)["collisions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| json!([found["with"], found["same_lines"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(json!(collisions("a")), json!([["near", true], [null, false], ["far", false]]));
    assert_eq!(collisions("far")[0], json!([null, true]));
    let mut terminal = crate::support::terminal::Terminal::open(&world, &[]);
    terminal.sees("⇄ your checkout changes the same");
    write(&world.project.join("long.txt"), numbered(&[]));
    // The user comes back from their editor.
    terminal.send("\x1b[O\x1b[I");
    terminal.loses("⇄ your checkout");
}

#[test]
fn a_fork_starts_from_any_step_with_another_agent_and_the_same_base() {
    let world = world_with_edit(&[]);
    write(&world.project.join("long.txt"), numbered(&[(20, "user")]));
    world.agent("other", json!([[{"edit": "forked.txt", "text": "x"}]]));
    assert_eq!(world.ok(&["fork", "a", "--at", "1", "--agent", "other", "try it another way"]), "a-fork\n");
    world.settles("a-fork", "ready");
    for told in ["The task of a", "Edited long.txt", "try it another way"] {
        assert_contains(&world.prompts("other")[0], told);
    }
    assert!(!world.workspace("a").join("forked.txt").exists());
    assert_eq!(world.json(&["compare", "a"]).as_array().unwrap().len(), 2);
    world.ok(&["discard", "a", "--force"]);
    world.ok(&["gc"]);
    world.ok(&["accept", "a-fork"]);
    assert_eq!(read(&world.project.join("long.txt")), numbered(&[(3, "agent"), (20, "user")]));
    assert_eq!(["forked.txt", "new"].map(|name| world.project.join(name).exists()), [true, false]);
}

#[test]
fn files_too_large_to_roll_back_are_never_taken_for_the_runs_changes() {
    let world = World::new();
    world.configure("[checkpoints]\nuntracked_bytes = 100");
    world.shell("seq 500 > moved.bin; seq 600 > deleted.bin");
    world.finish("a", commands(&["echo n > n.txt", "rm deleted.bin"]));
    world.shell("mv moved.bin ..; seq 700 > mine.bin; foredeck sync a; mv ../moved.bin .; foredeck rollback a --to 1");
    world.ok(&["accept", "a", "--branch", "x"]);
    assert_eq!(world.shell("git diff --name-only main x"), "n.txt\n");
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("ls *.bin n.txt"), "deleted.bin\nmine.bin\nmoved.bin\nn.txt\n");
}

#[test]
fn parts_add_up_on_a_branch_and_a_deleted_branch_holds_nothing() {
    let world = world_with_edit(&[]);
    for path in ["long.txt", "new"] {
        world.ok(&["accept", "a", path, "--branch", "parts"]);
    }
    assert_eq!(world.shell("git diff --name-only main parts"), "long.txt\nnew/file.txt\n");
    world.shell("foredeck accept a --branch whole; git branch -qD whole");
    assert_contains(world.fails(1, &["discard", "a"]), "long.txt");
}

#[test]
fn a_rollback_to_an_accept_that_was_undone_still_offers_its_changes() {
    let world = world_with_edit(&[]);
    world.shell(
        "foredeck accept a; foredeck accept a --undo; foredeck gc; foredeck rollback a --to 3; foredeck accept a",
    );
    assert_eq!(
        (read(&world.project.join("long.txt")), read(&world.project.join("new/file.txt"))),
        (numbered(&[(3, "agent")]), "new\n".to_owned())
    );
}

#[test]
fn only_the_reject_that_leaves_nothing_to_accept_points_to_archive() {
    let world = World::new();
    world.finish("a", json!([{"run": "touch one two three"}]));
    world.ok(&["accept", "a", "one"]);
    assert!(!world.ok(&["reject", "a", "two"]).contains("archive"));
    world.settles("a", "ready");
    assert_contains(world.ok(&["reject", "a", "three"]), "Nothing is left to accept. `foredeck archive a`");
}

#[test]
fn a_reject_or_sync_with_nothing_to_do_leaves_the_agent_alone() {
    let world = World::new();
    world.start("a", json!([[{"run": "git push"}]]), &[]);
    let id = world.request_id("a");
    world.fails(1, &["reject", "a", "nowhere.txt"]);
    assert_contains(world.ok(&["sync", "a"]), "nothing newer");
    assert_eq!(world.request_id("a"), id);
}

#[test]
fn what_a_check_wrote_before_a_crash_is_not_accepted_and_a_stale_run_is_verified_again() {
    let world = World::new();
    let check = format!(
        "test -f n.txt && echo junk > junk.txt && until test -e {}; do sleep 0.05; done",
        world.gate("go").display()
    );
    world.start("a", json!([[{"edit": "n.txt", "text": "n"}]]), &["--check", &check]);
    let workspace = world.workspace("a");
    eventually("the check to write", || workspace.join("junk.txt").exists().then_some(()));
    assert!(!world.ok(&["diff", "a"]).contains("junk"));
    world.kill_supervisor();
    world.open_gate("go");
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");

    write(&workspace.join("n.txt"), "by hand");
    assert_contains(world.fails(1, &["accept", "a"]), "foredeck resume a");
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("git status --short"), "?? n.txt\n");
}

#[test]
fn a_workspace_that_was_emptied_after_its_run_stopped_is_not_accepted_unasked() {
    let world = World::new();
    let before = files(&world.project);
    for (name, damage, command) in [("a", "rm -r *", "land"), ("b", "rm -rf .git src new.txt", "accept")] {
        world.finish(name, json!([{"edit": "new.txt", "text": "work\n"}]));
        world.shell_in(&world.workspace(name), damage);
        let said = world.shell(&format!("! foredeck {command} {name} 2>&1"));
        assert_contains(&said, "files were deleted in the workspace");
        assert_eq!(files(&world.project), before);
        world.shell(said.split('`').find(|part| part.starts_with("foredeck rollback")).unwrap());
        assert_eq!(world.show(name)["changes"], json!({"files": 1, "added": 1, "removed": 0}));
    }
    world.shell_in(&world.workspace("a"), "rm -r *");
    world.fails(1, &["accept", "a"]);
    world.ok(&["accept", "a"]);
    assert!(!world.project.join("notes.txt").exists());
}

#[test]
fn resume_makes_a_ready_runs_deleted_workspace_again() {
    let world = World::new();
    world.finish("a", json!([{"edit": "new.txt", "text": "work\n"}]));
    std::fs::remove_dir_all(world.workspace("a")).unwrap();
    assert_contains(world.fails(1, &["accept", "a"]), "Resume the run");
    world.shell("foredeck resume a; foredeck accept a");
    assert_eq!(read(&world.project.join("new.txt")), "work\n");
}

#[test]
fn a_rollback_does_not_list_an_accept_that_was_undone() {
    let world = World::new();
    world.finish("a", json!([{"edit": "a.txt", "text": "a\n"}, {"edit": "b.txt", "text": "b\n"}]));
    world.shell("foredeck accept a a.txt; foredeck accept a b.txt; foredeck accept a --undo");
    let report = world.ok(&["rollback", "a", "--to", "0"]);
    let listed: Vec<_> = report.lines().filter(|line| line.contains("not undone")).collect();
    assert!(matches!(listed[..], [only] if only.contains("Accepted a.txt")), "{report}");
}

#[test]
fn what_a_rollback_keeps_of_an_accept_stays_accepted() {
    let world = World::new();
    let edit = |text: &str| json!({"edit": "notes.txt", "text": text});
    let turns =
        json!([[edit("ALPHA\nbeta\ngamma\n"), edit("ALPHA\nbeta\nGAMMA\n")], [{"edit": "b.txt", "text": "b\n"}]]);
    world.start("a", turns, &["--approve", "all"]);
    world.settles("a", "ready");
    world.ok(&["accept", "a"]);
    write(&world.project.join("notes.txt"), "alpha\nbeta\nGAMMA\n");
    world.shell("foredeck rollback a --to 1; foredeck say a More; foredeck wait a; foredeck accept a");
    assert_eq!(world.shell("cat notes.txt b.txt"), "alpha\nbeta\nGAMMA\nb\n");
}

#[test]
fn an_undo_names_a_change_that_the_checkout_no_longer_had() {
    let world = World::new();
    world.finish("a", json!([{"edit": "a.txt", "text": "a\n"}, {"edit": "b.txt", "text": "b\n"}]));
    world.shell("foredeck accept a; mv a.txt moved.txt");
    assert_contains(world.ok(&["accept", "a", "--undo"]), "no longer had the change to a.txt. ");
    assert_eq!(world.shell("git status --short"), "?? moved.txt\n");
}

#[test]
fn an_undo_does_not_remove_the_only_copy_of_what_was_stashed_during_a_sync() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt; echo more >> notes.txt"]));
    let accepted = world.shell("foredeck accept a > /dev/null; cat a.txt notes.txt");
    world.shell("git stash -u; foredeck sync a; git stash pop");
    assert_contains(
        world.fails(1, &["accept", "a", "--undo"]),
        "only your checkout has the change to a.txt and notes.txt",
    );
    assert_eq!(world.shell("cat a.txt notes.txt"), accepted);
    world.shell("foredeck sync a; foredeck wait a; foredeck accept a --undo");
    assert_eq!(world.shell("git status --short"), "");
    assert_eq!(world.shell("foredeck accept a > /dev/null; cat a.txt notes.txt"), accepted);
}

#[test]
fn an_undo_names_the_step_that_has_what_was_removed_before_a_sync() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt; echo b > b.txt"]));
    let said = world.shell("foredeck accept a; rm a.txt; foredeck sync a; foredeck wait a; foredeck accept a --undo");
    assert_contains(&said, "does not offer again what you had removed from a.txt,");
    let remedy = said.split('`').find(|part| part.starts_with("foredeck rollback")).unwrap();
    world.shell(&format!("{remedy}; foredeck accept a --force"));
    assert_eq!(world.shell("cat a.txt b.txt"), "a\nb\n");
}

#[test]
fn an_undo_says_when_a_sync_has_brought_back_what_was_rolled_back() {
    for syncs in [true, false] {
        let world = World::new();
        world.finish("a", commands(&["echo good > good.txt", "echo bad > bad.txt"]));
        world.shell("foredeck accept a bad.txt; foredeck rollback a --to 1");
        if syncs {
            world.ok(&["sync", "a"]);
        }
        assert_eq!(world.ok(&["accept", "a", "--undo"]).contains("brought back changes to bad.txt, and"), syncs);
        assert_eq!(world.ok(&["diff", "a"]).contains("bad.txt"), syncs);
    }
}
