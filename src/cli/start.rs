//! `foredeck run`.

use std::io::Read;
use std::process::ExitCode;

use super::arguments::RunArguments;
use super::session::Session;
use super::{follow, json, output};
use crate::config::{Folders, Settings};
use crate::problem::{Problem, Result};
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{Assignment, Goal};

pub async fn run(folders: &Folders, arguments: RunArguments, as_json: bool) -> Result<ExitCode> {
    let mut assignment = Assignment {
        task: if arguments.task == "-" { read_task()? } else { arguments.task },
        name: arguments.name.unwrap_or_default(),
        agent: arguments.agent.unwrap_or_default(),
        approve: arguments.approve,
        goal: arguments.goal.read(Goal::default())?,
        model: arguments.model,
        from: arguments.from,
        ..Assignment::default()
    };
    assignment.check()?;
    Settings::load(folders)?;
    let mut session = Session::open(folders, as_json).await?;
    assignment.project = session.project().await?;
    let run = expect_reply!(session.client.call(Command::Start(Box::new(assignment))).await?, Reply::Run(run) => *run)?;
    if !as_json {
        output::line(run.name());
    }
    if arguments.wait {
        return follow::wait(&mut session, run.name(), None).await;
    }
    if as_json {
        output::json(&json::run(&run));
    }
    run.problem.map_or(Ok(ExitCode::SUCCESS), Err)
}

fn read_task() -> Result<String> {
    let mut bytes = Vec::new();
    let text = std::io::stdin().read_to_end(&mut bytes).ok().and_then(|_| crate::text::decode(&bytes));
    text.map(|text| text.trim_end().to_owned())
        .ok_or_else(|| Problem::usage("the task on stdin is not text", "Give it as UTF-8."))
}
