//! Takes in what the supervisor sends. Nothing here moves the focus, or a selection that exists.

use super::{Effect, Purpose, dashboard, forms, loading};
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply};
use crate::run::{Feed, Record, Run};
use crate::text::count;
use crate::tui::model::{FeedPane, Model};
use crate::tui::overlay::Overlay;

pub fn fold(model: &mut Model, record: &Record) {
    model.runs.entry(record.run).or_insert_with(|| Run::new(record.run)).apply(record.at, &record.event);
    model.selected.get_or_insert(record.run);
    let feed = &mut model.feed;
    // A step from before the loaded ones would leave a gap; its page has it in this form.
    let is_in_window = record.event.step().is_some_and(|step| feed.steps.first().is_none_or(|first| step >= first));
    if model.selected == Some(record.run) && feed.is_loaded && is_in_window {
        feed.steps.apply(&record.event);
    }
}

pub fn receive(model: &mut Model, purpose: Purpose, reply: Result<Reply>) -> Vec<Effect> {
    match (purpose, reply) {
        (Purpose::Watch, Ok(Reply::Runs { runs, .. })) => {
            model.runs = runs.into_iter().map(|run| (run.id, run)).collect();
            model.selected =
                model.selected.filter(|id| model.runs.contains_key(id)).or(model.listed().first().map(|run| run.id));
            model.feed = FeedPane { cursor: model.feed.cursor, ..model.fresh_feed() };
        }
        (Purpose::Agents, Ok(Reply::Agents(agents))) => {
            model.agents = agents;
            forms::offer_agents(model);
        }
        (Purpose::ProjectFile, Ok(Reply::ProjectFile { text, awaits_trust, warnings })) => {
            warnings.first().into_iter().for_each(|warning| model.warn(warning));
            model.untrusted = text.filter(|_| awaits_trust)
        }
        (Purpose::Collisions, reply) => {
            model.collisions_asked = Some(model.now);
            model.collisions = if let Ok(Reply::Collisions(collisions)) = reply { collisions } else { Vec::new() };
        }
        (Purpose::Steps(run), Ok(Reply::Records(records))) if model.selected == Some(run) && model.feed.is_loading => {
            let page = Feed::of(records.iter().map(|record| &record.event));
            model.feed.steps.entries.extend(page.entries);
            (model.feed.is_loaded, model.feed.is_loading) = (true, false);
        }
        (Purpose::Review(slot, subject), reply) => {
            let pane = model.pane(slot);
            pane.is_loading = false;
            match reply {
                _ if pane.subject != Some(subject) => {}
                Ok(Reply::Review { files, checkpoint }) => {
                    (pane.files, pane.checkpoint, pane.problem) = (files.into(), checkpoint, None);
                    return vec![loading::lay_out(model, slot)];
                }
                reply => (pane.document, pane.problem) = (None, reply.err().map(|problem| problem.to_string())),
            }
        }
        (Purpose::Preview(step), reply) => {
            if let Some(Overlay::Timeline(timeline)) =
                model.overlays.iter_mut().find(|overlay| matches!(overlay, Overlay::Timeline(_)))
            {
                let report =
                    reply.and_then(|reply| crate::protocol::expect_reply!(reply, Reply::RolledBack(report) => report));
                (timeline.asked, timeline.preview) = (None, Some((step, report)));
            }
        }
        (Purpose::Form, reply) => return finish_form(model, reply),
        (Purpose::Words(run, words), Err(problem)) => {
            let draft = model.drafts.entry(run).or_default();
            *draft = [words, std::mem::take(draft)].join("\n").trim_end().to_owned();
            model.warn(format!("{problem} Your words are kept as the run's draft message."));
        }
        (Purpose::Editing { run, visit, resume }, Ok(_)) => {
            return vec![Effect::HandOver { visit, then: Command::Steer { run, order: Order::EndEditing { resume } } }];
        }
        (Purpose::Quiet, _) => {}
        (_, Err(problem)) => model.warn(problem),
        (_, Ok(Reply::Outcome(outcome))) => model.tell(outcome.summary),
        (_, Ok(Reply::RolledBack(report))) => {
            model.tell(format!("Rolled back {}. The run is paused.", count(report.changes.len(), "file")))
        }
        _ => {}
    }
    Vec::new()
}

/// The form stays open until its command has worked, so that nothing typed is lost.
fn finish_form(model: &mut Model, reply: Result<Reply>) -> Vec<Effect> {
    let waiting = model.overlays.iter().position(|overlay| matches!(overlay, Overlay::Form(form) if form.is_sent));
    match (reply, waiting.map(|index| (index, &mut model.overlays[index]))) {
        (Err(problem), Some((_, Overlay::Form(form)))) => {
            (form.problem, form.is_sent) = (Some(problem.to_string()), false)
        }
        (Err(problem), _) => model.warn(problem),
        (Ok(reply), waiting) => {
            let was_waiting = waiting.map(|(index, _)| index).map(|index| model.overlays.remove(index)).is_some();
            match reply {
                Reply::Runs { runs, .. } if was_waiting => {
                    return runs.first().map(|run| dashboard::select(model, run.id)).unwrap_or_default();
                }
                Reply::Run(run) if was_waiting => {
                    return dashboard::select(model, run.id);
                }
                Reply::Outcome(outcome) => model.tell(outcome.summary),
                Reply::Allowed(rules) => {
                    model.tell(format!("Approved. From now on this goes ahead: {}.", rules.join(", ")));
                    if was_waiting {
                        super::inbox::move_on(model, &[]);
                    }
                }
                _ => {}
            }
        }
    }
    Vec::new()
}
