//! The commands that are not one job for one run.

mod approvals;
mod collect;
mod export;
mod history;
mod import;
mod land;
mod queries;
mod reading;
mod shared;
mod workflows;

pub use queries::answer;
pub use shared::{Caller, Services};
