//! `foredeck agent`: our own agent, an ACP server that any client can drive.
//!
//! `server` takes requests, `turn` alternates between the `model` and the `tools`, and `conversation`
//! stores all that is said. `context` decides how much of that the model is shown.

mod briefing;
mod client;
mod context;
mod conversation;
mod handover;
mod model;
mod options;
mod secrets;
mod server;
mod session;
mod tools;
mod turn;
mod walk;
mod web;

pub use conversation::{Call, Ending, Entry, Observation, Prompt, Reply};
pub use model::Model;
pub use server::serve;
