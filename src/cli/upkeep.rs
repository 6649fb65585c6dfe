//! `gc`.

use serde_json::json;

use super::output;
use super::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, DiskUse, PodUse, Reply, expect_reply};
use crate::text::size;

pub async fn collect(session: &mut Session, dry_run: bool, force: bool) -> Result<()> {
    let project = session.project().await?;
    let collection = expect_reply!(session.client.call(Command::Collect { project, dry_run, force }).await?, Reply::Collected(collection) => collection)?;
    if session.json {
        output::json(&json!(collection));
        return Ok(());
    }
    let (removed, freed) = if dry_run { ("would be removed", "Would free") } else { ("removed", "Freed") };
    let row = |folder: &DiskUse, removed: &str| {
        let kept = folder.kept_because.as_ref().map(|reason| format!("kept: {}", reason.replace('\n', "\\n")));
        vec![folder.name.clone(), size(folder.bytes), kept.unwrap_or(removed.to_owned())]
    };
    let mut rows: Vec<_> = collection.runs.iter().map(|run| row(run, &format!("workspace {removed}"))).collect();
    let shared = || collection.spare.iter().chain(&collection.caches);
    rows.extend(shared().map(|folder| row(folder, removed)));
    for PodUse { name, kept_because } in &collection.pods {
        let fate = kept_because.as_ref().map_or(format!("pod {removed}"), |reason| format!("kept: {reason}"));
        rows.push(vec![name.clone(), String::new(), fate]);
    }
    rows.push(vec![
        "(checkpoints)".to_owned(),
        size(collection.store),
        format!("{} {removed}", size(collection.store_freed)),
    ]);
    output::table(&rows);
    let folders = collection.runs.iter().chain(shared()).filter(|folder| folder.kept_because.is_none());
    output::line(&format!(
        "{freed} {}.",
        size(folders.map(|folder| folder.bytes).sum::<u64>() + collection.store_freed)
    ));
    Ok(())
}
