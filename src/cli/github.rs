//! `run --issue`, `accept --pr` and `watch`.

use std::io::IsTerminal;

use clap::Args;
use clap::builder::Resettable;
use serde_json::{Value, json};

use super::run_flags::{self, RunArguments};
use super::session::Session;
use super::{output, policy};
use crate::problem::{Problem, Result};
use crate::protocol::{Command, GithubCommand, Reply, expect_reply};
use crate::run::{Assignment, Outgoing, PullRequestWishes, Run, WatchOrder, WatchStatus};
use crate::text::name_some;

/// Flags of `run` that make no sense for runs which mentions start.
const NOT_FOR_WATCH: &[&str] = &["issue", "name", "from", "attempts", "wait", "native"];

#[derive(Args)]
#[command(mut_args = for_watch)]
pub struct WatchArguments {
    /// The word that starts a run
    #[arg(long, value_name = "WORD", default_value = "/foredeck")]
    trigger: String,
    /// Open a pull request for each run that ends ready, without your review
    #[arg(long)]
    pr: bool,
    /// Only say whether this project is watched, and how
    #[arg(long, conflicts_with = "stop")]
    status: bool,
    /// Stop watching. Runs that have begun go on, and are answered
    #[arg(long)]
    stop: bool,
    #[command(flatten)]
    run: RunArguments,
}

fn for_watch(argument: clap::Arg) -> clap::Arg {
    match argument.get_id().as_str() {
        "task" => clap::Arg::new("task")
            .long("instructions")
            .value_name("TEXT")
            .help("Words of your own, put before every task")
            .help_heading(Resettable::Reset),
        id if NOT_FOR_WATCH.contains(&id) => {
            // A switch that is not given is parsed too, as "false".
            let is_switch = !argument.get_action().takes_values();
            let refuse =
                move |text: &str| (is_switch && text == "false").then_some(false).ok_or("it is for `run` only");
            argument.hide(true).value_parser(refuse)
        }
        _ => argument,
    }
}

async fn call(session: &mut Session, command: GithubCommand) -> Result<Reply> {
    session.client.call(Command::Github(command)).await
}

pub async fn take_issue(session: &mut Session, address: &str, assignment: &mut Assignment) -> Result<()> {
    let command = GithubCommand::ReadIssue { project: assignment.project.clone(), address: address.to_owned() };
    expect_reply!(call(session, command).await?, Reply::Issue(task) => task.assign_to(assignment))
}

async fn outgoing(session: &mut Session, name: &str, wishes: PullRequestWishes, dry_run: bool) -> Result<Outgoing> {
    let command = GithubCommand::Publish { run: session.find(name).await?.id, wishes, dry_run };
    expect_reply!(call(session, command).await?, Reply::Outgoing(outgoing) => *outgoing)
}

fn described(outgoing: &Outgoing) -> Value {
    let Outgoing { route, commits, changes, title, body, pull_request, notes, .. } = outgoing;
    json!({
        "repository": route.repository,
        "remote": route.remote,
        "branch": route.branch,
        "base": route.base,
        "commits": commits,
        "changes": changes,
        "title": title,
        "body": body,
        "pull_request": pull_request,
        "notes": notes,
    })
}

pub async fn preview(session: &mut Session, name: &str, wishes: PullRequestWishes) -> Result<()> {
    let outgoing = outgoing(session, name, wishes, true).await?;
    let shown = outgoing.body.lines().filter(|line| !line.starts_with("<!--"));
    let body: String = shown.map(|line| format!("\n  {line}").trim_end_matches(' ').to_owned()).collect();
    session.print(
        &described(&outgoing),
        &format!("{}\nDescription:{body}\nNothing was sent.", outgoing.lines().join("\n")),
    );
    Ok(())
}

pub async fn publish(session: &mut Session, name: &str, wishes: PullRequestWishes, is_confirmed: bool) -> Result<()> {
    let preview = outgoing(session, name, wishes.clone(), true).await?;
    let asks = !is_confirmed && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let show = if asks || session.json { output::note } else { output::line };
    show(&preview.lines().join("\n"));
    let is_up_to_date = preview.commits.is_empty() && preview.pull_request.is_some();
    if asks && !is_up_to_date && !output::confirm("Push?") {
        return Err(Problem::new("nothing was pushed", "Answer y, or pass --yes, to go ahead."));
    }
    let sent = outgoing(session, name, PullRequestWishes { previewed: Some(preview.files), ..wishes }, false).await?;
    let url = sent.pull_request.as_ref().map_or("", |pull_request| &pull_request.url);
    let verb = match preview.pull_request {
        Some(_) if sent.commits.is_empty() => "Up to date:",
        Some(_) => "Pushed to",
        None => "Opened",
    };
    session.print(&described(&sent), &format!("{verb} {url}"));
    Ok(())
}

pub async fn watch(session: &mut Session, arguments: WatchArguments) -> Result<()> {
    let project = session.project().await?;
    let command = match arguments {
        WatchArguments { stop: true, .. } => GithubCommand::StopWatching { project },
        WatchArguments { status: true, .. } => GithubCommand::ShowWatcher { project },
        WatchArguments { trigger, pr, run, .. } => {
            policy::warn_if_untrusted(session).await?;
            let assignment = Assignment { project, ..run_flags::assignment(run)? };
            GithubCommand::StartWatching(Box::new(WatchOrder { trigger, opens_pull_requests: pr, assignment }))
        }
    };
    let Some(status) = expect_reply!(call(session, command).await?, Reply::Watcher(status) => status)? else {
        session.print(&json!({"watching": false}), "This project is not watched.");
        return Ok(());
    };
    let WatchStatus { order, repository, users, trouble } = *status;
    let then = if order.opens_pull_requests { "opens its pull request" } else { "waits for your review" };
    session.print(
        &json!({"watching": true, "repository": repository, "trigger": order.trigger, "users": users,
                "pr": order.opens_pull_requests, "error": trouble}),
        &format!(
            "Watching {repository} for {} from {}.\nEach run {then}. `foredeck watch --stop` ends this.",
            order.trigger,
            name_some(&users, 10)
        ),
    );
    trouble.inspect(|problem| output::complain("warning", problem));
    Ok(())
}

/// "accepted (#12 merged)".
pub fn state(run: &Run) -> String {
    let pull_request = run.github.pull_request.as_ref().map(|pull_request| format!(" ({})", pull_request.label()));
    let attached = if run.conversation.is_attached { ", attached" } else { "" };
    format!("{}{attached}{}", run.state(), pull_request.unwrap_or_default())
}

/// The lines of `show`.
pub fn fields(run: &Run) -> Vec<(&'static str, String)> {
    let issue = run.assignment.issue.as_ref().map(|issue| ("Issue", issue.url.clone()));
    let pull_request = run.github.pull_request.as_ref().map(|it| ("PR", format!("{}  {}", it.label(), it.url)));
    let trouble = run.github.trouble.as_ref().map(|problem| ("GitHub", problem.to_string()));
    [issue, pull_request, trouble].into_iter().flatten().collect()
}
