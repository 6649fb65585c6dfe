//! The inbox: one request at a time, with exactly what would be allowed.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Text, split_top};
use super::diff;
use crate::run::{Question, Request, RequestDetail};
use crate::text::{age, count};
use crate::tui::intent::Intent;
use crate::tui::keymap::Context;
use crate::tui::overlay::{Card, Guard};
use crate::tui::theme::Role;

const COLUMNS: u16 = 96;

/// Gives the hints for the foot of the screen.
pub fn draw(canvas: &mut Canvas<'_, '_>, card: &Card) -> Text {
    let model = canvas.model;
    let requests = model.requests();
    let Some(place) = requests.iter().position(|(_, request)| Some(request.id) == card.request) else {
        let gone = card.request.map(|id| format!("{id} was decided elsewhere, or withdrawn. ")).unwrap_or_default();
        let waiting = if requests.is_empty() {
            "Nothing needs you.".to_owned()
        } else {
            format!("{} waiting.", count(requests.len(), "request"))
        };
        let area = canvas.dialog("Inbox", 70, 1);
        canvas.line(area, vec![canvas.span(gone + &waiting, Role::Text)]);
        return canvas.hints(Context::Inbox, &[(Intent::NextCard, "show the next"), (Intent::Back, "close")], true);
    };
    let (run, request) = requests[place];
    let columns = canvas.dialog_columns(COLUMNS);
    let rows = body(canvas, request, card, columns);
    let pane = matches!(&request.detail, RequestDetail::Approval(approval) if !approval.changes.is_empty())
        .then_some(&model.card_diff);
    let title = format!("Inbox {} of {} · {} · {}", place + 1, requests.len(), run.name(), run.assignment.agent);
    let area = canvas.dialog(&title, COLUMNS, 2 + rows.len() + pane.map_or(0, |pane| pane.length().max(1)));
    let (heading, content) = split_top(area, 2);
    let kind = canvas.span(
        format!("{} {} {}", request.mark(), crate::text::capitalized(request.kind()), request.id),
        Role::Attention,
    );
    let waited = canvas
        .span(format!("step {} · waiting {}", request.step, age(model.now.saturating_sub(request.at))), Role::Muted);
    canvas.ends(split_top(heading, 1).0, vec![kind], vec![waited]);
    diff::draw_below_text(
        canvas,
        Rect { x: content.x.saturating_sub(1), width: content.width + 2, ..content }.intersection(canvas.frame.area()),
        rows,
        pane,
        &card.scroll,
    );

    use Intent::*;
    if card.guard == Guard::Tripped {
        return super::dialogs::tripped_hints(
            canvas,
            canvas.hints(Context::Inbox, &[(NextCard, "go on"), (Back, "close")], true),
        );
    }
    let identical = crate::run::identical_requests(request, model.runs.values()).len();
    let all = format!("all {} identical", identical + 1);
    let has_rule = matches!(&request.detail, RequestDetail::Approval(approval) if !approval.proposed_rules.is_empty());
    let more =
        [has_rule.then_some((ApproveAlways, "always")), (identical > 0).then_some((ApproveIdentical, all.as_str()))];
    let approvals: Vec<_> = [(Approve, "approve"), (Deny, "deny"), (DenyWithReason, "deny with a reason")]
        .into_iter()
        .chain(more.into_iter().flatten())
        .collect();
    let decisions: &[_] = match &request.detail {
        RequestDetail::Approval(_) => &approvals,
        RequestDetail::Question(question) if question.options.is_empty() => &[(Submit, "answer"), (Decline, "decline")],
        RequestDetail::Question(_) => &[(Submit, "choose"), (Decline, "decline")],
        RequestDetail::Alert { .. } => {
            &[(Approve, "carry on"), (Message, "redirect"), (RollBack, "roll back"), (Deny, "leave paused")]
        }
    };
    let is_question = matches!(request.detail, RequestDetail::Question(_));
    let others: Vec<_> = [(NextCard, "next"), (ShowRun, "its run"), (Back, "close")]
        .into_iter()
        .filter(|hint| !is_question || hint.0 != ShowRun)
        .collect();
    [canvas.hints(Context::Inbox, decisions, !card.guard.is_up(model.now)), canvas.hints(Context::Inbox, &others, true)]
        .concat()
}

fn body(canvas: &Canvas<'_, '_>, request: &Request, card: &Card, columns: u16) -> Vec<Text> {
    let paragraph = |text: &str, role| canvas.wrapped(text, role, columns);
    let parts = match &request.detail {
        RequestDetail::Approval(approval) => vec![
            [paragraph(&request.summary, Role::Strong), paragraph(&approval.why(), Role::Muted)].concat(),
            approval.folder.iter().flat_map(|folder| paragraph(&format!("In {folder}:"), Role::Attention)).collect(),
            approval
                .command
                .iter()
                .flat_map(|command| canvas.labelled(canvas.span("$ ", Role::Accent), command, Role::Text, columns))
                .collect(),
            approval.arguments.iter().flat_map(|arguments| paragraph(arguments, Role::Text)).collect(),
        ],
        RequestDetail::Question(question) => {
            vec![paragraph(&question.question, Role::Strong), options(canvas, question, card.option, columns)]
        }
        RequestDetail::Alert { remedy } => {
            vec![paragraph(&request.summary, Role::Strong), paragraph(remedy, Role::Text)]
        }
    };
    parts.into_iter().filter(|part| !part.is_empty()).flat_map(|part| part.into_iter().chain([Text::new()])).collect()
}

fn options(canvas: &Canvas<'_, '_>, question: &Question, chosen: usize, columns: u16) -> Vec<Text> {
    let option = |(index, option): (usize, &crate::run::Choice)| {
        let label = canvas.span(format!("{} {}  ", if index == chosen { '›' } else { ' ' }, index + 1), Role::Accent);
        let text = if option.description.is_empty() {
            option.label.clone()
        } else {
            format!("{}: {}", option.label, option.description)
        };
        canvas.labelled(label, &text, if index == chosen { Role::Strong } else { Role::Text }, columns)
    };
    let hint = match (question.multiple, question.free_text) {
        (true, _) => Some("To choose several, type them with commas between."),
        (_, true) if question.options.is_empty() => Some("Type your answer."),
        (_, true) => Some("Or type an answer of your own."),
        _ => None,
    };
    // The chosen option stays on the screen, however many come before it.
    let first = chosen.saturating_sub((usize::from(canvas.frame.area().height) / 3).max(1));
    let hint = hint.map(|hint| vec![canvas.span(hint, Role::Muted)]);
    question.options.iter().enumerate().skip(first).flat_map(option).chain(hint).collect()
}
