//! The inbox: one request at a time, with exactly what would be allowed.

use std::borrow::Cow;

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, row, split_bottom, split_left, split_right, split_top, unpadded};
use super::hints::Hints;
use super::{diff, step};
use crate::run::{Question, Request, RequestDetail, Run, Speaker, identical_requests};
use crate::text::{age, capitalized, count, one_line};
use crate::tui::appearance::Role;
use crate::tui::intent::Intent::{self, *};
use crate::tui::model::{Model, Target};
use crate::tui::overlay::{Card, Guard, Overlay};
use crate::tui::prose::Format;

const COLUMNS: u16 = 96;
/// The queue stands beside the card on a screen that has room for both.
const QUEUE_COLUMNS: u16 = 28;
const NARROWEST_CARD: u16 = 78;
const STEPS_RECALLED: usize = 4;
const WORDS_RECALLED: usize = 4;

pub fn draw(canvas: &mut Canvas<'_>, card: &Card) -> Hints {
    let model = canvas.model;
    let requests = model.requests();
    let Some(place) = requests.iter().position(|(_, request)| Some(request.id) == card.request) else {
        let fate = if card.awaits.is_some() { "is answered" } else { "was decided elsewhere, or withdrawn" };
        let gone = card.request.map(|id| format!("{id} {fate}. ")).unwrap_or_default();
        let waiting = match requests.len() {
            0 => "Nothing needs you. Questions, approvals and alerts arrive here.".to_owned(),
            length => format!("{} waiting.", count(length, "request")),
        };
        let rows = canvas.wrapped(&format!("\n{gone}{waiting}"), Role::Text, canvas.dialog_columns(70));
        let area = canvas.dialog("Inbox", 70, rows.len() + 1);
        canvas.lines(area, rows);
        let next = (!requests.is_empty()).then_some((NextCard, "show the next"));
        return Hints::new(next.as_slice()).pin(&[(Back, "close")]);
    };
    let (run, request) = requests[place];
    let whole = canvas.dialog_columns(COLUMNS + QUEUE_COLUMNS);
    let beside = if whole >= NARROWEST_CARD + QUEUE_COLUMNS { QUEUE_COLUMNS } else { 0 };
    let columns = (whole - beside).min(COLUMNS);
    let (rows, options) = body(canvas, request, card, columns);
    let has_diff = matches!(&request.detail, RequestDetail::Approval(approval) if !approval.changes.is_empty());
    let pane = (has_diff && !model.is_plain).then_some(&model.card_diff);
    let needed = 2 + rows.len() + pane.map_or(0, |pane| pane.length().max(1));
    let recalled = recall(canvas, run, request, columns);
    let title = format!(
        "Inbox {} of {} · {} · {}",
        place + 1,
        requests.len(),
        super::facts::full_name(canvas.model, run),
        run.agent_label()
    );
    let queued = if beside > 0 { (requests.len() * 2).min(20) } else { 0 };
    let inner = canvas.dialog(&title, columns + beside, (needed + 1 + recalled.len()).max(queued));
    let (queue, area) = split_left(inner, beside.into());
    draw_queue(canvas, queue, &requests, place);

    // What is being decided comes first; what led to it gets the rest.
    let spare = usize::from(area.height).saturating_sub(needed).max(usize::from(area.height) / 5);
    let (area, context) = split_bottom(area, if spare > 1 { spare.min(recalled.len() + 1) } else { 0 });
    let (heading, content) = split_top(area, 2);
    let kind = if request.plan().is_some() { "plan" } else { request.kind() };
    let kind = canvas.span(format!("{} {} {}", request.mark(), capitalized(kind), request.id), Role::Attention);
    let more = request.question().filter(|it| it.remaining > 0).map(|it| format!("{} more · ", it.remaining));
    let waited = format!(
        "{}step {} · waiting {}",
        more.unwrap_or_default(),
        request.step,
        age(model.now.saturating_sub(request.at))
    );
    canvas.ends(row(heading, 0), vec![kind], vec![canvas.span(waited, Role::Muted)]);
    canvas.ask_in(content);
    let offset = diff::draw_below_text(canvas, unpadded(content), &[&rows], pane, &card.scroll);
    for (line, option) in options.into_iter().filter_map(|(line, option)| Some((line.checked_sub(offset)?, option))) {
        canvas.target(row(content, line), Target::Item(option));
    }
    let (rule, context) = split_top(context, 1);
    canvas.divider(unpadded(rule), "Just before");
    let skipped = recalled.len().saturating_sub(context.height.into());
    canvas.lines(context, recalled.into_iter().skip(skipped));

    if card.guard == Guard::Tripped {
        return Hints::tripped(&[(NextCard, "go on"), (Back, "close")]);
    }
    let decisions = decisions(model, request).guarded(card.guard, model.now);
    if matches!(model.overlays.last(), Some(Overlay::Inbox(_))) && canvas.area().height > 30 {
        decisions.draw(canvas, Rect { y: inner.bottom(), height: inner.height.min(1), ..unpadded(heading) }, true);
    }
    let is_question = matches!(request.detail, RequestDetail::Question(_));
    let details = (has_diff && model.is_plain).then_some((PlainView, "details"));
    let others = details.into_iter().chain([(NextCard, "next")]).chain((!is_question).then_some((ShowRun, "its run")));
    decisions.pin(&others.collect::<Vec<_>>()).pin(&[(Back, "close")])
}

fn decisions(model: &Model, request: &Request) -> Hints {
    match &request.detail {
        _ if request.plan().is_some() => {
            Hints::new(&[(Approve, "approve"), (EditText, "edit"), (DenyWithReason, "send back")])
        }
        RequestDetail::Approval(approval) => {
            let identical = identical_requests(request, model.runs.values()).len();
            let all = format!("all {} identical", identical + 1);
            let mut hints: Vec<(Intent, &str)> =
                vec![(Approve, "approve"), (Deny, "deny"), (DenyWithReason, "deny with a reason")];
            hints.extend((!approval.proposed_rules.is_empty()).then_some((ApproveAlways, "always")));
            hints.extend((identical > 0).then_some((ApproveIdentical, all.as_str())));
            Hints::new(&hints)
        }
        RequestDetail::Question(question) => {
            Hints::new(&[(Submit, if question.options.is_empty() { "answer" } else { "choose" }), (Decline, "decline")])
        }
        RequestDetail::Alert { .. } => {
            Hints::new(&[(Approve, "carry on"), (Message, "redirect"), (RollBack, "roll back"), (Deny, "leave paused")])
        }
    }
}

fn draw_queue(canvas: &mut Canvas<'_>, area: Rect, requests: &[(&Run, &Request)], place: usize) {
    if area.is_empty() {
        return;
    }
    let (area, rule) = split_right(unpadded(area), 3);
    canvas.rule(rule);
    let shown = usize::from(area.height / 2);
    let first = place.saturating_sub(shown / 3).min(requests.len().saturating_sub(shown));
    for (index, (run, request)) in requests.iter().enumerate().skip(first).take(shown) {
        let own = split_top(split_top(area, (index - first) * 2).1, 2).0;
        canvas.fill(own, if index == place { Role::Selected } else { Role::Text });
        canvas.target(own, Target::Request(request.id));
        let margin = canvas.span(if index == place { "▌" } else { " " }, Role::Accent);
        let name = vec![
            margin.clone(),
            canvas.span(format!("{} ", request.mark()), Role::Attention),
            canvas.span(super::facts::full_name(canvas.model, run), Role::Strong),
        ];
        let summary = vec![margin, canvas.span(format!("  {}", one_line(&request.summary, 60)), Role::Muted)];
        canvas.lines(split_right(own, 1).0, [name, summary]);
    }
}

/// What the agent last did and said, oldest first; at the least, its task.
fn recall(canvas: &Canvas<'_>, run: &Run, request: &Request, columns: u16) -> Vec<Text> {
    let mut rows = vec![vec![canvas.span(format!("Task: {}", one_line(&run.assignment.task, 200)), Role::Muted)]];
    // Before a plan, the agent's last words are that plan.
    let Some(tail) = canvas.model.tails.get(&run.id).filter(|_| request.plan().is_none()) else { return rows };
    let earlier = tail.steps.entries.range(..request.step).rev().map(|(_, entry)| entry);
    let said =
        earlier.clone().find(|entry| entry.step.speaker == Some(Speaker::Agent) && !entry.text.trim().is_empty());
    let mut steps: Vec<_> = step::folded(canvas.model, run.id, earlier).take(STEPS_RECALLED).collect();
    steps.extend(
        said.filter(|said| steps.iter().all(|own| own.number > said.step.number)).map(|said| Cow::Borrowed(&said.step)),
    );
    for own in steps.iter().rev() {
        let Some(said) = said.filter(|said| said.step.number == own.number) else {
            rows.push(step::line(canvas, run, own).0);
            continue;
        };
        let words = step::text_rows(canvas, own, &said.text, columns.saturating_sub(2));
        let last: Vec<_> = words.iter().rev().filter(|row| !row.is_empty()).take(WORDS_RECALLED).collect();
        let marks = ["» "].into_iter().chain(std::iter::repeat("  ")).map(|mark| canvas.span(mark, Role::Muted));
        rows.extend(last.into_iter().rev().zip(marks).map(|(row, mark)| [&[mark], row.as_slice()].concat()));
    }
    rows
}

/// The card's rows, and which of them shows which option.
fn body(canvas: &Canvas<'_>, request: &Request, card: &Card, columns: u16) -> (Vec<Text>, Vec<(usize, usize)>) {
    let mut places = Vec::new();
    let paragraph = |text: &str, role| canvas.wrapped(text, role, columns);
    let parts = match &request.detail {
        _ if let Some(plan) = request.plan() => vec![canvas.prose(plan, Format::Markdown, columns).to_vec()],
        RequestDetail::Approval(approval) => vec![
            [
                paragraph(&request.summary, Role::Strong),
                paragraph(&approval.why(), if approval.undoable { Role::Muted } else { Role::Text }),
                approval.warning.iter().flat_map(|warning| paragraph(warning, Role::Attention)).collect(),
            ]
            .concat(),
            approval.folder.iter().flat_map(|folder| paragraph(&format!("In {folder}:"), Role::Attention)).collect(),
            approval
                .command
                .iter()
                .flat_map(|command| canvas.labelled(canvas.span("$ ", Role::Accent), command, Role::Code, columns))
                .collect(),
            approval.claim().iter().flat_map(|claim| paragraph(claim, Role::Muted)).collect(),
            approval.arguments.iter().flat_map(|arguments| paragraph(arguments, Role::Text)).collect(),
            approval
                .always()
                .iter()
                .filter(|_| approval.host.is_some())
                .flat_map(|it| paragraph(it, Role::Muted))
                .collect(),
        ],
        RequestDetail::Question(question) => {
            let (asked, options) =
                (paragraph(&question.question, Role::Strong), options(canvas, question, card, columns));
            places.extend((asked.len() + 1..).zip(&options).filter_map(|(line, (option, _))| Some((line, (*option)?))));
            vec![asked, options.into_iter().map(|(_, row)| row).collect()]
        }
        RequestDetail::Alert { remedy } => {
            vec![paragraph(&request.summary, Role::Strong), paragraph(remedy, Role::Text)]
        }
    };
    let parts = parts.into_iter().filter(|part| !part.is_empty());
    (parts.flat_map(|part| part.into_iter().chain([Text::new()])).collect(), places)
}

fn options(canvas: &Canvas<'_>, question: &Question, card: &Card, columns: u16) -> Vec<(Option<usize>, Text)> {
    let chosen = card.option;
    let option = |(index, option): (usize, &crate::run::Choice)| {
        let tick = match card.ticked.contains(&index) {
            _ if !question.multiple => "",
            true => "[x] ",
            false => "[ ] ",
        };
        let label =
            canvas.span(format!("{} {}  {tick}", if index == chosen { '›' } else { ' ' }, index + 1), Role::Accent);
        let text = if option.description.is_empty() {
            option.label.clone()
        } else {
            format!("{}: {}", option.label, option.description)
        };
        let rows = canvas.labelled(label, &text, if index == chosen { Role::Strong } else { Role::Text }, columns);
        rows.into_iter().map(move |row| (Some(index), row))
    };
    let hint = match (question.multiple, question.free_text) {
        (true, _) if question.options.is_empty() => Some("Type your answers, with commas between."),
        (true, _) => Some("Space or its number ticks one, and Enter sends those."),
        (_, true) if question.options.is_empty() => Some("Type your answer."),
        (_, true) => Some("Or type an answer of your own."),
        _ => None,
    };
    // The chosen option stays on the screen, however many come before it.
    let first = chosen.saturating_sub((usize::from(canvas.area().height) / 3).max(1));
    let hint = hint.map(|hint| (None, vec![canvas.span(hint, Role::Muted)]));
    question.options.iter().enumerate().skip(first).flat_map(option).chain(hint).collect()
}
