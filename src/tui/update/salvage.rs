//! Keeping the user's words when the dashboard is ended from outside, and cannot ask.

use std::mem::take;

use super::{review, writing};
use crate::tui::model::Model;
use crate::tui::overlay::{FieldName, FormKind, Overlay};

/// Moves them into what is saved: the task into its own draft, and the rest into their run's message.
pub fn salvage(model: &mut Model) {
    let mut forms = take(&mut model.form_drafts);
    for overlay in take(&mut model.overlays) {
        match overlay {
            Overlay::Writing(purpose, editor) => drop(writing::finish(model, purpose, editor.text(), None)),
            Overlay::Form(form) if !form.is_sent => forms.push(form),
            _ => {}
        }
    }
    if let Some(form) = forms.iter().find(|form| form.kind == FormKind::NewRun) {
        model.task_draft = form.value(FieldName::Task);
    }
    let comments = take(&mut model.comments).into_iter().filter(|(_, comments)| !comments.is_empty());
    let mut words: Vec<_> = comments.map(|(run, comments)| (run, review::compose(&comments))).collect();
    let answers = model.request_drafts.iter().chain(&model.plan_drafts);
    words.extend(answers.filter_map(|(&request, text)| Some((model.request(request)?.0.id, text.clone()))));
    words.into_iter().for_each(|(run, text)| writing::keep_draft(model, run, &text));
}
