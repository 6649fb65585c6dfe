//! Kills in the ways that a later run gets its workspace: from a spare, from its parent, and after a wait in the queue.

use std::fs;

use serde_json::{Value, json};

use super::aim::{Aim, Operation};
use super::life::{Life, RUN, assert_same, await_file};
use crate::support::{Files, World, eventually, files, write};

fn start(world: &World, name: &str, after: &[&str]) -> Value {
    json!({"start": {"project": world.project, "task": "Work", "name": name, "agent": RUN, "after": after}})
}

fn start_and_kill(life: &mut Life<'_>, operation: Operation, name: &str, after: &[&str]) -> bool {
    let command = start(&life.world, name, after);
    let is_acknowledged = life.kill_command(operation, &command);
    life.recover();
    if !life.world.command(&["show", name]).output().unwrap().status.success() {
        assert!(!is_acknowledged, "an acknowledged run is lost");
        life.socket.ok(&command);
    }
    is_acknowledged
}

/// The run must end with these files, and with a whole set-up that was made for its own path.
fn finish(world: &World, name: &str, expected: &Files) {
    world.ok(&["resume", "--all"]);
    world.settles(name, "ready");
    let workspace = world.workspace(name);
    assert_eq!(world.shell_in(&workspace, "cat build/* | uniq -c").trim(), format!("20 {}", workspace.display()));
    let mut found = files(&workspace);
    found.retain(|path, _| !path.starts_with("build"));
    assert_same(&found, expected, name);
}

fn spares(world: &World) -> Vec<bool> {
    let links = fs::read_dir(world.root.join("foredeck/state/spares")).into_iter().flatten().flatten();
    links.map(|link| link.path().extension().is_none()).collect()
}

pub fn live(seed: u64, aim: &Aim) {
    let world = World::new();
    let [slow, built, slot] = ["slow", "built", "slot"].map(|name| world.gate(name));
    // Only the runs that are to leave a spare take their time.
    let set_up = format!(
        "if rm {}; then sleep 3; fi; mkdir -p build; for n in $(seq 20); do pwd > build/$n; done; : > {}; \
         while [ -e {} ]; do sleep 0.02; done",
        slow.display(),
        built.display(),
        slot.display()
    );
    write(&world.project.join(".gitignore"), "build/\n");
    write(&world.project.join(".foredeck.toml"), format!("setup = {}", json!(set_up)));
    world.agent(RUN, json!({"load": true, "turns": []}));
    world.configure("max_running = 1");
    let life = &mut Life::begin(world, seed, aim);
    life.world.ok(&["trust"]);
    life.edit_checkout("mine");
    let asked = files(&life.world.project);

    let leave_spare = |life: &mut Life<'_>, name: &str| {
        write(&slow, "");
        life.socket.ok(&start(&life.world, name, &[]));
        life.world.settles(name, "ready");
    };
    leave_spare(life, RUN);
    let _ = fs::remove_file(&built);
    eventually("the spare's set-up", || (built.exists() || spares(&life.world) == [true]).then_some(()));
    life.kill_while(Operation::MakeSpare, |world| spares(world) == [false]);
    if spares(&life.world) != [true] {
        leave_spare(life, "again");
        eventually("a spare", || (spares(&life.world) == [true]).then_some(()));
    }
    start_and_kill(life, Operation::TakeSpare, "warm", &[]);
    finish(&life.world, "warm", &asked);
    life.world.configure("spare_workspace = false");
    life.world.ok(&["gc"]);

    start_and_kill(life, Operation::StartChild, "child", &["warm"]);
    finish(&life.world, "child", &asked);

    write(&slot, "");
    fs::remove_file(&built).unwrap();
    life.socket.ok(&start(&life.world, "busy", &[]));
    await_file(&built);
    if start_and_kill(life, Operation::Queue, "queued", &[]) {
        life.edit_checkout("later");
        let runs = life.socket.ok(&json!({"list": {"project": null}}))["runs"]["runs"].take();
        let resume = json!({"steer": {"run": runs.as_array().unwrap().last().unwrap()["id"], "order": "resume"}});
        life.kill_command(Operation::StartQueued, &resume);
        life.recover();
    }
    fs::remove_file(&slot).unwrap();
    finish(&life.world, "queued", &asked);
}
