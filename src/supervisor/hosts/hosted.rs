//! The task of a run that has a host. It sends the run there when there is work to do, and brings it home when its pod
//! is finished or lost, or when the user needs its files and the host cannot be reached.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tracing::Instrument;

use super::link::{Link, LinkState};
use super::links::Hosts;
use super::pods::Pod;
use super::reservation::{Reservation, Standing};
use super::{copies, departure, mirrored};
use crate::config::{HostSettings, Limits, Settings};
use crate::journal::Durability;
use crate::kubernetes::PodStatus;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::protocol::{Command, GuestCommand, Order, Reply, expect_reply};
use crate::run::{Delay, Mirror, RequestDetail, Run, RunId, State, StepNumber, StepStatus};
use crate::supervisor::files::Files;
use crate::supervisor::hub::{Hub, KeepAlive, Slot, on_host};
use crate::supervisor::job::{Input, Job, Mailbox};
use crate::supervisor::notification::{Announced, announce};
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::{refuse_if_discarded, show_delay};
use crate::supervisor::{delivery, task};
use crate::text::{count, one_line};
use crate::workspace::{Effort, unsaved_changes};

const REST: Duration = Duration::from_secs(20);
/// A run that loses this many pods without a step in between will not fare better in the next.
const MOST_LOSSES: usize = 4;

/// Starts a task for each mailbox that the registry hands over.
pub async fn serve_runs(hosts: Arc<Hosts>, mut mailboxes: mpsc::UnboundedReceiver<(Run, Mailbox)>) {
    while let Some((run, mailbox)) = mailboxes.recv().await {
        let span = tracing::error_span!("run", id = run.id.0, name = run.name());
        let (hub, hosts, effort) = (Arc::clone(hosts.hub()), Arc::clone(&hosts), mailbox.effort());
        let task =
            HostedRun { hub, hosts, id: run.id, effort, environment: None, trip: Trip::default(), losses: (0, 0) };
        tokio::spawn(task.serve(mailbox).instrument(span));
    }
}

struct HostedRun {
    hub: Arc<Hub>,
    hosts: Arc<Hosts>,
    id: RunId,
    effort: Arc<Effort>,
    /// Of the latest client. Without one the host cannot be reached, and the run stays as it is.
    environment: Option<Environment>,
    trip: Trip,
    /// How many pods it has lost since its agent had made this many calls.
    losses: (u64, usize),
}

/// What lasts from the moment that the run wants a host until it is home again.
#[derive(Default)]
struct Trip {
    slot: Option<Slot>,
    reservation: Option<Reservation>,
    /// Watched while the run is on its way, or in a pod.
    link: Option<watch::Receiver<LinkState>>,
    /// The link has failed since the pod was last looked at.
    is_pod_in_doubt: bool,
    /// The files were synced at home for the accept queue, and only need verifying.
    is_landing: bool,
    /// As the run stood when its pod had to stay.
    kept_at: Option<(StepNumber, State)>,
    /// When the host last failed to release the run.
    release_failed: Option<Instant>,
    keep_alive: Option<KeepAlive>,
}

impl Trip {
    fn is_release_due(&self, run: &Run) -> bool {
        self.kept_at != Some((run.last_step, run.phase)) && self.release_failed.is_none_or(|at| at.elapsed() >= REST)
    }

    async fn next_news(&mut self) {
        let reserved = OptionFuture::from(self.reservation.as_mut().map(|it| it.standing.changed()));
        tokio::select! {
            Some(Ok(())) = reserved => {}
            Some(Ok(())) = OptionFuture::from(self.link.as_mut().map(watch::Receiver::changed)) => self.is_pod_in_doubt = true,
            else => std::future::pending().await,
        }
    }
}

/// A run that waits for a reply or is paused keeps its pod, and with it the agent's conversation.
fn needs_pod(run: &Run) -> bool {
    match run.state() {
        _ if run.preview.is_some() || run.evidence.proving.is_some() => true,
        State::Ready => run.ending.is_some(),
        State::Paused => !run.is_spent_shard(),
        state => !matches!(state, State::Accepted | State::Failed),
    }
}

/// Whether the job can do without the host, given the run's checkpoints.
fn works_at_home(job: &Job, run: &Run) -> bool {
    match job {
        Job::Order(Order::RollBack { .. }) => true,
        Job::Order(Order::Accept { .. } | Order::UndoAccept | Order::Reject { .. }) => {
            delivery::require_stopped(run).is_ok()
        }
        Job::PrepareLanding | Job::FinishLanding(_) => delivery::require_ready(run).is_ok(),
        _ => false,
    }
}

/// Gives the work that no checkpoint has, if there is any. Otherwise the host has ended the run's programs.
async fn ask_to_release(link: &Link, mirror: &Mirror) -> Result<Option<String>> {
    match link.ask(Command::Guest(GuestCommand::Release { run: mirror.run })).await? {
        Reply::Text(names) => Ok(Some(names)),
        reply => expect_reply!(reply, Reply::Run(_) => None),
    }
}

impl HostedRun {
    async fn serve(mut self, mut mailbox: Mailbox) {
        loop {
            let is_idle = self.trip.keep_alive.is_none() && self.trip.link.is_none();
            tokio::select! {
                biased;
                Some(input) = mailbox.next() => self.take(input).await,
                () = self.trip.next_news() => {}
                () = tokio::time::sleep(REST) => if is_idle && mailbox.retire() { return },
            }
            if let Err(problem) = Box::pin(self.tend()).await {
                tracing::warn!("{}", problem.cause);
            }
        }
    }

    async fn take(&mut self, Input { job, environment, reply }: Input) {
        if job.stops_work() {
            self.effort.set_cancelled(false);
        }
        self.environment = environment.or(self.environment.take());
        let result = match Box::pin(self.perform(job)).await {
            Ok(Reply::Done) => self.hub.run(self.id).await.map(|run| Reply::Run(Box::new(run))),
            result => result.inspect_err(|problem| tracing::info!("a job was refused or failed: {}", problem.cause)),
        };
        let _ = reply.send(result);
    }

    async fn perform(&mut self, job: Job) -> Result<Reply> {
        let run = self.hub.run(self.id).await?;
        match job {
            Job::Attach(_) => Err(on_host(run.name())),
            // A shutdown here stops nothing there, and the next supervisor takes the run up where it is.
            Job::Stop => {
                (self.environment, self.trip) = Default::default();
                Ok(Reply::Done)
            }
            job if run.is_away() => self.perform_away(run, job).await,
            job => self.perform_at_home(&run, job).await,
        }
    }

    async fn perform_at_home(&mut self, run: &Run, job: Job) -> Result<Reply> {
        let question = run.requests.iter().find(|request| matches!(request.detail, RequestDetail::Question(_)));
        match job {
            Job::Decide(id, decision) if let Some(request) = question.filter(|request| request.id == id) => {
                let mut recorder = self.recorder().await?;
                copies::decide(&mut recorder, request, decision).await?;
                self.publish(recorder, run).await.map(|()| Reply::Done)
            }
            Job::Order(Order::Prove { .. } | Order::Preview { on: true }) => Err(Problem::new(
                format!("{} is not on its host now, and its programs run only there", run.name()),
                "Accept the changes and try them here. `foredeck accept --undo` takes them out again.",
            )),
            Job::Recover => self.once(Job::ComeHome(None)).await,
            Job::PrepareLanding => {
                let reply = self.once(job).await?;
                self.trip.is_landing = matches!(&reply, Reply::Outcome(synced) if synced.conflicts.is_empty());
                Ok(reply)
            }
            job => self.once(job).await,
        }
    }

    async fn perform_away(&mut self, run: Run, job: Job) -> Result<Reply> {
        let is_trifle = matches!(job, Job::Order(Order::MarkSeen { .. })) && run.outage().is_some();
        if is_trifle || matches!(job, Job::Wake | Job::SettleBase | Job::Look) {
            return Ok(Reply::Done);
        }
        refuse_if_discarded(&run)?;
        let link = self.link(&run)?;
        if let Job::Free { dry_run, force } = job {
            return self.free_pod(&run, &link, dry_run, force).await;
        }
        // Whoever can go on without the host need not wait for it.
        let located = match run.outage() {
            Some(outage) if works_at_home(&job, &run) && self.has_all_files(&run).await => {
                Err(Problem::new(outage, "Try again.").of_kind(ProblemKind::HostUnreachable))
            }
            _ => link.locate(&run).await,
        };
        let (run, environment) = (self.hub.run(self.id).await?, self.environment.clone().unwrap_or_default());
        let problem = match located {
            Ok(mirror) => {
                let reply = mirrored::relay(&self.hub, link, mirror, run, job, environment).await?;
                return Ok(if matches!(reply, Reply::Run(_)) { Reply::Done } else { reply });
            }
            Err(problem) => problem,
        };
        let is_lost = !problem.is(ProblemKind::HostUnreachable);
        match job {
            Job::Order(Order::Discard { force: true, .. }) => {
                link.mirrors.lock().await.forget(self.id).await.map(|()| Reply::Done)
            }
            job if self.notice_loss(&run).await? => Box::pin(self.perform(job)).await,
            _ if !(is_lost || works_at_home(&job, &run)) || !self.has_all_files(&run).await => Err(problem),
            Job::Order(Order::RollBack { dry_run: true, .. }) => self.once(job).await,
            job => {
                let leaves_pod = run.pod().is_some() && !is_lost;
                let reason = format!(
                    "{} cannot be reached, so the run goes on from its last checkpoint here{}",
                    link.host,
                    if leaves_pod { ". Its pod stays until `foredeck gc --force`" } else { "" }
                );
                self.move_home(&run, Some(reason), leaves_pod).await?;
                Box::pin(self.perform(job)).await
            }
        }
    }

    async fn has_all_files(&self, run: &Run) -> bool {
        let Some(head) = run.head.filter(|_| run.mirror.as_ref().is_some_and(|it| it.has_files)) else { return false };
        let mut files = Files::open(&self.hub, run, Limits::default());
        files.read(move |workspace| unsaved_changes(workspace, head)).await.is_ok_and(|unsaved| unsaved.is_empty())
    }

    /// For `gc`. Replies with the reason if the pod stays.
    async fn free_pod(&mut self, run: &Run, link: &Link, dry_run: bool, force: bool) -> Result<Reply> {
        if run.state() != State::Accepted {
            return Ok(Reply::Text(format!("{} is {}", run.name(), run.state())));
        }
        if needs_pod(run) {
            return Ok(Reply::Text(format!("{} has a preview or an experiment running in it", run.name())));
        }
        // The task asks this of its own accord too, so even a dry run may.
        let asked = async { ask_to_release(link, &link.locate(run).await?).await };
        let unsaved = asked.await.map_err(|problem| problem.during("it cannot be checked for unsaved work"))?;
        if let Some(names) = unsaved.filter(|_| !force) {
            return Ok(Reply::Text(format!("no checkpoint of {} has {names} (--force frees it)", run.name())));
        }
        if !dry_run {
            self.come_home(run, None).await?;
        }
        Ok(Reply::Done)
    }

    /// Takes the run as far as it can go without waiting.
    async fn tend(&mut self) -> Result<()> {
        while let Some(environment) = self.environment.clone() {
            let run = self.hub.run(self.id).await?;
            let has_moved = match run.is_away() {
                true => self.tend_away(&run, &environment).await?,
                false => match self.tend_at_home(&run, &environment).await {
                    Err(problem) => self.fail(problem).await.map(|()| true)?,
                    has_moved => has_moved?,
                },
            };
            if !has_moved {
                break;
            }
        }
        Ok(())
    }

    /// Says whether the run has left.
    async fn tend_at_home(&mut self, run: &Run, environment: &Environment) -> Result<bool> {
        if !run.phase.is_active() {
            let Trip { mut reservation, slot, .. } = std::mem::take(&mut self.trip);
            if let Some(pod) = reservation.take().and_then(|mut it| it.pod.take()) {
                self.delete_pod(pod, slot).await?;
            }
            return Ok(false);
        }
        self.trip.keep_alive.get_or_insert_with(|| self.hub.keep_alive());
        if run.head.is_none() || (self.trip.reservation.is_none() && !self.reserve(run, environment).await?) {
            return Ok(false);
        }
        let standing = self.trip.reservation.as_mut().map(|it| it.standing.borrow_and_update().clone());
        let link = match standing {
            Some(Standing::Ready(link)) => link,
            Some(Standing::Refused(problem)) => return Err(problem),
            Some(Standing::Delayed(delay)) => return self.delay(run, delay).await.map(|()| false),
            None => return Ok(false),
        };
        if let Reply::Text(names) = self.once(Job::Release).await? {
            let remedy = "Accept that by name or delete it from the workspace, then resume the run.";
            return Err(Problem::new(format!("it cannot go to its host, because no checkpoint has {names}"), remedy));
        }
        let mut recorder = self.recorder().await?;
        if recorder.run().phase.is_active() {
            show_delay(&mut recorder, Delay::Waiting(vec!["its files to arrive".to_owned()]));
            recorder.record(departure::on_its_way(recorder.run(), &link));
            self.publish(recorder, run).await?;
            self.trip.reservation = None;
        }
        Ok(true)
    }

    /// Says whether the run's turn has come.
    async fn reserve(&mut self, run: &Run, environment: &Environment) -> Result<bool> {
        let settings = Settings::load(&self.hub.folders)?;
        let host = settings.host(run.assignment.host.as_deref().unwrap_or_default())?;
        if let HostSettings::Kubernetes(cluster) = host {
            let limit = cluster.max_running.get();
            if !self.trip.slot.get_or_insert_with(|| Slot::new(Arc::clone(&self.hub), run)).ask(limit) {
                let awaited = format!("a pod, since the host allows {} at work", count(limit, "run"));
                return self.delay(run, Delay::Waiting(vec![awaited])).await.map(|()| false);
            }
            let mut recorder = self.recorder().await?;
            let is_asking = copies::ask_if_due(&mut recorder, environment).await?;
            self.publish(recorder, run).await?;
            if is_asking {
                return Ok(false);
            }
        }
        self.trip.reservation = Some(Reservation::make(&self.hosts, run, host, environment)?);
        Ok(true)
    }

    /// Says whether the run has arrived or come home.
    async fn tend_away(&mut self, run: &Run, environment: &Environment) -> Result<bool> {
        let (link, mirror) = (self.link(run)?, run.mirror.clone().unwrap_or_default());
        let is_on_its_way = mirror.is_on_its_way() && run.phase != State::Discarded;
        if run.pod().is_none() && !is_on_its_way {
            self.trip = Trip::default();
            return Ok(false);
        }
        if run.phase == State::Discarded {
            return self.come_home(run, None).await.map(|()| true);
        }
        self.trip.is_pod_in_doubt |= self.trip.link.is_none();
        let state = self.trip.link.get_or_insert_with(|| link.watch()).borrow().clone();
        if matches!(state, LinkState::Down(_)) {
            self.trip.keep_alive = None;
            if !std::mem::take(&mut self.trip.is_pod_in_doubt) {
                return Ok(false);
            }
            if self.notice_loss(run).await? {
                return Ok(true);
            }
        }
        if is_on_its_way {
            return self.send(run, &link, environment).await;
        }
        if run.phase.is_active() {
            self.trip.slot.get_or_insert_with(|| Slot::new(Arc::clone(&self.hub), run)).ask(usize::MAX);
        } else if !needs_pod(run) && state == LinkState::Up && self.trip.is_release_due(run) {
            return self.release(link, &mirror).await;
        } else {
            self.trip.slot = None;
        }
        // The link keeps the supervisor alive while the run is at work.
        self.trip.keep_alive = None;
        Ok(false)
    }

    async fn send(&mut self, run: &Run, link: &Link, environment: &Environment) -> Result<bool> {
        match departure::send(&self.hub, link, run, self.trip.is_landing, environment).await {
            // The link's next failure or success is news, and brings the task here again.
            Err(problem) if problem.is(ProblemKind::HostUnreachable) => Ok(false),
            Err(problem) => {
                self.come_home(run, None).await?;
                self.fail(problem.during(&format!("on {}", link.host))).await.map(|()| true)
            }
            Ok(()) => Ok(self.hub.run(self.id).await?.mirror.is_some_and(|mirror| !mirror.is_on_its_way())),
        }
    }

    async fn release(&mut self, link: Arc<Link>, mirror: &Mirror) -> Result<bool> {
        let _keep_alive = self.hub.keep_alive();
        let reply = ask_to_release(&link, mirror).await;
        let run = self.hub.run(self.id).await?;
        match reply {
            Err(problem) if problem.is(ProblemKind::HostUnreachable) => return Ok(false),
            Err(problem) => {
                tracing::warn!("its pod could not be released: {}", problem.cause);
                self.trip.release_failed = Some(Instant::now());
                let summary =
                    one_line(&format!("Its pod stays for now, and cannot be released: {}", problem.cause), 160);
                if run.latest != summary {
                    mirrored::report(&self.hub, link, run, summary).await?;
                }
            }
            Ok(None) if needs_pod(&run) => {}
            Ok(None) => self.come_home(&run, None).await?,
            Ok(Some(_)) => self.trip.kept_at = Some((run.last_step, run.phase)),
        }
        Ok(true)
    }

    /// Brings the run home if its pod has gone, and says whether it had.
    async fn notice_loss(&mut self, run: &Run) -> Result<bool> {
        let Some(environment) = self.environment.as_ref().filter(|_| run.pod().is_some()) else { return Ok(false) };
        let pod = Pod::of(&self.hub, run, environment)?;
        let (what, mut failure) = match pod.cluster.status(&pod.name).await {
            Ok(PodStatus::Absent | PodStatus::Ending) => ("was deleted".to_owned(), None),
            Ok(PodStatus::Evicted(reason)) => (format!("was stopped ({})", one_line(&reason, 100)), None),
            Ok(PodStatus::Failed(problem)) => ("has ended".to_owned(), Some(problem)),
            _ => return Ok(false),
        };
        self.losses = (run.calls, if self.losses.0 == run.calls { self.losses.1 + 1 } else { 1 });
        if self.losses.1 >= MOST_LOSSES {
            let cause = format!("its pod {what}, as were those before it, before the agent could do anything");
            failure.get_or_insert(Problem::new(cause, "Find out what stops them, then resume the run."));
            self.losses.1 = 0;
        }
        let (is_active, is_landing) = (run.phase.is_active(), self.trip.is_landing);
        let next = if is_active && failure.is_none() { "It goes on in a new one, from" } else { "This machine has" };
        let reason = (is_active || needs_pod(run)).then(|| format!("Its pod {what}. {next} its last checkpoint"));
        self.come_home(run, reason).await?;
        self.trip.is_landing = is_landing && run.mirror.as_ref().is_some_and(Mirror::is_on_its_way);
        OptionFuture::from(failure.filter(|_| is_active).map(|problem| self.fail(problem))).await.transpose()?;
        Ok(true)
    }

    async fn come_home(&mut self, run: &Run, reason: Option<String>) -> Result<()> {
        self.move_home(run, reason, false).await
    }

    /// A pod is left if nobody could ask what it holds.
    async fn move_home(&mut self, run: &Run, reason: Option<String>, leaves_pod: bool) -> Result<()> {
        tracing::info!("the run comes home");
        self.link(run)?.mirrors.lock().await.bring_home(self.id, leaves_pod).await?;
        let slot = std::mem::take(&mut self.trip).slot;
        let tidied = self.once(Job::ComeHome(reason)).await;
        if let Some(environment) = self.environment.as_ref().filter(|_| run.pod().is_some() && !leaves_pod) {
            self.delete_pod(Pod::of(&self.hub, run, environment)?, slot).await?;
        }
        tidied.map(drop)
    }

    /// For a run that is at home. If the cluster refuses, the feed says so.
    async fn delete_pod(&self, pod: Pod, slot: Option<Slot>) -> Result<()> {
        let Err(problem) = pod.delete(&self.hosts, slot).await else { return Ok(()) };
        let summary = format!("Its pod could not be deleted, and is left for `foredeck gc`: {}", problem.cause);
        tracing::warn!("{summary}");
        let mut recorder = self.recorder().await?;
        recorder.report(StepStatus::Failed, one_line(&summary, 160));
        recorder.flush(Durability::Synced).await
    }

    fn link(&self, run: &Run) -> Result<Arc<Link>> {
        self.hosts.link_of(run, self.environment.as_ref()).ok_or_else(|| Problem::internal("the run is not away"))
    }

    async fn once(&self, job: Job) -> Result<Reply> {
        Box::pin(task::perform_once(Arc::clone(&self.hub), self.id, job, self.environment.clone(), &self.effort)).await
    }

    async fn recorder(&self) -> Result<Recorder> {
        Recorder::load(Arc::clone(&self.hub), self.hub.run(self.id).await?).await
    }

    async fn publish(&self, mut recorder: Recorder, before: &Run) -> Result<()> {
        recorder.flush(Durability::Synced).await?;
        announce(&self.hub, recorder.run(), &Announced::of(before), self.environment.as_ref());
        Ok(())
    }

    async fn delay(&self, run: &Run, delay: Delay) -> Result<()> {
        let mut recorder = self.recorder().await?;
        show_delay(&mut recorder, delay);
        self.publish(recorder, run).await
    }

    async fn fail(&self, problem: Problem) -> Result<()> {
        let mut recorder = self.recorder().await?;
        let before = recorder.run().clone();
        recorder.fail(problem);
        self.publish(recorder, &before).await
    }
}
