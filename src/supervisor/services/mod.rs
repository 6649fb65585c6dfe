//! The commands that are not one job for one run.

mod adoption;
mod approvals;
mod collect;
mod export;
mod groups;
mod history;
mod import;
mod land;
mod queries;
mod reading;
mod reviewers;
mod shared;
mod workflows;

pub use groups::{covers_group, hand_over_items, steer_group};
pub use queries::answer;
pub use reviewers::collect_remarks;
pub use shared::{Caller, Services};
