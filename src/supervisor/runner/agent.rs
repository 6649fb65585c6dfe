//! The agent's process: launching it, hearing it, and making it stop.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::{Instant, timeout_at};

use super::actions::Course;
use super::{EVENTS_PER_BATCH, Runner};
use crate::acp::{Agent, AgentEvent, Profile, Quirk, SessionFacts, TurnEnd};
use crate::problem::{Problem, Result};
use crate::process::table::{Process, Table};
use crate::run::{Conversation, Event, PlanStatus, State, Step, StepKind, StepStatus, Usage};
use crate::watchdog::Observation;

/// How long a cancel may take when the user waits for it, and when a message does.
const HALT_PATIENCE: Duration = Duration::from_secs(3);
const CANCEL_PATIENCE: Duration = Duration::from_secs(60);
const NOISE_REPORTS: usize = 3;
/// One may be our cancel of the turn before, arriving late.
const MOST_DROPPED_PROMPTS: usize = 3;

/// A live agent, and where the conversation with it stands.
pub struct Link {
    pub agent: Agent,
    pub profile: Profile,
    /// Absent until the handshake is done.
    pub facts: Option<SessionFacts>,
    pub turn: Option<Turn>,
    /// How many notes of the outbox a steering request is carrying.
    pub steering: Option<usize>,
    /// What the MCP bridge must present.
    pub token: String,
    /// The processes that it had before its first prompt. Any other came from its work.
    residents: HashSet<Process>,
    /// The run's cost that this process's own count leaves out.
    earlier_cost: Option<f64>,
    noise: usize,
    /// How many prompts in a row it has cancelled unasked and unanswered. Each is sent again.
    dropped_prompts: usize,
}

#[derive(Default)]
pub struct Turn {
    pub cancelled: Option<Instant>,
    /// Steering failed, or is not the way for what waits in the outbox.
    pub must_cancel: bool,
    /// The notes in a prompt that the model has not answered yet. Gemini forgets such a prompt on cancel.
    pub unanswered: Vec<String>,
    /// What to say if the agent ends its turn on a denial without another word.
    pub after_denial: Option<String>,
}

impl Link {
    pub fn new(agent: Agent, profile: Profile, token: String) -> Self {
        Self {
            agent,
            profile,
            token,
            facts: None,
            turn: None,
            steering: None,
            residents: HashSet::new(),
            earlier_cost: None,
            noise: 0,
            dropped_prompts: 0,
        }
    }

    pub fn is_in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub fn is_ready_for_prompt(&self) -> bool {
        self.facts.is_some() && self.turn.is_none() && self.steering.is_none()
    }

    pub fn cancel(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.cancelled.is_none()) {
            turn.cancelled = Some(Instant::now());
            self.agent.cancel();
        }
    }

    pub fn cancel_deadline(&self) -> Option<Instant> {
        Some(self.turn.as_ref()?.cancelled? + CANCEL_PATIENCE)
    }

    pub fn note_residents(&mut self) {
        if self.residents.is_empty() {
            self.residents.extend(Table::read().descendants(self.agent.keeper));
        }
    }

    fn strays(&self) -> Vec<Process> {
        let mut strays = Table::read().descendants(self.agent.keeper);
        strays.retain(|process| !self.residents.contains(process) && !process.has_argument(&self.token));
        strays
    }

    /// Ends what the agent's work started. Says whether none of it is left.
    async fn kill_strays(&self) -> bool {
        for _ in 0..100 {
            let strays = self.strays();
            if strays.is_empty() {
                return true;
            }
            strays.iter().for_each(|process| process.signal(Signal::KILL));
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        false
    }
}

impl Runner {
    /// Deals with this event and those that wait behind it. No event means that the driver is gone.
    pub(super) async fn hear_all(&mut self, first: Option<AgentEvent>) -> Result<()> {
        self.oversight.last_heard = Instant::now();
        let mut event = first.unwrap_or_else(|| AgentEvent::Ended(Problem::internal("the agent's driver ended")));
        for _ in 0..EVENTS_PER_BATCH {
            // Only text is looked past, since hearing anything else may end the agent, and what waits with it.
            if let AgentEvent::Text(text) = &mut event {
                match self.waiting_event() {
                    Some(AgentEvent::Text(more)) => text.push_str(&more),
                    Some(next) => self.hear(std::mem::replace(&mut event, next)).await?,
                    None => break,
                }
                continue;
            }
            self.hear(event).await?;
            let Some(next) = self.waiting_event() else { return Ok(()) };
            event = next;
        }
        self.hear(event).await
    }

    fn waiting_event(&mut self) -> Option<AgentEvent> {
        self.link.as_mut()?.agent.events.try_recv().ok()
    }

    async fn hear(&mut self, event: AgentEvent) -> Result<()> {
        self.make_way_for(&event).await?;
        match event {
            AgentEvent::Permission(proposals, reply) => self.ask_permission(proposals, reply).await?,
            AgentEvent::Questions(form, reply) => self.ask_form(form, reply),
            AgentEvent::TurnEnded(end) => {
                let end = self.fail_if_always_dropped(end);
                self.end_turn(&end);
                match end {
                    // A fresh process picks up a new login or key.
                    TurnEnd::Failed(problem) => self.fail(problem).await,
                    TurnEnd::Limited { said, resets } => self.wait_out_limit(said, resets).await,
                    TurnEnd::Finished | TurnEnd::Cancelled => self.limits_met = 0,
                }
                self.save().await?;
            }
            AgentEvent::Ended(problem) if self.run().phase.is_active() && !self.is_between_turns() => {
                self.fail(problem).await;
                self.save().await?;
            }
            AgentEvent::Ended(_) => self.end_agent().await,
            event => self.observe(event),
        }
        Ok(())
    }

    fn fail_if_always_dropped(&mut self, end: TurnEnd) -> TurnEnd {
        let is_briefed = self.run().conversation.briefed;
        let Some(link) = &mut self.link else { return end };
        let is_dropped = |turn: &Turn| turn.cancelled.is_none() && (!is_briefed || !turn.unanswered.is_empty());
        let is_dropped = end == TurnEnd::Cancelled && link.turn.as_ref().is_some_and(is_dropped);
        link.dropped_prompts = if is_dropped { link.dropped_prompts + 1 } else { 0 };
        if link.dropped_prompts < MOST_DROPPED_PROMPTS {
            return end;
        }
        let cause = format!("the agent cancelled {MOST_DROPPED_PROMPTS} prompts in a row without answering");
        TurnEnd::Failed(Problem::new(cause, "Check that it works by itself, then resume the run."))
    }

    /// An agent that exits then has lost nothing, and is started again when there is more to say.
    fn is_between_turns(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_in_turn() && !link.residents.is_empty())
    }

    /// Takes in events that need no answer. A request that is dropped here is withdrawn.
    fn observe(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::Ready(facts) => self.connect(facts),
            AgentEvent::Text(text) => self.hear_text(&text),
            AgentEvent::Call(call) => drop(self.track(call)),
            AgentEvent::Plan(plan) => {
                let completed = plan.iter().filter(|entry| entry.status == PlanStatus::Completed).count();
                self.oversight.observe(Observation::Plan { size: plan.len() + completed });
                if plan != self.run().plan {
                    self.recorder.record(Event::Planned(plan));
                }
            }
            AgentEvent::Usage(usage) => self.count_usage(usage),
            AgentEvent::Tokens(tokens) => {
                let usage = self.run().usage;
                self.recorder.record(Event::Used(Usage {
                    tokens: Some(usage.tokens.unwrap_or(0).saturating_add(tokens)),
                    ..usage
                }));
            }
            AgentEvent::Commands(commands) => self.change_conversation(|conversation| conversation.commands = commands),
            AgentEvent::Credential(label) => {
                self.change_conversation(|conversation| conversation.credential = Some(label))
            }
            AgentEvent::Steered(joined) => self.finish_steering(joined),
            AgentEvent::TurnEnded(end) => self.end_turn(&end),
            AgentEvent::Permission(proposals, _) => {
                for proposal in proposals {
                    self.track(proposal.call).inspect(|&step| self.set_course(step, Course::Refused));
                }
            }
            AgentEvent::Noise(noise) => self.report_noise(&noise),
            _ => {}
        }
    }

    pub(super) fn change_conversation(&mut self, change: impl FnOnce(&mut Conversation)) {
        let mut conversation = self.run().conversation.clone();
        change(&mut conversation);
        if conversation != self.run().conversation {
            self.recorder.record(Event::Connected(conversation));
        }
    }

    fn connect(&mut self, facts: SessionFacts) {
        let earlier = &self.run().conversation;
        self.recorder.record(Event::Connected(Conversation {
            session: Some(facts.id.clone()),
            briefed: earlier.briefed && facts.reloaded,
            model: facts.model.clone(),
            models: facts.models.clone(),
            can_rewind: facts.can_rewind,
            rewind: earlier.rewind.clone().filter(|_| facts.reloaded),
            ..earlier.clone()
        }));
        self.recorder.record(Event::Activity(None));
        if let Some(link) = &mut self.link {
            link.facts = Some(facts);
        }
    }

    fn count_usage(&mut self, usage: Usage) {
        let known = self.run().usage;
        let Some(link) = &mut self.link else { return };
        let goes_on_counting =
            link.profile.has(Quirk::CostSpansReloads) && link.facts.as_ref().is_some_and(|facts| facts.reloaded);
        let spent = known.cost.unwrap_or(0.0);
        // An agent that was killed may have lost part of its count, and the run's cost must not fall.
        let left_out = |cost: f64| if goes_on_counting { (spent - cost).max(0.0) } else { spent };
        let cost = usage.cost.map(|cost| cost + *link.earlier_cost.get_or_insert(left_out(cost)));
        let usage = Usage { cost: cost.or(known.cost), tokens: known.tokens, ..usage };
        if usage != known {
            self.recorder.record(Event::Used(usage));
        }
    }

    fn report_noise(&mut self, noise: &str) {
        let Some(link) = self.link.as_mut().filter(|link| link.noise < NOISE_REPORTS) else { return };
        link.noise += 1;
        let more = if link.noise == NOISE_REPORTS { " (any more is ignored silently)" } else { "" };
        let summary = format!("Ignored output that is not ACP: {noise}{more}");
        self.add_step(Step::new(StepKind::Other, StepStatus::Failed, summary));
    }

    pub(super) async fn fail(&mut self, problem: Problem) {
        self.end_agent().await;
        self.withdraw_requests();
        let step =
            self.add_step(Step::new(StepKind::Other, StepStatus::Failed, crate::text::one_line(&problem.cause, 160)));
        self.recorder.add_text(step, &problem.to_string());
        self.enter(State::Failed, Some(problem));
    }

    /// The conversation is reloaded when it is next needed.
    pub(super) async fn end_agent(&mut self) {
        let was_acting = !self.calls.is_empty();
        self.end_turn(&TurnEnd::Cancelled);
        let Some(link) = self.link.take() else { return };
        if was_acting && link.profile.has(Quirk::ReloadRepeatsStep) {
            self.forget_session();
        }
        link.agent.end().await;
    }

    pub(super) fn forget_session(&mut self) {
        self.change_conversation(|conversation| conversation.session = None);
    }

    /// Stops the agent's work now. Afterwards nothing that the run started is left to write.
    pub(super) async fn halt(&mut self) {
        if let Some(link) = &mut self.link {
            link.cancel();
        }
        self.withdraw_requests();
        if let Err(problem) = self.stop_verification().await.and(self.stop_preparation().await) {
            eprintln!("stopping the checks of {}: {problem}", self.run().name());
        }
        let was_acting = !self.calls.is_empty();
        let deadline = Instant::now() + HALT_PATIENCE;
        while let Some(link) = self.link.as_mut().filter(|link| link.is_in_turn() || link.steering.is_some()) {
            match timeout_at(deadline, link.agent.events.recv()).await {
                Ok(Some(AgentEvent::Ended(_)) | None) | Err(_) => break,
                Ok(Some(event)) => self.observe(event),
            }
        }
        let Some(link) = &self.link else { return };
        // A stray may be a slow MCP server rather than a command, so an agent that can reload is
        // restarted whole. One that cannot keeps its conversation, and loses only the strays.
        let can_reload = link.facts.as_ref().is_some_and(|facts| facts.can_reload);
        let is_quiet = link.is_ready_for_prompt()
            && !link.residents.is_empty()
            && if can_reload { link.strays().is_empty() } else { link.kill_strays().await };
        if !is_quiet {
            let repeats_step = was_acting && link.profile.has(Quirk::ReloadRepeatsStep);
            self.end_agent().await;
            if repeats_step {
                self.forget_session();
            }
        }
    }
}
