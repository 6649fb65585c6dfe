//! Runs as files: reading other tools' logs, and writing runs out. Nothing in a file is ever executed.

mod export;
mod import;
mod patch;
mod recent;

pub use export::{Export, ExportFormat, Report, export};
pub use import::{Importer, Update, children, log_name, read_log};
pub use patch::{imported_patch, review_of};
pub use recent::{RecentLog, recent_logs};
