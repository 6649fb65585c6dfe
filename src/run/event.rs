//! Everything that can happen to a run. The journal stores these, so they only ever gain fields.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Acceptance, ApprovalMode, Budget, CheckpointId, Confinement, Conversation, Decision, Fork, Goal, GoalEvent, Loan,
    NewHead, ObjectId, PlanEntry, Preparation, Request, RequestId, RunId, Sequence, Spending, State, Step, StepNumber,
    Throttle, Timestamp,
};
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub sequence: Sequence,
    pub run: RunId,
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Created(Box<Assignment>),
    /// Never [`State::Waiting`], which follows from open requests.
    Entered {
        state: State,
        problem: Option<Problem>,
    },
    /// What the supervisor itself is busy with, such as running the checks.
    Activity(Option<String>),
    Connected(Conversation),
    /// A step, new or in a later form.
    Step(Box<Step>),
    /// More of a step's text.
    Text {
        step: StepNumber,
        text: String,
    },
    Checkpoint(NewHead),
    RolledBack(Rollback),
    Planned(Vec<PlanEntry>),
    Used(Usage),
    Opened(Box<Request>),
    /// Without a decision, the request was withdrawn.
    Closed {
        request: RequestId,
        decision: Option<Decision>,
    },
    Queued(Note),
    /// Words from a turn that ended before the model took them in. They go ahead of the outbox.
    Requeued(Vec<String>),
    /// The oldest `notes` of the outbox reached the agent.
    Delivered {
        notes: usize,
    },
    Goal(Box<GoalEvent>),
    /// A turn ended with the goal unmet.
    FellShort,
    Accepted(Acceptance),
    /// The newest accept was taken back; the receipt is that of writing the checkout again.
    AcceptUndone {
        receipt: Option<ObjectId>,
    },
    /// Files were marked as viewed as they are in this checkpoint, or unmarked; or findings were dismissed.
    Viewed {
        paths: Vec<String>,
        checkpoint: Option<CheckpointId>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dismissed: Vec<String>,
    },
    /// Allow rules for this run alone.
    Allowed(Vec<String>),
    /// The budget counts again, from this much spent.
    Renewed(Spending),
    /// What really holds at the start. The caveats say what was asked for and cannot be had.
    Limited {
        confinement: Confinement,
        caveats: Vec<String>,
        /// Those of the caveats that are about the confinement. Absent if they are the same as before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        confinement_caveats: Option<Vec<String>>,
    },
    /// A script has been lent the workspace, or what it wrote has been dealt with.
    #[serde(rename = "verifying")]
    Lent(Option<Loan>),
    /// The user has looked at the feed up to this step.
    Seen(StepNumber),
    /// The workspace was deleted to free space, or made again from the newest checkpoint.
    #[serde(rename = "shelved")]
    Freed(bool),
    Prepared(Preparation),
    /// The preview is serving at this address, or has stopped.
    Previewed(Option<String>),
    Throttled(Throttle),
    PlanApproved,
    /// A skill has gone into the agent's prompt.
    Taught(String),
    Import(Box<super::ImportEvent>),
    Mirrored(Box<super::Mirror>),
    /// It was paused by a shutdown rather than by the user.
    ShutDown,
    Github(Box<super::GithubEvent>),
}

impl Event {
    pub fn dismissal(dismissed: Vec<String>) -> Self {
        Self::Viewed { paths: Vec::new(), checkpoint: None, dismissed }
    }

    pub fn checkpoint(&self) -> Option<CheckpointId> {
        match self {
            Self::Checkpoint(new) => Some(new.head.checkpoint),
            Self::Step(step) => step.checkpoint,
            _ => None,
        }
    }

    pub fn step(&self) -> Option<StepNumber> {
        match self {
            Self::Step(step) => Some(step.number),
            Self::Goal(goal) => Some(goal.step),
            Self::Import(import) => import.step(),
            Self::Text { step, .. } => Some(*step),
            _ => None,
        }
    }
}

/// What a run was asked to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    pub project: PathBuf,
    pub name: String,
    pub agent: String,
    pub task: String,
    pub workspace: PathBuf,
    pub approve: ApprovalMode,
    pub goal: Goal,
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<String>,
    /// A git revision to start from instead of the checkout's files.
    pub from: Option<String>,
    /// The branch that its files came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// What git was in the middle of then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<super::GitOperation>,
    /// Where the user started it, counted from the top of the project.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subfolder: String,
    /// The agent and the goal run in that folder.
    #[serde(skip_serializing_if = "super::is_default")]
    pub here: bool,
    pub budget: Budget,
    pub sandbox: bool,
    /// The user has confirmed that the project is their whole home folder.
    pub whole_home: bool,
    pub fork: Option<Fork>,
    /// The name that the attempts at one task share.
    pub attempts: Option<String>,
    /// Changes are refused until the user has approved a plan.
    pub plan_first: bool,
    /// It is a fork that only reads, and whose reply becomes remarks on the run that it was forked from.
    #[serde(skip_serializing_if = "super::is_default")]
    pub is_reviewer: bool,
    /// The other machine that it runs on.
    pub host: Option<String>,
    pub issue: Option<super::Issue>,
    pub ticket: Option<super::Ticket>,
    /// It starts in the agent's own interface, where the user may give the task later.
    #[serde(skip_serializing_if = "super::is_default")]
    pub native: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted: Option<Adopted>,
    /// The names of its parents: the runs on whose verified files it starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The name of the group that it is a shard of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// It stands for a whole backlog. Its parents are the shards, and it verifies their merged files.
    #[serde(skip_serializing_if = "super::is_default")]
    pub is_group: bool,
    /// On a host: it was begun on the user's machine, and has come with its history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<super::Arrival>,
}

/// The conversation from outside Foredeck that a run goes on with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    pub conversation: String,
    /// How many of the run's first steps come from its log. Nobody saved the files between them.
    pub steps: StepNumber,
}

impl Assignment {
    /// Where the agent and the goal run, counted from the top of the project.
    pub fn working_folder(&self) -> &str {
        if self.here { &self.subfolder } else { "" }
    }

    /// The same folder in the workspace.
    pub fn working_path(&self) -> PathBuf {
        self.workspace.join(self.working_folder()).components().collect()
    }

    /// Without what only the supervisor may say of a run.
    pub fn as_new(&self) -> Self {
        let (fork, is_reviewer, native, adopted, group, is_group, arrival) = Default::default();
        Self { fork, is_reviewer, native, adopted, group, is_group, arrival, ..self.clone() }
    }

    pub fn is_adopted_step(&self, step: StepNumber) -> bool {
        self.adopted.as_ref().is_some_and(|adopted| (1..=adopted.steps).contains(&step))
    }

    /// Fails for a step after which the files are not known.
    pub fn require_files_of(&self, step: StepNumber) -> Result<(), Problem> {
        let Some(adopted) = self.adopted.as_ref().filter(|_| step > 0 && self.is_adopted_step(step + 1)) else {
            return Ok(());
        };
        let cause = format!("step {step} is from before {} was adopted, when nothing saved its files", self.name);
        Err(Problem::new(cause, format!("Choose step {} or a later one.", adopted.steps)))
    }

    pub fn check(&self) -> Result<(), Problem> {
        if self.task.trim().is_empty() && !self.native {
            return Err(Problem::usage("the task is empty", "Say what the agent should do."));
        }
        crate::limits::check_text("the task", &self.task)?;
        if self.from.is_some() && !self.after.is_empty() {
            return Err(Problem::usage("a run cannot start both from a commit and after other runs", "Choose one."));
        }
        if !Path::new(&self.subfolder).components().all(|name| matches!(name, Component::Normal(_))) {
            let cause = format!("`{}` is not a folder inside the project", self.subfolder);
            return Err(Problem::usage(cause, "Count it from the top of the project, as in `services/api`."));
        }
        self.goal.check()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollback {
    pub step: StepNumber,
    pub to: StepNumber,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// In US dollars, over the whole run. Absent if the agent reports none.
    pub cost: Option<f64>,
    /// Read and written by the model, over the whole run.
    pub tokens: Option<u64>,
    pub context_used: Option<u64>,
    pub context_size: Option<u64>,
}

/// Something that the agent has yet to be told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// The user's message that shows whether this was delivered.
    pub step: Option<StepNumber>,
    /// It goes with the next message, and starts no turn of its own.
    #[serde(default)]
    pub can_wait: bool,
}
