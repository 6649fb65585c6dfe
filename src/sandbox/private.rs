//! The supervisor's reads and writes in a run's private folders.
//!
//! A contained program may have put a link anywhere in them, and outside the sandbox it would lead to the user's files.
//! So no link is followed.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat, renameat};
use serde_json::{Map, Value};

use super::layout::Layout;

const LARGEST_COPY: u64 = 256 << 20;
const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

/// A file as a contained program finds it at one of the user's paths.
#[derive(Clone)]
pub struct PrivateFile {
    top: PathBuf,
    below: PathBuf,
}

impl PrivateFile {
    /// Nothing if the sandbox shows the user's own file there, or none.
    pub fn at(layout: &Layout, path: &Path) -> Option<Self> {
        Self::below(layout.above(path)?.0, layout, path)
    }

    /// The same for a path that is a mount itself.
    #[cfg(not(target_os = "linux"))]
    pub fn below_mount(layout: &Layout, path: &Path) -> Option<Self> {
        Self::below(layout.above(path.parent()?)?.0, layout, path)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn link_to(&self, target: &Path) -> io::Result<()> {
        let _ = self.remove();
        Ok(rustix::fs::symlinkat(target, self.folder(true)?, self.below.file_name().unwrap_or_default())?)
    }

    fn below(mount: &Path, layout: &Layout, path: &Path) -> Option<Self> {
        let below = path.strip_prefix(mount).ok().filter(|below| below.file_name().is_some())?;
        Some(Self { top: layout.stand_in(mount)?, below: below.to_owned() })
    }

    fn folder(&self, creates: bool) -> io::Result<OwnedFd> {
        let open = |above: &OwnedFd, name| openat(above, name, OFlags::DIRECTORY | SAFELY, Mode::empty());
        let mut folder = openat(CWD, &self.top, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        for name in self.below.parent().into_iter().flatten() {
            if creates {
                let _ = mkdirat(&folder, name, Mode::RWXU);
            }
            folder = open(&folder, name)?;
        }
        Ok(folder)
    }

    pub fn read(&self) -> io::Result<(Vec<u8>, SystemTime)> {
        let file =
            File::from(openat(self.folder(false)?, self.below.file_name().unwrap_or_default(), SAFELY, Mode::empty())?);
        let (mut bytes, modified) = (Vec::new(), file.metadata()?.modified()?);
        file.take(LARGEST_COPY).read_to_end(&mut bytes).map(|_| (bytes, modified))
    }

    pub fn write(&self, bytes: &[u8], mode: Mode) -> io::Result<()> {
        if self.read().is_ok_and(|(present, _)| present == bytes) {
            return Ok(());
        }
        let (folder, temporary) =
            (self.folder(true)?, format!(".tmp-{}", crate::process::random_id().map_err(io::Error::other)?));
        File::from(openat(&folder, &temporary, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | SAFELY, mode)?)
            .write_all(bytes)?;
        Ok(renameat(&folder, &temporary, &folder, self.below.file_name().unwrap_or_default())?)
    }

    /// A script stays executable.
    pub fn copy_from(&self, path: &Path) -> io::Result<()> {
        let file = File::open(path)?;
        let (mode, mut bytes) = (Mode::from_raw_mode(rustix::fs::fstat(&file)?.st_mode), Vec::new());
        file.take(LARGEST_COPY).read_to_end(&mut bytes)?;
        self.write(&bytes, (mode & Mode::XUSR) | Mode::RUSR | Mode::WUSR)
    }

    fn remove(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(
            self.folder(false)?,
            self.below.file_name().unwrap_or_default(),
            rustix::fs::AtFlags::empty(),
        )?)
    }
}

/// An agent's login. Renewing it ends the old one, so the newer of the two files must replace the other.
#[derive(Clone)]
pub struct Login {
    pub users: PathBuf,
    pub own: PrivateFile,
}

impl Login {
    pub fn synchronise(&self) -> io::Result<()> {
        let users = fs::read(&self.users).and_then(|bytes| Ok((bytes, self.users.metadata()?.modified()?)));
        match (users, self.own.read()) {
            // The user has logged out.
            (Err(error), Ok(_)) if error.kind() == io::ErrorKind::NotFound => self.own.remove(),
            (Err(_), _) => Ok(()),
            (Ok((users, _)), Ok((own, _))) if users == own => Ok(()),
            (Ok((users, older)), Ok((own, newer))) if newer > older && is_renewal(&users, &own) => {
                crate::file::replace_durably(&self.users.canonicalize()?, &own).map_err(io::Error::other)
            }
            // The agent may be in the middle of writing it.
            (Ok(_), Ok((_, modified))) if modified.elapsed().is_ok_and(|age| age.as_secs() < 2) => Ok(()),
            (Ok((users, _)), _) => self.own.write(&users, Mode::RUSR | Mode::WUSR),
        }
    }
}

/// Only new values go back to the user: a login that has lost or gained an entry is no renewal.
fn is_renewal(old: &[u8], new: &[u8]) -> bool {
    let entries = |bytes| serde_json::from_slice::<Map<String, Value>>(bytes).ok();
    entries(old)
        .zip(entries(new))
        .is_some_and(|(old, new)| old.len() == new.len() && old.keys().all(|key| new.contains_key(key)))
}

#[cfg(test)]
mod tests {
    use super::super::layout::Mount;
    use super::*;

    fn scene() -> (tempfile::TempDir, PathBuf, PathBuf, PrivateFile) {
        let scratch = tempfile::tempdir().unwrap();
        let (home, own, mut layout) = (scratch.path().join("home"), scratch.path().join("own"), Layout::default());
        [&home.join(".agent"), &own].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        layout.set(&home, Mount::Private(own.clone()));
        let file = PrivateFile::at(&layout, &home.join(".agent/login")).unwrap();
        (scratch, home, own, file)
    }

    #[test]
    fn a_planted_link_leads_nowhere() {
        let (_scratch, home, own, file) = scene();
        fs::write(home.join(".agent/login"), "the user's").unwrap();
        std::os::unix::fs::symlink(home.join(".agent"), own.join(".agent")).unwrap();
        assert!(file.read().is_err() && file.write(b"planted", Mode::RWXU).is_err());
        assert_eq!(fs::read(home.join(".agent/login")).unwrap(), b"the user's");
    }

    #[test]
    fn a_renewed_login_goes_back_and_a_ruined_one_does_not() {
        let (_scratch, home, own, file) = scene();
        let (users, own) = (home.join(".agent/login"), own.join(".agent/login"));
        let login = Login { users: users.clone(), own: file };
        let change = |path: &Path, text: &str, age: u64| {
            fs::write(path, text).unwrap();
            File::open(path).unwrap().set_modified(SystemTime::now() - std::time::Duration::from_secs(age)).unwrap();
            login.synchronise().unwrap();
            [&users, &own].map(|path| fs::read_to_string(path).unwrap())
        };
        assert_eq!(change(&users, r#"{"token":1}"#, 60), [r#"{"token":1}"#; 2]);
        assert_eq!(change(&own, "{}", 50), [r#"{"token":1}"#; 2]);
        assert_eq!(change(&own, r#"{"token":2}"#, 40), [r#"{"token":2}"#; 2]);
        fs::remove_file(&users).unwrap();
        login.synchronise().unwrap();
        assert!(!own.exists() && !users.exists());
    }
}
