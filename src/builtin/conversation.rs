//! A session's conversation: a tree that only grows, stored as one JSON line a node.
//!
//! The conversation is the path from the root to the newest node. A rewind starts a new branch, so a
//! later rewind can return to the old one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::problem::{FileContext, Problem, Result};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Start {
        format: u32,
        instructions: String,
    },
    Prompt(Prompt),
    Reply(Reply),
    Observation(Observation),
    /// Something that the agent itself tells the model.
    Note(String),
    /// Stands in for what lies between the first prompt and this position of the path.
    Summary {
        text: String,
        until: usize,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
    /// It joined a turn instead of starting one.
    pub is_steering: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub model: String,
    pub thoughts: Vec<Thought>,
    pub text: String,
    pub calls: Vec<Call>,
    /// Absent in a conversation of the first release.
    pub api: Option<Api>,
    /// The reply as the server laid it out, where that must be sent back. A call's block only marks its place.
    pub blocks: Vec<Value>,
    /// A hash of all that the model had been sent.
    pub prefix: String,
    /// The server had refused the thoughts of earlier replies, so they are never sent again.
    pub forgets_thoughts: bool,
}

/// A format of requests and replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Ollama,
}

/// What some providers must be sent back with the reply that it led to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thought {
    Signature(String),
    Reasoning(String),
    Opaque(Value),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub id: String,
    pub tool: String,
    /// A string if the model sent something that is not JSON.
    pub arguments: Value,
    pub signatures: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    pub call: String,
    pub ending: Ending,
    pub text: String,
    /// A file that the model now knows, and the hash of its bytes.
    pub seen: Option<(PathBuf, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Done,
    Failed,
    Denied,
    /// It never ran, or was cut off.
    Stopped,
}

impl Observation {
    pub fn new(ending: Ending, text: impl Into<String>) -> Self {
        Self { ending, text: text.into(), ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Node {
    /// The line of the node before it, from 0.
    parent: Option<usize>,
    entry: Entry,
}

pub struct Conversation {
    location: PathBuf,
    file: File,
    nodes: Vec<Node>,
    path: Vec<usize>,
    call_ids: HashSet<String>,
}

impl Conversation {
    pub fn create(location: &Path, instructions: String) -> Result<Self> {
        let folder = location.parent().unwrap_or(location);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at("create", folder)?;
        let file = File::options().append(true).create_new(true).mode(0o600).open(location).at("create", location)?;
        let mut conversation = Self::empty(location, file);
        conversation.push(Entry::Start { format: FORMAT, instructions })?;
        Ok(conversation)
    }

    fn empty(location: &Path, file: File) -> Self {
        Self { location: location.to_owned(), file, nodes: Vec::new(), path: Vec::new(), call_ids: HashSet::new() }
    }

    pub fn load(location: &Path) -> Result<Self> {
        let bytes = fs::read(location).at("read", location)?;
        let file = File::options().append(true).open(location).at("open", location)?;
        let mut conversation = Self::empty(location, file);
        // A crash may have torn the last line.
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
        let unreadable = || {
            Problem::new(format!("{} is damaged, or from a newer version", location.display()), "Start a new session.")
        };
        for (index, line) in crate::lines::split(&bytes[..whole]).into_iter().enumerate() {
            let node: Node = serde_json::from_slice(line).map_err(|_| unreadable())?;
            if node.parent.map_or(index > 0, |parent| parent >= index) {
                return Err(unreadable());
            }
            conversation.add(node);
        }
        if !matches!(conversation.nodes.first(), Some(Node { entry: Entry::Start { format: FORMAT, .. }, .. })) {
            return Err(unreadable());
        }
        conversation.file.set_len(whole as u64).at("write", location)?;
        conversation.move_to(conversation.nodes.len() - 1);
        Ok(conversation)
    }

    fn add(&mut self, node: Node) {
        if let Entry::Reply(reply) = &node.entry {
            self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        }
        self.nodes.push(node);
    }

    fn move_to(&mut self, node: usize) {
        self.path = std::iter::successors(Some(node), |&node| self.nodes[node].parent).collect();
        self.path.reverse();
    }

    pub fn push(&mut self, entry: Entry) -> Result<()> {
        let node = Node { parent: self.path.last().copied(), entry };
        let line = serde_json::to_string(&node).map_err(Problem::internal)? + "\n";
        let length = self.file.metadata().at("read", &self.location)?.len();
        let written = self.file.write_all(line.as_bytes());
        // Half a line would spoil the next one too.
        written.inspect_err(|_| drop(self.file.set_len(length))).at("write", &self.location)?;
        self.path.push(self.nodes.len());
        self.add(node);
        Ok(())
    }

    pub fn entries(&self) -> Vec<&Entry> {
        self.path.iter().map(|&node| &self.nodes[node].entry).collect()
    }

    /// Replaces the ids that a model left out, repeated, or spelled as another provider would not take them.
    pub fn name_calls(&mut self, reply: &mut Reply) {
        let is_plain = |id: &str| id.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        for call in &mut reply.calls {
            let (given, mut number) = (call.id.clone(), self.call_ids.len());
            while call.id.is_empty() || !is_plain(&call.id) || !self.call_ids.insert(call.id.clone()) {
                number += 1;
                call.id = format!("call{number:05}");
            }
            // OpenRouter ties a signature to its call by the id.
            for thought in &mut reply.thoughts {
                if let Thought::Opaque(detail) = thought
                    && detail["id"] == given
                {
                    detail["id"] = call.id.as_str().into();
                }
            }
        }
    }

    /// Goes back to just after this call's result, or to just after the first prompt. Says whether there is one.
    pub fn rewind(&mut self, after: Option<&str>) -> bool {
        let found = self.nodes.iter().position(|node| match (&node.entry, after) {
            (Entry::Observation(observation), Some(call)) => observation.call == call,
            (entry, after) => after.is_none() && matches!(entry, Entry::Prompt(_)),
        });
        found.inspect(|&node| self.move_to(node)).is_some()
    }

    /// Gives a result to the calls that a cancel or a crash left without one. Only the first can have begun.
    pub fn close_calls(&mut self, may_have_begun: bool) -> Result<()> {
        let entries = self.entries();
        let answered = entries.iter().rev().take_while(|entry| matches!(entry, Entry::Observation(_))).count();
        let Some(Entry::Reply(reply)) = entries.iter().rev().nth(answered) else { return Ok(()) };
        let open: Vec<_> = reply.calls.iter().skip(answered).map(|call| call.id.clone()).collect();
        for (index, call) in open.into_iter().enumerate() {
            let text = match index {
                0 if may_have_begun => {
                    "Interrupted. It may have run in part or not at all; check before you repeat it."
                }
                _ => "Not run: the work was interrupted.",
            };
            self.push(Entry::Observation(Observation { call, ..Observation::new(Ending::Stopped, text) }))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_is_dropped_and_damage_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let location = folder.path().join("session.jsonl");
        let mut conversation = Conversation::create(&location, "Work.".to_owned()).unwrap();
        conversation.push(Entry::Note("kept".to_owned())).unwrap();
        conversation.file.write_all(br#"{"parent":1,"entry":{"no"#).unwrap();
        Conversation::load(&location).unwrap().push(Entry::Note("later".to_owned())).unwrap();
        assert_eq!(Conversation::load(&location).unwrap().entries().len(), 3);

        conversation.file.write_all(b"{\"parent\":9,\"entry\":{\"note\":\"\"}}\n").unwrap();
        assert!(Conversation::load(&location).is_err_and(|problem| problem.cause.contains("damaged")));
    }
}
