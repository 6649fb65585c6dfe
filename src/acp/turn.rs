//! When a turn begins and ends. A prompt's response does not settle that: an agent may work on after it, leave
//! subagents at work, or wake by itself.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::problem::Problem;
use crate::run::Timestamp;

/// An agent that woke without saying so is taken to rest again after this long with nothing open.
pub const QUIET: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq, Eq)]
pub enum TurnEnd {
    #[default]
    Finished,
    Cancelled,
    /// By the user, in the agent's own interface.
    Interrupted,
    Failed(Problem),
    /// A rate or usage limit, and when it resets if that is known.
    Limited {
        said: String,
        resets: Option<Timestamp>,
    },
    /// It has reached the cost that it was allowed.
    BudgetSpent,
}

#[derive(Default)]
pub struct Turn {
    /// Absent between turns.
    open: Option<Open>,
    /// As the agent last said.
    is_running: bool,
    /// The sessions of the subagents that are at work.
    subagents: BTreeSet<String>,
}

#[derive(Default)]
struct Open {
    /// How many prompts await their response.
    prompts: usize,
    was_prompted: bool,
    is_cancelled: bool,
    end: TurnEnd,
    /// When the agent was last heard, if nothing else will tell that the turn is over.
    guessed_from: Option<Instant>,
}

impl Turn {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn awaits_response(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.prompts > 0)
    }

    pub fn is_guessed(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.guessed_from.is_some())
    }

    pub fn prompt(&mut self) {
        let open = self.open.get_or_insert_default();
        *open = Open { prompts: open.prompts + 1, was_prompted: true, ..Open::default() };
    }

    pub fn respond(&mut self, end: TurnEnd) {
        if let Some(open) = &mut self.open {
            (open.prompts, open.end) = (open.prompts.saturating_sub(1), end);
        }
    }

    /// For work that no prompt's response covers.
    pub fn fail(&mut self, end: TurnEnd) {
        if let Some(open) = self.open.as_mut().filter(|open| open.prompts == 0) {
            open.end = end;
        }
    }

    /// Gives the subagents, each of which needs a cancel of its own.
    pub fn cancel(&mut self) -> Vec<String> {
        self.open.iter_mut().for_each(|open| open.is_cancelled = true);
        self.subagents.iter().cloned().collect()
    }

    /// Says whether this opens a turn.
    fn wake(&mut self, guessed_from: Option<Instant>) -> bool {
        let wakes = self.open.is_none();
        self.open.get_or_insert(Open { guessed_from, ..Open::default() });
        wakes
    }

    pub fn set_running(&mut self, is_running: bool) -> bool {
        let was_running = std::mem::replace(&mut self.is_running, is_running);
        is_running && !was_running && self.wake(None)
    }

    pub fn set_subagent(&mut self, session: &str, is_at_work: bool) -> bool {
        if !is_at_work {
            self.subagents.remove(session);
        }
        is_at_work && self.subagents.insert(session.to_owned()) && self.wake(None)
    }

    /// It has begun a call or asked for something.
    pub fn note_action(&mut self, now: Instant) -> bool {
        self.wake(Some(now))
    }

    pub fn note_sign_of_life(&mut self, now: Instant) {
        self.open.iter_mut().filter_map(|open| open.guessed_from.as_mut()).for_each(|heard| *heard = now);
    }

    /// If the turn is over: how it ended, and whether a prompt was part of it.
    pub fn close(&mut self, now: Instant, has_open_calls: bool) -> Option<(TurnEnd, bool)> {
        let is_at_work = self.is_running || !self.subagents.is_empty();
        let open = self.open.take_if(|open| {
            let may_go_on = |heard: Instant| !open.is_cancelled && (has_open_calls || now < heard + QUIET);
            let has_failed = !matches!(open.end, TurnEnd::Finished | TurnEnd::Cancelled);
            open.prompts == 0 && (has_failed || !(is_at_work || open.guessed_from.is_some_and(may_go_on)))
        })?;
        let is_cut_short = open.is_cancelled && !open.was_prompted && open.end == TurnEnd::Finished;
        Some((if is_cut_short { TurnEnd::Cancelled } else { open.end }, open.was_prompted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_outlasts_its_response_while_the_agent_or_a_subagent_works() {
        let (mut turn, now) = (Turn::default(), Instant::now());
        turn.prompt();
        assert!(!turn.set_running(true) && !turn.set_subagent("child", true));
        turn.respond(TurnEnd::Finished);
        assert_eq!(turn.close(now, false), None);
        turn.set_running(false);
        assert_eq!(turn.close(now, false), None);
        turn.set_subagent("child", false);
        assert_eq!(turn.close(now, true), Some((TurnEnd::Finished, true)));
        assert!(turn.set_running(true));
        turn.set_running(false);
        assert_eq!(turn.close(now, false), Some((TurnEnd::Finished, false)));
    }

    #[test]
    fn a_failure_ends_it_at_once() {
        let mut turn = Turn::default();
        turn.prompt();
        turn.set_running(true);
        turn.respond(TurnEnd::BudgetSpent);
        assert_eq!(turn.close(Instant::now(), false), Some((TurnEnd::BudgetSpent, true)));
    }

    #[test]
    fn an_agent_that_woke_unannounced_rests_when_it_has_been_quiet() {
        let (mut turn, now) = (Turn::default(), Instant::now());
        assert!(turn.note_action(now) && !turn.note_action(now));
        assert_eq!(turn.close(now + QUIET, true), None);
        turn.note_sign_of_life(now + QUIET);
        assert_eq!(turn.close(now + QUIET, false), None);
        assert_eq!(turn.close(now + QUIET * 2, false), Some((TurnEnd::Finished, false)));
    }
}
