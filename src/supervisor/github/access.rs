//! What all work with GitHub shares, and one client's way there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

use crate::config::{GithubSettings, Settings};
use crate::forge::{Api, Post, Site, Token};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{Reply, expect_reply};
use crate::run::{Repository, Run, RunId};
use crate::supervisor::hub::{Hub, lock};
use crate::supervisor::job::{Job, PullRequestJob};
use crate::supervisor::registry::Registry;
use crate::supervisor::start::Starter;
use crate::workspace::{Git, Remotes};

/// By convention, the repository that a fork was made from.
const UPSTREAM: &str = "upstream";
const MOST_TOKENS: usize = 8;

pub struct Github {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    starter: Starter,
    projects: Mutex<Projects>,
    /// One for each token, since that is what GitHub counts requests by.
    apis: Mutex<Vec<Arc<Api>>>,
    publishing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Projects {
    /// Any change of the value makes the project's task poll at once.
    pub polled: HashMap<PathBuf, watch::Sender<Access>>,
    pub awaiting_token: HashSet<PathBuf>,
}

impl Github {
    pub fn new(hub: Arc<Hub>, registry: Arc<Registry>, starter: Starter) -> Arc<Self> {
        Arc::new(Self {
            hub,
            registry,
            starter,
            projects: <_>::default(),
            apis: <_>::default(),
            publishing: <_>::default(),
        })
    }

    pub(super) fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub(super) fn starter(&self) -> &Starter {
        &self.starter
    }

    pub(super) fn projects(&self) -> MutexGuard<'_, Projects> {
        lock(&self.projects)
    }

    /// Held from looking for a pull request until it is recorded, so that none is opened twice.
    pub(super) async fn begin_publishing(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.publishing.lock().await
    }

    pub fn awaits_token(&self, project: &Path) -> bool {
        self.projects().awaiting_token.contains(project)
    }

    pub fn poll_now(&self, project: &Path) {
        if let Some(access) = self.projects().polled.get(project) {
            access.send_modify(|_| ());
        }
    }

    fn api(&self, site: Site, token: Option<Token>) -> Result<Arc<Api>> {
        let mut apis = lock(&self.apis);
        if let Some(api) = apis.iter().find(|api| *api.site() == site && api.token() == token.as_ref()) {
            return Ok(Arc::clone(api));
        }
        let api = Arc::new(Api::new(site, token)?);
        apis.insert(0, Arc::clone(&api));
        apis.truncate(MOST_TOKENS);
        Ok(api)
    }
}

/// A client's way to GitHub, for one project.
#[derive(Clone)]
pub struct Access {
    pub github: Arc<Github>,
    pub hub: Arc<Hub>,
    pub project: PathBuf,
    pub settings: GithubSettings,
    pub api: Arc<Api>,
    /// Also what an agent gets when a comment wakes it, less the token.
    pub environment: Environment,
}

/// Those whose words count.
pub struct Allowed(pub Vec<String>);

impl Allowed {
    pub fn wrote(&self, post: &Post) -> bool {
        post.user.as_ref().is_some_and(|user| self.0.iter().any(|login| login.eq_ignore_ascii_case(&user.login)))
    }
}

impl Access {
    pub async fn open(github: &Arc<Github>, project: &Path, environment: Environment) -> Result<Self> {
        let settings = Settings::load(&github.hub.folders)?.github;
        let site = Site::new(&settings)?;
        let token = Token::find(&site, &environment).await;
        let api = github.api(site, token)?;
        Ok(Self {
            github: Arc::clone(github),
            hub: Arc::clone(&github.hub),
            project: project.to_owned(),
            settings,
            api,
            environment,
        })
    }

    pub fn require_token(&self) -> Result<()> {
        let missing = || Problem::new(format!("there is no token for {}", self.api.site().host()), Token::REMEDY);
        self.api.token().map(drop).ok_or_else(missing)
    }

    pub async fn allowed(&self) -> Result<Allowed> {
        let listed = self.settings.allowed_users.iter().map(|login| login.trim().trim_start_matches('@'));
        Ok(Allowed(self.api.login().await?.into_iter().chain(listed).map(str::to_owned).collect()))
    }

    pub async fn with_git<T: Send + 'static>(
        &self,
        work: impl FnOnce(Remotes) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let remotes = Remotes { git: Git::new(&self.environment), checkout: self.project.clone() };
        blocking(move || work(remotes)).await.map_err(|problem| self.api.scrub(problem))
    }

    /// Nothing if there is no such remote, and no repository if its address does not say.
    pub async fn remote(&self, name: &str) -> Result<Option<Option<Repository>>> {
        let name = name.to_owned();
        let addresses = self.with_git(move |remotes| Ok(remotes.addresses(&name))).await?;
        let repository = addresses.iter().find_map(|address| self.api.site().repository_of(address));
        Ok((!addresses.is_empty()).then_some(repository))
    }

    /// The repository that the project's issues and pull requests are in, and its remote.
    pub async fn home(&self, of_issue: Option<&Repository>) -> Result<(Repository, String)> {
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
    pub async fn tell(&self, run: RunId, job: PullRequestJob) -> Result<Run> {
        let reply =
            self.github.registry.submit(run, Job::PullRequest(Box::new(job)), Some(self.environment.clone())).await;
        expect_reply!(reply.map_err(|problem| self.api.scrub(problem))?, Reply::Run(run) => *run)
    }
}
