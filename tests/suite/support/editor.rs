//! A small ACP client that drives `foredeck agent` directly, as an editor would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use agent_client_protocol::v1::schema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::model::{KEY, Server};
use super::{PATIENCE, World};

pub struct Editor {
    process: Child,
    incoming: Receiver<Value>,
    last_id: u64,
    pub session: Value,
    /// Every message from the agent.
    pub heard: Vec<Value>,
    /// Whether to allow a call that asks.
    pub allows: Box<dyn Fn(&Value) -> bool>,
}

/// A world whose model is a scripted server in OpenAI's format, and a session with the agent in it.
pub fn bench(settings: &str) -> (World, Server, Editor) {
    let world = World::new();
    let server = Server::for_world(&world, "openai", settings);
    let editor = Editor::open(&world);
    (world, server, editor)
}

#[track_caller]
pub fn error(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("not an error: {response}"))
}

impl Editor {
    pub fn start(world: &World, variables: &[(&str, &str)]) -> Self {
        let mut command = world.command(&["agent"]);
        let mut process =
            command.envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (sender, incoming)) = (BufReader::new(process.stdout.take().unwrap()).lines(), channel());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let allows = Box::new(|_: &Value| true);
        let mut editor = Self { process, incoming, last_id: 0, session: Value::Null, heard: Vec::new(), allows };
        editor.call("initialize", json!({"protocolVersion": 1, "clientInfo": {"name": "editor", "version": "1"}}));
        editor
    }

    pub fn open(world: &World) -> Self {
        let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "COPY_OF_KEY"].map(|name| (name, KEY));
        let mut editor = Self::start(world, &keys);
        let opened = editor.new_session(world);
        assert!(opened["error"].is_null(), "{opened}");
        editor
    }

    pub fn new_session(&mut self, world: &World) -> Value {
        let opened = self.call("session/new", json!({"cwd": world.project, "mcpServers": []}));
        self.session = opened["result"]["sessionId"].clone();
        opened
    }

    /// Kills the agent, and loads the session in a new one.
    pub fn crash_and_load(mut self, world: &World) -> Self {
        self.process.kill().unwrap();
        let mut editor = Self::start(world, &[]);
        editor.session = self.session.clone();
        let loaded = editor.call("session/load", json!({"cwd": world.project, "mcpServers": []}));
        assert!(loaded["error"].is_null(), "{loaded}");
        editor
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.process.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn send(&mut self, method: &str, mut parameters: Value) -> u64 {
        self.last_id += 1;
        parameters["sessionId"] = self.session.clone();
        self.write(json!({"id": self.last_id, "method": method, "params": parameters}));
        self.last_id
    }

    pub fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Answers permission requests until such a message has come.
    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(found) = self.heard.iter().find(|message| is_wanted(message)) {
            return found.clone();
        }
        loop {
            let message = self
                .incoming
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|_| panic!("silence after {:#?}", self.heard.last()));
            check_against_schema(&message);
            self.heard.push(message.clone());
            if message["method"] == "session/request_permission" {
                let option = if (self.allows)(&message["params"]["toolCall"]) { "allow" } else { "deny" };
                self.write(
                    json!({"id": message["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}),
                );
            }
            if is_wanted(&message) {
                return message;
            }
        }
    }

    pub fn response(&mut self, id: u64) -> Value {
        self.until(|message| message["id"] == id && message["method"].is_null())
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.send(method, parameters);
        self.response(id)
    }

    pub fn begin(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }

    pub fn prompt(&mut self, text: &str) -> Value {
        let id = self.begin(text);
        self.response(id)
    }

    /// Has the model make these calls in one turn, and gives what it was told about the last.
    #[track_caller]
    pub fn play(&mut self, server: &Server, turns: impl IntoIterator<Item = Value>) -> String {
        server.script(turns);
        let response = self.prompt("Go on.");
        assert_eq!(response["result"]["stopReason"], "end_turn", "{response}");
        server.results().pop().unwrap_or_default()
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        self.heard
            .iter()
            .map(|message| &message["params"]["update"])
            .filter(|update| update["sessionUpdate"] == kind)
            .collect()
    }

    fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|update| update["content"]["text"].as_str().unwrap()).collect()
    }

    pub fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    pub fn thought(&self) -> String {
        self.text("agent_thought_chunk")
    }

    pub fn set(&mut self, option: &str, value: &str) -> Value {
        self.call("session/set_config_option", json!({"configId": option, "value": value}))
    }

    /// The calls that asked for permission.
    pub fn asked(&self) -> Vec<&Value> {
        self.heard.iter().filter_map(|message| message["params"].get("toolCall")).collect()
    }
}

/// An editor built on the protocol's own types must be able to read it.
fn check_against_schema(message: &Value) {
    fn reads<T: DeserializeOwned>(value: &Value) {
        T::deserialize(value).unwrap_or_else(|error| panic!("{error}: {value}"));
    }
    let (parameters, result) = (&message["params"], &message["result"]);
    match message["method"].as_str() {
        Some("session/update") => reads::<schema::SessionNotification>(parameters),
        Some("session/request_permission") => reads::<schema::RequestPermissionRequest>(parameters),
        _ if result["protocolVersion"].is_number() => reads::<schema::InitializeResponse>(result),
        _ if result["sessionId"].is_string() => reads::<schema::NewSessionResponse>(result),
        _ if result["configOptions"].is_array() => reads::<schema::SetSessionConfigOptionResponse>(result),
        _ if result["stopReason"].is_string() => reads::<schema::PromptResponse>(result),
        _ => {}
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
