//! Asks the user before an order that changes files.

use crate::protocol::{Command, Order};
use crate::run::{Destination, Run, RunId, State};
use crate::text::{count, name_some};
use crate::tui::intent::Intent;
use crate::tui::model::Model;
use crate::tui::overlay::{Alternative, Confirm, Overlay};

pub fn confirm(model: &mut Model, title: String, lines: Vec<String>, order: Option<(RunId, Order)>) {
    // A hunk names the contents that it was shown with, and the supervisor checks those.
    let takes_what_is_there = |order: &Order| match order {
        Order::Accept { picks, .. } | Order::Reject { picks } => picks.iter().all(|pick| pick.lines.is_none()),
        order => matches!(order, Order::Discard { force: true, .. }),
    };
    let shown =
        order.as_ref().filter(|(_, order)| takes_what_is_there(order)).map(|&(run, _)| (run, model.files_of(run)));
    let branch_of =
        order.as_ref().filter(|(_, order)| matches!(order, Order::Accept { .. } | Order::Sync)).map(|it| it.0);
    model.survey.is_checkout_due |= branch_of.is_some();
    let command = order.map(|(run, order)| Command::Steer { run, order });
    model.overlays.push(Overlay::Confirm(Confirm {
        shown,
        branch_of,
        ..Confirm::new(title, lines, command, model.now)
    }));
}

pub fn unmet_goal(run: &Run) -> Option<String> {
    (!run.is_goal_met()).then(|| format!("Its goal is NOT met: {}.", run.progress().label().unwrap_or_default()))
}

/// `run` has its files as they are now.
pub fn offer_accept(model: &mut Model, run: &Run) {
    let is_parent = |other: &&Run| {
        other.assignment.project == run.assignment.project
            && run.assignment.after.iter().any(|name| name == other.name())
    };
    let is_open = |parent: &&Run| parent.has_work() && !matches!(parent.phase, State::Accepted | State::Discarded);
    if let Some(parent) = model.runs.values().filter(is_parent).find(is_open) {
        let (name, parent, land) = (run.name(), parent.name(), model.key_of(Intent::Land));
        return model
            .warn(format!("{name} builds on {parent}. Accept that first, or press {land} to land them in order."));
    }
    let mut lines = vec![format!(
        "{}, {}, will be merged into your checkout. You can undo this.",
        count(run.unaccepted().files, "file"),
        run.unaccepted()
    )];
    lines.extend(run.has_given_up().then(|| "Its agent GAVE UP.".to_owned()));
    lines.extend(unmet_goal(run).or(run.progress().verdict().map(|verdict| format!("Its goal: {verdict}."))));
    lines.extend(run.accept_notes(false).into_iter().chain(model.unsent_comments(run.id)));
    model.survey.is_due = true;
    let order = Order::Accept {
        picks: Vec::new(),
        destination: Destination::Checkout,
        force: false,
        despite_goal: !run.is_goal_met(),
    };
    confirm(model, format!("Accept {}?", run.name()), lines, Some((run.id, order)));
    if let Some(Overlay::Confirm(confirm)) = model.overlays.last_mut() {
        confirm.review_of = Some(run.id);
        let others = [(Intent::Commit, "commit too"), (Intent::PullRequest, "pull request instead")];
        confirm.alternatives.extend(others.map(|(intent, label)| Alternative { intent, label, command: None }));
    }
}

/// `run` has its files as they are now.
pub fn offer_discard(model: &mut Model, run: &Run) {
    let losses = losses(run);
    let force = !losses.is_empty();
    let end = if run.phase.is_active() { "It is stopped, and its workspace" } else { "Its workspace" };
    let rest = force.then(|| "So will any stash or branch that was made there.".to_owned());
    let lines = std::iter::once(format!("{end} is deleted.")).chain(losses).chain(rest).collect();
    confirm(
        model,
        format!("Discard {}?", run.name()),
        lines,
        Some((run.id, Order::Discard { force, shown: run.head.map(|head| head.files) })),
    );
}

/// What only this run's workspace holds, as sentences.
fn losses(run: &Run) -> Vec<String> {
    let (size, is_on_branch) = (run.unaccepted(), run.head.is_some_and(|head| run.commit_of(head.files).is_some()));
    let changes = (size.files > 0 && !is_on_branch)
        .then(|| format!("Its changes ({}, {size}) were not accepted, and will be LOST.", count(size.files, "file")));
    let paths: Vec<_> = run.left_out.iter().filter(|it| it.is_only_copy()).map(|it| &it.path).collect();
    let left_out =
        (!paths.is_empty()).then(|| format!("What accept left out will be LOST: {}.", name_some(&paths, 10)));
    changes.into_iter().chain(left_out).collect()
}
