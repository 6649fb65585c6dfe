//! A project's own settings, and what the user has decided about that project.
//!
//! `.foredeck.toml` comes with the code, so whatever in it allows or runs a command counts only
//! while its text is the one that the user trusted. It is read from the checkout, never from a workspace.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Folders, TomlFile};
use crate::policy::Rules;
use crate::problem::{FileContext, Problem, Result};
use crate::run::Goal;

pub const PROJECT_FILE: &str = ".foredeck.toml";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Contents {
    rules: Rules,
    goal: Goal,
}

/// Kept among the user's own settings, one file a project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Decisions {
    /// The hash of the `.foredeck.toml` that was trusted.
    trusted: Option<String>,
    rules: Rules,
}

#[derive(Clone, Debug, Default)]
pub struct ProjectSettings {
    /// The user's own for this project, the project's deny rules, and its allow rules if it is trusted.
    pub rules: Rules,
    /// Empty unless it is trusted.
    pub goal: Goal,
    pub text: Option<String>,
    /// Something in it is being ignored until it is trusted.
    pub awaits_trust: bool,
    pub warnings: Vec<Problem>,
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

fn decisions(folders: &Folders, project: &Path) -> Result<Decisions> {
    Ok(TomlFile::read(&folders.project_decisions(project))?.map(|file| file.parse()).transpose()?.unwrap_or_default())
}

fn decide(folders: &Folders, project: &Path, change: impl FnOnce(&mut Decisions)) -> Result<()> {
    static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = WRITING.lock();
    let (path, mut decisions) = (folders.project_decisions(project), decisions(folders, project)?);
    change(&mut decisions);
    let text = toml::to_string_pretty(&decisions).map_err(Problem::internal)?;
    let folder = path.parent().unwrap_or(&folders.config);
    let mut file =
        fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).at("write in", folder)?;
    write!(file, "# What you decided for {project:?}.\n{text}")
        .and_then(|()| file.as_file().sync_all())
        .at("write", &path)?;
    file.persist(&path).map(drop).at("write", &path)
}

impl ProjectSettings {
    pub fn load(folders: &Folders, project: &Path) -> Result<Self> {
        let Decisions { trusted, mut rules } = decisions(folders, project)?;
        let Some(file) = TomlFile::read(&project.join(PROJECT_FILE))? else {
            return Ok(Self { rules, ..Self::default() });
        };
        let (contents, is_trusted): (Contents, _) = (file.parse()?, trusted == Some(hash(file.text())));
        let awaits_trust = !is_trusted && (!contents.rules.allow.is_empty() || contents.goal != Goal::default());
        rules.deny.extend(contents.rules.deny);
        rules.allow.extend(contents.rules.allow.into_iter().filter(|_| is_trusted));
        let goal = if is_trusted { contents.goal } else { Goal::default() };
        Ok(Self {
            rules,
            goal,
            text: Some(file.text().to_owned()),
            awaits_trust,
            warnings: file.unknown_keys(&["rules", "goal"])?,
        })
    }

    /// `text` is what the user was shown; a file that has changed since stays untrusted.
    pub fn trust(folders: &Folders, project: &Path, text: &str) -> Result<()> {
        decide(folders, project, |decisions| decisions.trusted = Some(hash(text)))
    }

    pub fn allow(folders: &Folders, project: &Path, rules: &[String]) -> Result<()> {
        decide(folders, project, |decisions| {
            decisions.rules.allow.retain(|rule| !rules.contains(rule));
            decisions.rules.allow.extend_from_slice(rules);
        })
    }
}
