//! Reads a file into runs, and goes on reading one that is followed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shared::Services;
use crate::problem::Result;
use crate::process::blocking;
use crate::protocol::Reply;
use crate::run::{Assignment, Event, ImportEvent, Run, RunId, State};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;
use crate::supervisor::names;
use crate::supervisor::registry::Registry;
use crate::supervisor::task::append;
use crate::trajectory::{Importer, Update};

const POLL: Duration = Duration::from_millis(200);
/// A followed file keeps the supervisor running, so one that has gone quiet is let go.
const LONGEST_SILENCE: Duration = Duration::from_secs(12 * 3600);

struct Import {
    hub: Arc<Hub>,
    registry: Arc<Registry>,
    project: PathBuf,
    file: PathBuf,
    /// The user's choice, or empty.
    name: String,
    runs: Vec<RunId>,
}

/// Replies once all that the file holds so far is in the journal.
pub async fn import(
    Services { hub, registry, .. }: Services,
    project: PathBuf,
    file: PathBuf,
    name: String,
    follow: bool,
) -> Result<Reply> {
    let mut import = Import { hub, registry, project, file: file.clone(), name, runs: Vec::new() };
    names::choose(&import.name, "", &import.hub.journal.names(&import.project).await?)?;
    let importer = blocking(move || Importer::open(&file, follow)).await?;
    let importer = match import.read(importer, follow).await {
        Ok(importer) => importer,
        Err(problem) => {
            import.end().await;
            return Err(problem);
        }
    };
    let mut runs = Vec::new();
    for id in &import.runs {
        runs.push(import.hub.run(*id).await?);
    }
    let notes = importer.notes();
    if follow {
        let keep_alive = import.hub.keep_alive();
        tokio::spawn(async move {
            if let Err(problem) = import.follow(importer).await {
                tracing::warn!("following {}: {problem}", import.file.display());
            }
            import.end().await;
            drop(keep_alive);
        });
    }
    Ok(Reply::Imported { runs, notes })
}

impl Import {
    async fn read(&mut self, importer: Importer, follow: bool) -> Result<Importer> {
        let (mut importer, _) = self.catch_up(importer).await?;
        let (importer, updates) = blocking(move || {
            if follow { importer.check_format() } else { importer.finish() }?;
            let updates = importer.take(true);
            Ok((importer, updates))
        })
        .await?;
        self.record(updates).await?;
        Ok(importer)
    }

    /// Also says whether there was anything to read.
    async fn catch_up(&mut self, mut importer: Importer) -> Result<(Importer, bool)> {
        let mut has_grown = false;
        loop {
            let updates;
            (importer, updates) = blocking(move || {
                let updates = importer.advance()?.then(|| importer.take(false));
                Ok((importer, updates))
            })
            .await?;
            let Some(updates) = updates else { return Ok((importer, has_grown)) };
            self.record(updates).await?;
            has_grown = true;
        }
    }

    async fn follow(&mut self, mut importer: Importer) -> Result<()> {
        let mut last_grown = Instant::now();
        while let Some(&newest) = self.runs.last()
            && last_grown.elapsed() < LONGEST_SILENCE
        {
            tokio::time::sleep(POLL).await;
            if !importer.is_between_runs() && !self.hub.run(newest).await?.is_followed() {
                break;
            }
            let has_grown;
            (importer, has_grown) = self.catch_up(importer).await?;
            if has_grown {
                last_grown = Instant::now();
            }
        }
        Ok(())
    }

    async fn end(&self) {
        if let Some(&run) = self.runs.last() {
            let _ =
                self.registry.submit(run, Job::Import(vec![Event::Import(Box::new(ImportEvent::Ended))]), None).await;
        }
    }

    async fn record(&mut self, updates: Vec<Update>) -> Result<()> {
        for update in updates {
            match self.runs.get(update.index) {
                Some(&run) => drop(self.registry.submit(run, Job::Import(update.events), None).await?),
                None => self.create(update).await?,
            }
        }
        Ok(())
    }

    async fn create(&mut self, update: Update) -> Result<()> {
        let _naming = self.hub.naming.lock().await;
        let taken = self.hub.journal.names(&self.project).await?;
        let instance = update.instance.as_deref().filter(|instance| instance.contains('-'));
        let stem = match instance.and_then(|instance| names::choose(instance, "", &[]).ok()) {
            _ if !self.name.is_empty() => self.name.clone(),
            Some(instance) => instance,
            None => names::choose("", &update.task.unwrap_or_else(|| stem_of(&self.file)), &[])?,
        };
        let assignment =
            Assignment { project: self.project.clone(), name: names::numbered(&stem, &taken), ..Assignment::default() };
        let opening = [Event::Created(Box::new(assignment)), Event::Entered { state: State::Imported, problem: None }];
        let mut run = Run::new(self.hub.unused_run_id());
        append(&self.hub, &mut run, opening.into_iter().chain(update.events).collect()).await?;
        self.runs.push(run.id);
        Ok(())
    }
}

fn stem_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
