//! Where the files came from that accept does not see. An ignored file that is not listed here as provided was
//! written by the agent or the user, and so is work.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::hidden::{Hidden, HiddenFile};
use super::store::Store;
use super::tree::{Difference, Node};
use crate::problem::{ProblemKind, Result};
use crate::run::{FilePath, ObjectId};

/// A rollback may bring back an earlier version of a script's file.
const VERSIONS_KEPT: usize = 32;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// In order of path.
    provided: Vec<Provided>,
    /// Provided folders with too many files to list.
    installations: BTreeSet<FilePath>,
    /// Ignored files that the agent changed with a file tool. They are work wherever they lie.
    pub edited: BTreeSet<FilePath>,
    /// From the version that was put back to the one that was written while a script had the workspace.
    pub set_aside: Vec<Difference>,
    /// Versions that were set aside twice. Nobody types the same edit twice, so they are a script's.
    repeated: BTreeSet<(FilePath, ObjectId)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Provided {
    path: FilePath,
    pub by: Provider,
    versions: Vec<ObjectId>,
    /// For a copy of the checkout's file: what that held, so that an edit to it can be merged.
    pub original: Option<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    Checkout,
    Setup,
    OtherScript,
}

impl Provenance {
    /// Without one, as after damage, every ignored file counts as work.
    pub fn load(store: &Store, id: Option<ObjectId>) -> Result<Self> {
        match id.map(|id| store.get_json(id)) {
            Some(Err(problem)) if problem.is(ProblemKind::Damaged) => Ok(Self::default()),
            loaded => Ok(loaded.transpose()?.unwrap_or_default()),
        }
    }

    pub fn save(&self, store: &Store) -> Result<Option<ObjectId>> {
        (*self != Self::default()).then(|| store.put_json(self)).transpose()
    }

    pub fn provided(&self, path: &FilePath) -> Option<&Provided> {
        self.provided.binary_search_by(|it| it.path.cmp(path)).ok().map(|index| &self.provided[index])
    }

    pub fn is_installation(&self, root: &FilePath) -> bool {
        self.installations.contains(root)
    }

    pub fn is_work(&self, file: &HiddenFile) -> bool {
        !self.provided(&file.path).is_some_and(|provided| provided.versions.contains(&file.version))
    }

    /// Notes all these files as provided, apart from the `work` that was there before.
    pub fn provide(&mut self, found: &[Hidden], by: Provider, work: &BTreeSet<FilePath>) {
        let mut provided: BTreeMap<_, _> = self.provided.drain(..).map(|it| (it.path.clone(), it)).collect();
        for hidden in found {
            if hidden.is_cut_short {
                self.installations
                    .extend((!work.iter().any(|path| path.is_within(&hidden.root))).then(|| hidden.root.clone()));
                continue;
            }
            for HiddenFile { path, version, saved } in hidden.files.iter().filter(|file| !work.contains(&file.path)) {
                let original = saved.filter(|_| by == Provider::Checkout);
                let new = || Provided { path: path.clone(), by, versions: Vec::new(), original };
                let versions = &mut provided.entry(path.clone()).or_insert_with(new).versions;
                if !versions.contains(version) {
                    versions.drain(..versions.len().saturating_sub(VERSIONS_KEPT - 1));
                    versions.push(*version);
                }
            }
        }
        self.provided = provided.into_values().collect();
    }

    /// Every version is kept, since a script's later one must not push out the user's.
    pub fn note_set_aside(&mut self, changes: impl Iterator<Item = Difference>) {
        let key = |change: &Difference| Some((change.path.clone(), change.after?.blob()?));
        let earlier: BTreeSet<_> = self.set_aside.iter().filter_map(key).collect();
        for change in changes {
            self.repeated.extend(key(&change).filter(|key| earlier.contains(key)));
            self.set_aside.push(change);
        }
        self.set_aside.retain(|change| key(change).is_some_and(|key| !self.repeated.contains(&key)));
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let set_aside = self.set_aside.iter().flat_map(|change| [change.before, change.after]);
        self.provided.iter().map(|provided| provided.original).chain(set_aside).flatten().filter_map(Node::blob)
    }
}
