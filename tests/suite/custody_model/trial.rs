//! Carries operations out with the real binary, and compares the disk with the model after each.

use std::path::PathBuf;
use std::process::Output;
use std::time::Duration;

use serde_json::{Value, json};

use super::model::{Edit, Model, Operation};
use super::text::{Line, Lines, lines_in, render};
use crate::support::fault::{Fault, spawn};
use crate::support::{World, eventually, write};

const NAMES: [&str; 2] = ["a", "b"];
/// Long enough for a second operation to get ahead of one that is held, if nothing stops it.
const HEAD_START: Duration = Duration::from_millis(150);

/// An operation on one of the two runs.
pub type Move = (usize, Operation);

pub struct Trial {
    pub model: Model,
    world: World,
    workspaces: [PathBuf; 2],
    steps_seen: [u64; 2],
    places_used: usize,
    /// An edit of the checkout that came after the move which is yet to be judged.
    later: Edit,
}

impl Trial {
    /// The second run has a check that writes, so that each of its turns ends with a setting aside.
    pub fn new() -> Self {
        let world = World::without_commit();
        render(&Lines::new()).iter().for_each(|(path, text)| write(&world.project.join(path), text));
        world.shell("git add -A && git commit -qm start");
        let check = ["--check", "echo check >> shared0; echo check >> shared1; echo check > report"];
        let workspaces = [("a", &[][..]), ("b", &check)].map(|(name, goal)| {
            let script = world.root.join(format!("{name}.sh"));
            write(&script, "");
            let turn = json!([{"run": format!("sh {}", script.display())}]);
            world.start(name, json!({"load": true, "turns": vec![turn; 200]}), &[&["--approve", "all"], goal].concat());
            world.settles(name, "ready");
            world.workspace(name)
        });
        let mut trial = Self {
            model: Model::default(),
            world,
            workspaces,
            steps_seen: [0; 2],
            places_used: 0,
            later: Edit::default(),
        };
        trial.model.runs.iter_mut().for_each(|run| drop(run.moments.insert(0, run.now.clone())));
        trial.judge(&[]);
        trial
    }

    pub fn new_lines(&mut self, author: char, count: usize) -> Edit {
        self.places_used += count;
        let added = (self.places_used - count..self.places_used).map(|place| Line { place, author }).collect();
        Edit { added, removed: Lines::new() }
    }

    pub fn edit_checkout(&mut self, edit: &Edit) {
        println!("in the checkout: {edit:?}");
        self.world.shell(&edit.script());
        edit.apply(&mut self.model.checkout);
    }

    pub fn edit_workspace(&mut self, run: usize, edit: &Edit) {
        println!("by hand in {}: {edit:?}", NAMES[run]);
        self.world.shell_in(&self.workspaces[run], &edit.script());
        edit.apply(&mut self.model.runs[run].now.files);
    }

    fn start(&self, (run, operation): &Move) -> std::process::Child {
        println!("{}: {operation:?}", NAMES[*run]);
        let name = NAMES[*run];
        let step;
        let arguments = match operation {
            Operation::Agent(edit) => {
                write(&self.world.root.join(format!("{name}.sh")), edit.script() + ": > $0\n");
                vec!["say", name, "Go on"]
            }
            Operation::Accept(path) => ["accept", name, "--force"].into_iter().chain(path.as_deref()).collect(),
            Operation::Undo => vec!["accept", name, "--undo"],
            Operation::Reject(path) => vec!["reject", name, path],
            Operation::Sync => vec!["sync", name],
            Operation::RollBack(to) => {
                step = to.to_string();
                vec!["rollback", name, "--to", &step]
            }
        };
        spawn(&self.world, &arguments)
    }

    /// With two moves, they are made at the same time.
    pub fn play(&mut self, moves: &[Move]) {
        let commands: Vec<_> = moves.iter().map(|it| self.start(it)).collect();
        commands.into_iter().for_each(|command| assert_success(command.wait_with_output().unwrap()));
        self.judge(moves);
    }

    /// Holds `first` at a stage, and begins `second` meanwhile.
    pub fn overlap(&mut self, stage: &str, first: Move, second: Move) {
        println!("held at {stage}");
        let (fault, mut held) = (Fault::set(&self.world, stage, "wait"), self.start(&first));
        fault.stops(&mut held);
        let other = self.start(&second);
        std::thread::sleep(HEAD_START);
        drop(fault);
        [held, other].into_iter().for_each(|command| assert_success(command.wait_with_output().unwrap()));
        self.judge(&[first, second]);
    }

    /// The user saves every shared file of the folder that is being written, while the move is held at a stage.
    pub fn save_during(&mut self, stage: &str, played: Move) {
        println!("held at {stage}");
        let (fault, mut held) = (Fault::set(&self.world, stage, "wait"), self.start(&played));
        let is_held = fault.stops(&mut held);
        let (run, in_checkout) = (played.0, matches!(played.1, Operation::Accept(_) | Operation::Undo));
        let saved = self.new_lines(if in_checkout { 'U' } else { ['A', 'B'][run] }, if is_held { 4 } else { 0 });
        if in_checkout {
            self.edit_checkout(&saved);
        } else {
            self.edit_workspace(run, &saved);
            // They may belong to the operation's step or to a later one, so a rollback may or may not keep them.
            self.model.unsure.extend(&saved.added);
        }
        drop(fault);
        // It may refuse, and say so.
        println!("{:?}", held.wait_with_output().unwrap());
        self.judge(&[played]);
        let folder = if in_checkout { &self.world.project } else { &self.workspaces[run] };
        assert!(lines_in(folder).is_superset(&saved.added), "a save was overwritten");
    }

    /// Kills the supervisor at a stage, and says whether the move got there. If it `is_awkward`, the user then edits
    /// the checkout, and the next supervisor is killed in its recovery.
    pub fn crash(&mut self, stage: &str, played: Move, is_awkward: bool) -> bool {
        println!("killed at {stage}");
        let fault = Fault::set(&self.world, stage, "abort");
        self.start(&played).wait_with_output().unwrap();
        if !fault.is_reached() {
            self.world.command(&["wait", NAMES[played.0], "--timeout", "30"]).output().unwrap();
        }
        let has_crashed = fault.is_reached();
        drop(fault);
        if has_crashed && is_awkward {
            self.later = self.new_lines('U', 4);
            println!("then in the checkout: {:?}", self.later);
            self.world.shell(&self.later.script());
            let _second = Fault::set(&self.world, "taken-back", "abort");
            self.world.command(&["rollback", NAMES[played.0], "--to", "0", "--dry-run"]).output().unwrap();
        }
        self.judge(&[played]);
        has_crashed
    }

    /// The feed says whether a move has happened, and the model what must follow from that.
    fn judge(&mut self, moves: &[Move]) {
        let feeds = [0, 1].map(|run| self.new_steps(run));
        let found = [&self.world.project, &self.workspaces[0], &self.workspaces[1]].map(|top| lines_in(top));
        let later = std::mem::take(&mut self.later);
        let outcomes = [[0, 1], [1, 0]].map(|order| {
            let mut model = self.model.clone();
            for run in order {
                let operation = moves.iter().find(|it| it.0 == run).map(|it| &it.1);
                follow(&mut model, run, &feeds[run], operation);
            }
            later.apply(&mut model.checkout);
            (model.differences(&found), model)
        });
        let (wrong, model) = outcomes.into_iter().min_by_key(|(wrong, _)| wrong.len()).unwrap();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        self.model = model;
    }

    /// Waits until the run is at rest, without asking anything of it that would prompt a recovery of the checkout.
    fn new_steps(&mut self, run: usize) -> Vec<Value> {
        let (name, intent) = (NAMES[run], self.workspaces[run].ancestors().nth(2).unwrap().join("intent"));
        eventually("a supervisor", || self.world.command(&["list"]).output().unwrap().status.success().then_some(()));
        let waited = self.world.command(&["wait", name, "--timeout", "30"]).output().unwrap();
        eventually("the recovery", || (!intent.exists()).then_some(()));
        match String::from_utf8_lossy(&waited.stdout).trim() {
            "ready" | "accepted" | "paused" => {}
            // A job waits its turn behind the recovery of the workspace.
            "interrupted" => drop(self.world.ok(&["rollback", name, "--to", "0", "--dry-run"])),
            state => panic!("{name} is {state}:\n{}", self.world.ok(&["log", name])),
        }
        let mut steps = self.world.log(name);
        steps.retain(|step| step["step"].as_u64().unwrap() > self.steps_seen[run]);
        steps.iter().for_each(|step| println!("  {name} {} {} {}", step["step"], step["author"], step["summary"]));
        self.steps_seen[run] += steps.len() as u64;
        steps
    }
}

fn follow(model: &mut Model, run: usize, steps: &[Value], mut operation: Option<&Operation>) {
    for step in steps {
        if let Some(operation) = operation.take_if(|operation| tells_of(step, operation)) {
            model.apply(run, operation);
        }
        // A rollback to a setting aside brings the check's output back on purpose.
        if !step["summary"].as_str().unwrap().to_lowercase().contains("set aside") {
            let run = &mut model.runs[run];
            run.moments.insert(step["step"].as_u64().unwrap(), run.now.clone());
        }
    }
}

fn tells_of(step: &Value, operation: &Operation) -> bool {
    let start = match operation {
        Operation::Agent(_) => return step["author"] == "agent" && step["command"].is_string(),
        Operation::Accept(_) => "Accepted",
        Operation::Undo => "Undid",
        Operation::Reject(_) => "Rejected",
        Operation::Sync => "Synced",
        Operation::RollBack(_) => "Rolled back",
    };
    step["author"] == "user" && step["summary"].as_str().unwrap().trim_start_matches("You: ").starts_with(start)
}

#[track_caller]
fn assert_success(output: Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
