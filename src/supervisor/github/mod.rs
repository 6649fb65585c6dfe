//! Issues as tasks, pull requests, and the polling that brings comments back.
//!
//! Tokens come with clients and stay in memory, so a project is polled only once a client has brought one.

mod access;
mod feedback;
mod issue;
mod poller;
mod publish;
mod replies;
mod watcher;
mod wording;

use std::sync::Arc;

pub use access::Github;
pub use poller::{recover, resume};

use crate::problem::Result;
use crate::process::Environment;
use crate::protocol::{GithubCommand, Reply};
use access::Access;

pub async fn answer(github: &Arc<Github>, command: GithubCommand, environment: Environment) -> Result<Reply> {
    let hub = github.hub();
    match command {
        GithubCommand::ReadIssue { project, address } => {
            let access = Access::open(github, &project, environment).await?;
            issue::read(&access, address).await.map(|task| Reply::Issue(Box::new(task)))
        }
        GithubCommand::Publish { run, wishes, dry_run } => {
            let access = Access::open(github, &hub.run(run).await?.assignment.project, environment).await?;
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
            let access = Access::open(github, &order.assignment.project, environment).await?;
            watcher::begin(&access, *order).await?;
            poller::start(access.clone());
            watcher::status(&access).await
        }
        GithubCommand::StopWatching { project } => {
            watcher::end(hub, &project)?;
            github.poll_now(&project);
            Ok(Reply::Watcher(None))
        }
        GithubCommand::ShowWatcher { project } => {
            watcher::status(&Access::open(github, &project, environment).await?).await
        }
    }
}
