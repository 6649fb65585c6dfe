//! How clients talk to a supervisor: lines of JSON over any byte stream.

mod client;
mod frames;
mod github;
mod guest;
mod local;
mod messages;
mod terminal;
mod texts;

pub(crate) use client::expect_reply;
pub use client::{Client, current_subfolder};
pub use frames::{FrameReader, LONGEST_FIRST_FRAME, write_frame};
pub use github::GithubCommand;
pub use guest::GuestCommand;
pub use local::{connect, connect_or_start};
pub use messages::*;
pub use terminal::{AdoptionOffer, TerminalInput, TerminalOutput};
