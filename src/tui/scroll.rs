//! How far a pane or a dialog is scrolled.

use std::cell::Cell;

/// An offset into content whose length only its view knows, since that depends on wrapping.
#[derive(Debug, Default)]
pub struct Scroll {
    /// Absent until the user has scrolled.
    offset: Option<usize>,
    resting: Cell<usize>,
    limit: Cell<usize>,
}

impl Scroll {
    fn offset(&self) -> usize {
        self.offset.unwrap_or(self.resting.get()).min(self.limit.get())
    }

    pub fn move_by(&mut self, rows: isize) {
        self.offset = Some(self.offset().saturating_add_signed(rows).min(self.limit.get()));
    }

    pub fn is_at_start(&self) -> bool {
        self.offset() == 0
    }

    /// Where it stands as long as the user has not scrolled.
    pub fn rest_at(&self, offset: usize) {
        self.resting.set(offset);
    }

    /// The offset to draw at, for content that can be scrolled by at most `limit`.
    pub fn within(&self, limit: usize) -> usize {
        self.limit.set(limit);
        self.offset()
    }
}
