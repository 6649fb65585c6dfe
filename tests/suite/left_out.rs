//! Work that accept does not take is named, is kept, and is taken when the user names it.

use serde_json::{Value, json};

use crate::checkpoints::commands;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_contains, eventually, files, read, write};

fn ignoring(patterns: &str) -> World {
    let world = World::new();
    write(&world.project.join(".gitignore"), patterns);
    world.shell("git commit -qam ignore");
    world
}

fn left_out(world: &World) -> Value {
    world.show("r")["left_out"].take()
}

fn with_uncommitted_work() -> World {
    let world = World::new();
    world.shell("echo MINE >> notes.txt; echo DRAFT > draft.md");
    world
}

#[test]
fn an_ignored_deliverable_is_named_kept_and_taken_by_name() {
    let world = ignoring("reports/\nnode_modules/\n__pycache__/\n*.log\n");
    let noise = "mkdir -p node_modules/a src/__pycache__; touch node_modules/a/index.js src/__pycache__/a.pyc test.log";
    world.finish("r", commands(&["echo x >> notes.txt; mkdir reports; echo findings > reports/audit.md", noise]));
    assert_eq!(left_out(&world), json!([{"path": "reports/", "why": "ignored"}]));
    let diff = world.command(&["diff", "r"]).output().unwrap();
    assert_contains(String::from_utf8_lossy(&diff.stderr), "Left out: reports/");
    assert_contains(world.ok(&["accept", "r"]), "Left out: reports/ (ignored by git)");
    assert_contains(world.ok(&["gc"]), "reports/");
    assert_contains(world.fails(1, &["discard", "r"]), "foredeck accept r reports/");

    world.ok(&["accept", "r", "reports/"]);
    assert_eq!((read(&world.project.join("reports/audit.md")), left_out(&world)), ("findings\n".to_owned(), json!([])));
    world.ok(&["accept", "r", "--undo"]);
    assert!(!world.project.join("reports/audit.md").exists());
    world.fails(1, &["discard", "r"]);
    world.ok(&["gc", "--force"]);
    assert!(!world.workspace("r").exists());
}

#[test]
fn a_named_file_never_overwrites_the_users_own() {
    let world = ignoring(".env\n");
    write(&world.project.join(".env"), "KEY=mine\n");
    world.finish("r", commands(&["echo KEY=example > .env"]));
    assert_contains(world.fails(1, &["accept", "r", ".env"]), ".env");
    assert_eq!(read(&world.project.join(".env")), "KEY=mine\n");
}

#[test]
fn a_verdict_says_when_it_may_not_hold_in_the_checkout() {
    let world = ignoring("lib/\n");
    let work = commands(&["mkdir lib; echo true > lib/util.sh; echo '. ./lib/util.sh' > app.sh; echo b > b.txt"]);
    world.start("r", json!([work]), &["--approve", "all", "--check", "sh ./app.sh"]);
    world.settles("r", "ready");
    assert_contains(world.ok(&["show", "r"]), "may rest on lib/");
    assert_contains(world.ok(&["accept", "r", "b.txt"]), "This part alone has not been verified");
    assert_contains(world.ok(&["land", "r"]), "may rest on lib/");
}

#[test]
fn a_worktree_inside_the_workspace_is_named_while_it_has_work() {
    let world = World::new();
    world.finish(
        "r",
        commands(&["git worktree add -q .trees/idle; git worktree add -q .trees/busy; echo x > .trees/busy/x"]),
    );
    assert_eq!(left_out(&world), json!([{"path": ".trees/busy/", "why": "worktree"}]));
    world.ok(&["accept", "r"]);
    assert!(!world.project.join(".trees/busy").exists());
    assert_contains(world.fails(1, &["discard", "r"]), ".trees/busy/");
}

#[test]
fn of_the_set_ups_files_only_those_that_were_edited_are_named() {
    let world = World::new();
    world.project_settings("setup = 'echo port=1 > local.ini; echo made > other.ini'");
    world.finish("r", commands(&["echo debug=1 >> local.ini"]));
    assert_eq!(left_out(&world), json!([{"path": "local.ini", "why": "setup"}]));
    world.ok(&["accept", "r", "local.ini"]);
    assert_eq!(read(&world.project.join("local.ini")), "port=1\ndebug=1\n");
    assert!(!world.project.join("other.ini").exists());
}

#[test]
fn an_edit_by_hand_during_a_check_is_named_and_can_be_taken() {
    let world = World::new();
    let [began, go] = ["began", "go"].map(|name| world.gate(name).display().to_string());
    let check = format!("test -e a.txt && touch {began} && until [ -e {go} ]; do sleep .02; done");
    world.start("r", json!([commands(&["echo a > a.txt"])]), &["--approve", "all", "--check", &check]);
    eventually("the check", || world.gate("began").exists().then_some(()));
    world.shell_in(&world.workspace("r"), "echo MINE >> notes.txt");
    world.open_gate("go");
    world.settles("r", "ready");
    assert_eq!(left_out(&world), json!([{"path": "notes.txt", "why": "set_aside"}]));
    assert_contains(world.ok(&["accept", "r"]), "Left out: notes.txt");
    world.ok(&["gc"]);
    assert_contains(world.ok(&["accept", "r", "notes.txt"]), "the version that was set aside");
    assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ngamma\nMINE\n");
}

#[test]
fn no_git_command_of_an_agent_offers_the_loss_of_uncommitted_work() {
    let discarding = [
        "git reset --hard; git clean -fd",
        "git checkout -- .",
        "git restore notes.txt",
        "git checkout --ours notes.txt",
        "git checkout --theirs .",
        "git stash -u",
        "git stash -u; git stash pop",
        "git show HEAD:notes.txt > notes.txt",
        "git switch -c try; git add -A; git commit -m try; git switch main",
        "git checkout -b try; git add -A; git commit -m try; git checkout main",
        "git add -A; git commit -m try; git revert --no-edit HEAD",
        "echo 'git clean -fd' > ../tidy.sh; sh ../tidy.sh",
        "echo 'git stash -u' > ../tidy.sh; sh ../tidy.sh",
    ];
    for command in discarding {
        let world = with_uncommitted_work();
        world.finish("r", commands(&[command, "sed -i s/alpha/first/ notes.txt"]));
        world.ok(&["land"]);
        assert_eq!(world.shell("cat notes.txt draft.md"), "first\nbeta\ngamma\nMINE\nDRAFT\n", "{command}");
    }
}

#[test]
fn the_loss_of_uncommitted_work_is_taken_when_it_is_named_or_deliberate() {
    let world = with_uncommitted_work();
    let elsewhere = "echo 'git init -q ../other; git -C ../other clean -fd; rm draft.md' > ../own.sh; sh ../own.sh";
    world.finish("r", commands(&["git checkout -- notes.txt", elsewhere]));
    assert_eq!(left_out(&world), json!([{"path": "notes.txt", "why": "uncommitted"}]));
    world.ok(&["accept", "r"]);
    assert_eq!(world.shell("git status --porcelain"), " M notes.txt\n");
    world.ok(&["accept", "r", "notes.txt"]);
    assert_eq!(world.shell("git status --porcelain"), "");
}

#[test]
fn a_reset_to_before_a_file_was_committed_does_not_take_its_uncommitted_lines() {
    let world = World::new();
    world.shell("echo old > later.txt; git add -A; git commit -qm later; echo MINE >> later.txt");
    world.finish("r", commands(&["git reset --hard HEAD~"]));
    assert_contains(world.fails(1, &["accept", "r"]), "later.txt");
    assert_eq!(read(&world.project.join("later.txt")), "old\nMINE\n");
    world.shell("git restore later.txt");
    assert_contains(world.ok(&["accept", "r"]), "The agent had dropped or rewritten 1 commit of yours");
}

#[test]
fn uncommitted_work_that_an_agent_stashes_and_brings_back_is_no_change() {
    let world = with_uncommitted_work();
    let before = files(&world.project);
    world.finish("r", commands(&["git stash -u", "true", "git stash pop"]));
    assert_eq!((world.ok(&["diff", "r"]), left_out(&world)), (String::new(), json!([])));
    world.ok(&["accept", "r"]);
    assert_eq!(files(&world.project), before);
}

#[test]
fn the_dashboard_names_it_in_the_review_and_before_an_accept_or_a_discard() {
    let world = ignoring("reports/\n");
    world.finish("r", commands(&["echo x >> notes.txt; mkdir reports; echo findings > reports/audit.md"]));
    let mut terminal = Terminal::open(&world, &["r"]);
    terminal.sees("Left out: reports/");
    terminal.press("d", "gamma");
    terminal.sees("Left out: reports/");
    world.ok(&["accept", "r"]);
    terminal.sees("It has no other changes to review");
    terminal.press("D", "What accept left out will be LOST: reports/");
}

#[test]
fn naming_a_folder_never_takes_the_loss_of_uncommitted_work_and_a_stash_is_named() {
    let world = World::new();
    world.shell("echo MINE > src/mine.py; echo MINE >> src/tax.py");
    let before = world.shell("cat src/*");
    let work = commands(&["echo idea > idea.md", "git stash -u", "mkdir docs; echo new > docs/a.md; echo b > b.md"]);
    world.start("r", json!([work]), &["--approve", "all", "--check", "test -e b.md"]);
    world.settles("r", "ready");
    assert_contains(world.ok(&["show", "r"]), "was reached without your changes to src/mine.py and src/tax.py");
    assert_contains(world.fails(1, &["accept", "r", "src/"]), "src");
    let accepted = world.ok(&["accept", "r"]);
    assert_contains(&accepted, "Not taken: commits in the workspace's `stash@{0}`");
    assert!(!accepted.contains("PATH"), "{accepted}");
    assert_eq!(world.shell("cat src/*"), before);
}

#[test]
fn repeating_the_accept_of_a_file_never_removes_uncommitted_lines() {
    let world = with_uncommitted_work();
    world.finish("r", commands(&["git stash", "sed -i s/alpha/first/ notes.txt; echo b > b.md"]));
    world.ok(&["accept", "r", "notes.txt"]);
    assert_contains(world.fails(1, &["accept", "r", "notes.txt"]), "no changes in notes.txt");
    assert_eq!(read(&world.project.join("notes.txt")), "first\nbeta\ngamma\nMINE\n");
}

#[test]
fn taking_half_of_a_rename_names_the_other_half() {
    let world = World::new();
    world.finish("r", commands(&["git mv notes.txt readme.txt; git mv src/tax.py vat.py; touch other"]));
    let warning = |arguments: &[&str]| String::from_utf8(world.command(arguments).output().unwrap().stderr).unwrap();
    assert_contains(warning(&["reject", "r", "readme.txt"]), "To reject all of it, also name notes.txt.");
    assert_contains(warning(&["accept", "r", "src"]), "src/tax.py was renamed to vat.py. To accept all of it, also");
    assert_eq!(world.shell("git status --short"), " D src/tax.py\n");
    assert_eq!(warning(&["reject", "r", "notes.txt"]), "");
    world.ok(&["accept", "r"]);
    assert_eq!(world.shell("git status --short"), " D src/tax.py\n?? other\n?? vat.py\n");
}

#[test]
fn what_the_user_has_removed_since_an_accept_comes_back_after_an_undo() {
    let world = World::new();
    world.finish("r", commands(&["echo a > a.md; echo b > b.md"]));
    world.ok(&["accept", "r"]);
    world.shell("rm a.md");
    assert_contains(world.ok(&["accept", "r"]), "run `foredeck accept r --undo` and accept again");
    assert_contains(world.ok(&["accept", "r", "--undo"]), "1 file back as before");
    world.ok(&["accept", "r"]);
    assert_eq!(world.shell("git status --short"), "?? a.md\n?? b.md\n");
}

#[test]
fn a_file_that_git_removed_and_the_agent_wrote_anew_does_not_replace_the_users() {
    let world = with_uncommitted_work();
    world.finish("r", commands(&["git stash -u && echo follow up >> draft.md"]));
    assert_contains(world.fails(1, &["accept", "r"]), "draft.md");
    assert_eq!(read(&world.project.join("draft.md")), "DRAFT\n");
    let review = world.command(&["review", "r"]).output().unwrap();
    assert_contains(String::from_utf8_lossy(&review.stderr), "Left out: notes.txt");
}

#[test]
fn an_agent_that_switches_to_another_branch_does_not_undo_the_users_commits() {
    let elsewhere = "git switch -qc other main; echo theirs > theirs.txt; git add -A; git commit -qm theirs";
    let moves = [
        ("git switch -c docs main", ""),
        ("git -c alias.back=checkout back HEAD~", ""),
        ("git switch other", "?? theirs.txt\n"),
    ];
    for (away, also) in moves {
        let world = World::new();
        world.shell(&format!("{elsewhere}; git switch -qc work main"));
        world.shell("echo mine > mine.txt; echo MINE >> notes.txt; git add -A; git commit -qm mine");
        world.finish("r", commands(&[&format!("{away}; sed -i s/alpha/first/ notes.txt")]));
        assert_contains(world.ok(&["accept", "r"]), "mine.txt (git removed your own or accepted work on it");
        assert_eq!(world.shell("git status --short"), format!(" M notes.txt\n{also}"), "{away}");
        assert_eq!(read(&world.project.join("notes.txt")), "first\nbeta\ngamma\nMINE\n", "{away}");
        world.ok(&["accept", "r", "mine.txt"]);
        assert!(!world.project.join("mine.txt").exists());
    }
}

#[test]
fn a_commit_of_the_users_that_the_agent_returns_to_amends_or_reverts_is_not_left_out() {
    let work = [
        (&["git switch main", "echo a > a.md", "git switch work"][..], "?? a.md\n"),
        (&["echo other > mine.txt; git commit -qa --amend -m other", "git stash"], " M mine.txt\n"),
        (&["git revert --no-edit HEAD"], " D mine.txt\n"),
    ];
    for (steps, changes) in work {
        let world = World::new();
        world.shell("git switch -qc work; echo mine > mine.txt; git add -A; git commit -qm mine");
        world.finish("r", commands(steps));
        assert_eq!(left_out(&world), json!([]), "{steps:?}");
        world.ok(&["accept", "r"]);
        assert_eq!(world.shell("git status --short"), changes, "{steps:?}");
    }
}

#[test]
fn uncommitted_work_stays_whichever_program_writes_gits_version_over_it() {
    for command in [
        "git diff | /usr/bin/patch -p1 -R",
        "git archive HEAD | /usr/bin/tar xf -",
        "git -c alias.undo='reset --hard' undo",
    ] {
        let world = with_uncommitted_work();
        world.finish("r", commands(&[command, "echo a > a.md"]));
        assert!(!read(&world.workspace("r").join("notes.txt")).contains("MINE"), "{command} did nothing");
        assert_contains(world.ok(&["accept", "r"]), "Left out: notes.txt");
        assert_contains(read(&world.project.join("notes.txt")), "MINE");
    }
}

#[test]
fn a_verdict_outlasts_freeing_the_workspace_and_undoing_the_accept() {
    let world = ignoring("*.log\nbuild/\n");
    let work = commands(&["echo a > a.md; echo x > run.log; mkdir -p build empty; echo x > build/out"]);
    world.start("r", json!([work]), &["--approve", "all", "--check", "test -e a.md"]);
    world.settles("r", "ready");
    world.ok(&["accept", "r"]);
    world.ok(&["gc"]);
    world.ok(&["accept", "r", "--undo"]);
    assert_eq!(world.show("r")["progress"]["stale"], false, "{}", world.ok(&["log", "r"]));
    world.ok(&["accept", "r"]);
    assert_eq!(read(&world.project.join("a.md")), "a\n");
}

#[test]
fn what_the_user_removes_after_accepting_a_whole_run_stays_removed_after_a_rollback_past_the_first_accept() {
    let world = World::new();
    let turns = [commands(&["echo a > a.md"]), commands(&["echo b > b.md"])];
    world.start("r", json!(turns), &["--approve", "all"]);
    world.settles("r", "ready");
    world.ok(&["accept", "r"]);
    world.ok(&["rollback", "r", "--to", "1"]);
    world.ok(&["accept", "r"]);
    world.shell("rm a.md");
    world.ok(&["say", "r", "More"]);
    world.settles("r", "ready");
    world.ok(&["accept", "r"]);
    assert_eq!(world.shell("git status --short"), "?? b.md\n");
}

#[test]
fn commits_left_on_a_detached_head_are_named_and_kept() {
    let world = World::new();
    let aside = "git checkout -q --detach; echo p > p.md; git add -A; git commit -qm p; git checkout -q main";
    let look = "git checkout -q --detach; git checkout -q main";
    world.finish(
        "r",
        commands(&[look, aside, "echo a > a.md; git add -A; git commit -qm a; git commit -q --amend -m b"]),
    );
    let commit = world.shell_in(&world.workspace("r"), "git log -g --grep '^p$' --format=%h --abbrev=8 -1");
    assert_contains(
        world.ok(&["accept", "r"]),
        &format!("Not taken: commits in the workspace's `{}`. ", commit.trim()),
    );
    assert_contains(world.fails(1, &["discard", "r"]), commit.trim());
}

#[test]
fn a_refused_discard_gives_a_command_for_each_kind_of_work() {
    let world = World::new();
    world.shell("echo reports/ >> .gitignore; git commit -qam ignore");
    let aside = "git checkout -qb idea; echo p > p.md; git add -A; git commit -qm p; git checkout -q main";
    world.finish("r", commands(&[aside, "echo a > a.md; mkdir reports; echo r > reports/r.md"]));
    let refusal = world.fails(1, &["discard", "r"]);
    let remedy = refusal.split("Keep them with").nth(1).unwrap().split(", or lose").next().unwrap();
    for command in remedy.split('`').skip(1).step_by(2) {
        match command.strip_prefix("foredeck ") {
            Some(arguments) => world.ok(&arguments.split(' ').collect::<Vec<_>>()),
            None => world.shell(command),
        };
    }
    world.ok(&["discard", "r"]);
    assert_eq!(world.shell("cat a.md reports/r.md; git show r-idea:p.md"), "a\nr\np\n");
}

#[test]
fn a_document_that_the_agent_types_into_a_build_folder_is_listed() {
    let world = ignoring("build/\n");
    world
        .finish("r", commands(&["mkdir build; seq 3 > build/out; cd build; cat > ./report.md <<'END'\nFindings\nEND"]));
    assert_eq!(world.show("r")["left_out"], json!([{"path": "build/report.md", "why": "ignored"}]));
    world.finish(
        "s",
        commands(&["mkdir build && printf 'a\\n' > build/a.md", "seq 3 >> build/b.rst; echo x > build/x.o"]),
    );
    assert_contains(world.ok(&["brief", "s"]), "Nothing to accept, but 2 paths left out.");
    assert_contains(world.fails(1, &["discard", "s"]), "`foredeck accept s build/a.md build/b.rst`");
}

#[test]
fn an_accepted_change_that_the_agent_takes_back_with_git_is_named_and_can_be_taken() {
    for (command, is_taken) in [(&["accept", "r", "notes.txt"][..], true), (&["land", "r"], false)] {
        let world = World::new();
        let turns = [commands(&["echo more >> notes.txt"]), commands(&["git restore notes.txt; echo b > b.txt"])];
        world.start("r", json!(turns), &["--approve", "all"]);
        world.settles("r", "ready");
        world.shell("foredeck accept r; foredeck say r 'Take it back'");
        world.settles("r", "ready");
        let said = world.ok(command);
        assert_eq!(
            said.matches("accepted work on notes.txt. You still have it").count(),
            usize::from(!is_taken),
            "{said}"
        );
        assert_eq!(read(&world.project.join("notes.txt")).contains("more"), !is_taken);
    }
}

#[test]
fn a_discard_keeps_a_copy_of_accepted_work_that_the_checkout_has_lost() {
    let world = World::new();
    world.finish("whole", commands(&["echo w > whole.txt"]));
    assert_eq!(world.shell("foredeck accept whole > /dev/null; foredeck discard whole"), "whole is discarded.\n");
    world.finish("r", commands(&["echo a > a.txt; echo b > b.txt"]));
    let said = world.shell("foredeck accept r; foredeck gc; rm a.txt; foredeck discard r");
    assert_contains(&said, "r is discarded. Your checkout no longer has what you accepted in a.txt. ");
    world.ok(&["gc"]);
    let place = said.trim().rsplit_once(" days, in ").unwrap().1;
    assert_eq!(world.shell(&format!("cd '{place}'; ls; cat a.txt")), "a.txt\na\n");
}

#[test]
fn a_discard_keeps_a_copy_of_uncommitted_work_that_an_accept_has_removed() {
    let world = World::new();
    world.shell("echo mine >> notes.txt; echo plan > plan.txt; echo draft > draft.txt");
    let turns = json!([
        commands(&["sed -i s/alpha/agent/ notes.txt; mv draft.txt final.txt"]),
        commands(&["sed -i /agent/d notes.txt"])
    ]);
    world.start("kind", turns, &["--approve", "all"]);
    let said = world.shell("foredeck wait kind; foredeck accept kind; foredeck say kind more; foredeck wait kind; foredeck accept kind; foredeck discard kind");
    assert!(said.ends_with("kind is discarded.\n"), "{said}");
    world.finish("r", commands(&["sed -i /mine/d notes.txt; rm plan.txt"]));
    let said = world.shell("foredeck accept r; foredeck discard r --force");
    assert_contains(&said, "Its accept had removed uncommitted work of yours in notes.txt and plan.txt. ");
    let place = said.trim().rsplit_once(" days, in ").unwrap().1;
    assert_eq!(world.shell(&format!("foredeck gc > /dev/null; cd '{place}'; cat *")), "beta\ngamma\nmine\nplan\n");
}

#[test]
fn a_note_among_build_output_outlasts_the_workspace_for_a_month() {
    let world = ignoring("build/\nnode_modules/\n");
    for (run, command) in [("r", &["gc"][..]), ("s", &["discard", "s"])] {
        world.finish(run, commands(&["mkdir build node_modules; echo x | tee build/a.o node_modules/b.js"]));
        world.shell_in(&world.workspace(run), &format!("echo mine-{run} > build/note.txt"));
        world.ok(&["shutdown"]);
        assert_eq!(world.show(run)["left_out"], json!([]));
        world.ok(command);
        assert!(!world.workspace(run).exists());
        assert_contains(world.ok(&["log", run]), "Kept build/note.txt for 30 days, in ");
    }
    let salvage = world.root.join("foredeck/state/salvage");
    let kept = || world.shell_in(&salvage, "find . -type f | sort | xargs cat");
    assert_eq!(kept(), "mine-r\nmine-s\n");
    world.shell_in(&salvage, "touch -t 202001010000 r-*");
    world.ok(&["gc"]);
    assert_eq!(kept(), "mine-s\n");
}

#[test]
fn an_edit_of_accepted_lines_is_the_agents_own_though_git_runs_beside_it() {
    for second in [
        "sed -i /debug/d notes.txt; sed -i s/1/2/ new.txt; git diff; git commit -qam tidy",
        "sed -i /debug/d notes.txt; sed -i s/1/2/ new.txt; git checkout src/tax.py",
    ] {
        let world = World::new();
        let turns = [commands(&["echo debug >> notes.txt; echo 1 > new.txt"]), commands(&[second])];
        world.start("r", json!(turns), &["--approve", "all"]);
        world.settles("r", "ready");
        world.shell("foredeck accept r; foredeck say r 'Tidy up'");
        world.settles("r", "ready");
        assert_eq!(world.show("r")["left_out"], json!([]), "{second}");
        world.ok(&["land", "r", "--commit"]);
        assert_eq!(world.shell("git show --format= --name-only; cat new.txt; git status --short"), "new.txt\n2\n");
    }
}

#[test]
fn taking_a_side_with_git_after_a_syncs_conflict_keeps_the_users_lines() {
    for commit in ["", "git commit -qam mine"] {
        let world = World::new();
        let turns =
            [commands(&["echo agent >> notes.txt; echo b > b.txt"]), commands(&["git checkout --ours notes.txt"])];
        world.start("r", json!(turns), &["--approve", "all"]);
        world.settles("r", "ready");
        world.shell(&format!("echo mine >> notes.txt\n{commit}\nforedeck sync r"));
        world.settles("r", "ready");
        assert_contains(world.ok(&["accept", "r"]), "Left out: notes.txt");
        assert_eq!(read(&world.project.join("notes.txt")), "alpha\nbeta\ngamma\nmine\n");
    }
}
