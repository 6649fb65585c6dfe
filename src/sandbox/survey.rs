//! Works out, from the machine as it is now, what a run's sandbox shows, hides and reaches.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::hosts;
use super::layout::{Layout, Mount};
use crate::config::{AgentNeeds, Folders, SandboxSettings};
use crate::policy::{Address, Machine, Place, Sight, is_secret_file};
use crate::process::Environment;
use crate::run::Run;

/// Each run has its own.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
const LARGEST_SETTINGS: u64 = 256 << 10;
/// What belongs to a `bin` folder beside it.
const BESIDE_BIN: [&str; 7] = ["bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];

/// `places.toml` describes the fields.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Places {
    readable: Vec<String>,
    settings: Vec<String>,
    registry_settings: Vec<String>,
    caches: Vec<String>,
    secrets: Vec<String>,
    registries: Vec<String>,
    moved: BTreeMap<String, String>,
}

static PLACES: LazyLock<Places> = LazyLock::new(|| toml::from_str(include_str!("places.toml")).unwrap_or_default());

/// Where a run lies, and what it needs.
#[derive(Clone)]
pub struct Site {
    pub folders: Folders,
    /// The `foredeck` binary.
    pub executable: PathBuf,
    pub checkout: PathBuf,
    pub workspace: PathBuf,
    pub run_folder: PathBuf,
    private_folder: PathBuf,
    /// The client's, with the agent's own settings over it.
    pub environment: Environment,
    pub settings: SandboxSettings,
    pub agent: AgentNeeds,
    /// The agent's program, and the files that its command names.
    pub programs: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Survey {
    pub(super) layout: Layout,
    pub(super) home: PathBuf,
    checkout: PathBuf,
    /// The tools' settings, of which the run gets copies without their secrets.
    pub(super) settings: Vec<PathBuf>,
    /// The agent's settings, which are copied whole.
    pub(super) copied: Vec<PathBuf>,
    pub(super) logins: Vec<PathBuf>,
    pub(super) secrets: Vec<PathBuf>,
    /// The folders in which the agent keeps its state.
    pub(super) agent_folders: Vec<PathBuf>,
    /// Patterns of the addresses that are reached unasked.
    pub(super) hosts: Vec<String>,
    /// The registries among those that programs reach by name, without a proxy.
    pub(super) direct: Vec<String>,
    /// A company's proxy that one of the tools' settings names.
    pub(super) proxy: Option<String>,
}

/// With links resolved, as far as the path exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned()).components().collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn alternatives(pattern: &str) -> Vec<String> {
    let Some((start, (choices, end))) =
        pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)))
    else {
        return vec![pattern.to_owned()];
    };
    choices.split(',').flat_map(|choice| alternatives(&format!("{start}{choice}{end}"))).collect()
}

/// As in a shell, `*` does not match a name that begins with a dot.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    pattern.iter().fold(vec![PathBuf::new()], |found, name| match name.to_str().and_then(|name| name.split_once('*')) {
        None => found.iter().map(|folder| folder.join(name)).collect(),
        Some((start, end)) => {
            let fits = |name: &str| name.starts_with(start) && name.ends_with(end) && !name.starts_with('.');
            let all = found.iter().flat_map(|folder| entries(folder));
            all.filter(|entry| entry.file_name().to_str().is_some_and(fits)).map(|entry| entry.path()).collect()
        }
    })
}

impl Site {
    /// With no agent's needs.
    pub fn new(
        folders: &Folders,
        executable: &Path,
        run: &Run,
        environment: &Environment,
        settings: &SandboxSettings,
    ) -> Self {
        Self {
            folders: folders.clone(),
            executable: executable.to_owned(),
            checkout: run.assignment.project.clone(),
            workspace: run.assignment.workspace.clone(),
            run_folder: folders.run(run.id.0),
            private_folder: folders.private(run.id.0),
            environment: environment.clone(),
            settings: settings.clone(),
            agent: AgentNeeds::default(),
            programs: Vec::new(),
        }
    }

    /// Holds all that the sandbox keeps for the run, apart from its `/tmp` and its private folders.
    pub(super) fn folder(&self) -> PathBuf {
        self.run_folder.join("sandbox")
    }

    pub(super) fn home(&self) -> PathBuf {
        let home = self.environment.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        real(
            &home.filter(|home| home.is_absolute() && home.parent().is_some()).unwrap_or_else(|| "/nonexistent".into()),
        )
    }

    /// The variables that have moved a folder out of the home folder, with its usual place and its place now.
    pub(super) fn moved(&self) -> impl Iterator<Item = (&'static str, &'static str, PathBuf)> {
        PLACES.moved.iter().filter_map(|(usual, variable)| {
            let folder = self.environment.get(variable).map(Path::new).filter(|folder| folder.is_absolute())?;
            Some((variable.as_str(), usual.as_str(), real(folder)))
        })
    }

    /// The paths that these patterns stand for, whether or not they exist.
    pub(super) fn expand(&self, patterns: &[String]) -> Vec<PathBuf> {
        let (home, moved): (_, Vec<_>) = (self.home(), self.moved().collect());
        let path = |pattern: String| match pattern.strip_prefix("~/").or((pattern == "~").then_some("")) {
            Some(below) => {
                let elsewhere =
                    |(_, usual, now): &(_, _, PathBuf)| Some(now.join(Path::new(below).strip_prefix(usual).ok()?));
                Some(moved.iter().find_map(elsewhere).unwrap_or_else(|| home.join(below)))
            }
            None if pattern.starts_with('$') => self.environment.expand_path(&pattern),
            None => Some(self.checkout.join(pattern)),
        };
        let patterns = patterns.iter().flat_map(|pattern| alternatives(pattern));
        patterns.filter_map(path).flat_map(|pattern| matching(&pattern)).collect()
    }

    fn existing(&self, patterns: &[String]) -> Vec<PathBuf> {
        self.expand(patterns).into_iter().filter(|path| path.exists()).collect()
    }

    fn files(&self, patterns: &[String]) -> Vec<PathBuf> {
        self.expand(patterns).into_iter().filter(|path| path.is_file()).collect()
    }

    fn private(&self, folder: &Path) -> PathBuf {
        stand_in(&self.private_folder, folder)
    }
}

/// The run's own folder that stands in for one of the user's.
pub fn stand_in(private_folder: &Path, folder: &Path) -> PathBuf {
    private_folder.join(folder.strip_prefix("/").unwrap_or(folder))
}

impl Survey {
    /// Reads the machine, and changes nothing.
    pub fn of(site: &Site) -> Self {
        let mut survey = Self {
            home: site.home(),
            checkout: site.checkout.clone(),
            settings: site.files(&PLACES.settings),
            copied: site.files(&site.agent.copied),
            logins: site.expand(&site.agent.logins),
            secrets: site.existing(&PLACES.secrets),
            agent_folders: site.expand(&site.agent.folders),
            ..Self::default()
        };
        survey.replace_the_users_folders(site);
        survey.show_tools(site);
        let opened = survey.open_listed_paths(site);
        survey.hide_secrets(site, &opened);
        // Whatever the user has opened, Foredeck's own state would let a run approve itself.
        for folder in site.folders.roots().chain([&site.folders.config]).map(|folder| real(folder)) {
            if !survey.checkout.starts_with(&folder) && !survey.home.starts_with(&folder) {
                survey.layout.set(folder, Mount::Hidden);
            }
        }
        survey.layout.share(&site.workspace);
        survey.find_hosts(site);
        survey
    }

    /// Gives the paths that the user's settings name.
    fn open_listed_paths(&mut self, site: &Site) -> Vec<PathBuf> {
        let writable = site.expand(&[site.settings.writable.clone(), site.agent.writable.clone()].concat());
        let readable =
            site.existing(&site.settings.readable).into_iter().map(|path| (path.clone(), Mount::ReadOnly(path)));
        let mut opened = Vec::new();
        for (path, mount) in readable.chain(writable.into_iter().map(|path| (path.clone(), Mount::Writable(path)))) {
            for spelling in self.spellings(&path) {
                self.layout.set(&spelling, mount.clone());
                opened.push(spelling);
            }
        }
        opened
    }

    /// Where a mount must stand so that a program finds it under this name, which may lead through links.
    fn spellings(&self, path: &Path) -> BTreeSet<PathBuf> {
        let as_named = self.layout.stand_in(path).and(Some(path.components().collect()));
        as_named
            .filter(|_| path.is_symlink() || path.parent().is_some_and(|it| real(it) != it))
            .into_iter()
            .chain([real(path)])
            .collect()
    }

    fn replace_the_users_folders(&mut self, site: &Site) {
        self.layout.set(real("/tmp".as_ref()), Mount::Writable(site.run_folder.join("tmp")));
        self.layout.set(real("/var/tmp".as_ref()), Mount::Writable(site.private("/var/tmp".as_ref())));
        self.layout.set("/run", Mount::Hidden);
        self.layout.set(&self.home, Mount::Private(site.private(&self.home)));
        for entry in entries(&self.home) {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            match (entry.file_type(), fs::read_link(&path)) {
                _ if name.starts_with('.') || is_secret_file(&name) || self.secrets.contains(&path) => {}
                (_, Ok(target)) => self.layout.set(path, Mount::Link(target)),
                (Ok(kind), _) if kind.is_dir() || kind.is_file() => self.layout.show(&path),
                _ => {}
            }
        }
        for (.., folder) in
            site.moved().filter(|(.., folder)| !self.home.starts_with(folder) && !site.checkout.starts_with(folder))
        {
            self.layout.set(&folder, Mount::Private(site.private(&folder)));
        }
        let caches = site.folders.caches(&site.checkout);
        for name in PLACES.caches.iter().flat_map(|pattern| alternatives(pattern)) {
            let own = caches.join(name.trim_start_matches(['~', '/', '.']).replace('/', "-"));
            let is_wanted = |_: &PathBuf| cfg!(target_os = "macos") || !name.contains("Library");
            let places = site.expand(std::slice::from_ref(&name)).into_iter().filter(is_wanted);
            places
                .filter(|place| !self.home.starts_with(place))
                .for_each(|place| self.layout.set(place, Mount::Writable(own.clone())));
        }
    }

    fn show_tools(&mut self, site: &Site) {
        let own = [site.executable.clone(), site.folders.adapters(), site.folders.config.join("skills")];
        let listed = site.existing(&[PLACES.readable.clone(), site.agent.readable.clone()].concat());
        for path in [self.home.clone(), site.checkout.clone(), site.folders.state.clone()] {
            self.show_temporary_folder_of(&real(&path));
        }
        // As a mount of its own, it stays read-only in a folder that the user has opened.
        if !self.home.starts_with(&site.checkout) {
            self.layout.show(&site.checkout);
        }
        for path in listed.iter().chain(&own).filter(|path| path.exists()) {
            // Foredeck's state is not hidden yet, so a mount that it will need must not be left out as needless.
            self.reveal(path, [&site.folders.config, &site.folders.state].iter().any(|it| path.starts_with(it)));
        }
        let searched: Vec<_> = std::env::split_paths(site.environment.get("PATH").unwrap_or_default()).collect();
        let searched: Vec<_> = searched.into_iter().filter(|folder| folder.is_absolute() && folder.is_dir()).collect();
        let users = searched.iter().filter(|folder| self.layout.above(folder).is_some());
        let links =
            users.flat_map(|folder| entries(folder)).filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
        let programs: Vec<_> =
            links.map(|entry| entry.path()).chain(searched.clone()).chain(site.programs.clone()).collect();
        let needed: BTreeSet<_> =
            programs.iter().flat_map(|path| [path.clone(), real(path)]).flat_map(|it| installation(&it)).collect();
        needed.iter().filter(|path| path.exists()).for_each(|path| self.reveal(path, false));
    }

    /// Shows a path that would be hidden. A folder that is hidden by name stays so.
    fn reveal(&mut self, path: &Path, is_needed: bool) {
        self.show_temporary_folder_of(path);
        let is_replaced = self.layout.above(path).is_some_and(|(top, _)| top == path);
        if is_needed {
            self.layout.show(&real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default()));
        } else if !self.layout.shows(path) && !is_replaced {
            self.layout.show(path);
        }
    }

    /// A project or a program that lies in `/tmp` comes with what is around it there.
    fn show_temporary_folder_of(&mut self, path: &Path) {
        let is_temporary = |folder: &Path| TEMPORARY.iter().any(|name| real(name.as_ref()) == folder);
        let top = path.ancestors().find(|folder| folder.parent().is_some_and(is_temporary));
        if let Some(top) = top.filter(|top| self.layout.above(top).is_some_and(|(mount, _)| mount != *top)) {
            self.layout.show(top);
        }
    }

    fn hide_secrets(&mut self, site: &Site, opened: &[PathBuf]) {
        let is_needed = |path: &PathBuf| [&self.home, &site.checkout].iter().any(|needed| needed.starts_with(path));
        let secrets: Vec<_> = self.secrets.iter().map(|path| real(path)).filter(|path| !is_needed(path)).collect();
        for path in secrets.into_iter().chain(listening_sockets()) {
            if self.layout.shows(&path) && !path.starts_with(&site.workspace) && !opened.contains(&path) {
                self.layout.set(path, Mount::Hidden);
            }
        }
    }

    /// The checkout's own secrets, which only the project's set-up may read.
    pub(super) fn secrets_of_checkout(&self, workspace: &Path) -> Vec<PathBuf> {
        let is_left_behind = |entry: &fs::DirEntry| {
            is_secret_file(&entry.file_name().to_string_lossy()) && !workspace.join(entry.file_name()).exists()
        };
        let settings = self.checkout.join(".git/config");
        let has_token =
            fs::read_to_string(&settings).is_ok_and(|text| hosts::without_secrets(&text).trim() != text.trim());
        let files = entries(&self.checkout).filter(is_left_behind).map(|entry| real(&entry.path()));
        files.chain(has_token.then_some(settings)).filter(|path| self.layout.shows(path)).collect()
    }

    /// The machine's sockets that need a mount to hide them. A read-only folder does not keep a program from connecting.
    pub(super) fn exposed_sockets(&self, workspace: &Path) -> Vec<PathBuf> {
        let is_exposed = |path: &PathBuf| {
            let is_seen = match self.layout.above(path) {
                Some((top, mount)) if top == path => *mount == Mount::Hidden,
                _ => self.layout.shows(path),
            };
            is_seen && !path.starts_with(workspace)
        };
        listening_sockets().into_iter().filter(is_exposed).collect()
    }

    fn find_hosts(&mut self, site: &Site) {
        let read = |path: &PathBuf| crate::file::read_text(path);
        let tools: Vec<_> = self.settings.iter().filter_map(read).collect();
        let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|found| found.len() < LARGEST_SETTINGS);
        let is_prose = |path: &&PathBuf| path.extension().is_some_and(|extension| extension == "md");
        let agents = self.copied.iter().filter(|path| is_small(path) && !is_prose(path)).cloned();
        let others: Vec<_> = site.files(&PLACES.registry_settings).into_iter().chain(agents).collect();
        let variables = site.environment.0.iter().map(|(name, value)| format!("{name}={value}"));
        let texts: Vec<_> = tools.iter().cloned().chain(others.iter().filter_map(read)).chain(variables).collect();
        let local = site.settings.ports.iter().map(|&port| Address::local(port).to_string());
        let listed = [&PLACES.registries, &site.agent.hosts, &site.settings.hosts].into_iter().flatten().cloned();
        let services: Vec<_> = texts.iter().flat_map(|text| hosts::services(text)).collect();
        if cfg!(target_os = "linux") {
            let fixed = fs::read_to_string("/etc/hosts").unwrap_or_default();
            self.direct = hosts::direct(PLACES.registries.iter().chain(&services), &fixed);
        }
        self.hosts = listed.chain(local).chain(services).collect();
        self.proxy = tools.iter().find_map(|text| hosts::proxy(text));
    }
}

/// What must be seen for a program to run that lies here.
fn installation(path: &Path) -> Vec<PathBuf> {
    let packages = path.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let bin = path.ancestors().take(2).find(|folder| folder.ends_with("bin"));
    match (packages, bin.and_then(Path::parent)) {
        (Some(packages), _) => vec![packages.to_owned()],
        (_, Some(prefix)) if prefix.join("conda-meta").is_dir() => vec![prefix.to_owned()],
        // `~/.local/share` is where programs keep their logins.
        (_, Some(prefix)) => {
            BESIDE_BIN.iter().map(|name| prefix.join(name)).filter(|it| !it.ends_with(".local/share")).collect()
        }
        _ => vec![path.to_owned()],
    }
}

/// Only Linux lists them. Seatbelt refuses every socket that it is not told of.
fn listening_sockets() -> BTreeSet<PathBuf> {
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let paths: BTreeSet<_> = table.lines().filter_map(|row| Some(Path::new(&row[row.find(" /")? + 1..]))).collect();
    paths.into_iter().filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket())).map(real).collect()
}

impl Machine for Survey {
    fn place(&self, path: &str) -> Place {
        let named = path.strip_prefix('~').map_or(path.into(), |below| self.home.join(below.trim_start_matches('/')));
        // A link in a hidden place is hidden, wherever it leads.
        let path =
            if self.layout.shows(&named) || path.contains("..") { real(&named) } else { named.components().collect() };
        let is_copied = self.settings.contains(&path) || self.copied.contains(&path);
        let sight = if is_copied { Sight::Readable } else { self.layout.sight(&path) };
        let folder = if path.is_dir() { Some(path.as_path()) } else { path.parent() };
        let is_narrow = |folder: &&Path| {
            let is_settings =
                folder.strip_prefix(&self.home).is_ok_and(|below| below.to_string_lossy().starts_with('.'));
            let holds_much = self.home.starts_with(folder) || self.checkout.starts_with(folder);
            sight != Sight::Hidden && !is_settings && !holds_much && !folder.starts_with(&self.checkout)
        };
        let folder = folder.filter(is_narrow).map(|folder| folder.to_string_lossy().into_owned());
        Place { path: path.to_string_lossy().into_owned(), sight, folder }
    }

    fn reaches(&self, address: &Address) -> bool {
        self.hosts.iter().any(|pattern| address.matches(pattern))
    }
}

/// Most actions name nothing outside the workspace, and then the machine need not be read.
impl<F: FnOnce() -> Survey> Machine for LazyCell<Survey, F> {
    fn place(&self, path: &str) -> Place {
        LazyCell::force(self).place(path)
    }

    fn reaches(&self, address: &Address) -> bool {
        LazyCell::force(self).reaches(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_loads_and_its_patterns_expand() {
        assert!(PLACES.registries.contains(&"pypi.org".to_owned()));
        assert_eq!(alternatives("~/.{a,b}/{c,d/e}"), ["~/.a/c", "~/.a/d/e", "~/.b/c", "~/.b/d/e"]);
    }

    #[test]
    fn a_program_comes_with_its_installation_and_not_with_the_login_beside_it() {
        let shown =
            |path: &str, other: &str| installation(path.as_ref()).iter().any(|it| Path::new(other).starts_with(it));
        assert!(shown("/h/.x/node_modules/.bin/a", "/h/.x/node_modules/b/index.js"));
        assert!(shown("/h/.node/bin/node", "/h/.node/lib/x"));
        assert!(!shown("/h/.fly/bin", "/h/.fly/config.yml") && !shown("/h/.local/bin", "/h/.local/share/keyrings"));
    }
}
