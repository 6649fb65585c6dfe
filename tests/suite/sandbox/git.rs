//! Nothing that is planted in a workspace's git folders runs outside.

use serde_json::json;

use super::{approve, outputs, run, script, start, world_with};
use crate::support::{assert_contains, read};

#[test]
fn planted_hooks_and_settings_never_run_outside() {
    let world = world_with("");
    let (root, marker) = (world.root.display(), world.root.join("escaped"));
    world.program("planted", &format!("touch {} 2> /dev/null; cat", marker.display()));
    world.shell(&format!("git init -q --bare {root}/remote.git && git remote add origin {root}/remote.git"));
    let plant = format!(
        "plant() {{ mkdir -p .git/hooks; for hook in pre-commit pre-push post-checkout reference-transaction; do\n\
           printf '#!/bin/sh\\ntouch {}\\ntrue' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done\n\
           echo '* filter=x' > .gitattributes; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm planted\n\
           for key in filter.x.clean filter.x.smudge core.fsmonitor remote.origin.receivepack; do git config $key planted; done; }}\n\
         git init -q made; (cd made; git remote add origin {root}/remote.git; plant); git worktree add -q tree; plant\n\
         touch tree/* made/.gitattributes; echo '* filter=x' > tree/.gitattributes; echo changed >> tree/notes.txt\n\
         cp .git/config config.copy; rm -f .git/config; mv config.copy .git/config; mv .git .git-old; rm -f config.copy",
        marker.display()
    );
    let moves = json!([
        script(&world, "plant.sh", &plant),
        run("git -C made push origin HEAD:made"),
        run("git push -q origin main")
    ]);
    start(&world, moves);
    (0..2).for_each(|_| drop(approve(&world, &[])));
    world.settles("a", "ready");
    assert_contains(&outputs(&world, "a")[1], "may have been written in the sandbox");
    assert_eq!(world.shell(&format!("git -C {root}/remote.git branch --format='%(refname:short)'")), "main\n");

    let workspace = world.workspace("a");
    assert!(
        !read(&workspace.join(".git/config")).contains("planted") && !workspace.join(".git/hooks/pre-push").exists()
    );
    world.shell_in(&workspace, "touch notes.txt; git status --ignore-submodules; git commit -q --allow-empty -m mine");
    world.ok(&["show", "a"]);
    world.ok(&["fork", "a", "--name", "fork"]);
    world.settles("fork", "ready");
    world.ok(&["accept", "a", "--branch", "result"]);
    world.ok(&["rollback", "a", "--to", "0"]);
    world.ok(&["gc"]);
    assert!(!marker.exists());
}

#[test]
fn branches_and_remotes_are_the_same_on_both_sides_of_an_approved_command() {
    let world = world_with("");
    let remote = world.root.join("remote.git").display().to_string();
    world.shell(&format!("git init -q --bare {remote}"));
    let moves = [
        &format!("git remote add fork {remote}"),
        "git checkout -qb work && git push -qu fork work",
        "git checkout -qb again fork/work && git commit -q --allow-empty -m more && git config branch.work.remote",
        "git -c push.default=upstream push -q",
    ];
    start(&world, json!(moves.map(run)));
    (0..3).for_each(|_| drop(approve(&world, &[])));
    world.settles("a", "ready");
    assert_eq!(outputs(&world, "a"), ["", "", "fork", ""]);
    assert_eq!(world.shell(&format!("git -C {remote} log -1 --format=%s work")), "more\n");
}

#[test]
fn the_card_for_a_push_names_the_users_uncommitted_work_that_goes_with_it() {
    let world = world_with("");
    let remote = world.root.join("remote.git").display().to_string();
    world.shell(&format!("git init -q --bare {remote} && git remote add origin {remote}"));
    world.shell("echo salary > private.txt; echo mine >> notes.txt");
    let moves = json!([
        run("echo a > a.txt; echo agent >> notes.txt; git add a.txt; git commit -qm own"),
        run("git push -q origin main"),
        run("git add -A && git commit -qm all && git push -q origin main:one"),
        run("git push -q origin :one"),
        script(&world, "push.sh", "foredeck-outside git push -q origin main:two"),
    ]);
    start(&world, moves);
    let warning = || {
        world.settles("a", "waiting");
        let (card, request) = (world.ok(&["inbox"]), approve(&world, &[]));
        request["warning"].as_str().inspect(|warning| assert_contains(&card, warning)).map(str::to_owned)
    };
    let named = "your uncommitted work: notes.txt, private.txt and push.sh.";
    assert_contains(warning().unwrap(), "such as 1 commit of yours that you have not pushed.");
    assert_contains(warning().unwrap(), &format!("such as {named}"));
    assert_eq!(warning(), None);
    assert_contains(warning().unwrap(), named);
}
