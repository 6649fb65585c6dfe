//! Keys in editors, confirmations, menus and the timeline.

use crossterm::event::KeyEvent;

use super::{Effect, Purpose, dashboard, forms, inbox, steer, typed};
use crate::protocol::{Command, Order};
use crate::run::{Decision, RunId};
use crate::tui::intent::Intent;
use crate::tui::model::{Comment, Model};
use crate::tui::overlay::{Editor, Guard, Input, MenuChoice, Overlay, Writing};

/// The editor that typing goes to.
pub fn editor(model: &mut Model) -> Option<&mut Editor> {
    match model.overlays.last_mut()? {
        Overlay::Writing(_, editor) => Some(editor),
        Overlay::Timeline(timeline) => {
            timeline.is_writing = true;
            Some(&mut timeline.note)
        }
        Overlay::Menu(menu) => Some(&mut menu.filter),
        Overlay::Form(form) => {
            form.is_edited = true;
            if let Input::Choice { .. } = form.fields.get(form.focused)?.input {
                form.focused = 0;
            }
            if let Input::Text(editor) = &mut form.fields.get_mut(form.focused)?.input { Some(editor) } else { None }
        }
        Overlay::Help(_) | Overlay::Inbox(_) | Overlay::Confirm(_) => None,
    }
}

pub fn write(model: &mut Model, writing: Writing) {
    let text = match &writing {
        Writing::Message(run) => model.drafts.remove(run).unwrap_or_default(),
        Writing::Comment(_, comment) => comment.text.clone(),
        Writing::Reason(request) | Writing::Answer(request) => model.request_drafts.remove(request).unwrap_or_default(),
    };
    model.overlays.push(Overlay::Writing(writing, Editor::new(&text)));
}

pub fn say(run: RunId, text: String, now: bool) -> Effect {
    Effect::Send(Command::Steer { run, order: Order::Say { text: text.clone(), now } }, Purpose::Words(run, text))
}

pub fn type_key(editor: &mut Editor, intent: Option<Intent>, key: KeyEvent) {
    match intent {
        Some(Intent::NewLine) => editor.0.insert_newline(),
        _ => drop(editor.0.input(key)),
    }
}

pub fn press(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    let (now, rows) = (model.now, intent.and_then(|intent| intent.rows(model.page)));
    let last_step = model.run().map_or(0, |run| run.last_step);
    let is_submit = matches!(intent, Some(Intent::Submit | Intent::SubmitNow));
    let Some(overlay) = model.overlays.last_mut() else { return Vec::new() };
    match (overlay, rows) {
        (Overlay::Form(_), _) => return forms::press(model, intent, key),
        (Overlay::Help(scroll), Some(rows)) => scroll.move_by(rows),
        (Overlay::Help(_), None) => return close(model, None),
        _ if intent == Some(Intent::Back) => return close(model, None),
        (Overlay::Confirm(confirm), Some(rows)) => confirm.scroll.move_by(rows),
        (Overlay::Confirm(confirm), _) if is_submit && !confirm.guard.is_up(now) => return close(model, intent),
        (Overlay::Confirm(confirm), _) if typed(key).is_some() => confirm.guard = Guard::Tripped,
        (Overlay::Timeline(timeline), Some(rows)) => {
            timeline.target = timeline.target.saturating_add_signed(rows as i64).min(last_step)
        }
        (Overlay::Timeline(timeline), _) if is_submit && !timeline.guard.is_up(now) => return close(model, intent),
        (Overlay::Timeline(timeline), _) if intent == Some(Intent::NextField) => timeline.is_writing = true,
        (Overlay::Timeline(timeline), _) if timeline.is_writing && !is_submit => {
            type_key(&mut timeline.note, intent, key)
        }
        (Overlay::Timeline(timeline), _) if typed(key).is_some() => timeline.guard = Guard::Tripped,
        (Overlay::Menu(menu), Some(rows)) => {
            menu.cursor = menu.cursor.saturating_add_signed(rows).min(menu.matches().len().saturating_sub(1))
        }
        (Overlay::Menu(_) | Overlay::Writing(..), _) if is_submit => return close(model, intent),
        (Overlay::Menu(menu), _) => {
            menu.cursor = 0;
            type_key(&mut menu.filter, None, key);
        }
        (Overlay::Writing(_, editor), _) => type_key(editor, intent, key),
        _ => {}
    }
    Vec::new()
}

/// Closes the top overlay, carrying it out if it was submitted.
fn close(model: &mut Model, submit: Option<Intent>) -> Vec<Effect> {
    let overlay = model.overlays.pop();
    if let Some(Overlay::Inbox(card)) = model.overlays.last_mut() {
        card.guard = Guard::from(model.now);
    }
    match (overlay, submit) {
        (Some(Overlay::Writing(writing, editor)), _) => finish_writing(model, writing, editor.text(), submit),
        (Some(Overlay::Timeline(timeline)), None) => {
            model.note_draft = timeline.note.text();
            Vec::new()
        }
        (_, None) => Vec::new(),
        (Some(Overlay::Confirm(confirm)), _) => {
            model.untrusted.take_if(|_| matches!(confirm.command, Some(Command::Trust { .. })));
            vec![confirm.command.map_or(Effect::Quit, |command| Effect::Send(command, Purpose::Order))]
        }
        (Some(Overlay::Timeline(timeline)), _) => {
            let Some(run) = model.selected else { return Vec::new() };
            let note = Some(timeline.note.text()).filter(|note| !note.trim().is_empty());
            let purpose = note.clone().map_or(Purpose::Order, |note| Purpose::Words(run, note));
            model.feed.cursor = None;
            vec![Effect::Send(
                Command::Steer { run, order: Order::RollBack { to: timeline.target, dry_run: false, note } },
                purpose,
            )]
        }
        (Some(Overlay::Menu(menu)), _) => match menu.matches().get(menu.cursor).map(|(_, choice)| choice.clone()) {
            Some(MenuChoice::Intent(intent)) => dashboard::act(model, intent),
            Some(MenuChoice::Order(run, order)) => vec![steer(run, order)],
            Some(MenuChoice::Run(run)) => dashboard::select(model, run),
            None => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Text that is not sent is kept.
fn finish_writing(model: &mut Model, writing: Writing, text: String, submit: Option<Intent>) -> Vec<Effect> {
    match writing {
        _ if text.trim().is_empty() => {}
        Writing::Comment(run, comment) => model.comments.entry(run).or_default().push(Comment { text, ..comment }),
        Writing::Message(run) if submit.is_some() => return vec![say(run, text, submit == Some(Intent::SubmitNow))],
        Writing::Message(run) => drop(model.drafts.insert(run, text)),
        Writing::Reason(request) | Writing::Answer(request) => {
            let Some(run) = model.request(request).map(|(run, _)| run.id).or(model.selected) else { return Vec::new() };
            let decision = match writing {
                Writing::Reason(_) => Decision::Deny { reason: Some(text.clone()) },
                _ => Decision::Answer { text: text.clone() },
            };
            if submit.is_some() {
                return inbox::decide(model, request, decision, Purpose::Words(run, text));
            }
            model.request_drafts.insert(request, text);
        }
    }
    Vec::new()
}
