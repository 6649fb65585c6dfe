//! `batch --wait`: progress on stderr, and the summary.

use std::collections::{BTreeMap, HashSet};
use std::io::{IsTerminal, Write};

use crate::cli::output;
use crate::cli::session::Session;
use crate::problem::Result;
use crate::protocol::{Command, Frame, Reply, expect_reply};
use crate::run::{Run, RunId, State};
use crate::text::{count, one_line};

const ORDER: [State; 10] = [
    State::Ready,
    State::Accepted,
    State::Working,
    State::Starting,
    State::Queued,
    State::Waiting,
    State::Paused,
    State::Interrupted,
    State::Failed,
    State::Discarded,
];

/// A line that is rewritten in place. Where stderr is no terminal, there is none.
#[derive(Default)]
pub struct Meter(String);

impl Meter {
    pub fn show(&mut self, text: &str) {
        if self.0 != text && std::io::stderr().is_terminal() {
            // Not wrapped, so that it stays one line in a narrow terminal.
            let _ = write!(std::io::stderr(), "\r\x1b[K\x1b[?7l{text}\x1b[?7h");
            text.clone_into(&mut self.0);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.show("");
    }
}

/// As `wait` exits. A run that is still queued at the end waits for the user too, behind others that do.
pub fn status(run: &Run) -> u8 {
    match run.state() {
        State::Ready | State::Accepted => 0,
        State::Waiting | State::Queued => 3,
        _ => 1,
    }
}

/// "3 ready, 1 failed".
fn tally<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> String {
    let part = |state: State| {
        let number = runs.clone().filter(|run| run.state() == state).count();
        (number > 0).then(|| format!("{number} {state}"))
    };
    ORDER.into_iter().filter_map(part).collect::<Vec<_>>().join(", ")
}

/// Gives the runs once none of them can move on without the user. `limit` is how many may work at once.
pub async fn follow(session: &mut Session, runs: &[Run], limit: usize) -> Result<Vec<Run>> {
    // Every project's, since they share the limit.
    let reply = session.client.call(Command::Watch { project: None, after: None }).await?;
    let mut all: BTreeMap<RunId, Run> =
        expect_reply!(reply, Reply::Runs { runs, .. } => runs)?.into_iter().map(|run| (run.id, run)).collect();
    let (mut meter, mut told) = (Meter::default(), HashSet::new());
    loop {
        let own = runs.iter().filter_map(|run| all.get(&run.id));
        for run in own.clone() {
            if run.state().is_active() {
                told.remove(&run.id);
            } else if told.insert(run.id) {
                meter.show("");
                let why = if status(run) == 0 { String::new() } else { format!(": {}", one_line(run.now(), 100)) };
                output::note(&format!("[{}/{}] {} {}{why}", told.len(), runs.len(), run.name(), run.state()));
            }
        }
        // A run that waits for an approval keeps its place, so enough of them stop the queue.
        let is_queue_stuck =
            all.values().filter(|run| run.state() == State::Waiting && run.phase.is_active()).count() >= limit;
        let is_waiting_for_user = |run: &Run| {
            let is_behind_queue = run.state() == State::Queued && is_queue_stuck && run.assignment.host.is_none();
            !run.state().is_active() || is_behind_queue
        };
        // A child is no further than its ancestors, so they decide.
        if own.clone().all(|run| is_waiting_for_user(run) || run.awaits_parents()) {
            let project = own.clone().next().map(|run| &run.assignment.project);
            let near: Vec<_> = all.values().filter(|run| Some(&run.assignment.project) == project).cloned().collect();
            let is_stuck =
                |run: &Run| run.is_stuck(&near) || run.ancestors(&near).iter().any(|it| it.state() == State::Waiting);
            if own.clone().all(|run| is_waiting_for_user(run) || is_stuck(run)) {
                return Ok(own.cloned().collect());
            }
        }
        meter.show(&tally(own));
        if let Frame::Records(records) = session.client.receive().await? {
            for record in records {
                all.entry(record.run).or_insert_with(|| Run::new(record.run)).apply(record.at, &record.event);
            }
        }
    }
}

pub fn summarize(runs: &[Run], started: &str) {
    let row = |run: &Run| {
        let changes = Some(run.unaccepted()).filter(|size| size.files > 0).map(|size| size.to_string());
        let why = if status(run) == 0 { String::new() } else { one_line(run.now(), 100) };
        vec![
            run.name().to_owned(),
            run.state().to_string(),
            run.progress().label().unwrap_or_default(),
            changes.unwrap_or_default(),
            why,
        ]
    };
    output::table(&runs.iter().map(row).collect::<Vec<_>>());
    let cost = runs.iter().filter_map(|run| run.usage.cost).reduce(|sum, cost| sum + cost);
    let cost = cost.map(|cost| format!("; ${cost:.2}")).unwrap_or_default();
    output::line(&format!("{started}. Of {}: {}{cost}.", count(runs.len(), "run"), tally(runs.iter())));
    if runs.iter().any(|run| status(run) == 3) {
        output::note("`foredeck inbox` shows what is waiting for you.");
    }
}
