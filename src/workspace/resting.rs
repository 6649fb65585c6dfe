//! Scanners that nobody is using: those of checkouts, and of runs whose task has ended.
//! With them, another run or a late rollback does not read every file again.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::memory::ScanNotes;
use super::scan::Scanner;
use super::walk::ScanRules;
use crate::problem::Result;
use crate::run::ObjectId;

const MOST_SCANNERS: usize = 8;
/// Over this many paths in all, only the newest two stay: enough for a checkout and a run.
const MOST_PATHS: usize = 100_000;

struct Resting {
    top: PathBuf,
    size: usize,
    scanner: Scanner,
}

/// The oldest first.
fn resting() -> MutexGuard<'static, Vec<Resting>> {
    static RESTING: Mutex<Vec<Resting>> = Mutex::new(Vec::new());
    RESTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The scanner that was last left for this folder, or a new one.
pub fn take(top: &Path) -> Scanner {
    resting().extract_if(.., |resting| resting.top == top).last().map(|resting| resting.scanner).unwrap_or_default()
}

/// Scans a folder that has no scanner of its own.
pub fn scan(top: &Path, rules: &ScanRules<'_>) -> Result<(ObjectId, ScanNotes)> {
    let mut scanner = take(top);
    let scanned = scanner.scan(top, rules);
    leave(top, scanner);
    scanned
}

pub fn leave(top: &Path, scanner: Scanner) {
    let size = scanner.size();
    if size == 0 {
        return;
    }
    let mut all = resting();
    all.retain(|resting| resting.top != top);
    all.push(Resting { top: top.to_owned(), size, scanner });
    while all.len() > MOST_SCANNERS || (all.len() > 2 && all.iter().map(|it| it.size).sum::<usize>() > MOST_PATHS) {
        all.remove(0);
    }
}
