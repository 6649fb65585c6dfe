//! The Goal tab: what the supervisor verified, beside what the agent claims.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, split_top};
use super::runs::bar;
use crate::run::{GoalRow, ItemState, PlanStatus, Run, Timestamp};
use crate::text::{age, count, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent;

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let figures = figures(canvas, run, area.width);
    let (top, area) = split_top(area, figures.len());
    canvas.lines(top, figures);

    let (plan, mut items, query) = (plan(canvas, run, area.width), run.goal_rows(), &canvas.model.pane_query);
    items.retain(|row| query.matches(row.text) || query.matches(row.word()));
    // A reason gets a row of its own.
    let places: Vec<_> = items
        .iter()
        .flat_map(|row| std::iter::once((row, None)).chain(row.reason.iter().map(move |reason| (row, Some(reason)))))
        .collect();
    let (offset, area) = canvas.viewport(area, plan.len() + places.len(), &canvas.model.tab_scroll);
    let shown = places.into_iter().skip(offset.saturating_sub(plan.len())).take(area.height.into());
    let items = shown.map(|(row, reason)| match reason {
        Some(reason) => vec![canvas.span(format!("{:12}{}", "", one_line(reason, 300)), Role::Muted)],
        None => item(canvas, row),
    });
    let rows: Vec<_> = plan.into_iter().skip(offset).chain(items).collect();
    canvas.lines(area, rows);
}

fn figures(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let (progress, now) = (run.progress(), canvas.model.now);
    let cells = usize::from(columns / 2).min(40);
    let mut rows = vec![vec![canvas.span(one_line(&run.assignment.task, 300), Role::Strong)], Text::new()];
    rows.extend(
        progress
            .verdict()
            .or(progress.label())
            .map(|label| [bar(canvas, progress, cells), vec![canvas.span(format!(" {label}"), Role::Strong)]].concat()),
    );
    let Some(drift) = progress.drift() else {
        let key = canvas.model.key_of(Intent::EditGoal);
        rows.extend(canvas.wrapped(
            &format!("This run has no goal, so nothing is verified. Press {key} to give it one.\n "),
            Role::Muted,
            columns,
        ));
        return rows;
    };
    let end = if run.phase.is_active() { now } else { run.since };
    let rate = run.goal_rate(now).map(|rate| format!(", {rate:.1} a minute")).unwrap_or_default();
    rows.push(Text::new());
    rows.push(vec![
        canvas.span(history(run, end, cells, progress.target), Role::Working),
        canvas.span(format!(" verified over {}{rate}", age(end.saturating_sub(run.created))), Role::Muted),
    ]);
    let facts = format!(
        "claimed {} · drift {drift:+} · {} · {}\n ",
        progress.claimed,
        count(progress.duplicates, "duplicate"),
        count(progress.false_completions, "false completion")
    );
    rows.extend(canvas.wrapped(&facts, Role::Muted, columns));
    rows
}

/// The verified count from the run's start to `end`, one cell for each slice of time.
fn history(run: &Run, end: Timestamp, cells: usize, target: usize) -> String {
    let level = |cell: usize| {
        let moment = run.created + end.saturating_sub(run.created) * (cell as u64 + 1) / cells as u64;
        let verified =
            run.goal_history().iter().take_while(|(at, _)| *at <= moment).last().map_or(0, |(_, verified)| *verified);
        LEVELS[verified.min(target) * (LEVELS.len() - 1) / target.max(1)]
    };
    (0..cells).map(level).collect()
}

fn plan(canvas: &Canvas<'_>, run: &Run, columns: u16) -> Vec<Text> {
    let heading = |text: &str| vec![canvas.span(text, Role::Muted)];
    let mut rows: Vec<_> = (!run.plan.is_empty()).then(|| heading("CLAIMED by the agent's plan")).into_iter().collect();
    for entry in &run.plan {
        let mark = match entry.status {
            PlanStatus::Completed => "[x] ",
            PlanStatus::InProgress => "[>] ",
            PlanStatus::Pending => "[ ] ",
        };
        rows.extend(canvas.labelled(canvas.span(mark, Role::Working), &entry.text, Role::Text, columns));
    }
    let tallies: Vec<_> = run.tallies().iter().map(|tally| tally.sentence()).collect();
    rows.extend((!rows.is_empty()).then(Text::new));
    rows.extend((!tallies.is_empty()).then(|| heading(&format!("CHECKED by Foredeck: {}", tallies.join(", ")))));
    rows
}

fn item(canvas: &Canvas<'_>, row: &GoalRow<'_>) -> Text {
    let (mark, role) = match row.state {
        ItemState::Pending => ('·', Role::Muted),
        ItemState::Attempted => ('●', Role::Working),
        ItemState::Verified => ('✓', Role::Success),
        ItemState::Rejected | ItemState::Regressed => ('✗', Role::Failure),
    };
    vec![
        canvas.span(format!("{mark} {:<10}", row.word()), if row.stale { Role::Muted } else { role }),
        canvas.span(one_line(row.text, 200), Role::Text),
        canvas.span(if row.stale { "  (stale)" } else { "" }, Role::Muted),
    ]
}
