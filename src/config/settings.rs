//! `config.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{Folders, GoalSettings, HostSettings, McpServerSettings, ModelSettings, SandboxSettings, TomlFile};
use crate::policy::Rules;
use crate::problem::{Problem, Result};
use crate::run::ApprovalMode;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub default_agent: Option<String>,
    pub default_approve: Option<ApprovalMode>,
    /// For goals and scripts.
    pub shell: Option<String>,
    pub theme: String,
    pub keymap: String,
    pub dashboard: super::DashboardSettings,
    /// How long an agent with nothing to do keeps its process.
    pub idle_seconds: u64,
    /// How long a run waits for background work of which nothing is heard.
    pub background_minutes: u64,
    pub check_timeout_seconds: u64,
    pub agents: BTreeMap<String, AgentSettings>,
    pub model: ModelSettings,
    /// From a language or a file extension to the command that checks the built-in agent's edits.
    pub linters: BTreeMap<String, String>,
    pub mcp_servers: BTreeMap<String, McpServerSettings>,
    pub hosts: BTreeMap<String, HostSettings>,
    pub checkpoints: Limits,
    pub max_running: NonZeroUsize,
    /// Whether a project that is slow to set up gets a workspace ready in the background.
    pub spare_workspace: bool,
    pub goals: GoalSettings,
    pub review: super::ReviewSettings,
    pub github: super::GithubSettings,
    pub rules: Rules,
    pub sandbox: SandboxSettings,
    /// Names of skills that are never added to a prompt.
    pub disabled_skills: Vec<String>,
    /// Run by `sh -c`, with the event as JSON on stdin.
    pub notify_command: Option<String>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
}

const KEYS: &[&str] = &[
    "default_agent",
    "default_approve",
    "shell",
    "theme",
    "keymap",
    "dashboard",
    "idle_seconds",
    "background_minutes",
    "check_timeout_seconds",
    "max_running",
    "spare_workspace",
    "goals",
    "review",
    "github",
    "rules",
    "sandbox",
    "agents",
    "hosts",
    "model",
    "linters",
    "mcp_servers",
    "checkpoints",
    "notify_command",
    "disabled_skills",
];

/// Defines an agent, or overrides the given fields of a preset.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub command: Option<Vec<String>>,
    pub env: BTreeMap<String, String>,
    /// The session mode in which the agent asks before it acts.
    pub mode: Option<String>,
    pub model: Option<String>,
    /// The program that `attach` starts, for Claude Code and Codex.
    pub native_program: Option<String>,
}

/// The largest files that checkpoints save. Tracked files are saved whatever their size.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub untracked_bytes: u64,
    pub ignored_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { untracked_bytes: 10 << 20, ignored_bytes: 1 << 20 }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_agent: None,
            default_approve: None,
            shell: None,
            theme: "default".to_owned(),
            keymap: "default".to_owned(),
            dashboard: super::DashboardSettings::default(),
            idle_seconds: 300,
            background_minutes: 30,
            check_timeout_seconds: 900,
            agents: BTreeMap::new(),
            hosts: BTreeMap::new(),
            model: ModelSettings::default(),
            linters: BTreeMap::new(),
            mcp_servers: BTreeMap::new(),
            checkpoints: Limits::default(),
            max_running: NonZeroUsize::MIN.saturating_add(7),
            spare_workspace: true,
            goals: GoalSettings::default(),
            review: super::ReviewSettings::default(),
            github: super::GithubSettings::default(),
            rules: Rules::default(),
            sandbox: SandboxSettings::default(),
            disabled_skills: Vec::new(),
            notify_command: None,
            warnings: Vec::new(),
        }
    }
}

/// The settings that say how a run works, rather than how this machine is used.
const KEYS_FOR_PODS: &[&str] = &[
    "shell",
    "idle_seconds",
    "background_minutes",
    "check_timeout_seconds",
    "goals",
    "review",
    "sandbox",
    "model",
    "linters",
    "checkpoints",
    "disabled_skills",
];

impl Settings {
    pub fn host(&self, name: &str) -> Result<&HostSettings> {
        let is_usable = |host: &&HostSettings| !matches!(host, HostSettings::Command(command) if command.is_empty());
        self.hosts.get(name).filter(is_usable).ok_or_else(|| {
            let known: Vec<_> = self.hosts.keys().map(String::as_str).collect();
            let hint = if known.is_empty() { String::new() } else { super::suggestion(name, &known) + " " };
            let example = format!("[hosts.{name}] command = [\"ssh\", \"{name}\", \"foredeck\", \"relay\"]");
            Problem::new(
                format!("there is no host named `{name}`"),
                format!("{hint}Give it a command in config.toml: {example}"),
            )
        })
    }

    /// The text of the `config.toml` of a pod in which this agent is to run.
    pub fn for_pod(folders: &Folders, agent: &str) -> Result<String> {
        let mut table: toml::Table =
            TomlFile::read(&folders.settings())?.map(|file| file.parse()).transpose()?.unwrap_or_default();
        let definition = table.get("agents").and_then(|agents| agents.get(agent)).cloned();
        table.retain(|key, _| KEYS_FOR_PODS.contains(&key));
        table.extend(
            definition.map(|it| ("agents".to_owned(), toml::Table::from_iter([(agent.to_owned(), it)]).into())),
        );
        toml::to_string(&table).map_err(Problem::internal)
    }

    pub fn save_default_approve(folders: &Folders, mode: ApprovalMode) -> Result<()> {
        let set = |document: &mut toml_edit::DocumentMut| {
            document["default_approve"] = toml_edit::value(mode.name());
            Ok(())
        };
        super::file::edit(&folders.settings(), set).map(drop)
    }

    pub fn load(folders: &Folders) -> Result<Self> {
        let Some(file) = TomlFile::read(&folders.settings())? else {
            return Ok(Self::default());
        };
        let settings: Self = file.parse()?;
        Ok(Self { warnings: [file.warnings(KEYS)?, file.dead_rules(&settings.rules)].concat(), ..settings })
    }
}
