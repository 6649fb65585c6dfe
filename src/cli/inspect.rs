//! `list`, `show`, `inbox` and `model`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::session::Session;
use super::{json, output};
use crate::problem::Result;
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{
    Approval, CheckoutState, CollisionScope, GroupTally, Lag, PlanStatus, Request, RequestDetail, Run, Section, State,
};
use crate::text::{count, name_some, one_line};

const COLLISIONS_SHOWN: usize = 20;

fn beside_checkout(run: &Run, runs: &[Run], lag: Option<&Lag>, state: Option<&CheckoutState>) -> Value {
    let mut value = json::among(run, runs);
    state.inspect(|state| value["branch"] = json!(state.branch));
    value["behind"] = lag.map(|lag| json!({"files": lag.files, "commits": lag.commits})).into();
    value
}

/// In full, which the run itself does not hold.
async fn last_words(session: &mut Session, run: &Run) -> Result<Option<String>> {
    let Some(step) = run.last_words else { return Ok(None) };
    Ok(session.feed(run.id, step, step).await?.entries.remove(&step).map(|entry| entry.text))
}

pub async fn list(session: &mut Session, all: bool) -> Result<()> {
    let runs = session.runs(all).await?;
    let lags = if all { Vec::new() } else { session.lags().await? };
    let lag_of = |run: &Run| lags.iter().find(|lag| lag.run == run.id);
    if session.json {
        let mut states = BTreeMap::new();
        for project in runs.iter().map(|run| &run.assignment.project).collect::<BTreeSet<_>>() {
            states.extend(session.client.checkout_state(project.clone()).await.map(|state| (project, state)));
        }
        let describe = |run: &Run| beside_checkout(run, &runs, lag_of(run), states.get(&run.assignment.project));
        output::json(&runs.iter().map(describe).collect());
    } else if runs.is_empty() {
        output::note("No runs yet. Start one with `foredeck run TASK`.");
        session.warn_of_moved_projects(|_| true).await;
    } else {
        let row = |run: &Run| {
            let changes = Some(run.unaccepted()).filter(|size| size.files > 0).map(|size| size.to_string());
            let project = all.then(|| run.assignment.project.display().to_string());
            let cells = [
                run.chain_label().map_or_else(|| run.name().to_owned(), |chain| format!("{} {chain}", run.name())),
                run.agent_label(),
                super::github::state(run),
                run.progress_among(&runs).label().unwrap_or_default(),
                changes.unwrap_or_default(),
                match lag_of(run).filter(|_| run.state() == State::Ready && !run.needs_user()) {
                    Some(lag) => lag.label(run.progress().verified.is_some()),
                    None => one_line(&run.remark(), 70),
                },
            ];
            project.into_iter().chain(cells).collect()
        };
        let header =
            all.then_some("PROJECT").into_iter().chain(["NAME", "AGENT", "STATE", "PROGRESS", "CHANGES", "NOW"]);
        output::table(
            &std::iter::once(header.map(str::to_owned).collect()).chain(runs.iter().map(row)).collect::<Vec<_>>(),
        );
    }
    Ok(())
}

pub async fn show(session: &mut Session, name: &str) -> Result<()> {
    let run = session.find(name).await?.id;
    let run = expect_reply!(session.client.call(Command::Look { run }).await?, Reply::Run(run) => *run)?;
    let reply = session
        .client
        .call(Command::Collisions { project: run.assignment.project.clone(), scope: CollisionScope::Of(run.id) })
        .await?;
    let mut collisions = expect_reply!(reply, Reply::Collisions(collisions) => collisions)?;
    // A supervisor of the first release knows no scope.
    collisions.retain(|collision| collision.run == run.id);
    let is_over = matches!(run.state(), State::Accepted | State::Discarded | State::Imported);
    let lag = if is_over { None } else { session.lags().await?.into_iter().find(|lag| lag.run == run.id) };
    let runs =
        if run.assignment.is_group || run.assignment.group.is_some() { session.runs(false).await? } else { Vec::new() };
    let last_words = last_words(session, &run).await?;
    let answer = last_words.clone().filter(|_| run.answer().is_some());
    let state = session.client.checkout_state(run.assignment.project.clone()).await;
    if session.json {
        let mut value = beside_checkout(&run, &runs, lag.as_ref(), state.as_ref());
        (value["answer"], value["last_words"]) = (answer.into(), last_words.into());
        value["collisions"] = collisions
            .iter()
            .map(
                |collision| json!({"with": collision.with, "path": collision.path, "same_lines": collision.same_lines}),
            )
            .collect();
        output::json(&value);
        return Ok(());
    }
    let field =
        |label: &str, value: &str| output::line(&format!("{label:<10} {}", value.replace('\n', "\n           ")));
    let model = run.conversation.model_label().map(|model| format!(" ({model})")).unwrap_or_default();
    field("Name", run.name());
    field("State", &format!("{}{}", run.state(), if run.conversation.is_attached { ", attached" } else { "" }));
    field("Agent", &format!("{}{model}", run.assignment.agent));
    run.assignment.host.iter().for_each(|host| field("Host", run.outage().unwrap_or(host)));
    run.pod().iter().for_each(|pod| field("Pod", pod));
    field("Task", &run.assignment.task);
    if !run.assignment.after.is_empty() {
        field(if run.assignment.is_group { "Shards" } else { "After" }, &name_some(&run.assignment.after, 30));
    }
    if let Some(GroupTally { name, verified, target, merged }) = run.group_tally(&runs) {
        let place = if merged { "on the merged files" } else { "by its shards" };
        field("Group", &format!("{name}, {verified}/{target} verified {place}"));
    }
    if !run.conversation.opening.is_empty() {
        field("Also told", run.conversation.opening.trim_start_matches(['-', '\n']));
    }
    if let Some(origin) = &run.origin {
        let following = if origin.following { ", being followed" } else { "" };
        field("File", &format!("{} ({}{following})", origin.file.display(), origin.format));
        origin.outcome.iter().for_each(|outcome| field("Outcome", &format!("{outcome} (not verified)")));
        origin.notes.iter().for_each(|note| field("Note", note));
    } else {
        field("Workspace", &run.assignment.workspace.display().to_string());
        if let Some(state) = state {
            let warning = state.other_branch(&run.assignment).filter(|_| !is_over);
            field("Branch", &warning.unwrap_or_else(|| state.label()));
        }
        if !run.assignment.subfolder.is_empty() {
            field(if run.assignment.here { "Runs in" } else { "Started in" }, &run.assignment.subfolder);
        }
        field("Approve", run.assignment.approve.name());
        field("Sandbox", run.confinement.label());
    }
    run.caveats.iter().for_each(|caveat| field("Caveat", caveat));
    field("Changes", &format!("{}, {}", count(run.unaccepted().files, "file"), run.unaccepted()));
    super::github::fields(&run).iter().for_each(|(label, value)| field(label, value));
    run.left_out.iter().for_each(|left_out| field("Left out", &left_out.label().replace('\n', "\\n")));
    run.open_conflict().iter().for_each(|conflict| field("Conflict", conflict));
    if let Some(label) = run.progress().verdict().or(run.progress().label()).filter(|_| !run.awaits_parents()) {
        field("Progress", &run.verdict_caveat().map_or(label.clone(), |caveat| format!("{label}; this {caveat}")));
    }
    for row in run.goal_rows() {
        let label = match row.section {
            Section::Checks => "Check",
            Section::Tests if run.assignment.goal.tests.as_deref() == Some(row.text) => "Tests",
            _ => continue,
        };
        let state = if row.stale { "stale" } else { row.reason.as_deref().unwrap_or(row.word()) };
        field(label, &format!("{} ({state})", row.text));
    }
    for entry in &run.plan {
        field("Plan", &format!("[{}] {}", if entry.status == PlanStatus::Completed { 'x' } else { ' ' }, entry.text));
    }
    collisions.iter().take(COLLISIONS_SHOWN).for_each(|collision| field("Collision", &collision.label()));
    if collisions.len() > COLLISIONS_SHOWN {
        field("", &format!("… and {} more, which --json lists", collisions.len() - COLLISIONS_SHOWN));
    }
    lag.inspect(|lag| field("Behind", &lag.label(run.progress().verified.is_some())));
    run.preview.iter().for_each(|address| field("Preview", address));
    run.conversation.credential.iter().for_each(|credential| field("Paid by", credential));
    if run.is_at_long_limit(crate::process::now()) {
        field("Limit", &format!("`foredeck fork {} --agent NAME` goes on with another agent.", run.name()));
    }
    run.usage.cost.inspect(|cost| field("Cost", &format!("${cost:.2}")));
    run.usage.tokens.inspect(|tokens| field("Tokens", &tokens.to_string()));
    run.requests.iter().for_each(|request| field("Needs you", &format!("{} {}", request.id, request.summary)));
    if let Some(words) =
        run.closing.gist(40).filter(|_| answer.is_none() && run.do_last_words_stand() && !run.state().is_active())
    {
        field("Last words", &words);
    }
    match &run.problem {
        Some(problem) => field("Problem", &problem.to_string()),
        None if answer.is_some() => field("Answer", answer.as_deref().unwrap_or_default().trim()),
        None if run.requests.is_empty() && !run.now().is_empty() => field("Now", run.now()),
        None => {}
    }
    Ok(())
}

pub async fn models(session: &mut Session, name: &str) -> Result<()> {
    let conversation = session.find(name).await?.conversation;
    if session.json {
        output::json(&json!({"model": conversation.model, "models": conversation.models}));
    } else if conversation.models.is_empty() {
        output::note("This run's agent has offered no choice of model.");
    } else {
        let mark = |id: &String| if conversation.model.as_ref() == Some(id) { "*" } else { "" }.to_owned();
        output::table(
            &conversation
                .models
                .iter()
                .map(|model| vec![mark(&model.id), model.id.clone(), model.name.clone()])
                .collect::<Vec<_>>(),
        );
    }
    Ok(())
}

pub async fn inbox(session: &mut Session, all: bool) -> Result<()> {
    let runs = session.runs(all).await?;
    let mut requests: Vec<_> =
        runs.iter().flat_map(|run| run.requests.iter().map(move |request| (run, request))).collect();
    requests.sort_by_key(|(_, request)| request.place());
    if session.json {
        output::json(&requests.iter().map(|(run, request)| json::request(run, request)).collect());
    } else if requests.is_empty() {
        output::note("Nothing needs you.");
    } else {
        for (run, request) in requests {
            output::line(&format!("{}  {}  {}  {}", request.id, run.name(), request.kind(), request.summary));
            card(request).split_terminator('\n').for_each(|line| output::line(&format!("    {line}")));
        }
    }
    Ok(())
}

fn card(request: &Request) -> String {
    let lines: Vec<String> = match &request.detail {
        RequestDetail::Approval(Approval { plan: Some(plan), .. }) => {
            let id = request.id;
            vec![
                plan.clone(),
                format!("`approve {id}`, `answer {id} EDITED-PLAN`, or `deny {id} --reason TEXT` to send it back."),
            ]
        }
        RequestDetail::Approval(approval) => {
            let command = approval.command.as_ref().map(|command| format!("$ {command}"));
            let folder = approval.folder.as_ref().map(|folder| format!("in {folder}"));
            let reason = Some(approval.why());
            [
                command,
                folder,
                approval.claim(),
                json::proposed_diff(approval),
                approval.arguments.clone(),
                reason,
                approval.warning.clone(),
                approval.always(),
            ]
            .into_iter()
            .flatten()
            .collect()
        }
        RequestDetail::Question(question) => {
            let whole = Some(question.question.clone()).filter(|whole| *whole != request.summary);
            let options = question.options.iter().map(|option| match option.description.as_str() {
                "" => format!("- {}", option.label),
                description => format!("- {}: {description}", option.label),
            });
            let several = question.multiple.then(|| "Name one or more, separated by commas.".to_owned());
            whole.into_iter().chain(options).chain(several).collect()
        }
        RequestDetail::Alert { remedy } => vec![remedy.clone()],
    };
    lines.join("\n")
}
