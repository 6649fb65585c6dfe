//! Asks the user before an order that changes files.

use crate::protocol::{Command, Order};
use crate::run::{Run, RunId};
use crate::tui::model::Model;
use crate::tui::overlay::{Confirm, Overlay};

pub fn confirm(model: &mut Model, title: String, lines: Vec<String>, order: Option<(RunId, Order)>) {
    // A hunk names the contents that it was shown with, and the supervisor checks those.
    let takes_what_is_there = |order: &Order| match order {
        Order::Accept { picks, .. } | Order::Reject { picks } => picks.iter().all(|pick| pick.lines.is_none()),
        order => matches!(order, Order::Discard { force: true }),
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
