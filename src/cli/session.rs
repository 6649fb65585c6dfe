//! A command's connection to the supervisor.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output;
use crate::config::{Folders, Settings};
use crate::problem::{Problem, Result};
use crate::protocol::{self, Client, Command, Order, Reply, expect_reply};
use crate::run::{Feed, Run, RunId, StepNumber};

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

    pub async fn find(&mut self, name: &str) -> Result<Run> {
        let project = self.project().await?;
        expect_reply!(self.client.call(Command::Find { project, name: name.to_owned() }).await?, Reply::Run(run) => *run)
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
            .or_else(|problem: Problem| if problem == Client::disconnected() { Ok(()) } else { Err(problem) })?;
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
