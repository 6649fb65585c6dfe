//! Which of a set-up's output still serves once the project's files have changed.
//!
//! Only what was made from other people's code does. Whatever may have been built from the project's own is deleted,
//! or belongs to a tool that builds it again when it meets newer sources, as all of a new workspace's are.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cleanup::remove_path;
use crate::problem::{FileContext, Result};
use crate::run::FilePath;

/// No installer reads a file with one of these endings, unless it is one of the `INSTALL_SCRIPTS`.
const CODE_AND_PROSE: &str =
    "js jsx cjs mjs ts tsx cts mts vue svelte astro css scss html svg png snap py pyi rs go md mdx rst";
const INSTALL_SCRIPTS: &str = "setup.py .pnpmfile.cjs .pnpmfile.mjs";
/// What build tools keep among the packages.
const BUILD_CACHES: [&str; 4] = [".cache", ".tmp", ".vite", ".vite-temp"];
/// What cargo checks before it uses it. The programs beside these are links that it makes again.
const CARGO_STATE: [&str; 4] = [".fingerprint", "build", "deps", "incremental"];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Installation {
    NodeModules,
    Virtualenv,
    CargoTarget,
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// `pip install .` copies the project's code, whereas an editable install points to it.
fn holds_copy_of_project(virtualenv: &Path) -> bool {
    let packages = entries(&virtualenv.join("lib")).flat_map(|python| entries(&python.join("site-packages")));
    let origins = packages.filter_map(|package| crate::file::read_text(&package.join("direct_url.json")));
    let mut origins = origins.map(|text| serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default());
    origins.any(|origin| origin["dir_info"].is_object() && origin["dir_info"]["editable"] != true)
}

impl Installation {
    pub fn at(folder: &Path) -> Option<Self> {
        match () {
            () if folder.is_symlink() || !folder.is_dir() => None,
            () if folder.ends_with("node_modules") => Some(Self::NodeModules),
            () if folder.join("pyvenv.cfg").is_file() => (!holds_copy_of_project(folder)).then_some(Self::Virtualenv),
            () => folder.join(".rustc_info.json").is_file().then_some(Self::CargoTarget),
        }
    }

    /// An installer may leave a package that is no longer wanted. Cargo never uses one.
    pub fn outlasts(self, changed: &[FilePath]) -> bool {
        let is_among =
            |name: Option<&std::ffi::OsStr>, names: &str| names.split_whitespace().any(|it| name == Some(it.as_ref()));
        let is_code =
            |path: &Path| is_among(path.extension(), CODE_AND_PROSE) && !is_among(path.file_name(), INSTALL_SCRIPTS);
        self == Self::CargoTarget || changed.iter().map(FilePath::as_path).all(is_code)
    }

    /// Deletes what could be stale.
    pub fn prune(self, folder: &Path) -> Result<()> {
        match self {
            Self::NodeModules => BUILD_CACHES.iter().try_for_each(|name| remove_path(&folder.join(name))),
            Self::Virtualenv => Ok(()),
            Self::CargoTarget => prune_target(folder),
        }
        .at("clean", folder)
    }
}

fn prune_target(folder: &Path) -> std::io::Result<()> {
    let is_profile = folder.join(CARGO_STATE[0]).is_dir();
    for path in entries(folder).filter(|path| !path.ends_with("CACHEDIR.TAG")) {
        match path.is_dir() && !path.is_symlink() {
            true if is_profile && CARGO_STATE.iter().any(|name| path.ends_with(name)) => {}
            true if !is_profile => prune_target(&path)?,
            _ => remove_path(&path)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtualenv_serves_only_if_it_points_to_the_project() {
        let folder = tempfile::tempdir().unwrap();
        crate::file::replace(&folder.path().join("pyvenv.cfg"), b"").unwrap();
        let origins = [r#"{"dir_info": {"editable": true}}"#, r#"{"archive_info": {}}"#, r#"{"dir_info": {}}"#];
        let found = origins.map(|origin| {
            let record = folder.path().join("lib/python3/site-packages/shop-1.dist-info/direct_url.json");
            crate::file::replace(&record, origin.as_bytes()).unwrap();
            Installation::at(folder.path()).is_some()
        });
        assert_eq!(found, [true, true, false]);
    }

    #[test]
    fn packages_outlast_a_change_of_code_and_of_nothing_else() {
        let outlasts = |path: &&str| Installation::NodeModules.outlasts(&[FilePath::from(*path)]);
        let paths = ["src/a.ts", "README.md", "package.json", "uv.lock", "setup.py", ".npmrc", "db/schema.prisma"];
        assert_eq!(paths.into_iter().filter(outlasts).collect::<Vec<_>>(), paths[..2]);
    }
}
