//! A run's part in its pull request. The network is `supervisor::github`'s, so that no job waits for it here.

use super::conditions::{require_acceptable, require_parents_merged};
use super::lacks::warn_of_lacks;
use crate::problem::{Problem, Result};
use crate::run::{
    Acceptance, Author, CommitWishes, Event, FilePath, GithubEvent, Pick, PullRequest, PullRequestState, Selection,
    Shipment, State, Step, StepKind, StepStatus, Waiver,
};
use crate::supervisor::files::Files;
use crate::supervisor::job::{Feedback, FeedbackKind, PullRequestJob};
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::{hold_with_alert, refuse_if_discarded, wake, withdraw_holds};
use crate::text::{count, one_line};
use crate::workspace::{CommitRequest, commit_for_push, draft_pull_request};

/// Failed checks alone send a run back this often in a row. Some cannot be fixed from a workspace.
const MOST_CHECK_ROUNDS: usize = 3;

/// What is left for the run's task to do.
#[derive(PartialEq, Eq)]
pub enum Aftermath {
    Nothing,
    Accepted,
    Woken,
}

/// Whether the job reads the run's newest checkpoint.
pub fn needs_files(job: &PullRequestJob) -> bool {
    matches!(job, PullRequestJob::Draft { .. } | PullRequestJob::Commit { .. })
}

fn selection(paths: &[FilePath]) -> Selection {
    paths.iter().map(|path| Pick { path: path.clone(), lines: None }).collect::<Vec<_>>().into()
}

pub async fn serve_pull_request(recorder: &mut Recorder, files: &mut Files, job: PullRequestJob) -> Result<Aftermath> {
    match job {
        PullRequestJob::Draft { paths, waiver, answer } => {
            let checkout = files.read_checkout().await;
            files.settle_base(recorder).await?;
            require_acceptable(recorder, files, waiver).await?;
            require_parents_merged(recorder, files, waiver).await?;
            drop(checkout);
            let now = recorder.head()?;
            let first = recorder.run().start.unwrap_or(now.checkpoint);
            let request = CommitRequest::new(recorder.run(), now, selection(&paths), CommitWishes::default());
            let pushed = recorder.run().followed_pull_request().and(recorder.run().github.shipment.clone());
            let previous = pushed.and_then(|it| if it.has_arrived { Some(it.commit) } else { it.previous });
            let mut draft = files
                .read(move |workspace| draft_pull_request(&request, workspace, first, previous.as_deref()))
                .await?;
            if let Some(start) = &draft.start {
                draft.warnings = warn_of_lacks(recorder, files, start).await;
            }
            let _ = answer.send(draft);
        }
        PullRequestJob::Commit { shipment, wishes } => commit(recorder, files, *shipment, wishes).await?,
        PullRequestJob::Arrived(pull_request) => return Ok(note_arrival(recorder, pull_request)),
        PullRequestJob::Changed(pull_request) => {
            let verb = match pull_request.state {
                PullRequestState::Open => "reopened",
                PullRequestState::Merged => "merged",
                PullRequestState::Closed => "closed without a merge",
            };
            if recorder.run().github.pull_request.as_ref().is_none_or(|known| known.state != pull_request.state) {
                report(recorder, StepStatus::Ok, &format!("Pull request #{} was {verb}", pull_request.thread.number));
            }
            record(recorder, GithubEvent::PullRequest(pull_request));
        }
        PullRequestJob::Hear(feedback) => return hear_feedback(recorder, feedback),
        PullRequestJob::Answered(mention) => {
            report(recorder, StepStatus::Ok, &format!("Replied on {}", mention.thread));
            record(recorder, GithubEvent::Answered(mention.key));
        }
        PullRequestJob::Trouble(trouble) => {
            if let Some(problem) = &trouble {
                report(recorder, StepStatus::Failed, &format!("GitHub: {problem}"));
            }
            record(recorder, GithubEvent::Trouble(trouble));
        }
    }
    Ok(Aftermath::Nothing)
}

fn record(recorder: &mut Recorder, event: GithubEvent) {
    recorder.record(Event::Github(Box::new(event)));
}

fn report(recorder: &mut Recorder, status: StepStatus, text: &str) {
    let summary = one_line(text.lines().next().unwrap_or_default(), 160);
    let more = if summary == text { "" } else { text };
    let step = recorder.report(status, summary);
    recorder.add_text(step, more);
}

async fn commit(recorder: &mut Recorder, files: &mut Files, shipment: Shipment, wishes: CommitWishes) -> Result<()> {
    require_acceptable(recorder, files, Waiver::Everything).await?;
    let (now, chosen) = (recorder.head()?, selection(&shipment.paths));
    if now.files != shipment.files {
        let cause = format!("{}'s files changed after the preview, so nothing was pushed", recorder.run().name());
        return Err(Problem::new(cause, "Accept it again."));
    }
    let request = CommitRequest::new(recorder.run(), now, chosen, wishes);
    let (branch, previous) = (shipment.route.branch.clone(), shipment.previous.clone());
    let (commit, receipt) =
        files.read(move |workspace| commit_for_push(&request, workspace, &branch, previous.as_deref())).await?;
    record(recorder, GithubEvent::Shipment(Box::new(Shipment { commit, receipt: Some(receipt), ..shipment })));
    Ok(())
}

fn note_arrival(recorder: &mut Recorder, pull_request: PullRequest) -> Aftermath {
    let Some(shipment) = recorder.run().github.shipment.clone() else { return Aftermath::Nothing };
    let (number, commit) = (pull_request.thread.number, shipment.commit.clone());
    let summary = if recorder.run().github.pull_request.as_ref().is_none_or(|known| known.thread != pull_request.thread)
    {
        Some(format!("Opened pull request #{number} with commit {commit:.8}"))
    } else {
        (shipment.previous.as_ref() != Some(&commit)).then(|| format!("Pushed {commit:.8} to pull request #{number}"))
    };
    if let Some(summary) = summary {
        let step = recorder.add_step(
            Author::User,
            Step { irreversible: true, ..Step::new(StepKind::Decision, StepStatus::Ok, summary) },
        );
        recorder.add_text(step, &pull_request.url);
    }
    let files = shipment.paths.is_empty().then_some(shipment.files);
    let acceptance =
        Acceptance::Branch { name: shipment.route.branch.clone(), commit, files, receipt: shipment.receipt };
    if recorder.run().acceptances.last() != Some(&acceptance) {
        recorder.record(Event::Accepted(acceptance));
    }
    record(recorder, GithubEvent::Shipment(Box::new(Shipment { has_arrived: true, ..shipment })));
    record(recorder, GithubEvent::PullRequest(pull_request));
    // It may have been woken or discarded during the push.
    let run = recorder.run();
    if run.phase.is_active()
        || run.phase == State::Discarded
        || files.is_none()
        || files != run.head.map(|head| head.files)
    {
        return Aftermath::Nothing;
    }
    withdraw_holds(recorder);
    recorder.enter(State::Accepted, None);
    Aftermath::Accepted
}

/// What was heard is recorded together with the messages, so that a restart neither loses nor repeats one.
fn hear_feedback(recorder: &mut Recorder, mut feedback: Vec<Feedback>) -> Result<Aftermath> {
    let run = recorder.run();
    refuse_if_discarded(run)?;
    feedback.retain(|item| !run.github.heard.contains(&item.key));
    let has_words = feedback.iter().any(|item| matches!(item.kind, FeedbackKind::Words { .. }));
    let has_checks = feedback.iter().any(|item| matches!(item.kind, FeedbackKind::FailedCheck { .. }));
    // A run that the user paused, or that waits for them, stays so: a comment must not lift a budget's alert.
    let is_done = matches!(run.state(), State::Ready | State::Accepted);
    let rounds = if has_words { 0 } else { run.github.check_rounds + usize::from(has_checks && is_done) };
    let is_woken = is_done && (has_words || (has_checks && rounds <= MOST_CHECK_ROUNDS));
    record(recorder, GithubEvent::Heard(feedback.iter().map(|item| item.key.clone()).collect()));
    record(recorder, GithubEvent::CheckRounds(rounds));
    for Feedback { summary, kind, .. } in feedback {
        match kind {
            FeedbackKind::Words { text, mention } => {
                recorder.post(&one_line(&summary, 200), text);
                if let Some(mention) = mention {
                    record(recorder, GithubEvent::Mentioned(mention));
                }
            }
            FeedbackKind::FailedCheck { text } => recorder.post(&one_line(&summary, 200), text),
            FeedbackKind::Ignored => report(recorder, StepStatus::Denied, &summary),
        }
    }
    if is_woken {
        wake(recorder, false);
    } else if is_done && has_checks {
        record(recorder, GithubEvent::CheckRounds(0));
        recorder.enter(State::Paused, None);
        let summary = format!("The pull request's checks still fail after {}", count(MOST_CHECK_ROUNDS, "attempt"));
        hold_with_alert(recorder, summary, "Look at the checks. Resume the run to let it try again.");
    }
    Ok(if is_woken { Aftermath::Woken } else { Aftermath::Nothing })
}
