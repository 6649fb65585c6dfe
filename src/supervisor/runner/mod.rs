//! A run's task. It alone changes the run: jobs from clients and events from the agent take turns here.
//!
//! Handlers only note what happened. [`Runner::advance`] then looks at the whole state and takes
//! the next step, so that no order of events can leave a run stuck.

mod actions;
mod agent;
mod approvals;
mod attachments;
mod checkpoints;
mod exchange;
mod goals;
mod landing;
mod launch;
mod ledger;
mod messages;
mod mirrored;
mod orders;
mod oversight;
mod payment;
mod planning;
mod preparation;
mod preview;
mod prompts;
mod protection;
mod pull_request;
mod questions;
mod recorder;
mod redelivery;
mod rollback;
mod submissions;
mod teaching;
mod upkeep;
mod verify;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::hub::{Hub, Occupation};
use super::notification::{Announced, announce};
use crate::config::Settings;
use crate::goal::Controller;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Order, Reply, ToolUse};
use crate::run::{Decision, Event, RequestId, RuleScope, Run, RunId, State, StepNumber};
use crate::workspace::{Effort, Git, Workspace, accept_marker};
use actions::ActionStep;
use agent::Link;
use approvals::Asker;
pub use ledger::seed_ledger;
pub use pull_request::{Feedback, FeedbackKind, PullRequestJob};
use recorder::Recorder;
pub use rollback::history_note;
use verify::Verification;

/// Streamed events are written on this beat. All runs keep the same one, and so share transactions and frames.
const BEAT_MILLISECONDS: u64 = 30;
const EVENTS_PER_BATCH: usize = 512;
/// How long the task of a run with no agent stays, keeping its scan cache warm.
const REST: Duration = Duration::from_secs(20);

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
    /// The supervisor is exiting.
    Stop,
}

impl Job {
    pub fn stops_work(&self) -> bool {
        matches!(self, Self::Stop | Self::Order(Order::Pause | Order::Discard { .. }))
    }
}

pub struct Runner {
    effort: Arc<Effort>,
    hub: Arc<Hub>,
    recorder: Recorder,
    workspace: Arc<Mutex<Workspace>>,
    settings: Settings,
    /// Of the client that started or last woke the run.
    environment: Option<Environment>,
    link: Option<Link>,
    /// The step of each open tool call.
    calls: HashMap<String, StepNumber>,
    /// Actions that are open, or have ended and await their checkpoint.
    actions: BTreeMap<StepNumber, ActionStep>,
    /// The message that the agent is streaming, and its first words.
    speech: Option<(StepNumber, String)>,
    askers: BTreeMap<RequestId, Asker>,
    verification: Option<Verification>,
    preparing: Option<preparation::Preparing>,
    /// And whether it has printed its address.
    preview: Option<(preparation::Chore, bool)>,
    landing: Option<landing::Landing>,
    /// Turns in a row that a rate or usage limit ended.
    limits_met: u32,
    skills: Vec<crate::skills::Skill>,
    /// Paths of the steps that have just ended, which may call for a skill.
    touched: Vec<String>,
    announced: Announced,
    controller: Controller,
    goals: goals::Goals,
    oversight: oversight::Oversight,
    /// Whether it holds a slot or queues for one; absent while it needs none.
    slot: Option<bool>,
    save_due: Option<checkpoints::SaveDue>,
    flush_due: Option<Instant>,
    has_flush_failed: bool,
    last_busy: Instant,
    occupation: Option<Occupation>,
    /// Holds off a sweep of the store until the journal names all that was saved.
    store_in_use: Option<tokio::sync::OwnedRwLockReadGuard<()>>,
}

impl Runner {
    pub async fn serve(hub: Arc<Hub>, id: RunId, mut inputs: mpsc::UnboundedReceiver<Input>, effort: Arc<Effort>) {
        match Self::load(Arc::clone(&hub), id, effort).await {
            Ok(mut runner) if runner.is_on_host() => runner.serve_mirror(&mut inputs).await,
            Ok(mut runner) => while !(runner.take_turn(&mut inputs).await && hub.retire(id, &inputs)) {},
            Err(problem) => {
                inputs.close();
                while let Some(input) = inputs.recv().await {
                    let _ = input.reply.send(Err(problem.clone()));
                }
            }
        }
    }

    async fn load(hub: Arc<Hub>, id: RunId, effort: Arc<Effort>) -> Result<Self> {
        let run = hub.run(id).await?;
        // Broken settings stop a launch, which reads them again; they must not stop a pause or an accept.
        let settings = Settings::load(&hub.folders).unwrap_or_default();
        let (top, project) = (hub.own_workspace(&run), run.assignment.project.clone());
        let store = hub.store(&project);
        let workspace = Workspace::new(
            top,
            project,
            hub.folders.state.clone(),
            store,
            Git::new(&Environment::current()),
            settings.checkpoints,
        );
        Ok(Self {
            announced: Announced::of(&run),
            recorder: Recorder::load(run, hub.journal.clone()).await?,
            hub,
            effort,
            workspace: Arc::new(Mutex::new(workspace)),
            settings,
            environment: None,
            link: None,
            calls: HashMap::new(),
            actions: BTreeMap::new(),
            speech: None,
            askers: BTreeMap::new(),
            verification: None,
            preparing: None,
            preview: None,
            landing: None,
            limits_met: 0,
            skills: Vec::new(),
            touched: Vec::new(),
            controller: Controller::default(),
            goals: goals::Goals::default(),
            oversight: oversight::Oversight::new(),
            slot: None,
            save_due: None,
            flush_due: None,
            has_flush_failed: false,
            last_busy: Instant::now(),
            occupation: None,
            store_in_use: None,
        })
    }

    pub fn needs_recovery(run: &Run) -> bool {
        match &run.origin {
            Some(origin) => origin.following,
            None if run.assignment.host.is_some() => false,
            None => run.phase.is_active() || run.preview.is_some() || accept_marker(&run.assignment.workspace).exists(),
        }
    }

    fn run(&self) -> &Run {
        self.recorder.run()
    }

    fn is_on_host(&self) -> bool {
        self.run().assignment.host.is_some()
    }

    fn use_git_of(&self, environment: Option<&Environment>) {
        if let Some(environment) = environment {
            self.workspace.lock().unwrap_or_else(PoisonError::into_inner).git = Git::new(environment);
        }
    }

    async fn hold_store(&mut self) {
        if self.store_in_use.is_none() {
            self.store_in_use = Some(Arc::clone(&self.hub.sweeping).read_owned().await);
        }
    }

    fn is_in_turn(&self) -> bool {
        self.link.as_ref().is_some_and(Link::is_in_turn)
    }

    /// Whether verifiers or the set-up are writing, so that a checkpoint would take in what is not the run's.
    fn is_workspace_lent(&self) -> bool {
        self.verification.is_some() || self.preparing.is_some()
    }

    fn is_workspace_idle(&self) -> bool {
        !self.is_workspace_lent() && !self.is_in_turn()
    }

    fn enter(&mut self, state: State, problem: Option<Problem>) {
        self.recorder.record(Event::Entered { state, problem });
    }

    async fn in_workspace<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.hand_to_workspace(work).await.await
    }

    /// Gives the work as a future of its own, so that the run can be changed while it is awaited.
    async fn hand_to_workspace<T: Send + 'static, Work: FnOnce(&mut Workspace) -> Result<T> + Send + 'static>(
        &mut self,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<T, Work> {
        self.hold_store().await;
        let workspace = Arc::clone(&self.workspace);
        blocking(move || work(&mut workspace.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Waits for one thing to happen and deals with it. Says whether the task may end.
    async fn take_turn(&mut self, inputs: &mut mpsc::UnboundedReceiver<Input>) -> bool {
        let (wake, was_active) = (self.next_deadline(), self.run().phase.is_active());
        let agent_event = OptionFuture::from(self.link.as_mut().map(|link| link.agent.events.recv()));
        let verified = OptionFuture::from(self.verification.as_mut().map(Verification::finished));
        let prepared = OptionFuture::from(self.preparing.as_mut().map(|preparing| preparing.chore.script.next()));
        let previewed = OptionFuture::from(self.preview.as_mut().map(|(chore, _)| chore.script.next()));
        let mut answer = None;
        let outcome = tokio::select! {
            biased;
            Some(input) = inputs.recv() => {
                answer = self.take_input(input).await;
                Ok(())
            }
            Some(event) = agent_event => self.hear_all(event).await,
            Some(findings) = verified => self.finish_verification(findings).await,
            Some(event) = prepared => self.hear_preparation(event).await,
            Some(event) = previewed => {
                self.hear_preview(event).await;
                Ok(())
            }
            () = sleep_until(wake) => Ok(()),
        };
        let outcome = match outcome {
            Ok(()) => self.advance().await,
            failed => failed,
        };
        if let Err(problem) = outcome {
            self.hold(problem).await;
        }
        let answers: Vec<_> = answer.into_iter().chain(self.pursue_landing().await).collect();
        let flushed = self.flush_if_due(!answers.is_empty()).await;
        for (reply, result) in answers {
            // A command is acknowledged only when it is durable, and a run is described as it then stands.
            let result =
                result.map(
                    |reply| if matches!(reply, Reply::Done) { Reply::Run(Box::new(self.run().clone())) } else { reply },
                );
            let _ = reply.send(flushed.clone().and(result));
        }
        if !self.recorder.has_pending() {
            self.store_in_use = None;
            let told = std::mem::replace(&mut self.announced, Announced::of(self.recorder.run()));
            self.environment.iter().for_each(|environment| announce(&self.hub, self.run(), &told, environment));
        }
        let is_active = self.run().phase.is_active();
        if (!is_active || self.run().throttle.is_some()) && self.slot.take().is_some() {
            self.hub.release_slot(self.run().id, self.settings.max_running.get());
        }
        let is_busy = is_active || self.preview.is_some();
        // Flushed first, since the poller reads the journal.
        if was_active && !is_active && self.run().has_business_on_github() && self.flush_if_due(true).await.is_ok() {
            self.hub.github.pollers.nudge(&self.run().assignment.project);
        }
        if is_busy != self.occupation.is_some() {
            self.occupation = is_busy.then(|| self.hub.occupy());
            self.last_busy = Instant::now();
        }
        !is_busy && self.link.is_none() && !self.recorder.has_pending() && self.last_busy.elapsed() >= REST
    }

    fn idle_deadline(&self) -> Option<Instant> {
        // Nobody is about to reply to a batch's runs, and there may be hundreds.
        let seconds = if self.run().assignment.ticket.is_some() { 0 } else { self.settings.idle_seconds };
        let patience = if self.link.is_some() { Duration::from_secs(seconds.min(1 << 30)) } else { REST };
        (self.occupation.is_none() && !self.run().phase.is_active()).then(|| self.last_busy + patience)
    }

    fn next_deadline(&self) -> Instant {
        let link = self.link.as_ref().and_then(Link::cancel_deadline);
        let askers = self.askers.values().filter_map(Asker::deadline).chain(self.goals.deadline());
        let idle = self.idle_deadline().filter(|_| self.flush_due.is_none());
        let throttled = self.throttled_for().map(|wait| Instant::now() + wait);
        let deadlines =
            [self.flush_due, self.save_due.map(|due| due.next), link, idle, throttled, self.oversight_deadline()]
                .into_iter()
                .flatten()
                .chain(askers);
        deadlines.min().unwrap_or_else(|| Instant::now() + Duration::from_secs(3600))
    }

    async fn flush_if_due(&mut self, for_command: bool) -> Result<()> {
        if !self.recorder.has_pending() {
            self.flush_due = None;
            return Ok(());
        }
        let next_beat =
            || Instant::now() + Duration::from_millis(BEAT_MILLISECONDS - crate::process::now() % BEAT_MILLISECONDS);
        let is_news = !self.has_flush_failed && self.announced != Announced::of(self.run());
        if !for_command && !is_news && *self.flush_due.get_or_insert_with(next_beat) > Instant::now() {
            return Ok(());
        }
        let flushed = self.recorder.flush(if for_command { Durability::Synced } else { Durability::Streamed }).await;
        self.has_flush_failed = flushed.is_err();
        self.flush_due = flushed.is_err().then(|| Instant::now() + Duration::from_secs(2));
        if let Some(problem) = flushed.as_ref().err().filter(|_| self.run().phase.is_active()) {
            self.hold(problem.clone()).await;
        }
        flushed
    }

    /// Gives nothing if the reply is sent later.
    async fn take_input(&mut self, Input { job, environment, reply }: Input) -> Option<(Replier, Result<Reply>)> {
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
            Job::Stop => self.stop().await.map(|()| Reply::Done),
        };
        Some((reply, result))
    }

    /// Takes whatever step the run's state calls for. An error means that its files could not be saved.
    async fn advance(&mut self) -> Result<()> {
        self.pursue_goal().await?;
        self.save_if_due().await?;
        self.oversee().await?;
        self.teach_for_paths();
        self.release_slow_questions();
        if self.link.as_ref().and_then(Link::cancel_deadline).is_some_and(|deadline| deadline <= Instant::now()) {
            self.end_agent().await;
            self.save().await?;
        }
        if !self.run().phase.is_active() {
            if self.idle_deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                self.end_agent().await;
            }
            return Ok(());
        }
        // Before any wait in the queue, so that the run starts from the checkout as it was when asked.
        if let Err(problem) = self.make_workspace().await {
            let failure = Some(problem).filter(|_| !self.effort.is_cancelled());
            self.enter(if failure.is_some() { State::Failed } else { State::Paused }, failure);
            return Ok(());
        }
        if self.throttled_for().is_some() || !self.take_slot() || self.do_verifiers_hold_agent() {
            return Ok(());
        }
        if self.prepare().await? || self.move_baseline().await? {
            return Ok(());
        }
        let has_something_to_say =
            self.run().outbox.iter().any(|note| !note.can_wait) || !self.run().conversation.briefed;
        if has_something_to_say {
            self.stop_verification().await?;
        }
        match &self.link {
            None if has_something_to_say => {
                if let Err(problem) = self.launch().await {
                    self.enter(State::Failed, Some(problem));
                }
            }
            Some(link) if link.is_in_turn() => self.redirect(),
            Some(link) if !link.is_ready_for_prompt() => {}
            _ if has_something_to_say => self.prompt().await?,
            _ if self.run().is_planning && self.run().requests.is_empty() => self.present_plan().await?,
            _ if self.run().requests.is_empty() && self.verification.is_none() => self.conclude().await?,
            _ => {}
        }
        Ok(())
    }

    /// Pauses the run because going on could lose work.
    async fn hold(&mut self, problem: Problem) {
        self.halt().await;
        self.save_due = None;
        let state = if self.run().phase.is_active() { State::Paused } else { self.run().phase };
        self.enter(state, Some(problem));
    }
}
