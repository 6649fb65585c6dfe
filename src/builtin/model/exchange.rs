//! A request to a model and what comes back, in no provider's format.

use serde_json::{Value, json};

use super::history::History;
use crate::builtin::conversation::{Api, Reply};
use crate::config::{Effort, Price, Service};

pub struct Request<'a> {
    pub service: &'a Service,
    pub api: Api,
    pub model: &'a str,
    pub history: History<'a>,
    /// One that the model takes, as far as is known.
    pub effort: Effort,
    /// False if the model is known not to.
    pub thinks: bool,
    pub wants_summaries: bool,
    pub context_tokens: u64,
    pub max_output_tokens: Option<u32>,
    pub session: &'a str,
}

/// A piece of a reply, as it arrives.
pub enum Piece<'a> {
    Text(&'a str),
    Thought(&'a str),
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
    pub fn cost(self, price: Price) -> f64 {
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
    /// In US dollars, if the server says.
    pub charged: Option<f64>,
}

/// Models also send nothing for no arguments, and an object encoded twice.
pub fn as_object(arguments: Value) -> Value {
    match &arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or(arguments),
        _ => arguments,
    }
}

/// Adds a streamed piece to the text in a field.
pub fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}
