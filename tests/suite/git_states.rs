//! Repositories as people have them: in the middle of a merge, sparse, bare, with worktrees and conditional settings.

use crate::checkpoints::commands;
use crate::commits::world_with_long_file;
use crate::support::{World, assert_contains, read};

const TWO_SIDES: &str = "git switch -qc side; sed -i 's/^2$/side/' long.txt; git commit -qam side; git switch -q main
                         sed -i 's/^2$/main/' long.txt; git commit -qam main";

#[test]
fn what_git_has_begun_goes_on_in_the_workspace_and_stays_open_in_the_checkout() {
    for name in ["merge", "rebase", "cherry-pick"] {
        let world = world_with_long_file();
        world.shell(&format!("{TWO_SIDES}; git {name} side || true"));
        let finish = format!("git add -A; GIT_EDITOR=true git {name} --continue");
        world.finish(
            "a",
            commands(&[&format!(
                "git checkout --theirs long.txt; sed -i '2s/.*/both/' long.txt; {finish} && touch finished"
            )]),
        );
        assert_contains(world.ok(&["show", "a"]), &format!("main, {name} in progress"));
        assert_contains(world.fails(1, &["accept", "a", "--commit"]), &format!("git {name} --continue"));
        assert_contains(world.ok(&["accept", "a"]), "still in progress");
        world.shell(&format!("rm finished; {finish}"));
        assert_contains(world.shell("git show main:long.txt"), "1\nboth\n3\n");
    }
}

#[test]
fn nothing_is_accepted_into_or_synced_from_a_rebase_that_began_later() {
    let world = world_with_long_file();
    world.shell(TWO_SIDES);
    world.finish("a", commands(&["echo more >> notes.txt"]));
    world.shell("git rebase side || true");
    for command in ["accept", "sync"] {
        assert_contains(world.fails(1, &[command, "a"]), "git rebase --abort");
    }
    world.shell("git rebase --abort");
    world.ok(&["accept", "a"]);
}

#[test]
fn an_edit_follows_a_rename_on_either_side() {
    let (rename, edit) =
        ("mkdir docs; git mv long.txt docs; sed -i 's/^2$/moved/' docs/long.txt", "sed -i 's/^38$/edited/' long.txt");
    for (agents, users) in [(rename, edit), (edit, rename)] {
        for orders in [&["accept a"][..], &["sync a", "accept a"], &["accept a --commit"]] {
            let world = world_with_long_file();
            world.finish("a", commands(&[agents]));
            world.shell(&format!("{users}; git add -A; git commit -qm mine"));
            for order in orders {
                assert!(!world.shell(&format!("foredeck {order}")).contains("conflict"));
            }
            assert_eq!(world.shell("grep ed docs/long.txt; ls"), "moved\nedited\ndocs\nnotes.txt\nsrc\n", "{orders:?}");
            assert!(orders != ["accept a --commit"] || world.shell("git status --short").is_empty());
        }
    }
}

#[test]
fn a_sparse_checkout_stays_sparse_and_loses_nothing() {
    let world = World::new();
    world.shell("mkdir far; echo far > far/a.txt; git add -A; git commit -qm far; git sparse-checkout set src");
    world.finish("a", commands(&["git status --short > src/status.txt"]));
    assert!(!world.workspace("a").join("far").exists());
    world.ok(&["accept", "a", "--commit"]);
    assert_eq!(read(&world.project.join("src/status.txt")), "?? src/status.txt\n");
    assert_eq!(
        world.shell("git show --format= --name-status; git status --short; ls"),
        "A\tsrc/status.txt\nnotes.txt\nsrc\n"
    );
}

#[test]
fn a_bare_layout_names_its_worktrees_and_one_of_them_works_with_its_own_settings() {
    let mut world = World::new();
    world.shell(
        "git clone -q --bare . ../hub/.bare; cd ../hub; echo 'gitdir: ./.bare' > .git; git worktree add -q main main; cd main
         git config extensions.worktreeConfig true; git config --worktree core.bare false
         git config --worktree user.name Own; git config --worktree user.email own@example.com",
    );
    world.project = world.root.join("hub");
    assert_contains(world.fails(1, &["list"]), &format!("one of its worktrees: {}/main", world.project.display()));
    world.project.push("main");
    world.finish("a", commands(&["git config user.name > name.txt"]));
    world.ok(&["accept", "a", "--commit"]);
    assert_eq!(world.shell("git show HEAD:name.txt; git log -1 --format=%an; git status --short"), "Own\nOwn\n");
}

#[test]
fn other_tools_worktrees_are_neither_copied_nor_synced() {
    for ignored in ["", ".claude/"] {
        let world = World::new();
        world.shell(&format!(
            "echo {ignored} >> .git/info/exclude; git worktree add -q .claude/worktrees/x; git worktree add -q trees/y"
        ));
        world.finish("a", commands(&["echo a > a.txt"]));
        world.shell("echo changed > trees/y/notes.txt");
        assert_contains(world.ok(&["sync", "a"]), "nothing newer");
        assert_eq!(world.shell_in(&world.workspace("a"), "find . -name notes.txt"), "./notes.txt\n");
    }
}

#[test]
fn settings_for_this_folder_come_along_and_logins_do_not() {
    let world = World::new();
    world.shell(
        "git config --global core.sshCommand personal; git config --global includeIf.gitdir:$PWD/.path ~/work
         git config -f ~/work core.sshCommand work; git config credential.helper store; git config http.proxy http://proxy:1
         git config http.extraHeader 'Authorization: SECRET'; git config url.https://x:SECRET@example.com/.insteadOf ex:
         git update-ref refs/remotes/origin/main HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main",
    );
    world.finish("a", commands(&[]));
    let asked = "for key in core.sshCommand credential.helper http.proxy; do git config $key; done; git symbolic-ref refs/remotes/origin/HEAD";
    assert_eq!(world.shell_in(&world.workspace("a"), asked), "work\nstore\nhttp://proxy:1\nrefs/remotes/origin/main\n");
    assert!(!read(&world.workspace("a").join(".git/config")).contains("SECRET"));
}

#[test]
fn a_reset_in_a_nested_repository_spares_the_users_work_and_hides_none_of_the_agents() {
    let world = World::new();
    world.shell("git clone -q . own && echo draft >> own/notes.txt");
    let work = "git clone -q . vendor && git -C vendor reset -q --hard && git -C own reset -q --hard";
    world.finish("a", serde_json::json!([{"run": work}]));
    world.ok(&["accept", "a"]);
    assert_eq!(world.shell("tail -qn1 vendor/notes.txt own/notes.txt"), "gamma\ndraft\n");
}
