//! One run's sandbox, from the supervisor's side. The agent and each script enter it as processes of their own, and
//! share its network and its private folders.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::Mode;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::crossing::{Crossing, Origin};
use super::layout::{Layout, Mount};
use super::network::{Network, Reach, Upstream};
use super::obstacles::{self, Obstacle};
use super::opening::{self, Opened};
use super::outside::server::Outside;
use super::outside::{self, Shims};
use super::plan::{Change, PATH_VARIABLE, Plan, wrapper};
use super::private::{Login, PrivateFile};
use super::repository::{Repository, UNSIGNED};
use super::survey::{Site, Survey, real};
use super::{hosts, variables};
use crate::config::TomlFile;
use crate::policy::{Grant, Rules};
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, Launcher};
use crate::run::RunId;

const LOGIN_INTERVAL: Duration = Duration::from_secs(1);
/// The plan that Foredeck's own git runs by, in the sandbox's folder.
const GIT_PLAN: &str = "git.json";

/// Who enters the sandbox.
pub enum Occupant<'a> {
    /// With the conversation that it is to pick up.
    Agent(Option<&'a str>),
    /// With the programs of its commands that are known to act outside.
    Script { programs: BTreeSet<String>, reads_checkout: bool },
}

pub struct Sandbox {
    run: RunId,
    site: Site,
    survey: Survey,
    repositories: Vec<Repository>,
    network: Network,
    shims: Shims,
    outside: watch::Sender<Option<Outside>>,
    logins: watch::Sender<Vec<Login>>,
    crossings: mpsc::UnboundedReceiver<Crossing>,
    /// The machine's sockets that were hidden after the agent had started, with their inodes.
    late_sockets: BTreeSet<(PathBuf, u64)>,
    known: BTreeSet<Obstacle>,
    _services: JoinSet<()>,
}

/// The words that run a program in a run's sandbox, with no network. Nothing if no program has been contained there.
pub fn git_wrapper(executable: &Path, run_folder: &Path) -> Option<Vec<OsString>> {
    let plan = Some(run_folder.join("sandbox").join(GIT_PLAN)).filter(|plan| plan.exists())?;
    Some(wrapper(executable, &plan))
}

impl Sandbox {
    /// `nested` are the workspace's repositories besides its own.
    pub fn open(run: RunId, site: Site, nested: &[PathBuf]) -> Result<Self> {
        let ((sender, crossings), folder) = (mpsc::unbounded_channel(), site.folder());
        let network = Network::start(&site.executable, sender.clone()).map_err(|error| {
            Problem::new(
                format!("the sandbox could not be set up: {error}"),
                "Run `foredeck doctor`, then resume the run.",
            )
        })?;
        // A repository that the agent made has no settings worth trusting.
        let known = nested.iter().filter(|path| site.checkout.join(path).join(".git").exists());
        let tops = known.map(|path| site.workspace.join(path)).chain([site.workspace.clone()]);
        let tops = tops.filter(|top| real(&top.join(".git")) == top.join(".git") && top.join(".git/config").is_file());
        let repositories = tops.map(|top| Repository::guard(&top, &folder)).collect::<Result<_>>()?;

        let socket = site.folders.named_socket(&format!("run-{}", run.0))?;
        let _ = fs::remove_file(&socket);
        let listener = tokio::net::UnixListener::bind(&socket).at("listen on", &socket)?;
        let ((outside, current), (logins, watched)) = (watch::channel(None), watch::channel(Vec::<Login>::new()));
        let mut services = JoinSet::new();
        services.spawn(outside::server::serve(listener, current, sender));
        services.spawn(async move {
            loop {
                tokio::time::sleep(LOGIN_INTERVAL).await;
                watched.borrow().iter().for_each(|login| drop(login.synchronise()));
            }
        });
        let shims = Shims { executable: site.executable.clone(), socket, folder: folder.join("shims") };
        let (survey, late_sockets, known) = Default::default();
        Ok(Self {
            run,
            site,
            survey,
            repositories,
            network,
            shims,
            outside,
            logins,
            crossings,
            late_sockets,
            known,
            _services: services,
        })
    }

    /// Makes `launcher` start its programs in the sandbox, as the settings and the machine are now.
    /// `users` is the environment for commands that are approved to run outside.
    pub fn admit(
        &mut self,
        site: Site,
        occupant: &Occupant<'_>,
        launcher: &mut Launcher,
        users: Environment,
        rules: &Rules,
    ) -> Result<()> {
        self.site = site;
        self.survey = self.lay_out()?;
        self.furnish(occupant)?;
        self.new_private_files();
        let (site, survey) = (&self.site, &self.survey);
        self.network.set_reach(Reach {
            allowed: survey.hosts.clone(),
            refused: site.agent.refused_hosts.clone(),
            denied: rules.deny.iter().filter_map(|rule| rule.strip_prefix("web:")).map(str::to_owned).collect(),
            upstream: Arc::new(Upstream::of(&site.environment, survey.proxy.as_deref())),
        });
        self.network.refresh_ports();
        let (layout, repositories) = (survey.layout.clone(), self.repositories.clone());
        self.outside.send_replace(Some(Outside {
            launcher: Launcher { environment: users, ..launcher.clone() },
            layout,
            repositories,
        }));

        let (name, programs, kept) = match occupant {
            Occupant::Agent(_) => ("agent", &BTreeSet::new(), &site.agent.variables[..]),
            Occupant::Script { programs, reads_checkout: true } => ("setup", programs, &[][..]),
            Occupant::Script { programs, .. } => ("check", programs, &[][..]),
        };
        self.shims.offer(&self.shims.folder.join(name), programs)?;
        let mut plan =
            self.plan(name, if matches!(occupant, Occupant::Agent(_)) { Origin::Agent } else { Origin::Script });
        Plan { layout: plan.layout.clone(), ..Plan::default() }.save(&site.folder().join(GIT_PLAN))?;
        if !matches!(occupant, Occupant::Script { reads_checkout: true, .. }) {
            survey
                .secrets_of_checkout(&site.workspace)
                .into_iter()
                .for_each(|path| plan.layout.set(path, Mount::Hidden));
        }
        let path = site.folder().join(name).with_extension("json");
        plan.save(&path)?;
        launcher.environment =
            variables::without_secrets(&launcher.environment, &[kept, &site.settings.variables].concat());
        launcher.wrapper = wrapper(&site.executable, &path);
        self.late_sockets.retain(|_| !matches!(occupant, Occupant::Agent(_)));
        Ok(())
    }

    /// The survey, with the mounts that are this sandbox's own.
    fn lay_out(&self) -> Result<Survey> {
        let (site, folder) = (&self.site, self.site.folder());
        // A listed folder that is missing could not be made from inside.
        let listed: Vec<_> =
            site.settings.writable.iter().chain(&site.agent.writable).filter(|it| it.ends_with('/')).cloned().collect();
        site.expand(&listed).iter().for_each(|folder| drop(fs::create_dir_all(folder)));
        let mut survey = Survey::of(site);
        let layout = &mut survey.layout;
        self.repositories.iter().try_for_each(|repository| repository.add_mounts(layout))?;
        layout.show(&self.shims.folder);
        // Codex's sandbox looks for each path by which `/tmp` could be reached, and fails if one is missing.
        fs::create_dir_all(site.run_folder.join("tmp")).at("write in", &site.run_folder)?;
        layout.share(&site.run_folder.join("tmp"));
        [&self.shims.socket, &site.folders.tool_socket()?, &site.folders.interface_socket(self.run.0)?]
            .iter()
            .for_each(|socket| layout.share(socket));
        if site.agent.reads_settings
            && let Some(file) = TomlFile::read(&site.folders.settings())?
        {
            let (mut settings, copy): (toml::Table, _) = (file.parse()?, folder.join("config.toml"));
            // These may hold the keys of other agents and machines.
            settings.retain(|key, _| !["agents", "hosts", "notify_command"].contains(&key));
            crate::file::replace(&copy, settings.to_string().as_bytes())?;
            layout.set(real(&site.folders.config).join("config.toml"), Mount::ReadOnly(copy));
        }
        #[cfg(target_os = "linux")]
        {
            let resolver = folder.join("resolv.conf");
            crate::file::replace(&resolver, format!("nameserver {}\n", super::network::NAMED_ADDRESSES).as_bytes())?;
            layout.set("/etc/resolv.conf", Mount::ReadOnly(resolver));
        }
        for own in layout.mounts().filter_map(|(path, _)| layout.stand_in(path)).chain([folder]) {
            fs::create_dir_all(&own).at("create", &own)?;
        }
        Ok(survey)
    }

    /// Puts the copies in the private folders. What a contained program has put in their way is left as it is.
    fn furnish(&self, occupant: &Occupant<'_>) -> Result<()> {
        let Survey { layout, home, .. } = &self.survey;
        let write = |path: &Path, text: &str| {
            PrivateFile::at(layout, path).map(|it| it.write(text.as_bytes(), Mode::RUSR | Mode::WUSR))
        };
        for path in &self.survey.settings {
            let text = crate::file::read_text(path).unwrap_or_default();
            let is_gits = path.ends_with(".gitconfig") || path.ends_with("git/config");
            write(path, &(hosts::without_secrets(&text) + if is_gits { UNSIGNED } else { "" }));
        }
        for name in [".profile", ".zprofile"] {
            write(&home.join(name), &format!("export PATH=\"${PATH_VARIABLE}:$PATH\"\n"));
        }
        let Occupant::Agent(conversation) = occupant else { return Ok(()) };
        let private = |path: &PathBuf| Some((path.clone(), PrivateFile::at(layout, path)?));
        let logins: Vec<_> =
            self.survey.logins.iter().filter_map(private).map(|(users, own)| Login { users, own }).collect();
        logins.iter().try_for_each(|login| login.synchronise().at("copy", &login.users))?;
        self.logins.send_replace(logins);
        for (path, own) in self.survey.copied.iter().filter_map(private) {
            own.copy_from(&path).at("copy", &path)?;
        }
        // The run may have begun outside the sandbox.
        let id = conversation.filter(|id| id.chars().all(|next| next.is_ascii_alphanumeric() || next == '-'));
        let patterns: Vec<_> = id
            .iter()
            .flat_map(|id| self.site.agent.conversation.iter().map(move |it| it.replace("{id}", id)))
            .collect();
        for (path, own) in self.site.expand(&patterns).iter().filter(|path| path.is_file()).filter_map(private) {
            own.read().map(drop).or_else(|_| own.copy_from(&path)).at("copy", &path)?;
        }
        Ok(())
    }

    fn plan(&self, occupant: &str, origin: Origin) -> Plan {
        let layout = self.survey.layout.clone();
        let mut variables = variables::pointing_inside(self.network.proxy_port(origin), &self.survey.direct, "/tmp");
        if !cfg!(target_os = "linux") {
            let moved = self.site.moved().map(|(variable, _, folder)| (variable, folder));
            let temporary = ["TMPDIR", "CLAUDE_CODE_TMPDIR"].map(|variable| (variable, real("/tmp".as_ref())));
            for (variable, folder) in moved.chain([("HOME", self.survey.home.clone())]).chain(temporary) {
                variables.extend(
                    layout.stand_in(&folder).map(|own| (variable.to_owned(), own.to_string_lossy().into_owned())),
                );
            }
            variables.insert("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned());
        }
        let ports =
            self.run.ports().chain([self.network.proxy_port(origin)]).chain(self.site.settings.ports.clone()).collect();
        Plan {
            layout,
            network: self.network.connectivity(),
            ports,
            variables,
            shims: Some(self.shims.folder.join(occupant)),
        }
    }

    /// Whether the agent makes such a connection by itself when it starts, and works without it.
    pub fn is_optional(&self, crossing: &Crossing) -> bool {
        let Crossing::Connection(connection) = crossing else { return false };
        self.site.agent.optional_hosts.iter().any(|pattern| connection.address.matches(pattern))
    }

    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    /// Where a path that a contained program names really lies.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        self.survey.layout.stand_in(path).unwrap_or_else(|| path.to_owned())
    }

    /// Safe to cancel.
    pub async fn next_crossing(&mut self) -> Option<Crossing> {
        self.crossings.recv().await
    }

    pub fn set_busy(&self, is_busy: bool) {
        self.network.set_busy(is_busy);
    }

    pub fn refresh_ports(&self) {
        self.network.refresh_ports();
    }

    /// Before a step of the agent under `keeper`: hides the sockets that have appeared on the machine since the last.
    pub fn hide_new_sockets(&mut self, keeper: u32) -> Result<()> {
        let with_inode = |path: PathBuf| Some((path.clone(), path.metadata().ok()?.ino()));
        // A server that starts again makes a new file, and the mount on the old one goes with that.
        let sockets = self.survey.exposed_sockets(&self.site.workspace).into_iter().filter_map(with_inode);
        let new: Vec<_> = sockets.filter(|socket| !self.late_sockets.contains(socket)).collect();
        if !new.is_empty() {
            let mut change = Change::default();
            new.iter().for_each(|(path, _)| change.add.set(path, Mount::Hidden));
            opening::apply(&self.site.executable, keeper, &change)?;
            self.late_sockets.extend(new);
        }
        Ok(())
    }

    /// The programs that the agent can ask to run outside, by calling them as usual.
    pub fn offer_programs(&self, programs: &BTreeSet<String>) -> Result<()> {
        self.shims.offer(&self.shims.folder.join("agent"), programs)
    }

    /// Opens what `grant` needs of the files, for the agent under `keeper`.
    pub fn open_paths(&self, keeper: u32, grant: &Grant) -> Result<Option<Opened>> {
        let mut covers = Layout::default();
        // A program that is named by its path is not looked for on PATH, so its shim must take its place.
        for name in grant.commands.iter().map(|command| &command.words[0]).filter(|name| name.contains('/')) {
            let (path, hash) = (self.site.workspace.join(name), blake3::hash(name.as_bytes()).to_hex());
            let (shim, mut original) = (self.shims.folder.join(&hash[..12]), real(&path));
            if !path.is_symlink() && path.is_file() {
                original = shim.with_extension("real");
                crate::file::replace(&original, b"")?;
                covers.set(&original, Mount::ReadOnly(path.clone()));
            }
            self.shims.write(&shim, name, Some(&original))?;
            if path.is_file() {
                covers.set(
                    real(path.parent().unwrap_or(&path)).join(path.file_name().unwrap_or_default()),
                    Mount::ReadOnly(shim),
                );
            }
        }
        let is_needed = !grant.openings.is_empty() || covers.mounts().next().is_some();
        is_needed.then(|| Opened::new(&self.site.executable, keeper, &self.survey, &grant.openings, covers)).transpose()
    }

    /// What a program's `output` shows the sandbox to have stopped. Each obstacle is given once.
    pub fn obstacles_in(&mut self, output: &str, has_failed: bool) -> Vec<Obstacle> {
        let mut found = obstacles::in_output(&self.survey, output);
        // Without a path to check, the words may only have been quoted.
        found.retain(|it| {
            (has_failed || !matches!(it, Obstacle::Write(None) | Obstacle::NoRoute)) && self.known.insert(it.clone())
        });
        found
    }

    /// How to open what stopped a program, given its last words.
    pub fn remedy_for(&self, output: &str) -> Option<String> {
        let obstacle = obstacles::in_output(&self.survey, output).pop()?;
        let setting = match obstacle {
            Obstacle::Write(_) | Obstacle::KeptPrivate(_) => "writable",
            Obstacle::Hidden(_) => "readable",
            Obstacle::NoRoute => return Some(format!("{obstacle}. Have the agent follow HTTPS_PROXY, then resume.")),
        };
        Some(format!(
            "{obstacle}. If the agent needs that, list it in `{setting}` under [sandbox] in config.toml, then resume."
        ))
    }

    /// As `obstacles_in`, for what programs have written in the private home folder.
    pub fn new_private_files(&mut self) -> Vec<Obstacle> {
        obstacles::in_private_home(&self.survey).into_iter().filter(|it| self.known.insert(it.clone())).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.logins.borrow().iter().for_each(|login| drop(login.synchronise()));
        let _ = fs::remove_file(&self.shims.socket);
    }
}
