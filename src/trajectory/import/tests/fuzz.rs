//! Mutants of a good file are imported or refused, and what is imported can be reviewed and exported.

use super::try_import_file;
use crate::fuzz::{assert_explained, survives};
use crate::trajectory::{ExportFormat, review_of};

pub fn survives_mutation(text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    survives([text], move |input| {
        std::fs::write(&file, input).unwrap();
        let runs = try_import_file(file.path()).inspect_err(assert_explained).unwrap_or_default().0;
        for imported in runs {
            assert!(imported.feed().entries.into_keys().eq(1..=imported.run.last_step));
            assert!(imported.lines().iter().all(|line| !line.contains(char::is_control)), "{:?}", imported.lines());
            review_of(&imported.patch(0));
            let format = ExportFormat::ALL[input.len() % ExportFormat::ALL.len()];
            assert!(!crate::trajectory::export(imported.report(), format, true).document.is_empty());
        }
    });
}
