//! What the user has written about a line or a file of a diff.

use crate::run::{Anchor, FilePath, ReviewFile};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub path: FilePath,
    pub old_line: Option<usize>,
    pub new_line: Option<usize>,
    /// In the new file, or for a removed line in the old one. Absent for a comment on the whole file.
    pub anchor: Option<Anchor>,
    pub quote: String,
    pub text: String,
}

impl Comment {
    /// An unchanged line has both numbers, and only the new one is followed.
    pub fn is_at(&self, path: &FilePath, old_line: Option<usize>, new_line: Option<usize>) -> bool {
        self.path == *path && self.new_line == new_line && (new_line.is_some() || self.old_line == old_line)
    }

    /// Moves it to where its line now is. If that is gone, it is about the file, and keeps its quote.
    pub fn follow(&mut self, files: &[ReviewFile]) {
        let is_its =
            |file: &&ReviewFile| file.change.path == self.path || file.renamed_from.as_ref() == Some(&self.path);
        let Some((file, anchor)) = files.iter().find(is_its).zip(self.anchor.as_ref()) else { return };
        let (old, new) = file.change.texts().unwrap_or_default();
        let (text, own) = if self.new_line.is_some() { (new, &mut self.new_line) } else { (old, &mut self.old_line) };
        *own = anchor.find(text);
        self.anchor = own.map(|line| Anchor::new(text, line));
        self.old_line = self.old_line.filter(|_| self.new_line.is_none() && self.anchor.is_some());
        self.path = file.change.path.clone();
    }
}
