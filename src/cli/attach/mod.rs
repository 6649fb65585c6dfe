//! `foredeck attach`: passes bytes between this terminal and the agent's own interface, which the supervisor runs.

mod card;
mod screen;

use std::io::IsTerminal;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::output;
use super::session::Session;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::TerminalSize;
use crate::protocol::{Command, Frame, Reply, TerminalInput, TerminalOutput};
use crate::run::{Bytes, Run, State};
use card::{Card, Outcome};
use screen::Screen;

/// A pause in the interface's output, in which a line can be drawn over it without cutting an escape sequence.
const LULL: Duration = Duration::from_millis(40);
/// A program that sees the same size twice in a row does not draw again.
const TIME_TO_NOTICE_SIZE: Duration = Duration::from_millis(150);

pub fn terminal_size() -> Result<TerminalSize> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Problem::new(
            "an agent's own interface needs a terminal",
            "In a script, use `foredeck say` and `foredeck wait`.",
        ));
    }
    Ok(screen::size())
}

pub async fn attach(session: &mut Session, name: &str) -> Result<()> {
    let run = session.find(name).await?.id;
    hand_over(session, Command::Attach { run, size: terminal_size()? }).await
}

/// Returns when the user has left the interface that `command` asks for.
pub async fn hand_over(session: &mut Session, command: Command) -> Result<()> {
    let id = session.client.send(command).await?;
    let mut relay = Relay { session, id, run: None, screen: None, card: None, draw_due: None };
    let outcome = relay.run().await;
    let Relay { run, screen, .. } = relay;
    drop(screen);
    let Some(run) = run else { return outcome };
    let name = run.name();
    if outcome.as_ref().is_err_and(|problem| problem.is(ProblemKind::Disconnected)) {
        let remedy = format!("The agent was ended with it. `foredeck attach {name}` goes on with the conversation.");
        return Err(Problem::new("the supervisor has stopped", remedy));
    }
    outcome?;
    let find = Command::Find { project: run.assignment.project.clone(), name: name.to_owned() };
    if let Reply::Run(run) = session.client.call(find).await? {
        session.print(&super::json::run(&run), &farewell(&run));
    }
    Ok(())
}

fn farewell(run: &Run) -> String {
    let name = run.name();
    let standing = match run.state() {
        state if state.is_active() => format!("goes on without you. `foredeck {name}` shows it"),
        State::Waiting => "waits for you. `foredeck inbox` says why".to_owned(),
        state if run.has_work() && !run.is_goal_met() => {
            format!("is {state}, but its present files are not verified. `foredeck resume {name}` sees to that")
        }
        state if run.has_work() => format!("is {state}. `foredeck accept {name}` brings its changes to your checkout"),
        state => format!("is {state}"),
    };
    format!("{name} {standing}. To come back, run `foredeck attach {name}`.")
}

struct Relay<'a> {
    session: &'a mut Session,
    /// Of the command that attaches.
    id: u64,
    run: Option<Box<Run>>,
    /// Absent until the interface has started. Till then, Ctrl-C gives up waiting.
    screen: Option<Screen>,
    card: Option<Card>,
    draw_due: Option<Instant>,
}

impl Relay<'_> {
    async fn run(&mut self) -> Result<()> {
        let listen = |kind| signal(kind).map_err(Problem::internal);
        let (mut resized, mut terminated) = (listen(SignalKind::window_change())?, listen(SignalKind::terminate())?);
        let (mut input, mut keys) = (tokio::io::stdin(), [0; 4096]);
        loop {
            tokio::select! {
                frame = self.session.client.receive() => if self.hear(frame?).await? {
                    return Ok(());
                },
                length = input.read(&mut keys), if self.screen.is_some() => match length {
                    Ok(length @ 1..) => self.press(&keys[..length]).await?,
                    _ => return Err(Problem::new("the terminal has closed", "The run goes on without it.")),
                },
                _ = resized.recv() => {
                    self.send(TerminalInput::Resize(screen::size())).await?;
                    self.draw_due = Some(Instant::now() + LULL);
                }
                _ = terminated.recv() => self.send(TerminalInput::Leave).await?,
                () = sleep_until(self.draw_due.unwrap_or_else(Instant::now)), if self.draw_due.is_some() => self.draw(),
            }
        }
    }

    async fn send(&mut self, input: TerminalInput) -> Result<()> {
        self.session.client.send(Command::Terminal(input)).await.map(drop)
    }

    /// Says whether that was the end.
    async fn hear(&mut self, frame: Frame) -> Result<bool> {
        match frame {
            Frame::Reply { id, result } if id == self.id => {
                if let Reply::Run(run) = result? {
                    self.run = Some(run);
                }
            }
            Frame::Reply { result: Err(problem), .. } => self.card.iter_mut().for_each(|card| card.refuse(&problem)),
            Frame::Reply { .. } | Frame::Records(_) | Frame::Elsewhere(_) => {}
            Frame::Terminal(TerminalOutput::Waiting(words)) if self.screen.is_none() => {
                output::line(&format!("Waiting: {words}"))
            }
            Frame::Terminal(TerminalOutput::Waiting(_)) => {}
            Frame::Terminal(TerminalOutput::Started) => match &mut self.screen {
                Some(screen) => screen.restore_modes(),
                None => self.screen = Some(Screen::take()?),
            },
            Frame::Terminal(TerminalOutput::Screen(bytes)) => {
                self.screen.iter_mut().for_each(|screen| screen.pass(&bytes.0));
                // An interface that animates never pauses, and may draw over the line with every frame.
                self.draw_due = screen::ends_frame(&bytes.0).then(Instant::now);
            }
            Frame::Terminal(TerminalOutput::Request(request)) => {
                let had_card = std::mem::replace(&mut self.card, request.map(Card::new)).is_some();
                if had_card {
                    self.have_interface_draw().await?;
                }
                self.screen.iter().filter(|_| self.card.is_some()).for_each(Screen::ring);
            }
            Frame::Terminal(TerminalOutput::Ended(reason)) => return reason.map_or(Ok(true), Err),
        }
        self.draw_due = self.card.as_ref().map(|_| self.draw_due.unwrap_or(Instant::now() + LULL));
        Ok(false)
    }

    async fn press(&mut self, keys: &[u8]) -> Result<()> {
        match &mut self.card {
            Some(card) if card.is_open() => match card.press(keys, screen::size()) {
                Outcome::Stays => {}
                Outcome::Closed => self.have_interface_draw().await?,
                Outcome::Decided(request, decision) => {
                    _ = self.session.client.send(Command::Decide { request, decision }).await?
                }
            },
            Some(card) if screen::is_control(keys, b']') => {
                card.open();
                self.screen.iter_mut().for_each(Screen::hold);
            }
            _ if screen::is_control(keys, b'z') => return self.send(TerminalInput::Leave).await,
            _ => return self.send(TerminalInput::Keys(Bytes(keys.to_vec()))).await,
        }
        self.draw();
        Ok(())
    }

    fn draw(&mut self) {
        self.draw_due = None;
        if let Some((screen, card)) = self.screen.as_ref().zip(self.card.as_ref()) {
            screen.cover(&card.rows(screen::size()));
        }
    }

    /// Nothing here knows what a card has covered, so the interface is made to draw it again.
    async fn have_interface_draw(&mut self) -> Result<()> {
        self.screen.iter_mut().for_each(Screen::release);
        let size = screen::size();
        self.send(TerminalInput::Resize(TerminalSize { columns: size.columns.saturating_sub(1), ..size })).await?;
        tokio::time::sleep(TIME_TO_NOTICE_SIZE).await;
        self.send(TerminalInput::Resize(size)).await
    }
}
