//! The task of a run that is on a host. Orders go there. What needs the user's checkout is done here, by the
//! same code as for any run, and its events are recorded there.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::recorder::Recorder;
use super::{Input, Job, PullRequestJob, REST, Runner};
use crate::config::ProjectSettings;
use crate::journal::Durability;
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;
use crate::protocol::{Command, GuestCommand, Order, Reply};
use crate::run::{Event, RequestId, RuleScope, State, StepNumber};
use crate::supervisor::hosts::Link;
use crate::text::name_some;
use crate::workspace::accept_marker;

impl Runner {
    pub(super) async fn serve_mirror(&mut self, inputs: &mut mpsc::UnboundedReceiver<Input>) {
        loop {
            match tokio::time::timeout(REST, inputs.recv()).await {
                Ok(Some(Input { job, environment, reply })) => {
                    self.use_git_of(environment.as_ref());
                    self.environment = environment.or(self.environment.take());
                    let result = match self.relay(job).await {
                        Ok(Reply::Done | Reply::Run(_)) => {
                            self.hub.run(self.run().id).await.map(|run| Reply::Run(Box::new(run)))
                        }
                        result => result,
                    };
                    self.store_in_use = None;
                    let _ = reply.send(result);
                }
                Err(_) if !self.hub.retire(self.run().id, inputs) => {}
                _ => return,
            }
        }
    }

    async fn reload(&mut self) -> Result<()> {
        self.recorder = Recorder::load(self.hub.run(self.run().id).await?, self.hub.journal.clone()).await?;
        Ok(())
    }

    fn on_host(&self, id: RequestId) -> Result<RequestId> {
        self.run().request(id).and_then(|request| request.on_host).ok_or_else(|| id.closed())
    }

    async fn relay(&mut self, job: Job) -> Result<Reply> {
        self.reload().await?;
        let is_trifle = matches!(job, Job::Order(Order::MarkSeen { .. })) && self.run().outage().is_some();
        if is_trifle || matches!(job, Job::Stop | Job::Wake | Job::Look) {
            return Ok(Reply::Done);
        }
        self.refuse_if_discarded()?;
        let Some(link) = self.hub.hosts.link_of(&self.hub, self.run(), self.environment.as_ref()) else {
            return Ok(Reply::Done);
        };
        let run = match link.locate(self.run()).await {
            Err(_) if matches!(job, Job::Order(Order::Discard { force: true })) => {
                return link.forget(self.run().id).await;
            }
            mirror => mirror?.run,
        };
        self.reload().await?;
        match job {
            Job::Decide(request, decision) => {
                link.order(Command::Decide { request: self.on_host(request)?, decision }).await
            }
            Job::ApproveAlways { request, rules, scope } => {
                let reply =
                    link.order(Command::ApproveAlways { request: self.on_host(request)?, rules, scope }).await?;
                if let (Reply::Allowed(rules), RuleScope::Project) = (&reply, scope) {
                    ProjectSettings::allow(&self.hub.folders, &link.project, rules)?;
                }
                Ok(reply)
            }
            Job::Order(Order::BeginEditing | Order::EndEditing { .. }) => Err(Problem::new(
                format!("the workspace of {} is on {}", self.run().name(), link.host),
                "Send the agent a message, or accept the changes and edit them here.",
            )),
            Job::Order(Order::Accept { .. } | Order::UndoAccept) | Job::PullRequest(_) | Job::Recover => {
                self.act_here(&link, job).await
            }
            Job::Order(Order::Discard { force: false }) if self.is_all_on_branch(&link).await? => {
                link.order(Command::Steer { run, order: Order::Discard { force: true } }).await
            }
            // These compare the run with the checkout.
            Job::Order(order @ (Order::Sync | Order::Archive | Order::Discard { force: false })) => {
                let _shipping = link.shipping.lock().await;
                link.ship(&self.hub, None, self.environment.as_ref().unwrap_or(&Environment::default())).await?;
                link.order(Command::Steer { run, order }).await
            }
            Job::Order(order) => link.order(Command::Steer { run, order }).await,
            _ => Err(Problem::internal("that job is not for a run on a host")),
        }
    }

    /// Brings the mirror up to the host's files as they are, after all that the host was asked before.
    async fn catch_up(&mut self, link: &Link, with_files: bool) -> Result<()> {
        let mirror = link.locate(self.run()).await?;
        link.ask(Command::Guest(GuestCommand::Save { run: mirror.run })).await?;
        self.reload().await?;
        if with_files {
            self.hold_store().await;
            for checkpoint in self.run().start.into_iter().chain(self.run().head.map(|head| head.checkpoint)) {
                link.pull(&self.hub, &mirror.guest, checkpoint).await?;
            }
        }
        Ok(())
    }

    /// The host knows nothing of the user's branches.
    async fn is_all_on_branch(&mut self, link: &Link) -> Result<bool> {
        if self.run().head.is_none_or(|head| self.run().commit_of(head.files).is_none()) {
            return Ok(false);
        }
        self.catch_up(link, true).await?;
        Ok(self.run().phase == State::Accepted && self.unaccepted_work().await?.names().is_empty())
    }

    async fn act_here(&mut self, link: &Arc<Link>, job: Job) -> Result<Reply> {
        let needs_files = match &job {
            Job::PullRequest(job) => matches!(**job, PullRequestJob::Draft { .. } | PullRequestJob::Commit { .. }),
            job => matches!(job, Job::Order(_)),
        };
        self.catch_up(link, needs_files).await?;
        let folder = self.hub.folders.run(self.run().id.0);
        std::fs::create_dir_all(&folder).at("create", &folder)?;
        self.recorder.send_to(Arc::clone(&self.hub), Arc::clone(link));
        let order = match job {
            Job::Order(order) => order,
            Job::PullRequest(job) => {
                return self
                    .serve_pull_request(*job)
                    .await
                    .and(self.recorder.flush(Durability::Synced).await)
                    .map(|()| Reply::Done);
            }
            _ => return self.settle_accept().await.map(|()| Reply::Done),
        };
        self.refuse_unsaved(&order).await?;
        let result = self.obey(order).await;
        // The host's journal says whether the checkout keeps what was written. Without a link, the next connection asks.
        let Err(mut problem) = result else { return result };
        if self.catch_up(link, false).await.is_ok() {
            self.settle_accept().await?;
        } else if accept_marker(&self.hub.own_workspace(self.run())).exists() {
            problem.remedy = "Your checkout has been written, but do not commit or edit those files yet. When the link is back, they are put back unless the host has recorded this.".to_owned();
        }
        Err(problem)
    }

    async fn refuse_unsaved(&mut self, order: &Order) -> Result<()> {
        let (head, Order::Accept { picks, .. }) = (self.head()?, order) else { return Ok(()) };
        let mut unsaved = self.in_workspace(move |workspace| workspace.unsaved_changes(head)).await?;
        unsaved.retain(|path| {
            picks.is_empty() || picks.iter().any(|pick| Path::new(path).starts_with(pick.path.as_path()))
        });
        if unsaved.is_empty() {
            return Ok(());
        }
        let cause = format!("too large for checkpoints, and so to come from the host: {}", name_some(&unsaved, 3));
        Err(Problem::new(
            cause,
            "Raise `untracked_bytes` under [checkpoints] on the host and run `foredeck shutdown` there, or accept the other files by name.",
        ))
    }

    /// On the host: takes in what the user's supervisor did for this run.
    pub(super) async fn adopt_events(&mut self, after: StepNumber, events: Vec<Event>) -> Result<()> {
        self.refuse_if_discarded()?;
        let is_overtaken = |event: &Event| match event {
            Event::Step(_) => self.run().last_step != after,
            Event::Checkpoint(head) => self.run().phase.is_active() || Some(head.files) != self.files(),
            _ => false,
        };
        if events.iter().any(is_overtaken) {
            return Err(Problem::new(
                format!("{} has moved on meanwhile", self.run().name()),
                "Nothing was changed. Try again.",
            ));
        }
        if events.iter().any(|event| matches!(event, Event::Entered { state, .. } if state.is_active())) {
            self.unshelve().await?;
        }
        for event in events {
            match event {
                Event::Step(step) => self.recorder.put_step(*step),
                Event::Opened(request) => _ = self.open_request(request.step, request.summary, request.detail),
                // The ids are the other supervisor's, and it only ever withdraws.
                Event::Closed { .. } => self.withdraw(|request, _| request.is_alert() || request.plan().is_some()),
                event => self.recorder.record(event),
            }
        }
        if self.run().phase == State::Accepted {
            self.wind_up().await;
        }
        Ok(())
    }
}
