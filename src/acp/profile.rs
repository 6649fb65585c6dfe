//! How to start an agent: a preset, the user's settings, or the one laid over the other.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::dialect::Dialect;
use super::needs;
use crate::config::{AgentNeeds, ModelSettings, Settings, TomlFile, suggestion};
use crate::policy::Address;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::Environment;

/// Presets in the order in which one is chosen when the user names none.
const PREFERRED: [&str; 7] = ["claude", "codex", "gemini", "opencode", "qwen", "openhands", "builtin"];
/// In a command, stands for the running executable.
const OWN_PROGRAM: &str = "{foredeck}";
pub(super) const PACKAGE_PROGRAM: &str = "{package}";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub title: String,
    command: Vec<String>,
    /// Added to the command, even to one that the user has overridden.
    arguments: Vec<String>,
    pub(super) install: Option<String>,
    /// The oldest Node.js that it runs on.
    pub(super) node: Option<u32>,
    /// The program that a user of this agent has, if that is not the one which speaks ACP.
    pub companion: Option<String>,
    /// Set if its own interface can be supervised.
    pub dialect: Option<Dialect>,
    /// The user's choice of the program that has that interface.
    #[serde(skip)]
    native_program: Option<String>,
    #[serde(skip)]
    pub(super) has_own_command: bool,
    /// Whether it comes from the registry, so that nothing is known of how it asks.
    #[serde(skip)]
    pub is_untested: bool,
    login: Option<String>,
    /// The ways to sign in that the agent itself has named.
    #[serde(skip)]
    offered_logins: Vec<String>,
    /// Older versions are refused. The reason completes "Version X of it …".
    pub(super) oldest: Option<(String, String)>,
    /// The session mode in which it asks first.
    pub mode: Option<String>,
    pub model: Option<String>,
    env: BTreeMap<String, String>,
    /// Variables that hold JSON. These values are merged over what the user has in them.
    json_env: BTreeMap<String, Value>,
    /// Written to the folder that `{files}` stands for in `arguments` and `env`.
    files: BTreeMap<String, String>,
    /// Sent as `_meta` whenever a session is created or reloaded.
    pub session_meta: Option<Value>,
    reports_cost: bool,
    /// Where it keeps its own state, which `--sandbox` must leave writable. `$NAME` is that variable's value.
    pub writable: Vec<String>,
    /// In `auto`'s sandbox. See [`Self::sandbox_needs`].
    needs: Option<AgentNeeds>,
    /// Where it writes its plans, spelled in the same way.
    pub plan_folders: Vec<String>,
    quirks: Vec<Quirk>,
    /// Without a model, our own agent counts as not installed.
    #[serde(skip)]
    own_model: ModelSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// A model's error arrives as ordinary text, and the turn ends as if all were well.
    ErrorsAsText,
    /// The user's `prefix_rule`s and approved MCP tools run unasked, and no setting turns them off.
    CodexAllowances,
    /// It names an untitled session in a hidden conversation, which has tools and the user's own permissions.
    TitlesUnsupervised,
    /// There is no `rawInput`; the title of a command is the command.
    CommandInTitle,
    /// A command's result is a report in words: `Output: …`, then lines such as `Exit Code: 3`.
    ExitCodeInText,
    /// It tells of a change of mode in a message of its own, `[MODE_UPDATE] plan`.
    ModeInText,
    /// A call's id starts with the tool's name and `__`.
    ToolInCallId,
    /// A call's first title is the tool's name.
    ToolInFirstTitle,
    /// A permission request names no call, and stands for all that are open.
    ApprovalCoversOpenCalls,
    /// Reloading after an interrupted step runs that step again, unasked.
    ReloadRepeatsStep,
    /// After a reload, the cost that it reports includes what was spent before.
    CostSpansReloads,
    /// It keeps its memory by folder, and an API key in the environment outranks its subscription.
    ClaudeAccount,
    /// It reads `AGENTS.md` by itself.
    ReadsAgentsFile,
    /// It speaks Claude Code's dialect: it reports its tasks and its state, wakes when a task ends, runs our hook
    /// between a subagent's steps, and stops itself at a given cost.
    ReportsTasks,
    /// A command that is running when the turn ends goes on, and its end is reported later.
    CommandsOutliveTurn,
    /// A command may still be quoted as one word of the shell that runs it.
    QuotesCommands,
    /// It reports its cost only when a turn ends, and cannot be given a limit.
    CostAtTurnEnd,
    /// It runs commands in a sandbox of its own, whose mounts Landlock would forbid.
    MountsFileSystems,
    /// An approved edit may write only in folders that exist, so it cannot make the one for a new file.
    EditsMakeNoFolders,
    /// The models that it offers are only suggestions.
    TakesAnyModel,
}

/// A command that is ready to start.
pub struct Invocation {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

fn presets() -> Result<BTreeMap<String, Profile>> {
    TomlFile::embedded("presets.toml", include_str!("presets.toml")).parse()
}

fn registry() -> Result<BTreeMap<String, Profile>> {
    TomlFile::embedded("registry.toml", include_str!("registry.toml")).parse()
}

impl Profile {
    /// The agents that are offered without being tested, apart from those that the user has set up.
    pub fn untested_names(settings: &Settings) -> Vec<String> {
        registry().unwrap_or_default().into_keys().filter(|name| !settings.agents.contains_key(name)).collect()
    }

    /// The user's own agents first, then the presets.
    pub fn names(settings: &Settings) -> Vec<&str> {
        let own = settings.agents.keys().map(String::as_str).filter(|name| !PREFERRED.contains(name));
        own.chain(PREFERRED).collect()
    }

    pub fn find(name: &str, settings: &Settings) -> Result<Self> {
        let preset = presets()?.remove(name);
        let own = settings.agents.get(name);
        // An agent of the user's own may bear the name of one in the registry.
        let is_listed = preset.is_none() && own.is_none_or(|own| own.command.is_none());
        let preset =
            if is_listed { registry()?.remove(name).map(|it| Self { is_untested: true, ..it }) } else { preset };
        if preset.is_none() && own.is_none() {
            let hint = suggestion(name, &Self::names(settings));
            let remedy = format!(
                "{hint} Any other ACP agent needs an [agents.{name}] table in config.toml; `foredeck doctor` lists more."
            );
            return Err(Problem::new(format!("there is no agent named `{name}`"), remedy));
        }
        let mut profile = preset.unwrap_or_else(|| Self { title: name.to_owned(), ..Self::default() });
        name.clone_into(&mut profile.name);
        if let Some(own) = own.cloned() {
            profile.has_own_command = own.command.is_some();
            profile.command = own.command.unwrap_or(profile.command);
            profile.env.extend(own.env);
            profile.mode = own.mode.or(profile.mode);
            (profile.model, profile.native_program) = (own.model, own.native_program);
        }
        if profile.command.is_empty() {
            let remedy = format!("Add `command = [\"my-agent\", \"--acp\"]` under [agents.{name}] in config.toml.");
            return Err(Problem::new(format!("the agent `{name}` has no command"), remedy));
        }
        Ok(Self { own_model: settings.model.clone(), ..profile })
    }

    pub fn reports_cost(&self, model: Option<&str>, environment: &Environment) -> bool {
        let model = model.or(self.model.as_deref());
        self.reports_cost || (self.command[0] == OWN_PROGRAM && self.own_model.knows_price(model, &environment.0))
    }

    /// What it needs in a sandbox, and the files that its command names. `files` is its folder in the run's.
    pub fn sandbox_needs(&self, environment: &Environment, files: &Path) -> (AgentNeeds, Vec<PathBuf>) {
        let mut needs = needs::complete(self.needs.clone(), &self.name, files);
        if let Some(service) =
            (self.command[0] == OWN_PROGRAM).then(|| self.own_model.service(&environment.0).ok()).flatten()
        {
            needs.hosts.extend(Address::parse(service.base_url.as_str()).map(|address| address.authority()));
            needs.variables.push(service.key_variable);
        }
        let named = self.command.iter().skip(1).filter_map(|word| environment.expand_path(word));
        (needs, named.collect())
    }

    /// The environment that it is started with, without the variables that hold JSON.
    pub fn with_own_variables(&self, environment: &Environment) -> Environment {
        Environment(environment.0.clone().into_iter().chain(self.env.clone()).collect())
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// Finds the tested copy among `adapters`, or else the program as the user's shell would from their checkout.
    pub fn locate(
        &self,
        environment: &Environment,
        checkout: &Path,
        executable: &Path,
        adapters: &Path,
    ) -> Result<PathBuf> {
        let environment = self.with_own_variables(environment);
        let program = self.command.first().map_or("", String::as_str);
        if program == OWN_PROGRAM {
            return self.own_model.service(&environment.0).map(|_| executable.to_owned());
        }
        self.own_program(adapters, program).or_else(|| environment.find_program(program, checkout)).ok_or_else(|| {
            let detail =
                if program == PACKAGE_PROGRAM { String::new() } else { format!(": `{program}` was not found") };
            Problem::new(format!("{} is not installed{detail}", self.title), self.how_to_install())
                .of_kind(ProblemKind::NotInstalled)
        })
    }

    /// The program with the agent's own interface: the one that the user knows, or else the one beside its adapter.
    pub fn locate_native(&self, environment: &Environment, checkout: &Path, adapters: &Path) -> Result<PathBuf> {
        let Some(dialect) = self.dialect else {
            let cause = format!("Foredeck cannot supervise {} in an interface of its own", self.title);
            return Err(Problem::new(
                cause,
                "That works with the agents claude and codex. Use the dashboard for this one.",
            ));
        };
        let (environment, name) = (self.with_own_variables(environment), self.native_program.as_deref());
        let bundled = || {
            let adapter = self.locate(&environment, checkout, "".as_ref(), adapters).ok()?.canonicalize().ok()?;
            let bundled = |folder: &Path| folder.join("node_modules").join(dialect.bundled_program());
            adapter.ancestors().map(bundled).find(|program| name.is_none() && program.is_file())
        };
        let name = name.unwrap_or(dialect.name());
        environment.find_program(name, checkout).or_else(bundled).ok_or_else(|| {
            let remedy = format!(
                "Put it on your PATH, or set `native_program` under [agents.{0}] in config.toml. `foredeck doctor --fix {0}` \
                 installs a copy.",
                self.name
            );
            Problem::new(format!("{}'s own program is not installed: `{name}` was not found", self.title), remedy)
        })
    }

    pub fn how_to_install(&self) -> String {
        match (&self.install, self.package()) {
            (_, Some(_)) if self.command[0] == PACKAGE_PROGRAM => {
                format!("Install it with `foredeck doctor --fix {}`.", self.name)
            }
            (Some(install), Some(_)) => {
                format!("Install it with `foredeck doctor --fix {}` or `{install}`.", self.name)
            }
            (Some(install), None) => format!("Install it with `{install}`."),
            (None, _) => "Install it, or correct its `command` in config.toml.".to_owned(),
        }
    }

    /// Whether the user's settings for this agent set the variable, rather than their shell.
    pub fn sets(&self, variable: &str) -> bool {
        self.env.contains_key(variable)
    }

    pub fn logged_out(&self, said: &str) -> Problem {
        let login = self.login.as_deref().unwrap_or("Sign in with the agent's own command");
        let offered = match &self.offered_logins[..] {
            [] => String::new(),
            logins => format!(" It offers: {}.", logins.join("; ")),
        };
        Problem::new(
            format!("{} is not logged in: {said}", self.title),
            format!("{login}, then resume the run.{offered}"),
        )
    }

    pub(super) fn learn_logins(&mut self, logins: Vec<String>) {
        self.offered_logins = logins;
    }

    /// The version with which the preset was tested.
    pub fn tested_version(&self) -> Option<&str> {
        let package = self.install.as_deref()?.split(' ').find(|word| word.contains(['@', '=']))?;
        package.rsplit(['@', '=']).next().filter(|_| !self.is_untested)
    }

    /// Refuses a version that is known to be unsafe, and gives a caveat for one that is older than the tested one.
    pub fn check_version(&self, version: Option<&str>) -> Result<Option<String>> {
        let Some(version) = version.filter(|version| !numbers(version).is_empty()) else { return Ok(None) };
        let version = crate::text::one_line(version, 40);
        if let Some((oldest, reason)) = self.oldest.as_ref().filter(|(oldest, _)| numbers(&version) < numbers(oldest)) {
            let cause = format!("{}'s adapter is version {version}, and before {oldest} it {reason}", self.title);
            let remedy = match &self.install {
                Some(install) if self.has_own_command => format!("Update it, as with `{install}`."),
                _ => self.how_to_install(),
            };
            return Err(Problem::new(cause, remedy));
        }
        let tested =
            self.tested_version().filter(|tested| !self.has_own_command && numbers(&version) < numbers(tested));
        Ok(tested.map(|tested| format!("{} is version {version}, and Foredeck was tested with {tested}", self.title)))
    }

    /// Writes the preset's files into `files` and completes the environment.
    pub fn prepare(&self, program: PathBuf, environment: &mut Environment, files: &Path) -> Result<Invocation> {
        for (name, text) in &self.files {
            fs::create_dir_all(files).and_then(|()| fs::write(files.join(name), text)).at("write in", files)?;
        }
        let expand = |text: &String| text.replace("{files}", &files.to_string_lossy());
        environment.0.extend(self.env.iter().map(|(name, value)| (name.clone(), expand(value))));
        for (name, ours) in &self.json_env {
            merge_into_variable(environment, name, ours)?;
        }
        let arguments = self.command.iter().skip(1).cloned().chain(self.arguments.iter().map(expand));
        Ok(Invocation { program, arguments: arguments.collect() })
    }
}

/// [2, 13, 0] for "2.13.0-beta".
fn numbers(version: &str) -> Vec<u64> {
    version.trim_start_matches('v').split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect()
}

pub fn merge_into_variable(environment: &mut Environment, name: &str, ours: &Value) -> Result<()> {
    let theirs = environment.get(name).map(serde_json::from_str).transpose().map_err(|error| {
        Problem::new(format!("{name} does not hold JSON: {error}"), format!("Correct or unset {name}."))
    })?;
    environment.set(name, merged(theirs.unwrap_or_default(), ours).to_string());
    Ok(())
}

pub(super) fn merged(theirs: Value, ours: &Value) -> Value {
    let (Value::Object(mut theirs), Value::Object(ours)) = (theirs, ours) else { return ours.clone() };
    for (key, value) in ours {
        // Removed and added, so that ours come last: in opencode the last match wins.
        let below = theirs.shift_remove(key).unwrap_or_default();
        theirs.insert(key.clone(), merged(below, value));
    }
    Value::Object(theirs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::AgentSettings;

    #[test]
    fn every_preset_loads_and_says_how_to_install_and_log_in() {
        let presets = presets().unwrap();
        assert_eq!(presets.len(), PREFERRED.len());
        assert!(PREFERRED.iter().all(|&name| presets[name].login.is_some()));
        assert!(presets.values().all(|preset| preset.install.is_some() || preset.command[0] == OWN_PROGRAM));
    }

    #[test]
    fn the_registry_loads_and_gives_way_to_the_users_own_agent() {
        let mut settings = Settings::default();
        for name in Profile::untested_names(&settings) {
            let profile = Profile::find(&name, &settings).unwrap();
            assert!(profile.is_untested && profile.install.is_some() && profile.tested_version().is_none(), "{name}");
        }
        settings
            .agents
            .insert("droid".into(), AgentSettings { command: Some(vec!["mine".into()]), ..AgentSettings::default() });
        let own = Profile::find("droid", &settings).unwrap();
        assert!(!own.is_untested && own.env.is_empty());
    }

    #[test]
    fn a_version_that_would_not_ask_is_refused_and_an_older_one_is_noted() {
        let codex = Profile::find("codex", &Settings::default()).unwrap();
        assert!(codex.check_version(Some("1.12.0")).unwrap_err().remedy.contains("doctor --fix codex"));
        assert!(codex.check_version(Some("2.2.0")).unwrap().unwrap().contains("tested with"));
        assert_eq!(
            [codex.tested_version(), Some("10.0.0"), None].map(|it| codex.check_version(it).unwrap()),
            [None, None, None]
        );
    }

    #[test]
    fn overriding_a_preset_keeps_what_makes_it_ask() {
        let own = AgentSettings {
            command: Some(vec!["/opt/opencode".into(), "acp".into()]),
            env: [(
                "OPENCODE_CONFIG_CONTENT".into(),
                r#"{"model":"m","permission":{"bash":"allow","*":"allow"}}"#.into(),
            )]
            .into(),
            ..AgentSettings::default()
        };
        let settings = Settings { agents: [("opencode".into(), own)].into(), ..Settings::default() };
        let mut environment = Environment::default();
        let profile = Profile::find("opencode", &settings).unwrap();
        let invocation = profile.prepare("/opt/opencode".into(), &mut environment, Path::new("/unused")).unwrap();
        assert_eq!(invocation.arguments, ["acp"]);
        let config = environment.get("OPENCODE_CONFIG_CONTENT").unwrap();
        assert!(config.starts_with(r#"{"model":"m","#), "{config}");
        assert!(config.contains(r#""permission":{"bash":"allow","*":"allow","*_*":"ask","bash*":"ask","#), "{config}");
    }
}
