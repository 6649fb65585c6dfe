//! The files of a folder, as git would list them.

use std::path::{Path, PathBuf};

/// In order of name, without links and without what is ignored.
pub fn files(top: &Path, with_hidden: bool) -> impl Iterator<Item = PathBuf> + use<> {
    // Only when it requires git does the walker stop at the repository's top in looking for ignore files.
    let is_in_repository = top.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(top);
    walk.hidden(!with_hidden).require_git(is_in_repository).sort_by_file_name(Ord::cmp);
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).map(ignore::DirEntry::into_path)
}
