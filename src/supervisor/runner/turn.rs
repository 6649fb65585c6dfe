//! One turn of a run's task: wait, handle, advance, write the journal, reply.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::agent::Link;
use super::approvals::Asker;
use super::verify::Verification;
use super::{Input, REST, Runner};
use crate::journal::Durability;
use crate::problem::Result;
use crate::protocol::Reply;
use crate::supervisor::notification::{Announced, announce};

/// Streamed events are written on this beat. All runs keep the same one, and so share transactions and frames.
const BEAT_MILLISECONDS: u64 = 30;

impl Runner {
    /// Waits for one thing to happen and deals with it. Says whether the task may end.
    pub(super) async fn take_turn(&mut self, inputs: &mut mpsc::UnboundedReceiver<Input>) -> bool {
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
            if !is_busy {
                crate::process::release_freed_memory();
            }
        }
        !is_busy && self.link.is_none() && !self.recorder.has_pending() && self.last_busy.elapsed() >= REST
    }

    pub(super) fn idle_deadline(&self) -> Option<Instant> {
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

    pub(super) async fn flush_if_due(&mut self, for_command: bool) -> Result<()> {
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
}
