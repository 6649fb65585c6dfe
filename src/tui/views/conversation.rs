//! The Conversation tab: the task, all that the user and the agent said, and what Foredeck added.

use std::rc::Rc;

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text};
use crate::run::{FeedEntry, Run, Speaker, Step, StepKind, StepNumber, StepStatus};
use crate::tui::appearance::Role;
use crate::tui::prose::Format;

/// Lines longer than this are hard to read.
const WIDEST: u16 = 120;

struct Turn {
    heading: Text,
    role: Role,
    rows: Rc<[Text]>,
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, run: &Run) {
    let (model, height) = (canvas.model, usize::from(area.height));
    let (last, length) = model.conversation_end.unwrap_or((StepNumber::MAX, usize::MAX));
    let turn = |who: String, role: Role, about: String, text: &str| {
        let format = if role == Role::User || role == Role::Muted || model.shows_raw {
            Format::Output
        } else {
            Format::Markdown
        };
        let heading =
            vec![canvas.span(who, role).patch_style(canvas.style(Role::Strong)), canvas.span(about, Role::Muted)];
        Turn { heading, role, rows: canvas.prose(text, format, area.width.min(WIDEST).saturating_sub(2)) }
    };
    let said = |FeedEntry { step, text }: &FeedEntry| {
        let (who, role) = match (step.speaker, step.kind) {
            _ if step.number > last || (step.parent.is_some() && step.status != StepStatus::Denied) => return None,
            _ if Some(step.number) == run.conversation.cleared_at => (step.summary.clone(), Role::User),
            _ if step.is_thinking && model.shows_raw => (format!("{} thought", run.assignment.agent), Role::Muted),
            (Some(Speaker::User), _) => ("You".to_owned(), Role::User),
            (Some(Speaker::Agent), _) => (run.assignment.agent.clone(), Role::Working),
            (_, StepKind::Question) => (format!("{} asked", run.assignment.agent), Role::Attention),
            _ if step.status == StepStatus::Denied && !text.is_empty() => (step.summary.clone(), Role::User),
            _ => return None,
        };
        let remarks: String = step.remarks().iter().map(|remark| format!(" · {remark}")).collect();
        let text = if step.number == last { &text[..text.floor_char_boundary(length)] } else { text };
        Some(turn(who, role, format!(" · step {}{remarks}", step.number), text))
    };
    let added = |about: String, text: &str| {
        (!text.is_empty())
            .then(|| turn("Foredeck added".to_owned(), Role::Muted, about, text.trim_start_matches(['-', '\n'])))
    };
    let with_added = |entry: &FeedEntry| {
        let Step { number, added: text, .. } = &entry.step;
        added(format!(" · after step {number}"), text).filter(|_| *number <= last).into_iter().chain(said(entry))
    };
    let opening = Some(&run.conversation.opening).filter(|opening| model.pane_query.matches(opening));
    let opening = opening.and_then(|opening| added(" · to the task".to_owned(), opening));
    let task = std::iter::once(&run.assignment.task).filter(|task| model.pane_query.matches(task));
    let task = task.map(|task| turn("You".to_owned(), Role::User, " · the task".to_owned(), task));
    // Laid out from the end, and only a page key's reach further than is scrolled.
    let wanted = model.tab_scroll.within(usize::MAX) + height + model.page();
    let (mut turns, mut total) = (Vec::new(), 0);
    for turn in model.steps().rev().flat_map(with_added).chain(opening).chain(task) {
        total += turn.rows.len() + 2;
        turns.push(turn);
        if total > wanted {
            break;
        }
    }
    let offset = model.tab_scroll.within(total.saturating_sub(height + 1));
    let places = turns.iter().flat_map(|turn| (0..turn.rows.len() + 2).rev().map(move |index| (turn, index)));
    let row = |(turn, index): (&Turn, usize)| match index.checked_sub(1).map(|index| turn.rows.get(index)) {
        None => turn.heading.clone(),
        Some(Some(row)) => {
            [&[canvas.span(if turn.role == Role::User { "▎ " } else { "  " }, turn.role)], row.as_slice()].concat()
        }
        Some(None) => Text::new(),
    };
    let mut rows: Vec<_> = places.skip(offset + 1).take(height).map(row).collect();
    rows.reverse();
    rows.extend(turns.is_empty().then(|| vec![canvas.span("No message matches.", Role::Muted)]));
    canvas.lines(area, rows);
}
