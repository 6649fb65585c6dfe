//! Turns a layout into mounts.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{CWD, FileType};
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, move_mount, open_tree, unmount,
};

use super::errors::{checked, during};
use crate::sandbox::layout::{Layout, Mount};
use crate::sandbox::plan::Change;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("pts/ptmx", "/dev/ptmx"),
    ("/proc/self/fd", "/dev/fd"),
    ("/proc/self/fd/0", "/dev/stdin"),
    ("/proc/self/fd/1", "/dev/stdout"),
    ("/proc/self/fd/2", "/dev/stderr"),
];
/// Root could change the machine through these, since they go by the owner and not by capabilities.
const KERNEL_SETTINGS: [&str; 4] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"];
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
/// Codex's sandbox would set these on each mount that lacks them, and fail on one that is a link.
const INERT: MountAttrFlags =
    READ_ONLY.union(MountAttrFlags::MOUNT_ATTR_NOSUID).union(MountAttrFlags::MOUNT_ATTR_NODEV);

/// A copy of the mounts at a path, which is attached nowhere yet.
struct Tree(OwnedFd);

impl Tree {
    fn of(path: &Path, more: OpenTreeFlags) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        Ok(Self(open_tree(CWD, path, flags | more)?))
    }

    fn whole(path: &Path) -> io::Result<Self> {
        Self::of(path, OpenTreeFlags::empty())
    }

    fn restricted(self, attributes: MountAttrFlags) -> io::Result<Self> {
        restrict(self.0.as_raw_fd(), "".as_ref(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, attributes).map(|()| self)
    }

    fn is_folder(&self) -> bool {
        rustix::fs::fstat(&self.0).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_dir())
    }

    /// A file goes on top of a link that is there, rather than where it leads.
    fn attach(self, path: &Path) -> io::Result<()> {
        let follow = if self.is_folder() { MoveMountFlags::MOVE_MOUNT_T_SYMLINKS } else { MoveMountFlags::empty() };
        let attached = move_mount(&self.0, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | follow);
        during(format_args!("mount {}", path.display()), attached)
    }
}

fn restrict(folder: libc::c_int, path: &Path, flags: libc::c_int, attributes: MountAttrFlags) -> io::Result<()> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // The fields of `struct mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let settings: [u64; 4] = [attributes.bits().into(), 0, 0, 0];
    // SAFETY: both pointers are valid for the call, and the size is that of the second.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, folder, name.as_ptr(), flags, settings.as_ptr(), size_of_val(&settings))
    };
    during("make a mount read-only", checked(result as libc::c_int)).map(drop)
}

fn mount_new(kind: &str, path: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    during(format_args!("mount {}", path.display()), mount(kind, path, kind, MountFlags::NOSUID, options))
}

/// What each mount shows, taken while the machine's files can still be reached. What has gone meanwhile is left out.
fn gather(layout: &Layout) -> io::Result<Vec<(&Path, &Mount, Option<Tree>)>> {
    let mut gathered = Vec::new();
    for (path, mount) in layout.mounts() {
        let tree = match mount {
            Mount::ReadOnly(source) => Tree::whole(source).and_then(|tree| tree.restricted(READ_ONLY)).map(Some),
            Mount::Writable(source) | Mount::Private(source) => Tree::whole(source).map(Some),
            Mount::Pinned => {
                Tree::of(path, OpenTreeFlags::AT_SYMLINK_NOFOLLOW).and_then(|it| it.restricted(INERT)).map(Some)
            }
            Mount::Hidden | Mount::Link(_) => Ok(None),
        };
        let is_optional = matches!(mount, Mount::ReadOnly(source) | Mount::Writable(source) if source == path);
        match tree {
            Err(error)
                if is_optional && matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            }
            tree => gathered.push((path, mount, during(format_args!("mount {}", path.display()), tree)?)),
        }
    }
    Ok(gathered)
}

/// Makes sure that there is something to mount on. Says whether there is.
fn make_target(path: &Path, is_folder: bool, is_private: bool) -> bool {
    if is_private && path.symlink_metadata().is_ok_and(|found| found.is_symlink() || found.is_dir() != is_folder) {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    }
    let create = || match is_folder {
        true => fs::create_dir_all(path),
        false => fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| File::create_new(path).map(drop)),
    };
    path.symlink_metadata().is_ok() || create().is_ok()
}

/// Says whether it has mounted an empty folder.
fn attach_one(path: &Path, what: (&Mount, Option<Tree>), is_private: bool) -> io::Result<bool> {
    match what {
        (_, Some(tree)) if make_target(path, tree.is_folder(), is_private) => tree.attach(path)?,
        (Mount::Link(target), _) if fs::read_link(path).ok().as_ref() != Some(target) => {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            let _ = symlink(target, path);
        }
        (Mount::Hidden, _) if path.is_dir() || (is_private && make_target(path, true, true)) => {
            return mount_new("tmpfs", path, c"mode=755").map(|()| true);
        }
        // A device that may not be opened gives "Permission denied", which is plainer than an empty file.
        (Mount::Hidden, _) if path.exists() => {
            Tree::whole("/dev/null".as_ref())?.restricted(MountAttrFlags::MOUNT_ATTR_NODEV)?.attach(path)?
        }
        _ => {}
    }
    Ok(false)
}

fn attach_all(layout: &Layout, gathered: Vec<(&Path, &Mount, Option<Tree>)>) -> io::Result<()> {
    let mut emptied = Vec::new();
    for (path, mount, tree) in gathered {
        let is_private = path.parent().is_some_and(|folder| layout.stand_in(folder).is_some());
        match attach_one(path, (mount, tree), is_private) {
            Ok(true) => emptied.push(path),
            // The machine's programs go on meanwhile, and one has removed the place, such as a socket to be hidden.
            Err(error) if error.kind() == io::ErrorKind::NotFound && path.symlink_metadata().is_err() => {}
            attached => _ = attached?,
        }
    }
    // Only now, since the mounts below them needed their targets.
    emptied.iter().try_for_each(|path| restrict(libc::AT_FDCWD, path, 0, READ_ONLY))
}

pub fn apply(layout: &Layout) -> io::Result<()> {
    during("change mounts", mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC))?;
    // Each mount holds a descriptor until it is attached.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )?;
    let (gathered, devices) = (gather(layout)?, DEVICES.map(|path| (Path::new(path), Tree::whole(path.as_ref()))));
    restrict(libc::AT_FDCWD, "/".as_ref(), libc::AT_RECURSIVE, READ_ONLY)?;
    mount_new("proc", "/proc".as_ref(), c"")?;
    if rustix::process::geteuid().is_root() {
        for path in KERNEL_SETTINGS.map(Path::new).into_iter().filter(|path| path.exists()) {
            Tree::whole(path)?.restricted(READ_ONLY)?.attach(path)?;
        }
    }
    mount_new("tmpfs", "/dev".as_ref(), c"mode=755")?;
    for (path, device) in devices.into_iter().filter(|(_, device)| device.is_ok()) {
        File::create_new(path).and(device)?.restricted(READ_ONLY)?.attach(path)?;
    }
    ["/dev/pts", "/dev/shm"].into_iter().try_for_each(fs::create_dir)?;
    mount_new("devpts", "/dev/pts".as_ref(), c"newinstance,ptmxmode=0666,mode=620")?;
    DEVICE_LINKS.into_iter().try_for_each(|(target, path)| symlink(target, path))?;
    attach_all(layout, gathered)?;
    Ok(rustix::process::setrlimit(rustix::process::Resource::Nofile, limit)?)
}

/// `enter` moves this process from the machine's mounts to the sandbox's.
pub fn change(change: &Change, enter: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let gathered = gather(&change.add)?;
    enter()?;
    for path in &change.remove {
        // It is gone already if the user's program has replaced the file that it was on.
        let _ = unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    }
    let kept: Vec<_> = change.keep.iter().filter_map(|path| Some((path, Tree::whole(path).ok()?))).collect();
    attach_all(&change.add, gathered)?;
    kept.into_iter().filter(|(path, _)| path.exists()).try_for_each(|(path, tree)| tree.attach(path))
}
