//! The parts of GitHub's replies that are used. What its description allows to be null or absent is optional.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::run::{PullRequest, PullRequestState, Repository, Thread};

#[derive(Clone, Debug, Deserialize)]
pub struct User {
    pub login: String,
}

/// What somebody wrote: an issue, a comment, a comment on a line, or a review.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Post {
    pub id: u64,
    /// Absent once the account is deleted.
    pub user: Option<User>,
    pub body: Option<String>,
    pub html_url: String,
    /// In UTC and ISO 8601, so they sort as text.
    pub created_at: String,
    pub updated_at: String,
    /// Of an issue.
    pub number: Option<u64>,
    pub title: String,
    pub pull_request: Option<IgnoredAny>,
    /// Of an issue or a review.
    pub state: String,
    #[serde(alias = "pull_request_url")]
    pub issue_url: String,
    /// Of a comment on a line.
    pub path: Option<String>,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    pub diff_hunk: String,
    pub pull_request_review_id: Option<u64>,
}

impl Post {
    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("a deleted account", |user| &user.login)
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default().trim()
    }

    /// A comment names its thread only by an address.
    pub fn thread_number(&self) -> Option<u64> {
        self.number.or_else(|| self.issue_url.rsplit('/').next()?.parse().ok())
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    merged: bool,
    merged_at: Option<String>,
    pub body: Option<String>,
    #[serde(default)]
    pub head: Tip,
    #[serde(default)]
    pub base: Tip,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tip {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    pub repo: Option<RepositoryFacts>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RepositoryFacts {
    pub full_name: String,
    pub default_branch: String,
}

impl Pull {
    pub fn record(&self, repository: &Repository) -> PullRequest {
        let state = match self.state.as_str() {
            _ if self.merged || self.merged_at.is_some() => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            _ => PullRequestState::Open,
        };
        let thread = Thread { repository: repository.clone(), number: self.number };
        PullRequest { thread, url: self.html_url.clone(), state }
    }

    pub fn is_from_fork(&self) -> bool {
        let name = |tip: &Tip| tip.repo.as_ref().map(|repository| repository.full_name.clone());
        name(&self.head) != name(&self.base)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub conclusion: Option<String>,
}

/// Or a job of GitHub Actions, which has the id of its check and no output.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<String>,
    pub html_url: Option<String>,
    pub output: CheckOutput,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CheckOutput {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
    pub annotations_count: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Annotation {
    pub path: String,
    pub start_line: u64,
    pub message: Option<String>,
}

/// The older kind of check, which outside services still report.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CommitStatus {
    pub id: u64,
    pub state: String,
    pub context: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
}
