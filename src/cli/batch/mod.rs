//! `foredeck batch`: a run for each entry of a file. The supervisor's limit on running agents does the scheduling.

mod entries;
mod fields;
mod markdown;
mod order;
mod progress;
mod source;
mod table;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};

use super::session::Session;
use super::{json, output, policy};
use crate::config::{Folders, Settings};
use crate::problem::{Problem, ProblemKind, Result};
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{Run, RunId, State};
use crate::text::{count, one_line};
use entries::{Checked, Entry, Started};

/// More crashes than this in one batch will not be mended by carrying on.
const MOST_RECONNECTIONS: usize = 5;

#[derive(Args)]
pub struct BatchArguments {
    /// Its fields are `task` and the flags of `run`. `-` reads stdin
    file: PathBuf,
    /// Show progress, then a summary. Exits 0 if all are ready or accepted, 3 if the rest wait for you, else 1
    #[arg(long)]
    wait: bool,
    /// Only check the file, and show what would be started
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
}

struct Batch {
    entries: Vec<Entry>,
    /// The runs that were there before.
    earlier: HashSet<RunId>,
    resumed: HashSet<RunId>,
}

pub async fn run(folders: &Folders, arguments: BatchArguments, as_json: bool) -> Result<ExitCode> {
    let checked = Checked::read(&arguments.file)?;
    let limit = Settings::load(folders)?.max_running.get();
    let mut session = Session::open(folders, as_json).await?;
    policy::warn_if_untrusted(&mut session).await?;
    let (project, runs) = (session.project().await?, session.runs(false).await?);
    let entries = checked.against(&mut session, &project, &runs).await?;
    if arguments.dry_run {
        rehearsal(&session, &entries, &Started::among(&runs));
        return Ok(ExitCode::SUCCESS);
    }
    let mut batch = Batch { entries, earlier: runs.iter().map(|run| run.id).collect(), resumed: HashSet::new() };
    let mut reconnections = 0;
    let runs = loop {
        let outcome = async {
            let runs = batch.start(&mut session, arguments.wait).await?;
            if arguments.wait { progress::follow(&mut session, &runs, limit).await } else { Ok(runs) }
        };
        match outcome.await {
            Err(problem) if problem.is(ProblemKind::Disconnected) && reconnections < MOST_RECONNECTIONS => {
                session = reconnect(folders, session).await?;
                reconnections += 1;
            }
            outcome => break outcome?,
        }
    };
    Ok(ExitCode::from(batch.report(&session, &runs, arguments.wait)))
}

/// After a crash the batch carries on. After a shutdown, which takes the socket away, it must not.
async fn reconnect(folders: &Folders, mut session: Session) -> Result<Session> {
    while session.client.receive().await.is_ok() {}
    if !folders.socket()?.exists() {
        return Err(Problem::new("the supervisor was shut down", "Run the batch again to carry on."));
    }
    output::note("The supervisor stopped. Carrying on with a new one.");
    Session::open(folders, session.json).await
}

fn rehearsal(session: &Session, entries: &[Entry], started: &Started<'_>) {
    let describe =
        |entry: &Entry| json!({"place": entry.place, "fields": entry.flags, "started": started.has_all_of(entry)});
    let row = |entry: &Entry| {
        let others = entry.flags.iter().filter(|(name, _)| *name != "task");
        let flags = others.flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        let flags: Vec<_> = flags
            .map(|(name, value)| if value.is_empty() { name.clone() } else { format!("{name}={value}") })
            .collect();
        let fate = if started.has_all_of(entry) { "skip" } else { "start" };
        vec![
            entry.place.clone(),
            fate.to_owned(),
            one_line(&entry.assignment.task, 50),
            one_line(&flags.join(", "), 200),
        ]
    };
    match session.json {
        true => output::json(&entries.iter().map(describe).collect()),
        false => output::table(&entries.iter().map(row).collect::<Vec<_>>()),
    }
}

impl Batch {
    /// Resumes what a restart cut off, starts what has no run yet, and gives all of the batch's runs.
    async fn start(&mut self, session: &mut Session, waits: bool) -> Result<Vec<Run>> {
        let known = session.runs(false).await?;
        let (started, mut runs) = (Started::among(&known), Vec::new());
        let due = self.entries.iter().filter(|entry| !started.has_all_of(entry)).count();
        if waits && due > 0 {
            output::note(&format!("Starting {}.", count(due, "task")));
        }
        let mut meter = progress::Meter::default();
        // A name that is made from a task must not take one that a later entry gives.
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|entry| (started.runs(entry).is_empty(), entry.assignment.name.is_empty(), entry.depth));
        for (index, entry) in entries.into_iter().enumerate() {
            let own = match started.has_all_of(entry) {
                true => {
                    let shards = started.runs(entry).into_iter().flat_map(|run| run.shards(&known));
                    shards.chain(started.runs(entry)).cloned().collect()
                }
                false => self::start(session, entry, &mut self.earlier).await?,
            };
            for mut run in own {
                if run.state() == State::Interrupted || (run.state() == State::Paused && run.is_shut_down) {
                    let order = Command::Steer { run: run.id, order: Order::Resume };
                    match session.client.call(order).await {
                        Ok(Reply::Run(resumed)) => run = *resumed,
                        Err(problem) if problem.is(ProblemKind::Disconnected) => return Err(problem),
                        // Another batch may have resumed it first.
                        _ => run = session.find(run.name()).await?,
                    }
                    self.resumed.insert(run.id);
                }
                if !waits && !session.json && !self.earlier.contains(&run.id) && known.iter().all(|it| it.id != run.id)
                {
                    output::line(run.name());
                }
                runs.push(run);
            }
            if waits {
                meter.show(&format!("Starting {} of {}", index + 1, self.entries.len()));
            }
        }
        Ok(runs)
    }

    /// Gives the exit status.
    fn report(&self, session: &Session, runs: &[Run], has_waited: bool) -> u8 {
        let started = Started::among(runs);
        let resumed = self.resumed.intersection(&self.earlier).count();
        let skipped = runs.iter().filter(|run| self.earlier.contains(&run.id)).count() - resumed;
        let new = runs.len() - skipped - resumed;
        // Of several attempts, one that is ready is enough.
        let status = |entry: &Entry| {
            let statuses: Vec<_> = started.runs(entry).into_iter().map(progress::status).collect();
            [0, 3].into_iter().find(|status| statuses.contains(status)).unwrap_or(1)
        };
        let statuses: Vec<_> = self.entries.iter().map(status).collect();
        let mut line = format!("Started {}", count(new, "run"));
        line.extend((resumed > 0).then(|| format!(", resumed {resumed}")));
        line.extend((skipped > 0).then(|| format!(", skipped {skipped} already started")));
        if session.json {
            let runs: Value = self.entries.iter().flat_map(|entry| started.runs(entry)).map(json::run).collect();
            output::json(&json!({"started": new, "resumed": resumed, "skipped": skipped, "runs": runs}));
        } else if has_waited {
            progress::summarize(runs, &line);
        } else {
            output::note(&format!("{line}."));
        }
        let mut failed = runs.iter().filter(|run| run.phase == State::Failed && !self.earlier.contains(&run.id));
        match has_waited {
            true => [1, 3].into_iter().find(|status| statuses.contains(status)).unwrap_or(0),
            false => failed.find_map(|run| run.problem.clone()).map_or(0, |problem| {
                output::complain("error", &problem);
                1
            }),
        }
    }
}

/// A run that another batch has started meanwhile is added to `earlier`.
async fn start(session: &mut Session, entry: &Entry, earlier: &mut HashSet<RunId>) -> Result<Vec<Run>> {
    let command = Command::starting(entry.assignment.clone(), entry.attempts, entry.shards);
    match session.client.call(command).await {
        Ok(Reply::Runs { runs, .. }) => Ok(runs),
        Ok(Reply::AlreadyStarted(run)) => {
            earlier.insert(run.id);
            Ok(vec![*run])
        }
        Ok(reply) => expect_reply!(reply, Reply::Run(run) => vec![*run]),
        Err(problem) if problem.is(ProblemKind::Disconnected) => Err(problem),
        Err(problem) => Err(problem.during(&format!("the batch stopped at {}", entry.place))),
    }
}
