//! The endpoints that are used.

use reqwest::{Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::transport::{Answer, PAGE_SIZE, Transport};
use super::{Annotation, CheckRun, CommitStatus, Post, Pull, RepositoryFacts, Site, Token, User, WorkflowRun, limits};
use crate::problem::{Problem, Result};
use crate::run::{Repository, Route, Thread};

const MOST_PAGES: usize = 200;
const LOG_BYTES: usize = 256 << 10;

pub struct Api {
    transport: Transport,
    login: OnceCell<Option<String>>,
}

#[derive(Serialize)]
pub struct NewPullRequest {
    pub title: String,
    pub body: String,
    pub head: String,
    pub base: String,
    pub draft: bool,
}

fn shape<T: DeserializeOwned>(answer: &Answer, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| answer.misshapen(&error))
}

/// For what a token may be kept from, or a server may lack, without harm to the rest.
fn is_withheld(answer: &Answer) -> bool {
    matches!(answer.status.as_u16(), 403 | 404)
}

impl Api {
    pub fn new(site: Site, token: Option<Token>) -> Result<Self> {
        Ok(Self { transport: Transport::new(site, token)?, login: OnceCell::new() })
    }

    pub fn site(&self) -> &Site {
        &self.transport.site
    }

    pub fn token(&self) -> Option<&Token> {
        self.transport.token.as_ref()
    }

    pub fn is_token_rejected(&self) -> bool {
        self.transport.is_rejected()
    }

    /// For words of git or a hook, which have the token in their environment.
    pub fn scrub(&self, problem: Problem) -> Problem {
        Problem { cause: self.transport.scrub(&problem.cause), ..problem }
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<Value>) -> Result<T> {
        let answer = self.transport.send(method, self.site().endpoint(path)?, body.as_ref()).await?;
        shape(&answer, answer.read()?)
    }

    async fn get(&self, path: &str) -> Result<Answer> {
        self.transport.send(Method::GET, self.site().endpoint(path)?, None).await
    }

    async fn first_page(&self, path: &str, query: &[(&str, &str)]) -> Result<Answer> {
        let mut address: Url = self.site().endpoint(path)?;
        address.query_pairs_mut().extend_pairs(query).append_pair("per_page", &PAGE_SIZE.to_string());
        self.transport.send(Method::GET, address, None).await
    }

    /// The items of this page and all later ones. `field` holds them, if the page is no plain array.
    async fn all_pages<T: DeserializeOwned>(&self, mut answer: Answer, field: Option<&str>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = answer.read()?;
            items.extend(shape::<Vec<T>>(&answer, field.map(|field| page[field].clone()).unwrap_or(page))?);
            match answer.next() {
                Some(next) => answer = self.transport.send(Method::GET, next, None).await?,
                None => return Ok(items),
            }
        }
        Err(Problem::new(format!("a list from GitHub has over {MOST_PAGES} pages"), "Use a shorter thread."))
    }

    async fn list<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<T>> {
        self.all_pages(self.first_page(path, query).await?, None).await
    }

    async fn list_if_permitted<T: DeserializeOwned>(&self, path: &str, field: Option<&str>) -> Result<Vec<T>> {
        let first = self.first_page(path, &[]).await?;
        if is_withheld(&first) { Ok(Vec::new()) } else { self.all_pages(first, field).await }
    }

    /// The token's own user. An app's token, as in GitHub Actions, has none.
    pub async fn login(&self) -> Result<Option<&str>> {
        let ask = || async {
            if self.token().is_none() {
                return Ok(None);
            }
            let answer = self.get("user").await?;
            let user = (!is_withheld(&answer)).then(|| shape::<User>(&answer, answer.read()?)).transpose()?;
            Ok::<_, Problem>(user.map(|user| user.login))
        };
        Ok(self.login.get_or_try_init(ask).await?.as_deref())
    }

    /// Also gives the time on GitHub's clock, in the form of its posts.
    pub async fn repository(&self, repository: &Repository) -> Result<(RepositoryFacts, String)> {
        let answer = self.get(&format!("repos/{repository}")).await?;
        let now = limits::server_time(&answer.headers).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        Ok((shape(&answer, answer.read()?)?, now))
    }

    pub async fn issue(&self, thread: &Thread) -> Result<Post> {
        self.call(Method::GET, &path("issues", thread, ""), None).await
    }

    pub async fn comments(&self, thread: &Thread) -> Result<Vec<Post>> {
        self.list(&path("issues", thread, "/comments"), &[]).await
    }

    pub async fn comment(&self, thread: &Thread, body: &str) -> Result<Post> {
        self.call(Method::POST, &path("issues", thread, "/comments"), Some(json!({"body": body}))).await
    }

    pub async fn line_comments(&self, thread: &Thread) -> Result<Vec<Post>> {
        self.list(&path("pulls", thread, "/comments"), &[]).await
    }

    pub async fn reviews(&self, thread: &Thread) -> Result<Vec<Post>> {
        self.list(&path("pulls", thread, "/reviews"), &[]).await
    }

    /// What changed at or after a time, in `issues`, `issues/comments` or `pulls/comments`. The newest comes
    /// first, so that a change during the paging repeats an item instead of hiding one.
    pub async fn changed_since(&self, repository: &Repository, list: &str, since: &str) -> Result<Vec<Post>> {
        let query = [("since", since), ("sort", "updated"), ("direction", "desc")];
        self.list(&format!("repos/{repository}/{list}"), &query).await
    }

    pub async fn pull(&self, thread: &Thread) -> Result<Pull> {
        self.call(Method::GET, &path("pulls", thread, ""), None).await
    }

    /// The pull request of a branch, whatever its state.
    pub async fn pull_of(&self, route: &Route) -> Result<Option<Pull>> {
        let query = [("head", &*format!("{}:{}", route.owner, route.branch)), ("state", "all")];
        let pulls: Vec<Pull> = self.list(&format!("repos/{}/pulls", route.repository), &query).await?;
        Ok(pulls.into_iter().find(|pull| pull.head.branch == route.branch))
    }

    pub async fn open_pull(&self, repository: &Repository, pull: &NewPullRequest) -> Result<Pull> {
        self.call(Method::POST, &format!("repos/{repository}/pulls"), Some(json!(pull))).await
    }

    pub async fn describe_pull(&self, thread: &Thread, body: &str) -> Result<Pull> {
        self.call(Method::PATCH, &path("pulls", thread, ""), Some(json!({"body": body}))).await
    }

    /// A fine-grained token cannot be allowed to read checks, so then the failed jobs of GitHub Actions stand for them.
    /// Nothing if the token may read neither.
    pub async fn check_runs(&self, repository: &Repository, commit: &str) -> Result<Option<Vec<CheckRun>>> {
        let checks = self.first_page(&format!("repos/{repository}/commits/{commit}/check-runs"), &[]).await?;
        if !is_withheld(&checks) {
            return self.all_pages(checks, Some("check_runs")).await.map(Some);
        }
        let workflows = self.first_page(&format!("repos/{repository}/actions/runs"), &[("head_sha", commit)]).await?;
        if is_withheld(&workflows) {
            return Ok(None);
        }
        let (workflows, mut jobs) =
            (self.all_pages::<WorkflowRun>(workflows, Some("workflow_runs")).await?, Vec::new());
        for workflow in workflows.iter().filter(|it| it.conclusion.as_deref() != Some("success")) {
            let path = format!("repos/{repository}/actions/runs/{}/jobs", workflow.id);
            jobs.extend(self.list_if_permitted(&path, Some("jobs")).await?);
        }
        Ok(Some(jobs))
    }

    /// Nothing if it has expired, or may not be read.
    pub async fn end_of_job_log(&self, repository: &Repository, job: u64) -> Option<String> {
        let address = self.site().endpoint(&format!("repos/{repository}/actions/jobs/{job}/logs")).ok()?;
        self.transport.download_end(address, LOG_BYTES).await
    }

    pub async fn annotations(&self, repository: &Repository, check: u64) -> Result<Vec<Annotation>> {
        self.list_if_permitted(&format!("repos/{repository}/check-runs/{check}/annotations"), None).await
    }

    pub async fn statuses(&self, repository: &Repository, commit: &str) -> Result<Vec<CommitStatus>> {
        self.list_if_permitted(&format!("repos/{repository}/commits/{commit}/status"), Some("statuses")).await
    }
}

fn path(kind: &str, Thread { repository, number }: &Thread, rest: &str) -> String {
    format!("repos/{repository}/{kind}/{number}{rest}")
}
