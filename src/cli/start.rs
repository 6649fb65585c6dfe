//! `foredeck run`.

use std::process::ExitCode;

use super::run_flags::{RunArguments, assignment};
use super::session::Session;
use super::{attach, follow, json, output, policy, project};
use crate::config::{Folders, Settings};
use crate::problem::Result;
use crate::protocol::{Command, Reply, current_subfolder, expect_reply};
use crate::run::Run;

pub async fn run(folders: &Folders, arguments: RunArguments, as_json: bool) -> Result<ExitCode> {
    let mut assignment = assignment(arguments.clone())?;
    if arguments.issue.is_none() {
        assignment.check()?;
    }
    Settings::load(folders)?;
    let size = arguments.native.then(attach::terminal_size).transpose()?;
    let mut session = Session::open(folders, as_json).await?;
    assignment.project = session.project().await?;
    assignment.subfolder = current_subfolder(&assignment.project);
    policy::warn_if_untrusted(&mut session).await?;
    project::offer_on_first_run(&mut session).await?;
    if let Some(address) = &arguments.issue {
        super::github::take_issue(&mut session, address, &mut assignment).await?;
    }
    if let Some(size) = size {
        let command = Command::StartAttached { assignment: Box::new(assignment), size };
        return attach::hand_over(&mut session, command).await.map(|()| ExitCode::SUCCESS);
    }
    let mut runs =
        match session.client.call(Command::starting(assignment, arguments.attempts, arguments.shards)).await? {
            Reply::Runs { runs, .. } => runs,
            reply => expect_reply!(reply, Reply::Run(run) => vec![*run])?,
        };
    if let Some(group) = runs.pop_if(|run| run.assignment.is_group) {
        return report_group(&mut session, group, &runs, arguments.wait).await;
    }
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
        run.problem.iter().filter(|_| run.is_held()).for_each(|hold| output::complain("warning", hold));
        problem = problem.or(run.failure().cloned());
    }
    if as_json {
        output::json(&if arguments.attempts.is_some() { described.into() } else { described.remove(0) });
    }
    problem.inspect(|problem| output::complain("error", problem)).inspect(|_| codes.push(1));
    // Of several attempts, one that is ready is enough; else one that waits says the most.
    Ok(ExitCode::from([0, 3, 1].into_iter().find(|code| codes.contains(code)).unwrap_or(0)))
}

async fn report_group(session: &mut Session, mut group: Run, shards: &[Run], waits: bool) -> Result<ExitCode> {
    shards.iter().filter(|_| !session.json).for_each(|shard| output::line(shard.name()));
    output::note(&format!(
        "Their group is {}. Use that name to wait for, message, pause or land them all.",
        group.name()
    ));
    let mut code = u8::from(shards.iter().all(|shard| shard.failure().is_some()));
    if waits {
        (group, code) = follow::until_stopped(session, group.name(), None).await?;
        if !session.json {
            output::line(&group.state().to_string());
        }
    }
    let runs = session.runs(false).await?;
    if session.json {
        output::json(&runs.iter().filter(|run| run.is_shard_of(&group)).map(|run| json::among(run, &runs)).collect());
    }
    let problem = shards.iter().find_map(Run::failure).or(group.problem.as_ref()).filter(|_| code != 0);
    problem.inspect(|problem| output::complain("error", problem));
    Ok(ExitCode::from(code))
}
