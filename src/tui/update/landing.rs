//! The accept queue: choosing its runs and their order, and hearing how it went.

use crossterm::event::KeyEvent;

use super::effect::{Content, Effect, Purpose, await_dialog};
use crate::problem::Result;
use crate::protocol::{Command, Reply};
use crate::run::{CommitWishes, Ending, LandResult, LandStatus, Run, passed_over};
use crate::text::{count, name_some};
use crate::tui::appearance::keymap::typed;
use crate::tui::intent::Intent;
use crate::tui::model::{AcceptQueue, Candidate, Model, Stage};
use crate::tui::overlay::{Guard, Overlay};

/// A queue that is under way, or whose end has not been seen, is shown again.
pub fn open(model: &mut Model) -> Vec<Effect> {
    if model.landing.is_some() {
        model.overlays.push(Overlay::Landing(Guard::from(model.now)));
        return Vec::new();
    }
    let suggestion = Command::Land { project: model.project.clone(), runs: Vec::new(), dry_run: true, commit: None };
    model.survey.is_checkout_due = true;
    await_dialog(model, "Accept queue", suggestion, Content::Landing)
}

pub fn offer(model: &mut Model, results: &[LandResult]) {
    let is_here = |run: &&Run| !model.shows_all || run.assignment.project == model.project;
    let runs: Vec<_> = model.runs.values().filter(is_here).collect();
    let suggested = results.iter().filter_map(|result| {
        let run = runs.iter().rfind(|run| run.name() == result.name && !run.has_given_up())?;
        Some((*run, (result.left_out.is_some() || result.is_blocked).then(|| result.summary.clone())))
    });
    let alternatives = passed_over(&runs, results)
        .into_iter()
        .map(|(run, chosen)| (run, Some(format!("Left out, as an alternative to {}", chosen.name()))));
    let candidate = |(run, why_left_out): (&Run, Option<String>)| Candidate {
        run: run.id,
        is_left_out: why_left_out.is_some(),
        why_left_out,
        accepts: run.acceptances.len(),
        files: model.files_of(run.id),
    };
    let candidates: Vec<_> = suggested.chain(alternatives).map(candidate).collect();
    let given_up = results.iter().filter(|result| result.left_out == Some(Ending::GaveUp));
    let given_up: Vec<_> = given_up.map(|result| result.name.clone()).collect();
    if candidates.is_empty() {
        let but = if given_up.is_empty() { String::new() } else { format!(" {} gave up.", name_some(&given_up, 5)) };
        return model.tell(format!("No run is ready with changes to land.{but}"));
    }
    model.landing = Some(AcceptQueue { candidates, given_up, cursor: 0, stage: Stage::Choosing, commits: false });
    open(model);
}

pub fn press(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    let rows = intent.and_then(|intent| intent.rows(model.page()));
    let mut chosen = model.landing.iter().flat_map(|landing| &landing.candidates).filter(|it| !it.is_left_out);
    let has_changed = chosen.any(|candidate| model.files_of(candidate.run) != candidate.files);
    let (Some(Overlay::Landing(guard)), Some(landing)) = (model.overlays.last_mut(), &mut model.landing) else {
        model.overlays.pop();
        return Vec::new();
    };
    let (cursor, last) = (landing.cursor, landing.candidates.len() - 1);
    match intent {
        Some(Intent::Back) => {
            model.overlays.pop();
            model.landing.take_if(|landing| !matches!(landing.stage, Stage::UnderWay));
        }
        _ if rows.is_some() => landing.cursor = cursor.saturating_add_signed(rows.unwrap_or(0)).min(last),
        _ if !matches!(landing.stage, Stage::Choosing) => {}
        Some(Intent::Commit) if !guard.is_up(model.now) => landing.commits ^= true,
        Some(Intent::LeaveOut) => landing.candidates[cursor].is_left_out ^= true,
        Some(Intent::LandEarlier | Intent::LandLater) => {
            landing.cursor =
                if intent == Some(Intent::LandLater) { last.min(cursor + 1) } else { cursor.saturating_sub(1) };
            landing.candidates.swap(cursor, landing.cursor);
        }
        // To the supervisor, no runs would stand for all of them.
        Some(Intent::Submit) if landing.candidates.iter().all(|candidate| candidate.is_left_out) => {
            model.warn("Every run is left out, so there is nothing to land.")
        }
        Some(Intent::Submit) if has_changed => {
            model.overlays.pop();
            model.landing = None;
            model.warn("A run's files have changed since the queue was opened, so nothing landed. Look again.")
        }
        Some(Intent::Submit) if !guard.is_up(model.now) => {
            landing.candidates.retain(|candidate| !candidate.is_left_out);
            (landing.stage, landing.cursor) = (Stage::UnderWay, 0);
            let runs = landing.candidates.iter().map(|candidate| candidate.run).collect();
            return vec![Effect::Send(
                Command::Land {
                    project: model.project.clone(),
                    runs,
                    dry_run: false,
                    commit: landing.commits.then(CommitWishes::default),
                },
                Purpose::Land,
            )];
        }
        _ if typed(key).is_some() => *guard = Guard::Tripped,
        _ => {}
    }
    Vec::new()
}

pub fn finish(model: &mut Model, reply: Result<Reply>) {
    model.survey.is_due = true;
    let is_shown = model.overlays.iter().any(|overlay| matches!(overlay, Overlay::Landing(_)));
    let Ok(Reply::LandResults(results)) = reply else {
        model.landing = None;
        model.overlays.retain(|overlay| !matches!(overlay, Overlay::Landing(_)));
        return reply.err().into_iter().for_each(|problem| model.warn(problem));
    };
    let held = results.iter().position(|result| result.status == LandStatus::Held);
    match held {
        _ if is_shown => {}
        Some(held) => model.warn(format!(
            "Landed {}, and {} was held. Press {} to see why.",
            count(held, "run"),
            results[held].name,
            model.key_of(Intent::Land)
        )),
        None => {
            model.landing = None;
            model.tell(format!("Landed {}.", count(results.len(), "run")));
        }
    }
    if let Some(landing) = &mut model.landing {
        (landing.cursor, landing.stage) = (held.unwrap_or(0).min(landing.candidates.len() - 1), Stage::Over(results));
    }
}
