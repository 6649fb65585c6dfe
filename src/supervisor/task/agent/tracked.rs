//! One action of the agent's, from its announcement until it has a checkpoint.

use tokio::time::Instant;

use crate::narrate::{self, ActionEnd, Stage};
use crate::run::{Action, ActionKind, CheckpointId, FileEffect, Permission, Step, StepKind, StepNumber, StepStatus};

#[derive(Clone)]
pub struct Tracked {
    pub action: Action,
    pub status: Status,
    pub began: Instant,
    /// The same for calls that the model asked for together.
    pub batch: u64,
    pub parent: Option<StepNumber>,
    /// The agent will not report its end.
    pub has_no_result: bool,
    /// The files when it was announced, if somebody else has changed them since.
    pub overtaken_at: Option<CheckpointId>,
    /// Another step's checkpoint has taken changes while it was open, which may have been its own.
    pub has_shared_changes: bool,
    /// Once it has succeeded: see [`narrate::files_authored`].
    pub authored: Vec<String>,
}

#[derive(Clone)]
pub enum Status {
    /// It may yet ask.
    Announced,
    AwaitingApproval,
    Running,
    /// It goes on in the background. For checkpoints it has ended, so that later steps get their own.
    Detached,
    /// Its process has gone from the background, and the agent has not said how it ended.
    Vanished,
    Refused,
    Ended {
        failed: bool,
        stopped: bool,
        exit_code: Option<i64>,
        output: String,
    },
}

impl Status {
    /// For a call that the agent will say no more about.
    pub fn without_result(was_cut_off: bool) -> Self {
        Self::Ended { failed: was_cut_off, stopped: was_cut_off, exit_code: None, output: String::new() }
    }
}

impl Tracked {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            status: Status::Announced,
            began: Instant::now(),
            batch: 0,
            parent: None,
            has_no_result: false,
            overtaken_at: None,
            has_shared_changes: false,
            authored: Vec::new(),
        }
    }

    /// The call that a step of the journal shows as open, as it must be taken to have ended.
    pub fn cut_off(step: &Step) -> (Self, Status) {
        let kind = match step.kind {
            StepKind::Read => ActionKind::Read,
            StepKind::Search => ActionKind::Search,
            StepKind::Edit => ActionKind::Edit,
            StepKind::Command => ActionKind::Command,
            StepKind::Fetch => ActionKind::Fetch,
            _ => ActionKind::Other,
        };
        let status = match step.status {
            _ if step.permission == Some(Permission::Pending) => Status::Refused,
            StepStatus::Denied => Status::Refused,
            status => Status::Ended {
                failed: status != StepStatus::Ok,
                stopped: status == StepStatus::Running,
                exit_code: step.exit_code,
                output: String::new(),
            },
        };
        let (title, command, paths) = (step.summary.clone(), step.command.clone(), step.files.clone());
        (Self::new(Action { kind, title, command, paths, ..Action::default() }), status)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, Status::Detached | Status::Vanished | Status::Refused | Status::Ended { .. })
    }

    /// Whether it may have written, or be writing.
    pub fn may_write(&self) -> bool {
        self.action.kind.may_change_files() && !matches!(self.status, Status::AwaitingApproval | Status::Refused)
    }

    pub fn sentence(&self) -> String {
        self.sentence_after(&[], &[])
    }

    /// With what its checkpoint has shown.
    pub fn sentence_after(&self, effects: &[FileEffect], unchanged: &[String]) -> String {
        let function = if let [only] = effects { only.function.as_deref() } else { None };
        let stage = match &self.status {
            Status::AwaitingApproval => Stage::Proposed,
            Status::Announced | Status::Running | Status::Detached => Stage::Running,
            Status::Refused => Stage::Refused,
            Status::Vanished => {
                let ended = Self { status: Status::without_result(false), ..self.clone() };
                return format!("{}: result unknown", ended.sentence());
            }
            &Status::Ended { failed, stopped, exit_code, ref output } => {
                Stage::Ended(ActionEnd { failed, stopped, exit_code, output, effects, unchanged, function })
            }
        };
        narrate::sentence(&self.action, stage)
    }

    /// In a shared checkpoint, only an edit can be credited, and only with the files that it named.
    pub fn own_effects(&self, effects: &[FileEffect], is_shared: bool) -> Vec<FileEffect> {
        let is_named = |effect: &FileEffect| {
            self.action.kind != ActionKind::Command && self.action.paths.contains(&effect.path.to_string())
        };
        effects.iter().filter(|effect| !is_shared || is_named(effect)).cloned().collect()
    }

    pub fn describe(&self, step: &mut Step) {
        step.kind = narrate::kind(&self.action);
        step.summary = self.sentence();
        // For a call that asks, the policy knows better.
        let is_harmless = matches!(self.action.kind, ActionKind::Delegate | ActionKind::Internal);
        if step.permission.is_none() {
            step.irreversible =
                !is_harmless && matches!(step.kind, StepKind::Command | StepKind::Fetch | StepKind::Other);
        }
        step.command.clone_from(&self.action.command);
        step.intent.clone_from(&self.action.intent);
        if step.change.is_none() {
            step.files.clone_from(&self.action.paths);
        }
        match self.status {
            Status::Announced | Status::Running => {}
            Status::Detached => step.is_background = true,
            Status::Vanished => step.status = StepStatus::Ok,
            Status::AwaitingApproval => step.permission = Some(Permission::Pending),
            Status::Refused => {
                step.status = StepStatus::Denied;
                step.permission.take_if(|permission| *permission == Permission::Pending);
            }
            Status::Ended { failed, exit_code, ref output, .. } => {
                let failed = failed || narrate::has_hidden_failure(&self.action, output);
                step.status = if failed { StepStatus::Failed } else { StepStatus::Ok };
                step.exit_code = exit_code;
                step.milliseconds = Some(self.began.elapsed().as_millis() as u64);
                if !is_harmless {
                    step.permission.get_or_insert(Permission::Unasked);
                }
            }
        }
    }
}
