//! The first screen: what to press, and which agents were found.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, split_left, split_top};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent;

const COLUMNS: u16 = 84;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect) {
    let model = canvas.model;
    let inner = padded(canvas.panel(area, vec![canvas.span("Welcome", Role::Strong)], false));
    let columns = inner.width.min(COLUMNS);
    let point = |label: &str, text: &str| {
        canvas.labelled(canvas.span(format!("{label:>3}  "), Role::Accent), text, Role::Text, columns)
    };
    let mut rows = canvas.wrapped("Hand tasks to coding agents, and keep the last word.\n ", Role::Strong, columns);
    if !model.agents.is_empty() && model.agents.iter().all(|agent| agent.missing.is_some()) {
        rows.extend(canvas.wrapped(
            "No agent was found. Set up one of those below, or look around first:",
            Role::Attention,
            columns,
        ));
        rows.extend(point("$", "foredeck demo"));
        rows.extend(canvas.labelled(
            canvas.span("     ", Role::Text),
            "Scripted runs on a sample project. It needs no key and no network.",
            Role::Muted,
            columns,
        ));
    } else {
        for (intent, text) in [
            (Intent::NewRun, "Start a run. It works in a private copy of this project."),
            (Intent::Inbox, "Answer it when it asks a question or wants permission."),
            (Intent::Accept, "Accept its work. Until then your own files do not change."),
        ] {
            rows.extend(point(&model.key_of(intent), text));
        }
    }
    rows.push(Text::new());
    rows.push(vec![canvas.span(if model.agents.is_empty() { "Looking for agents…" } else { "AGENTS" }, Role::Muted)]);
    let (others, listed): (Vec<_>, Vec<_>) = model.agents.iter().partition(|it| it.is_untested && it.missing.is_some());
    for agent in listed {
        let (mark, role) = if agent.missing.is_some() { ('·', Role::Muted) } else { ('✓', Role::Success) };
        let label = canvas.span(format!("{mark} {:<9} ", agent.name), role);
        rows.extend(canvas.labelled(label, agent.missing.as_deref().unwrap_or("installed"), Role::Muted, columns));
    }
    if !others.is_empty() {
        let text = format!("  A new run also offers {} untested agents.", others.len());
        rows.extend(canvas.wrapped(&text, Role::Muted, columns));
    }
    let above = usize::from(inner.height).saturating_sub(rows.len().max(20)) / 3;
    let area = split_left(split_top(inner, above).1, usize::from(inner.width - columns) / 2).1;
    canvas.lines(area, rows);
}
