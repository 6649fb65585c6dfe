//! The overlays other than the inbox.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, padded, row, split_bottom, split_left, split_top};
use super::{feed, inbox};
use crate::run::{Step, StepKind, StepStatus};
use crate::text::{count, name_some};
use crate::tui::intent::Intent::{self, *};
use crate::tui::keymap::Context;
use crate::tui::model::Scroll;
use crate::tui::overlay::{Editor, FieldName, Form, FormKind, Guard, Input, Menu, Overlay, Timeline, Writing};
use crate::tui::theme::Role;

/// Gives the top overlay's hints, if there is one.
pub fn draw(canvas: &mut Canvas<'_, '_>) -> Option<Text> {
    let model = canvas.model;
    let mut hints = None;
    for overlay in &model.overlays {
        hints = Some(match overlay {
            Overlay::Help(scroll) => draw_help(canvas, scroll),
            Overlay::Inbox(card) => inbox::draw(canvas, card),
            Overlay::Writing(writing, editor) => draw_writing(canvas, writing, editor),
            Overlay::Form(form) => draw_form(canvas, form),
            Overlay::Timeline(timeline) => draw_timeline(canvas, timeline),
            Overlay::Menu(menu) => draw_menu(canvas, menu),
            Overlay::Confirm(confirm) => {
                let rows = canvas.wrapped(&confirm.lines.join("\n"), Role::Text, canvas.dialog_columns(72));
                let area = canvas.dialog(&confirm.title, 72, rows.len());
                canvas.scrolled(area, rows, &confirm.scroll);
                guarded_hints(canvas, confirm.guard, &[(Submit, "yes"), (Back, "no")])
            }
        });
    }
    hints
}

pub fn tripped_hints(canvas: &Canvas<'_, '_>, ways_out: Text) -> Text {
    [vec![canvas.span("You were typing, so nothing will be done. ", Role::Attention)], ways_out].concat()
}

fn guarded_hints(canvas: &Canvas<'_, '_>, guard: Guard, hints: &[(Intent, &str)]) -> Text {
    if guard == Guard::Tripped {
        return tripped_hints(canvas, canvas.hints(Context::Dialog, &[(Back, "close")], true));
    }
    canvas.hints(Context::Dialog, hints, !guard.is_up(canvas.model.now))
}

fn draw_help(canvas: &mut Canvas<'_, '_>, scroll: &Scroll) -> Text {
    const CELL: usize = 48;
    let keymap = &canvas.model.appearance.keymap;
    let per_row = (usize::from(canvas.dialog_columns(200)) / CELL).clamp(1, 3);
    let mut rows = Vec::new();
    for (context, title) in [
        (Context::Dashboard, "DASHBOARD"),
        (Context::Changes, "CHANGES TAB"),
        (Context::Inbox, "INBOX"),
        (Context::Dialog, "EDITORS AND FORMS"),
    ] {
        let cell = |&intent: &Intent| {
            let keys = keymap.keys(context, intent).take(2).collect::<Vec<_>>().join(" ");
            let is_repeat = context != Context::Dashboard && intent.rows(1).is_some();
            let description = format!("{:<1$}", intent.description(), CELL - 11);
            (!keys.is_empty() && !is_repeat).then(|| {
                [
                    canvas.span(
                        format!(
                            "{:<11}",
                            if keys.len() > 10 { keymap.key(context, intent).unwrap_or(keys) } else { keys }
                        ),
                        Role::Accent,
                    ),
                    canvas.span(description, Role::Text),
                ]
            })
        };
        let cells: Vec<_> = Intent::ALL.iter().filter_map(cell).collect();
        let height = cells.len().div_ceil(per_row);
        rows.push(vec![canvas.span(title, Role::Muted)]);
        rows.extend(
            (0..height).map(|index| cells.iter().skip(index).step_by(height).flatten().cloned().collect::<Text>()),
        );
        rows.push(Text::new());
    }
    rows.pop();
    let area = canvas.dialog("Keys", (CELL * per_row) as u16, rows.len());
    canvas.scrolled(area, rows, scroll);
    canvas.hints(Context::Dashboard, &[(Down, "scroll"), (Back, "close")], true)
}

/// At the foot of the screen, so that what it is about stays in view.
fn draw_writing(canvas: &mut Canvas<'_, '_>, writing: &Writing, editor: &Editor) -> Text {
    let model = canvas.model;
    let (title, hints): (_, &[_]) = match writing {
        Writing::Message(run) => {
            let title = format!("Message to {}", model.runs.get(run).map_or("", |run| run.name()));
            (title, &[(Submit, "send"), (SubmitNow, "interrupt"), (NewLine, "new line"), (Back, "keep draft")])
        }
        Writing::Reason(id) => {
            (format!("Deny {id}: why, or what instead?"), &[(Submit, "deny"), (NewLine, "new line"), (Back, "cancel")])
        }
        Writing::Answer(id) => {
            (format!("Your answer to {id}"), &[(Submit, "answer"), (NewLine, "new line"), (Back, "cancel")])
        }
        Writing::Comment(_, comment) => {
            let line = comment.new_line.or(comment.old_line).map(|line| format!(":{line}")).unwrap_or_default();
            (
                format!("Comment on {}{line}", comment.path),
                &[(Submit, "keep for sending"), (NewLine, "new line"), (Back, "close")],
            )
        }
    };
    let screen = split_bottom(canvas.frame.area(), 1).0;
    let lines = super::canvas::wrap(
        &editor.0.lines().iter().take(10).cloned().collect::<Vec<_>>().join("\n"),
        usize::from(screen.width).saturating_sub(4),
    )
    .len();
    let area = split_bottom(screen, lines.max(editor.0.lines().len()).clamp(3, 10) + 2).1;
    canvas.frame.render_widget(ratatui::widgets::Clear, area);
    let inner = padded(canvas.panel(area, vec![canvas.span(title, Role::Accent)], true));
    canvas.editor(inner, editor, true);
    canvas.hints(Context::Dialog, hints, true)
}

fn form_remark(canvas: &Canvas<'_, '_>, form: &Form) -> (String, Role) {
    let agent = canvas.model.agents.iter().find(|agent| agent.name == form.value(FieldName::Agent));
    let focused = form.fields[form.focused].name;
    match (&form.problem, agent) {
        _ if form.is_sent => ("Working on it…".to_owned(), Role::Working),
        (Some(problem), _) => (crate::text::capitalized(problem), Role::Failure),
        (_, Some(agent)) if agent.missing.is_some() => (
            format!("{} is not installed. {}", agent.name, agent.missing.as_deref().unwrap_or_default()),
            Role::Attention,
        ),
        (_, Some(agent)) if focused == FieldName::Model && !agent.models.is_empty() => {
            let ids: Vec<_> = agent.models.iter().map(|model| &model.id).collect();
            (format!("{} It offers {}.", focused.looks().2, name_some(&ids, 8)), Role::Muted)
        }
        _ => (focused.looks().2.to_owned(), Role::Muted),
    }
}

fn draw_form(canvas: &mut Canvas<'_, '_>, form: &Form) -> Text {
    let name = |run| canvas.model.runs.get(&run).map_or("", |run| run.name());
    let (title, verb) = match form.kind {
        FormKind::NewRun => ("New run".to_owned(), "start"),
        FormKind::Fork(run, None) => (format!("Fork {} from its current files", name(run)), "fork"),
        FormKind::Fork(run, Some(step)) => (format!("Fork {} from step {step}", name(run)), "fork"),
        FormKind::Goal(run) => (format!("The goal of {}", name(run)), "save"),
        FormKind::Always(request) => (format!("Approve {request} always"), "approve"),
        FormKind::Branch(run) => (format!("Accept {} as a commit", name(run)), "commit"),
    };
    let (remark, role) = form_remark(canvas, form);
    let remark = canvas.wrapped(&remark, role, canvas.dialog_columns(76));
    let heights: Vec<usize> = form.fields.iter().map(|field| field.name.looks().1.into()).collect();
    let area = canvas.dialog(&title, 76, heights.iter().sum::<usize>() + 1 + remark.len().max(2));
    let (mut area, foot) = split_bottom(area, remark.len().max(2));
    canvas.lines(foot, remark);
    for (index, (field, height)) in form.fields.iter().zip(heights).enumerate() {
        let (own, rest) = split_top(area, height);
        let ((label, input), is_focused) = (split_left(own, 14), index == form.focused);
        area = rest;
        canvas.line(
            row(label, 0),
            vec![canvas.span(
                format!("{} {}", if is_focused { '›' } else { ' ' }, field.name.looks().0),
                if is_focused { Role::Accent } else { Role::Muted },
            )],
        );
        if is_focused {
            canvas.fill(input, Role::Selected);
        }
        match &field.input {
            Input::Text(editor) => canvas.editor(input, editor, is_focused),
            Input::Choice { options, chosen } => {
                let option = |(index, option): (usize, &String)| match index == *chosen {
                    true => canvas.span(format!("[{option}]"), Role::Accent),
                    false => canvas.span(format!(" {option} "), Role::Muted),
                };
                canvas.line(
                    row(input, 0),
                    options.iter().enumerate().skip(chosen.saturating_sub(4)).map(option).collect(),
                );
            }
        }
    }
    canvas.hints(
        Context::Dialog,
        &[(Submit, verb), (NextField, "next field"), (NewLine, "new line"), (Back, "close")],
        true,
    )
}

fn draw_timeline(canvas: &mut Canvas<'_, '_>, timeline: &Timeline) -> Text {
    let model = canvas.model;
    let Some(run) = model.run() else { return Text::new() };
    let area = canvas.dialog(
        &format!("Roll back {} to step {}", run.name(), timeline.target),
        100,
        (run.last_step as usize * 2).clamp(14, 26),
    );
    let wide = |area: Rect| Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area };
    let (steps, rest) = split_top(area, (usize::from(area.height) / 2).min(run.last_step as usize + 1));
    let (heading, rest) = split_top(rest, 1);
    let (preview, note) = split_bottom(rest, 1);

    let height = u64::from(steps.height);
    let first = (timeline.target + height / 2 + 1).min(run.last_step + 1).saturating_sub(height);
    let start = Step::new(StepKind::Other, StepStatus::Ok, "The start");
    for number in first..first + height {
        if let Some(step) =
            model.feed.steps.entries.get(&number).map(|entry| &entry.step).or((number == 0).then_some(&start))
        {
            let line = row(wide(steps), (number - first) as usize).intersection(canvas.frame.area());
            feed::draw_step(canvas, line, run, step, run.last_step.to_string().len(), number == timeline.target);
        }
    }
    let (title, rows) = match timeline.preview.as_ref().filter(|(step, _)| *step == timeline.target) {
        Some((_, Ok(report))) => {
            let role = |line: &String| if line.starts_with("not ") { Role::Attention } else { Role::Text };
            (
                format!("This changes {}", count(report.changes.len(), "file")),
                report.lines().iter().map(|line| vec![canvas.span(line, role(line))]).collect(),
            )
        }
        Some((_, Err(problem))) => {
            ("This cannot be done".to_owned(), canvas.wrapped(&problem.to_string(), Role::Failure, area.width))
        }
        None => ("Looking…".to_owned(), Vec::new()),
    };
    canvas.divider(wide(heading).intersection(canvas.frame.area()), &title);
    canvas.scrolled(preview, rows, &Scroll::default());
    let (label, input) = split_left(note, 19);
    canvas.line(label, vec![canvas.span("Note to the agent: ", Role::Muted)]);
    canvas.editor(input, &timeline.note, timeline.is_writing);
    guarded_hints(
        canvas,
        timeline.guard,
        &[(Submit, "roll back"), (Up, "earlier"), (Down, "later"), (NextField, "add a note"), (Back, "cancel")],
    )
}

fn draw_menu(canvas: &mut Canvas<'_, '_>, menu: &Menu) -> Text {
    let columns = menu
        .items
        .iter()
        .map(|(label, _)| label)
        .chain(&menu.header)
        .map(|label| label.chars().count() + 2)
        .max()
        .unwrap_or(0);
    let area = canvas.dialog(
        menu.title,
        columns.clamp(40, 200) as u16,
        menu.items.len().min(16) + 1 + usize::from(menu.header.is_some()),
    );
    let (filter, area) = split_top(area, 1);
    let (prompt, input) = split_left(filter, 2);
    canvas.line(prompt, vec![canvas.span(": ", Role::Accent)]);
    canvas.editor(input, &menu.filter, true);
    let (header, area) = split_top(area, usize::from(menu.header.is_some()));
    canvas.line(header, menu.header.iter().map(|header| canvas.span(format!("  {header}"), Role::Muted)).collect());
    let first = (menu.cursor + 1).saturating_sub(area.height.into());
    for (index, (label, _)) in menu.matches().into_iter().enumerate().skip(first).take(area.height.into()) {
        if index == menu.cursor {
            canvas.fill(row(area, index - first), Role::Selected);
        }
        canvas.line(
            row(area, index - first),
            vec![
                canvas.span(if index == menu.cursor { "› " } else { "  " }, Role::Accent),
                canvas.span(label, Role::Text),
            ],
        );
    }
    canvas.hints(Context::Dialog, &[(Submit, "choose"), (Down, "next"), (Back, "close")], true)
}
