//! The command line: arguments and printing. It also launches the dashboard and the supervisor.

mod adopt;
mod arguments;
mod attach;
mod batch;
mod bridge;
mod changes;
mod decide;
mod demo;
mod doctor;
mod export;
mod follow;
mod github;
mod goal;
mod help;
mod history;
mod import;
mod inspect;
mod json;
mod land;
mod manual;
mod output;
mod policy;
mod project;
mod relay;
mod report;
mod review;
mod run_flags;
mod session;
mod skills;
mod start;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::config::Folders;
use crate::problem::{Problem, ProblemKind, Result};
use crate::protocol::Order;
use crate::run::Decision;
use arguments::{Arguments, Command};
use session::Session;

/// As a main thread has. A debug build needs more than the runtime's default for a run's task.
const STACK: usize = 8 << 20;

pub fn main() -> ExitCode {
    let matches = help::with_groups(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut builder = match arguments.command {
        Some(Command::Contain { task }) => return crate::sandbox::perform(task),
        Some(Command::Hook { socket, interface: true, listen, .. }) => return crate::acp::run_hook(&socket, listen),
        Some(Command::Terminal { program, arguments }) => {
            let error = crate::process::run_in_terminal(&program, &arguments);
            output::note(&format!("cannot run {}: {error}", program.display()));
            return ExitCode::from(127);
        }
        Some(Command::Supervisor { .. }) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let outcome =
        builder.enable_all().thread_stack_size(STACK).build().map_err(Problem::internal).and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(arguments));
            // A read from stdin would otherwise hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|problem| {
        output::complain("error", &problem);
        ExitCode::from(if problem.is(ProblemKind::Usage) { 2 } else { 1 })
    })
}

async fn dispatch(Arguments { selected, all, json, command }: Arguments) -> Result<ExitCode> {
    let folders = || Folders::locate()?.create();
    match (command, selected) {
        (Some(_), Some(word)) => {
            return Err(Problem::usage(
                format!("`{word}` stands before the command"),
                "Put the command first; see `foredeck --help`.",
            ));
        }
        (Some(_), None) if all => {
            return Err(Problem::usage(
                "`--all` stands before the command",
                "Put the command first, as in `foredeck list --all`.",
            ));
        }
        (None, selected) => crate::tui::open(folders()?, selected, all).await?,
        (Some(Command::Keeper { program, arguments, writable }), _) => {
            return Ok(crate::process::keeper::keep(&program, &arguments, &writable).await);
        }
        (Some(Command::Mcp { socket, token }), _) => bridge::serve(socket, token).await?,
        (Some(Command::Hook { socket, token, .. }), _) => bridge::hook(socket, token).await?,
        (Some(Command::Demo), _) => return demo::run().await,
        (Some(Command::Agent { sessions, demo }), _) => {
            crate::builtin::serve(Folders::locate()?, sessions, demo.then_some(crate::demo::reply)).await?
        }
        (Some(Command::Supervisor { foreground }), _) => crate::supervisor::serve(folders()?, foreground).await?,
        (Some(Command::Relay), _) => relay::relay(&folders()?).await?,
        (Some(Command::Explain { command, approve }), _) => {
            policy::explain(&Folders::locate()?, command, approve, json)?
        }
        (Some(Command::Doctor(arguments)), _) => return doctor::doctor(&Folders::locate()?, &arguments, json).await,
        (Some(Command::Skills), _) => skills::list(&Folders::locate()?, json)?,
        (Some(Command::Completions { shell }), _) => manual::completions(shell),
        (Some(Command::Man), _) => manual::man()?,
        (Some(Command::Licences), _) => output::raw(two_face::acknowledgement::listing().to_md().as_bytes()),
        (Some(Command::Shutdown), _) => session::shut_down(&folders()?, json).await?,
        (Some(Command::Run(arguments)), _) => return start::run(&folders()?, arguments, json).await,
        (Some(Command::Batch(arguments)), _) => return batch::run(&folders()?, arguments, json).await,
        (Some(command), _) => return use_session(&mut Session::open(&folders()?, json).await?, command).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn use_session(session: &mut Session, command: Command) -> Result<ExitCode> {
    match command {
        Command::List { all } => inspect::list(session, all).await?,
        Command::Show { run } => inspect::show(session, &run).await?,
        Command::Inbox { all } => inspect::inbox(session, all).await?,
        Command::Log { run, follow, play, speed } => {
            follow::log(session, &run, follow, speed.or(play.then_some(1.0))).await?
        }
        Command::Import(arguments) => import::import(session, arguments).await?,
        Command::Attach { run } => attach::attach(session, &run).await?,
        Command::Adopt(arguments) => adopt::adopt(session, arguments).await?,
        Command::Export(arguments) => export::export(session, arguments).await?,
        Command::Search(arguments) => history::search(session, arguments).await?,
        Command::History { all } => history::history(session, all).await?,
        Command::Wait { run, timeout } => return follow::wait(session, &run, timeout).await,
        Command::Approve(arguments) => decide::approve(session, arguments).await?,
        Command::Trust => policy::trust(session).await?,
        Command::Deny { id, reason } => decide::decide(session, &id, Decision::Deny { reason }).await?,
        Command::Answer { id, text } => decide::decide(session, &id, Decision::Answer { text }).await?,
        Command::Say { run, text, now, image } => {
            let text = if text == "-" { run_flags::read_input("the message")? } else { text };
            decide::steer(session, &run, Order::Say { text: run_flags::with_images(text, &image)?, now }).await?
        }
        Command::Init { yes, claude_rules, auto } => project::init(session, yes, claude_rules, auto).await?,
        Command::Rules { remove } => policy::rules(session, remove).await?,
        Command::Land(arguments) => return land::land(session, arguments).await,
        Command::Preview { run, stop } => decide::steer(session, &run, Order::Preview { on: !stop }).await?,
        Command::Archive { run } => decide::steer(session, &run, Order::Archive).await?,
        Command::Workflow { run, approve, refine } => skills::workflow(session, &run, approve, refine).await?,
        Command::Pause { run } => decide::steer(session, &run, Order::Pause).await?,
        Command::Resume { run: Some(run), .. } => decide::steer(session, &run, Order::Resume).await?,
        Command::Resume { run: None, .. } => decide::resume_all(session).await?,
        Command::Model { run, model: Some(model) } => {
            decide::steer(session, &run, Order::ChooseModel { model }).await?
        }
        Command::Set(arguments) => decide::set(session, arguments).await?,
        Command::Model { run, model: None } => inspect::models(session, &run).await?,
        Command::Discard { run, force } => decide::steer(session, &run, Order::Discard { force, shown: None }).await?,
        Command::Goal(command) => goal::show_or_edit(session, command).await?,
        Command::Diff { run, step } => changes::diff(session, &run, step).await?,
        Command::Rollback(arguments) => changes::roll_back(session, arguments).await?,
        Command::Accept(arguments) => changes::accept(session, arguments).await?,
        Command::Reject(selection) => changes::reject(session, selection).await?,
        Command::Sync { run } => changes::sync(session, &run).await?,
        Command::Fork(arguments) => changes::fork(session, arguments).await?,
        Command::Compare { run } => review::compare(session, &run).await?,
        Command::Review(arguments) => review::review(session, arguments).await?,
        Command::Brief { run } => review::brief(session, run).await?,
        Command::Gc { dry_run, force } => upkeep::collect(session, dry_run, force).await?,
        Command::Watch(arguments) => github::watch(session, arguments).await?,
        Command::Run(_)
        | Command::Demo
        | Command::Agent { .. }
        | Command::Batch(_)
        | Command::Completions { .. }
        | Command::Man
        | Command::Licences
        | Command::Doctor(_)
        | Command::Skills
        | Command::Explain { .. }
        | Command::Shutdown
        | Command::Supervisor { .. }
        | Command::Relay
        | Command::Keeper { .. }
        | Command::Contain { .. }
        | Command::Hook { .. }
        | Command::Terminal { .. }
        | Command::Mcp { .. } => {}
    }
    Ok(ExitCode::SUCCESS)
}
