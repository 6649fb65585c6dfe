//! One feed of all open runs, in the order in which things happened.

use ratatui::layout::Rect;

use super::canvas::{Canvas, fit, padded, row, width};
use super::{feed, step};
use crate::text::age;
use crate::tui::appearance::Role;
use crate::tui::model::{Region, Target};

/// A run's name keeps one of these, which helps the eye to follow it.
const NAME_ROLES: [Role; 5] = [Role::Function, Role::Keyword, Role::Type, Role::Constant, Role::String];
const LONGEST_NAME: usize = 22;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect) {
    let (model, query) = (canvas.model, &canvas.model.pane_query);
    let mut title = vec![canvas.span("All runs", Role::Strong)];
    title.extend(
        [&model.run_query, query]
            .iter()
            .filter(|query| query.is_set())
            .map(|query| canvas.span(format!(" /{}", query.text), Role::Attention)),
    );
    let inner = canvas.panel(area, title, true);
    canvas.target(area, Target::Region(Region::Tab));
    let (steps, height) = (model.merged(), usize::from(inner.height));
    let place = |wanted| steps.partition_point(|(moment, ..)| *moment < wanted);
    let first = model.merged.cursor.map(place).map_or(steps.len().saturating_sub(height), |cursor| {
        cursor
            - feed::rows_above(
                cursor.saturating_sub(place(model.merged.top.get())),
                cursor,
                steps.len() - cursor,
                height,
            )
    });
    let Some((top, ..)) = steps.get(first) else {
        let text = if query.is_set() { "No step matches." } else { "No open run has done anything yet." };
        return canvas.line(padded(row(inner, 0)), vec![canvas.span(text, Role::Muted)]);
    };
    model.merged.top.set(*top);
    let names = model.tails.keys().filter_map(|run| model.runs.get(run)).map(|run| run.name().len());
    let columns = names.max().unwrap_or(0).min(LONGEST_NAME).min(usize::from(inner.width) / 5);
    for (index, (moment, run, entry)) in steps[first..].iter().take(height).enumerate() {
        let name = fit(vec![canvas.span(run.name(), NAME_ROLES[run.id.0 as usize % NAME_ROLES.len()])], columns);
        let padding = canvas.span(" ".repeat((columns + 2).saturating_sub(width(&name))), Role::Text);
        let when = canvas.span(format!("{:>3}  ", age(model.now.saturating_sub(moment.at))), Role::Muted);
        let prefix = [vec![when], name, vec![padding]].concat();
        step::draw(
            canvas,
            row(inner, index),
            run,
            &step::summarised(entry),
            prefix,
            model.merged.cursor == Some(*moment),
        );
        canvas.target(row(inner, index), Target::Moment(*moment));
    }
    canvas.mark_matches(inner, query);
    if let newer @ 1.. = steps.len().saturating_sub(first + height) {
        canvas.caption(area, vec![canvas.span(format!("↓ {newer} newer"), Role::Muted)]);
    }
}
