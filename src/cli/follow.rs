//! `log` and `wait`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use super::session::Session;
use super::{json, output};
use crate::problem::{Problem, ProblemKind, Result};
use crate::protocol::{Command, Frame, Reply, expect_reply};
use crate::run::{Event, Feed, FeedEntry, Record, Run, State, Step, StepStatus, playback_pause};
use crate::text::one_line;

const STEPS_PER_PAGE: u64 = 1000;

/// A run that is kept up to date from the supervisor's records.
pub struct Watched<'a> {
    session: &'a mut Session,
    run: Run,
    /// The project's runs, oldest first, if this one waits for others.
    others: Vec<Run>,
    /// The speed of a playback, and the step that it printed last.
    playback: Option<(f64, Option<Step>)>,
}

impl<'a> Watched<'a> {
    pub async fn open(session: &'a mut Session, name: &str) -> Result<Self> {
        let found = session.find(name).await?;
        let watch = Command::Watch { project: Some(found.assignment.project.clone()), after: None };
        let runs = expect_reply!(session.client.call(watch).await?, Reply::Runs { runs, .. } => runs)?;
        let run =
            runs.iter().find(|run| run.id == found.id).ok_or_else(|| Problem::internal("the run vanished"))?.clone();
        let others = if run.awaits_parents() { runs } else { Vec::new() };
        Ok(Self { session, run, others, playback: None })
    }

    /// Whether it moves on without the user.
    fn is_under_way(&self) -> bool {
        self.run.state().is_active() && !self.run.is_stuck(&self.others)
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Safe to cancel.
    pub async fn next_records(&mut self) -> Result<Vec<Record>> {
        let Frame::Records(mut records) = self.session.client.receive().await? else { return Ok(Vec::new()) };
        for Record { run, at, event, .. } in &records {
            self.others
                .binary_search_by_key(run, |it| it.id)
                .into_iter()
                .for_each(|it| self.others[it].apply(*at, event));
        }
        records.retain(|record| record.run == self.run.id);
        records.iter().for_each(|record| self.run.apply(record.at, &record.event));
        Ok(records)
    }
}

/// Gives the run as it then stands, and the exit status that says so.
pub async fn until_stopped(session: &mut Session, name: &str, timeout: Option<Duration>) -> Result<(Run, u8)> {
    let mut watched = Watched::open(session, name).await?;
    let stopped = async {
        while watched.is_under_way() {
            watched.next_records().await?;
        }
        Ok::<_, Problem>(())
    };
    let timed_out = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), stopped).await.ok().transpose()?.is_none();
    let code = match watched.run.state() {
        _ if timed_out => 124,
        State::Ready | State::Accepted => 0,
        State::Waiting | State::Queued => 3,
        _ => 1,
    };
    Ok((watched.run, code))
}

pub async fn wait(session: &mut Session, name: &str, timeout: Option<Duration>) -> Result<ExitCode> {
    let (run, code) = until_stopped(session, name, timeout).await?;
    session.print(&json::run(&run), &run.state().to_string());
    run.problem.inspect(|problem| output::complain("error", problem));
    Ok(ExitCode::from(code))
}

pub async fn log(session: &mut Session, name: &str, follow: bool, speed: Option<f64>) -> Result<()> {
    let mut watched = Watched::open(session, name).await?;
    watched.playback = speed.map(|speed| (speed, None));
    let last = watched.run.last_step;
    for first in (1..=last).step_by(STEPS_PER_PAGE as usize).take_while(|_| !output::has_reader_left()) {
        let feed = watched.session.feed(watched.run.id, first, last.min(first + STEPS_PER_PAGE - 1)).await?;
        print_steps(&mut watched, &feed, |_| true).await;
    }
    while follow
        && !output::has_reader_left()
        && (watched.run.state().is_active() || watched.run.state() == State::Waiting || watched.run.is_followed())
    {
        let before = watched.run.clone();
        let records = watched.next_records().await?;
        let forms = records.iter().filter(|record| matches!(record.event, Event::Step(_)));
        let mut changed: BTreeSet<_> = forms.filter_map(|record| record.event.step()).collect();
        if before.rollbacks != watched.run.rollbacks {
            changed.extend(
                (1..=before.last_step).filter(|&step| before.is_rolled_back(step) != watched.run.is_rolled_back(step)),
            );
        }
        if let Some((&first, &last)) = changed.first().zip(changed.last()) {
            // A message is printed whole, when it has ended, rather than once for each word.
            let is_due = |entry: &FeedEntry| changed.contains(&entry.step.number) && !is_streaming(entry);
            let feed = match watched.session.feed(watched.run.id, first, last).await {
                // A supervisor that exits sends the last records, but answers no more questions about them.
                Err(problem) if problem.is(ProblemKind::Disconnected) => Feed::of_records(&records),
                feed => feed?,
            };
            print_steps(&mut watched, &feed, is_due).await;
        }
    }
    Ok(())
}

fn is_streaming(entry: &FeedEntry) -> bool {
    (entry.step.speaker == Some(crate::run::Speaker::Agent) || entry.step.is_thinking)
        && entry.step.status == StepStatus::Running
}

async fn print_steps(watched: &mut Watched<'_>, feed: &Feed, wanted: impl Fn(&FeedEntry) -> bool) {
    let Watched { session, run, playback, .. } = watched;
    for entry in feed.entries.values().filter(|entry| wanted(entry)).take_while(|_| !output::has_reader_left()) {
        let step = &entry.step;
        if let Some((speed, last)) = playback
            && let Some(previous) = last.replace(step.clone())
        {
            tokio::time::sleep(playback_pause(&previous, step, *speed)).await;
        }
        let mut remarks = Step { added: String::new(), ..step.clone() }.remarks();
        if let Some(crate::run::Permission::Policy { rule }) = &step.permission {
            remarks.push(rule.clone());
        }
        remarks.extend(step.change.map(|change| change.size.to_string()));
        remarks.extend(run.rollback_remark(step));
        let remarks = if remarks.is_empty() { String::new() } else { format!("  ({})", remarks.join(", ")) };
        let claim = step.intent.as_ref().map(|intent| format!(" · “{intent}”")).unwrap_or_default();
        let branch = step.parent.map(|parent| format!("  {parent}› ")).unwrap_or_default();
        let mut line = format!("{:>4} {branch}{} {}{claim}{remarks}", step.number, step.mark(), step.summary);
        if !step.added.is_empty() {
            line += &format!("\n     + Foredeck said: {}", one_line(step.added.trim_start_matches(['-', '\n']), 300));
        }
        session.print(&json::step(run, entry), &line);
    }
}
