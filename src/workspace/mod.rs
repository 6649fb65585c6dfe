//! A run's private copy of the project, its checkpoints, and the way back into the checkout.
//!
//! Everything here blocks.

mod agent_commits;
mod base;
mod branch;
mod build_output;
mod changes;
mod checkpoint;
mod cleanup;
mod cloning;
mod collisions;
mod commit;
mod commit_message;
mod commit_request;
mod coverage;
mod create;
mod discarding;
mod effort;
mod exchange;
mod first;
mod gaps;
mod git;
mod git_entries;
mod git_state;
mod git_trace;
mod hidden;
mod history;
mod ignored;
mod installations;
mod lag;
mod left_out;
mod locate;
mod memory;
mod merge;
mod moved;
mod output;
mod outside_git;
mod patch;
mod presence;
#[cfg(test)]
mod properties;
mod provenance;
mod published;
mod pulled;
mod remote;
mod renames;
mod replace;
mod repository;
mod resting;
mod restore;
mod review;
mod rollback;
mod salvage;
mod scan;
mod scratch;
mod select;
mod shipping;
mod source;
mod spare;
mod spelling;
mod stamps;
mod status;
mod store;
mod threads;
mod tidied;
mod transaction;
mod tree;
mod unaccepted;
mod uncommitted;
mod unresolved;
mod upstream;
mod walk;
mod watch;
mod working_copy;
mod write;

pub use base::Family;
pub use branch::{Draft, commit_for_push, commit_to_branch, draft_pull_request};
pub use cleanup::{disk_use, finish_removals, objects_added, objects_of, removal_path, remove_folder, sweep};
pub use collisions::find_collisions;
pub use commit::{PendingCommit, TouchUps, lacking_in_head};
pub use commit_request::{CommitRequest, name_uncommitted};
pub use create::measure;
pub use effort::Effort;
pub use exchange::{
    check_picks, is_behind_checkout, lacks_layers, plan_accept, plan_reject, plan_sync, plan_undo, step_of_accept,
};
pub use first::{Reuse, create_first, drop_sources, has_snapshot, has_sources, stored_sources, take_snapshot};
pub use gaps::find_gaps;
pub use git::{Containment, Git};
pub use git_state::checkout_state;
pub use git_trace::git_trace_variables;
pub use history::{History, Span};
pub use lag::find_lags;
pub use left_out::{list_left_out, select_left_out};
pub use locate::Locator;
pub use merge::Conflict;
pub use output::{Lending, is_build_output, plan_set_aside, plan_set_aside_rules, plan_show, varied_tree};
pub use outside_git::{just_overwritten, lacking_of_base};
pub use presence::{accepted_but_absent, accepted_but_gone, is_committed, synced_away};
pub use published::{published_from_base, unpushed_commits};
pub use remote::Remotes;
pub use rollback::plan_rollback;
pub use salvage::{SALVAGE_DAYS, expire_salvage, salvage, salvage_accepted, salvage_overwritten};
pub use source::unknown_revision;
pub use spare::{Recipe, UnfinishedSpare, suits_any_run};
pub use store::{Store, hash};
pub use transaction::{CheckoutGuard, CheckoutLock, Intent, Operation, Plan, Remains};
pub use unaccepted::{
    SideCommit, Unaccepted, dropped_commits, find_unaccepted, only_copies, pulled_by_agent, side_commit_names,
    unsaved_changes, untracked_by_agent,
};
pub use unresolved::open_conflicts;
pub use working_copy::{Workspace, Written};
pub use write::make_parents;
