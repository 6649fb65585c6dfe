//! Checking a new run's assignment, and bringing the run into being.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::hosts::{self, Hosts};
use super::hub::{Hub, no_checkpoint, on_host};
use super::job::{Job, Opening};
use super::ledger::seed_ledger;
use super::registry::Registry;
use super::{names, prompts};
use crate::acp::{Dialect, Profile};
use crate::config::{HostSettings, ProjectSettings, Settings};
use crate::journal::Durability;
use crate::kubernetes::{Owner, manifest};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking, now};
use crate::protocol::{AgentOffer, Reply, expect_reply};
use crate::run::{Assignment, CheckoutState, Event, Fork, Goal, Note, Run, RunId, StepNumber, split_items};
use crate::workspace::{Git, checkout_state, measure, unknown_revision};

const MOST_ATTEMPTS: usize = 20;
const MOST_SHARDS: usize = 1000;

/// Checks an assignment, and fills in all that it leaves out but its name and workspace.
async fn complete(hub: &Hub, mut assignment: Assignment, environment: &Environment) -> Result<Assignment> {
    assignment.check()?;
    let settings = Settings::load(&hub.folders)?;
    let host = assignment.host.as_ref().map(|host| settings.host(host)).transpose()?;
    if let Some(HostSettings::Kubernetes(cluster)) = host {
        // So that a broken template starts nothing.
        manifest(cluster, &hub.folders, environment, &Owner::new("", &assignment.project), "")?;
    }
    // Another machine has agents of its own, whereas a pod gets the definition from here.
    let is_hosts_choice = matches!(host, Some(HostSettings::Command(_)))
        && !(assignment.agent.is_empty() && hosts::begins_here(&settings, &assignment));
    match &settings.default_agent {
        _ if assignment.native => assignment.agent = native_agent(hub, &assignment, &settings, environment)?,
        _ if is_hosts_choice => {}
        _ if !assignment.agent.is_empty() => drop(Profile::find(&assignment.agent, &settings)?),
        Some(agent) => assignment.agent = Profile::find(agent, &settings)?.name,
        None => assignment.agent = first_installed(hub, &assignment, environment).await?,
    }
    let (git, wanted) = (Git::new(environment), assignment.clone());
    let home = environment.get("HOME").and_then(|home| std::fs::canonicalize(home).ok());
    let state;
    (assignment.project, state) = blocking(move || {
        let project = git.find_project(&wanted.project)?;
        let state = match &wanted.from {
            Some(revision) if git.commit(&project, revision).is_none() => return Err(unknown_revision(revision)),
            Some(name) => {
                let branch = git.commit(&project, &format!("refs/heads/{name}")).map(|_| name.clone());
                CheckoutState { branch, ..CheckoutState::default() }
            }
            None => checkout_state(&git, &project)?,
        };
        if wanted.here && wanted.fork.is_none() && !project.join(&wanted.subfolder).is_dir() {
            let cause = format!("the project has no folder `{}`", wanted.subfolder);
            return Err(Problem::usage(cause, "Count it from the top of the project."));
        }
        if home.as_ref() == Some(&project) && !wanted.whole_home {
            let (files, bytes) = measure(&git, &project)?;
            let size = format!("{}, {}", crate::text::count(files, "file"), crate::text::size(bytes));
            let cause = format!("the git repository here is your whole home folder, {} ({size})", project.display());
            let remedy = "Nothing was copied. Do you mean that? Then use `foredeck run --whole-home`; if not, run `git init` in the project's own folder.";
            return Err(Problem::new(cause, remedy));
        }
        Ok((project, state))
    })
    .await?;

    let defaults = ProjectSettings::load(&hub.folders, &assignment.project)?;
    if assignment.fork.is_none() {
        // A host's copy of the checkout has its files, and not what git is in the middle of.
        (assignment.branch, assignment.operation) = (state.branch, state.operation.or(assignment.operation));
        count_patterns_from_top(&mut assignment);
        assignment.goal = assignment.goal.or(defaults.goal).validated()?;
    }
    assignment.goal = assignment.goal.within(&assignment.project);
    assignment.sandbox |= settings.sandbox.enabled;
    check_parents(hub, &mut assignment).await?;
    Ok(assignment)
}

/// A parent must exist already, so no cycle can form.
async fn check_parents(hub: &Hub, assignment: &mut Assignment) -> Result<()> {
    let mut seen = HashSet::new();
    assignment.after.retain(|name| seen.insert(name.clone()));
    for name in assignment.after.iter().filter(|_| assignment.fork.is_none()) {
        let parent = match names::find(&hub.journal, &assignment.project, name).await {
            Err(_) if *name == assignment.name => {
                return Err(Problem::new(format!("{name} cannot start after itself"), "Name another run."));
            }
            parent => parent?,
        };
        if parent.origin.is_some() || parent.assignment.is_reviewer || parent.is_thrown_away() {
            return Err(Problem::new(format!("{name} has no files to build on"), "Name another run."));
        }
    }
    Ok(())
}

/// The agent that was asked for, or else the first whose own interface can be started.
fn native_agent(hub: &Hub, assignment: &Assignment, settings: &Settings, environment: &Environment) -> Result<String> {
    if assignment.host.is_some() {
        return Err(on_host("this run"));
    }
    let usable = |name: &str| {
        Profile::find(name, settings)?.locate_native(environment, &assignment.project, &hub.folders.adapters())?;
        Ok(name.to_owned())
    };
    if !assignment.agent.is_empty() {
        return usable(&assignment.agent);
    }
    let mut names = settings.default_agent.as_deref().into_iter().chain(Dialect::ALL.map(Dialect::name));
    names.find_map(|name| usable(name).ok()).ok_or_else(|| {
        let remedy = "Install one of them, or have Foredeck do it with `foredeck doctor --fix claude`.";
        Problem::new("neither Claude Code nor Codex is installed", remedy)
    })
}

/// With `--here`, `tests/**` means the subfolder's tests if it has such a folder.
fn count_patterns_from_top(assignment: &mut Assignment) {
    let (folder, project) = (assignment.working_folder().to_owned(), &assignment.project);
    for pattern in assignment.goal.protect.iter_mut().chain(&mut assignment.goal.unprotect) {
        let own = pattern.trim_start_matches("./");
        let first = own.split_once('/').map(|(first, _)| first).filter(|first| !first.is_empty() && !folder.is_empty());
        if first.is_some_and(|first| project.join(&folder).join(first).exists()) {
            *pattern = format!("{folder}/{own}");
        }
    }
}

pub async fn rehearse(
    hub: &Hub,
    assignment: Assignment,
    attempts: Option<usize>,
    shards: Option<usize>,
    environment: &Environment,
) -> Result<()> {
    attempts.map(check_attempts).transpose()?;
    let assignment = complete(hub, assignment, environment).await?;
    shards.map(|shards| check_shards(&assignment, shards)).transpose()?;
    if assignment.host.is_none() {
        Profile::find(&assignment.agent, &Settings::load(&hub.folders)?)?.locate(
            environment,
            &assignment.project,
            &hub.executable,
            &hub.folders.adapters(),
        )?;
    }
    names::choose(&assignment.name, assignment.subject(), &[]).map(drop)
}

#[derive(Clone)]
pub struct Starter {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    hosts: Arc<Hosts>,
}

impl Starter {
    pub fn new(hub: Arc<Hub>, registry: Arc<Registry>, hosts: Arc<Hosts>) -> Self {
        Self { hub, registry, hosts }
    }

    /// Replies once the checkout has been copied or saved, so that later edits to it are not in the run.
    pub async fn start(&self, assignment: Assignment, opening: Opening, environment: Environment) -> Result<Reply> {
        self.create(complete(&self.hub, assignment, &environment).await?, opening, environment).await
    }

    async fn create(&self, mut assignment: Assignment, opening: Opening, environment: Environment) -> Result<Reply> {
        if let Some(host) = assignment.host.clone()
            && !hosts::begins_here(&Settings::load(&self.hub.folders)?, &assignment)
        {
            return hosts::start(&self.hosts, &host, assignment, &environment).await;
        }
        let mut naming = self.hub.naming.lock().await;
        if let Some(run) = naming.started(&self.hub.journal, &assignment).await? {
            return Ok(Reply::AlreadyStarted(Box::new(run)));
        }
        let taken = self.hub.journal.names(&assignment.project).await?;
        assignment.name = match &assignment.fork {
            Some(fork) if assignment.name.is_empty() => names::numbered(&format!("{}-fork", fork.name), &taken),
            _ => names::choose(&assignment.name, assignment.subject(), &taken)?,
        };
        let mut run = Run::new(self.hub.unused_run_id());
        if assignment.fork.is_none() && assignment.host.is_none() && !assignment.is_group {
            self.hub.spares.give(&assignment.project, run.id);
        }
        assignment.workspace = self.hub.new_workspace(run.id, &assignment.project);
        let created = (now(), Event::Created(Box::new(assignment)));
        run.apply(created.0, &created.1);
        self.hub.journal.append(&run, &[created], Durability::Synced).await?;
        naming.note(&run);
        let begun = self.registry.submit(run.id, Job::Begin(Box::new(opening)), Some(environment));
        drop(naming);
        begun.await
    }

    /// Starts NAME-1, NAME-2 and so on.
    pub async fn attempt(&self, assignment: Assignment, attempts: usize, environment: Environment) -> Result<Reply> {
        check_attempts(attempts)?;
        let stems = names::stems(&self.hub.journal.names(&assignment.project).await?);
        let begun = self.hub.naming.lock().await.started(&self.hub.journal, &assignment).await?;
        let stem = match begun.and_then(|run| run.assignment.attempts) {
            Some(stem) => stem,
            None => names::choose(&assignment.name, assignment.subject(), &stems)?,
        };
        let mut runs = Vec::new();
        for number in 1..=attempts {
            let assignment = Assignment {
                name: format!("{stem}-{number}"),
                attempts: Some(stem.clone()),
                fork: None,
                ticket: assignment.ticket.as_ref().map(|ticket| ticket.of_attempt(number)),
                ..assignment.clone()
            };
            runs.push(expect_reply!(self.start(assignment, Opening::default(), environment.clone()).await?, Reply::Run(run) | Reply::AlreadyStarted(run) => *run)?);
        }
        Ok(Reply::Runs { runs, sequence: *self.hub.journal.newest().borrow() })
    }

    /// Starts NAME-1, NAME-2 and so on, and then their group NAME.
    pub async fn shard(&self, assignment: Assignment, shards: usize, environment: Environment) -> Result<Reply> {
        let whole = complete(&self.hub, Assignment { is_group: true, ..assignment }, &environment).await?;
        check_shards(&whole, shards)?;
        if let Some(group) = self.hub.naming.lock().await.started(&self.hub.journal, &whole).await? {
            return Ok(Reply::AlreadyStarted(Box::new(group)));
        }
        let taken = self.hub.journal.names(&whole.project).await?;
        let name = names::choose(&whole.name, whole.subject(), &[names::stems(&taken), taken].concat())?;
        let after: Vec<_> = (1..=shards).map(|number| format!("{name}-{number}")).collect();
        after.iter().try_for_each(|name| names::choose(name, "", &[]).map(drop))?;
        let shard = |(own, items): (&String, _)| Assignment {
            name: own.clone(),
            goal: Goal { items, ..whole.goal.clone() },
            group: Some(name.clone()),
            is_group: false,
            ticket: None,
            ..whole.clone()
        };
        let mut assignments: Vec<_> = after.iter().zip(split_items(&whole.goal.items, shards)).map(shard).collect();
        assignments.push(Assignment { name, after, plan_first: false, ..whole });
        let mut runs = Vec::new();
        for assignment in assignments {
            let started = self.create(assignment, Opening::default(), environment.clone()).await?;
            runs.push(expect_reply!(started, Reply::Run(run) | Reply::AlreadyStarted(run) => *run)?);
        }
        Ok(Reply::Runs { runs, sequence: *self.hub.journal.newest().borrow() })
    }

    /// The assignment of a fork, and the events that tell its agent what came before.
    pub async fn plan_fork(
        &self,
        run: RunId,
        at: Option<StepNumber>,
        environment: &Environment,
    ) -> Result<(Assignment, Vec<Event>)> {
        let run = expect_reply!(self.registry.submit(run, Job::Save, Some(environment.clone())).await?, Reply::Run(run) => *run)?;
        let step = at.unwrap_or(run.last_step);
        run.assignment.require_files_of(step)?;
        let checkpoint = match at {
            Some(step) => self.hub.step(&run, step).await?.checkpoint,
            None => run.head.map(|head| head.checkpoint),
        };
        let checkpoint = checkpoint.ok_or_else(|| no_checkpoint(step))?;
        let note = prompts::history(&run, step, &self.hub.journal.feed(run.id, step.saturating_sub(400)..=step).await?);
        let note = note.map(|text| Event::Queued(Note { text, step: None, can_wait: false }));
        let events = seed_ledger(&self.hub.journal, &run, step).await?.into_iter().chain(note).collect();
        let fork = Fork { run: run.id, name: run.name().to_owned(), step, checkpoint };
        let chosen = |value: Option<String>, is_chosen: bool| value.filter(|_| is_chosen);
        let model = chosen(run.conversation.model, run.conversation.model_chosen).or(run.assignment.model.clone());
        let effort = chosen(run.conversation.effort, run.conversation.effort_chosen).or(run.assignment.effort.clone());
        Ok((
            Assignment {
                model,
                effort,
                fork: Some(fork),
                from: None,
                ticket: None,
                plan_first: run.is_planning,
                ..run.assignment.as_new()
            },
            events,
        ))
    }
}

fn check_shards(assignment: &Assignment, shards: usize) -> Result<()> {
    let most = assignment.goal.items.len().min(MOST_SHARDS);
    match shards {
        _ if most == 0 => Err(Problem::usage("there is no backlog to split", "Add --items FILE and --verify CMD.")),
        _ if assignment.from.is_some() => {
            Err(Problem::usage("shards cannot start from a commit", "Check it out instead."))
        }
        1.. if shards <= most => Ok(()),
        _ => Err(Problem::usage(
            format!("the backlog cannot be split into {shards} shards"),
            format!("Ask for 1 to {most}."),
        )),
    }
}

fn check_attempts(attempts: usize) -> Result<()> {
    if !(1..=MOST_ATTEMPTS).contains(&attempts) {
        return Err(Problem::usage(
            format!("{attempts} attempts cannot be started"),
            format!("Ask for 1 to {MOST_ATTEMPTS}."),
        ));
    }
    Ok(())
}

/// The default comes first: the one in the settings, else the first that is installed.
pub async fn agents(hub: &Hub, project: &Path, environment: &Environment) -> Result<Vec<AgentOffer>> {
    let settings = Settings::load(&hub.folders)?;
    let (runs, _) = hub.journal.runs(None).await?;
    let offer = |name: &str| {
        let profile = Profile::find(name, &settings);
        let package = profile.as_ref().ok().and_then(Profile::package).map(str::to_owned);
        let is_untested = profile.as_ref().is_ok_and(|profile| profile.is_untested);
        let missing = profile
            .and_then(|profile| profile.locate(environment, project, &hub.executable, &hub.folders.adapters()))
            .err();
        let known = runs.iter().rev().find(|run| run.assignment.agent == name && !run.conversation.models.is_empty());
        AgentOffer {
            name: name.to_owned(),
            missing: missing.map(|problem| problem.remedy),
            package,
            is_untested,
            models: known.map(|run| run.conversation.models.clone()).unwrap_or_default(),
        }
    };
    let untested = Profile::untested_names(&settings);
    let mut offers: Vec<_> =
        Profile::names(&settings).into_iter().chain(untested.iter().map(String::as_str)).map(offer).collect();
    offers.sort_by_key(|offer| (Some(&offer.name) != settings.default_agent.as_ref(), offer.missing.is_some()));
    Ok(offers)
}

async fn first_installed(hub: &Hub, assignment: &Assignment, environment: &Environment) -> Result<String> {
    // Another program may bear an untested agent's name, so one is never chosen unasked.
    let mut offers = agents(hub, &assignment.project, environment).await?;
    offers.retain(|offer| !offer.is_untested);
    let installs = offers.iter().filter_map(|offer| Some(format!("\n  {}: {}", offer.name, offer.missing.as_ref()?)));
    let remedy = format!(
        "Install one of these, or add your own to config.toml:{}\n`foredeck demo` shows Foredeck without one.",
        installs.collect::<String>()
    );
    let installed = offers.into_iter().find(|offer| offer.missing.is_none());
    installed.map(|offer| offer.name).ok_or_else(|| Problem::new("no agent is installed", remedy))
}
