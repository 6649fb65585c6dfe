//! The user's decision on a request in the inbox.

use super::agent::Session;
use super::approvals::decide_approval;
use super::control::{explain_refusal, hand_over};
use super::crossings;
use super::inbox::{Asker, close_question};
use super::launch::decide_payer;
use super::orders::{resume, save_edits, say};
use super::parts::Parts;
use super::planning::decide_plan;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::{Decision, Event, Request, RequestDetail, RequestId, State, StepStatus};
use crate::supervisor::files::Holder;
use crate::supervisor::prompts;

pub async fn decide(parts: &mut Parts, id: RequestId, decision: Decision) -> Result<()> {
    let request = parts.run().request(id).cloned().ok_or_else(|| id.closed())?;
    let wrong =
        |article: &str, remedy: String| Err(Problem::new(format!("{id} is {article} {}", request.kind()), remedy));
    let is_payers = matches!(parts.inbox.asker(id), Some(Asker::Payer));
    let is_at_boundary = matches!(parts.inbox.asker(id), Some(Asker::Boundary(_)));
    match (&request.detail, &decision) {
        _ if request.plan().is_some() => {
            save_edits(parts).await?;
            decide_plan(parts, &request, decision).await
        }
        (RequestDetail::Approval(_), Decision::Answer { .. }) => {
            wrong("an", format!("Use `foredeck approve {id}` or `foredeck deny {id}`."))
        }
        _ if is_at_boundary => crossings::decide(parts, &request, decision).await,
        (RequestDetail::Approval(_), _) => decide_approval(parts, &request, decision).await,
        (RequestDetail::Question(_), Decision::Approve) => wrong("a", format!("Use `foredeck answer {id} TEXT`.")),
        _ if is_payers => decide_payer(parts, &request, decision).await,
        (RequestDetail::Question(_), _) => decide_question(parts, &request, decision).await,
        (RequestDetail::Alert { .. }, Decision::Approve) => resume(parts).await,
        (RequestDetail::Alert { .. }, Decision::Answer { text }) => say(parts, text.clone(), false).await,
        (RequestDetail::Alert { .. }, Decision::Deny { .. }) => {
            parts.recorder.record(Event::Closed { request: id, decision: Some(decision) });
            parts.recorder.enter(State::Paused, None);
            Ok(())
        }
    }
}

async fn decide_question(parts: &mut Parts, request: &Request, decision: Decision) -> Result<()> {
    let (answer, reason) = match &decision {
        Decision::Answer { text } if text.trim().is_empty() => {
            return Err(Problem::usage(
                "the answer is empty",
                format!("Give some text, or decline with `foredeck deny {}`.", request.id),
            ));
        }
        Decision::Answer { text } => (Some(text.clone()), None),
        Decision::Deny { reason } => (None, reason.clone()),
        Decision::Approve => (None, None),
    };
    if parts.is_in_turn() {
        hand_over(parts, Holder::Agent).await?;
    }
    let Parts { recorder, inbox, session, .. } = parts;
    if let (Some(Asker::Form { form, .. }), Some(answer)) = (inbox.asker(request.id), &answer) {
        form.answer(answer)?;
    }
    recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
    match &answer {
        Some(answer) => close_question(recorder, request, StepStatus::Ok, answer),
        None => close_question(recorder, request, StepStatus::Denied, "declined"),
    }
    let (in_words, asker) =
        (prompts::answer(request, answer.as_deref(), reason.as_deref()), inbox.take_asker(request.id));
    if matches!(asker, None | Some(Asker::Tool(None))) {
        recorder.queue(in_words);
        return Ok(());
    }
    recorder.flush(Durability::Synced).await?;
    match asker {
        Some(Asker::Form { .. }) if session.as_ref().and_then(Session::cancelled).is_some() && answer.is_some() => {}
        Some(Asker::Form { form, reply }) if answer.is_some() => {
            inbox.ask_form(recorder, form, reply, Some(request.place()))
        }
        Some(Asker::Form { form, reply }) => {
            reply.send(form.refusal());
            explain_refusal(parts, in_words, reason.is_some());
        }
        Some(Asker::Tool(Some((reply, _)))) => drop(reply.send(Ok(Reply::Text(answer.unwrap_or(in_words))))),
        _ => {}
    }
    Ok(())
}
