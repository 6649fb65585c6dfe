//! The supervisor: one per user, started on demand. It owns the agents, so closing a terminal stops nothing.
//!
//! Imports go down this list: `server`, `services`, `github`, `start`, `hosts`, `registry`, `task`, `delivery`,
//! `files`, and then the single files, of which `recorder` and `hub` are the lowest that hold state.

mod board;
mod delivery;
mod files;
mod github;
mod hosts;
mod hub;
mod job;
mod ledger;
mod log;
mod names;
mod notification;
mod project;
mod prompts;
mod recorder;
mod registry;
mod reviews;
mod server;
mod services;
mod slots;
mod spares;
mod start;
mod task;
mod tickets;
mod waking;

pub use server::serve;
