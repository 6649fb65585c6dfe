//! Getting a run going: its workspace, its sandbox and its agent.

use std::path::{Path, PathBuf};

use super::Runner;
use super::agent::Link;
use crate::acp::{Agent, Bridge, Profile, Quirk, Setup};
use crate::config::{Settings, claude_code};
use crate::journal::Durability;
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, Launcher, random_id, sandbox};
use crate::run::{Confinement, Event, Step, StepKind, StepStatus};

/// Terminals, null devices and shared memory, which ordinary programs cannot do without.
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

const DOWNLOAD_CACHES: &str = "~/.npm/ ~/.cache/pip/ ~/.cache/uv/ ~/.cache/pypoetry ~/.cache/pnpm ~/.cache/yarn ~/.yarn/berry \
    ~/.local/share/pnpm/store ~/.cargo/registry ~/.cargo/git ~/.cargo/.package-cache ~/go/pkg ~/.cache/go-build";

const PROGRESS_INTERVAL: std::time::Duration = std::time::Duration::from_millis(250);

impl Runner {
    fn client_environment(&self) -> Result<&Environment> {
        self.environment
            .as_ref()
            .ok_or_else(|| Problem::new("no client has given this run an environment", "Resume it."))
    }

    /// For the agent and for the checks alike.
    pub(super) fn launcher(&self) -> Result<Launcher> {
        let assignment = &self.run().assignment;
        let mut environment = self.client_environment()?.for_workspace(&assignment.project, &assignment.workspace);
        let ports = self.run().id.ports();
        environment.set("FOREDECK_RUN", &assignment.name);
        environment.set("FOREDECK_PORT", ports.start().to_string());
        environment.set("FOREDECK_PORT_LAST", ports.end().to_string());
        // It may be relative, and our own agent reads its settings from there.
        if environment.get("FOREDECK_HOME").is_some() {
            environment.set("FOREDECK_HOME", self.hub.folders.config.to_string_lossy());
        }
        let mut writable = Vec::new();
        if matches!(self.run().confinement, Confinement::Writes | Confinement::MostWrites) {
            let temporary = self.hub.folders.run(self.run().id.0).join("tmp");
            std::fs::create_dir_all(&temporary).at("create", &temporary)?;
            // tmux, in which OpenHands runs its commands, has a variable of its own.
            ["TMPDIR", "TMUX_TMPDIR"].into_iter().for_each(|name| environment.set(name, temporary.to_string_lossy()));
            let profile = Profile::find(&assignment.agent, &self.settings)?;
            let files = self.hub.folders.run(self.run().id.0).join("agent");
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
        Ok(Launcher { executable, records, folder: assignment.workspace.clone(), environment, writable })
    }

    /// For the project's own commands, which in a sandbox must still reach the shared download caches.
    pub(super) fn chore_launcher(&self) -> Result<Launcher> {
        let mut launcher = self.launcher()?;
        launcher.environment.set("FOREDECK_CHECKOUT", self.run().assignment.project.to_string_lossy());
        // Or pnpm would wait to be told that it may replace `node_modules`.
        launcher.environment.set("npm_config_confirm_modules_purge", "false");
        if !launcher.writable.is_empty() {
            let caches = DOWNLOAD_CACHES.split(' ').filter_map(|path| listed_path(path, &launcher.environment));
            launcher.writable.extend(caches.collect::<Vec<_>>());
        }
        Ok(launcher)
    }

    pub(super) fn note_files_to_copy(&mut self) {
        let copy = self.project_settings().map(|settings| settings.copy).unwrap_or_default();
        self.workspace.lock().unwrap_or_else(std::sync::PoisonError::into_inner).copy = copy;
    }

    /// Says at the start what a run asked for and will not get.
    async fn note_limits(&mut self) -> Result<()> {
        let empty = self.in_workspace(|workspace| Ok(workspace.empty_submodules())).await?;
        let assignment = self.run().assignment.clone();
        let confinement = if assignment.sandbox { sandbox::probe() } else { Confinement::None };
        let profile = Profile::find(&assignment.agent, &self.settings)?;
        let no_sandbox = "This system has no Landlock, so the run is not sandboxed".to_owned();
        let no_cost =
            format!("{} is not known to report its cost, and without one the budget cannot hold it", profile.title);
        let reports_cost = profile.reports_cost(assignment.model.as_deref(), self.client_environment()?);
        let caveats = [
            (confinement == Confinement::Unavailable).then_some(no_sandbox),
            (assignment.budget.cost.is_some() && !reports_cost).then_some(no_cost),
            (!empty.is_empty()).then(|| format!("Submodules are empty here: {}", crate::text::name_some(&empty, 3))),
        ];
        let caveats: Vec<_> = caveats.into_iter().flatten().collect();
        for caveat in &caveats {
            self.add_step(Step::new(StepKind::Other, StepStatus::Failed, caveat));
        }
        self.recorder.record(Event::Limited { confinement, caveats });
        Ok(())
    }

    pub(super) async fn make_workspace(&mut self) -> Result<()> {
        if self.run().head.is_some() {
            return Ok(());
        }
        self.note_files_to_copy();
        let (assignment, effort) = (self.run().assignment.clone(), self.effort.clone());
        let source = match &assignment.fork {
            Some(fork) => self.hub.run(fork.run).await?.assignment.workspace,
            None => assignment.project,
        };
        let creation = self.hand_to_workspace(move |workspace| match assignment.fork {
            Some(fork) => workspace.create_from(fork.checkpoint, &source),
            None => workspace.create(assignment.from.as_deref(), &effort).map(|head| (head, Vec::new())),
        });
        let mut creation = std::pin::pin!(creation.await);
        let created = loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, &mut creation).await {
                Ok(created) => break created.map_err(|problem| problem.during("the workspace could not be made"))?,
                Err(_) => self.recorder.record(Event::Activity(Some(self.effort.describe()))),
            }
            // A journal that cannot be written is reported once the copying has ended.
            let _ = self.recorder.flush(Durability::Streamed).await;
        };
        self.adopt_workspace(created);
        if !self.run().unsaved.is_empty() {
            self.save().await?;
        }
        self.note_limits().await
    }

    pub(super) async fn launch(&mut self) -> Result<()> {
        self.settings = Settings::load(&self.hub.folders)?;
        let (assignment, conversation) = (self.run().assignment.clone(), self.run().conversation.clone());
        let profile = Profile::find(&assignment.agent, &self.settings)?;
        let program = profile.locate(
            self.client_environment()?,
            &assignment.project,
            &self.hub.executable,
            &self.hub.folders.adapters(),
        )?;
        let mut launcher = self.launcher()?;
        if !self.settle_payer(&profile, &mut launcher.environment)? {
            return Ok(());
        }
        let memory = claude_code::memory_folder(&assignment.project, &launcher.environment);
        let token = format!("{}:{}", self.run().id.0, random_id()?);
        let socket = self.hub.folders.socket()?.to_string_lossy().into_owned();
        let bridge =
            Bridge { program: self.hub.executable.clone(), arguments: vec!["mcp".to_owned(), socket, token.clone()] };
        let chosen = conversation.model.filter(|_| conversation.model_chosen);
        let setup = Setup {
            model: chosen.or(assignment.model).or(profile.model.clone()),
            profile: profile.clone(),
            workspace: assignment.workspace,
            reload: conversation.session.filter(|_| conversation.briefed),
            bridge,
            memory: memory.filter(|_| profile.has(Quirk::ClaudeAccount)),
        };
        let agent = Agent::start(setup, program, launcher, &self.hub.folders.run(self.run().id.0).join("agent"))?;
        self.recorder.record(Event::Activity(Some(format!("Starting {}", profile.title))));
        self.link = Some(Link::new(agent, profile, token));
        Ok(())
    }
}

/// A listed folder that is missing is created, since it could not be from inside the sandbox.
fn listed_path(listed: &str, environment: &Environment) -> Option<PathBuf> {
    let path = match (listed.strip_prefix("~/"), listed.strip_prefix('$')) {
        (Some(below), _) => Path::new(environment.get("HOME")?).join(below),
        (_, Some(variable)) => environment.get(variable)?.into(),
        _ => listed.into(),
    };
    if listed.ends_with('/') {
        let _ = std::fs::create_dir_all(&path);
    }
    Some(path).filter(|path| path.is_absolute())
}
