//! A project's own settings, and what the user has decided about that project.
//!
//! `.foredeck.toml` comes with the code, so whatever in it allows or runs a command counts only
//! while its text is the one that the user trusted. It is read from the checkout, never from a workspace.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Folders, TomlFile};
use crate::policy::Rules;
use crate::problem::{FileContext, Problem, Result};
use crate::run::{Goal, one_or_many};

pub const PROJECT_FILE: &str = ".foredeck.toml";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Contents {
    rules: Rules,
    goal: Goal,
    #[serde(deserialize_with = "one_or_many")]
    copy: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    setup: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    teardown: Vec<String>,
    preview: Option<String>,
    shell: Option<String>,
    spare_workspace: Option<bool>,
}

const KEYS: &[&str] = &["rules", "goal", "copy", "setup", "teardown", "preview", "shell", "spare_workspace"];

/// Which credential an agent uses when it has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    Subscription,
    ApiKey,
}

/// Kept among the user's own settings, one file a project.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Decisions {
    /// The hash of the `.foredeck.toml` that was trusted.
    trusted: Option<String>,
    /// The proposed settings were saved or declined.
    proposal_seen: bool,
    rules: Rules,
    /// By agent.
    payers: BTreeMap<String, Payer>,
    /// By host: whether its pods get the ignored files that a workspace here gets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sends_copies: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default)]
pub struct ProjectSettings {
    /// The user's own for this project, the project's deny rules, and its allow rules if it is trusted.
    pub rules: Rules,
    /// This and the commands are empty unless it is trusted.
    pub goal: Goal,
    pub setup: Vec<String>,
    pub teardown: Vec<String>,
    pub preview: Option<String>,
    pub shell: Option<String>,
    /// Patterns of ignored files that a workspace gets too.
    pub copy: Vec<String>,
    /// Its set-up must not run in advance.
    pub refuses_spare: bool,
    pub payers: BTreeMap<String, Payer>,
    pub sends_copies: BTreeMap<String, bool>,
    pub is_proposal_due: bool,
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
    crate::file::replace_durably(&path, format!("# What you decided for {project:?}.\n{text}").as_bytes())
}

fn add_new(known: &mut Vec<String>, rules: &[String]) {
    known.retain(|rule| !rules.contains(rule));
    known.extend_from_slice(rules);
}

impl ProjectSettings {
    pub fn load(folders: &Folders, project: &Path) -> Result<Self> {
        let Decisions { trusted, proposal_seen, rules, payers, sends_copies } = decisions(folders, project)?;
        let Some(file) = TomlFile::read(&project.join(PROJECT_FILE))? else {
            return Ok(Self { rules, payers, sends_copies, is_proposal_due: !proposal_seen, ..Self::default() });
        };
        let (mut contents, is_trusted): (Contents, _) = (file.parse()?, trusted == Some(hash(file.text())));
        let harmless = Contents {
            rules: Rules { allow: Vec::new(), deny: contents.rules.deny.clone() },
            copy: contents.copy.clone(),
            spare_workspace: contents.spare_workspace,
            ..Contents::default()
        };
        let warnings = [file.warnings(KEYS)?, file.dead_rules(&contents.rules)].concat();
        let awaits_trust = !is_trusted && contents != harmless;
        if !is_trusted {
            contents = harmless;
        }
        Ok(Self {
            rules: rules.with(contents.rules),
            goal: contents.goal,
            setup: contents.setup,
            teardown: contents.teardown,
            preview: contents.preview,
            shell: contents.shell,
            copy: contents.copy,
            refuses_spare: contents.spare_workspace == Some(false),
            payers,
            sends_copies,
            is_proposal_due: false,
            text: Some(file.text().to_owned()),
            awaits_trust,
            warnings,
        })
    }

    /// Writes and trusts a new `.foredeck.toml`, if there is one to save, and keeps `rules` as the user's own.
    pub fn settle_proposal(folders: &Folders, project: &Path, text: Option<&str>, rules: &Rules) -> Result<()> {
        if let Some(text) = text {
            let path = project.join(PROJECT_FILE);
            fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).at("create", &path)?;
        }
        decide(folders, project, |decisions| {
            decisions.proposal_seen = true;
            decisions.trusted = text.map(hash).or(decisions.trusted.take());
            add_new(&mut decisions.rules.allow, &rules.allow);
            add_new(&mut decisions.rules.deny, &rules.deny);
        })
    }

    /// For a host's copy of a project: the decisions of the user who sent it.
    pub fn take_over(folders: &Folders, project: &Path, rules: Rules, trusted: Option<&str>) -> Result<()> {
        decide(folders, project, |decisions| (decisions.rules, decisions.trusted) = (rules, trusted.map(hash)))
    }

    pub fn choose_payer(folders: &Folders, project: &Path, agent: &str, payer: Payer) -> Result<()> {
        decide(folders, project, |decisions| decisions.payers.extend([(agent.to_owned(), payer)]))
    }

    pub fn choose_copies(folders: &Folders, project: &Path, host: &str, are_sent: bool) -> Result<()> {
        decide(folders, project, |decisions| decisions.sends_copies.extend([(host.to_owned(), are_sent)]))
    }

    /// `text` is what the user was shown; a file that has changed since stays untrusted.
    pub fn trust(folders: &Folders, project: &Path, text: &str) -> Result<()> {
        decide(folders, project, |decisions| decisions.trusted = Some(hash(text)))
    }

    pub fn allow(folders: &Folders, project: &Path, rules: &[String]) -> Result<()> {
        decide(folders, project, |decisions| add_new(&mut decisions.rules.allow, rules))
    }
}
