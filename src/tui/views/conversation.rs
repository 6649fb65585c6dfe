//! The Conversation tab: the task, and all that the user and the agent said.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text};
use super::feed::tail;
use crate::run::{Run, Speaker, StepKind, StepStatus};
use crate::tui::theme::Role;

pub fn draw(canvas: &mut Canvas<'_, '_>, area: Rect, run: &Run) {
    let (model, height) = (canvas.model, usize::from(area.height));
    let turn = |heading: String, role: Role, text: &str| {
        [
            vec![vec![canvas.span(heading, role)]],
            canvas.wrapped(&tail(text.trim()), Role::Text, area.width),
            vec![Text::new()],
        ]
        .concat()
    };
    let said = model.feed.steps.entries.values().rev().filter_map(|entry| {
        let step = &entry.step;
        let remarks: String = step.remarks().iter().map(|remark| format!(" · {remark}")).collect();
        let (who, role) = match (step.speaker, step.kind) {
            (Some(Speaker::User), _) => ("You".to_owned(), Role::User),
            (Some(Speaker::Agent), _) => (run.assignment.agent.clone(), Role::Accent),
            (_, StepKind::Question) => (format!("{} asked", run.assignment.agent), Role::Attention),
            _ if step.status == StepStatus::Denied && !entry.text.is_empty() => (step.summary.clone(), Role::User),
            _ => return None,
        };
        Some(turn(format!("{who} · step {}{remarks}", step.number), role, &entry.text))
    });
    let task = std::iter::once_with(|| turn("You · the task".to_owned(), Role::User, &run.assignment.task));
    // Laid out from the end, and only one screen further than is scrolled.
    let wanted = model.tab_scroll.within(usize::MAX) + height * 3;
    let backwards: Vec<Text> = said.chain(task).flat_map(|rows| rows.into_iter().rev()).skip(1).take(wanted).collect();
    let offset = model.tab_scroll.within(backwards.len().saturating_sub(height));
    let mut rows: Vec<_> = backwards.into_iter().skip(offset).take(height).collect();
    rows.reverse();
    canvas.lines(area, rows);
}
