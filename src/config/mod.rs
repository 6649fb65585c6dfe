//! Where Foredeck keeps things, and the user's settings.

mod file;
mod folders;
mod github;
mod goals;
mod project;
mod settings;

pub use file::{TomlFile, suggestion};
pub use folders::Folders;
pub use github::GithubSettings;
pub use goals::{ControllerMode, GoalSettings};
pub use project::{PROJECT_FILE, ProjectSettings};
pub use settings::*;
