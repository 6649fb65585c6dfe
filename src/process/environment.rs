//! A client's environment variables. They hold keys, so they are never written to disk.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Variables that would point git at another repository than the one it is run in.
const GIT_LOCATIONS: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
pub const WITHHELD: &[&str] = &["GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "OLDPWD"];

/// Whether a variable's name is in the list, where one that ends in `*` stands for all that begin so.
pub fn is_listed<'a>(name: &str, list: impl IntoIterator<Item = &'a str>) -> bool {
    list.into_iter().any(|pattern| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start)))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment(pub BTreeMap<String, String>);

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

impl Environment {
    pub fn current() -> Self {
        let pairs = std::env::vars_os();
        Self(pairs.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))).collect())
    }

    /// With the terminal on which the supervisor's git may ask for a signing passphrase.
    pub fn of_client() -> Self {
        let mut environment = Self::current();
        let terminal = rustix::termios::ttyname(std::io::stdin(), Vec::new()).ok();
        environment.0.extend(terminal.and_then(|name| Some(("GPG_TTY".to_owned(), name.into_string().ok()?))));
        environment
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn without_git_locations(&self) -> Self {
        let mut result = self.clone();
        result.0.retain(|name, _| !GIT_LOCATIONS.contains(&name.as_str()));
        result
    }

    /// An absolute path from one that may start with `~/` or `$NAME`. Nothing if that variable is not set.
    pub fn expand_path(&self, listed: &str) -> Option<PathBuf> {
        let path = match (listed.strip_prefix("~/"), listed.strip_prefix('$')) {
            (Some(below), _) => Path::new(self.get("HOME")?).join(below),
            (_, Some(rest)) => match rest.split_once('/') {
                Some((variable, below)) => Path::new(self.get(variable)?).join(below),
                None => self.get(rest)?.into(),
            },
            _ => listed.into(),
        };
        Some(path).filter(|path| path.is_absolute())
    }

    /// Where a shell in `folder` would find this program.
    pub fn find_program(&self, program: &str, folder: &Path) -> Option<PathBuf> {
        let runs = |path: &PathBuf| {
            path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
        };
        if let Some(below_home) = program.strip_prefix("~/") {
            return Some(Path::new(self.get("HOME")?).join(below_home)).filter(runs);
        }
        if program.contains('/') {
            return Some(folder.join(program)).filter(runs);
        }
        let search = self.get("PATH").unwrap_or("/usr/bin:/bin");
        std::env::split_paths(search).map(|entry| folder.join(entry).join(program)).find(runs)
    }
}
