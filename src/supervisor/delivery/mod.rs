//! A run's changes on their way to the user: accept, undo, branch and pull request.
//!
//! Local and mirrored runs share this code. The caller has brought the run's newest checkpoint up to date.

mod accept;
mod conditions;
mod git_use;
mod lacks;
mod pull_request;
mod request;
mod undo;

pub use accept::{Accepted, accept, accept_if_current, describe};
pub use conditions::{
    protected_changes, require_parents_accepted, require_parents_ready, require_ready, require_settled_checkout,
    require_stopped,
};
pub use pull_request::{Aftermath, needs_files, serve_pull_request};
pub use undo::undo;
