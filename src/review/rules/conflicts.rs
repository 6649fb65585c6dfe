//! A merge conflict that is still open, which no test may notice.

use crate::review::file::ChangedFile;
use crate::run::{Finding, FindingKind, SIDE_COPY, Severity};

pub fn find(file: &ChangedFile) -> Option<Finding> {
    let added = |marker: &str| file.added().find(|&line| file.new.text.line(line).starts_with(marker));
    let (line, summary) = match file.path.strip_suffix(SIDE_COPY).filter(|_| file.is_new) {
        Some(original) => (0, format!("A conflict from a sync is still open: this is your version of {original}.")),
        None => (added(">>>>>>> ").and(added("<<<<<<< "))?, "A merge conflict is still open here.".to_owned()),
    };
    Some(file.finding(FindingKind::Conflict, Severity::High, line, "", summary))
}
