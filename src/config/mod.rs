//! Where Foredeck keeps things, and the user's settings.

mod dashboard;
mod file;
mod folders;
mod goals;
mod project;
mod settings;

pub use dashboard::{ColourSetting, DashboardSettings, DesktopSetting};
pub use file::{TomlFile, suggestion};
pub use folders::Folders;
pub use goals::{ControllerMode, GoalSettings};
pub use project::{PROJECT_FILE, ProjectSettings};
pub use settings::*;
