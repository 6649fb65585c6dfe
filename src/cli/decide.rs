//! Commands that decide a request or steer a run.

use clap::{ArgGroup, Args};

use super::run_flags::approval_mode;
use super::session::Session;
use super::{json, output};
use crate::problem::Result;
use crate::protocol::{Command, Order, Reply, expect_reply};
use crate::run::{ApprovalMode, COPY_KEPT, Decision, RuleScope, Run, Setting, State, identical_requests};

fn standing(run: &Run) -> String {
    format!("{} is {}.", run.name(), run.state())
}

#[derive(Args)]
pub struct ApproveArguments {
    id: String,
    /// Also allow commands like it from now on, by the rule that the request proposes
    #[arg(long)]
    always: bool,
    /// Add this rule instead of the proposed one. Repeatable
    #[arg(long = "rule", value_name = "WORDS", requires = "always")]
    rules: Vec<String>,
    /// Add the rule for this run only, instead of the project
    #[arg(long, requires = "always")]
    this_run: bool,
    /// Also approve this project's other open requests for the very same thing
    #[arg(long)]
    identical: bool,
}

pub async fn approve(session: &mut Session, arguments: ApproveArguments) -> Result<()> {
    if !arguments.always && !arguments.identical {
        return decide(session, &arguments.id, Decision::Approve).await;
    }
    let request = arguments.id.parse()?;
    let runs = if arguments.identical { session.runs(false).await? } else { Vec::new() };
    let others = runs.iter().find_map(|run| run.request(request)).map(|request| identical_requests(request, &runs));
    let (scope, place) = if arguments.this_run { (RuleScope::Run, "run") } else { (RuleScope::Project, "project") };
    let approval = |request| Command::Decide { request, decision: Decision::Approve };
    let first = if arguments.always {
        Command::ApproveAlways { request, rules: arguments.rules, scope }
    } else {
        approval(request)
    };
    let rules = if let Reply::Allowed(rules) = session.client.call(first).await? { rules } else { Vec::new() };
    let mut approved = vec![request];
    for other in others.unwrap_or_default() {
        // One that was decided meanwhile is left as it is.
        approved.extend(session.client.call(approval(other)).await.ok().map(|_| other));
    }
    let added: String = rules.iter().map(|rule| format!("\nThis {place} now allows: {rule}")).collect();
    session.print(
        &serde_json::json!({"approved": approved, "rules": rules}),
        &format!("Approved {}.{added}", crate::text::name_some(&approved, 20)),
    );
    Ok(())
}

pub async fn decide(session: &mut Session, id: &str, decision: Decision) -> Result<()> {
    let verb = match decision {
        Decision::Approve => "Approved",
        Decision::Deny { .. } => "Denied",
        Decision::Answer { .. } => "Answered",
    };
    let request = id.parse()?;
    let run = expect_reply!(session.client.call(Command::Decide { request, decision }).await?, Reply::Run(run) => run)?;
    session.print(&json::run(&run), &format!("{verb} {request}. {}", standing(&run)));
    Ok(())
}

pub async fn steer(session: &mut Session, name: &str, order: Order) -> Result<()> {
    let is_message = matches!(order, Order::Say { .. });
    let interrupts = matches!(order, Order::Say { now: true, .. });
    let wakes = is_message || order == Order::Resume;
    let is_preview = order == Order::Preview { on: true };
    let is_discard = matches!(order, Order::Discard { .. });
    let run = expect_reply!(session.steer(name, order).await?, Reply::Run(run) => run)?;
    let delivery = match run.outbox.is_empty() {
        _ if !is_message => "",
        true if run.assignment.is_group && !run.conversation.briefed => "Sent to its shards. ",
        true => "Delivered. ",
        false if interrupts => "Queued, and the present step is stopped. ",
        false => "Queued for the next step. ",
    };
    let remark = if is_discard && run.latest.contains(COPY_KEPT) {
        format!(" {}", run.latest)
    } else if is_message && run.state() == State::Waiting {
        " `foredeck inbox` says for what.".to_owned()
    } else {
        String::new()
    };
    let address = run.preview.clone().filter(|_| is_preview);
    session.print(&json::run(&run), &address.unwrap_or_else(|| format!("{delivery}{}{remark}", standing(&run))));
    run.failure().filter(|_| wakes).cloned().map_or(Ok(()), Err)
}

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct SetArguments {
    run: String,
    /// What goes ahead unasked from now on: only reads, also edits that can be undone, or everything
    #[arg(long, value_name = "MODE", group = "change", value_parser = approval_mode())]
    approve: Option<ApprovalMode>,
    /// One of the models that the agent offers
    #[arg(long, group = "change")]
    model: Option<String>,
    /// How hard the model thinks: one of the levels that the agent offers, such as low or high
    #[arg(long, group = "change")]
    effort: Option<String>,
}

pub async fn set(session: &mut Session, SetArguments { run, approve, model, effort }: SetArguments) -> Result<()> {
    let run = expect_reply!(session.steer(&run, Order::Set { approve, model, effort }).await?, Reply::Run(run) => run)?;
    let chosen =
        [Setting::Model, Setting::Effort].map(|it| run.conversation.value(it).map(|value| format!(", {it} {value}")));
    let mut text = format!(
        "{}: approve {}{}.",
        run.name(),
        run.assignment.approve.name(),
        chosen.into_iter().flatten().collect::<String>()
    );
    if let Some(request) = run.requests.first().filter(|_| approve.is_some()) {
        text += &format!(" {} still needs your decision.", request.id);
    }
    session.print(&json::run(&run), &text);
    Ok(())
}

pub async fn resume_all(session: &mut Session) -> Result<()> {
    let mut resumed = Vec::new();
    let is_stopped = |run: &&Run| matches!(run.state(), State::Paused | State::Interrupted) && !run.is_spent_shard();
    for run in session.runs(false).await?.iter().filter(is_stopped) {
        let reply = session.client.call(Command::Steer { run: run.id, order: Order::Resume }).await?;
        resumed.push(expect_reply!(reply, Reply::Run(run) => *run)?);
    }
    let text = if resumed.is_empty() {
        "No run is paused or interrupted.".to_owned()
    } else {
        resumed.iter().map(standing).collect::<Vec<_>>().join("\n")
    };
    session.print(&resumed.iter().map(json::run).collect(), &text);
    let mut problems = resumed.into_iter().filter_map(|run| Some(run.failure()?.clone().during(run.name())));
    let first = problems.next();
    problems.for_each(|problem| output::complain("error", &problem));
    first.map_or(Ok(()), Err)
}
