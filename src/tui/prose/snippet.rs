//! A block of code in a message, which is highlighted apart.

/// A block of code in a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    pub language: String,
    pub code: String,
}

impl Snippet {
    /// Whether this is the other one, perhaps with more of it streamed in.
    pub fn extends(&self, other: &Self) -> bool {
        self.language == other.language && self.code.starts_with(&other.code)
    }
}
