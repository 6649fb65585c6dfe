//! Keeping for a while what may or may not be wanted, when a workspace is deleted.
//!
//! Nothing tells a note in a folder such as `build` from a build's output, or accepted work that the user has thrown
//! away from work that they have lost. Refusing because of it would be noise, and deleting it unseen could lose work.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::build_output::{is_build_file, is_in_build_folder, is_tool_folder};
use super::cleanup::remove_folder;
use super::outside_git::overwritten_work;
use super::presence::{accepted_files, gone_from_checkout};
use super::tree::{Difference, Node};
use super::working_copy::Workspace;
use crate::problem::{FileContext, Result};
use crate::run::{FilePath, Head, ObjectId};

pub const SALVAGE_DAYS: u64 = 30;
const LARGEST_FILE: u64 = 256 << 10;
const MOST_FILES: usize = 100;

/// Links the newest small files of the ignored build folders into `place`, and gives their paths.
pub fn salvage(workspace: &Workspace, place: &Path) -> Result<Vec<PathBuf>> {
    let (top, mut found) = (&workspace.top, Vec::new());
    let mut unseen: Vec<_> = workspace.scanner.hidden().iter().map(|(root, _)| root.as_path().to_owned()).collect();
    unseen.retain(|root| !root.ancestors().skip(1).any(|above| above != "" && is_tool_folder(top, above)));
    while let Some(path) = unseen.pop() {
        // What cannot be read cannot be kept, and must not keep the workspace for ever.
        let Ok(metadata) = top.join(&path).symlink_metadata() else { continue };
        if metadata.is_dir() && !is_tool_folder(top, &path) {
            let entries = fs::read_dir(top.join(&path)).into_iter().flatten().flatten();
            unseen.extend(entries.map(|entry| entry.file_name()).filter(|it| it != ".git").map(|it| path.join(it)));
        } else if metadata.is_file() && (1..=LARGEST_FILE).contains(&metadata.len()) {
            found.push((Reverse(metadata.modified().ok()), path));
        }
    }
    found.sort();
    let may_be_work = |path: &PathBuf| !is_build_file(top, path) && is_in_build_folder(top, path);
    let kept: Vec<_> = found.into_iter().map(|(_, path)| path).filter(may_be_work).take(MOST_FILES).collect();
    for path in &kept {
        let link = place.join(path);
        fs::create_dir_all(link.parent().unwrap_or(place))
            .and_then(|()| fs::hard_link(top.join(path), &link))
            .at("write", &link)?;
    }
    Ok(kept)
}

/// Writes into `place` the accepted files whose changes the checkout no longer has, and gives their paths.
pub fn salvage_accepted(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    place: &Path,
) -> Result<Vec<FilePath>> {
    write_copies(
        workspace,
        gone_from_checkout(workspace, accepted_files(workspace, now, receipts, usize::MAX)?)?,
        place,
    )
}

/// The same for the user's own files in which an accept has removed uncommitted work.
pub fn salvage_overwritten(
    workspace: &Workspace,
    now: Head,
    receipts: &[ObjectId],
    place: &Path,
) -> Result<Vec<FilePath>> {
    write_copies(workspace, overwritten_work(workspace, now, receipts, 0)?, place)
}

/// Writes what each change leads to. A further version of one file gets a number.
fn write_copies(workspace: &Workspace, changes: Vec<Difference>, place: &Path) -> Result<Vec<FilePath>> {
    let mut kept = BTreeMap::<_, usize>::new();
    for Difference { path, after, .. } in changes {
        let Some(Node::File { id, saved: true, .. }) = after else { continue };
        let mut copy = place.join(path.as_path());
        if let version @ 2.. = *kept.entry(path).and_modify(|count| *count += 1).or_insert(1) {
            copy.as_mut_os_string().push(format!(".{version}"));
        }
        let mut file =
            fs::create_dir_all(copy.parent().unwrap_or(place)).and_then(|()| File::create(&copy)).at("write", &copy)?;
        workspace.store.copy_to(id, &mut file, &copy)?;
    }
    Ok(kept.into_keys().collect())
}

/// Deletes the places in `folder` whose time is up.
pub fn expire_salvage(folder: &Path) -> Result<()> {
    let oldest = SystemTime::now() - Duration::from_secs(SALVAGE_DAYS * 24 * 60 * 60);
    let is_old = |entry: &fs::DirEntry| entry.metadata().and_then(|it| it.modified()).is_ok_and(|time| time < oldest);
    fs::read_dir(folder).into_iter().flatten().flatten().filter(is_old).try_for_each(|it| remove_folder(&it.path()))
}
