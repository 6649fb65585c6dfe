//! One turn: the model replies, its calls are carried out, and so on until it calls nothing.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::{BYTES_PER_TOKEN, Context, Message, summary_point};
use super::conversation::{Call, Ending, Entry, Observation, Prompt};
use super::handover;
use super::model::{Completion, Fault, Stop, Tokens};
use super::session::{Session, Steering};
use super::tools::{Gate, Request};
use crate::problem::{Problem, Result};
use crate::text::{count, cut_middle};

/// How many unusable replies in a row get a correction.
const CORRECTIONS: usize = 3;
/// The share of the context, in percent, at which the older part is summarised.
const FULL: u64 = 80;
/// A refusal carries no words. A client that has some cancels or steers right after it, and the model should wait.
const WAIT_FOR_A_REASON: Duration = Duration::from_millis(500);
/// Likewise, a message that was written while a person was deciding follows the decision.
const WAIT_FOR_A_MESSAGE: Duration = Duration::from_millis(100);
const SUMMARISE: &str = "You summarise a coding agent's work so that it can go on without the transcript. Give the goal, \
    what is done, what is left, the files and functions that matter, what the tests say, what was tried in vain, \
    and the user's decisions. Be exact and brief.";
const RESTARTED: &str = "Your shell and Python interpreter were restarted: their folder and variables are reset, \
    and background jobs may be gone.";

pub struct Turn<'a> {
    session: &'a mut Session,
    steering: &'a Steering,
    tokens: Tokens,
    cost: f64,
    requests: u32,
    unusable_replies: usize,
    /// The call in hand, for a cancel to close.
    gate: Option<Gate>,
}

/// Gives the response to `session/prompt`.
pub async fn run(
    session: &mut Session,
    steering: &Steering,
    prompt: Prompt,
    cancelled: impl Future<Output = ()>,
) -> Result<Value> {
    steering.open();
    let tokens = Tokens::default();
    let mut turn = Turn { session, steering, tokens, cost: 0.0, requests: 0, unusable_replies: 0, gate: None };
    let stop = match turn.begin(prompt) {
        Err(problem) => Err(problem),
        // Dropping the work ends its request or its processes. It goes first, to note a denial that a cancel follows.
        Ok(()) => tokio::select! {
            biased;
            stop = turn.work() => stop,
            () = cancelled => Ok("cancelled"),
        },
    };
    let Turn { session, tokens, gate, .. } = turn;
    let unread = steering.close();
    session.conversation.close_calls(gate.as_ref().is_some_and(|gate| gate.has_begun))?;
    if let Some(gate) = gate {
        gate.close(&Observation::new(Ending::Stopped, "Cancelled."));
    }
    session.add_prompts(unread)?;
    let usage = json!({
        "totalTokens": tokens.input + tokens.output, "inputTokens": tokens.input, "outputTokens": tokens.output,
    });
    Ok(json!({"stopReason": stop?, "usage": usage}))
}

impl Turn<'_> {
    fn begin(&mut self, prompt: Prompt) -> Result<()> {
        let session = &mut *self.session;
        let keeps_state = |call: &Call| matches!(call.tool.as_str(), "bash" | "python");
        let has_state = |entry: &&Entry| matches!(entry, Entry::Reply(reply) if reply.calls.iter().any(keeps_state));
        if std::mem::take(&mut session.has_restarted) && session.conversation.entries().iter().any(has_state) {
            session.conversation.push(Entry::Note(RESTARTED.to_owned()))?;
        }
        session.tools.seen = session.seen_files().collect();
        session.tools.take_warnings().iter().for_each(|warning| session.client.say(&format!("{warning}\n\n")));
        session.add_prompts(vec![prompt])
    }

    /// Gives ACP's reason for stopping.
    async fn work(&mut self) -> Result<&'static str> {
        loop {
            self.session.add_prompts(self.steering.take())?;
            self.session.model.choice = self.steering.options.choice();
            if let Some(budget) = self.spent_budget() {
                self.hand_over(&format!("my budget of {budget} is spent")).await;
                return Ok("max_turn_requests");
            }
            let Completion { mut reply, stop, .. } = self.next_reply().await?;
            if stop == Stop::Refused {
                return Ok("refusal");
            }
            self.session.conversation.name_calls(&mut reply);
            let (calls, is_empty) = (reply.calls.clone(), reply.text.trim().is_empty());
            self.session.conversation.push(Entry::Reply(reply))?;
            let flaw = match stop {
                _ if !calls.is_empty() => self.carry_out(&calls, stop).await?,
                Stop::OutOfTokens => {
                    self.hand_over("the model's reply reached its limit on tokens").await;
                    return Ok("max_tokens");
                }
                _ if is_empty => {
                    let correction = "Your reply was empty. Call a tool, or say what you did.";
                    self.session.conversation.push(Entry::Note(correction.to_owned()))?;
                    Some("The reply was empty.".to_owned())
                }
                _ if self.steering.close_if_empty() => return Ok("end_turn"),
                _ => None,
            };
            self.unusable_replies = if flaw.is_some() { self.unusable_replies + 1 } else { 0 };
            if let Some(flaw) = flaw.filter(|_| self.unusable_replies > CORRECTIONS) {
                let cause = format!("the model's replies were still malformed after {CORRECTIONS} corrections");
                self.hand_over(&cause).await;
                let flaw = crate::text::one_line(&flaw, 200);
                return Err(Problem::new(format!("{cause} ({flaw})"), "Use a model that is trained to call tools."));
            }
        }
    }

    fn spent_budget(&self) -> Option<String> {
        let settings = &self.session.model.settings;
        let requests = settings.max_requests.filter(|most| self.requests >= most.get());
        let cost = settings.max_cost.filter(|most| self.cost > 0.0 && self.cost >= *most);
        (requests.map(|most| count(most.get() as usize, "model request"))).or(cost.map(|most| format!("${most}")))
    }

    async fn hand_over(&mut self, reason: &str) {
        let tools = &self.session.tools;
        let message = handover::message(reason, &tools.place.folder, &tools.place.environment).await;
        self.session.client.say(&message);
    }

    fn estimated_tokens(&self) -> u64 {
        Context::of(&self.session.conversation.entries()).estimated_tokens()
    }

    async fn next_reply(&mut self) -> Result<Completion> {
        let (counted, estimated) = self.session.calibration;
        // A server that drops what does not fit also counts too little, so the estimate sets a floor.
        let now = self.estimated_tokens();
        let expected = (counted + now).saturating_sub(estimated).max(now / 4 * 3);
        let mut room = self.session.model.context_tokens();
        if expected >= room / 100 * FULL {
            self.summarise(room).await?;
        }
        loop {
            let (session, estimated) = (&*self.session, self.estimated_tokens());
            let entries = session.conversation.entries();
            match session.model.reply(&entries, &session.tools.descriptions, &session.client).await {
                Ok(completion) => {
                    self.requests += 1;
                    let input = completion.tokens.map_or(estimated, |tokens| tokens.input);
                    self.session.calibration = (input, estimated);
                    self.count(&completion, input + completion.tokens.map_or(0, |tokens| tokens.output));
                    return Ok(completion);
                }
                Err(failure) if failure.fault == Fault::ContextFull => {
                    // The context is smaller than we thought. Each round leaves fewer replies, so this ends.
                    room = room.min(estimated);
                    if !self.summarise(room).await? {
                        self.hand_over("the model's context is full").await;
                        return Err(failure.problem);
                    }
                }
                Err(failure) => return Err(failure.problem),
            }
        }
    }

    fn count(&mut self, completion: &Completion, used: u64) {
        let (session, tokens) = (&mut *self.session, completion.tokens);
        self.tokens.input += tokens.map_or(0, |tokens| tokens.input);
        self.tokens.output += tokens.map_or(0, |tokens| tokens.output);
        if let Some(cost) = session.model.cost(completion) {
            self.cost += cost;
            *session.cost.get_or_insert(0.0) += cost;
        }
        let mut update = json!({"used": used, "size": session.model.context_tokens()});
        if let Some(cost) = session.cost {
            update["cost"] = json!({"amount": cost, "currency": "USD"});
        }
        session.client.update("usage_update", update);
    }

    /// Says whether there was anything to summarise.
    async fn summarise(&mut self, room: u64) -> Result<bool> {
        let session = &*self.session;
        let entries = session.conversation.entries();
        let Some(until) = summary_point(&entries, room / 4) else { return Ok(false) };
        let is_summary = |entry: &&&Entry| matches!(entry, Entry::Summary { .. });
        let older: Vec<_> =
            entries[..until].iter().chain(entries[until..].iter().filter(is_summary)).copied().collect();
        let transcript = cut_middle(
            &Context::of(&older).transcript(),
            (room.max(1000) / 2).saturating_mul(BYTES_PER_TOKEN) as usize,
        );
        let context =
            Context { instructions: SUMMARISE, messages: vec![Message::User(transcript, &[])], settled: None };
        session.client.think("\n\n[Summarising the conversation, which nears the model's limit]\n\n");
        let summary = session.model.request(&context, &[], &session.client, false).await;
        let summary = summary.map_err(|failure| failure.problem.during("summarising the conversation failed"))?;
        let is_usable = !summary.reply.text.trim().is_empty();
        if is_usable {
            self.session.conversation.push(Entry::Summary { text: summary.reply.text.clone(), until })?;
            self.session.calibration = (0, 0);
        }
        self.count(&summary, self.estimated_tokens());
        Ok(is_usable)
    }

    /// One after another, since each may depend on the last. Gives the flaw if none of them was well formed.
    async fn carry_out(&mut self, calls: &[Call], stop: Stop) -> Result<Option<String>> {
        let (mut flaws, mut is_overtaken) = (Vec::new(), false);
        for call in calls {
            match self.session.tools.understand(call) {
                _ if is_overtaken => {
                    self.observe(call, Observation::new(Ending::Stopped, "Not run: the user stepped in."))?
                }
                Ok(request) => {
                    is_overtaken = self.act(call, request).await? == Ending::Stopped || self.steering.has_messages()
                }
                Err(mut flaw) => {
                    if stop == Stop::OutOfTokens {
                        flaw += " Your reply reached its limit on tokens; send less at a time.";
                    }
                    self.session.client.think(&format!("\n\n[Corrected a malformed call: {flaw}]\n\n"));
                    let correction = format!("Error: malformed call, so nothing was done. {flaw}");
                    self.observe(call, Observation::new(Ending::Failed, correction))?;
                    flaws.push(flaw);
                }
            }
        }
        Ok((flaws.len() == calls.len()).then(|| flaws.swap_remove(0)))
    }

    async fn act(&mut self, call: &Call, request: Request) -> Result<Ending> {
        let gate = self.gate.insert(Gate::new(self.session.client.clone(), call.id.clone()));
        let mut observation = self.session.tools.run(request, gate).await;
        self.session.client.secrets.hide(&mut observation.text);
        let (ending, gate) = (observation.ending, self.gate.take());
        // Stored before the client hears of it, so that a crash cannot lose a result that the client may rewind to.
        self.observe(call, observation.clone())?;
        gate.iter().for_each(|gate| gate.close(&observation));
        if matches!(ending, Ending::Denied | Ending::Stopped) {
            tokio::time::sleep(WAIT_FOR_A_REASON).await;
        } else if gate.is_some_and(|gate| gate.was_decided_slowly) {
            tokio::time::sleep(WAIT_FOR_A_MESSAGE).await;
        }
        Ok(ending)
    }

    fn observe(&mut self, call: &Call, observation: Observation) -> Result<()> {
        // No single result may take more than about a third of the context.
        let text = cut_middle(&observation.text, self.session.model.context_tokens().clamp(4000, 60_000) as usize);
        self.session.tools.seen.extend(observation.seen.clone());
        self.session.conversation.push(Entry::Observation(Observation { call: call.id.clone(), text, ..observation }))
    }
}
