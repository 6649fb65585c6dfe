//! Where Foredeck keeps things, and the user's settings.

mod file;
mod folders;
mod settings;

pub use file::{TomlFile, suggestion};
pub use folders::Folders;
pub use settings::*;
