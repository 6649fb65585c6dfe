//! Which request the inbox shows, and how it moves on to the next.

use super::effect::{Effect, Purpose};
use crate::protocol::Command;
use crate::run::{Decision, Request, RequestDetail, RequestId, RunId};
use crate::tui::model::Model;
use crate::tui::overlay::{Card, Overlay, Writing};

pub fn card(model: &mut Model) -> Option<&mut Card> {
    model.overlays.iter_mut().find_map(|overlay| if let Overlay::Inbox(card) = overlay { Some(card) } else { None })
}

/// On the selected run's request if it has one, else on the oldest.
pub fn open(model: &mut Model) {
    let own = model.run().and_then(|run| run.requests.first());
    let first = own.or(model.requests().first().map(|(_, request)| *request)).map(|request| request.id);
    model.overlays.push(Overlay::Inbox(Card::new(first, model.now)));
}

pub fn show(model: &mut Model, request: Option<RequestId>) {
    let now = model.now;
    card(model).into_iter().for_each(|card| *card = Card::new(request, now));
}

/// What text would be for on the open card. On an approval it is a message, so that it decides nothing.
pub fn writing(model: &mut Model) -> Option<Writing> {
    let id = card(model)?.request?;
    let (run, request) = model.request(id)?;
    Some(if matches!(request.detail, RequestDetail::Question(_)) {
        Writing::Answer(id)
    } else {
        Writing::Message(vec![run.id])
    })
}

/// Shows the next card, or closes the inbox. The `decided` requests are still listed until the supervisor answers.
pub fn move_on(model: &mut Model, decided: &[RequestId]) {
    let others: Vec<_> =
        model.requests().iter().map(|(_, request)| request.id).filter(|id| !decided.contains(id)).collect();
    let (next, now) = (others.iter().find(|&id| Some(id) > decided.first()).or(others.first()).copied(), model.now);
    match (next, card(model)) {
        (Some(_), Some(card)) => *card = Card::new(next, now),
        _ => model.overlays.retain(|overlay| !matches!(overlay, Overlay::Inbox(_))),
    }
}

/// A message closes its run's alert, so that card has been dealt with.
pub fn pass_alert_of(model: &mut Model, runs: &[RunId]) {
    let Some((run, request)) = card(model).and_then(|card| card.request).and_then(|id| model.request(id)) else {
        return;
    };
    if runs.contains(&run.id) && matches!(request.detail, RequestDetail::Alert { .. }) {
        move_on(model, &[request.id]);
    }
}

pub fn decide(model: &mut Model, request: RequestId, decision: Decision, purpose: Purpose) -> Vec<Effect> {
    let asked = model.request(request).map(|(_, asked)| asked).filter(|_| matches!(decision, Decision::Answer { .. }));
    let awaits = asked.filter(|it| it.question().is_some_and(|question| question.remaining > 0)).map(Request::place);
    match card(model).filter(|_| awaits.is_some()) {
        Some(card) => card.awaits = awaits,
        None => move_on(model, &[request]),
    }
    vec![Effect::Send(Command::Decide { request, decision }, purpose)]
}

pub fn show_if_awaited(model: &mut Model, request: &Request) {
    if card(model).is_some_and(|card| card.awaits == Some(request.place())) {
        show(model, Some(request.id));
    }
}
