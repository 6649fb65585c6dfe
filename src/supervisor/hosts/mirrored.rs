//! Doing a job for a run that is away. Orders go to its host. What needs the user's checkout is done here, by the
//! same code as for any run, and its events are recorded there.

use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::link::Link;
use super::transfer::{Extras, pull, pull_objects, record, ship};
use crate::config::{ProjectSettings, Settings};
use crate::journal::Durability;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::protocol::{Command, GuestCommand, Order, Reply, expect_reply};
use crate::run::{
    Event, FilePath, Mirror, Pick, RequestId, RuleScope, Run, Selection, State, StepNumber, StepStatus, Waiver,
};
use crate::supervisor::delivery;
use crate::supervisor::files::Files;
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::recorder::{Recorder, RemoteJournal};
use crate::supervisor::task::record_opinion;
use crate::text::name_some;
use crate::workspace::{Intent, find_unaccepted, unsaved_changes};

pub async fn relay(
    hub: &Arc<Hub>,
    link: Arc<Link>,
    mirror: Mirror,
    run: Run,
    job: Job,
    environment: Environment,
) -> Result<Reply> {
    let files = Files::open(hub, &run, Settings::load(&hub.folders).unwrap_or_default().checkpoints);
    files.use_git_of(&environment);
    let recorder = Recorder::load(Arc::clone(hub), run).await?;
    MirroredRun { hub: Arc::clone(hub), link, mirror, environment, recorder, files }.relay(job).await
}

/// Adds a failure of this machine's to the feed, which the host writes while the run is away.
pub async fn report(hub: &Arc<Hub>, link: Arc<Link>, run: Run, summary: String) -> Result<()> {
    let mut recorder = Recorder::load(Arc::clone(hub), run).await?;
    recorder.send_to(Arc::new(HostJournal(Arc::clone(hub), link)));
    recorder.report(StepStatus::Failed, summary);
    recorder.flush(Durability::Synced).await
}

struct HostJournal(Arc<Hub>, Arc<Link>);

impl RemoteJournal for HostJournal {
    fn append<'a>(&'a self, run: &'a Run, after: StepNumber, events: Vec<Event>) -> BoxFuture<'a, Result<()>> {
        Box::pin(record(&self.1, &self.0, run, after, events))
    }
}

/// A run on a host, for the length of one job. Between jobs only the link changes the mirror.
struct MirroredRun {
    hub: Arc<Hub>,
    link: Arc<Link>,
    mirror: Mirror,
    environment: Environment,
    recorder: Recorder,
    files: Files,
}

impl MirroredRun {
    async fn relay(mut self, job: Job) -> Result<Reply> {
        match job {
            Job::Decide(request, decision) => {
                self.link.order(Command::Decide { request: self.id_on_host(request)?, decision }).await
            }
            Job::ApproveAlways { request, rules, scope } => {
                let reply = self
                    .link
                    .order(Command::ApproveAlways { request: self.id_on_host(request)?, rules, scope })
                    .await?;
                if let (Reply::Allowed(rules), RuleScope::Project) = (&reply, scope) {
                    ProjectSettings::allow(&self.hub.folders, &self.link.project, rules)?;
                }
                Ok(reply)
            }
            Job::Order(Order::BeginEditing | Order::EndEditing { .. }) => Err(Problem::new(
                format!("the workspace of {} is on {}", self.recorder.run().name(), self.link.host),
                "Send the agent a message, or accept the changes and edit them here.",
            )),
            Job::Order(Order::Accept { .. } | Order::UndoAccept)
            | Job::FinishLanding(_)
            | Job::PullRequest(_)
            | Job::Recover => self.deliver(job).await,
            Job::Order(Order::Discard { force: false, .. }) if self.is_all_on_branch().await? => {
                self.steer(Order::Discard { force: true, shown: None }).await
            }
            // These compare the run with the checkout.
            Job::Order(Order::Sync | Order::Archive | Order::Discard { force: false, .. }) | Job::PrepareLanding => {
                let mut extras = Extras::default();
                if matches!(job, Job::Order(Order::Sync) | Job::PrepareLanding) {
                    delivery::require_settled_checkout(self.recorder.run(), &mut self.files, false).await?;
                    extras.layers = delivery::require_parents_ready(&self.recorder).await?;
                }
                self.files.release_store();
                let _shipping = self.link.shipping.lock().await;
                ship(&self.link, &self.hub, extras, &self.environment).await?;
                if let Job::Order(order) = job { self.steer(order).await } else { self.prepare_landing().await }
            }
            Job::Order(order) => self.steer(order).await,
            Job::Opinion { opinion, reply, cost } => {
                self.catch_up().await?;
                record_opinion(&mut self.recorder, opinion, &reply, cost);
                self.recorder.flush(Durability::Synced).await.map(|()| Reply::Done)
            }
            _ => Err(Problem::internal("that job is not for a run on a host")),
        }
    }

    fn id_on_host(&self, id: RequestId) -> Result<RequestId> {
        self.recorder.run().request(id).and_then(|request| request.on_host).ok_or_else(|| id.closed())
    }

    async fn steer(&self, order: Order) -> Result<Reply> {
        self.link.order(Command::Steer { run: self.mirror.run, order }).await
    }

    async fn prepare_landing(&self) -> Result<Reply> {
        delivery::require_ready(self.recorder.run())?;
        match self.link.order(Command::Guest(GuestCommand::PrepareLanding { run: self.mirror.run })).await {
            // The first release does not know that command, and gives its errors no kind.
            Err(problem) if problem.is(ProblemKind::Other) => self.steer(Order::Sync).await,
            result => result,
        }
    }

    /// Brings the mirror up to the host's files as they are, after all that the host was asked before.
    async fn catch_up(&mut self) -> Result<()> {
        self.link.ask(Command::Guest(GuestCommand::Save { run: self.mirror.run })).await?;
        self.recorder = Recorder::load(Arc::clone(&self.hub), self.hub.run(self.recorder.run().id).await?).await?;
        self.recorder.send_to(Arc::new(HostJournal(Arc::clone(&self.hub), Arc::clone(&self.link))));
        Ok(())
    }

    async fn pull_files(&mut self) -> Result<()> {
        self.files.hold_store().await;
        let (family, run) = (self.files.family(&self.recorder).await?, self.recorder.run());
        let forks =
            family.relatives().iter().chain([run]).filter_map(|run| Some(run.assignment.fork.as_ref()?.checkpoint));
        for checkpoint in run.start.into_iter().chain(run.head.map(|head| head.checkpoint)).chain(forks) {
            pull(&self.link, &self.hub, &self.mirror.guest, checkpoint).await?;
        }
        Ok(())
    }

    /// The host knows nothing of the user's branches.
    async fn is_all_on_branch(&mut self) -> Result<bool> {
        let commit = |run: &Run| Some(run.commit_of(run.head?.files)?.to_owned());
        if commit(self.recorder.run()).is_none() {
            return Ok(false);
        }
        self.catch_up().await?;
        self.pull_files().await?;
        let (run, head) = (self.recorder.run(), self.recorder.head()?);
        let (is_over, commit) =
            (run.phase == State::Accepted && !run.left_out.iter().any(|it| it.is_only_copy()), commit(run));
        Ok(is_over
            && self
                .files
                .read(move |workspace| find_unaccepted(workspace, head, commit.as_deref()))
                .await?
                .names()
                .is_empty())
    }

    /// The host's journal says whether the checkout keeps what was written. Without a link, the next connection asks.
    async fn deliver(&mut self, job: Job) -> Result<Reply> {
        let folder = self.hub.folders.run(self.recorder.run().id.0);
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        self.catch_up().await?;
        self.files.recover(&mut self.recorder).await?;
        let result = self.act_here(job).await;
        let Err(mut problem) = result else { return self.recorder.flush(Durability::Synced).await.and(result) };
        if Intent::exists(&folder) {
            match self.catch_up().await {
                Ok(()) => self.files.recover(&mut self.recorder).await?,
                Err(_) => problem.remedy = "Your checkout has been written, but do not commit those files yet. When the link is back, they are put back unless the host has recorded this.".to_owned(),
            }
        }
        Err(problem)
    }

    async fn act_here(&mut self, job: Job) -> Result<Reply> {
        match job {
            Job::Order(Order::Accept { picks, destination, force, despite_goal }) => {
                let (selection, waiver) = (self.select(picks).await?, Waiver::new(force, despite_goal));
                Ok(Reply::Outcome(
                    delivery::accept(&mut self.recorder, &mut self.files, selection, destination, waiver)
                        .await?
                        .outcome,
                ))
            }
            Job::FinishLanding(commit) => {
                delivery::require_ready(self.recorder.run())?;
                self.select(Vec::new()).await?;
                let accepted = delivery::accept_if_current(&mut self.recorder, &mut self.files, commit).await?;
                Ok(accepted.map_or(Reply::Done, |accepted| Reply::Outcome(accepted.outcome)))
            }
            Job::Order(_) => {
                self.pull_files().await?;
                delivery::undo(&mut self.recorder, &mut self.files).await.map(Reply::Outcome)
            }
            Job::PullRequest(job) => {
                if delivery::needs_files(&job) {
                    self.pull_files().await?;
                }
                delivery::serve_pull_request(&mut self.recorder, &mut self.files, *job).await.map(|_| Reply::Done)
            }
            _ => Ok(Reply::Done),
        }
    }

    /// Fetches all that accepting these picks needs. Only the host can tell which of them name left-out files.
    async fn select(&mut self, picks: Vec<Pick>) -> Result<Selection> {
        delivery::require_stopped(self.recorder.run())?;
        let overlaps = |pick: &Pick, path: FilePath| path.is_within(&pick.path) || pick.path.is_within(&path);
        let may_name = self
            .recorder
            .run()
            .left_out
            .iter()
            .any(|it| picks.iter().any(|pick| overlaps(pick, it.path.as_str().into())));
        let mut selection = Selection::from(picks);
        self.pull_files().await?;
        if may_name {
            let reply = self
                .link
                .ask(Command::Guest(GuestCommand::Select { run: self.mirror.run, picks: selection.picks }))
                .await?;
            let objects;
            (selection, objects) =
                expect_reply!(reply, Reply::Selection { selection, objects } => (selection, objects))?;
            pull_objects(&self.link, &self.hub, &self.mirror.guest, objects).await?;
        }
        let head = self.recorder.head()?;
        let mut unsaved = self.files.read(move |workspace| unsaved_changes(workspace, head)).await?;
        unsaved.retain(|path| {
            selection.is_everything()
                || selection.picks.iter().any(|pick| Path::new(path).starts_with(pick.path.as_path()))
        });
        if unsaved.is_empty() {
            return Ok(selection);
        }
        Err(Problem::new(
            format!("too large for checkpoints, and so to come from the host: {}", name_some(&unsaved, 3)),
            "Raise `untracked_bytes` under [checkpoints] on the host and run `foredeck shutdown` there, or accept the other files by name.",
        ))
    }
}
