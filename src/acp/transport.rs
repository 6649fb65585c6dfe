//! An agent's three streams: lines of JSON both ways, and the end of what it wrote as errors.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::Lines;
use futures::{Sink, Stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::Sender;
use tokio::time::{Duration, Instant, timeout_at};

use super::bursts::{self, Added, Bursts, Notification};
use super::event::AgentEvent;
use crate::limits::{is_about_depth, json_too_deep};
use crate::problem::Problem;
use crate::text::{one_line, printable};

const LONGEST_LINE: u64 = 32 << 20;
/// How much of a line that is dropped is looked at.
const KEPT_START: usize = 1000;
/// A banner is soon followed by a message. A program that is no agent would keep the run starting for minutes.
const PATIENCE_AFTER_NOISE: Duration = Duration::from_secs(20);
const KEPT_ERROR_BYTES: usize = 4096;

/// Lines that are not JSON-RPC are reported and go no further. Notifications go into `bursts`.
pub fn lines(
    input: ChildStdin,
    output: ChildStdout,
    events: Sender<AgentEvent>,
    bursts: Bursts,
) -> Lines<impl Sink<String, Error = io::Error> + Send + 'static, impl Stream<Item = io::Result<String>> + Send + 'static>
{
    let outgoing = futures::sink::unfold(input, |mut input, line: String| async move {
        tracing::trace!("to the agent: {}", without_secrets(&line));
        // An agent that has closed its input is about to exit; what it last said must still be read.
        let _ = input.write_all((line + "\n").as_bytes()).await;
        Ok::<_, io::Error>(input)
    });
    let output = BufReader::with_capacity(64 << 10, output);
    let reader = Reader { output, events, bursts, has_spoken: false, first_noise: None };
    let incoming =
        futures::stream::unfold(reader, |mut reader| async { Some((Ok(reader.next_message().await?), reader)) });
    Lines::new(Box::pin(outgoing), Box::pin(incoming))
}

/// The start of a session names the MCP bridge's token and the environments of tool servers.
fn without_secrets(line: &str) -> String {
    let mut message: Value = serde_json::from_str(line).unwrap_or_default();
    if let Some(servers) = message.pointer_mut("/params/mcpServers") {
        *servers = "[left out]".into();
    }
    message.to_string()
}

struct Reader {
    output: BufReader<ChildStdout>,
    events: Sender<AgentEvent>,
    bursts: Bursts,
    has_spoken: bool,
    /// What it printed before its first message, and when that is due.
    first_noise: Option<(String, Instant)>,
}

impl Reader {
    async fn next_message(&mut self) -> Option<String> {
        loop {
            // Reading only when the run keeps up makes a flooding agent wait instead of filling memory.
            drop(self.events.reserve().await.ok()?);
            let line = match self.first_noise.as_ref().filter(|_| !self.has_spoken) {
                None => next_line(&mut self.output).await?,
                Some((noise, due)) => match timeout_at(*due, next_line(&mut self.output)).await {
                    Ok(line) if Instant::now() < *due => line?,
                    _ => {
                        let cause = format!("the agent does not speak ACP: it printed `{noise}` instead");
                        let remedy = "Check its command in config.toml; many agents need a flag such as --acp. Then resume the run.";
                        self.events.send(AgentEvent::Ended(Problem::new(cause, remedy))).await.ok()?;
                        return None;
                    }
                },
            };
            let (noise, start) = match line {
                Line::Whole(line) if line.trim().is_empty() => continue,
                Line::Whole(line) => match parse(&line) {
                    Ok((message, line)) => {
                        tracing::trace!("from the agent: {}", line.trim_end());
                        self.has_spoken = true;
                        match Notification::of(message).map(|notification| self.bursts.add(notification)) {
                            Some(Added::ToNewBurst) => return Some(bursts::marker()),
                            Some(Added::ToWaitingBurst) => continue,
                            None => return Some(self.between_bursts(line.into_owned())),
                        }
                    }
                    Err(noise) => (noise, line),
                },
                Line::Cut(start) => (format!("a line longer than {} MiB", LONGEST_LINE >> 20), start),
            };
            let stand_in = stand_in(&start[..start.floor_char_boundary(KEPT_START)], &noise);
            self.first_noise.get_or_insert_with(|| (noise.clone(), Instant::now() + PATIENCE_AFTER_NOISE));
            self.events.send(AgentEvent::Noise(noise)).await.ok()?;
            if let Some(stand_in) = stand_in {
                return Some(self.between_bursts(stand_in));
            }
        }
    }

    fn between_bursts(&self, line: String) -> String {
        self.bursts.close();
        line
    }
}

/// The message, with its line as the library can read it. Fails with what to call a line that is none.
fn parse(line: &str) -> Result<(Value, Cow<'_, str>), String> {
    let parsed = match serde_json::from_str::<Value>(line) {
        Ok(message) => Some((message, Cow::Borrowed(line))),
        Err(error) if is_about_depth(&error) => return Err(format!("a line that is {}", json_too_deep())),
        Err(_) => {
            let mended = crate::json::mended(line);
            serde_json::from_str(&mended).ok().map(|message| (message, mended))
        }
    };
    parsed
        .filter(|(message, _)| message.get("jsonrpc").is_some())
        .ok_or_else(|| one_line(&printable(&line[..line.floor_char_boundary(KEPT_START)]), 120))
}

/// For a request or a reply that is dropped: a message that gets it an error, so that neither side waits for ever.
fn stand_in(start: &str, reason: &str) -> Option<String> {
    let body = ["\"params\"", "\"result\"", "\"error\""].iter().filter_map(|key| start.find(key)).min()?;
    let head: Value = serde_json::from_str(&format!("{}\"body\":0}}", &start[..body])).ok()?;
    let id = head.get("jsonrpc").and(head.get("id"))?;
    let message = match start[body..].starts_with("\"params") {
        true => json!({"jsonrpc": "2.0", "id": id, "method": "_foredeck/dropped", "params": {}}),
        false => json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": format!("it sent {reason}")}}),
    };
    Some(message.to_string())
}

enum Line {
    Whole(String),
    /// The start of one that was too long to keep.
    Cut(String),
}

/// Nothing at the end of the stream.
async fn next_line(reader: &mut BufReader<ChildStdout>) -> Option<Line> {
    let mut start = None;
    loop {
        let mut line = Vec::new();
        let length = (&mut *reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
        if length == 0 && start.is_none() {
            return None;
        }
        if line.ends_with(b"\n") || (length as u64) < LONGEST_LINE {
            return Some(start.map_or_else(|| Line::Whole(String::from_utf8_lossy(&line).into_owned()), Line::Cut));
        }
        start.get_or_insert_with(|| String::from_utf8_lossy(&line[..KEPT_START]).into_owned());
    }
}

#[derive(Clone, Default)]
pub struct ErrorTail(Arc<Mutex<Vec<u8>>>);

impl ErrorTail {
    pub async fn follow(self, mut errors: ChildStderr) {
        let mut buffer = [0; KEPT_ERROR_BYTES];
        while let Ok(length @ 1..) = errors.read(&mut buffer).await {
            let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend_from_slice(&buffer[..length]);
            let excess = tail.len().saturating_sub(KEPT_ERROR_BYTES);
            tail.drain(..excess);
        }
    }

    pub fn last_lines(&self) -> String {
        let text = printable(&String::from_utf8_lossy(&self.0.lock().unwrap_or_else(PoisonError::into_inner)));
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }
}
