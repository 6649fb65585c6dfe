//! Fills the dialogs whose contents come from the supervisor.

use super::effect::{Content, Effect};
use super::{commands, confirming, history, landing, navigation, outputs, starting};
use crate::problem::Result;
use crate::protocol::Reply;
use crate::text::name_some;
use crate::tui::model::Model;
use crate::tui::overlay::{Confirm, Guard, Overlay};

pub fn receive(model: &mut Model, serial: u64, content: Content, reply: Result<Reply>) -> Vec<Effect> {
    let is_own = |overlay: &Overlay| matches!(overlay, Overlay::Awaited { serial: own, .. } if *own == serial);
    // Under another overlay it is given up, since that one has the keys.
    let is_wanted = model.overlays.last().is_some_and(is_own);
    let was_typed_into =
        is_wanted && matches!(model.overlays.last(), Some(Overlay::Awaited { was_typed_into: true, .. }));
    model.overlays.retain(|overlay| !is_own(overlay));
    match (content, reply) {
        (_, Err(problem)) => model.warn(problem),
        (_, Ok(Reply::Imported { runs, notes })) => {
            let names: Vec<_> = runs.iter().map(|run| run.name()).collect();
            model.tell([vec![format!("Imported {}.", name_some(&names, 3))], notes].concat().join("\n"));
            return runs.last().filter(|_| is_wanted).map(|run| navigation::reveal(model, run.id)).unwrap_or_default();
        }
        _ if !is_wanted => {}
        (_, Ok(Reply::Proposal(proposal))) => {
            model.proposal = proposal;
            starting::propose(model);
        }
        (_, Ok(Reply::LandResults(results))) => landing::offer(model, &results),
        (Content::PullRequest(run), Ok(Reply::Outgoing(outgoing))) => {
            outputs::offer_pull_request(model, run, &outgoing)
        }
        (Content::Accept, Ok(Reply::Run(run))) => confirming::offer_accept(model, &run),
        (Content::Discard, Ok(Reply::Run(run))) => confirming::offer_discard(model, &run),
        (Content::Workflow(run), Ok(Reply::SkillFile { text, .. })) => outputs::offer_workflow(model, run, text),
        (_, Ok(Reply::RecentLogs(logs))) => history::offer_logs(model, logs),
        (_, Ok(Reply::Rules(rules))) => commands::open_rules(model, rules),
        (_, Ok(Reply::History(runs))) => history::show(model, &runs),
        _ => {}
    }
    if let Some(Overlay::Confirm(Confirm { guard, .. }) | Overlay::Landing(guard)) = model.overlays.last_mut()
        && was_typed_into
    {
        *guard = Guard::Tripped;
    }
    Vec::new()
}
