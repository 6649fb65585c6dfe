//! `foredeck run`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::arguments::RunArguments;
use super::session::Session;
use super::{follow, json, output, policy, project};
use crate::config::{Folders, Settings};
use crate::limits::{LONGEST_TEXT, read_within, text_too_long};
use crate::problem::{FileContext, Problem, Result};
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{Assignment, Budget, Goal};

/// What the flags say, for `batch` and `watch` too. The project and the issue are left to the caller.
pub fn assignment(arguments: RunArguments) -> Result<Assignment> {
    let task = if arguments.task.as_deref() == Some("-") {
        read_input("the task")?
    } else {
        arguments.task.unwrap_or_default()
    };
    Ok(Assignment {
        task: if task.trim().is_empty() { task } else { with_images(task, &arguments.image)? },
        name: arguments.name.unwrap_or_default(),
        agent: arguments.agent.unwrap_or_default(),
        approve: arguments.approve,
        goal: arguments.goal.read(Goal::default())?,
        model: arguments.model.filter(|model| !model.is_empty()),
        from: arguments.from,
        budget: Budget { steps: arguments.max_steps, minutes: arguments.max_minutes, cost: arguments.max_cost },
        plan_first: arguments.plan,
        host: arguments.host,
        sandbox: arguments.sandbox,
        whole_home: arguments.whole_home,
        ..Assignment::default()
    })
}

pub async fn run(folders: &Folders, arguments: RunArguments, as_json: bool) -> Result<ExitCode> {
    let mut assignment = assignment(arguments.clone())?;
    if arguments.issue.is_none() {
        assignment.check()?;
    }
    Settings::load(folders)?;
    let mut session = Session::open(folders, as_json).await?;
    assignment.project = session.project().await?;
    policy::warn_if_untrusted(&mut session).await?;
    project::offer_on_first_run(&mut session).await?;
    if let Some(address) = &arguments.issue {
        super::github::take_issue(&mut session, address, &mut assignment).await?;
    }
    let runs = match (arguments.attempts, Box::new(assignment)) {
        (Some(attempts), assignment) => {
            expect_reply!(session.client.call(Command::Attempt { assignment, attempts }).await?, Reply::Runs { runs, .. } => runs)?
        }
        (None, assignment) => {
            expect_reply!(session.client.call(Command::Start(assignment)).await?, Reply::Run(run) => vec![*run])?
        }
    };
    runs.iter().filter(|_| !as_json).for_each(|run| output::line(run.name()));
    runs.iter().take(1).flat_map(|run| &run.caveats).for_each(|caveat| output::note(&format!("warning: {caveat}.")));
    let (mut described, mut codes, mut problem) = (Vec::new(), Vec::new(), None);
    for mut run in runs {
        if arguments.wait {
            let code;
            (run, code) = follow::until_stopped(&mut session, run.name(), None).await?;
            codes.push(code);
            if !as_json {
                output::line(&run.state().to_string());
            }
        }
        described.push(json::run(&run));
        problem = problem.or(run.problem);
    }
    if as_json {
        output::json(&if arguments.attempts.is_some() { described.into() } else { described.remove(0) });
    }
    problem.inspect(|problem| output::complain("error", problem)).inspect(|_| codes.push(1));
    // Of several attempts, one that is ready is enough; else one that waits says the most.
    Ok(ExitCode::from([0, 3, 1].into_iter().find(|code| codes.contains(code)).unwrap_or(0)))
}

/// The supervisor attaches the images that a message names.
pub fn with_images(mut text: String, images: &[PathBuf]) -> Result<String> {
    for image in images {
        text += &format!("\n@\"{}\"", image.canonicalize().at("find", image)?.display());
    }
    Ok(text)
}

pub fn read_input(what: &str) -> Result<String> {
    let bytes = read_within(std::io::stdin(), LONGEST_TEXT).at("read", "stdin".as_ref())?;
    let text = crate::text::decode(&bytes.ok_or_else(|| text_too_long(what))?);
    text.map(|text| text.trim_end().to_owned())
        .ok_or_else(|| Problem::usage(format!("{what} on stdin is not text"), "Give it as UTF-8."))
}
