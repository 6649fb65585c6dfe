//! A session: its conversation, model and tools, and the messages that wait to join its turn.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::client::Client;
use super::conversation::{Conversation, Ending, Entry, Image, Prompt};
use super::model::Model;
use super::options::Options;
use super::tools::Tools;
use crate::problem::{Problem, Result};

pub struct Session {
    pub client: Client,
    pub conversation: Conversation,
    pub model: Model,
    pub tools: Tools,
    /// Since this process took the session up. Absent while no price is known.
    pub cost: Option<f64>,
    /// The tokens of the last request as the server counted them, and as we had estimated them.
    pub calibration: (u64, u64),
    /// The model remembers a shell and an interpreter that are gone.
    pub has_restarted: bool,
}

/// What reaches a turn between its steps.
pub struct Steering {
    /// Absent while no turn runs.
    messages: Mutex<Option<Vec<Prompt>>>,
    pub options: Options,
}

impl Steering {
    pub fn new(options: Options) -> Self {
        Self { messages: Mutex::default(), options }
    }

    fn waiting(&self) -> MutexGuard<'_, Option<Vec<Prompt>>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self) {
        self.waiting().get_or_insert_default();
    }

    /// Whether a turn took it.
    pub fn offer(&self, prompt: Prompt) -> bool {
        self.waiting().as_mut().map(|waiting| waiting.push(Prompt { is_steering: true, ..prompt })).is_some()
    }

    pub fn has_messages(&self) -> bool {
        self.waiting().as_ref().is_some_and(|waiting| !waiting.is_empty())
    }

    pub fn take(&self) -> Vec<Prompt> {
        self.waiting().as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn close(&self) -> Vec<Prompt> {
        self.waiting().take().unwrap_or_default()
    }

    /// In one move, so that no message is accepted by a turn that will not read it.
    pub fn close_if_empty(&self) -> bool {
        let mut waiting = self.waiting();
        waiting.take_if(|waiting| waiting.is_empty());
        waiting.is_none()
    }
}

/// Reads ACP's content blocks.
pub fn read_prompt(blocks: &Value) -> Result<Prompt> {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks.as_array().into_iter().flatten() {
        let field = |pointer: &str| block.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        match block["type"].as_str() {
            Some("text") => texts.push(field("/text")),
            Some("image") => images.push(Image { media_type: field("/mimeType"), base64: field("/data") }),
            Some("resource_link") => texts.push(field("/uri")),
            Some("resource") => texts.push(format!("{}:\n{}", field("/resource/uri"), field("/resource/text"))),
            _ => {
                return Err(Problem::usage("the prompt has a block of an unknown type", "Send text, images or files."));
            }
        }
    }
    let text = texts.join("\n");
    match text.trim().is_empty() && images.is_empty() {
        true => Err(Problem::usage("the prompt is empty", "Say what the agent should do.")),
        false => Ok(Prompt { text, images, is_steering: false }),
    }
}

impl Session {
    pub fn add_prompts(&mut self, prompts: Vec<Prompt>) -> Result<()> {
        prompts.into_iter().try_for_each(|mut prompt| {
            self.client.secrets.hide(&mut prompt.text);
            self.conversation.push(Entry::Prompt(prompt))
        })
    }

    pub fn rewind(&mut self, after: Option<&str>) {
        if self.conversation.rewind(after) {
            // Their state may come from steps that are now undone.
            self.tools.restart();
            (self.has_restarted, self.calibration) = (true, (0, 0));
        }
    }

    /// The hash of each file as the model last saw it.
    pub fn seen_files(&self) -> impl Iterator<Item = (PathBuf, String)> {
        self.conversation.entries().into_iter().filter_map(|entry| match entry {
            Entry::Observation(observation) => observation.seen.clone(),
            _ => None,
        })
    }

    /// Tells the client the conversation again, as `session/load` must.
    pub fn replay(&self) {
        let mut calls = [].iter();
        for entry in self.conversation.entries() {
            match entry {
                Entry::Prompt(prompt) => self.client.chunk("user_message_chunk", &prompt.text),
                Entry::Reply(reply) => {
                    self.client.say(&reply.text);
                    calls = reply.calls.iter();
                }
                Entry::Observation(observation) => {
                    let Some(call) = calls.next() else { continue };
                    let update = json!({
                        "toolCallId": call.id, "title": call.tool, "rawInput": call.arguments,
                        "status": if observation.ending == Ending::Done { "completed" } else { "failed" },
                        "content": [{"type": "content", "content": {"type": "text", "text": observation.text}}],
                    });
                    self.client.update("tool_call", update);
                }
                _ => {}
            }
        }
    }
}
