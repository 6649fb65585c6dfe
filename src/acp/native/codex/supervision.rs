//! What passes between Codex's interface and its server, and what the run adds to that.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::requests::{Kind, Peers, Request};
use super::settings::ThreadSettings;
use super::tools;
use crate::acp::calls::Calls;
use crate::acp::ending::failure;
use crate::acp::event::{AgentEvent, Speech};
use crate::acp::json::items;
use crate::acp::message::Message;
use crate::acp::native::link::{Reports, permission};
use crate::acp::order::{DialogId, InterfaceOrder, Order};
use crate::acp::plan;
use crate::acp::profile::{Profile, merged};
use crate::acp::questions::Form;
use crate::acp::reply::DialogKind;
use crate::acp::setup::Setup;
use crate::acp::tasks::TaskEnd;
use crate::acp::turn::TurnEnd;
use crate::limits::{is_about_depth, json_too_deep};
use crate::run::Usage;

const FIXED_PERMISSIONS: &str =
    "Foredeck decides what goes ahead unasked. Change that with `foredeck set RUN --approve`.";

pub struct Supervision {
    profile: Profile,
    settings: ThreadSettings,
    reports: Reports,
    peers: Peers,
    calls: Calls,
    /// The thread that is the run's conversation.
    thread: Option<String>,
    is_reloaded: bool,
    /// Threads that the interface keeps for itself, such as the one that finds a title.
    side_threads: HashSet<String>,
    /// The turn that each other thread is in.
    at_work: BTreeMap<String, String>,
    turn: Option<Turn>,
    /// The next turn only runs a command of the user's.
    expects_users_command: bool,
    /// The interface's request to begin a turn, until the run is ready for that.
    typed: Option<Value>,
    /// What each request to the server was for, by its id as JSON.
    awaited: HashMap<String, Purpose>,
    /// Of the messages that the run knows already.
    known_messages: HashSet<String>,
    requests: Vec<Request>,
    /// The open call of each MCP server. A request to approve one does not name it.
    tool_calls: HashMap<String, Value>,
    sent: u64,
}

#[derive(Default)]
struct Turn {
    is_cancelled: bool,
    /// How the conversation's own turn ended, if subagents work on.
    end: Option<TurnEnd>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    OpenThread,
    Prompt,
    Steer,
    Other,
}

fn text_of(input: &Value) -> String {
    items(input).filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text, "text_elements": []})
}

fn input_of(message: &Message) -> Value {
    let images = message.image_addresses().map(|url| json!({"type": "image", "url": url}));
    std::iter::once(text_part(&message.text)).chain(images).collect()
}

impl Supervision {
    pub fn new(setup: &Setup, settings: ThreadSettings, reports: Reports, peers: Peers) -> Self {
        let (thread, side_threads, at_work, turn, typed, awaited, known_messages, requests, tool_calls) =
            Default::default();
        Self {
            profile: setup.profile.clone(),
            calls: Calls::new(setup),
            is_reloaded: setup.reload.is_some(),
            expects_users_command: false,
            sent: 0,
            settings,
            reports,
            peers,
            thread,
            side_threads,
            at_work,
            turn,
            typed,
            awaited,
            known_messages,
            requests,
            tool_calls,
        }
    }

    pub fn take_events(&mut self) -> Vec<AgentEvent> {
        self.reports.take()
    }

    fn is_conversation(&self, thread: &str) -> bool {
        self.thread.as_deref() == Some(thread)
    }

    fn ask_server(&mut self, method: &str, mut parameters: Value, purpose: Purpose) {
        self.sent += 1;
        let id = format!("foredeck-{}", self.sent);
        if parameters["input"].is_array() {
            parameters["clientUserMessageId"] = id.as_str().into();
            self.known_messages.insert(id.clone());
        }
        self.awaited.insert(json!(id).to_string(), purpose);
        self.peers.tell_server(json!({"id": id, "method": method, "params": parameters}));
    }

    /// Says whether that thread is in a turn.
    fn steer(&mut self, thread: &str, input: Value, purpose: Purpose) -> bool {
        let parameters =
            self.at_work.get(thread).map(|turn| json!({"threadId": thread, "expectedTurnId": turn, "input": input}));
        parameters.map(|parameters| self.ask_server("turn/steer", parameters, purpose)).is_some()
    }

    /// A hook's warning is the one kind of remark that the interface puts among the messages.
    fn tell_user(&self, remark: &str) {
        let run = json!({
            "id": "foredeck", "eventName": "stop", "handlerType": "command", "executionMode": "sync", "scope": "turn",
            "sourcePath": "/", "source": "sessionFlags", "displayOrder": 0, "status": "completed", "startedAt": 0,
            "entries": [{"kind": "warning", "text": remark}],
        });
        self.peers.tell_interface(json!({"method": "hook/completed", "params": {"threadId": self.thread, "run": run}}));
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Prompt(message) => self.prompt(&message),
            Order::Steer(message) => {
                if !self.thread.clone().is_some_and(|thread| self.steer(&thread, input_of(&message), Purpose::Steer)) {
                    self.reports.add(AgentEvent::Steered(false));
                }
            }
            Order::Cancel => {
                self.turn.iter_mut().for_each(|turn| turn.is_cancelled = true);
                self.at_work.clone().iter().for_each(|(thread, turn)| self.interrupt(thread, turn));
            }
            Order::Interface(InterfaceOrder::Show(dialog, _)) => {
                let shown = self.requests.iter().filter(|request| request.dialog == dialog);
                shown.for_each(|request| self.peers.tell_interface(request.message.clone()));
            }
            Order::Interface(InterfaceOrder::Answer(dialog, answer)) => self.answer(dialog, &answer),
            Order::Interface(InterfaceOrder::Rest(remark)) if !remark.is_empty() => self.tell_user(&remark),
            Order::Interface(InterfaceOrder::Refuse(reason)) => {
                if let Some(typed) = self.typed.take() {
                    self.peers.tell_interface(json!({"id": typed["id"], "error": {"code": -32600, "message": reason}}));
                }
            }
            Order::Interface(InterfaceOrder::Rest(_))
            | Order::RestoreMode
            | Order::WatchForQuiet
            | Order::Choose(..) => {}
        }
    }

    fn interrupt(&mut self, thread: &str, turn: &str) {
        self.ask_server("turn/interrupt", json!({"threadId": thread, "turnId": turn}), Purpose::Other);
    }

    fn prompt(&mut self, message: &Message) {
        self.turn = Some(Turn::default());
        let Some(mut typed) = self.typed.take() else {
            let parameters = json!({"threadId": self.thread, "input": input_of(message)});
            return self.ask_server("turn/start", parameters, Purpose::Prompt);
        };
        let added = message.without(&text_of(&typed["params"]["input"]));
        if !added.is_empty() {
            let context = json!({"foredeck": {"kind": "application", "value": added}});
            typed = merged(typed, &json!({"params": {"additionalContext": context}}));
        }
        self.awaited.insert(typed["id"].to_string(), Purpose::Prompt);
        self.peers.tell_server(typed);
    }

    fn answer(&mut self, dialog: DialogId, answer: &Value) {
        let Some(request) = self.requests.extract_if(.., |request| request.dialog == dialog).next() else { return };
        // A refusal has no place for words. These wait in the turn, and go with its next model request.
        if let Some((words, thread)) = answer["reason"].as_str().zip(request.message["params"]["threadId"].as_str()) {
            self.steer(thread, json!([text_part(words)]), Purpose::Other);
        }
        self.peers.tell_server(request.response(answer));
    }

    pub fn hear_interface(&mut self, mut message: Value) {
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            return match self.requests.iter_mut().find(|request| request.message["id"] == message["id"]) {
                Some(request) => self
                    .reports
                    .add(AgentEvent::Answered(request.dialog, request.take_answer(message["result"].clone()))),
                // The server ignores a second answer.
                None => self.peers.tell_server(message),
            };
        };
        let thread = message["params"]["threadId"].as_str().unwrap_or_default().to_owned();
        match method.as_str() {
            "thread/start" | "thread/resume" | "thread/fork" => {
                self.settings.impose(&mut message["params"]);
                self.awaited.insert(message["id"].to_string(), Purpose::OpenThread);
            }
            "turn/start" | "thread/settings/update" | "turn/settings/update" => {
                let was_changed = self.settings.keep(&mut message["params"]);
                if was_changed && self.is_conversation(&thread) && method != "turn/start" {
                    self.tell_user(FIXED_PERMISSIONS);
                }
            }
            "thread/shellCommand" => self.expects_users_command = self.turn.is_none(),
            _ => {}
        }
        if method != "turn/start" || self.side_threads.contains(&thread) || self.turn.is_some() {
            return self.peers.tell_server(message);
        }
        self.move_to(&thread);
        self.known_messages.extend(message["params"]["clientUserMessageId"].as_str().map(str::to_owned));
        self.reports.add(AgentEvent::Typed(text_of(&message["params"]["input"])));
        self.typed = Some(message);
    }

    /// The user has gone to this conversation.
    fn move_to(&mut self, thread: &str) {
        if !self.is_conversation(thread) {
            let is_first = self.thread.replace(thread.to_owned()).is_none();
            self.reports.add_session(thread, self.is_reloaded || !is_first);
        }
    }

    pub fn hear_line(&mut self, line: &str) {
        match crate::json::parse(line) {
            Ok(message) => self.hear_server(message),
            Err(error) if is_about_depth(&error) => {
                self.reports.add(AgentEvent::Noise(format!("a line that is {}", json_too_deep())))
            }
            Err(_) => {}
        }
    }

    fn hear_server(&mut self, message: Value) {
        match (message["method"].as_str(), message.get("id")) {
            (Some(_), Some(_)) => return self.hear_request(message),
            (Some(method), None) => self.hear_notification(method, &message["params"]),
            (None, id) => {
                let id = id.map(Value::to_string).unwrap_or_default();
                self.awaited.remove(&id).into_iter().for_each(|purpose| self.hear_response(purpose, &message));
                if id.starts_with("\"foredeck-") {
                    return;
                }
            }
        }
        self.peers.tell_interface(message);
    }

    fn hear_response(&mut self, purpose: Purpose, message: &Value) {
        let (thread, error) = (&message["result"]["thread"], message["error"]["message"].as_str());
        match (purpose, thread["id"].as_str(), error) {
            (Purpose::OpenThread, Some(id), _) if thread["ephemeral"] == true => {
                _ = self.side_threads.insert(id.to_owned())
            }
            (Purpose::OpenThread, Some(id), _) if thread["parentThreadId"].is_null() => self.move_to(id),
            (Purpose::Prompt, _, Some(said)) => self.end_turn(TurnEnd::Failed(failure(&self.profile, said, false))),
            (Purpose::Steer, ..) => self.reports.add(AgentEvent::Steered(error.is_none())),
            _ => {}
        }
    }

    /// The call that started the subagent whose thread this is.
    fn parent<'a>(&self, thread: &'a str) -> Option<&'a str> {
        Some(thread).filter(|thread| !self.is_conversation(thread) && !self.side_threads.contains(*thread))
    }

    fn hear_request(&mut self, message: Value) {
        let (parameters, method) = (&message["params"], message["method"].as_str().unwrap_or_default());
        let mut call = json!({});
        let (kind, form) = match method {
            "item/commandExecution/requestApproval" => {
                call = tools::command(parameters);
                (Kind::Approval, None)
            }
            "item/fileChange/requestApproval" => (Kind::Approval, None),
            "mcpServer/elicitation/request" if parameters["_meta"]["codex_approval_kind"] == "mcp_tool_call" => {
                (Kind::ToolApproval, None)
            }
            "mcpServer/elicitation/request" if parameters["mode"] == "form" => {
                (Kind::Form, Some(Form::of_elicitation(parameters)))
            }
            "item/tool/requestUserInput"
                if let form @ Some(_) = Form::of_questions(&parameters["questions"], true.into()) =>
            {
                (Kind::Questions, form)
            }
            // It would let later calls go ahead unasked.
            "item/permissions/requestApproval" => {
                return self
                    .peers
                    .tell_server(json!({"id": message["id"], "result": {"permissions": {}, "scope": "turn"}}));
            }
            _ => return self.peers.tell_interface(message),
        };
        let of_server = parameters["serverName"].as_str().and_then(|server| self.tool_calls.get(server));
        call["toolCallId"] = of_server.unwrap_or(&parameters["itemId"]).clone();
        let parent = self.parent(parameters["threadId"].as_str().unwrap_or_default());
        // The interface keeps a subagent's dialog open after its request has been answered.
        let (dialog, is_answered, reply) =
            self.reports.open_dialog(if parent.is_some() { DialogKind::Unusable } else { DialogKind::Waits });
        self.reports.add(match form {
            Some(form) => AgentEvent::Questions(form, reply),
            None => AgentEvent::Permission(self.calls.propose(&call, parent), permission(reply)),
        });
        self.requests.push(Request::new((dialog, is_answered), kind, message));
    }

    fn hear_notification(&mut self, method: &str, parameters: &Value) {
        let (thread, item) = (parameters["threadId"].as_str().unwrap_or_default(), &parameters["item"]);
        if let Some(call) = tools::call(item, method == "item/completed") {
            self.tool_calls.extend(item["server"].as_str().map(|server| (server.to_owned(), item["id"].clone())));
            return self.reports.add_calls(self.calls.update(&call, self.parent(thread)));
        }
        let is_own = self.is_conversation(thread) && self.turn.is_some();
        let parent = self.parent(thread).map(str::to_owned);
        let speech = |text: String, is_thinking| AgentEvent::Speech(Speech { text, parent, is_thinking, is_new: true });
        match (method, item["type"].as_str().unwrap_or_default()) {
            ("serverRequest/resolved", _) => self.requests.retain(|it| it.message["id"] != parameters["requestId"]),
            _ if self.side_threads.contains(thread) => {}
            ("turn/started", _) => self.begin_turn(thread, parameters["turn"]["id"].as_str().unwrap_or_default()),
            ("turn/completed", _) => self.finish_turn(thread, &parameters["turn"]),
            ("item/completed", "agentMessage" | "plan") => {
                self.reports.add(speech(item["text"].as_str().unwrap_or_default().to_owned(), false))
            }
            ("item/completed", "reasoning") => {
                let parts: Vec<_> = items(&item["summary"]).filter_map(Value::as_str).collect();
                self.reports.add(speech(parts.join("\n\n"), true));
            }
            ("item/completed", "userMessage") if is_own => {
                let is_known = item["clientId"].as_str().is_some_and(|id| self.known_messages.remove(id));
                if !is_known {
                    self.reports.add(AgentEvent::Typed(text_of(&item["content"])));
                }
            }
            ("turn/plan/updated", _) if is_own => {
                let status =
                    |it: &Value| if it["status"] == "inProgress" { json!("in_progress") } else { it["status"].clone() };
                let entries = items(&parameters["plan"]).map(|it| json!({"content": it["step"], "status": status(it)}));
                self.reports.add(AgentEvent::Plan(plan::read(&entries.collect())));
            }
            ("thread/tokenUsage/updated", _) if is_own => {
                let usage = &parameters["tokenUsage"];
                let (context_used, context_size) =
                    (usage["last"]["totalTokens"].as_u64(), usage["modelContextWindow"].as_u64());
                self.reports.add(AgentEvent::Usage(Usage { context_used, context_size, ..Usage::default() }));
                self.reports.add(AgentEvent::Tokens(context_used.unwrap_or(0)));
            }
            _ => {}
        }
    }

    /// The run's turn lasts while any thread is at work.
    fn begin_turn(&mut self, thread: &str, id: &str) {
        if std::mem::take(&mut self.expects_users_command) {
            return;
        }
        self.at_work.insert(thread.to_owned(), id.to_owned());
        match &self.turn {
            Some(turn) if turn.is_cancelled => self.interrupt(thread, id),
            Some(_) => {}
            None => {
                self.turn = Some(Turn::default());
                self.reports.add(AgentEvent::Woke);
            }
        }
        if !self.is_conversation(thread) {
            self.reports.add_calls(self.calls.start_subagent(thread, "a part of the task", None));
        }
    }

    fn finish_turn(&mut self, thread: &str, finished: &Value) {
        let is_conversation = self.is_conversation(thread);
        let Some((_, turn)) = self.at_work.remove(thread).zip(self.turn.as_mut()) else { return };
        let said = finished["error"]["message"].as_str().unwrap_or_default();
        let (end, outcome) = match finished["status"].as_str() {
            Some("interrupted") if turn.is_cancelled => (TurnEnd::Cancelled, "stopped"),
            Some("interrupted") => (TurnEnd::Interrupted, "stopped"),
            Some("failed") => (TurnEnd::Failed(failure(&self.profile, said, false)), "failed"),
            _ => (TurnEnd::Finished, "completed"),
        };
        if is_conversation {
            turn.end = Some(end);
        } else {
            let report = json!({"status": outcome, "summary": said});
            self.reports.add_calls(self.calls.end_task(thread, None, |_| TaskEnd::read(&report, false)));
        }
        if self.at_work.is_empty() {
            let end = turn.end.take().unwrap_or_default();
            self.end_turn(end);
        }
    }

    fn end_turn(&mut self, end: TurnEnd) {
        self.turn = None;
        self.reports.add_calls(self.calls.end_turn());
        self.reports.add(AgentEvent::TurnEnded(end));
    }
}
