//! The watcher: a run for each mention of the trigger word by an allowed user.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::access::Access;
use super::{feedback, issue, replies, wording};
use crate::forge::Post;
use crate::problem::{FileContext, Problem, Result};
use crate::protocol::Reply;
use crate::run::{Assignment, Mention, Repository, Run, Thread, Ticket, TicketKind, WatchOrder, WatchStatus};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Opening;
use crate::supervisor::start;

/// The lists that are read, and the kind of key that their posts get.
const LISTS: [(&str, &str); 3] = [("issues", "issue"), ("issues/comments", "comment"), ("pulls/comments", "line")];
/// A mention that cannot be started is tried in this many polls, and then answered with that.
const MOST_TRIES: usize = 5;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Watcher {
    pub order: WatchOrder,
    repository: Repository,
    /// By GitHub's clock. Nothing that was written earlier starts a run.
    began: String,
    /// For each list, the time up to which it has been dealt with.
    read_until: BTreeMap<String, String>,
    /// How often each mention has failed to start.
    failures: BTreeMap<String, usize>,
    trouble: Option<Problem>,
}

fn file(hub: &Hub) -> PathBuf {
    hub.folders.state.join("watchers.json")
}

pub(super) fn all(hub: &Hub) -> Result<BTreeMap<PathBuf, Watcher>> {
    let path = file(hub);
    match std::fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(BTreeMap::new()),
        bytes => serde_json::from_slice(&bytes.at("read", &path)?).map_err(|error| {
            Problem::new(
                format!("{} cannot be read: {error}", path.display()),
                "Delete it, and run `foredeck watch` again.",
            )
        }),
    }
}

fn change(hub: &Hub, edit: impl FnOnce(&mut BTreeMap<PathBuf, Watcher>)) -> Result<()> {
    static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = WRITING.lock();
    let (path, mut watchers) = (file(hub), all(hub)?);
    edit(&mut watchers);
    let bytes = serde_json::to_vec(&watchers).map_err(Problem::internal)?;
    crate::file::replace_durably(&path, &bytes)
}

/// A watcher that is on already takes the new order, and misses nothing in between.
pub(super) async fn begin(access: &Access, order: WatchOrder) -> Result<()> {
    if order.trigger.split_whitespace().count() != 1 || !wording::mentions(&order.trigger, &order.trigger) {
        return Err(Problem::usage(
            format!("`{}` cannot be a trigger", order.trigger),
            "Give one word, such as /foredeck.",
        ));
    }
    access.require_token()?;
    let sample = Assignment { task: order.trigger.clone(), ..order.assignment.clone() };
    start::rehearse(&access.hub, sample, None, None, &access.environment).await?;
    if access.allowed().await?.0.is_empty() {
        let remedy = "List them as `allowed_users` in [github] in config.toml.";
        return Err(Problem::new("this token has no user of its own, and no other users are allowed", remedy));
    }
    let (repository, _) = access.home(None).await?;
    let (_, began) = access.api.repository(&repository).await?;
    change(&access.hub, |watchers| {
        let watcher = match watchers.remove(&access.project) {
            Some(known) if known.repository == repository && known.order.trigger == order.trigger => {
                Watcher { order, ..known }
            }
            _ => Watcher {
                order,
                repository,
                began,
                read_until: BTreeMap::new(),
                failures: BTreeMap::new(),
                trouble: None,
            },
        };
        watchers.insert(access.project.clone(), watcher);
    })
}

pub(super) fn end(hub: &Hub, project: &Path) -> Result<()> {
    change(hub, |watchers| drop(watchers.remove(project)))
}

pub(super) async fn status(access: &Access) -> Result<Reply> {
    let Some(Watcher { order, repository, trouble, .. }) = all(&access.hub)?.remove(&access.project) else {
        return Ok(Reply::Watcher(None));
    };
    let awaits_token = access.github.awaits_token(&access.project);
    let (users, trouble) = match access.allowed().await {
        Ok(allowed) => (allowed.0, trouble.or(access.require_token().err().filter(|_| awaits_token))),
        Err(problem) => (access.settings.allowed_users.clone(), Some(problem)),
    };
    Ok(Reply::Watcher(Some(Box::new(WatchStatus { order, repository, users, trouble }))))
}

/// Starts the runs that new mentions ask for, and notes how far it has read.
pub(super) async fn look(access: &Access, before: &Watcher, runs: &[Run]) -> Result<()> {
    let mut watcher = before.clone();
    let outcome = read_lists(access, &mut watcher, runs).await;
    // Why a mention was given up stays in view until another one starts.
    watcher.trouble = outcome.clone().err().or(watcher.trouble.filter(|_| !watcher.failures.is_empty()));
    if watcher != *before {
        change(&access.hub, |watchers| {
            if let Some(stored) = watchers.get_mut(&access.project).filter(|stored| stored.began == watcher.began) {
                *stored = Watcher { order: stored.order.clone(), ..watcher };
            }
        })?;
    }
    outcome
}

async fn read_lists(access: &Access, watcher: &mut Watcher, runs: &[Run]) -> Result<()> {
    let allowed = access.allowed().await?;
    for (list, kind) in LISTS {
        let since = watcher.read_until.get(list).unwrap_or(&watcher.began);
        let mut posts = access.api.changed_since(&watcher.repository, list, &earlier(since)).await?;
        posts.sort_by(|one, other| one.updated_at.cmp(&other.updated_at));
        for post in posts {
            let is_call = post.created_at >= watcher.began
                && allowed.wrote(&post)
                && !wording::is_ours(&post)
                && wording::mentions(post.text(), &watcher.order.trigger);
            if let Some(number) = post.thread_number().filter(|_| is_call) {
                let thread = Thread { repository: watcher.repository.clone(), number };
                let mention = Mention { key: feedback::key(kind, &post), thread };
                if !runs.iter().any(|run| has_taken(run, &mention)) {
                    heed(access, watcher, mention, &post).await?;
                }
            }
            watcher.read_until.insert(list.to_owned(), post.updated_at);
        }
    }
    Ok(())
}

/// A post can appear in a list a little after a newer one has, so each poll reads back some way.
fn earlier(time: &str) -> String {
    let back = |time: jiff::Timestamp| time.checked_sub(jiff::SignedDuration::from_secs(120)).ok();
    time.parse().ok().and_then(back).map_or_else(|| time.to_owned(), |time| time.to_string())
}

/// A mention on a run's own pull request goes to that run, as feedback.
fn has_taken(run: &Run, Mention { key, thread }: &Mention) -> bool {
    run.assignment.ticket.as_ref().is_some_and(|ticket| ticket.key == *key)
        || run.github.heard.contains(key)
        || run.followed_pull_request().is_some_and(|pull_request| pull_request.thread == *thread)
}

async fn heed(access: &Access, watcher: &mut Watcher, mention: Mention, post: &Post) -> Result<()> {
    let failures = watcher.failures.get(&mention.key).copied().unwrap_or(0);
    if failures >= MOST_TRIES {
        return Ok(());
    }
    let started = async {
        let ticket = Ticket { kind: TicketKind::Mention, key: mention.key.clone(), place: post.html_url.clone() };
        let mut assignment = Assignment { ticket: Some(ticket), fork: None, ..watcher.order.assignment.clone() };
        issue::gather(access, mention.thread.clone(), Some(post)).await?.assign_to(&mut assignment);
        access.github.starter().start(assignment, Opening::default(), access.environment.clone()).await
    };
    let Err(problem) = started.await else {
        watcher.failures.remove(&mention.key);
        watcher.trouble = None;
        return Ok(());
    };
    watcher.failures.insert(mention.key.clone(), failures + 1);
    if failures + 1 == MOST_TRIES {
        let text = "No run could be started for this. Whoever runs Foredeck sees why with `foredeck watch --status`.";
        replies::post_once(access, &mention, text).await?;
    }
    Err(problem.during(&format!("starting a run for {}", post.html_url)))
}
