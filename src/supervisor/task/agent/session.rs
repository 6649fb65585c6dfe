//! A live agent, and where the conversation with it stands.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::Signal;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::background::Processes;
use crate::acp::{Agent, AgentEvent, Message, Options, Profile, Quirk, SessionFacts, TurnEnd};
use crate::problem::{Problem, Result};
use crate::process::table::{Process, Table};
use crate::run::{Confinement, Conversation, Delivery, Event, Run, Setting, Spending, StepStatus, Usage};
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

const NOISE_REPORTS: usize = 3;
/// One may be our cancel of the turn before, arriving late.
const MOST_DROPPED_PROMPTS: usize = 3;

pub struct Session {
    agent: Agent,
    profile: Profile,
    /// Absent until the handshake is done.
    facts: Option<SessionFacts>,
    turn: Option<Turn>,
    /// What the user asked for that it is working on. A redirect does not replace it.
    request: Option<String>,
    /// How many notes of the outbox a steering request is carrying.
    steering: Option<usize>,
    /// What the MCP bridge must present.
    token: String,
    /// The processes that it had before its first prompt. Any other came from its work.
    residents: HashSet<Process>,
    /// The run's cost that this process's own count leaves out.
    earlier_cost: Option<f64>,
    /// Where the budget began from which it was given a limit on its cost.
    limited_from: Option<Spending>,
    is_contained: bool,
    /// Present if the agent runs in its own interface.
    interface: Option<InterfaceState>,
    noise: usize,
    /// How many prompts in a row it has cancelled unasked and unanswered. Each is sent again.
    dropped_prompts: usize,
    /// The prompts that it will give itself later, if its process lives until then.
    schedule: Vec<String>,
}

/// What the agent's own interface waits to hear.
#[derive(Default)]
struct InterfaceState {
    has_ended_turn: bool,
    has_typed_prompt: bool,
}

#[derive(Default)]
struct Turn {
    /// The agent began it by itself.
    is_own: bool,
    cancelled: Option<Instant>,
    /// Steering failed, or is not the way for what waits in the outbox.
    must_cancel: bool,
    /// The notes in a prompt that the model has not answered yet. Gemini forgets such a prompt on cancel.
    unanswered: Vec<String>,
    /// The notes that have joined the turn since a step last ended. The agent holds them back until the next one ends,
    /// and forgets them on cancel.
    held: Vec<String>,
    /// A message that the feed shows as delivered is among those, or among the unanswered ones that were.
    holds_users_words: bool,
    /// What to say if the agent ends its turn on a denial without another word.
    after_denial: Option<String>,
}

impl Session {
    pub fn new(
        agent: Agent,
        profile: Profile,
        token: String,
        limited_from: Option<Spending>,
        is_contained: bool,
    ) -> Self {
        let (facts, turn, steering, residents, earlier_cost) = Default::default();
        let interface = agent.is_in_interface.then(InterfaceState::default);
        Self {
            agent,
            profile,
            token,
            facts,
            turn,
            steering,
            residents,
            earlier_cost,
            limited_from,
            is_contained,
            interface,
            request: None,
            noise: 0,
            dropped_prompts: 0,
            schedule: Vec::new(),
        }
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.profile.has(quirk)
    }

    pub fn is_in_interface(&self) -> bool {
        self.interface.is_some()
    }

    /// A prompt that the user has typed waits in the interface.
    pub fn hold_typed(&mut self) {
        self.interface.iter_mut().for_each(|interface| interface.has_typed_prompt = true);
    }

    /// Tells the interface, if it waits, that no prompt is coming.
    pub fn rest(&mut self, remark: String) {
        let Some(waiting) = self.interface.as_mut().filter(|_| self.turn.is_none()).map(std::mem::take) else { return };
        if waiting.has_typed_prompt {
            self.agent.refuse_typed(format!("{remark}\nYour message is kept, and is sent when the run goes on."));
        }
        if waiting.has_ended_turn {
            self.agent.rest(remark);
        }
    }

    /// The user has stopped the turn in the interface, and knows best whether to say its prompt again.
    pub fn forget_unanswered(&mut self) {
        self.turn.iter_mut().for_each(|turn| turn.unanswered.clear());
    }

    pub fn facts(&self) -> Option<&SessionFacts> {
        self.facts.as_ref()
    }

    pub fn has_token(&self, token: &str) -> bool {
        self.token == token
    }

    pub fn schedule(&self) -> &[String] {
        &self.schedule
    }

    pub fn set_schedule(&mut self, recorder: &mut Recorder, prompts: Vec<String>) {
        for prompt in prompts.iter().filter(|prompt| !self.schedule.contains(prompt)) {
            let prompt = one_line(prompt, 120);
            recorder.report(StepStatus::Ok, format!("The agent will wake later for its scheduled prompt: {prompt}"));
        }
        self.schedule = prompts;
    }

    /// Nothing once the driver is gone. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<AgentEvent> {
        self.agent.events.recv().await
    }

    pub fn waiting_event(&mut self) -> Option<AgentEvent> {
        self.agent.events.try_recv().ok()
    }

    /// Its updates and its tool calls come by different ways, so a call can overtake what it did before.
    pub fn has_waiting_events(&self) -> bool {
        !self.agent.events.is_empty()
    }

    pub fn is_in_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub fn is_in_own_turn(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.is_own)
    }

    /// Whether the end of background work would make it begin a turn by itself.
    pub fn may_wake(&self) -> bool {
        !self.is_in_turn() && self.has(Quirk::ReportsTasks)
    }

    /// A sandbox, a terminal and a limit on its cost can be given to it only at its start.
    pub fn needs_restart(&self, run: &Run) -> bool {
        self.limited_from.is_some_and(|start| start != run.budget_start)
            || (run.confinement == Confinement::Contained && !self.is_contained)
            || (run.conversation.is_attached && !self.is_in_interface())
    }

    /// The process that it descends from, if it runs in a sandbox.
    pub fn contained_keeper(&self) -> Option<u32> {
        self.is_contained.then_some(self.agent.keeper)
    }

    pub fn is_steering(&self) -> bool {
        self.steering.is_some()
    }

    pub fn can_steer(&self) -> bool {
        self.is_in_turn() && self.facts.as_ref().is_some_and(|facts| facts.can_steer)
    }

    pub fn is_ready_for_prompt(&self) -> bool {
        self.facts.is_some() && self.turn.is_none() && self.steering.is_none()
    }

    /// An agent that exits then has lost nothing, and is started again when there is more to say.
    pub fn is_between_turns(&self) -> bool {
        !self.is_in_turn() && !self.residents.is_empty()
    }

    /// When its turn was cancelled, if it was.
    pub fn cancelled(&self) -> Option<Instant> {
        self.turn.as_ref()?.cancelled
    }

    /// Whether the turn is to be cancelled at the next step.
    pub fn is_being_redirected(&self, run: &Run) -> bool {
        let must_cancel =
            |turn: &Turn| !run.notes_before_command().is_empty() && (turn.must_cancel || !self.can_steer());
        self.turn.as_ref().is_some_and(|turn| turn.cancelled.is_some() || must_cancel(turn))
    }

    pub fn connect(&mut self, recorder: &mut Recorder, facts: SessionFacts) {
        if self.is_in_interface() {
            // It says nothing of its models, so those that ACP gave stay.
            recorder.change_conversation(|conversation| {
                conversation.move_to(Some(facts.id.clone()));
                (conversation.briefed, conversation.can_rewind) = (conversation.briefed && facts.reloaded, true);
            });
            if self.facts.replace(facts).is_some() {
                recorder.report(StepStatus::Ok, "The run goes on in the conversation that you have changed to");
            }
            return recorder.record(Event::Activity(None));
        }
        let (run, options) = (recorder.run(), &facts.options);
        let earlier = &run.conversation;
        recorder.record(Event::Connected(Conversation {
            session: Some(facts.id.clone()),
            briefed: earlier.briefed && facts.reloaded,
            model: options.model.value.clone(),
            models: options.model.offers.clone(),
            effort: options.effort.value.clone(),
            efforts: options.effort.offers.clone(),
            effort_chosen: earlier.effort_chosen || run.assignment.effort.is_some(),
            is_in_plan_mode: options.is_in_plan_mode(),
            can_rewind: facts.can_rewind || self.profile.dialect.is_some(),
            rewind: earlier.rewind.clone().filter(|_| facts.reloaded),
            earlier_cost: if facts.reloaded { earlier.earlier_cost } else { run.usage.cost.unwrap_or(0.0) },
            ..earlier.clone()
        }));
        recorder.record(Event::Activity(None));
        facts.caveats.iter().for_each(|caveat| add_caveat(recorder, caveat));
        self.facts = Some(facts);
    }

    /// Keeps what has changed, so that it is set again after a reload.
    pub fn adopt_options(&mut self, recorder: &mut Recorder, options: Options) {
        let Some(facts) = &mut self.facts else { return };
        let before = std::mem::replace(&mut facts.options, options);
        let options = &facts.options;
        recorder.change_conversation(|conversation| {
            for setting in [Setting::Model, Setting::Effort] {
                if options.get(setting).value != before.get(setting).value {
                    conversation.choose(setting, options.get(setting).value.clone());
                }
            }
            conversation.models.clone_from(&options.model.offers);
            conversation.efforts.clone_from(&options.effort.offers);
            conversation.is_in_plan_mode = options.is_in_plan_mode();
            let changed =
                options.others.iter().filter(|(id, value)| before.others.get(*id).is_some_and(|was| was != *value));
            conversation.options.extend(changed.map(|(id, value)| (id.clone(), value.clone())));
            conversation.options.retain(|id, _| options.others.contains_key(id));
        });
    }

    pub fn leave_plan_mode(&self) {
        self.agent.restore_mode();
    }

    pub fn begin_own_turn(&mut self) {
        self.turn.get_or_insert(Turn { is_own: true, ..Turn::default() });
    }

    pub fn request(&self) -> Option<&str> {
        self.request.as_deref()
    }

    pub fn take_request(&mut self, request: Option<String>) {
        self.request = self.request.take().or(request);
    }

    /// Begins a turn with the first `notes` of the outbox. `unanswered` is said again if the model never takes it in.
    pub fn prompt(&mut self, recorder: &mut Recorder, notes: usize, message: Message, unanswered: Vec<String>) {
        mark_delivered(recorder, notes);
        if self.residents.is_empty() {
            self.residents.extend(Table::read().descendants(self.agent.keeper));
        }
        self.interface.iter_mut().for_each(|interface| *interface = InterfaceState::default());
        self.turn = Some(Turn { unanswered, ..Turn::default() });
        self.agent.prompt(message);
    }

    /// Sends the first `notes` of the outbox into the running turn.
    pub fn steer(&mut self, notes: usize, message: Message) {
        self.steering = Some(notes);
        self.agent.steer(message);
    }

    pub fn finish_steering(&mut self, recorder: &mut Recorder, joined: bool) {
        match (self.steering.take(), &mut self.turn) {
            (Some(notes), turn) if joined => {
                let added = recorder.run().outbox.iter().take(notes).filter(|note| note.step.is_none());
                recorder.show_added(&added.map(|note| note.text.as_str()).collect::<Vec<_>>().join("\n\n"));
                if let Some(turn) = turn {
                    for note in recorder.run().outbox.iter().take(notes) {
                        turn.held.push(note.text.clone());
                        turn.holds_users_words |= note.step.is_some();
                    }
                    // What joined may have been a prompt, whose response then ends the turn.
                    turn.is_own = false;
                }
                mark_delivered(recorder, notes);
            }
            (_, Some(turn)) => turn.must_cancel = true,
            _ => {}
        }
    }

    pub fn cancel(&mut self) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.cancelled.is_none()) {
            turn.cancelled = Some(Instant::now());
            self.agent.cancel();
        }
    }

    /// Steering would not reach all who must hear what waits in the outbox.
    pub fn cancel_at_next_step(&mut self) {
        self.turn.iter_mut().for_each(|turn| turn.must_cancel = true);
    }

    pub fn choose(&self, setting: Setting, wanted: &str) -> oneshot::Receiver<Result<Options>> {
        self.agent.choose(setting, wanted.to_owned())
    }

    /// None of its steps is running, so what has joined the turn now goes to the model.
    pub fn note_steps_ended(&mut self) {
        self.turn.iter_mut().for_each(|turn| turn.unanswered.append(&mut turn.held));
    }

    /// The model has answered, so it has seen the prompt.
    pub fn note_answer(&mut self, recorder: &mut Recorder) {
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.cancelled.is_none()) else { return };
        turn.unanswered.clear();
        turn.holds_users_words &= !turn.held.is_empty();
        if !recorder.run().conversation.briefed {
            recorder.change_conversation(|conversation| conversation.briefed = true);
        }
    }

    /// It has begun a call or a message, so it has also had its say after a denial.
    pub fn note_initiative(&mut self, recorder: &mut Recorder) {
        self.note_answer(recorder);
        if let Some(turn) = &mut self.turn {
            turn.after_denial = None;
        }
    }

    /// A refusal carries no words on the wire. With a reason the turn is cancelled, so that the
    /// model does not act without it; without one it is only kept from ending in silence.
    pub fn explain_refusal(&mut self, recorder: &mut Recorder, explanation: String, has_reason: bool) {
        match &mut self.turn {
            Some(turn) if !has_reason => return turn.after_denial = Some(explanation),
            Some(turn) => turn.must_cancel = true,
            None => {}
        }
        recorder.queue(explanation);
    }

    /// Puts what the model has not taken in back into the outbox.
    pub fn end_turn(&mut self, recorder: &mut Recorder) {
        let Some(turn) = self.turn.take() else { return };
        self.interface.iter_mut().for_each(|interface| interface.has_ended_turn = true);
        self.request.take_if(|_| turn.cancelled.is_none());
        if turn.holds_users_words {
            let summary = "The agent was stopped before it read your message, and gets it when it goes on";
            recorder.report(StepStatus::Ok, summary);
        }
        let unsaid: Vec<_> = turn.unanswered.into_iter().chain(turn.held).chain(turn.after_denial).collect();
        if !unsaid.is_empty() {
            // A steering request still in flight counted from the old front of the outbox.
            self.steering = self.steering.map(|_| 0);
            recorder.record(Event::Requeued(unsaid));
        }
    }

    pub fn fail_if_always_dropped(&mut self, run: &Run, end: TurnEnd) -> TurnEnd {
        let is_dropped =
            |turn: &Turn| turn.cancelled.is_none() && (!run.conversation.briefed || !turn.unanswered.is_empty());
        let is_dropped = end == TurnEnd::Cancelled && self.turn.as_ref().is_some_and(is_dropped);
        self.dropped_prompts = if is_dropped { self.dropped_prompts + 1 } else { 0 };
        if self.dropped_prompts < MOST_DROPPED_PROMPTS {
            return end;
        }
        let cause = format!("the agent cancelled {MOST_DROPPED_PROMPTS} prompts in a row without answering");
        TurnEnd::Failed(Problem::new(cause, "Check that it works by itself, then resume the run."))
    }

    pub fn count_usage(&mut self, recorder: &mut Recorder, usage: Usage) {
        let known = recorder.run().usage;
        let goes_on_counting =
            self.has(Quirk::CostSpansReloads) && self.facts.as_ref().is_some_and(|facts| facts.reloaded);
        let (spent, before_session) = (known.cost.unwrap_or(0.0), recorder.run().conversation.earlier_cost);
        // An agent that was killed may have lost part of its count, and the run's cost must not fall.
        let uncounted = |cost: f64| if goes_on_counting { (spent - cost).max(before_session) } else { spent };
        let cost = usage.cost.map(|cost| cost + *self.earlier_cost.get_or_insert(uncounted(cost)));
        let usage = Usage { cost: cost.or(known.cost), tokens: known.tokens, ..usage };
        if usage != known {
            recorder.record(Event::Used(usage));
        }
    }

    pub fn report_noise(&mut self, recorder: &mut Recorder, noise: &str) {
        if self.noise < NOISE_REPORTS {
            self.noise += 1;
            let more = if self.noise == NOISE_REPORTS { " (any more is ignored silently)" } else { "" };
            recorder.report(StepStatus::Failed, format!("Ignored output that is not ACP: {noise}{more}"));
        }
    }

    /// The processes that its work has started, and that still run.
    fn strays(&self) -> Vec<Process> {
        let mut strays = Table::read().descendants(self.agent.keeper);
        strays.retain(|process| !self.residents.contains(process) && !process.has_argument(&self.token));
        strays
    }

    pub fn has_strays(&self) -> bool {
        !self.strays().is_empty()
    }

    pub fn processes(&self) -> Processes {
        match self.strays() {
            strays if strays.is_empty() => Processes::None,
            strays if strays.iter().any(Process::is_listening) => Processes::Listening,
            _ => Processes::Running,
        }
    }

    /// Says whether nothing that it started can still write, so that it may live on.
    ///
    /// A stray may be a slow MCP server rather than a command, so an agent that can reload is restarted whole.
    /// One that cannot keeps its conversation, and loses only the strays.
    pub async fn make_quiet(&mut self) -> bool {
        if self.residents.is_empty() || !self.is_ready_for_prompt() {
            // An interface that has had no prompt is left to its user.
            return self.is_in_interface() && self.residents.is_empty() && !self.is_in_turn();
        }
        let tries = if self.facts.as_ref().is_some_and(|facts| facts.can_reload) { 0 } else { 100 };
        for _ in 0..tries {
            let strays = self.strays();
            if strays.is_empty() {
                return true;
            }
            strays.iter().for_each(|process| process.signal(Signal::KILL));
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        !self.has_strays()
    }

    /// Returns when the agent and all that it started are gone.
    pub async fn end(self) {
        self.agent.end().await;
    }
}

/// Says it once in a run, in the feed and in `show`.
fn add_caveat(recorder: &mut Recorder, caveat: &String) {
    let run = recorder.run();
    if !run.caveats.contains(caveat) {
        let (confinement, caveats) = (run.confinement, run.caveats.iter().chain([caveat]).cloned().collect());
        recorder.report(StepStatus::Failed, caveat);
        recorder.record(Event::Limited { confinement, caveats, confinement_caveats: None });
    }
}

fn mark_delivered(recorder: &mut Recorder, notes: usize) {
    let steps: Vec<_> = recorder.run().outbox.iter().take(notes).filter_map(|note| note.step).collect();
    for step in steps {
        recorder.change_step(step, |step| (step.delivery, step.status) = (Some(Delivery::Delivered), StepStatus::Ok));
    }
    if notes > 0 {
        recorder.record(Event::Delivered { notes });
    }
}
