//! The stack of overlays, with the confirmation, the timeline and the menu.

use std::borrow::Cow;

use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Text, row, split_bottom, split_left, split_right, split_top, unpadded};
use super::hints::{Hints, guarded_hints};
use super::{form, help, inbox, landing, step, writing};
use crate::run::{Run, Step, StepKind, StepStatus};
use crate::text::count;
use crate::tui::appearance::Role;
use crate::tui::intent::Intent::*;
use crate::tui::model::{Model, Target};
use crate::tui::overlay::{Confirm, Menu, Overlay, Timeline};
use crate::tui::scroll::Scroll;

/// Gives the top overlay's hints, if there is one.
pub fn draw(canvas: &mut Canvas<'_>) -> Option<Hints> {
    let mut hints = None;
    // A form's confirmation is a step of it, and takes its place.
    let hidden = match canvas.model.overlays.as_slice() {
        [.., form @ Overlay::Form(_), Overlay::Confirm(_)] => Some(form),
        _ => None,
    };
    for overlay in &canvas.model.overlays {
        if hidden.is_some_and(|hidden| std::ptr::eq(hidden, overlay)) {
            canvas.recede();
            continue;
        }
        // Only the top one can be clicked. An editor or a confirmation leaves what it is about in plain sight.
        let is_beside = matches!(overlay, Overlay::Writing(..) | Overlay::Search(..) | Overlay::Confirm(_));
        canvas.picture.targets.retain(|(_, target)| is_beside && matches!(target, Target::Region(_)));
        (canvas.picture.cursor, canvas.question) = (None, None);
        if !is_beside {
            canvas.recede();
        }
        hints = Some(match overlay {
            Overlay::Help(scroll) => help::draw(canvas, scroll),
            Overlay::Inbox(card) => inbox::draw(canvas, card),
            Overlay::Writing(purpose, editor) => writing::draw(canvas, purpose, editor),
            Overlay::Search(scope, editor) => writing::draw_search(canvas, *scope, editor),
            Overlay::Form(own) => form::draw(canvas, own),
            Overlay::Timeline(timeline) => draw_timeline(canvas, timeline),
            Overlay::Menu(menu) => draw_menu(canvas, menu),
            Overlay::Confirm(confirm) => draw_confirm(canvas, confirm),
            Overlay::Landing(guard) => landing::draw(canvas, *guard),
            Overlay::Awaited { title, .. } => {
                let area = canvas.dialog(title, 72, 3);
                canvas.line(row(area, 1), vec![canvas.span("One moment…", Role::Muted)]);
                Hints::new(&[(Back, "close")])
            }
        });
    }
    hints
}

fn draw_confirm(canvas: &mut Canvas<'_>, confirm: &Confirm) -> Hints {
    let mut rows = canvas.wrapped(&confirm.lines.join("\n"), Role::Text, canvas.dialog_columns(72));
    let run = confirm.branch_of.and_then(|run| canvas.model.runs.get(&run));
    if let Some((run, state)) = run.zip(canvas.model.survey.checkout.as_ref()) {
        let warning = state.other_branch(&run.assignment);
        let role = if warning.is_some() || state.operation.is_some() { Role::Attention } else { Role::Muted };
        let text = warning.unwrap_or_else(|| format!("Your checkout is on {}.", state.label()));
        rows.splice(..0, canvas.wrapped(&text, role, canvas.dialog_columns(72)));
    }
    rows.insert(0, Text::new());
    if let Some(run) = confirm.review_of.and_then(|run| canvas.model.runs.get(&run)) {
        for line in standing(canvas.model, run) {
            rows.extend(canvas.wrapped(&line, Role::Text, canvas.dialog_columns(72)));
        }
        rows.extend(super::findings::digest(canvas, run, canvas.dialog_columns(72)));
    }
    let (area, foot) = split_bottom(canvas.dialog(&confirm.title, 72, rows.len() + 2), 1);
    canvas.ask_in(area);
    canvas.scrolled(area, rows, &confirm.scroll);
    let others = confirm.alternatives.iter().map(|other| (other.intent, other.label));
    let answers: Vec<_> =
        [(Submit, confirm.labels.0)].into_iter().chain(others).chain([(Back, confirm.labels.1)]).collect();
    let hints = guarded_hints(canvas, confirm.guard, &answers);
    hints.draw(canvas, foot, false);
    hints
}

/// How a run stands to the checkout and to other runs. That is asked anew when the dialog opens.
fn standing(model: &Model, run: &Run) -> Vec<String> {
    let lag = model.survey.lag(run.id).map(|lag| lag.label(run.progress().verified.is_some()));
    let lag = lag.map(|lag| format!("It is {lag}. {} would sync and verify it first.", model.key_of(Land)));
    let collisions =
        model.survey.collisions_of(run.id).take(5).map(|collision| format!("Note: {}.", collision.label()));
    let may_conflict = model.survey.collisions_of(run.id).any(|it| it.with.is_none() && it.same_lines);
    let conflict = may_conflict.then(|| {
        format!("A conflict with your checkout stops the accept. {} hands it to the agent.", model.key_of(Sync))
    });
    lag.into_iter().chain(collisions).chain(conflict).collect()
}

fn draw_timeline(canvas: &mut Canvas<'_>, timeline: &Timeline) -> Hints {
    let model = canvas.model;
    let Some(run) = model.run() else { return Hints::default() };
    let title = match run.is_rolled_back(timeline.target) {
        true => format!("Undo a rollback: bring {} back to step {}", run.name(), timeline.target),
        false => format!("Roll back {} to step {}", run.name(), timeline.target),
    };
    let area = canvas.dialog(&title, 100, (run.last_step as usize + 9).clamp(12, 22));
    canvas.ask_in(area);
    let (steps, rest) = split_top(
        area,
        usize::from(area.height).saturating_sub(8).max(usize::from(area.height) / 2).min(run.last_step as usize + 1),
    );
    let (heading, rest) = split_top(rest, 1);
    let (preview, note) = split_bottom(rest, 1);

    let height = u64::from(steps.height);
    let first = (timeline.target + height / 2 + 1).min(run.last_step + 1).saturating_sub(height);
    let start = Step::new(StepKind::Other, StepStatus::Ok, "The start");
    for number in first..first + height {
        if let Some(step) = model
            .feed
            .steps
            .entries
            .get(&number)
            .map(step::summarised)
            .or((number == 0).then_some(Cow::Borrowed(&start)))
        {
            let (line, prefix) = (row(unpadded(steps), (number - first) as usize), step::number(canvas, run, &step));
            step::draw(canvas, line, run, &step, prefix, number == timeline.target);
            if number > timeline.target {
                canvas.fill(line, Role::Muted);
            }
            canvas.target(line, Target::Item(number as usize));
        }
    }
    let (title, rows) = match timeline.preview.as_ref().filter(|(step, _)| *step == timeline.target) {
        Some((_, Ok(report))) => {
            let role = |line: &String| if line.starts_with("not ") { Role::Attention } else { Role::Text };
            let warning = report.accept_warning(&model.key_of(UndoAccept));
            let mut rows = warning.map(|it| canvas.wrapped(&it, Role::Attention, area.width)).unwrap_or_default();
            rows.extend(report.lines().iter().map(|line| vec![canvas.span(line, role(line))]));
            (format!("This changes {}", count(report.changes.len(), "file")), rows)
        }
        Some((_, Err(problem))) => {
            ("This cannot be done".to_owned(), canvas.wrapped(&problem.to_string(), Role::Failure, area.width))
        }
        None => ("Looking…".to_owned(), Vec::new()),
    };
    canvas.divider(unpadded(heading), &title);
    canvas.scrolled(preview, rows, &Scroll::default());
    let (label, input) = split_left(note, 19);
    canvas.line(label, vec![canvas.span("Note to the agent: ", Role::Muted)]);
    canvas.editor(input, &timeline.note, "none", timeline.is_writing);
    let rewind = (Rewind, if timeline.rewinds { "keep conversation" } else { "rewind conversation" });
    let hints = [(Submit, "roll back"), (Up, "earlier"), (Down, "later"), (NextField, "add a note")].into_iter();
    let hints = hints.chain(run.conversation.can_rewind.then_some(rewind)).chain([(Back, "cancel")]);
    guarded_hints(canvas, timeline.guard, &hints.collect::<Vec<_>>())
}

fn draw_menu(canvas: &mut Canvas<'_>, menu: &Menu) -> Hints {
    let widths = menu.items.iter().map(|item| item.label.width() + item.detail.width() + 6);
    let columns = widths
        .chain(menu.header.iter().chain(&menu.footer).map(|line| line.width() + 3))
        .max()
        .unwrap_or(0)
        .clamp(56, 200);
    let has_header = usize::from(menu.header.is_some());
    // A search keeps its size as its hits change.
    let (columns, rows) = if menu.search.is_some() { (120, 16) } else { (columns, menu.items.len().clamp(1, 16)) };
    let footer = menu.footer.len() + usize::from(!menu.footer.is_empty());
    let area = canvas.dialog(menu.title, columns as u16, rows + 2 + has_header + footer);
    let (area, foot) = split_bottom(area, footer.min(usize::from(area.height) / 2));
    let (rule, foot) = split_top(unpadded(foot), 1);
    canvas.divider(rule, "Totals");
    let roles = std::iter::once(Role::Muted).chain(std::iter::repeat(Role::Text));
    let totals: Vec<_> =
        menu.footer.iter().zip(roles).map(|(line, role)| vec![canvas.span(format!("  {line}"), role)]).collect();
    canvas.lines(foot, totals);
    let (filter, area) = split_top(area, 1);
    let (prompt, input) = split_left(filter, 2);
    let tally = match &menu.search {
        Some(search) => format!("{}{}", menu.items.len(), if search.has_more { "+" } else { "" }),
        None => format!("{}/{}", menu.matches.len(), menu.items.len()),
    };
    let tally = vec![canvas.span(tally, Role::Muted)];
    let (input, end) = split_right(input, 10);
    canvas.line(prompt, vec![canvas.span("›", Role::Accent)]);
    canvas.editor(input, &menu.filter, "type to search", true);
    canvas.line(split_right(end, tally[0].width()).1, tally);
    let (rule, area) = split_top(unpadded(area), 1);
    canvas.divider(rule, "");
    let (header, area) = split_top(area, has_header);
    canvas.line(header, menu.header.iter().map(|header| canvas.span(format!("  {header}"), Role::Muted)).collect());
    if menu.matches.is_empty() {
        let text = match &menu.search {
            _ if menu.is_searching() => "  Searching…",
            Some(search) if search.asked.is_empty() => {
                "  Words of a task, a message, a command or its output. Quote a phrase."
            }
            _ => "  Nothing matches.",
        };
        canvas.line(row(area, 0), vec![canvas.span(text, Role::Muted)]);
    }
    let first = (menu.cursor + 1).saturating_sub(area.height.into());
    for (index, found) in menu.matches.iter().enumerate().skip(first).take(area.height.into()) {
        let (line, item, is_chosen) = (row(area, index - first), &menu.items[found.index], index == menu.cursor);
        canvas.fill(line, if is_chosen { Role::Selected } else { Role::Text });
        canvas.target(line, Target::Item(index));
        let mut label = vec![canvas.span(if is_chosen { "▌ " } else { "  " }, Role::Accent)];
        let whole: Span<'_> = canvas.span(&item.label, Role::Text);
        for (grapheme, place) in whole.styled_graphemes(whole.style).zip(0..) {
            label.push(
                canvas.span(grapheme.symbol, if found.characters.contains(&place) { Role::Accent } else { Role::Text }),
            );
        }
        canvas.ends(split_right(line, 1).0, label, vec![canvas.span(&item.detail, Role::Muted)]);
    }
    Hints::new(&[(Submit, "choose"), (Down, "next"), (Back, "close")])
}
