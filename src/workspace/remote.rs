//! The checkout's git remotes: reading their branches, and pushing to one without ever forcing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::git::{Git, finish};
use super::scratch::QUIET_FETCH;
use crate::problem::{Problem, Result};
use crate::run::OutgoingCommit;

/// Ends a transfer over HTTP that has stalled.
const IMPATIENT: [&str; 4] = ["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120"];
const ACCESS_REMEDY: &str = "Make sure that git can do this without asking for a password, as after \
    `gh auth setup-git` or with a key in your SSH agent; then try again.";

#[derive(Clone)]
pub struct Remotes {
    pub git: Git,
    pub checkout: PathBuf,
}

impl Remotes {
    /// As written, and as `insteadOf` rewrites it. Either may be the one that names the repository.
    pub fn addresses(&self, remote: &str) -> Vec<String> {
        let written = self.git.line(&self.checkout, &["config", "--get", &format!("remote.{remote}.url")]);
        let rewritten = self.git.line(&self.checkout, &["remote", "get-url", "--", remote]);
        written.into_iter().chain(rewritten).collect()
    }

    fn reach(&self, arguments: &[&str]) -> Result<String> {
        let output = finish(self.git.command(&self.checkout).args(IMPATIENT).args(arguments), arguments[0]);
        let output = output.map_err(|problem| Problem::new(problem.cause, ACCESS_REMEDY))?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// The commit of each branch.
    pub fn branches(&self, remote: &str) -> Result<BTreeMap<String, String>> {
        let listing = self.reach(&["ls-remote", "--heads", "--", remote])?;
        let pairs = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        Ok(pairs.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect())
    }

    /// Fetches the ref unless the commit is here already. No branch of the user's moves.
    pub fn obtain(&self, remote: &str, reference: &str, commit: &str) -> Result<()> {
        let is_here = || self.git.commit(&self.checkout, commit).is_some();
        if !is_here() {
            self.reach(&[&QUIET_FETCH[..], &["--", remote, reference]].concat())?;
        }
        let moved = || Problem::new(format!("{reference} changed on {remote} just now"), "Try again.");
        is_here().then_some(()).ok_or_else(moved)
    }

    /// The commit of one of these branches of the remote, fetched if need be.
    pub fn tip(&self, remote: &str, branch: &str, branches: &BTreeMap<String, String>) -> Result<String> {
        let commit = branches.get(branch).ok_or_else(|| {
            Problem::new(format!("{remote} has no branch `{branch}`"), "Push it first, or name another with --base.")
        })?;
        self.obtain(remote, &format!("refs/heads/{branch}"), commit).map(|()| commit.clone())
    }

    pub fn contains(&self, tip: &str, commit: &str) -> bool {
        self.git.is_ancestor(&self.checkout, commit, tip)
    }

    /// The commits that lead to `tips` and not to `known`, oldest first.
    pub fn commits(&self, tips: &[&str], known: &[&str]) -> Result<Vec<OutgoingCommit>> {
        let log = ["log", "--reverse", "--no-show-signature", "--no-renames", "--name-only", "--format=%x00%H %s"];
        let listing = self.git.line(&self.checkout, &[&log, tips, &["--not"], known, &["--"]].concat())?;
        let commit = |text: &str| {
            let mut lines = text.lines();
            let (id, subject) = lines.next()?.split_once(' ')?;
            let paths = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
            Some(OutgoingCommit { id: Some(id.to_owned()), subject: subject.to_owned(), paths })
        };
        Ok(listing.split('\0').filter_map(commit).collect())
    }

    /// `tip` is where the branch stands on the remote. What others have pushed there is kept, by a merge.
    pub fn push(&self, remote: &str, branch: &str, commit: &str, tip: Option<&str>) -> Result<()> {
        let commit = match tip {
            Some(tip) if self.contains(tip, commit) => return Ok(()),
            Some(tip) if !self.contains(commit, tip) => self.merge(branch, tip, commit)?,
            _ => commit.to_owned(),
        };
        // With the user's hooks: Git LFS uploads its files from one.
        let hooks = format!("core.hooksPath={}", self.git.hooks_folder(&self.checkout)?.display());
        let mut push = self.git.command(&self.checkout);
        push.args(IMPATIENT).args([
            "-c",
            &hooks,
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-recurse-submodules",
            "--",
        ]);
        finish(push.arg(remote).arg(format!("{commit}:refs/heads/{branch}")), "push").map(drop)
    }

    fn merge(&self, branch: &str, theirs: &str, ours: &str) -> Result<String> {
        let tree = self.git.line(&self.checkout, &["merge-tree", "--write-tree", theirs, ours]).map_err(|problem| {
            Problem::new(
                format!("somebody else has pushed to {branch}, and that does not merge with the run's work: {}", problem.cause),
                format!("Run `git fetch` and `git switch {branch}`, then `foredeck sync` the run; the agent resolves the conflict."),
            )
        })?;
        let message = format!("Merge further work into {branch}");
        self.git.line(&self.checkout, &["commit-tree", "-p", theirs, "-p", ours, "-m", &message, &tree])
    }
}
