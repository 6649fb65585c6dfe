//! The forms.

use super::canvas::{Canvas, row, split_bottom, split_left, split_top};
use super::hints::Hints;
use super::writing::draw_completion;
use crate::text::name_some;
use crate::tui::appearance::Role;
use crate::tui::intent::Intent::{Back, NewLine, NextField, Submit};
use crate::tui::model::Target;
use crate::tui::overlay::{Field, FieldName, Form, FormKind, Input};

fn remark(canvas: &Canvas<'_>, form: &Form) -> (String, Role) {
    let agent = canvas.model.agents.iter().find(|agent| agent.name == form.value(FieldName::Agent));
    let is_lacking = agent.is_some_and(|agent| agent.missing.is_some()) && canvas.model.runs_here(form);
    let focused = form.fields[form.focused].name;
    let untested =
        if agent.is_some_and(|agent| agent.is_untested) { " It is untested, and may act without asking." } else { "" };
    match (&form.problem, agent) {
        _ if let Some(preparing) = &form.preparing => (preparing.clone(), Role::Working),
        _ if form.is_sent => {
            let task = form.optional(FieldName::Task);
            let mut runs = canvas.model.runs.values().filter(|run| run.head.is_none() && run.phase.is_active());
            let copying = runs.find(|run| task.as_deref().map(str::trim) == Some(run.assignment.task.trim()));
            let progress = copying.and_then(|run| run.activity.as_ref()).map(|activity| {
                format!("{activity}. {} leaves it running.", canvas.model.key_of(crate::tui::intent::Intent::Back))
            });
            (progress.unwrap_or_else(|| "Working on it…".to_owned()), Role::Working)
        }
        (Some(problem), _) => (crate::text::capitalized(problem), Role::Failure),
        _ if let FormKind::Commit(run) = form.kind
            && let Some(warning) = canvas.model.runs.get(&run).and_then(|run| canvas.model.other_branch(run)) =>
        {
            (warning, Role::Attention)
        }
        (_, Some(agent)) if is_lacking && agent.package.is_some() => (
            format!("{} is not installed. Foredeck offers to install it when you start.{untested}", agent.name),
            Role::Attention,
        ),
        (_, Some(agent)) if is_lacking => (
            format!("{} is not installed. {}{untested}", agent.name, agent.missing.as_deref().unwrap_or_default()),
            Role::Attention,
        ),
        (_, Some(agent)) if focused == FieldName::Model && !agent.models.is_empty() => {
            let ids: Vec<_> = agent.models.iter().map(|model| &model.id).collect();
            (format!("{} It offers {}.", focused.looks().2, name_some(&ids, 8)), Role::Muted)
        }
        _ if focused == FieldName::Agent => {
            (format!("{} One with a − is not installed.{untested}", focused.looks().2), Role::Muted)
        }
        _ => (focused.looks().2.to_owned(), Role::Muted),
    }
}

pub fn draw(canvas: &mut Canvas<'_>, form: &Form) -> Hints {
    let name = |run| canvas.model.runs.get(&run).map_or("", |run| run.name());
    let (title, verb) = match form.kind {
        FormKind::NewRun => ("New run".to_owned(), "start"),
        FormKind::Fork(run, None) => (format!("Fork {} from its current files", name(run)), "fork"),
        FormKind::Fork(run, Some(step)) => (format!("Fork {} from step {step}", name(run)), "fork"),
        FormKind::Goal(run) => (format!("The goal of {}", name(run)), "save"),
        FormKind::Export(run) => (format!("Export {}", name(run)), "export"),
        FormKind::Always(request) => (format!("Approve {request} always"), "approve"),
        FormKind::Commit(run) => {
            let branch = canvas.model.survey.checkout.as_ref().map_or("your branch".to_owned(), |state| state.label());
            (format!("Accept {}, and commit it on {branch}", name(run)), "commit")
        }
        FormKind::Branch(run) => (format!("Accept {} as a commit", name(run)), "commit"),
    };
    let (remark, role) = remark(canvas, form);
    let remark = canvas.wrapped(&remark, role, canvas.dialog_columns(76));
    let heights: Vec<usize> = form.fields.iter().map(height).collect();
    let area = canvas.dialog(&title, 76, heights.iter().sum::<usize>() + 1 + remark.len().max(2));
    let (mut area, foot) = split_bottom(area, remark.len().max(2));
    canvas.lines(foot, remark);
    // On a low screen the first fields give way to the one that has the focus.
    let fits = |first: &usize| heights[*first..=form.focused].iter().sum::<usize>() <= area.height.into();
    let first = (0..form.focused).find(fits).unwrap_or(form.focused);
    for (index, (field, height)) in form.fields.iter().zip(heights).enumerate().skip(first) {
        let (own, rest) = split_top(area, height);
        let ((label, input), is_focused) = (split_left(own, 14), index == form.focused);
        area = rest;
        canvas.line(
            row(label, 0),
            vec![canvas.span(
                format!("{} {}", if is_focused { '›' } else { ' ' }, field.name.looks().0),
                if is_focused { Role::Accent } else { Role::Text },
            )],
        );
        canvas.fill(input, if is_focused { Role::Selected } else { Role::Text });
        canvas.target(own, Target::Item(index));
        match &field.input {
            Input::Text(editor) => canvas.editor(input, editor, placeholder(field.name), is_focused),
            Input::Choice { options, chosen } => {
                let is_agent = field.name == FieldName::Agent && canvas.model.runs_here(form);
                let is_missing = |name: &String| {
                    is_agent && canvas.model.agents.iter().any(|it| it.name == *name && it.missing.is_some())
                };
                let option = |(index, option): (usize, &String)| {
                    let mark = if is_missing(option) { "−" } else { "" };
                    match index == *chosen {
                        true => canvas.span(format!("[{mark}{option}]"), Role::Accent),
                        false => canvas.span(format!(" {mark}{option} "), Role::Muted),
                    }
                };
                canvas.line(
                    row(input, 0),
                    options.iter().enumerate().skip(chosen.saturating_sub(4)).map(option).collect(),
                );
            }
        }
    }
    draw_completion(canvas, None);
    Hints::new(&[(Submit, verb), (NextField, "next field"), (NewLine, "new line"), (Back, "close")])
}

/// What an empty field stands for.
fn placeholder(name: FieldName) -> &'static str {
    match name {
        FieldName::Task => "What should the agent do?",
        FieldName::Model | FieldName::Effort => "the agent's default",
        FieldName::Shards => "how many runs share the items",
        FieldName::After => "runs to build on",
        FieldName::Checks => "commands that must pass",
        FieldName::Tests => "the command that runs the tests",
        FieldName::Items => "a backlog, one item a line",
        FieldName::Count => "how many items to find",
        FieldName::Verify => "the command that judges an item",
        FieldName::Protect => "files that must not change",
        FieldName::File => "named after the run",
        FieldName::Name => "chosen for you",
        _ => "",
    }
}

/// A list takes a second row only when it has a second line.
fn height(field: &Field) -> usize {
    let most = usize::from(field.name.looks().1);
    match &field.input {
        Input::Text(editor) if most == 2 => editor.0.lines().len().min(3),
        _ => most,
    }
}
