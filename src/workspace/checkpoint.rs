//! The stored objects that describe a run's files: a checkpoint, its base, and the receipt of an accept.
//!
//! A field with a default is absent from what the first release stored.

use serde::{Deserialize, Serialize};

use super::repository::GitHead;
use super::tree::Difference;
use crate::run::{FilePath, ObjectId, StepNumber};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub tree: ObjectId,
    pub base: Base,
    pub head: GitHead,
    /// Paths that exist but were not saved.
    #[serde(rename = "left_out")]
    pub not_covered: Vec<FilePath>,
    /// A stored `Provenance`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<ObjectId>,
    /// The pieces of a git pack with the agent's commits, from when the run last left a machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<ObjectId>,
}

impl Checkpoint {
    /// Files that have no changes.
    pub fn unchanged(tree: ObjectId, head: GitHead) -> Self {
        let commit = head.commit.clone();
        let base = Base {
            tree,
            origin: commit.clone(),
            commit,
            accepts: Vec::new(),
            shared: Vec::new(),
            pulled: Vec::new(),
            uncommitted: Vec::new(),
        };
        Self { tree, base, head, not_covered: Vec::new(), provenance: None, commits: Vec::new() }
    }
}

/// The files that the checkout is known to have had. A run's changes are what differs from them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub tree: ObjectId,
    /// The checkout's commit at the start or the last sync.
    pub commit: Option<String>,
    /// The commit that the workspace's own history began on, which a sync does not move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The accepts, by this run or one related by a fork, that have been taken into account. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepts: Vec<KnownAccept>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<SharedChange>,
    /// What the tree holds only because it has reached the checkout from a branch of the run's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pulled: Vec<Difference>,
    /// Where an agent's git command took the user's work away: from their version to git's.
    /// The tree has git's version there, so that the loss is not among the run's changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncommitted: Vec<Difference>,
}

impl Base {
    /// For an accept of the whole run.
    pub fn accept_shared(&mut self) {
        self.shared.iter_mut().for_each(|shared| shared.is_accepted |= shared.is_applied);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownAccept {
    pub receipt: ObjectId,
    /// The paths that an undo of it takes out of the base again. Absent if that is all of its paths.
    pub paths: Option<Vec<FilePath>>,
    /// If the run was rolled back past it and then synced: the part that the rollback had left. The rest has only come
    /// back with the sync, and so is not committed as the run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<Difference>>,
}

/// A change in the run's files that reached the checkout by another way: through a fork's parent, for example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedChange {
    pub receipt: ObjectId,
    pub change: Difference,
    /// Whether the base's tree has it, which it does for as long as the checkout does.
    pub is_applied: bool,
    /// The user has accepted the whole run with it. If they take it out of the checkout then, it stays out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_accepted: bool,
}

/// What an accept or an undo did.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    /// Makes two equal accepts two receipts, which recovery must tell apart.
    pub at: u64,
    /// What each path of the checkout held before and after.
    pub writes: Vec<Difference>,
    /// How the base moved, or what a commit on a branch holds.
    pub accepted: Vec<Difference>,
    /// The run's newest step at the time. Bases of the first release do not list the accepts that they hold, and
    /// its receipts are known by lacking this.
    #[serde(default)]
    pub step: Option<StepNumber>,
    /// Files of which only some hunks were accepted.
    #[serde(default)]
    pub in_part: Vec<FilePath>,
    /// Left-out files that were taken because the user named them. They are in no base.
    #[serde(default)]
    pub named: Vec<Difference>,
    /// A commit of it was made on the checkout's branch.
    #[serde(default)]
    pub is_committed: bool,
}
