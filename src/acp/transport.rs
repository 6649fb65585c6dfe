//! An agent's three streams: lines of JSON both ways, and the end of what it wrote as errors.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::Lines;
use futures::{Sink, Stream};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::Sender;
use tokio::time::{Duration, Instant, timeout_at};

use super::AgentEvent;
use crate::limits::{is_json_too_deep, json_too_deep};
use crate::problem::Problem;
use crate::text::{one_line, printable};

const LONGEST_LINE: u64 = 32 << 20;
/// A banner is soon followed by a message. A program that is no agent would keep the run starting for minutes.
const PATIENCE_AFTER_NOISE: Duration = Duration::from_secs(20);
const KEPT_ERROR_BYTES: usize = 4096;

/// Enough of a message to tell it from a banner or a log line.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: serde::de::IgnoredAny,
}

/// Lines that are not JSON-RPC are reported and go no further.
pub fn lines(
    input: ChildStdin,
    output: ChildStdout,
    events: Sender<AgentEvent>,
) -> Lines<impl Sink<String, Error = io::Error> + Send + 'static, impl Stream<Item = io::Result<String>> + Send + 'static>
{
    let outgoing = futures::sink::unfold(input, |mut input, line: String| async move {
        // An agent that has closed its input is about to exit; what it last said must still be read.
        let _ = input.write_all((line + "\n").as_bytes()).await;
        Ok::<_, io::Error>(input)
    });
    let reader =
        Reader { output: BufReader::with_capacity(64 << 10, output), events, has_spoken: false, first_noise: None };
    let incoming =
        futures::stream::unfold(reader, |mut reader| async { Some((Ok(reader.next_message().await?), reader)) });
    Lines::new(Box::pin(outgoing), Box::pin(incoming))
}

struct Reader {
    output: BufReader<ChildStdout>,
    events: Sender<AgentEvent>,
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
            let noise = match line {
                Some(line) if line.trim().is_empty() => continue,
                Some(line) if is_json_too_deep(&line) => format!("a line that is {}", json_too_deep()),
                Some(line) if line.trim_start().starts_with('{') && serde_json::from_str::<Envelope>(&line).is_ok() => {
                    self.has_spoken = true;
                    return Some(line);
                }
                Some(line) => one_line(&printable(&line[..line.floor_char_boundary(1000)]), 120),
                None => format!("a line longer than {} MiB", LONGEST_LINE >> 20),
            };
            self.first_noise.get_or_insert_with(|| (noise.clone(), Instant::now() + PATIENCE_AFTER_NOISE));
            self.events.send(AgentEvent::Noise(noise)).await.ok()?;
        }
    }
}

/// Nothing at the end of the stream; an inner nothing for a line that was too long to keep.
async fn next_line(reader: &mut BufReader<ChildStdout>) -> Option<Option<String>> {
    let mut fits = true;
    loop {
        let mut line = Vec::new();
        let length = (&mut *reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await.ok()?;
        if length == 0 && fits {
            return None;
        }
        if line.ends_with(b"\n") || (length as u64) < LONGEST_LINE {
            return Some(fits.then(|| String::from_utf8_lossy(&line).into_owned()));
        }
        fits = false;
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
