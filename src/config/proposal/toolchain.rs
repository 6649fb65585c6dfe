//! A folder of the project, and the commands that its files suggest.

use std::path::PathBuf;

/// What one toolchain needs. Commands run in its folder.
#[derive(Default)]
pub(super) struct Toolchain {
    pub(super) name: &'static str,
    pub(super) setup: Vec<String>,
    /// A command whose output Foredeck can read test by test.
    pub(super) tests: Option<String>,
    /// A test command that can only pass or fail.
    pub(super) check: Option<String>,
    pub(super) allow: Vec<String>,
    pub(super) preview: Option<String>,
}

pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    pub(super) fn read(&self, name: &str) -> String {
        crate::file::read_text(&self.0.join(name)).unwrap_or_default()
    }
}

pub(super) fn texts(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
