//! What a run's programs are started with: the settings, the client's environment, and the sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::acp::{Profile, Quirk};
use crate::config::{ControllerMode, ProjectSettings, Settings, claude_code};
use crate::kubernetes::{PodStatus, ran_out_of_memory};
use crate::policy::Rules;
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, Launcher, Relocation, WITHHELD, is_listed};
use crate::run::{ApprovalMode, Confinement, Run, ScriptKind};
use crate::sandbox::{Occupant, Sandbox, Site, Survey};
use crate::shell::{self, Part};
use crate::supervisor::files::Lease;
use crate::supervisor::hub::Hub;
use crate::text::name_some;
use crate::workspace::{Recipe, git_trace_variables, hash};

/// Terminals, null devices and shared memory, which ordinary programs cannot do without.
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

const DOWNLOAD_CACHES: &str = "~/.npm/ ~/.cache/pip/ ~/.cache/uv/ ~/.cache/pypoetry ~/.cache/pnpm ~/.cache/yarn ~/.yarn/berry \
    ~/.local/share/pnpm/store ~/.cargo/registry ~/.cargo/git ~/.cargo/.package-cache ~/go/pkg ~/.cache/go-build";

/// These differ from one terminal to the next, and no set-up depends on them.
const OF_THE_TERMINAL: &str = "_ PWD OLDPWD SHLVL COLUMNS LINES WINDOWID DISPLAY GPG_TTY COLOR* TERM* TMUX* SSH_* XDG_SESSION_* \
    ITERM_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* GNOME_TERMINAL_* KONSOLE_* WT_* VSCODE_* ZELLIJ* STARSHIP_* ATUIN_* \
    DIRENV_* FNM_MULTISHELL_PATH SECURITYSESSIONID INVOCATION_ID JOURNAL_STREAM";

pub struct Surroundings {
    hub: Arc<Hub>,
    settings: Settings,
    /// Of the client that started or last woke the run.
    environment: Option<Environment>,
    /// Of a client that has come while the run was at work. It is for the agent's next start.
    newer_environment: Option<Environment>,
    /// Open while a contained run has programs.
    sandbox: Option<Sandbox>,
}

impl Surroundings {
    /// Broken settings stop a launch, which reads them again. They must not stop a pause or an accept.
    pub fn new(hub: Arc<Hub>) -> Self {
        Self {
            settings: Settings::load(&hub.folders).unwrap_or_default(),
            hub,
            environment: None,
            newer_environment: None,
            sandbox: None,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The earlier settings stay if these cannot be read.
    pub fn reload_settings(&mut self) -> Result<()> {
        self.settings = Settings::load(&self.hub.folders)?;
        Ok(())
    }

    pub fn mode(&self) -> ControllerMode {
        self.settings.goals.controller
    }

    pub fn profile(&self, run: &Run) -> Result<Profile> {
        Profile::find(&run.assignment.agent, &self.settings)
    }

    pub fn project_settings(&self, run: &Run) -> Result<ProjectSettings> {
        ProjectSettings::load(&self.hub.folders, &run.assignment.project)
    }

    /// The patterns of the ignored files that a workspace gets. Its checkpoints would carry them to a host unasked.
    pub fn files_to_copy(&self, run: &Run) -> Option<Vec<String>> {
        run.assignment.host.is_none().then(|| self.project_settings(run).map(|it| it.copy).unwrap_or_default())
    }

    /// Nothing if the project has no set-up, or is to have no spare workspaces.
    pub fn recipe(&self, run: &Run) -> Option<Recipe> {
        let project =
            self.project_settings(run).ok().filter(|it| self.settings.spare_workspace && !it.refuses_spare)?;
        let (setup, environment) = (project.setup, self.environment()?);
        // Version managers reach the same programs through a new link in each shell.
        let path: Vec<_> = std::env::split_paths(environment.get("PATH")?).flat_map(|it| it.canonicalize()).collect();
        let tools = (&setup, self.shell(run).ok()?, path, self.home(), run.confinement);
        let mut variables = environment.0.clone();
        variables.retain(|name, _| name != "PATH" && !is_listed(name, OF_THE_TERMINAL.split_whitespace()));
        (!setup.is_empty()).then(|| Recipe {
            tools: hash(format!("{tools:?}").as_bytes()),
            variables: hash(format!("{variables:?}").as_bytes()),
        })
    }

    /// The user's, the project's and this run's own, as they are now.
    pub fn rules(&self, run: &Run) -> Result<Rules> {
        let (project, own) =
            (self.project_settings(run)?.rules, Rules { allow: run.allowed.clone(), deny: Vec::new() });
        let rules = Settings::load(&self.hub.folders)?.rules.with(project).with(own);
        Ok(rules.at_home(self.home().unwrap_or("~".as_ref())))
    }

    pub fn environment(&self) -> Option<&Environment> {
        self.environment.as_ref()
    }

    pub fn require_environment(&self) -> Result<&Environment> {
        self.environment().ok_or_else(|| Problem::new("no client has given this run an environment", "Resume it."))
    }

    /// A run that is at work keeps the environment that it has, so that its checks run as its agent does.
    /// The agent's own interface needs that of its terminal.
    pub fn offer_environment(&mut self, run: &Run, environment: Environment, is_terminals: bool) {
        if run.conversation.is_attached && self.environment.is_some() {
            return;
        }
        if !run.phase.is_active() || self.environment.is_none() {
            (self.environment, self.newer_environment) = (Some(environment), None);
        } else if run.conversation.session.is_some() || is_terminals {
            self.newer_environment = Some(environment);
        }
    }

    /// The one that the agent's next start gets.
    pub fn newest_environment(&self) -> Result<&Environment> {
        self.newer_environment.as_ref().map_or_else(|| self.require_environment(), Ok)
    }

    /// For when the agent starts again: the user may have mended a key or a PATH meanwhile.
    pub fn take_newest_environment(&mut self) {
        self.environment = self.newer_environment.take().or(self.environment.take());
    }

    /// Sentences about the variables that do not work in the workspace as they do in the checkout.
    pub fn variable_caveats(&self, run: &Run) -> Vec<String> {
        let Some(environment) = self.environment() else { return Vec::new() };
        // A set-up is there to make what is missing.
        let has_setup = self.project_settings(run).is_ok_and(|settings| !settings.setup.is_empty());
        let dangling = relocation(run).dangling(environment).into_iter().filter(|_| !has_setup);
        let dangling = dangling.map(|(name, path)| format!("{} (in {name})", path.display())).collect();
        let caveats: [(_, Vec<_>); 2] = [
            ("These pointed into your checkout, and are dropped", relocation(run).dropped(environment)),
            ("The run does not get this, unless `copy` or `setup` provides it", dangling),
        ];
        let caveats = caveats.into_iter().filter(|(_, names)| !names.is_empty());
        caveats.map(|(what, names)| format!("{what}: {}", name_some(&names, 5))).collect()
    }

    pub fn home(&self) -> Option<&Path> {
        self.environment()?.get("HOME").map(Path::new)
    }

    pub fn sandbox(&mut self) -> Option<&mut Sandbox> {
        self.sandbox.as_mut()
    }

    pub fn close_sandbox(&mut self) {
        self.sandbox = None;
    }

    /// If the sandbox or a pod's limit has stopped the agent's own program, the remedy is a setting.
    pub fn explain_death(&self, problem: Problem) -> Problem {
        if ran_out_of_memory() {
            return PodStatus::out_of_memory();
        }
        let remedy = self.sandbox.as_ref().and_then(|sandbox| sandbox.remedy_for(&problem.cause));
        Problem { remedy: remedy.unwrap_or(problem.remedy), ..problem }
    }

    /// Gives what the policy is to know of the machine. That is read only if the policy asks.
    pub fn survey(&self, run: &Run) -> impl FnOnce() -> Survey + Send + use<> {
        let (known, site) = (self.sandbox.as_ref().map(|sandbox| sandbox.survey().clone()), self.site(run));
        move || known.unwrap_or_else(|| Survey::of(&site))
    }

    fn site(&self, run: &Run) -> Site {
        let environment = self.environment.clone().unwrap_or_default();
        Site::new(&self.hub.folders, &self.hub.executable, run, &environment, &self.settings.sandbox)
    }

    /// Has `launcher` start its programs in the run's sandbox, if the run is contained.
    pub fn contain(&mut self, run: &Run, launcher: &mut Launcher, occupant: &Occupant<'_>) -> Result<()> {
        if run.confinement != Confinement::Contained {
            return Ok(());
        }
        let (profile, mut site) = (self.profile(run)?, self.site(run));
        // A command outside gets no program from the workspace, and the tokens that the agent lacks.
        let mut users = Relocation { workspace: "/nonexistent".as_ref(), ..relocation(run) }.apply(&site.environment);
        users.0.extend(site.environment.0.clone().into_iter().filter(|(name, _)| WITHHELD.contains(&name.as_str())));
        site.environment = profile.with_own_variables(&site.environment);
        (site.agent, site.programs) = profile.sandbox_needs(&site.environment, &site.run_folder.join("agent"));
        site.programs.extend(profile.locate(
            &site.environment,
            &site.checkout,
            &site.executable,
            &site.folders.adapters(),
        ));
        let native = run
            .conversation
            .is_attached
            .then(|| profile.locate_native(&site.environment, &site.checkout, &site.folders.adapters()));
        site.programs.extend(native.and_then(Result::ok));
        if let Some(memory) = claude_code::memory_folder(&site.checkout, &site.environment) {
            site.agent.writable.extend(profile.has(Quirk::ClaudeAccount).then(|| format!("{}/", memory.display())));
        }
        let rules = self.rules(run).unwrap_or_else(|_| self.settings.rules.clone());
        tokio::task::block_in_place(|| {
            let sandbox = match &mut self.sandbox {
                Some(sandbox) => sandbox,
                closed => {
                    let nested = run.head.map(|head| self.hub.history(run).nested_repositories(head.checkpoint));
                    let opened = Sandbox::open(run.id, site.clone(), &nested.transpose()?.unwrap_or_default());
                    closed.insert(opened.inspect_err(|_| self.hub.doubt_sandbox())?)
                }
            };
            sandbox.admit(site, occupant, launcher, users, &rules)
        })
    }

    /// It is not contained yet.
    pub fn agent_launcher(&self, run: &Run) -> Result<Launcher> {
        let assignment = &run.assignment;
        let mut environment = relocation(run).apply(self.require_environment()?);
        environment.set("PWD", assignment.working_path().to_string_lossy());
        let ports = run.id.ports();
        environment.set("FOREDECK_RUN", &assignment.name);
        environment.set("FOREDECK_PORT", ports.start().to_string());
        environment.set("FOREDECK_PORT_LAST", ports.end().to_string());
        // If the user has set it, or a script clears it, git's work is recognised only where it has restored a
        // file exactly.
        if environment.get("GIT_TRACE2").is_none() {
            git_trace_variables(&assignment.workspace)
                .into_iter()
                .for_each(|(name, value)| environment.set(name, value));
        }
        // It may be relative, and our own agent reads its settings from there.
        if environment.get("FOREDECK_HOME").is_some() {
            environment.set("FOREDECK_HOME", self.hub.folders.config.to_string_lossy());
        }
        let mut writable = Vec::new();
        if matches!(run.confinement, Confinement::Writes | Confinement::MostWrites) {
            let temporary = self.hub.folders.run(run.id.0).join("tmp");
            std::fs::create_dir_all(&temporary).at("create", &temporary)?;
            // tmux, in which OpenHands runs its commands, has a variable of its own.
            ["TMPDIR", "TMUX_TMPDIR"].into_iter().for_each(|name| environment.set(name, temporary.to_string_lossy()));
            let profile = Profile::find(&assignment.agent, &self.settings)?;
            let files = self.hub.folders.run(run.id.0).join("agent");
            let listed = profile
                .writable
                .iter()
                .chain(&self.settings.sandbox.writable)
                .filter_map(|path| listed_path(&path.replace("{files}", &files.to_string_lossy()), &environment));
            writable = DEVICES
                .iter()
                .map(PathBuf::from)
                .chain([assignment.workspace.clone(), temporary])
                .chain(listed)
                .collect();
        }
        let (executable, records) = (self.hub.executable.clone(), self.hub.folders.process_records());
        Ok(Launcher {
            executable,
            records,
            folder: assignment.working_path(),
            shell: "/bin/sh".to_owned(),
            environment,
            writable,
            wrapper: Vec::new(),
        })
    }

    /// The project's `shell`, or else the user's. It is read anew, since setting it is how a stopped goal is mended.
    fn shell(&self, run: &Run) -> Result<Option<String>> {
        let own = || Settings::load(&self.hub.folders).map_or_else(|_| self.settings.shell.clone(), |now| now.shell);
        let Some(name) = self.project_settings(run).ok().and_then(|it| it.shell).or_else(own) else { return Ok(None) };
        let program = self.require_environment()?.find_program(&name, &run.assignment.project).ok_or_else(|| {
            let remedy = "Set `shell` to the name of one program, such as \"bash\", then resume the run.";
            Problem::new(format!("the shell `{name}` is not installed"), remedy)
        })?;
        Ok(Some(program.to_string_lossy().into_owned()))
    }

    /// Checks run as the agent does. The project's own commands must also reach the shared download caches.
    pub fn script_launcher(&mut self, run: &Run, lease: Lease) -> Result<Launcher> {
        let mut launcher = self.agent_launcher(run)?;
        launcher.shell = self.shell(run)?.unwrap_or(launcher.shell);
        match lease.script() {
            ScriptKind::Check => {}
            // Python trusts its cache of a file with the same size and second, which the run's own may have.
            ScriptKind::Recount | ScriptKind::Experiment => launcher.environment.set("PYTHONDONTWRITEBYTECODE", "1"),
            ScriptKind::Setup | ScriptKind::Preview | ScriptKind::Teardown => {
                launcher.folder.clone_from(&run.assignment.workspace);
                launcher.environment.set("PWD", launcher.folder.to_string_lossy());
                launcher.environment.set("FOREDECK_CHECKOUT", run.assignment.project.to_string_lossy());
                // Or pnpm would wait to be told that it may replace `node_modules`.
                launcher.environment.set("npm_config_confirm_modules_purge", "false");
                if !launcher.writable.is_empty() {
                    let caches = DOWNLOAD_CACHES.split(' ').filter_map(|path| listed_path(path, &launcher.environment));
                    launcher.writable.extend(caches.collect::<Vec<_>>());
                }
            }
        }
        if run.confinement == Confinement::Contained {
            let (project, goal) = (self.project_settings(run).unwrap_or_default(), &run.assignment.goal);
            let commands = [project.setup, project.teardown, Vec::from_iter(project.preview)].concat();
            let parts = commands.iter().chain(goal.commands()).flat_map(|command| shell::parse(command).parts);
            let programs = parts.filter(Part::acts_outside).filter_map(|part| Some(part.started.first()?.text.clone()));
            let reads_checkout = launcher.environment.get("FOREDECK_CHECKOUT").is_some();
            self.contain(run, &mut launcher, &Occupant::Script { programs: programs.collect(), reads_checkout })?;
        }
        Ok(launcher)
    }
}

fn relocation(Run { assignment, confinement, .. }: &Run) -> Relocation<'_> {
    let trusts_workspace = *confinement == Confinement::Contained || assignment.approve == ApprovalMode::All;
    Relocation { checkout: &assignment.project, workspace: &assignment.workspace, trusts_workspace }
}

/// A listed folder that is missing is created, since it could not be from inside the sandbox.
fn listed_path(listed: &str, environment: &Environment) -> Option<PathBuf> {
    let path = environment.expand_path(listed)?;
    if listed.ends_with('/') {
        let _ = std::fs::create_dir_all(&path);
    }
    Some(path)
}
