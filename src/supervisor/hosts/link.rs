//! Keeps a project connected to a host. A call that the connection drops is sent again, under a key
//! with which the host carries it out only once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::mirrors::Mirrors;
use super::receiving::receive;
use super::wire::{SILENCE, SILENCE_IN_TRANSFER, Wire, silent};
use crate::config::{HostSettings, Settings};
use crate::kubernetes::Cluster;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::Environment;
use crate::protocol::{Command, Frame, GuestCommand, Order, Reply, VERSION, expect_reply};
use crate::run::{Mirror, ObjectId, Record, Run};
use crate::supervisor::hub::{Hub, KeepAlive};
use crate::supervisor::registry::Registry;

const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How long a call waits for a link that was up to come back.
const CALL_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// After this long without a link, its runs no longer keep the supervisor alive.
const LONGEST_VIGIL: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Untried,
    Up,
    Down(Problem),
    Closed,
}

pub struct Link {
    pub host: String,
    pub project: PathBuf,
    /// A pod has a link of its own.
    pub pod: Option<String>,
    /// The same for one project on one machine.
    pub key: ObjectId,
    /// Held from an update of the host's copy until it has been used.
    pub shipping: Mutex<()>,
    pub mirrors: Mutex<Mirrors>,
    calls: mpsc::UnboundedSender<Call>,
    environment: watch::Sender<Environment>,
    /// Also sent again after each failure, and each time that records have been copied.
    state: watch::Sender<LinkState>,
    /// The host's copy of the project, as of the latest connection.
    guest: watch::Sender<Option<PathBuf>>,
}

struct Call {
    command: Command,
    reply: oneshot::Sender<Result<Reply>>,
    was_sent: bool,
    waiting_since: Instant,
}

impl Link {
    pub fn open(
        hub: Arc<Hub>,
        registry: Arc<Registry>,
        (host, project, pod): (&str, &Path, Option<&str>),
        environment: Environment,
    ) -> Arc<Self> {
        let (calls, inbox) = mpsc::unbounded_channel();
        let key = format!("{} {} {}", hub.identity, host, project.display());
        let link = Arc::new(Self {
            host: host.to_owned(),
            project: project.to_owned(),
            pod: pod.map(str::to_owned),
            key: ObjectId(blake3::hash(key.as_bytes()).into()),
            shipping: <_>::default(),
            mirrors: Mutex::new(Mirrors::new(Arc::clone(&hub), registry, host, project, pod)),
            calls,
            environment: watch::Sender::new(environment),
            state: watch::Sender::new(LinkState::Untried),
            guest: watch::Sender::new(None),
        });
        let (waiting, sent, last_up, keep_alive) = Default::default();
        let connector = Connector { hub, link: Arc::clone(&link), inbox, waiting, sent, last_up, keep_alive };
        let mut state = link.watch();
        tokio::spawn(async move {
            let closed = async { drop(state.wait_for(|state| *state == LinkState::Closed).await) };
            tokio::select! {
                () = closed => {}
                () = connector.keep_connected() => {}
            }
        });
        link
    }

    pub fn use_environment(&self, environment: &Environment) {
        self.environment.send_replace(environment.clone());
    }

    pub fn watch(&self) -> watch::Receiver<LinkState> {
        self.state.subscribe()
    }

    /// A link that is closed stays so.
    pub fn enter(&self, new: LinkState) {
        self.state.send_modify(|state| *state = if *state == LinkState::Closed { LinkState::Closed } else { new });
    }

    pub async fn first_attempt(&self) {
        let _ = self.watch().wait_for(|state| *state != LinkState::Untried).await;
    }

    pub(super) fn opening(&self) -> Command {
        let name = self.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Command::Guest(GuestCommand::Open { key: self.key, name })
    }

    /// For what can be done twice. Whatever a call did is in the mirrors when it returns.
    pub async fn ask(&self, command: Command) -> Result<Reply> {
        let (reply, result) = oneshot::channel();
        let _ = self.calls.send(Call { command, reply, was_sent: false, waiting_since: Instant::now() });
        result.await.map_err(|_| Problem::new("the run's pod has just been deleted", "Try again."))?
    }

    pub async fn order(&self, command: Command) -> Result<Reply> {
        self.ask(Command::Once { key: crate::process::random_id()?, command: Box::new(command) }).await
    }

    /// Where the run is on the host. One that has lost its state may have given the same id to another.
    pub async fn locate(&self, run: &Run) -> Result<Mirror> {
        self.ask(Command::Ping).await?;
        let lost =
            || Problem::new(format!("{} no longer has {}", self.host, run.name()), "Use `foredeck discard --force`.");
        let is_there = |mirror: &Mirror| !mirror.is_on_its_way() && Some(&mirror.guest) == self.guest.borrow().as_ref();
        run.mirror.clone().filter(is_there).ok_or_else(lost)
    }
}

struct Connector {
    hub: Arc<Hub>,
    link: Arc<Link>,
    inbox: mpsc::UnboundedReceiver<Call>,
    waiting: Vec<Call>,
    sent: HashMap<u64, Call>,
    last_up: Option<Instant>,
    keep_alive: Option<KeepAlive>,
}

impl Connector {
    async fn keep_connected(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let was_up = self.last_up;
            let Err(problem) = self.connect().await;
            let failure = LinkState::Down(problem.clone());
            let problem = problem
                .during(&format!("the link to {} is down", self.link.host))
                .of_kind(ProblemKind::HostUnreachable);
            tracing::debug!("{}", problem.cause);
            self.waiting.extend(self.sent.drain().map(|(_, call)| Call { waiting_since: Instant::now(), ..call }));
            let outage =
                crate::text::capitalized(&format!("{}. {}", problem.cause.trim_end_matches('.'), problem.remedy));
            if let Err(problem) = self.link.mirrors.lock().await.note_outage(Some(outage)).await {
                tracing::warn!("noting an outage: {problem}");
            }
            self.link.enter(failure);
            self.keep_alive.take_if(|_| self.last_up.is_none_or(|up| up.elapsed() > LONGEST_VIGIL));
            self.give_up_on_calls(&problem);
            let is_urgent = self.last_up != was_up || !self.waiting.is_empty();
            retry = if is_urgent {
                FIRST_RETRY.max(retry / 2).min(FIRST_RETRY * 4)
            } else {
                (retry * 2).min(LONGEST_RETRY)
            };
            let is_wanted = !self.waiting.is_empty() || self.link.mirrors.lock().await.has_unfinished();
            tokio::select! {
                Some(call) = self.inbox.recv() => self.waiting.push(call),
                () = sleep(retry), if is_wanted => {}
            }
        }
    }

    fn give_up_on_calls(&mut self, problem: &Problem) {
        while let Ok(call) = self.inbox.try_recv() {
            self.waiting.push(call);
        }
        // A pod that has gone does not come back, and its run's task must be free to find that out.
        let patience = if self.link.pod.is_some() { CALL_PATIENCE / 5 } else { CALL_PATIENCE };
        let was_just_up = self.last_up.is_some_and(|up| up.elapsed() < patience * 4);
        for call in std::mem::take(&mut self.waiting) {
            let advice = if call.was_sent {
                "Once it is back, `foredeck log` shows whether this took effect."
            } else {
                "Nothing was sent."
            };
            if was_just_up && call.waiting_since.elapsed() < patience {
                self.waiting.push(call);
            } else {
                let _ =
                    call.reply.send(Err(Problem { remedy: format!("{advice} {}", problem.remedy), ..problem.clone() }));
            }
        }
    }

    fn command(&self, environment: &Environment) -> Result<Vec<String>> {
        match (Settings::load(&self.hub.folders)?.host(&self.link.host)?, &self.link.pod) {
            (HostSettings::Command(command), None) => Ok(command.clone()),
            (HostSettings::Kubernetes(cluster), Some(pod)) => Ok(Cluster::new(cluster, environment).relay(pod)),
            _ => Err(Problem::new("the host has become another kind of host", "Restore its settings in config.toml.")),
        }
    }

    /// Returns when the connection is lost.
    async fn connect(&mut self) -> Result<std::convert::Infallible> {
        let (link, environment) = (Arc::clone(&self.link), self.link.environment.borrow().clone());
        link.mirrors.lock().await.load(environment.clone()).await?;
        let mut wire = Wire::open(&self.command(&environment)?, &environment)?;
        // The relay puts in the host's own environment; ours stays here.
        self.exchange(&mut wire, Command::Hello { version: VERSION, environment: Environment::default() }).await?;
        let opened = self.exchange(&mut wire, link.opening()).await?;
        let (guest, version) = expect_reply!(opened, Reply::Guest { guest, version, .. } => (guest, version))?;
        link.guest.send_replace(Some(guest.clone()));
        let after = Some(link.mirrors.lock().await.adopt(guest.clone(), version.is_some()).await?);
        self.exchange(&mut wire, Command::Watch { project: Some(guest), after }).await?;
        self.exchange(&mut wire, Command::Ping).await?;
        link.mirrors.lock().await.note_outage(None).await?;
        link.mirrors.lock().await.recover_accepts();
        link.enter(LinkState::Up);
        let (mut heard, mut pinged) = (Instant::now(), Instant::now());
        loop {
            self.last_up = Some(Instant::now());
            let mut mirrors = link.mirrors.lock().await;
            if mirrors.has_work_under_way() != self.keep_alive.is_some() {
                self.keep_alive = self.keep_alive.is_none().then(|| self.hub.keep_alive());
            }
            for run in mirrors.take_abandoned() {
                wire.send(Command::Steer { run, order: Order::Pause });
            }
            drop(mirrors);
            for call in std::mem::take(&mut self.waiting) {
                self.sent.insert(wire.send(call.command.clone()), Call { was_sent: true, ..call });
            }
            let is_transfer = |call: &Call| {
                matches!(call.command, Command::Guest(GuestCommand::Put { .. } | GuestCommand::Get { .. }))
            };
            let silence = if self.sent.values().any(is_transfer) { SILENCE_IN_TRANSFER } else { SILENCE };
            tokio::select! {
                biased;
                frame = wire.receive() => {
                    if let Some((id, result)) = self.take(&mut wire, frame).await?
                        && let Some(call) = self.sent.remove(&id)
                    {
                        let _ = call.reply.send(result);
                    }
                    heard = Instant::now();
                }
                Some(call) = self.inbox.recv() => self.waiting.push(call),
                () = sleep_until(pinged.max(heard) + PING_INTERVAL) => {
                    wire.send(Command::Ping);
                    pinged = Instant::now();
                }
                () = sleep_until(heard + silence) => return Err(silent(silence)),
            }
        }
    }

    /// Mirrors records, and gives a reply back.
    async fn take(&mut self, wire: &mut Wire, frame: Option<Result<Frame>>) -> Result<Option<(u64, Result<Reply>)>> {
        match frame {
            None => Err(wire.ending().await),
            Some(frame) => match frame? {
                Frame::Records(records) => self.copy(wire, records).await.map(|()| None),
                Frame::Reply { id, result } => Ok(Some((id, result))),
                Frame::Terminal(_) | Frame::Elsewhere(_) => Ok(None),
            },
        }
    }

    async fn copy(&self, wire: &mut Wire, records: Vec<Record>) -> Result<()> {
        let (project, guest) = (self.hub.project(&self.link.project), self.link.guest.borrow().clone());
        let _storing = project.hold_store_for_link().await;
        let wanted = self.link.mirrors.lock().await.checkpoints_in(&records);
        for checkpoints in wanted {
            receive(wire, project.store(), guest.as_deref().unwrap_or("".as_ref()), checkpoints).await?;
        }
        self.link.mirrors.lock().await.copy(records).await?;
        self.link.state.send_modify(|_| {});
        Ok(())
    }

    async fn exchange(&mut self, wire: &mut Wire, command: Command) -> Result<Reply> {
        wire.send(command);
        loop {
            let frame = timeout(SILENCE, wire.receive()).await.map_err(|_| silent(SILENCE))?;
            if let Some((_, result)) = self.take(wire, frame).await? {
                return result;
            }
        }
    }
}
