//! Where the tools work.

use std::path::{Component, Path, PathBuf};

use super::gate::{Card, Gate};
use crate::builtin::conversation::Observation;
use crate::policy::{Policy, Rules, Verdict};
use crate::process::Environment;
use crate::run::{Action, ActionKind, ApprovalMode, Location};

/// Keeps programs from waiting for a person, or drawing for one.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_MERGE_AUTOEDIT", "no"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    ("PYTHONUNBUFFERED", "1"),
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
];

#[derive(Clone)]
pub struct Place {
    /// With links resolved.
    pub folder: PathBuf,
    /// Without the model's keys.
    pub environment: Environment,
}

impl Place {
    pub fn new(folder: PathBuf, mut environment: Environment) -> Self {
        UNATTENDED.iter().for_each(|(name, value)| environment.set(name, *value));
        Self { folder, environment }
    }

    /// Where a path really leads, as far as it exists. The user approves this path, and it is the one that is used.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let home = path.strip_prefix("~/").zip(self.environment.get("HOME"));
        let given = home.map_or_else(|| self.folder.join(path), |(below, home)| Path::new(home).join(below));
        let mut resolved = PathBuf::new();
        for component in given.components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        resolved
    }

    /// A path as the model is shown it.
    pub fn name(&self, path: &Path) -> String {
        let name = path.strip_prefix(&self.folder).unwrap_or(path).to_string_lossy();
        if name.is_empty() { ".".to_owned() } else { name.into_owned() }
    }

    /// Whether reading it is the user's decision: it lies outside the folder, or may hold secrets.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let locate = |name: &str| match path.starts_with(&self.folder) {
            true => Location::Inside { path: name.to_owned(), covered: true },
            false => Location::Outside { path: name.to_owned() },
        };
        let action = Action { kind: ActionKind::Read, paths: vec![self.name(path)], ..Action::default() };
        Policy::new(ApprovalMode::Ask, &Rules::default(), &locate).judge(&action).verdict != Verdict::Allow
    }

    /// Foredeck is asked about every read, which lets it hold a run at any step.
    pub async fn ask_to_read(&self, path: &Path, card: Card, gate: &mut Gate) -> Result<(), Observation> {
        if gate.client.is_foredeck || self.is_guarded(path) {
            return gate.ask(card).await;
        }
        gate.show(card);
        Ok(())
    }

    pub fn command(&self, program: &Path) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command.current_dir(&self.folder).env_clear().envs(&self.environment.0).kill_on_drop(true);
        command
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.environment.find_program(name, &self.folder)
    }
}
