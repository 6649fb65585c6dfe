//! Keys on the dashboard itself.

use super::confirming::confirm;
use super::effect::{Content, Effect, Purpose, await_dialog, steer, visit};
use super::{
    cards, commands, findings, forms, history, landing, navigation, outputs, projects, review, search, starting,
    writing,
};
use crate::protocol::{Command, Order};
use crate::run::{Acceptance, Assignment, Run, Setting, State, StepNumber};
use crate::text::count;
use crate::tui::intent::Intent;
use crate::tui::model::{Focus, Group, Model};
use crate::tui::overlay::{Confirm, Editor, FormKind, Guard, Overlay, Timeline};
use crate::tui::scroll::Scroll;

pub fn act(model: &mut Model, intent: Intent) -> Vec<Effect> {
    if let Some(run) =
        model.run().filter(|_| model.is_reviewing() && matches!(intent, Intent::Open | Intent::Fold)).cloned()
    {
        return review::act(model, &run, intent);
    }
    if let Some(effects) = navigation::act(model, intent) {
        return effects;
    }
    let project = model.project.clone();
    match intent {
        Intent::NewRun => {
            let effects = forms::open_new_run(model);
            starting::propose_if_due(model);
            return effects;
        }
        Intent::Suspend => return vec![Effect::Suspend],
        Intent::Redraw => return vec![Effect::Redraw],
        Intent::Help => {
            model.completion = None;
            model.overlays.push(Overlay::Help(Scroll::default()));
        }
        Intent::Inbox => cards::open(model),
        Intent::AllProjects => return projects::toggle(model),
        Intent::Search => search::open(model),
        Intent::NextMatch | Intent::PreviousMatch => search::next_match(model, intent == Intent::NextMatch),
        Intent::Trust => starting::offer_trust(model),
        Intent::ProposeSettings => {
            return await_dialog(model, "Settings", Command::Propose { project }, Content::Proposal);
        }
        Intent::Rules => return await_dialog(model, "Rules", Command::Rules { project }, Content::Rules),
        Intent::Land => return landing::open(model),
        Intent::History => {
            return await_dialog(model, "History", Command::History { project: Some(project) }, Content::History);
        }
        Intent::Import => return await_dialog(model, "Recent logs", Command::RecentLogs { project }, Content::Logs),
        Intent::SearchHistory => history::open_search(model),
        Intent::Commands => commands::open_palette(model),
        Intent::Quit => return quit(model),
        Intent::Raw => (model.shows_raw, model.is_plain) = (!model.shows_raw, false),
        Intent::MarkAll if model.marked.is_empty() => {
            let is_open = |run: &&Run| !matches!(Group::of(run), Group::Done | Group::Imported);
            model.marked = model.listed().into_iter().filter(is_open).map(|run| run.id).collect();
        }
        Intent::MarkAll => model.marked.clear(),
        _ => match model.run().cloned() {
            Some(run) => return act_on_run(model, &run, intent),
            None => model.tell(format!("There is no run yet. Press {} to start one.", model.key_of(Intent::NewRun))),
        },
    }
    Vec::new()
}

fn act_on_run(model: &mut Model, run: &Run, intent: Intent) -> Vec<Effect> {
    let name = run.name();
    if !model.allows(intent) {
        model.tell(format!("{name} was imported, so it can only be read."));
        return Vec::new();
    }
    if let Some(effects) = outputs::act(model, run, intent) {
        return effects;
    }
    match intent {
        Intent::Message => writing::open_message(model, run.id),
        Intent::QuickReply => {
            writing::open_message(model, run.id);
            commands::open_quick_replies(model);
        }
        Intent::Mark if model.marked.contains(&run.id) => _ = model.marked.remove(&run.id),
        Intent::Mark => _ = model.marked.insert(run.id),
        Intent::Copy => commands::open_copy(model, run),
        Intent::Pause if run.phase.is_active() || run.is_followed() => return vec![steer(run.id, Order::Pause)],
        Intent::Pause => return vec![steer(run.id, Order::Resume)],
        Intent::RollBack => {
            let mut changing = model.feed.steps.entries.values().rev().map(|entry| &entry.step);
            let last_change = changing.find(|step| step.change.is_some()).map_or(0, |step| step.number - 1);
            open_timeline(model, model.feed.cursor.unwrap_or(last_change));
        }
        Intent::Redo => match run.rollbacks.last() {
            Some(rollback) => open_timeline(model, rollback.step - 1),
            None => model.tell("This run has not been rolled back."),
        },
        Intent::LastPassing => match run.last_passed {
            Some(step) => open_timeline(model, step),
            None => model.tell("This run's checks have not passed at any step."),
        },
        Intent::Accept | Intent::UndoAccept | Intent::Sync | Intent::Discard if run.phase == State::Discarded => {
            model.tell(format!("{name} was discarded."))
        }
        Intent::Accept | Intent::Archive if run.state().is_active() => model.warn(format!(
            "{name} is still at work. Wait for it, or press {} to pause it.",
            model.key_of(Intent::Pause)
        )),
        Intent::Archive if run.state() == State::Waiting => model.warn(format!("{name} waits for you in the inbox.")),
        Intent::Archive => {
            let archive = Command::Steer { run: run.id, order: Order::Archive };
            return vec![Effect::Send(archive, Purpose::Announced(format!("Archived {name}. Its feed stays.")))];
        }
        // The user may have edited the workspace since its last checkpoint.
        Intent::Accept => return await_dialog(model, "Accept", Command::Look { run: run.id }, Content::Accept),
        Intent::Commit => forms::open_commit(model, run, FormKind::Commit(run.id)),
        Intent::AcceptToBranch => forms::open_commit(model, run, FormKind::Branch(run.id)),
        Intent::UndoAccept if run.acceptances.is_empty() => model.tell("This run has no accept to undo."),
        Intent::UndoAccept => {
            let effect = match run.acceptances.last() {
                Some(Acceptance::Branch { .. }) => {
                    "The run offers those changes again. The branch and your checkout stay as they are."
                }
                _ => "Its changes leave your checkout and stay in the run. Your own later edits are kept.",
            };
            let lines = vec![effect.to_owned()];
            confirm(model, format!("Undo the last accept of {name}?"), lines, Some((run.id, Order::UndoAccept)));
        }
        Intent::Sync => {
            let lines = vec![
                "Your checkout's newer changes are merged into the run, and conflicts go to the agent.".to_owned(),
            ];
            confirm(model, format!("Sync {name}?"), lines, Some((run.id, Order::Sync)));
        }
        Intent::Discard if run.origin.is_some() => {
            let lines = vec!["It leaves the list. The file that it came from stays as it is.".to_owned()];
            confirm(
                model,
                format!("Discard {name}?"),
                lines,
                Some((run.id, Order::Discard { force: true, shown: None })),
            );
        }
        Intent::Discard => return await_dialog(model, "Discard", Command::Look { run: run.id }, Content::Discard),
        Intent::EditGoal => forms::open_goal(model, run),
        Intent::Fork => return forms::open_fork(model, run),
        Intent::Prove => return vec![findings::prove(run)],
        Intent::AskReviewer => findings::offer_reviewers(model, run),
        Intent::Compare => commands::open_rivals(model, run),
        Intent::ChooseModel => commands::open_offers(model, run, Setting::Model),
        Intent::ChooseEffort => commands::open_offers(model, run, Setting::Effort),
        Intent::ChooseApproval => commands::open_approval_modes(model, run),
        Intent::SwitchAgent => return commands::offer_other_agents(model, run),
        Intent::Fold
            if let Some(group) = model.group_of(run).filter(|_| model.focus == Focus::Runs).map(|it| it.id) =>
        {
            if !model.unfolded.remove(&group) {
                model.unfolded.insert(group);
            } else if group != run.id {
                return navigation::reveal(model, group);
            }
        }
        Intent::Fold => navigation::fold(model),
        Intent::Attach if run.origin.is_some() => {
            let lines =
                ["It becomes a live run, on a copy of the folder that it worked in.", "The original stays as it is."];
            let (project, approve) = (model.project.clone(), model.default_approval.mode);
            let assignment = Box::new(Assignment { project, approve, ..Assignment::default() });
            let command = Some(Command::Adopt { id: name.to_owned(), assignment });
            let confirm = Confirm::new(format!("Adopt {name}?"), lines.map(str::to_owned).into(), command, model.now);
            model.overlays.push(Overlay::Confirm(confirm));
        }
        Intent::Attach => return vec![Effect::Attach(name.to_owned())],
        Intent::Shell => return vec![visit(run, None)],
        _ => return review::act(model, run, intent),
    }
    Vec::new()
}

fn open_timeline(model: &mut Model, target: StepNumber) {
    model.overlays.push(Overlay::Timeline(Timeline {
        target,
        asked: None,
        files: None,
        preview: None,
        rewinds: true,
        note: Editor::new(&std::mem::take(&mut model.note_draft)),
        is_writing: false,
        guard: Guard::from(model.now),
    }));
}

fn quit(model: &mut Model) -> Vec<Effect> {
    // Drafts of messages are saved; these are not.
    let answers =
        model.request_drafts.keys().chain(model.plan_drafts.keys()).filter(|&&id| model.request(id).is_some()).count();
    let unsent = answers
        + model.workflow_drafts.len()
        + model.form_drafts.len()
        + model.comments.values().map(Vec::len).sum::<usize>();
    if unsent > 0 {
        let loss = format!(
            "{} will be lost: comments, answers, edited texts or half-filled forms.",
            count(unsent, "unsent note")
        );
        confirm(model, "Quit?".to_owned(), vec![loss], None);
        return Vec::new();
    }
    navigation::leave(model).into_iter().chain([Effect::Quit]).collect()
}
