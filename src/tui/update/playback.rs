//! Playing a run's feed back.

use super::navigation;
use crate::run::{Run, Step, Timestamp, playback_pause};
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Playback, Tab, View};
use crate::tui::scroll::Scroll;

const SPEEDS: (f64, f64) = (0.25, 64.0);

pub fn act(model: &mut Model, run: &Run, intent: Intent) {
    match (&mut model.playback, intent) {
        (Some(playback), Intent::Play) => playback.since = playback.since.xor(Some(model.now)),
        (Some(playback), _) => {
            playback.speed =
                (playback.speed * if intent == Intent::Faster { 2.0 } else { 0.5 }).clamp(SPEEDS.0, SPEEDS.1)
        }
        (None, Intent::Play) if run.last_step == 0 => model.tell("This run has no steps to play."),
        (None, Intent::Play) => {
            navigation::show_tab(model, Tab::Feed);
            model.feed.cursor = model.feed.cursor.filter(|&step| step < run.last_step).or(Some(1));
            model.playback = Some(Playback { run: run.id, speed: 1.0, since: Some(model.now) });
        }
        (None, _) => {
            model.tell(format!("Nothing is playing. Press {} to play this run back.", model.key_of(Intent::Play)))
        }
    }
}

pub fn end_if_left(model: &mut Model) {
    let is_on_step = (model.view, model.tab) == (View::Runs, Tab::Feed) && model.feed.cursor.is_some();
    model.playback.take_if(|playback| !is_on_step || model.selected != Some(playback.run));
}

fn next_step(model: &Model) -> Option<&Step> {
    model.steps().map(|entry| &entry.step).find(|step| Some(step.number) > model.feed.cursor)
}

/// When the cursor moves on. It waits under a dialog, and for steps that are being loaded.
pub fn due(model: &Model) -> Option<Timestamp> {
    let playback = model.playback.filter(|_| model.overlays.is_empty() && model.feed.is_loaded)?;
    let (shown, next, untimed) = (model.shown_step().map(|entry| &entry.step), next_step(model), Step::default());
    if next.is_none() && model.feed.awaited.is_some() {
        return None;
    }
    let pause = playback_pause(shown.unwrap_or(&untimed), next.unwrap_or(&untimed), playback.speed);
    Some(playback.since? + pause.as_millis() as u64)
}

/// After the last step the feed follows its end again.
pub fn advance(model: &mut Model) {
    if due(model).is_some_and(|due| due <= model.now) {
        (model.feed.cursor, model.feed.detail_scroll) = (next_step(model).map(|step| step.number), Scroll::default());
        model.playback.iter_mut().for_each(|playback| playback.since = Some(model.now));
    }
}
