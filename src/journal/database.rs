//! The schema and the queries.

use std::ops::RangeInclusive;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, params};

use crate::problem::{Problem, Result};
use crate::run::{CheckpointId, Event, Record, RequestId, Run, RunId, Sequence, StepNumber, Timestamp};

/// Whether a write must survive a power cut before it is acknowledged. All survive a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Streamed,
    Synced,
}

/// Covers the tables, the events in them and the store's objects.
const FORMAT_VERSION: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        project TEXT NOT NULL,
        name TEXT NOT NULL,
        folded TEXT NOT NULL,
        UNIQUE (project, name)
    );
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY,
        run INTEGER NOT NULL,
        at INTEGER NOT NULL,
        step INTEGER,
        request INTEGER,
        event TEXT NOT NULL
    );
    CREATE INDEX events_by_step ON events (run, step);
    CREATE INDEX events_by_request ON events (request) WHERE request IS NOT NULL;
";

const START_AFRESH: &str =
    "Move journal.sqlite* out of Foredeck's state folder to start afresh. The workspaces stay in `runs` there.";

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        let remedy = match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => START_AFRESH,
            _ => "Check the free space and permissions of Foredeck's state folder, then try again.",
        };
        Problem::new(format!("the journal cannot be used: {error}"), remedy)
    }
}

pub struct Database {
    connection: Connection,
    durability: Option<Durability>,
}

/// Encoded by the caller, so that the journal's thread only writes.
pub struct Batch {
    pub run: RunId,
    project: String,
    name: String,
    folded: String,
    rows: Vec<EventRow>,
    durability: Durability,
}

/// A [`Record`] whose event is still JSON, so that it reaches a watcher without being read and written again.
pub struct EncodedRecord {
    pub sequence: Sequence,
    pub run: RunId,
    pub at: Timestamp,
    pub event: String,
}

impl EncodedRecord {
    /// The project of the run that it creates, if it creates one.
    pub fn new_runs_project(&self) -> Option<std::path::PathBuf> {
        match self.event.starts_with(r#"{"created":"#).then(|| decode(&self.event))? {
            Ok(Event::Created(assignment)) => Some(assignment.project),
            _ => None,
        }
    }
}

impl std::fmt::Display for EncodedRecord {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { sequence, run: RunId(run), at, event } = self;
        write!(formatter, r#"{{"sequence":{sequence},"run":{run},"at":{at},"event":{event}}}"#)
    }
}

struct EventRow {
    at: Timestamp,
    step: Option<StepNumber>,
    request: Option<u64>,
    event: String,
}

impl Batch {
    pub fn encode(run: &Run, events: &[(Timestamp, Event)], durability: Durability) -> Result<Self> {
        let row = |(at, event): &(Timestamp, Event)| {
            let request = if let Event::Opened(request) = event { Some(request.id.0) } else { None };
            Ok(EventRow { at: *at, step: event.step(), request, event: serde_json::to_string(event)? })
        };
        Ok(Self {
            durability,
            run: run.id,
            project: run.assignment.project.to_string_lossy().into_owned(),
            name: run.name().to_owned(),
            folded: serde_json::to_string(run).map_err(Problem::internal)?,
            rows: events.iter().map(row).collect::<serde_json::Result<_>>().map_err(Problem::internal)?,
        })
    }
}

fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Problem::new(format!("the journal holds a record that cannot be read: {error}"), "Upgrade Foredeck.")
    })
}

/// Gives the format version too, which is 0 for a new journal.
fn connect(path: &Path, flags: OpenFlags) -> Result<(Connection, u32)> {
    let opening = |error: rusqlite::Error| Problem::from(error).during(&path.display().to_string());
    let connection = Connection::open_with_flags(path, flags).map_err(opening)?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(opening)?;
    if version > FORMAT_VERSION {
        return Err(Problem::new(
            format!("{} has format {version}; this Foredeck reads up to {FORMAT_VERSION}", path.display()),
            "Upgrade Foredeck. Nothing was changed.",
        ));
    }
    Ok((connection, version))
}

/// Reads a whole journal, if there is one, and changes nothing. A supervisor may be using it.
pub fn examine(path: &Path) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let (connection, _) = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let verdict: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    match verdict.as_str() {
        "ok" => Ok(()),
        _ => Err(Problem::new(format!("{} is damaged", path.display()), START_AFRESH)),
    }
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let (connection, version) = connect(path, OpenFlags::default())?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        // In KiB. The system caches the file too, so more would only hold the same pages twice.
        connection.pragma_update(None, "cache_size", -256)?;
        if version == 0 {
            connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"))?;
        }
        Ok(Self { connection, durability: None })
    }

    pub fn append(&mut self, batches: &[&Batch]) -> Result<Sequence> {
        let is_synced = batches.iter().any(|batch| batch.durability == Durability::Synced);
        let durability = if is_synced { Durability::Synced } else { Durability::Streamed };
        if self.durability != Some(durability) {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability = Some(durability);
        }
        let transaction = self.connection.transaction()?;
        for batch in batches {
            transaction
                .prepare_cached("INSERT INTO runs VALUES (?1, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET folded = ?4")?
                .execute(params![batch.run.0, batch.project, batch.name, batch.folded])?;
            let mut insert = transaction.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)")?;
            for row in &batch.rows {
                insert.execute(params![batch.run.0, row.at, row.step, row.request, row.event])?;
            }
        }
        transaction.commit()?;
        self.newest()
    }

    fn number(&self, query: &str, parameters: impl Params) -> Result<Option<u64>> {
        Ok(self.connection.prepare_cached(query)?.query_row(parameters, |row| row.get(0)).optional()?.flatten())
    }

    pub fn newest(&self) -> Result<Sequence> {
        Ok(self.number("SELECT max(sequence) FROM events", [])?.unwrap_or(0))
    }

    pub fn highest_ids(&self) -> Result<(RunId, RequestId)> {
        let run = self.number("SELECT max(id) FROM runs", [])?;
        let request = self.number("SELECT max(request) FROM events WHERE request IS NOT NULL", [])?;
        Ok((RunId(run.unwrap_or(0)), RequestId(request.unwrap_or(0))))
    }

    pub fn run_of_request(&self, request: RequestId) -> Result<Option<RunId>> {
        Ok(self.number("SELECT run FROM events WHERE request = ?", [request.0])?.map(RunId))
    }

    fn folded(&self, condition: &str, parameters: impl Params) -> Result<Vec<Run>> {
        let mut query = self.connection.prepare_cached(&format!("SELECT folded FROM runs WHERE {condition}"))?;
        let rows = query.query_map(parameters, |row| row.get::<_, String>(0))?;
        rows.map(|text| decode(&text?)).collect()
    }

    pub fn runs(&self, project: Option<&Path>) -> Result<Vec<Run>> {
        self.folded("?1 IS NULL OR project = ?1 ORDER BY id", [project.map(Path::to_string_lossy)])
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        Ok(self.folded("id = ?", [id.0])?.pop())
    }

    pub fn named(&self, project: &Path, name: &str) -> Result<Option<Run>> {
        Ok(self.folded("project = ? AND name = ?", params![project.to_string_lossy(), name])?.pop())
    }

    pub fn names(&self, project: &Path) -> Result<Vec<String>> {
        let mut query = self.connection.prepare_cached("SELECT name FROM runs WHERE project = ?")?;
        let rows = query.query_map([project.to_string_lossy()], |row| row.get(0))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    fn records(&self, condition: &str, parameters: impl Params) -> Result<Vec<Record>> {
        let query = format!("SELECT sequence, run, at, event FROM events WHERE {condition}");
        let mut query = self.connection.prepare_cached(&query)?;
        let rows = query.query_and_then(parameters, |row| {
            let event = decode(&row.get::<_, String>(3)?)?;
            Ok(Record { sequence: row.get(0)?, run: RunId(row.get(1)?), at: row.get(2)?, event })
        })?;
        rows.collect()
    }

    pub fn after(&self, sequence: Sequence, limit: usize) -> Result<Vec<EncodedRecord>> {
        let query = "SELECT sequence, run, at, event FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?";
        let mut query = self.connection.prepare_cached(query)?;
        let rows = query.query_map(params![storable(sequence), limit], |row| {
            Ok(EncodedRecord { sequence: row.get(0)?, run: RunId(row.get(1)?), at: row.get(2)?, event: row.get(3)? })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub fn changing_steps(&self, run: RunId, limit: usize) -> Result<Vec<Record>> {
        let condition = "run = ? AND event ->> '$.step.change' IS NOT NULL ORDER BY step DESC, sequence DESC LIMIT ?";
        self.records(condition, params![run.0, limit])
    }

    pub fn step_forms(&self, run: RunId) -> Result<Vec<Record>> {
        self.records(r#"run = ? AND step > 0 AND event GLOB '{"step":*' ORDER BY step, sequence"#, [run.0])
    }

    pub fn checkpoints(&self, run: RunId) -> Result<Vec<CheckpointId>> {
        let mut query = self.connection.prepare_cached(
            "SELECT DISTINCT coalesce(event ->> '$.checkpoint.checkpoint', event ->> '$.step.checkpoint') AS id
             FROM events WHERE run = ? AND id IS NOT NULL",
        )?;
        query.query_and_then([run.0], |row| row.get::<_, String>(0)?.parse().map_err(Problem::internal))?.collect()
    }

    pub fn records_of(&self, run: RunId) -> Result<Vec<Record>> {
        self.records("run = ? ORDER BY sequence", [run.0])
    }

    pub fn steps(&self, run: RunId, steps: RangeInclusive<StepNumber>, until: Option<Sequence>) -> Result<Vec<Record>> {
        self.records(
            "run = ? AND step BETWEEN ? AND ? AND +sequence <= ? ORDER BY step, sequence",
            params![run.0, storable(*steps.start()), storable(*steps.end()), storable(until.unwrap_or(u64::MAX))],
        )
    }
}

/// SQLite's integers are signed.
fn storable(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}
