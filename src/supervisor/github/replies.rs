//! Answering a mention with the outcome, once.

use super::access::Access;
use super::publish::{Consent, publish};
use super::wording;
use crate::problem::Result;
use crate::run::{Mention, PullRequestWishes, Run, State};
use crate::supervisor::job::PullRequestJob;
use crate::text::count;

/// A run that is paused or waits for its user has no outcome yet.
pub(super) async fn answer_mentions(access: &Access, run: &Run, opens_pull_request: bool) -> Result<()> {
    let mentions = run.unanswered_mentions();
    if mentions.is_empty() || !matches!(run.state(), State::Ready | State::Accepted | State::Failed | State::Discarded)
    {
        return Ok(());
    }
    let is_unpublished = run.state() == State::Ready && run.unaccepted().files > 0 && run.github.pull_request.is_none();
    let published = match opens_pull_request && is_unpublished {
        true => publish(access, run.id, PullRequestWishes::default(), Consent::Standing).await.map(drop),
        false => Ok(()),
    };
    let text = outcome(access, &access.hub.run(run.id).await?).await?;
    for mention in mentions {
        post_once(access, &mention, &text).await?;
        access.tell(run.id, PullRequestJob::Answered(mention)).await?;
    }
    published
}

/// Errors are not quoted: they may name paths and settings of this machine.
async fn outcome(access: &Access, run: &Run) -> Result<String> {
    let (name, size) = (run.name(), run.unaccepted());
    let is_pushed =
        run.github.shipment.as_ref().zip(run.head).is_some_and(|(it, head)| it.has_arrived && it.files == head.files);
    let standing = match (run.phase, run.github.pull_request.as_ref().filter(|_| is_pushed)) {
        (State::Failed, _) => return Ok(format!("The run `{name}` failed. Its log is with whoever runs Foredeck.")),
        (State::Discarded, _) => return Ok(format!("The run `{name}` was discarded.")),
        (_, Some(pull_request)) => format!("Its work is in {}.", pull_request.url),
        (State::Accepted, None) => "Its changes were accepted.".to_owned(),
        (_, None) if size.files == 0 => "It changed no files.".to_owned(),
        (_, None) => format!("Its changes ({}, {size}) await review in Foredeck.", count(size.files, "file")),
    };
    Ok(format!("The run `{name}` has finished. {standing}\n\n{}", wording::report(access, run).await?))
}

/// The thread itself is the record: a crash can come between posting and writing that down.
pub(super) async fn post_once(access: &Access, Mention { key, thread }: &Mention, text: &str) -> Result<()> {
    let (mark, login) = (wording::mark(key), access.api.login().await?);
    let comments = access.api.comments(thread).await?;
    let mut own = comments.iter().filter(|comment| login.is_none_or(|login| comment.author() == login));
    if !own.any(|comment| comment.text().ends_with(&mark)) {
        access.api.comment(thread, &format!("{text}\n\n{mark}")).await?;
    }
    Ok(())
}
