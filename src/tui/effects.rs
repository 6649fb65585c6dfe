//! Carrying out what an update asks for.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;

use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::model::Errand;
use super::terminal::{Screen, unusable};
use super::update::{Effect, Message, Purpose, update};
use super::worker::Work;
use super::{Dashboard, clipboard, viewer, visit};
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, now};
use crate::protocol::{self, Client, Command, GithubCommand, Order, Reply};
use crate::run::Destination;
use crate::text::count;
use crate::trajectory::Export;

/// What the user is told while a command of theirs takes its time.
fn errand(command: &Command) -> Option<&'static str> {
    Some(match command {
        Command::Start(_) | Command::Attempt { .. } | Command::Fork { .. } => "Starting",
        Command::Install { .. } => "Installing",
        Command::Land { dry_run: false, .. } => "Landing",
        Command::Github(_) => "Waiting for GitHub",
        Command::Import { .. } => "Importing",
        Command::Adopt { .. } => "Adopting",
        Command::Export { .. } => "Exporting",
        Command::Steer { order, .. } => match order {
            Order::Accept { .. } => "Accepting",
            Order::UndoAccept => "Undoing",
            Order::Reject { .. } => "Rejecting",
            Order::RollBack { dry_run: false, .. } => "Rolling back",
            Order::Archive => "Archiving",
            Order::Sync => "Syncing",
            Order::Discard { .. } => "Discarding",
            Order::Pause | Order::BeginEditing => "Pausing",
            Order::RollBack { .. } | Order::MarkSeen { .. } => return None,
            _ => "Sending",
        },
        _ => return None,
    })
}

fn makes_commit(command: &Command) -> bool {
    match command {
        Command::Steer { order: Order::Accept { destination, .. }, .. } => *destination != Destination::Checkout,
        Command::Land { commit, .. } => commit.is_some(),
        Command::Github(command) => matches!(command, GithubCommand::Publish { dry_run: false, .. }),
        _ => false,
    }
}

fn failure(problem: Problem) -> Message {
    Message::Replied(Purpose::Order, Err(problem))
}

/// Gives what to tell the user.
fn save(project: &Path, file: &Path, export: Export) -> Result<Reply> {
    let environment = Environment::current();
    let path = match (file.strip_prefix("~"), environment.get("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => project.join(file),
    };
    if path.symlink_metadata().is_ok() {
        return Err(Problem::new(format!("{} exists already", path.display()), "Give another name."));
    }
    std::fs::File::create_new(&path)
        .and_then(|mut new| new.write_all(export.document.as_bytes()))
        .at("write", &path)?;
    let masked =
        export.masked.filter(|&masked| masked > 0).map(|masked| format!("Masked {}.", count(masked, "secret")));
    let lines = std::iter::once(format!("Wrote {}", path.display())).chain(masked).chain(export.warnings);
    Ok(Reply::Text(lines.collect::<Vec<_>>().join("\n")))
}

impl Dashboard {
    pub(super) async fn handle(&mut self, message: Message) -> Result<()> {
        let mut messages = VecDeque::from([message]);
        while let Some(message) = messages.pop_front() {
            self.model.now = now();
            for effect in update(&mut self.model, message) {
                messages.extend(self.carry_out(effect).await?);
            }
        }
        self.model.errand = self.awaited.values().find_map(|(_, errand)| *errand);
        Ok(())
    }

    async fn send(&mut self, command: Command, purpose: Purpose) -> Option<Message> {
        let errand = errand(&command).map(|label| Errand { label, since: now() });
        let sent = match &mut self.client {
            Some(client) => client.send(command).await,
            None => Err(Client::disconnected()),
        };
        match sent {
            Ok(id) => self.awaited.insert(id, (purpose, errand)).and(None),
            Err(problem) => Some(Message::Replied(purpose, Err(problem))),
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut Screen) -> std::io::Result<()>) -> Result<()> {
        self.terminal.as_mut().map_or(Ok(()), |(screen, _)| write(screen).map_err(unusable))
    }

    /// Gives the terminal back for as long as the work takes.
    async fn lend_terminal<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        self.terminal = None;
        // The dashboard may never get it back.
        let _ = self.memory.save(self.model.unsent_messages(), None);
        let modes = tcgetattr(std::io::stdin());
        let outcome = work.await;
        // A program that dies leaves its own modes, which would then be taken for the user's.
        let _ = modes.and_then(|modes| tcsetattr(std::io::stdin(), OptionalActions::Now, &modes));
        self.take_terminal().map(|()| outcome)
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<Option<Message>> {
        match effect {
            Effect::Send(command, purpose) if makes_commit(&command) && self.model.survey.signs() => {
                let folders = self.folders.clone();
                let reply = self.lend_terminal(async move {
                    println!("Committing. If your signing key asks for its passphrase, type it here.");
                    protocol::connect_or_start(&folders).await?.call(command).await
                });
                return Ok(Some(Message::Replied(purpose, reply.await?)));
            }
            Effect::Send(command, purpose) => return Ok(self.send(command, purpose).await),
            Effect::LayOut(job) => self.worker.send(Work::Diff(job)).map_err(Problem::internal)?,
            Effect::HandOver { visit, then } => {
                let project = self.model.project.clone();
                let visited = self.lend_terminal(visit::hand_over(&visit, &project)).await;
                let refused = self.send(then, Purpose::Order).await;
                return Ok(refused.or(visited?.err().map(failure)));
            }
            Effect::Attach(name) => {
                let (project, folders) = (self.model.project.clone(), self.folders.clone());
                return Ok(self.lend_terminal(visit::attach(&name, &project, &folders)).await?.err().map(failure));
            }
            Effect::Compose(text) => {
                let project = self.model.project.clone();
                let composed = self.lend_terminal(visit::compose(&text, &project)).await?;
                return Ok(Some(composed.map_or_else(failure, Message::Composed)));
            }
            Effect::View(viewed) => {
                let messages = self.messages.clone();
                tokio::spawn(async move {
                    viewer::show(viewed).await.map_err(|problem| messages.send(failure(problem)).is_ok())
                });
            }
            Effect::Save(file, export) => {
                return Ok(Some(Message::Replied(Purpose::Form, save(&self.model.project, &file, export))));
            }
            // The signal stops this process before the call returns, and `fg` carries on from there.
            Effect::Suspend => drop(self.lend_terminal(async { kill_current_process_group(Signal::TSTP) }).await?),
            Effect::Redraw => self.terminal.iter_mut().for_each(|(screen, _)| screen.forget()),
            Effect::Copy(text) => {
                self.write(|screen| screen.copy(&text))?;
                tokio::spawn(clipboard::copy(text));
            }
            Effect::Notify(notification) => {
                let settings = self.model.appearance.settings.clone();
                self.write(|screen| notification.deliver(&settings, screen))?;
            }
            Effect::Remember { sent } => {
                return Ok(self.memory.save(self.model.unsent_messages(), sent.as_deref()).err().map(failure));
            }
            Effect::Reconnect => {
                let connected =
                    protocol::connect_or_start(&self.folders).await.map(|client| self.client = Some(client));
                return Ok(Some(connected.map_or_else(failure, |()| Message::Connected)));
            }
            Effect::Quit => self.is_done = true,
        }
        Ok(None)
    }
}
