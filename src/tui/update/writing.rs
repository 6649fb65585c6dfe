//! The message editor: drafts, history, completion and sending.

use super::effect::{Effect, Purpose};
use super::{cards, commands, outputs};
use crate::protocol::{Command, Order};
use crate::run::{Decision, RunId};
use crate::text::{count, visible};
use crate::tui::comment::Comment;
use crate::tui::intent::Intent;
use crate::tui::memory::add_to_history;
use crate::tui::model::Model;
use crate::tui::overlay::{Completion, Editor, FieldName, FormKind, Input, Overlay, Writing, fuzzy};

const OPTIONS_OFFERED: usize = 50;

/// The editor that typing goes to.
pub fn editor(model: &mut Model) -> Option<&mut Editor> {
    match model.overlays.last_mut()? {
        Overlay::Writing(_, editor) | Overlay::Search(_, editor) => Some(editor),
        Overlay::Timeline(timeline) => {
            timeline.is_writing = true;
            Some(&mut timeline.note)
        }
        Overlay::Menu(menu) => Some(&mut menu.filter),
        Overlay::Form(form) => {
            form.is_edited = true;
            if let Input::Choice { .. } = form.fields.get(form.focused)?.input {
                form.focused = form.fields.iter().position(|field| matches!(field.input, Input::Text(_)))?;
            }
            if let Input::Text(editor) = &mut form.fields.get_mut(form.focused)?.input { Some(editor) } else { None }
        }
        Overlay::Help(_) | Overlay::Inbox(_) | Overlay::Confirm(_) | Overlay::Landing(_) | Overlay::Awaited { .. } => {
            None
        }
    }
}

pub fn open(model: &mut Model, writing: Writing) {
    let text = match &writing {
        Writing::Message(runs) => runs.first().and_then(|run| model.drafts.remove(run)).unwrap_or_default(),
        Writing::Comment(_, comment) => comment.text.clone(),
        Writing::Plan(request) => {
            let draft = model.plan_drafts.remove(request);
            draft.or_else(|| Some(model.request(*request)?.1.plan()?.to_owned())).unwrap_or_default()
        }
        Writing::Workflow(run) => model.workflow_drafts.remove(run).unwrap_or_default(),
        Writing::Reason(request) | Writing::Answer(request) => model.request_drafts.remove(request).unwrap_or_default(),
    };
    model.files = None;
    model.overlays.push(Overlay::Writing(writing, Editor::new(&text)));
}

/// To the marked runs, or without any to this one.
pub fn open_message(model: &mut Model, run: RunId) {
    let runs = if model.marked.is_empty() { vec![run] } else { model.marked.iter().copied().collect() };
    open(model, Writing::Message(runs));
}

pub fn say(run: RunId, text: String, now: bool) -> Effect {
    Effect::Send(Command::Steer { run, order: Order::Say { text: text.clone(), now } }, Purpose::Words(run, text))
}

/// The keys that editors have beyond typing. Nothing if this is not one of them.
pub fn act(model: &mut Model, intent: Intent) -> Option<Vec<Effect>> {
    if let Some(mut completion) = model.completion.take() {
        let (length, chosen) = (completion.options.len(), completion.options[completion.cursor].0.clone());
        let editor = editor(model)?;
        match intent {
            // What is complete already is sent.
            Intent::Submit if editor.word().0 == chosen => return None,
            Intent::Submit | Intent::NextField => editor.replace_word(&format!("{chosen} ")),
            Intent::Up | Intent::PreviousField | Intent::Down => {
                completion.cursor = (completion.cursor + if intent == Intent::Down { 1 } else { length - 1 }) % length;
                model.completion = Some(completion);
            }
            Intent::Back => {}
            _ => return act(model, intent),
        }
        return Some(Vec::new());
    }
    match (model.overlays.last_mut()?, intent) {
        (Overlay::Form(form), _) if form.is_busy() => return None,
        (Overlay::Writing(..) | Overlay::Form(_), Intent::ExternalEditor) => {
            return Some(vec![Effect::Compose(editor(model)?.text())]);
        }
        (Overlay::Writing(..) | Overlay::Form(_), Intent::QuickReply) => commands::open_quick_replies(model),
        (Overlay::Writing(Writing::Plan(_) | Writing::Workflow(_), _), _) => return None,
        (Overlay::Writing(_, editor), Intent::Up | Intent::Down) => {
            if !editor.move_row(intent == Intent::Down) {
                recall(editor, &model.history, intent == Intent::Down);
            }
        }
        _ => return None,
    }
    Some(Vec::new())
}

/// Only an empty editor or an unchanged old message is replaced, so that nothing typed is lost.
fn recall(editor: &mut Editor, history: &[String], is_later: bool) {
    let text = editor.text();
    let place = if text.is_empty() { Some(history.len()) } else { history.iter().position(|old| *old == text) };
    if let Some(place) = place.and_then(|place| place.checked_add_signed(if is_later { 1 } else { -1 })) {
        editor.replace(history.get(place).map_or("", String::as_str));
    }
}

/// The run whose files and commands the open editor can name; for a new run's task, none.
fn subject(model: &Model) -> Option<Option<RunId>> {
    match model.overlays.last()? {
        Overlay::Writing(Writing::Message(runs), _) => Some(runs.first().copied()),
        Overlay::Writing(Writing::Comment(run, _), _) => Some(Some(*run)),
        Overlay::Writing(Writing::Answer(id) | Writing::Reason(id) | Writing::Plan(id), _) => {
            Some(Some(model.request(*id)?.0.id))
        }
        Overlay::Form(form) => match (form.kind, form.fields[form.focused].name) {
            (FormKind::Fork(run, _), FieldName::Instruction) => Some(Some(run)),
            (_, FieldName::Task) => Some(None),
            _ => None,
        },
        _ => None,
    }
}

/// Offers what the word before the cursor could become. Files are fetched at the first `@`.
pub fn complete(model: &mut Model) -> Option<Effect> {
    model.completion = None;
    let run = subject(model)?;
    let is_message = matches!(model.overlays.last(), Some(Overlay::Writing(Writing::Message(_), _)));
    let (word, is_first) = editor(model)?.word();
    let options: Vec<_> = if let Some(query) = word.strip_prefix('@') {
        let Some((_, files)) = model.files.as_ref().filter(|(known, _)| *known == run) else {
            model.files = Some((run, Vec::new()));
            return Some(Effect::Send(Command::Files { project: model.project.clone(), run }, Purpose::Files(run)));
        };
        let found = fuzzy(query, files.iter().map(String::as_str), OPTIONS_OFFERED);
        found.iter().map(|found| (format!("@{}", files[found.index]), String::new())).collect()
    } else {
        let query = word.strip_prefix('/').filter(|_| is_first && is_message)?;
        let commands = &model.runs.get(&run?)?.conversation.commands;
        let found = fuzzy(query, commands.iter().map(|command| command.name.as_str()), OPTIONS_OFFERED);
        let found = found.iter().map(|found| &commands[found.index]);
        found.map(|command| (format!("/{}", visible(&command.name)), command.description.clone())).collect()
    };
    model.completion = (!options.is_empty()).then_some(Completion { options, cursor: 0 });
    None
}

pub fn receive_files(model: &mut Model, run: Option<RunId>, mut files: Vec<String>) {
    if model.files.as_ref().is_some_and(|(wanted, _)| *wanted == run) {
        files.retain(|path| visible(path) == *path && !path.contains('\n'));
        // Among equal matches the shorter path is the likelier.
        files.sort_by_key(String::len);
        model.files = Some((run, files));
        if subject(model) == Some(run) {
            complete(model);
        }
    }
}

/// Text that is not sent is kept.
pub fn finish(model: &mut Model, writing: Writing, text: String, submit: Option<Intent>) -> Vec<Effect> {
    let mut effects = Vec::new();
    let is_empty = text.trim().is_empty();
    let sent = (submit.is_some()
        && !is_empty
        && matches!(writing, Writing::Message(_) | Writing::Reason(_) | Writing::Answer(_)))
    .then(|| text.clone());
    match writing {
        _ if is_empty => {}
        Writing::Comment(run, comment) => model.comments.entry(run).or_default().push(Comment { text, ..comment }),
        Writing::Workflow(run) if submit.is_some() => effects.push(outputs::approve_workflow(run, text)),
        Writing::Workflow(run) => _ = model.workflow_drafts.insert(run, text),
        Writing::Plan(request) if submit.is_none() => {
            if model.request(request).is_some_and(|(_, asked)| asked.plan() != Some(&text)) {
                model.plan_drafts.insert(request, text);
            }
        }
        Writing::Message(runs) if submit.is_some() => {
            if runs.len() > 1 {
                model.tell(format!("Sending it to {}.", count(runs.len(), "run")));
            }
            model.marked.retain(|run| !runs.contains(run));
            cards::pass_alert_of(model, &runs);
            effects.extend(runs.into_iter().map(|run| say(run, text.clone(), submit == Some(Intent::SubmitNow))));
        }
        Writing::Message(runs) => runs.first().into_iter().for_each(|&run| keep_draft(model, run, &text)),
        Writing::Reason(request) | Writing::Answer(request) | Writing::Plan(request) => {
            let decision = match writing {
                Writing::Reason(_) => Decision::Deny { reason: Some(text.clone()) },
                _ => Decision::Answer { text: text.clone() },
            };
            match model.request(request).map(|(run, _)| run.id).or(model.selected).filter(|_| submit.is_some()) {
                Some(run) => effects = cards::decide(model, request, decision, Purpose::Words(run, text)),
                None => _ = model.request_drafts.insert(request, text),
            }
        }
    }
    sent.iter().for_each(|text| add_to_history(&mut model.history, text));
    effects.push(Effect::Remember { sent });
    effects
}

pub fn keep_draft(model: &mut Model, run: RunId, words: &str) {
    let draft = model.drafts.entry(run).or_default();
    *draft = if draft.is_empty() { words.to_owned() } else { format!("{words}\n{draft}") };
}
