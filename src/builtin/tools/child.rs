//! What the shell, Python and linters share: a process that ends with all it started, and bounded output.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, timeout};

use super::gate::Gate;
use super::result::{done, failed};
use crate::builtin::conversation::Observation;
use crate::process::Group;
use crate::text::printable;

const USUAL_SECONDS: f64 = 300.0;
const MOST_SECONDS: f64 = 3600.0;
const HEAD_BYTES: usize = 6_000;
const TAIL_BYTES: usize = 10_000;
/// What `timeout` exits with.
const TIMED_OUT: i32 = 124;
const QUIET: Duration = Duration::from_millis(20);
const LONGEST_DRAIN: Duration = Duration::from_millis(300);

pub fn time_limit(seconds: Option<f64>) -> Duration {
    Duration::from_secs_f64(seconds.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_SECONDS).min(MOST_SECONDS))
}

/// The group comes first, so that it is dropped while its leader still has children to list.
pub struct Running {
    pub group: Group,
    pub child: Child,
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub errors: ChildStderr,
}

impl Running {
    pub fn start(command: &mut Command) -> std::io::Result<Self> {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.process_group(0).spawn()?;
        match (Group::led_by(&child), child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(group), Some(input), Some(output), Some(errors)) => Ok(Self { group, child, input, output, errors }),
            _ => Err(std::io::Error::other("it has no pipes")),
        }
    }
}

pub fn exit_code(status: std::process::ExitStatus) -> i32 {
    use std::os::unix::process::ExitStatusExt;
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// The start and the end of what a program printed.
#[derive(Default)]
pub struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Output {
    /// Says whether there may be more. Safe to cancel.
    async fn read_some(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> bool {
        let mut buffer = vec![0; 64 << 10];
        let length = reader.read(&mut buffer).await.unwrap_or(0);
        let (head, tail) = buffer[..length].split_at(length.min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess;
        length > 0
    }

    /// Reads until `end` has happened, and then what is left in the pipe. A background job may hold that open for ever.
    pub async fn read_until<T>(&mut self, reader: &mut (impl AsyncRead + Unpin), end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        let ending = tokio::select! {
            ending = &mut end => ending,
            () = async { while self.read_some(reader).await {} } => return end.await,
        };
        let deadline = Instant::now() + LONGEST_DRAIN;
        while timeout(QUIET, self.read_some(reader)).await == Ok(true) && Instant::now() < deadline {}
        ending
    }

    pub fn text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend(format!("\n[… {} bytes left out …]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        printable(&String::from_utf8_lossy(&self.head))
    }
}

/// `ending` is the exit code, or the time limit that was reached.
pub fn report(output: String, ending: Result<i32, Duration>, remark: &str, gate: &mut Gate) -> Observation {
    let status = match ending {
        Ok(code) if output.trim().is_empty() => format!("It printed nothing; exit status {code}."),
        Ok(0) => String::new(),
        Ok(code) => format!("Exit status {code}."),
        Err(limit) => format!("Timed out after {limit:?}, and was ended with all that it started."),
    };
    let text = [output.trim_end(), &status, remark]
        .iter()
        .filter(|part| !part.is_empty())
        .copied()
        .collect::<Vec<_>>()
        .join("\n");
    let shown = if ending.is_ok() { &output } else { &text };
    gate.raw_output = Some(json!({"output": shown, "exit_code": ending.unwrap_or(TIMED_OUT)}));
    if ending == Ok(0) { done(text) } else { failed(text) }
}
