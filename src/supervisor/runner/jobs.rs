//! What a run's task can be asked to do.

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{PullRequestJob, Runner};
use crate::problem::Result;
use crate::process::Environment;
use crate::protocol::{Order, Reply, ToolUse};
use crate::run::{Decision, Event, RequestId, RuleScope, StepNumber};

pub type Replier = oneshot::Sender<Result<Reply>>;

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
}

pub enum Job {
    Begin(Opening),
    /// Takes a checkpoint, unless the agent is in the middle of something.
    Save,
    /// Frees the workspace if that loses nothing. Replies with the reason if it stays.
    Shelve {
        dry_run: bool,
    },
    Order(Order),
    /// Syncs, verifies and accepts. Replies when the run has landed or is held.
    Land,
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
    /// More of an imported run, from its file.
    Import(Vec<Event>),
    /// From the supervisor that mirrors this run.
    Record {
        after: StepNumber,
        events: Vec<Event>,
    },
    /// A slot has come free.
    Wake,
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
}

impl Runner {
    /// Gives nothing if the reply is sent later.
    pub(super) async fn take_input(
        &mut self,
        Input { job, environment, reply }: Input,
    ) -> Option<(Replier, Result<Reply>)> {
        self.last_busy = Instant::now();
        self.use_git_of(environment.as_ref());
        if job.stops_work() {
            self.effort.set_cancelled(false);
        }
        if !self.run().phase.is_active() || self.environment.is_none() {
            self.environment = environment.or(self.environment.take());
        }
        let result = match job {
            Job::Tool { token, call } => return self.use_tool(&token, call, reply),
            Job::Land => return self.begin_landing(reply),
            Job::Begin(opening) => {
                self.begin(opening);
                Ok(Reply::Done)
            }
            Job::Save => self.save_for_fork().await.map(|()| Reply::Done),
            Job::Shelve { dry_run } => self.shelve(dry_run).await.map(|reason| reason.map_or(Reply::Done, Reply::Text)),
            Job::Order(order) => self.obey(order).await,
            Job::Decide(request, decision) => self.decide(request, decision).await.map(|()| Reply::Done),
            Job::ApproveAlways { request, rules, scope } => {
                self.approve_always(request, rules, scope).await.map(Reply::Allowed)
            }
            Job::Wake | Job::Import(_) => Ok(Reply::Done),
            Job::PullRequest(job) => self.serve_pull_request(*job).await.map(|()| Reply::Done),
            Job::Record { after, events } => self.adopt_events(after, events).await.map(|()| Reply::Done),
            Job::Look => self.look().await,
            Job::Recover => self.recover().await.map(|()| Reply::Done),
            Job::ReportLoss => self.report_loss().await.map(|()| Reply::Done),
            Job::Stop => self.stop().await.map(|()| Reply::Done),
        };
        Some((reply, result))
    }
}
