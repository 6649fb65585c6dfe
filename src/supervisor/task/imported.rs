//! The task of an imported run. It has no agent and no workspace, so it cannot execute anything.

use std::sync::Arc;
use std::time::Duration;

use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::protocol::{Order, Reply};
use crate::run::{Event, ImportEvent, Run, State, Step, StepStatus};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::{Input, Job, Mailbox};

/// How long the task waits for another job.
const REST: Duration = Duration::from_secs(5);

pub async fn serve(hub: Arc<Hub>, mut run: Run, mut mailbox: Mailbox) {
    while let Some(Input { job, reply, .. }) = mailbox.next_within(REST).await {
        let result = perform(&hub, &mut run, job).await;
        let _ = reply.send(result.map(|()| Reply::Run(Box::new(run.clone()))));
    }
}

async fn perform(hub: &Hub, run: &mut Run, job: Job) -> Result<()> {
    let ended = || Event::Import(Box::new(ImportEvent::Ended));
    let mut events = match job {
        Job::Look => return Ok(()),
        Job::Stop | Job::Recover if !run.is_followed() => return Ok(()),
        Job::Stop | Job::Recover => vec![ended()],
        Job::Import(events) if run.is_followed() => events,
        Job::Import(_) => return Err(Problem::new(format!("{} was stopped", run.name()), "Import the file again.")),
        _ if run.phase == State::Discarded => {
            return Err(Problem::new(format!("{} was discarded", run.name()), "Import its file again."));
        }
        Job::Order(Order::Pause) if run.is_followed() => vec![ended()],
        Job::Order(Order::Discard { .. }) => vec![ended(), Event::Entered { state: State::Discarded, problem: None }],
        Job::Order(Order::MarkSeen { step }) => vec![Event::Seen(step)],
        Job::Order(Order::Dismiss { findings }) => vec![Event::dismissal(findings)],
        Job::Attach(_) => {
            let remedy = format!("`foredeck adopt {}` makes a live run of it.", run.name());
            return Err(Problem::new(format!("{} was imported, so it is read-only", run.name()), remedy));
        }
        _ => {
            return Err(Problem::new(
                format!("{} was imported, so it is read-only", run.name()),
                "Read it with `log`, `diff` or `export`, or start a run of your own with `foredeck run`.",
            ));
        }
    };
    if events.contains(&ended()) {
        for &number in run.running.keys() {
            let step = hub.step(run, number).await?;
            let summary = format!("{} (its result was not read)", step.summary);
            events.push(Event::Step(Box::new(Step { status: StepStatus::Failed, summary, ..step })));
        }
    }
    append(hub, run, events).await
}

/// Leaves the run as it was if the journal cannot be written.
pub async fn append(hub: &Hub, run: &mut Run, events: Vec<Event>) -> Result<()> {
    let (at, mut changed) = (now(), run.clone());
    let events: Vec<_> =
        events.into_iter().inspect(|event| changed.apply(at, event)).map(|event| (at, event)).collect();
    let durability = if changed.is_followed() { Durability::Streamed } else { Durability::Synced };
    hub.journal.append(&changed, &events, durability).await?;
    *run = changed;
    Ok(())
}
