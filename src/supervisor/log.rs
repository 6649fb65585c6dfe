//! `supervisor.log`: what the supervisor decided, and why. `FOREDECK_LOG` sets how much is written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::problem::{FileContext, Problem, Result};

/// At this size the log is renamed to `supervisor.log.1`, which replaces the one before.
const LARGEST: u64 = 4 << 20;
const LONGEST_LINE: usize = 16 << 10;

/// A supervisor that was started on demand has the log as its stderr too, so that a panic is recorded.
pub fn start(path: &Path, is_stderr: bool) -> Result<()> {
    let filter = filter(&std::env::var("FOREDECK_LOG").unwrap_or_default());
    let file = Mutex::new(LogFile { file: open(path).at("open", path)?, path: path.to_owned(), is_stderr });
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false).with_writer(file);
    let targets = filter.clone().unwrap_or_else(|_| at_level(Level::INFO));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(targets))
        .map_err(Problem::internal)?;
    if let Err(cause) = filter {
        tracing::warn!("FOREDECK_LOG is ignored: {cause}");
    }
    Ok(())
}

/// Libraries are left out, since what they log may hold a request's headers.
fn at_level(level: Level) -> Targets {
    Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)
}

fn filter(setting: &str) -> Result<Targets, String> {
    match setting.trim() {
        "" => Ok(at_level(Level::INFO)),
        level => level.parse().map(at_level).map_err(|_| format!("{level:?} is not error, warn, info, debug or trace")),
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

struct LogFile {
    file: File,
    path: PathBuf,
    is_stderr: bool,
}

impl LogFile {
    fn rotate(&mut self) -> io::Result<()> {
        fs::rename(&self.path, self.path.with_added_extension("1"))?;
        self.file = open(&self.path)?;
        if self.is_stderr {
            rustix::stdio::dup2_stderr(&self.file)?;
        }
        Ok(())
    }
}

impl Write for LogFile {
    /// Each call brings one event. It stays one line of plain text, whatever an agent has put into it.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.file.metadata()?.len() >= LARGEST {
            self.rotate()?;
        }
        let line = crate::text::cut_middle(String::from_utf8_lossy(event).trim_end(), LONGEST_LINE);
        self.file.write_all((crate::text::visible(&line).replace('\n', "\\n") + "\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_two_files_of_whole_plain_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("supervisor.log");
        let mut log = LogFile { file: open(&path).unwrap(), path: path.clone(), is_stderr: false };
        let filler = "x".repeat(8000);
        (0..1500).for_each(|number| log.write_all(format!("{number} \x1b[2J\nforged {filler}\n").as_bytes()).unwrap());
        let [older, newer] = [path.with_added_extension("1"), path].map(|path| fs::read_to_string(path).unwrap());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        assert!(older.len().max(newer.len()) as u64 <= LARGEST + 9000 && !newer.contains('\x1b'));
        let numbers: Vec<u32> =
            (older + &newer).lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
        assert_eq!(numbers, (numbers[0]..1500).collect::<Vec<_>>());
    }
}
