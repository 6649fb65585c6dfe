//! What experiments and second agents have said of a run's changes. The journal stores these on steps.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Finding, NotChecked, ObjectId, Proven, Step, StepNumber};

/// Every review reads them all.
const MOST_STEPS: usize = 50;

/// The outcome of a series of experiments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// Names the changes that it is about. It says nothing of any others.
    pub change: ObjectId,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub proven: Proven,
}

/// What a second agent said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opinion {
    pub agent: String,
    pub change: ObjectId,
    pub remarks: Vec<Remark>,
    /// The gist of a reply that names no place.
    pub words: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub finding: Finding,
    pub anchor: Anchor,
}

/// Where a run's evidence is, and what the user has made of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The step with the newest proof.
    pub proof: Option<StepNumber>,
    /// The step with each agent's newest opinion.
    pub opinions: BTreeMap<String, StepNumber>,
    /// The ids of findings.
    pub dismissed: BTreeSet<String>,
    /// The step of the experiments that are under way.
    pub proving: Option<StepNumber>,
    /// The newest steps with which the user rejected a change.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rejections: BTreeSet<StepNumber>,
    /// The newest syncs that changed a file or met a conflict.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub syncs: BTreeSet<StepNumber>,
}

impl Evidence {
    pub(super) fn apply(&mut self, step: &Step) {
        if step.is_experiment {
            self.proving = Some(step.number).filter(|_| step.status == super::StepStatus::Running);
        }
        if step.proof.is_some() {
            self.proof = Some(step.number);
        }
        for (belongs, steps) in
            [(step.is_rejection, &mut self.rejections), (step.synced_from.is_some(), &mut self.syncs)]
        {
            if belongs && steps.insert(step.number) && steps.len() > MOST_STEPS {
                steps.pop_first();
            }
        }
        self.opinions.extend(step.opinion.iter().map(|opinion| (opinion.agent.clone(), step.number)));
    }
}

/// A line, known well enough to be found again after its file has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// From 1.
    pub line: usize,
    /// Hashes of the line above, the line itself and the one below, so that no secret is kept.
    hashes: [u32; 3],
}

fn hashes(text: &[u8]) -> Vec<u32> {
    let hash = |line: &[u8]| {
        blake3::hash(line.trim_ascii()).as_bytes()[..4].iter().fold(0, |all, &it| all << 8 | u32::from(it))
    };
    [0].into_iter().chain(crate::lines::split(text).into_iter().map(hash)).chain([0]).collect()
}

impl Anchor {
    pub fn new(text: &[u8], line: usize) -> Self {
        let around = hashes(text).windows(3).nth(line.saturating_sub(1)).and_then(|it| it.try_into().ok());
        Self { line, hashes: around.unwrap_or_default() }
    }

    /// The same text, or what now stands between the same neighbours. Nothing if the line is gone.
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        let hashes = hashes(text);
        let likeness = |around: &[u32]| {
            let [above, own, below] = [0, 1, 2].map(|place| usize::from(around[place] == self.hashes[place]));
            above + 2 * own + below
        };
        let candidates = (1..).zip(hashes.windows(3)).map(|(line, around): (usize, _)| (likeness(around), line));
        let best =
            candidates.min_by_key(|&(likeness, line)| (std::cmp::Reverse(likeness), line.abs_diff(self.line)))?;
        (best.0 >= 2).then_some(best.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchor_follows_its_line_past_its_twins() {
        let anchor = Anchor::new(b"a\n}\nb\n}\nc\n", 4);
        assert_eq!(anchor.find(b"x\ny\na\n}\n  b\n  }\nc\n"), Some(6));
        assert_eq!(Anchor::new(b"a\nold\nc\n", 2).find(b"x\na\nnew\nc\n"), Some(3));
        assert_eq!(Anchor::new(b"a\nold\nc\n", 2).find(b"a\nc\n"), None);
    }
}
