//! `diff`, `rollback` and `accept`.

use std::io::IsTerminal;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{ChangeSize, StepNumber};
use crate::text::{count, name_some};

pub async fn diff(session: &mut Session, name: &str, step: Option<StepNumber>) -> Result<()> {
    let run = session.find(name).await?.id;
    let reply = session.client.call(Command::Patch { run, step }).await?;
    let (patch, left_out) = expect_reply!(reply, Reply::Patch { patch, left_out } => (patch, left_out))?;
    if session.json {
        output::json(&json!({"patch": patch, "left_out": left_out}));
    } else if std::io::stdout().is_terminal() {
        output::raw(crate::text::visible(&patch.to_string()).as_bytes());
    } else {
        output::raw(&patch.0);
    }
    if !left_out.is_empty() {
        output::note(&format!(
            "warning: too large for checkpoints, so not in this patch: {}",
            name_some(&left_out, 10)
        ));
    }
    Ok(())
}

pub async fn roll_back(session: &mut Session, name: &str, to: StepNumber, dry_run: bool) -> Result<()> {
    let report = expect_reply!(session.steer(name, Order::RollBack { to, dry_run }).await?, Reply::RolledBack(report) => report)?;
    let files = count(report.changes.len(), "file");
    let headline = match dry_run {
        true => format!("Rolling {name} back to step {to} would change {files}."),
        false => format!("Rolled {name} back to step {to}, changing {files}. It is paused."),
    };
    let text = report.lines().iter().fold(headline, |text, line| format!("{text}\n  {line}"));
    session.print(&json!(report), &text);
    Ok(())
}

pub async fn accept(session: &mut Session, name: &str, force: bool) -> Result<()> {
    let effects =
        expect_reply!(session.steer(name, Order::Accept { force }).await?, Reply::Accepted(effects) => effects)?;
    let headline =
        format!("Accepted {name} into your checkout: {}, {}.", count(effects.len(), "file"), ChangeSize::of(&effects));
    let text = effects.iter().fold(headline, |text, effect| format!("{text}\n  {}", effect.path));
    session.print(&json!({"name": name, "changes": effects}), &text);
    Ok(())
}
