//! The short forms in which several views show a run's state, a change's size and an agent's words.

use std::sync::LazyLock;

use regex::Regex;

use super::canvas::{Canvas, Text};
use crate::run::{ChangeSize, Run, State};
use crate::tui::appearance::Role;

pub fn sign(run: &Run) -> (char, Role) {
    match (run.requests.first(), run.state()) {
        _ if run.outage().is_some() => ('⊘', Role::Failure),
        (Some(request), _) => (request.mark(), Role::Attention),
        _ if run.throttle.is_some() || run.is_held() => ('‖', Role::Attention),
        (_, State::Failed | State::Interrupted) => ('✗', Role::Failure),
        (_, State::Paused) => ('‖', if run.problem.is_some() { Role::Failure } else { Role::Muted }),
        (_, State::Ready) if run.has_given_up() => ('✗', Role::Failure),
        (_, State::Ready) if run.ending.is_some() => ('?', Role::Attention),
        (_, State::Ready) if run.open_conflict().is_some() => ('!', Role::Attention),
        (_, State::Ready) => ('✓', Role::Success),
        (_, State::Accepted) => ('✓', Role::Muted),
        (_, State::Working) => ('●', Role::Working),
        (_, State::Imported) => ('↓', if run.is_followed() { Role::Working } else { Role::Muted }),
        (_, State::Discarded) => ('×', Role::Muted),
        _ => ('○', Role::Working),
    }
}

pub fn change_size(canvas: &Canvas<'_>, size: ChangeSize) -> Text {
    vec![
        canvas.span(format!("+{}", size.added), Role::Success),
        canvas.span(format!(" −{}", size.removed), Role::Failure),
    ]
}

/// The start of a message, without the Markdown marks that one line cannot render.
pub fn unmarked(summary: &str) -> String {
    static MARKS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"^#+ |\*\*([^*/ ][^*]*)\*\*|`([^`]+)`").ok());
    match summary.contains(['#', '*', '`']).then(|| MARKS.as_ref()).flatten() {
        Some(marks) => marks.replace_all(summary, "$1$2").into_owned(),
        None => summary.to_owned(),
    }
}
