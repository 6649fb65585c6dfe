//! One run whose supervisor is killed again and again, and what must hold after each recovery.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::aim::{Aim, Operation};
use super::victim::{Victim, await_no_process, last_record};
use crate::support::socket::Socket;
use crate::support::{Files, World, eventually, files, write};

pub const RUN: &str = "a";

pub struct Life<'a> {
    // Before the world, which would otherwise shut it down first.
    victim: Victim,
    pub world: World,
    pub socket: Socket,
    aim: &'a Aim,
    random: fastrand::Rng,
    /// What the log must hold, because a command was acknowledged.
    promised: Vec<String>,
    /// How often the action may have begun by now.
    permitted: usize,
    /// Whether the agent, which asks again in every turn, is to be given its action.
    pub approves: bool,
}

pub fn steer(order: Value) -> Value {
    json!({"steer": {"run": 1, "order": order}})
}

/// Looks more often than `eventually`, to catch the beginning of something short.
pub fn await_file(path: &Path) {
    let appears = |_| path.exists() || (sleep(Duration::from_millis(1)), false).1;
    eventually(&path.display().to_string(), || (0..5000).any(appears).then_some(()));
}

impl<'a> Life<'a> {
    pub fn begin(world: World, seed: u64, aim: &'a Aim) -> Self {
        let victim = Victim::start(&world);
        let socket = eventually("the supervisor", || Socket::greet(&world));
        let random = fastrand::Rng::with_seed(seed);
        Self { victim, world, socket, aim, random, promised: Vec::new(), permitted: 0, approves: true }
    }

    /// Null while there is none.
    pub fn run(&mut self) -> Value {
        self.socket.ok(&json!({"list": {"project": null}}))["runs"]["runs"][0].clone()
    }

    pub fn workspace(&mut self) -> PathBuf {
        self.run()["assignment"]["workspace"].as_str().unwrap().into()
    }

    pub fn promise(&mut self, text: &str) {
        self.promised.push(text.to_owned());
    }

    fn actions_begun(&self) -> usize {
        fs::read(self.world.gate("actions")).unwrap_or_default().len()
    }

    pub fn approval(&mut self, request: &Value) -> Value {
        self.permitted += 1;
        json!({"decide": {"request": request["id"], "decision": {"decision": "approve"}}})
    }

    /// Resumes the run and decides its requests, as its user would, until `is_there`.
    pub fn drive(&mut self, what: &str, is_there: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let run = self.run();
            let (phase, request) = (run["phase"].as_str().unwrap(), &run["requests"][0]);
            let is_stuck = phase == "failed" || (phase == "paused" && !run["problem"].is_null());
            assert!(!is_stuck, "{}", run["problem"]);
            if is_there(&run) {
                return Some(run);
            }
            if !request.is_null() {
                assert!(request.to_string().contains("sh action.sh"), "{request}");
                let denial = json!({"decide": {"request": request["id"], "decision": {"decision": "deny"}}});
                let decision = if self.approves { self.approval(request) } else { denial };
                self.socket.ok(&decision);
            } else if matches!(phase, "interrupted" | "paused") {
                self.socket.ok(&steer(json!("resume")));
            }
            None
        })
    }

    pub fn drive_until_ready(&mut self) {
        self.drive("the run to be ready", |run| run["phase"] == "ready");
    }

    /// Lets the run go as far as the script that waits at this gate, and then lets that go on.
    pub fn pass_gate(&mut self, name: &str) {
        let sign = self.world.gate(&format!("{name}-reached"));
        let _ = fs::remove_file(&sign);
        self.drive(name, |_| sign.exists());
        self.world.open_gate(name);
    }

    /// Kills the supervisor, and says through `was_at_it` whether that fell in the operation.
    pub fn kill_while(&mut self, operation: Operation, was_at_it: impl FnOnce(&World) -> bool) {
        self.kill_soon(operation);
        self.aim.note(operation, was_at_it(&self.world));
        self.recover();
    }

    fn kill_soon(&mut self, operation: Operation) {
        sleep(self.aim.delay(operation, &mut self.random));
        self.victim.kill();
    }

    /// Kills what the supervisor does by itself. Its last record says whether it `was_at_it`.
    pub fn kill_in_background(&mut self, operation: Operation, was_at_it: impl Fn(&Value) -> bool) {
        let checkout = files(&self.world.project);
        self.kill_while(operation, |world| was_at_it(&last_record(world)));
        assert_same(&files(&self.world.project), &checkout, "the checkout");
    }

    /// Kills a command, and says whether it was acknowledged. The supervisor is left dead.
    pub fn kill_command(&mut self, operation: Operation, command: &Value) -> bool {
        self.socket.send(command);
        self.kill_soon(operation);
        let reply = self.socket.reply().transpose().unwrap_or_else(|cause| panic!("{operation:?}: {cause}"));
        self.aim.note(operation, reply.is_none());
        reply.is_some()
    }

    /// The same for one that is to turn the files below `top` into `after`. The supervisor is started again.
    pub fn kill_writer(&mut self, operation: Operation, command: &Value, top: &Path, after: &Files) -> bool {
        let before = files(top);
        let is_acknowledged = self.kill_command(operation, command);
        if ![&before, after].contains(&&files(top)) {
            self.aim.note_half_written(operation);
        }
        self.recover();
        if is_acknowledged {
            assert_same(&files(top), after, &format!("the acknowledged {operation:?}"));
        }
        is_acknowledged
    }

    pub fn recover(&mut self) {
        while self.random.u8(..8) == 0 {
            let socket = self.world.root.join("foredeck/state/supervisor.sock");
            let _ = fs::remove_file(&socket);
            self.victim = Victim::start(&self.world);
            self.kill_soon(Operation::Recovery);
            self.aim.note(Operation::Recovery, !socket.exists());
        }
        self.victim = Victim::start(&self.world);
        self.socket = eventually("the supervisor", || Socket::greet(&self.world));
        await_no_process(&self.world);
        let run = self.run();
        assert!(!["queued", "starting", "working"].map(Value::from).contains(&run["phase"]), "{run}");
        assert!(run["requests"][0].is_null(), "an approval outlived its agent: {run}");
        self.check_promises();
        // An approval that had no effect by now must never have one.
        self.permitted = self.actions_begun();
    }

    pub fn check_promises(&mut self) {
        assert!(self.actions_begun() <= self.permitted, "the action ran without an approval of its own");
        if !self.promised.is_empty() {
            let log = self.socket.ok(&json!({"steps": {"run": 1, "first": 1, "last": 10_000}})).to_string();
            self.promised.iter().for_each(|text| assert!(log.contains(text), "{text:?} was acknowledged and is lost"));
            assert!(!log.contains("The journal was damaged"), "a crash was taken for a loss");
        }
    }

    /// The user's own work, in enough files to be caught half way.
    pub fn edit_checkout(&self, folder: &str) {
        (0..super::FILES).for_each(|number| write(&self.world.project.join(format!("{folder}/{number}")), folder));
    }
}

#[track_caller]
pub fn assert_same(found: &Files, expected: &Files, what: &str) {
    let mut wrong: Vec<_> = found.keys().chain(expected.keys()).collect();
    wrong.retain(|path| found.get(*path) != expected.get(*path));
    assert!(wrong.is_empty(), "{what} differs in {wrong:?}");
}
