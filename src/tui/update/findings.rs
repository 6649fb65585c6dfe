//! Getting more findings, and what the user does with them.

use std::collections::BTreeMap;

use super::effect::{Effect, Purpose, steer};
use super::writing;
use crate::protocol::{Command, Order};
use crate::run::{Pick, Review, Run, StepNumber, message_about};
use crate::text::{count, name_some};
use crate::tui::model::Model;
use crate::tui::overlay::{Menu, MenuChoice, MenuItem, Overlay};

const MOST_NAMED: usize = 5;

pub fn prove(run: &Run) -> Effect {
    steer(run.id, if run.evidence.proving.is_some() { Order::StopProving } else { Order::Prove { seconds: None } })
}

/// Another agent than the author comes first.
pub fn offer_reviewers(model: &mut Model, run: &Run) {
    let mut names: Vec<_> =
        model.agents.iter().filter(|offer| offer.missing.is_none()).map(|offer| &offer.name).collect();
    names.sort_by_key(|name| **name == run.assignment.agent);
    let item = |name: &String| {
        let detail = if *name == run.assignment.agent { "wrote it" } else { "" };
        MenuItem::new(name, detail, MenuChoice::Reviewer(run.id, name.clone()))
    };
    match names.into_iter().map(item).collect::<Vec<_>>() {
        _ if !run.has_work() => model.tell("This run has no changes to review."),
        items if items.is_empty() => model.tell("No agent is installed. `foredeck doctor` says how to add one."),
        items => model.overlays.push(Overlay::Menu(Menu::new("Have it reviewed by", items))),
    }
}

pub fn ask_reviewer(run: crate::run::RunId, agent: String) -> Effect {
    let notice = format!("{agent} is reading the changes. Its remarks will join the findings.");
    Effect::Send(Command::AskReviewer { run, agent, name: String::new() }, Purpose::Announced(notice))
}

/// The chosen findings, or else the one under the cursor.
pub fn send(model: &mut Model, run: &Run) -> Vec<Effect> {
    let chosen = std::mem::take(&mut model.changes.chosen_findings);
    let mut findings: Vec<_> =
        model.changes.review.findings.iter().filter(|finding| chosen.contains(&finding.id)).collect();
    findings.extend(model.changes.finding().filter(|_| chosen.is_empty()));
    let (sent, message) = (findings.len(), message_about(&findings));
    if sent == 0 {
        model.tell("Choose a finding first.");
        return Vec::new();
    }
    model.tell(format!("Sending {} to {}.", count(sent, "finding"), run.name()));
    vec![writing::say(run.id, message, false)]
}

pub fn dismiss(model: &mut Model, run: &Run) -> Vec<Effect> {
    let Some(finding) = model.changes.finding() else {
        model.tell("There is no finding here.");
        return Vec::new();
    };
    let order = Order::Dismiss { findings: vec![finding.id.clone()] };
    vec![Effect::Send(Command::Steer { run: run.id, order }, Purpose::Announced(format!("Dismissed: {finding}")))]
}

/// The findings that accepting these picks would take along, a line each.
pub fn among(review: &Review, picks: &[Pick]) -> Vec<String> {
    let covers = |pick: &Pick, line: usize| {
        pick.lines
            .as_ref()
            .is_none_or(|lines| (lines.new.start + 1..=lines.new.end.max(lines.new.start + 1)).contains(&line))
    };
    let own = review
        .findings
        .iter()
        .filter(|it| picks.iter().any(|pick| pick.path.to_string() == it.path && covers(pick, it.line)));
    own.take(MOST_NAMED).map(|finding| format!("{}  {finding}", finding.severity.name())).collect()
}

pub fn offer_steps(model: &mut Model) {
    let mut files: BTreeMap<StepNumber, Vec<String>> = BTreeMap::new();
    for file in model.changes.files.iter() {
        for author in file.hunks.iter().flat_map(|hunk| &hunk.authors) {
            let (paths, path) = (files.entry(author.step).or_default(), file.change.path.to_string());
            paths.extend((paths.last() != Some(&path)).then_some(path));
        }
    }
    let item = |(step, paths): (StepNumber, Vec<String>)| {
        let summary = model
            .feed
            .steps
            .entries
            .get(&step)
            .map_or_else(|| name_some(&paths, 2), |entry| entry.step.summary.clone());
        MenuItem::new(
            format!("{step} {}", crate::text::one_line(&summary, 80)),
            count(paths.len(), "file"),
            MenuChoice::StepFilter(Some(step)),
        )
    };
    let all = MenuItem::new("All steps", "", MenuChoice::StepFilter(None));
    model.overlays.push(Overlay::Menu(Menu::new(
        "Show the changes of",
        std::iter::once(all).chain(files.into_iter().map(item)).collect(),
    )));
}
