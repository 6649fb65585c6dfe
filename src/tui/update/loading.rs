//! Asks for whatever the screen needs and lacks. Each pane has at most one question open.

use std::sync::Arc;

use super::effect::{Effect, Purpose};
use super::{history, playback, survey};
use crate::protocol::{Command, Order};
use crate::run::{Extent, RequestDetail, ReviewFile, Run, RunId, StepNumber, Timestamp};
use crate::tui::diff::{Job, Slot};
use crate::tui::model::{FeedPane, Focus, Group, Model, ReviewBasis, Subject, Tab, Tail, View};
use crate::tui::overlay::{Guard, Overlay};

const STEPS_PER_PAGE: u64 = 300;
/// How near an end of the loaded steps the cursor may come before the next page is fetched.
const MARGIN: u64 = 100;
/// The steps held while the feed follows its end, and while it is scrolled or searched.
const STEPS_KEPT: (usize, usize) = (1000, 4000);
const STEPS_PER_TAIL: u64 = 60;
const TAILS_AT_ONCE: usize = 2;
const REVIEWS_AT_ONCE: usize = 2;
const SPINNER_INTERVAL: u64 = 100;

pub fn wanted(model: &mut Model) -> Vec<Effect> {
    if !model.is_connected {
        return Vec::new();
    }
    let effects =
        [steps(model), step_diff(model), changes(model), card_diff(model), preview(model), history::wanted_hits(model)];
    effects.into_iter().flatten().chain(tails(model)).chain(reviews(model)).chain(survey::wanted(model)).collect()
}

/// When the screen next changes by the clock alone.
pub fn next_wake(model: &Model) -> Option<Timestamp> {
    let guards = model.overlays.iter().filter_map(|overlay| match overlay {
        Overlay::Inbox(card) => Some(card.guard),
        Overlay::Confirm(confirm) => Some(confirm.guard),
        Overlay::Timeline(timeline) => Some(timeline.guard),
        Overlay::Landing(guard) => Some(*guard),
        _ => None,
    });
    let has_clock =
        !model.is_connected || model.runs.values().any(|run| run.phase.is_active() || !run.requests.is_empty());
    let guards = guards
        .filter_map(|guard| if let Guard::Until(end) = guard { Some(end) } else { None })
        .filter(|&end| end > model.now);
    let spinner = model.errand.map(|_| model.now + SPINNER_INTERVAL);
    // On the second, so that a stream of other messages cannot put it off.
    guards.chain(has_clock.then_some((model.now / 1000 + 1) * 1000)).chain(playback::due(model)).chain(spinner).min()
}

/// Drops the steps that are furthest from where the user is.
fn trim(feed: &mut FeedPane, anchor: Option<StepNumber>, most: usize) {
    while feed.steps.entries.len() > most {
        let (first, last) = (feed.steps.first().unwrap_or(0), feed.last().unwrap_or(0));
        if anchor.is_some_and(|anchor| anchor.saturating_sub(first) < last.saturating_sub(anchor)) {
            feed.steps.entries.pop_last();
            feed.lacks_end = true;
        } else {
            feed.steps.entries.pop_first();
        }
        // The page on its way may no longer join up.
        feed.awaited = None;
    }
}

fn steps(model: &mut Model) -> Option<Effect> {
    let (run, last_step) = model.run().map(|run| (run.id, run.last_step))?;
    let timeline = model
        .overlays
        .iter()
        .find_map(|overlay| if let Overlay::Timeline(timeline) = overlay { Some(timeline.target) } else { None });
    let reads_back = model.view == View::Runs && (model.tab == Tab::Conversation || model.pane_query.is_set());
    let (feed, serial) = (&mut model.feed, model.last_serial + 1);
    let anchor = timeline.or(feed.cursor.filter(|_| model.tab == Tab::Feed));
    trim(feed, anchor, if anchor.is_some() || reads_back { STEPS_KEPT.1 } else { STEPS_KEPT.0 });
    if feed.awaited.is_some() {
        return None;
    }
    let (first, last) = (feed.steps.first().unwrap_or(1), feed.last().unwrap_or(0));
    if anchor.map_or(feed.lacks_end, |anchor| {
        anchor + STEPS_PER_PAGE < first || (feed.lacks_end && anchor > last + STEPS_PER_PAGE)
    }) {
        (feed.is_loaded, feed.lacks_end) = (false, false);
        feed.steps.entries.clear();
    }
    let has_room = feed.steps.entries.len() + 2 * STEPS_PER_PAGE as usize <= STEPS_KEPT.1;
    let end = match anchor {
        _ if !feed.is_loaded => anchor.map_or(last_step, |anchor| last_step.min(anchor + STEPS_PER_PAGE / 2)),
        _ if first > 1 && ((reads_back && has_room) || anchor.is_some_and(|anchor| anchor < first + MARGIN)) => {
            first - 1
        }
        Some(anchor) if feed.lacks_end && anchor + MARGIN > last => last + STEPS_PER_PAGE,
        _ => return None,
    };
    (feed.awaited, model.last_serial) = (Some(serial), serial);
    let (first, last) = (end.saturating_sub(STEPS_PER_PAGE), if end >= last_step { StepNumber::MAX } else { end });
    Some(Effect::Send(Command::Steps { run, first, last }, Purpose::Steps { serial, last }))
}

/// The runs whose last steps are on the screen, or will be after the next decision.
fn tailed(model: &Model) -> Vec<RunId> {
    let card =
        model.overlays.iter().find_map(|overlay| if let Overlay::Inbox(card) = overlay { card.request } else { None });
    let requests = card.map(|_| model.requests()).unwrap_or_default();
    let asking = requests.iter().skip_while(|(_, request)| Some(request.id) != card).chain(&requests).take(3);
    let shown = match model.view {
        View::Runs => Vec::new(),
        View::Wall => model.wall().runs,
        View::Merged => model.listed(),
    };
    asking.map(|(run, _)| *run).chain(shown).map(|run| run.id).collect()
}

fn tails(model: &mut Model) -> Vec<Effect> {
    let wanted = tailed(model);
    model.tails.retain(|run, tail| !tail.is_loaded || wanted.contains(run));
    let mut awaited = model.tails.values().filter(|tail| !tail.is_loaded).count();
    let mut effects = Vec::new();
    for run in wanted {
        if awaited < TAILS_AT_ONCE && !model.tails.contains_key(&run) {
            awaited += 1;
            model.tails.insert(run, Tail::default());
            let first = model.runs[&run].last_step.saturating_sub(STEPS_PER_TAIL);
            effects.push(Effect::Send(Command::Steps { run, first, last: StepNumber::MAX }, Purpose::Tail(run)));
        }
    }
    effects
}

/// The findings of the selected run, and then of every run that has stopped with changes.
fn reviews(model: &mut Model) -> Vec<Effect> {
    let room = REVIEWS_AT_ONCE.saturating_sub(model.reviews.values().filter(|known| known.is_awaited).count());
    let is_wanted = |run: &&Run| {
        let (known, is_selected) = (model.reviews.get(&run.id), Some(run.id) == model.selected);
        let is_shown = match run.phase.is_active() {
            // One that is at work would be read again after every step.
            true => is_selected && (model.is_plain || (known.is_none() && model.shows_brief(run))),
            false => !Group::is_over(run) || (is_selected && run.phase != crate::run::State::Discarded),
        };
        is_shown && run.has_work() && known.is_none_or(|known| !known.is_awaited && known.basis != ReviewBasis::of(run))
    };
    let others = model.runs.values().filter(|run| Some(run.id) != model.selected);
    let due: Vec<_> = model
        .run()
        .into_iter()
        .chain(others)
        .filter(is_wanted)
        .take(room)
        .map(|run| (run.id, ReviewBasis::of(run)))
        .collect();
    let ask = |(run, basis)| {
        let known = model.reviews.entry(run).or_default();
        (known.basis, known.is_awaited) = (basis, true);
        Effect::Send(Command::Findings { run, step: None, look: false }, Purpose::Findings(run))
    };
    due.into_iter().map(ask).collect()
}

/// Starts loading a pane whose subject has changed. The same run's newer changes replace the old ones in place.
fn review(model: &mut Model, slot: Slot, subject: Subject) -> Option<Effect> {
    let pane = model.pane(slot);
    let Subject::Review { run, extent, .. } = subject else { return None };
    let is_update =
        matches!(pane.subject, Some(Subject::Review { run: old, extent: shown, .. }) if (old, shown) == (run, extent));
    if !is_update {
        (pane.subject, pane.document, pane.problem, pane.files) = (None, None, None, Arc::default());
        (pane.cursor, pane.column, pane.serial, pane.options.step) = (0, 0, 0, None);
        (pane.review, pane.chosen_findings, pane.chosen_lines) = Default::default();
    }
    if pane.is_loading || pane.subject.as_ref() == Some(&subject) {
        return None;
    }
    (pane.subject, pane.is_loading) = (Some(subject.clone()), true);
    Some(Effect::Send(
        Command::Review { run, extent, with_findings: slot == Slot::Changes },
        Purpose::Review(slot, Box::new(subject)),
    ))
}

fn step_diff(model: &mut Model) -> Option<Effect> {
    if model.view != View::Runs || model.tab != Tab::Feed || (model.is_plain && model.focus != Focus::Step) {
        return None;
    }
    let step = &model.shown_step().filter(|entry| entry.step.change.is_some())?.step;
    let subject = Subject::Review {
        run: model.selected?,
        extent: Extent::Step(step.number),
        checkpoint: step.checkpoint,
        viewed: [].into(),
        evidence: <_>::default(),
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
        evidence: Box::new(run.evidence.clone()),
    };
    let is_searching = model.pane_query.is_set() && !model.changes.review.folds.is_empty();
    let must_refold = std::mem::replace(&mut model.changes.options.opens_all, is_searching) != is_searching;
    review(model, Slot::Changes, subject)
        .or_else(|| (must_refold && model.changes.document.is_some()).then(|| lay_out(model, Slot::Changes)))
}

pub fn lay_out(model: &mut Model, slot: Slot) -> Effect {
    let serial = model.next_serial();
    let pane = model.pane(slot);
    pane.serial = serial;
    Effect::LayOut(Job {
        slot,
        serial,
        files: pane.files.clone(),
        review: pane.review.clone(),
        options: pane.options.clone(),
    })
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
        shown_as: None,
    });
    model.card_diff = crate::tui::model::DiffPane {
        subject: Some(Subject::Card(id)),
        files: Arc::new(files.collect()),
        ..Default::default()
    };
    (!model.card_diff.files.is_empty()).then(|| lay_out(model, Slot::Card))
}

fn preview(model: &mut Model) -> Option<Effect> {
    let files = model.files_of(model.selected?);
    let Some(Overlay::Timeline(timeline)) = model.overlays.last_mut() else { return None };
    let is_shown = timeline.preview.as_ref().is_some_and(|(step, _)| *step == timeline.target);
    if timeline.asked.is_some() || (is_shown && timeline.files == files) {
        return None;
    }
    (timeline.asked, timeline.files) = (Some(timeline.target), files);
    let order = Order::RollBack { to: timeline.target, dry_run: true, note: None, rewind: Some(timeline.rewinds) };
    Some(Effect::Send(Command::Steer { run: model.selected?, order }, Purpose::Preview(timeline.target)))
}
