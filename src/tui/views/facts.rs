//! What is said about a run on the borders of its panel or tile.

use ratatui::text::Span;

use super::canvas::{Canvas, Text};
use super::runs::sign;
use crate::run::{Confinement, Run, State};
use crate::text::age;
use crate::tui::appearance::Role;

/// From this share of its context on, an agent is about to forget things.
const CROWDED_PERCENT: u64 = 80;

/// The time is that spent at work; waiting for the user does not count.
pub fn title(canvas: &Canvas<'_>, run: &Run) -> Text {
    let time = match (run.state(), run.worked_by(canvas.model.now)) {
        (State::Working, worked) => format!(" {}", age(worked)),
        (_, ..1000) => String::new(),
        (_, worked) => format!(" after {}", age(worked)),
    };
    vec![
        canvas.span(run.name(), Role::Strong),
        canvas.span(format!(" · {} · ", run.assignment.agent), Role::Muted),
        canvas.span(run.state().to_string(), sign(run).1),
        canvas.span(time, Role::Muted),
    ]
}

/// The most important first, since the last ones give way in a narrow panel.
pub fn of(canvas: &Canvas<'_>, run: &Run) -> Vec<Span<'static>> {
    let (usage, is_exposed) = (run.usage, run.confinement == Confinement::Unavailable);
    let context =
        usage.context_used.zip(usage.context_size).and_then(|(used, size)| used.saturating_mul(100).checked_div(size));
    let facts = [
        is_exposed.then(|| (run.confinement.label().to_owned(), Role::Failure)),
        usage.cost.map(|cost| (format!("${cost:.2}"), Role::Muted)),
        context.map(|percent| {
            (format!("{percent}% context"), if percent >= CROWDED_PERCENT { Role::Attention } else { Role::Muted })
        }),
        usage.tokens.map(|tokens| (format!("{} tokens", rounded(tokens)), Role::Muted)),
        (!is_exposed).then(|| (run.confinement.label().to_owned(), Role::Muted)),
        run.conversation.model.clone().map(|model| (model, Role::Muted)),
    ];
    facts.into_iter().flatten().map(|(text, role)| canvas.span(text, role)).collect()
}

/// "950", "48k", "1.2M".
fn rounded(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..1_000_000 => format!("{}k", number / 1000),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}
