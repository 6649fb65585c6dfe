//! The Feed tab: steps in sentences, and the selected step's diff, words or output.

use std::borrow::Cow;

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, row, split_bottom, split_left, split_top};
use super::{findings, step};
use crate::run::{FeedEntry, RequestDetail, Run, RunId, State, Step, StepKind, StepNumber, StepStatus};
use crate::text::{count, duration};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent;
use crate::tui::model::{Divider, Focus, Model, Target};

/// From this width on, the step stands beside the feed.
const ROOM_BESIDE: u16 = 150;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let model = canvas.model;
    let shown = model.shown_step();
    if let (Focus::Step, Some(entry)) = (model.focus, shown) {
        return step::draw_detail(canvas, area, entry);
    }
    let area = if model.shows_brief(run) { draw_brief(canvas, area, run) } else { area };
    let part = |whole: u16, percent: u16| usize::from(whole) * usize::from(percent) / 100;
    let is_beside = area.width >= ROOM_BESIDE;
    let columns = if is_beside { part(area.width, model.feed_share.unwrap_or(45)) } else { area.width.into() };
    let (list, beside) = split_left(area, columns);
    let banner = banner(canvas, run, padded(list).width);
    // A short feed leaves the rest of its half to the detail.
    let needed = (model.feed.steps.entries.len() + banner.len() + 1).max(8).min(usize::from(area.height).div_ceil(2));
    // An answer is what the run was for, so it gets most of the room.
    let needed = if model.answer().is_some() { banner.len() + model.feed.steps.entries.len().min(3) } else { needed };
    let rows = model.feed_share.map_or(needed, |share| part(area.height, share));
    let (list, below) = split_top(list, if shown.is_some() && !is_beside { rows } else { usize::MAX });
    let (list, foot) = split_bottom(list, banner.len().min(usize::from(list.height) * 2 / 3));
    let used = draw_steps(canvas, list, run);
    canvas.lines(padded(Rect { y: list.y + used, ..foot }), banner);
    let Some(entry) = shown else { return };
    if is_beside {
        let (rule, detail) = split_left(beside, 1);
        canvas.rule(rule);
        step::draw_detail(canvas, detail, entry);
        canvas.target(rule, Target::Divider(Divider::Beside(area)));
    } else {
        step::draw_detail(canvas, below, entry);
        canvas.target(row(below, 0), Target::Divider(Divider::Above(area)));
    }
}

/// Gives the rest of the area.
fn draw_brief(canvas: &mut Canvas<'_>, area: Rect, run: &Run) -> Rect {
    let rows = findings::brief(canvas, run, padded(area).width, true);
    let (top, rest) = split_top(area, rows.len().min(usize::from(area.height) * 3 / 5));
    let (rule, rest) = split_top(rest, 1);
    canvas.lines(padded(top), rows);
    canvas.divider(rule, "Steps");
    rest
}

/// What stands under the last step: a problem, the supervisor's own work, or the closing facts.
fn banner(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let (feed, mut rows) = (&canvas.model.feed, Vec::new());
    let unseen: Vec<_> = feed
        .steps
        .entries
        .range(feed.seen + 1..)
        .map(|(_, entry)| &entry.step)
        .take_while(|step| step.at < feed.opened)
        .collect();
    if canvas.model.playback.is_some() {
        return rows;
    }
    if feed.seen > 0 && unseen.len() > 1 {
        rows.push(vec![canvas.span(format!("Since you last looked: {}", digest(&unseen)), Role::Muted)]);
    }
    rows.extend(run.problem.iter().flat_map(|problem| canvas.wrapped(&problem.to_string(), Role::Failure, columns)));
    let role = if run.throttle.is_some() { Role::Attention } else { Role::Working };
    rows.extend(run.activity.iter().flat_map(|activity| canvas.wrapped(&format!("{activity}…"), role, columns)));
    if let Some(other) = canvas.model.other_agents(run).next().filter(|_| run.is_at_long_limit(canvas.model.now)) {
        let whom = if canvas.model.other_agents(run).count() == 1 { &other.name } else { "another agent" };
        let text = format!("Press {} to go on with {whom}.", canvas.model.key_of(Intent::SwitchAgent));
        rows.extend(canvas.wrapped(&text, Role::Attention, columns));
    }
    // Its own line may have left the screen long ago.
    let is_in_background =
        |step: &StepNumber| feed.steps.entries.get(step).is_none_or(|entry| entry.step.is_background);
    for (step, summary) in run
        .running
        .iter()
        .filter(|(step, _)| **step < run.last_step && feed.is_loaded && is_in_background(step))
        .take(3)
    {
        rows.push(vec![canvas.span(format!("In the background since step {step}: {summary}"), Role::Working)]);
    }
    rows.extend(call_to_answer(canvas, run, columns));
    if run.ending.is_some() {
        let lead = if run.has_given_up() { "It gave up." } else { "It ended on a question." };
        rows.extend(canvas.wrapped(
            &format!("{lead} Press {} to reply.", canvas.model.key_of(Intent::Message)),
            Role::Attention,
            columns,
        ));
    } else if let Some(conflict) = run.open_conflict() {
        let text = format!("{conflict}. Press {} to have the agent finish it.", canvas.model.key_of(Intent::Message));
        rows.extend(canvas.wrapped(&text, Role::Attention, columns));
    } else if run.state() == State::Ready && run.answer().is_some() {
        let text = format!("It changed no file. Press {} to archive it.", canvas.model.key_of(Intent::Archive));
        rows.extend(canvas.wrapped(&text, Role::Success, columns));
    } else if run.state() == State::Ready {
        let changes = format!("{} {}", count(run.unaccepted().files, "file"), run.unaccepted());
        let verified = run.progress().verdict().unwrap_or_else(|| "no checks set".to_owned());
        let cost = run.usage.cost.map(|cost| format!(" · ${cost:.2}")).unwrap_or_default();
        rows.push(vec![
            canvas.span(format!("Ready: {changes} · {verified} · {}{cost}", duration(run.worked)), Role::Success),
        ]);
    }
    rows.extend(super::facts::notes(canvas, run, columns));
    rows
}

fn digest(steps: &[&Step]) -> String {
    let files: std::collections::BTreeSet<_> =
        steps.iter().filter(|step| step.change.is_some()).flat_map(|step| &step.files).collect();
    let commands = steps.iter().filter(|step| step.kind == StepKind::Command).count();
    let failed = steps.iter().filter(|step| step.status == StepStatus::Failed).count();
    let parts = [
        Some(count(steps.len(), "step")),
        (!files.is_empty()).then(|| format!("{} changed", count(files.len(), "file"))),
        (commands > 0).then(|| count(commands, "command")),
        (failed > 0).then(|| format!("{failed} failed")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The steps that fit, oldest first. Around a cursor the window holds still as new steps arrive.
fn window(model: &Model, run: RunId, height: usize) -> Vec<Cow<'_, Step>> {
    let feed = &model.feed;
    let Some(cursor) = feed.cursor else {
        // Reads fold only while the feed follows; a cursor can then reach each of them.
        let mut steps: Vec<_> = match model.shows_raw || model.pane_query.is_set() {
            true => model.steps().rev().take(height).map(step::summarised).collect(),
            false => step::folded(model, run, model.steps().rev()).take(height).collect(),
        };
        steps.reverse();
        return steps;
    };
    let is_match = |entry: &&FeedEntry| model.shows(entry);
    let entries = &feed.steps.entries;
    let before: Vec<_> = entries.range(..cursor).rev().map(|(_, entry)| entry).filter(is_match).take(height).collect();
    let ahead = if model.playback.is_some() { 1 } else { height };
    let after: Vec<_> = entries.range(cursor..).map(|(_, entry)| entry).filter(is_match).take(ahead).collect();
    let kept = before.iter().take_while(|entry| entry.step.number >= feed.top.get()).count();
    let above = rows_above(kept, before.len(), after.len(), height);
    before[..above].iter().rev().chain(&after).take(height).map(|entry| step::summarised(entry)).collect()
}

/// How many rows stand above a cursor: those that did, with a margin at both edges and no room left unused.
pub fn rows_above(kept: usize, before: usize, after: usize, height: usize) -> usize {
    let margin = (height / 4).min(2);
    kept.max(margin).min(height.saturating_sub(margin + 1)).max(height.saturating_sub(after)).min(before)
}

/// The step of a folded subagent stands for all that it did.
fn with_fold<'a>(model: &Model, step: &'a Step) -> Cow<'a, Step> {
    let may_be_folded = step.kind == StepKind::Other && step.is_call && model.feed.is_folded(step.number);
    match may_be_folded.then(|| model.feed.branch(step.number).collect::<Vec<_>>()) {
        Some(branch) if !branch.is_empty() && !model.pane_query.is_set() => {
            Cow::Owned(Step { summary: format!("{} ▸ {}", step.summary, digest(&branch)), ..step.clone() })
        }
        _ => Cow::Borrowed(step),
    }
}

/// Gives the number of rows used.
pub fn draw_steps(canvas: &mut Canvas<'_>, area: Rect, run: &Run) -> u16 {
    let (model, steps) = (canvas.model, window(canvas.model, run.id, area.height.into()));
    model.feed.top.set(steps.first().map_or(0, |step| step.number));
    for (index, step) in steps.iter().enumerate() {
        let mut prefix = if model.is_plain { Text::new() } else { step::number(canvas, run, step) };
        prefix.extend(model.feed.ancestors(step).map(|_| canvas.span("│ ", Role::Muted)));
        step::draw(
            canvas,
            row(area, index),
            run,
            &with_fold(model, step),
            prefix,
            model.feed.cursor == Some(step.number),
        );
        canvas.target(row(area, index), Target::Step(step.number));
    }
    if steps.is_empty() {
        let text = match run.state() {
            _ if !model.feed.is_loaded && run.last_step > 0 => "Loading the steps…",
            _ if model.pane_query.is_set() => "No step matches.",
            State::Queued => "Queued: it starts when another run stops working.",
            State::Starting => "Preparing its workspace and starting the agent…",
            State::Working => "The agent has its task, and has not acted yet…",
            _ => "No steps.",
        };
        canvas.line(padded(row(area, 0)), vec![canvas.span(text, Role::Muted)]);
    }
    (steps.len().max(1) as u16).min(area.height)
}

pub fn call_to_answer(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let Some(request) = run.requests.first() else { return Vec::new() };
    let verb = match request.detail {
        _ if request.plan().is_some() => "read its plan",
        RequestDetail::Approval(_) => "approve or deny",
        RequestDetail::Question(_) => "answer",
        RequestDetail::Alert { .. } => "see why it is held",
    };
    canvas.wrapped(&format!("Press {} to {verb}.", canvas.model.key_of(Intent::Inbox)), Role::Attention, columns)
}
