//! What each operation must do, as arithmetic on sets of lines.

use std::collections::{BTreeMap, BTreeSet};

use super::text::{Line, Lines};

#[derive(Clone, Debug)]
pub enum Operation {
    Agent(Edit),
    /// Everything, or one path.
    Accept(Option<String>),
    Undo,
    Reject(String),
    Sync,
    RollBack(u64),
}

#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub added: Lines,
    pub removed: Lines,
}

impl Edit {
    fn between(before: &Lines, after: &Lines) -> Self {
        Self { added: after - before, removed: before - after }
    }

    fn reversed(&self) -> Self {
        Self { added: self.removed.clone(), removed: self.added.clone() }
    }

    fn within(mut self, path: Option<&str>) -> Self {
        for lines in [&mut self.added, &mut self.removed] {
            lines.retain(|line| path.is_none_or(|path| line.path() == path));
        }
        self
    }

    pub fn apply(&self, lines: &mut Lines) {
        *lines = &(&*lines - &self.removed) | &self.added;
    }

    pub fn script(&self) -> String {
        self.added.iter().map(|line| line.add()).chain(self.removed.iter().map(|line| line.remove())).collect()
    }
}

/// What a run holds after a step.
#[derive(Clone, Default)]
pub struct Moment {
    pub files: Lines,
    base: Lines,
    /// Indexes of the run's accepts that the base holds.
    held: BTreeSet<usize>,
}

#[derive(Clone)]
struct Accept {
    offered: Edit,
    written: Edit,
    is_undone: bool,
}

#[derive(Clone, Default)]
pub struct Run {
    pub now: Moment,
    pub moments: BTreeMap<u64, Moment>,
    accepts: Vec<Accept>,
}

impl Run {
    fn in_force(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.accepts.len()).filter(|&index| !self.accepts[index].is_undone)
    }

    pub fn can_undo(&self) -> bool {
        self.in_force().next().is_some()
    }

    /// What an accept that is undone had brought must be offered again.
    fn withdraw_undone(&mut self) {
        for index in self.now.held.clone().into_iter().rev().filter(|&index| self.accepts[index].is_undone) {
            self.accepts[index].offered.reversed().apply(&mut self.now.base);
            self.now.held.remove(&index);
        }
    }
}

#[derive(Clone, Default)]
pub struct Model {
    pub checkout: Lines,
    pub runs: [Run; 2],
    /// Lines for which more than one outcome is right, and which are no longer judged.
    pub unsure: Lines,
}

impl Model {
    pub fn pending(&self, run: usize) -> Vec<Line> {
        let Moment { files, base, .. } = &self.runs[run].now;
        (&(files ^ base) - &self.unsure).into_iter().collect()
    }

    pub fn apply(&mut self, run: usize, operation: &Operation) {
        let (checkout, run) = (&mut self.checkout, &mut self.runs[run]);
        let changes = Edit::between(&run.now.base, &run.now.files);
        match operation {
            Operation::Agent(edit) => edit.apply(&mut run.now.files),
            Operation::Accept(path) => {
                let (offered, before) = (changes.within(path.as_deref()), checkout.clone());
                offered.apply(checkout);
                offered.apply(&mut run.now.base);
                run.now.held.insert(run.accepts.len());
                run.accepts.push(Accept { offered, written: Edit::between(&before, checkout), is_undone: false });
            }
            Operation::Undo => {
                let newest = run.in_force().next_back().unwrap();
                run.accepts[newest].is_undone = true;
                run.accepts[newest].written.reversed().apply(checkout);
                run.withdraw_undone();
            }
            Operation::Reject(path) => changes.within(Some(path)).reversed().apply(&mut run.now.files),
            Operation::Sync => {
                Edit::between(&run.now.base, checkout).apply(&mut run.now.files);
                (run.now.base, run.now.held) = (checkout.clone(), run.in_force().collect());
            }
            Operation::RollBack(step) => {
                run.now = run.moments[step].clone();
                run.withdraw_undone();
                // A change that a later accept has delivered may count as the run's or as the checkout's.
                let changed = &run.now.files ^ &run.now.base;
                for index in run.in_force().filter(|index| !run.now.held.contains(index)) {
                    let Edit { added, removed } = &run.accepts[index].offered;
                    self.unsure.extend(&changed & &(added | removed));
                }
            }
        }
    }

    /// How the checkout and the two workspaces differ from what they must hold.
    pub fn differences(&self, found: &[Lines; 3]) -> Vec<String> {
        let expected = [&self.checkout, &self.runs[0].now.files, &self.runs[1].now.files];
        let folders = ["the checkout", "a", "b"].into_iter().zip(found).zip(expected);
        let describe = |((name, found), expected): ((&str, &Lines), &Lines)| {
            let [missing, extra] = [expected - found, found - expected].map(|lines| &lines - &self.unsure);
            (!missing.is_empty() || !extra.is_empty()).then(|| format!("{name} lacks {missing:?} and has {extra:?}"))
        };
        folders.filter_map(describe).collect()
    }
}
