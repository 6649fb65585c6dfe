//! Asking a model for its next reply, with retries.
//!
//! `history` decides which earlier thoughts may go back, `thinking` how to ask for new ones, and a file for each API
//! writes the messages. `remote` sends them.

mod anthropic;
mod chat;
mod exchange;
mod failure;
mod gemini;
mod history;
mod ollama;
mod quirks;
mod remote;
mod responses;
mod thinking;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use exchange::{Completion, Stop, Tokens};
pub use failure::{Failure, Fault};
pub use history::ToolDescription;
pub use thinking::efforts;

use super::client::Client;
use super::context::{Context, Message};
use super::conversation::{Entry, Reply};
use crate::config::catalog::{self, Facts};
use crate::config::{Effort, ModelSettings, Price, Provider};
use crate::problem::Result;
use crate::process::Environment;
use exchange::{Piece, Request};
use failure::Refusal;
use history::{History, Replay};
use quirks::Quirks;
use remote::Remote;

const RETRIES: u32 = 5;
/// A server that refuses connections is usually not running at all.
const RETRIES_WHEN_UNREACHABLE: u32 = 2;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait fails the turn, so that the user hears of it.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const NOTICEABLE_WAIT: Duration = Duration::from_secs(10);

/// Stands in for a model: gives the next reply from the conversation so far.
pub type Script = fn(&[&Entry]) -> Reply;

/// What the user may change in mid-run.
#[derive(Clone)]
pub struct Choice {
    /// Empty until one is chosen, where no model is usual.
    pub name: String,
    pub effort: Effort,
}

enum Source {
    Remote(Box<Remote>),
    Script(Script),
}

pub struct Model {
    source: Source,
    pub settings: ModelSettings,
    pub choice: Choice,
    /// The model that the settings' price and context size are about.
    configured: String,
    learned: Mutex<HashMap<String, Quirks>>,
}

impl Model {
    pub fn new(settings: ModelSettings, environment: &Environment, script: Option<Script>) -> Result<Self> {
        let (source, name) = match script {
            Some(script) => (Source::Script(script), "scripted".to_owned()),
            None => {
                let service = settings.service(&environment.0)?;
                let name = service.model.clone().unwrap_or_default();
                (Source::Remote(Box::new(Remote::new(service, &settings)?)), name)
            }
        };
        let choice = Choice { name: name.clone(), effort: settings.effort };
        Ok(Self { source, settings, choice, configured: name, learned: Mutex::default() })
    }

    pub fn provider(&self) -> Option<Provider> {
        if let Source::Remote(remote) = &self.source { Some(remote.service.provider) } else { None }
    }

    /// The names to offer. Any other is taken too.
    pub fn choices(&self) -> Vec<String> {
        let known = self.provider().filter(|_| self.settings.base_url.is_none()).into_iter().flat_map(catalog::names);
        let others = known.filter(|name| *name != self.configured).map(str::to_owned);
        Some(self.configured.clone()).filter(|name| !name.is_empty()).into_iter().chain(others).collect()
    }

    /// A local model is not the provider's, whatever it is called.
    fn facts(&self) -> Option<&'static Facts> {
        catalog::find(&self.choice.name).filter(|_| self.provider() != Some(Provider::Ollama))
    }

    pub fn context_tokens(&self) -> u64 {
        let known = self.facts().map(|facts| facts.context_tokens);
        let given = self.settings.context_tokens.filter(|_| self.choice.name == self.configured || known.is_none());
        let guess = if self.provider() == Some(Provider::Ollama) { 32_768 } else { 128_000 };
        given.map(u64::from).or(known).unwrap_or(guess)
    }

    pub fn cost(&self, completion: &Completion) -> Option<f64> {
        let at = |price: Price| Some(completion.tokens?.cost(price));
        let given = self.settings.price.filter(|_| self.choice.name == self.configured);
        given.and_then(at).or(completion.charged).or_else(|| at(self.facts()?.price))
    }

    /// The next reply, which the client hears as it arrives.
    pub async fn reply(
        &self,
        entries: &[&Entry],
        tools: &[ToolDescription],
        client: &Client,
    ) -> Result<Completion, Failure> {
        let Source::Script(script) = self.source else {
            return self.request(&Context::of(entries), tools, client, true).await;
        };
        let reply = script(entries);
        // At a pace that a person can follow.
        tokio::time::sleep(Duration::from_millis(1700)).await;
        for word in reply.text.split_inclusive(' ') {
            client.say(word);
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        Ok(Completion { reply, ..Completion::default() })
    }

    /// One question outside any session, with no wait for a server that fails.
    pub async fn ask(&self, question: String) -> Result<String> {
        let Source::Remote(remote) = &self.source else { return Ok(String::new()) };
        let context =
            Context { instructions: "Answer briefly.", messages: vec![Message::User(question, &[])], settled: None };
        let completion = self.attempt(remote, &context, &[], "foredeck", &mut |_| {}).await;
        completion.map(|completion| completion.reply.text).map_err(|failure| failure.problem)
    }

    fn learned(&self) -> MutexGuard<'_, HashMap<String, Quirks>> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks again at once without what the server refuses, and keeps that in mind if it helped.
    async fn attempt(
        &self,
        remote: &Remote,
        context: &Context<'_>,
        tools: &[ToolDescription],
        session: &str,
        hear: &mut (impl FnMut(Piece<'_>) + Send),
    ) -> Result<Completion, Failure> {
        let (service, model) = (&remote.service, self.choice.name.as_str());
        if model.is_empty() {
            return Err(Failure::new(Fault::Lasting, "no model is named", "Set `name` under [model] in config.toml."));
        }
        let learned = self.learned().get(model).copied();
        let mut quirks = learned.unwrap_or_else(|| Quirks::expected(service, self.settings.api, model));
        let mut refused = Vec::new();
        loop {
            let replay = match refused.contains(&Refusal::Thoughts) {
                true => Replay::Nothing,
                false if quirks.needs_every_thought => Replay::Everything,
                false => Replay::Valid,
            };
            let request = Request {
                service,
                api: quirks.api,
                model,
                history: History::new(context, tools, model, quirks.api, replay),
                effort: self.choice.effort.nearest(efforts(service.provider, model)),
                thinks: quirks.thinks,
                wants_summaries: quirks.gives_summaries,
                context_tokens: self.context_tokens(),
                max_output_tokens: self.settings.max_output_tokens.map(u32::from),
                session,
            };
            let failure = match remote.stream(&request, hear).await {
                Ok(mut completion) => {
                    request.history.sign(&mut completion.reply);
                    self.learned().insert(model.to_owned(), quirks);
                    return Ok(completion);
                }
                Err(failure) => failure,
            };
            match failure.refusal {
                Some(refusal) if !refused.contains(&refusal) && quirks.learn(refusal) => refused.push(refusal),
                _ => return Err(failure),
            }
        }
    }

    pub async fn request(
        &self,
        context: &Context<'_>,
        tools: &[ToolDescription],
        client: &Client,
        is_heard: bool,
    ) -> Result<Completion, Failure> {
        let Source::Remote(remote) = &self.source else { return Ok(Completion::default()) };
        let mut retried = 0;
        loop {
            let mut has_spoken = false;
            let mut hear = |piece: Piece<'_>| match piece {
                _ if !is_heard => {}
                Piece::Thought(text) => client.think(text),
                Piece::Text(text) => {
                    has_spoken |= !text.is_empty();
                    client.say(text);
                }
            };
            let failure = match self.attempt(remote, context, tools, &client.session, &mut hear).await {
                Ok(completion) => return Ok(completion),
                Err(failure) => failure,
            };
            let allowed = self.settings.retries.unwrap_or(RETRIES);
            let allowed = match failure.fault {
                Fault::Passing => allowed,
                Fault::Unreachable => allowed.min(RETRIES_WHEN_UNREACHABLE),
                Fault::Lasting | Fault::ContextFull => 0,
            };
            let wait = failure.wait.unwrap_or_else(|| back_off(retried));
            if retried >= allowed || wait > LONGEST_WAIT {
                return Err(failure);
            }
            let notice = format!("\n\n[Trying again in {:.0?}: {}]\n\n", wait, failure.problem.cause);
            if has_spoken || wait >= NOTICEABLE_WAIT {
                client.say(&notice)
            } else {
                client.think(&notice)
            }
            tokio::time::sleep(wait).await;
            retried += 1;
        }
    }
}

/// Doubles each time, and varies so that runs which failed together do not retry together.
fn back_off(retried: u32) -> Duration {
    let spread = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 4.0;
    (FIRST_WAIT * (1 << retried.min(6))).mul_f64(1.0 + spread)
}
