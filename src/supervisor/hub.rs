//! What all connections and runs share. It knows nothing of any of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::board::Board;
use super::project::Project;
use super::slots::Slots;
use super::spares::Spares;
use super::tickets::Tickets;
use crate::config::Folders;
use crate::journal::Journal;
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::run::{RequestId, Run, RunId, Step, StepNumber};
use crate::workspace::{History, Store};

/// How long an exit waits for a watcher that does not read.
pub const FAREWELL: Duration = Duration::from_secs(1);

pub struct Hub {
    pub folders: Folders,
    pub journal: Journal,
    pub executable: PathBuf,
    /// How many clients and working runs keep the supervisor alive.
    pub busy: watch::Sender<usize>,
    /// Has every watcher sent the last records. Each drops its receiver when it has.
    pub farewell: watch::Sender<()>,
    /// Held while a new run's name is chosen and recorded.
    pub naming: tokio::sync::Mutex<Tickets>,
    pub identity: String,
    pub board: Board,
    pub spares: Spares,
    /// Whether the sandbox has passed its self-test. A failure is not remembered, since the user may mend it.
    sandbox_holds: AtomicBool,
    last_run: AtomicU64,
    last_request: AtomicU64,
    projects: Mutex<HashMap<PathBuf, Arc<Project>>>,
    slots: Mutex<HashMap<Option<String>, Slots>>,
    signals: mpsc::UnboundedSender<Signal>,
}

/// What a run's task has to tell the layers above it. The server passes these on.
pub enum Signal {
    /// This run should look again at what it waits for.
    Wake(RunId),
    /// What the checkout lacks of this run may have changed, as when a relative is accepted or undone.
    SettleBase(RunId),
    /// This reviewer has had its say.
    Reviewed(RunId),
    /// A run of this project has something to do on GitHub.
    PollGithub(PathBuf),
    /// Items of this group are to move to another shard.
    HandOverItems(RunId, Environment),
}

/// Keeps the supervisor from exiting while it lives.
pub struct KeepAlive(watch::Sender<usize>);

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// A run's place among those that may work at once, or in the queue for one. Dropping it gives that up.
pub struct Slot {
    hub: Arc<Hub>,
    run: RunId,
    /// Each cluster has a limit of its own.
    host: Option<String>,
    limit: usize,
    is_granted: bool,
}

impl Slot {
    pub fn new(hub: Arc<Hub>, run: &Run) -> Self {
        Self { hub, run: run.id, host: run.assignment.host.clone(), limit: 0, is_granted: false }
    }

    /// Joins the queue if it must. The run is woken when its turn comes, and asks again.
    pub fn ask(&mut self, limit: usize) -> bool {
        self.limit = limit;
        self.is_granted =
            self.is_granted || lock(&self.hub.slots).entry(self.host.clone()).or_default().take(self.run, limit);
        self.is_granted
    }

    pub fn is_granted(&self) -> bool {
        self.is_granted
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let next = lock(&self.hub.slots).entry(self.host.take()).or_default().release(self.run, self.limit);
        next.into_iter().for_each(|run| self.hub.signal(Signal::Wake(run)));
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    pub async fn new(folders: Folders, journal: Journal, signals: mpsc::UnboundedSender<Signal>) -> Result<Arc<Self>> {
        let (last_run, last_request) = journal.highest_ids().await?;
        Ok(Arc::new(Self {
            identity: folders.identity()?,
            board: Board::default(),
            spares: Spares::new(folders.clone()),
            folders,
            journal,
            executable: std::env::current_exe().map_err(Problem::internal)?,
            busy: watch::Sender::new(0),
            farewell: watch::Sender::new(()),
            naming: tokio::sync::Mutex::default(),
            sandbox_holds: AtomicBool::new(false),
            last_run: last_run.0.into(),
            last_request: last_request.0.into(),
            projects: Mutex::default(),
            slots: Mutex::default(),
            signals,
        }))
    }

    pub fn signal(&self, signal: Signal) {
        // Nobody listens once the supervisor is on its way out.
        let _ = self.signals.send(signal);
    }

    /// Tells those who wait for the run that it has moved on. The journal must have it as it is.
    pub fn post(&self, run: &Run) {
        self.board.post(run).into_iter().for_each(|follower| self.signal(Signal::Wake(follower)));
    }

    /// Fails with the reason why this machine has no sandbox, and the remedy.
    pub async fn test_sandbox(&self) -> Result<()> {
        if !self.sandbox_holds.load(Ordering::Relaxed) {
            let executable = self.executable.clone();
            crate::process::blocking(move || crate::sandbox::self_test(&executable)).await?;
            self.sandbox_holds.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Has the sandbox tested again before its next use.
    pub fn doubt_sandbox(&self) {
        self.sandbox_holds.store(false, Ordering::Relaxed);
    }

    pub fn keep_alive(&self) -> KeepAlive {
        self.busy.send_modify(|count| *count += 1);
        KeepAlive(self.busy.clone())
    }

    /// A folder that the journal does not know may be somebody's only copy of their work, so its id is skipped.
    pub fn unused_run_id(&self) -> RunId {
        loop {
            let id = self.last_run.fetch_add(1, Ordering::Relaxed) + 1;
            if !self.folders.run(id).exists() {
                return RunId(id);
            }
        }
    }

    pub fn new_workspace(&self, run: RunId, project: &Path) -> PathBuf {
        // The project's own name, since build tools name things after their folder. Some of them break on a space.
        let folder = project.file_name().unwrap_or("project".as_ref()).to_string_lossy().replace(' ', "-");
        self.folders.run(run.0).join("workspace").join(folder)
    }

    /// Where its workspace is on this machine. For a run on a host, nothing is there.
    pub fn own_workspace(&self, run: &Run) -> PathBuf {
        match run.is_away() {
            true => self.folders.run(run.id.0).join("workspace/absent"),
            false => run.assignment.workspace.clone(),
        }
    }

    /// The project of the run whose workspace this is, or else the folder itself.
    pub async fn project_behind(&self, top: PathBuf) -> PathBuf {
        if !self.folders.runs().any(|runs| top.ancestors().nth(3) == Some(&runs)) {
            return top;
        }
        let (runs, _) = self.journal.runs(None).await.unwrap_or_default();
        runs.into_iter().find(|run| self.own_workspace(run) == top).map_or(top, |run| run.assignment.project)
    }

    pub fn new_request_id(&self) -> RequestId {
        RequestId(self.last_request.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn project(&self, project: &Path) -> Arc<Project> {
        let open = || Arc::new(Project::new(self.folders.store(project)));
        Arc::clone(lock(&self.projects).entry(project.to_owned()).or_insert_with(open))
    }

    pub fn store(&self, project: &Path) -> Arc<Store> {
        self.project(project).store()
    }

    pub fn history(&self, run: &Run) -> History {
        History { store: self.store(&run.assignment.project), workspace: run.assignment.workspace.clone() }
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        let unknown = || Problem::new(format!("there is no run {}", id.0), "`foredeck list` shows the runs.");
        self.journal.run(id).await?.ok_or_else(unknown)
    }

    /// The latest form of a step. Step 0 is the start.
    pub async fn step(&self, run: &Run, number: StepNumber) -> Result<Step> {
        if number == 0 {
            return Ok(Step { checkpoint: run.start, ..Step::default() });
        }
        self.journal.entry(run.id, number).await?.map(|entry| entry.step).ok_or_else(|| {
            let remedy = format!("Its steps are 0 to {}; `foredeck log {}` lists them.", run.last_step, run.name());
            Problem::new(format!("{} has no step {number}", run.name()), remedy)
        })
    }
}

pub fn no_checkpoint(step: StepNumber) -> Problem {
    let remedy = "It is still under way, or the files could not be saved then. Choose an earlier step.";
    Problem::new(format!("step {step} has no checkpoint"), remedy)
}

pub fn on_host(run: &str) -> Problem {
    let cause = format!("{run} is on another machine, and an agent's own interface works only on this one");
    Problem::new(cause, "Use the dashboard for it.")
}
