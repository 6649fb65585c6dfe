//! Drafts and sent messages, kept from one dashboard to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Folders;
use crate::problem::{Problem, Result};
use crate::run::RunId;

const MESSAGES_KEPT: usize = 200;

pub type Drafts = BTreeMap<RunId, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    pub drafts: Drafts,
    /// Of a run that was never started, by project.
    pub tasks: BTreeMap<PathBuf, String>,
    /// Oldest first.
    pub history: Vec<String>,
}

pub struct Memory {
    folder: PathBuf,
    /// As this dashboard last read or wrote them.
    drafts: Drafts,
}

pub fn add_to_history(history: &mut Vec<String>, text: &str) {
    history.retain(|earlier| earlier != text);
    history.push(text.to_owned());
    history.drain(..history.len().saturating_sub(MESSAGES_KEPT));
}

impl Memory {
    pub fn open(folders: &Folders) -> (Self, Remembered) {
        let memory = Self { folder: folders.state.clone(), drafts: Drafts::new() };
        let remembered = memory.read();
        (Self { drafts: remembered.drafts.clone(), ..memory }, remembered)
    }

    fn path(&self) -> PathBuf {
        self.folder.join("dashboard.json")
    }

    fn read(&self) -> Remembered {
        std::fs::read(self.path()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Writes only what changed here, since other dashboards share the file.
    pub fn save(&mut self, drafts: Drafts, sent: Option<&str>) -> Result<()> {
        if drafts == self.drafts && sent.is_none() {
            return Ok(());
        }
        let (mut stored, before) = (self.read(), std::mem::replace(&mut self.drafts, drafts.clone()));
        stored.drafts.retain(|run, _| drafts.contains_key(run) || !before.contains_key(run));
        stored.drafts.extend(drafts.into_iter().filter(|(run, text)| before.get(run) != Some(text)));
        sent.inspect(|text| add_to_history(&mut stored.history, text));
        self.write(&stored)
    }

    pub fn save_task(&self, project: &Path, task: &str) -> Result<()> {
        let mut stored = self.read();
        stored.tasks.insert(project.to_owned(), task.to_owned());
        stored.tasks.retain(|_, task| !task.is_empty());
        self.write(&stored)
    }

    fn write(&self, stored: &Remembered) -> Result<()> {
        crate::file::replace(&self.path(), &serde_json::to_vec(stored).map_err(Problem::internal)?)
    }
}
