//! Turns what an agent sends into [`AgentEvent`]s.

use agent_client_protocol::v1::Responder;
use serde_json::{Value, json};

use super::calls::Calls;
use super::json::items;
use super::profile::{Profile, Quirk};
use super::questions::Form;
use super::{AgentEvent, TurnEnd, limits, plan};
use crate::problem::Problem;
use crate::run::{SlashCommand, Timestamp, Usage};
use crate::text::one_line;

/// How much of a turn's last message is kept, to look for an error in it.
const LAST_TEXT_LIMIT: usize = 4096;
/// They are kept with the run, which is written again with every batch of events.
const MOST_COMMANDS: usize = 100;

/// An open request of the agent's. Dropping it withdraws the request.
#[derive(Debug)]
pub struct Reply {
    responder: Option<Responder>,
    withdrawal: Value,
}

impl Reply {
    pub fn send(mut self, response: Value) {
        self.withdrawal = response;
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // This fails only if the agent has gone, which is reported by itself.
        let _ = self.responder.take().map(|responder| responder.respond(self.withdrawal.take()));
    }
}

/// Only ever answers "once", so that the agent asks again next time.
#[derive(Debug)]
pub struct PermissionReply {
    reply: Reply,
    allow: Option<Value>,
    reject: Option<Value>,
}

impl PermissionReply {
    pub fn decide(self, allowed: bool) {
        if let Some(option) = if allowed { self.allow } else { self.reject } {
            self.reply.send(json!({"outcome": {"outcome": "selected", "optionId": option}}));
        }
    }

    /// An agent may offer only "always", which would end our say in later calls.
    pub fn can_allow(&self) -> bool {
        self.allow.is_some()
    }
}

pub struct Translator {
    profile: Profile,
    calls: Calls,
    /// Until the first prompt, updates replay history that the feed already has.
    pub is_live: bool,
    last_text: String,
    reported_error: bool,
    /// When the limit that refused this turn resets.
    limit_resets: Option<Timestamp>,
}

impl Translator {
    pub fn new(profile: Profile, workspace: std::path::PathBuf) -> Self {
        let calls = Calls::new(profile.clone(), workspace);
        Self { profile, calls, is_live: false, last_text: String::new(), reported_error: false, limit_resets: None }
    }

    pub fn begin_turn(&mut self) {
        (self.is_live, self.reported_error, self.limit_resets) = (true, false, None);
        self.last_text.clear();
    }

    /// Whether this update says that the agent left the mode in which it asks. Planning changes nothing.
    pub fn leaves_mode(&self, update: &Value) -> bool {
        let mode = update["currentModeId"].as_str().filter(|_| update["sessionUpdate"] == "current_mode_update");
        self.is_live
            && mode.zip(self.profile.mode.as_deref()).is_some_and(|(mode, ours)| mode != ours && mode != "plan")
    }

    pub fn update(&mut self, update: &Value) -> Option<AgentEvent> {
        if update["sessionUpdate"] == "available_commands_update" {
            return Some(AgentEvent::Commands(
                items(&update["availableCommands"]).filter_map(command).take(MOST_COMMANDS).collect(),
            ));
        }
        if !self.is_live {
            return None;
        }
        let limit = &update["_meta"]["_claude/rateLimit"];
        if limit["status"] == "rejected" {
            self.limit_resets = limit["resetsAt"].as_u64().map(|seconds| seconds.saturating_mul(1000));
        }
        match update["sessionUpdate"].as_str()? {
            "agent_message_chunk" => {
                let text = update["content"]["text"].as_str().filter(|text| !text.is_empty())?;
                if self.last_text.len() < LAST_TEXT_LIMIT {
                    self.last_text.push_str(text);
                }
                Some(AgentEvent::Text(text.to_owned()))
            }
            "tool_call" | "tool_call_update" => {
                self.last_text.clear();
                let call = self.calls.update(update)?;
                match &update["rawInput"]["todos"] {
                    todos @ Value::Array(_) if call.is_housekeeping => Some(AgentEvent::Plan(plan::read(todos))),
                    _ => Some(AgentEvent::Call(call)),
                }
            }
            "plan" => Some(AgentEvent::Plan(plan::read(&update["entries"]))),
            "usage_update" => Some(AgentEvent::Usage(Usage {
                cost: update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD"),
                tokens: None,
                context_used: update["used"].as_u64(),
                context_size: update["size"].as_u64(),
            })),
            "session_info_update" => {
                if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError" {
                    self.reported_error = true;
                    self.last_text.clear();
                }
                None
            }
            _ => None,
        }
    }

    /// Gives the responder back for a method that we do not offer.
    pub fn request(
        &mut self,
        method: &str,
        parameters: &Value,
        responder: Responder,
    ) -> Result<AgentEvent, Box<Responder>> {
        match method {
            "session/request_permission" => {
                let reply =
                    Reply { responder: Some(responder), withdrawal: json!({"outcome": {"outcome": "cancelled"}}) };
                let option = |kind: &str| {
                    items(&parameters["options"])
                        .find(|option| option["kind"] == kind)
                        .map(|option| option["optionId"].clone())
                };
                let (allow, reject) = (option("allow_once"), option("reject_once"));
                Ok(match Form::of_permission(parameters, allow.as_ref()) {
                    Some(form) => AgentEvent::Questions(form, reply),
                    None => AgentEvent::Permission(
                        self.calls.propose(&parameters["toolCall"]),
                        PermissionReply { reply, allow, reject },
                    ),
                })
            }
            "elicitation/create" | "session/elicitation" if parameters["mode"] != "url" => {
                let reply = Reply { responder: Some(responder), withdrawal: json!({"action": "cancel"}) };
                Ok(AgentEvent::Questions(Form::of_elicitation(parameters), reply))
            }
            _ => Err(Box::new(responder)),
        }
    }

    pub fn end_turn(&mut self, response: Result<Value, Problem>) -> TurnEnd {
        self.calls.end_turn();
        let stopped = |why: &str| {
            let remedy = "Resume the run to let it carry on, or send it a message.";
            TurnEnd::Failed(Problem::new(format!("{} stopped: {why}", self.profile.title), remedy))
        };
        let response = match response {
            Ok(response) => response,
            Err(problem) => return self.failed(problem),
        };
        match response["stopReason"].as_str() {
            Some("cancelled") => TurnEnd::Cancelled,
            Some("refusal") => stopped("its model refused to go on"),
            Some("max_tokens") => stopped("its model reached the limit on tokens"),
            Some("max_turn_requests") => stopped("it reached its limit on model requests"),
            _ => match self.error_in_text() {
                Some(said) => self.failed(failure(&self.profile, &said, false)),
                None => TurnEnd::Finished,
            },
        }
    }

    fn failed(&self, problem: Problem) -> TurnEnd {
        if self.limit_resets.is_none() && !limits::is_limit(&problem.cause) {
            return TurnEnd::Failed(problem);
        }
        let resets = self.limit_resets.or_else(|| limits::reset_time(&problem.cause, &jiff::ZonedDateTime::now()));
        let said = problem.cause.split_once(": ").map_or(problem.cause.as_str(), |(_, said)| said);
        TurnEnd::Limited { said: said.to_owned(), resets }
    }

    fn error_in_text(&self) -> Option<String> {
        let json = serde_json::from_str::<Value>(&self.last_text).unwrap_or_default();
        let said = json["error"]["message"].as_str();
        let is_error = self.profile.has(Quirk::ErrorsAsText) && (self.reported_error || said.is_some());
        is_error.then(|| said.unwrap_or(&self.last_text).to_owned())
    }
}

fn command(offered: &Value) -> Option<SlashCommand> {
    let description = one_line(offered["description"].as_str().unwrap_or_default(), 60);
    Some(SlashCommand { name: one_line(offered["name"].as_str()?, 60), description })
}

/// "Anthropic API key (ANTHROPIC_API_KEY)". The detail of an account may be a person's address, and is left out.
pub fn credential(status: &Value) -> Option<String> {
    let label = one_line(status["label"].as_str()?, 60);
    let detail = status["detail"].as_str().filter(|_| status["kind"] == "api_key");
    Some(detail.map_or(label.clone(), |detail| format!("{label} ({})", one_line(detail, 40))))
}

/// What an agent's error means for the user.
pub fn failure(profile: &Profile, said: &str, needs_login: bool) -> Problem {
    let (said, lower) = (one_line(said, 600), said.to_lowercase());
    let signs = ["authentication", "unauthorized", "api key", "api_key", "/login", "not logged in", "status 401"];
    if needs_login || signs.iter().any(|sign| lower.contains(sign)) {
        return profile.logged_out(&said);
    }
    Problem::new(format!("{} reported an error: {said}", profile.title), "Deal with that, then resume the run.")
}
