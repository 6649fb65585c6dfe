//! Folds a run's events as they happen, and writes them to the journal in batches.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::journal::{Durability, Journal};
use crate::problem::Result;
use crate::process::now;
use crate::run::{Event, Run, Step, StepNumber, StepStatus, Timestamp};
use crate::supervisor::hosts::Link;
use crate::supervisor::hub::Hub;

pub struct Recorder {
    run: Run,
    journal: Journal,
    pending: Vec<(Timestamp, Event)>,
    /// Where in `pending` each step stands, so that a batch holds only its latest form.
    pending_steps: HashMap<StepNumber, usize>,
    /// Steps that will change again: they are running, or have no checkpoint yet.
    open: BTreeMap<StepNumber, Step>,
    /// Where a mirror's events go instead, and the last step that is there.
    host: Option<(Arc<Hub>, Arc<Link>, StepNumber)>,
}

impl Recorder {
    pub async fn load(run: Run, journal: Journal) -> Result<Self> {
        let queued = run.outbox.iter().filter_map(|note| note.step);
        let mut open = BTreeMap::new();
        for number in run.unsaved.iter().chain(run.running.keys()).copied().chain(queued) {
            let feed = journal.feed(run.id, number..=number).await?;
            open.extend(feed.entries.into_iter().map(|(number, entry)| (number, entry.step)));
        }
        Ok(Self { run, journal, pending: Vec::new(), pending_steps: HashMap::new(), open, host: None })
    }

    pub fn send_to(&mut self, hub: Arc<Hub>, link: Arc<Link>) {
        self.host = Some((hub, link, self.run.last_step));
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn record(&mut self, event: Event) {
        let at = now();
        self.run.apply(at, &event);
        self.pending.push((at, event));
    }

    pub fn open_steps(&self) -> impl Iterator<Item = &Step> {
        self.open.values()
    }

    pub fn add_step(&mut self, step: Step) -> StepNumber {
        let number = self.run.last_step + 1;
        self.put_step(Step { number, at: now(), ..step });
        number
    }

    pub fn change_step(&mut self, number: StepNumber, change: impl FnOnce(&mut Step)) {
        if let Some(mut step) = self.open.get(&number).cloned() {
            change(&mut step);
            if self.open.get(&number) != Some(&step) {
                self.put_step(step);
            }
        }
    }

    pub fn put_step(&mut self, step: Step) {
        let number = step.number;
        if step.status == StepStatus::Running || step.checkpoint.is_none() {
            self.open.insert(number, step.clone());
        } else {
            self.open.remove(&number);
        }
        self.record(Event::Step(Box::new(step)));
        let newest = self.pending.len() - 1;
        let earlier = *self.pending_steps.entry(number).or_insert(newest);
        if earlier != newest {
            self.pending.swap_remove(earlier);
        }
    }

    pub fn add_text(&mut self, step: StepNumber, more: &str) {
        match self.pending.last_mut() {
            _ if more.is_empty() => {}
            Some((_, Event::Text { step: last, text })) if *last == step => text.push_str(more),
            _ => self.record(Event::Text { step, text: more.to_owned() }),
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// On failure the events are kept for the next attempt.
    pub async fn flush(&mut self, durability: Durability) -> Result<()> {
        if self.has_pending() {
            match &mut self.host {
                Some((hub, link, after)) => {
                    link.record(hub, &self.run, *after, self.pending.iter().map(|(_, event)| event.clone()).collect())
                        .await?;
                    *after = self.run.last_step;
                }
                None => self.journal.append(&self.run, &self.pending, durability).await?,
            }
            self.pending.clear();
            self.pending_steps.clear();
        }
        Ok(())
    }
}
