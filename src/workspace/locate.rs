//! Resolving the paths that an agent names, for the policy to judge.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::Workspace;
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

impl Workspace {
    pub fn locate(&self, path: &str) -> Location {
        let resolved = resolve(&self.top.join(path), &mut { MOST_LINKS });
        match resolved.strip_prefix(&self.top) {
            Ok(inside) if !path.starts_with('~') => {
                let path = inside.to_string_lossy().into_owned();
                Location::Inside { covered: self.covers(&path, &resolved), path }
            }
            Ok(_) => Location::Outside { path: path.to_owned() },
            Err(_) => Location::Outside { path: resolved.to_string_lossy().into_owned() },
        }
    }

    fn covers(&self, path: &str, full: &Path) -> bool {
        if path.split('/').any(|name| name.eq_ignore_ascii_case(".git")) {
            return false;
        }
        let git = |arguments: &[&str]| self.git.run(&self.top, arguments).is_ok();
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
