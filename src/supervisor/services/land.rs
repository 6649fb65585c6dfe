//! The accept queue, and how far each run is behind the checkout.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::shared::Services;
use crate::config::Settings;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Order, Reply, expect_reply};
use crate::run::{
    Collision, CollisionScope, CommitWishes, Delay, Destination, Ending, Lag, LandResult, LandStatus, LeftOut, Review,
    Run, RunId, State, WhyLeftOut, landing_order, rivals,
};
use crate::supervisor::delivery::require_parents_accepted;
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::reviews;
use crate::text::{name_some, one_line};
use crate::workspace::{Git, Store, checkout_state, find_collisions, find_lags};

/// A checkout that keeps changing would keep the queue at one run for ever.
const MOST_SYNCS: usize = 4;
const MOST_DOUBTS: usize = 3;
/// A dry run must stay quick, however long the queue is.
const MOST_REVIEWED: usize = 10;
const WOULD_TRY: &str = "Would be tried: it lands if it merges and passes its checks";

pub async fn lags(hub: Arc<Hub>, project: &Path, environment: &Environment) -> Result<Vec<Lag>> {
    let runs = hub.journal.runs(Some(project)).await?.0;
    let is_wanted = |run: &Run| {
        !matches!(run.phase, State::Accepted | State::Discarded)
            && run.head.is_some()
            && !run.assignment.is_reviewer
            && (run.assignment.host.is_some() || run.assignment.workspace.is_dir())
    };
    let (shared, git) = (hub.project(project), Git::new(environment));
    let _storing = shared.hold_store().await;
    let (_alone, store) = (shared.begin_comparison().await, shared.store());
    let limits = Settings::load(&hub.folders).unwrap_or_default().checkpoints;
    blocking(move || find_lags(&store, &git, limits, &hub.folders.state, &runs, is_wanted)).await
}

/// `all` are the project's runs.
pub fn collisions(store: &Store, project: &Path, all: &[Run], scope: CollisionScope) -> Vec<Collision> {
    let is_open = |run: &&Run| !matches!(run.phase, State::Accepted | State::Discarded) && run.has_work();
    let runs: Vec<_> =
        all.iter().filter(is_open).filter(|run| run.origin.is_none() && !run.is_away()).cloned().collect();
    let builds_on: HashSet<_> =
        runs.iter().flat_map(|run| run.ancestors(all).into_iter().map(|it| (run.id, it.id))).collect();
    find_collisions(store, project, &runs, scope, |one, other| {
        builds_on.contains(&(one, other)) || builds_on.contains(&(other, one))
    })
}

/// Syncs, verifies and accepts one run, wherever it is. Gives what to tell the user.
async fn land_one(
    Services { hub, registry, .. }: &Services,
    id: RunId,
    commit: &Option<CommitWishes>,
    environment: &Environment,
) -> Result<String> {
    let (submit, mut before) = (|job| registry.submit(id, job, Some(environment.clone())), hub.run(id).await?);
    if before.state() == State::Accepted {
        let now = expect_reply!(submit(Job::Look).await?, Reply::Run(run) => *run)?;
        if now.has_work() {
            let remedy = format!("If it went onto a branch, merge that. Or run `foredeck accept {}`.", now.name());
            return Err(Problem::new("It was accepted, but your checkout does not have all of it", remedy));
        }
        let Some(wishes) = commit.clone().filter(|_| !before.receipts().is_empty()) else {
            return Ok("It had been accepted already".to_owned());
        };
        let order = Order::Accept {
            picks: Vec::new(),
            destination: Destination::Commit(wishes),
            force: false,
            despite_goal: false,
        };
        let outcome = expect_reply!(submit(Job::Order(order)).await?, Reply::Outcome(outcome) => outcome)?;
        return Ok([vec![outcome.summary.clone()], outcome.notes()].concat().join("\n"));
    }
    if !before.assignment.after.is_empty() {
        require_parents_accepted(&before, &hub.journal.runs(Some(&before.assignment.project)).await?.0)?;
    }
    if before.assignment.is_group {
        // A conflict between its shards may have held it until now.
        submit(Job::Wake).await?;
        before = until_verified(hub, &before).await?;
    }
    // A sync puts these back into the workspace, so the accept would not name them any more.
    let restored = before.left_out.iter().filter(|it| it.why == WhyLeftOut::Uncommitted);
    let (left_out, restored): (Vec<_>, Vec<_>) = restored.map(|it| (it.line(), say_restored(it))).unzip();
    let again =
        format!("Then run `foredeck land {}{}` again.", before.name(), commit.as_ref().map_or("", |_| " --commit"));
    for _ in 0..MOST_SYNCS {
        if let Reply::Outcome(synced) = submit(Job::PrepareLanding).await?
            && !synced.conflicts.is_empty()
        {
            let parents =
                if before.assignment.after.is_empty() { "" } else { ", or with its parents as they are now," };
            let cause = format!("It conflicts with your checkout{parents} in {}.", name_some(&synced.conflicts, 5));
            return Err(Problem::new(cause, format!("The agent is resolving that. {again}")));
        }
        let run = until_verified(hub, &before).await?;
        match run.state() {
            State::Ready if !has_gone_on(&before, &run) => {}
            State::Waiting => {
                return Err(Problem::new(run.now(), format!("Resume it to have the agent mend that. {again}")));
            }
            State::Ready => {
                return Err(Problem::new(
                    "its agent has worked on it meanwhile",
                    format!("Look at what it did. {again}"),
                ));
            }
            state if run.problem.is_some() => return Err(Problem::new(format!("it is {state}: {}", run.now()), again)),
            state => {
                return Err(Problem::new(format!("it is {state} now"), format!("Wait until it is ready. {again}")));
            }
        }
        // Once the run is accepted, it has no changes left to review.
        let doubt = doubt_verdict(hub, &run).await;
        if let Reply::Outcome(outcome) = submit(Job::FinishLanding(commit.clone())).await? {
            let mut notes = outcome.notes();
            notes.retain(|note| !left_out.contains(note));
            return Ok([vec![outcome.summary], restored, notes, doubt].concat().join("\n"));
        }
    }
    Err(Problem::new("your checkout kept changing while the run was verified", format!("Let it rest. {again}")))
}

fn say_restored(LeftOut { path, .. }: &LeftOut) -> String {
    format!(
        "Not taken back: the agent's git command had removed your own or accepted work on {path}. You still have it."
    )
}

/// Findings block nothing, but a bare tick must not vouch for checks that the agent may have got round.
async fn doubt_verdict(hub: &Arc<Hub>, run: &Run) -> Vec<String> {
    if run.assignment.goal.is_empty() {
        return Vec::new();
    }
    name_doubts(&reviews::of_run(hub, run, None).await.unwrap_or_default())
}

fn name_doubts(review: &Review) -> Vec<String> {
    review.doubts().take(MOST_DOUBTS).map(|finding| format!("Its verdict is in doubt: {finding}")).collect()
}

/// What is known to stand in the way of a run that is to land after the `earlier` ones, and what landing would warn of.
/// Only the sync and the checks can tell the rest, so it promises nothing.
async fn foresee(hub: &Arc<Hub>, run: &Run, earlier: &[&Run], all: &[Run]) -> Vec<String> {
    let is_unready = !run.assignment.is_group && !matches!(run.state(), State::Ready | State::Accepted);
    if let Some(cause) = obstacle(run).or(is_unready.then(|| format!("it is {}, not ready", run.state()))) {
        return vec![format!("Would be held, because {cause}")];
    } else if run.state() == State::Accepted {
        return vec!["It was accepted already".to_owned()];
    } else if earlier.len() >= MOST_REVIEWED {
        return vec![WOULD_TRY.to_owned()];
    }
    let ancestors = run.ancestors(all);
    let others = earlier.iter().copied().filter(|other| ancestors.iter().all(|it| it.id != other.id));
    let runs: Vec<_> = others.chain(ancestors.iter().copied()).chain([run]).cloned().collect();
    let (id, project) = (run.id, run.assignment.project.clone());
    let store = hub.store(&project);
    let found = blocking(move || Ok(collisions(&store, &project, &runs, CollisionScope::Of(id)))).await;
    let clash = found.unwrap_or_default().into_iter().find(|it| it.run == id && it.same_lines);
    let outcome = clash.map_or(WOULD_TRY.to_owned(), |it| format!("May be held for a conflict: {}", it.label()));

    let review = reviews::of_run(hub, run, None).await.unwrap_or_default();
    let overruling = review.findings.iter().filter(|finding| finding.kind.overrules_user());
    let doubts = if run.assignment.goal.is_empty() { Vec::new() } else { name_doubts(&review) };
    [outcome].into_iter().chain(overruling.take(MOST_DOUBTS).map(ToString::to_string)).chain(doubts).collect()
}

/// Has a group verify its total on the merged files of its shards as they are now, before any of them lands.
async fn verify_total(Services { hub, registry, .. }: &Services, id: RunId, environment: &Environment) -> Result<()> {
    let (submit, before) = (|job| registry.submit(id, job, Some(environment.clone())), hub.run(id).await?);
    let (runs, _) = hub.journal.runs(Some(&before.assignment.project)).await?;
    if let Some(delay) = Delay::of(before.ancestors(&runs)) {
        let cause = format!("the shards of {} are not all ready. {}", before.name(), delay.cause());
        return Err(Problem::new(cause, "Wait for them, or name the shards that you want to land now."));
    }
    // Shards that do not merge land one by one, and the total is verified on the checkout afterwards.
    match submit(if before.state() == State::Ready { Job::PrepareLanding } else { Job::Wake }).await {
        Err(problem) if problem.is(ProblemKind::ParentsConflict) => return Ok(()),
        prepared => prepared?,
    };
    let group = until_verified(hub, &before).await?;
    if group.has_conflicting_parents() || matches!(group.state(), State::Ready | State::Accepted) {
        return Ok(());
    }
    let (name, verdict) = (group.name(), group.progress().verdict().unwrap_or_default());
    let cause = format!("the merged files of {name} have {verdict}, and it is {}: {}", group.state(), group.now());
    Err(Problem::new(cause, format!("Land it when it is ready. `foredeck goal {name}` says what fails.")))
}

/// The queue lands only the work that was there when it was asked.
fn has_gone_on(before: &Run, now: &Run) -> bool {
    now.calls != before.calls || now.last_words != before.last_words
}

async fn until_verified(hub: &Hub, before: &Run) -> Result<Run> {
    let mut news = hub.journal.newest();
    loop {
        let run = hub.run(before.id).await?;
        let has_message = run.outbox.iter().any(|note| !note.can_wait);
        if !run.state().is_active()
            || run.outage().is_some()
            || run.is_held()
            || has_message
            || has_gone_on(before, &run)
        {
            return Ok(run);
        }
        news.changed().await.map_err(Problem::internal)?;
    }
}

pub async fn land(
    services: &Services,
    project: &Path,
    chosen: Vec<RunId>,
    dry_run: bool,
    commit: Option<CommitWishes>,
    environment: &Environment,
) -> Result<Vec<LandResult>> {
    let (hub, shared) = (&services.hub, services.hub.project(project));
    let _alone = if dry_run { None } else { Some(shared.begin_landing().await) };
    for &id in &chosen {
        hub.run(id).await?;
    }
    let (runs, mut left_out) = (hub.journal.runs(Some(project)).await?.0, Vec::new());
    let is_group_due = |group: &&Run| match chosen.is_empty() {
        true => group.phase.is_active() || group.phase == State::Ready,
        false => chosen.contains(&group.id) && group.phase != State::Accepted,
    };
    let mut unverified = HashMap::new();
    for group in runs.iter().filter(|run| run.assignment.is_group && !dry_run).filter(is_group_due) {
        if let Err(problem) = verify_total(services, group.id, environment).await {
            unverified.insert(group.name(), problem);
        }
    }
    let mut ids = chosen.clone();
    if chosen.is_empty() {
        (ids, left_out) = suggest(hub, project).await?;
    }
    let (runs_now, _) = hub.journal.runs(Some(project)).await?;
    let mut queue = in_order(&ids, &runs_now, chosen.is_empty());
    for group in runs.iter().filter(|run| unverified.contains_key(run.name())) {
        queue.retain(|run| run.id != group.id && !run.is_shard_of(group));
        let status = if chosen.is_empty() && group.awaits_parents() { LandStatus::Untried } else { LandStatus::Held };
        left_out.push(LandResult {
            name: group.name().to_owned(),
            status,
            summary: unverified[group.name()].to_string(),
            left_out: None,
            is_blocked: false,
        });
    }
    if chosen.is_empty() {
        left_out.extend(take_out_blocked(&mut queue, &runs_now));
    }
    let (git, top) = (Git::new(environment), project.to_owned());
    let checkout = if dry_run { blocking(move || checkout_state(&git, &top)).await.ok() } else { None };
    let mut results: Vec<LandResult> = Vec::new();
    for (place, run) in queue.iter().enumerate() {
        let (id, name) = (run.id, run.name().to_owned());
        let (status, summary) = match results.iter().find(|result| result.status == LandStatus::Held) {
            _ if dry_run => {
                let mut lines = foresee(hub, run, &queue[..place], &runs_now).await;
                lines.extend(checkout.as_ref().and_then(|state| state.other_branch(&run.assignment)));
                (LandStatus::Untried, lines.join("\n"))
            }
            Some(held) => (LandStatus::Untried, format!("Not tried, because {} was held", held.name)),
            None => match land_one(services, id, &commit, environment).await {
                Ok(summary) => (LandStatus::Landed, summary),
                Err(problem) => (LandStatus::Held, problem.to_string()),
            },
        };
        results.push(LandResult { name, status, summary, left_out: None, is_blocked: false });
    }
    Ok([results, left_out].concat())
}

/// Why a ready run cannot land as it is.
fn obstacle(run: &Run) -> Option<String> {
    match run.conversation.is_attached {
        true => Some("it is attached to its agent's own interface".to_owned()),
        false => run.open_conflict().map(|conflict| conflict.replacen('A', "a", 1)),
    }
}

/// A run with an obstacle, or a child whose parent is not in the queue, would only hold up the rest. Parents come first.
fn take_out_blocked(queue: &mut Vec<&Run>, runs: &[Run]) -> Vec<LandResult> {
    let (mut staying, mut blocked) = (HashSet::new(), Vec::new());
    for run in queue.iter() {
        let cause = match run.unaccepted_ancestors(runs).iter().all(|parent| staying.contains(&parent.id)) {
            true => obstacle(run),
            false => require_parents_accepted(run, runs).err().map(|problem| problem.cause),
        };
        let Some(cause) = cause else {
            staying.insert(run.id);
            continue;
        };
        let (name, summary) = (run.name().to_owned(), format!("Left out, because {cause}"));
        blocked.push(LandResult { name, status: LandStatus::Untried, summary, left_out: None, is_blocked: true });
    }
    queue.retain(|run| staying.contains(&run.id));
    blocked
}

/// Parents come before their children, and otherwise the order stays. A group stands for its shards too, and where
/// the queue was `suggested`, a shard for its group.
fn in_order<'a>(ids: &[RunId], runs: &'a [Run], suggested: bool) -> Vec<&'a Run> {
    let mut queue = Vec::new();
    for run in ids.iter().filter_map(|&id| runs.iter().find(|run| run.id == id)) {
        let is_held_group = |it: &&Run| suggested && run.is_shard_of(it) && it.is_held();
        let shards = if run.assignment.is_group { run.shards(runs) } else { Vec::new() };
        let shards = shards.into_iter().filter(|shard| !matches!(shard.phase, State::Accepted | State::Discarded));
        queue.extend(
            shards.chain([run]).chain(run.assignment.group.as_ref().and_then(|_| runs.iter().find(is_held_group))),
        );
    }
    let queued: HashSet<_> = queue.iter().map(|run| run.id).collect();
    let with_parents = |run: &'a Run| {
        let mut parents = run.ancestors(runs);
        parents.retain(|parent| queued.contains(&parent.id));
        parents.sort_by_cached_key(|parent| parent.ancestors(runs).len());
        parents.into_iter().chain([run])
    };
    let (mut queue, mut seen): (Vec<_>, _) = (queue.into_iter().flat_map(with_parents).collect(), HashSet::new());
    queue.retain(|run| seen.insert(run.id));
    queue
}

/// The runs to land, in their order, and those that are left out until the user names them.
async fn suggest(hub: &Arc<Hub>, project: &Path) -> Result<(Vec<RunId>, Vec<LandResult>)> {
    let mut runs = hub.journal.runs(Some(project)).await?.0;
    let leave_out = |run: &Run, why: Ending| {
        let reason = if why == Ending::GaveUp { "it gave up" } else { "it ended on a question" };
        let words = run.given_up.clone().or(run.closing.line()).unwrap_or_default();
        let summary = format!("Left out, because {reason}: {}", one_line(&words, 200));
        LandResult {
            name: run.name().to_owned(),
            status: LandStatus::Untried,
            summary,
            left_out: Some(why),
            is_blocked: false,
        }
    };
    let is_open = |run: &&Run| !matches!(run.phase, State::Accepted | State::Discarded) && !run.assignment.is_reviewer;
    let quitters: Vec<_> = runs
        .iter()
        .filter(is_open)
        .filter(|run| run.has_given_up())
        .map(|run| leave_out(run, Ending::GaveUp))
        .collect();
    runs.retain(|run| matches!(run.phase, State::Ready | State::Accepted));
    let mut reviews = Vec::new();
    for run in runs.iter().filter(|run| run.has_work() && rivals(run, &runs).len() > 1) {
        reviews.extend(reviews::of_run(hub, run, None).await.ok().map(|review| (run.id, review)));
    }
    let (store, project) = (hub.store(project), project.to_owned());
    blocking(move || {
        let (collisions, reviews) = (
            collisions(&store, &project, &runs, CollisionScope::Sample),
            reviews.iter().map(|(id, it)| (*id, it)).collect(),
        );
        let (asking, landing): (Vec<_>, Vec<_>) =
            landing_order(&runs, &collisions, &reviews).into_iter().partition(|run| run.ending.is_some());
        let left_out = asking.into_iter().map(|run| leave_out(run, Ending::Question)).chain(quitters).collect();
        Ok((landing.into_iter().map(|run| run.id).collect(), left_out))
    })
    .await
}
