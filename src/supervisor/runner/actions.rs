//! The agent's tool calls and words, as steps.

use tokio::time::Instant;

use super::Runner;
use crate::acp::{CallStatus, ToolCall};
use crate::narrate::{self, ActionEnd, Stage};
use crate::run::{Action, ActionKind, FileEffect, Permission, Speaker, Step, StepKind, StepNumber, StepStatus};
use crate::text::one_line;
use crate::watchdog::Observation;

const MESSAGE_SUMMARY: usize = 200;

pub struct ActionStep {
    pub action: Action,
    pub course: Course,
    began: Instant,
}

pub enum Course {
    /// Announced; it may yet ask.
    Announced,
    AwaitingApproval,
    Running,
    Refused,
    Ended {
        failed: bool,
        stopped: bool,
        exit_code: Option<i64>,
        output: String,
    },
}

impl ActionStep {
    pub fn has_ended(&self) -> bool {
        matches!(self.course, Course::Refused | Course::Ended { .. })
    }

    /// Whether it may have written, or be writing.
    pub fn may_write(&self) -> bool {
        self.action.kind.may_change_files() && !matches!(self.course, Course::AwaitingApproval | Course::Refused)
    }

    pub fn sentence(&self, effects: &[FileEffect]) -> String {
        let function = if let [only] = effects { only.function.as_deref() } else { None };
        let stage = match &self.course {
            Course::AwaitingApproval => Stage::Proposed,
            Course::Announced | Course::Running => Stage::Running,
            Course::Refused => Stage::Refused,
            &Course::Ended { failed, stopped, exit_code, ref output } => {
                Stage::Ended(ActionEnd { failed, stopped, exit_code, output, effects, function })
            }
        };
        narrate::sentence(&self.action, stage)
    }
}

impl Runner {
    /// Adds a step that is not an action. With no action in flight, the files are those of the newest checkpoint.
    pub(super) fn add_step(&mut self, step: Step) -> StepNumber {
        self.end_speech();
        let is_settled = !self.actions.values().any(ActionStep::may_write);
        let newest = self.run().head.map(|head| head.checkpoint).filter(|_| is_settled);
        self.recorder.add_step(Step { checkpoint: step.checkpoint.or(newest), ..step })
    }

    /// The model has answered, so it has seen the prompt and has had its say after a denial.
    pub(super) fn note_answer(&mut self) {
        let Some(turn) = self.link.as_mut().and_then(|link| link.turn.as_mut()).filter(|turn| turn.cancelled.is_none())
        else {
            return;
        };
        turn.unanswered.clear();
        if !self.run().conversation.briefed {
            self.change_conversation(|conversation| conversation.briefed = true);
        }
    }

    fn note_initiative(&mut self) {
        self.note_answer();
        if let Some(turn) = self.link.as_mut().and_then(|link| link.turn.as_mut()) {
            turn.after_denial = None;
        }
    }

    fn note_call(&mut self) {
        self.limits_met = 0;
        self.end_speech();
        self.note_initiative();
        self.oversight.observe(Observation::Call);
    }

    pub(super) fn hear_text(&mut self, text: &str) {
        let (number, mut opening) = match self.speech.take() {
            Some(speech) => speech,
            None if text.trim().is_empty() => return,
            None => {
                self.note_initiative();
                let step =
                    Step { speaker: Some(Speaker::Agent), ..Step::new(StepKind::Message, StepStatus::Running, "") };
                (self.add_step(step), String::new())
            }
        };
        if opening.len() < MESSAGE_SUMMARY * 2 {
            opening.push_str(&text[..text.floor_char_boundary(MESSAGE_SUMMARY * 8)]);
            self.recorder.change_step(number, |step| step.summary = one_line(&opening, MESSAGE_SUMMARY));
        }
        self.recorder.add_text(number, text);
        self.speech = Some((number, opening));
        if !self.is_in_turn() {
            self.end_speech();
        }
    }

    pub(super) fn end_speech(&mut self) {
        if let Some((number, _)) = self.speech.take() {
            self.recorder.change_step(number, |step| step.status = StepStatus::Ok);
            self.oversight.observe(Observation::AgentMessage);
        }
    }

    /// Brings a call's step up to date. Housekeeping has none.
    pub(super) fn track(&mut self, call: ToolCall) -> Option<StepNumber> {
        let number = match self.calls.get(&call.id) {
            Some(&number) => number,
            None if call.is_housekeeping => {
                self.note_call();
                return None;
            }
            None => {
                self.note_call();
                let id = self.run().conversation.can_rewind.then(|| call.id.clone());
                let number = self.recorder.add_step(Step {
                    is_call: true,
                    call: id,
                    ..Step::new(call.action.kind.into(), StepStatus::Running, "")
                });
                let action =
                    ActionStep { action: call.action.clone(), course: Course::Announced, began: Instant::now() };
                self.calls.insert(call.id.clone(), number);
                self.actions.insert(number, action);
                number
            }
        };
        if call.status.has_ended() {
            self.calls.remove(&call.id);
            self.withdraw_requests_of(number);
        }
        // A refused call is closed, whatever the agent still says about it.
        let tracked = self.actions.get_mut(&number).filter(|tracked| !tracked.has_ended())?;
        if matches!(tracked.course, Course::Announced) {
            tracked.action = call.action;
            if tracked.action.command.is_some() && call.status != CallStatus::Pending {
                self.oversight.note_unasked(number, &tracked.action, call.status.has_ended());
            }
        }
        if call.status.has_ended() {
            let failed = call.status == CallStatus::Failed || call.exit_code.is_some_and(|code| code != 0);
            let was_cancelled =
                self.link.as_ref().and_then(|link| link.turn.as_ref()).is_some_and(|turn| turn.cancelled.is_some());
            let stopped = was_cancelled && call.exit_code != Some(0) && tracked.action.command.is_some();
            self.recorder.add_text(number, &call.output);
            self.set_course(
                number,
                Course::Ended { failed: failed || stopped, stopped, exit_code: call.exit_code, output: call.output },
            );
        } else {
            self.show_action(number);
        }
        Some(number)
    }

    pub(super) fn set_course(&mut self, number: StepNumber, course: Course) {
        let Some(tracked) = self.actions.get_mut(&number) else { return };
        if matches!(course, Course::Running) {
            tracked.began = Instant::now();
        }
        if matches!(course, Course::AwaitingApproval | Course::Refused) {
            self.oversight.note_asked(number);
        }
        tracked.course = course;
        if tracked.has_ended() {
            self.touched.extend(tracked.action.paths.iter().cloned());
            self.schedule_save();
        }
        self.show_action(number);
    }

    fn show_action(&mut self, number: StepNumber) {
        let Some(tracked) = self.actions.get(&number) else { return };
        self.recorder.change_step(number, |step| {
            step.kind = narrate::kind(&tracked.action);
            step.summary = tracked.sentence(&[]);
            // For a call that asks, the policy knows better.
            if step.permission.is_none() {
                step.irreversible = matches!(step.kind, StepKind::Command | StepKind::Fetch | StepKind::Other);
            }
            step.command.clone_from(&tracked.action.command);
            step.files.clone_from(&tracked.action.paths);
            match tracked.course {
                Course::Announced | Course::Running => {}
                Course::AwaitingApproval => step.permission = Some(Permission::Pending),
                Course::Refused => {
                    step.status = StepStatus::Denied;
                    step.permission.take_if(|permission| *permission == Permission::Pending);
                }
                Course::Ended { failed, exit_code, .. } => {
                    step.status = if failed { StepStatus::Failed } else { StepStatus::Ok };
                    step.exit_code = exit_code;
                    step.milliseconds = Some(tracked.began.elapsed().as_millis() as u64);
                    step.permission.get_or_insert(Permission::Unasked);
                }
            }
        });
    }

    /// Closes the steps that a crash left open, so that the next checkpoint is theirs.
    pub(super) fn adopt_open_steps(&mut self) {
        for step in
            self.recorder.open_steps().filter(|step| step.speaker != Some(Speaker::User)).cloned().collect::<Vec<_>>()
        {
            let kind = match step.kind {
                StepKind::Read => ActionKind::Read,
                StepKind::Search => ActionKind::Search,
                StepKind::Edit => ActionKind::Edit,
                StepKind::Command => ActionKind::Command,
                StepKind::Fetch => ActionKind::Fetch,
                StepKind::Other if step.status == StepStatus::Running => ActionKind::Other,
                _ => {
                    self.recorder.change_step(step.number, |step| {
                        if step.status == StepStatus::Running {
                            step.status = StepStatus::Ok;
                        }
                    });
                    continue;
                }
            };
            let action =
                Action { kind, title: step.summary, command: step.command, paths: step.files, ..Action::default() };
            let course = match step.status {
                _ if step.permission == Some(Permission::Pending) => Course::Refused,
                StepStatus::Denied => Course::Refused,
                status => Course::Ended {
                    failed: status != StepStatus::Ok,
                    stopped: status == StepStatus::Running,
                    exit_code: step.exit_code,
                    output: String::new(),
                },
            };
            self.actions.insert(step.number, ActionStep { action, course: Course::Announced, began: Instant::now() });
            self.set_course(step.number, course);
        }
    }

    /// Some calls never complete, so the end of a turn closes what is open.
    pub(super) fn close_actions(&mut self, was_cut_off: bool) {
        self.end_speech();
        for number in std::mem::take(&mut self.calls).into_values() {
            match self.actions.get(&number).map(|tracked| &tracked.course) {
                Some(Course::AwaitingApproval) => self.set_course(number, Course::Refused),
                Some(Course::Announced | Course::Running) => {
                    if !was_cut_off {
                        self.recorder.add_text(number, "The agent ended its turn without reporting a result.");
                    }
                    self.set_course(
                        number,
                        Course::Ended {
                            failed: was_cut_off,
                            stopped: was_cut_off,
                            exit_code: None,
                            output: String::new(),
                        },
                    );
                }
                _ => {}
            }
        }
    }
}
