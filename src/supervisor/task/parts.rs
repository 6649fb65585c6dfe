//! The parts of a local run's task, side by side. This has no behaviour of its own.

use std::sync::Arc;

use super::agent::{Actions, RateLimits, Session, Skills};
use super::attachment::Attachment;
use super::boundary::Boundary;
use super::goals::Goals;
use super::inbox::Inbox;
use super::prover::Prover;
use super::scripts::Scripts;
use super::surroundings::Surroundings;
use crate::problem::{Problem, Result};
use crate::run::{ObjectId, Run};
use crate::supervisor::files::Files;
use crate::supervisor::hub::{Hub, Slot};
use crate::supervisor::recorder::Recorder;

pub struct Parts {
    pub recorder: Recorder,
    pub files: Files,
    pub surroundings: Surroundings,
    /// Absent while no agent is running.
    pub session: Option<Session>,
    pub attachment: Option<Attachment>,
    /// A terminal that is told of its end, and why, once the journal has what followed from that.
    pub farewell: Option<(Attachment, Option<Problem>)>,
    pub actions: Actions,
    pub skills: Skills,
    pub rate_limits: RateLimits,
    pub inbox: Inbox,
    pub boundary: Boundary,
    pub goals: Goals,
    pub prover: Prover,
    pub scripts: Scripts,
    /// Absent while the run needs none.
    pub slot: Option<Slot>,
    /// The files of a stopped run that was woken only for one of the agent's own commands.
    pub pause_after_command: Option<ObjectId>,
}

impl Parts {
    pub async fn load(hub: Arc<Hub>, run: Run) -> Result<Self> {
        let surroundings = Surroundings::new(Arc::clone(&hub));
        Ok(Self {
            files: Files::open(&hub, &run, surroundings.settings().checkpoints),
            recorder: Recorder::load(hub, run).await?,
            surroundings,
            session: None,
            attachment: None,
            farewell: None,
            actions: Actions::default(),
            skills: Skills::default(),
            rate_limits: RateLimits::default(),
            inbox: Inbox::default(),
            boundary: Boundary::default(),
            goals: Goals::default(),
            prover: Prover::default(),
            scripts: Scripts::default(),
            slot: None,
            pause_after_command: None,
        })
    }

    pub fn run(&self) -> &Run {
        self.recorder.run()
    }

    /// Whether the agent runs in its own interface.
    pub fn is_in_interface(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_in_interface)
    }

    pub fn is_in_turn(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_in_turn)
    }
}
