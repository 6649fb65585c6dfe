//! The wall: several live feeds side by side.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, fit, padded, row, share, split_bottom, split_top, width};
use super::{facts, runs, step};
use crate::run::{Run, Speaker, Step, StepStatus};
use crate::text::one_line;
use crate::tui::appearance::Role;
use crate::tui::model::{Model, Region, Target};
use crate::tui::prose::wrap;

pub fn heading(model: &Model) -> String {
    let wall = model.wall();
    let page = if wall.pages > 1 { format!(", page {} of {}", wall.page + 1, wall.pages) } else { String::new() };
    format!("wall{page}{}{}", if model.run_query.is_set() { " /" } else { "" }, model.run_query.text)
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect) {
    let wall = canvas.model.wall();
    canvas.target(area, Target::Region(Region::List));
    if wall.runs.is_empty() {
        let inner = padded(canvas.panel(area, Text::new(), false));
        return canvas.line(row(inner, 0), vec![canvas.span("No run matches.", Role::Muted)]);
    }
    let lines = wall.runs.chunks(wall.columns);
    let count = lines.len();
    for (line, runs) in lines.enumerate() {
        let (y, height) = share(area.height, count, line);
        for (index, run) in runs.iter().enumerate() {
            let (x, columns) = share(area.width, wall.columns, index);
            draw_tile(canvas, Rect { x: area.x + x, y: area.y + y, width: columns, height }, run);
        }
    }
}

fn draw_tile(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let (model, (mark, role)) = (canvas.model, super::marks::sign(run));
    let is_selected = model.selected == Some(run.id);
    let mut title = facts::title(canvas, run);
    // In a narrow tile the agent gives way to the state.
    if width(&title) + 6 > area.width.into() {
        title[1] = canvas.span(" · ", Role::Muted);
    }
    if is_selected {
        title[0] = canvas.span(format!(" {} ", run.name()), Role::Tab);
        title[1] = canvas.span(title[1].content.trim_start_matches(" ·"), Role::Muted);
    }
    title.splice(..0, model.marked.contains(&run.id).then(|| canvas.span("■ ", Role::User)));
    title.insert(0, canvas.span(format!("{mark} "), role));
    let inner = canvas.panel(area, title, is_selected);
    canvas.target(area, Target::Run(run.id));
    canvas.caption(area, canvas.joined(facts::of(canvas, run), area.width.saturating_sub(4)));

    let (head, rest) = split_top(inner, 1);
    let counter = runs::counter(canvas, run.progress(), usize::from(head.width) * 2 / 5, 10);
    canvas.ends(padded(head), vec![canvas.span(one_line(&run.assignment.task, 200), Role::Muted)], counter);
    let columns = padded(rest).width;
    let foot = match (&run.problem, &run.activity) {
        _ if !run.requests.is_empty() => super::feed::call_to_answer(canvas, run, columns),
        (Some(problem), _) => {
            canvas.wrapped(&one_line(&problem.cause, usize::from(columns) * 2), Role::Failure, columns)
        }
        (_, Some(activity)) => vec![vec![canvas.span(format!("{activity}…"), Role::Working)]],
        _ => Vec::new(),
    };
    let (steps, end) = split_bottom(rest, foot.len());
    let used = draw_tail(canvas, steps, run);
    canvas.lines(padded(Rect { y: steps.y + used, ..end }), foot);
}

/// The last steps, and under them what the newest is saying or printing. Gives the number of rows used.
fn draw_tail(canvas: &mut Canvas<'_>, area: Rect, run: &Run) -> u16 {
    let Some(tail) = canvas.model.tails.get(&run.id) else { return 0 };
    let (height, entries) = (usize::from(area.height), tail.steps.entries.values().rev());
    let newest = entries
        .clone()
        .next()
        .filter(|entry| entry.step.speaker == Some(Speaker::Agent) || entry.step.status == StepStatus::Running);
    let newest = newest
        .filter(|entry| !entry.text.is_empty() && run.requests.is_empty() && entry.step.speaker != Some(Speaker::User));
    let text = newest
        .map(|entry| step::text_rows(canvas, &entry.step, &entry.text, area.width.saturating_sub(4)))
        .unwrap_or_default();
    let earlier = step::folded(canvas.model, run.id, entries.clone().skip(1)).take(height / 2).count().max(1);
    let text = &text[text.len().saturating_sub(height.saturating_sub(earlier))..];
    // A message stands in place of its own summary.
    let is_message = !text.is_empty() && newest.is_some_and(|entry| entry.step.speaker.is_some());
    let margin = vec![canvas.span("▎ ", Role::Border)];
    let most = if height >= 6 { 2 } else { 1 };
    let steps = step::folded(canvas.model, run.id, entries.skip(is_message.into()));
    let mut room = height - text.len();
    let fitting = steps.map(|own| sentence(canvas, run, &own, padded(area).width, most)).map_while(|rows| {
        room = room.checked_sub(rows.len())?;
        Some(rows)
    });
    let mut rows: Vec<_> = fitting.collect::<Vec<_>>().into_iter().rev().flatten().collect();
    rows.extend(text.iter().map(|row| [margin.as_slice(), row].concat()));
    let used = rows.len() as u16;
    canvas.lines(padded(area), rows);
    used
}

/// A step on at most so many rows, since tiles are narrow.
fn sentence(canvas: &Canvas<'_>, run: &Run, own: &Step, columns: u16, most: usize) -> Vec<Text> {
    let (mut words, right) = step::line(canvas, run, own);
    let (mark, room) = (words.remove(0), usize::from(columns).saturating_sub(2));
    let right = fit(right, room / 2);
    let room = room.saturating_sub(width(&right));
    let mut rows = wrap(&words, room);
    if rows.len() > most {
        rows.truncate(most);
        let last = if most == 1 { words } else { [&rows[most - 1][..], &[canvas.span("…", Role::Muted)]].concat() };
        rows[most - 1] = fit(last, room);
    }
    let padding = canvas.span(" ".repeat(room.saturating_sub(width(&rows[0]))), Role::Text);
    rows[0].extend([padding].into_iter().chain(right));
    let margins = [mark].into_iter().chain(std::iter::repeat(canvas.span("  ", Role::Text)));
    rows.iter_mut().zip(margins).for_each(|(row, margin)| row.insert(0, margin));
    rows
}
