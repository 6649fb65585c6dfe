//! Comparing files line by line, the same way for counts, patches and the screen.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

/// Past this, a comparison settles for a correct diff that is not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);
/// How many pairs of lines are compared word by word.
const MOST_COMPARED: usize = 40_000;
/// Lines that share this much of their words are versions of each other.
const ALIKE_PERCENT: usize = 50;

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

/// Which line of `old` each line of `new` replaces, if any, as pairs of their places in rising order.
///
/// Lines that share most of their words belong together. Between those, lines are paired if as many came as went.
pub fn pair_up(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize)> {
    let [old_words, new_words] = [old, new].map(|lines| match old.len() * new.len() <= MOST_COMPARED {
        true => lines.iter().map(|line| words(line)).collect(),
        false => Vec::new(),
    });
    let mut alike = Vec::new();
    for (was, is) in (0..old_words.len()).flat_map(|was| (0..new_words.len()).map(move |is| (was, is))) {
        let percent = shared_percent(&old_words[was], &new_words[is]);
        alike.extend((percent >= ALIKE_PERCENT).then_some((Reverse(percent), was.abs_diff(is), was, is)));
    }
    alike.sort_unstable();
    let mut pairs = BTreeSet::new();
    for (_, _, was, is) in alike {
        if pairs.iter().all(|&(other_was, other_is)| was != other_was && was.cmp(&other_was) == is.cmp(&other_is)) {
            pairs.insert((was, is));
        }
    }
    let mut next = (0, 0);
    for (was, is) in pairs.clone().into_iter().chain([(old.len(), new.len())]) {
        if was - next.0 == is - next.1 {
            pairs.extend((next.0..was).zip(next.1..is));
        }
        next = (was + 1, is + 1);
    }
    pairs.into_iter().collect()
}

/// Whether two lines share most of their words.
pub fn are_alike(one: &[u8], other: &[u8]) -> bool {
    shared_percent(&words(one), &words(other)) >= ALIKE_PERCENT
}

/// Each sign is a word too.
fn words(line: &[u8]) -> BTreeSet<Vec<u8>> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let words = line[..line.len().min(1000)].chunk_by(|one, next| is_letter(one) && is_letter(next));
    words.filter(|word| !word[0].is_ascii_whitespace()).map(<[u8]>::to_ascii_lowercase).collect()
}

/// A long word counts for more than a short one.
fn shared_percent(one: &BTreeSet<Vec<u8>>, other: &BTreeSet<Vec<u8>>) -> usize {
    let shared: usize = one.intersection(other).map(Vec::len).sum();
    200 * shared / one.iter().chain(other).map(Vec::len).sum::<usize>().max(1)
}

/// Lines with their endings. As in git, only `\n` ends one.
pub fn split(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Git's rule: a zero byte near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}
