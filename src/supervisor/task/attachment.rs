//! A user's terminal while it is attached to a run. It outlasts the agent's process, which a rollback starts again.

use std::process::Stdio;

use futures::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};

use crate::problem::{Problem, Result};
use crate::process::{Pty, TerminalSize};
use crate::protocol::{TerminalInput, TerminalOutput};
use crate::run::{Bytes, Request, RequestId};
use crate::supervisor::job::Terminal;

pub struct Attachment {
    size: TerminalSize,
    news: mpsc::UnboundedSender<News>,
    /// Keys that Foredeck presses itself.
    keys: mpsc::UnboundedSender<Vec<u8>>,
    departure: oneshot::Receiver<()>,
    /// What the terminal was last told.
    waiting: String,
    request: Option<RequestId>,
}

enum News {
    Started(Pty),
    Output(TerminalOutput),
}

impl Attachment {
    pub fn new(terminal: Terminal) -> Self {
        let ((news, heard), (keys, pressed)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((departed, departure), size) = (oneshot::channel(), terminal.size);
        tokio::spawn(relay(terminal, heard, pressed, departed));
        Self { size, news, keys, departure, waiting: String::new(), request: None }
    }

    /// Ends when the user has left, or their terminal has closed. Safe to cancel.
    pub async fn departure(&mut self) {
        let _ = (&mut self.departure).await;
    }

    /// Gives the streams for the interface's process, and a way to press its keys.
    pub fn open_screen(&self) -> Result<([Stdio; 3], mpsc::UnboundedSender<Vec<u8>>)> {
        let (pty, streams) = Pty::open(self.size).map_err(|error| {
            Problem::new(
                format!("no pseudo-terminal could be opened: {error}"),
                "Close some terminals, then attach again.",
            )
        })?;
        self.tell(News::Started(pty));
        Ok((streams, self.keys.clone()))
    }

    fn tell(&self, news: News) {
        // The relay lasts until it is told of the end.
        let _ = self.news.send(news);
    }

    pub fn show_waiting(&mut self, words: &str) {
        if self.waiting != words && !words.is_empty() {
            words.clone_into(&mut self.waiting);
            self.tell(News::Output(TerminalOutput::Waiting(words.to_owned())));
        }
    }

    pub fn show_request(&mut self, request: Option<&Request>) {
        let id = request.map(|request| request.id);
        if std::mem::replace(&mut self.request, id) != id {
            self.tell(News::Output(TerminalOutput::Request(request.cloned().map(Box::new))));
        }
    }

    /// The interface's process must have ended.
    pub fn end(self, reason: Option<Problem>) {
        self.tell(News::Output(TerminalOutput::Ended(reason)));
    }
}

/// It goes on reading the screen after the terminal has gone, or the interface could not write its way out.
async fn relay(
    Terminal { mut size, mut input, output }: Terminal,
    mut news: mpsc::UnboundedReceiver<News>,
    mut pressed: mpsc::UnboundedReceiver<Vec<u8>>,
    departed: oneshot::Sender<()>,
) {
    let (mut pty, mut keys, mut departed) = (None::<Pty>, Vec::new(), Some(departed));
    loop {
        let message = tokio::select! {
            biased;
            input = input.recv(), if departed.is_some() => {
                match input {
                    Some(TerminalInput::Keys(typed)) => keys.extend(typed.0),
                    Some(TerminalInput::Resize(new)) => {
                        size = new;
                        pty.iter().for_each(|pty| pty.resize(size));
                    }
                    Some(TerminalInput::Leave) | None => departed = None,
                }
                continue;
            }
            Some(own) = pressed.recv() => {
                keys.extend(own);
                continue;
            }
            Some(taken) = OptionFuture::from(pty.as_ref().map(|pty| pty.write(&keys))), if !keys.is_empty() => {
                keys.drain(..taken.unwrap_or(keys.len()));
                continue;
            }
            Some(screen) = OptionFuture::from(pty.as_ref().map(Pty::read)) => match screen {
                Some(screen) => TerminalOutput::Screen(Bytes(screen)),
                None => {
                    pty = None;
                    continue;
                }
            },
            news = news.recv() => match news {
                Some(News::Started(new)) => {
                    new.resize(size);
                    // What was typed at the last interface must not answer a dialog of this one.
                    (pty, keys) = (Some(new), Vec::new());
                    TerminalOutput::Started
                }
                Some(News::Output(message)) => message,
                None => return,
            },
        };
        let _ = output.send(message).await;
    }
}
