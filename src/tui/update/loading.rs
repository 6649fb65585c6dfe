//! Asks for whatever the screen needs and lacks. Each pane has at most one question open.

use std::sync::Arc;

use super::{Effect, Purpose};
use crate::protocol::{Command, Order};
use crate::run::{Extent, RequestDetail, ReviewFile, State, Timestamp};
use crate::tui::diff::{Job, Slot};
use crate::tui::model::{Model, Subject, Tab};
use crate::tui::overlay::{Guard, Overlay};

const STEPS_PER_PAGE: u64 = 300;
/// While the feed follows its end, older steps are dropped beyond this many.
const STEPS_KEPT: usize = 1000;
const COLLISION_INTERVAL: u64 = 2000;

pub fn wanted(model: &mut Model) -> Vec<Effect> {
    if !model.is_connected {
        return Vec::new();
    }
    let effects = [steps(model), step_diff(model), changes(model), card_diff(model), preview(model), collisions(model)];
    effects.into_iter().flatten().collect()
}

/// When the screen next changes by the clock alone.
pub fn next_wake(model: &Model) -> Option<Timestamp> {
    let guards = model.overlays.iter().filter_map(|overlay| match overlay {
        Overlay::Inbox(card) => Some(card.guard),
        Overlay::Confirm(confirm) => Some(confirm.guard),
        Overlay::Timeline(timeline) => Some(timeline.guard),
        _ => None,
    });
    let has_clock =
        !model.is_connected || model.runs.values().any(|run| run.phase.is_active() || !run.requests.is_empty());
    let collisions = model
        .collisions_asked
        .filter(|_| model.is_connected && has_open_changes(model))
        .map(|asked| asked + COLLISION_INTERVAL);
    let guards = guards
        .filter_map(|guard| if let Guard::Until(end) = guard { Some(end) } else { None })
        .filter(|&end| end > model.now);
    guards.chain(has_clock.then_some(model.now + 1000)).chain(collisions).min()
}

fn steps(model: &mut Model) -> Option<Effect> {
    let (run, last_step) = model.run().map(|run| (run.id, run.last_step))?;
    let timeline = model
        .overlays
        .iter()
        .find_map(|overlay| if let Overlay::Timeline(timeline) = overlay { Some(timeline.target) } else { None });
    let (feed, anchor) = (&mut model.feed, timeline);
    let anchor = anchor.or(feed.cursor);
    while anchor.is_none() && model.tab == Tab::Feed && feed.steps.entries.len() > STEPS_KEPT {
        feed.steps.entries.pop_first();
    }
    let first = feed.steps.first().unwrap_or(1);
    let needs_earlier = anchor.is_some_and(|anchor| anchor < first + 100)
        || (model.tab == Tab::Conversation && feed.steps.entries.len() < STEPS_KEPT * 3);
    let last = match feed.is_loaded {
        _ if feed.is_loading => return None,
        false => last_step,
        true if first > 1 && needs_earlier => first - 1,
        true => return None,
    };
    feed.is_loading = true;
    let (first, last) = (last.saturating_sub(STEPS_PER_PAGE), if feed.is_loaded { last } else { u64::MAX });
    Some(Effect::Send(Command::Steps { run, first, last }, Purpose::Steps(run)))
}

/// Starts loading a pane whose subject has changed. The same run's newer changes replace the old ones in place.
fn review(model: &mut Model, slot: Slot, subject: Subject) -> Option<Effect> {
    let pane = model.pane(slot);
    let Subject::Review { run, extent, .. } = subject else { return None };
    let is_update =
        matches!(pane.subject, Some(Subject::Review { run: old, extent: shown, .. }) if (old, shown) == (run, extent));
    if !is_update {
        (pane.subject, pane.document, pane.problem, pane.files) = (None, None, None, Arc::default());
        (pane.cursor, pane.column, pane.serial) = (0, 0, 0);
    }
    if pane.is_loading || pane.subject.as_ref() == Some(&subject) {
        return None;
    }
    (pane.subject, pane.is_loading) = (Some(subject.clone()), true);
    Some(Effect::Send(Command::Review { run, extent }, Purpose::Review(slot, subject)))
}

fn step_diff(model: &mut Model) -> Option<Effect> {
    let step = &model.shown_step().filter(|entry| entry.step.change.is_some() && model.tab == Tab::Feed)?.step;
    let subject = Subject::Review {
        run: model.selected?,
        extent: Extent::Step(step.number),
        checkpoint: step.checkpoint,
        viewed: [].into(),
    };
    review(model, Slot::Step, subject)
}

fn changes(model: &mut Model) -> Option<Effect> {
    let run = model.run().filter(|_| model.tab == Tab::Changes)?;
    let extent = if model.only_since_viewed { Extent::SinceViewed } else { Extent::Run };
    let subject = Subject::Review {
        run: run.id,
        extent,
        checkpoint: run.head.map(|head| head.checkpoint),
        viewed: run.viewed.clone(),
    };
    review(model, Slot::Changes, subject)
}

pub fn lay_out(model: &mut Model, slot: Slot) -> Effect {
    model.last_serial += 1;
    let serial = model.last_serial;
    let pane = model.pane(slot);
    pane.serial = serial;
    Effect::LayOut(Job { slot, serial, files: pane.files.clone(), options: pane.options })
}

fn card_diff(model: &mut Model) -> Option<Effect> {
    let id = model
        .overlays
        .iter()
        .find_map(|overlay| if let Overlay::Inbox(card) = overlay { card.request } else { None })?;
    let RequestDetail::Approval(approval) =
        &model.request(id).filter(|_| model.card_diff.subject != Some(Subject::Card(id)))?.1.detail
    else {
        return None;
    };
    // The worker finds the hunks, so that a large edit does not hold up the keys.
    let files = approval.changes.iter().map(|change| ReviewFile {
        change: change.clone(),
        renamed_from: None,
        viewed: false,
        hunks: Vec::new(),
    });
    model.card_diff = crate::tui::model::DiffPane {
        subject: Some(Subject::Card(id)),
        files: Arc::new(files.collect()),
        ..Default::default()
    };
    (!model.card_diff.files.is_empty()).then(|| lay_out(model, Slot::Card))
}

fn preview(model: &mut Model) -> Option<Effect> {
    let Some(Overlay::Timeline(timeline)) = model.overlays.last_mut() else { return None };
    if timeline.asked.is_some() || timeline.preview.as_ref().is_some_and(|(step, _)| *step == timeline.target) {
        return None;
    }
    timeline.asked = Some(timeline.target);
    let order = Order::RollBack { to: timeline.target, dry_run: true, note: None };
    Some(Effect::Send(Command::Steer { run: model.selected?, order }, Purpose::Preview(timeline.target)))
}

fn has_open_changes(model: &Model) -> bool {
    !model.collisions.is_empty()
        || model
            .runs
            .values()
            .any(|run| run.unaccepted().files > 0 && !matches!(run.phase, State::Accepted | State::Discarded))
}

/// The user's own edits make no event, so this is asked again every so often.
fn collisions(model: &mut Model) -> Option<Effect> {
    let is_due = has_open_changes(model) && model.collisions_asked? + COLLISION_INTERVAL <= model.now;
    model.collisions_asked.take_if(|_| is_due)?;
    Some(Effect::Send(Command::Collisions { project: model.project.clone() }, Purpose::Collisions))
}
