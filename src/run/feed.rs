//! A window on a run's steps, folded from their events.

use std::collections::BTreeMap;

use super::{Event, Record, Step, StepNumber};

#[derive(Clone, Debug, Default)]
pub struct Feed {
    pub entries: BTreeMap<StepNumber, FeedEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeedEntry {
    pub step: Step,
    /// A message in full, or a command's output.
    pub text: String,
}

impl Feed {
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut feed = Self::default();
        events.into_iter().for_each(|event| feed.apply(event));
        feed
    }

    pub fn of_records(records: &[Record]) -> Self {
        Self::of(records.iter().map(|record| &record.event))
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Step(step) => self.entries.entry(step.number).or_default().step = (**step).clone(),
            Event::Text { step, text } => {
                if let Some(entry) = self.entries.get_mut(step) {
                    entry.text.push_str(text);
                }
            }
            _ => {}
        }
    }

    pub fn first(&self) -> Option<StepNumber> {
        self.entries.keys().next().copied()
    }
}
