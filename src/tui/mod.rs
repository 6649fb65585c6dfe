//! The dashboard. This file is its loop: messages in, effects out, and a draw when something changed.

mod appearance;
mod diff;
mod intent;
mod keymap;
mod model;
mod overlay;
mod terminal;
mod theme;
mod update;
mod views;
mod visit;

use std::collections::{HashMap, VecDeque};
use std::future::pending;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind};
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::config::{Folders, Settings};
use crate::problem::{Problem, Result};
use crate::process::{Environment, now};
use crate::protocol::{self, Client, Command, Frame, Reply, expect_reply};
use appearance::Appearance;
use model::Model;
use terminal::Screen;
use update::{Effect, Message, Purpose, update};

/// Streaming redraws at most this often; a key always draws at once.
const FRAME: Duration = Duration::from_millis(33);
/// Keys this close behind an Enter were pasted, not typed.
const PASTE_GAP: Duration = Duration::from_millis(2);

struct Dashboard {
    folders: Folders,
    model: Model,
    client: Option<Client>,
    awaited: HashMap<u64, Purpose>,
    layouts: std::sync::mpsc::Sender<diff::Job>,
    /// Absent while an editor or a shell has the terminal.
    terminal: Option<(Screen, EventStream)>,
    is_done: bool,
}

pub async fn open(folders: Folders, selected: Option<String>) -> Result<()> {
    let settings = Settings::load(&folders)?;
    let appearance = Appearance::load(&folders, &settings)?;
    let mut client = protocol::connect_or_start(&folders).await?;
    let project = client.current_project().await?;
    let mut model = Model::new(project.clone(), appearance, now());
    if let Some(name) = selected {
        let found = client.call(Command::Find { project, name }).await;
        let found = found.map_err(|problem| {
            Problem::new(problem.cause, format!("{} `foredeck --help` lists the commands.", problem.remedy))
        });
        model.selected = Some(expect_reply!(found?, Reply::Run(run) => run.id)?);
    }
    settings.warnings.first().inspect(|warning| model.warn(warning));

    let (messages, mut background) = mpsc::unbounded_channel();
    let _watcher = Appearance::watch(&folders, messages.clone());
    let listen = |kind| signal(kind).map_err(Problem::internal);
    let (mut terminated, mut hung_up) = (listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    // Ctrl-C in an editor or shell that we started reaches us too, and must not end the dashboard.
    let _interrupts = listen(SignalKind::interrupt())?;
    terminal::restore_on_panic();
    let terminal = Some((Screen::take()?, EventStream::new()));
    let layouts = diff::start_worker(messages);
    let mut dashboard =
        Dashboard { folders, model, client: Some(client), awaited: HashMap::new(), layouts, terminal, is_done: false };
    dashboard.handle(Message::Resized { rows: crossterm::terminal::size().map_or(24, |(_, rows)| rows) }).await?;
    dashboard.handle(Message::Connected).await?;

    let (mut drawn, mut draw_due) = (Instant::now() - FRAME, None);
    while !dashboard.is_done {
        let wake = update::next_wake(&dashboard.model)
            .map(|wake| Instant::now() + Duration::from_millis(wake.saturating_sub(now())));
        let Some((screen, input)) = &mut dashboard.terminal else { break };
        if draw_due.is_some_and(|due| due <= Instant::now()) {
            screen.0.draw(|frame| views::draw(&dashboard.model, frame)).map_err(terminal::unusable)?;
            (drawn, draw_due) = (Instant::now(), None);
        }
        let client = &mut dashboard.client;
        let frame = async {
            match client {
                Some(client) => client.receive().await,
                None => pending().await,
            }
        };
        let deadline = wake.into_iter().chain(draw_due).min();
        let mut earliest = drawn + FRAME;
        tokio::select! {
            biased;
            _ = terminated.recv() => break,
            _ = hung_up.recv() => break,
            event = input.next() => {
                let Some(Ok(event)) = event else { break };
                dashboard.take_input(event).await?;
                // Keys that are already waiting are drawn together.
                earliest = if crossterm::event::poll(Duration::ZERO).unwrap_or(false) { earliest } else { Instant::now() };
            }
            Some(message) = background.recv() => dashboard.handle(message).await?,
            frame = frame => dashboard.take_frame(frame).await?,
            () = sleep_until(deadline.unwrap_or(earliest)), if deadline.is_some() => dashboard.tick().await?,
        }
        draw_due = Some(draw_due.map_or(earliest, |due: Instant| due.min(earliest)));
    }
    Ok(())
}

impl Dashboard {
    async fn take_input(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => Ok(()),
            Event::Key(key) if key.code == KeyCode::Enter && key.modifiers.is_empty() => {
                let Some((_, input)) = &mut self.terminal else { return Ok(()) };
                let next = tokio::time::timeout(PASTE_GAP, input.next()).await.ok().flatten().and_then(Result::ok);
                let is_text = |next: &Event| matches!(next, Event::Key(next) if next.code == KeyCode::Enter || update::typed(*next).is_some());
                self.handle(if next.as_ref().is_some_and(is_text) { Message::LineBreak } else { Message::Key(key) })
                    .await?;
                match next {
                    Some(next) => Box::pin(self.take_input(next)).await,
                    None => Ok(()),
                }
            }
            Event::Key(key) => self.handle(Message::Key(key)).await,
            Event::Paste(text) => self.handle(Message::Paste(text)).await,
            Event::Resize(_, rows) => self.handle(Message::Resized { rows }).await,
            _ => Ok(()),
        }
    }

    async fn take_frame(&mut self, frame: Result<Frame>) -> Result<()> {
        match frame {
            Ok(Frame::Records(records)) => self.handle(Message::Records(records)).await,
            Ok(Frame::Reply { id, result }) => match self.awaited.remove(&id) {
                Some(purpose) => self.handle(Message::Replied(purpose, result)).await,
                None => Ok(()),
            },
            Err(problem) => {
                self.client = None;
                self.handle(Message::Disconnected).await?;
                for purpose in std::mem::take(&mut self.awaited).into_values() {
                    self.handle(Message::Replied(purpose, Err(problem.clone()))).await?;
                }
                Ok(())
            }
        }
    }

    /// Joins a supervisor that somebody else has started. Only a key starts one, so that `shutdown` holds.
    async fn tick(&mut self) -> Result<()> {
        if self.client.is_none()
            && let Some(mut client) = protocol::connect(&self.folders.socket()?).await
            && client.greet(Environment::current()).await.is_ok()
        {
            self.client = Some(client);
            return self.handle(Message::Connected).await;
        }
        self.handle(Message::Tick).await
    }

    async fn handle(&mut self, message: Message) -> Result<()> {
        let mut messages = VecDeque::from([message]);
        while let Some(message) = messages.pop_front() {
            self.model.now = now();
            for effect in update(&mut self.model, message) {
                messages.extend(self.carry_out(effect).await?);
            }
        }
        Ok(())
    }

    async fn send(&mut self, command: Command, purpose: Purpose) -> Option<Message> {
        let sent = match &mut self.client {
            Some(client) => client.send(command).await,
            None => Err(Client::disconnected()),
        };
        match sent {
            Ok(id) => self.awaited.insert(id, purpose).and(None),
            Err(problem) => Some(Message::Replied(purpose, Err(problem))),
        }
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<Option<Message>> {
        match effect {
            Effect::Send(command, purpose) => return Ok(self.send(command, purpose).await),
            Effect::LayOut(job) => self.layouts.send(job).map_err(Problem::internal)?,
            Effect::HandOver { visit, then } => {
                self.terminal = None;
                let visited = visit::hand_over(&visit, &self.model.project).await;
                self.terminal = Some((Screen::take()?, EventStream::new()));
                let failure = self.send(then, Purpose::Order).await;
                return Ok(failure.or(visited.err().map(|problem| Message::Replied(Purpose::Order, Err(problem)))));
            }
            Effect::Reconnect => {
                return Ok(Some(match protocol::connect_or_start(&self.folders).await {
                    Ok(client) => {
                        self.client = Some(client);
                        Message::Connected
                    }
                    Err(problem) => Message::Replied(Purpose::Order, Err(problem)),
                }));
            }
            Effect::Quit => self.is_done = true,
        }
        Ok(None)
    }
}
