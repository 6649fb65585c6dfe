//! What goes on over time, whichever dialog is open.

use crate::run::{
    ChangeSize, CheckoutState, CheckpointId, Collision, Evidence, Lag, LandResult, Review, Run, RunId, Timestamp,
};

/// How the runs stand to the checkout. Finding out walks the checkout, so no clock ever asks for it.
#[derive(Default)]
pub struct Survey {
    /// Those on the same lines come first.
    pub collisions: std::collections::BTreeMap<RunId, Vec<Collision>>,
    pub lags: Vec<Lag>,
    pub checkout: Option<CheckoutState>,
    pub is_due: bool,
    /// The branch alone is quick to find out, and a dialog needs it at once.
    pub is_checkout_due: bool,
    pub replies_awaited: usize,
    pub answered: Timestamp,
    /// The run whose workspace has been searched for edits by hand since the last survey.
    pub looked_at: Option<RunId>,
}

impl Survey {
    pub fn collisions_of(&self, run: RunId) -> impl Iterator<Item = &Collision> {
        self.collisions.get(&run).into_iter().flatten()
    }

    pub fn signs(&self) -> bool {
        self.checkout.as_ref().is_some_and(|state| state.signs)
    }

    pub fn lag(&self, run: RunId) -> Option<&Lag> {
        self.lags.iter().find(|lag| lag.run == run)
    }
}

/// A run's review, without its diff.
#[derive(Default)]
pub struct KnownReview {
    /// What it was last asked for with.
    pub basis: ReviewBasis,
    pub is_awaited: bool,
    /// Absent until the first has come, and if it cannot be had.
    pub review: Option<Review>,
}

/// All that a review depends on.
#[derive(Default, PartialEq, Eq)]
pub struct ReviewBasis(Option<CheckpointId>, ChangeSize, Evidence);

impl ReviewBasis {
    pub fn of(run: &Run) -> Self {
        Self(run.head.map(|head| head.checkpoint), run.unaccepted(), run.evidence.clone())
    }
}

/// The accept queue.
pub struct AcceptQueue {
    pub candidates: Vec<Candidate>,
    /// The names of the runs that are not among them, because they gave up.
    pub given_up: Vec<String>,
    pub cursor: usize,
    pub stage: Stage,
    /// Each run becomes a commit on the checkout's branch.
    pub commits: bool,
}

pub struct Candidate {
    pub run: RunId,
    pub is_left_out: bool,
    /// Unless it was the user who left it out.
    pub why_left_out: Option<String>,
    /// How many accepts it had before, so that its landing shows while the queue goes on.
    pub accepts: usize,
    /// Its files when the queue was opened.
    pub files: Option<crate::run::ObjectId>,
}

pub enum Stage {
    Choosing,
    UnderWay,
    Over(Vec<LandResult>),
}

/// The feed's cursor, moving by itself.
#[derive(Clone, Copy, Debug)]
pub struct Playback {
    pub run: RunId,
    pub speed: f64,
    /// When the cursor came to its step. Absent while the playback is held.
    pub since: Option<Timestamp>,
}
