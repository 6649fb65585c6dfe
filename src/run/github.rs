//! A run's ties to GitHub: the issue that it works on, its pull request, and the comments that it has heard.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FileEffect, FilePath, ObjectId, Run, State, TicketKind};
use crate::problem::Problem;

/// `owner/name`. It holds nothing that could change the meaning of an address.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Repository(String);

impl Repository {
    pub fn new(owner: &str, name: &str) -> Option<Self> {
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        };
        (is_plain(owner) && is_plain(name)).then(|| Self(format!("{owner}/{name}")))
    }

    pub fn owner(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }
}

/// GitHub ignores case in these names.
impl PartialEq for Repository {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Repository {}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl TryFrom<String> for Repository {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let repository = text.trim().split_once('/').and_then(|(owner, name)| Self::new(owner, name));
        repository.ok_or_else(|| format!("`{text}` is not a repository, written as owner/name"))
    }
}

impl From<Repository> for String {
    fn from(repository: Repository) -> Self {
        repository.0
    }
}

/// An issue or a pull request; GitHub numbers them together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub repository: Repository,
    pub number: u64,
}

impl fmt::Display for Thread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.repository, self.number)
    }
}

/// The thread that a task was taken from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issue {
    pub thread: Thread,
    pub url: String,
    pub title: String,
    pub is_pull_request: bool,
    /// The branch that work on it belongs on, where the thread settles that.
    pub base: Option<String>,
}

/// An issue made into a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueTask {
    pub issue: Issue,
    pub task: String,
    /// The commit to start from, where the checkout's files are not what the thread is about.
    pub from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    #[serde(flatten)]
    pub thread: Thread,
    pub url: String,
    pub state: PullRequestState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

impl PullRequest {
    /// "#12 open".
    pub fn label(&self) -> String {
        format!("#{} {}", self.thread.number, format!("{:?}", self.state).to_lowercase())
    }
}

/// The way from the checkout to a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The git remote that is pushed to, and its owner on GitHub.
    pub remote: String,
    pub owner: String,
    pub branch: String,
    /// Where the pull request is opened, which differs when the remote is a fork.
    pub repository: Repository,
    pub base_remote: String,
    pub base: String,
}

/// A commit for the pull request. It is recorded before it is pushed, so that a retry finds its branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shipment {
    pub route: Route,
    /// None stand for all the changes.
    pub paths: Vec<FilePath>,
    pub files: ObjectId,
    pub commit: String,
    /// Lists the changes that the commit holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<ObjectId>,
    /// The run's last commit that is known to have reached the branch before this one.
    pub previous: Option<String>,
    /// Whether it is on the branch, and the branch has its pull request.
    pub has_arrived: bool,
}

/// What the user asks of `accept --pr`. Whatever is absent is chosen by the supervisor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRequestWishes {
    pub paths: Vec<FilePath>,
    pub branch: Option<String>,
    pub base: Option<String>,
    pub message: Option<String>,
    pub no_verify: bool,
    pub draft: bool,
    /// Together, these two say which [`super::Waiver`] holds.
    pub force: bool,
    pub despite_goal: bool,
    /// The `files` of the preview that the user saw. If the run's have changed since, nothing is sent.
    pub previewed: Option<ObjectId>,
}

/// What leaves this machine for a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outgoing {
    pub route: Route,
    /// Oldest first.
    pub commits: Vec<OutgoingCommit>,
    /// All of the run's changes that the pull request will hold.
    pub changes: Vec<FileEffect>,
    pub files: ObjectId,
    pub title: String,
    pub body: String,
    /// In a preview, the open one that would be updated.
    pub pull_request: Option<PullRequest>,
    /// What it leaves out, and what the run's verdict does not cover.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutgoingCommit {
    /// Absent for the run's own, which is yet to be made. The others are the user's, not pushed so far.
    pub id: Option<String>,
    pub subject: String,
    pub paths: Vec<String>,
}

impl Outgoing {
    /// The preview, for a terminal or a dialog.
    pub fn lines(&self) -> Vec<String> {
        let Route { remote, branch, repository, base, .. } = &self.route;
        let mut lines = vec![match &self.pull_request {
            Some(pull_request) => format!("To {remote}/{branch}, for {}", pull_request.url),
            None => format!("To {remote}/{branch}, for a pull request into {base} of {repository}: {}", self.title),
        }];
        lines.push(if self.commits.is_empty() { "No new commits." } else { "Commits:" }.to_owned());
        lines.extend(self.commits.iter().map(|OutgoingCommit { id, subject, paths }| match id {
            Some(id) => format!("  {id:.8}  {subject}  (yours, not on {base}: {})", crate::text::name_some(paths, 20)),
            None => format!("  new       {subject}"),
        }));
        lines.push("The run's files:".to_owned());
        lines.extend(self.changes.iter().map(|file| format!("  {}  +{} −{}", file.path, file.added, file.removed)));
        lines.extend(self.notes.iter().cloned());
        lines
    }
}

/// A comment with the trigger word, which is owed one reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mention {
    pub key: String,
    pub thread: Thread,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GithubTies {
    pub pull_request: Option<PullRequest>,
    pub shipment: Option<Shipment>,
    /// The keys of the comments, reviews and failed checks that have been dealt with.
    pub heard: BTreeSet<String>,
    /// How often failed checks have sent the run back since a person last had a word.
    pub check_rounds: usize,
    /// Those on its own pull request.
    pub mentions: Vec<Mention>,
    pub answered: BTreeSet<String>,
    /// Why following the pull request, pushing or replying last failed.
    pub trouble: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GithubEvent {
    Shipment(Box<Shipment>),
    PullRequest(PullRequest),
    Heard(Vec<String>),
    CheckRounds(usize),
    Mentioned(Mention),
    Answered(String),
    Trouble(Option<Problem>),
}

impl GithubTies {
    pub fn apply(&mut self, event: &GithubEvent) {
        match event.clone() {
            GithubEvent::Shipment(shipment) => self.shipment = Some(*shipment),
            GithubEvent::PullRequest(pull_request) => self.pull_request = Some(pull_request),
            GithubEvent::Heard(keys) => self.heard.extend(keys),
            GithubEvent::CheckRounds(rounds) => self.check_rounds = rounds,
            GithubEvent::Mentioned(mention) => self.mentions.push(mention),
            GithubEvent::Answered(key) => drop(self.answered.insert(key)),
            GithubEvent::Trouble(trouble) => self.trouble = trouble,
        }
    }
}

impl Run {
    /// The open pull request whose comments and checks come back to this run.
    pub fn followed_pull_request(&self) -> Option<&PullRequest> {
        let pull_request = self.github.pull_request.as_ref().filter(|_| self.phase != State::Discarded);
        pull_request.filter(|pull_request| pull_request.state == PullRequestState::Open)
    }

    pub fn unanswered_mentions(&self) -> Vec<Mention> {
        let ticket = self.assignment.ticket.as_ref().filter(|ticket| ticket.kind == TicketKind::Mention);
        let first = ticket
            .zip(self.assignment.issue.as_ref())
            .map(|(ticket, issue)| Mention { key: ticket.key.clone(), thread: issue.thread.clone() });
        let mentions = first.into_iter().chain(self.github.mentions.iter().cloned());
        mentions.filter(|mention| !self.github.answered.contains(&mention.key)).collect()
    }

    pub fn has_business_on_github(&self) -> bool {
        self.followed_pull_request().is_some() || !self.unanswered_mentions().is_empty()
    }
}

impl super::Assignment {
    /// The words that a run is named after.
    pub fn subject(&self) -> &str {
        let own = if self.task.trim().is_empty() { &self.agent } else { &self.task };
        self.issue.as_ref().map_or(own, |issue| &issue.title)
    }
}

impl IssueTask {
    /// What the assignment says already comes first, as the user's own instructions.
    pub fn assign_to(self, assignment: &mut super::Assignment) {
        let own = assignment.task.trim();
        assignment.task = if own.is_empty() { self.task } else { format!("{own}\n\n{}", self.task) };
        assignment.from = assignment.from.take().or(self.from);
        assignment.issue = Some(self.issue);
    }
}

/// A standing order to start a run for each mention in a project's repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchOrder {
    pub trigger: String,
    /// Whether a run that ends ready opens its pull request unasked.
    pub opens_pull_requests: bool,
    /// What each run starts from. Its task, if any, goes before the issue.
    pub assignment: super::Assignment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchStatus {
    pub order: WatchOrder,
    pub repository: Repository,
    /// Whose mentions count.
    pub users: Vec<String>,
    pub trouble: Option<Problem>,
}
