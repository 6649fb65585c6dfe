//! Folds a run's events as they happen, and writes them to the journal in batches.
//!
//! Every part of a run's task changes the run through its recorder, so this is also where decisions are logged.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::hub::Hub;
use crate::journal::Durability;
use crate::narrate;
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::run::{
    Author, Conversation, Delivery, Event, Feed, GoalChange, Head, Note, Request, RequestDetail, RequestId, Run,
    Speaker, State, Step, StepKind, StepNumber, StepStatus, Timestamp,
};
use crate::text::{cut_middle, one_line};

const MESSAGE_SUMMARY: usize = 200;
const LONGEST_ADDED: usize = 32_000;

/// Where a mirrored run's events go instead of this journal.
pub trait RemoteJournal: Send + Sync {
    /// Fails if the run there has gone past the step `after`.
    fn append<'a>(&'a self, run: &'a Run, after: StepNumber, events: Vec<Event>) -> BoxFuture<'a, Result<()>>;
}

pub struct Recorder {
    run: Run,
    hub: Arc<Hub>,
    pending: Vec<(Timestamp, Event)>,
    /// Where in `pending` each step stands, so that a batch holds only its latest form.
    pending_steps: HashMap<StepNumber, usize>,
    /// Steps that will change again: they are running, or have no checkpoint yet.
    open: BTreeMap<StepNumber, Step>,
    /// Steps that may have changed the files since the newest checkpoint.
    writers: BTreeSet<StepNumber>,
    /// The newest step, once it is no longer open.
    newest: Option<Step>,
    /// What the agent and each of its subagents is streaming, by the subagent's step.
    speeches: BTreeMap<Option<StepNumber>, Speech>,
    ended_messages: usize,
    /// Also the last step that is there.
    remote: Option<(Arc<dyn RemoteJournal>, StepNumber)>,
}

/// A message, or a stretch of thinking.
struct Speech {
    step: StepNumber,
    is_thinking: bool,
    first_words: String,
}

/// A recorder's state at a moment when the journal had all its events.
pub struct Savepoint(Run, BTreeMap<StepNumber, Step>, Option<Step>);

impl Recorder {
    pub async fn load(hub: Arc<Hub>, run: Run) -> Result<Self> {
        let queued = run.outbox.iter().filter_map(|note| note.step);
        let mut open = BTreeMap::new();
        for number in run.unsaved.iter().chain(run.running.keys()).copied().chain(queued) {
            open.extend(hub.journal.entry(run.id, number).await?.map(|entry| (number, entry.step)));
        }
        let newest = hub.journal.entry(run.id, run.last_step).await?.map(|entry| entry.step);
        let (pending, pending_steps, writers, speeches) = Default::default();
        Ok(Self { run, hub, pending, pending_steps, open, writers, newest, speeches, ended_messages: 0, remote: None })
    }

    pub fn send_to(&mut self, remote: Arc<dyn RemoteJournal>) {
        self.remote = Some((remote, self.run.last_step));
    }

    pub fn hub(&self) -> &Arc<Hub> {
        &self.hub
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn head(&self) -> Result<Head> {
        self.run
            .head
            .ok_or_else(|| Problem::new(format!("{} has no workspace yet", self.run.name()), "Resume it first."))
    }

    pub fn record(&mut self, event: Event) {
        log(&event);
        let at = now();
        self.run.apply(at, &event);
        self.pending.push((at, event));
    }

    pub fn enter(&mut self, state: State, problem: Option<Problem>) {
        self.record(Event::Entered { state, problem });
    }

    /// Says so in the feed too.
    pub fn fail(&mut self, problem: Problem) {
        let step = self.report(StepStatus::Failed, one_line(&problem.cause, 160));
        self.add_text(step, &problem.to_string());
        self.enter(State::Failed, Some(problem));
    }

    /// The change belongs to the newest step, whose files it is about. Step 0 is kept for the start.
    pub fn record_goal(&mut self, change: GoalChange) {
        self.record(change.at(self.run.last_step.max(1)));
    }

    pub fn change_conversation(&mut self, change: impl FnOnce(&mut Conversation)) {
        let mut conversation = self.run.conversation.clone();
        change(&mut conversation);
        if conversation != self.run.conversation {
            self.record(Event::Connected(conversation));
        }
    }

    pub fn open_request(&mut self, step: StepNumber, summary: String, detail: RequestDetail) -> RequestId {
        let id = self.hub.new_request_id();
        self.record(Event::Opened(Box::new(Request { id, step, at: now(), summary, on_host: None, detail })));
        id
    }

    /// Puts words in the outbox, which start a turn if the run is active.
    pub fn queue(&mut self, text: String) {
        self.record(Event::Queued(Note { text, step: None, can_wait: false }));
    }

    /// The same for words that only go along with the next message.
    pub fn queue_for_later(&mut self, text: String) {
        self.record(Event::Queued(Note { text, step: None, can_wait: true }));
    }

    /// Puts a person's words in the feed and the outbox.
    pub fn post(&mut self, summary: &str, text: String) {
        let message = Step::new(StepKind::Message, StepStatus::Running, summary);
        let step = self
            .add_step(Author::User, Step { speaker: Some(Speaker::User), delivery: Some(Delivery::Queued), ..message });
        self.add_text(step, &text);
        self.record(Event::Queued(Note { text, step: Some(step), can_wait: false }));
    }

    /// Puts words of the user's in the feed that need no delivering: the agent has them, or gets them as its task.
    pub fn add_delivered(&mut self, text: String, is_task: bool) {
        let message =
            Step::new(StepKind::Message, StepStatus::Ok, format!("You: {}", one_line(&text, MESSAGE_SUMMARY)));
        let (delivery, new_task) = ((!is_task).then_some(Delivery::Delivered), is_task.then(|| text.clone()));
        let step = self.add_step(Author::User, Step { speaker: Some(Speaker::User), delivery, new_task, ..message });
        self.add_text(step, &text);
    }

    pub fn open_steps(&self) -> impl Iterator<Item = &Step> {
        self.open.values()
    }

    pub fn set_may_write(&mut self, step: StepNumber, may_write: bool) {
        if may_write {
            self.writers.insert(step)
        } else {
            self.writers.remove(&step)
        };
    }

    /// Unless it is a tool call or one is under way, the step's files are those of the newest checkpoint.
    pub fn add_step(&mut self, author: Author, step: Step) -> StepNumber {
        let is_settled = self.writers.is_empty() && !step.is_call;
        let newest = self.run.head.map(|head| head.checkpoint).filter(|_| is_settled);
        self.add_unsaved_step(author, Step { checkpoint: step.checkpoint.or(newest), ..step })
    }

    /// Adds a step as it is.
    pub fn add_unsaved_step(&mut self, author: Author, step: Step) -> StepNumber {
        self.end_speech(step.parent);
        let number = self.run.last_step + 1;
        if author != Author::Agent && step.speaker.is_none() {
            tracing::info!(step = number, ?author, status = ?step.status, "{}", step.summary);
        }
        self.put_step(Step { number, at: now(), author: Some(author), ..step });
        number
    }

    /// Adds a step in which Foredeck only tells of something.
    pub fn report(&mut self, status: StepStatus, summary: impl Into<String>) -> StepNumber {
        self.add_step(Author::Foredeck, Step::new(StepKind::Other, status, summary))
    }

    pub fn change_step(&mut self, number: StepNumber, change: impl FnOnce(&mut Step)) {
        if let Some(mut step) = self.open.get(&number).cloned() {
            change(&mut step);
            if self.open.get(&number) != Some(&step) {
                self.put_step(step);
            }
        }
    }

    pub fn put_step(&mut self, step: Step) {
        let number = step.number;
        if step.status == StepStatus::Running || step.checkpoint.is_none() {
            self.open.insert(number, step.clone());
        } else {
            self.open.remove(&number);
            if number >= self.run.last_step {
                self.newest = Some(step.clone());
            }
        }
        self.record(Event::Step(Box::new(step)));
        let newest = self.pending.len() - 1;
        let earlier = *self.pending_steps.entry(number).or_insert(newest);
        if earlier != newest {
            self.pending.swap_remove(earlier);
        }
    }

    pub fn add_text(&mut self, step: StepNumber, more: &str) {
        match self.pending.last_mut() {
            _ if more.is_empty() => {}
            Some((at, Event::Text { step: last, text })) if *last == step => {
                text.push_str(more);
                self.run.apply(*at, &Event::Text { step, text: more.to_owned() });
            }
            _ => self.record(Event::Text { step, text: more.to_owned() }),
        }
    }

    /// Shows, with the newest step, words that go to the agent and are not the user's.
    pub fn show_added(&mut self, words: &str) {
        let (words, last) = (cut_middle(words.trim(), LONGEST_ADDED), self.run.last_step);
        let append =
            |added: &mut String| *added = cut_middle(format!("{added}\n\n{words}").trim_start(), LONGEST_ADDED);
        match self.open.get(&last).or(self.newest.as_ref().filter(|step| step.number == last)).cloned() {
            _ if words.is_empty() => {}
            Some(mut step) => {
                append(&mut step.added);
                self.put_step(step);
            }
            None => self.change_conversation(|conversation| conversation.opening = words),
        }
    }

    /// `parent` is the step of the subagent that is meant, or nothing for the agent itself.
    pub fn is_speaking(&self, parent: Option<StepNumber>, is_thinking: bool) -> bool {
        self.speeches.get(&parent).is_some_and(|speech| speech.is_thinking == is_thinking)
    }

    /// Adds to what is being streamed, or begins a step for it. Any other step of the same speaker ends it.
    pub fn add_speech(&mut self, parent: Option<StepNumber>, is_thinking: bool, text: &str) {
        if !self.is_speaking(parent, is_thinking) {
            let (kind, speaker) =
                if is_thinking { (StepKind::Other, None) } else { (StepKind::Message, Some(Speaker::Agent)) };
            let step = self.add_step(
                Author::Agent,
                Step { speaker, parent, is_thinking, ..Step::new(kind, StepStatus::Running, "") },
            );
            self.speeches.insert(parent, Speech { step, is_thinking, first_words: String::new() });
        }
        let Some(Speech { step, first_words, .. }) = self.speeches.get_mut(&parent) else { return };
        let number = *step;
        if first_words.len() < MESSAGE_SUMMARY * 2 {
            first_words.push_str(&text[..text.floor_char_boundary(MESSAGE_SUMMARY * 8)]);
            let summary =
                if is_thinking { narrate::thought(first_words) } else { one_line(first_words, MESSAGE_SUMMARY) };
            self.change_step(number, |step| step.summary = summary);
        }
        self.add_text(number, text);
    }

    pub fn end_speech(&mut self, parent: Option<StepNumber>) {
        if let Some(speech) = self.speeches.remove(&parent) {
            self.change_step(speech.step, |step| step.status = StepStatus::Ok);
            self.ended_messages += usize::from(parent.is_none() && !speech.is_thinking);
        }
    }

    pub fn end_all_speech(&mut self) {
        self.speeches.keys().copied().collect::<Vec<_>>().into_iter().for_each(|parent| self.end_speech(parent));
    }

    /// How many of the agent's messages have ended since this was last asked.
    pub fn take_ended_messages(&mut self) -> usize {
        std::mem::take(&mut self.ended_messages)
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// On failure the events are kept for the next attempt.
    pub async fn flush(&mut self, durability: Durability) -> Result<()> {
        if self.has_pending() {
            match &mut self.remote {
                Some((remote, after)) => {
                    remote
                        .append(&self.run, *after, self.pending.iter().map(|(_, event)| event.clone()).collect())
                        .await?;
                    *after = self.run.last_step;
                }
                None => self.hub.journal.append(&self.run, &self.pending, durability).await?,
            }
            self.pending.clear();
            self.pending_steps.clear();
        }
        Ok(())
    }

    pub async fn savepoint(&mut self) -> Result<Savepoint> {
        self.flush(Durability::Synced).await?;
        Ok(Savepoint(self.run.clone(), self.open.clone(), self.newest.clone()))
    }

    /// Forgets the events since the savepoint, none of which may have been flushed.
    pub fn return_to(&mut self, Savepoint(run, open, newest): Savepoint) {
        (self.run, self.open, self.newest) = (run, open, newest);
        self.pending.clear();
        self.pending_steps.clear();
    }

    /// The latest form of these steps, with their text.
    pub async fn feed(&mut self, steps: RangeInclusive<StepNumber>) -> Result<Feed> {
        self.flush(Durability::Streamed).await?;
        self.hub.journal.feed(self.run.id, steps).await
    }

    /// Fails if there is no such step.
    pub async fn step(&mut self, number: StepNumber) -> Result<Step> {
        self.flush(Durability::Streamed).await?;
        self.hub.step(&self.run, number).await
    }
}

fn log(event: &Event) {
    match event {
        Event::Entered { state, problem: None } => tracing::info!("now {state}"),
        Event::Entered { state, problem: Some(problem) } => tracing::warn!("now {state}, because {}", problem.cause),
        Event::Opened(request) => {
            tracing::info!("opened the {} {} at step {}", request.kind(), request.id, request.step)
        }
        Event::Closed { request, decision: None } => tracing::info!("withdrew {request}"),
        Event::Closed { request, .. } => tracing::info!("the user decided {request}"),
        Event::Checkpoint(new) => {
            tracing::debug!(checkpoint = ?new.head.checkpoint, base = ?new.head.base, "saved the files")
        }
        _ => {}
    }
}
