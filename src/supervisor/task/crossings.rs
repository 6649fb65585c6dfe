//! Connections and commands that wait at the sandbox's boundary: the policy's ruling, and the user's decision.

use std::cell::LazyCell;

use super::agent::Session;
use super::boundary::{is_running, running_step};
use super::control::{explain_refusal, withdraw};
use super::inbox::{Asker, Waiting};
use super::parts::Parts;
use super::publishing::warn_of_unseen;
use crate::journal::Durability;
use crate::narrate::{self, Stage};
use crate::policy::{Grant, Policy, Ruling, Verdict};
use crate::problem::{Problem, Result};
use crate::run::{
    Action, ActionKind, Approval, Author, Decision, Event, Location, Request, Step, StepKind, StepNumber, StepStatus,
};
use crate::sandbox::Crossing;
use crate::supervisor::prompts;
use crate::text::{name_some, one_line};

/// A program that tries many hosts must not flood the inbox.
const MOST_REQUESTS: usize = 8;
const MOST_OBSTACLES_NAMED: usize = 3;

/// "a connection to docs.rs"
fn describe(crossing: &Crossing) -> String {
    match crossing {
        Crossing::Connection(connection) => format!("a connection to {}", connection.address),
        Crossing::Command(call) => format!("`{}` outside the sandbox", one_line(&call.command(), 120)),
    }
}

fn action_of(crossing: &Crossing) -> Action {
    let Crossing::Command(call) = crossing else { return Action::default() };
    let folder = Some(call.folder().to_string_lossy().into_owned());
    Action { kind: ActionKind::Command, command: Some(call.command()), folder, ..Action::default() }
}

/// The workspace may be lent to the script that waits, so paths are judged by their names alone.
fn judge(Parts { recorder, surroundings, .. }: &Parts, crossing: &Crossing) -> Ruling {
    let run = recorder.run();
    let rules = match surroundings.rules(run) {
        Ok(rules) => rules,
        Err(problem) => return Ruling::ask(format!("the rules cannot be read: {}", problem.cause)),
    };
    let (survey, locate) =
        (LazyCell::new(surroundings.survey(run)), |path: &str| Location::of(&run.assignment.workspace, path));
    let policy =
        Policy { machine: Some(&survey), has_sandbox: true, ..Policy::new(run.assignment.approve, &rules, &locate) };
    match crossing {
        Crossing::Connection(connection) => policy.judge_connection(&connection.address),
        Crossing::Command(_) => match policy.judge(&action_of(crossing)) {
            // Only a shim that was written by hand sends a command which could as well run inside.
            ruling if ruling.grant.commands.is_empty() => Ruling::ask("it would run outside the sandbox".to_owned()),
            ruling => ruling,
        },
    }
}

/// If it `may_ask`, what no rule decides goes to the inbox. Otherwise it is refused.
pub async fn hear(parts: &mut Parts, crossing: Crossing, may_ask: bool) {
    parts.boundary.expire(&parts.recorder);
    let (what, step) = (describe(&crossing), running_step(&parts.recorder, crossing.origin()));
    let decided = match &crossing {
        Crossing::Connection(it) => parts.boundary.decision_on(&it.address).map(|is_allowed| is_allowed.then(Vec::new)),
        Crossing::Command(call) => parts.boundary.pass_for(call).map(Some),
    };
    match decided {
        Some(Some(variables)) => return crossing.allow(variables),
        Some(None) => return crossing.refuse(format!("Foredeck's sandbox refuses {what}.")),
        None => {}
    }
    if let Some(waiting) = parts.inbox.waiting_for(&what) {
        return waiting.crossings.push(crossing);
    }
    let is_optional = parts.surroundings.sandbox().is_some_and(|sandbox| sandbox.is_optional(&crossing));
    let (ruling, run) = (judge(parts, &crossing), parts.run());
    tracing::info!(?step, "of {what}, the policy says {:?}, because {}", ruling.verdict, ruling.reason);
    let why = match ruling.verdict {
        Verdict::Allow => return crossing.allow(Vec::new()),
        Verdict::Deny => ruling.reason,
        // What an agent tries by itself, such as looking for updates, is no decision for the user.
        Verdict::Ask if step.is_none() && (is_optional || !run.phase.is_active()) => return,
        Verdict::Ask if !may_ask => "no rule allows it, and a teardown cannot ask".to_owned(),
        Verdict::Ask if run.requests.len() >= MOST_REQUESTS => {
            return crossing.refuse("Too many requests are open.".to_owned());
        }
        Verdict::Ask => return ask(parts, crossing, step, ruling).await,
    };
    let sentence = format!("The sandbox stopped {what}, because {why}");
    if let Crossing::Connection(connection) = &crossing {
        parts.boundary.refuse(step, connection.address.clone());
    }
    parts.recorder.report(StepStatus::Denied, one_line(&sentence, 240));
    crossing.refuse(format!("{sentence}."));
    tell(parts, format!("{sentence}. Do not work around that."));
}

async fn ask(parts: &mut Parts, crossing: Crossing, step: Option<StepNumber>, ruling: Ruling) {
    let warning = warn_of_unseen(parts, action_of(&crossing).command.as_deref()).await;
    let Parts { recorder, inbox, .. } = parts;
    let running = recorder.open_steps().find(|open| Some(open.number) == step);
    let origin = running
        .map_or("The agent itself asks, between steps.".to_owned(), |it| format!("Step {}: {}", it.number, it.summary));
    let approval = Approval { reason: ruling.reason, proposed_rules: ruling.proposed_rules, ..Approval::default() };
    let (summary, approval) = match &crossing {
        Crossing::Connection(connection) => {
            let (host, command) = (connection.address.to_string(), running.and_then(|step| step.command.clone()));
            let summary = format!(
                "Wants to connect to {host}{}",
                step.map(|step| format!(", in step {step}")).unwrap_or_default()
            );
            (
                summary,
                Approval {
                    arguments: Some(origin).filter(|_| command.is_none()),
                    host: Some(host),
                    command,
                    ..approval
                },
            )
        }
        Crossing::Command(call) => (
            narrate::sentence(&action_of(&crossing), Stage::Proposed),
            Approval { command: Some(call.command()), warning, ..approval },
        ),
    };
    inbox.ask_at_boundary(
        recorder,
        summary,
        approval,
        Waiting { what: describe(&crossing), step, crossings: vec![crossing] },
    );
}

pub async fn decide(parts: &mut Parts, request: &Request, decision: Decision) -> Result<()> {
    let Some(Asker::Boundary(Waiting { what, step, crossings })) = parts.inbox.take_asker(request.id) else {
        return Err(Problem::internal("nothing waits for that approval"));
    };
    parts.recorder.record(Event::Closed { request: request.id, decision: Some(decision.clone()) });
    let is_approved = decision == Decision::Approve;
    let (verb, status) = if is_approved { ("allowed", StepStatus::Ok) } else { ("denied", StepStatus::Denied) };
    let summary = format!("You {verb} {what}{}", step.map(|step| format!(", in step {step}")).unwrap_or_default());
    let shown = parts
        .recorder
        .add_step(Author::User, Step { irreversible: is_approved, ..Step::new(StepKind::Decision, status, summary) });
    if let Some(Crossing::Connection(connection)) = crossings.first() {
        let address = connection.address.clone();
        match is_approved {
            true => {
                parts.boundary.let_through(step, Grant { addresses: vec![address], ..Grant::default() }, true, None)
            }
            false => parts.boundary.refuse(step, address),
        }
    }
    let reason =
        if let Decision::Deny { reason } = decision { reason.filter(|it| !it.trim().is_empty()) } else { None };
    let explanation = prompts::denied(&what, reason.as_deref());
    match &reason {
        _ if is_approved => {}
        Some(reason) => {
            parts.recorder.add_text(shown, &format!("Denied: {reason}"));
            explain_refusal(parts, explanation.clone(), true);
        }
        None => tell(parts, explanation.clone()),
    }
    // Nothing leaves that the journal does not hold.
    parts.recorder.flush(Durability::Synced).await?;
    crossings
        .into_iter()
        .for_each(|it| if is_approved { it.allow(Vec::new()) } else { it.refuse(explanation.clone()) });
    Ok(())
}

/// Lets through what a step of the agent's needs, just before the agent hears that the step is allowed.
pub fn grant(parts: &mut Parts, step: Option<StepNumber>, grant: Grant, is_from_user: bool) {
    let Parts { recorder, session, surroundings, boundary, .. } = parts;
    let (Some(keeper), Some(sandbox)) = (session.as_ref().and_then(Session::contained_keeper), surroundings.sandbox())
    else {
        return;
    };
    boundary.expire(recorder);
    // Listing the machine's servers takes several milliseconds, and work on files connects to none.
    let is_on_files = |it: &Step| matches!(it.kind, StepKind::Read | StepKind::Search | StepKind::Edit);
    let may_connect = !recorder.open_steps().any(|it| Some(it.number) == step && is_on_files(it));
    let opened = tokio::task::block_in_place(|| {
        if may_connect {
            sandbox.refresh_ports();
        }
        sandbox.hide_new_sockets(keeper).and_then(|()| sandbox.open_paths(keeper, &grant))
    });
    let (opened, failure) = opened.map_or_else(|problem| (None, Some(problem)), |opened| (opened, None));
    if !grant.is_empty() {
        boundary.let_through(step, grant, is_from_user, opened);
    }
    let offered = boundary.take_new_programs().map_or(Ok(()), |programs| sandbox.offer_programs(programs));
    sandbox.set_busy(true);
    if let Some(problem) = failure.or(offered.err()) {
        let sentence = crate::text::capitalized(&problem.cause);
        recorder.report(StepStatus::Failed, one_line(&sentence, 240));
        tell(parts, prompts::stopped_by_sandbox(&[sentence]));
    }
}

/// Words that are not worth cancelling a turn for.
fn tell(Parts { recorder, session, boundary, .. }: &mut Parts, words: String) {
    match session.as_ref().is_some_and(Session::can_steer) {
        true => recorder.queue(words),
        false => boundary.tell_later(words),
    }
}

/// A connection that still waits when its step is over was not that step's, and is judged as one between steps is.
fn drop_own_connections(parts: &mut Parts) {
    let Some(sandbox) = parts.surroundings.sandbox() else { return };
    let is_own = |it: &&Waiting| {
        !it.step.is_some_and(|step| is_running(&parts.recorder, step))
            && it.crossings.iter().all(|crossing| sandbox.is_optional(crossing))
            && it.crossings.iter().any(Crossing::is_awaited)
    };
    let own: Vec<_> = parts.inbox.at_boundary().filter(is_own).map(|waiting| waiting.what.clone()).collect();
    if !own.is_empty() {
        withdraw(parts, |asker| matches!(asker, Some(Asker::Boundary(waiting)) if own.contains(&waiting.what)));
    }
}

/// After anything has happened: ends what was for steps that are over, and says what the sandbox has stopped.
pub fn review(parts: &mut Parts) {
    drop_own_connections(parts);
    let Parts { recorder, surroundings, boundary, inbox, .. } = parts;
    if let Some(sandbox) = surroundings.sandbox() {
        boundary.expire(recorder);
        if let Some(Err(problem)) = boundary.take_new_programs().map(|programs| sandbox.offer_programs(programs)) {
            tracing::warn!("a shim was left: {}", problem.cause);
        }
    }
    let is_abandoned = |it: &Waiting| {
        !it.step.is_some_and(|step| is_running(recorder, step)) && !it.crossings.iter().any(Crossing::is_awaited)
    };
    let abandoned: Vec<_> =
        inbox.at_boundary().filter(|waiting| is_abandoned(waiting)).map(|waiting| waiting.what.clone()).collect();
    let obstacles: Vec<_> = boundary.take_obstacles().iter().map(ToString::to_string).collect();
    if !abandoned.is_empty() {
        withdraw(parts, |asker| matches!(asker, Some(Asker::Boundary(waiting)) if abandoned.contains(&waiting.what)));
        let sentence =
            format!("The sandbox held {} until the program gave up", name_some(&abandoned, MOST_OBSTACLES_NAMED));
        parts.recorder.report(StepStatus::Failed, one_line(&sentence, 240));
        tell(parts, format!("{sentence}, because the user had not decided yet. Trying again asks them again."));
    }
    if !obstacles.is_empty() {
        let named = &obstacles[..obstacles.len().min(MOST_OBSTACLES_NAMED)];
        for obstacle in named {
            parts.recorder.report(StepStatus::Failed, obstacle);
        }
        tell(parts, prompts::stopped_by_sandbox(named));
    }
    if !parts.is_in_turn() {
        parts.boundary.take_untold().into_iter().for_each(|words| parts.recorder.queue_for_later(words));
    }
}

/// When the run has done all that it can for now.
pub fn rest(parts: &mut Parts) {
    let step = parts.surroundings.sandbox().and_then(|_| running_step(&parts.recorder, None));
    if step.is_none() && parts.session.is_none() && !parts.run().phase.is_active() {
        close_sandbox(parts);
    } else if let Some(sandbox) = parts.surroundings.sandbox() {
        sandbox.set_busy(step.is_some());
    }
}

pub fn close_sandbox(parts: &mut Parts) {
    parts.boundary.forget_passes();
    parts.surroundings.close_sandbox();
}
