//! `gc`.

use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Reply, expect_reply};
use crate::text::size;

pub async fn collect(session: &mut Session, dry_run: bool, force: bool) -> Result<()> {
    let project = session.project().await?;
    let collection = expect_reply!(session.client.call(Command::Collect { project, dry_run, force }).await?, Reply::Collected(collection) => collection)?;
    if session.json {
        output::json(&json!(collection));
        return Ok(());
    }
    let (removed, freed) = if dry_run { ("would be removed", "Would free") } else { ("removed", "Freed") };
    let mut rows: Vec<_> = collection
        .runs
        .iter()
        .map(|run| {
            let fate = run
                .kept_because
                .as_ref()
                .map_or(format!("workspace {removed}"), |reason| format!("kept: {}", reason.replace('\n', "\\n")));
            vec![run.name.clone(), size(run.bytes), fate]
        })
        .collect();
    rows.push(vec![
        "(checkpoints)".to_owned(),
        size(collection.store),
        format!("{} {removed}", size(collection.store_freed)),
    ]);
    output::table(&rows);
    let workspaces: u64 = collection.runs.iter().filter(|run| run.kept_because.is_none()).map(|run| run.bytes).sum();
    output::line(&format!("{freed} {}.", size(workspaces + collection.store_freed)));
    Ok(())
}
