//! Reading a file safely, and replacing one of Foredeck's own so that a crash or a full disk never leaves half of it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::limits::{check_values, read_whole};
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

/// Refuses a named pipe, a file that is too large, and JSON or TOML whose values would fill the memory.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = read_whole(open(path).at("read", path)?, path)?;
    if path.extension().is_some_and(|extension| extension == "json" || extension == "toml") {
        check_values(&bytes).map_err(|problem| problem.during(&path.display().to_string()))?;
    }
    Ok(bytes)
}

/// Nothing if the file is absent. One that [`read`] refuses is skipped, and the log says why.
pub fn read_text(path: &Path) -> Option<String> {
    let bytes = path.exists().then(|| read(path))?.inspect_err(|problem| tracing::warn!("skipped: {}", problem.cause));
    Some(crate::encoding::decode(&bytes.ok()?).lines())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_is_parsed_is_refused_for_its_many_values() {
        let folder = tempfile::tempdir().unwrap();
        let [manifest, lockfile] = ["package.json", "yarn.lock"].map(|name| folder.path().join(name));
        [&manifest, &lockfile].iter().for_each(|path| fs::write(path, "{},".repeat(400_000)).unwrap());
        assert!(read(&manifest).unwrap_err().cause.contains("package.json: it has more than the limit of 600000"));
        assert!(read_text(&manifest).is_none() && read_text(&lockfile).is_some());
    }
}
