//! The Feed tab: steps in sentences, and the selected step's diff, words or output.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, row, split_bottom, split_top};
use super::{diff, runs};
use crate::narrate;
use crate::run::{FeedEntry, Permission, Run, Speaker, State, Step, StepKind, StepStatus};
use crate::text::{count, duration, name_some, one_line, printable};
use crate::tui::model::{Focus, is_looking};
use crate::tui::theme::Role;

/// How much of a long text is laid out: its end.
const TEXT_SHOWN: usize = 64 << 10;

pub fn draw(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run) {
    let model = canvas.model;
    let shown = model.shown_step();
    if let (Focus::Step, Some(entry)) = (model.focus, shown) {
        return draw_detail(canvas, area, entry);
    }
    let banner = banner(canvas, run, padded(area).width);
    // A short feed leaves the rest of its half to the detail.
    let needed = (model.feed.steps.entries.len() + banner.len() + 1).max(8).min(usize::from(area.height).div_ceil(2));
    let (list, detail) = split_top(area, if shown.is_some() { needed } else { usize::MAX });
    let (list, foot) = split_bottom(list, banner.len().min(usize::from(list.height) * 2 / 3));
    let used = draw_steps(canvas, list, run);
    canvas.lines(padded(Rect { y: list.y + used, ..foot }), banner);
    shown.inspect(|entry| draw_detail(canvas, detail, entry));
}

/// What stands under the last step: a problem, the supervisor's own work, or the closing facts.
fn banner(canvas: &Canvas<'_, '_>, run: &Run, columns: u16) -> Vec<Text> {
    let (feed, mut rows) = (&canvas.model.feed, Vec::new());
    let unseen: Vec<_> = feed
        .steps
        .entries
        .range(feed.seen + 1..)
        .map(|(_, entry)| &entry.step)
        .take_while(|step| step.at < feed.opened)
        .collect();
    if feed.seen > 0 && unseen.len() > 1 {
        rows.push(vec![canvas.span(format!("Since you last looked: {}", digest(&unseen)), Role::Muted)]);
    }
    rows.extend(run.problem.iter().flat_map(|problem| canvas.wrapped(&problem.to_string(), Role::Failure, columns)));
    rows.extend(run.activity.iter().map(|activity| vec![canvas.span(format!("{activity}…"), Role::Working)]));
    if run.state() == State::Ready {
        let changes = format!("{} {}", count(run.unaccepted().files, "file"), run.unaccepted());
        let verified =
            run.progress().verified.and(run.progress().label()).unwrap_or_else(|| "no checks set".to_owned());
        let cost = run.usage.cost.map(|cost| format!(" · ${cost:.2}")).unwrap_or_default();
        rows.push(vec![
            canvas.span(format!("Ready: {changes} · {verified} · {}{cost}", duration(run.worked)), Role::Success),
        ]);
    }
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

/// Gives the number of rows used.
fn draw_steps(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run) -> u16 {
    let (feed, height) = (&canvas.model.feed, usize::from(area.height));
    let end = feed.cursor.map_or(u64::MAX, |cursor| (cursor + height as u64 / 2).max(height as u64));
    // Reads fold only while the feed follows; a cursor can then reach each of them.
    let folds = feed.cursor.is_none() && !canvas.model.shows_raw;
    let mut groups: Vec<Vec<&FeedEntry>> = Vec::new();
    for entry in feed.steps.entries.range(..=end).rev().map(|(_, entry)| entry) {
        let is_full = groups.len() == height;
        match groups.last_mut() {
            Some(group) if folds && is_looking(entry) && is_looking(group[0]) => group.push(entry),
            _ if is_full => break,
            _ => groups.push(vec![entry]),
        }
    }
    let digits = run.last_step.to_string().len();
    for (index, group) in groups.iter().rev().enumerate() {
        let steps: Vec<_> = group.iter().rev().map(|entry| &entry.step).collect();
        let folded = (steps.len() > 1).then(|| Step {
            number: group[0].step.number,
            ..Step::new(StepKind::Read, StepStatus::Ok, narrate::fold(&steps))
        });
        let step = folded.as_ref().unwrap_or(&group[0].step);
        draw_step(canvas, row(area, index), run, step, digits, feed.cursor == Some(step.number));
    }
    groups.len() as u16
}

pub fn draw_step(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run, step: &Step, digits: usize, is_selected: bool) {
    let is_rolled_back = run.is_rolled_back(step.number);
    let (mark_role, text_role) = match (step.speaker, step.status) {
        _ if is_rolled_back => (Role::Muted, Role::Muted),
        (Some(Speaker::User), _) => (Role::User, Role::User),
        (Some(Speaker::Agent), _) => (Role::Muted, Role::Muted),
        (_, StepStatus::Running) if matches!(step.mark(), '!' | '?') => (Role::Attention, Role::Attention),
        (_, StepStatus::Running) => (Role::Working, Role::Text),
        (_, StepStatus::Ok) => (Role::Success, Role::Text),
        (_, StepStatus::Failed | StepStatus::Denied) => (Role::Failure, Role::Text),
    };
    let raw =
        step.command.as_ref().filter(|_| canvas.model.shows_raw).map(|command| format!("$ {}", one_line(command, 300)));
    let left = vec![
        canvas.span(if is_selected { "▌" } else { " " }, Role::Accent),
        canvas.span(format!("{:>digits$} ", step.number), Role::Muted),
        canvas.span(format!("{} ", step.mark()), mark_role),
        canvas.span(raw.as_ref().unwrap_or(&step.summary), text_role),
    ];
    let mut remarks = if is_rolled_back { vec!["rolled back".to_owned()] } else { step.remarks() };
    let elapsed =
        (step.status == StepStatus::Running && step.mark() == '●').then(|| canvas.model.now.saturating_sub(step.at));
    remarks.extend(
        elapsed
            .or(step.milliseconds)
            .filter(|&time| time >= 1000)
            .map(|time| if elapsed.is_some() { crate::text::age(time) } else { duration(time) }),
    );
    let mut right: Text = remarks.iter().map(|remark| canvas.span(format!(" {remark}"), Role::Muted)).collect();
    if let Some(change) = step.change {
        right.extend([vec![canvas.span(" ", Role::Text)], runs::change_size(canvas, change.size)].concat());
    }
    if is_selected {
        canvas.fill(area, Role::Selected);
    }
    canvas.ends(Rect { width: area.width.saturating_sub(1), ..area }, left, right);
}

pub fn tail(text: &str) -> String {
    printable(&text[text.ceil_char_boundary(text.len().saturating_sub(TEXT_SHOWN))..])
}

fn draw_detail(canvas: &mut Canvas<'_, '_>, area: Rect, FeedEntry { step, text }: &FeedEntry) {
    let model = canvas.model;
    let (heading, body) = split_top(area, 1);
    let about = if step.files.is_empty() { String::new() } else { format!(" · {}", name_some(&step.files, 1)) };
    canvas.divider(heading, &format!("Step {}{about}", step.number));
    let (columns, is_open) = (padded(body).width, model.focus == Focus::Step);
    let shows_diff = step.change.is_some() && !model.shows_raw;
    let mut rows = Vec::new();
    if is_open && step.speaker.is_none() {
        rows.extend(canvas.wrapped(&step.summary, Role::Strong, columns));
        let permission = match &step.permission {
            Some(Permission::Policy { rule }) if step.status == StepStatus::Denied => {
                Some(format!("Denied because {rule}."))
            }
            Some(Permission::Policy { rule }) => Some(format!("Allowed because {rule}.")),
            Some(Permission::User) => {
                Some(if step.status == StepStatus::Denied { "You denied it." } else { "You approved it." }.to_owned())
            }
            Some(Permission::Unasked) => Some("The agent did not ask.".to_owned()),
            _ => None,
        };
        rows.extend(permission.iter().flat_map(|permission| canvas.wrapped(permission, Role::Muted, columns)));
    }
    if let Some(command) = step.command.as_ref().filter(|_| is_open || !shows_diff) {
        rows.extend(canvas.labelled(canvas.span("$ ", Role::Accent), command, Role::Text, columns));
    }
    if !text.is_empty() && (!shows_diff || (is_open && step.kind != StepKind::Edit)) {
        let mut output =
            canvas.wrapped(&tail(text), if step.speaker.is_some() { Role::Text } else { Role::Muted }, columns);
        // In the small pane, the end of a text is what matters.
        let room = usize::from(body.height).saturating_sub(rows.len());
        rows.extend(output.drain(if is_open { 0 } else { output.len().saturating_sub(room) }..));
    }
    if rows.is_empty() && !shows_diff {
        rows = canvas.wrapped(&step.summary, Role::Muted, columns);
    }
    diff::draw_below_text(canvas, body, rows, shows_diff.then_some(&model.step_diff), &model.feed.detail_scroll);
}
