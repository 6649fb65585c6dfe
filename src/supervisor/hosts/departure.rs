//! Handing a run to its host, with its whole journal and all of its checkpoints.

use super::copies;
use super::link::Link;
use super::transfer::{Extras, push, ship};
use crate::config::Settings;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Command, GuestCommand};
use crate::run::{Arrival, Assignment, Event, Mirror, Run, RunId, Timestamp};
use crate::supervisor::hub::Hub;
use crate::workspace::{Git, objects_of};

/// Once this is recorded, only the link writes the run. [`send`] follows, again and again if need be.
pub fn on_its_way(run: &Run, link: &Link) -> Event {
    let old = run.mirror.clone().unwrap_or_default();
    let (run, pod, trips) = (RunId::default(), link.pod.clone(), old.trips + 1);
    Event::Mirrored(Box::new(Mirror { run, pod, trips, is_home: false, has_files: true, ..old }))
}

/// Without what names other runs or requests, whose ids and names mean nothing there.
async fn history(hub: &Hub, run: &Run) -> Result<Vec<(Timestamp, Event)>> {
    let mut records = hub.journal.records_of(run.id).await?;
    records.retain(|record| !matches!(record.event, Event::Mirrored(_) | Event::Opened(_) | Event::Closed { .. }));
    let trip = run.mirror.as_ref().map_or(0, |mirror| mirror.trips);
    let arrival = Some(Arrival { run: run.id, trip, records: records.len().saturating_sub(1) });
    let Some(Event::Created(first)) = records.first_mut().map(|record| &mut record.event) else {
        return Err(Problem::internal("the run's journal lacks its first event"));
    };
    let (host, fork, after, group, attempts) = Default::default();
    **first = Assignment { host, fork, after, group, attempts, arrival, ..(**first).clone() };
    Ok(records.into_iter().map(|record| (record.at, record.event)).collect())
}

pub async fn send(hub: &Hub, link: &Link, run: &Run, is_landing: bool, environment: &Environment) -> Result<()> {
    let _shipping = link.shipping.lock().await;
    let (git, project, from) = (Git::new(environment), link.project.clone(), run.assignment.from.clone());
    let commit = blocking(move || Ok(from.and_then(|revision| git.commit(&project, &revision)))).await?;
    let mut extras = Extras { commit, ..Extras::default() };
    if link.pod.is_some() {
        let text = Settings::for_pod(&hub.folders, &run.assignment.agent)?;
        link.ask(Command::Guest(GuestCommand::Configure { text })).await?;
        extras.copy = copies::agreed(hub, run)?;
    }
    let guest = ship(link, hub, extras, environment).await?;
    let (store, checkpoints) = (hub.store(&link.project), hub.journal.checkpoints(run.id).await?);
    let receipts = [run.receipts(), run.undone.clone()].concat();
    let objects = blocking(move || objects_of(&store, &checkpoints, &receipts, &[])).await?;
    push(link, hub, &guest, &Vec::from_iter(objects)).await?;
    let events = history(hub, run).await?;
    link.ask(Command::Guest(GuestCommand::Arrive { guest, events, is_landing })).await.map(drop)
}
