//! `accept --pr`: what would go out, and sending it. Every stage can be repeated after a failure or a crash.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use super::access::Access;
use super::wording;
use crate::forge::NewPullRequest;
use crate::problem::{Problem, Result};
use crate::run::{
    Acceptance, CommitWishes, Outgoing, OutgoingCommit, PullRequest, PullRequestState, PullRequestWishes, Route, Run,
    RunId, Shipment, Waiver,
};
use crate::supervisor::job::PullRequestJob;
use crate::supervisor::names;
use crate::text::{count, one_line};
use crate::workspace::Draft;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consent {
    /// The user asked for this push.
    Given,
    /// It follows from an earlier order, which covers the run's work and none of the user's own commits.
    Standing,
}

struct Plan {
    outgoing: Outgoing,
    shipment: Shipment,
    wishes: CommitWishes,
    /// Where the branch stands on the remote.
    tip: Option<String>,
}

pub(super) async fn preview(access: &Access, run: RunId, wishes: PullRequestWishes) -> Result<Outgoing> {
    Ok(plan(access, run, wishes).await?.outgoing)
}

pub(super) async fn publish(
    access: &Access,
    id: RunId,
    wishes: PullRequestWishes,
    consent: Consent,
) -> Result<Outgoing> {
    let _alone = access.github.begin_publishing().await;
    let (draft, had_pull_request) = (wishes.draft, access.hub.run(id).await?.github.pull_request.is_some());
    let Plan { mut outgoing, shipment, wishes, tip } = plan(access, id, wishes).await?;
    // It was merged or closed since the last poll, and nobody asked for another.
    if consent == Consent::Standing && outgoing.pull_request.is_none() && had_pull_request {
        return Ok(outgoing);
    }
    let others = outgoing.commits.iter().filter(|commit| commit.id.is_some()).count();
    if consent == Consent::Standing && others > 0 {
        return Err(Problem::new(
            format!("nothing was pushed, since {} not by the run would go along", count(others, "commit")),
            "`foredeck accept RUN --pr` shows them, and pushes.",
        ));
    }
    let route = outgoing.route.clone();
    let run = access.tell(id, PullRequestJob::Commit { shipment: Box::new(shipment), wishes }).await?;
    let commit = run.github.shipment.ok_or_else(|| Problem::internal("the commit was not recorded"))?.commit;
    let Route { remote, branch, .. } = route.clone();
    access.with_git(move |remotes| remotes.push(&remote, &branch, &commit, tip.as_deref())).await?;

    let pull_request = match outgoing.pull_request.take() {
        Some(known) => known,
        None => open(access, &outgoing, draft)
            .await
            .map_err(|problem| problem.during(&format!("{} is pushed, but has no pull request yet", route.branch)))?,
    };
    let is_new = run.github.pull_request.is_none_or(|known| known.thread != pull_request.thread);
    access.tell(id, PullRequestJob::Arrived(pull_request.clone())).await?;
    if !is_new && let Err(problem) = redescribe(access, &pull_request, &outgoing.body).await {
        tracing::warn!("describing {}: {problem}", pull_request.thread);
    }
    Ok(Outgoing { pull_request: Some(pull_request), ..outgoing })
}

/// Looks first: an earlier request may have been carried out without our hearing of it.
async fn open(access: &Access, outgoing: &Outgoing, draft: bool) -> Result<PullRequest> {
    let Outgoing { route, title, body, .. } = outgoing.clone();
    let found = access.api.pull_of(&route).await?.map(|pull| pull.record(&route.repository));
    if let Some(found) = found.filter(|found| found.state == PullRequestState::Open) {
        return Ok(found);
    }
    let is_fork = route.remote != route.base_remote;
    let head = if is_fork { format!("{}:{}", route.owner, route.branch) } else { route.branch };
    let pull = NewPullRequest { title, body, head, base: route.base, draft };
    Ok(access.api.open_pull(&route.repository, &pull).await?.record(&route.repository))
}

async fn redescribe(access: &Access, pull_request: &PullRequest, description: &str) -> Result<()> {
    let present = access.api.pull(&pull_request.thread).await?.body.unwrap_or_default();
    match wording::redescribed(&present, description) {
        Some(body) => access.api.describe_pull(&pull_request.thread, &body).await.map(drop),
        None => Ok(()),
    }
}

/// The run with its pull request's present state, and the shipment that the next one carries on from.
async fn standing(access: &Access, id: RunId, wishes: &PullRequestWishes) -> Result<(Run, Option<Shipment>)> {
    let mut run = access.hub.run(id).await?;
    if let Some(known) = run.github.pull_request.clone().filter(|known| known.state != PullRequestState::Merged) {
        let present = access.api.pull(&known.thread).await?.record(&known.thread.repository);
        if present.state != known.state {
            run = access.tell(id, PullRequestJob::Changed(present)).await?;
        }
    }
    let is_as_wished = |Shipment { route, .. }: &Shipment| {
        wishes.branch.as_ref().is_none_or(|branch| *branch == route.branch)
            && wishes.base.as_ref().is_none_or(|base| *base == route.base)
    };
    let earlier = run.github.shipment.clone();
    let is_shipped = earlier.as_ref().is_some_and(|earlier| Some(earlier.files) == run.head.map(|head| head.files));
    let earlier = match run.github.pull_request.as_ref().map(|known| (known.state, &known.url)) {
        Some((PullRequestState::Open, url)) if !earlier.as_ref().is_some_and(is_as_wished) => {
            let remedy = "Leave out --branch and --base to push there, or close it first.";
            return Err(Problem::new(format!("{} already has a pull request, {url}", run.name()), remedy));
        }
        Some((PullRequestState::Open, _)) => earlier,
        Some((PullRequestState::Merged, url)) if is_shipped && earlier.as_ref().is_some_and(|it| it.has_arrived) => {
            return Err(Problem::new(
                format!("{url} is merged, and the run has nothing newer"),
                "Pull, to get its work.",
            ));
        }
        // What is left is an attempt that ended before its pull request was open.
        _ => {
            earlier.filter(|earlier| !earlier.has_arrived && wishes.branch.iter().all(|it| *it == earlier.route.branch))
        }
    };
    Ok((run, earlier))
}

async fn plan(access: &Access, id: RunId, wishes: PullRequestWishes) -> Result<Plan> {
    access.require_token()?;
    let (run, earlier) = standing(access, id, &wishes).await?;
    let pull_request = run.followed_pull_request().cloned();
    // Paths add to what the pull request holds; they never take anything out of it.
    let mut paths = match earlier.as_ref().filter(|_| pull_request.is_some()) {
        Some(earlier) if earlier.paths.is_empty() || wishes.paths.is_empty() => Vec::new(),
        Some(earlier) => [earlier.paths.clone(), wishes.paths.clone()].concat(),
        None => wishes.paths.clone(),
    };
    paths.sort();
    paths.dedup();
    let ((answer, draft), waiver) = (oneshot::channel(), Waiver::new(wishes.force, wishes.despite_goal));
    let run = access.tell(id, PullRequestJob::Draft { paths: paths.clone(), waiver, answer }).await?;
    let draft = draft.await.map_err(Problem::internal)?;
    let files = run.head.ok_or_else(|| Problem::internal("the run has no files"))?.files;
    let (route, branches) = route(access, &run, &draft, &wishes, earlier.as_ref()).await?;
    let Footing { tip, previous, mut commits } =
        footing(access, &run, &draft, &route, branches, earlier.clone()).await?;

    let given = wishes.message.filter(|message| !message.trim().is_empty());
    // A list of files says too little for a title, so then the task gives that.
    let title = given.as_ref().or(draft.has_subject.then_some(&draft.message)).unwrap_or(&run.assignment.task);
    let first_line = |text: &str| one_line(text.trim().lines().next().unwrap_or_default(), 250);
    let (title, message) = (first_line(title), given.unwrap_or(draft.message));
    let holds_the_same = |earlier: &Shipment| (earlier.files, &earlier.paths) == (files, &paths);
    let committed = earlier.filter(holds_the_same).map(|earlier| earlier.commit);
    if previous.is_none() || ![committed.as_deref(), run.commit_of(files)].contains(&previous.as_deref()) {
        let paths = draft.changes.iter().map(|change| change.path.to_string()).collect();
        commits.push(OutgoingCommit { id: None, subject: first_line(&message), paths });
    }
    let body = wording::description(&run, &wording::report(access, &run).await?, paths.is_empty());
    let notes = [run.accept_notes(!paths.is_empty()), draft.warnings].concat();
    let shipment = Shipment {
        receipt: None,
        route: route.clone(),
        paths,
        files: wishes.previewed.unwrap_or(files),
        commit: String::new(),
        previous,
        has_arrived: false,
    };
    let outgoing = Outgoing { route, commits, changes: draft.changes, files, title, body, pull_request, notes };
    let wishes = CommitWishes { message: Some(message), no_verify: wishes.no_verify, keep_commits: false };
    Ok(Plan { outgoing, shipment, wishes, tip })
}

type Branches = BTreeMap<String, String>;

/// Also gives the branches of the remote that is pushed to, and of the one that has the base.
async fn route(
    access: &Access,
    run: &Run,
    draft: &Draft,
    wishes: &PullRequestWishes,
    earlier: Option<&Shipment>,
) -> Result<(Route, [Branches; 2])> {
    let (issue, earlier) = (run.assignment.issue.as_ref(), earlier.map(|earlier| earlier.route.clone()));
    let (remote, (repository, base_remote)) = match earlier.clone() {
        Some(earlier) => (earlier.remote, (earlier.repository, earlier.base_remote)),
        None => (access.settings.remote.clone(), access.home(issue.map(|issue| &issue.thread.repository)).await?),
    };
    let remotes = [remote.clone(), base_remote.clone()];
    let [ours, theirs] = access
        .with_git(move |git| {
            let ours = git.branches(&remotes[0])?;
            Ok([ours.clone(), if remotes[0] == remotes[1] { ours } else { git.branches(&remotes[1])? }])
        })
        .await?;

    let from = run.assignment.from.as_deref().map(|from| from.trim_start_matches(&format!("{base_remote}/")));
    let likely = [issue.and_then(|issue| issue.base.as_deref()), from, draft.branch.as_deref()];
    let likely = likely.into_iter().flatten().find(|branch| theirs.contains_key(*branch)).map(str::to_owned);
    let base = match wishes.base.clone().or(earlier.as_ref().map(|earlier| earlier.base.clone())).or(likely) {
        Some(base) => base,
        None => access.api.repository(&repository).await?.0.default_branch,
    };
    if let Some(earlier) = earlier {
        return Ok((Route { base, ..earlier }, [ours, theirs]));
    }
    let branch = wishes.branch.clone().unwrap_or_else(|| {
        let mut taken: Vec<_> = ours.keys().cloned().collect();
        taken.extend(run.github.shipment.as_ref().map(|shipment| shipment.route.branch.clone()));
        names::numbered(&format!("foredeck/{}", run.name().replace('.', "-")), &taken)
    });
    if ours.get(&branch).is_some_and(|tip| Some(tip.as_str()) != run.commit_on(&branch)) {
        return Err(Problem::new(format!("{remote} already has a branch `{branch}`"), "Choose another name."));
    }
    let owner = access.remote(&remote).await?.flatten().unwrap_or(repository.clone()).owner().to_owned();
    Ok((Route { remote, owner, branch, repository, base_remote, base }, [ours, theirs]))
}

/// What the new commit stands on.
struct Footing {
    tip: Option<String>,
    previous: Option<String>,
    /// Those that the remote's two branches lack.
    commits: Vec<OutgoingCommit>,
}

async fn footing(
    access: &Access,
    run: &Run,
    draft: &Draft,
    route: &Route,
    [ours, theirs]: [Branches; 2],
    earlier: Option<Shipment>,
) -> Result<Footing> {
    let start = draft.start.clone().ok_or_else(|| {
        Problem::new("the run began before the project's first commit", "Commit and push, then sync the run.")
    })?;
    let (route, own) = (route.clone(), run.commit_on(&route.branch).map(str::to_owned));
    let has_left = matches!(run.acceptances.last(), Some(Acceptance::Checkout { .. }));
    access
        .with_git(move |remotes| {
            remotes.git.check_branch_name(&remotes.checkout, &route.branch)?;
            let base = remotes.tip(&route.base_remote, &route.base, &theirs)?;
            let is_pushed = ours.contains_key(&route.branch);
            let tip = is_pushed.then(|| remotes.tip(&route.remote, &route.branch, &ours)).transpose()?;
            // A commit that the remote refused, perhaps for a secret in it, stays out of the history.
            let previous = match earlier {
                Some(it) if it.has_arrived || tip.iter().any(|tip| remotes.contains(tip, &it.commit)) => {
                    Some(it.commit)
                }
                Some(earlier) => earlier.previous,
                None => own,
            };
            if has_left && previous.iter().any(|previous| remotes.contains(previous, &start)) {
                return Err(Problem::new(
                    "the run was accepted into your checkout, so a push would take that work out of its pull request",
                    "Take that accept back with `foredeck accept RUN --undo`, then try again.",
                ));
            }
            let tips: Vec<_> = previous.as_deref().into_iter().chain([start.as_str()]).collect();
            let commits =
                remotes.commits(&tips, &tip.as_deref().into_iter().chain([base.as_str()]).collect::<Vec<_>>())?;
            Ok(Footing { tip, previous, commits })
        })
        .await
}
