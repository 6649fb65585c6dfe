//! Names as the disk sees them. Many disks take names that differ only in case, or in how their accents are composed,
//! for the same. Each name is asked of the disk itself, since that can differ from one folder to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::tree::{Difference, Node};
use crate::problem::{FileContext, Result};
use crate::run::FilePath;

/// The same for all the spellings that some disk takes for one name.
pub fn fold(name: &[u8]) -> Vec<u8> {
    match str::from_utf8(name) {
        Ok(name) => name.to_uppercase().to_lowercase().nfc().collect::<String>().into_bytes(),
        Err(_) => name.to_ascii_lowercase(),
    }
}

/// What a disk answers about names.
pub trait Disk {
    /// Whether a name leads to something, under this spelling or another.
    fn finds(&self, path: &FilePath) -> bool;
    /// The names in a folder as they are stored. None if it is no folder.
    fn names(&self, folder: &FilePath) -> Result<Vec<Vec<u8>>>;
}

impl Disk for Path {
    fn finds(&self, path: &FilePath) -> bool {
        self.join(path.as_path()).symlink_metadata().is_ok()
    }

    fn names(&self, folder: &FilePath) -> Result<Vec<Vec<u8>>> {
        let full = self.join(OsStr::from_bytes(&folder.0));
        if !full.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(Vec::new());
        }
        let names = fs::read_dir(&full).at("read", &full)?.map(|entry| entry.map(|entry| entry.file_name().into_vec()));
        names.collect::<std::io::Result<_>>().at("read", &full)
    }
}

/// Changes under the names that the disk has for their paths.
#[derive(Default)]
pub struct Respelt {
    /// In order of path, so a folder comes before what it holds.
    pub changes: Vec<Difference>,
    /// Paths that the disk finds only under a spelling which the changes remove. They count as absent.
    pub vacated: BTreeSet<FilePath>,
    /// New paths that the disk would take for another file.
    pub clashes: Vec<FilePath>,
}

/// `is_intact` says whether a file that is to be removed still holds what the removal expects.
pub fn respell(
    disk: &(impl Disk + ?Sized),
    changes: &[Difference],
    is_intact: &dyn Fn(&Difference) -> Result<bool>,
) -> Result<Respelt> {
    let removals =
        changes.iter().filter(|change| change.after.is_none()).map(|change| (&change.path, change)).collect();
    let mut speller = Speller { disk, removals, is_intact, listings: HashMap::new(), vacated: BTreeSet::new() };
    let mut by_path: BTreeMap<FilePath, Vec<&Difference>> = BTreeMap::new();
    for change in changes {
        by_path.entry(speller.spell(&change.path)?).or_default().push(change);
    }
    // Every checkout has a `.git`, which shows whether two new names would be one.
    let ignores_case = disk.finds(&".GIT".into());
    let (mut respelt, mut new_names) = (Respelt::default(), BTreeSet::new());
    for (path, changes) in by_path {
        let mut befores = changes.iter().filter_map(|change| change.before);
        let mut afters = changes.iter().filter_map(|change| change.after);
        let (before, after) = (befores.next(), afters.next());
        let is_new = before.is_none() && after.is_some();
        let is_taken = is_new && !after.is_some_and(Node::is_folder) && changes[0].path != path && disk.finds(&path);
        let is_twice = befores.chain(afters).any(|node| !node.is_folder());
        if is_taken || is_twice || (is_new && ignores_case && !new_names.insert(fold(&path.0))) {
            respelt.clashes.extend(changes.last().map(|change| change.path.clone()));
        } else {
            respelt.changes.push(Difference { path, before, after });
        }
    }
    Ok(Respelt { vacated: speller.vacated, ..respelt })
}

struct Speller<'a, D: ?Sized> {
    disk: &'a D,
    removals: BTreeMap<&'a FilePath, &'a Difference>,
    is_intact: &'a dyn Fn(&Difference) -> Result<bool>,
    listings: HashMap<FilePath, BTreeSet<Vec<u8>>>,
    vacated: BTreeSet<FilePath>,
}

impl<D: Disk + ?Sized> Speller<'_, D> {
    fn spell(&mut self, path: &FilePath) -> Result<FilePath> {
        let (mut spelt, mut is_absent) = (FilePath::default(), false);
        for name in path.0.split(|&byte| byte == b'/') {
            let asked = spelt.child(name);
            is_absent |= self.vacated.contains(&asked) || !self.disk.finds(&asked);
            spelt = match if is_absent { None } else { self.other_spelling(&spelt, name)? } {
                Some(stored) if !self.is_removed(&stored)? => stored,
                Some(_) => {
                    is_absent = true;
                    self.vacated.insert(asked.clone());
                    asked
                }
                None => asked,
            };
        }
        Ok(spelt)
    }

    fn other_spelling(&mut self, folder: &FilePath, name: &[u8]) -> Result<Option<FilePath>> {
        if !self.listings.contains_key(folder) {
            self.listings.insert(folder.clone(), self.disk.names(folder)?.into_iter().collect());
        }
        let Some(names) = self.listings.get(folder).filter(|names| !names.contains(name)) else { return Ok(None) };
        let folded = fold(name);
        Ok(names.iter().find(|stored| fold(stored) == folded).map(|stored| folder.child(stored)))
    }

    /// A folder that holds anything else stays, and keeps its spelling, as it does in git.
    fn is_removed(&self, path: &FilePath) -> Result<bool> {
        let Some(removal) = self.removals.get(path) else { return Ok(false) };
        for name in self.disk.names(path)? {
            if !self.is_removed(&path.child(&name))? {
                return Ok(false);
            }
        }
        (self.is_intact)(removal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::ObjectId;

    /// A simulated disk that, like a Mac's, ignores both case and normalisation.
    struct Folding(&'static [&'static str]);

    impl Disk for Folding {
        fn finds(&self, path: &FilePath) -> bool {
            self.0.iter().chain(&[".git"]).any(|stored| fold(stored.as_bytes()) == fold(&path.0))
        }

        fn names(&self, folder: &FilePath) -> Result<Vec<Vec<u8>>> {
            let inside = self.0.iter().map(Path::new).filter(|path| path.parent() == Some(folder.as_path()));
            Ok(inside.map(|path| path.file_name().unwrap().as_bytes().to_vec()).collect())
        }
    }

    /// A change is `+path`, `-path` or `~path`, and a folder's path ends in a slash.
    fn outcome(disk: &'static [&'static str], changes: &[&str]) -> String {
        let change = |text: &&str| {
            let id = ObjectId([0; 32]);
            let node = if text.ends_with('/') { Node::Folder { mode: 0, id } } else { Node::Link { id } };
            let [before, after] = ['+', '-'].map(|absent| (!text.starts_with(absent)).then_some(node));
            Difference { path: text[1..].trim_end_matches('/').into(), before, after }
        };
        let respelt = respell(&Folding(disk), &changes.iter().map(change).collect::<Vec<_>>(), &|_| Ok(true)).unwrap();
        let sign = |it: &Difference| {
            if it.before.is_none() {
                '+'
            } else if it.after.is_none() {
                '-'
            } else {
                '~'
            }
        };
        let changes = respelt.changes.iter().map(|change| format!("{}{}", sign(change), change.path));
        let vacated = respelt.vacated.iter().map(|path| format!("vacated:{path}"));
        changes
            .chain(vacated)
            .chain(respelt.clashes.iter().map(|path| format!("clash:{path}")))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_rename_of_spelling_alone_removes_the_old_name_first() {
        assert_eq!(outcome(&["A"], &["-A", "+a"]), "-A +a vacated:a");
        assert_eq!(outcome(&["e\u{301}"], &["-e\u{301}", "+é"]), "-e\u{301} +é vacated:é");
        assert_eq!(outcome(&["D", "D/x"], &["-D/", "-D/x", "+d/", "+d/x"]), "-D -D/x +d +d/x vacated:d");
    }

    #[test]
    fn what_stays_keeps_the_disks_spelling() {
        assert_eq!(outcome(&["D", "D/x", "D/mine"], &["-D/", "-D/x", "+d/", "+d/x"]), "~D ~D/x");
        assert_eq!(outcome(&["a"], &["-A", "+a"]), "~a");
        assert_eq!(outcome(&["e\u{301}"], &["~é"]), "~e\u{301}");
        assert_eq!(outcome(&["D"], &["+d/", "+d/new"]), "+D +D/new");
    }

    #[test]
    fn two_files_never_share_a_name() {
        assert_eq!(outcome(&["README"], &["+readme"]), "clash:readme");
        assert_eq!(outcome(&["e\u{301}"], &["+é"]), "clash:é");
        assert_eq!(outcome(&[], &["+A", "+a"]), "+A clash:a");
        assert_eq!(outcome(&["A"], &["~A", "+a"]), "clash:a");
    }
}
