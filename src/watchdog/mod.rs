//! Notices an agent that is getting nowhere. It nudges once, and holds the run if that goes on. Pure, with no clock.

mod patterns;
mod symptom;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::HashSet;

use crate::narrate::{self, Stage};
use crate::run::Action;
use crate::text::age;
pub use symptom::{Pattern, Response, Symptom};
use trace::Trace;

/// How many actions are remembered.
const MEMORY: usize = 20;
/// Messages in a row with no action between them.
const IDLE_MESSAGES: usize = 3;
/// Calls in a row that only repeat the plan or ask for progress. They have no step, so the user would see nothing.
const IDLE_BOOKKEEPING: usize = 20;
const SILENCE_MILLISECONDS: u64 = 10 * 60 * 1000;

#[derive(Clone, Copy, Debug)]
pub enum Observation<'a> {
    /// An action that ran to its end. Those of one `batch` were asked for together, before any of their results.
    Action { action: &'a Action, failed: bool, output: &'a str, changed_files: bool, batch: u64 },
    /// It was told of its background work. A reply to that is no idle talk.
    Notice,
    /// The agent began a tool call. Its result may be observed much later, once its files are saved.
    Call,
    /// It set its plan. `size` counts the entries, and the completed ones again.
    Plan { size: usize },
    /// It asked for its progress or submitted items.
    Bookkeeping { is_news: bool },
    /// A whole message, not a streamed piece of one.
    AgentMessage,
    /// The user spoke, or let a held run continue. The watchdog's own nudges are not this.
    UserMessage,
}

#[derive(Debug, Default)]
pub struct Watchdog {
    /// The newest last.
    traces: Vec<Trace>,
    idle_messages: usize,
    idle_bookkeeping: usize,
    /// Since the last action.
    largest_plan: usize,
    /// The loops that have had their nudge, each by its pattern and what it repeats.
    nudged: HashSet<(Pattern, u64)>,
    /// What has been reported of the present silence, and how long it had lasted by then.
    silence: Option<(Response, u64)>,
}

impl Watchdog {
    pub fn observe(&mut self, observation: Observation<'_>) -> Option<Symptom> {
        self.silence = None;
        match observation {
            Observation::UserMessage => {
                *self = Self::default();
                None
            }
            Observation::Call | Observation::Notice => {
                self.idle_messages = 0;
                None
            }
            Observation::Plan { size } => {
                let is_news = size > self.largest_plan;
                self.largest_plan = self.largest_plan.max(size);
                self.observe(Observation::Bookkeeping { is_news })
            }
            Observation::Bookkeeping { is_news } => {
                self.idle_bookkeeping = if is_news { 0 } else { self.idle_bookkeeping + 1 };
                let times = self.idle_bookkeeping;
                (times == IDLE_BOOKKEEPING || times >= 2 * IDLE_BOOKKEEPING).then(|| Symptom {
                    pattern: Pattern::IdleBookkeeping,
                    summary: format!(
                        "Repeated its plan, a progress check or a submission {times} times without working"
                    ),
                    advice: "Planning, checking and submitting again changes nothing. Take the next concrete step now."
                        .to_owned(),
                    response: if times == IDLE_BOOKKEEPING { Response::Nudge } else { Response::Hold },
                })
            }
            Observation::AgentMessage => {
                self.idle_messages += 1;
                (self.idle_messages >= IDLE_MESSAGES).then(|| Symptom {
                    pattern: Pattern::TalkWithoutWork,
                    summary: format!("Sent {} messages in a row without doing anything", self.idle_messages),
                    advice:
                        "You have sent several messages without taking any action. Take the next concrete step now, \
                             or ask the user if something blocks you."
                            .to_owned(),
                    response: if self.idle_messages == IDLE_MESSAGES { Response::Nudge } else { Response::Hold },
                })
            }
            Observation::Action { action, failed, output, changed_files, batch } => {
                (self.idle_messages, self.idle_bookkeeping, self.largest_plan) = (0, 0, 0);
                let trace = Trace { batch, ..Trace::new(action, failed, output, changed_files) };
                if self.traces.iter().any(|earlier| earlier.is_same_attempt(&trace)) {
                    return None;
                }
                if self.traces.len() == MEMORY {
                    self.traces.remove(0);
                }
                self.traces.push(trace);
                // A loop that has left the memory gets a new nudge if it comes back.
                self.nudged.retain(|(_, subject)| self.traces.iter().any(|trace| trace.is_about(*subject)));
                let found = patterns::find(&self.traces)?;
                let is_new = self.nudged.insert((found.pattern, found.subject));
                let sentence = narrate::sentence(action, Stage::Running);
                Some(found.describe(&sentence, if is_new { Response::Nudge } else { Response::Hold }))
            }
        }
    }

    /// Call it while the agent has the turn, with the time since it last sent anything. A running action, such as a
    /// quiet build, is never silence. Each response is given once.
    pub fn check_silence(&mut self, elapsed_milliseconds: u64, action_is_running: bool) -> Option<Symptom> {
        let response = match self.silence {
            _ if action_is_running => return None,
            Some((Response::Hold, _)) => return None,
            Some((Response::Nudge, since)) => {
                // The nudge may have restarted the caller's clock.
                let since = if elapsed_milliseconds < since { 0 } else { since };
                self.silence = Some((Response::Nudge, since));
                (elapsed_milliseconds - since >= SILENCE_MILLISECONDS).then_some(Response::Hold)?
            }
            None => (elapsed_milliseconds >= SILENCE_MILLISECONDS).then_some(Response::Nudge)?,
        };
        self.silence = Some((response, elapsed_milliseconds));
        Some(Symptom {
            pattern: Pattern::Silence,
            summary: format!("Silent for {} with nothing running", age(elapsed_milliseconds)),
            advice: "Nothing has come from you for a long time. Continue with the task, or say what blocks you."
                .to_owned(),
            response,
        })
    }
}
