//! Where Foredeck keeps things, and the user's settings.

pub mod catalog;
pub mod claude_code;
mod dashboard;
mod effort;
mod file;
mod folders;
mod github;
mod goals;
mod hosts;
mod model;
mod project;
mod proposal;
mod review;
mod rules;
mod sandbox;
mod settings;

pub use dashboard::{ColourSetting, DashboardSettings, DesktopSetting};
pub use effort::Effort;
pub use file::{TomlFile, close_word, suggestion};
pub use folders::{Folders, linked_number};
pub use github::GithubSettings;
pub use goals::{ControllerMode, GoalSettings};
pub use hosts::{HostSettings, KubernetesSettings};
pub use model::{McpServerSettings, ModelSettings, OpenAiApi, Operator, Price, Provider, Service};
pub use project::{PROJECT_FILE, Payer, ProjectSettings};
pub use proposal::Proposal;
pub use review::ReviewSettings;
pub use rules::{ListedRule, RuleSource};
pub use sandbox::{AgentNeeds, SandboxSettings};
pub use settings::*;
