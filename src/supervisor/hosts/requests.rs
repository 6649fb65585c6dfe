//! What this supervisor asks of a host: to start runs, and to answer for them.

use super::link::Link;
use super::links::Hosts;
use super::transfer::{Extras, ship};
use crate::config::{HostSettings, Settings};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{Assignment, Run, RunId};
use crate::supervisor::hub::Hub;
use crate::supervisor::names;
use crate::workspace::{Git, unknown_revision};

/// The mirror of the run that a reply of the host's describes.
async fn mirror_in(link: &Link, hub: &Hub, reply: Reply) -> Result<Reply> {
    let there = expect_reply!(reply, Reply::Run(run) | Reply::AlreadyStarted(run) => run)?;
    let is_it =
        |run: &Run| run.mirror.as_ref().is_some_and(|it| it.run == there.id && it.guest == there.assignment.project);
    let run = hub.journal.runs(Some(&link.project)).await?.0.into_iter().find(is_it);
    run.map(|run| Reply::Run(Box::new(run))).ok_or_else(|| Problem::internal("a host's run has no mirror"))
}

fn involves_others(assignment: &Assignment) -> bool {
    !assignment.after.is_empty() || assignment.group.is_some() || assignment.is_group
}

/// Whether a hosted run is made on this machine and then handed over, rather than started by its host.
pub fn begins_here(settings: &Settings, assignment: &Assignment) -> bool {
    let host = assignment.host.as_ref().and_then(|host| settings.hosts.get(host));
    involves_others(assignment) || assignment.fork.is_some() || matches!(host, Some(HostSettings::Kubernetes(_)))
}

/// The host chooses the agent if none is named, and runs it with its own settings and keys.
pub async fn start(hosts: &Hosts, host: &str, mut assignment: Assignment, environment: &Environment) -> Result<Reply> {
    let (hub, link) = (hosts.hub(), hosts.link(host, &assignment.project, None, Some(environment)));
    let _shipping = link.shipping.lock().await;
    if let Some(run) = hub.naming.lock().await.started(&hub.journal, &assignment).await? {
        return Ok(Reply::AlreadyStarted(Box::new(run)));
    }
    assignment.name = names::choose(&assignment.name, assignment.subject(), &hub.journal.names(&link.project).await?)?;
    let (git, project, from) = (Git::new(environment), link.project.clone(), assignment.from.take());
    let resolve = move |revision: String| git.commit(&project, &revision).ok_or_else(|| unknown_revision(&revision));
    let from = blocking(move || from.map(resolve).transpose()).await?;
    let project = ship(&link, hub, Extras { commit: from.clone(), ..Extras::default() }, environment).await?;
    let started = link.order(Command::Start(Box::new(Assignment { project, from, host: None, ..assignment }))).await;
    mirror_in(
        &link,
        hub,
        started.map_err(|problem| {
            if problem.is(ProblemKind::HostUnreachable) { problem } else { problem.during(&format!("on {host}")) }
        })?,
    )
    .await
}

/// Has the host answer a question about one of its runs. Gives nothing if this machine is to answer.
pub async fn forward(hosts: &Hosts, command: &Command, environment: Option<&Environment>) -> Result<Option<Reply>> {
    let (needs_workspace, is_fork) =
        (matches!(command, Command::Files { .. }), matches!(command, Command::Fork { .. }));
    let mut command = command.clone();
    let id: &mut RunId = match &mut command {
        Command::Review { run, .. }
        | Command::Findings { run, .. }
        | Command::AskReviewer { run, .. }
        | Command::Patch { run, .. }
        | Command::Fork { run, .. }
        | Command::Export { run, .. } => run,
        Command::Files { run: Some(run), .. } => run,
        _ => return Ok(None),
    };
    let hub = hosts.hub();
    let run = hub.run(*id).await?;
    let Some(link) = hosts.link_of(&run, environment) else { return Ok(None) };
    let can_answer = !needs_workspace && run.mirror.as_ref().is_some_and(|mirror| mirror.has_files);
    // A host knows nothing of a run's parents, and a pod is for one run.
    if can_answer && (run.pod().is_some() || run.outage().is_some() || (is_fork && involves_others(&run.assignment))) {
        return Ok(None);
    }
    *id = match link.locate(&run).await {
        Err(_) if can_answer => return Ok(None),
        mirror => mirror?.run,
    };
    let (name, suffix) = match &mut command {
        Command::Fork { name, .. } => (name, "fork"),
        Command::AskReviewer { name, .. } => (name, "review"),
        _ => return link.ask(command).await.map(Some),
    };
    let taken = hub.journal.names(&link.project).await?;
    *name = if name.is_empty() {
        names::numbered(&format!("{}-{suffix}", run.name()), &taken)
    } else {
        names::choose(name, "", &taken)?
    };
    mirror_in(&link, hub, link.order(command).await?).await.map(Some)
}
