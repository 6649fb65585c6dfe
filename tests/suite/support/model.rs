//! A scripted model on a loopback port, in each provider's wire format. It also serves pages for `fetch`.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::World;

pub const KEY: &str = "sk-test-0123456789abcdef";
pub const PROVIDERS: [&str; 4] = ["openai", "anthropic", "gemini", "ollama"];

#[derive(Clone)]
pub struct Received {
    pub path: String,
    /// In lower case.
    pub headers: String,
    pub body: Value,
    pub at: Instant,
}

/// Each request takes the next turn: `text`, `calls` of `[name, arguments, id?]`, `stop` and `input` tokens; `cut` ends
/// the stream early and `stall` leaves it open. A turn with a `status` is sent as its `headers` and `body` say.
#[derive(Clone)]
pub struct Server {
    pub url: String,
    turns: Arc<Mutex<VecDeque<Value>>>,
    received: Arc<Mutex<Vec<Received>>>,
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"calls": [[name, arguments]]})
}

pub fn bash(command: &str) -> Value {
    call("bash", json!({"command": command}))
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, turns: Arc::default(), received: Arc::default() };
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.answer(stream));
            }
        });
        server
    }

    /// Starts one and makes it the world's model. `settings` are more lines of `[model]`.
    pub fn for_world(world: &World, provider: &str, settings: &str) -> Self {
        let server = Self::start();
        let url = &server.url;
        world
            .configure(&format!("[model]\nprovider = '{provider}'\nname = 'test-max'\nbase_url = '{url}'\n{settings}"));
        server
    }

    pub fn script(&self, turns: impl IntoIterator<Item = Value>) {
        self.turns.lock().unwrap().extend(turns);
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn last_request(&self) -> String {
        self.received().last().unwrap().body.to_string()
    }

    /// The results in the last request, which must be in OpenAI's format.
    pub fn results(&self) -> Vec<String> {
        let body = self.received().pop().unwrap().body;
        let results = body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }

    fn answer(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(stream.try_clone()?), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let (path, headers) = (head.split(' ').nth(1).unwrap_or_default().to_owned(), head.to_lowercase());
        let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        self.received.lock().unwrap().push(Received { path: path.clone(), headers, body, at: Instant::now() });
        let turn = self.turns.lock().unwrap().pop_front().unwrap_or(json!({"text": "Finished."}));
        if let Some(status) = turn["status"].as_u64() {
            let headers = turn["headers"].as_str().map(|line| format!("{line}\r\n")).unwrap_or_default();
            let body = text(&turn["body"]);
            return write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n{body}");
        }
        let mut frames = match path.rsplit(['/', ':']).next().unwrap_or_default() {
            "completions" => openai(&turn),
            "messages" => anthropic(&turn),
            "chat" => ollama(&turn),
            _ => gemini(&turn),
        };
        if turn["cut"] == true || turn["stall"] == true {
            frames.pop();
        }
        let frames = frames.concat();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n{frames}")?;
        if turn["stall"] == true {
            reader.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn pieces(value: &Value) -> Vec<String> {
    let characters: Vec<_> = if value.is_null() { Vec::new() } else { text(value).chars().collect() };
    characters.chunks(7).map(String::from_iter).collect()
}

/// Unless the turn gives one, every reply numbers its calls from 0 again, as some servers do.
fn calls(turn: &Value) -> impl Iterator<Item = (usize, String, &Value, &Value)> {
    let id = |index, call: &Value| call[2].as_str().map_or(format!("id{index}"), str::to_owned);
    let calls = turn["calls"].as_array().into_iter().flatten().enumerate();
    calls.map(move |(index, call)| (index, id(index, call), &call[0], &call[1]))
}

fn input_tokens(turn: &Value) -> u64 {
    turn["input"].as_u64().unwrap_or(1000)
}

fn event(data: &Value) -> String {
    format!("{}data: {data}\n\n", data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default())
}

/// The last frame of each format holds all that ends a reply.
fn openai(turn: &Value) -> Vec<String> {
    let delta = |delta: Value| event(&json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}));
    let mut frames: Vec<_> = pieces(&turn["text"]).iter().map(|piece| delta(json!({"content": piece}))).collect();
    for (index, id, name, arguments) in calls(turn) {
        let part = |function: Value| json!({"index": index, "function": function});
        let mut first = part(json!({"name": name, "arguments": ""}));
        first["id"] = id.into();
        let parts =
            [first].into_iter().chain(pieces(arguments).into_iter().map(|piece| part(json!({"arguments": piece}))));
        frames.extend(parts.map(|part| delta(json!({"tool_calls": [part]}))));
    }
    let finish =
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": turn["stop"].as_str().unwrap_or("stop")}]});
    let usage = json!({"prompt_tokens": input_tokens(turn), "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}});
    frames.push(event(&finish) + &event(&json!({"choices": [], "usage": usage})) + "data: [DONE]\n\n");
    frames
}

fn anthropic(turn: &Value) -> Vec<String> {
    let usage = json!({"input_tokens": input_tokens(turn) - 400, "cache_read_input_tokens": 400, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"role": "assistant", "usage": usage}})];
    let words = (json!({"type": "text", "text": ""}), "text_delta", "text", &turn["text"]);
    let uses = calls(turn).map(|(_, id, name, arguments)| {
        (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            "input_json_delta",
            "partial_json",
            arguments,
        )
    });
    for (index, (block, kind, field, content)) in [words].into_iter().chain(uses).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta =
            |piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}});
        events.extend(pieces(content).into_iter().map(delta));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let end = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}});
    events.iter().map(event).chain([event(&end) + &event(&json!({"type": "message_stop"}))]).collect()
}

fn gemini(turn: &Value) -> Vec<String> {
    let words = pieces(&turn["text"]).into_iter().map(|piece| json!({"text": piece}));
    let uses = calls(turn)
        .map(|(.., name, arguments)| json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "signed"}));
    let frames = words.chain(uses).map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    let usage =
        json!({"promptTokenCount": input_tokens(turn), "cachedContentTokenCount": 400, "candidatesTokenCount": 50});
    let end = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage});
    frames.chain([end]).map(|frame| event(&frame)).collect()
}

fn ollama(turn: &Value) -> Vec<String> {
    let words = pieces(&turn["text"]).into_iter().map(|piece| json!({"content": piece}));
    let uses = calls(turn)
        .map(|(.., name, arguments)| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}));
    let end = json!({
        "done": true, "done_reason": "stop",
        "prompt_eval_count": input_tokens(turn), "prompt_eval_cached_count": 400, "eval_count": 50,
    });
    let frames = words.chain(uses).map(|message| json!({"message": message, "done": false}));
    frames.chain([end]).map(|frame| format!("{frame}\n")).collect()
}
