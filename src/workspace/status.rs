//! What the file system says about a path, and when that can stand in for its content.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};

const NANOSECONDS: i64 = 1_000_000_000;

/// A device and an inode.
pub type Identity = (u64, u64);

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: FileType,
    pub mode: u32,
    /// A file with other names, through which it can be written unseen by a watcher.
    pub is_linked: bool,
    pub identity: Identity,
    pub stamp: Stamp,
}

/// While a settled stamp is unchanged, so is the file, or the list of names in the folder.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    modified: i64,
    changed: i64,
}

impl Status {
    /// Does not follow a link.
    pub fn within(folder: impl AsFd, name: &[u8]) -> rustix::io::Result<Self> {
        rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map(Self::from)
    }

    pub fn is_folder(&self) -> bool {
        self.kind == FileType::Directory
    }
}

impl From<Stat> for Status {
    #[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, rest: i64| seconds.wrapping_mul(NANOSECONDS).wrapping_add(rest);
        let kind = FileType::from_raw_mode(stat.st_mode);
        Self {
            kind,
            mode: stat.st_mode as u32 & 0o7777,
            is_linked: kind != FileType::Directory && stat.st_nlink > 1,
            identity: (stat.st_dev as u64, stat.st_ino as u64),
            stamp: Stamp {
                size: stat.st_size as u64,
                inode: stat.st_ino as u64,
                modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
                changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            },
        }
    }
}

impl Stamp {
    pub const LENGTH: usize = 32;

    pub fn encode(self) -> [[u8; 8]; 4] {
        [self.size, self.inode, self.modified as u64, self.changed as u64].map(u64::to_le_bytes)
    }

    pub fn decode(bytes: &[u8; Self::LENGTH]) -> Self {
        let [size, inode, modified, changed] =
            std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        Self { size, inode, modified: modified as i64, changed: changed as i64 }
    }

    pub fn changed(self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed.max(0) as u64)
    }

    /// Nothing for a file that changed too recently to trust: a second write within the same
    /// tick of the file system's clock would leave the stamp as it is.
    pub fn settled(self, scan_began: SystemTime) -> Option<Self> {
        let tick = if self.changed % NANOSECONDS == 0 { Duration::from_secs(2) } else { Duration::from_millis(50) };
        (self.changed() + tick < scan_began).then_some(self)
    }
}

/// Opens a file without following a link or waiting on a pipe that has just taken its place.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}
