//! Messages that a crash may have kept from the agent.

use super::Runner;
use crate::problem::Result;
use crate::run::{Delivery, Event, FeedEntry, Speaker};

const STEPS_SEARCHED: u64 = 200;

impl Runner {
    /// A message counts as delivered once it is sent, but only what the agent does next shows that it arrived.
    pub(super) async fn requeue_unanswered(&mut self) -> Result<()> {
        let last = self.run().last_step;
        let newest_first = self
            .hub
            .journal
            .feed(self.run().id, last.saturating_sub(STEPS_SEARCHED)..=last)
            .await?
            .entries
            .into_values()
            .rev();
        let is_agents = |entry: &FeedEntry| entry.step.is_call || entry.step.speaker == Some(Speaker::Agent);
        let is_lost = |entry: &FeedEntry| {
            entry.step.delivery == Some(Delivery::Delivered)
                && !self.run().is_rolled_back(entry.step.number)
                && self.run().outbox.iter().all(|note| note.text != entry.text)
        };
        let mut texts: Vec<_> =
            newest_first.take_while(|it| !is_agents(it)).filter(is_lost).map(|it| it.text).collect();
        texts.reverse();
        if !texts.is_empty() {
            self.recorder.record(Event::Requeued(texts));
        }
        Ok(())
    }
}
