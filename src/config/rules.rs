//! The rules that hold in a project, with where each is kept, and taking one out of its file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Folders, PROJECT_FILE, ProjectSettings, Settings, TomlFile};
use crate::policy::Rules;
use crate::problem::{Problem, Result};
use crate::run::RunId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRule {
    pub rule: String,
    pub allows: bool,
    pub source: RuleSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleSource {
    /// "Always", for this project.
    Always,
    Run {
        id: RunId,
        name: String,
    },
    Project,
    Settings,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FileWithRules {
    rules: Rules,
}

impl RuleSource {
    pub fn label(&self) -> String {
        match self {
            Self::Always => "this project".to_owned(),
            Self::Run { name, .. } => format!("run {name}"),
            Self::Project => PROJECT_FILE.to_owned(),
            Self::Settings => "config.toml".to_owned(),
        }
    }

    fn file(&self, folders: &Folders, project: &Path) -> Option<PathBuf> {
        match self {
            Self::Always => Some(folders.project_decisions(project)),
            Self::Run { .. } => None,
            Self::Project => Some(project.join(PROJECT_FILE)),
            Self::Settings => Some(folders.settings()),
        }
    }
}

impl ListedRule {
    /// "allow cargo test"
    pub fn label(&self) -> String {
        format!("{} {}", if self.allows { "allow" } else { "deny" }, crate::text::visible(&self.rule))
    }

    /// Those in files. The allow rules of a project that is not trusted do not hold, and are left out.
    pub fn all(folders: &Folders, project: &Path) -> Result<Vec<Self>> {
        let (holding, mut listed) =
            (Settings::load(folders)?.rules.with(ProjectSettings::load(folders, project)?.rules), Vec::new());
        for source in [RuleSource::Always, RuleSource::Project, RuleSource::Settings] {
            let file = source.file(folders, project).map(|path| TomlFile::read(&path)).transpose()?.flatten();
            let FileWithRules { rules } = file.map(|file| file.parse()).transpose()?.unwrap_or_default();
            let allowing = rules.allow.into_iter().filter(|rule| holding.allow.contains(rule)).map(|rule| (rule, true));
            let all = allowing.chain(rules.deny.into_iter().map(|rule| (rule, false)));
            listed.extend(all.map(|(rule, allows)| Self { rule, allows, source: source.clone() }));
        }
        Ok(listed)
    }

    /// The rest of its file stays as it was written. A project's file that was trusted stays so.
    pub fn remove(&self, folders: &Folders, project: &Path) -> Result<()> {
        let gone =
            || Problem::new(format!("there is no rule `{}` there any more", self.rule), "`foredeck rules` lists them.");
        let was_trusted = self.source == RuleSource::Project && !ProjectSettings::load(folders, project)?.awaits_trust;
        let text = super::file::edit(&self.source.file(folders, project).ok_or_else(gone)?, |document| {
            let list =
                document.get_mut("rules").and_then(|rules| rules.get_mut(if self.allows { "allow" } else { "deny" }));
            let list = list.and_then(|list| list.as_array_mut()).ok_or_else(gone)?;
            let index = list.iter().position(|rule| rule.as_str() == Some(&self.rule)).ok_or_else(gone)?;
            list.remove(index);
            Ok(())
        })?;
        if was_trusted { ProjectSettings::trust(folders, project, &text) } else { Ok(()) }
    }
}
