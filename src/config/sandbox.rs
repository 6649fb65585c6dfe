//! What a sandbox lets through: the user's `[sandbox]` table, and what an agent needs.

use serde::Deserialize;

/// In a path, `~/` is the home folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Gives every run `--sandbox`.
    pub enabled: bool,
    pub writable: Vec<String>,
    pub readable: Vec<String>,
    pub hosts: Vec<String>,
    /// Of this machine.
    pub ports: Vec<u16>,
    /// Variables that a run gets although they look like secrets.
    pub variables: Vec<String>,
}

/// The paths are patterns, as in `sandbox/places.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentNeeds {
    /// Where it keeps its state. Each run has its own.
    pub folders: Vec<String>,
    /// Files of which it gets a copy at each start.
    pub copied: Vec<String>,
    pub readable: Vec<String>,
    pub writable: Vec<String>,
    /// JSON files that it rewrites when it renews its login.
    pub logins: Vec<String>,
    /// The file of the conversation `{id}`, for a run that began outside a sandbox.
    pub conversation: Vec<String>,
    pub hosts: Vec<String>,
    /// It contacts these by itself, and works without them.
    pub refused_hosts: Vec<String>,
    /// The same for hosts that its commands may need too. They ask during a step, and are refused between steps.
    pub optional_hosts: Vec<String>,
    /// The secrets that it gets. A name that ends in `*` stands for all that begin so.
    pub variables: Vec<String>,
    /// Whether it reads Foredeck's `config.toml`.
    pub reads_settings: bool,
}
