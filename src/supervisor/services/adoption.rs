//! Making a live run of a conversation that was begun outside Foredeck.

use std::path::{Path, PathBuf};

use super::shared::Services;
use crate::acp::{ConversationLog, Dialect, LogCopy};
use crate::problem::{Problem, Result};
use crate::process::{Environment, blocking};
use crate::protocol::{AdoptionOffer, Reply, expect_reply};
use crate::run::{Adopted, Assignment, Event, ImportEvent, Run, RunId, StepStatus};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Opening;
use crate::text::one_line;
use crate::trajectory::{Importer, recent_logs};
use crate::workspace::Git;

/// Fewer would too easily name the wrong conversation.
const SHORTEST_ID: usize = 4;
const LIST: &str = "`foredeck adopt --list` shows this project's conversations.";

fn is_running(log: &ConversationLog, environment: &Environment) -> bool {
    log.dialect.home(environment).is_some_and(|home| log.is_open(&home))
}

pub fn offers(project: &Path, environment: &Environment) -> Vec<AdoptionOffer> {
    let offer = |log: crate::trajectory::RecentLog| {
        let conversation = ConversationLog::at(&log.file)?;
        Some(AdoptionOffer { running: is_running(&conversation, environment), id: conversation.id, log })
    };
    recent_logs(project, |name| environment.get(name)).into_iter().filter_map(offer).collect()
}

async fn find(hub: &Hub, project: &Path, id: &str, environment: &Environment) -> Result<ConversationLog> {
    if let Some(run) = hub.journal.named(project, id).await? {
        let origin = run.origin.ok_or_else(|| is_a_runs(id, id))?;
        return ConversationLog::at(&origin.file).ok_or_else(|| {
            let cause = format!("{id} was not imported from a conversation that Claude Code or Codex keeps");
            Problem::new(cause, format!("Only those can go on. {LIST}"))
        });
    }
    let (start, environment) = (id.trim().to_lowercase(), environment.clone());
    let mut found = blocking(move || {
        let homes = Dialect::ALL.into_iter().filter_map(|dialect| Some((dialect, dialect.home(&environment)?)));
        let homes = homes.filter(|_| start.len() >= SHORTEST_ID);
        Ok(homes.flat_map(|(dialect, home)| ConversationLog::find(dialect, &home, &start)).collect::<Vec<_>>())
    })
    .await?;
    match (found.pop(), found.len()) {
        (Some(log), _) if found.iter().all(|other| other.id == log.id) => Ok(log),
        (Some(_), others) => Err(Problem::new(
            format!("{} conversations begin with `{id}`", others + 1),
            format!("Give more of the id. {LIST}"),
        )),
        (None, _) => {
            Err(Problem::new(format!("Claude Code and Codex have no conversation `{}`", one_line(id, 80)), LIST))
        }
    }
}

fn is_a_runs(id: &str, run: &str) -> Problem {
    Problem::new(
        format!("`{id}` is a run's own conversation already"),
        format!("Use `foredeck attach {run}`, or fork it."),
    )
}

/// What a conversation's log holds.
struct History {
    copy: LogCopy,
    folder: PathBuf,
    /// As it would be if it had been imported.
    run: Run,
    events: Vec<Event>,
    notes: Vec<String>,
}

fn read(log: &ConversationLog) -> Result<History> {
    let (copy, mut importer, mut run) = (log.read()?, Importer::open(&log.file, false)?, Run::new(RunId::default()));
    importer.finish()?;
    let mut events: Vec<_> = importer.take(true).into_iter().take(1).flat_map(|update| update.events).collect();
    events.iter().for_each(|event| run.apply(0, event));
    // Its cost was not spent under the run's budget, and its changes are in the files that the run starts from.
    events.retain_mut(|event| match event {
        Event::Step(step) => {
            (step.is_call, step.status) =
                (false, if step.status == StepStatus::Running { StepStatus::Failed } else { step.status });
            true
        }
        Event::Import(import) => matches!(**import, ImportEvent::StepPatch { .. }),
        event => matches!(event, Event::Text { .. } | Event::Planned(_)),
    });
    let unknown = || Problem::new(format!("{} does not say where its agent worked", log.file.display()), LIST);
    Ok(History {
        copy,
        folder: importer.folder().ok_or_else(unknown)?.to_owned(),
        run,
        events,
        notes: importer.notes(),
    })
}

pub async fn adopt(
    Services { hub, starter, .. }: &Services,
    id: String,
    wanted: Assignment,
    environment: Environment,
) -> Result<Reply> {
    let log = find(hub, &wanted.project, &id, &environment).await?;
    let (runs, _) = hub.journal.runs(None).await?;
    if let Some(owner) = runs.iter().find(|run| run.conversation.session.as_ref() == Some(&log.id)) {
        return Err(is_a_runs(&log.id, owner.name()));
    }
    let (conversation, agent, users) = (log.id.clone(), log.dialect.name().to_owned(), environment.clone());
    let (History { copy, folder, run, events, mut notes }, project, is_running) = blocking(move || {
        let mut history = read(&log)?;
        let gone = format!("the conversation worked in {}, which is gone", history.folder.display());
        history.folder =
            history.folder.canonicalize().map_err(|_| Problem::new(gone, "Put that folder back, then try again."))?;
        let project = Git::new(&users).find_project(&history.folder)?;
        Ok((history, project, is_running(&log, &users)))
    })
    .await?;
    let running = "the conversation is still running in another program, so the run has a fork of it as it is now";
    notes.extend(is_running.then(|| running.to_owned()));
    notes.extend(
        (project != wanted.project).then(|| format!("it worked in {}, so the run is there", project.display())),
    );
    let subfolder = folder.strip_prefix(&project).map(|below| below.to_string_lossy().into_owned()).unwrap_or_default();
    let adopted = Some(Adopted { conversation, steps: run.last_step });
    let task = crate::text::cut_middle(&run.assignment.task, crate::limits::LONGEST_TEXT / 2);
    let assignment = Assignment { agent, task, project, here: !subfolder.is_empty(), subfolder, adopted, ..wanted };
    let opening = Opening { events, conversation: Some(copy), ..Opening::default() };
    let run = expect_reply!(starter.start(assignment, opening, environment).await?, Reply::Run(run) => *run)?;
    Ok(Reply::Imported { runs: vec![run], notes })
}
