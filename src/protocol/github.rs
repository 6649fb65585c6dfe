//! Commands that use the client's GitHub token.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::run::{PullRequestWishes, RunId, WatchOrder};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GithubCommand {
    /// Replies with `Issue`, to be put into an assignment.
    ReadIssue {
        project: PathBuf,
        address: String,
    },
    /// Pushes the run's changes, and opens its pull request if it has none. Replies with `Outgoing`.
    Publish {
        run: RunId,
        wishes: PullRequestWishes,
        dry_run: bool,
    },
    /// These three reply with `Watcher`.
    StartWatching(Box<WatchOrder>),
    StopWatching {
        project: PathBuf,
    },
    ShowWatcher {
        project: PathBuf,
    },
}
