//! Who pays for the model: the choice between a key and a subscription, and waiting out a limit.

use std::time::Duration;

use super::Runner;
use super::approvals::Asker;
use crate::acp::{Profile, Quirk};
use crate::config::{Payer, ProjectSettings, claude_code};
use crate::problem::{Problem, Result};
use crate::process::{Environment, clock_time, now};
use crate::run::{Choice, Decision, Event, Question, Request, State, Step, StepKind, StepStatus, Throttle, Timestamp};
use crate::supervisor::runner::Job;
use crate::text::one_line;

const KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
const SUBSCRIPTION: &str = "Subscription";
const API_KEY: &str = "API key";
/// With no reset time, the wait doubles from the first to the longest.
const FIRST_WAIT: u64 = 30_000;
const LONGEST_WAIT: u64 = 1_800_000;
const MOST_RETRIES: u32 = 20;

impl Runner {
    /// Takes the key out of the environment if the subscription is to pay. Says whether the agent may start.
    pub(super) fn settle_payer(&mut self, profile: &Profile, environment: &mut Environment) -> Result<bool> {
        let has_both = profile.has(Quirk::ClaudeAccount)
            && environment.get(KEY_VARIABLE).is_some()
            && !profile.sets(KEY_VARIABLE)
            && claude_code::has_subscription(environment);
        let payer = if has_both { self.project_settings()?.payers.remove(&profile.name) } else { Some(Payer::ApiKey) };
        if payer == Some(Payer::Subscription) {
            environment.0.remove(KEY_VARIABLE);
        }
        if payer.is_some() {
            // Another run of the project may have had the answer.
            self.withdraw(|_, asker| matches!(asker, Some(Asker::Payer)));
        } else if !self.askers.values().any(|asker| matches!(asker, Asker::Payer)) {
            let question = format!(
                "{KEY_VARIABLE} is set in your shell, and {} would bill it instead of your subscription. Which should pay in this project?",
                profile.title
            );
            let choices = [(SUBSCRIPTION, "The key is kept from the agent."), (API_KEY, "Billed by the token.")];
            let options = choices
                .map(|(label, description)| Choice { label: label.to_owned(), description: description.to_owned() });
            self.ask(Question { question, options: options.into(), ..Question::default() }, Asker::Payer);
        }
        Ok(payer.is_some())
    }

    pub(super) async fn decide_payer(&mut self, request: &Request, decision: Decision) -> Result<()> {
        let answer =
            if let Decision::Answer { text } = &decision { text.trim().to_lowercase() } else { "1".to_owned() };
        let (payer, label) = match answer.as_str() {
            "1" | "subscription" => (Payer::Subscription, SUBSCRIPTION),
            "2" | "key" | "api key" => (Payer::ApiKey, API_KEY),
            _ => {
                return Err(Problem::usage(
                    format!("`{answer}` is not one of the choices"),
                    format!("Answer `{SUBSCRIPTION}` or `{API_KEY}`."),
                ));
            }
        };
        let assignment = self.run().assignment.clone();
        ProjectSettings::choose_payer(&self.hub.folders, &assignment.project, &assignment.agent, payer)?;
        self.askers.remove(&request.id);
        self.recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
        self.close_question(request, StepStatus::Ok, label);
        let (runs, _) = self.hub.journal.runs(Some(&assignment.project)).await?;
        let asking = runs.iter().filter(|run| run.phase == State::Starting && !run.requests.is_empty());
        asking.for_each(|run| drop(self.hub.submit(run.id, Job::Wake, None)));
        Ok(())
    }

    /// The run queues until the limit resets, and then goes on by itself.
    pub(super) async fn wait_out_limit(&mut self, said: String, resets: Option<Timestamp>) {
        self.limits_met += 1;
        if self.limits_met > MOST_RETRIES {
            self.limits_met = 0;
            let cause = format!("the agent is still over its limit after {MOST_RETRIES} tries: {said}");
            return self.fail(Problem::new(cause, "Raise the limit or change the model, then resume the run.")).await;
        }
        self.end_agent().await;
        if !self.run().phase.is_active() {
            return;
        }
        let resets = resets.filter(|&resets| resets > now());
        let backoff = (FIRST_WAIT << (self.limits_met - 1)).min(LONGEST_WAIT);
        let retry = resets.map_or(now() + backoff, |resets| resets.saturating_add(1000));
        let summary = match resets {
            Some(resets) => {
                format!("Reached a usage limit; it resets at {}, and the run resumes then", clock_time(resets))
            }
            None => format!("Reached a rate limit; the run tries again at {}", clock_time(retry)),
        };
        let step = self.add_step(Step::new(StepKind::Other, StepStatus::Failed, &summary));
        self.recorder.add_text(step, &said);
        if self.run().outbox.iter().all(|note| note.can_wait) {
            self.queue(super::prompts::CONTINUE.to_owned(), None);
        }
        self.enter(State::Queued, None);
        self.recorder.record(Event::Activity(Some(summary)));
        self.recorder.record(Event::Throttled(Throttle { said: one_line(&said, 300), resets, retry }));
    }

    /// How long until it is worth looking again. A clock that sleeps with the laptop is no guide, so at most a minute.
    pub(super) fn throttled_for(&self) -> Option<Duration> {
        let left = self.run().throttle.as_ref()?.retry.checked_sub(now()).filter(|&left| left > 0)?;
        Some(Duration::from_millis(left.min(60_000)))
    }
}
