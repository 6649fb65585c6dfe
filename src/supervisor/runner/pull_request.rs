//! A run's part in its pull request. The network is `supervisor::github`'s, so that no job waits for it here.

use tokio::sync::oneshot;

use super::Runner;
use crate::problem::{Problem, Result};
use crate::run::{
    Acceptance, Delivery, Event, FilePath, GithubEvent, Mention, Pick, PullRequest, PullRequestState, Shipment,
    Speaker, State, Step, StepKind, StepStatus,
};
use crate::text::{count, one_line};
use crate::workspace::{BranchRequest, Draft};

/// Failed checks alone send a run back this often in a row. Some cannot be fixed from a workspace.
const MOST_CHECK_ROUNDS: usize = 3;

pub enum PullRequestJob {
    /// Fails unless these changes can be accepted now.
    Draft {
        paths: Vec<FilePath>,
        force: bool,
        answer: oneshot::Sender<Draft>,
    },
    /// Makes the shipment's commit, and records the shipment with it.
    Commit {
        shipment: Box<Shipment>,
        message: String,
    },
    /// The shipment is on the branch of this pull request.
    Arrived(PullRequest),
    Changed(PullRequest),
    Hear(Vec<Feedback>),
    Answered(Mention),
    Trouble(Option<Problem>),
}

/// A comment, a review or a failed check.
pub struct Feedback {
    pub key: String,
    pub summary: String,
    pub kind: FeedbackKind,
}

pub enum FeedbackKind {
    Words {
        text: String,
        mention: Option<Mention>,
    },
    FailedCheck {
        text: String,
    },
    /// By somebody who is not allowed. The user is told so, and the agent nothing.
    Ignored,
}

fn picks(paths: &[FilePath]) -> Vec<Pick> {
    paths.iter().map(|path| Pick { path: path.clone(), lines: None }).collect()
}

impl Runner {
    pub(super) async fn serve_pull_request(&mut self, job: PullRequestJob) -> Result<()> {
        match job {
            PullRequestJob::Draft { paths, force, answer } => {
                self.refuse_if_discarded()?;
                self.unshelve().await?;
                self.require_acceptable(force).await?;
                let now = self.head()?;
                let first = self.run().start.unwrap_or(now.checkpoint);
                let _ = answer.send(self.in_workspace(move |space| space.draft(now, &picks(&paths), first)).await?);
            }
            PullRequestJob::Commit { shipment, message } => self.commit_shipment(*shipment, message).await?,
            PullRequestJob::Arrived(pull_request) => self.note_arrival(pull_request).await,
            PullRequestJob::Changed(pull_request) => {
                let verb = match pull_request.state {
                    PullRequestState::Open => "reopened",
                    PullRequestState::Merged => "merged",
                    PullRequestState::Closed => "closed without a merge",
                };
                if self.run().github.pull_request.as_ref().is_none_or(|known| known.state != pull_request.state) {
                    self.report(StepStatus::Ok, &format!("Pull request #{} was {verb}", pull_request.thread.number));
                }
                self.tie(GithubEvent::PullRequest(pull_request));
            }
            PullRequestJob::Hear(feedback) => self.hear_feedback(feedback).await?,
            PullRequestJob::Answered(mention) => {
                self.report(StepStatus::Ok, &format!("Replied on {}", mention.thread));
                self.tie(GithubEvent::Answered(mention.key));
            }
            PullRequestJob::Trouble(trouble) => {
                if let Some(problem) = &trouble {
                    self.report(StepStatus::Failed, &format!("GitHub: {problem}"));
                }
                self.tie(GithubEvent::Trouble(trouble));
            }
        }
        Ok(())
    }

    fn tie(&mut self, event: GithubEvent) {
        self.recorder.record(Event::Github(Box::new(event)));
    }

    fn report(&mut self, status: StepStatus, text: &str) {
        let summary = one_line(text.lines().next().unwrap_or_default(), 160);
        let more = if summary == text { "" } else { text };
        let step = self.add_step(Step::new(StepKind::Other, status, summary));
        self.recorder.add_text(step, more);
    }

    async fn commit_shipment(&mut self, shipment: Shipment, message: String) -> Result<()> {
        self.refuse_if_discarded()?;
        self.require_acceptable(true).await?;
        let (now, chosen) = (self.head()?, picks(&shipment.paths));
        if now.files != shipment.files {
            let cause = format!("{}'s files changed after the preview, so nothing was pushed", self.run().name());
            return Err(Problem::new(cause, "Accept it again."));
        }
        let request =
            BranchRequest { name: shipment.route.branch.clone(), message, previous: shipment.previous.clone() };
        let commit = self.in_workspace(move |workspace| workspace.commit_for_push(now, &chosen, &request)).await?;
        self.tie(GithubEvent::Shipment(Shipment { commit, ..shipment }));
        Ok(())
    }

    async fn note_arrival(&mut self, pull_request: PullRequest) {
        let Some(shipment) = self.run().github.shipment.clone() else { return };
        let (number, commit) = (pull_request.thread.number, shipment.commit.clone());
        let summary = if self.run().github.pull_request.as_ref().is_none_or(|known| known.thread != pull_request.thread)
        {
            Some(format!("Opened pull request #{number} with commit {commit:.8}"))
        } else {
            (shipment.previous.as_ref() != Some(&commit))
                .then(|| format!("Pushed {commit:.8} to pull request #{number}"))
        };
        if let Some(summary) = summary {
            let step =
                self.add_step(Step { irreversible: true, ..Step::new(StepKind::Decision, StepStatus::Ok, summary) });
            self.recorder.add_text(step, &pull_request.url);
        }
        let files = shipment.paths.is_empty().then_some(shipment.files);
        let acceptance = Acceptance::Branch { name: shipment.route.branch.clone(), commit, files };
        if self.run().acceptances.last() != Some(&acceptance) {
            self.recorder.record(Event::Accepted(acceptance));
        }
        self.tie(GithubEvent::Shipment(Shipment { has_arrived: true, ..shipment }));
        self.tie(GithubEvent::PullRequest(pull_request));
        // It may have been woken or discarded during the push.
        let has_moved_on = self.run().phase.is_active() || self.run().phase == State::Discarded;
        if !has_moved_on && files.is_some() && files == self.run().head.map(|head| head.files) {
            self.withdraw_requests();
            self.enter(State::Accepted, None);
            self.wind_up().await;
        }
    }

    /// What was heard is recorded together with the messages, so that a restart neither loses nor repeats one.
    async fn hear_feedback(&mut self, mut feedback: Vec<Feedback>) -> Result<()> {
        self.refuse_if_discarded()?;
        feedback.retain(|item| !self.run().github.heard.contains(&item.key));
        let has_words = feedback.iter().any(|item| matches!(item.kind, FeedbackKind::Words { .. }));
        let has_checks = feedback.iter().any(|item| matches!(item.kind, FeedbackKind::FailedCheck { .. }));
        // A run that the user paused, or that waits for them, stays so: a comment must not lift a budget's alert.
        let is_done = matches!(self.run().state(), State::Ready | State::Accepted);
        let rounds = if has_words { 0 } else { self.run().github.check_rounds + usize::from(has_checks && is_done) };
        let wakes = is_done && (has_words || (has_checks && rounds <= MOST_CHECK_ROUNDS));
        if has_words || has_checks {
            self.unshelve().await?;
        }
        self.tie(GithubEvent::Heard(feedback.iter().map(|item| item.key.clone()).collect()));
        self.tie(GithubEvent::CheckRounds(rounds));
        for Feedback { summary, kind, .. } in feedback {
            match kind {
                FeedbackKind::Words { text, mention } => {
                    self.pass_on(&summary, text);
                    mention.into_iter().for_each(|mention| self.tie(GithubEvent::Mentioned(mention)));
                }
                FeedbackKind::FailedCheck { text } => self.pass_on(&summary, text),
                FeedbackKind::Ignored => self.report(StepStatus::Denied, &summary),
            }
        }
        if wakes {
            self.wake();
        } else if is_done && has_checks {
            self.tie(GithubEvent::CheckRounds(0));
            let summary = format!("The pull request's checks still fail after {}", count(MOST_CHECK_ROUNDS, "attempt"));
            self.raise_alert(summary, "Look at the checks. Resume the run to let it try again.").await?;
        }
        Ok(())
    }

    fn pass_on(&mut self, summary: &str, text: String) {
        let step = self.add_step(Step {
            speaker: Some(Speaker::User),
            delivery: Some(Delivery::Queued),
            ..Step::new(StepKind::Message, StepStatus::Running, one_line(summary, 200))
        });
        self.recorder.add_text(step, &text);
        self.queue(text, Some(step));
    }
}
