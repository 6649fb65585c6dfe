//! `foredeck adopt`.

use clap::Args;
use serde_json::json;

use super::goal::GoalArguments;
use super::run_flags::{approval_mode, default_approval_mode};
use super::session::Session;
use super::{import, json, output};
use crate::problem::Result;
use crate::protocol::{AdoptionOffer, Command, Reply, expect_reply};
use crate::run::{ApprovalMode, Assignment, Goal};

#[derive(Args)]
pub struct AdoptArguments {
    /// The conversation's id or the start of it, or the name of a run that was imported from it
    #[arg(required_unless_present = "list")]
    id: Option<String>,
    /// Only list this project's recent conversations
    #[arg(long, conflicts_with_all = ["id", "name"])]
    list: bool,
    /// The run's name; by default it is made from the conversation's first prompt
    #[arg(long)]
    name: Option<String>,
    /// What goes ahead unasked, as for `run`
    #[arg(long, value_name = "MODE", value_parser = approval_mode())]
    approve: Option<ApprovalMode>,
    #[command(flatten)]
    goal: GoalArguments,
}

pub async fn adopt(session: &mut Session, arguments: AdoptArguments) -> Result<()> {
    let project = session.project().await?;
    let Some(id) = arguments.id else {
        let reply = session.client.call(Command::AdoptionOffers { project }).await?;
        return expect_reply!(reply, Reply::AdoptionOffers(offers) => list(session, &offers));
    };
    let assignment = Box::new(Assignment {
        project,
        name: arguments.name.unwrap_or_default(),
        approve: arguments.approve.map_or_else(default_approval_mode, Ok)?,
        goal: arguments.goal.read(Goal::default())?,
        ..Assignment::default()
    });
    let reply = session.client.call(Command::Adopt { id, assignment }).await?;
    let (runs, notes) = expect_reply!(reply, Reply::Imported { runs, notes } => (runs, notes))?;
    for run in runs {
        session.print(&json::run(&run), run.name());
        notes.iter().for_each(|note| output::note(&format!("note: {note}.")));
        run.caveats.iter().for_each(|caveat| output::note(&format!("warning: {caveat}.")));
        run.problem.map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn list(session: &Session, offers: &[AdoptionOffer]) {
    let row = |offer: &AdoptionOffer| {
        let running = if offer.running { "running" } else { "" }.to_owned();
        [vec![offer.id.clone()], import::cells(&offer.log), vec![running]].concat()
    };
    match offers {
        _ if session.json => output::json(&json!(offers)),
        [] => output::note("Claude Code and Codex have no conversations in this project."),
        _ => output::table(&offers.iter().map(row).collect::<Vec<_>>()),
    }
}
