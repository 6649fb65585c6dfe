//! Commands on a run's files: `diff`, `rollback`, `accept`, `reject`, `sync` and `fork`.

use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{ArgGroup, Args};
use serde_json::json;

use super::session::Session;
use super::{github, json, output};
use crate::problem::{Problem, Result};
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{
    Bytes, CommitWishes, Destination, Extent, FilePath, Finding, Outcome, Pick, PullRequestWishes, Run, State,
    StepNumber,
};
use crate::text::{count, name_some, one_line};

#[derive(Args)]
pub struct Selection {
    pub run: String,
    /// Only these files or folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this hunk of the one PATH, counted from 1 as `diff` prints them. Repeatable
    #[arg(long = "hunk", value_name = "N", requires = "paths")]
    hunks: Vec<usize>,
    /// Only this added line of the one PATH, with the line that it replaces. A negative N is a removed line. Repeatable
    #[arg(
        long = "line",
        value_name = "N",
        requires = "paths",
        conflicts_with = "hunks",
        allow_negative_numbers = true
    )]
    lines: Vec<isize>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("commits").args(["commit", "branch", "pr"]).multiple(true)))]
pub struct AcceptArguments {
    #[command(flatten)]
    selection: Selection,
    /// Also commit the run's changes, and only those, on your current branch
    #[arg(long, conflicts_with_all = ["branch", "pr"])]
    commit: bool,
    /// Commit to this new branch instead, leaving your files alone. With --pr, the branch to push
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The commit's message; by default the agent's own, or else one that names the files
    #[arg(long, short, value_name = "TEXT", requires = "commits")]
    message: Option<String>,
    /// Skip your pre-commit and commit-msg hooks
    #[arg(long, requires = "commits")]
    no_verify: bool,
    /// Keep the agent's separate commits instead of making one
    #[arg(long, requires = "commits", conflicts_with = "pr")]
    keep_commits: bool,
    /// Even though its goal is not met, a protected file has changed, or your checkout lacks a run that it builds on
    #[arg(long)]
    force: bool,
    /// Take the run's latest accept back out of your checkout
    #[arg(long, conflicts_with_all = ["paths", "commits", "force"])]
    undo: bool,
    /// Push a branch and open a pull request on GitHub instead, or push to the one that the run has
    #[arg(long, conflicts_with_all = ["hunks", "lines"], help_heading = "Pull request")]
    pr: bool,
    /// The branch to merge into; by default the one that the run started on
    #[arg(long, value_name = "BRANCH", requires = "pr", help_heading = "Pull request")]
    base: Option<String>,
    /// Open it as a draft
    #[arg(long, requires = "pr", help_heading = "Pull request")]
    draft: bool,
    /// Only show the commits and files that would be pushed, and the description
    #[arg(long, requires = "pr", help_heading = "Pull request")]
    dry_run: bool,
    /// Do not ask after the preview. It asks only in a terminal
    #[arg(long, short, requires = "pr", help_heading = "Pull request")]
    yes: bool,
}

#[derive(Args)]
pub struct ForkArguments {
    run: String,
    /// What the new run should do differently
    text: Option<String>,
    /// The step; by default the files as they are
    #[arg(long, value_name = "N")]
    at: Option<StepNumber>,
    /// By default the same agent
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    name: Option<String>,
}

pub async fn diff(session: &mut Session, name: &str, step: Option<StepNumber>) -> Result<()> {
    let run = session.find(name).await?;
    let reply = session.client.call(Command::Patch { run: run.id, step }).await?;
    let (patch, left_out) = expect_reply!(reply, Reply::Patch { patch, left_out } => (patch, left_out))?;
    if session.json {
        let exact = str::from_utf8(&patch.0).is_err().then(|| BASE64_STANDARD.encode(&patch.0));
        let left_out: Vec<_> = left_out.iter().map(ToString::to_string).collect();
        output::json(&json!({"patch": String::from_utf8_lossy(&patch.0), "patch_base64": exact, "left_out": left_out}));
    } else if patch.0.is_empty() && step.is_none() && !run.acceptances.is_empty() {
        output::note(&format!(
            "Nothing is left to accept. `foredeck export {name} --format markdown` shows what it changed."
        ));
    } else if std::io::stdout().is_terminal() {
        output::raw(crate::text::visible(&patch.to_string()).as_bytes());
    } else {
        output::raw(&patch.0);
    }
    if !left_out.is_empty() {
        output::note(&format!(
            "warning: too large for checkpoints, so not in this patch: {}",
            name_some(&left_out, 10)
        ));
    }
    if step.is_none() {
        run.accept_notes(false).iter().for_each(|note| output::note(&note.replace('\n', "\\n")));
    }
    Ok(())
}

#[derive(Args)]
pub struct RollbackArguments {
    run: String,
    /// The step; 0 is the start
    #[arg(long, value_name = "N")]
    to: StepNumber,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Words for the agent, delivered when the run is resumed
    #[arg(long, value_name = "TEXT", conflicts_with = "dry_run")]
    note: Option<String>,
    /// Have the agent forget what came after that step, if it can. This is the default in a terminal
    #[arg(long)]
    rewind: bool,
    /// Let the agent remember it. For Claude Code and Codex, this is the default in a script
    #[arg(long, conflicts_with = "rewind")]
    keep_conversation: bool,
}

pub async fn roll_back(session: &mut Session, arguments: RollbackArguments) -> Result<()> {
    let RollbackArguments { run: name, to, dry_run, note, rewind: asks_to_rewind, keep_conversation } = arguments;
    let is_typed = !session.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let rewind = (asks_to_rewind || keep_conversation || is_typed).then_some(!keep_conversation);
    let order = Order::RollBack { to, dry_run, note, rewind };
    let report = expect_reply!(session.steer(&name, order).await?, Reply::RolledBack(report) => report)?;
    if asks_to_rewind && !report.rewinds {
        output::note("note: this conversation cannot be rewound, so the agent is told what was undone.");
    }
    let files = count(report.changes.len(), "file");
    let headline = match dry_run {
        true => format!("Rolling {name} back to step {to} would change {files}."),
        false => format!("Rolled {name} back to step {to}, changing {files}. It is paused."),
    };
    let warning = report
        .accept_warning(&format!("`foredeck accept {name} --undo`"))
        .map(|warning| format!("\n{warning}"))
        .unwrap_or_default();
    session.print(&json!(report), &(with_rows(headline, report.lines()) + &warning));
    Ok(())
}

/// A file's name may hold a line break, which must not pass for another row.
fn with_rows(headline: String, rows: impl IntoIterator<Item = String>) -> String {
    rows.into_iter().fold(headline, |text, row| text + "\n  " + &row.replace('\n', "\\n"))
}

/// A path as git takes it: from the current folder. Links are not followed, and it need not exist.
fn in_project(run: &Run, path: &Path) -> Result<FilePath> {
    let mut full = PathBuf::new();
    for component in std::env::current_dir().map_err(Problem::internal)?.join(path).components() {
        if component == Component::ParentDir {
            full.pop();
        } else {
            full.push(component);
        }
    }
    // The way to the project may lead through a link.
    let is_top = |folder: &&Path| {
        [&run.assignment.workspace, &run.assignment.project]
            .into_iter()
            .any(|top| folder == top || folder.canonicalize().is_ok_and(|real| real == *top))
    };
    let inside = full.ancestors().filter(is_top).last().and_then(|top| full.strip_prefix(top).ok());
    let inside = full.strip_prefix(&run.assignment.workspace).ok().or(inside);
    let outside =
        || Problem::new(format!("{} is outside the project", path.display()), "Name a file that the run changed.");
    Ok(Bytes(inside.ok_or_else(outside)?.to_owned().into_os_string().into_vec()))
}

/// `verb` says what is to be done with them.
async fn picks(session: &mut Session, selection: &Selection, verb: &str) -> Result<Vec<Pick>> {
    let run = session.find(&selection.run).await?;
    let paths = selection.paths.iter().map(|path| in_project(&run, path)).collect::<Result<Vec<_>>>()?;
    let is_whole = selection.hunks.is_empty() && selection.lines.is_empty();
    if is_whole && paths.is_empty() {
        return Ok(Vec::new());
    } else if !is_whole && paths.len() != 1 {
        return Err(Problem::usage("--hunk and --line go with one path", "Name the file that you mean."));
    }
    // Hunks are counted as `diff` prints them, and that shows edits by hand.
    session.client.call(Command::Look { run: run.id }).await?;
    let reply = session.client.call(Command::Review { run: run.id, extent: Extent::Run, with_findings: false }).await?;
    let files = expect_reply!(reply, Reply::Review { files, .. } => files)?;
    if is_whole {
        let is_named = |path: &FilePath| paths.iter().any(|named| path.is_within(named));
        for (old, new) in files.into_iter().filter_map(|file| Some((file.renamed_from?, file.change.path))) {
            if is_named(&old) != is_named(&new) {
                let other = if is_named(&old) { &new } else { &old };
                let warning = format!("warning: {old} was renamed to {new}. To {verb} all of it, also name {other}.");
                output::note(&warning.replace('\n', "\\n"));
            }
        }
        return Ok(paths.into_iter().map(|path| Pick { path, lines: None }).collect());
    }
    let path = &paths[0];
    let file = files.iter().find(|file| file.change.path == *path);
    let mut picks = Vec::new();
    for &number in &selection.hunks {
        let file = file.filter(|file| (1..=file.hunks.len()).contains(&number));
        let missing =
            || Problem::new(format!("{path} has no hunk {number}"), "`foredeck diff` shows its hunks; the first is 1.");
        picks.extend(file.ok_or_else(missing)?.picks(Some(number - 1)));
    }
    for &number in &selection.lines {
        let (old, new) =
            if number < 0 { (Some(number.unsigned_abs()), None) } else { (None, Some(number.unsigned_abs())) };
        let remedy = "`foredeck diff` shows the lines that changed. A renamed file goes whole.";
        let missing = || Problem::new(format!("{path} has no changed line {number}"), remedy);
        picks.push(file.and_then(|file| file.pick_line(old, new)).ok_or_else(missing)?);
    }
    Ok(picks)
}

async fn exchange(session: &mut Session, name: &str, order: Order) -> Result<Outcome> {
    let outcome = expect_reply!(session.steer(name, order).await?, Reply::Outcome(outcome) => outcome)?;
    let changes =
        outcome.changes.iter().map(|change| format!("{}  +{} −{}", change.path, change.added, change.removed));
    let conflicts = outcome.conflicts.iter().map(|path| format!("conflict: {path}"));
    session.print(
        &json!(outcome),
        &with_rows(format!("{}.", outcome.summary), changes.chain(conflicts).chain(outcome.notes())),
    );
    Ok(outcome)
}

pub async fn accept(session: &mut Session, arguments: AcceptArguments) -> Result<()> {
    let AcceptArguments {
        selection,
        commit,
        branch,
        message,
        no_verify,
        keep_commits,
        force,
        undo,
        pr,
        base,
        draft,
        dry_run,
        yes,
    } = arguments;
    if pr {
        let paths = picks(session, &selection, "accept").await?.into_iter().map(|pick| pick.path).collect();
        let wishes = PullRequestWishes {
            paths,
            branch,
            base,
            message,
            no_verify,
            draft,
            force,
            despite_goal: false,
            previewed: None,
        };
        return match dry_run {
            true => github::preview(session, &selection.run, wishes).await,
            false => github::publish(session, &selection.run, wishes, yes).await,
        };
    }
    let wishes = CommitWishes { message, no_verify, keep_commits };
    let destination = match branch {
        Some(name) => Destination::Branch { name, wishes },
        None if commit => Destination::Commit(wishes),
        None => Destination::Checkout,
    };
    let order = if undo {
        Order::UndoAccept
    } else {
        Order::Accept { picks: picks(session, &selection, "accept").await?, destination, force, despite_goal: false }
    };
    let run = session.find(&selection.run).await?;
    let is_everything = !undo && selection.paths.is_empty();
    let findings = if is_everything { super::review::high_findings(session, &run).await } else { Vec::new() };
    let said = exchange(session, &selection.run, order).await?.warnings;
    let unsaid = findings.iter().map(Finding::to_string).filter(|it| !said.iter().any(|line| line.starts_with(it)));
    unsaid.take(10).for_each(|finding| output::note(&format!("High finding: {}", one_line(&finding, 300))));
    if run.phase == State::Accepted { Ok(()) } else { super::skills::suggest_workflow(session, &selection.run).await }
}

/// In a terminal, it asks before it brings another branch into the run.
pub async fn sync(session: &mut Session, name: &str) -> Result<()> {
    let assignment = session.find(name).await?.assignment;
    let state = session.client.checkout_state(assignment.project.clone()).await;
    let is_watched = std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && !session.json;
    if let Some(warning) = state.and_then(|state| state.other_branch(&assignment)).filter(|_| is_watched)
        && !output::confirm(&format!("{warning} Bring that branch's changes into the run?"))
    {
        return Err(Problem::new(format!("{name} was not synced"), "Switch back to its branch, then sync."));
    }
    exchange(session, name, Order::Sync).await.map(drop)
}

pub async fn reject(session: &mut Session, selection: Selection) -> Result<()> {
    let picks = picks(session, &selection, "reject").await?;
    exchange(session, &selection.run, Order::Reject { picks }).await.map(drop)
}

pub async fn fork(session: &mut Session, arguments: ForkArguments) -> Result<()> {
    let (name, agent) = (arguments.name.unwrap_or_default(), arguments.agent.unwrap_or_default());
    let run = session.find(&arguments.run).await?.id;
    let reply =
        session.client.call(Command::Fork { run, at: arguments.at, name, agent, instruction: arguments.text }).await?;
    let run = expect_reply!(reply, Reply::Run(run) => *run)?;
    session.print(&json::run(&run), run.name());
    run.problem.map_or(Ok(()), Err)
}
