//! Getting a run going: its workspace, its slot, who pays, and its agent.

use std::sync::Arc;

use super::agent::Session;
use super::control::{save, withdraw};
use super::inbox::{Asker, close_question};
use super::parts::Parts;
use super::{confinement, conversations};
use crate::acp::{
    Agent, Bridge, ConversationLog, Interface, OwnFiles, Profile, Quirk, Setup, Socket, Wishes, codex_daemon_folder,
};
use crate::config::{Payer, ProjectSettings, claude_code};
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::process::{Environment, random_id};
use crate::run::{Choice, Confinement, Decision, Event, Preparation, Question, Request, Run, State, StepStatus};
use crate::sandbox::{Occupant, limit_writes_by_mounts};
use crate::supervisor::hub::{Signal, Slot};
use crate::workspace::{Effort, Reuse, find_gaps, has_snapshot};

const KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
const SUBSCRIPTION: &str = "Subscription";
const API_KEY: &str = "API key";

pub async fn make_workspace(parts: &mut Parts, effort: Arc<Effort>) -> Result<()> {
    // A host decides these for itself.
    let runs_here = parts.run().assignment.host.is_none();
    if runs_here {
        confinement::settle(parts).await;
    }
    let copy = parts.surroundings.files_to_copy(parts.run());
    let recipe = parts.surroundings.recipe(parts.run());
    let reuse = parts.files.create(&mut parts.recorder, copy, recipe, effort).await?;
    if reuse != Reuse::Nothing {
        parts.scripts.ask_for_spare();
    }
    if !parts.run().unsaved.is_empty() {
        save(parts).await?;
    }
    if runs_here { note_limits(parts).await } else { Ok(()) }
}

/// For a command that needs the files of a run that has been waiting for its turn without a workspace.
pub async fn make_queued_workspace(parts: &mut Parts) -> Result<()> {
    let is_waiting = parts.run().head.is_none() && has_snapshot(&parts.recorder.hub().folders.run(parts.run().id.0));
    if is_waiting { make_workspace(parts, Arc::default()).await } else { Ok(()) }
}

/// Says at the start what a run asked for and will not get.
pub async fn note_limits(Parts { recorder, files, surroundings, .. }: &mut Parts) -> Result<()> {
    let protect = recorder.run().assignment.goal.protect.clone();
    let setup = surroundings.project_settings(recorder.run()).map(|it| it.setup.join("\n")).unwrap_or_default();
    let gaps = files.read(move |workspace| find_gaps(workspace, &protect, &setup)).await?;
    let (assignment, profile) = (&recorder.run().assignment, surroundings.profile(recorder.run())?);
    let late_cost =
        format!("{} reports its cost only when a turn ends, so one turn can pass the budget", profile.title);
    let no_cost =
        format!("{} is not known to report its cost, and without one the budget cannot hold it", profile.title);
    let reports_cost = profile.reports_cost(assignment.model.as_deref(), surroundings.require_environment()?);
    let untested = format!("Foredeck is untested with {}, which may act without asking", profile.title);
    let caveats = [
        profile.is_untested.then_some(untested),
        (assignment.budget.cost.is_some() && !reports_cost).then_some(no_cost),
        (assignment.budget.cost.is_some() && profile.has(Quirk::CostAtTurnEnd)).then_some(late_cost),
        assignment.operation.map(|operation| {
            let name = operation.command();
            format!("A git {name} is in progress. Accept brings only the run's files, so finish the {name} yourself")
        }),
    ];
    let caveats =
        [caveats.into_iter().flatten().collect(), gaps, surroundings.variable_caveats(recorder.run())].concat();
    for caveat in &caveats {
        recorder.report(StepStatus::Failed, caveat);
    }
    let (confinement, earlier) = (recorder.run().confinement, recorder.run().caveats.clone());
    recorder.record(Event::Limited { confinement, caveats: [earlier, caveats].concat(), confinement_caveats: None });
    Ok(())
}

/// Says whether it has one. If not, the run is queued, and woken when its turn comes.
pub fn take_slot(Parts { recorder, surroundings, slot, .. }: &mut Parts) -> bool {
    // Broken settings are reported by the launch.
    let _ = surroundings.reload_settings();
    let slot = slot.get_or_insert_with(|| Slot::new(Arc::clone(recorder.hub()), recorder.run()));
    // A user who sits at the agent's own interface does not queue.
    let limit =
        if recorder.run().conversation.is_attached { usize::MAX } else { surroundings.settings().max_running.get() };
    match (slot.ask(limit), recorder.run().phase) {
        (true, State::Queued) => recorder.enter(State::Starting, None),
        (false, State::Starting | State::Working) => {
            recorder.enter(State::Queued, None);
            recorder.record(Event::Activity(Some("Waiting for another run to stop".to_owned())));
        }
        _ => {}
    }
    // The run is about to work again, so it will need another teardown.
    if slot.is_granted() && recorder.run().preparation == Preparation::TornDown {
        recorder.record(Event::Prepared(Preparation::Due));
    }
    slot.is_granted()
}

pub async fn launch(parts: &mut Parts) -> Result<()> {
    parts.surroundings.reload_settings()?;
    parts.surroundings.take_newest_environment();
    let (hub, run) = (Arc::clone(parts.recorder.hub()), parts.run().clone());
    let (profile, environment) = (parts.surroundings.profile(&run)?, parts.surroundings.require_environment()?);
    let then_resume = |problem: Problem| match problem.is(ProblemKind::NotInstalled) {
        true => Problem { remedy: format!("{} Then resume the run.", problem.remedy), ..problem },
        false => problem,
    };
    let (checkout, adapters, is_attached) =
        (&run.assignment.project, hub.folders.adapters(), parts.attachment.is_some());
    let program = match is_attached {
        true => profile.locate_native(environment, checkout, &adapters)?,
        false => profile.locate(environment, checkout, &hub.executable, &adapters).map_err(then_resume)?,
    };
    let home = profile.dialect.and_then(|dialect| dialect.home(&profile.with_own_variables(environment)));
    let mut launcher = parts.surroundings.agent_launcher(&run)?;
    if !settle_payer(parts, &profile, &mut launcher.environment)? {
        return Ok(());
    }
    let memory = claude_code::memory_folder(&run.assignment.project, &launcher.environment);
    if !launcher.folder.is_dir() {
        let cause = format!("the workspace has no folder `{}` to run in", run.assignment.subfolder);
        return Err(Problem::new(cause, "Roll back to when it was there, or start a run without `--here`."));
    }
    let of_checkout =
        profile.has(Quirk::ClaudeAccount).then(|| claude_code::of_checkout(&run.assignment, &launcher.environment));
    let token = format!("{}:{}", run.id.0, random_id()?);
    let socket = hub.folders.tool_socket()?.to_string_lossy().into_owned();
    let memory = memory.filter(|_| profile.has(Quirk::ClaudeAccount));
    let plans: Vec<_> =
        profile.plan_folders.iter().filter_map(|folder| launcher.environment.expand_path(folder)).collect();
    let (files, mut reload) = (
        hub.folders.run(run.id.0).join("agent"),
        run.conversation.session.clone().filter(|_| run.conversation.briefed),
    );
    if run.confinement == Confinement::Contained {
        // It can be mounted only if it is there.
        std::fs::create_dir_all(&files).at("create", &files)?;
    }
    // Before the sandbox is laid out, which shows it only if it is there.
    let interface_socket = is_attached.then(|| Socket::bind(hub.folders.interface_socket(run.id.0)?)).transpose()?;
    parts.surroundings.contain(&run, &mut launcher, &Occupant::Agent(reload.as_deref()))?;
    if profile.has(Quirk::MountsFileSystems) && !launcher.writable.is_empty() && hub.test_sandbox().await.is_ok() {
        launcher.writable.push(codex_daemon_folder());
        limit_writes_by_mounts(&mut launcher, &hub.folders.run(run.id.0))?;
    }
    let (sandbox, is_contained) = (parts.surroundings.sandbox(), run.confinement == Confinement::Contained);
    let stand_ins =
        sandbox.iter().flat_map(|sandbox| plans.iter().map(|it| (it.clone(), sandbox.real_path(it)))).collect();
    let home = home.map(|home| sandbox.map_or(home.clone(), |sandbox| sandbox.real_path(&home)));
    let mut interface = None;
    if let Some((dialect, home)) = profile.dialect.zip(home) {
        reload = conversations::settle(parts, dialect, home.clone()).await?;
        if let Some((attachment, socket)) = parts.attachment.as_ref().zip(interface_socket) {
            // Over ACP a failed reload begins a new conversation. The interface would only exit.
            reload = reload.filter(|id| ConversationLog::find_own(dialect, &home, id).is_some());
            let (streams, keys) = attachment.open_screen()?;
            let is_opening = run.phase.is_active() && parts.run().conversation.needs_briefing();
            let opening = is_opening.then(|| run.assignment.task.clone());
            interface = Some(Interface { dialect, streams, keys, socket, home, opening });
        }
    }
    if is_attached && interface.is_none() {
        return Err(conversations::no_home());
    }
    let max_cost = run.cost_left().filter(|_| profile.has(Quirk::ReportsTasks) && !is_attached);
    let setup = Setup {
        wishes: wishes(&run, &profile),
        profile: profile.clone(),
        subfolder: run.assignment.working_folder().into(),
        workspace: run.assignment.workspace,
        session_meta: of_checkout,
        reload,
        bridge: Bridge { program: hub.executable.clone(), socket, token: token.clone() },
        own_files: OwnFiles { folders: plans.into_iter().chain(memory.clone()).collect(), stand_ins },
        memory,
        max_cost,
    };
    tracing::info!(reloads = setup.reload.is_some(), "starting {}", program.display());
    let agent = Agent::start(setup, interface, program, launcher, &files)?;
    parts.recorder.record(Event::Activity(Some(format!("Starting {}", profile.title))));
    parts.session = Some(Session::new(agent, profile, token, max_cost.map(|_| run.budget_start), is_contained));
    Ok(())
}

/// What was chosen during the run comes before what it was started with.
fn wishes(Run { conversation, assignment, .. }: &Run, profile: &Profile) -> Wishes {
    let model = conversation.model.clone().filter(|_| conversation.model_chosen);
    Wishes {
        model: model.or(assignment.model.clone()).or(profile.model.clone()),
        effort: if conversation.effort_chosen { &conversation.effort } else { &assignment.effort }.clone(),
        options: conversation.options.clone(),
        plan_mode: conversation.is_in_plan_mode,
        were_in_force: conversation.briefed || conversation.cleared_at.is_some(),
    }
}

/// Takes the key out of the environment if the subscription is to pay. Says whether the agent may start.
fn settle_payer(parts: &mut Parts, profile: &Profile, environment: &mut Environment) -> Result<bool> {
    let has_both = profile.has(Quirk::ClaudeAccount)
        && environment.get(KEY_VARIABLE).is_some()
        && !profile.sets(KEY_VARIABLE)
        && claude_code::has_subscription(environment);
    let payer = if has_both {
        parts.surroundings.project_settings(parts.run())?.payers.remove(&profile.name)
    } else {
        Some(Payer::ApiKey)
    };
    if payer == Some(Payer::Subscription) {
        environment.0.remove(KEY_VARIABLE);
    }
    // Its own interface asks that by itself.
    let payer = payer.or(parts.attachment.as_ref().map(|_| Payer::ApiKey));
    if payer.is_some() {
        // Another run of the project may have had the answer.
        withdraw(parts, |asker| matches!(asker, Some(Asker::Payer)));
    } else if !parts.inbox.asks_for_payer() {
        let question = format!(
            "{KEY_VARIABLE} is set in your shell, and {} would bill it instead of your subscription. Which should pay in this project?",
            profile.title
        );
        let choices = [(SUBSCRIPTION, "The key is kept from the agent."), (API_KEY, "Billed by the token.")];
        let options =
            choices.map(|(label, description)| Choice { label: label.to_owned(), description: description.to_owned() });
        parts.inbox.ask_question(
            &mut parts.recorder,
            Question { question, options: options.into(), ..Question::default() },
            Asker::Payer,
        );
    }
    Ok(payer.is_some())
}

pub async fn decide_payer(
    Parts { recorder, inbox, .. }: &mut Parts,
    request: &Request,
    decision: Decision,
) -> Result<()> {
    let answer = if let Decision::Answer { text } = &decision { text.trim().to_lowercase() } else { "1".to_owned() };
    let (payer, label) = match answer.as_str() {
        "1" | "subscription" => (Payer::Subscription, SUBSCRIPTION),
        "2" | "key" | "api key" => (Payer::ApiKey, API_KEY),
        _ => {
            return Err(Problem::usage(
                format!("`{answer}` is not one of the choices"),
                format!("Answer `{SUBSCRIPTION}` or `{API_KEY}`."),
            ));
        }
    };
    let (hub, assignment) = (Arc::clone(recorder.hub()), recorder.run().assignment.clone());
    ProjectSettings::choose_payer(&hub.folders, &assignment.project, &assignment.agent, payer)?;
    inbox.take_asker(request.id);
    recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
    close_question(recorder, request, StepStatus::Ok, label);
    let (runs, _) = hub.journal.runs(Some(&assignment.project)).await?;
    let asking = runs.iter().filter(|run| run.phase == State::Starting && !run.requests.is_empty());
    asking.for_each(|run| hub.signal(Signal::Wake(run.id)));
    Ok(())
}
