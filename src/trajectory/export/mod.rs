//! Writes a run as a document.

mod atif;
mod highlight;
mod html;
mod markdown;
mod report;
mod secrets;

use serde::{Deserialize, Serialize};

pub use report::Report;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Atif,
    Markdown,
    Html,
    Swebench,
}

impl ExportFormat {
    pub const ALL: [Self; 4] = [Self::Atif, Self::Markdown, Self::Html, Self::Swebench];

    pub fn name(self) -> &'static str {
        match self {
            Self::Atif => "atif",
            Self::Markdown => "markdown",
            Self::Html => "html",
            Self::Swebench => "swebench",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    pub document: String,
    /// How many different secrets were masked. Absent if masking was off.
    pub masked: Option<usize>,
    pub warnings: Vec<String>,
}

pub fn export(mut report: Report, format: ExportFormat, mask: bool) -> Export {
    if format == ExportFormat::Swebench {
        // Only the patch is written, so only its secrets count.
        report.steps.clear();
        report.verdicts.clear();
        report.run.assignment.task.clear();
    }
    let masked = mask.then(|| secrets::mask(&mut report));
    let document = match format {
        ExportFormat::Atif => atif::write(&report, masked),
        ExportFormat::Markdown => markdown::write(&report, masked),
        ExportFormat::Html => html::write(&report, masked),
        ExportFormat::Swebench => report.prediction(masked),
    };
    Export { document, masked, warnings: report.warnings }
}
