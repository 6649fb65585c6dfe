//! Asking a model for its next reply, with retries.

mod failure;
mod remote;

use std::time::Duration;

use serde_json::Value;

pub use failure::{Failure, Fault};

use super::client::Client;
use super::context::{Context, Message};
use super::conversation::{Entry, Reply};
use crate::config::{ModelSettings, Price, Provider, catalog};
use crate::problem::{Problem, Result};
use crate::process::Environment;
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

/// A tool as the model is told of it.
#[derive(Clone, serde::Deserialize)]
pub struct ToolDescription {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    /// Includes those read from and written to the cache.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Tokens {
    fn cost(self, price: Price) -> f64 {
        let fresh = self.input.saturating_sub(self.cache_read + self.cache_write);
        let parts = [
            (fresh, price.input),
            (self.cache_read, price.cache_read.unwrap_or(price.input)),
            (self.cache_write, price.cache_write.unwrap_or(price.input)),
            (self.output, price.output),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price / 1e6).sum()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Finished,
    OutOfTokens,
    Refused,
}

#[derive(Default)]
pub struct Completion {
    pub reply: Reply,
    pub stop: Stop,
    /// Absent if the server does not say.
    pub tokens: Option<Tokens>,
}

enum Source {
    Remote(Box<Remote>),
    Script(Script),
}

pub struct Model {
    source: Source,
    pub settings: ModelSettings,
    /// Empty until one is chosen, where no model is usual.
    pub name: String,
    /// The model that the settings' price and context size are about.
    configured: String,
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
        Ok(Self { source, settings, configured: name.clone(), name })
    }

    fn provider(&self) -> Option<Provider> {
        if let Source::Remote(remote) = &self.source { Some(remote.service.provider) } else { None }
    }

    /// The names to offer. Any other is taken too.
    pub fn choices(&self) -> Vec<String> {
        let known = self.provider().filter(|_| self.settings.base_url.is_none()).into_iter().flat_map(catalog::names);
        let others = known.filter(|name| *name != self.configured).map(str::to_owned);
        Some(self.configured.clone()).filter(|name| !name.is_empty()).into_iter().chain(others).collect()
    }

    pub fn context_tokens(&self) -> u64 {
        let known = catalog::find(&self.name).map(|facts| facts.context_tokens);
        let given = self.settings.context_tokens.filter(|_| self.name == self.configured || known.is_none());
        let guess = if self.provider() == Some(Provider::Ollama) { 32_768 } else { 128_000 };
        given.map(u64::from).or(known).unwrap_or(guess)
    }

    pub fn price(&self) -> Option<Price> {
        let given = self.settings.price.filter(|_| self.name == self.configured);
        given.or_else(|| catalog::find(&self.name).map(|facts| facts.price))
    }

    pub fn cost(&self, tokens: Option<Tokens>) -> Option<f64> {
        Some(tokens?.cost(self.price()?))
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

    /// One try at one question, outside any session.
    pub async fn ask(&self, question: String) -> Result<String> {
        let Source::Remote(remote) = &self.source else { return Ok(String::new()) };
        let context =
            Context { instructions: "Answer briefly.", messages: vec![Message::User(question, &[])], settled: None };
        let completion = remote.stream(self, &context, &[], "", &mut |_: &str, _| {}).await;
        completion.map(|completion| completion.reply.text).map_err(|failure| failure.problem)
    }

    pub async fn request(
        &self,
        context: &Context<'_>,
        tools: &[ToolDescription],
        client: &Client,
        is_heard: bool,
    ) -> Result<Completion, Failure> {
        let Source::Remote(remote) = &self.source else { return Ok(Completion::default()) };
        if self.name.is_empty() {
            let problem = Problem::new("no model is named", "Set `name` under [model] in config.toml.");
            return Err(Failure { fault: Fault::Lasting, wait: None, problem });
        }
        let mut retried = 0;
        loop {
            let mut has_spoken = false;
            let mut hear = |text: &str, is_thought: bool| match is_thought {
                _ if !is_heard => {}
                true => client.think(text),
                false => {
                    has_spoken = true;
                    client.say(text);
                }
            };
            let failure = match remote.stream(self, context, tools, &client.session, &mut hear).await {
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
