//! A scripted model on a loopback port, in each provider's wire format. It also serves pages for `fetch`.

mod formats;
mod rules;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::World;
use formats::text;
use rules::Asked;

pub const KEY: &str = "sk-test-0123456789abcdef";
/// `responses` is the provider `openai` with that API.
pub const PROVIDERS: [&str; 5] = ["openai", "responses", "anthropic", "gemini", "ollama"];

#[derive(Clone)]
pub struct Received {
    pub path: String,
    /// In lower case.
    pub headers: String,
    pub body: Value,
    pub at: Instant,
    /// Why the real server would have answered 400, as this one then did.
    pub refusal: Option<String>,
}

/// Each request that keeps the provider's rules takes the next turn: `thought`, `text`, `calls` of
/// `[name, arguments, id?]`, `stop`, `input` tokens and `cost`; `cut` ends the stream early and `stall` leaves it open.
/// A turn with a `status` is sent as its `headers` and `body` say.
#[derive(Clone)]
pub struct Server {
    pub url: String,
    turns: Arc<Mutex<VecDeque<Value>>>,
    received: Arc<Mutex<Vec<Received>>>,
    /// A signature holds only for the account that it was made for.
    account: Arc<AtomicU32>,
}

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"calls": [[name, arguments]]})
}

pub fn bash(command: &str) -> Value {
    call("bash", json!({"command": command}))
}

pub fn refusal(status: u16, message: &str) -> Value {
    json!({"status": status, "body": {"error": {"message": message}}})
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, turns: Arc::default(), received: Arc::default(), account: Arc::default() };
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
        server.configure(world, provider, "test-max", settings);
        server
    }

    pub fn configure(&self, world: &World, provider: &str, name: &str, settings: &str) {
        let provider = if provider == "responses" { "'openai'\napi = 'responses'" } else { &format!("'{provider}'") };
        let url = &self.url;
        world.configure(&format!("[model]\nprovider = {provider}\nname = '{name}'\nbase_url = '{url}'\n{settings}"));
    }

    pub fn change_account(&self) {
        self.account.fetch_add(1, Ordering::Relaxed);
    }

    pub fn refusals(&self) -> Vec<String> {
        self.received().into_iter().filter_map(|request| request.refusal).collect()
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

    /// The results in the last request, if it is in the format of Chat Completions.
    pub fn results(&self) -> Vec<String> {
        let body = self.received().pop().unwrap().body;
        let results = rules::list(&body["messages"]).iter().filter(|message| message["role"] == "tool");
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
        let asked = Asked { path: &path, body: &body, account: self.account.load(Ordering::Relaxed) };
        let refusal = rules::check(&asked).err();
        let turn = match &refusal {
            Some(message) => json!({"status": 400, "body": {"error": {"message": message}}}),
            None => self.turns.lock().unwrap().pop_front().unwrap_or(json!({"text": "Finished."})),
        };
        let received = Received { path: path.clone(), headers, body: body.clone(), at: Instant::now(), refusal };
        self.received.lock().unwrap().push(received);
        if let Some(status) = turn["status"].as_u64() {
            let headers = turn["headers"].as_str().map(|line| format!("{line}\r\n")).unwrap_or_default();
            let body = text(&turn["body"]);
            return write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n{body}");
        }
        let mut frames = formats::frames(&asked, &turn);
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
