//! Keys on the dashboard itself.

use super::{Effect, Purpose, Visit, dialogs, forms, review, steer};
use crate::protocol::{Command, Order};
use crate::run::{Destination, Run, RunId, State, StepNumber, comparison, rank_rivals};
use crate::text::{columns, count};
use crate::tui::intent::Intent;
use crate::tui::keymap::Context;
use crate::tui::model::{Focus, Model, Scroll, Tab};
use crate::tui::overlay::{Card, Confirm, Editor, Guard, Menu, MenuChoice, Overlay, Timeline, Writing};

pub fn act(model: &mut Model, intent: Intent) -> Vec<Effect> {
    if let Some(rows) = intent.rows(model.page) {
        return move_by(model, rows);
    }
    match intent {
        Intent::NewRun => return forms::open_new_run(model),
        Intent::Inbox => {
            let own = model.run().and_then(|run| run.requests.first());
            let first = own.or(model.requests().first().map(|(_, request)| *request)).map(|request| request.id);
            model.overlays.push(Overlay::Inbox(Card::new(first, model.now)));
        }
        Intent::Help => model.overlays.push(Overlay::Help(Scroll::default())),
        Intent::Trust => match model.untrusted.clone() {
            Some(text) => {
                let lines = vec![
                    "Its allow rules and its goal run this project's code without asking.\n".to_owned(),
                    text.clone(),
                ];
                let trust = Command::Trust { project: model.project.clone(), text };
                confirm_command(model, format!("Trust {}?", crate::config::PROJECT_FILE), lines, Some(trust));
            }
            None => model.tell("No project settings await your trust."),
        },
        Intent::Commands => open_commands(model),
        Intent::Quit => return quit(model),
        Intent::NextRun => return select_by(model, 1),
        Intent::PreviousRun => return select_by(model, -1),
        Intent::NextTab | Intent::PreviousTab => {
            let step = if intent == Intent::NextTab { 1 } else { Tab::ALL.len() - 1 };
            show_tab(model, Tab::ALL[(model.tab as usize + step) % Tab::ALL.len()]);
        }
        Intent::ShowChanges => show_tab(model, Tab::Changes),
        Intent::Raw => model.shows_raw = !model.shows_raw,
        Intent::Open if model.focus == Focus::Runs => model.focus = Focus::Tab,
        Intent::Open if model.tab == Tab::Feed => {
            model.feed.cursor = model.shown_step().map(|entry| entry.step.number);
            model.focus = if model.feed.cursor.is_some() { Focus::Step } else { Focus::Tab };
        }
        Intent::Back if model.focus == Focus::Step => model.focus = Focus::Tab,
        Intent::Back => (model.focus, model.tab, model.feed.cursor) = (Focus::Runs, Tab::Feed, None),
        _ => match model.run().cloned() {
            Some(run) => return act_on_run(model, &run, intent),
            None => model.tell("There is no run yet."),
        },
    }
    Vec::new()
}

fn act_on_run(model: &mut Model, run: &Run, intent: Intent) -> Vec<Effect> {
    let name = run.name();
    match intent {
        Intent::Message => dialogs::write(model, Writing::Message(run.id)),
        Intent::Pause if run.phase.is_active() => return vec![steer(run.id, Order::Pause)],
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
        Intent::Accept => {
            let mut lines = vec![format!(
                "{}, {}, will be merged into your checkout. You can undo this.",
                count(run.unaccepted().files, "file"),
                run.unaccepted()
            )];
            lines.extend(unmet_goal(run));
            lines.extend(
                model
                    .collisions
                    .iter()
                    .filter(|collision| collision.run == run.id)
                    .take(5)
                    .map(|collision| format!("Note: {}.", collision.label())),
            );
            let order =
                Order::Accept { picks: Vec::new(), destination: Destination::Checkout, force: !run.is_goal_met() };
            confirm(model, format!("Accept {name}?"), lines, Some((run.id, order)));
        }
        Intent::AcceptToBranch => forms::open_branch(model, run),
        Intent::UndoAccept if run.acceptances.is_empty() => model.tell("This run has no accept to undo."),
        Intent::UndoAccept => {
            let lines =
                vec!["Its changes leave your checkout and stay in the run. Your own later edits are kept.".to_owned()];
            confirm(model, format!("Undo the last accept of {name}?"), lines, Some((run.id, Order::UndoAccept)));
        }
        Intent::Sync => {
            let lines = vec![
                "Your checkout's newer changes are merged into the run, and conflicts go to the agent.".to_owned(),
            ];
            confirm(model, format!("Sync {name}?"), lines, Some((run.id, Order::Sync)));
        }
        Intent::Discard => {
            let force = run.unaccepted().files > 0 && run.phase != State::Accepted;
            let loss = format!(
                "Its changes ({}, {}) were not accepted, and will be LOST.",
                count(run.unaccepted().files, "file"),
                run.unaccepted()
            );
            let lines = std::iter::once("Its workspace is deleted.".to_owned()).chain(force.then_some(loss)).collect();
            confirm(model, format!("Discard {name}?"), lines, Some((run.id, Order::Discard { force })));
        }
        Intent::EditGoal => forms::open_goal(model, run),
        Intent::Fork => return forms::open_fork(model, run),
        Intent::Compare => {
            let rivals = rank_rivals(run, model.runs.values());
            let mut rows = columns(&comparison(&rivals, model.now)).into_iter();
            let (header, items) =
                (rows.next(), rows.zip(&rivals).map(|(row, run)| (row, MenuChoice::Run(run.id))).collect());
            model.overlays.push(Overlay::Menu(Menu { header, ..Menu::new("Attempts and forks", items) }));
        }
        Intent::ChooseModel if run.conversation.models.is_empty() => {
            model.tell("This run's agent has offered no choice of model.")
        }
        Intent::ChooseModel => {
            let item = |choice: &crate::run::ModelChoice| {
                let mark = if run.conversation.model.as_ref() == Some(&choice.id) { " (current)" } else { "" };
                (
                    format!("{}{mark}", choice.name),
                    MenuChoice::Order(run.id, Order::ChooseModel { model: choice.id.clone() }),
                )
            };
            model.overlays.push(Overlay::Menu(Menu::new("Model", run.conversation.models.iter().map(item).collect())));
        }
        Intent::Shell => return vec![visit(run, None)],
        _ => return review::act(model, run, intent),
    }
    Vec::new()
}

pub fn unmet_goal(run: &Run) -> Option<String> {
    (!run.is_goal_met()).then(|| format!("Its goal is NOT met: {}.", run.progress().label().unwrap_or_default()))
}

pub fn visit(run: &Run, file: Option<(std::path::PathBuf, usize)>) -> Effect {
    let visit = Visit { workspace: run.assignment.workspace.clone(), file };
    Effect::Send(
        Command::Steer { run: run.id, order: Order::BeginEditing },
        Purpose::Editing { run: run.id, visit, resume: run.phase.is_active() },
    )
}

pub fn confirm(model: &mut Model, title: String, lines: Vec<String>, order: Option<(RunId, Order)>) {
    confirm_command(model, title, lines, order.map(|(run, order)| Command::Steer { run, order }));
}

fn confirm_command(model: &mut Model, title: String, lines: Vec<String>, command: Option<Command>) {
    model.overlays.push(Overlay::Confirm(Confirm {
        title,
        lines,
        command,
        scroll: Scroll::default(),
        guard: Guard::from(model.now),
    }));
}

fn open_timeline(model: &mut Model, target: StepNumber) {
    model.overlays.push(Overlay::Timeline(Timeline {
        target,
        asked: None,
        preview: None,
        note: Editor::new(&std::mem::take(&mut model.note_draft)),
        is_writing: false,
        guard: Guard::from(model.now),
    }));
}

fn open_commands(model: &mut Model) {
    let keymap = &model.appearance.keymap;
    let item = |&intent: &Intent| {
        let reviewing = keymap.key(Context::Changes, intent).filter(|_| model.tab == Tab::Changes);
        let key = reviewing
            .or(keymap.key(Context::Dashboard, intent))
            .filter(|_| intent.rows(1).is_none() && intent != Intent::Commands)?;
        Some((format!("{:<36} {key}", intent.description()), MenuChoice::Intent(intent)))
    };
    let items = Intent::ALL.iter().filter_map(item).collect();
    model.overlays.push(Overlay::Menu(Menu::new("Commands", items)));
}

fn quit(model: &mut Model) -> Vec<Effect> {
    let unsent = model.drafts.values().filter(|draft| !draft.is_empty()).count()
        + model.comments.values().map(Vec::len).sum::<usize>();
    if unsent > 0 {
        confirm(model, "Quit?".to_owned(), vec![format!("{} will be lost.", count(unsent, "unsent note"))], None);
        return Vec::new();
    }
    leave(model).into_iter().chain([Effect::Quit]).collect()
}

/// Notes how far the user has read the run that they are leaving.
fn leave(model: &Model) -> Option<Effect> {
    let run =
        model.run().filter(|run| run.seen < run.last_step && run.phase != State::Discarded && model.feed.is_loaded)?;
    Some(Effect::Send(Command::Steer { run: run.id, order: Order::MarkSeen { step: run.last_step } }, Purpose::Quiet))
}

fn show_tab(model: &mut Model, tab: Tab) {
    (model.tab, model.focus, model.tab_scroll) = (tab, Focus::Tab, Scroll::default());
}

pub fn select(model: &mut Model, run: RunId) -> Vec<Effect> {
    if model.selected == Some(run) {
        return Vec::new();
    }
    let left = leave(model);
    model.selected = Some(run);
    (model.feed, model.tab_scroll) = (model.fresh_feed(), Scroll::default());
    if model.focus == Focus::Step {
        model.focus = Focus::Tab;
    }
    left.into_iter().collect()
}

fn select_by(model: &mut Model, rows: isize) -> Vec<Effect> {
    let listed: Vec<_> = model.listed().iter().map(|run| run.id).collect();
    let index = listed.iter().position(|&id| Some(id) == model.selected).unwrap_or(0).saturating_add_signed(rows);
    listed.get(index).or(listed.last()).map(|&run| select(model, run)).unwrap_or_default()
}

fn move_by(model: &mut Model, rows: isize) -> Vec<Effect> {
    match (model.focus, model.tab) {
        (Focus::Runs, _) => return select_by(model, rows),
        (Focus::Step, _) => model.feed.detail_scroll.move_by(rows),
        (_, Tab::Feed) => {
            let last = model.run().map_or(0, |run| run.last_step);
            // Pages load as the cursor nears them, so it goes no further than what is loaded.
            let first = model.feed.steps.first().unwrap_or(1);
            let cursor = model.feed.cursor.unwrap_or(last + 1).saturating_add_signed(rows as i64).max(first);
            (model.feed.cursor, model.feed.detail_scroll) = ((cursor <= last).then_some(cursor), Scroll::default());
        }
        (_, Tab::Changes) => {
            model.changes.cursor =
                model.changes.cursor.saturating_add_signed(rows).min(model.changes.length().saturating_sub(1))
        }
        (_, Tab::Goal) => model.tab_scroll.move_by(rows),
        (_, Tab::Conversation) => model.tab_scroll.move_by(rows.saturating_neg()),
    }
    Vec::new()
}
