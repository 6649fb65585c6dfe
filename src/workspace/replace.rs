//! Replaces paths in a folder that somebody else may be writing to, and never destroys what it did not expect.
//!
//! A new file is written beside its path, and then exchanged with the old one in a single step. The old one is deleted
//! only once it has proved to be what the plan read. So a save by an editor, at whatever moment, is either in the
//! file that stays or in the one that is examined.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::merge::identify;
use super::store::{flush, hash};
use super::threads::in_parallel;
use super::tree::{Difference, Node};
use super::write::{self, Blobs, is_folder};
use crate::fault;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::{Writer, find_writer};
use crate::run::FilePath;

/// Long enough for an editor to finish a save.
const WRITER_PATIENCE: Duration = Duration::from_secs(1);
/// How much of its path's hash is in a temporary file's name. Two paths with one name would get each other's content.
const NAME_DIGITS: usize = 32;
/// What the first release left behind in a crash has this many.
const FIRST_RELEASE_DIGITS: usize = 8;

/// Whose folder is written, which decides how much care it gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folder {
    /// Only a file that replaces another is flushed, so that an old version never gives way to an empty one.
    Workspace,
    /// Every file and every name is flushed, and no file is taken from a program that is writing it.
    Checkout,
}

/// The two names beside a path. They are fixed, so that what a crash left can be found again.
struct Beside {
    full: PathBuf,
    /// Ours alone: the new file, while it is being written.
    staged: PathBuf,
    /// The whole new file before the exchange, and the displaced one after it.
    spare: PathBuf,
}

impl Beside {
    fn new(top: &Path, path: &FilePath) -> Self {
        let full = top.join(path.as_path());
        Self { staged: temporary(&full, NAME_DIGITS, "new"), spare: temporary(&full, NAME_DIGITS, "tmp"), full }
    }

    /// Puts the staged file in place, and leaves what was there under the spare name.
    fn exchange(&self) -> io::Result<()> {
        fs::rename(&self.staged, &self.spare)?;
        match renameat_with(CWD, &self.spare, CWD, &self.full, RenameFlags::EXCHANGE) {
            Err(error) if is_unsupported(error) => {
                // The path is absent for a moment, but what it held is still kept.
                fs::rename(&self.spare, &self.staged)?;
                fs::rename(&self.full, &self.spare)?;
                move_to_free(&self.staged, &self.full)
            }
            exchanged => Ok(exchanged?),
        }
    }

    /// Deletes the displaced file if it is the expected one.
    fn drop_displaced(&self, expected: Option<Node>) -> Result<()> {
        if !Node::same(identify(&self.spare)?, expected) {
            return Err(changed(&self.full));
        }
        fs::remove_file(&self.spare).at("remove", &self.spare)
    }
}

fn temporary(full: &Path, digits: usize, ending: &str) -> PathBuf {
    full.with_file_name(format!(".foredeck-{:.digits$}.{ending}", hash(full.as_os_str().as_bytes()).to_string()))
}

pub fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).and_then(|name| name.strip_prefix(".foredeck-"));
    let digits = name.and_then(|name| name.strip_suffix(".tmp").or(name.strip_suffix(".new")));
    let digits = digits.filter(|digits| [NAME_DIGITS, FIRST_RELEASE_DIGITS].contains(&digits.len()));
    digits.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Network and FUSE file systems often have neither kind of special rename.
fn is_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP].contains(&error)
}

/// Renames, unless something is at `to`.
fn move_to_free(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(error) if is_unsupported(error) => match fs::hard_link(from, to) {
            Ok(()) => fs::remove_file(from),
            Err(_) if to.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
        },
        moved => Ok(moved?),
    }
}

fn changed(full: &Path) -> Problem {
    Problem::new(format!("{} changed while it was being written", full.display()), "Try again once it is saved.")
        .of_kind(ProblemKind::ChangedMeanwhile)
}

/// An error that says that a path has come or gone since the plan means that the plan is out of date.
fn as_planned(result: io::Result<()>, verb: &str, full: &Path) -> Result<()> {
    match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => Err(changed(full)),
        _ => result.at(verb, full),
    }
}

/// The differences must list a folder before what it holds. A folder is removed only if empty.
/// After an error, [`tidy`] must be called before anything else is done with these paths.
pub fn apply(top: &Path, differences: &[Difference], blobs: Blobs<'_>, folder: Folder) -> Result<()> {
    let replaces = |difference: &Difference| difference.before.is_some_and(|node| !node.is_folder());
    let guarded = differences.iter().filter(|difference| folder == Folder::Checkout && replaces(difference));
    let guarded: Vec<_> = guarded.map(|difference| &difference.path).collect();
    await_writers(top, &guarded)?;
    differences.iter().rev().try_for_each(|difference| remove(top, difference))?;
    write::new_folders(top, differences).try_for_each(|full| as_planned(fs::create_dir(&full), "create", &full))?;
    fault::point("removed");

    let files = differences.iter().filter_map(|it| Some((it, it.after.filter(|node| node.blob().is_some())?)));
    let files: Vec<_> =
        files.map(|(difference, node)| (difference, node, Beside::new(top, &difference.path))).collect();
    let stage = |(difference, node, beside): &(&Difference, Node, Beside)| {
        let _ = fs::remove_file(&beside.staged);
        write::create(&beside.staged, &difference.path, *node, blobs).map(drop)
    };
    in_parallel(|| files.par_iter().try_for_each(stage))?;
    let at_stake = files.iter().filter(|(difference, node, _)| {
        matches!(node, Node::File { mode, .. } if mode & 0o400 != 0)
            && (folder == Folder::Checkout || replaces(difference))
    });
    flush(&at_stake.map(|(.., beside)| beside.staged.as_path()).collect::<Vec<_>>())?;
    fault::point("staged");

    for (difference, _, beside) in &files {
        let placed = if replaces(difference) { beside.exchange() } else { move_to_free(&beside.staged, &beside.full) };
        as_planned(placed, "replace", &beside.full)?;
        fault::point("exchanged");
    }
    // Again, for one that opened a file just before it was exchanged.
    await_writers(top, &guarded)?;
    let replaced = files.par_iter().filter(|(difference, ..)| replaces(difference));
    in_parallel(|| replaced.try_for_each(|(difference, _, beside)| beside.drop_displaced(difference.before)))?;
    write::set_folder_modes(top, differences)?;
    if folder == Folder::Checkout {
        flush_names(top, differences);
    }
    Ok(())
}

/// What a program writes to a file that has been replaced or deleted under it is lost.
fn await_writers(top: &Path, paths: &[&FilePath]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let places: Vec<_> = paths.iter().map(|path| Beside::new(top, path)).collect();
    let files: HashSet<_> = places.iter().flat_map(|it| [it.full.clone(), it.spare.clone()]).collect();
    let deadline = Instant::now() + WRITER_PATIENCE;
    while let Some(Writer { program, pid, file }) = find_writer(&files) {
        if Instant::now() >= deadline {
            let file = places.iter().find(|it| it.spare == file).map_or(&file, |it| &it.full);
            return Err(Problem::new(
                format!("{program} (process {pid}) has {} open for writing", file.display()),
                "Close the file or stop that program, and try again.",
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn remove(top: &Path, difference: &Difference) -> Result<()> {
    let beside = Beside::new(top, &difference.path);
    match (difference.before, difference.after) {
        (Some(Node::Folder { .. }), after) if !is_folder(after) => match fs::remove_dir(&beside.full) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                after.map_or(Ok(()), |_| Err(changed(&beside.full)))
            }
            removed => as_planned(removed, "remove", &beside.full),
        },
        (Some(before), after) if !before.is_folder() && (after.is_none() || is_folder(after)) => {
            match fs::rename(&beside.full, &beside.spare) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                moved => as_planned(moved, "remove", &beside.full).and_then(|()| beside.drop_displaced(Some(before))),
            }
        }
        _ => Ok(()),
    }
}

fn flush_names(top: &Path, differences: &[Difference]) {
    let mut folders: Vec<_> = differences.iter().filter_map(|it| Some(top.join(it.path.as_path().parent()?))).collect();
    folders.sort();
    folders.dedup();
    // Some file systems cannot flush a folder, and one that was removed needs none.
    let _ = flush(&folders.iter().map(PathBuf::as_path).filter(|folder| folder.is_dir()).collect::<Vec<_>>());
}

/// How a path stands once what an unfinished [`apply`] left beside it has been dealt with.
pub enum Tidied {
    /// It holds what it held before, or what somebody saved there meanwhile.
    Untouched,
    /// It may have been replaced.
    Unknown,
    /// Somebody saved it both before and after the exchange. The earlier version is at this path.
    Rescued(PathBuf),
}

/// Deletes the temporary files of one write, and puts a displaced file back in its place.
pub fn tidy(top: &Path, write: &Difference) -> Result<Tidied> {
    if write.path.parents().any(|parent| top.join(parent.as_path()).is_symlink()) {
        return Ok(Tidied::Unknown);
    }
    let beside = Beside::new(top, &write.path);
    // The first release kept nothing under this name but a copy of a stored file.
    let _ = fs::remove_file(temporary(&beside.full, FIRST_RELEASE_DIGITS, "tmp"));
    // By content alone, since some disks give every file the same mode.
    let holds = |found: Option<Node>, node: Option<Node>| {
        found.and_then(Node::blob).is_some_and(|id| Some(id) == node.and_then(Node::blob))
    };
    let was_staged = fs::remove_file(&beside.staged).is_ok();
    let mut is_untouched = was_staged;
    loop {
        let (present, spare) = (identify(&beside.full)?, identify(&beside.spare)?);
        if spare.is_none() {
            // Taking it back uses the same names, and may have been cut off too.
            let is_sure = is_untouched && write.after.and_then(Node::blob).is_some() && !holds(present, write.after);
            return Ok(if is_sure { Tidied::Untouched } else { Tidied::Unknown });
        }
        let is_new = holds(spare, write.after) && !holds(spare, write.before);
        if present.is_none() && (was_staged || !is_new) {
            move_to_free(&beside.spare, &beside.full).at("put back", &beside.full)?;
            is_untouched = true;
        } else if holds(spare, write.after) || (holds(spare, write.before) && !holds(present, write.after)) {
            fs::remove_file(&beside.spare).at("remove", &beside.spare)?;
            is_untouched |= is_new;
        } else if holds(present, write.after) {
            swap_back(&beside).at("put back", &beside.full)?;
            is_untouched = true;
        } else if spare.is_some_and(Node::is_folder) && holds(present, write.before) {
            // It was in the way, and is none of ours.
            return Ok(Tidied::Untouched);
        } else {
            let place = beside.full.with_added_extension(format!("displaced-{}", crate::process::now()));
            return move_to_free(&beside.spare, &place).at("move", &beside.spare).map(|()| Tidied::Rescued(place));
        }
    }
}

fn swap_back(beside: &Beside) -> io::Result<()> {
    match renameat_with(CWD, &beside.spare, CWD, &beside.full, RenameFlags::EXCHANGE) {
        Err(error) if is_unsupported(error) => fs::rename(&beside.spare, &beside.full),
        exchanged => Ok(exchanged?),
    }
}
