//! The task of an imported run. It has no agent and no workspace, so it cannot execute anything.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::hub::Hub;
use super::import::append;
use super::queries;
use super::runner::{Input, Job};
use crate::problem::{Problem, Result};
use crate::protocol::{Order, Reply};
use crate::run::{Event, ImportEvent, Run, State, Step, StepNumber, StepStatus};
use crate::trajectory::imported_patch;

/// How long the task waits for another job.
const REST: Duration = Duration::from_secs(5);

pub async fn serve(hub: Arc<Hub>, mut run: Run, mut inputs: mpsc::UnboundedReceiver<Input>) {
    loop {
        match tokio::time::timeout(REST, inputs.recv()).await {
            Ok(Some(Input { job, reply, .. })) => {
                let result = perform(&hub, &mut run, job).await;
                let _ = reply.send(result.map(|()| Reply::Run(Box::new(run.clone()))));
            }
            Err(_) if !hub.retire(run.id, &inputs) => {}
            _ => return,
        }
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
        _ => {
            return Err(Problem::new(
                format!("{} was imported, so it is read-only", run.name()),
                "Read it with `log`, `diff` or `export`, or start a run of your own with `foredeck run`.",
            ));
        }
    };
    if events.contains(&ended()) {
        for &number in run.running.keys() {
            let step = queries::step(hub, run, number).await?;
            let summary = format!("{} (its result was not read)", step.summary);
            events.push(Event::Step(Box::new(Step { status: StepStatus::Failed, summary, ..step })));
        }
    }
    append(hub, run, events).await
}

/// Of one step or of the whole run. Nothing if the run was not imported.
pub async fn patch(hub: &Hub, run: &Run, step: Option<StepNumber>) -> Result<Option<String>> {
    let number = match step {
        _ if run.origin.is_none() => return Ok(None),
        Some(0) => return Ok(Some(String::new())),
        Some(number) => queries::step(hub, run, number).await?.number,
        None => 0,
    };
    let records = hub.journal.steps(run.id, number..=number, None).await?;
    Ok(Some(imported_patch(records.iter().map(|record| &record.event), number)))
}
