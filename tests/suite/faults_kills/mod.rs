//! SIGKILL of the supervisor in every operation of a run's life. `FOREDECK_SEEDS` is the least number of kills.
//!
//! After each: what was acknowledged is still there, no action has run without an approval of its own, the
//! checkout holds all of an accept or none, no process is left, and the run goes on to the right files.
//! A seed fixes the random draws, but not how far the supervisor gets in that time.

mod aim;
mod life;
mod starts;
mod victim;

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::support::{Files, World, files, write};
use aim::{Aim, Operation};
use life::{Life, RUN, assert_same, await_file, steer};

/// That each step writes.
const FILES: usize = 40;
const TURNS: usize = 50;
const MESSAGE: &str = "Mind the rounding";

/// Leaves a process in the background, waits at its gate, and then writes a folder of files.
fn script(world: &World, name: &str, folder: &str) -> String {
    let gate = world.gate(name).display().to_string();
    format!(
        "sleep 600 > /dev/null 2>&1 & until [ -e {gate} ]; do : > {gate}-reached; sleep 0.01; done; \
         mkdir -p {folder}; for n in $(seq {FILES}); do echo {name} $n > {folder}/$n; done"
    )
}

fn project() -> World {
    let world = World::new();
    let action = format!(
        "printf . >> {}; {}; echo new > notes.txt; rm -rf src; : > {}",
        world.gate("actions").display(),
        script(&world, "action", "work"),
        world.gate("acted").display()
    );
    write(&world.project.join("action.sh"), action);
    let turn = json!([{"run": "sh action.sh"}, {"edit": "done.txt", "text": "done\n"}]);
    world.agent(RUN, json!({"load": true, "turns": vec![turn; TURNS]}));
    world
}

/// From nothing to a verified run.
fn work(life: &mut Life<'_>) {
    let set_up = format!("{}; echo churn >> .gitignore", script(&life.world, "set-up", "installed"));
    life.world.project_settings(&format!("setup = [{}]", json!(set_up)));
    let check = format!("test -e done.txt || exit 1; {}", script(&life.world, "check", "reports"));
    let start = json!({"start": {
        "project": life.world.project, "task": "Work", "name": RUN, "agent": RUN, "goal": {"checks": [check]},
    }});
    let is_acknowledged = life.kill_command(Operation::Start, &start);
    life.recover();
    if life.run().is_null() {
        assert!(!is_acknowledged, "an acknowledged run is lost");
        life.socket.ok(&start);
    }

    life.pass_gate("set-up");
    life.kill_in_background(Operation::SetUp, |run| !run["verifying"].is_null() && run["preparation"] != "done");

    let request = life.drive("the request", |run| !run["requests"][0].is_null())["requests"][0].take();
    let approval = life.approval(&request);
    if life.kill_command(Operation::Approve, &approval) {
        life.promise(r#""by":"user""#);
    }
    life.recover();
    assert!(life.socket.call(&approval).is_err(), "a request was decided again after a crash");

    life.pass_gate("action");
    await_file(&life.world.gate("acted"));
    life.approves = false;
    life.kill_in_background(Operation::Checkpoint, |run| run["head"]["unaccepted"]["files"] == 0);

    life.pass_gate("check");
    life.kill_in_background(Operation::Verification, |run| !run["verifying"].is_null());
    life.drive_until_ready();
    // From here on the agent does nothing in its turns.
    write(&life.world.root.join(format!("{RUN}.turn")), ".".repeat(TURNS));
}

fn say(life: &mut Life<'_>) {
    let is_acknowledged = life.kill_command(Operation::Say, &steer(json!({"say": {"text": MESSAGE, "now": false}})));
    life.recover();
    life.drive_until_ready();
    if is_acknowledged {
        life.promise(MESSAGE);
        assert!(life.world.prompts(RUN).concat().contains(MESSAGE), "an acknowledged message never arrived");
    }
}

fn roll_back(life: &mut Life<'_>) {
    let to = |step: &Value| steer(json!({"roll_back": {"to": step, "dry_run": false}}));
    let (workspace, last) = (life.workspace(), life.run()["last_step"].take());
    // Once unharmed, to learn what it gives.
    let done = files(&workspace);
    life.socket.ok(&to(&json!(0)));
    let start = files(&workspace);
    assert!(!start.contains_key("done.txt".as_ref() as &std::path::Path));
    for (step, expected) in [(&last, &done), (&json!(0), &start)] {
        if life.kill_writer(Operation::Rollback, &to(step), &workspace, expected) {
            life.promise(&format!("Rolled back to step {step}:"));
        } else {
            life.socket.ok(&to(step));
            assert_same(&files(&workspace), expected, "the repeated rollback");
        }
    }
    life.socket.ok(&to(&last));
    assert_same(&files(&workspace), &done, "the work");
    life.drive_until_ready();
}

fn sync(life: &mut Life<'_>) {
    life.edit_checkout("mine");
    let (workspace, checkout) = (life.workspace(), files(&life.world.project));
    let mut merged = files(&workspace);
    merged.extend(checkout.clone().into_iter().filter(|(path, _)| path.starts_with("mine")));
    // A sync makes the set-up and the check run again, and what they write is not its doing.
    ["set-up", "check"].iter().for_each(|gate| std::fs::remove_file(life.world.gate(gate)).unwrap());
    if life.kill_writer(Operation::Sync, &steer(json!("sync")), &workspace, &merged) {
        life.promise("Synced with your checkout");
    }
    ["set-up", "check"].iter().for_each(|gate| life.world.open_gate(gate));
    life.socket.ok(&steer(json!("sync")));
    life.drive_until_ready();
    assert_same(&files(&life.world.project), &checkout, "the checkout");
}

/// The checkout with the agent's work in it, and nothing of the set-up's or the check's.
fn with_work(life: &Life<'_>) -> Files {
    let copy = life.world.root.join("expected");
    let script = format!(
        "rm -rf {0}; cp -a . {0}; cd {0}; mkdir work; for n in $(seq {FILES}); do echo action $n > work/$n; done
         echo new > notes.txt; rm -r src; echo done > done.txt",
        copy.display()
    );
    life.world.shell(&script);
    files(&copy)
}

/// The files must be those that the run's state speaks of, and the command must work when it is repeated.
fn write_checkout(life: &mut Life<'_>, operation: Operation, command: &Value, after: &Files) {
    let (project, ends_accepted) = (life.world.project.clone(), operation != Operation::Undo);
    let before = files(&project);
    let is_acknowledged = life.kill_writer(operation, command, &project, after);
    if (life.run()["phase"] == "accepted") != ends_accepted {
        assert!(!is_acknowledged, "an acknowledged {operation:?} is lost");
        assert_same(&files(&project), &before, &format!("the checkout without the {operation:?}"));
        if operation == Operation::Land {
            life.drive_until_ready();
        }
        life.socket.ok(command);
    }
    assert_same(&files(&project), after, &format!("the checkout after the {operation:?}"));
}

/// An experiment takes a part of the work out of the workspace, which must come back.
fn experiment(life: &mut Life<'_>) {
    let (workspace, patch) = (life.workspace(), life.world.ok(&["diff", RUN]));
    let done = files(&workspace);
    std::fs::remove_file(life.world.gate("check")).unwrap();
    life.socket.ok(&steer(json!({"prove": {}})));
    life.pass_gate("check");
    life.kill_in_background(Operation::Experiment, |run| !run["verifying"].is_null());
    life.drive_until_ready();
    assert_eq!(life.world.ok(&["diff", RUN]), patch);
    assert_same(&files(&workspace), &done, "the workspace after an experiment");
}

/// Repeated after a kill, it leaves one commit, which has all of the run's work and none of the user's.
fn commit(life: &mut Life<'_>) {
    let (project, after) = (life.world.project.clone(), files(&life.world.project));
    life.socket.ok(&steer(json!("undo_accept")));
    life.drive_until_ready();
    let parent = life.world.shell("git rev-parse HEAD");
    let command = steer(json!({"accept": {"picks": [], "destination": {"commit": {}}, "force": false}}));
    if !life.kill_writer(Operation::Commit, &command, &project, &after) {
        life.socket.ok(&command);
    }
    assert_same(&files(&project), &after, "the checkout after the commit");
    assert_eq!(life.world.shell("git rev-parse HEAD~"), parent);
    assert_eq!(life.world.shell("git status --short"), "?? .foredeck.toml\n?? action.sh\n?? later/\n?? mine/\n");
}

/// What is rejected goes whole or not at all, and a rollback brings it back.
fn reject(life: &mut Life<'_>) {
    let (workspace, last) = (life.workspace(), life.run()["last_step"].take());
    let done = files(&workspace);
    let mut without = done.clone();
    without.retain(|path, _| !path.starts_with("work"));
    ["set-up", "check"].iter().for_each(|gate| std::fs::remove_file(life.world.gate(gate)).unwrap());
    let command = steer(json!({"reject": {"picks": [{"path": "work"}]}}));
    life.kill_writer(Operation::Reject, &command, &workspace, &without);
    assert!([&done, &without].contains(&&files(&workspace)), "half of a reject has happened");
    ["set-up", "check"].iter().for_each(|gate| life.world.open_gate(gate));
    life.socket.ok(&steer(json!({"roll_back": {"to": last, "dry_run": false}})));
    life.drive_until_ready();
    assert_same(&files(&workspace), &done, "the work after a reject and a rollback");
}

/// A fork has all of the run's changes, and discarding it takes none of them from the run.
fn fork_and_discard(life: &mut Life<'_>) {
    let patch = life.world.ok(&["diff", RUN]);
    let fork = json!({"fork": {"run": 1, "name": "fork", "agent": RUN, "instruction": "Go on"}});
    let is_acknowledged = life.kill_command(Operation::Fork, &fork);
    life.recover();
    if !life.world.command(&["show", "fork"]).output().unwrap().status.success() {
        assert!(!is_acknowledged, "an acknowledged fork is lost");
        life.socket.ok(&fork);
    }
    life.world.ok(&["resume", "--all"]);
    life.world.settles("fork", "ready");
    assert_eq!(life.world.ok(&["diff", "fork"]), patch);

    let workspace = life.world.workspace("fork");
    let discard = json!({"steer": {"run": 2, "order": {"discard": {"force": true}}}});
    let is_acknowledged = life.kill_command(Operation::Discard, &discard);
    life.recover();
    if life.world.show("fork")["state"] != "discarded" {
        assert!(!is_acknowledged, "an acknowledged discard is lost");
        life.socket.ok(&discard);
    }
    assert!(!workspace.exists());
    assert_eq!(life.world.ok(&["diff", RUN]), patch);
}

/// What follows shows that it has left all that the run needs.
fn collect(life: &mut Life<'_>) {
    let (project, workspace) = (life.world.project.clone(), life.workspace());
    // What the killed scripts wrote was set aside, and would keep the workspace.
    let command = json!({"collect": {"project": project, "dry_run": false, "force": true}});
    life.kill_writer(Operation::Collect, &command, &project, &files(&project));
    life.socket.ok(&command);
    assert!(!workspace.exists());
}

fn live(seed: u64, aim: &Aim) {
    let life = &mut Life::begin(project(), seed, aim);
    work(life);
    say(life);
    roll_back(life);
    sync(life);
    reject(life);
    experiment(life);
    fork_and_discard(life);
    let (before, after) = (files(&life.world.project), with_work(life));
    let accept = steer(json!({"accept": {"picks": [], "destination": "checkout", "force": false}}));
    write_checkout(life, Operation::Accept, &accept, &after);
    collect(life);
    write_checkout(life, Operation::Undo, &steer(json!("undo_accept")), &before);
    life.edit_checkout("later");
    let land = json!({"land": {"project": life.world.project, "runs": [1], "dry_run": false}});
    write_checkout(life, Operation::Land, &land, &with_work(life));
    commit(life);
    life.check_promises();
}

#[test]
fn nothing_is_lost_repeated_or_left_over_wherever_the_supervisor_is_killed() {
    let wanted = std::env::var("FOREDECK_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    let (aim, seeds) = (Aim::default(), AtomicU64::new(0));
    let live_on = || {
        while aim.kills() < wanted {
            let seed = seeds.fetch_add(1, Ordering::Relaxed);
            eprintln!("seed {seed}, after {} kills", aim.kills());
            if seed % 2 == 0 { live(seed, &aim) } else { starts::live(seed, &aim) }
        }
    };
    let workers = (wanted / 50).clamp(2, 8);
    // The counts are worth having even if a life fails.
    let failures = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(live_on)).collect();
        workers.into_iter().filter_map(|worker| worker.join().err()).count()
    });
    for (operation, score) in aim.scores() {
        let (during, half, after) = (score.during, score.half_written, score.just_after);
        eprintln!("{operation:?}: {during} kills during it ({half} half way through its files), {after} just after");
        assert!(during > 0 || during + after < 20, "no kill fell in {operation:?}");
    }
    assert_eq!(failures, 0);
}
