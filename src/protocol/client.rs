//! The client's end of a connection.

use std::collections::VecDeque;
use std::path::PathBuf;

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Command, Envelope, Frame, FrameReader, Reply, VERSION, write_frame};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::run::Record;

/// Takes a reply apart, or fails if it has another shape than the command promises.
macro_rules! expect_reply {
    ($reply:expr, $shape:pat => $value:expr) => {
        match $reply {
            $shape => Ok($value),
            _ => Err($crate::problem::Problem::internal("the supervisor's reply does not fit the command")),
        }
    };
}
pub(crate) use expect_reply;

pub struct Client {
    reader: FrameReader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    last_id: u64,
    /// Records that arrived while a reply was awaited.
    held: VecDeque<Vec<Record>>,
}

impl Client {
    pub fn new(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { reader: FrameReader::new(Box::new(reader)), writer: Box::new(writer), last_id: 0, held: VecDeque::new() }
    }

    pub fn disconnected() -> Problem {
        Problem::new("the supervisor closed the connection", "Try again: it starts by itself, and has kept every run.")
            .of_kind(ProblemKind::Disconnected)
    }

    pub async fn greet(&mut self, environment: Environment) -> Result<()> {
        self.call(Command::Hello { version: VERSION, environment }).await.map(drop)
    }

    /// The project that holds this process's current folder.
    pub async fn current_project(&mut self) -> Result<PathBuf> {
        let folder = std::env::current_dir().ok().filter(|folder| folder.to_str().is_some());
        let folder = folder.ok_or_else(|| {
            Problem::new("the current folder is gone, or its path is not UTF-8", "Change to your project's folder.")
        })?;
        expect_reply!(self.call(Command::Locate { folder }).await?, Reply::Project(project) => project)
    }

    /// Nothing if it cannot be read, which is no reason not to show a run.
    pub async fn checkout_state(&mut self, project: PathBuf) -> Option<crate::run::CheckoutState> {
        if let Ok(Reply::Checkout(state)) = self.call(Command::Checkout { project }).await { Some(state) } else { None }
    }

    /// Gives the id that the reply will carry.
    pub async fn send(&mut self, command: Command) -> Result<u64> {
        self.last_id += 1;
        write_frame(&mut self.writer, &Envelope { id: self.last_id, command })
            .await
            .map_err(|_| Self::disconnected())?;
        Ok(self.last_id)
    }

    async fn read(&mut self) -> Result<Frame> {
        let line = self.reader.next().await.ok_or_else(|| self.reader.refusal().unwrap_or_else(Self::disconnected))?;
        serde_json::from_slice(&line).map_err(|error| {
            Problem::new(
                format!("the supervisor's reply cannot be read: {error}"),
                "Run `foredeck shutdown`, then try again.",
            )
        })
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Result<Frame> {
        match self.held.pop_front() {
            Some(records) => Ok(Frame::Records(records)),
            None => self.read().await,
        }
    }

    pub async fn call(&mut self, command: Command) -> Result<Reply> {
        let sent = self.send(command).await?;
        loop {
            match self.read().await? {
                Frame::Reply { id, result } if id == sent => return result,
                Frame::Reply { .. } | Frame::Terminal(_) | Frame::Elsewhere(_) => {}
                Frame::Records(records) => self.held.push_back(records),
            }
        }
    }
}

/// This process's current folder, counted from the top of the project. Empty if it lies elsewhere, as in a workspace.
pub fn current_subfolder(project: &std::path::Path) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    folder.strip_prefix(project).map(|below| below.to_string_lossy().into_owned()).unwrap_or_default()
}
