//! Comparing files line by line, the same way for counts, patches and the screen.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

/// Past this, a comparison settles for a correct diff that is not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Comparison<'a> {
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    pub operations: Vec<DiffOp>,
}

impl<'a> Comparison<'a> {
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Self {
        let (old, new) = (split(old), split(new));
        let operations =
            similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
        Self { old, new, operations }
    }

    /// Lines added and lines removed.
    pub fn counts(&self) -> (usize, usize) {
        let changed = self.operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
        changed.fold((0, 0), |(added, removed), operation| {
            (added + operation.new_range().len(), removed + operation.old_range().len())
        })
    }

    /// The old and the new lines of each stretch that differs.
    pub fn edits(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let (mut edits, mut old, mut new) = (Vec::new(), 0, 0);
        for operation in &self.operations {
            // Counted here, since the empty side of an insertion or a deletion is not always given in its place.
            let (removed, added) = (old..old + operation.old_range().len(), new..new + operation.new_range().len());
            (old, new) = (removed.end, added.end);
            edits.extend((operation.tag() != DiffTag::Equal).then_some((removed, added)));
        }
        edits
    }

    pub fn hunks(&self, context: usize) -> Vec<Vec<DiffOp>> {
        similar::group_diff_ops(self.operations.clone(), context)
    }
}

/// Lines with their endings. As in git, only `\n` ends one.
pub fn split(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Git's rule: a zero byte near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}
