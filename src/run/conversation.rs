//! The agent's side of a run: its session, its settings and its own commands.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{StepNumber, is_default};

/// The agent's side of a run, as far as is needed to pick it up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    /// The ACP session. Absent when it must not be reloaded.
    pub session: Option<String>,
    /// The sessions that it has gone on from, oldest first. A rollback may return to one of them.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_sessions: Vec<String>,
    /// A user's terminal has the agent's own interface, or waits for it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_attached: bool,
    /// Whether the agent has answered in it, and so knows its task.
    pub briefed: bool,
    pub model: Option<String>,
    /// Whether the user picked that model, so that it is picked again after a reload.
    pub model_chosen: bool,
    pub models: Vec<Offer>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effort_chosen: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub efforts: Vec<Offer>,
    /// The agent's other options that were changed in it, by id.
    #[serde(skip_serializing_if = "is_default")]
    pub options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_in_plan_mode: bool,
    /// What Foredeck told the agent along with the task, if no step had been taken yet to show it.
    #[serde(skip_serializing_if = "is_default")]
    pub opening: String,
    /// The step at which the user last cleared it.
    #[serde(skip_serializing_if = "is_default")]
    pub cleared_at: Option<StepNumber>,
    /// The run's cost that the session's own count leaves out.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_cost: f64,
    pub commands: Vec<SlashCommand>,
    /// What pays for the model, in the agent's words.
    pub credential: Option<String>,
    /// Whether the agent can take its conversation back to an earlier call.
    pub can_rewind: bool,
    /// Goes with the next prompt.
    pub rewind: Option<Rewind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewind {
    /// The last tool call that stays. Without one, only the first prompt does.
    pub after: Option<String>,
    /// What was said between that call and the step that the user chose. It must be told again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub said: Vec<String>,
}

/// One of the agent's own commands, which a message that starts with `/name` runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlashCommand {
    pub name: String,
    pub description: String,
}

/// A model or a level of effort that an agent offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Model,
    Effort,
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Conversation {
    pub fn offers(&self, setting: Setting) -> &[Offer] {
        match setting {
            Setting::Model => &self.models,
            Setting::Effort => &self.efforts,
        }
    }

    pub fn value(&self, setting: Setting) -> Option<&str> {
        match setting {
            Setting::Model => self.model.as_deref(),
            Setting::Effort => self.effort.as_deref(),
        }
    }

    /// "opus", or "opus, high effort".
    pub fn model_label(&self) -> Option<String> {
        let effort =
            self.effort.as_ref().filter(|effort| *effort != "default").map(|effort| format!(", {effort} effort"));
        Some(format!("{}{}", self.model.as_ref()?, effort.unwrap_or_default()))
    }

    pub fn choose(&mut self, setting: Setting, value: Option<String>) {
        match setting {
            Setting::Model => (self.model, self.model_chosen) = (value, true),
            Setting::Effort => (self.effort, self.effort_chosen) = (value, true),
        }
    }

    pub fn move_to(&mut self, session: Option<String>) {
        let left = std::mem::replace(&mut self.session, session).filter(|left| Some(left) != self.session.as_ref());
        self.earlier_sessions.extend(left.filter(|_| self.briefed));
    }

    /// Whether the agent is to be given its task, with no other reason to speak to it.
    pub fn needs_briefing(&self) -> bool {
        !self.briefed && self.cleared_at.is_none()
    }

    /// Whether a message runs one of the agent's own commands, which works only as a prompt of its own.
    pub fn is_command(&self, text: &str) -> bool {
        slash_command(text).is_some_and(|(name, _)| self.commands.iter().any(|command| command.name == name))
    }
}

/// The name and the rest of a message such as "/compact the tests". A path at its start is no command.
pub fn slash_command(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim().strip_prefix('/')?;
    let (name, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    (!name.is_empty() && !name.contains(['/', '.'])).then_some((name, rest.trim()))
}
