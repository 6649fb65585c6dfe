//! Asking how the runs stand to the checkout. The user's own edits make no event, so their keys stand in for one.

use super::effect::{Effect, Purpose};
use crate::problem::Result;
use crate::protocol::{Command, Reply};
use crate::run::{CollisionScope, Event, State};
use crate::tui::model::{Group, Model, Tab, View};

/// A key press asks again only if the last answer is older than this, and an idle dashboard never asks.
const FRESH_MILLISECONDS: u64 = 10_000;

pub fn renew_if_old(model: &mut Model) {
    let survey = &mut model.survey;
    survey.is_due |= survey.replies_awaited == 0 && survey.answered + FRESH_MILLISECONDS < model.now;
}

pub fn is_outdated_by(event: &Event) -> bool {
    matches!(
        event,
        Event::Accepted(_) | Event::AcceptUndone { .. } | Event::Entered { state: State::Ready | State::Discarded, .. }
    )
}

pub fn wanted(model: &mut Model) -> Vec<Effect> {
    let survey = &mut model.survey;
    let is_due = std::mem::take(&mut survey.is_checkout_due) || (survey.is_due && survey.replies_awaited == 0);
    let checkout =
        is_due.then(|| Effect::Send(Command::Checkout { project: model.project.clone() }, Purpose::Checkout));
    survey.looked_at.take_if(|_| survey.is_due && survey.replies_awaited == 0);
    checkout.into_iter().chain(look_for_edits(model)).chain(comparisons(model)).collect()
}

/// What is found arrives as a step.
fn look_for_edits(model: &mut Model) -> Option<Effect> {
    let is_in_review = model.view == View::Runs && model.tab == Tab::Changes;
    let run = model.run().filter(|run| is_in_review && !run.phase.is_active()).map(|run| run.id);
    let is_new = std::mem::replace(&mut model.survey.looked_at, run) != run;
    run.filter(|_| is_new).map(|run| Effect::Send(Command::Look { run }, Purpose::Quiet))
}

fn comparisons(model: &mut Model) -> Vec<Effect> {
    let survey = &mut model.survey;
    if survey.replies_awaited > 0 || !std::mem::take(&mut survey.is_due) {
        return Vec::new();
    }
    if model.runs.values().all(|run| run.head.is_none() || Group::is_over(run)) {
        (survey.lags, survey.collisions, survey.answered) = (Vec::new(), <_>::default(), model.now);
        return Vec::new();
    }
    let questions = [
        Command::Collisions { project: model.project.clone(), scope: CollisionScope::Sample },
        Command::Lags { project: model.project.clone() },
    ];
    survey.replies_awaited = questions.len();
    questions.map(|question| Effect::Send(question, Purpose::Survey)).into()
}

pub fn receive(model: &mut Model, reply: Result<Reply>) {
    let survey = &mut model.survey;
    (survey.replies_awaited, survey.answered) = (survey.replies_awaited.saturating_sub(1), model.now);
    match reply {
        Ok(Reply::Collisions(collisions)) => {
            survey.collisions.clear();
            collisions.into_iter().for_each(|it| survey.collisions.entry(it.run).or_default().push(it));
        }
        Ok(Reply::Lags(lags)) => survey.lags = lags,
        _ => {}
    }
}
