//! The folders that Foredeck owns.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use directories::ProjectDirs;

use crate::problem::{FileContext, Problem, Result};

const SALVAGE: &str = "salvage";

/// Unix socket addresses hold 104 bytes on macOS and 108 on Linux.
const LONGEST_SOCKET_PATH: usize = 100;
const SUPERVISOR: &str = "supervisor";

#[derive(Clone, Debug)]
pub struct Folders {
    /// Holds `config.toml`, `themes/` and `keymaps/`.
    pub config: PathBuf,
    pub state: PathBuf,
    /// Set if the path of `state` has a space, as on macOS, which breaks make and node-gyp. New folders in which
    /// programs run are made here instead.
    pub work: Option<PathBuf>,
}

impl Folders {
    pub fn locate() -> Result<Self> {
        if let Some(home) = std::env::var_os("FOREDECK_HOME").filter(|home| !home.is_empty()) {
            let home = std::path::absolute(&home).at("find", Path::new(&home))?;
            return Ok(Self { state: home.join("state"), config: home, work: None });
        }
        let folders = ProjectDirs::from("", "", "foredeck")
            .ok_or_else(|| Problem::new("there is no home folder", "Set HOME or FOREDECK_HOME."))?;
        let (state, has_space) =
            (folders.data_local_dir().join("state"), |path: &Path| path.to_string_lossy().contains(' '));
        let work = std::env::home_dir()
            .map(|home| home.join(".foredeck/work"))
            .filter(|it| has_space(&state) && !has_space(it));
        Ok(Self { config: folders.config_dir().to_owned(), state, work })
    }

    /// Creates the state folder, and resolves links in its path: agents report real paths.
    pub fn create(self) -> Result<Self> {
        private_folder(&self.state)?;
        let work = self.work.as_deref().map(|work| {
            private_folder(work)?;
            // For those who keep their home folder in git.
            let rule = work.join(".gitignore");
            if !rule.exists() {
                fs::write(&rule, "*\n").at("write", &rule)?;
            }
            work.canonicalize().at("find", work)
        });
        Ok(Self { state: self.state.canonicalize().at("find", &self.state)?, work: work.transpose()?, ..self })
    }

    /// The folders that hold state.
    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.state).chain(&self.work)
    }

    /// One that exists in `state` stays there.
    fn for_programs(&self, kind: &str, name: &str) -> PathBuf {
        let usual = self.state.join(kind).join(name);
        self.work.as_ref().filter(|_| !usual.exists()).map_or(usual, |work| work.join(kind).join(name))
    }

    pub fn settings(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// Trust, and the rules that "always" added.
    pub fn project_decisions(&self, project: &Path) -> PathBuf {
        self.project(project).with_added_extension("toml")
    }

    /// The user's own files about a project: approved workflows in `skills`, and `drafts` of others.
    pub fn project(&self, project: &Path) -> PathBuf {
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        self.config.join("projects").join(format!("{name:.40}-{}", short_hash(project)))
    }

    /// Copies of the projects of other machines, whose runs this one hosts.
    pub fn guests(&self) -> PathBuf {
        self.state.join("guests")
    }

    /// Tells this state from one at the same path on another machine.
    pub fn identity(&self) -> Result<String> {
        let path = self.state.join("identity");
        if let Some(identity) = fs::read_to_string(&path).ok().filter(|identity| !identity.is_empty()) {
            return Ok(identity);
        }
        let identity = crate::process::random_id()?.to_string();
        fs::write(&path, &identity)
            .and_then(|()| fs::File::open(&path)?.sync_all())
            .at("write", &path)
            .map(|()| identity)
    }

    /// Agents that Foredeck has installed, one folder each.
    pub fn adapters(&self) -> PathBuf {
        self.state.join("adapters")
    }

    pub fn journal(&self) -> PathBuf {
        self.state.join("journal.sqlite")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("supervisor.log")
    }

    pub fn lock(&self) -> PathBuf {
        self.state.join("supervisor.lock")
    }

    pub fn process_records(&self) -> PathBuf {
        self.state.join("processes")
    }

    pub fn replies(&self) -> PathBuf {
        self.state.join("replies")
    }

    pub fn runs(&self) -> impl Iterator<Item = PathBuf> {
        self.roots().map(|root| root.join("runs"))
    }

    /// Holds a run's workspace and what else belongs to it alone.
    pub fn run(&self, id: u64) -> PathBuf {
        self.for_programs("runs", &self.folder_number(id).to_string())
    }

    /// A run that took a spare workspace has this link, whose target is the number in the name of the spare's folders.
    pub fn run_link(&self, id: u64) -> PathBuf {
        self.state.join("runs").join(id.to_string())
    }

    fn folder_number(&self, run: u64) -> u64 {
        linked_number(&self.run_link(run)).unwrap_or(run)
    }

    /// Holds such a link for each project that has a spare workspace.
    pub fn spares(&self) -> PathBuf {
        self.state.join("spares")
    }

    pub fn spare_link(&self, project: &Path) -> PathBuf {
        self.spares().join(short_hash(project))
    }

    /// Holds the checkpoints of all of a project's runs.
    pub fn store(&self, project: &Path) -> PathBuf {
        self.state.join("stores").join(short_hash(project))
    }

    /// The folders that stand in for the user's in a run's sandbox. They hold the agent's conversation and may hold
    /// work, so they outlast the workspace.
    pub fn private(&self, run: u64) -> PathBuf {
        self.for_programs("private", &self.folder_number(run).to_string())
    }

    /// Holds what was kept of deleted workspaces. It is beside `run`, so that files can be linked there.
    pub fn salvage(&self, run: u64) -> PathBuf {
        self.run(run).ancestors().nth(2).unwrap_or(&self.state).join(SALVAGE)
    }

    pub fn all_salvage(&self) -> impl Iterator<Item = PathBuf> {
        self.roots().map(|root| root.join(SALVAGE))
    }

    /// The downloads that a project's contained runs share.
    pub fn caches(&self, project: &Path) -> PathBuf {
        self.for_programs("caches", &short_hash(project))
    }

    pub fn socket(&self) -> Result<PathBuf> {
        self.named_socket(SUPERVISOR)
    }

    /// It serves only the agents' tools, so a sandbox can show it.
    pub fn tool_socket(&self) -> Result<PathBuf> {
        self.named_socket("tools")
    }

    /// Where a run's agent reaches the supervisor from its own interface.
    pub fn interface_socket(&self, run: u64) -> Result<PathBuf> {
        self.named_socket(&format!("attached-{run}"))
    }

    /// In the state folder if that path is short enough, else in a private folder under `/tmp`.
    pub fn named_socket(&self, name: &str) -> Result<PathBuf> {
        let socket = self.state.join(format!("{name}.sock"));
        if socket.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return Ok(socket);
        }
        let folder = PathBuf::from(format!("/tmp/foredeck-{}", rustix::process::geteuid().as_raw()));
        private_folder(&folder)?;
        if folder.is_symlink() {
            return Err(not_ours(&folder));
        }
        let suffix = if name == SUPERVISOR { String::new() } else { format!("-{name}") };
        Ok(folder.join(format!("{}{suffix}.sock", short_hash(&self.state))))
    }
}

pub fn linked_number(link: &Path) -> Option<u64> {
    fs::read_link(link).ok()?.to_str()?.parse().ok()
}

fn short_hash(path: &Path) -> String {
    blake3::hash(path.as_os_str().as_bytes()).to_hex()[..16].to_owned()
}

fn private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)?;
    let metadata = path.metadata().at("read", path)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(not_ours(path));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).at("protect", path)?;
    }
    Ok(())
}

fn not_ours(path: &Path) -> Problem {
    Problem::new(
        format!("{} is not a folder of your own", path.display()),
        "Remove it, or set FOREDECK_HOME to a short path that you own.",
    )
}
