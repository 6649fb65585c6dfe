//! Running verifiers while the agent is blocked or idle, and keeping what they write out of the run.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Runner;
use super::actions::{ActionStep, Course};
use crate::acp::{AgentEvent, CallStatus};
use crate::goal::{Examination, Findings, Verifier};
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::run::{ActionKind, Event, GoalChange, Head, ObjectId};
use crate::workspace::Writer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// Before the first prompt.
    Baseline,
    /// The tests are counted on the run's base, with its changes taken out for the moment.
    NewBase,
    /// The agent waits in `submit`.
    Submission,
    TurnEnd {
        covers_everything: bool,
    },
}

pub struct Verification {
    pub occasion: Occasion,
    task: JoinHandle<Findings>,
    stop: watch::Sender<()>,
    began: Instant,
    /// The files as the agent left them.
    clean: Head,
}

impl Verification {
    pub async fn finished(&mut self) -> Option<Findings> {
        (&mut self.task).await.ok()
    }
}

/// A verification that has ended, with the workspace tidied after it.
pub struct Examined {
    pub findings: Findings,
    pub before: ObjectId,
    pub files: ObjectId,
    pub milliseconds: u64,
}

/// A call of unknown kind is not among them: from some agents, that is how `submit` itself looks.
fn writes(kind: ActionKind) -> bool {
    kind.may_change_files() && kind != ActionKind::Other
}

impl Runner {
    /// Whether an action that could write is under way. One that is only announced may be queued behind `submit`.
    pub(super) fn is_agent_writing(&self) -> bool {
        self.calls.iter().any(|(id, step)| {
            self.actions.get(step).is_some_and(|tracked| {
                let is_queued = matches!(tracked.course, Course::Announced) && self.goals.unstarted.contains(id);
                writes(tracked.action.kind) && !tracked.has_ended() && !is_queued
            })
        })
    }

    /// Its updates and its tool calls come by different ways, so a call can overtake what it did before.
    pub(super) fn is_agent_unheard(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.agent.events.is_empty())
    }

    /// Raises an alert instead if a protected file has changed.
    pub(super) async fn begin_verification(&mut self, occasion: Occasion, examination: Examination) -> Result<()> {
        self.save().await?;
        // No checkpoint is recorded while a call is open.
        let has_open_call = self.actions.values().any(ActionStep::may_write);
        let clean = if has_open_call { self.scan().await?.head } else { self.head()? };
        if occasion == Occasion::Submission && self.is_agent_unheard() {
            return Ok(());
        }
        if !matches!(occasion, Occasion::Baseline | Occasion::NewBase) && !self.guard_protected_files(clean).await? {
            return Ok(());
        }
        let (stop, stopped) = watch::channel(());
        let mut verifier = Verifier {
            launcher: self.launcher()?,
            parallel: self.settings.goals.parallel.get(),
            patience: Duration::from_secs(self.settings.check_timeout_seconds.min(1 << 30)),
            stop: stopped,
        };
        // So that what they write can be set aside even after a crash.
        self.recorder.record(Event::Verifying(Some(clean)));
        self.recorder.flush(Durability::Streamed).await?;
        if occasion == Occasion::NewBase {
            // Python trusts its cache of a file with the same size and second, which the run's own may have.
            verifier.launcher.environment.set("PYTHONDONTWRITEBYTECODE", "1");
            self.recorder.flush(Durability::Synced).await?;
            if let Err(problem) = self.in_workspace(move |workspace| workspace.show_base(clean)).await {
                return self.set_aside_output(clean, Writer::Recount).await.and(Err(problem));
            }
        }
        let task = tokio::spawn(examination.carry_out(verifier));
        self.verification = Some(Verification { occasion, task, stop, began: Instant::now(), clean });
        let activity = match occasion {
            Occasion::Baseline => "Running the checks before the agent begins",
            Occasion::NewBase => "Counting the tests of your checkout",
            Occasion::Submission => "Verifying the submitted items",
            Occasion::TurnEnd { .. } => "Verifying the goal",
        };
        self.recorder.record(Event::Activity(Some(activity.to_owned())));
        Ok(())
    }

    pub(super) async fn finish_verification(&mut self, findings: Option<Findings>) -> Result<()> {
        let Some(Verification { occasion, began, clean, .. }) = self.verification.take() else { return Ok(()) };
        self.recorder.record(Event::Activity(None));
        let examined = self.tidy_up(occasion, findings, clean, began).await?;
        match occasion {
            Occasion::Baseline => self.finish_baseline(&examined).await,
            Occasion::NewBase => self.enroll_again(&examined).await,
            Occasion::Submission => self.finish_submission(&examined).await,
            Occasion::TurnEnd { covers_everything } => self.finish_round(&examined, covers_everything).await,
        }
    }

    /// Afterwards no verifier is running, and no `submit` call is left waiting.
    pub(super) async fn stop_verification(&mut self) -> Result<()> {
        let stopped = self.interrupt_verification(self.is_agent_writing()).await;
        self.release_submissions();
        stopped
    }

    /// Items that were judged in time keep their verdicts. If the agent `may_have_written`, the files
    /// stay as they are, because setting aside the verifier's writes would take the agent's too.
    async fn interrupt_verification(&mut self, may_have_written: bool) -> Result<()> {
        let Some(Verification { occasion, task, stop, began, clean }) = self.verification.take() else { return Ok(()) };
        drop(stop);
        let findings = task.await.ok();
        self.recorder.record(Event::Activity(None));
        if may_have_written {
            self.recorder.record(Event::Verifying(None));
            return Ok(());
        }
        let mut examined = self.tidy_up(occasion, findings, clean, began).await?;
        if occasion != Occasion::Submission {
            // Still a verdict, if an empty one: it carries the earlier ones over to the tidied files.
            examined.findings = Findings::default();
        }
        let verdict = self.verdict(&examined, &[]).await?;
        if verdict.items.is_some() || self.run().ledger.standing.files == Some(examined.before) {
            self.record_goal(GoalChange::Judged(verdict));
        }
        Ok(())
    }

    /// An agent that calls tools side by side is not blocked by `submit`, so its verifiers give way.
    pub(super) fn make_way_for<'a>(&'a mut self, event: &AgentEvent) -> impl Future<Output = Result<()>> + use<'a> {
        let (must_give_way, has_written) = match event {
            AgentEvent::Call(call) if call.status == CallStatus::Pending => {
                self.goals.unstarted.insert(call.id.clone());
                (false, false)
            }
            AgentEvent::Call(call) => {
                self.goals.unstarted.remove(&call.id);
                let has_written = writes(call.action.kind) && !call.is_housekeeping;
                (has_written, has_written)
            }
            AgentEvent::Permission(proposals, _) => (proposals.iter().any(|it| !it.call.is_housekeeping), false),
            AgentEvent::TurnEnded(_) | AgentEvent::Ended(_) => {
                self.goals.unstarted.clear();
                (true, false)
            }
            _ => (false, false),
        };
        async move {
            if must_give_way && self.verification.as_ref().is_some_and(|it| it.occasion == Occasion::Submission) {
                self.interrupt_verification(has_written || self.is_agent_writing()).await?;
            }
            Ok(())
        }
    }

    async fn tidy_up(
        &mut self,
        occasion: Occasion,
        findings: Option<Findings>,
        clean: Head,
        began: Instant,
    ) -> Result<Examined> {
        let milliseconds = began.elapsed().as_millis() as u64;
        let writer = if occasion == Occasion::NewBase { Writer::Recount } else { Writer::Checks };
        let files = self.set_aside_output(clean, writer).await?.files;
        let findings = findings.ok_or_else(|| Problem::internal("the checks ended without a result"))?;
        Ok(Examined { findings, before: clean.files, files, milliseconds })
    }
}
