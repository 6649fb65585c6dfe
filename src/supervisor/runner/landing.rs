//! One run's passage through the accept queue: sync, verify, accept.

use super::{Replier, Runner};
use crate::problem::{Problem, Result};
use crate::protocol::Reply;
use crate::run::{Destination, State};
use crate::text::name_some;

/// A checkout that keeps changing would keep the queue here for ever.
const MOST_SYNCS: usize = 3;

pub struct Landing {
    reply: Replier,
    syncs: usize,
}

impl Runner {
    /// Gives the reply back if it can be answered at once.
    pub(super) fn begin_landing(&mut self, reply: Replier) -> Option<(Replier, Result<Reply>)> {
        let (name, state) = (self.run().name(), self.run().state());
        let result = match state {
            State::Accepted => Ok(Reply::Done),
            State::Ready => {
                self.landing = Some(Landing { reply, syncs: 0 });
                return None;
            }
            _ => Err(Problem::new(
                format!("{name} is {state}, not ready"),
                format!("`foredeck show {name}` says what it needs."),
            )),
        };
        Some((reply, result))
    }

    /// Takes the landing's next step. Gives its reply once it has ended.
    pub(super) async fn pursue_landing(&mut self) -> Option<(Replier, Result<Reply>)> {
        let mut landing = self.landing.take()?;
        let Some(result) = self.try_to_land(&mut landing.syncs).await.transpose() else {
            self.landing = Some(landing);
            return None;
        };
        Some((landing.reply, result))
    }

    /// Gives nothing while the run is being verified.
    async fn try_to_land(&mut self, syncs: &mut usize) -> Result<Option<Reply>> {
        let again = format!("Then run `foredeck land {}` again.", self.run().name());
        loop {
            let run = self.run();
            let has_more_to_do = run.outbox.iter().any(|note| !note.can_wait) || self.is_in_turn();
            match run.state() {
                State::Ready => {}
                state if state.is_active() && !has_more_to_do => return Ok(None),
                State::Waiting => {
                    return Err(Problem::new(run.now(), format!("Resume it to have the agent mend that. {again}")));
                }
                state => {
                    return Err(Problem::new(format!("it is {state} now"), format!("Wait until it is ready. {again}")));
                }
            }
            self.unshelve().await?;
            self.save_unless_emptied().await?;
            let head = self.head()?;
            if self.in_workspace(move |workspace| workspace.is_behind_checkout(head)).await? {
                *syncs += 1;
                if *syncs > MOST_SYNCS {
                    return Err(Problem::new(
                        "your checkout kept changing while the run was verified",
                        format!("Let it rest. {again}"),
                    ));
                }
                let conflicts = self.sync().await?.conflicts;
                if !conflicts.is_empty() {
                    self.advance().await?;
                    let cause = format!("It conflicts with your checkout in {}", name_some(&conflicts, 5));
                    return Err(Problem::new(cause, format!("The agent is resolving that. {again}")));
                }
            } else if self.run().is_goal_met() {
                return self.accept(Vec::new(), Destination::Checkout, false).await.map(|it| Some(Reply::Outcome(it)));
            } else {
                self.enter(State::Working, None);
            }
            self.advance().await?;
        }
    }
}
