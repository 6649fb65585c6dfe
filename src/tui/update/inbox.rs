//! Keys on an inbox card. These are the only keys that decide a request.

use crossterm::event::KeyEvent;

use super::cards::{card, decide, move_on};
use super::effect::{Effect, Purpose};
use super::{commands, dashboard, forms, navigation, writing};
use crate::protocol::Command;
use crate::run::{Decision, RequestDetail, RequestId, identical_requests};
use crate::tui::appearance::keymap::typed;
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Tab};
use crate::tui::overlay::{Card, Guard, Overlay, Writing};
use crate::tui::scroll::Scroll;

/// With more options than this, a digit could be the start of a longer number.
const MOST_NUMBERED: usize = 9;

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
            writing::editor(model).into_iter().for_each(|editor| editor.insert(&character.to_string()));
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
                        forms::open_always(model, *id, &approval.proposed_rules)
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
