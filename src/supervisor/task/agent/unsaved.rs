//! The actions that are open, or have ended and await their checkpoint.

use std::collections::{BTreeMap, BTreeSet};

use super::tracked::{Status, Tracked};
use crate::run::StepNumber;

#[derive(Default)]
pub struct Unsaved {
    actions: BTreeMap<StepNumber, Tracked>,
    /// An index of those that have not ended. In a burst, thousands that have ended wait for one checkpoint.
    under_way: BTreeSet<StepNumber>,
}

impl Unsaved {
    pub fn insert(&mut self, step: StepNumber, action: Tracked) {
        self.actions.insert(step, action);
        self.index(step);
    }

    pub fn remove(&mut self, step: StepNumber) -> Option<Tracked> {
        self.under_way.remove(&step);
        self.actions.remove(&step)
    }

    pub fn set_status(&mut self, step: StepNumber, status: Status) -> Option<&Tracked> {
        self.actions.get_mut(&step)?.status = status;
        self.index(step);
        self.get(step)
    }

    fn index(&mut self, step: StepNumber) {
        match self.get(step).is_some_and(|action| !action.has_ended()) {
            true => self.under_way.insert(step),
            false => self.under_way.remove(&step),
        };
    }

    pub fn get(&self, step: StepNumber) -> Option<&Tracked> {
        self.actions.get(&step)
    }

    /// Not for changing its status, which the index would miss.
    pub fn get_mut(&mut self, step: StepNumber) -> Option<&mut Tracked> {
        self.actions.get_mut(&step)
    }

    pub fn values(&self) -> impl Iterator<Item = &Tracked> {
        self.actions.values()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Tracked> {
        self.actions.values_mut()
    }

    pub fn under_way(&self) -> impl Iterator<Item = &Tracked> {
        self.under_way.iter().filter_map(|step| self.actions.get(step))
    }

    /// The steps that have ended and may have written, in order.
    pub fn writers(&self) -> Vec<StepNumber> {
        self.actions.iter().filter(|(_, it)| it.may_write() && it.has_ended()).map(|(&step, _)| step).collect()
    }
}
