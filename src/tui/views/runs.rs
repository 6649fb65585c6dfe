//! The list of runs, grouped by who has to act.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, row};
use crate::run::{ChangeSize, Progress, Run, State};
use crate::text::{age, one_line};
use crate::tui::model::{Focus, Group};
use crate::tui::theme::Role;

pub fn sign(run: &Run) -> (char, Role) {
    match (run.requests.first(), run.state()) {
        (Some(request), _) => (request.mark(), Role::Attention),
        (_, State::Failed | State::Interrupted) => ('✗', Role::Failure),
        (_, State::Paused) => ('‖', if run.problem.is_some() { Role::Failure } else { Role::Muted }),
        (_, State::Ready) => ('✓', Role::Success),
        (_, State::Accepted) => ('✓', Role::Muted),
        (_, State::Working) => ('●', Role::Working),
        (_, State::Imported) => ('↓', if run.is_followed() { Role::Working } else { Role::Muted }),
        (_, State::Discarded) => ('×', Role::Muted),
        _ => ('○', Role::Working),
    }
}

/// Solid for what is verified, dark for a verdict on older files, light for what is only claimed.
pub fn bar(canvas: &Canvas<'_, '_>, progress: Progress, cells: usize) -> Text {
    let share = |count: usize| (count.min(progress.target) * cells).checked_div(progress.target).unwrap_or(0);
    let verified = share(progress.verified.unwrap_or(0));
    let claimed = share(progress.claimed).saturating_sub(verified);
    let (solid, role) = if progress.stale { ("▓", Role::Muted) } else { ("█", Role::Success) };
    vec![
        canvas.span(solid.repeat(verified), role),
        canvas.span("▒".repeat(claimed), Role::Working),
        canvas.span("░".repeat(cells - verified - claimed), Role::Border),
    ]
}

pub fn change_size(canvas: &Canvas<'_, '_>, size: ChangeSize) -> Text {
    vec![
        canvas.span(format!("+{}", size.added), Role::Success),
        canvas.span(format!(" −{}", size.removed), Role::Failure),
    ]
}

fn standing(canvas: &Canvas<'_, '_>, run: &Run, columns: u16) -> Text {
    let progress = run.progress();
    match (run.requests.first(), progress.label()) {
        (Some(request), _) => vec![canvas.span(age(canvas.model.now.saturating_sub(request.at)), Role::Muted)],
        (_, Some(label)) => {
            let room = usize::from(columns).saturating_sub(run.name().len() + label.len() + 6).min(10);
            let bar = if room >= 4 { bar(canvas, progress, room) } else { Text::new() };
            [
                bar,
                vec![canvas.span(
                    format!(" {label}"),
                    if progress.verified.is_some() && !progress.stale { Role::Text } else { Role::Muted },
                )],
            ]
            .concat()
        }
        _ if run.unaccepted().files > 0 => change_size(canvas, run.unaccepted()),
        _ => vec![canvas.span(&run.assignment.agent, Role::Muted)],
    }
}

enum ListRow<'a> {
    Heading(Group),
    Name(&'a Run),
    Remark(&'a Run, String, Role),
}

pub fn draw(canvas: &mut Canvas<'_, '_>, area: Rect) {
    let model = canvas.model;
    let inner = canvas.panel(area, vec![canvas.span("Runs", Role::Strong)], model.focus == Focus::Runs);
    let (mut rows, mut group, mut selection_end) = (Vec::new(), None, 0);
    for run in model.listed() {
        if group.replace(Group::of(run)) != Some(Group::of(run)) {
            rows.push(ListRow::Heading(Group::of(run)));
        }
        rows.push(ListRow::Name(run));
        if Group::of(run) != Group::Done {
            let role = if run.requests.is_empty() && run.problem.is_none() { Role::Muted } else { Role::Text };
            rows.push(ListRow::Remark(run, one_line(run.now(), 200), role));
        }
        let collision = model.collisions.iter().find(|collision| collision.run == run.id && collision.same_lines);
        rows.extend(
            collision.map(|collision| ListRow::Remark(run, format!("⇄ {}", collision.label()), Role::Attention)),
        );
        if Some(run.id) == model.selected {
            selection_end = rows.len();
        }
    }
    if rows.is_empty() {
        return canvas.line(row(inner, 0), vec![canvas.span(" No runs yet.", Role::Muted)]);
    }
    let skipped = (selection_end + 2).min(rows.len()).saturating_sub(inner.height.into());
    for (index, list_row) in rows.iter().skip(skipped).take(inner.height.into()).enumerate() {
        let (area, mut margin) = (row(inner, index), canvas.span(" ", Role::Text));
        if matches!(list_row, ListRow::Name(run) | ListRow::Remark(run, ..) if Some(run.id) == model.selected) {
            canvas.fill(area, Role::Selected);
            margin = canvas.span("▌", Role::Accent);
        }
        let area = Rect { width: area.width.saturating_sub(1), ..area };
        match list_row {
            ListRow::Heading(group) => {
                let label = if *group == Group::NeedsYou {
                    "NEEDS YOU".to_owned()
                } else {
                    format!("{group:?}").to_uppercase()
                };
                canvas.line(
                    area,
                    vec![
                        margin,
                        canvas.span(label, if *group == Group::NeedsYou { Role::Attention } else { Role::Muted }),
                    ],
                );
            }
            ListRow::Name(run) => {
                let (mark, role) = sign(run);
                let left = vec![margin, canvas.span(format!("{mark} "), role), canvas.span(run.name(), Role::Strong)];
                canvas.ends(area, left, standing(canvas, run, area.width));
            }
            ListRow::Remark(_, text, role) => canvas.line(area, vec![margin, canvas.span(format!("  {text}"), *role)]),
        }
    }
}
