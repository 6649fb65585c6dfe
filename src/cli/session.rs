//! A command's connection to the supervisor.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output;
use crate::config::{Folders, Settings};
use crate::problem::{Problem, ProblemKind, Result};
use crate::protocol::{self, Client, Command, Order, Reply, expect_reply};
use crate::run::{Feed, Lag, Run, RunId, State, StepNumber};

const MOST_WARNINGS: usize = 5;

pub struct Session {
    pub client: Client,
    pub json: bool,
}

impl Session {
    /// Broken settings only warn here: they must not keep anyone from pausing or accepting a run.
    pub async fn open(folders: &Folders, json: bool) -> Result<Self> {
        let warnings = Settings::load(folders).map_or_else(|problem| vec![problem], |settings| settings.warnings);
        warnings.iter().for_each(|warning| output::complain("warning", warning));
        Ok(Self { client: protocol::connect_or_start(folders).await?, json })
    }

    pub async fn project(&mut self) -> Result<PathBuf> {
        self.client.current_project().await
    }

    pub async fn runs(&mut self, of_all_projects: bool) -> Result<Vec<Run>> {
        let project = if of_all_projects { None } else { Some(self.project().await?) };
        expect_reply!(self.client.call(Command::List { project }).await?, Reply::Runs { runs, .. } => runs)
    }

    /// A checkout that cannot be read is no reason not to show the runs.
    pub async fn lags(&mut self) -> Result<Vec<Lag>> {
        let project = self.project().await?;
        Ok(if let Ok(Reply::Lags(lags)) = self.client.call(Command::Lags { project }).await {
            lags
        } else {
            Vec::new()
        })
    }

    pub async fn find(&mut self, name: &str) -> Result<Run> {
        let project = self.project().await?;
        let found = self.client.call(Command::Find { project, name: name.to_owned() }).await;
        if found.is_err() {
            self.warn_of_moved_projects(|run| run.name() == name).await;
        }
        expect_reply!(found?, Reply::Run(run) => *run)
    }

    /// Runs belong to a path, so moving a project seems to lose them. For when some were expected and not found.
    pub async fn warn_of_moved_projects(&mut self, is_sought: impl Fn(&Run) -> bool) {
        let mut runs = self.runs(true).await.unwrap_or_default();
        runs.retain(|run| is_sought(run) && run.phase != State::Discarded && run.unaccepted().files > 0);
        for Run { assignment, .. } in runs.iter().filter(|run| !run.assignment.project.exists()).take(MOST_WARNINGS) {
            let (project, workspace) = (assignment.project.display(), assignment.workspace.display());
            let cause = format!("{} has unaccepted changes for {project}, which is gone", assignment.name);
            let remedy = format!("If you moved the project, move it back to accept them. They are in {workspace}.");
            output::complain("warning", &Problem::new(cause, remedy));
        }
    }

    pub async fn feed(&mut self, run: RunId, first: StepNumber, last: StepNumber) -> Result<Feed> {
        let reply = self.client.call(Command::Steps { run, first, last }).await?;
        expect_reply!(reply, Reply::Records(records) => Feed::of_records(&records))
    }

    pub async fn steer(&mut self, name: &str, order: Order) -> Result<Reply> {
        let run = self.find(name).await?.id;
        self.client.call(Command::Steer { run, order }).await
    }

    /// Prints a result in the form that was asked for.
    pub fn print(&self, value: &Value, text: &str) {
        if self.json { output::json(value) } else { output::line(text) }
    }
}

/// Sends no greeting, so that it can stop a supervisor of any version.
pub async fn shut_down(folders: &Folders, json: bool) -> Result<()> {
    let mut client = protocol::connect(&folders.socket()?).await;
    if let Some(client) = &mut client {
        client
            .call(Command::Shutdown)
            .await
            .map(drop)
            .or_else(|problem: Problem| if problem.is(ProblemKind::Disconnected) { Ok(()) } else { Err(problem) })?;
        // The connection ends when the process does.
        while client.receive().await.is_ok() {}
    }
    match (json, client.is_some()) {
        (true, stopped) => output::json(&json!({"stopped": stopped})),
        (false, true) => output::line("Stopped the supervisor. Runs that were working are paused."),
        (false, false) => output::line("The supervisor is not running."),
    }
    Ok(())
}
