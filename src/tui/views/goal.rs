//! The Goal tab: what the supervisor verified, beside what the agent claims.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text};
use super::runs::bar;
use crate::run::{PlanStatus, Run};
use crate::tui::theme::Role;

pub fn draw(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run) {
    let progress = run.progress();
    let mut rows = canvas.labelled(canvas.span("Task  ", Role::Muted), &run.assignment.task, Role::Text, area.width);
    rows.push(Text::new());
    if let Some(label) = progress.label() {
        rows.extend([
            [bar(canvas, progress, 30), vec![canvas.span(format!(" {label}"), Role::Strong)]].concat(),
            Text::new(),
        ]);
    }
    rows.push(vec![canvas.span("VERIFIED by Foredeck", Role::Muted)]);
    if run.assignment.goal.is_empty() {
        rows.extend(canvas.wrapped("This run has no checks, so nothing is verified.", Role::Muted, area.width));
    }
    for (index, check) in run.assignment.goal.checks.iter().enumerate() {
        let (mark, role, outcome) = match run.verdict.as_ref().and_then(|verdict| verdict.checks.get(index)) {
            Some(result) if result.passed => ("✓ ", Role::Success, result.outcome.as_str()),
            Some(result) => ("✗ ", Role::Failure, result.outcome.as_str()),
            None => ("· ", Role::Muted, "not run yet"),
        };
        rows.extend(canvas.labelled(canvas.span(mark, role), &format!("{check}  ({outcome})"), Role::Text, area.width));
    }
    if !run.plan.is_empty() {
        rows.extend([Text::new(), vec![canvas.span("CLAIMED by the agent's plan", Role::Muted)]]);
    }
    for entry in &run.plan {
        let mark = match entry.status {
            PlanStatus::Completed => "[x] ",
            PlanStatus::InProgress => "[>] ",
            PlanStatus::Pending => "[ ] ",
        };
        rows.extend(canvas.labelled(canvas.span(mark, Role::Working), &entry.text, Role::Text, area.width));
    }
    canvas.scrolled(area, rows, &canvas.model.tab_scroll);
}
