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
/// Set to an absolute path, these would have workspaces build into one place, and test each other's code.
const SHARED_OUTPUT: &[&str] = &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "UV_PROJECT_ENVIRONMENT"];
pub const WITHHELD: &[&str] = &["GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "OLDPWD"];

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

    /// What an agent or a check gets: no GitHub token, and nothing that leads back to the checkout.
    /// An active virtualenv goes wherever it is, since an editable install in it runs the checkout's code.
    pub fn for_workspace(&self, checkout: &Path, workspace: &Path) -> Self {
        let virtualenv = self.get("VIRTUAL_ENV").map(Path::new);
        let leads_back = |entry: &str| {
            let path = Path::new(entry);
            path.is_absolute()
                && (path.starts_with(checkout)
                    || virtualenv.is_some_and(|folder| path.starts_with(folder))
                    || path.canonicalize().is_ok_and(|real| real.starts_with(checkout)))
        };
        let mut result = self.without_git_locations();
        result.0.retain(|name, value| {
            if !matches!(name.as_str(), "HOME" | "FOREDECK_HOME") && value.split(':').any(leads_back) {
                *value = value.split(':').filter(|entry| !leads_back(entry)).collect::<Vec<_>>().join(":");
                return !value.is_empty();
            }
            !(WITHHELD.contains(&name.as_str()) || (SHARED_OUTPUT.contains(&name.as_str()) && value.starts_with('/')))
        });
        let own = workspace.join(".venv");
        if own.join("pyvenv.cfg").is_file() {
            result.set("PATH", format!("{}/bin:{}", own.display(), result.get("PATH").unwrap_or("/usr/bin:/bin")));
            result.set("VIRTUAL_ENV", own.to_string_lossy());
        }
        result.set("PWD", workspace.to_string_lossy());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_gets_keys_but_nothing_that_leads_to_the_checkout() {
        let given = [
            ("ANTHROPIC_API_KEY", "key"),
            ("GH_TOKEN", "token"),
            ("GIT_DIR", "/elsewhere/.git"),
            ("GIT_AUTHOR_NAME", "A"),
            ("VIRTUAL_ENV", "/envs/shop"),
            ("PATH", "/envs/shop/bin:/code/shop/node_modules/.bin:/code/shop-two/bin:/usr/bin"),
            ("PYTHONPATH", "/code/shop/src"),
        ];
        let environment = Environment(given.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        let result = environment.for_workspace(Path::new("/code/shop"), Path::new("/state/1"));
        let pairs: Vec<_> = result.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            pairs,
            ["ANTHROPIC_API_KEY=key", "GIT_AUTHOR_NAME=A", "PATH=/code/shop-two/bin:/usr/bin", "PWD=/state/1"]
        );
    }
}
