//! Waiting out a rate or usage limit.

use crate::acp::is_overload;
use crate::problem::{Problem, Result};
use crate::process::{clock_time, now};
use crate::run::{Event, State, StepStatus, Throttle, Timestamp};
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

/// With no reset time, the wait doubles from the first to the longest.
const FIRST_WAIT: u64 = 30_000;
const LONGEST_WAIT: u64 = 1_800_000;
const MOST_RETRIES: u32 = 20;

/// Counts the turns in a row that a limit has ended.
#[derive(Default)]
pub struct RateLimits(u32);

impl RateLimits {
    pub fn reset(&mut self) {
        self.0 = 0;
    }

    /// The run queues until the limit resets, and then goes on by itself. Fails if that has been tried too often.
    pub fn wait_out(&mut self, recorder: &mut Recorder, said: &str, resets: Option<Timestamp>) -> Result<()> {
        self.0 += 1;
        if self.0 > MOST_RETRIES {
            self.reset();
            let cause = format!("the agent is still over its limit after {MOST_RETRIES} tries: {said}");
            return Err(Problem::new(cause, "Raise the limit or change the model, then resume the run."));
        }
        if !recorder.run().phase.is_active() {
            return Ok(());
        }
        let resets = resets.filter(|&resets| resets > now());
        let backoff = (FIRST_WAIT << (self.0 - 1)).min(LONGEST_WAIT);
        let retry = resets.map_or(now() + backoff, |resets| resets.saturating_add(1000));
        let summary = match resets {
            Some(resets) => {
                format!("Reached a usage limit; it resets at {}, and the run resumes then", clock_time(resets))
            }
            None if is_overload(said) => {
                format!("The model's provider is overloaded; the run tries again at {}", clock_time(retry))
            }
            None => format!("Reached a rate limit; the run tries again at {}", clock_time(retry)),
        };
        let step = recorder.report(StepStatus::Failed, &summary);
        recorder.add_text(step, said);
        if recorder.run().outbox.iter().all(|note| note.can_wait) {
            recorder.queue(prompts::CONTINUE.to_owned());
        }
        recorder.enter(State::Queued, None);
        recorder.record(Event::Activity(Some(summary)));
        recorder.record(Event::Throttled(Throttle { said: one_line(said, 300), resets, retry }));
        Ok(())
    }
}
