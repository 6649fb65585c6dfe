//! A run's task. It alone changes the run: jobs from clients and events from the agent take turns here.
//!
//! Handlers only note what happened. `advance` then looks at the whole state and takes
//! the next step, so that no order of events can leave a run stuck.

mod actions;
mod advance;
mod agent;
mod approvals;
mod attachments;
mod checkpoints;
mod exchange;
mod goals;
mod jobs;
mod landing;
mod launch;
mod ledger;
mod messages;
mod mirrored;
mod orders;
mod output;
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
mod turn;
mod upkeep;
mod verify;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::hub::{Hub, Occupation};
use super::notification::Announced;
use crate::config::Settings;
use crate::goal::Controller;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::run::{Event, RequestId, Run, RunId, State, StepNumber};
use crate::workspace::{Effort, Git, Workspace, accept_marker, rewrite_marker};
use actions::ActionStep;
use agent::Link;
use approvals::Asker;
pub use jobs::{Input, Job, Opening, Replier};
pub use ledger::seed_ledger;
pub use pull_request::{Feedback, FeedbackKind, PullRequestJob};
use recorder::Recorder;
pub use rollback::history_note;
use verify::Verification;

const EVENTS_PER_BATCH: usize = 512;
/// How long the task of a run with no agent stays, in case more is asked of it.
const REST: Duration = Duration::from_secs(20);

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
            None => {
                let is_marked =
                    [accept_marker, rewrite_marker].iter().any(|marker| marker(&run.assignment.workspace).exists());
                run.phase.is_active() || run.preview.is_some() || run.verifying.is_some() || is_marked
            }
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
}
