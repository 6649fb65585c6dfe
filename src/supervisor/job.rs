//! What a run's task can be asked to do, and the mailbox through which that reaches it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::acp::LogCopy;
use crate::problem::{Problem, Result};
use crate::process::{Environment, TerminalSize};
use crate::protocol::{Order, Reply, TerminalInput, TerminalOutput, ToolUse};
use crate::run::{
    CommitWishes, Decision, Event, FilePath, Mention, Opinion, Pick, PullRequest, RequestId, RuleScope, Shipment,
    StepNumber, Waiver,
};
use crate::workspace::{Draft, Effort};

pub type Replier = oneshot::Sender<Result<Reply>>;

/// A reply that is ready, and is sent once the journal has what it tells of.
pub struct Answer {
    pub reply: Replier,
    pub result: Result<Reply>,
}

pub struct Input {
    pub job: Job,
    /// The client's. An agent that this job launches gets it.
    pub environment: Option<Environment>,
    pub reply: Replier,
}

/// What a new run starts with besides its assignment.
#[derive(Default)]
pub struct Opening {
    pub events: Vec<Event>,
    pub instruction: Option<String>,
    pub terminal: Option<Terminal>,
    /// The conversation that it adopts.
    pub conversation: Option<LogCopy>,
}

/// A client's terminal. Its input ends when the client has gone.
pub struct Terminal {
    pub size: TerminalSize,
    pub input: mpsc::UnboundedReceiver<TerminalInput>,
    pub output: mpsc::Sender<TerminalOutput>,
}

pub enum Job {
    Begin(Box<Opening>),
    Attach(Terminal),
    /// Takes a checkpoint, unless the agent is in the middle of something.
    Save,
    /// Frees the workspace if that loses nothing. Replies with the reason if it stays.
    Free {
        dry_run: bool,
        /// Even if it has left-out files.
        force: bool,
    },
    Order(Order),
    /// The first half of landing: syncs, and has the merged files verified. If they fail, the run is held.
    PrepareLanding,
    /// The second half: accepts. If the checkout has moved on again, it replies with the run instead.
    FinishLanding(Option<CommitWishes>),
    PullRequest(Box<PullRequestJob>),
    Decide(RequestId, Decision),
    Tool {
        token: String,
        call: ToolUse,
    },
    /// The run with its files as they are this moment, which is not recorded.
    Look,
    ApproveAlways {
        request: RequestId,
        rules: Vec<String>,
        scope: RuleScope,
    },
    /// What a second agent has said of the run's changes, and what that cost.
    Opinion {
        opinion: Box<Opinion>,
        reply: String,
        cost: Option<f64>,
    },
    /// More of an imported run, from its file.
    Import(Vec<Event>),
    /// From the supervisor that mirrors this run.
    Record {
        after: StepNumber,
        events: Vec<Event>,
    },
    /// From the same: which of these picks name left-out files.
    Select(Vec<Pick>),
    /// On a host: the run has been handed over, with its history and without a workspace.
    Arrive {
        is_landing: bool,
    },
    /// The run is to leave this machine. Replies with text if its workspace has what its checkpoint lacks.
    Release,
    /// The run is back from its host, perhaps from the middle of a step. The text says why.
    ComeHome(Option<String>),
    /// What the run waits for may have come: a slot, or another run's answer to who pays.
    Wake,
    /// What the checkout lacks of it may have changed, as when a fork of it is accepted or undone.
    SettleBase,
    Recover,
    /// The journal has lost this run's last records.
    ReportLoss,
    /// The supervisor is exiting.
    Stop,
}

impl Job {
    pub fn stops_work(&self) -> bool {
        matches!(self, Self::Stop | Self::Order(Order::Pause | Order::Discard { .. }))
    }

    /// Whether it may end the agent for good, which would take its interface from under the user's hands.
    pub fn ends_run(&self) -> bool {
        match self {
            Self::Order(Order::Accept { picks, .. }) => picks.is_empty(),
            Self::Order(order) => matches!(order, Order::Discard { force: false, .. } | Order::Archive),
            job => matches!(job, Self::PrepareLanding | Self::FinishLanding(_)),
        }
    }

    /// Whether experiments may go on beside it. They give way to all that could need the run's own files.
    pub fn leaves_files_alone(&self) -> bool {
        match self {
            Self::Order(order) => matches!(
                order,
                Order::MarkViewed { .. }
                    | Order::MarkSeen { .. }
                    | Order::Dismiss { .. }
                    | Order::Prove { .. }
                    | Order::RollBack { dry_run: true, .. }
            ),
            job => matches!(
                job,
                Self::Look | Self::Wake | Self::Opinion { .. } | Self::Decide(..) | Self::ApproveAlways { .. }
            ),
        }
    }

    /// For the log. It leaves out what the user wrote.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Order(order) => {
                return format!("{order:?}").chars().take_while(char::is_ascii_alphabetic).collect();
            }
            Self::Begin(_) => "Begin",
            Self::Attach(_) => "Attach",
            Self::Save => "Save",
            Self::Free { .. } => "Free",
            Self::PrepareLanding => "PrepareLanding",
            Self::FinishLanding(_) => "FinishLanding",
            Self::PullRequest(_) => "PullRequest",
            Self::Decide(..) => "Decide",
            Self::Tool { .. } => "Tool",
            Self::Look => "Look",
            Self::ApproveAlways { .. } => "ApproveAlways",
            Self::Opinion { .. } => "Opinion",
            Self::Import(_) => "Import",
            Self::Record { .. } => "Record",
            Self::Select(_) => "Select",
            Self::SettleBase => "SettleBase",
            Self::Arrive { .. } => "Arrive",
            Self::Release => "Release",
            Self::ComeHome(_) => "ComeHome",
            Self::Wake => "Wake",
            Self::Recover => "Recover",
            Self::ReportLoss => "ReportLoss",
            Self::Stop => "Stop",
        };
        name.to_owned()
    }
}

pub enum PullRequestJob {
    /// Fails unless these changes can be accepted now.
    Draft {
        paths: Vec<FilePath>,
        waiver: Waiver,
        answer: oneshot::Sender<Draft>,
    },
    /// Makes the shipment's commit, and records the shipment with it.
    Commit {
        shipment: Box<Shipment>,
        wishes: CommitWishes,
    },
    /// The shipment is on the branch of this pull request.
    Arrived(PullRequest),
    Changed(PullRequest),
    Hear(Vec<Feedback>),
    Answered(Mention),
    Trouble(Option<Problem>),
}

/// A comment, a review or a failed check.
pub struct Feedback {
    pub key: String,
    pub summary: String,
    pub kind: FeedbackKind,
}

pub enum FeedbackKind {
    Words {
        text: String,
        mention: Option<Mention>,
    },
    FailedCheck {
        text: String,
    },
    /// By somebody who is not allowed, or unreadable. The user is told so, and the agent nothing.
    Ignored,
}

type Inputs = mpsc::UnboundedReceiver<Input>;

pub struct Mailbox {
    inputs: Inputs,
    /// Lets a job that stops the run reach it while it is copying a large project.
    effort: Arc<Effort>,
    retire: Box<dyn Fn(&Inputs) -> bool + Send + Sync>,
}

impl Mailbox {
    pub fn new(inputs: Inputs, effort: Arc<Effort>, retire: impl Fn(&Inputs) -> bool + Send + Sync + 'static) -> Self {
        Self { inputs, effort, retire: Box::new(retire) }
    }

    pub fn effort(&self) -> Arc<Effort> {
        Arc::clone(&self.effort)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Option<Input> {
        self.inputs.recv().await
    }

    /// Says whether the task may end, which it may not if a job has just arrived.
    pub fn retire(&self) -> bool {
        (self.retire)(&self.inputs)
    }

    /// Gives nothing once no job has come for this long, and the task must then end.
    pub async fn next_within(&mut self, patience: Duration) -> Option<Input> {
        loop {
            match tokio::time::timeout(patience, self.next()).await {
                Err(_) if !self.retire() => {}
                input => return input.ok().flatten(),
            }
        }
    }

    /// Answers every job that waits with this. The next one starts a new task.
    pub async fn refuse_all(mut self, problem: &Problem) {
        self.inputs.close();
        while let Some(input) = self.next().await {
            let _ = input.reply.send(Err(problem.clone()));
        }
    }
}
