//! Folders as stored objects, and the differences between two of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map};

use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::problem::{Problem, Result};
use crate::run::{FilePath, ObjectId};

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    /// A file over the size limit is hashed but not `saved`, so changes to it are still seen.
    File {
        mode: u32,
        id: ObjectId,
        size: u64,
        saved: bool,
    },
    Link {
        id: ObjectId,
    },
    Folder {
        mode: u32,
        id: ObjectId,
    },
    /// Something is there that was not looked into: an ignored folder, a nested `.git`, a socket.
    Omitted,
}

impl Node {
    pub fn is_covered(self) -> bool {
        !matches!(self, Self::Omitted | Self::File { saved: false, .. })
    }

    /// For a file that was too large for checkpoints, and has been saved all the same.
    pub fn as_saved(self) -> Self {
        match self {
            Self::File { mode, id, size, .. } => Self::File { mode, id, size, saved: true },
            other => other,
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn tree(self) -> Option<ObjectId> {
        if let Self::Folder { id, .. } = self { Some(id) } else { None }
    }

    /// The content of a file, or the target of a link.
    pub fn blob(self) -> Option<ObjectId> {
        if let Self::File { id, .. } | Self::Link { id } = self { Some(id) } else { None }
    }

    /// Equal on disk, leaving aside whether a file was saved and what a folder holds.
    pub fn same(one: Option<Self>, other: Option<Self>) -> bool {
        match (one, other) {
            (Some(Self::File { mode, id, .. }), Some(Self::File { mode: other_mode, id: other_id, .. })) => {
                (mode, id) == (other_mode, other_id)
            }
            (Some(Self::Folder { .. }), Some(Self::Folder { .. })) => true,
            _ => one == other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub node: Node,
    /// Ignored by git, or a folder that holds only such things: restored, but never accepted.
    pub ignored: bool,
}

impl Entry {
    /// A tag, an ignored flag, the mode, the size and the hash.
    pub const LENGTH: usize = 1 + 1 + 4 + 8 + 32;

    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let (tag, mode, size, id) = match self.node {
            Node::File { mode, id, size, saved } => (if saved { b'f' } else { b'u' }, mode, size, id.0),
            Node::Link { id } => (b'l', 0, 0, id.0),
            Node::Folder { mode, id } => (b'd', mode, 0, id.0),
            Node::Omitted => (b'o', 0, 0, [0; 32]),
        };
        bytes.extend([tag, self.ignored.into()]);
        bytes.extend(mode.to_le_bytes());
        bytes.extend(size.to_le_bytes());
        bytes.extend(id);
    }

    /// Also gives the bytes that follow it.
    pub fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[tag, ignored], rest) = bytes.split_first_chunk()?;
        let (&mode, rest) = rest.split_first_chunk()?;
        let (&size, rest) = rest.split_first_chunk()?;
        let (&id, rest) = rest.split_first_chunk()?;
        let (mode, size, id) = (u32::from_le_bytes(mode), u64::from_le_bytes(size), ObjectId(id));
        let node = match tag {
            b'f' | b'u' => Node::File { mode, id, size, saved: tag == b'f' },
            b'l' => Node::Link { id },
            b'd' => Node::Folder { mode, id },
            _ => Node::Omitted,
        };
        Some((Self { node, ignored: ignored != 0 }, rest))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(pub BTreeMap<Vec<u8>, Entry>);

/// Stores a tree, given its entries in order of name. Each follows its zero-ended name.
pub fn save_entries<'a>(store: &Store, entries: impl Iterator<Item = (&'a [u8], &'a Entry)>) -> Result<ObjectId> {
    let mut bytes = Vec::with_capacity(entries.size_hint().1.unwrap_or(0) * (Entry::LENGTH + 16));
    for (name, entry) in entries {
        bytes.extend_from_slice(name);
        bytes.push(0);
        entry.encode(&mut bytes);
    }
    store.put(&bytes)
}

impl Tree {
    pub fn save(&self, store: &Store) -> Result<ObjectId> {
        save_entries(store, self.0.iter().map(|(name, entry)| (&name[..], entry)))
    }

    /// No id stands for an empty folder.
    pub fn load(store: &Store, id: Option<ObjectId>) -> Result<Self> {
        let Some(id) = id else { return Ok(Self::default()) };
        Self::decode(&store.get(id)?).ok_or_else(|| Problem::internal(format!("object {id} is not a tree")))
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut tree = Self::default();
        while !bytes.is_empty() {
            let (name, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
            let (entry, rest) = Entry::decode(&rest[1..])?;
            tree.0.insert(name.to_vec(), entry);
            bytes = rest;
        }
        Some(tree)
    }
}

/// Finds paths in one tree, and reads each of its folders only once.
pub struct Lookup<'a> {
    store: &'a Store,
    top: ObjectId,
    folders: HashMap<ObjectId, Tree>,
}

impl<'a> Lookup<'a> {
    pub fn new(store: &'a Store, top: ObjectId) -> Self {
        Self { store, top, folders: HashMap::new() }
    }

    pub fn entry(&mut self, path: &FilePath) -> Result<Option<Entry>> {
        let mut found = Some(Entry { node: Node::Folder { mode: 0, id: self.top }, ignored: false });
        for name in path.0.split(|&byte| byte == b'/') {
            let Some(Entry { node: Node::Folder { id, .. }, ignored: is_in_ignored }) = found else { return Ok(None) };
            let folder = match self.folders.entry(id) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(unknown) => unknown.insert(Tree::load(self.store, Some(id))?),
            };
            found = folder.0.get(name).map(|entry| Entry { ignored: entry.ignored || is_in_ignored, ..*entry });
        }
        Ok(found)
    }

    /// Nothing for what is ignored or omitted.
    pub fn offered(&mut self, path: &FilePath) -> Result<Option<Node>> {
        Ok(self.entry(path)?.filter(|entry| !entry.ignored && entry.node != Node::Omitted).map(|entry| entry.node))
    }
}

pub fn lookup(store: &Store, tree: ObjectId, path: &FilePath) -> Result<Option<Node>> {
    Ok(Lookup::new(store, tree).entry(path)?.map(|entry| entry.node))
}

/// One path in two trees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub path: FilePath,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Difference {
    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after, after: self.before }
    }

    /// The same without its folders, if a file or a link is left.
    pub fn of_files(&self) -> Option<Self> {
        let file = |node: Option<Node>| node.filter(|node| node.blob().is_some());
        let (before, after) = (file(self.before), file(self.after));
        (before.is_some() || after.is_some()).then(|| Self { path: self.path.clone(), before, after })
    }
}

/// Which differences matter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// All that is on disk, for a rollback.
    Everything,
    /// What a user reviews and accepts: nothing that is ignored or omitted.
    Offered,
    /// The same, less what is omitted on either side: something is there that cannot be replaced or put back.
    Restorable,
}

/// Lists a folder before what it holds. Equal subtrees are not read.
pub fn compare(
    store: &Store,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
    scope: Scope,
) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    compare_below(store, &FilePath::default(), (before, after), scope, &mut differences)?;
    Ok(differences)
}

/// A folder before and after. No id stands for an empty one.
pub type TreePair = (Option<ObjectId>, Option<ObjectId>);

fn compare_below(
    store: &Store,
    folder: &FilePath,
    ids: TreePair,
    scope: Scope,
    differences: &mut Vec<Difference>,
) -> Result<()> {
    compare_folder(store, folder, ids, scope, |found| match found {
        Found::Difference(difference) => {
            differences.push(difference);
            Ok(())
        }
        Found::Folder(path, ids) => compare_below(store, &path, ids, scope, differences),
    })
}

pub enum Found {
    Difference(Difference),
    /// What this folder holds differs.
    Folder(FilePath, TreePair),
}

/// Compares only the names directly in a folder.
pub fn compare_folder(
    store: &Store,
    folder: &FilePath,
    ids: TreePair,
    scope: Scope,
    mut report: impl FnMut(Found) -> Result<()>,
) -> Result<()> {
    if ids.0 == ids.1 {
        return Ok(());
    }
    let (old, new) = (Tree::load(store, ids.0)?, Tree::load(store, ids.1)?);
    let unequal = old.0.iter().filter(|(name, entry)| new.0.get(*name) != Some(entry)).map(|(name, _)| name);
    for name in unequal.chain(new.0.keys().filter(|name| !old.0.contains_key(*name))).collect::<BTreeSet<_>>() {
        let (old, new) = (old.0.get(name), new.0.get(name));
        // A folder that is no longer ignored is new to the user.
        let old = old.filter(|old| scope != Scope::Offered || !old.ignored || old.node != Node::Omitted);
        let omitted = [old, new].into_iter().flatten().any(|entry| entry.node == Node::Omitted);
        if omitted && scope != Scope::Everything {
            continue;
        }
        let node = |entry: Option<&Entry>| {
            entry.filter(|entry| scope == Scope::Everything || !entry.ignored).map(|entry| entry.node)
        };
        let (path, before, after) = (folder.child(name), node(old), node(new));
        let differs = match (before, after, scope) {
            (Some(Node::Folder { mode, .. }), Some(Node::Folder { mode: new_mode, .. }), Scope::Everything) => {
                mode != new_mode
            }
            _ => !Node::same(before, after),
        };
        if differs {
            report(Found::Difference(Difference { path: path.clone(), before, after }))?;
        }
        let below = (before.and_then(Node::tree), after.and_then(Node::tree));
        if !omitted && below.0 != below.1 {
            report(Found::Folder(path, below))?;
        }
    }
    Ok(())
}
