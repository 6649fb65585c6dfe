//! Reading a file safely, and replacing one of Foredeck's own so that a crash or a full disk never leaves half of it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::problem::{FileContext, Result};

pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    beside(path, bytes)?.persist(path).map(drop).at("write", path)
}

/// The same for what must also survive a power cut.
pub fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = beside(path, bytes)?;
    file.as_file().sync_all().at("write", path)?;
    file.persist(path).map(drop).at("write", path)
}

fn beside(path: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let mut file = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder)).at("write in", folder)?;
    file.write_all(bytes).at("write", path).map(|()| file)
}

/// For a file that Foredeck looks for by itself. Opening a named pipe would wait for a writer.
pub fn open(path: &Path) -> std::io::Result<fs::File> {
    if path.metadata()?.file_type().is_fifo() {
        return Err(std::io::Error::other("it is a named pipe, not a file"));
    }
    fs::File::open(path)
}

/// Nothing if the file cannot be read, or is past the limit.
pub fn read_text(path: &Path) -> Option<String> {
    Some(crate::encoding::decode(&crate::limits::read_whole(open(path).ok()?, path).ok()?).lines())
}
