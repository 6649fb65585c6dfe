//! Lets a scene be written as plain steps, though it is played anew for every reply.
//!
//! Each step looks for itself in the conversation. If it is there, the scene goes on with its result;
//! if not, it is the next reply. So a scene keeps no state, and follows a restart or a rewind.

use serde_json::Value;

use crate::builtin::{Call, Ending, Entry, Observation, Prompt, Reply};

/// The error is the reply to give now.
pub type Cue<T> = Result<T, Box<Reply>>;

pub struct Stage<'a> {
    /// What follows the last step that was found.
    rest: &'a [&'a Entry],
}

impl<'a> Stage<'a> {
    /// `entries` are those after the task.
    pub fn new(entries: &'a [&'a Entry]) -> Self {
        Self { rest: entries }
    }

    /// A call that was interrupted is made again.
    pub fn act(&mut self, words: &str, tool: &str, arguments: Value) -> Cue<&'a Observation> {
        for (index, pair) in self.rest.windows(2).enumerate() {
            if let [Entry::Reply(reply), Entry::Observation(observation)] = pair
                && reply.calls.iter().any(|call| call.tool == tool && call.arguments == arguments)
                && observation.ending != Ending::Stopped
            {
                self.rest = &self.rest[index + 2..];
                return Ok(observation);
            }
        }
        let calls = vec![Call { tool: tool.to_owned(), arguments, ..Call::default() }];
        Err(Box::new(Reply { text: words.to_owned(), calls, ..Reply::default() }))
    }

    /// Ends the turn, and gives what is said next.
    pub fn say(&mut self, words: &str) -> Cue<&'a str> {
        for (index, pair) in self.rest.windows(2).enumerate() {
            if let [Entry::Reply(reply), Entry::Prompt(_) | Entry::Note(_)] = pair
                && reply.text.ends_with(words)
            {
                self.rest = &self.rest[index + 1..];
                return Ok(self.prompts().next().map_or("", |prompt| &prompt.text));
            }
        }
        Err(Box::new(Reply { text: words.to_owned(), ..Reply::default() }))
    }

    /// What has been said to the agent since the last step that was found.
    pub fn prompts(&self) -> impl Iterator<Item = &'a Prompt> + use<'a> {
        self.rest.iter().filter_map(|entry| if let Entry::Prompt(prompt) = entry { Some(prompt) } else { None })
    }
}
