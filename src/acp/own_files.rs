//! An agent's plan files and memory, which lie outside the workspace and need no approval.

use std::path::{Component, Path, PathBuf};

use crate::run::{Action, ActionKind};

#[derive(Clone, Debug, Default)]
pub struct OwnFiles {
    pub folders: Vec<PathBuf>,
    /// For each that a sandbox replaces, the folder that really holds its files.
    pub stand_ins: Vec<(PathBuf, PathBuf)>,
}

impl OwnFiles {
    /// Only Markdown counts, since an agent runs nothing from it, and only if no link leads it elsewhere.
    fn holds(&self, path: &Path) -> bool {
        let is_plain = !path.components().any(|part| part == Component::ParentDir);
        let is_inside = |folder: &PathBuf| {
            path.starts_with(folder) && !path.ancestors().take_while(|it| it != folder).any(Path::is_symlink)
        };
        is_plain && path.extension().is_some_and(|extension| extension == "md") && self.folders.iter().any(is_inside)
    }

    /// Where the supervisor finds a file that the agent has written. Nothing if a link leads there.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        let moved = |(folder, real): &(PathBuf, PathBuf)| Some(real.join(path.strip_prefix(folder).ok()?));
        match self.stand_ins.iter().find_map(moved) {
            Some(real) => real.canonicalize().ok().filter(|resolved| *resolved == real),
            None => Some(path.to_owned()),
        }
    }

    /// Makes an action that touches nothing else an internal one.
    pub fn recognise(&self, action: &mut Action) {
        let [path] = &action.paths[..] else { return };
        let phrase = match (action.kind, is_plan(Path::new(path))) {
            (ActionKind::Edit, true) => "write its plan",
            (ActionKind::Edit, false) => "update its memory",
            (ActionKind::Read, true) => "read its plan",
            (ActionKind::Read, false) => "read its memory",
            _ => return,
        };
        if self.holds(Path::new(path)) {
            (action.kind, action.phrase, action.query) = (ActionKind::Internal, Some(phrase), None);
        }
    }
}

pub fn is_plan(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("plans"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_else_passes_for_the_agents_own() {
        let home = tempfile::tempdir().unwrap();
        let plans = home.path().join("plans");
        std::fs::create_dir(&plans).unwrap();
        std::os::unix::fs::symlink(home.path(), plans.join("up")).unwrap();
        std::os::unix::fs::symlink(home.path().join("CLAUDE.md"), plans.join("link.md")).unwrap();
        let own = OwnFiles { folders: vec![plans.clone()], ..OwnFiles::default() };
        assert!(own.holds(&plans.join("new.md")));
        for other in ["../CLAUDE.md", "up/CLAUDE.md", "link.md", "hook.sh", "../plans2/a.md"] {
            assert!(!own.holds(&plans.join(other)), "{other}");
        }
    }
}
