//! Resolving the paths that an agent names, for the policy to judge.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::git::Git;
use super::working_copy::Workspace;
use crate::config::Limits;
use crate::problem::Result;
use crate::run::Location;

/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// Follows links as far as the path exists, a dangling one included: writing to it creates its target.
fn resolve(path: &Path, links_left: &mut usize) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            name => resolved.push(name),
        }
        if let Some(target) = fs::read_link(&resolved).ok().filter(|_| *links_left > 0) {
            *links_left -= 1;
            resolved.pop();
            resolved = resolve(&resolved.join(target), links_left);
        }
    }
    resolved
}

pub struct Locator<'a> {
    pub top: &'a Path,
    pub git: &'a Git,
    pub limits: Limits,
}

impl Workspace {
    pub fn locator(&self) -> Locator<'_> {
        Locator { top: &self.top, git: &self.git, limits: self.limits }
    }
}

impl Locator<'_> {
    /// A path that ends in `/` is covered only if all below it is too.
    pub fn locate(&self, path: &str) -> Location {
        let resolved = resolve(&self.top.join(path), &mut { MOST_LINKS });
        match resolved.strip_prefix(self.top) {
            Ok(inside) if !path.starts_with('~') => {
                let inside = inside.to_string_lossy().into_owned();
                let covered =
                    self.covers(&inside, &resolved) && (!path.ends_with('/') || self.covers_below(&inside, &resolved));
                Location::Inside { covered, path: inside }
            }
            Ok(_) => Location::Outside { path: path.to_owned() },
            Err(_) => Location::Outside { path: resolved.to_string_lossy().into_owned() },
        }
    }

    fn covers_below(&self, path: &str, full: &Path) -> bool {
        if !full.is_dir() {
            return true;
        }
        let below = format!(":(literal){path}");
        // A nested repository or an ignored folder is listed as one entry that ends in a slash.
        let list = |more: &[&str]| {
            self.git
                .run(self.top, &[&["ls-files", "-z", "--others", "--exclude-standard"], more, &["--", &below]].concat())
        };
        let is_small = |listing: Result<Vec<u8>>, limit: u64| {
            listing.is_ok_and(|listing| {
                listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()).all(|name| {
                    self.top
                        .join(OsStr::from_bytes(name))
                        .symlink_metadata()
                        .is_ok_and(|found| !found.is_dir() && found.len() <= limit)
                })
            })
        };
        let has_submodule = || {
            self.git
                .run(self.top, &["ls-files", "--stage", "--", &below])
                .is_ok_and(|listing| listing.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"160000 ")))
        };
        !full.join(".git").exists()
            && is_small(list(&[]), self.limits.untracked_bytes)
            && is_small(list(&["--ignored", "--directory"]), self.limits.ignored_bytes)
            && !has_submodule()
    }

    fn covers(&self, path: &str, full: &Path) -> bool {
        if path.split('/').any(|name| name.eq_ignore_ascii_case(".git")) {
            return false;
        }
        let git = |arguments: &[&str]| self.git.run(self.top, arguments).is_ok();
        let ignored = |path: &str| git(&["check-ignore", "--quiet", "--", &format!("./{path}")]);
        let size = full.metadata().map_or(0, |metadata| metadata.len());
        if ignored(path) {
            let in_ignored_folder =
                path.rsplit_once('/').is_some_and(|(folder, _)| ignored(folder) || !self.top.join(folder).exists());
            return !in_ignored_folder && !full.is_dir() && size <= self.limits.ignored_bytes;
        }
        size <= self.limits.untracked_bytes || git(&["ls-files", "--error-unmatch", "--", &format!(":(literal){path}")])
    }
}
