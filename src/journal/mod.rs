//! The journal: every event of every run, in SQLite. It only grows.
//!
//! One thread owns the database.

mod database;
mod history;
mod marks;

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::mpsc;

use tokio::sync::{oneshot, watch};

use crate::problem::{Problem, Result};
use crate::run::{
    CheckpointId, Event, Feed, FeedEntry, Record, RequestId, Run, RunId, Sequence, Step, StepNumber, Timestamp,
};
use database::{Batch, Database};
pub use database::{Durability, EncodedRecord, examine};
use marks::Marks;

enum Job {
    Append(Append),
    Other(Box<dyn FnOnce(&mut Database) + Send>),
}

type Append = (Batch, oneshot::Sender<Result<()>>);

/// Batches that wait together share one transaction.
fn work(mut database: Database, marks: &Marks, queue: &mpsc::Receiver<Job>, newest: &watch::Sender<Sequence>) {
    while let Ok(first) = queue.recv() {
        let (mut appends, mut others) = (Vec::new(), Vec::new());
        for job in std::iter::once(first).chain(queue.try_iter()) {
            match job {
                Job::Append(append) => appends.push(append),
                Job::Other(job) => others.push(job),
            }
        }
        let mut write = |batches: &[&Batch]| {
            let sequence = database.append(batches)?;
            newest.send_replace(sequence);
            batches.iter().for_each(|batch| marks.set(batch.run, sequence));
            Ok(())
        };
        let batches: Vec<_> = appends.iter().map(|(batch, _)| batch).collect();
        let are_written = batches.len() > 1 && write(&batches).is_ok();
        // One at a time otherwise, so that one run's failure is not another's.
        for (batch, reply) in appends {
            let _ = reply.send(if are_written { Ok(()) } else { write(&[&batch]) });
        }
        others.into_iter().for_each(|job| job(&mut database));
    }
}

#[derive(Clone)]
pub struct Journal {
    jobs: mpsc::Sender<Job>,
    newest: watch::Sender<Sequence>,
}

impl Journal {
    /// Also gives the runs whose last records have been lost since it was last open.
    pub fn open(path: &Path) -> Result<(Self, Vec<RunId>)> {
        let database = Database::open(path)?;
        let newest = watch::Sender::new(database.newest()?);
        let (marks, lost) = Marks::open(path, *newest.borrow());
        let (jobs, queue) = mpsc::channel::<Job>();
        let announced = newest.clone();
        std::thread::spawn(move || work(database, &marks, &queue, &announced));
        Ok((Self { jobs, newest }, lost))
    }

    async fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Database) -> Result<T> + Send + 'static) -> Result<T> {
        let (reply, result) = oneshot::channel();
        self.jobs
            .send(Job::Other(Box::new(move |database| drop(reply.send(job(database))))))
            .map_err(Problem::internal)?;
        result.await.map_err(Problem::internal)?
    }

    /// Changes whenever events are appended.
    pub fn newest(&self) -> watch::Receiver<Sequence> {
        self.newest.subscribe()
    }

    /// Appends events together with the run that they fold into, which saves readers the fold.
    pub async fn append(&self, run: &Run, events: &[(Timestamp, Event)], durability: Durability) -> Result<()> {
        let (reply, result) = oneshot::channel();
        self.jobs.send(Job::Append((Batch::encode(run, events, durability)?, reply))).map_err(Problem::internal)?;
        result.await.map_err(Problem::internal)?
    }

    /// The runs of one project or of all, oldest first, as of the sequence number given with them.
    pub async fn runs(&self, project: Option<&Path>) -> Result<(Vec<Run>, Sequence)> {
        let project = project.map(Path::to_owned);
        self.ask(move |database| Ok((database.runs(project.as_deref())?, database.newest()?))).await
    }

    pub async fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.ask(move |database| database.run(id)).await
    }

    pub async fn named(&self, project: &Path, name: &str) -> Result<Option<Run>> {
        let (project, name) = (project.to_owned(), name.to_owned());
        self.ask(move |database| database.named(&project, &name)).await
    }

    pub async fn names(&self, project: &Path) -> Result<Vec<String>> {
        let project = project.to_owned();
        self.ask(move |database| database.names(&project)).await
    }

    /// Up to `limit` records after a sequence number.
    pub async fn after(&self, sequence: Sequence, limit: usize) -> Result<Vec<EncodedRecord>> {
        self.ask(move |database| database.after(sequence, limit)).await
    }

    pub async fn records_of(&self, run: RunId) -> Result<Vec<Record>> {
        self.ask(move |database| database.records_of(run)).await
    }

    /// The records that make up these steps, up to a sequence number if one is given.
    pub async fn steps(
        &self,
        run: RunId,
        steps: RangeInclusive<StepNumber>,
        until: Option<Sequence>,
    ) -> Result<Vec<Record>> {
        self.ask(move |database| database.steps(run, steps, until)).await
    }

    /// The latest form of these steps, with their text.
    pub async fn feed(&self, run: RunId, steps: RangeInclusive<StepNumber>) -> Result<Feed> {
        Ok(Feed::of_records(&self.steps(run, steps, None).await?))
    }

    pub async fn entry(&self, run: RunId, step: StepNumber) -> Result<Option<FeedEntry>> {
        Ok(self.feed(run, step..=step).await?.entries.remove(&step))
    }

    /// The latest form of each of the newest steps that carry a diff, oldest first.
    pub async fn changing_steps(&self, run: RunId, limit: usize) -> Result<Vec<Step>> {
        let records = self.ask(move |database| database.changing_steps(run, limit)).await?;
        let feed = Feed::of(records.iter().rev().map(|record| &record.event));
        Ok(feed.entries.into_values().map(|entry| entry.step).collect())
    }

    /// Every checkpoint that a run's events name.
    pub async fn checkpoints(&self, run: RunId) -> Result<Vec<CheckpointId>> {
        self.ask(move |database| database.checkpoints(run)).await
    }

    pub async fn run_of_request(&self, request: RequestId) -> Result<Option<RunId>> {
        self.ask(move |database| database.run_of_request(request)).await
    }

    pub async fn highest_ids(&self) -> Result<(RunId, RequestId)> {
        self.ask(|database| database.highest_ids()).await
    }
}
