//! The order in which to read a change.

use super::file::ChangedFile;
use super::folds;
use super::roles::{self, Role};
use crate::run::{Finding, Fold, ListedFile};

/// Files with findings, as those are sorted; then each source file with its tests; then the rest; then the folds.
pub fn reading_order(files: &[ChangedFile], findings: &[Finding], folds: &[Fold]) -> Vec<ListedFile> {
    let first_finding = |file: &ChangedFile| findings.iter().position(|finding| finding.path == file.path);
    let sources: Vec<_> = files
        .iter()
        .filter(|file| file.role == Role::Source)
        .map(|file| (roles::subject(&file.path), &file.path))
        .collect();
    let place = |file: &ChangedFile| {
        let (finding, subject) = (first_finding(file), roles::subject(&file.path));
        let fold = folds::covering(file, folds).filter(|_| finding.is_none());
        let shared =
            |path: &str| path.split('/').zip(file.path.split('/')).take_while(|(one, other)| one == other).count();
        let tested = sources.iter().filter(|(own, _)| *own == subject).max_by_key(|(_, path)| shared(path));
        let (group, beside) = match (file.role, tested) {
            (Role::Source, _) => (0, file.path.clone()),
            (Role::Test, Some((_, source))) => (0, (*source).clone()),
            (Role::Test, None) => (1, String::new()),
            (Role::Other, _) => (2, String::new()),
            _ => (3, String::new()),
        };
        (finding.unwrap_or(usize::MAX), fold, group, beside, file.role == Role::Test, file.path.clone())
    };
    let mut places: Vec<_> = files.iter().map(place).collect();
    places.sort();
    places.into_iter().map(|(_, fold, .., path)| ListedFile { path, fold }).collect()
}
