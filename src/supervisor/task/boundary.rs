//! What has been let through a run's sandbox or stopped by it, for as long as each step runs.

use std::collections::BTreeSet;

use crate::policy::{Address, Grant};
use crate::run::{Author, Permission, StepKind, StepNumber, StepStatus};
use crate::sandbox::{Obstacle, Opened, Origin, OutsideCall};
use crate::supervisor::recorder::Recorder;

#[derive(Default)]
pub struct Boundary {
    passes: Vec<Pass>,
    /// So that a program which tries again does not ask again.
    refusals: Vec<(Option<StepNumber>, Address)>,
    /// The programs that have a shim now.
    offered: BTreeSet<String>,
    /// What the sandbox has stopped, and the feed does not show yet.
    unreported: Vec<Obstacle>,
    /// Words for an agent that cannot be reached without cancelling its turn.
    untold: Vec<String>,
}

struct Pass {
    /// Without a step, it lasts as long as the sandbox.
    step: Option<StepNumber>,
    grant: Grant,
    is_from_user: bool,
    _opened: Option<Opened>,
}

pub fn is_running(recorder: &Recorder, step: StepNumber) -> bool {
    recorder.open_steps().any(|open| open.number == step && open.status == StepStatus::Running)
}

/// The newest step that can be running a program. A sandbox cannot tell which of several it was.
pub fn running_step(recorder: &Recorder, origin: Option<Origin>) -> Option<StepNumber> {
    let running = recorder.open_steps().filter(|step| step.status == StepStatus::Running);
    let acting = running.filter(|step| match step.author() {
        Author::Agent => {
            let runs_programs = matches!(step.kind, StepKind::Fetch | StepKind::Other) || step.command.is_some();
            origin != Some(Origin::Script)
                && runs_programs
                && !step.is_thinking
                && step.permission != Some(Permission::Pending)
        }
        author => origin != Some(Origin::Agent) && !matches!(author, Author::User | Author::Foredeck),
    });
    acting.last().map(|step| step.number)
}

impl Boundary {
    pub fn let_through(&mut self, step: Option<StepNumber>, grant: Grant, is_from_user: bool, opened: Option<Opened>) {
        self.passes.push(Pass { step, grant, is_from_user, _opened: opened });
    }

    pub fn refuse(&mut self, step: Option<StepNumber>, address: Address) {
        self.refusals.push((step, address));
    }

    /// Ends what was decided for the steps that are over.
    pub fn expire(&mut self, recorder: &Recorder) {
        let lasts = |step: Option<StepNumber>| step.is_none_or(|step| is_running(recorder, step));
        self.passes.retain(|pass| lasts(pass.step));
        self.refusals.retain(|(step, _)| lasts(*step));
    }

    pub fn forget_passes(&mut self) {
        (self.passes, self.refusals, self.offered) = Default::default();
    }

    /// Whether the address is let through, if that has been decided.
    pub fn decision_on(&self, address: &Address) -> Option<bool> {
        let is_same = |other: &Address| other.to_string() == address.to_string();
        let is_allowed = self.passes.iter().any(|pass| pass.grant.addresses.iter().any(is_same));
        (is_allowed || self.refusals.iter().any(|(_, refused)| is_same(refused))).then_some(is_allowed)
    }

    /// The variables that go along, if the call is let through. A rule has seen only the words that were known.
    pub fn pass_for(&self, call: &OutsideCall) -> Option<Vec<String>> {
        let commands = self.passes.iter().flat_map(|pass| pass.grant.commands.iter().map(|it| (it, pass.is_from_user)));
        let mut covering = commands.filter(|(command, is_from_user)| *is_from_user || command.is_whole);
        covering.find(|(command, _)| command.matches(call.words())).map(|(command, _)| command.variables.clone())
    }

    /// The programs that need a shim, if they are not those that have one.
    pub fn take_new_programs(&mut self) -> Option<&BTreeSet<String>> {
        let commands = self.passes.iter().flat_map(|pass| &pass.grant.commands);
        let needed = commands.map(|command| command.words[0].clone()).collect();
        (std::mem::replace(&mut self.offered, needed) != self.offered).then_some(&self.offered)
    }

    pub fn note_obstacles(&mut self, obstacles: Vec<Obstacle>) {
        self.unreported.extend(obstacles);
    }

    pub fn take_obstacles(&mut self) -> Vec<Obstacle> {
        std::mem::take(&mut self.unreported)
    }

    pub fn tell_later(&mut self, words: String) {
        self.untold.push(words);
    }

    pub fn take_untold(&mut self) -> Vec<String> {
        std::mem::take(&mut self.untold)
    }
}
