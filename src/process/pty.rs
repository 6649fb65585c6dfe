//! A pseudo-terminal. Its bytes are only passed on; nothing here reads them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// The side that stands in for the user.
pub struct Pty(AsyncFd<File>);

fn open(path: &OsStr) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path)
}

impl Pty {
    /// Gives the program's standard streams too.
    pub fn open(size: TerminalSize) -> io::Result<(Self, [Stdio; 3])> {
        let master = open("/dev/ptmx".as_ref())?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let slave = open(OsStr::from_bytes(ptsname(&master, Vec::new())?.as_bytes()))?;
        rustix::io::ioctl_fionbio(&master, true)?;
        // SAFETY: a `File` owns its descriptor, and this one is never replaced.
        let pty = Self(unsafe { AsyncFd::register(master) }?);
        pty.resize(size);
        Ok((pty, [slave.try_clone()?.into(), slave.try_clone()?.into(), slave.into()]))
    }

    pub fn resize(&self, TerminalSize { columns, rows }: TerminalSize) {
        // This fails only once the program has gone.
        let _ = tcsetwinsize(self.0.get_ref(), Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 });
    }

    /// Nothing once every program has closed it. Safe to cancel.
    pub async fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; 16 << 10];
        let length = self.0.async_io(Interest::READABLE, |mut file| file.read(&mut bytes)).await.ok()?;
        bytes.truncate(length);
        (length > 0).then_some(bytes)
    }

    /// Says how many of the keys it took. Safe to cancel.
    pub async fn write(&self, keys: &[u8]) -> io::Result<usize> {
        self.0.async_io(Interest::WRITABLE, |mut file| file.write(keys)).await
    }
}

/// `foredeck terminal PROGRAM…` becomes that program, with the terminal on its input as its controlling one. Neither a
/// keeper nor a sandbox gives it one, and without it the program would not hear of a new size.
pub fn run_in_terminal(program: &OsStr, arguments: &[OsString]) -> io::Error {
    let taken = rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(io::stdin()));
    taken.map_or_else(io::Error::from, |()| Command::new(program).args(arguments).exec())
}
