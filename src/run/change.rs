//! Changes to files, as they travel from a workspace to a screen.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Ends the name of the checkout's version of a file whose conflict cannot be marked inside it.
pub const SIDE_COPY: &str = ".from-checkout";
/// Is in the last step of a discarded run if the user must be told of a copy that was kept.
pub const COPY_KEPT: &str = "A copy is kept for";

/// Bytes that are usually text: a JSON string when they are UTF-8, else an array of numbers.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "BytesOnWire", into = "BytesOnWire")]
pub struct Bytes(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum BytesOnWire {
    Text(String),
    Raw(Vec<u8>),
}

impl From<BytesOnWire> for Bytes {
    fn from(wire: BytesOnWire) -> Self {
        match wire {
            BytesOnWire::Text(text) => Self(text.into_bytes()),
            BytesOnWire::Raw(bytes) => Self(bytes),
        }
    }
}

impl From<Bytes> for BytesOnWire {
    fn from(bytes: Bytes) -> Self {
        String::from_utf8(bytes.0).map_or_else(|error| Self::Raw(error.into_bytes()), Self::Text)
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        Self(text.as_bytes().to_vec())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", self.0.escape_ascii())
    }
}

/// A path from the top of a project, with `/` between its names. The top itself is empty.
pub type FilePath = Bytes;

impl FilePath {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn child(&self, name: &[u8]) -> Self {
        if self.0.is_empty() { Self(name.to_vec()) } else { Self([&self.0, &b"/"[..], name].concat()) }
    }

    /// The folders above this path, outermost first, without the top.
    pub fn parents(&self) -> impl DoubleEndedIterator<Item = Self> + '_ {
        (0..self.0.len()).filter(|&index| self.0[index] == b'/').map(|index| Self(self.0[..index].to_vec()))
    }

    /// Whether this is `other` or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.as_path().starts_with(other.as_path())
    }
}

/// One file before and after. A missing side means that it was created or deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: FilePath,
    pub before: Option<FileVersion>,
    pub after: Option<FileVersion>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    /// Permission bits; absent for a symbolic link and where an agent did not say.
    pub mode: Option<u32>,
    pub size: u64,
    /// Absent for an edit that is only proposed.
    pub id: Option<super::ObjectId>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(Bytes),
    Link(Bytes),
    Binary,
    TooLarge,
}

impl FileChange {
    /// Both sides, if they can be compared line by line. A missing side is empty.
    pub fn texts(&self) -> Option<(&[u8], &[u8])> {
        fn text(version: Option<&FileVersion>) -> Option<&[u8]> {
            match version.map(|version| &version.content) {
                Some(Content::Text(bytes) | Content::Link(bytes)) => Some(&bytes.0),
                Some(Content::Binary | Content::TooLarge) => None,
                None => Some(&[]),
            }
        }
        text(self.before.as_ref()).zip(text(self.after.as_ref()))
    }
}

impl FileVersion {
    pub fn text(text: &str) -> Self {
        Self { mode: None, id: None, size: text.len() as u64, content: Content::Text(text.into()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeSize {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

impl fmt::Display for ChangeSize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "+{} −{}", self.added, self.removed)
    }
}

/// What was seen on disk to have happened to one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEffect {
    pub path: FilePath,
    pub kind: EffectKind,
    /// False for a file that is now too large for checkpoints.
    pub saved: bool,
    /// The one function that all the changed lines lie in.
    #[serde(skip)]
    pub function: Option<String>,
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    Created,
    Changed,
    Deleted,
}

impl ChangeSize {
    pub fn of(effects: &[FileEffect]) -> Self {
        Self {
            files: effects.len(),
            added: effects.iter().map(|effect| effect.added).sum(),
            removed: effects.iter().map(|effect| effect.removed).sum(),
        }
    }
}

/// What a rollback did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollbackReport {
    pub changes: Vec<FileEffect>,
    /// Paths that stay as they are, because checkpoints do not hold them.
    pub not_covered: Vec<FilePath>,
    /// Refs in the workspace that keep the commits made since.
    pub kept_branches: Vec<String>,
    /// Steps since then whose effects may lie outside the workspace.
    pub not_undone: Vec<String>,
    /// The user's own edits and rejects since then, which go too.
    #[serde(default)]
    pub own_steps: Vec<String>,
    /// How many accepts the checkout still holds that are not among the steps which lead to that one.
    #[serde(default)]
    pub accepts_kept: usize,
    /// Whether the agent forgets what came after that step.
    #[serde(default)]
    pub rewinds: bool,
}

impl RollbackReport {
    /// Says that the checkout still holds an accept, and that `undo`, a command or a key, takes it back.
    pub fn accept_warning(&self, undo: &str) -> Option<String> {
        match self.accepts_kept {
            0 => None,
            1 => Some(format!("This goes back past an accept, which your checkout still holds. {undo} takes it back.")),
            many => Some(format!(
                "This goes back past {many} accepts, which your checkout still holds. Each {undo} takes one back."
            )),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let change = |effect: &FileEffect| match effect.kind {
            EffectKind::Created => format!("bring back  {}", effect.path),
            EffectKind::Changed => format!("restore     {}", effect.path),
            EffectKind::Deleted => format!("remove      {}", effect.path),
        };
        let uncovered = self.not_covered.iter().map(|path| format!("not covered {path} (left as it is)"));
        let kept = self.kept_branches.iter().map(|name| format!("later commits are kept in {name}"));
        let outside = self.not_undone.iter().map(|step| format!("not undone  {step}"));
        let own = self.own_steps.iter().map(|step| format!("undo your   {step}"));
        let rewound = self
            .rewinds
            .then(|| "rewind      the conversation: the agent remembers only what led to that step".to_owned());
        let lists =
            [shortened(outside), shortened(own), shortened(self.changes.iter().map(change)), shortened(uncovered)];
        lists.into_iter().flatten().chain(kept).chain(rewound).collect()
    }
}

fn shortened(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    const SHOWN: usize = 100;
    let rest = lines.len().saturating_sub(SHOWN);
    lines.take(SHOWN).chain((rest > 0).then(|| format!("… and {rest} more, which --json lists"))).collect()
}
