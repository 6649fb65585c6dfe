//! What a scanner remembers of each folder from one scan to the next.

use std::os::fd::OwnedFd;

use rustix::fs::Dir;

use super::coverage::{IgnoreFiles, Index};
use super::status::{Identity, Stamp};
use super::store::Store;
use super::tree::{Entry, Node, save_entries};
use super::watch::Watch;
use crate::problem::Result;
use crate::run::{FilePath, ObjectId};

#[derive(Default)]
pub struct Folder {
    /// Every name in it, in order.
    pub children: Vec<Child>,
    /// The folder's own stamp when those names were read.
    pub listed: Option<Stamp>,
    pub watch: Option<(Watch, Identity)>,
    pub ignore_files: Option<Box<IgnoreFiles>>,
    pub index: Option<Box<Index>>,
    /// Something in or below it can change without an event.
    pub is_restless: bool,
    /// Absent once an entry has changed.
    pub tree: Option<ObjectId>,
    has_findings: bool,
}

pub struct Child {
    pub name: Box<[u8]>,
    pub entry: Option<Entry>,
    pub seen: Seen,
    /// It can change without an event, so every scan looks at it.
    pub is_restless: bool,
}

#[derive(Default)]
pub enum Seen {
    #[default]
    Nothing,
    /// The entry is that of the file or link with this stamp.
    Content(Stamp),
    Folder(Box<Folder>),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ScanNotes {
    /// Paths that exist but were not saved.
    pub not_covered: Vec<FilePath>,
    /// Folders below the top that hold a repository of their own.
    pub repositories: Vec<FilePath>,
}

impl Child {
    fn folder(&self) -> Option<&Folder> {
        if let Seen::Folder(folder) = &self.seen { Some(folder) } else { None }
    }

    fn is_uncovered(&self) -> bool {
        self.entry.is_some_and(|entry| !entry.node.is_covered())
    }
}

impl Folder {
    pub fn child(&self, name: &[u8]) -> Option<&Child> {
        self.children.binary_search_by(|child| (*child.name).cmp(name)).ok().map(|index| &self.children[index])
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &Entry)> {
        self.children.iter().filter_map(|child| Some((&*child.name, child.entry.as_ref()?)))
    }

    /// Reads the names again, and keeps what is known of those that are still there.
    pub fn list(&mut self, opened: &OwnedFd) -> std::io::Result<()> {
        let mut names: Vec<Box<[u8]>> = Vec::with_capacity(self.children.len());
        for entry in Dir::new(opened.try_clone()?)? {
            names.extend(
                Some(entry?.file_name().to_bytes()).filter(|name| !matches!(*name, b"." | b"..")).map(Box::from),
            );
        }
        names.sort_unstable();
        // A name that is replaced during the reading may come twice.
        names.dedup();
        if names.iter().eq(self.children.iter().map(|child| &child.name)) {
            return Ok(());
        }
        let mut earlier = std::mem::replace(&mut self.children, Vec::with_capacity(names.len())).into_iter().peekable();
        for name in names {
            while earlier.next_if(|child| child.name < name).is_some() {}
            let known = earlier.next_if(|child| child.name == name);
            self.children.push(known.unwrap_or(Child { name, entry: None, seen: Seen::Nothing, is_restless: true }));
        }
        self.tree = None;
        Ok(())
    }

    /// Stores its tree, if that has changed, once its children are up to date.
    pub fn save(&mut self, store: &Store) -> Result<ObjectId> {
        let has_findings = |child: &Child| child.is_uncovered() || child.folder().is_some_and(|it| it.has_findings);
        self.has_findings = self.index.is_some() || self.children.iter().any(has_findings);
        let id = self.tree.map_or_else(|| save_entries(store, self.entries()), Ok)?;
        Ok(*self.tree.insert(id))
    }

    pub fn notes(&self) -> ScanNotes {
        let mut notes = ScanNotes::default();
        self.gather(&FilePath::default(), &mut notes);
        notes.not_covered.sort();
        notes.repositories.sort();
        notes
    }

    fn gather(&self, path: &FilePath, notes: &mut ScanNotes) {
        for child in &self.children {
            notes.not_covered.extend(child.is_uncovered().then(|| path.child(&child.name)));
            if let Some(folder) = child.folder().filter(|folder| folder.has_findings) {
                let path = path.child(&child.name);
                folder.gather(&path, notes);
                notes.repositories.extend(folder.index.is_some().then_some(path));
            }
        }
    }

    /// Adds the outermost paths in and below it that accept does not see.
    pub fn gather_hidden(&self, path: &FilePath, hidden: &mut Vec<(FilePath, Node)>) {
        for child in self.children.iter().filter(|child| *child.name != *b".git") {
            let Some(Entry { node, ignored }) = child.entry else { continue };
            match child.folder() {
                // A folder that is ignored only for what it holds is no root itself.
                Some(folder) if !ignored || folder.index.is_none() => {
                    folder.gather_hidden(&path.child(&child.name), hidden)
                }
                _ if ignored || node == Node::Omitted => hidden.push((path.child(&child.name), node)),
                _ => {}
            }
        }
    }

    /// Adds the files and links in and below it whose stamp vouches for their content.
    pub fn gather_stamps(&self, stamps: &mut Vec<(Stamp, Entry)>) {
        for child in &self.children {
            match &child.seen {
                Seen::Content(stamp) => stamps.extend(child.entry.map(|entry| (*stamp, entry))),
                Seen::Folder(folder) => folder.gather_stamps(stamps),
                Seen::Nothing => {}
            }
        }
    }

    /// How many paths are remembered in and below it.
    pub fn size(&self) -> usize {
        self.children.len() + self.children.iter().filter_map(Child::folder).map(Self::size).sum::<usize>()
    }
}
