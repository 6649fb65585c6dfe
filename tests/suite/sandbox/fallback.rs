//! A machine that refuses the sandbox, and the defaults where it does not.

use std::process::Command;

use serde_json::{Value, json};

use super::{run, world_with};
use crate::support::terminal::{ENTER, Terminal};
use crate::support::{BINARY, World, assert_contains, read, write};

/// `foredeck` in a user namespace that may have no other, as under `user.max_user_namespaces = 0`.
fn without_namespaces(world: &World, arguments: &[&str]) -> std::process::Output {
    let limit = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
    let mut command = Command::new("/usr/bin/unshare");
    command.args(["--map-root-user", "/bin/sh", "-c", limit, "sh", BINARY]).args(arguments);
    command.env_clear().envs(world.environment()).current_dir(&world.project).output().unwrap()
}

#[track_caller]
fn assert_acts_as_edits(world: &World, remedy: &str) {
    assert_eq!(world.request("a")["command"], "python3 -c 1");
    assert!(world.workspace("a").join("edited.txt").exists());
    assert_eq!(world.show("a")["confinement"], "unavailable");
    assert_contains(world.ok(&["show", "a"]), remedy);
    let mut terminal = Terminal::open(world, &[]);
    terminal.sees("NO sandbox");
    terminal.sees("No sandbox, so `auto` acts as `edits`: cannot");
    terminal.press("i", "namespace");
    terminal.escape("Inbox 1 of 1");
    terminal.press("n", "[edits]");
}

fn moves() -> Value {
    json!([[{"edit": "edited.txt", "text": "x"}, run("python3 -c 1")]])
}

#[test]
fn with_namespaces_refused_auto_acts_as_edits_and_says_why() {
    let world = world_with("");
    let explained = without_namespaces(&world, &["explain", "--approve", "auto", "--json", "pytest"]);
    assert_contains(String::from_utf8_lossy(&explained.stderr), "sysctl user.max_user_namespaces");
    let explained: Value = serde_json::from_slice(&explained.stdout).unwrap();
    assert_eq!(json!([explained["verdict"], explained["contained"]]), json!(["ask", false]));
    assert_contains(String::from_utf8_lossy(&without_namespaces(&world, &["doctor"]).stdout), "`auto` acts as `edits`");

    world.agent("a", moves());
    assert!(
        without_namespaces(&world, &["run", "Do it", "--agent", "a", "--name", "a", "--approve", "auto"])
            .status
            .success()
    );
    assert_acts_as_edits(&world, "sudo sysctl user.max_user_namespaces");

    // Once that is mended, the run is contained when it goes on.
    world.ok(&["shutdown"]);
    world.ok(&["resume", "a"]);
    world.settles("a", "ready");
    assert_eq!(json!([world.show("a")["confinement"], world.show("a")["caveats"]]), json!(["contained", []]));
}

#[test]
fn where_mounts_and_landlock_are_both_refused_nothing_more_goes_ahead() {
    let world = world_with("");
    crate::faults::without_landlock(|| world.start("a", moves(), &["--approve", "auto", "--sandbox"]));
    assert_acts_as_edits(&world, "no Landlock");
}

#[test]
fn the_form_chooses_auto_and_a_script_gets_it_only_by_the_setting() {
    let world = world_with("");
    world.start("b", json!([]), &[]);
    assert_eq!(json!([world.show("b")["approve"], world.show("b")["confinement"]]), json!(["edits", "none"]));
    let explained = world.json(&["explain", "--approve", "auto", "pytest"]);
    assert_eq!(json!([explained["verdict"], explained["contained"]]), json!(["allow", true]));
    write(&world.project.join("go.mod"), "");
    let offer = world.command(&["init"]).output().unwrap().stderr;
    assert_contains(String::from_utf8_lossy(&offer), "default_approve");
    assert!(!read(&world.root.join("foredeck/config.toml")).contains("default_approve"));

    world.agent("a", moves());
    world.configure("default_agent = 'a' # mine");
    let mut terminal = Terminal::open(&world, &[]);
    terminal.press("n", "[auto]");
    terminal.press(&format!("Do it{ENTER}"), "2 ready");
    terminal.sees("contained");
    terminal.press(",", "default_approve");
    terminal.decide("save with auto", "\x01");
    terminal.sees("Saved and trusted");
    assert_contains(
        read(&world.root.join("foredeck/config.toml")),
        "default_agent = 'a' # mine\ndefault_approve = \"auto\"\n",
    );
    world.ok(&["run", "Again", "--name", "again"]);
    assert_eq!(world.show("again")["approve"], "auto");
}
