//! The loop of a run on this machine: wait, handle, advance, write the journal, reply.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::advance::{advance, next_deadline};
use super::agent::Session;
use super::attachment::Attachment;
use super::control::hold;
use super::hearing::hear_all;
use super::parts::Parts;
use super::recovery::recover_from_panic;
use super::scripts::ScriptNews;
use super::{attaching, crossings, jobs, upkeep, verifying};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::{Environment, ScriptEvent};
use crate::protocol::Reply;
use crate::run::{RunId, State};
use crate::sandbox::Sandbox;
use crate::supervisor::hub::{Hub, KeepAlive, Signal};
use crate::supervisor::job::{Answer, Input, Job, Mailbox};
use crate::supervisor::notification::{Announced, announce};
use crate::workspace::Effort;

/// Streamed events are written on this beat. All runs keep the same one, and so share transactions and frames.
const BEAT_MILLISECONDS: u64 = 30;
/// How long the task of a run with no agent stays, in case more is asked of it.
const REST: Duration = Duration::from_secs(20);
const FLUSH_RETRY: Duration = Duration::from_secs(2);

struct Task {
    parts: Parts,
    announced: Announced,
    flush_due: Option<Instant>,
    has_flush_failed: bool,
    last_busy: Instant,
    keep_alive: Option<KeepAlive>,
}

/// A panic drops the task's parts, which ends its processes and frees its slot. A new task then fails the run.
pub async fn serve(hub: Arc<Hub>, id: RunId, mut mailbox: Mailbox) {
    let mut panic: Option<String> = None;
    let problem = loop {
        let was_recovering = panic.is_some();
        let mut has_recovered = false;
        let work = work(Arc::clone(&hub), id, &mut mailbox, panic.take(), &mut has_recovered);
        match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(())) => return,
            Ok(Err(problem)) => break problem,
            Err(_) if was_recovering && !has_recovered => {
                break Problem::internal("this run's task panicked while it was recovering");
            }
            Err(payload) => {
                let text = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
                panic = Some(text.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default());
            }
        }
    };
    tracing::error!("the run's task has given up: {}", problem.cause);
    mailbox.refuse_all(&problem).await;
}

async fn work(
    hub: Arc<Hub>,
    id: RunId,
    mailbox: &mut Mailbox,
    panic: Option<String>,
    has_recovered: &mut bool,
) -> Result<()> {
    let mut task = Task::load(hub, id).await?;
    if let Some(message) = panic {
        if let Err(problem) = recover_from_panic(&mut task.parts, &message).await {
            hold(&mut task.parts, problem).await;
        }
        let _ = task.flush_if_due(true).await;
    }
    *has_recovered = true;
    while !(task.take_turn(mailbox).await && mailbox.retire()) {}
    Ok(())
}

/// For a hosted run. It has no programs on this machine, so nothing needs to last from one job to the next.
pub async fn perform_once(
    hub: Arc<Hub>,
    id: RunId,
    job: Job,
    environment: Option<Environment>,
    effort: &Arc<Effort>,
) -> Result<Reply> {
    let (mut task, (reply, result)) = (Task::load(hub, id).await?, oneshot::channel());
    let was_active = task.parts.run().phase.is_active();
    let answer = jobs::take(&mut task.parts, Input { job, environment, reply }).await;
    // One that is away may only be read.
    if !task.parts.run().is_away()
        && let Err(problem) = advance(&mut task.parts, false, effort).await
    {
        hold(&mut task.parts, problem).await;
    }
    task.publish(answer, was_active).await;
    drop(task);
    result.await.map_err(Problem::internal)?
}

async fn hear_script(
    Parts { recorder, files, scripts, surroundings, boundary, .. }: &mut Parts,
    news: ScriptNews,
) -> Result<()> {
    let (ScriptNews::Setup(event) | ScriptNews::Preview(event)) = &news;
    if let (ScriptEvent::Printed(line), Some(sandbox)) = (event, surroundings.sandbox()) {
        boundary.note_obstacles(sandbox.obstacles_in(line, false));
        // The user may open the address as soon as it is shown.
        if line.contains("://") && matches!(news, ScriptNews::Preview(_)) {
            sandbox.refresh_ports();
        }
    }
    scripts.hear(recorder, files, news).await
}

impl Task {
    async fn load(hub: Arc<Hub>, id: RunId) -> Result<Self> {
        let run = hub.run(id).await?;
        let (announced, parts) = (Announced::of(&run), Parts::load(hub, run).await?);
        Ok(Self {
            parts,
            announced,
            flush_due: None,
            has_flush_failed: false,
            last_busy: Instant::now(),
            keep_alive: None,
        })
    }

    /// Waits for one thing to happen and deals with it. Says whether the task may end.
    async fn take_turn(&mut self, mailbox: &mut Mailbox) -> bool {
        let (effort, was_active) = (mailbox.effort(), self.parts.run().phase.is_active());
        let idle = self.idle_deadline().filter(|_| self.flush_due.is_none());
        let deadline = [next_deadline(&mut self.parts), self.flush_due, idle].into_iter().flatten().min();
        let (parts, mut answer) = (&mut self.parts, None);
        let handled = tokio::select! {
            biased;
            Some(input) = mailbox.next() => {
                self.last_busy = Instant::now();
                if input.job.stops_work() {
                    effort.set_cancelled(false);
                }
                answer = jobs::take(parts, input).await;
                Ok(())
            }
            Some(event) = OptionFuture::from(parts.session.as_mut().map(Session::next_event)) => hear_all(parts, event).await,
            Some(()) = OptionFuture::from(parts.attachment.as_mut().map(Attachment::departure)) => attaching::detach(parts, None).await,
            Some(results) = parts.goals.results() => verifying::finish(parts, results).await,
            Some(()) = parts.prover.await_trial() => parts.files.take_back(&mut parts.recorder).await.map(drop),
            Some(Some(crossing)) = OptionFuture::from(parts.surroundings.sandbox().map(Sandbox::next_crossing)) => {
                crossings::hear(parts, crossing, true).await;
                Ok(())
            }
            Some(news) = parts.scripts.next() => hear_script(parts, news).await,
            () = sleep_until(deadline.unwrap_or_else(|| Instant::now() + Duration::from_secs(3600))) => Ok(()),
        };
        let has_idled = self.idle_deadline().is_some_and(|deadline| deadline <= Instant::now());
        let advanced = match handled {
            Ok(()) => advance(&mut self.parts, has_idled, &effort).await,
            failed => failed,
        };
        if let Err(problem) = advanced {
            hold(&mut self.parts, problem).await;
        }
        let has_left = matches!(self.parts.farewell, Some((_, None)));
        if has_left && self.parts.run().phase == State::Accepted {
            upkeep::wind_up(&mut self.parts).await;
        }
        attaching::rest(&mut self.parts);
        self.publish(answer, was_active).await;
        self.note_business();
        let is_quiet = self.keep_alive.is_none() && self.parts.session.is_none() && !self.parts.recorder.has_pending();
        is_quiet && self.last_busy.elapsed() >= REST
    }

    /// Writes the journal, and only then tells anybody of what is in it.
    async fn publish(&mut self, answer: Option<Answer>, was_active: bool) {
        let needs_github =
            was_active && !self.parts.run().phase.is_active() && self.parts.run().has_business_on_github();
        let has_reviewed =
            was_active && self.parts.run().phase == State::Ready && self.parts.run().assignment.is_reviewer;
        let farewell = self.parts.farewell.take();
        let flushed = self.flush_if_due(answer.is_some() || farewell.is_some() || needs_github || has_reviewed).await;
        farewell.into_iter().for_each(|(attachment, reason)| attachment.end(reason));
        let Parts { recorder, files, surroundings, .. } = &mut self.parts;
        if needs_github && flushed.is_ok() {
            recorder.hub().signal(Signal::PollGithub(recorder.run().assignment.project.clone()));
        }
        if has_reviewed && flushed.is_ok() {
            recorder.hub().signal(Signal::Reviewed(recorder.run().id));
        }
        if let Some(Answer { reply, result }) = answer {
            // A run is described as it stands after the command and all that followed from it.
            let describe =
                |reply| if matches!(reply, Reply::Done) { Reply::Run(Box::new(recorder.run().clone())) } else { reply };
            let _ = reply.send(flushed.and(result.map(describe)));
        }
        if !recorder.has_pending() {
            files.release_store();
            let told = std::mem::replace(&mut self.announced, Announced::of(recorder.run()));
            announce(recorder.hub(), recorder.run(), &told, surroundings.environment());
        }
    }

    /// Gives up the slot and the hold on the supervisor when they are no longer needed.
    fn note_business(&mut self) {
        let Parts { recorder, slot, session, prover, .. } = &mut self.parts;
        let run = recorder.run();
        slot.take_if(|_| !run.phase.is_active() || run.throttle.is_some());
        let will_wake = run.phase == State::Ready && session.as_ref().is_some_and(|it| !it.schedule().is_empty());
        let is_busy = run.phase.is_active()
            || run.preview.is_some()
            || run.conversation.is_attached
            || will_wake
            || prover.is_busy();
        if is_busy != self.keep_alive.is_some() {
            self.keep_alive = is_busy.then(|| recorder.hub().keep_alive());
            self.last_busy = Instant::now();
            if !is_busy {
                crate::process::release_freed_memory();
            }
        }
    }

    /// When a stopped run's agent is ended, or its task if it has none.
    fn idle_deadline(&self) -> Option<Instant> {
        let run = self.parts.run();
        // Nobody is about to reply to a batch's runs, and there may be hundreds.
        let seconds = if run.assignment.ticket.is_some() { 0 } else { self.parts.surroundings.settings().idle_seconds };
        let patience = if self.parts.session.is_some() { Duration::from_secs(seconds.min(1 << 30)) } else { REST };
        (self.keep_alive.is_none() && !run.phase.is_active()).then(|| self.last_busy + patience)
    }

    /// A command is acknowledged only when it is durable.
    async fn flush_if_due(&mut self, for_command: bool) -> Result<()> {
        if !self.parts.recorder.has_pending() {
            self.flush_due = None;
            return Ok(());
        }
        let next_beat =
            || Instant::now() + Duration::from_millis(BEAT_MILLISECONDS - crate::process::now() % BEAT_MILLISECONDS);
        let is_news = !self.has_flush_failed && self.announced != Announced::of(self.parts.run());
        if !for_command && !is_news && *self.flush_due.get_or_insert_with(next_beat) > Instant::now() {
            return Ok(());
        }
        let flushed =
            self.parts.recorder.flush(if for_command { Durability::Synced } else { Durability::Streamed }).await;
        self.has_flush_failed = flushed.is_err();
        self.flush_due = flushed.is_err().then(|| Instant::now() + FLUSH_RETRY);
        if let Some(problem) = flushed.as_ref().err().filter(|_| self.parts.run().phase.is_active()) {
            hold(&mut self.parts, problem.clone()).await;
        }
        flushed
    }
}
