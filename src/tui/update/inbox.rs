//! Keys on an inbox card. These are the only keys that decide a request.

use crossterm::event::KeyEvent;

use super::{Effect, Purpose, commands, dashboard, dialogs, navigation, typed, writing};
use crate::protocol::Command;
use crate::run::{Decision, Request, RequestDetail, RequestId, RunId, identical_requests};
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Tab};
use crate::tui::overlay::{Card, Guard, Overlay, Writing};
use crate::tui::scroll::Scroll;

/// With more options than this, a digit could be the start of a longer number.
const MOST_NUMBERED: usize = 9;

fn card(model: &mut Model) -> Option<&mut Card> {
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

fn approve_identical(model: &mut Model, id: RequestId) -> Vec<Effect> {
    let others = model.request(id).map(|(_, request)| identical_requests(request, model.runs.values()));
    let all = [vec![id], others.unwrap_or_default()].concat();
    move_on(model, &all);
    all.into_iter()
        .map(|request| Effect::Send(Command::Decide { request, decision: Decision::Approve }, Purpose::Order))
        .collect()
}

pub fn press(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    let (now, page) = (model.now, model.page());
    let open: Vec<_> = model.requests().iter().map(|(_, request)| request.id).collect();
    let shown = card(model).and_then(|card| card.request);
    let found =
        shown.and_then(|id| model.request(id)).map(|(run, request)| (run.id, request.id, request.detail.clone()));
    let options =
        if let Some((.., RequestDetail::Question(question))) = &found { question.options.as_slice() } else { &[] };
    let is_plan = shown.and_then(|id| model.request(id)?.1.plan()).is_some();
    let Some(card) = card(model) else { return Vec::new() };
    let is_armed = !card.guard.is_up(now);
    let numbered = typed(key)
        .and_then(|digit| options.get((digit.to_digit(10)? as usize).checked_sub(1)?))
        .filter(|_| options.len() <= MOST_NUMBERED);
    let takes_several = !options.is_empty() && matches!(&found, Some((.., RequestDetail::Question(it))) if it.multiple);
    if takes_several && (numbered.is_some() || typed(key) == Some(' ')) {
        card.option = numbered.and_then(|chosen| options.iter().position(|it| it == chosen)).unwrap_or(card.option);
        if is_armed && !card.ticked.remove(&card.option) {
            card.ticked.insert(card.option);
        }
        return Vec::new();
    }
    let ticked: Vec<_> = card.ticked.iter().filter_map(|&index| Some(options.get(index)?.label.as_str())).collect();
    // On a question every other character begins the answer, so that no word of one is taken for a key.
    if let (Some((_, id, RequestDetail::Question(_))), Some(character), None) = (&found, typed(key), numbered) {
        if is_armed {
            writing::open(model, Writing::Answer(*id));
            dialogs::editor(model).into_iter().for_each(|editor| editor.insert(&character.to_string()));
        } else {
            card.guard = Guard::Tripped;
        }
        return Vec::new();
    }
    match intent {
        Some(Intent::Back) => drop(model.overlays.pop()),
        // In a sentence typed by mistake these are only characters, and must not bring the keys back.
        Some(Intent::Help | Intent::PlainView) if card.guard == Guard::Tripped => {}
        Some(Intent::Help) => model.overlays.push(Overlay::Help(Scroll::default())),
        Some(Intent::PlainView) => model.is_plain = !model.is_plain,
        Some(Intent::Copy) => {
            let request = shown.and_then(|id| model.request(id)).map(|(_, request)| request.clone());
            request.into_iter().for_each(|request| commands::open_copy_of_request(model, &request));
        }
        Some(Intent::NextCard) => {
            *card = Card::new(open.iter().find(|&&id| Some(id) > shown).or(open.first()).copied(), now)
        }
        Some(Intent::Submit) if found.is_none() => *card = Card::new(open.first().copied(), now),
        Some(Intent::PreviousCard) => {
            *card = Card::new(open.iter().rev().find(|&&id| Some(id) < shown).or(open.last()).copied(), now)
        }
        Some(Intent::Up) if !options.is_empty() => card.option = card.option.saturating_sub(1),
        Some(Intent::Down) if !options.is_empty() => card.option = (card.option + 1).min(options.len() - 1),
        Some(Intent::ScrollRight) => model.card_diff.column += 20,
        Some(Intent::ScrollLeft) => model.card_diff.column = model.card_diff.column.saturating_sub(20),
        Some(intent) if intent.rows(page).is_some() => card.scroll.move_by(intent.rows(page).unwrap_or(0)),
        // Somebody who is typing has not noticed the card, so its keys stay off until it is shown again.
        Some(Intent::EditText) if !is_armed || !is_plan => card.guard = Guard::Tripped,
        None if numbered.is_none() && typed(key).is_some() => card.guard = Guard::Tripped,
        _ => {
            let Some((run, id, detail)) = &found else { return Vec::new() };
            let is_question = matches!(detail, RequestDetail::Question(_));
            let chosen = numbered.or(options.get(card.option).filter(|_| intent == Some(Intent::Submit)));
            if matches!(intent, Some(Intent::Approve | Intent::Deny)) {
                model.last_decision = Some((key, Guard::from(now)));
            }
            match (intent, chosen) {
                (Some(Intent::Message), _) => writing::open(model, Writing::Message(vec![*run])),
                (Some(intent @ (Intent::ShowRun | Intent::RollBack)), _)
                    if intent == Intent::ShowRun || matches!(detail, RequestDetail::Alert { .. }) =>
                {
                    model.overlays.pop();
                    let mut effects = navigation::reveal(model, *run);
                    navigation::show_tab(model, Tab::Feed);
                    if intent == Intent::RollBack {
                        effects.extend(dashboard::act(model, intent));
                    }
                    return effects;
                }
                _ if !is_armed => {}
                (_, Some(option)) => {
                    let text = if ticked.is_empty() { option.label.clone() } else { ticked.join(", ") };
                    return decide(model, *id, Decision::Answer { text }, Purpose::Order);
                }
                (Some(Intent::Submit), _) if is_question => writing::open(model, Writing::Answer(*id)),
                (Some(Intent::Approve), _) if !is_question => {
                    return decide(model, *id, Decision::Approve, Purpose::Order);
                }
                (Some(Intent::EditText), _) if is_plan => writing::open(model, Writing::Plan(*id)),
                (Some(Intent::ApproveAlways | Intent::ApproveIdentical), _) if is_plan => {}
                (Some(Intent::ApproveIdentical), _) if !is_question => return approve_identical(model, *id),
                (Some(Intent::ApproveAlways), _) => match detail {
                    RequestDetail::Approval(approval) if !approval.proposed_rules.is_empty() => {
                        super::forms::open_always(model, *id, &approval.proposed_rules)
                    }
                    _ => model.tell("No rule could safely allow this always."),
                },
                (Some(Intent::Deny | Intent::Decline), _) => {
                    return decide(model, *id, Decision::Deny { reason: None }, Purpose::Order);
                }
                (Some(Intent::DenyWithReason), _) if !matches!(detail, RequestDetail::Alert { .. }) => {
                    writing::open(model, Writing::Reason(*id))
                }
                _ => {}
            }
        }
    }
    Vec::new()
}

/// A decision key pressed once too often, after the last card has gone, must not start something else.
pub fn is_late_decision(model: &Model, key: KeyEvent) -> bool {
    model.last_decision.is_some_and(|(last, guard)| last == key && guard.is_up(model.now))
}
