//! A second agent's reading of a run's changes. It is a fork of the run, so it cannot touch the run's own files.

use super::shared::Services;
use crate::acp::Profile;
use crate::config::Settings;
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Order, Reply, expect_reply};
use crate::review::{read_remarks, request_for_remarks};
use crate::run::{Assignment, Fork, Goal, Opinion, RunId, Speaker, State};
use crate::supervisor::job::{Job, Opening};
use crate::supervisor::names;
use crate::text::first_words;
use crate::workspace::Span;

const STEPS_SEARCHED: u64 = 200;

pub async fn start(
    services: &Services,
    id: RunId,
    agent: String,
    name: String,
    environment: Environment,
) -> Result<Reply> {
    let Services { hub, registry, starter, .. } = services;
    let run = expect_reply!(registry.submit(id, Job::Look, Some(environment.clone())).await?, Reply::Run(run) => *run)?;
    let Some(head) = run.head.filter(|_| run.has_work() && run.phase != State::Discarded) else {
        let cause =
            if run.origin.is_some() { "was imported, and has no files to read" } else { "has no changes to review" };
        return Err(Problem::new(format!("{} {cause}", run.name()), "`foredeck list` shows the runs that have."));
    };
    // Before anything is copied.
    let profile = Profile::find(&agent, &Settings::load(&hub.folders)?)?;
    profile.locate(&environment, &run.assignment.project, &hub.executable, &hub.folders.adapters())?;
    let history = hub.history(&run);
    let (patch, _) = blocking(move || history.patch(Span::SinceBase(head.checkpoint))).await?;
    let taken = hub.journal.names(&run.assignment.project).await?;
    let Assignment { project, approve, budget, sandbox, whole_home, .. } = run.assignment.clone();
    let assignment = Assignment {
        name: if name.is_empty() { names::numbered(&format!("{:.50}-review", run.name()), &taken) } else { name },
        task: request_for_remarks(&run.assignment.task, &String::from_utf8_lossy(&patch)),
        fork: Some(Fork { run: id, name: run.name().to_owned(), step: run.last_step, checkpoint: head.checkpoint }),
        is_reviewer: true,
        goal: Goal::default(),
        project,
        agent,
        approve,
        budget,
        sandbox,
        whole_home,
        ..Assignment::default()
    };
    starter.start(assignment, Opening::default(), environment).await
}

/// Gives a finished reviewer's remarks to the run that it has read, and then discards it.
pub async fn collect_remarks(Services { hub, registry, .. }: Services, id: RunId) -> Result<()> {
    let reviewer = hub.run(id).await?;
    let Some(fork) = reviewer.assignment.fork.clone().filter(|_| reviewer.phase == State::Ready) else { return Ok(()) };
    let feed = hub.journal.feed(id, reviewer.last_step.saturating_sub(STEPS_SEARCHED)..=reviewer.last_step).await?;
    let said = feed
        .entries
        .into_values()
        .filter(|entry| entry.step.speaker == Some(Speaker::Agent) && entry.step.parent.is_none());
    let reply = said.map(|entry| entry.text).next_back().unwrap_or_default();
    let (history, agent, span) =
        (hub.history(&reviewer), reviewer.assignment.agent.clone(), Span::SinceBase(fork.checkpoint));
    let (opinion, reply) = blocking(move || {
        let files = history.review(span, &<_>::default(), false, &[])?;
        let remarks = read_remarks(&agent, &reply, &files);
        let gist = if reply.trim().is_empty() { "nothing.".to_owned() } else { first_words(&reply, 40) };
        let words = remarks.is_empty().then_some(gist);
        Ok((Opinion { agent, change: history.change_id(span)?, remarks, words }, reply))
    })
    .await?;
    registry
        .submit(fork.run, Job::Opinion { opinion: Box::new(opinion), reply, cost: reviewer.usage.cost }, None)
        .await?;
    registry.submit(id, Job::Order(Order::Discard { force: true, shown: None }), None).await.map(drop)
}
