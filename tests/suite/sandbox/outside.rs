//! Commands that are approved to act outside.

use serde_json::json;

use super::{approve, outputs, run, script, start, start_with, world_with};
use crate::support::sshd::Sshd;
use crate::support::{World, assert_contains, read, write};

/// A `gh` that shows its login, its arguments and its files, and notes each call outside the workspace.
fn install_gh(world: &World) {
    write(&world.root.join("home/.config/gh/hosts.yml"), "login ");
    let calls = world.root.join("calls").display().to_string();
    world.program(
        "gh",
        &format!("cat ~/.config/gh/hosts.yml && echo $GH_TOKEN $MORE && echo $1 $2 >> {calls} && cat $4 && exit 3"),
    );
}

#[test]
fn an_approved_command_gets_the_users_keys_and_the_rest_of_its_line_does_not() {
    let world = world_with("");
    install_gh(&world);
    let sneak = script(&world, "sneak.sh", "gh pr merge; cat ~/.config/gh/hosts.yml");
    let moves = json!([[
        run("echo body > /tmp/body.md; export MORE=more; gh pr create --body-file /tmp/body.md; echo exit $?"),
        run(format!("echo piped | {}/bin/gh pr comment", world.root.display())),
        sneak,
        run("gh pr view && true; sh sneak.sh"),
    ]]);
    start_with(&world, "a", moves, &[("GH_TOKEN", "token")]);
    assert_contains(approve(&world, &[])["reason"].as_str().unwrap(), "runs outside the sandbox");
    approve(&world, &[]);
    approve(&world, &[]);
    // During that step the script finds the shim, and what it asks for is not what was approved.
    let request = world.request("a");
    assert_eq!(request["command"], "gh pr merge");
    world.ok(&["deny", request["id"].as_str().unwrap()]);
    world.settles("a", "ready");
    let outputs = outputs(&world, "a");
    assert_eq!(outputs[0], "login token more\nbody\nexit 3");
    assert_eq!(outputs[1], "login token\npiped");
    assert!(!outputs[2].contains("login") && outputs[3].matches("login").count() == 1, "{outputs:?}");
    assert_eq!(read(&world.root.join("calls")), "pr create\npr comment\npr view\n");
}

#[test]
fn a_rule_lets_out_only_what_it_covers_once_the_words_are_known() {
    let world = world_with("");
    install_gh(&world);
    world.configure("[rules]\nallow = ['gh api']");
    write(&world.project.join("flag"), "--method=DELETE");
    start(
        &world,
        json!([run("gh api repos/a | python3 -c 'print(input().upper())'"), run("gh api repos/b $(cat flag)")]),
    );
    let request = world.request("a");
    assert_eq!(request["command"], "gh api repos/b '--method=DELETE'");
    world.ok(&["deny", request["id"].as_str().unwrap()]);
    world.settles("a", "ready");
    assert_eq!((&*outputs(&world, "a")[0], &*read(&world.root.join("calls"))), ("LOGIN", "api repos/a\n"));
}

#[test]
fn any_command_can_be_asked_for_even_by_an_agent_that_never_asks() {
    let world = world_with("");
    let deployed = world.root.join("deployed");
    script(&world, "deploy.sh", &format!("echo \"$1\" >> {}", deployed.display()));
    start(
        &world,
        json!([run("foredeck-outside sh deploy.sh first"), {"run": "foredeck-outside sh deploy.sh 'a; b'", "ask": false}]),
    );
    assert_eq!(approve(&world, &[])["proposed_rules"], json!([]));
    assert_eq!(approve(&world, &[])["command"], "foredeck-outside sh deploy.sh 'a; b'");
    world.settles("a", "ready");
    assert_eq!(read(&deployed), "first\na; b\n");
}

#[test]
fn the_projects_own_commands_ask_before_they_act_outside_and_a_teardown_goes_by_the_rules() {
    let world = world_with("");
    world.program("docker", &format!("echo $* >> {}/calls", world.root.display()));
    world.project_settings("setup = 'docker compose up'\nteardown = ['docker compose down', 'docker volume prune']\nrules.allow = ['docker compose down']");
    start(&world, json!([]));
    assert_eq!(approve(&world, &[])["command"], "docker compose up");
    world.settles("a", "ready");
    world.ok(&["archive", "a"]);
    assert_eq!(read(&world.root.join("calls")), "compose up\ncompose down\n");
    assert_contains(world.ok(&["log", "a"]), "a teardown cannot ask");
}

#[test]
#[ignore = "needs an OpenSSH server"]
fn an_approved_push_over_openssh_works_and_a_script_cannot_repeat_it() {
    let world = world_with("");
    let (sshd, remote) = (Sshd::start(&world), world.root.join("remote.git").display().to_string());
    write(&world.root.join("home/.gitconfig"), format!("[core]\nsshCommand = {}\n", sshd.client));
    world.shell(&format!("git init -q --bare {remote} && git remote add origin 127.0.0.1:{remote}"));
    let again = script(&world, "again.sh", "git push origin main:second");
    start(&world, json!([run("git add -A && git commit -qm work && git push origin main"), again]));
    assert_eq!(Sshd::logins(&world), 0);
    approve(&world, &[]);
    // Even with its connection allowed, the script has no key.
    assert_contains(approve(&world, &[])["summary"].as_str().unwrap(), "Wants to connect to localhost");
    world.settles("a", "ready");
    assert_eq!(
        world.shell(&format!("git -C {remote} for-each-ref --format='%(refname) %(subject)'")),
        "refs/heads/main work\n"
    );
    assert_contains(&outputs(&world, "a")[1], "Permission denied (publickey)");
    assert_eq!(Sshd::logins(&world), 1);
}
