//! Issues as tasks, pull requests, and the polling that brings comments back.
//!
//! Tokens come with clients and stay in memory, so a project is polled only once a client has brought one.

mod feedback;
mod issue;
mod poller;
mod publish;
mod replies;
mod watcher;
mod wording;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::hub::Hub;
use super::runner::{Job, PullRequestJob};
use crate::config::{GithubSettings, Settings};
use crate::forge::{Api, Post, Site, Token};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{GithubCommand, Reply, expect_reply};
use crate::run::{Repository, Run, RunId};
use crate::workspace::{Git, Remotes};
pub use poller::{Pollers, recover, resume};

/// By convention, the repository that a fork was made from.
const UPSTREAM: &str = "upstream";
const MOST_TOKENS: usize = 8;

#[derive(Default)]
pub struct Github {
    pub pollers: Pollers,
    /// One for each token, since that is what GitHub counts requests by.
    apis: Mutex<Vec<Arc<Api>>>,
    /// Held from looking for a pull request until it is recorded, so that none is opened twice.
    publishing: tokio::sync::Mutex<()>,
}

impl Github {
    fn api(&self, site: Site, token: Option<Token>) -> Result<Arc<Api>> {
        let mut apis = self.apis.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(api) = apis.iter().find(|api| *api.site() == site && api.token() == token.as_ref()) {
            return Ok(Arc::clone(api));
        }
        let api = Arc::new(Api::new(site, token)?);
        apis.insert(0, Arc::clone(&api));
        apis.truncate(MOST_TOKENS);
        Ok(api)
    }
}

pub async fn answer(hub: &Arc<Hub>, command: GithubCommand, environment: Environment) -> Result<Reply> {
    match command {
        GithubCommand::ReadIssue { project, address } => {
            let access = Access::open(hub, &project, environment).await?;
            issue::read(&access, address).await.map(|task| Reply::Issue(Box::new(task)))
        }
        GithubCommand::Publish { run, wishes, dry_run } => {
            let access = Access::open(hub, &hub.run(run).await?.assignment.project, environment).await?;
            let outgoing = match dry_run {
                true => publish::preview(&access, run, wishes).await?,
                false => {
                    let outcome = publish::publish(&access, run, wishes, publish::Consent::Given).await;
                    // Also after a failure, which may have come once the pull request was open.
                    if !access.api.is_token_rejected() {
                        poller::start(access);
                    }
                    outcome?
                }
            };
            Ok(Reply::Outgoing(Box::new(outgoing)))
        }
        GithubCommand::StartWatching(order) => {
            let access = Access::open(hub, &order.assignment.project, environment).await?;
            watcher::begin(&access, *order).await?;
            poller::start(access.clone());
            watcher::status(&access).await
        }
        GithubCommand::StopWatching { project } => {
            watcher::end(hub, &project)?;
            hub.github.pollers.nudge(&project);
            Ok(Reply::Watcher(None))
        }
        GithubCommand::ShowWatcher { project } => {
            watcher::status(&Access::open(hub, &project, environment).await?).await
        }
    }
}

/// A client's way to GitHub, for one project.
#[derive(Clone)]
struct Access {
    hub: Arc<Hub>,
    project: PathBuf,
    settings: GithubSettings,
    api: Arc<Api>,
    /// Also what an agent gets when a comment wakes it, less the token.
    environment: Environment,
}

/// Those whose words count.
struct Allowed(Vec<String>);

impl Allowed {
    fn wrote(&self, post: &Post) -> bool {
        post.user.as_ref().is_some_and(|user| self.0.iter().any(|login| login.eq_ignore_ascii_case(&user.login)))
    }
}

impl Access {
    async fn open(hub: &Arc<Hub>, project: &Path, environment: Environment) -> Result<Self> {
        let settings = Settings::load(&hub.folders)?.github;
        let site = Site::new(&settings)?;
        let token = Token::find(&site, &environment).await;
        let api = hub.github.api(site, token)?;
        Ok(Self { hub: Arc::clone(hub), project: project.to_owned(), settings, api, environment })
    }

    fn require_token(&self) -> Result<()> {
        let missing = || Problem::new(format!("there is no token for {}", self.api.site().host()), Token::REMEDY);
        self.api.token().map(drop).ok_or_else(missing)
    }

    async fn allowed(&self) -> Result<Allowed> {
        let listed = self.settings.allowed_users.iter().map(|login| login.trim().trim_start_matches('@'));
        Ok(Allowed(self.api.login().await?.into_iter().chain(listed).map(str::to_owned).collect()))
    }

    async fn with_git<T: Send + 'static>(&self, work: impl FnOnce(Remotes) -> Result<T> + Send + 'static) -> Result<T> {
        let remotes = Remotes { git: Git::new(&self.environment), checkout: self.project.clone() };
        blocking(move || work(remotes)).await.map_err(|problem| self.api.scrub(problem))
    }

    /// Nothing if there is no such remote, and no repository if its address does not say.
    async fn remote(&self, name: &str) -> Result<Option<Option<Repository>>> {
        let name = name.to_owned();
        let addresses = self.with_git(move |remotes| Ok(remotes.addresses(&name))).await?;
        let repository = addresses.iter().find_map(|address| self.api.site().repository_of(address));
        Ok((!addresses.is_empty()).then_some(repository))
    }

    /// The repository that the project's issues and pull requests are in, and its remote.
    async fn home(&self, of_issue: Option<&Repository>) -> Result<(Repository, String)> {
        let remote = &self.settings.remote;
        let own = self.remote(remote).await?.ok_or_else(|| {
            Problem::new(
                format!("this project has no remote named `{remote}`"),
                format!("Add it with `git remote add {remote} URL`, or set `remote` in [github] in config.toml."),
            )
        })?;
        let is_about_own = own.is_some() && own.as_ref() == of_issue;
        if let Some(upstream) = self.remote(UPSTREAM).await?.flatten().filter(|_| !is_about_own) {
            return Ok((upstream, UPSTREAM.to_owned()));
        }
        let repository = own.or(of_issue.cloned()).or(self.settings.repository.clone()).ok_or_else(|| {
            Problem::new(
                format!("the remote `{remote}` does not name a repository on {}", self.api.site().host()),
                "In [github] in config.toml, set `repository = \"owner/name\"`, or `api_url` if it is an Enterprise host.",
            )
        })?;
        Ok((repository, remote.clone()))
    }

    /// Gives the run as it stands afterwards.
    async fn tell(&self, run: RunId, job: PullRequestJob) -> Result<Run> {
        let reply = self.hub.submit(run, Job::PullRequest(Box::new(job)), Some(self.environment.clone())).await;
        expect_reply!(reply.map_err(|problem| self.api.scrub(problem))?, Reply::Run(run) => *run)
    }
}
