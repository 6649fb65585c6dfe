//! One connection to a host: the user's command, with frames on its stdio.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::kubernetes::explain;
use crate::problem::{Problem, Result};
use crate::process::{Environment, describe_exit};
use crate::protocol::{Command, Envelope, Frame, FrameReader, Reply};
use crate::text::one_line;

pub const SILENCE: Duration = Duration::from_secs(30);
/// A large file says nothing until all of it has passed.
pub const SILENCE_IN_TRANSFER: Duration = Duration::from_secs(900);
const ERRORS_KEPT: usize = 2000;

pub struct Wire {
    child: Child,
    reader: FrameReader<ChildStdout>,
    /// Written by a task of its own: a host that is sending does not read meanwhile.
    lines: mpsc::UnboundedSender<Vec<u8>>,
    errors: JoinHandle<Vec<u8>>,
    last_id: u64,
    has_spoken: bool,
    is_kubectl: bool,
    /// What came while [`Self::ask_first`] waited.
    backlog: VecDeque<Frame>,
}

impl Wire {
    pub fn open(command: &[String], environment: &Environment) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or_else(|| Problem::internal("a host has no command"))?;
        let mut child = tokio::process::Command::new(program)
            .args(arguments)
            .env_clear()
            .envs(&environment.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                Problem::new(
                    format!("`{program}` cannot be run: {error}"),
                    "Correct the host's command in config.toml.",
                )
            })?;
        let (Some(mut input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Problem::internal("a host's command has no pipes"));
        };
        let (lines, mut unsent) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(line) = unsent.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        let errors = tokio::spawn(async move {
            let mut said = Vec::new();
            while errors.read_buf(&mut said).await.is_ok_and(|read| read > 0) {
                said.drain(..said.len().saturating_sub(ERRORS_KEPT));
            }
            said
        });
        Ok(Self {
            child,
            reader: FrameReader::new(output),
            lines,
            errors,
            last_id: 0,
            has_spoken: false,
            is_kubectl: program == "kubectl",
            backlog: VecDeque::new(),
        })
    }

    /// Gives the id that the reply will carry.
    pub fn send(&mut self, command: Command) -> u64 {
        self.last_id += 1;
        let line = serde_json::to_vec(&Envelope { id: self.last_id, command }).unwrap_or_default();
        // If the command has ended, the next read says so.
        let _ = self.lines.send([line, vec![b'\n']].concat());
        self.last_id
    }

    /// Nothing once the command has ended. Safe to cancel.
    pub async fn receive(&mut self) -> Option<Result<Frame>> {
        match self.backlog.pop_front() {
            None => self.read().await,
            frame => frame.map(Ok),
        }
    }

    /// Gives this command's reply ahead of all other frames, which keep their order.
    pub async fn ask_first(&mut self, command: Command, patience: Duration) -> Result<Reply> {
        let asked = self.send(command);
        loop {
            let Some(frame) = tokio::time::timeout(patience, self.read()).await.map_err(|_| silent(patience))? else {
                return Err(self.ending().await);
            };
            match (frame?, self.backlog.back_mut()) {
                (Frame::Reply { id, result }, _) if id == asked => return result,
                // Together they need only one more question.
                (Frame::Records(more), Some(Frame::Records(records))) => records.extend(more),
                (frame, _) => self.backlog.push_back(frame),
            }
        }
    }

    async fn read(&mut self) -> Option<Result<Frame>> {
        loop {
            match serde_json::from_slice(&self.reader.next().await?) {
                // A login may print a greeting first.
                Err(_) if !self.has_spoken => {}
                frame => {
                    self.has_spoken = true;
                    let unreadable = |error| {
                        Problem::new(
                            format!("its reply cannot be read: {error}"),
                            "Use the same version of Foredeck on both machines.",
                        )
                    };
                    return Some(frame.map_err(unreadable));
                }
            }
        }
    }

    /// Why the command ended.
    pub async fn ending(&mut self) -> Problem {
        if let Some(problem) = self.reader.refusal() {
            return problem;
        }
        let patience = Duration::from_secs(1);
        let status = tokio::time::timeout(patience, self.child.wait()).await.ok().and_then(Result::ok);
        let said = tokio::time::timeout(patience, &mut self.errors).await.ok().and_then(Result::ok).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        if let Some(problem) = explain(&said).filter(|_| self.is_kubectl) {
            return problem;
        }
        let said = Some(one_line(&said, 300)).filter(|said| !said.is_empty());
        let cause = format!(
            "its command ended with {}{}",
            describe_exit(status),
            said.map(|said| format!(": {said}")).unwrap_or_default()
        );
        Problem::new(cause, "Check that the command logs in without a prompt, and finds `foredeck` there.")
    }
}

pub fn silent(patience: Duration) -> Problem {
    let cause = format!("no answer for {} seconds", patience.as_secs());
    Problem::new(cause, "Check the network, and that the command asks for no password.")
}
