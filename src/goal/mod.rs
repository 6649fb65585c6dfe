//! Verifying a goal outside the agent, and deciding what to do when it is not met.

mod controller;
mod diagnosis;
mod examination;
mod experiments;
pub mod guidance;
mod protection;
mod reports;
mod roster;
mod submission;
mod trial;
mod verifier;

pub use controller::{Controller, Habit, Next, next_items};
pub use examination::{Examination, Results};
pub use experiments::{Experiment, Experiments};
pub use protection::Protection;
pub use reports::KNOWN_RUNNERS;
pub use submission::{Submission, submitted_in_words};
pub use trial::Trial;
pub use verifier::Verifier;
