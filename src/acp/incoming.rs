//! Turns what an agent sends into [`AgentEvent`]s.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use serde_json::{Value, json};

use super::call_result::CallResult;
use super::calls::Calls;
use super::ending::{Signs, failure};
use super::event::{AgentEvent, Speech};
use super::json::{items, text_at};
use super::options::{Options, PLAN_MODE};
use super::plan;
use super::profile::{Profile, Quirk};
use super::questions::Form;
use super::reply::{PermissionReply, Reply};
use super::setup::Setup;
use super::tasks::{self, Outcome, Report, TaskEnd};
use super::turn::Turn;
use crate::problem::Problem;
use crate::run::{SlashCommand, Usage};
use crate::text::one_line;

/// They are kept with the run, which is written again with every batch of events.
const MOST_COMMANDS: usize = 100;
const MOST_UNKNOWN_NOTED: usize = 20;
/// Updates that only repeat what Foredeck sent or shows in another way.
const REDUNDANT_UPDATES: &[&str] = &["user_message_chunk", "session_info_update", "session_message", "cursor_update"];
/// Qwen Code asks the first before each model request, and takes a refusal for "nothing". opencode sends the second
/// after each approved edit, and writes the file by itself.
const HARMLESS_REQUESTS: &[&str] = &["craft/drainMidTurnQueue", "fs/write_text_file"];

pub struct Translator {
    profile: Profile,
    calls: Calls,
    pub turn: Turn,
    pub options: Options,
    signs: Signs,
    /// Until the first prompt, updates replay history that the feed already has.
    is_live: bool,
    /// The title of each subagent that has a session of its own.
    subagents: HashMap<String, String>,
    /// Of the latest message of the agent and of each subagent.
    message_ids: HashMap<Option<String>, String>,
    noted_as_unknown: HashSet<String>,
    /// The agent has left the mode in which it asks.
    has_left_mode: bool,
    events: Vec<AgentEvent>,
}

impl Translator {
    pub fn new(setup: &Setup) -> Self {
        Self {
            profile: setup.profile.clone(),
            calls: Calls::new(setup),
            turn: Turn::default(),
            options: Options::default(),
            signs: Signs::default(),
            is_live: false,
            subagents: HashMap::new(),
            message_ids: HashMap::new(),
            noted_as_unknown: HashSet::new(),
            has_left_mode: false,
            events: Vec::new(),
        }
    }

    /// What has happened since this was last called, which may include the end of the turn.
    pub fn take_events(&mut self) -> Vec<AgentEvent> {
        let has_open_calls = self.turn.is_guessed() && self.calls.has_open();
        if let Some((end, was_prompted)) = self.turn.close(Instant::now(), has_open_calls) {
            self.events.extend(self.calls.end_turn().into_iter().map(AgentEvent::Call));
            self.events.push(if was_prompted { AgentEvent::TurnEnded(end) } else { AgentEvent::OwnTurnEnded(end) });
        }
        std::mem::take(&mut self.events)
    }

    pub fn take_mode_change(&mut self) -> bool {
        std::mem::take(&mut self.has_left_mode)
    }

    pub fn prompt(&mut self) {
        (self.is_live, self.signs) = (true, Signs::default());
        self.turn.prompt();
    }

    pub fn respond(&mut self, response: Result<Value, Problem>) {
        let tokens = response.as_ref().ok().and_then(|it| it["usage"]["totalTokens"].as_u64());
        self.events.extend(tokens.filter(|&tokens| tokens > 0).map(AgentEvent::Tokens));
        self.turn.respond(self.signs.end(&self.profile, response));
    }

    fn note_waking(&mut self, has_woken: bool) {
        if has_woken {
            self.signs = Signs::default();
            self.events.push(AgentEvent::Woke);
        }
    }

    fn note_action(&mut self) {
        let has_woken = self.is_live && self.turn.note_action(Instant::now());
        self.note_waking(has_woken);
    }

    /// Each is noted once.
    fn note_unknown(&mut self, note: String) {
        if self.noted_as_unknown.len() < MOST_UNKNOWN_NOTED && self.noted_as_unknown.insert(note.clone()) {
            self.events.push(AgentEvent::Unsupported(note));
        }
    }

    /// The call that started the subagent from which this comes.
    fn parent<'a>(&self, parameters: &'a Value, body: &'a Value) -> Option<&'a str> {
        let session = parameters["sessionId"].as_str().filter(|session| self.subagents.contains_key(*session));
        session.or_else(|| text_at(body, &["/_meta/claudeCode/parentToolUseId", "/_meta/parentToolCallId"]))
    }

    pub fn notification(&mut self, method: &str, parameters: &Value) {
        self.turn.note_sign_of_life(Instant::now());
        match method {
            "session/update" => self.update(&parameters["update"], self.parent(parameters, &parameters["update"])),
            "_auth/status_update" => {
                self.events.extend(credential(&parameters["authStatus"]).map(AgentEvent::Credential))
            }
            tasks::METHOD if self.is_live => {
                tasks::read(&parameters["message"]).into_iter().for_each(|it| self.report(it))
            }
            // ACP lets a client ignore an extension's notifications, since nothing waits for them.
            _ => {}
        }
    }

    fn update(&mut self, update: &Value, parent: Option<&str>) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if kind == "available_commands_update" && parent.is_none() {
            let commands = items(&update["availableCommands"]).filter_map(command).take(MOST_COMMANDS);
            return self.events.push(AgentEvent::Commands(commands.collect()));
        }
        if !self.is_live {
            return;
        }
        let said_mode = update["content"]["text"].as_str().and_then(|text| text.strip_prefix("[MODE_UPDATE] "));
        if let Some(mode) = said_mode.filter(|_| self.profile.has(Quirk::ModeInText)) {
            return self.note_mode(Some(mode));
        }
        if parent.is_none() {
            self.signs.note(update);
        }
        match kind {
            "agent_message_chunk" | "agent_thought_chunk" => {
                let Some(text) = words(&update["content"]) else { return };
                let (parent, is_thinking) = (parent.map(str::to_owned), kind == "agent_thought_chunk");
                let is_new = update["messageId"].as_str().filter(|_| !is_thinking).is_some_and(|id| {
                    self.message_ids.insert(parent.clone(), id.to_owned()).is_some_and(|earlier| earlier != id)
                });
                self.events.push(AgentEvent::Speech(Speech { text, parent, is_thinking, is_new }));
            }
            "tool_call" | "tool_call_update" => {
                if kind == "tool_call" {
                    self.note_action();
                }
                let Some(call) = self.calls.update(update, parent) else { return };
                self.events.push(match &update["rawInput"]["todos"] {
                    todos @ Value::Array(_) if call.is_housekeeping && parent.is_none() => {
                        AgentEvent::Plan(plan::read(todos))
                    }
                    _ => AgentEvent::Call(call),
                });
            }
            "subagent_update" => self.update_subagent(update, parent),
            // A subagent's plan, context and settings are not the run's.
            "plan" | "usage_update" | "config_option_update" | "current_mode_update" | "available_commands_update"
                if parent.is_some() => {}
            "plan" => self.events.push(AgentEvent::Plan(plan::read(&update["entries"]))),
            "usage_update" => self.events.push(AgentEvent::Usage(Usage {
                cost: update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD"),
                tokens: None,
                context_used: update["used"].as_u64(),
                context_size: update["size"].as_u64(),
            })),
            "config_option_update" => {
                let before = self.options.mode.value.clone();
                self.options.update(&update["configOptions"]);
                self.note_options(before);
            }
            "current_mode_update" => self.note_mode(update["currentModeId"].as_str()),
            _ if REDUNDANT_UPDATES.contains(&kind) => {}
            _ => {
                self.note_unknown(format!("The agent sent an update that Foredeck cannot show: {}", one_line(kind, 60)))
            }
        }
    }

    fn note_mode(&mut self, mode: Option<&str>) {
        self.options.mode.value = mode.map(str::to_owned);
        self.note_options(None);
    }

    fn note_options(&mut self, earlier_mode: Option<String>) {
        let mode = self.options.mode.value.as_deref().filter(|mode| Some(*mode) != earlier_mode.as_deref());
        self.has_left_mode |=
            mode.zip(self.profile.mode.as_deref()).is_some_and(|(mode, ours)| mode != ours && mode != PLAN_MODE);
        self.events.push(AgentEvent::Options(self.options.clone()));
    }

    fn update_subagent(&mut self, update: &Value, parent: Option<&str>) {
        let Some(session) = update["sessionId"].as_str() else { return };
        let title = self.subagents.entry(session.to_owned()).or_default();
        text_at(update, &["/description", "/title"]).into_iter().for_each(|given| given.clone_into(title));
        let (title, state) = (title.clone(), &update["state"]);
        let Some(is_at_work) = state["state"].as_str().map(|state| state != "idle") else { return };
        let has_woken = self.turn.set_subagent(session, is_at_work);
        self.note_waking(has_woken);
        let outcome = match state["stopReason"].as_str() {
            Some("end_turn") => Outcome::Completed,
            Some("cancelled") | None => Outcome::Stopped,
            Some(_) => Outcome::Failed,
        };
        let output = text_at(state, &["/error/message", "/error"]).unwrap_or_default().to_owned();
        let call = match is_at_work {
            true => self.calls.start_subagent(session, &title, parent),
            false => self
                .calls
                .end_task(session, None, |_| TaskEnd { outcome, result: CallResult { output, exit_code: None } }),
        };
        self.events.extend(call.map(AgentEvent::Call));
    }

    fn report(&mut self, report: Report<'_>) {
        match report {
            Report::Running(is_running) => {
                let has_woken = self.turn.set_running(is_running);
                self.note_waking(has_woken);
            }
            Report::Batch { reply, calls } => calls.iter().for_each(|call| self.calls.note_batch(call, reply)),
            Report::Started { task, call, is_background } => {
                self.events.extend(self.calls.start_task(call, task, is_background).map(AgentEvent::Call));
            }
            Report::Ended { task, call, message } => {
                let call = self.calls.end_task(task, call, |is_command| TaskEnd::read(message, is_command));
                self.events.extend(call.map(AgentEvent::Call));
            }
            Report::OwnTurn { tokens, error } => {
                self.events.push(AgentEvent::Tokens(tokens));
                if let Some(said) = error {
                    self.turn.fail(self.signs.end(&self.profile, Err(failure(&self.profile, &said, false))));
                }
            }
        }
    }

    pub fn request(&mut self, method: &str, parameters: &Value, responder: Responder) -> Result<(), Error> {
        self.turn.note_sign_of_life(Instant::now());
        let event = match method {
            "session/request_permission" => {
                let reply = Reply::new(responder, json!({"outcome": {"outcome": "cancelled"}}));
                let option = |kind: &str| {
                    let option = items(&parameters["options"]).find(|option| option["kind"] == kind);
                    option.map(|option| option["optionId"].clone())
                };
                let (allow, reject, call) = (option("allow_once"), option("reject_once"), &parameters["toolCall"]);
                match Form::of_permission(parameters, allow.as_ref()) {
                    Some(form) => AgentEvent::Questions(form, reply),
                    None => AgentEvent::Permission(
                        self.calls.propose(call, self.parent(parameters, call)),
                        PermissionReply::new(reply, allow, reject),
                    ),
                }
            }
            "elicitation/create" | "session/elicitation" if parameters["mode"] != "url" => AgentEvent::Questions(
                Form::of_elicitation(parameters),
                Reply::new(responder, json!({"action": "cancel"})),
            ),
            _ => {
                // The transport has already reported a request that it had to drop.
                if !HARMLESS_REQUESTS.contains(&method) && !method.starts_with("_foredeck/") {
                    let about = parameters["url"].as_str().map(|url| format!(" for {url}")).unwrap_or_default();
                    self.note_unknown(one_line(
                        &format!("Refused a request that Foredeck does not offer: {method}{about}"),
                        300,
                    ));
                }
                return responder.respond_with_error(Error::method_not_found());
            }
        };
        self.note_action();
        self.events.push(event);
        Ok(())
    }
}

/// A piece of a message. What is not text is at least named.
fn words(content: &Value) -> Option<String> {
    match (content["text"].as_str(), content["type"].as_str()) {
        (Some(text), _) => Some(text.to_owned()).filter(|text| !text.is_empty()),
        (None, None | Some("text")) => None,
        (None, Some(kind)) => {
            let name = text_at(content, &["/uri", "/resource/uri"]).filter(|uri| !uri.starts_with("data:"));
            Some(format!("[{}]", one_line(name.unwrap_or(&format!("{kind}, not shown")), 200)))
        }
    }
}

fn command(offered: &Value) -> Option<SlashCommand> {
    let description = one_line(offered["description"].as_str().unwrap_or_default(), 60);
    Some(SlashCommand { name: one_line(offered["name"].as_str()?, 60), description })
}

/// "Anthropic API key (ANTHROPIC_API_KEY)". The detail of an account may be a person's address, and is left out.
fn credential(status: &Value) -> Option<String> {
    let label = one_line(status["label"].as_str()?, 60);
    let detail = status["detail"].as_str().filter(|_| status["kind"] == "api_key");
    Some(detail.map_or(label.clone(), |detail| format!("{label} ({})", one_line(detail, 40))))
}
