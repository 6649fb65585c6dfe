//! Commands that need nothing from their connection but its environment.

use super::shared::{Caller, Services};
use super::{adoption, approvals, collect, export, history, import, land, reading, reviewers, workflows};
use crate::acp::Profile;
use crate::config::{ProjectSettings, Proposal, Settings};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Command, Reply};
use crate::run::{Assignment, RequestId, RunId};
use crate::supervisor::job::{Job, Opening};
use crate::supervisor::{github, hosts, names, start};
use crate::trajectory::recent_logs;
use crate::workspace::{Git, checkout_state};

pub async fn answer(services: Services, command: Command, environment: Environment, caller: Caller) -> Result<Reply> {
    // Runs and links keep the environment that they are handed, so an agent that only looks hands them none.
    let lent = (caller == Caller::User).then(|| environment.clone());
    let Services { hub, registry, starter, .. } = services.clone();
    if let Some(reply) = hosts::forward(&services.hosts, &command, lent.as_ref()).await? {
        return Ok(reply);
    }
    match command {
        Command::Agents { project } => start::agents(&hub, &project, &environment).await.map(Reply::Agents),
        Command::Start(assignment) => starter.start(assignment.as_new(), Opening::default(), environment).await,
        Command::Attempt { assignment, attempts } => starter.attempt(assignment.as_new(), attempts, environment).await,
        Command::Shard { assignment, shards } => starter.shard(assignment.as_new(), shards, environment).await,
        Command::Rehearse { assignment, attempts, shards } => {
            start::rehearse(&hub, *assignment, attempts, shards, &environment).await.map(|()| Reply::Done)
        }
        Command::Github(command) => github::answer(&services.github, command, environment).await,
        Command::List { project } => {
            let (runs, sequence) = hub.journal.runs(project.as_deref()).await?;
            Ok(Reply::Runs { runs, sequence })
        }
        Command::Find { project, name } => Ok(Reply::Run(Box::new(names::find(&hub.journal, &project, &name).await?))),
        Command::Look { run } => reading::look(&services, run).await,
        Command::Review { run, extent, with_findings } => reading::review(hub, run, extent, with_findings).await,
        Command::Findings { run, step, look } => reading::findings(&services, run, step, look).await,
        Command::AskReviewer { run, agent, name } => reviewers::start(&services, run, agent, name, environment).await,
        Command::Files { project, run } => {
            let top = match run {
                Some(run) => {
                    hub.run(run).await.map(|run| if run.is_freed { project } else { hub.own_workspace(&run) })?
                }
                None => project,
            };
            // An imported run has no workspace.
            if top.as_os_str().is_empty() {
                return Ok(Reply::Files(Vec::new()));
            }
            blocking(move || Git::new(&environment).files(&top)).await.map(Reply::Files)
        }
        Command::Collisions { project, scope } => {
            let (runs, _) = hub.journal.runs(Some(&project)).await?;
            blocking(move || Ok(Reply::Collisions(land::collisions(&hub.store(&project), &project, &runs, scope))))
                .await
        }
        Command::Lags { project } => land::lags(hub, &project, &environment).await.map(Reply::Lags),
        Command::Checkout { project } => {
            blocking(move || checkout_state(&Git::new(&environment), &project)).await.map(Reply::Checkout)
        }
        Command::Land { project, runs, dry_run, commit } => {
            land::land(&services, &project, runs, dry_run, commit, &environment).await.map(Reply::LandResults)
        }
        Command::Propose { project } => {
            let present = ProjectSettings::load(&hub.folders, &project)?;
            blocking(move || {
                let files = if present.text.is_none() { Git::new(&environment).files(&project)? } else { Vec::new() };
                Ok(Reply::Proposal(Proposal::of(&project, &files, &present, &environment)))
            })
            .await
        }
        Command::DefaultApproval => approvals::default_approval(&hub).await.map(Reply::DefaultApproval),
        Command::Rules { project } => approvals::rules(&hub, &project).await.map(Reply::Rules),
        Command::RemoveRule { project, rule } => approvals::remove_rule(&services, &project, rule).await,
        Command::SettleProposal { project, text, rules, default_approve } => {
            default_approve.map(|mode| Settings::save_default_approve(&hub.folders, mode)).transpose()?;
            ProjectSettings::settle_proposal(&hub.folders, &project, text.as_deref(), &rules).map(|()| Reply::Done)
        }
        Command::Install { agent } => {
            let profile = Profile::find(&agent, &Settings::load(&hub.folders)?)?;
            blocking(move || profile.install(&hub.folders.adapters(), &environment)).await.map(|()| Reply::Done)
        }
        Command::Workflow { run } => workflows::draft(&hub, run).await,
        Command::ApproveWorkflow { run, text } => workflows::approve(&hub, run, text).await,
        Command::Collect { project, dry_run, force } => {
            collect::collect(&services, &project, dry_run, force, &environment).await.map(Reply::Collected)
        }
        Command::Fork { run, at, name, agent, instruction } => {
            let (assignment, notes) = starter.plan_fork(run, at, &environment).await?;
            let is_same_agent = agent.is_empty() || agent == assignment.agent;
            let assignment = if is_same_agent {
                Assignment { name, ..assignment }
            } else {
                Assignment { name, agent, model: None, effort: None, ..assignment }
            };
            starter.start(assignment, Opening { events: notes, instruction, ..Opening::default() }, environment).await
        }
        Command::Import { project, file, name, follow } => import::import(services, project, file, name, follow).await,
        Command::RecentLogs { project } => {
            blocking(move || Ok(Reply::RecentLogs(recent_logs(&project, |name| environment.get(name))))).await
        }
        Command::Adopt { id, assignment } => adoption::adopt(&services, id, assignment.as_new(), environment).await,
        Command::AdoptionOffers { project } => {
            blocking(move || Ok(Reply::AdoptionOffers(adoption::offers(&project, &environment)))).await
        }
        Command::Export { run, format, mask } => export::export(services, run, format, mask, lent).await,
        Command::Search { project, words, limit } => {
            let (hits, has_more) = history::search(&hub, project.as_deref(), &words, limit).await?;
            Ok(Reply::Hits { hits, has_more })
        }
        Command::History { project } => history::history(&hub, project.as_deref()).await.map(Reply::History),
        Command::Patch { run, step } => reading::patch(&services, run, step, lent).await,
        Command::ApproveAlways { request, rules, scope } => {
            let run = hub.journal.run_of_request(request).await?.ok_or_else(|| RequestId::unknown(request))?;
            registry.submit(run, Job::ApproveAlways { request, rules, scope }, Some(environment)).await
        }
        Command::ProjectFile { project } => {
            let ProjectSettings { text, awaits_trust, warnings, .. } = ProjectSettings::load(&hub.folders, &project)?;
            Ok(Reply::ProjectFile { text, awaits_trust, warnings })
        }
        Command::Trust { project, text } => ProjectSettings::trust(&hub.folders, &project, &text).map(|()| Reply::Done),
        Command::Tool { token, call } => {
            let run = token.split_once(':').and_then(|(run, _)| run.parse().ok()).map(RunId).unwrap_or_default();
            registry.submit(run, Job::Tool { token, call }, None).await
        }
        _ => Err(Problem::internal("that command belongs to the connection")),
    }
}
