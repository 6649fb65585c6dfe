//! The agent's tool calls as steps: when they need a checkpoint, and which of them it belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::background::{Background, Processes};
use super::oversight::Oversight;
use super::tracked::{Status, Tracked};
use super::unsaved::Unsaved;
use crate::acp::{CallStatus, Proposal, ToolCall};
use crate::narrate;
use crate::run::{Action, ActionKind, Author, FilePath, Permission, Speaker, Step, StepKind, StepNumber, StepStatus};
use crate::supervisor::files::{Claim, FILES_NAMED, FULL_SCAN, OpenActions, Scan, WATCHER};
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;
use crate::watchdog::Observation;

/// An agent that does not ask may already be writing again, so a checkpoint waits for a lull.
const LULL: Duration = Duration::from_millis(15);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Commands that do not ask can come by the thousand, so they get a full scan only this often.
const FULL_SCAN_INTERVAL: Duration = Duration::from_secs(2);
const MOST_EDITED_PATHS: usize = 10_000;

#[derive(Default)]
pub struct Actions {
    /// The step of each open tool call.
    calls: HashMap<String, StepNumber>,
    tracked: Unsaved,
    /// Calls that the agent has announced and not begun.
    unstarted: HashSet<String>,
    /// Paths of the steps that have just ended, which may call for a skill.
    touched: Vec<String>,
    edited: BTreeSet<FilePath>,
    save_due: Option<SaveDue>,
    oversight: Oversight,
    background: Background,
    /// The step of each call that has started a subagent. One that has ended may be given more to do.
    subagents: HashMap<String, StepNumber>,
    /// How many calls have ended. Those that begin with no end between them are one batch.
    results: u64,
}

#[derive(Clone, Copy)]
struct SaveDue {
    next: Instant,
    latest: Instant,
}

/// A call of unknown kind is not among them: from some agents, that is how `submit` itself looks.
fn surely_writes(kind: ActionKind) -> bool {
    kind.may_change_files() && kind != ActionKind::Other
}

impl Actions {
    pub fn oversight(&mut self) -> &mut Oversight {
        &mut self.oversight
    }

    pub fn background(&self) -> &Background {
        &self.background
    }

    pub fn background_mut(&mut self) -> &mut Background {
        &mut self.background
    }

    pub fn has_open_call(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn is_mid_step(&self) -> bool {
        self.tracked.under_way().next().is_some()
    }

    pub fn may_be_writing(&self) -> bool {
        self.tracked.under_way().any(Tracked::may_write)
    }

    /// Whether an action that writes is under way. One that is only announced may be queued behind `submit`.
    pub fn is_writing(&self) -> bool {
        self.background.has_awaited_command()
            || self.calls.iter().any(|(id, step)| {
                self.tracked.get(*step).is_some_and(|tracked| {
                    let is_queued = matches!(tracked.status, Status::Announced) && self.unstarted.contains(id);
                    surely_writes(tracked.action.kind) && !tracked.has_ended() && !is_queued
                })
            })
    }

    /// Says whether this update shows that the agent has begun to write.
    pub fn note_progress(&mut self, call: &ToolCall) -> bool {
        if call.status == CallStatus::Pending {
            self.unstarted.insert(call.id.clone());
            return false;
        }
        self.unstarted.remove(&call.id);
        surely_writes(call.action.kind)
            && !call.is_housekeeping
            && !self.step_of(call).is_some_and(|step| self.background.has(step))
    }

    pub fn step_of(&self, call: &ToolCall) -> Option<StepNumber> {
        self.calls.get(&call.id).copied()
    }

    pub fn sentence(&self, step: StepNumber) -> Option<String> {
        self.tracked.get(step).map(Tracked::sentence)
    }

    /// The step of the subagent that this call has started. From its first sign of life, it works beside the agent.
    pub fn subagent(&mut self, recorder: &mut Recorder, call: Option<&str>) -> Option<StepNumber> {
        let call = call?;
        if let Some(&step) = self.calls.get(call) {
            self.subagents.insert(call.to_owned(), step);
            self.detach(recorder, step);
        }
        self.subagents.get(call).copied()
    }

    /// Brings a call's step up to date. Housekeeping has none. `is_cancelled` is about the turn.
    pub fn track(&mut self, recorder: &mut Recorder, call: ToolCall, is_cancelled: bool) -> Option<StepNumber> {
        let number = self.step_of(&call).or_else(|| self.begin(recorder, &call))?;
        if call.status.has_ended() {
            self.calls.remove(&call.id);
            self.results += 1;
        }
        if !self.background.has(number) {
            // A refused call is closed, whatever the agent still says about it.
            let tracked = self.tracked.get_mut(number).filter(|tracked| !tracked.has_ended())?;
            tracked.batch = call.batch.unwrap_or(tracked.batch);
            if matches!(tracked.status, Status::Announced) {
                tracked.action.clone_from(&call.action);
                if tracked.action.command.is_some() && call.status != CallStatus::Pending {
                    self.oversight.note_unasked(number, &tracked.action, call.status.has_ended());
                }
            }
        }
        if call.status.has_ended() {
            let was_cut_off = is_cancelled && call.exit_code != Some(0) && call.action.command.is_some();
            let stopped = was_cut_off || call.status == CallStatus::Stopped;
            let failed = stopped || call.status == CallStatus::Failed || call.exit_code.is_some_and(|code| code != 0);
            recorder.add_text(number, &call.output);
            self.end(
                recorder,
                number,
                Status::Ended { failed, stopped, exit_code: call.exit_code, output: call.output },
            );
        } else if call.status == CallStatus::Background
            || (call.action.kind == ActionKind::Delegate && call.task.is_some())
        {
            self.detach(recorder, number);
            self.background.update(number, &call);
        } else {
            self.show(recorder, number);
        }
        Some(number)
    }

    fn begin(&mut self, recorder: &mut Recorder, call: &ToolCall) -> Option<StepNumber> {
        // Its step was closed with its turn, as that of a refused command is.
        if call.has_outlived_turn {
            return None;
        }
        let parent = self.subagent(recorder, call.parent.as_deref());
        recorder.end_speech(parent);
        self.oversight.observe_messages(recorder);
        self.oversight.observe(Observation::Call);
        if call.is_housekeeping {
            return None;
        }
        let id = recorder.run().conversation.can_rewind.then(|| call.id.clone());
        let step =
            Step { is_call: true, call: id, parent, ..Step::new(call.action.kind.into(), StepStatus::Running, "") };
        let number = recorder.add_unsaved_step(Author::Agent, step);
        self.calls.insert(call.id.clone(), number);
        self.tracked.insert(number, Tracked { batch: self.results, parent, ..Tracked::new(call.action.clone()) });
        Some(number)
    }

    fn detach(&mut self, recorder: &mut Recorder, step: StepNumber) {
        if let Some(tracked) =
            self.tracked.get(step).filter(|it| matches!(it.status, Status::Announced | Status::Running))
        {
            self.background.add(step, tracked.clone());
            self.set_status(recorder, step, Status::Detached);
        }
    }

    fn end(&mut self, recorder: &mut Recorder, step: StepNumber, status: Status) {
        if let Some(tracked) = self.background.remove(step) {
            recorder.end_speech(Some(step));
            self.oversight.observe_messages(recorder);
            self.oversight.observe(Observation::Notice);
            self.schedule_save();
            if self.tracked.get(step).is_none() {
                let tracked = Tracked { status, ..tracked };
                return recorder.change_step(step, |step| tracked.describe(step));
            }
        }
        self.set_status(recorder, step, status);
    }

    /// Between turns. See [`Background::review`].
    pub fn review_background(
        &mut self,
        recorder: &mut Recorder,
        patience: Duration,
        processes: impl FnOnce() -> Processes,
    ) {
        for step in self.background.review(recorder, patience, processes) {
            self.calls.retain(|_, number| *number != step);
            recorder.add_text(step, "Its process has ended, and the agent reported no result.");
            self.end(recorder, step, Status::Vanished);
        }
    }

    /// Ends a call that the agent will say no more about, once it has been allowed.
    fn end_if_allowed(&mut self, recorder: &mut Recorder, step: StepNumber) {
        if self
            .tracked
            .get(step)
            .is_some_and(|tracked| tracked.has_no_result && matches!(tracked.status, Status::Running))
        {
            self.calls.retain(|_, number| *number != step);
            self.set_status(recorder, step, Status::without_result(false));
        }
    }

    /// Makes ready for a request about this call, so that tracking it gives a step which can be decided.
    pub fn expect_request(&mut self, call: &ToolCall) {
        let Some(step) = self.step_of(call) else { return };
        match self.tracked.get(step).map(|tracked| &tracked.status) {
            Some(Status::Announced | Status::Running) => {}
            // Another request under an id whose first is still open gets its own step, and so its own decision.
            Some(Status::AwaitingApproval) => {
                self.calls.remove(&call.id);
                self.calls.insert(format!("{} in step {step}", call.id), step);
            }
            // The same call may ask again after it was approved, or even refused.
            _ => drop(self.calls.remove(&call.id)),
        }
    }

    pub fn await_approval(&mut self, recorder: &mut Recorder, step: StepNumber, proposal: &Proposal) {
        if let Some(tracked) = self.tracked.get_mut(step) {
            // A request may lack the reason that the call gave.
            let intent = proposal.call.action.intent.clone().or(tracked.action.intent.take());
            (tracked.action, tracked.has_no_result) =
                (Action { intent, ..proposal.call.action.clone() }, proposal.has_no_result);
        }
        self.set_status(recorder, step, Status::AwaitingApproval);
    }

    /// Gives the step in which the last of them goes on.
    pub fn allow(
        &mut self,
        recorder: &mut Recorder,
        steps: &[StepNumber],
        permission: &Permission,
    ) -> Option<StepNumber> {
        let steps: Vec<_> = steps.iter().map(|&step| self.move_to_end_if_overtaken(recorder, step)).collect();
        for &step in &steps {
            recorder.change_step(step, |step| step.permission = Some(permission.clone()));
            self.set_status(recorder, step, Status::Running);
            self.end_if_allowed(recorder, step);
        }
        steps.last().copied()
    }

    /// `permission` says who refused, if anybody did.
    pub fn refuse(&mut self, recorder: &mut Recorder, steps: &[StepNumber], permission: Option<&Permission>) {
        for &step in steps {
            if let Some(permission) = permission {
                recorder.change_step(step, |step| step.permission = Some(permission.clone()));
            }
            self.set_status(recorder, step, Status::Refused);
        }
    }

    /// If the files changed while this action waited, its work comes after that change. Steps are never renumbered:
    /// its step stays as the request, and it goes on in a new one.
    fn move_to_end_if_overtaken(&mut self, recorder: &mut Recorder, step: StepNumber) -> StepNumber {
        let checkpoint = self.tracked.get_mut(step).and_then(|tracked| tracked.overtaken_at.take());
        if checkpoint.is_none() {
            return step;
        }
        let asked = recorder.open_steps().find(|open| open.number == step).cloned();
        let Some((asked, tracked)) = asked.zip(self.tracked.remove(step)) else { return step };
        let moved = recorder.add_unsaved_step(Author::Agent, Step { is_call: false, ..asked.clone() });
        let summary = one_line(&format!("Waited until step {moved}: {}", asked.summary), 200);
        let request = Step {
            is_call: true,
            author: asked.author,
            checkpoint,
            ..Step::new(StepKind::Decision, StepStatus::Ok, summary)
        };
        recorder.put_step(Step { number: step, at: asked.at, ..request });
        self.calls.values_mut().filter(|number| **number == step).for_each(|number| *number = moved);
        self.tracked.insert(moved, tracked);
        moved
    }

    fn set_status(&mut self, recorder: &mut Recorder, number: StepNumber, status: Status) {
        let Some(tracked) = self.tracked.get_mut(number) else { return };
        match status {
            Status::Running => tracked.began = Instant::now(),
            Status::AwaitingApproval | Status::Refused => self.oversight.note_asked(number),
            Status::Ended { failed: false, .. } if self.edited.len() < MOST_EDITED_PATHS => {
                tracked.authored = narrate::files_authored(&tracked.action);
                let inside = tracked.authored.iter().filter(|path| !path.starts_with(['/', '~']));
                let plain = inside.filter(|path| !path.split('/').any(|name| name == ".." || name == ".git"));
                self.edited.extend(plain.map(|path| FilePath::from(path.as_str())));
            }
            _ => {}
        }
        if let Some(tracked) = self.tracked.set_status(number, status).filter(|tracked| tracked.has_ended()) {
            self.touched.extend(tracked.action.paths.iter().cloned());
            self.schedule_save();
        }
        self.show(recorder, number);
    }

    fn show(&self, recorder: &mut Recorder, number: StepNumber) {
        if let Some(tracked) = self.tracked.get(number) {
            recorder.set_may_write(number, tracked.may_write());
            recorder.change_step(number, |step| tracked.describe(step));
        }
    }

    /// Closes the steps that an earlier task left open, so that the next checkpoint is theirs.
    pub fn adopt_open_steps(&mut self, recorder: &mut Recorder) {
        for step in
            recorder.open_steps().filter(|step| step.speaker != Some(Speaker::User)).cloned().collect::<Vec<_>>()
        {
            if step.is_background && step.checkpoint.is_some() {
                let summary = format!("{}: cut off", step.summary);
                recorder.change_step(step.number, |step| (step.status, step.summary) = (StepStatus::Failed, summary));
            } else if step.is_call || (step.permission.is_some() && step.author() == Author::Agent) {
                let (tracked, status) = Tracked::cut_off(&step);
                self.tracked.insert(step.number, tracked);
                self.set_status(recorder, step.number, status);
            } else if step.status == StepStatus::Running {
                recorder.change_step(step.number, |step| match step.author() {
                    Author::Agent => step.status = StepStatus::Ok,
                    _ => (step.status, step.summary) = (StepStatus::Failed, format!("{}: cut off", step.summary)),
                });
            }
        }
    }

    /// Some calls never complete, so the end of a turn closes what is open and does not outlive it.
    pub fn close_all(&mut self, recorder: &mut Recorder, was_cut_off: bool) {
        recorder.end_all_speech();
        self.unstarted.clear();
        self.end_jobs(recorder, false, was_cut_off);
        let closing: Vec<_> =
            self.calls.extract_if(|_, step| !self.background.has(*step)).map(|(_, step)| step).collect();
        for number in closing {
            match self.tracked.get(number).map(|tracked| &tracked.status) {
                Some(Status::AwaitingApproval) => self.set_status(recorder, number, Status::Refused),
                Some(Status::Announced | Status::Running) => {
                    if !was_cut_off {
                        recorder.add_text(number, "The agent ended its turn without reporting a result.");
                    }
                    self.set_status(recorder, number, Status::without_result(was_cut_off));
                }
                _ => {}
            }
        }
    }

    /// The agent is gone, and so is all that it had left running.
    pub fn close_background(&mut self, recorder: &mut Recorder) {
        self.end_jobs(recorder, true, true);
        self.calls.clear();
        self.subagents.clear();
        self.background.note_turn();
    }

    fn end_jobs(&mut self, recorder: &mut Recorder, is_agent_gone: bool, was_cut_off: bool) {
        for step in self.background.ending(is_agent_gone) {
            self.end(recorder, step, Status::without_result(was_cut_off));
        }
    }

    pub fn take_touched(&mut self) -> Vec<String> {
        std::mem::take(&mut self.touched)
    }

    pub fn schedule_save(&mut self) {
        let now = Instant::now();
        self.save_due.get_or_insert(SaveDue { next: now + LULL, latest: now + LONGEST_WAIT });
    }

    pub fn cancel_save(&mut self) {
        self.save_due = None;
    }

    pub fn save_deadline(&self) -> Option<Instant> {
        self.save_due.map(|due| due.next)
    }

    /// Whether the checkpoint that is due may wait for another lull.
    pub fn can_postpone_save(&self) -> bool {
        self.save_due.is_some_and(|due| Instant::now() < due.latest)
    }

    pub fn postpone_save(&mut self) {
        self.save_due = self.save_due.map(|due| SaveDue { next: Instant::now() + LULL, ..due });
    }

    /// How old the last full scan may be for the checkpoint of the steps that have just ended. An agent's file
    /// tools write in ways that the watcher sees; any other program may use a hard link or a memory mapping.
    pub fn full_scan_after(&self, recorder: &Recorder) -> Duration {
        let ran_program = |it: &Tracked| {
            it.has_ended() && it.may_write() && matches!(it.action.kind, ActionKind::Command | ActionKind::Other)
        };
        let programs = recorder.open_steps().filter(|step| self.tracked.get(step.number).is_some_and(ran_program));
        let patience = programs.map(|step| match step.permission {
            Some(Permission::User | Permission::Policy { .. }) => FULL_SCAN,
            _ => FULL_SCAN_INTERVAL,
        });
        patience.min().unwrap_or(WATCHER)
    }
}

impl OpenActions for Actions {
    fn commands(&self) -> Vec<String> {
        let commands = self.tracked.values().filter(|it| it.may_write()).filter_map(|it| it.action.command.as_ref());
        commands.collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    fn edited_by_commands(&self) -> Vec<String> {
        let commands = self.tracked.values().filter(|it| it.action.kind == ActionKind::Command);
        commands.flat_map(|it| it.authored.iter().cloned()).collect()
    }

    fn take_edited(&mut self) -> BTreeSet<FilePath> {
        std::mem::take(&mut self.edited)
    }

    fn take_background_activity(&mut self) -> bool {
        self.background.take_activity()
    }

    /// The last action that may have written carries the diff.
    fn claim(&mut self, recorder: &mut Recorder, scan: &Scan) -> Claim {
        self.save_due = None;
        let is_writing = self.may_be_writing();
        let writers = self.tracked.writers();
        if writers.is_empty() && is_writing {
            return Claim::Later;
        }
        self.touched.extend(scan.effects.iter().take(FILES_NAMED).map(|effect| effect.path.to_string()));
        let is_open_action = |step: &Step| self.tracked.get(step.number).is_some_and(|tracked| !tracked.has_ended());
        let waiting = recorder.open_steps().filter(|step| step.checkpoint.is_none() && !is_open_action(step));
        let waiting: Vec<StepNumber> = waiting.map(|step| step.number).collect();
        let (first_writer, carrier) = (writers.first().copied(), writers.last().copied());
        let is_shared = !scan.effects.is_empty() && (writers.len() > 1 || is_writing);
        for number in waiting {
            let tracked = self.tracked.remove(number);
            recorder.set_may_write(number, false);
            if let Some(tracked) = &tracked {
                self.oversight.observe_action(tracked, tracked.may_write() && !scan.effects.is_empty());
            }
            // Steps before the first that may have written saw the files as they were.
            let is_earlier = first_writer.map_or(!scan.effects.is_empty(), |first| number < first);
            recorder.change_step(number, |step| {
                step.checkpoint = Some(if is_earlier { scan.before } else { scan.head }.checkpoint);
                step.shared_until = carrier.filter(|&carrier| is_shared && !is_earlier && number <= carrier);
                if let Some(tracked) = tracked.filter(Tracked::may_write) {
                    let effects = tracked.own_effects(&scan.effects, is_shared);
                    let may_have_missed = !tracked.has_shared_changes && !tracked.authored.is_empty();
                    let unchanged = if may_have_missed { &scan.unchanged[..] } else { &[] };
                    if !effects.is_empty() || !unchanged.is_empty() {
                        step.summary = tracked.sentence_after(&effects, unchanged);
                    }
                }
                if Some(number) == carrier {
                    scan.mark(step);
                }
            });
        }
        self.tracked.values_mut().for_each(|tracked| tracked.has_shared_changes |= !scan.effects.is_empty());
        if carrier.is_some() || scan.effects.is_empty() {
            return Claim::Claimed;
        }
        for tracked in self.tracked.values_mut() {
            tracked.overtaken_at.get_or_insert(scan.before.checkpoint);
        }
        Claim::Unclaimed
    }
}
