//! Commands that need nothing from their connection but its environment.

use std::path::Path;
use std::sync::Arc;

use super::Caller;
use super::hub::Hub;
use super::runner::Job;
use super::runner::Opening;
use super::{collect, export, import, imported, landing, start, workflows};
use crate::acp::Profile;
use crate::config::{ProjectSettings, Proposal, Settings, close_word};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{AgentOffer, Command, Reply, expect_reply};
use crate::run::{Assignment, Bytes, Extent, RequestId, Run, RunId, State, Step, StepKind, StepNumber};
use crate::trajectory::{recent_logs, review_of};
use crate::workspace::{Git, History, Span, find_collisions};

/// How far back hunks are traced to the steps that made them.
const STEPS_TRACED: usize = 1000;
const LOOK_PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

pub async fn answer(hub: Arc<Hub>, command: Command, environment: Environment, caller: Caller) -> Result<Reply> {
    // Runs and links keep the environment that they are handed, so an agent that only looks hands them none.
    let lent = (caller == Caller::User).then(|| environment.clone());
    if let Some(reply) = super::hosts::forward(&hub, &command, lent.as_ref()).await? {
        return Ok(reply);
    }
    match command {
        Command::Agents { project } => agents(&hub, &project, &environment).await.map(Reply::Agents),
        Command::Start(assignment) => {
            start::start(&hub, Assignment { fork: None, ..*assignment }, Opening::default(), environment).await
        }
        Command::Attempt { assignment, attempts } => start::attempt(&hub, *assignment, attempts, environment).await,
        Command::Rehearse { assignment, attempts } => {
            start::rehearse(&hub, *assignment, attempts, &environment).await.map(|()| Reply::Done)
        }
        Command::Github(command) => super::github::answer(&hub, command, environment).await,
        Command::List { project } => {
            let (runs, sequence) = hub.journal.runs(project.as_deref()).await?;
            Ok(Reply::Runs { runs, sequence })
        }
        Command::Find { project, name } => Ok(Reply::Run(Box::new(find(&hub, &project, &name).await?))),
        Command::Look { run } => look(&hub, run).await,
        Command::Review { run, extent } => review(hub, run, extent).await,
        Command::Files { project, run } => {
            let top = match run {
                Some(run) => hub.run(run).await?.assignment.workspace,
                None => project,
            };
            // An imported run has no workspace.
            if top.as_os_str().is_empty() {
                return Ok(Reply::Files(Vec::new()));
            }
            blocking(move || Git::new(&environment).files(&top)).await.map(Reply::Files)
        }
        Command::Collisions { project } => {
            let mut runs = hub.journal.runs(Some(&project)).await?.0;
            runs.retain(|run| run.origin.is_none() && run.mirror.is_none());
            runs.retain(|run| !matches!(run.phase, State::Accepted | State::Discarded) && run.unaccepted().files > 0);
            blocking(move || Ok(Reply::Collisions(find_collisions(&hub.store(&project), &project, &runs)))).await
        }
        Command::Lags { project } => landing::lags(hub, &project, &environment).await.map(Reply::Lags),
        Command::Land { project, runs, dry_run } => {
            landing::land(&hub, &project, runs, dry_run, &environment).await.map(Reply::LandResults)
        }
        Command::Propose { project } => {
            let present = ProjectSettings::load(&hub.folders, &project)?;
            blocking(move || {
                let files = if present.text.is_none() { Git::new(&environment).files(&project)? } else { Vec::new() };
                Ok(Reply::Proposal(Proposal::of(&project, &files, &present, &environment)))
            })
            .await
        }
        Command::SettleProposal { project, text, rules } => {
            ProjectSettings::settle_proposal(&hub.folders, &project, text.as_deref(), &rules).map(|()| Reply::Done)
        }
        Command::Install { agent } => {
            let profile = Profile::find(&agent, &Settings::load(&hub.folders)?)?;
            blocking(move || profile.install(&hub.folders.adapters(), &environment)).await.map(|()| Reply::Done)
        }
        Command::Workflow { run } => workflows::draft(&hub, run).await,
        Command::ApproveWorkflow { run, text } => workflows::approve(&hub, run, text).await,
        Command::Collect { project, dry_run } => {
            collect::collect(&hub, &project, dry_run, &environment).await.map(Reply::Collected)
        }
        Command::Fork { run, at, name, agent, instruction } => {
            let (assignment, notes) = start::plan_fork(&hub, run, at, &environment).await?;
            let is_same_agent = agent.is_empty() || agent == assignment.agent;
            let assignment = if is_same_agent {
                Assignment { name, ..assignment }
            } else {
                Assignment { name, agent, model: None, ..assignment }
            };
            start::start(&hub, assignment, Opening { events: notes, instruction }, environment).await
        }
        Command::Import { project, file, name, follow } => import::import(hub, project, file, name, follow).await,
        Command::RecentLogs { project } => {
            blocking(move || Ok(Reply::RecentLogs(recent_logs(&project, |name| environment.get(name))))).await
        }
        Command::Export { run, format, mask } => export::export(hub, run, format, mask, lent).await,
        Command::Search { project, words, limit } => {
            let (hits, has_more) = super::history::search(&hub, project.as_deref(), &words, limit).await?;
            Ok(Reply::Hits { hits, has_more })
        }
        Command::History { project } => super::history::history(&hub, project.as_deref()).await.map(Reply::History),
        Command::Patch { run, step } => {
            if let Some(patch) = imported::patch(&hub, &hub.run(run).await?, step).await? {
                return Ok(Reply::Patch { patch: Bytes(patch.into_bytes()), left_out: Vec::new() });
            }
            let run = match step {
                Some(_) => hub.run(run).await?,
                None => expect_reply!(hub.submit(run, Job::Look, lent).await?, Reply::Run(run) => *run)?,
            };
            let span = span(&hub, &run, step).await?;
            let patch = blocking(move || span.map(|span| history(&hub, &run).patch(span)).transpose()).await?;
            let (patch, left_out) = patch.unwrap_or_default();
            Ok(Reply::Patch { patch: Bytes(patch), left_out })
        }
        Command::ApproveAlways { request, rules, scope } => {
            let run = hub.journal.run_of_request(request).await?.ok_or_else(|| RequestId::unknown(request))?;
            hub.submit(run, Job::ApproveAlways { request, rules, scope }, Some(environment)).await
        }
        Command::ProjectFile { project } => {
            let ProjectSettings { text, awaits_trust, warnings, .. } = ProjectSettings::load(&hub.folders, &project)?;
            Ok(Reply::ProjectFile { text, awaits_trust, warnings })
        }
        Command::Trust { project, text } => ProjectSettings::trust(&hub.folders, &project, &text).map(|()| Reply::Done),
        Command::Tool { token, call } => {
            let run = token.split_once(':').and_then(|(run, _)| run.parse().ok()).map(RunId).unwrap_or_default();
            hub.submit(run, Job::Tool { token, call }, None).await
        }
        _ => Err(Problem::internal("that command belongs to the connection")),
    }
}

/// Gives the journal's run if the files cannot be had, or the run's task is busy.
async fn look(hub: &Arc<Hub>, id: RunId) -> Result<Reply> {
    let run = hub.run(id).await?;
    if run.phase == State::Ready
        && !run.assignment.goal.is_empty()
        && run.mirror.is_none()
        && let Ok(Ok(reply)) = tokio::time::timeout(LOOK_PATIENCE, hub.submit(id, Job::Look, None)).await
    {
        return Ok(reply);
    }
    Ok(Reply::Run(Box::new(run)))
}

async fn review(hub: Arc<Hub>, run: RunId, extent: Extent) -> Result<Reply> {
    let mut run = hub.run(run).await?;
    let (number, mut steps) = match extent {
        Extent::Step(number) => (Some(number), vec![step(&hub, &run, number).await?]),
        _ => (None, hub.journal.changing_steps(run.id, STEPS_TRACED).await?),
    };
    if let Some(patch) = imported::patch(&hub, &run, number).await? {
        return blocking(move || Ok(Reply::Review { files: review_of(&patch), checkpoint: None })).await;
    }
    if number.is_some() {
        run.viewed.clear();
    } else {
        steps.retain(|step| step.kind != StepKind::Rollback && !run.is_rolled_back(step.number));
    }
    let Some(span) = span(&hub, &run, number).await? else {
        return Ok(Reply::Review { files: Vec::new(), checkpoint: None });
    };
    let (Span::Between(_, checkpoint) | Span::SinceBase(checkpoint)) = span;
    let files =
        blocking(move || history(&hub, &run).review(span, &run.viewed, extent == Extent::SinceViewed, &steps)).await?;
    Ok(Reply::Review { files, checkpoint: Some(checkpoint) })
}

fn history(hub: &Hub, run: &Run) -> History {
    History { store: hub.store(&run.assignment.project), workspace: run.assignment.workspace.clone() }
}

async fn find(hub: &Hub, project: &Path, name: &str) -> Result<Run> {
    if let Some(run) = hub.journal.named(project, name).await? {
        return Ok(run);
    }
    let names = hub.journal.names(project).await?;
    let known: Vec<_> = names.iter().map(String::as_str).collect();
    let hint = close_word(name, &known).map(|close| format!("Did you mean `{close}`? "));
    let remedy = format!("{}`foredeck list` shows this project's runs.", hint.unwrap_or_default());
    Err(Problem::new(format!("there is no run named `{name}` in {}", project.display()), remedy))
}

/// The latest form of a step. Step 0 is the start.
pub async fn step(hub: &Hub, run: &Run, number: StepNumber) -> Result<Step> {
    if number == 0 {
        return Ok(Step { checkpoint: run.start, ..Step::default() });
    }
    hub.journal.entry(run.id, number).await?.map(|entry| entry.step).ok_or_else(|| {
        let remedy = format!("Its steps are 0 to {}; `foredeck log {}` lists them.", run.last_step, run.name());
        Problem::new(format!("{} has no step {number}", run.name()), remedy)
    })
}

/// Nothing where nothing changed.
async fn span(hub: &Hub, run: &Run, number: Option<StepNumber>) -> Result<Option<Span>> {
    if run.phase == State::Discarded {
        return Err(Problem::new(
            format!("{} was discarded, and its changes with it", run.name()),
            "`foredeck log` still shows what it did.",
        ));
    }
    let Some(number) = number else { return Ok(run.head.map(|head| Span::SinceBase(head.checkpoint))) };
    let step = step(hub, run, number).await?;
    Ok(step.change.zip(step.checkpoint).map(|(change, after)| Span::Between(change.before, after)))
}

/// The default comes first: the one in the settings, else the first that is installed.
pub async fn agents(hub: &Hub, project: &Path, environment: &Environment) -> Result<Vec<AgentOffer>> {
    let settings = Settings::load(&hub.folders)?;
    let (runs, _) = hub.journal.runs(None).await?;
    let offer = |name: &str| {
        let profile = Profile::find(name, &settings);
        let package = profile.as_ref().ok().and_then(Profile::package).map(str::to_owned);
        let missing = profile
            .and_then(|profile| profile.locate(environment, project, &hub.executable, &hub.folders.adapters()))
            .err();
        let known = runs.iter().rev().find(|run| run.assignment.agent == name && !run.conversation.models.is_empty());
        AgentOffer {
            name: name.to_owned(),
            missing: missing.map(|problem| problem.remedy),
            package,
            models: known.map(|run| run.conversation.models.clone()).unwrap_or_default(),
        }
    };
    let mut offers: Vec<_> = Profile::names(&settings).into_iter().map(offer).collect();
    offers.sort_by_key(|offer| (Some(&offer.name) != settings.default_agent.as_ref(), offer.missing.is_some()));
    Ok(offers)
}

pub fn no_checkpoint(step: StepNumber) -> Problem {
    let remedy = "It is still under way, or the files could not be saved then. Choose an earlier step.";
    Problem::new(format!("step {step} has no checkpoint"), remedy)
}
