//! Takes in what the supervisor sends. Nothing here moves the focus, or a selection that exists.

use super::effect::{Effect, Purpose, refresh_setup};
use super::{
    awaited, cards, commands, forms, history, landing, loading, navigation, review, starting, survey, writing,
};
use crate::problem::{ProblemKind, Result};
use crate::protocol::{Command, Order, Reply};
use crate::run::{Event, Feed, FeedEntry, Outcome, Record, Run, State};
use crate::text::count;
use crate::tui::intent::Intent;
use crate::tui::model::{FeedPane, Model};
use crate::tui::notification::Notification;
use crate::tui::overlay::Overlay;
use crate::tui::prose::{TEXT_SHOWN, tail};

/// The steps of a tail while the merged feed follows its end, and while it is scrolled.
const TAIL_STEPS: (usize, usize) = (80, 500);

/// Cuts a text that has grown to twice its limit, so that streaming does not move it for every piece.
fn shorten(entry: &mut FeedEntry, limit: usize) {
    if entry.text.len() > 2 * limit {
        entry.text = tail(&entry.text, limit).to_owned();
    }
}

fn shorten_in_tail(entry: &mut FeedEntry) {
    shorten(entry, if entry.step.speaker.is_some() { 2048 } else { 256 });
}

/// Applies an event to a window of steps. One from before the window would leave a gap; its page has it in this form.
fn extend<'a>(steps: &'a mut Feed, event: &Event) -> Option<&'a mut FeedEntry> {
    let step = event.step().filter(|&step| steps.first().is_none_or(|first| step >= first))?;
    steps.apply(event);
    steps.entries.get_mut(&step)
}

/// What the user would want to be called for, given the run as it was before the event.
fn news(run: &Run, event: &Event) -> Option<Notification> {
    let (what, body) = match event {
        Event::Opened(request) => ("needs you", request.summary.clone()),
        // A held run only repeats what has stopped another.
        Event::Entered { state: State::Queued, problem: Some(it) } if !it.is(ProblemKind::ParentsConflict) => {
            return None;
        }
        Event::Entered { problem: Some(problem), .. } => ("has stopped", problem.cause.clone()),
        Event::Entered { state: State::Ready, .. }
            if run.phase.is_active() && !run.assignment.is_reviewer && run.assignment.group.is_none() =>
        {
            match run.closing.ending().and(run.closing.line()) {
                Some(words) => ("needs you", words),
                None => ("is ready", run.latest.clone()),
            }
        }
        _ => return None,
    };
    Some(Notification { title: format!("{} {what}", run.name()), body })
}

pub fn fold(model: &mut Model, records: &[Record]) -> Option<Effect> {
    let mut notification = None;
    let tail_steps = if model.merged.cursor.is_some() { TAIL_STEPS.1 } else { TAIL_STEPS.0 };
    for Record { run: id, at, event, .. } in records {
        let run = model.runs.entry(*id).or_insert_with(|| Run::new(*id));
        notification = notification.or_else(|| news(run, event));
        run.apply(*at, event);
        if let Event::Opened(request) = event {
            cards::show_if_awaited(model, request);
        }
        model.survey.is_due |= survey::is_outdated_by(event);
        let feed = &mut model.feed;
        let is_past_window = feed.lacks_end && event.step() > feed.last();
        if *model.selected.get_or_insert(*id) == *id && feed.is_loaded && !is_past_window {
            extend(&mut feed.steps, event).into_iter().for_each(|entry| shorten(entry, 4 * TEXT_SHOWN));
        }
        if let Some(tail) = model.tails.get_mut(id).filter(|tail| tail.is_loaded) {
            extend(&mut tail.steps, event).into_iter().for_each(shorten_in_tail);
            while tail.steps.entries.len() > tail_steps {
                tail.steps.entries.pop_first();
            }
        }
    }
    notification.filter(|_| model.may_notify()).map(Effect::Notify)
}

fn page(records: &[Record]) -> Feed {
    Feed::of_records(records)
}

pub fn receive(model: &mut Model, purpose: Purpose, reply: Result<Reply>) -> Vec<Effect> {
    match (purpose, reply) {
        (Purpose::Watch, Ok(Reply::Runs { runs, .. })) => {
            model.runs = runs.into_iter().map(|run| (run.id, run)).collect();
            model.selected =
                model.selected.filter(|id| model.runs.contains_key(id)).or(model.listed().first().map(|run| run.id));
            model.feed = FeedPane { cursor: model.feed.cursor, ..model.fresh_feed() };
            model.tails.clear();
            model.reviews.clear();
            model.survey.is_due = true;
            let elsewhere =
                Effect::Send(Command::WatchElsewhere { project: model.own_project.clone() }, Purpose::Quiet);
            return refresh_setup(model).into_iter().chain([elsewhere]).collect();
        }
        (Purpose::Agents, Ok(Reply::Agents(agents))) => {
            model.agents = agents;
            forms::offer_agents(model);
        }
        (Purpose::ProjectFile, Ok(Reply::ProjectFile { text, awaits_trust, warnings })) => {
            warnings.first().into_iter().for_each(|warning| model.warn(warning));
            model.untrusted = text.filter(|_| awaits_trust)
        }
        (Purpose::Proposal, Ok(Reply::Proposal(proposal))) => model.proposal = proposal,
        (Purpose::Proposal, Ok(Reply::DefaultApproval(default))) => forms::choose_default_approval(model, default),
        (Purpose::Checkout, Ok(Reply::Checkout(state))) => model.survey.checkout = Some(state),
        (Purpose::Survey, reply) => survey::receive(model, reply),
        (Purpose::Dialog(serial, content), reply) => return awaited::receive(model, serial, content, reply),
        (Purpose::Hits(serial), reply) => history::receive_hits(model, serial, reply),
        (Purpose::Land, reply) => landing::finish(model, reply),
        (Purpose::Successor, Ok(Reply::Run(run))) => {
            model.tell(format!("{} goes on with {}.", run.name(), run.assignment.agent));
            return navigation::reveal(model, run.id);
        }
        (Purpose::Install, reply) => return forms::finish_install(model, &reply),
        (Purpose::Issue(start), reply) => return starting::finish_issue(model, *start, reply).into_iter().collect(),
        (Purpose::Export(path), Ok(Reply::Exported(export))) => return vec![Effect::Save(path, export)],
        (Purpose::Workflow(run, _), Ok(Reply::SkillFile { path, .. })) => {
            model.workflow_drafts.remove(&run);
            model.tell(format!("Later tasks that match get this workflow. It is kept in {}", path.display()));
        }
        (Purpose::Workflow(run, text), Err(problem)) => {
            model.workflow_drafts.insert(run, text);
            model.warn(format!("{problem} Your text is kept: press {} to go on.", model.key_of(Intent::Workflow)));
        }
        (Purpose::Steps { serial, last }, Ok(Reply::Records(records))) if model.feed.awaited == Some(serial) => {
            let (mut page, last_step) = (page(&records), model.run().map_or(0, |run| run.last_step));
            page.entries.values_mut().for_each(|entry| shorten(entry, 4 * TEXT_SHOWN));
            let feed = &mut model.feed;
            feed.lacks_end = (feed.lacks_end || !feed.is_loaded) && last < last_step;
            feed.steps.entries.extend(page.entries);
            (feed.is_loaded, feed.awaited) = (true, None);
        }
        (Purpose::Tail(run), reply) => {
            if let Some(tail) = model.tails.get_mut(&run) {
                tail.steps = if let Ok(Reply::Records(records)) = reply { page(&records) } else { Feed::default() };
                tail.steps.entries.values_mut().for_each(shorten_in_tail);
                tail.is_loaded = true;
            }
        }
        (Purpose::Files(run), Ok(Reply::Files(files))) => writing::receive_files(model, run, files),
        (Purpose::Review(slot, subject), reply) => {
            let pane = model.pane(slot);
            pane.is_loading = false;
            match reply {
                _ if pane.subject != Some(*subject) => {}
                Ok(Reply::Review { files, checkpoint, review }) => {
                    (pane.checkpoint, pane.problem) = (checkpoint, None);
                    review::receive(model, slot, files, review.map(|review| *review).unwrap_or_default());
                    return vec![loading::lay_out(model, slot)];
                }
                reply => (pane.document, pane.problem) = (None, reply.err().map(|problem| problem.to_string())),
            }
        }
        (Purpose::Findings(run), reply) => {
            let known = model.reviews.entry(run).or_default();
            (known.is_awaited, known.review) =
                (false, if let Ok(Reply::Findings(review)) = reply { Some(*review) } else { None });
            commands::rank_rivals_again(model);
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
        (Purpose::Form | Purpose::Export(_), reply) => return finish_form(model, reply),
        (Purpose::Words(run, words), Err(problem)) => {
            writing::keep_draft(model, run, &words);
            model.warn(format!("{problem} Your words are kept as the run's draft message."));
        }
        (Purpose::Editing { run, visit, resume }, Ok(_)) => {
            return vec![Effect::HandOver { visit, then: Command::Steer { run, order: Order::EndEditing { resume } } }];
        }
        (Purpose::Quiet | Purpose::Proposal | Purpose::Checkout, _) => {}
        (_, Err(problem)) => model.warn(problem),
        (Purpose::Announced(text), _) => model.tell(text),
        (_, Ok(Reply::Outcome(outcome))) => {
            model.survey.is_due = true;
            tell_outcome(model, outcome);
        }
        (_, Ok(Reply::Outgoing(sent))) => {
            sent.pull_request.iter().for_each(|open| model.tell(format!("Pushed to {}", open.url)))
        }
        (_, Ok(Reply::RolledBack(report))) => {
            let done = format!("Restored {}. The run is paused.", count(report.changes.len(), "file"));
            match report.accept_warning(&model.key_of(Intent::UndoAccept)) {
                Some(warning) => model.warn(format!("{done} {warning}")),
                None => model.tell(done),
            }
        }
        _ => {}
    }
    Vec::new()
}

fn tell_outcome(model: &mut Model, outcome: Outcome) {
    match outcome.notes() {
        notes if notes.is_empty() => model.tell(outcome.summary),
        notes => model.warn(format!("{}.\n{}", outcome.summary, notes.join("\n"))),
    }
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
                    let group = runs.last().filter(|run| run.assignment.is_group);
                    return group.or(runs.first()).map(|run| navigation::reveal(model, run.id)).unwrap_or_default();
                }
                Reply::Run(run) if was_waiting => {
                    return navigation::reveal(model, run.id);
                }
                Reply::Outcome(outcome) => tell_outcome(model, outcome),
                Reply::Text(text) => model.tell(text),
                Reply::Allowed(rules) => {
                    model.tell(format!("Approved. From now on this goes ahead: {}.", rules.join(", ")));
                    if was_waiting {
                        cards::move_on(model, &[]);
                    }
                }
                _ => {}
            }
        }
    }
    Vec::new()
}
