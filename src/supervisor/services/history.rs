//! The history of past runs, and searching them.

use std::path::Path;

use regex::{Regex, RegexBuilder};

use crate::problem::{Problem, Result};
use crate::process::now;
use crate::run::{Feed, FeedEntry, Hit, Interventions, PastRun, Run};
use crate::supervisor::hub::Hub;
use crate::text::{one_line, printable};

/// Bytes of an excerpt before and after the first word found.
const BEFORE: usize = 40;
const AFTER: usize = 80;

/// Oldest first.
pub async fn history(hub: &Hub, project: Option<&Path>) -> Result<Vec<PastRun>> {
    let mut past = Vec::new();
    for run in hub.journal.runs(project).await?.0.iter().filter(|run| !is_withdrawn(run)) {
        past.push(PastRun::new(run, Interventions::of(&hub.journal.step_forms(run.id).await?), now()));
    }
    Ok(past)
}

/// A run of our own stays on record when it is discarded. An import is simply taken back.
fn is_withdrawn(run: &Run) -> bool {
    run.origin.is_some() && run.phase == crate::run::State::Discarded
}

/// The steps that hold all the words, in any case, with the newest run's first. Also says whether there are more.
pub async fn search(hub: &Hub, project: Option<&Path>, words: &[String], limit: usize) -> Result<(Vec<Hit>, bool)> {
    let pattern = |word: &String| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
    let words: Result<Vec<_>, _> = words.iter().filter(|word| !word.trim().is_empty()).map(pattern).collect();
    let words = words.ok().filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| Problem::usage("there is nothing to search for", "Give a few words."))?;
    let mut hits = Vec::new();
    for run in hub.journal.runs(project).await?.0.iter().rev().filter(|run| !is_withdrawn(run)) {
        let hit = |step, summary: &str, excerpt| Hit {
            id: run.id,
            run: run.name().to_owned(),
            project: run.assignment.project.clone(),
            step,
            summary: one_line(summary, 200),
            excerpt,
        };
        let task = &run.assignment.task;
        hits.extend(excerpt(&words, &[task, run.name()]).map(|excerpt| hit(0, task, excerpt)));
        for page in hub.journal.pages(run) {
            let feed = Feed::of_records(&page.await?);
            for FeedEntry { step, text } in feed.entries.values() {
                let fields = [step.command.as_deref().unwrap_or_default(), text, &step.summary, &step.files.join(" ")];
                hits.extend(excerpt(&words, &fields).map(|excerpt| hit(step.number, &step.summary, excerpt)));
            }
            if hits.len() > limit {
                break;
            }
        }
        if hits.len() > limit {
            hits.truncate(limit);
            return Ok((hits, true));
        }
    }
    Ok((hits, false))
}

fn excerpt(words: &[Regex], fields: &[&str]) -> Option<String> {
    let find = |word: &Regex| fields.iter().find_map(|field| Some((*field, word.find(field)?)));
    let (text, found) = *words.iter().map(find).collect::<Option<Vec<_>>>()?.first()?;
    let start = text.floor_char_boundary(found.start().saturating_sub(BEFORE));
    let end = text.ceil_char_boundary(text.len().min(found.end() + AFTER));
    let [opening, closing] = [start > 0, end < text.len()].map(|is_cut| if is_cut { "…" } else { "" });
    Some(format!("{opening}{}{closing}", one_line(&printable(&text[start..end].replace('\r', "\n")), 300)))
}
