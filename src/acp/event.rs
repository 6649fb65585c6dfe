//! What an agent does, in our own terms.

use super::calls::{Proposal, ToolCall};
use super::options::Options;
use super::order::DialogId;
use super::questions::Form;
use super::reply::{PermissionReply, Reply};
use super::turn::TurnEnd;
use crate::problem::Problem;
use crate::run::{Decision, PlanEntry, SlashCommand, Usage};

#[derive(Debug)]
pub enum AgentEvent {
    Ready(Box<SessionFacts>),
    Speech(Speech),
    Call(ToolCall),
    Plan(Vec<PlanEntry>),
    /// Its cost counts from the start of this process's session.
    Usage(Usage),
    /// How many a turn took.
    Tokens(u64),
    Commands(Vec<SlashCommand>),
    Credential(String),
    Permission(Vec<Proposal>, PermissionReply),
    Questions(Form, Reply),
    /// The user has typed this in the agent's own interface. Between turns it waits there for a prompt to begin one.
    Typed(String),
    /// The user has answered a request there.
    Answered(DialogId, Decision),
    /// The user has left that interface, which has ended the agent.
    Left,
    /// Whether a steering message joined the turn.
    Steered(bool),
    /// It has changed its own options, as after one of its slash commands.
    Options(Options),
    /// It has begun a turn by itself.
    Woke,
    TurnEnded(TurnEnd),
    /// The end of a turn that it began, and that no prompt joined.
    OwnTurnEnded(TurnEnd),
    /// A sentence about something that it sent or lacks, which Foredeck can do nothing about.
    Unsupported(String),
    /// Something on its output that is not part of the protocol.
    Noise(String),
    /// The process is gone, and so is all that it started.
    Ended(Problem),
}

/// A piece of a message or of the model's thinking.
#[derive(Debug)]
pub struct Speech {
    pub text: String,
    /// The call that started the subagent which speaks.
    pub parent: Option<String>,
    pub is_thinking: bool,
    /// The agent has marked it as the start of another message.
    pub is_new: bool,
}

/// What the handshake found.
#[derive(Clone, Debug, Default)]
pub struct SessionFacts {
    pub id: String,
    /// The earlier conversation is back.
    pub reloaded: bool,
    pub can_reload: bool,
    pub can_steer: bool,
    pub can_rewind: bool,
    pub takes_images: bool,
    pub options: Options,
    /// What the user must know about how it falls short.
    pub caveats: Vec<String>,
}
