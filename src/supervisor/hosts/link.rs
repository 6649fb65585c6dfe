//! Keeps a project connected to a host. A call that the connection drops is sent again, under a key
//! with which the host carries it out only once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::mirrors::Mirrors;
use super::wire::{Wire, command_of};
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::protocol::{Command, Frame, GuestCommand, Reply, VERSION, expect_reply};
use crate::run::{Mirror, ObjectId, Run, RunId};
use crate::supervisor::hub::{Hub, KeepAlive};
use crate::supervisor::registry::Registry;

const PING_INTERVAL: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(30);
/// A large file says nothing until all of it has passed.
const SILENCE_IN_TRANSFER: Duration = Duration::from_secs(900);
/// How long a call waits for a link that was up to come back.
const CALL_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// After this long without a link, its runs no longer keep the supervisor alive.
const LONGEST_VIGIL: Duration = Duration::from_secs(3600);

pub struct Link {
    pub host: String,
    pub project: PathBuf,
    /// The same for one project on one machine.
    pub key: ObjectId,
    /// Held from an update of the host's copy until it has been used.
    pub shipping: tokio::sync::Mutex<()>,
    calls: mpsc::UnboundedSender<Call>,
    environment: watch::Sender<Environment>,
    has_tried: watch::Sender<bool>,
    /// The host's copy of the project, as of the latest connection.
    guest: watch::Sender<Option<PathBuf>>,
}

struct Call {
    kind: CallKind,
    reply: oneshot::Sender<Result<Reply>>,
    was_sent: bool,
    waiting_since: Instant,
}

enum CallKind {
    Send(Box<Command>),
    /// Discards a mirror without its host.
    Forget(RunId),
}

impl Link {
    pub fn open(
        hub: Arc<Hub>,
        registry: Arc<Registry>,
        host: &str,
        project: &Path,
        environment: Environment,
    ) -> Arc<Self> {
        let (calls, inbox) = mpsc::unbounded_channel();
        let key = format!("{} {} {}", hub.identity, host, project.display());
        let link = Arc::new(Self {
            host: host.to_owned(),
            project: project.to_owned(),
            key: ObjectId(blake3::hash(key.as_bytes()).into()),
            shipping: <_>::default(),
            calls,
            environment: watch::Sender::new(environment),
            has_tried: watch::Sender::new(false),
            guest: watch::Sender::new(None),
        });
        let mirrors = Mirrors::new(Arc::clone(&hub), registry, host, project);
        let connector = Connector {
            hub,
            link: Arc::clone(&link),
            inbox,
            waiting: Vec::new(),
            sent: HashMap::new(),
            mirrors,
            last_up: None,
            keep_alive: None,
        };
        tokio::spawn(connector.keep_connected());
        link
    }

    pub fn use_environment(&self, environment: &Environment) {
        self.environment.send_replace(environment.clone());
    }

    pub async fn first_attempt(&self) {
        let _ = self.has_tried.subscribe().wait_for(|&has_tried| has_tried).await;
    }

    pub(super) fn opening(&self) -> Command {
        let name = self.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Command::Guest(GuestCommand::Open { key: self.key, name })
    }

    async fn call(&self, kind: CallKind) -> Result<Reply> {
        let (reply, result) = oneshot::channel();
        self.calls
            .send(Call { kind, reply, was_sent: false, waiting_since: Instant::now() })
            .map_err(Problem::internal)?;
        result.await.map_err(Problem::internal)?
    }

    /// For what can be done twice. Whatever a call did is in the mirrors when it returns.
    pub async fn ask(&self, command: Command) -> Result<Reply> {
        self.call(CallKind::Send(Box::new(command))).await
    }

    pub async fn order(&self, command: Command) -> Result<Reply> {
        self.ask(Command::Once { key: crate::process::random_id()?, command: Box::new(command) }).await
    }

    /// Where the run is on the host. One that has lost its state may have given the same id to another.
    pub async fn locate(&self, run: &Run) -> Result<Mirror> {
        self.ask(Command::Ping).await?;
        let lost =
            || Problem::new(format!("{} no longer has {}", self.host, run.name()), "Use `foredeck discard --force`.");
        run.mirror.clone().filter(|mirror| Some(&mirror.guest) == self.guest.borrow().as_ref()).ok_or_else(lost)
    }

    pub async fn forget(&self, run: RunId) -> Result<Reply> {
        self.call(CallKind::Forget(run)).await
    }
}

struct Connector {
    hub: Arc<Hub>,
    link: Arc<Link>,
    inbox: mpsc::UnboundedReceiver<Call>,
    waiting: Vec<Call>,
    sent: HashMap<u64, Call>,
    mirrors: Mirrors,
    last_up: Option<Instant>,
    keep_alive: Option<KeepAlive>,
}

impl Connector {
    async fn keep_connected(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let was_up = self.last_up;
            let Err(problem) = self.connect().await;
            let problem = problem
                .during(&format!("the link to {} is down", self.link.host))
                .of_kind(ProblemKind::HostUnreachable);
            tracing::debug!("{}", problem.cause);
            self.waiting.extend(self.sent.drain().map(|(_, call)| Call { waiting_since: Instant::now(), ..call }));
            if let Err(problem) = self.mirrors.note_outage(Some(crate::text::capitalized(&problem.cause))).await {
                tracing::warn!("noting an outage: {problem}");
            }
            self.link.has_tried.send_replace(true);
            self.keep_alive.take_if(|_| self.last_up.is_none_or(|up| up.elapsed() > LONGEST_VIGIL));
            self.give_up_on_calls(&problem).await;
            let is_urgent = self.last_up != was_up || !self.waiting.is_empty();
            retry = if is_urgent {
                FIRST_RETRY.max(retry / 2).min(FIRST_RETRY * 4)
            } else {
                (retry * 2).min(LONGEST_RETRY)
            };
            let is_wanted = !self.waiting.is_empty() || self.mirrors.has_unfinished();
            tokio::select! {
                Some(call) = self.inbox.recv() => self.waiting.push(call),
                () = sleep(retry), if is_wanted => {}
            }
        }
    }

    async fn give_up_on_calls(&mut self, problem: &Problem) {
        while let Ok(call) = self.inbox.try_recv() {
            self.waiting.push(call);
        }
        let was_just_up = self.last_up.is_some_and(|up| up.elapsed() < CALL_PATIENCE * 4);
        for call in std::mem::take(&mut self.waiting) {
            let advice = if call.was_sent {
                "Once it is back, `foredeck log` shows whether this took effect."
            } else {
                "Nothing was sent."
            };
            let result = match call.kind {
                CallKind::Forget(run) => self.mirrors.forget(run).await,
                _ if was_just_up && call.waiting_since.elapsed() < CALL_PATIENCE => {
                    self.waiting.push(call);
                    continue;
                }
                _ => Err(Problem { remedy: format!("{advice} {}", problem.remedy), ..problem.clone() }),
            };
            let _ = call.reply.send(result);
        }
    }

    /// Returns when the connection is lost.
    async fn connect(&mut self) -> Result<std::convert::Infallible> {
        self.mirrors.load().await?;
        self.mirrors.environment = self.link.environment.borrow().clone();
        let mut wire = Wire::open(&command_of(&self.hub, &self.link.host)?, &self.mirrors.environment)?;
        // The relay puts in the host's own environment; ours stays here.
        self.exchange(&mut wire, Command::Hello { version: VERSION, environment: Environment::default() }).await?;
        let guest =
            expect_reply!(self.exchange(&mut wire, self.link.opening()).await?, Reply::Guest { guest, .. } => guest)?;
        self.link.guest.send_replace(Some(guest.clone()));
        let after = Some(self.mirrors.adopt(guest.clone()).await?);
        self.exchange(&mut wire, Command::Watch { project: Some(guest), after }).await?;
        self.exchange(&mut wire, Command::Ping).await?;
        self.mirrors.note_outage(None).await?;
        self.mirrors.recover_accepts();
        self.link.has_tried.send_replace(true);
        let (mut heard, mut pinged) = (Instant::now(), Instant::now());
        loop {
            self.last_up = Some(Instant::now());
            if self.mirrors.has_work_under_way() != self.keep_alive.is_some() {
                self.keep_alive = self.keep_alive.is_none().then(|| self.hub.keep_alive());
            }
            for call in std::mem::take(&mut self.waiting) {
                match &call.kind {
                    CallKind::Send(command) => {
                        drop(self.sent.insert(wire.send((**command).clone()), Call { was_sent: true, ..call }))
                    }
                    CallKind::Forget(run) => drop(call.reply.send(self.mirrors.forget(*run).await)),
                }
            }
            let is_transfer = |call: &Call| matches!(&call.kind, CallKind::Send(command) if matches!(**command, Command::Guest(GuestCommand::Put { .. } | GuestCommand::Get { .. })));
            let silence = if self.sent.values().any(is_transfer) { SILENCE_IN_TRANSFER } else { SILENCE };
            tokio::select! {
                biased;
                frame = wire.receive() => {
                    heard = Instant::now();
                    if let Some((id, result)) = self.take(&mut wire, frame).await? {
                        self.sent.remove(&id).map(|call| call.reply.send(result));
                    }
                }
                Some(call) = self.inbox.recv() => self.waiting.push(call),
                () = sleep_until(pinged.max(heard) + PING_INTERVAL) => {
                    wire.send(Command::Ping);
                    pinged = Instant::now();
                }
                () = sleep_until(heard + silence) => return Err(silent()),
            }
        }
    }

    /// Mirrors records, and gives a reply back.
    async fn take(&mut self, wire: &mut Wire, frame: Option<Result<Frame>>) -> Result<Option<(u64, Result<Reply>)>> {
        match frame {
            None => Err(wire.ending().await),
            Some(frame) => match frame? {
                Frame::Records(records) => self.mirrors.copy(records).await.map(|()| None),
                Frame::Reply { id, result } => Ok(Some((id, result))),
                Frame::Terminal(_) => Ok(None),
            },
        }
    }

    async fn exchange(&mut self, wire: &mut Wire, command: Command) -> Result<Reply> {
        wire.send(command);
        loop {
            let frame = timeout(SILENCE, wire.receive()).await.map_err(|_| silent())?;
            if let Some((_, result)) = self.take(wire, frame).await? {
                return result;
            }
        }
    }
}

fn silent() -> Problem {
    Problem::new(
        format!("no answer for {} seconds", SILENCE.as_secs()),
        "Check the network, and that the command asks for no password.",
    )
}
