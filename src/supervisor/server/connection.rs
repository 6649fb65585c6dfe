//! One client: its commands, and the records that it watches.
//!
//! A watcher is fed from the journal at its own pace, so a slow one holds up nobody.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Notify, mpsc};

use super::once::{Claim, Replies};
use crate::limits::describe_json_error;
use crate::problem::{Problem, Result};
use crate::process::table::descends_from;
use crate::process::{Environment, TerminalSize, blocking};
use crate::protocol::{
    Command, Envelope, Frame, FrameReader, Reply, TerminalInput, TerminalOutput, VERSION, write_frame,
};
use crate::run::{Assignment, RunId, Sequence};
use crate::supervisor::board::Needs;
use crate::supervisor::hub::{Hub, KeepAlive};
use crate::supervisor::job::{Job, Opening, Terminal};
use crate::supervisor::services::{self, Caller, Services};
use crate::supervisor::{github, hosts};

const RECORDS_PER_FRAME: usize = 512;
/// How many pieces of its screen may wait for a slow terminal before the interface is made to wait.
const SCREEN_BACKLOG: usize = 16;

/// What all connections share.
pub struct Shared {
    services: Services,
    replies: Replies,
    exit: Notify,
}

impl Shared {
    pub fn new(services: Services) -> Self {
        Self { replies: Replies::open(services.hub.folders.replies()), services, exit: Notify::new() }
    }

    pub async fn told_to_exit(&self) {
        self.exit.notified().await;
    }
}

struct Connection {
    shared: Arc<Shared>,
    hub: Arc<Hub>,
    writer: OwnedWriteHalf,
    replies: mpsc::UnboundedSender<Frame>,
    caller: Caller,
    scope: Scope,
    environment: Option<Environment>,
    watch: Option<Watch>,
    /// Set for a dashboard of this one project.
    elsewhere: Option<(Needs, PathBuf)>,
    /// This end of the channels to the run that it is attached to.
    terminal: Option<(mpsc::UnboundedSender<TerminalInput>, mpsc::Receiver<TerminalOutput>)>,
}

struct Watch {
    project: Option<PathBuf>,
    runs: HashSet<RunId>,
    sent: Sequence,
}

/// What a socket serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Everything,
    /// An agent's tool calls, each for the run whose token it has. Other runs cannot even be listed.
    Tools,
}

pub async fn serve(shared: Arc<Shared>, stream: UnixStream, scope: Scope, _keep_alive: KeepAlive) {
    let hub = Arc::clone(&shared.services.hub);
    let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw()) else {
        return;
    };
    let (reader, writer) = stream.into_split();
    let mut reader = FrameReader::new(reader);
    let (replies, mut finished) = mpsc::unbounded_channel();
    let (mut newest, mut farewell) = (hub.journal.newest(), Some(hub.farewell.subscribe()));
    let peer = peer.pid().and_then(|pid| u32::try_from(pid).ok());
    let Ok(is_agent) = blocking(move || Ok(peer.is_some_and(|peer| descends_from(peer, std::process::id())))).await
    else {
        return;
    };
    let caller = if is_agent || scope == Scope::Tools { Caller::Agent } else { Caller::User };
    let mut connection = Connection {
        shared,
        hub,
        writer,
        replies,
        caller,
        scope,
        environment: None,
        watch: None,
        elsewhere: None,
        terminal: None,
    };
    loop {
        let sent = connection.watch.as_ref().map(|watch| watch.sent);
        let behind = async { newest.wait_for(|&newest| Some(newest) > sent).await.is_ok() };
        let outcome = tokio::select! {
            line = reader.next() => match line {
                Some(line) => connection.receive(&line).await,
                None => break,
            },
            Some(frame) = finished.recv() => connection.reply_after_records(&frame).await,
            Some(Some(output)) = OptionFuture::from(connection.terminal.as_mut().map(|(_, output)| output.recv())) => {
                connection.write(&Frame::Terminal(output)).await
            }
            Some(Some(runs)) = OptionFuture::from(connection.elsewhere.as_mut().map(|(needs, own)| needs.next_beside(own))) => {
                connection.write(&Frame::Elsewhere(runs)).await
            }
            true = behind, if sent.is_some() => connection.send_records().await,
            Some(_) = OptionFuture::from(farewell.as_mut().map(|farewell| farewell.changed())) => {
                connection.catch_up().await.inspect(|()| farewell = None)
            }
        };
        if outcome.is_err() {
            return;
        }
    }
    drop((farewell, connection.terminal.take()));
    if let Some(problem) = reader.refusal() {
        let _ = connection.write(&Frame::Reply { id: 0, result: Err(problem) }).await;
    }
    // A script may close its end as soon as it has asked.
    connection.replies = mpsc::unbounded_channel().0;
    while let Some(frame) = finished.recv().await
        && connection.write(&frame).await.is_ok()
    {}
}

impl Connection {
    async fn write(&mut self, frame: &Frame) -> Result<()> {
        write_frame(&mut self.writer, frame).await.map_err(Problem::internal)
    }

    /// A watcher sees what a command did before it sees the command's reply.
    async fn reply_after_records(&mut self, frame: &Frame) -> Result<()> {
        self.catch_up().await?;
        self.write(frame).await
    }

    async fn catch_up(&mut self) -> Result<()> {
        let newest = *self.hub.journal.newest().borrow();
        while self.watch.as_ref().is_some_and(|watch| watch.sent < newest) {
            self.send_records().await?;
        }
        Ok(())
    }

    async fn send_records(&mut self) -> Result<()> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        let mut records = self.hub.journal.after(watch.sent, RECORDS_PER_FRAME).await?;
        watch.sent = records.last().map_or(watch.sent, |record| record.sequence);
        records.retain(|record| {
            if let Some(own) = record.new_runs_project()
                && watch.project.as_ref().is_none_or(|project| *project == own)
            {
                watch.runs.insert(record.run);
            }
            watch.runs.contains(&record.run)
        });
        if records.is_empty() {
            return Ok(());
        }
        // A `Frame::Records`, put together as text.
        let records: Vec<_> = records.iter().map(ToString::to_string).collect();
        self.writer
            .write_all(format!("{{\"records\":[{}]}}\n", records.join(",")).as_bytes())
            .await
            .map_err(Problem::internal)
    }

    async fn receive(&mut self, line: &[u8]) -> Result<()> {
        let (id, result) = match serde_json::from_slice(line) {
            Ok(Envelope { id, command: Command::Shutdown }) => return self.shut_down(id).await,
            Ok(Envelope { id, command }) => (id, self.dispatch(id, command).await.transpose()),
            Err(error) => {
                let cause = format!("the supervisor cannot read that command ({})", describe_json_error(&error));
                (id_in(line), Some(Err(mismatch(&cause))))
            }
        };
        match result {
            Some(result) => self.write(&Frame::Reply { id, result }).await,
            None => Ok(()),
        }
    }

    async fn shut_down(&mut self, id: u64) -> Result<()> {
        if let Err(problem) = self.refuse_agents() {
            return self.write(&Frame::Reply { id, result: Err(problem) }).await;
        }
        self.shared.services.registry.stop_runs().await;
        let written = self.write(&Frame::Reply { id, result: Ok(Reply::Done) }).await;
        self.shared.exit.notify_one();
        written
    }

    fn refuse_agents(&self) -> Result<()> {
        if self.caller == Caller::Agent {
            tracing::warn!("refused a command that decides or steers, because an agent sent it");
            return Err(Problem::new("an agent cannot decide or steer runs", "Ask the user, with the ask_user tool."));
        }
        Ok(())
    }

    /// Gives nothing when the reply will follow from a task.
    async fn dispatch(&mut self, id: u64, command: Command) -> Result<Option<Reply>> {
        if let Command::Hello { version, environment } = command {
            if version != VERSION {
                return Err(mismatch(&format!(
                    "the running supervisor speaks protocol {VERSION}, and this client {version}"
                )));
            }
            // Git runs outside the sandbox, so an agent must not choose the PATH that it is found on.
            self.environment = Some(if self.caller == Caller::User { environment } else { Environment::current() });
            return Ok(Some(Reply::Done));
        }
        if self.scope == Scope::Tools && !matches!(command, Command::Tool { .. }) {
            return Err(Problem::usage(
                "this socket serves only an agent's tools",
                "Ask the user, with the ask_user tool.",
            ));
        }
        let environment = self
            .environment
            .clone()
            .ok_or_else(|| Problem::usage("the first command must be hello", "Send it first."))?;
        let (claim, command) = match command {
            Command::Once { key, command } => match self.shared.replies.claim(key) {
                Ok(claim) => (Some(claim), *command),
                Err(repeat) => {
                    self.reply_later(id, None, repeat.reply());
                    return Ok(None);
                }
            },
            command => (None, command),
        };
        command.check_length()?;
        if command.decides_or_steers() {
            self.refuse_agents()?;
        }
        let services = self.shared.services.clone();
        let (hub, registry) = (&services.hub, &services.registry);
        if self.caller == Caller::User
            && matches!(command, Command::Locate { .. } | Command::List { .. } | Command::Decide { .. })
        {
            services.hosts.resume(&environment).await;
        }
        match command {
            Command::Ping => return Ok(Some(Reply::Done)),
            Command::Guest(command) => {
                self.reply_later(id, claim, hosts::answer(Arc::clone(hub), Arc::clone(registry), command, environment))
            }
            Command::Watch { project, after } => {
                let (runs, newest) = hub.journal.runs(project.as_deref()).await?;
                let sequence = after.unwrap_or(newest).min(newest);
                self.watch = Some(Watch { project, runs: runs.iter().map(|run| run.id).collect(), sent: sequence });
                return Ok(Some(if after.is_some() { Reply::Done } else { Reply::Runs { runs, sequence } }));
            }
            Command::WatchElsewhere { project } => {
                self.elsewhere = Some((hub.board.watch_needs(), project));
                return Ok(Some(Reply::Done));
            }
            Command::Locate { folder } => {
                let git = crate::workspace::Git::new(&environment);
                let project = hub.project_behind(blocking(move || git.find_project(&folder)).await?).await;
                // Every client begins with this, so it is where a project's polling gets a token again.
                if services.github.awaits_token(&project) && self.caller == Caller::User {
                    tokio::spawn(github::resume(services.github, project.clone(), environment));
                }
                return Ok(Some(Reply::Project(project)));
            }
            Command::Steps { run, first, last } => {
                let until = self.watch.as_ref().map(|watch| watch.sent);
                return Ok(Some(Reply::Records(hub.journal.steps(run, first..=last, until).await?)));
            }
            Command::Decide { request, decision } => {
                let run = hub
                    .journal
                    .run_of_request(request)
                    .await?
                    .ok_or_else(|| crate::run::RequestId::unknown(request))?;
                self.reply_later(id, claim, registry.submit(run, Job::Decide(request, decision), Some(environment)));
            }
            Command::Attach { run, size } => {
                let job = Job::Attach(self.open_terminal(size));
                self.reply_later(id, claim, registry.submit(run, job, Some(environment)))
            }
            Command::StartAttached { assignment, size } => {
                let assignment = Assignment { native: true, ..assignment.as_new() };
                let (opening, starter) =
                    (Opening { terminal: Some(self.open_terminal(size)), ..Opening::default() }, services.starter);
                self.reply_later(id, claim, async move { starter.start(assignment, opening, environment).await })
            }
            Command::Terminal(input) => drop(self.terminal.as_ref().map(|(sender, _)| sender.send(input))),
            Command::Steer { run, order }
                if services::covers_group(&order)
                    && let Some(group) = hub.journal.run(run).await?.filter(|run| run.assignment.is_group) =>
            {
                self.reply_later(id, claim, services::steer_group(services, group, order, environment))
            }
            Command::Steer { run, order } => {
                self.reply_later(id, claim, registry.submit(run, Job::Order(order), Some(environment)))
            }
            command => self.reply_later(id, claim, services::answer(services, command, environment, self.caller)),
        }
        Ok(None)
    }

    fn open_terminal(&mut self, size: TerminalSize) -> Terminal {
        let ((keys, input), (output, screen)) = (mpsc::unbounded_channel(), mpsc::channel(SCREEN_BACKLOG));
        self.terminal = Some((keys, screen));
        Terminal { size, input, output }
    }

    /// The work goes on even if the client leaves.
    fn reply_later(&self, id: u64, claim: Option<Claim>, work: impl Future<Output = Result<Reply>> + Send + 'static) {
        let (replies, keep_alive) = (self.replies.clone(), self.hub.keep_alive());
        tokio::spawn(async move {
            let result = work.await;
            claim.into_iter().for_each(|claim| claim.keep(&result));
            let _ = replies.send(Frame::Reply { id, result });
            drop(keep_alive);
        });
    }
}

/// Of a command that cannot be read, or else 0. Nothing else of it is kept, since it may be huge.
fn id_in(line: &[u8]) -> u64 {
    #[derive(serde::Deserialize)]
    struct Numbered {
        id: u64,
    }
    serde_json::from_slice(line).map_or(0, |Numbered { id }| id)
}

fn mismatch(cause: &str) -> Problem {
    Problem::new(cause, "Run `foredeck shutdown`, which pauses its runs; then `foredeck resume --all`.")
}
