//! Reasons to hold a run that no request would reveal: loops, silence, and denied commands that ran unasked.

use std::time::Duration;

use tokio::time::Instant;

use super::tracked::{Status, Tracked};
use crate::policy::{Policy, Rules};
use crate::run::{Action, ApprovalMode, Location, StepNumber};
use crate::supervisor::recorder::Recorder;
use crate::watchdog::{Observation, Pattern, Symptom, Watchdog};

/// Some agents call a command running just before they ask about it.
const TIME_TO_ASK: Duration = Duration::from_secs(2);
/// Settings are read again this often for steps that ran unasked, which may come by the thousand.
const RULES_LIFETIME: Duration = Duration::from_secs(1);

pub struct Oversight {
    watchdog: Watchdog,
    symptom: Option<Symptom>,
    /// Commands that have not asked, and from when each counts as running unasked.
    unasked: Vec<(StepNumber, Action, Instant)>,
    rules: Option<(Rules, Instant)>,
    last_heard: Instant,
}

impl Default for Oversight {
    fn default() -> Self {
        Self {
            watchdog: Watchdog::default(),
            symptom: None,
            unasked: Vec::new(),
            rules: None,
            last_heard: Instant::now(),
        }
    }
}

impl Oversight {
    pub fn observe(&mut self, observation: Observation<'_>) {
        if matches!(observation, Observation::UserMessage) {
            (self.symptom, self.last_heard) = (None, Instant::now());
        }
        if matches!(observation, Observation::Call) {
            self.symptom.take_if(|symptom| symptom.pattern == Pattern::TalkWithoutWork);
        }
        let symptom = self.watchdog.observe(observation);
        // Within one batch of steps, the agent has had no chance to heed a nudge.
        self.symptom = self.symptom.take().or(symptom);
    }

    pub(super) fn observe_action(&mut self, tracked: &Tracked, changed_files: bool) {
        if let Status::Ended { failed, stopped: false, output, .. } = &tracked.status {
            let Tracked { action, batch, parent, .. } = tracked;
            // Several subagents that read the same file are not repeating themselves.
            let of_subagent =
                parent.map(|parent| Action { arguments: format!("{parent} {}", action.arguments), ..action.clone() });
            let action = of_subagent.as_ref().unwrap_or(action);
            self.observe(Observation::Action { action, failed: *failed, output, changed_files, batch: *batch });
        }
    }

    pub(super) fn note_unasked(&mut self, step: StepNumber, action: &Action, has_ended: bool) {
        let known =
            self.unasked.iter().position(|(known, ..)| *known == step).map(|index| self.unasked.swap_remove(index).2);
        let due = if has_ended { Instant::now() } else { known.unwrap_or(Instant::now() + TIME_TO_ASK) };
        self.unasked.push((step, action.clone(), due));
    }

    pub(super) fn note_asked(&mut self, step: StepNumber) {
        self.unasked.retain(|(known, ..)| *known != step);
    }

    pub fn observe_messages(&mut self, recorder: &mut Recorder) {
        (0..recorder.take_ended_messages()).for_each(|_| self.observe(Observation::AgentMessage));
    }

    pub fn note_activity(&mut self) {
        self.last_heard = Instant::now();
    }

    pub fn has_symptom(&self) -> bool {
        self.symptom.is_some()
    }

    /// An agent that `is_busy` has a reason to be silent.
    pub fn take_symptom(&mut self, is_busy: bool) -> Option<Symptom> {
        if is_busy {
            self.note_activity();
        }
        let silent_for = self.last_heard.elapsed().as_millis() as u64;
        self.symptom.take().or_else(|| self.watchdog.check_silence(silent_for, is_busy))
    }

    pub fn forget_symptom(&mut self) {
        self.symptom = None;
    }

    pub fn forget_unasked(&mut self) {
        self.unasked.clear();
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.unasked.iter().map(|(.., due)| *due).min()
    }

    /// A step that ran unasked, and the rule that denies it. `read_rules` gets the last rules that could be read.
    pub fn broken_rule(
        &mut self,
        mode: ApprovalMode,
        read_rules: impl FnOnce(Option<Rules>) -> Rules,
    ) -> Option<(StepNumber, String)> {
        let due: Vec<_> = self.unasked.extract_if(.., |(.., due)| *due <= Instant::now()).collect();
        if !due.is_empty() && self.rules.as_ref().is_none_or(|(_, read)| read.elapsed() > RULES_LIFETIME) {
            self.rules = Some((read_rules(self.rules.take().map(|(rules, _)| rules)), Instant::now()));
        }
        let (rules, _) = self.rules.as_ref().filter(|(rules, _)| !rules.deny.is_empty())?;
        let policy = Policy::new(mode, rules, &|path| Location::Outside { path: path.to_owned() });
        due.iter().find_map(|(step, action, _)| Some((*step, policy.denies(action)?)))
    }
}
