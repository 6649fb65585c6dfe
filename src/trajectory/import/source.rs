//! A file that is read in pieces, and may grow or be written again meanwhile.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::problem::{FileContext, Problem, Result};
use crate::text::size;

const LARGEST_FILE: u64 = 2 << 30;
const PIECE: usize = 256 << 10;
/// How many of the bytes last read must still be there for the file to count as the same.
const WITNESS: usize = 1024;

pub struct Source {
    pub path: PathBuf,
    file: File,
    offset: u64,
    witness: Vec<u8>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = path.metadata().at("read", path)?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(Problem::new(format!("{} is not a file", path.display()), "Name one log or trajectory file."));
        }
        if metadata.len() > LARGEST_FILE {
            let cause = format!("{} is larger than {}, the most that is imported", path.display(), size(LARGEST_FILE));
            return Err(Problem::new(cause, "Split it between lines, for example with `split -C 1G`."));
        }
        Ok(Self { path: path.to_owned(), file: File::open(path).at("read", path)?, offset: 0, witness: Vec::new() })
    }

    pub fn read(&mut self, at_least: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&self.file).take(at_least.max(PIECE) as u64).read_to_end(&mut bytes).at("read", &self.path)?;
        self.offset += bytes.len() as u64;
        self.witness.extend(&bytes[bytes.len().saturating_sub(WITNESS)..]);
        self.witness.drain(..self.witness.len().saturating_sub(WITNESS));
        Ok(bytes)
    }

    /// Starts again from the top if the file was cut short, overwritten or replaced. One that is gone may come back.
    pub fn reopen_if_rewritten(&mut self) -> bool {
        let mut present = vec![0; self.witness.len()];
        let is_intact = self.file.read_exact_at(&mut present, self.offset - self.witness.len() as u64).is_ok();
        let inodes = self.path.metadata().and_then(|named| Ok((named.ino(), self.file.metadata()?.ino())));
        let is_same = is_intact && present == self.witness && inodes.is_ok_and(|(named, open)| named == open);
        !is_same && Self::open(&self.path).map(|source| *self = source).is_ok()
    }
}
