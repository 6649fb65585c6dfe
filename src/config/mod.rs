//! Where Foredeck keeps things, and the user's settings.

pub mod catalog;
mod file;
mod folders;
mod goals;
mod model;
mod project;
mod settings;

pub use file::{TomlFile, suggestion};
pub use folders::Folders;
pub use goals::{ControllerMode, GoalSettings};
pub use model::{McpServerSettings, ModelSettings, Price, Provider, Service};
pub use project::{PROJECT_FILE, ProjectSettings};
pub use settings::*;
