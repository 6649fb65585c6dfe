//! Showing one project or all of them.

use super::effect::{Effect, Purpose};
use crate::protocol::{Command, RunElsewhere};
use crate::tui::model::Model;
use crate::tui::notification::Notification;

pub fn watch(model: &Model) -> Command {
    Command::Watch { project: (!model.shows_all).then(|| model.own_project.clone()), after: None }
}

pub fn toggle(model: &mut Model) -> Vec<Effect> {
    model.shows_all = !model.shows_all;
    // Whoever leaves their project at this notice wants the run that it is about.
    model.selected.take_if(|_| model.shows_all && !model.elsewhere.is_empty());
    model.marked.clear();
    vec![Effect::Send(watch(model), Purpose::Watch)]
}

/// Says whether the project has changed. It never does under a dialog, which was opened for one project.
pub fn follow_selection(model: &mut Model) -> bool {
    let selected = model.run().map(|run| &run.assignment.project).filter(|_| model.shows_all);
    let project = selected.unwrap_or(&model.own_project);
    if *project == model.project || !model.overlays.is_empty() || project.as_os_str().is_empty() {
        return false;
    }
    model.project = project.clone();
    (model.untrusted, model.proposal, model.files, model.survey.checkout) = Default::default();
    model.survey.is_due = true;
    true
}

pub fn hear(model: &mut Model, runs: Vec<RunElsewhere>) -> Option<Effect> {
    let known = std::mem::replace(&mut model.elsewhere, runs);
    let new = model.elsewhere.iter().find(|run| !known.contains(run)).filter(|_| !model.shows_all)?;
    let notification =
        Notification { title: format!("{} needs you", new.name), body: new.project.display().to_string() };
    model.may_notify().then_some(Effect::Notify(notification))
}
