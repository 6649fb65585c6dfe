//! Turns and messages in Claude Code's interface.
//!
//! Words reach the model through whichever hook is waiting: that of a typed prompt, that of the turn's end, that of a
//! batch of calls, or one that listens in the background. Nothing but Escape is ever typed for the user.

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::dialogs::Dialogs;
use super::hook::{Hook, WAKE_SUMMARY};
use super::status::{Activity, Status};
use super::tools::Tools;
use crate::acp::ending::failure;
use crate::acp::event::{AgentEvent, Speech};
use crate::acp::json::{items, text_at};
use crate::acp::message::Message;
use crate::acp::native::link::{Reports, permission};
use crate::acp::order::{InterfaceOrder, Order};
use crate::acp::plan;
use crate::acp::profile::Profile;
use crate::acp::questions::Form;
use crate::acp::setup::Setup;
use crate::acp::turn::TurnEnd;
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::run::Timestamp;

/// It is idle for a moment between two turns, so only a longer rest means that a turn was interrupted.
const MILLISECONDS_TO_BE_IDLE: u64 = 500;
const MILLISECONDS_BETWEEN_ESCAPES: u64 = 1000;
const MILLISECONDS_WITHOUT_HOOKS: u64 = 5000;

pub struct Supervision {
    profile: Profile,
    reports: Reports,
    keys: UnboundedSender<Vec<u8>>,
    tools: Tools,
    dialogs: Dialogs,
    session: String,
    is_reloaded: bool,
    /// When a hook last began, or was let go to begin a turn.
    heard: Option<Timestamp>,
    turn: Option<Turn>,
    /// The task on its command line, until that has come as a prompt.
    opening: Option<String>,
    /// The hooks that wait: of a prompt, of the turn's end, and in the background.
    typed: Option<Hook>,
    stop: Option<Hook>,
    listener: Option<Hook>,
    steering: Option<String>,
    /// The id of the message that is being shown, and its text so far.
    said: (String, String),
}

#[derive(Default)]
struct Turn {
    /// Its prompt, until a hook can take that.
    unsent: Option<Message>,
    /// The listener has taken the prompt, and Claude Code has not begun on it yet.
    is_waking: bool,
    /// The model has stopped, and wakes when its subagents have.
    awaits_subagents: bool,
    /// When Escape was last pressed for the run, or 0 if that is still to be done.
    cancelled: Option<Timestamp>,
}

impl Supervision {
    pub fn new(
        setup: &Setup,
        session: String,
        opening: Option<String>,
        reports: Reports,
        keys: UnboundedSender<Vec<u8>>,
    ) -> Self {
        let (dialogs, heard, turn, typed, stop, listener, steering, said) = Default::default();
        let (profile, tools, is_reloaded) = (setup.profile.clone(), Tools::new(setup), setup.reload.is_some());
        Self {
            profile,
            reports,
            keys,
            tools,
            dialogs,
            session,
            is_reloaded,
            heard,
            turn,
            opening,
            typed,
            stop,
            listener,
            steering,
            said,
        }
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    pub fn take_events(&mut self) -> Vec<AgentEvent> {
        self.reports.take()
    }

    pub fn needs_status(&self) -> bool {
        self.heard.is_none() || self.turn.is_some() || self.typed.is_some() || self.dialogs.has_open()
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Prompt(message) => {
                self.turn.get_or_insert_default().unsent = Some(message);
                self.send_prompt();
            }
            Order::Steer(message) if self.turn.is_some() => self.steering = Some(message.text),
            Order::Steer(_) => self.reports.add(AgentEvent::Steered(false)),
            Order::Cancel => match &mut self.turn {
                Some(Turn { unsent: Some(_), .. }) => self.end_turn(TurnEnd::Cancelled),
                Some(turn) => turn.cancelled = Some(0),
                None => {}
            },
            Order::Interface(InterfaceOrder::Show(dialog, reason)) => self.dialogs.show(dialog, reason),
            Order::Interface(InterfaceOrder::Answer(dialog, answer)) => {
                let call = self.dialogs.decide(dialog, answer).and_then(|call| self.tools.begin(&call));
                self.reports.add_calls(call.filter(|call| !call.is_housekeeping));
            }
            Order::Interface(InterfaceOrder::Rest(remark)) => {
                if let Some(hook) = self.stop.take().filter(|_| !remark.is_empty()) {
                    hook.print(json!({"systemMessage": remark}));
                }
            }
            Order::Interface(InterfaceOrder::Refuse(reason)) => self
                .typed
                .take()
                .into_iter()
                .for_each(|hook| hook.print(json!({"decision": "block", "reason": reason}))),
            Order::RestoreMode | Order::WatchForQuiet | Order::Choose(..) => {}
        }
    }

    fn send_prompt(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.unsent.is_some() && self.opening.is_none()) else {
            return;
        };
        let take = |slot: &mut Option<Hook>| slot.take().filter(|hook| !hook.is_gone());
        let Some(hook) = [&mut self.typed, &mut self.stop, &mut self.listener].into_iter().find_map(take) else {
            return;
        };
        let message = turn.unsent.take().unwrap_or_default();
        (self.heard, self.stop, turn.is_waking) = (Some(now()), None, hook.listens);
        match hook.name() {
            _ if hook.listens => hook.wake(message.text),
            "Stop" => hook.tell_model(&message.text),
            _ => {
                let added = message.without(hook.text("prompt"));
                hook.tell_model(&added)
            }
        }
    }

    pub fn hear(&mut self, hook: Hook) {
        if hook.listens {
            self.listener = Some(hook);
            return self.send_prompt();
        }
        let (is_first, is_subagents) = (self.heard.replace(now()).is_none(), hook.event["agent_id"].is_string());
        if is_first || (hook.name() == "SessionStart" && hook.text("session_id") != self.session) {
            hook.text("session_id").clone_into(&mut self.session);
            self.reports.add_session(&self.session, self.is_reloaded || !is_first);
        }
        match hook.name() {
            "UserPromptSubmit" => self.hear_prompt(hook),
            "PreToolUse" => {
                self.wake_unless(is_subagents);
                self.hear_call(hook);
            }
            "PermissionRequest" => self.dialogs.hear_request(hook),
            "PostToolUse" | "PostToolUseFailure" => self.end_call(&hook.event, true),
            "PostToolBatch" => {
                items(&hook.event["tool_calls"]).for_each(|call| self.end_call(call, false));
                if let Some(words) = self.steering.take_if(|_| !is_subagents) {
                    hook.tell_model(&words);
                    self.reports.add(AgentEvent::Steered(true));
                }
            }
            // Once the model has stopped, its last message has been taken from that hook.
            "MessageDisplay" if self.turn.as_ref().is_some_and(|turn| !turn.awaits_subagents) && !is_subagents => {
                self.say(hook.text("message_id"), hook.text("delta"))
            }
            "SubagentStart" => self.reports.add_calls(self.tools.start_subagent(hook.text("agent_id"))),
            "SubagentStop" => self.reports.add_calls(self.tools.end_subagent(&hook.event)),
            "Stop" => self.hear_stop(hook),
            "StopFailure" if !is_subagents => {
                let said = text_at(&hook.event, &["/last_assistant_message", "/error_details", "/error"]);
                self.end_turn(TurnEnd::Failed(failure(&self.profile, said.unwrap_or_default(), false)));
            }
            _ => {}
        }
    }

    /// For a sign of a turn that no prompt of the run's began.
    fn wake_unless(&mut self, is_beside_turn: bool) {
        match &mut self.turn {
            _ if is_beside_turn => {}
            Some(turn) => (turn.is_waking, turn.awaits_subagents) = (false, false),
            None => {
                (self.turn, self.stop) = (Some(Turn::default()), None);
                self.reports.add(AgentEvent::Woke);
            }
        }
    }

    fn hear_prompt(&mut self, hook: Hook) {
        let prompt = hook.text("prompt");
        if prompt.starts_with("<task-notification>") || !matches!(hook.text("source"), "" | "user") {
            self.reports.add_calls(self.tools.end_task(prompt).filter(|_| !prompt.contains(WAKE_SUMMARY)));
            return self.wake_unless(false);
        }
        if self.opening.take().is_none_or(|task| task.trim() != prompt.trim()) {
            self.reports.add(AgentEvent::Typed(prompt.to_owned()));
        }
        if self.turn.as_ref().is_none_or(|turn| turn.unsent.is_some()) {
            self.typed = Some(hook);
            self.send_prompt();
        }
    }

    fn hear_call(&mut self, hook: Hook) {
        let (proposals, input) = (self.tools.propose(&hook.event), &hook.event["tool_input"]);
        let form = Form::of_questions(&input["questions"], true.into())
            .filter(|_| hook.text("tool_name") == "AskUserQuestion");
        if hook.text("tool_name") == "TodoWrite" && hook.event["agent_id"].is_null() {
            self.reports.add(AgentEvent::Plan(plan::read(&input["todos"])));
        }
        let reply = self.dialogs.open(hook, &mut self.reports);
        self.reports.add(match form {
            Some(form) => AgentEvent::Questions(form, reply),
            None => AgentEvent::Permission(proposals, permission(reply)),
        });
    }

    fn end_call(&mut self, event: &Value, has_run: bool) {
        if self.dialogs.end(event, has_run, &mut self.reports) {
            self.reports.add_calls(self.tools.end(event));
        }
    }

    fn say(&mut self, id: &str, text: &str) {
        let is_new = self.said.0 != id;
        if is_new {
            self.said = (id.to_owned(), String::new());
        }
        self.said.1.push_str(text);
        self.reports.add(AgentEvent::Speech(Speech {
            text: text.to_owned(),
            parent: None,
            is_thinking: false,
            is_new,
        }));
    }

    /// The hook is held, so that the interface does not look finished before the goal is verified.
    fn hear_stop(&mut self, hook: Hook) {
        self.wake_unless(false);
        // The hook that shows the last message may come after this one.
        let (last, (id, shown)) = (hook.text("last_assistant_message").trim(), self.said.clone());
        match last.strip_prefix(shown.trim()).filter(|_| !shown.is_empty()) {
            Some(rest) => self.say(&id, rest),
            None => self.say("last", last),
        }
        let is_subagent = |task: &Value| task["type"] == "subagent" || task["type"] == "workflow";
        match self.turn.as_mut().filter(|_| items(&hook.event["background_tasks"]).any(is_subagent)) {
            Some(turn) => {
                (turn.awaits_subagents, self.said) = (true, Default::default());
            }
            None => {
                self.end_turn(TurnEnd::Finished);
                self.stop = Some(hook);
            }
        }
    }

    /// While the model has stopped, no batch of calls is coming.
    fn steer_through_listener(&mut self) {
        if self.turn.as_ref().is_some_and(|turn| turn.awaits_subagents)
            && self.listener.is_some()
            && let Some(words) = self.steering.take()
        {
            self.listener.take().into_iter().for_each(|hook| hook.wake(words.clone()));
            self.reports.add(AgentEvent::Steered(true));
        }
    }

    fn end_turn(&mut self, end: TurnEnd) {
        self.tools.end_turn();
        self.dialogs.end_turn();
        self.said = Default::default();
        // A prompt that has overtaken this end is still to come.
        match self.turn.take() {
            Some(Turn { unsent: unsent @ Some(_), .. }) if end == TurnEnd::Finished => {
                self.turn = Some(Turn { unsent, ..Turn::default() })
            }
            _ => self.reports.add(AgentEvent::TurnEnded(end)),
        }
        if self.steering.take().is_some() {
            self.reports.add(AgentEvent::Steered(false));
        }
    }

    /// Notices what no hook tells of. Fails if Claude Code works without them.
    pub fn look(&mut self, status: Option<Status>) -> Result<()> {
        self.dialogs.look(status, &mut self.reports);
        if self.typed.take_if(|hook| hook.is_gone()).is_some() {
            self.end_turn(TurnEnd::Interrupted);
        }
        self.send_prompt();
        self.steer_through_listener();
        let Some(Status { activity, since }) = status else { return Ok(()) };
        let lasted = now().saturating_sub(since);
        let Some(heard) = self.heard else {
            let remedy = "Your organisation's settings may allow only managed hooks. Use the dashboard for this run.";
            let unhooked = Problem::new("Claude Code did not run Foredeck's hooks, so it was stopped", remedy);
            return if activity == Activity::Busy && lasted > MILLISECONDS_WITHOUT_HOOKS {
                Err(unhooked)
            } else {
                Ok(())
            };
        };
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.unsent.is_none() && !turn.is_waking) else {
            return Ok(());
        };
        match (activity, turn.cancelled) {
            (_, Some(_)) if turn.awaits_subagents => self.end_turn(TurnEnd::Cancelled),
            (_, None) if turn.awaits_subagents => {}
            (Activity::Idle, Some(_)) => self.end_turn(TurnEnd::Cancelled),
            (Activity::Idle, None) if lasted.min(now().saturating_sub(heard)) > MILLISECONDS_TO_BE_IDLE => {
                self.end_turn(TurnEnd::Interrupted)
            }
            (_, Some(pressed)) if now() >= pressed + MILLISECONDS_BETWEEN_ESCAPES => {
                turn.cancelled = Some(now());
                let _ = self.keys.send(vec![0x1b]);
            }
            _ => {}
        }
        Ok(())
    }
}
