//! What a delivery of a run's changes lacks: its earlier accepts, its parents, or work that it was verified with.

use super::conditions::runs_if_child;
use crate::problem::Result;
use crate::run::{FilePath, Head, ObjectId, Run, State};
use crate::supervisor::files::Files;
use crate::supervisor::recorder::Recorder;
use crate::text::name_some;
use crate::workspace::{accepted_but_absent, accepted_but_gone, lacking_of_base, name_uncommitted};

/// Warnings about `commit`, which holds the run's changes or is to get them. The accept must not be recorded yet.
/// Files that cannot be compared are no reason to fail an accept.
pub(super) async fn warn_of_lacks(recorder: &Recorder, files: &mut Files, commit: &str) -> Vec<String> {
    find_lacks(recorder, files, commit).await.unwrap_or_else(|problem| {
        vec![format!("Foredeck cannot tell whether the commit has all that the run builds on: {}.", problem.cause)]
    })
}

/// Names what the run's `earlier` accepts have left in the checkout, and `commit` does not have.
pub(super) async fn warn_of_uncommitted(
    files: &mut Files,
    now: Head,
    earlier: Vec<ObjectId>,
    commit: &str,
) -> Option<String> {
    let commit = commit.to_owned();
    name_uncommitted(&files.read(move |workspace| accepted_but_absent(workspace, now, &earlier, &commit)).await.ok()?)
}

/// Names what the checkout has lost of the accepts that the run's newest one builds on: its own, and its ancestors'.
pub(super) async fn warn_of_gone(recorder: &Recorder, files: &mut Files) -> Option<String> {
    let (run, runs) = (recorder.run(), runs_if_child(recorder).await.ok()?);
    let receipts: Vec<_> = run.ancestors(&runs).into_iter().chain([run]).flat_map(Run::receipts).collect();
    if receipts.len() < 2 {
        return None;
    }
    let now = run.head?;
    let gone = files.read(move |workspace| accepted_but_gone(workspace, now, &receipts)).await.ok()?;
    (!gone.is_empty()).then(|| {
        format!(
            "Your checkout no longer has what you accepted earlier in {}, as after a stash or a change of branch. This \
             accept does not bring that back, and may not work without it.",
            name_some(&gone, 5)
        )
    })
}

async fn find_lacks(recorder: &Recorder, files: &mut Files, commit: &str) -> Result<Vec<String>> {
    let (run, runs, now) = (recorder.run(), runs_if_child(recorder).await?, recorder.head()?);
    let (mut warnings, mut named) = (Vec::new(), Vec::<FilePath>::new());
    for parent in run.ancestors(&runs) {
        let (name, receipts, commit) = (parent.name(), parent.receipts(), commit.to_owned());
        let absent = files.read(move |workspace| accepted_but_absent(workspace, now, &receipts, &commit)).await?;
        warnings.extend((!absent.is_empty()).then(|| {
            let remedy = match parent.phase {
                State::Discarded => "They are in your checkout: commit them with git.".to_owned(),
                _ => format!("`foredeck accept {name} --commit` commits those on your branch."),
            };
            let paths = name_some(&absent, 3);
            format!("This commit may not work alone: it builds on {name}, and lacks its changes to {paths}. {remedy}")
        }));
        named.extend(absent);
    }
    if run.is_goal_met() && !run.assignment.goal.is_empty() {
        let (own, commit) = (run.receipts(), commit.to_owned());
        let lacking = files.read(move |workspace| lacking_of_base(workspace, now, &own, &commit)).await?;
        let name = |mut paths: Vec<FilePath>| {
            paths.retain(|path| !named.contains(path));
            (!paths.is_empty()).then(|| name_some(&paths, 3))
        };
        let has_rejects = run.ancestors(&runs).iter().any(|parent| !parent.evidence.rejections.is_empty());
        let rejected = if has_rejects { ", or that you have since rejected in a parent" } else { "" };
        let uncommitted = name(lacking.uncommitted).map(|it| format!("your uncommitted work in {it}"));
        let elsewhere =
            name(lacking.elsewhere).map(|it| format!("changes to {it} that were not committed at the time{rejected}"));
        let work: Vec<_> = uncommitted.into_iter().chain(elsewhere).collect();
        warnings.extend((!work.is_empty()).then(|| {
            format!(
                "It was verified together with {}. The commit alone has not been verified.",
                work.join(", and with ")
            )
        }));
    }
    Ok(warnings)
}
