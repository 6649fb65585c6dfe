//! Commits on the user's own branch, their messages, and the hooks that they run.

use serde_json::json;

use crate::checkpoints::commands;
use crate::support::fault::hold_at;
use crate::support::{World, assert_contains, eventually, files, read, write};

/// With `long.txt`, which holds the numbers 1 to 40.
pub fn world_with_long_file() -> World {
    let world = World::new();
    world.shell("seq 40 > long.txt; git add -A; git commit -qm long");
    world
}

fn hook(world: &World, name: &str, script: &str) {
    write(&world.project.join(".git/hooks").join(name), format!("#!/bin/sh\n{script}\n"));
    world.shell(&format!("chmod +x .git/hooks/{name}"));
}

fn changed_lines(world: &World, command: &str) -> String {
    world.shell(&format!("{command} -U0 | grep '^[-+][^-+]' | tr '\\n' ' '"))
}

#[test]
fn only_the_runs_changes_are_committed_and_staged_and_unstaged_work_stays_as_it_was() {
    let world = world_with_long_file();
    world.shell(
        "sed -i 's/^10$/staged/' long.txt; echo new > staged.txt; git add -A; sed -i 's/^20$/unstaged/' long.txt",
    );
    world.finish("a", commands(&["sed -i 's/^2$/agent/' long.txt; rm notes.txt; echo x > added.txt"]));
    world.shell("sed -i 's/^30$/later/' long.txt; echo mine > untracked.txt");

    assert_contains(
        world.ok(&["accept", "a", "--commit"]),
        " on main: Update long.txt, add added.txt and remove notes.txt",
    );
    assert_eq!(changed_lines(&world, "git show --format="), "+x -2 +agent -alpha -beta -gamma ");
    assert_eq!(changed_lines(&world, "git diff --cached"), "-10 +staged +new ");
    assert_eq!(changed_lines(&world, "git diff"), "-20 +unstaged -30 +later ");
    assert_eq!(world.shell("git status --short"), "MM long.txt\nA  staged.txt\n?? untracked.txt\n");
    assert_eq!(world.show("a")["state"], "accepted");
    assert_contains(world.ok(&["accept", "a", "--undo"]), "the commit stays");
}

#[test]
fn a_line_that_is_staged_while_the_files_are_written_stays_staged() {
    let world = world_with_long_file();
    world.finish("a", commands(&["sed -i 's/^2$/agent/' long.txt"]));
    let stage = "id=$(git show HEAD:long.txt | sed 's/^30$/staged/' | git hash-object -w --stdin)
        git update-index --cacheinfo 100644,$id,long.txt";
    let output = hold_at(&world, "written", &["accept", "a", "--commit"], || drop(world.shell(stage)));
    assert!(output.status.success(), "{output:?}");
    assert_eq!(changed_lines(&world, "git show --format="), "-2 +agent ");
    assert_eq!(changed_lines(&world, "git diff --cached"), "-30 +staged ");
}

#[test]
fn whatever_stops_the_commit_leaves_everything_as_it_was() {
    let world = world_with_long_file();
    hook(&world, "pre-commit", "echo lint failed; exit 1");
    world.finish("a", commands(&["sed -i 's/^2$/agent/' long.txt"]));
    world.shell(
        "echo draft > draft.txt; sed -i 's/^2$/mine/' long.txt; git add long.txt; git show HEAD:long.txt > long.txt",
    );
    world.finish("b", commands(&["echo more >> draft.txt"]));
    let state = || (files(&world.project), world.shell("git rev-parse HEAD; git ls-files --stage"));
    let before = state();

    assert_contains(world.fails(1, &["accept", "a", "--commit"]), "lint failed");
    assert_contains(world.fails(1, &["accept", "a", "--commit", "--no-verify"]), "you have staged another change");
    assert_contains(world.fails(1, &["accept", "b", "--commit", "--no-verify"]), "work that you have not committed");
    assert_eq!((state(), world.show("a")["state"].clone()), (before, json!("ready")));
    world.shell("git reset -q");
    world.ok(&["accept", "a", "--commit", "--no-verify", "-m", "Name the second"]);
    assert_eq!(world.shell("git log -1 --format=%s; git status --short"), "Name the second\n?? draft.txt\n");
}

#[test]
fn the_message_is_the_agents_and_its_commits_can_be_kept_without_the_users_work() {
    let world = world_with_long_file();
    world.shell("sed -i 's/^20$/mine/' long.txt; echo private > private.txt");
    let work = [
        "echo 1 > a.txt; sed -i 's/^2$/agent/' long.txt; git add -A; git commit -qm 'Begin a' -m 'Because.'",
        "echo 2 >> a.txt; git commit -qam 'Extend a'; echo loose > b.txt",
    ];
    world.finish("a", commands(&work));
    world.ok(&["accept", "a", "--branch", "one"]);
    assert_eq!(world.shell("git log --format=%B main..one").trim(), "Begin a\n\nBecause.\n\nExtend a");

    assert_contains(
        world.ok(&["accept", "a", "--commit", "--keep-commits", "-m", "Add b"]),
        "and 2 earlier commits on",
    );
    assert_eq!(world.shell("git log -3 --format=%s"), "Add b\nExtend a\nBegin a\n");
    let commits = ["HEAD~2", "HEAD~", "HEAD"].map(|it| changed_lines(&world, &format!("git show --format= {it}")));
    assert_eq!(commits, ["+1 -2 +agent ", "+2 ", "+loose "]);
    assert_eq!(world.shell("git status --short"), " M long.txt\n?? private.txt\n");
}

#[test]
fn kept_commits_include_those_that_the_agent_has_pushed_but_none_that_it_has_pulled() {
    for meanwhile in ["true", "git fetch -q"] {
        let world = World::new();
        let remote = world.root.join("remote.git").display().to_string();
        world.shell(&format!(
            "git clone -q --bare . {remote}; git remote add origin {remote}; git clone -q {remote} ../other; cd ../other
             echo c > c.txt; git add -A; git -c user.name=C -c user.email=c@example.com commit -qm Theirs; git push -q"
        ));
        let work = [
            "git checkout -qb work; echo a > a.txt; git add -A; git commit -qm 'First page'",
            "git pull -q --rebase origin main",
            "echo b > b.txt; git add -A; git commit -qm 'Second page'; git push -qu origin work",
        ];
        world.finish("a", commands(&work));
        world.shell(&format!("{meanwhile}; foredeck accept a a.txt b.txt --commit --keep-commits"));
        assert_eq!(world.shell("git log -2 --format=%s"), "Second page\nFirst page\n", "{meanwhile}");
        let said = world.ok(&["accept", "a", "--commit", "--keep-commits"]);
        assert_contains(&said, "The agent had pulled 1 commit that your branch lacks");
        assert!(!world.shell("git pull -q --rebase origin main; foredeck accept a").contains("pulled"));
    }
}

#[test]
fn kept_commits_hold_nothing_that_was_rejected_edited_away_or_not_picked() {
    let work = [
        "sed -i 's/^2$/unwanted/; s/^20$/wanted/' long.txt; git commit -qam 'Change two lines'",
        "echo a > a.txt; git add -A; git commit -qm 'Add a'",
    ];
    for (first, picks, commits) in [
        ("foredeck reject a long.txt --hunk 1", "", 2),
        ("sed -i s/unwanted/2/ \"$W/long.txt\"; git -C \"$W\" commit -qam 'Take one back'", "", 2),
        ("true", "long.txt --hunk 2", 1),
    ] {
        let world = world_with_long_file();
        world.finish("a", commands(&work));
        world.shell(&format!("W='{}'; {first}", world.workspace("a").display()));
        for (destination, tip) in [("--branch out", "out"), ("--commit", "HEAD")] {
            let start = world.shell("git rev-parse HEAD");
            let said = world.shell(&format!("foredeck accept a {picks} {destination} --keep-commits"));
            assert_eq!(said.contains("and 1 earlier commit on"), commits == 2, "{said}");
            let history = world.shell(&format!("git log -p {}..{tip}", start.trim()));
            assert!(history.contains("+wanted") && !history.contains("unwanted"), "{history}");
            assert_eq!(history.matches("Author:").count(), commits);
        }
    }
}

#[test]
fn kept_commits_hold_no_line_that_the_run_began_with_and_has_since_lost() {
    let edit = "sed -i 's/^2$/wanted/' long.txt; git commit -qam 'Change a line'";
    let rename = "git mv long.txt moved.txt; sed -i 's/^2$/wanted/' moved.txt; git commit -qam 'Move it'";
    let take_out = format!("{edit}; sed -i /private/d long.txt; git commit -qam 'Take it out'");
    for (work, meanwhile, run) in [
        (edit, "git checkout -q long.txt", "a"),
        (edit, "git stash -q; foredeck sync a; git stash pop -q", "a"),
        (
            edit,
            "git checkout -q long.txt; foredeck sync a; foredeck fork a --name f --agent idle; foredeck wait f",
            "f",
        ),
        (edit, "sed -i /private/d \"$W/long.txt\"; git checkout -q long.txt", "a"),
        (rename, "git checkout -q long.txt", "a"),
        (rename, "true", "a"),
        (&take_out, "git checkout -q long.txt", "a"),
    ] {
        let world = world_with_long_file();
        world.shell("echo private >> long.txt");
        world.finish("a", commands(&[work]));
        world.agent("idle", json!([[]]));
        world.shell(&format!(
            "W='{}'; {meanwhile}; foredeck land {run} --commit --keep-commits",
            world.workspace("a").display()
        ));
        let history = world.shell("git log -p");
        assert!(history.contains("+wanted") && !history.contains("private"), "{work}; {meanwhile}: {history}");
    }
}

#[test]
fn hooks_find_the_checkouts_tools_and_what_they_reformat_reaches_the_checkout() {
    let world = World::new();
    write(&world.project.join("node_modules/.bin/format"), "#!/bin/sh\nsed -i 's/ugly/pretty/' a.txt; git add -A\n");
    world.shell("chmod +x node_modules/.bin/*; echo node_modules/ >> .gitignore; git commit -qam ignore");
    hook(&world, "pre-commit", ". ../shared.sh && . ./local.log && node_modules/.bin/format");
    world.shell("touch ../shared.sh local.log");
    world.finish("a", commands(&["echo ugly > a.txt"]));
    assert_contains(world.ok(&["accept", "a", "--branch", "out"]), "Your hooks also changed a.txt");
    assert_contains(world.ok(&["accept", "a", "--commit"]), "Your hooks also changed a.txt");
    assert_eq!(
        world.shell("git show --format= --name-only; git show HEAD:a.txt; git status --short"),
        "a.txt\npretty\n"
    );
    world.ok(&["discard", "a"]);
    assert!(world.project.join("node_modules/.bin/format").exists());
}

#[test]
fn a_commit_after_a_partial_accept_is_whole() {
    let world = World::new();
    world.start(
        "a",
        json!([commands(&["echo a > a.txt; echo b > b.txt"]), commands(&["echo c > a.txt"])]),
        &["--approve", "all"],
    );
    world.settles("a", "ready");
    world.ok(&["accept", "a", "a.txt"]);
    world.ok(&["accept", "a", "--branch", "out"]);
    assert_eq!(world.shell("git diff --name-only main out"), "a.txt\nb.txt\n");
    world.ok(&["accept", "a", "--commit"]);
    assert_eq!(world.shell("git show --format= --name-only; git status --short"), "a.txt\nb.txt\n");

    assert_contains(world.ok(&["accept", "a", "--commit"]), "No commit was needed");
    world.ok(&["say", "a", "Change it"]);
    world.settles("a", "ready");
    world.ok(&["accept", "a", "--commit"]);
    assert_eq!(changed_lines(&world, "git show --format="), "-a +c ");
}

#[test]
fn land_makes_a_commit_of_each_run_also_in_a_project_that_has_none() {
    let world = World::without_commit();
    world.finish("a", commands(&["echo a > a.txt"]));
    world.finish("b", commands(&["echo b > b.txt"]));
    world.ok(&["land", "a", "b", "--commit"]);
    assert_eq!(world.shell("git log --format=%s; git status --short --branch"), "Add b.txt\nAdd a.txt\n## main\n");
    assert_eq!(read(&world.project.join("b.txt")), "b\n");
}

#[test]
fn the_branch_is_named_and_another_one_is_pointed_out() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt"]));
    assert_eq!(world.show("a")["branch"], "main");
    world.shell("git switch -qc experiment; echo x > x.txt; git add -A; git commit -qm x");
    assert_eq!(json!([world.show("a")["branch"], world.show("a")["began_on"]]), json!(["experiment", "main"]));
    for command in ["show", "sync", "accept"] {
        assert_contains(world.ok(&[command, "a"]), "Your checkout is on experiment, but a began on main.");
    }
}

#[test]
fn the_users_rework_of_accepted_lines_stays_out_of_a_commit_after_a_sync() {
    for destination in ["--commit", "--branch=main2"] {
        let world = world_with_long_file();
        let turns = [
            commands(&["sed -i 's/^2$/agnet/' long.txt; echo new > new.txt; echo more > rest.txt"]),
            commands(&["sed -i 's/^20$/later/' long.txt"]),
        ];
        world.start("a", json!(turns), &["--approve", "all"]);
        world.settles("a", "ready");
        world.ok(&["accept", "a", "long.txt", "new.txt"]);
        world.shell("sed -i 's/agnet/agent/; s/^30$/debug/' long.txt; echo draft >> new.txt; foredeck sync a");
        world.ok(&["say", "a", "Go on"]);
        world.settles("a", "ready");
        world.ok(&["accept", "a", destination]);
        let show = if destination == "--commit" { "git show --format=" } else { "git show --format= main2" };
        assert_eq!(changed_lines(&world, show), "-2 +agnet -20 +later +new +more ", "{destination}");
        assert_eq!(world.shell("grep -e agent -e debug long.txt; cat new.txt"), "agent\ndebug\nnew\ndraft\n");
    }
}

#[test]
fn tidied_lines_are_found_also_in_a_file_that_the_run_has_since_renamed() {
    let turns = json!([
        commands(&["seq 6 > new.txt; echo debug >> new.txt; sed -i 's/^2$/agnet/; s/^20$/20\\nsecret/' long.txt"]),
        commands(&["mv new.txt newer.txt; mv long.txt longer.txt"]),
    ]);
    for delivery in ["accept", "land"] {
        let world = world_with_long_file();
        world.start("a", turns.clone(), &["--approve", "all", "--check", "true"]);
        world.settles("a", "ready");
        world.shell(
            "foredeck accept a; sed -i '/debug/d; /secret/d; s/agnet/agent/' new.txt long.txt; foredeck say a more",
        );
        world.settles("a", "ready");
        let said = world.shell(&format!("foredeck {delivery} a --commit"));
        assert_contains(&said, "since deleted in longer.txt and newer.txt are not in the commit");
        assert_contains(&said, "since changed accepted lines in longer.txt.");
        assert_eq!(said.contains("verified together"), delivery == "land", "{said}");
        assert_eq!(changed_lines(&world, "git show -M --format="), "-2 +agnet +1 +2 +3 +4 +5 +6 ");
        assert_eq!(changed_lines(&world, "git diff"), "-agnet +agent ");
    }
}

#[test]
fn an_earlier_accept_follows_its_file_through_the_users_commits_of_a_rename() {
    let renames = "git mv long.txt mid.txt; git commit -qm one; git mv mid.txt last.txt; git commit -qm two";
    for (first, delivery) in [("", "accept"), ("long.txt", "accept"), ("long.txt", "land")] {
        let world = world_with_long_file();
        let work = commands(&["sed -i 's/^2$/agent/; s/^20$/20\\nsecret/' long.txt; echo t > test.txt"]);
        world.start("a", json!([work]), &["--approve", "all", "--check", "true"]);
        world.settles("a", "ready");
        world.shell(&format!("foredeck accept a {first}; sed -i /secret/d long.txt; {renames}"));
        let said = world.shell(&format!("foredeck {delivery} a --commit"));
        assert_eq!(changed_lines(&world, "git show --format="), "-2 +agent +t ", "{said}");
        assert!(said.contains("since deleted in last.txt") && !said.contains("no longer has"), "{said}");
        assert_eq!(world.shell("git status --short"), "");
        assert_contains(world.ok(&["accept", "a", "--commit"]), "No commit was");
    }
}

#[test]
fn an_accepted_change_that_was_rolled_back_is_not_committed_even_after_a_sync() {
    let first = [
        "echo a > a.txt; sed -i 's/^2$/wanted/' long.txt",
        "echo unwanted >> notes.txt; sed -i 's/^20$/unwanted/' long.txt",
    ];
    for delivery in ["accept a --commit", "land a --commit", "sync a; foredeck wait a; foredeck accept a --commit"] {
        let world = world_with_long_file();
        world.start("a", json!([commands(&first), commands(&["echo more >> a.txt"])]), &["--approve", "all"]);
        world.settles("a", "ready");
        world.shell("foredeck accept a; foredeck rollback a --to 1; foredeck say a more");
        world.settles("a", "ready");
        let said = world.shell(&format!("foredeck {delivery}"));
        assert_eq!(changed_lines(&world, "git show --format="), "+a +more -2 +wanted ", "{said}");
        assert_contains(&said, "What you accepted earlier is not in this commit: long.txt and notes.txt.");
    }
}

#[test]
fn an_undo_says_so_whoever_has_committed_its_changes() {
    let reset = "foredeck accept a --undo; foredeck accept a --commit; git reset HEAD~";
    for (commit, is_said) in [("true", false), ("git commit -qam mine", true), (reset, false)] {
        let world = world_with_long_file();
        world.finish("a", commands(&["sed -i 's/^2$/agent/' long.txt"]));
        world.shell(&format!("foredeck accept a; sed -i 's/^30$/mine/' long.txt; {commit}"));
        assert_eq!(world.ok(&["accept", "a", "--undo"]).contains("the commit stays"), is_said);
    }
}

#[test]
fn a_branch_is_not_said_to_have_changes_that_left_the_checkout_after_their_accept() {
    let elsewhere = "git switch -qc wrong; foredeck accept a --commit; git switch -q main";
    for mishap in [elsewhere, "foredeck accept a; git stash -u", "foredeck accept a --commit; git reset --hard HEAD~"] {
        let world = World::new();
        world.finish("a", commands(&["echo a > a.txt; echo more >> notes.txt"]));
        world.shell(mishap);
        assert_contains(
            world.ok(&["accept", "a", "--commit"]),
            "You accepted the changes to a.txt and notes.txt before",
        );
        world.ok(&["accept", "a", "--undo"]);
        world.ok(&["accept", "a", "--commit"]);
        assert_eq!(world.shell("git show --format= --name-only main; git status --short"), "a.txt\nnotes.txt\n");
    }
}

#[test]
fn a_later_accept_names_the_earlier_one_that_has_left_the_checkout() {
    let first = commands(&["echo a > code.txt; echo d > debug.txt; echo more >> notes.txt"]);
    let second = commands(&["echo t > test.txt; rm debug.txt"]);
    for delivery in ["accept a", "accept a --commit", "land a --commit"] {
        for (meanwhile, is_gone) in [("git stash -u", true), ("echo mine >> code.txt", false)] {
            let world = World::new();
            world.start("a", json!([first, second]), &["--approve", "all"]);
            world.settles("a", "ready");
            world.shell(&format!("foredeck accept a; {meanwhile}; foredeck say a more"));
            world.settles("a", "ready");
            let said = world.shell(&format!("foredeck {delivery}"));
            assert_eq!(said.contains("no longer has"), is_gone, "{delivery}: {said}");
            assert_eq!(said.contains("accepted earlier in code.txt"), is_gone, "{delivery}: {said}");
        }
    }
}

#[test]
fn a_subject_leaves_out_the_folders_before_it_leaves_out_the_names() {
    let world = World::new();
    let folder = "packages/billing/source/invoices";
    world.finish("a", commands(&[&format!("mkdir -p {folder}; cd {folder}; echo 1 > tax.py; echo 2 > test_tax.py")]));
    assert_contains(world.ok(&["accept", "a", "--commit"]), " on main: Add tax.py, test_tax.py");
}

#[test]
fn a_parents_rejected_lines_are_not_called_the_users_uncommitted_work() {
    let world = world_with_long_file();
    world.finish("p", commands(&["sed -i 's/^2$/junk/; s/^20$/parent/' long.txt"]));
    let flags = ["--approve", "all", "--after", "p", "--check", "grep -q child long.txt"];
    world.start("k", json!([commands(&["sed -i 's/^38$/child/' long.txt"])]), &flags);
    world.settles("k", "ready");
    world.shell("foredeck reject p long.txt --hunk 1; foredeck accept p --commit; foredeck accept k");
    let said = world.ok(&["accept", "k", "--commit"]);
    assert!(said.contains("committed ") && !said.contains("uncommitted work"), "{said}");
}

#[test]
fn a_discarded_parents_changes_are_to_be_committed_with_git() {
    let world = World::new();
    world.finish("p", commands(&["echo p > p.txt"]));
    world.start("k", json!([commands(&["echo k > k.txt"])]), &["--approve", "all", "--after", "p"]);
    world.settles("k", "ready");
    world.shell("foredeck accept p; foredeck discard p");
    assert_contains(world.ok(&["land", "k", "--commit"]), "p.txt. They are in your checkout: commit them with git.");
}

#[test]
fn an_accept_says_once_that_what_it_brings_is_not_verified() {
    let world = World::new();
    let flags = ["--approve", "all", "--check", "test -f a.txt"];
    world.start("a", json!([commands(&["echo a > a.txt; echo b > b.txt"])]), &flags);
    world.settles("a", "ready");
    world.shell("echo mine >> notes.txt");
    let verdicts = |arguments: &[&str]| world.ok(arguments).matches("Its verdict was for").count();
    assert_eq!([verdicts(&["accept", "a", "a.txt"]), verdicts(&["accept", "a", "b.txt"])], [1, 1]);
    assert_eq!(verdicts(&["accept", "a"]), 0);
}

fn run_that_takes_back_its_branch(world: &World, merge: &str) {
    let first = commands(&["echo d > debug.txt; printf 'ALPHA\\nbeta\\ngamma\\n' > notes.txt"]);
    let second = commands(&["rm debug.txt; printf 'alpha\\nbeta\\nGAMMA\\n' > notes.txt"]);
    world.start("a", json!([first, second]), &["--approve", "all"]);
    world.settles("a", "ready");
    world.shell(&format!("foredeck accept a --branch out; {merge}; foredeck gc; foredeck say a 'Take it back'"));
    world.settles("a", "ready");
}

#[test]
fn what_the_agent_takes_back_after_its_branch_was_merged_leaves_the_checkout() {
    for merge in ["git merge -q --no-ff -m m out", "git merge -q --squash out; git commit -qm m", "git switch -q out"] {
        let by_branch = "accept a --branch more; git merge -q more";
        for command in ["accept a; git commit -qam b", "accept a --commit", "land a --commit", by_branch] {
            let world = World::new();
            run_that_takes_back_its_branch(&world, merge);
            eventually("the removal", || world.ok(&["diff", "a"]).contains("debug.txt").then_some(()));
            world.shell(&format!("foredeck {command}"));
            let found = world.shell("git status --short; git ls-files debug.txt; cat notes.txt");
            assert_eq!(found, "alpha\nbeta\nGAMMA\n", "{merge}; {command}");
            assert_eq!(world.show("a")["state"], "accepted");
            world.ok(&["discard", "a"]);
        }
    }
}

#[test]
fn a_branch_that_was_only_looked_at_is_not_taken_for_merged_and_gets_the_whole_change() {
    let world = World::new();
    run_that_takes_back_its_branch(&world, "git switch -q out");
    assert_contains(world.fails(1, &["discard", "a"]), "debug.txt");
    world.ok(&["accept", "a", "--branch", "again"]);
    assert_eq!(changed_lines(&world, "git diff main again"), "-gamma +GAMMA ");
    world.shell("git switch -q main; foredeck accept a");
    assert_eq!(changed_lines(&world, "git diff"), "-gamma +GAMMA ");
}

#[test]
fn a_branch_follows_a_run_that_has_taken_everything_back() {
    let world = World::new();
    world.start("a", json!([commands(&["echo a > a.txt"]), commands(&["rm a.txt"])]), &["--approve", "all"]);
    world.settles("a", "ready");
    world.shell("foredeck accept a --branch out; foredeck say a 'Take it back'");
    world.settles("a", "ready");
    assert_contains(world.ok(&["accept", "a", "--branch", "out"]), "a.txt  +0 −1");
    assert_eq!(world.shell("git diff main out; git log --format=%s main..out"), "Remove a.txt\nAdd a.txt\n");
    assert_contains(world.fails(1, &["accept", "a", "--branch", "out"]), "no changes to commit");
}

#[test]
fn land_commits_what_was_accepted_without_a_commit() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt"]));
    world.shell("foredeck accept a; foredeck land a --commit");
    assert_eq!(world.shell("git show --format= --name-only; git status --short"), "a.txt\n");
}

#[test]
fn a_hook_that_reformats_is_not_blamed_on_the_user() {
    let world = World::new();
    hook(&world, "pre-commit", "sed s/a=1/'a = 1'/ notes.txt > new; mv new notes.txt; git add notes.txt");
    let edit = |text: &str| json!([{"edit": "notes.txt", "text": text}]);
    let turns = json!([edit("a=1\nbeta\ngamma\n"), edit("a=1\nbeta\ngamma\ndelta\n")]);
    world.start("a", turns, &["--approve", "all"]);
    world.start("b", json!([edit("a=1\nBETA\ngamma\n")]), &["--approve", "all", "--after", "a"]);
    world.settles("b", "ready");
    world.ok(&["accept", "a", "--branch", "a"]);
    assert_contains(world.fails(1, &["accept", "b", "--branch", "b"]), "do not fit its parent's commit");

    world.shell("foredeck accept a --commit; foredeck say a More");
    world.settles("a", "ready");
    write(&world.project.join("notes.txt"), "mine\na = 1\nbeta\ngamma\n");
    let said = world.ok(&["accept", "a", "--commit"]);
    assert!(!said.contains("not in this commit"), "{said}");
    assert_eq!(changed_lines(&world, "git diff"), "+mine ");
}

#[test]
fn what_the_user_does_to_a_merged_branchs_changes_outlasts_the_next_accept() {
    let rebase = "git commit -q --allow-empty -m other; git cherry-pick out";
    for merge in ["git merge -q out", "git merge -q --squash out; git commit -qm m", rebase] {
        for command in ["accept a", "sync a; foredeck accept a", "land"] {
            let world = World::new();
            let first = commands(&["echo d > debug.txt; echo k > keep.txt; echo more >> notes.txt"]);
            world.start("a", json!([first, commands(&["echo n > new.txt"])]), &["--approve", "all"]);
            world.settles("a", "ready");
            world.shell(&format!("foredeck accept a --branch out; {merge}; git rm -q debug.txt; git commit -qm drop"));
            world.shell("git show HEAD~2:notes.txt > notes.txt; echo mine >> keep.txt; foredeck say a More");
            world.settles("a", "ready");
            world.shell(&format!("foredeck {command}"));
            let found = world.shell("git status --short; cat keep.txt");
            assert_eq!(found, " M keep.txt\n M notes.txt\n?? new.txt\nk\nmine\n", "{merge}; {command}");
        }
    }
}

#[test]
fn a_squash_counts_as_a_merge_whatever_else_the_branch_held() {
    let lines = |first: &str, last: &str| format!("{first}\nb\nc\nd\ne\nf\n{last}\n");
    let set = |first, last| json!({"edit": "f.txt", "text": lines(first, last)});
    let review = "git switch -q out; git checkout -q main -- f.txt; sed s/g/G/ f.txt > new; mv new f.txt; \
                  git commit -qam review; git switch -q main";
    for (on_branch, last) in
        [(review, "G"), ("foredeck say a Less; foredeck wait a; foredeck accept a --branch out", "g")]
    {
        let world = World::new();
        write(&world.project.join("f.txt"), lines("a", "g"));
        world.shell("git add -A; git commit -qm f");
        let mut turns = vec![json!([set("A", "G")]), json!([set("A", "g")]), commands(&["echo n > new.txt"])];
        turns.retain(|turn| on_branch != review || *turn != json!([set("A", "g")]));
        world.start("a", turns.into(), &["--approve", "all"]);
        world.settles("a", "ready");
        world.shell(&format!("foredeck accept a --branch out; {on_branch}"));
        assert!(!world.command(&["land", "a"]).output().unwrap().status.success());
        world.shell("git merge -q --squash out; git commit -qm squash; git branch -qD out");
        assert_eq!(world.ok(&["diff", "a"]), "");
        write(&world.project.join("f.txt"), lines("a", last));
        world.shell("foredeck say a More; foredeck wait a; foredeck accept a");
        assert_eq!(
            [read(&world.project.join("f.txt")), read(&world.project.join("new.txt"))],
            [lines("a", last), "n\n".into()]
        );
    }
}

#[test]
fn a_revert_after_a_squash_is_committed_under_its_own_message() {
    let world = World::new();
    let turns = [
        commands(&["echo f > feat.txt; git add -A; git commit -qm 'Add feat'"]),
        commands(&["git revert --no-edit HEAD"]),
    ];
    world.start("a", json!(turns), &["--approve", "all"]);
    world.settles("a", "ready");
    world.shell("foredeck accept a --branch out; foredeck say a Back; foredeck wait a");
    world.shell("git merge -q --squash out; git commit -qm squash");
    assert_contains(world.ok(&["diff", "a"]), "feat.txt");
    assert_contains(world.ok(&["accept", "a", "--commit"]), "on main: Revert");
}

#[test]
fn a_file_that_the_agent_stopped_tracking_is_named_and_a_mode_is_not_taken_for_a_commit() {
    let world = World::new();
    world.finish("a", commands(&["git rm -q --cached notes.txt; git commit -qm Untrack; chmod +x src/tax.py"]));
    assert_contains(world.ok(&["accept", "a"]), "the agent stopped tracking notes.txt");
    let undone = world.ok(&["accept", "a", "--undo"]);
    assert!(undone.contains("src/tax.py") && !undone.contains("committed"), "{undone}");
    world.shell("git rm -q --cached notes.txt");
    assert!(!world.ok(&["accept", "a"]).contains("stopped tracking"));
}

#[test]
fn a_follow_up_that_was_committed_on_the_runs_branch_is_offered_whole_on_another() {
    for command in ["accept a", "land a", "accept a --branch again; git merge -q again"] {
        let world = World::new();
        let first = commands(&["echo lib > lib.txt; echo use > use.txt; echo one >> notes.txt"]);
        let second = commands(&["echo fix >> lib.txt; echo two >> notes.txt"]);
        world.start("a", json!([first, second]), &["--approve", "all"]);
        world.settles("a", "ready");
        world.shell("foredeck accept a --branch out; git switch -q out; foredeck say a Fix; foredeck wait a");
        world.shell("foredeck accept a --commit; git switch -q main");
        assert_contains(world.ok(&["diff", "a"]), "+lib");
        world.shell(&format!("foredeck {command}"));
        assert_eq!(world.shell("cat lib.txt use.txt; tail -2 notes.txt"), "lib\nfix\nuse\none\ntwo\n", "{command}");
    }
}

#[test]
fn a_commit_of_some_paths_names_what_was_accepted_earlier_and_is_not_in_it() {
    let world = World::new();
    world.finish("a", commands(&["for name in helper caller last; do echo $name > $name.py; done"]));
    world.ok(&["accept", "a", "helper.py"]);
    assert_contains(world.ok(&["accept", "a", "caller.py", "--commit"]), "not in this commit: helper.py.");
    world.shell("git add helper.py; git commit -qm helper; echo mine >> helper.py");
    assert!(!world.ok(&["accept", "a", "last.py", "--commit"]).contains("not in this commit"));
}

#[test]
fn a_commit_names_the_parent_or_the_uncommitted_work_that_its_run_was_verified_with() {
    let world = World::new();
    world.shell("echo mine > helper.txt");
    world.finish("p", commands(&["echo parent >> notes.txt"]));
    world.start(
        "k",
        json!([commands(&["echo k > k.txt"])]),
        &["--approve", "all", "--after", "p", "--check", "test -f k.txt"],
    );
    world.settles("k", "ready");
    world.ok(&["accept", "p"]);
    world.shell("echo later > later.txt");
    let said = world.ok(&["accept", "k", "--branch", "out"]);
    assert_contains(&said, "it builds on p, and lacks its changes to notes.txt.");
    assert_contains(&said, "uncommitted work in helper.txt. The commit alone");
    world.shell("foredeck accept p --commit; git add helper.txt; git commit -qm helper");
    let said = world.ok(&["accept", "k", "--commit"]);
    assert!(said.contains("committed") && !said.contains("alone"), "{said}");
}

#[test]
fn accepted_lines_that_the_user_has_deleted_are_not_committed_and_rewritten_ones_are_named() {
    let world = world_with_long_file();
    let work =
        "printf 'host\\ntoken\\nport\\n' > conf.txt; sed -i 's/^2$/two/; s/^20$/20\\ndebug/' long.txt; echo a > a.txt";
    world.finish("a", commands(&[work]));
    world.shell("foredeck accept a; sed -i '/token/d; /debug/d' conf.txt long.txt; echo b > a.txt");
    let said = world.ok(&["accept", "a", "--commit"]);
    assert_contains(&said, "deleted in conf.txt and long.txt are not in the commit");
    assert_contains(&said, "changed accepted lines in a.txt.");
    assert_eq!(changed_lines(&world, "git show --format="), "+a +host +port -2 +two ");
    assert_eq!(world.shell("git status --short"), " M a.txt\n");
}

#[test]
fn a_message_from_the_files_knows_a_rename() {
    let world = World::new();
    world.finish("a", commands(&["mv notes.txt notes.md; echo a > a.txt"]));
    assert_contains(world.ok(&["accept", "a", "--commit"]), "Add a.txt and rename notes.txt to notes.md.");
}

#[test]
fn a_commit_names_an_earlier_accept_that_the_agent_has_dropped_with_git() {
    let world = World::new();
    let turns = [commands(&["echo more >> notes.txt; echo b > b.txt"]), commands(&["git checkout notes.txt"])];
    world.start("a", json!(turns), &["--approve", "all"]);
    world.settles("a", "ready");
    world.shell("foredeck accept a notes.txt; foredeck say a Tidy");
    world.settles("a", "ready");
    for _ in 0..2 {
        let said = world.ok(&["accept", "a", "--commit"]);
        assert!(said.contains("not in this commit: notes.txt.") && !said.contains("has these changes"), "{said}");
    }
}

#[test]
fn a_line_that_was_accepted_before_a_rollback_and_that_the_agent_then_removes_is_not_committed() {
    let world = world_with_long_file();
    let turns =
        [commands(&["sed -i 's/^2$/2\\none/; s/^20$/20\\ntwo/' long.txt"]), commands(&["sed -i /one/d long.txt"])];
    world.start("a", json!(turns), &["--approve", "all"]);
    world.settles("a", "ready");
    world.shell("foredeck accept a long.txt --hunk 1; foredeck rollback a --to 1; foredeck say a 'Remove one'");
    world.settles("a", "ready");
    assert_contains(world.ok(&["diff", "a"]), "\n-one\n");
    world.ok(&["land", "a", "--commit"]);
    assert_eq!(changed_lines(&world, "git show --format=") + &world.shell("git status --short"), "+two ");
}

#[test]
fn the_users_commit_elsewhere_in_a_file_is_no_change_of_accepted_lines() {
    let world = world_with_long_file();
    world.finish("a", commands(&["sed -i 's/^2$/one/; s/^20$/two/' long.txt"]));
    world.shell("sed -i 's/^11$/mine/' long.txt; git commit -qam mine; foredeck accept a long.txt --hunk 1");
    let said = world.ok(&["land", "a", "--commit"]);
    assert!(!said.contains("accepted lines"), "{said}");
    assert_eq!(changed_lines(&world, "git show --format="), "-2 +one -20 +two ");
}

#[test]
fn uncommitted_work_is_named_though_the_run_has_renamed_its_file() {
    let world = world_with_long_file();
    world.shell("echo mine >> long.txt");
    world.start(
        "a",
        json!([commands(&["git mv long.txt new.txt"])]),
        &["--approve", "all", "--check", "grep mine new.txt"],
    );
    world.settles("a", "ready");
    assert_contains(world.ok(&["land", "a", "--commit"]), "uncommitted work in long.txt");
}

#[test]
fn an_undo_speaks_of_no_commit_if_the_accept_only_took_out_uncommitted_work() {
    let world = World::new();
    world.shell("echo draft >> notes.txt");
    world.finish("a", commands(&["sed -i /draft/d notes.txt"]));
    world.ok(&["accept", "a"]);
    let said = world.ok(&["accept", "a", "--undo"]);
    assert!(said.contains("1 file back") && !said.contains("committed"), "{said}");
}

#[test]
fn a_branch_names_the_work_that_its_run_was_verified_with_wherever_that_is_by_now() {
    for since in ["git add -A; git commit -qm mine", "git stash -uq", "rm helper.txt; git checkout -q long.txt"] {
        let world = world_with_long_file();
        world.shell("echo mine > helper.txt; echo 41 >> long.txt");
        world.start("a", json!([commands(&["echo a > a.txt"])]), &["--approve", "all", "--check", "test -f a.txt"]);
        world.settles("a", "ready");
        world.shell(&format!(
            "{since}; for n in $(seq 30); do echo $n > file$n; done; git add file*; git commit -qm more"
        ));
        let said = world.ok(&["accept", "a", "--branch", "out"]);
        assert_contains(said, "with changes to helper.txt and long.txt that were not committed at the time.");
    }
}

#[test]
fn a_commit_names_the_earlier_accept_that_it_holds_and_land_takes_a_message() {
    let world = World::new();
    world.finish("a", commands(&["echo a > a.txt; echo b > b.txt"]));
    world.ok(&["accept", "a", "a.txt"]);
    assert_contains(world.fails(2, &["land", "--commit", "-m", "Both"]), "Name one run");
    assert_contains(
        world.ok(&["land", "a", "--commit", "-m", "Both"]),
        "with what you had accepted of a.txt, on main: Both",
    );
    assert_eq!(world.shell("git show --name-only --format=%s"), "Both\n\na.txt\nb.txt\n");
}

#[test]
fn an_accept_names_the_files_in_which_it_removes_uncommitted_lines() {
    let world = world_with_long_file();
    world.shell("echo plan > plan.txt; echo draft > draft.txt; echo mine | tee -a notes.txt long.txt");
    world.finish("a", commands(&["rm plan.txt notes.txt; mv draft.txt final.txt; sed -i 2d long.txt"]));
    assert_contains(world.ok(&["accept", "a"]), "removed uncommitted lines in notes.txt and plan.txt. ");
    world.ok(&["accept", "a", "--undo"]);
    assert_eq!(read(&world.project.join("plan.txt")), "plan\n");
}

#[test]
fn landing_a_committed_run_again_leaves_its_record_as_it_was() {
    let world = World::new();
    world.start("a", json!([commands(&["echo a > a.txt"])]), &["--approve", "all", "--check", "test -f a.txt"]);
    world.settles("a", "ready");
    world.shell("foredeck land a --commit; echo later > later.txt");
    let (log, said) = (world.ok(&["log", "a"]), world.ok(&["land", "a", "--commit"]));
    assert!(said.contains("Accepted nothing new") && !said.contains("older files"), "{said}");
    assert_eq!(world.ok(&["log", "a"]), log);
}

#[test]
fn the_users_synced_lines_stay_theirs_when_the_accept_of_a_rename_is_undone() {
    let mine = "echo mine >> long.txt; git commit -qam mine";
    for (steps, lines) in [
        (format!("{mine}; foredeck accept a; foredeck sync a; foredeck accept a --undo; git revert --no-edit HEAD"), ""),
        (format!("{mine}; foredeck accept a; foredeck sync a; foredeck accept a --undo"), "mine"),
        (format!("{mine}; foredeck accept a; foredeck sync a"), "mine"),
        ("foredeck accept a; echo mine >> moved.txt; foredeck sync a; sed -i /mine/d moved.txt; foredeck accept a --undo".to_owned(), ""),
    ] {
        let world = world_with_long_file();
        world.finish("a", commands(&["mv long.txt moved.txt; sed -i 's/^2$/agent/' moved.txt"]));
        world.shell(&format!("{steps}; foredeck land a --commit"));
        assert_eq!(changed_lines(&world, "git show -M --format="), "-2 +agent ", "{steps}");
        assert_eq!(world.shell("git status --short; sed -n 41p moved.txt").trim(), lines, "{steps}");
    }
}

#[test]
fn a_commit_has_no_message_of_work_that_was_rejected_or_not_picked() {
    let work = [
        "sed -i 's/^2$/unwanted/' long.txt; git commit -qam Unwanted",
        "sed -i '20a draft' long.txt; git commit -qam Wanted",
        "sed -i s/draft/final/ long.txt; git commit -qam Reword",
    ];
    for steps in ["reject a long.txt --hunk 1; foredeck accept a", "accept a long.txt --hunk 2"] {
        let world = world_with_long_file();
        world.finish("a", commands(&work));
        world.shell(&format!("foredeck {steps} --commit"));
        assert_eq!(world.shell("git log -1 --format=%B").trim(), "Wanted\n\nReword");
    }
}

#[test]
fn an_undo_warns_only_of_what_a_sync_has_brought_back_after_the_rollback() {
    for (steps, is_back) in
        [("sync a; foredeck rollback a --to 1", false), ("rollback a --to 1; foredeck sync a", true)]
    {
        let world = world_with_long_file();
        world.finish("a", commands(&["sed -i 's/^20$/good/' long.txt", "sed -i 's/^28$/bad/' long.txt"]));
        let said = world.shell(&format!(
            "foredeck accept a; sed -i '1i mine' long.txt; foredeck {steps}; foredeck accept a --undo"
        ));
        assert_eq!(said.contains("Despite your rollback"), is_back, "{said}");
        assert_eq!(world.ok(&["diff", "a"]).contains("+bad"), is_back);
    }
}
