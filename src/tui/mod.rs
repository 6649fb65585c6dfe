//! The dashboard. This file is its loop: messages in, effects out, and a draw when something changed.
//!
//! Where things are added:
//! - An action: a line in `intent.rs` (which gives it its help and palette entries), a key in
//!   `keymaps/default.toml`, and an arm in `update/dashboard.rs`. A hint goes in `views/hints.rs`.
//! - A picker: a function in `update/commands.rs` that lists `MenuItem`s, and perhaps a `MenuChoice` with its arm
//!   in `update/dialogs.rs`.
//! - A fact about a run: a line in `views/facts.rs`.
//! - A question for the supervisor: a `Purpose`, and its arm in `update/replies.rs`.
//! - A dialog that the supervisor fills: a `Content`, and its arm in `update/awaited.rs`.

mod appearance;
mod clipboard;
mod comment;
mod diff;
mod effects;
mod intent;
mod memory;
mod model;
mod notification;
mod overlay;
mod prose;
mod scroll;
mod terminal;
#[cfg(test)]
mod tests;
mod update;
mod viewer;
mod views;
mod visit;
mod worker;

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEventKind};
use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::config::Folders;
use crate::problem::{Problem, Result};
use crate::process::{Environment, now};
use crate::protocol::{self, Client, Command, Frame, Reply, expect_reply};
use appearance::Appearance;
use appearance::keymap::typed;
use memory::Memory;
use model::{Errand, Model};
use terminal::Screen;
use update::{Message, Purpose};
use worker::Work;

/// Streaming redraws at most this often; a key draws at once.
const FRAME: Duration = Duration::from_millis(33);
/// Keys this close behind an Enter were pasted, not typed.
const PASTE_GAP: Duration = Duration::from_millis(2);

struct Dashboard {
    folders: Folders,
    model: Model,
    memory: Memory,
    client: Option<Client>,
    awaited: BTreeMap<u64, (Purpose, Option<Errand>)>,
    /// For work that ends later.
    messages: mpsc::UnboundedSender<Message>,
    worker: std::sync::mpsc::Sender<Work>,
    /// Absent while an editor or a shell has the terminal.
    terminal: Option<(Screen, EventStream)>,
    is_done: bool,
}

pub async fn open(folders: Folders, selected: Option<String>, shows_all: bool) -> Result<()> {
    let (messages, background) = mpsc::unbounded_channel();
    let restyled = messages.clone();
    let appearance = Appearance::load_or_default(&folders, &Environment::current())?;
    let mut client = protocol::connect_or_start(&folders).await?;
    let project = match client.current_project().await {
        // Outside a project, the newest run's stands in.
        Err(problem) if shows_all => {
            let runs =
                expect_reply!(client.call(Command::List { project: None }).await?, Reply::Runs { runs, .. } => runs)?;
            runs.last().ok_or(problem)?.assignment.project.clone()
        }
        project => project?,
    };
    let mut model = Model::new(project.clone(), appearance, now());
    model.shows_all = shows_all;
    model.subfolder = protocol::current_subfolder(&project);
    if let Some(name) = selected {
        let found = client.call(Command::Find { project: project.clone(), name }).await;
        let found = found.map_err(|problem| {
            Problem::new(problem.cause, format!("{} `foredeck --help` lists the commands.", problem.remedy))
        });
        model.selected = Some(expect_reply!(found?, Reply::Run(run) => run.id)?);
    }
    // Before the first key, so that it finds the runs there.
    let runs = client.call(update::watch(&model)).await?;
    let (memory, remembered) = Memory::open(&folders);
    let task = remembered.tasks.get(&project).cloned().unwrap_or_default();
    (model.drafts, model.history, model.task_draft) = (remembered.drafts, remembered.history, task.clone());
    Appearance::watch(folders.clone(), move |appearance| {
        drop(restyled.send(Message::Restyled(appearance.map(Box::new))))
    });

    let worker = worker::start(messages.clone());
    let (client, awaited) = (Some(client), BTreeMap::new());
    let mut dashboard =
        Dashboard { folders, model, memory, client, awaited, messages, worker, terminal: None, is_done: false };
    let outcome = dashboard.run(runs, background).await;
    // However it ends, what was being typed is kept.
    let Dashboard { model, memory, is_done, .. } = &mut dashboard;
    if !*is_done {
        update::salvage(model);
    }
    let saved = memory.save(model.unsent_messages(), None);
    outcome.and(saved).and(if model.task_draft == task {
        Ok(())
    } else {
        memory.save_task(&project, &model.task_draft)
    })
}

impl Dashboard {
    async fn run(&mut self, runs: Reply, mut background: mpsc::UnboundedReceiver<Message>) -> Result<()> {
        let listen = |kind| signal(kind).map_err(Problem::internal);
        let (mut terminated, mut hung_up) = (listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
        // Ctrl-C or Ctrl-\ in an editor or shell that we started reaches us too, and must not end the dashboard.
        let _ignored = [listen(SignalKind::interrupt())?, listen(SignalKind::quit())?];
        terminal::restore_on_panic();
        self.take_terminal()?;
        self.handle(Message::Replied(Purpose::Watch, Ok(runs))).await?;

        let (mut drawn, mut draw_due) = (Instant::now(), Some(Instant::now()));
        while !self.is_done {
            if draw_due.is_some_and(|due| due <= Instant::now()) {
                self.draw().map_err(terminal::unusable)?;
                (drawn, draw_due) = (Instant::now(), None);
            }
            let wake = update::next_wake(&self.model)
                .map(|wake| Instant::now() + Duration::from_millis(wake.saturating_sub(now())));
            let deadline = wake.into_iter().chain(draw_due).min();
            let Some((_, input)) = &mut self.terminal else { break };
            let client = &mut self.client;
            let frame = async {
                match client {
                    Some(client) => client.receive().await,
                    None => pending().await,
                }
            };
            let is_urgent = tokio::select! {
                biased;
                _ = terminated.recv() => break,
                _ = hung_up.recv() => break,
                event = input.next() => {
                    let Some(Ok(event)) = event else { break };
                    self.take_input(event).await?;
                    // Keys that are already waiting are drawn together.
                    !crossterm::event::poll(Duration::ZERO).unwrap_or(false)
                }
                Some(message) = background.recv() => {
                    let is_urgent = matches!(message, Message::LaidOut { .. });
                    self.handle(message).await?;
                    is_urgent
                }
                frame = frame => {
                    let is_urgent = !matches!(frame, Ok(Frame::Records(_)));
                    self.take_frame(frame).await?;
                    is_urgent
                }
                () = sleep_until(deadline.unwrap_or(drawn)), if deadline.is_some() => {
                    self.tick().await?;
                    false
                }
            };
            let earliest = if is_urgent { drawn } else { drawn + FRAME };
            draw_due = Some(draw_due.map_or(earliest, |due| due.min(earliest)));
        }
        Ok(())
    }

    fn take_terminal(&mut self) -> Result<()> {
        self.terminal = Some((Screen::take()?, EventStream::new()));
        self.model.screen = terminal::size();
        Ok(())
    }

    fn draw(&mut self) -> std::io::Result<()> {
        let Some((screen, _)) = &mut self.terminal else { return Ok(()) };
        let picture = views::draw(&self.model);
        let settings = &self.model.appearance.settings;
        screen.set_mouse(settings.mouse)?;
        screen.set_title(settings.title.then(|| views::title(&self.model)))?;
        screen.show(picture.buffer, picture.cursor)?;
        (self.model.targets, self.model.hides_question) = (picture.targets, picture.hides_question);
        self.model.prose.end_frame().into_iter().for_each(|snippet| drop(self.worker.send(Work::Snippet(snippet))));
        Ok(())
    }

    async fn take_input(&mut self, mut event: Event) -> Result<()> {
        while let Event::Key(key) = event
            && key.code == KeyCode::Enter
            && key.modifiers.is_empty()
            && key.kind != KeyEventKind::Release
        {
            let Some((_, input)) = &mut self.terminal else { return Ok(()) };
            let next = tokio::time::timeout(PASTE_GAP, input.next()).await.ok().flatten().and_then(Result::ok);
            let is_text =
                matches!(next, Some(Event::Key(next)) if next.code == KeyCode::Enter || typed(next).is_some());
            self.handle(if is_text { Message::LineBreak } else { Message::Key(key) }).await?;
            let Some(next) = next else { return Ok(()) };
            event = next;
        }
        let message = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => return Ok(()),
            Event::Key(key) => Message::Key(key),
            Event::Mouse(mouse) => Message::Mouse(mouse),
            Event::Paste(text) => Message::Paste(text),
            Event::FocusGained => Message::Looking(true),
            Event::FocusLost => Message::Looking(false),
            Event::Resize(..) => {
                // The terminal may have dropped cells, even if its size is the old one again.
                self.terminal.iter_mut().for_each(|(screen, _)| screen.forget());
                Message::Resized(terminal::size())
            }
        };
        self.handle(message).await
    }

    async fn take_frame(&mut self, frame: Result<Frame>) -> Result<()> {
        match frame {
            Ok(Frame::Records(records)) => self.handle(Message::Records(records)).await,
            Ok(Frame::Elsewhere(runs)) => self.handle(Message::Elsewhere(runs)).await,
            Ok(Frame::Terminal(_)) => Ok(()),
            Ok(Frame::Reply { id, result }) => match self.awaited.remove(&id) {
                Some((purpose, _)) => self.handle(Message::Replied(purpose, result)).await,
                None => Ok(()),
            },
            Err(problem) => {
                self.client = None;
                self.handle(Message::Disconnected).await?;
                for (purpose, _) in std::mem::take(&mut self.awaited).into_values() {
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
            && client.greet(Environment::of_client()).await.is_ok()
        {
            self.client = Some(client);
            return self.handle(Message::Connected).await;
        }
        self.handle(Message::Tick).await
    }
}
