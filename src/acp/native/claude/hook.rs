//! Both ends of a hook: the program that Claude Code runs, and the driver's side of its connection.
//!
//! The program sends one line and waits for one. The driver may take as long as the user does.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

/// What the interface shows when a listening hook wakes it.
pub const WAKE_SUMMARY: &str = "A message came through Foredeck";
const LONGEST_EVENT: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Call {
    event: Value,
    listens: bool,
}

#[derive(Serialize, Deserialize)]
enum Response {
    Output(Value),
    Wake(String),
}

/// A hook that is running. Dropping it lets Claude Code go on as it would have.
pub struct Hook {
    pub event: Value,
    /// It runs in the background, and can begin a turn.
    pub listens: bool,
    response: oneshot::Sender<Response>,
}

impl Hook {
    pub fn name(&self) -> &str {
        self.text("hook_event_name")
    }

    pub fn text(&self, field: &str) -> &str {
        self.event[field].as_str().unwrap_or_default()
    }

    /// Claude Code has ended it, as it does when the user presses Escape.
    pub fn is_gone(&self) -> bool {
        self.response.is_closed()
    }

    pub fn print(self, output: Value) {
        let _ = self.response.send(Response::Output(output));
    }

    /// For the fields that belong to its kind of event.
    pub fn answer(self, mut fields: Value) {
        fields["hookEventName"] = self.name().into();
        self.print(json!({"hookSpecificOutput": fields}));
    }

    pub fn tell_model(self, words: &str) {
        if !words.is_empty() {
            self.answer(json!({"additionalContext": words}));
        }
    }

    pub fn wake(self, words: String) {
        let _ = self.response.send(Response::Wake(words));
    }
}

pub async fn serve(mut stream: UnixStream, hooks: mpsc::UnboundedSender<Hook>) -> Option<()> {
    let (reader, mut writer) = stream.split();
    let (mut reader, mut line) = (BufReader::new(reader).take(LONGEST_EVENT), Vec::new());
    reader.read_until(b'\n', &mut line).await.ok()?;
    let (Call { event, listens }, (response, responded)) = (serde_json::from_slice(&line).ok()?, oneshot::channel());
    hooks.send(Hook { event, listens, response }).ok()?;
    let response = tokio::select! {
        response = responded => response.unwrap_or(Response::Output(Value::Null)),
        _ = reader.read_u8() => return None,
    };
    writer.write_all(format!("{}\n", json!(response)).as_bytes()).await.ok()
}

fn ask(socket: &Path, listens: bool) -> io::Result<Response> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let event = crate::json::parse(&String::from_utf8_lossy(&input))?;
    let (mut stream, mut line) = (std::os::unix::net::UnixStream::connect(socket)?, String::new());
    stream.write_all(format!("{}\n", json!(Call { event, listens })).as_bytes())?;
    io::BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// `foredeck hook --interface`.
pub fn run_hook(socket: &Path, listens: bool) -> ExitCode {
    let (written, code) = match ask(socket, listens) {
        Ok(Response::Output(Value::Null)) => (Ok(()), 0),
        Ok(Response::Output(output)) => (writeln!(io::stdout(), "{output}"), 0),
        Ok(Response::Wake(words)) => (write!(io::stderr(), "{words}"), 2),
        Err(error) => (writeln!(io::stderr(), "Foredeck cannot be reached, so nothing goes ahead: {error}"), 1),
    };
    ExitCode::from(written.map_or(1, |()| code))
}
