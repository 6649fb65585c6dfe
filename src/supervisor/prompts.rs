//! Everything that the supervisor itself says to an agent.

use std::fmt::Write;

use crate::acp::SERVER_NAME;
use crate::narrate;
use crate::run::{
    Confinement, Delivery, Feed, FeedEntry, FileEffect, Request, RequestDetail, RollbackReport, Run, SIDE_COPY,
    Speaker, StepKind, StepNumber,
};
use crate::shell::OUTSIDE_PROGRAM;
use crate::text::{cut_middle, name_some};
use crate::workspace::Conflict;

pub const CONTINUE: &str = "Continue with the task from where you left off.";
pub const MOVED: &str = "Your turn was cut off only because this conversation has moved to another program, which \
    also ended your background work. Carry on with your work, and repeat any call that did not finish.";
pub const REWOUND: &str = "The user rolled the workspace and this conversation back to here. Any later work is undone. \
    Read files again before you edit them.";
pub const REJECTS_UNDONE: &str = "The rollback has also undone the user's later rejects. What you were told of those no \
    longer holds: leave the changes that are back in the files as they are.";
pub const ANSWER_PENDING: &str = "pending: the user has not answered yet. The answer will arrive as a message. \
    Do not ask again and do not guess: do work that does not depend on it, or end your turn.";
pub const GAVE_UP: &str = "The user will be told, and you will not be sent back. Change nothing more, and end your turn \
    with what you tried and what is in the way.";
pub const WITHDRAWN: &str = "The question was withdrawn, because the user stopped the run.";
pub const PLAN_FIRST: &str = "Plan first. Investigate by reading and searching only: edits and other commands are \
    refused for now. End your turn with your plan as your last message: what you would change, where, and how you \
    would check it. The user will approve it before you begin.";
pub const REFUSED_WHILE_PLANNING: &str = "That was refused, because nothing may change until your plan is approved.";
pub const REFUSED_WHILE_REVIEWING: &str =
    "That was refused, because a reviewer only reads. Give your remarks in words.";
pub const SUBAGENTS_STOPPED: &str = "Your subagents were stopped, since they cannot hear the user. \
    Start again those that are still needed, and pass on what the user has said.";
const DIGEST_ACTIONS: usize = 40;

/// Follows the task in a new conversation. If there was an earlier one that could not be reloaded, a digest stands in
/// for it. Also says whether there is one.
pub fn briefing(run: &Run, feed: &Feed) -> (String, bool) {
    let mut text = format!(
        "---\nYou work in a private copy of the project, and the user reviews your changes afterwards. \
         If you need a decision from them, call the `ask_user` tool of the `{SERVER_NAME}` MCP server; \
         its `progress` tool says what has been verified, and `give_up` is for a task that cannot be done honestly."
    );
    let _ = match (run.assignment.subfolder.as_str(), run.assignment.here) {
        ("", _) => Ok(()),
        (folder, true) => write!(text, "\nYou are in its folder `{folder}`, which the task is about."),
        (folder, false) => write!(
            text,
            "\nYou are at its top. The user gave the task in `{folder}`, so it is probably about that folder, and their \
             paths start there. Follow any AGENTS.md or CLAUDE.md in it."
        ),
    };
    if let Some(operation) = run.assignment.operation.filter(|_| run.assignment.fork.is_none()) {
        let _ = write!(text, "\nThe user had a git {} in progress, and so has this copy.", operation.command());
    }
    if run.confinement == Confinement::Contained {
        let _ = write!(text, "\n{}", sandbox());
    }
    let digest = digest(run, feed);
    if !digest.is_empty() {
        let _ = write!(
            text,
            "\n\nThis task was begun earlier, and the files hold that work. What happened so far:\n{digest}"
        );
    }
    (text, !digest.is_empty())
}

/// For a conversation that was begun in the user's own folder.
pub fn adoption(run: &Run) -> String {
    let (old, new) = (run.assignment.project.display(), run.assignment.workspace.display());
    format!(
        "The project has moved from {old} to {new}, with all its files. Use the new place for every path, and leave \
         the old one alone.\n{}",
        briefing(run, &Feed::default()).0
    )
}

pub fn sandbox() -> String {
    format!(
        "You run in a sandbox. You can write in the project and in /tmp, and reach the package registries. Other hosts \
         ask the user by themselves, and so do commands such as `git push`, `gh` and `docker`: use them as usual. {}",
        how_to_ask()
    )
}

fn how_to_ask() -> String {
    format!(
        "If another command needs the user's files, keys or services, run it as `{OUTSIDE_PROGRAM} COMMAND`, which \
         asks the user to let it run outside the sandbox. If your tools have a sandbox of their own, ask to escalate \
         past that one as usual, for that command and for any that writes."
    )
}

pub fn stopped_by_sandbox(obstacles: &[String]) -> String {
    format!("{}. Do not work around the sandbox. {}", obstacles.join(". "), how_to_ask())
}

/// `what` completes "The user denied …".
pub fn denied(what: &str, reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("The user denied {what}. Their reason: {reason}\nCarry on with that in mind."),
        None => format!("The user denied {what}. Do not retry it; carry on another way, or ask them."),
    }
}

/// Everything that the user said, and the latest of what the agent did.
fn digest(run: &Run, feed: &Feed) -> String {
    // Checks at the start are no sign that an agent has worked.
    if run.calls == 0
        && feed.entries.values().all(|entry| entry.step.speaker.is_none() || entry.step.new_task.is_some())
    {
        return String::new();
    }
    let mut actions = 0;
    let mut lines = Vec::new();
    for entry in feed
        .entries
        .values()
        .rev()
        .filter(|entry| entry.step.kind != StepKind::Other && (entry.step.parent.is_none() || entry.step.is_call))
    {
        let step = &entry.step;
        if step.speaker == Some(Speaker::User) {
            lines.extend(
                (step.delivery == Some(Delivery::Delivered))
                    .then(|| format!("- The user said: {}", cut_middle(&entry.text, 2000))),
            );
        } else if !run.is_rolled_back(step.number) && (actions < DIGEST_ACTIONS || step.kind == StepKind::Question) {
            actions += 1;
            lines.push(format!("- {}{}", if step.speaker.is_some() { "You said: " } else { "" }, step.summary));
        }
    }
    lines.reverse();
    lines.join("\n")
}

/// A cancelled turn can leave an agent thinking that its work is void. `request` is what began that turn.
pub fn interrupted(request: Option<&str>) -> String {
    let work = request.map_or(".".to_owned(), |request| format!(", which was:\n{}", cut_middle(request, 2000)));
    format!("Your turn was interrupted only to bring you this. Unless it says otherwise, carry on with your work{work}")
}

pub fn for_subagent(words: &str) -> String {
    format!(
        "The user has just told the agent that started you the following. Where it bears on your task, follow it:\n{words}"
    )
}

pub fn told_to_subagent(words: &str) -> String {
    format!("One of your subagents has been told this, and works on:\n{words}")
}

pub fn meant_for_subagent(words: &str) -> String {
    format!("This is about a request of one of your subagents, which has not heard it:\n{words}")
}

pub fn denial(request: &Request, reason: Option<&str>) -> String {
    let action = match &request.detail {
        RequestDetail::Approval(approval) if approval.command.is_some() => {
            format!("run `{}`", cut_middle(approval.command.as_deref().unwrap_or_default(), 500))
        }
        _ => format!("do this ({})", request.summary),
    };
    denied(&format!("your request to {action}"), reason)
}

pub fn answer(request: &Request, answer: Option<&str>, reason: Option<&str>) -> String {
    match (answer, reason) {
        (Some(answer), _) => format!("You asked: {}\nThe user answered: {answer}", request.summary),
        (None, Some(reason)) => {
            format!("You asked: {}\nThe user declined to answer, and said: {reason}", request.summary)
        }
        (None, None) => format!("You asked: {}\nThe user declined to answer. Use your own judgement.", request.summary),
    }
}

pub fn plan_approved(plan: &str, was_edited: bool) -> String {
    let edits = if was_edited { " in this edited form; where it differs from yours, theirs holds" } else { "" };
    format!("The user approved the plan{edits}. Changes are allowed now, so carry it out:\n{plan}")
}

pub fn plan_sent_back(reason: Option<&str>) -> String {
    let reason =
        reason.filter(|reason| !reason.trim().is_empty()).unwrap_or("Propose another approach, or ask what they want.");
    format!("The user sent your plan back: {reason}")
}

pub fn rollback(to: StepNumber, report: &RollbackReport) -> String {
    let changes =
        if report.changes.is_empty() { "No file changed".to_owned() } else { narrate::changes(&report.changes) };
    let mut text = format!("The user rolled back the workspace to step {to}, undoing later work. {changes}.");
    if report.changes.len() > 2 {
        let paths: Vec<_> = report.changes.iter().map(|change| &change.path).collect();
        let _ = write!(text, " The files: {}.", name_some(&paths, 40));
    }
    if !report.kept_branches.is_empty() {
        let _ = write!(text, " HEAD moved back too; later commits are in {}.", name_some(&report.kept_branches, 5));
    }
    text + " Read files again before you edit them."
}

/// What a fork's agent is told about the run that its files come from.
pub fn history(run: &Run, at: StepNumber, feed: &Feed) -> Option<String> {
    let entries = feed
        .entries
        .values()
        .rev()
        .filter(|entry| !entry.step.is_thinking && !run.was_rolled_back(entry.step.number, at));
    let line = |FeedEntry { step, text }: &FeedEntry| match step.speaker {
        Some(Speaker::User) => format!("- The user: {}", cut_middle(text, 2000)),
        _ => format!("- {}", step.summary),
    };
    let mut lines: Vec<_> = entries.take(DIGEST_ACTIONS).map(line).collect();
    lines.reverse();
    let lead = "Another agent began this task, and the files hold its work so far. What happened:";
    (!lines.is_empty()).then(|| format!("{lead}\n{}", lines.join("\n")))
}

pub fn rejection(patch: &[u8]) -> String {
    let patch = cut_middle(&String::from_utf8_lossy(patch), 4000);
    format!("The user rejected this change of yours, and it has been reverted. Do not make it again:\n{patch}")
}

pub fn sync(changes: &[FileEffect]) -> String {
    let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
    let named = if paths.is_empty() { String::new() } else { format!(": {}", name_some(&paths, 40)) };
    format!("The user's newer changes were merged into your files{named}.")
}

pub fn conflicts(conflicts: &[Conflict]) -> String {
    let line = |Conflict { path, reason, marked }: &Conflict| match marked {
        Some(_) => format!("\n- {path}: both versions are in it, between conflict markers"),
        None => {
            format!(
                "\n- {path}: {reason}. Yours is in place; the user's, if any, is beside it, ending in {SIDE_COPY}. If \
                 there is none, they have removed the file: keep only what you added to it and still need"
            )
        }
    };
    let lines: String = conflicts.iter().map(line).collect();
    format!(
        "Resolve these conflicts, keeping the intent of both sides. Leave no markers and no {SIDE_COPY} files.{lines}"
    )
}
