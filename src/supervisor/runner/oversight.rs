//! Reasons to hold a run that no request would reveal: loops, spent budgets, and denied commands that ran unasked.

use std::time::Duration;

use tokio::time::Instant;

use super::Runner;
use super::actions::{ActionStep, Course};
use crate::config::Settings;
use crate::policy::{Policy, Rules};
use crate::problem::Result;
use crate::process::now;
use crate::run::{Action, Event, Location, RequestDetail, Spending, State, Step, StepKind, StepNumber, StepStatus};
use crate::text::one_line;
use crate::watchdog::{Finding, Observation, Pattern, Response, Watchdog};

/// Some agents call a command running just before they ask about it.
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const SILENCE_CHECK: Duration = Duration::from_secs(30);
/// Settings are read again this often for steps that ran unasked, which may come by the thousand.
const RULES_LIFETIME: Duration = Duration::from_secs(1);

pub struct Oversight {
    watchdog: Watchdog,
    finding: Option<Finding>,
    /// Commands that have not asked, and from when each counts as running unasked.
    unasked: Vec<(StepNumber, Action, Instant)>,
    rules: Option<(Rules, Instant)>,
    pub last_heard: Instant,
}

impl Oversight {
    pub fn new() -> Self {
        Self {
            watchdog: Watchdog::default(),
            finding: None,
            unasked: Vec::new(),
            rules: None,
            last_heard: Instant::now(),
        }
    }

    pub fn observe(&mut self, observation: Observation<'_>) {
        if matches!(observation, Observation::UserMessage) {
            (self.finding, self.last_heard) = (None, Instant::now());
        }
        if matches!(observation, Observation::Call) {
            self.finding.take_if(|finding| finding.pattern == Pattern::TalkWithoutWork);
        }
        let finding = self.watchdog.observe(observation);
        // Within one batch of steps, the agent has had no chance to heed a nudge.
        self.finding = self.finding.take().or(finding);
    }

    pub fn observe_action(&mut self, tracked: &ActionStep, changed_files: bool) {
        if let Course::Ended { failed, stopped: false, output, .. } = &tracked.course {
            self.observe(Observation::Action { action: &tracked.action, failed: *failed, output, changed_files });
        }
    }

    pub fn note_unasked(&mut self, step: StepNumber, action: &Action, has_ended: bool) {
        let known =
            self.unasked.iter().position(|(known, ..)| *known == step).map(|index| self.unasked.swap_remove(index).2);
        let due = if has_ended { Instant::now() } else { known.unwrap_or(Instant::now() + TIME_TO_ASK) };
        self.unasked.push((step, action.clone(), due));
    }

    pub fn note_asked(&mut self, step: StepNumber) {
        self.unasked.retain(|(known, ..)| *known != step);
    }
}

impl Runner {
    /// The user's, the project's and this run's own, as they are now.
    pub(super) fn rules(&self) -> Result<Rules> {
        let project = self.project_settings()?.rules;
        let own = Rules { allow: self.run().allowed.clone(), deny: Vec::new() };
        Ok(Settings::load(&self.hub.folders)?.rules.with(project).with(own))
    }

    pub(super) fn oversight_deadline(&self) -> Option<Instant> {
        let is_at_work = self.run().state() == State::Working;
        let time_left =
            self.run().time_left(now()).filter(|_| is_at_work).map(|left| Duration::from_millis(left.min(1 << 40)));
        let waits = time_left.into_iter().chain(is_at_work.then_some(SILENCE_CHECK)).map(|wait| Instant::now() + wait);
        waits.chain(self.oversight.unasked.iter().map(|(.., due)| *due)).min()
    }

    pub(super) async fn oversee(&mut self) -> Result<()> {
        if let Some((step, rule)) = self.broken_rule() {
            let remedy = "The agent did not ask first, so it could not be stopped. See what it did; a rollback restores files only.";
            return self.raise_alert(format!("Step {step} ran unasked, and the rule `{rule}` denies it"), remedy).await;
        }
        if !self.run().phase.is_active() {
            self.oversight.finding = None;
            return Ok(());
        }
        let is_in_turn = self.is_in_turn();
        // A turn that has ended may still be verified; the budget only stops further work.
        let would_work = is_in_turn || self.run().outbox.iter().any(|note| !note.can_wait);
        if let Some(budget) = self.run().spent_budget(now()).filter(|_| would_work) {
            let remedy = &format!(
                "Its work is kept: `foredeck diff {}` shows it. Resume the run or send it a message to grant the same budget again.",
                self.run().name()
            );
            return self.raise_alert(format!("Spent its budget of {budget}"), remedy).await;
        }
        let is_busy = !is_in_turn
            || self.verification.is_some()
            || !self.run().requests.is_empty()
            || self.actions.values().any(|action| !action.has_ended());
        if is_busy {
            self.oversight.last_heard = Instant::now();
        }
        let silent_for = self.oversight.last_heard.elapsed().as_millis() as u64;
        match self.oversight.finding.take().or_else(|| self.oversight.watchdog.check_silence(silent_for, is_busy)) {
            Some(Finding { summary, advice, response: Response::Nudge, .. }) => {
                let step = self.add_step(Step::new(
                    StepKind::Decision,
                    StepStatus::Ok,
                    one_line(&format!("Nudged the agent: {summary}"), 160),
                ));
                self.recorder.add_text(step, &advice);
                self.queue(advice, None);
            }
            // A nudge that has not reached the agent yet cannot have been ignored.
            Some(Finding { pattern, .. }) if pattern != Pattern::Silence && !self.run().outbox.is_empty() => {}
            Some(Finding { summary, .. }) => {
                self.raise_alert(summary, "A nudge did not help. Redirect it, roll back, or let it carry on.").await?
            }
            None => {}
        }
        Ok(())
    }

    /// Whether a call that asks now must not go ahead, because the run is about to be nudged or held.
    pub(super) fn must_intervene(&self) -> bool {
        self.run().spent_budget(now()).is_some() || self.oversight.finding.is_some()
    }

    fn broken_rule(&mut self) -> Option<(StepNumber, String)> {
        let due: Vec<_> = self.oversight.unasked.extract_if(.., |(.., due)| *due <= Instant::now()).collect();
        if !due.is_empty() && self.oversight.rules.as_ref().is_none_or(|(_, read)| read.elapsed() > RULES_LIFETIME) {
            let last_good = self.oversight.rules.take().map_or_else(|| self.settings.rules.clone(), |(rules, _)| rules);
            self.oversight.rules = Some((self.rules().unwrap_or(last_good), Instant::now()));
        }
        let (rules, _) = self.oversight.rules.as_ref().filter(|(rules, _)| !rules.deny.is_empty())?;
        let policy = Policy {
            mode: self.run().assignment.approve,
            rules,
            locate: &|path| Location::Outside { path: path.to_owned() },
        };
        due.iter().find_map(|(step, action, _)| Some((*step, policy.denies(action)?)))
    }

    /// Stops the run with its work saved, until the user has looked.
    pub(super) async fn raise_alert(&mut self, summary: String, remedy: &str) -> Result<()> {
        self.halt().await;
        self.enter(State::Paused, None);
        self.oversight.unasked.clear();
        let saved = self.save().await;
        let step = self.add_step(Step::new(
            StepKind::Decision,
            StepStatus::Failed,
            one_line(&format!("Held: {summary}"), 160),
        ));
        self.open_request(step, summary, RequestDetail::Alert { remedy: remedy.to_owned() });
        saved
    }

    /// A user who lets a run go on past its budget grants the same again.
    pub(super) fn renew_budget(&mut self) {
        if self.run().spent_budget(now()).is_some() {
            let spending: Spending = self.run().spending(now());
            self.recorder.record(Event::Renewed(spending));
        }
    }

    /// Whether the run may work. If not, it is queued, and woken when its turn comes.
    pub(super) fn take_slot(&mut self) -> bool {
        if self.slot != Some(true) {
            self.settings = Settings::load(&self.hub.folders).unwrap_or_else(|_| self.settings.clone());
            let has_slot = self.hub.take_slot(self.run().id, self.settings.max_running.get());
            match (has_slot, self.run().phase) {
                (true, State::Queued) => self.enter(State::Starting, None),
                (false, State::Starting | State::Working) => {
                    self.enter(State::Queued, None);
                    self.recorder.record(Event::Activity(Some("Waiting for another run to stop".to_owned())));
                }
                _ => {}
            }
            self.slot = Some(has_slot);
        }
        self.slot == Some(true)
    }
}
