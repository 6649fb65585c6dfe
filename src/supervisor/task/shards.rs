//! A shard's side of moving items: taking over what another has left, and handing over what it has not verified.

use std::path::Path;

use super::changes::reject_as;
use super::control::{halt, save};
use super::parts::Parts;
use super::verifying::change_goal;
use crate::problem::Result;
use crate::run::{Author, Event, FilePath, Goal, Pick, State, StepStatus};
use crate::supervisor::waking::withdraw_holds;
use crate::text::{count, name_some};

pub async fn take_over(parts: &mut Parts, items: Vec<String>, from: &str) -> Result<()> {
    let summary = format!("Took over {} from {from}", count(items.len(), "item"));
    let mut goal = parts.run().assignment.goal.clone();
    goal.items.extend(items);
    change_goal(parts, goal, Author::Foredeck, summary).await
}

/// Whether the item names this file, a folder above it, or its name without the ending.
fn is_named(item: &str, path: &FilePath, folder: &str) -> bool {
    path.as_path().starts_with(Path::new(folder).join(item))
        || path.as_path().file_stem().is_some_and(|stem| stem == item)
}

/// The shard keeps what it has verified, and is verified again on that.
pub async fn hand_over(parts: &mut Parts, items: &[String], to: &[String]) -> Result<()> {
    halt(parts).await;
    withdraw_holds(&mut parts.recorder);
    parts.recorder.enter(State::Paused, None);
    save(parts).await?;
    let mut goal = parts.run().assignment.goal.clone();
    goal.items.retain(|item| !items.contains(item));
    // Its attempts at those items would conflict with the work of whoever takes them.
    if let Some(head) = parts.run().head.filter(|_| !goal.items.is_empty()) {
        let folder = parts.run().assignment.working_folder().to_owned();
        let names = |items: &[String], path: &FilePath| items.iter().any(|item| is_named(item, path, &folder));
        let changed = parts.files.read(move |workspace| workspace.effects(head.base, head.files)).await?;
        let attempts =
            changed.into_iter().map(|it| it.path).filter(|path| names(items, path) && !names(&goal.items, path));
        let picks: Vec<_> = attempts.map(|path| Pick { path, lines: None }).collect();
        if !picks.is_empty() {
            reject_as(parts, picks, Author::Foredeck).await?;
        }
    }
    let to = if to.is_empty() { "other shards".to_owned() } else { name_some(to, 3) };
    let (summary, is_spent) = (format!("Left {} to {to}", count(items.len(), "item")), goal.items.is_empty());
    let verify = goal.verify.clone().filter(|_| !is_spent);
    change_goal(parts, Goal { verify, ..goal }, Author::Foredeck, summary).await?;
    // Foredeck's own notes would send the agent back for items that it no longer has.
    let outbox = &parts.run().outbox;
    if outbox.iter().all(|note| note.step.is_none()) {
        parts.recorder.record(Event::Delivered { notes: outbox.len() });
    }
    if is_spent {
        parts
            .recorder
            .report(StepStatus::Ok, "It has no items left, so its files are not merged. Discard it when you like");
    } else {
        parts.recorder.enter(State::Working, None);
    }
    Ok(())
}
