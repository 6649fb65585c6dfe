//! The agent's side of a run: its process and conversation, its actions, and what goes along with its prompts.

mod actions;
mod attachments;
mod background;
mod oversight;
mod rate_limits;
mod session;
mod skills;
mod tracked;
mod unsaved;

pub use actions::Actions;
pub use attachments::attach_images;
pub use background::Mail;
pub use rate_limits::RateLimits;
pub use session::Session;
pub use skills::Skills;
