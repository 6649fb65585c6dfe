//! A file that is read in pieces. It may be compressed, or grow or be written again meanwhile.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::problem::{FileContext, Problem, Result};
use crate::text::size;

/// Of a compressed file, this counts what it unpacks to.
const LARGEST_FILE: u64 = 2 << 30;
/// How many of the bytes last read must still be there for the file to count as the same.
const WITNESS: usize = 1024;

pub struct Source {
    pub path: PathBuf,
    inode: u64,
    /// Absent while the file is closed.
    stream: Option<Box<dyn Read + Send>>,
    offset: u64,
    witness: Vec<u8>,
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zst"))
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_file(path)?;
        let metadata = file.metadata().at("read", path)?;
        if metadata.len() > LARGEST_FILE {
            return Err(too_large(path));
        }
        let stream: Box<dyn Read + Send> =
            if is_compressed(path) { Box::new(zstd::Decoder::new(file).at("read", path)?) } else { Box::new(file) };
        Ok(Self { path: path.to_owned(), inode: metadata.ino(), stream: Some(stream), offset: 0, witness: Vec::new() })
    }

    /// Unpacks a compressed file to its end, so that a fault in it is found before half a run has been made.
    pub fn check(path: &Path) -> Result<()> {
        let mut source = Self::open(path)?;
        while is_compressed(path) && !source.read(1 << 20)?.is_empty() {}
        Ok(())
    }

    /// At most `length` bytes, and none at the end.
    pub fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        let (mut bytes, is_compressed) = (Vec::new(), is_compressed(&self.path));
        if self.stream.is_none() && !is_compressed {
            let mut file = open_file(&self.path)?;
            file.seek(SeekFrom::Start(self.offset)).at("read", &self.path)?;
            self.stream = Some(Box::new(file));
        }
        let Some(stream) = &mut self.stream else { return Ok(bytes) };
        match stream.take(length as u64).read_to_end(&mut bytes) {
            Err(error) if is_compressed && error.raw_os_error().is_none() => return Err(damaged(&self.path, &error)),
            result => result.at("read", &self.path)?,
        };
        self.offset += bytes.len() as u64;
        if is_compressed && self.offset > LARGEST_FILE {
            return Err(too_large(&self.path));
        }
        self.stream.take_if(|_| is_compressed && bytes.is_empty());
        self.witness.extend(&bytes[bytes.len().saturating_sub(WITNESS)..]);
        self.witness.drain(..self.witness.len().saturating_sub(WITNESS));
        Ok(bytes)
    }

    /// Until the next read. A session may have more subagents than a process may have open files.
    pub fn close(&mut self) {
        self.stream.take_if(|_| !is_compressed(&self.path));
    }

    /// Whether the file was cut short, overwritten or replaced. One that is gone may come back.
    pub fn is_rewritten(&self) -> bool {
        let Ok(file) = open_file(&self.path) else { return false };
        let mut present = vec![0; self.witness.len()];
        let is_intact = file.read_exact_at(&mut present, self.offset - self.witness.len() as u64).is_ok();
        !(is_intact && present == self.witness && file.metadata().is_ok_and(|now| now.ino() == self.inode))
    }
}

fn open_file(path: &Path) -> Result<File> {
    // Opening a pipe would wait for ever.
    if !path.metadata().at("read", path)?.is_file() {
        return Err(Problem::new(format!("{} is not a file", path.display()), "Name one log or trajectory file."));
    }
    File::open(path).at("read", path)
}

fn too_large(path: &Path) -> Problem {
    let verb = if is_compressed(path) { "unpacks to more" } else { "is larger" };
    let cause = format!("{} {verb} than {}, the most that is imported", path.display(), size(LARGEST_FILE));
    Problem::new(cause, "Split its text between lines, for example with `split -C 1G`.")
}

fn damaged(path: &Path, error: &io::Error) -> Problem {
    let fault = match error.kind() {
        io::ErrorKind::UnexpectedEof => "is cut off: its compressed data ends too soon".to_owned(),
        _ => format!("is damaged, or is not compressed with zstd: {error}"),
    };
    Problem::new(
        format!("{} {fault}", path.display()),
        "Copy it again. Or save what `zstd -dc` can still unpack to a .jsonl file, and import that.",
    )
}
