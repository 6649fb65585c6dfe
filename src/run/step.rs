//! One numbered line of a run's feed.

use serde::{Deserialize, Serialize};

use super::{
    ActionKind, ApprovalMode, Author, ChangeSize, CheckpointId, Opinion, Proof, StepNumber, Timestamp, is_default,
};

/// A step without its long text (a message, a command's output), which arrives in pieces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub number: StepNumber,
    pub at: Timestamp,
    pub kind: StepKind,
    pub status: StepStatus,
    pub summary: String,
    /// Absent in imported steps and in those of the first release; see [`Self::author`].
    #[serde(skip_serializing_if = "is_default")]
    pub author: Option<Author>,
    /// The agent's own reason for an action, which is a claim.
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<String>,
    /// The step that started the subagent whose step this is.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<StepNumber>,
    /// Its text is the model's thinking.
    #[serde(skip_serializing_if = "is_default")]
    pub is_thinking: bool,
    /// It went on beside later steps. Its checkpoint is from the moment at which it began to.
    #[serde(skip_serializing_if = "is_default")]
    pub is_background: bool,
    /// What Foredeck told the agent after this step, besides the user's own words.
    #[serde(skip_serializing_if = "is_default")]
    pub added: String,
    /// With this step, the user changed the run's approval mode.
    #[serde(skip_serializing_if = "is_default")]
    pub new_approval_mode: Option<ApprovalMode>,
    /// With this step, the user gave the task to a run that had started without one.
    #[serde(skip_serializing_if = "is_default")]
    pub new_task: Option<String>,
    /// An allow rule of this run's that the user has taken back.
    #[serde(skip_serializing_if = "is_default")]
    pub removed_rule: Option<String>,
    /// With this step the agent called `give_up`, for this reason.
    #[serde(skip_serializing_if = "is_default")]
    pub gave_up: Option<String>,
    /// Its change takes out what the user has rejected.
    #[serde(skip_serializing_if = "is_default")]
    pub is_rejection: bool,
    /// It is a sync that changed a file or met a conflict, and this is the checkpoint before it.
    #[serde(skip_serializing_if = "is_default")]
    pub synced_from: Option<CheckpointId>,
    /// It is a series of experiments with the run's tests.
    #[serde(skip_serializing_if = "is_default")]
    pub is_experiment: bool,
    /// What those have shown.
    #[serde(skip_serializing_if = "is_default")]
    pub proof: Option<Box<Proof>>,
    #[serde(skip_serializing_if = "is_default")]
    pub opinion: Option<Box<Opinion>>,
    #[serde(skip_serializing_if = "is_default")]
    pub speaker: Option<Speaker>,
    #[serde(skip_serializing_if = "is_default")]
    pub delivery: Option<Delivery>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub permission: Option<Permission>,
    #[serde(skip_serializing_if = "is_default")]
    pub milliseconds: Option<u64>,
    /// A tool call of the agent's, which is what a budget of steps counts.
    #[serde(skip_serializing_if = "is_default")]
    pub is_call: bool,
    /// The agent's id for the call, if it can rewind to it.
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<String>,
    /// It may have effects that a rollback does not undo.
    #[serde(skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// For an undo: the step of the accept that it took back.
    #[serde(skip_serializing_if = "is_default")]
    pub undoes: Option<StepNumber>,
    /// Files that it changed which are too large for checkpoints.
    #[serde(skip_serializing_if = "is_default")]
    pub not_saved: Vec<String>,
    /// The files after this step; absent until it has ended and they have been saved.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<CheckpointId>,
    /// Set when steps overlapped, so that the checkpoint also holds the work up to that step.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_until: Option<StepNumber>,
    #[serde(skip_serializing_if = "is_default")]
    pub change: Option<StepChange>,
}

/// Present on the step that carries a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepChange {
    pub before: CheckpointId,
    pub size: ChangeSize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Read,
    Search,
    Edit,
    Command,
    Fetch,
    Message,
    Question,
    Decision,
    Verify,
    Rollback,
    #[default]
    Other,
}

impl From<ActionKind> for StepKind {
    fn from(kind: ActionKind) -> Self {
        match kind {
            ActionKind::Read => Self::Read,
            ActionKind::Search => Self::Search,
            ActionKind::Edit | ActionKind::Delete | ActionKind::Move => Self::Edit,
            ActionKind::Command => Self::Command,
            ActionKind::Fetch => Self::Fetch,
            ActionKind::Delegate | ActionKind::Internal | ActionKind::Other => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Running,
    #[default]
    Ok,
    Failed,
    Denied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    Agent,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Queued,
    Delivered,
}

/// Who let an action go ahead, or stopped it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "by")]
pub enum Permission {
    /// Its approval is open in the inbox.
    Pending,
    User,
    Policy {
        rule: String,
    },
    /// The agent did not ask.
    Unasked,
    /// The user made the change.
    Own,
}

impl Step {
    pub fn new(kind: StepKind, status: StepStatus, summary: impl Into<String>) -> Self {
        Self { kind, status, summary: summary.into(), ..Self::default() }
    }

    /// Where none was recorded, the step's other fields tell as well as they can.
    pub fn author(&self) -> Author {
        self.author.unwrap_or(match (self.kind, self.speaker, &self.permission) {
            _ if self.is_call || self.is_thinking => Author::Agent,
            (_, Some(Speaker::Agent), _) | (StepKind::Question, ..) => Author::Agent,
            (_, Some(Speaker::User), _) | (StepKind::Rollback, ..) => Author::User,
            (_, _, Some(Permission::Own | Permission::User)) => Author::User,
            (StepKind::Decision, ..) if self.irreversible => Author::User,
            (StepKind::Verify, ..) => Author::Check,
            (StepKind::Decision | StepKind::Other, ..) => Author::Foredeck,
            _ => Author::Agent,
        })
    }

    /// Whether it has gone ahead, and may have done something that no rollback undoes.
    pub fn may_last(&self) -> bool {
        self.irreversible && self.status != StepStatus::Denied && self.permission != Some(Permission::Pending)
    }

    /// A one-character signal that does not rely on colour.
    pub fn mark(&self) -> char {
        match (self.kind, self.status) {
            (StepKind::Message, _) if self.speaker == Some(Speaker::User) => '›',
            (StepKind::Message, _) => '»',
            _ if self.is_thinking => '~',
            (StepKind::Question, StepStatus::Running) => '?',
            _ if self.permission == Some(Permission::Pending) => '!',
            (_, StepStatus::Running) => '●',
            (_, StepStatus::Failed) => '✗',
            (_, StepStatus::Denied) => '⊘',
            (StepKind::Rollback, _) => '↶',
            (StepKind::Verify | StepKind::Decision, _) => '◆',
            (_, StepStatus::Ok) => '✓',
        }
    }

    /// Short facts that stand beside the summary.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        match self.delivery {
            Some(Delivery::Queued) => remarks.push("queued".to_owned()),
            Some(Delivery::Delivered) => remarks.push("delivered".to_owned()),
            None => {}
        }
        if self.is_background && self.kind != StepKind::Other {
            remarks.push("in the background".to_owned());
        }
        if !self.added.is_empty() {
            remarks.push("with a note".to_owned());
        }
        let acts = !matches!(self.kind, StepKind::Read | StepKind::Search);
        if acts && self.permission == Some(Permission::Unasked) {
            remarks.push("unasked".to_owned());
        }
        if !self.not_saved.is_empty() {
            remarks.push(format!("not saved: {}", crate::text::name_some(&self.not_saved, 1)));
        }
        if self.shared_until.is_some() {
            remarks.push("shared checkpoint".to_owned());
        } else if (self.kind, self.status) == (StepKind::Edit, StepStatus::Ok)
            && self.checkpoint.is_some()
            && self.change.is_none()
        {
            remarks.push("no diff".to_owned());
        }
        remarks
    }
}
