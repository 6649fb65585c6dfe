//! What goes on over time, whichever dialog is open.

use crate::run::{ChangeSize, CheckpointId, Collision, Evidence, Lag, LandResult, Review, Run, RunId, Timestamp};

/// How the runs stand to the checkout. Finding out walks the checkout, so no clock ever asks for it.
#[derive(Default)]
pub struct Survey {
    pub collisions: Vec<Collision>,
    pub lags: Vec<Lag>,
    pub is_due: bool,
    pub replies_awaited: usize,
    pub answered: Timestamp,
}

impl Survey {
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
}

pub struct Candidate {
    pub run: RunId,
    pub is_left_out: bool,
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
