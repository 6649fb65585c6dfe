//! Files that share their blocks with another's until one of them is written, as on btrfs, XFS and APFS.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::io::Errno;

use super::status::{mode_of, open_file};
use super::store::copy_hashing;
use super::tree::Node;

/// Stops trying once the file system has refused.
#[derive(Default)]
pub struct Cloner {
    is_refused: AtomicBool,
}

impl Cloner {
    pub fn may_work(&self) -> bool {
        !self.is_refused.load(Relaxed)
    }

    /// Makes `place` a clone of `original`, if that holds `node`. Otherwise it leaves nothing there.
    pub fn clone_file(&self, original: &Path, place: &Path, node: Node) -> Option<File> {
        let Node::File { mode, id, size, .. } = node else { return None };
        let original = open_file(original).ok()?;
        original.metadata().ok().filter(|found| found.is_file() && found.len() == size)?;
        let clone = clone(&original, place).inspect_err(|error| {
            if !matches!(Errno::from_io_error(error), Some(Errno::EXIST | Errno::ACCESS | Errno::NAMETOOLONG)) {
                self.is_refused.store(true, Relaxed);
            }
        });
        let clone = clone.ok()?;
        // The user may have saved the original since it was scanned.
        let is_right = copy_hashing(&clone, &mut io::sink()).is_ok_and(|(found, _)| found == id);
        if is_right && clone.set_permissions(Permissions::from_mode(mode)).is_ok() {
            return Some(clone);
        }
        let _ = fs::remove_file(place);
        None
    }
}

/// Has the files in and below `own` share the blocks of their likes below `model`. Only the disk's use changes.
pub fn share_blocks(cloner: &Cloner, own: &Path, model: &Path) -> io::Result<()> {
    let found = own.symlink_metadata()?;
    if !cloner.may_work() {
        return Ok(());
    } else if found.is_dir() && model.is_dir() {
        let names = fs::read_dir(own)?.map(|entry| entry.map(|it| it.file_name())).collect::<io::Result<Vec<_>>>()?;
        return names.iter().try_for_each(|name| share_blocks(cloner, &own.join(name), &model.join(name)));
    }
    // A file with several names would lose the others.
    let is_worth_it = found.is_file() && found.nlink() == 1 && found.blocks() > 0;
    if !is_worth_it || !model.symlink_metadata().is_ok_and(|other| other.len() == found.len()) {
        return Ok(());
    }
    let ((id, size), place) = (copy_hashing(open_file(own)?, &mut io::sink())?, own.with_file_name(".foredeck-clone"));
    match cloner.clone_file(model, &place, Node::File { mode: mode_of(&found), id, size, saved: false }) {
        Some(clone) => clone.set_modified(found.modified()?).and_then(|()| fs::rename(&place, own)),
        None => Ok(()),
    }
}

#[cfg(target_os = "linux")]
fn clone(original: &File, place: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let clone = File::options().read(true).write(true).create_new(true).mode(0o600).open(place)?;
    rustix::fs::ioctl_ficlone(&clone, original).inspect_err(|_| drop(fs::remove_file(place)))?;
    Ok(clone)
}

#[cfg(not(target_os = "linux"))]
fn clone(original: &File, place: &Path) -> io::Result<File> {
    rustix::fs::fclonefileat(original, rustix::fs::CWD, place, rustix::fs::CloneFlags::NOFOLLOW)?;
    open_file(place).inspect_err(|_| drop(fs::remove_file(place)))
}
