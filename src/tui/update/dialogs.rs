//! Keys in editors, confirmations, menus and the timeline.

use crossterm::event::{KeyCode, KeyEvent};

use super::effect::{Effect, Purpose, steer};
use super::{
    commands, dashboard, findings, forms, history, landing, loading, navigation, outputs, search, starting, writing,
};
use crate::config::PROJECT_FILE;
use crate::protocol::{Command, Order};
use crate::text::count;
use crate::tui::appearance::keymap::typed;
use crate::tui::diff::Slot;
use crate::tui::intent::Intent;
use crate::tui::model::{Model, Tab};
use crate::tui::overlay::{Confirm, Editor, Guard, Menu, MenuChoice, Overlay, Writing};

/// Brings a menu or a search up to date with its editor.
pub fn refilter(model: &mut Model) -> Vec<Effect> {
    match model.overlays.last_mut() {
        Some(Overlay::Menu(menu)) => menu.refilter(),
        Some(Overlay::Search(scope, editor)) => {
            let (scope, text) = (*scope, editor.text());
            return search::apply(model, scope, &text);
        }
        _ => {}
    }
    Vec::new()
}

pub fn press(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    if let Some(effects) = intent.and_then(|intent| writing::act(model, intent)) {
        return effects;
    }
    let mut effects = press_overlay(model, intent, key);
    effects.extend(intent.is_none().then(|| writing::complete(model)).flatten());
    effects
}

fn press_overlay(model: &mut Model, intent: Option<Intent>, key: KeyEvent) -> Vec<Effect> {
    let (now, rows) = (model.now, intent.and_then(|intent| intent.rows(model.page())));
    let last_step = model.run().map_or(0, |run| run.last_step);
    let is_submit = matches!(intent, Some(Intent::Submit | Intent::SubmitNow));
    let Some(overlay) = model.overlays.last_mut() else { return Vec::new() };
    match (overlay, rows) {
        (Overlay::Form(_), _) => return forms::press(model, intent, key),
        (Overlay::Landing(_), _) => return landing::press(model, intent, key),
        (Overlay::Help(scroll), Some(rows)) => scroll.move_by(rows),
        (Overlay::Help(_), None) => return close(model, None),
        _ if intent == Some(Intent::Back) => return close(model, None),
        (Overlay::Confirm(confirm), Some(rows)) => confirm.scroll.move_by(rows),
        (Overlay::Confirm(confirm), _) if (is_submit || confirm.offers(intent)) && !confirm.guard.is_up(now) => {
            return close(model, intent);
        }
        (Overlay::Awaited { was_typed_into, .. }, _) if typed(key).is_some() => *was_typed_into = true,
        (Overlay::Confirm(confirm), _) if typed(key).is_some() => confirm.guard = Guard::Tripped,
        (Overlay::Timeline(timeline), Some(rows)) => {
            timeline.target = timeline.target.saturating_add_signed(rows as i64).min(last_step)
        }
        (Overlay::Timeline(timeline), _) if is_submit && !timeline.guard.is_up(now) => return close(model, intent),
        (Overlay::Timeline(timeline), _) if intent == Some(Intent::Rewind) => {
            (timeline.rewinds, timeline.preview, timeline.asked) = (!timeline.rewinds, None, None)
        }
        (Overlay::Timeline(timeline), _) if intent == Some(Intent::NextField) => timeline.is_writing = true,
        (Overlay::Timeline(timeline), _) if timeline.is_writing && !is_submit => timeline.note.press(intent, key),
        (Overlay::Timeline(timeline), _) if key.code == KeyCode::Home => timeline.target = 0,
        (Overlay::Timeline(timeline), _) if key.code == KeyCode::End => timeline.target = last_step,
        (Overlay::Timeline(timeline), _) if typed(key).is_some() => timeline.guard = Guard::Tripped,
        (Overlay::Menu(menu), _)
            if is_submit && menu.search.is_some() && (menu.is_searching() || menu.items.is_empty()) => {}
        (Overlay::Menu(menu), Some(rows)) => {
            menu.cursor = menu.cursor.saturating_add_signed(rows).min(menu.matches.len().saturating_sub(1))
        }
        (Overlay::Menu(_) | Overlay::Writing(..) | Overlay::Search(..), _) if is_submit => return close(model, intent),
        (Overlay::Search(..), Some(rows)) => return navigation::move_by(model, rows),
        (Overlay::Menu(Menu { filter: editor, .. }) | Overlay::Search(_, editor), _)
            if intent != Some(Intent::NewLine) =>
        {
            editor.press(intent, key);
            return refilter(model);
        }
        (Overlay::Writing(_, editor), _) => editor.press(intent, key),
        _ => {}
    }
    Vec::new()
}

/// Closes the top overlay, carrying it out if it was submitted.
fn close(model: &mut Model, submit: Option<Intent>) -> Vec<Effect> {
    let overlay = model.overlays.pop();
    if let Some(Overlay::Inbox(card)) = model.overlays.last_mut() {
        card.guard = Guard::from(model.now);
    }
    match (overlay, submit) {
        (Some(Overlay::Writing(writing, editor)), _) => writing::finish(model, writing, editor.text(), submit),
        (Some(Overlay::Search(scope, _)), None) => search::apply(model, scope, ""),
        (Some(Overlay::Timeline(timeline)), None) => {
            model.note_draft = timeline.note.text();
            Vec::new()
        }
        // The editor that was opened only for a quick reply goes with its menu.
        (Some(Overlay::Menu(_)), None) => {
            model.overlays.pop_if(|below| matches!(below, Overlay::Writing(_, editor) if editor.0.is_empty()));
            Vec::new()
        }
        (_, None) => Vec::new(),
        (Some(Overlay::Confirm(confirm)), Some(intent)) => carry_out(model, confirm, intent),
        (Some(Overlay::Timeline(timeline)), _) => {
            let Some(run) = model.selected else { return Vec::new() };
            let note = Some(timeline.note.text()).filter(|note| !note.trim().is_empty());
            let purpose = note.clone().map_or(Purpose::Order, |note| Purpose::Words(run, note));
            model.feed.cursor = None;
            vec![Effect::Send(
                Command::Steer {
                    run,
                    order: Order::RollBack {
                        to: timeline.target,
                        dry_run: false,
                        note,
                        rewind: Some(timeline.rewinds),
                    },
                },
                purpose,
            )]
        }
        (Some(Overlay::Menu(menu)), _) => menu.chosen().map(|choice| choose(model, choice.clone())).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn carry_out(model: &mut Model, confirm: Confirm, intent: Intent) -> Vec<Effect> {
    if confirm.shown.is_some_and(|(run, files)| model.files_of(run) != files) && !confirm.offers(Some(intent)) {
        model.warn("The run's files have changed since you were asked, so nothing was done. Look again.".to_owned());
        return Vec::new();
    }
    let command = match (confirm.alternatives.into_iter().find(|other| other.intent == intent), confirm.command) {
        (None, command) => command,
        (Some(alternative), _) if alternative.command.is_some() => alternative.command,
        (Some(_), Some(Command::ApproveWorkflow { run, text })) => {
            model.overlays.push(Overlay::Writing(Writing::Workflow(run), Editor::new(&text)));
            return Vec::new();
        }
        (Some(_), _) => return dashboard::act(model, intent),
    };
    model.untrusted.take_if(|_| matches!(command, Some(Command::Trust { .. })));
    vec![match command {
        None => Effect::Quit,
        Some(Command::Install { agent }) => starting::install(model, agent),
        Some(Command::ApproveWorkflow { run, text }) => outputs::approve_workflow(run, text),
        Some(command @ Command::SettleProposal { text: Some(_), .. }) => {
            Effect::Send(command, Purpose::Announced(format!("Saved and trusted {PROJECT_FILE}.")))
        }
        Some(command @ Command::RemoveRule { .. }) => {
            Effect::Send(command, Purpose::Announced("Removed the rule.".to_owned()))
        }
        Some(command) => Effect::Send(command, Purpose::Order),
    }]
}

fn choose(model: &mut Model, choice: MenuChoice) -> Vec<Effect> {
    match choice {
        MenuChoice::Intent(intent) => dashboard::act(model, intent),
        MenuChoice::Order(run, order) => vec![steer(run, order)],
        MenuChoice::Agent(run, agent) => commands::switch_agent(model, run, agent),
        MenuChoice::Reviewer(run, agent) => vec![findings::ask_reviewer(run, agent)],
        MenuChoice::StepFilter(step) => {
            model.changes.options.step = step;
            vec![loading::lay_out(model, Slot::Changes)]
        }
        MenuChoice::Run(run) => navigation::reveal(model, run),
        MenuChoice::Step(run, step) => {
            let effects = navigation::reveal(model, run);
            navigation::show_tab(model, if step == 0 { Tab::Conversation } else { Tab::Feed });
            (model.feed.cursor, model.playback) = (Some(step).filter(|&step| step > 0), None);
            effects
        }
        MenuChoice::Import(file) => history::import(model, file),
        MenuChoice::RemoveRule(rule) => {
            let effect =
                if rule.allows { "What it allows will ask again." } else { "What it denies may then be allowed." };
            let lines = vec![format!("{}, in {}", rule.label(), rule.source.label()), effect.to_owned()];
            let command = Command::RemoveRule { project: model.project.clone(), rule };
            let confirm = Confirm::new("Remove this rule?".to_owned(), lines, Some(command), model.now);
            model.overlays.push(Overlay::Confirm(Confirm { labels: ("remove", "keep"), ..confirm }));
            Vec::new()
        }
        MenuChoice::Insert(text) => {
            writing::editor(model).into_iter().for_each(|editor| editor.insert(&text));
            Vec::new()
        }
        MenuChoice::Copy(text) => {
            model.tell(format!("Sent {} to the terminal's clipboard.", count(text.lines().count(), "line")));
            vec![Effect::Copy(text)]
        }
    }
}
