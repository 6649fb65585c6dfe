//! Commands that decide a request or steer a run.

use super::session::Session;
use super::{json, output};
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{Decision, Run, State};

fn standing(run: &Run) -> String {
    format!("{} is {}.", run.name(), run.state())
}

pub async fn decide(session: &mut Session, id: &str, decision: Decision) -> Result<()> {
    let verb = match decision {
        Decision::Approve => "Approved",
        Decision::Deny { .. } => "Denied",
        Decision::Answer { .. } => "Answered",
    };
    let request = id.parse()?;
    let run = expect_reply!(session.client.call(Command::Decide { request, decision }).await?, Reply::Run(run) => run)?;
    session.print(&json::run(&run), &format!("{verb} {request}. {}", standing(&run)));
    Ok(())
}

pub async fn steer(session: &mut Session, name: &str, order: Order) -> Result<()> {
    let is_message = matches!(order, Order::Say { .. });
    let wakes = is_message || order == Order::Resume;
    let run = expect_reply!(session.steer(name, order).await?, Reply::Run(run) => run)?;
    let delivery = match run.outbox.is_empty() {
        _ if !is_message => "",
        true => "Delivered. ",
        false => "Queued for the next step. ",
    };
    session.print(&json::run(&run), &format!("{delivery}{}", standing(&run)));
    run.problem.filter(|_| wakes).map_or(Ok(()), Err)
}

pub async fn resume_all(session: &mut Session) -> Result<()> {
    let mut resumed = Vec::new();
    for run in session.runs(false).await?.iter().filter(|run| matches!(run.state(), State::Paused | State::Interrupted))
    {
        let reply = session.client.call(Command::Steer { run: run.id, order: Order::Resume }).await?;
        resumed.push(expect_reply!(reply, Reply::Run(run) => *run)?);
    }
    let text = if resumed.is_empty() {
        "No run is paused or interrupted.".to_owned()
    } else {
        resumed.iter().map(standing).collect::<Vec<_>>().join("\n")
    };
    session.print(&resumed.iter().map(json::run).collect(), &text);
    let mut problems = resumed.into_iter().filter_map(|run| Some(run.problem?.during(&run.assignment.name)));
    let first = problems.next();
    problems.for_each(|problem| output::complain("error", &problem));
    first.map_or(Ok(()), Err)
}
