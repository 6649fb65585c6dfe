//! `export`.

use std::io::IsTerminal;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Reply, expect_reply};
use crate::text::{count, visible};
use crate::trajectory::ExportFormat;

#[derive(Args)]
pub struct ExportArguments {
    run: String,
    #[arg(long, default_value = "markdown", ignore_case = true, value_parser = export_format())]
    format: ExportFormat,
    /// Leave keys, tokens and passwords as they are
    #[arg(long)]
    no_mask: bool,
}

fn export_format() -> impl TypedValueParser<Value = ExportFormat> {
    PossibleValuesParser::new(ExportFormat::ALL.map(ExportFormat::name)).try_map(|name| {
        ExportFormat::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(&name)).ok_or("no such format")
    })
}

pub async fn export(session: &mut Session, ExportArguments { run, format, no_mask }: ExportArguments) -> Result<()> {
    let run = session.find(&run).await?.id;
    let reply = session.client.call(Command::Export { run, format, mask: !no_mask }).await?;
    let export = expect_reply!(reply, Reply::Exported(export) => export)?;
    if session.json && matches!(format, ExportFormat::Markdown | ExportFormat::Html) {
        output::json(&json!({"document": export.document, "masked": export.masked}));
    } else if std::io::stdout().is_terminal() {
        output::raw(visible(&export.document).as_bytes());
    } else {
        output::raw(export.document.as_bytes());
    }
    export.warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
    if let Some(masked @ 1..) = export.masked {
        output::note(&format!("Masked {}; --no-mask turns that off.", count(masked, "secret")));
    }
    Ok(())
}
