//! Finds a program that has a file open for writing. Only Linux tells, and only of the user's own processes.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

pub struct Writer {
    pub program: String,
    pub pid: u32,
    pub file: PathBuf,
}

/// The paths must have no symbolic link in them.
pub fn find_writer(files: &HashSet<PathBuf>) -> Option<Writer> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let file = fs::read_dir(process.path().join("fd")).ok()?.flatten().find_map(|descriptor| {
            let file = fs::read_link(descriptor.path()).ok().filter(|file| files.contains(file))?;
            // The link's own mode says how the file was opened.
            (descriptor.metadata().ok()?.permissions().mode() & 0o200 != 0).then_some(file)
        })?;
        let program = fs::read(process.path().join("comm")).ok()?;
        Some(Writer { program: String::from_utf8_lossy(&program).trim_end().to_owned(), pid, file })
    })
}
