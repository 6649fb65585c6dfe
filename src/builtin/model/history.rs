//! The conversation as one request sends it: which replies go back with their thoughts. Pure.
//!
//! Claude signs a thought together with all that came before it, and Anthropic refuses the request if any of that has
//! changed. So each reply stores a hash of what it followed. Comparing hashes covers every kind of rewriting at once:
//! collapsed output, a summary, a rewind, and other tools or instructions after a reload.

use serde_json::{Value, json};

use crate::builtin::context::{Context, Message};
use crate::builtin::conversation::{Api, Call, Image, Reply, Thought};

/// A tool as the model is told of it.
#[derive(Clone, serde::Deserialize)]
pub struct ToolDescription {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// Which of the model's own thoughts go back to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Valid,
    Everything,
    Nothing,
}

pub enum Item<'a> {
    User(&'a str, &'a [Image]),
    Assistant(Answer<'a>),
    Results(&'a [(&'a Call, String)]),
}

/// An earlier reply, with only what may be sent.
#[derive(Default)]
pub struct Answer<'a> {
    /// Absent if it is blank, which servers refuse.
    pub text: Option<&'a str>,
    pub calls: Vec<Call>,
    pub thoughts: &'a [Thought],
    blocks: &'a [Value],
}

pub struct History<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolDescription],
    pub items: Vec<Item<'a>>,
    /// The item up to which the next collapse changes nothing.
    pub settled: Option<usize>,
    pub replay: Replay,
    pub model: &'a str,
    api: Api,
    hash: blake3::Hasher,
}

impl<'a> History<'a> {
    pub fn new(
        context: &'a Context<'a>,
        tools: &'a [ToolDescription],
        model: &'a str,
        api: Api,
        replay: Replay,
    ) -> Self {
        let (instructions, settled) = (context.instructions, context.settled);
        let hash = blake3::Hasher::new();
        let mut history = Self { instructions, tools, items: Vec::new(), settled, replay, model, api, hash };
        let tools: Value = tools.iter().map(|tool| json!([tool.name, tool.description, tool.parameters])).collect();
        history.absorb(&json!([instructions, tools]));
        let forgets = |message: &Message<'_>| matches!(message, Message::Assistant(reply, _) if reply.forgets_thoughts);
        let remembered_from = context.messages.iter().rposition(forgets).unwrap_or(0);
        for (index, message) in context.messages.iter().enumerate() {
            let (item, content) = match message {
                Message::User(text, images) => (Item::User(text, images), json!({"user": text, "images": images})),
                Message::Assistant(reply, calls) => {
                    let has_thoughts = index >= remembered_from && history.may_replay(reply, calls.len());
                    let answer = Answer::new(reply, calls, has_thoughts, api);
                    let content = json!([answer.text, answer.calls, answer.thoughts, answer.blocks]);
                    (Item::Assistant(answer), content)
                }
                Message::Results(results) => {
                    (Item::Results(results), results.iter().map(|(_, text)| text.as_str()).collect())
                }
            };
            history.absorb(&content);
            history.items.push(item);
        }
        history
    }

    fn absorb(&mut self, content: &Value) {
        self.hash.update(content.to_string().as_bytes());
    }

    fn prefix(&self) -> String {
        self.hash.finalize().to_hex()[..32].to_owned()
    }

    /// For the reply that comes next. A rewind may have left it fewer calls than it made.
    fn may_replay(&self, reply: &Reply, calls: usize) -> bool {
        let is_own = reply.model == self.model && reply.api.is_none_or(|api| api == self.api);
        let is_bound = self.api == Api::Anthropic || reply.thoughts.iter().any(is_claudes);
        match self.replay {
            Replay::Valid if is_bound => is_own && calls == reply.calls.len() && reply.prefix == self.prefix(),
            Replay::Valid | Replay::Everything => is_own,
            Replay::Nothing => false,
        }
    }

    /// Notes on the reply to this history what a later request needs in order to judge its thoughts.
    pub fn sign(&self, reply: &mut Reply) {
        (reply.model, reply.api, reply.prefix) = (self.model.to_owned(), Some(self.api), self.prefix());
        reply.forgets_thoughts = self.replay == Replay::Nothing;
    }
}

/// One of OpenRouter's `reasoning_details`. Gemini's are signed too, but hold after any rewriting, and are required.
fn is_claudes(thought: &Thought) -> bool {
    let Thought::Opaque(detail) = thought else { return false };
    let format = detail["format"].as_str().unwrap_or_default();
    format.starts_with("anthropic") || (detail["signature"].is_string() && !format.starts_with("google"))
}

impl<'a> Answer<'a> {
    fn new(reply: &'a Reply, calls: &[&Call], has_thoughts: bool, api: Api) -> Self {
        // The first release also left Anthropic's signatures on calls.
        let has_signatures = has_thoughts && (reply.api.is_some() || api == Api::Gemini);
        let call = |call: &&Call| Call {
            id: call.id.clone(),
            tool: tool_name(call).to_owned(),
            // Servers refuse a history with malformed arguments in it.
            arguments: if call.arguments.is_object() { call.arguments.clone() } else { json!({}) },
            signatures: call.signatures.clone().filter(|_| has_signatures),
        };
        let text = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
        let answer = Self { text, calls: calls.iter().map(call).collect(), ..Self::default() };
        if has_thoughts { Self { thoughts: &reply.thoughts, blocks: &reply.blocks, ..answer } } else { answer }
    }

    /// The server's own blocks in their order, with a call for each of the type `marker`; else just text and calls.
    pub fn blocks(&self, marker: &str, text: fn(&str) -> Value, call: fn(&Call) -> Value) -> Vec<Value> {
        let mut calls = self.calls.iter().map(call);
        let fill = |block: &Value| if block["type"] == marker { calls.next() } else { Some(block.clone()) };
        let mut blocks: Vec<_> = self.blocks.iter().filter_map(fill).collect();
        if self.blocks.is_empty() {
            blocks.extend(self.text.map(text));
        }
        blocks.extend(calls);
        // Servers refuse a thought that nothing follows.
        while blocks.last().is_some_and(is_thought) {
            blocks.pop();
        }
        blocks
    }

    /// The thinking that the server gave as plain text.
    pub fn reasoning(&self) -> Option<&'a str> {
        self.thoughts.iter().find_map(|thought| match thought {
            Thought::Reasoning(text) => Some(text.as_str()),
            _ => None,
        })
    }
}

pub fn is_thought(block: &Value) -> bool {
    matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking" | "reasoning"))
}

pub fn tool_name(call: &Call) -> &str {
    if call.tool.is_empty() { "unnamed" } else { &call.tool }
}
