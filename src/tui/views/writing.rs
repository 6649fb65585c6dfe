//! The message editor, its completions, and the search line.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, padded, row, split_bottom, split_left};
use super::hints::Hints;
use crate::text::{name_some, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent::*;
use crate::tui::overlay::{Editor, Scope, Writing};

const OPTIONS_SHOWN: usize = 8;

/// At the foot of the screen, so that what it is about stays in view.
pub fn draw(canvas: &mut Canvas<'_>, writing: &Writing, editor: &Editor) -> Hints {
    let model = canvas.model;
    let (title, verb, leave) = match writing {
        Writing::Message(runs) => {
            let names: Vec<_> = runs.iter().filter_map(|run| model.runs.get(run)).map(|run| run.name()).collect();
            (format!("Message to {}", name_some(&names, 3)), "send", "keep draft")
        }
        Writing::Reason(id) if model.request(*id).is_some_and(|(_, request)| request.plan().is_some()) => {
            ("What should change in the plan?".to_owned(), "send back", "cancel")
        }
        Writing::Plan(_) => ("Edit the plan".to_owned(), "approve as edited", "close"),
        Writing::Workflow(_) => ("Edit the workflow".to_owned(), "approve", "close"),
        Writing::Reason(id) => (format!("Deny {id}: why, or what instead?"), "deny", "cancel"),
        Writing::Answer(id) => (format!("Your answer to {id}"), "answer", "cancel"),
        Writing::Comment(_, comment) => {
            let line = comment.new_line.or(comment.old_line).map(|line| format!(":{line}")).unwrap_or_default();
            (format!("Comment on {}{line}", comment.path), "keep for sending", "close")
        }
    };
    let is_message = matches!(writing, Writing::Message(_));
    let (body, is_document) = (canvas.body(), matches!(writing, Writing::Plan(_) | Writing::Workflow(_)));
    let most = usize::from(if is_document { body.height.saturating_sub(2) } else { body.height / 2 }).max(3);
    let columns = usize::from(body.width).saturating_sub(4).max(1);
    let rows: usize = editor.0.lines().iter().take(most).map(|line| line.width() / columns + 1).sum();
    let area = split_bottom(body, if is_document { most } else { rows.clamp(3, most) } + 2).1;
    canvas.clear(area);
    let inner = padded(canvas.panel(area, vec![canvas.span(title, Role::Accent)], true));
    let placeholder =
        if is_message { "@ names a file, / one of the agent's commands, ↑ an earlier message" } else { "" };
    canvas.editor(inner, editor, placeholder, true);
    if model.completion.is_some() {
        draw_completion(canvas, Some(area.y));
        return Hints::new(&[(NextField, "complete"), (Down, "next"), (Back, "dismiss")]);
    }
    let more = [(NewLine, "new line"), (QuickReply, "quick reply"), (ExternalEditor, "$EDITOR"), (Back, leave)];
    let more = more.into_iter().filter(|(intent, _)| !is_document || *intent != QuickReply);
    let hints = [(Submit, verb)].into_iter().chain(is_message.then_some((SubmitNow, "interrupt"))).chain(more);
    Hints::new(&hints.collect::<Vec<_>>())
}

/// Next to the cursor, on the side that has more room; above `ceiling`, if it goes up.
pub fn draw_completion(canvas: &mut Canvas<'_>, ceiling: Option<u16>) {
    let (body, model) = (canvas.body(), canvas.model);
    let Some((completion, cursor)) = model.completion.as_ref().zip(canvas.picture.cursor) else { return };
    let names = completion.options.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
    let notes = completion.options.iter().map(|(_, note)| note.width().min(60)).max().unwrap_or(0);
    let ceiling = ceiling.unwrap_or(cursor.y);
    let (above, below) = (ceiling.saturating_sub(body.y), body.bottom().saturating_sub(cursor.y + 1));
    let height = (completion.options.len().min(OPTIONS_SHOWN) as u16 + 2).min(above.max(below));
    let width = (names + notes + 8).min(body.width.into()) as u16;
    let y = if above > below { ceiling - height } else { cursor.y + 1 };
    let area = Rect { x: cursor.x.saturating_sub(4).min(body.width - width), y, width, height }.intersection(body);
    canvas.clear(area);
    let inner = canvas.panel(area, Vec::new(), false);
    let first = (completion.cursor + 1).saturating_sub(inner.height.into());
    for (index, (name, note)) in completion.options.iter().enumerate().skip(first).take(inner.height.into()) {
        let (line, is_chosen) = (row(inner, index - first), index == completion.cursor);
        canvas.fill(line, if is_chosen { Role::Selected } else { Role::Text });
        let mark = canvas.span(if is_chosen { "▌" } else { " " }, Role::Accent);
        let gap = " ".repeat(names + 2 - name.width());
        let note = canvas.span(if note.is_empty() { String::new() } else { gap + &one_line(note, 60) }, Role::Muted);
        canvas.line(line, vec![mark, canvas.span(name, Role::Text), note]);
    }
}

pub fn draw_search(canvas: &mut Canvas<'_>, scope: Scope, editor: &Editor) -> Hints {
    let area = split_bottom(canvas.body(), 1).1;
    canvas.clear(area);
    canvas.fill(area, Role::Selected);
    let (prompt, input) = split_left(padded(area), 2);
    canvas.line(prompt, vec![canvas.span("/", Role::Accent)]);
    let placeholder = match scope {
        Scope::Runs => "a name, an agent, a state, or words of a task",
        Scope::Pane if canvas.model.is_reviewing() => "text in the diff, or a file's name",
        Scope::Pane => "text in a sentence, a command, a message or an output",
    };
    canvas.editor(input, editor, placeholder, true);
    Hints::new(&[(Submit, "keep"), (Back, "clear")])
}
