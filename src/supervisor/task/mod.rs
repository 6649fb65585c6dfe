//! A run's task. It alone changes the run: jobs from clients and events from the agent take turns here.
//!
//! The parts (`agent`, `attachment`, `inbox`, `goals`, `prover`, `scripts`) each own their state and know nothing of each other. The other
//! files are procedures that involve several of them. Those only note what has happened; [`next::next_move`] then
//! looks at the whole state and says what to do, so that no order of events can leave a run stuck.

mod advance;
mod agent;
mod approvals;
mod attaching;
mod attachment;
mod boundary;
mod changes;
mod confinement;
mod control;
mod conversations;
mod crossings;
mod decisions;
mod goals;
mod hearing;
mod imported;
mod inbox;
mod jobs;
mod launch;
mod local;
mod messages;
mod next;
mod orders;
mod parents;
mod parts;
mod planning;
mod prover;
mod proving;
mod publishing;
mod recovery;
mod rollback;
mod scripts;
mod settings;
mod shards;
mod spare;
mod surroundings;
mod teardown;
mod tools;
mod travel;
mod upkeep;
mod verifying;

pub use imported::{append, serve as serve_imported};
pub use inbox::{close_question, open_question};
pub use local::{perform_once, serve as serve_local};
pub use proving::record_opinion;
