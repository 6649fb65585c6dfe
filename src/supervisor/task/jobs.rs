//! Handing each job to the procedure that does it.

use futures::future::OptionFuture;

use super::control::{end_agent, remake_workspace, save};
use super::parts::Parts;
use super::upkeep::wind_up;
use super::{
    approvals, attaching, changes, conversations, decisions, launch, orders, proving, recovery, rollback, settings,
    shards, tools, travel, upkeep, verifying,
};
use crate::config::PROJECT_FILE;
use crate::problem::{Problem, Result};
use crate::protocol::{Order, Reply};
use crate::run::{Author, Decision, Event, Setting, State, StepNumber, Waiver};
use crate::supervisor::job::{Answer, Input, Job, Opening};
use crate::supervisor::waking::{attached, refuse_if_discarded, withdraw_holds};

/// Gives nothing if the reply is sent later.
pub async fn take(parts: &mut Parts, Input { job, environment, reply }: Input) -> Option<Answer> {
    if let Some(environment) = environment {
        parts.files.use_git_of(&environment);
        parts.surroundings.offer_environment(parts.recorder.run(), environment, matches!(job, Job::Attach(_)));
    }
    if let Job::Tool { token, call } = job {
        return tools::use_tool(parts, &token, call, reply);
    }
    let name = job.name();
    tracing::debug!("doing the job {name}");
    let result = perform(parts, job).await;
    if let Err(problem) = &result {
        tracing::info!("{name} was refused or failed: {}", problem.cause);
    }
    Some(Answer { reply, result })
}

async fn perform(parts: &mut Parts, job: Job) -> Result<Reply> {
    // A job that needs the files fails by itself if these do. A pause must not.
    if !job.leaves_files_alone()
        && let Err(problem) = proving::give_way(parts).await
    {
        tracing::warn!("{}", problem.cause);
    }
    if !matches!(job, Job::Recover | Job::ReportLoss)
        && let Err(problem) = parts.files.recover(&mut parts.recorder).await
    {
        tracing::warn!("{}", problem.cause);
    }
    if let Job::Decide(request, _) | Job::ApproveAlways { request, .. } = job {
        parts.inbox.require_unanswered(request)?;
    }
    if job.ends_run() && parts.attachment.is_some() {
        return Err(attached(parts.run(), "Leave that interface first. Ctrl-Z does so at any time."));
    }
    if needs_files_now(&job) {
        launch::make_queued_workspace(parts).await?;
    }
    match job {
        Job::Order(order) => return apply_order(parts, order).await,
        Job::Begin(opening) => begin(parts, *opening).await?,
        Job::Attach(terminal) => attaching::attach(parts, terminal).await?,
        Job::Save => {
            refuse_if_discarded(parts.run())?;
            if parts.files.exist() {
                save(parts).await?;
            }
        }
        Job::Look if parts.run().head.is_some() => {
            changes::notice_merges(parts).await?;
            return Ok(Reply::Run(Box::new(upkeep::look(parts).await?)));
        }
        Job::Free { dry_run, force } => {
            return Ok(upkeep::free(parts, dry_run, force).await?.map_or(Reply::Done, Reply::Text));
        }
        Job::PrepareLanding => return changes::prepare_landing(parts).await,
        Job::FinishLanding(commit) => return changes::finish_landing(parts, commit).await,
        Job::PullRequest(job) => changes::serve_pull_request(parts, *job).await?,
        Job::Decide(request, decision) => decisions::decide(parts, request, decision).await?,
        Job::ApproveAlways { request, rules, scope } => {
            let rules = approvals::allow_always(parts, request, &rules, scope)?;
            return decisions::decide(parts, request, Decision::Approve).await.map(|()| Reply::Allowed(rules));
        }
        Job::Record { after, events } => adopt_events(parts, after, events).await?,
        Job::Select(picks) => {
            remake_workspace(parts).await?;
            let selection = changes::select(parts, picks).await?;
            let named = selection.named;
            let objects = parts.files.read(move |workspace| workspace.objects_named(named)).await?;
            return Ok(Reply::Selection { selection, objects });
        }
        Job::Opinion { opinion, reply, cost } => proving::record_opinion(&mut parts.recorder, opinion, &reply, cost),
        Job::SettleBase => changes::settle_base(parts).await?,
        Job::Arrive { is_landing } => travel::arrive(parts, is_landing).await?,
        Job::Release => return Ok(travel::release(parts).await?.map_or(Reply::Done, Reply::Text)),
        Job::ComeHome(reason) => travel::come_home(parts, reason).await?,
        Job::Recover => recovery::recover_from_crash(parts).await?,
        Job::ReportLoss => recovery::report_loss(parts).await?,
        Job::Stop => recovery::stop(parts).await?,
        Job::Look | Job::Wake | Job::Import(_) | Job::Tool { .. } => {}
    }
    Ok(Reply::Done)
}

async fn begin(parts: &mut Parts, Opening { events, instruction, terminal, conversation }: Opening) -> Result<()> {
    for event in events {
        match event {
            Event::Step(step) => parts.recorder.put_step(*step),
            event => parts.recorder.record(event),
        }
    }
    if let Some(instruction) = instruction.filter(|instruction| !instruction.trim().is_empty()) {
        orders::post(&mut parts.recorder, instruction);
    }
    if let Some(conversation) = conversation {
        let adopted = match conversations::adopt(parts, conversation).await {
            Ok(()) => launch::make_workspace(parts, Default::default()).await,
            failed => failed,
        };
        // It waits for the user's next words. A goal that is not met yet would set the agent to work.
        let state = if parts.run().assignment.goal.is_empty() { State::Ready } else { State::Paused };
        parts.recorder.enter(if adopted.is_ok() { state } else { State::Failed }, adopted.err());
    }
    OptionFuture::from(terminal.map(|terminal| attaching::attach(parts, terminal))).await.unwrap_or(Ok(()))
}

async fn apply_order(parts: &mut Parts, order: Order) -> Result<Reply> {
    refuse_if_discarded(parts.run())?;
    let goes_on = matches!(order, Order::RollBack { .. } | Order::Resume | Order::Say { .. });
    let was_gone = goes_on && parts.files.free_if_gone(&mut parts.recorder).await?;
    if was_gone {
        // It still works in the deleted folder.
        end_agent(parts).await;
    }
    // A hosted run that goes on gets its workspace on the host.
    let only_sends_on = parts.run().assignment.host.is_some()
        && matches!(
            order,
            Order::Resume | Order::Say { .. } | Order::TakeOver { .. } | Order::RollBack { dry_run: true, .. }
        );
    if needs_workspace(&order) && !only_sends_on {
        remake_workspace(parts).await?;
    }
    match order {
        Order::Say { text, now } => orders::say(parts, text, now).await?,
        Order::SetGoal(goal) => {
            verifying::change_goal(parts, *goal, Author::User, "You changed the goal".to_owned()).await?
        }
        Order::TakeOver { items, from } => shards::take_over(parts, items, &from).await?,
        Order::HandOver { items, to } => shards::hand_over(parts, &items, &to).await?,
        Order::Pause => orders::pause(parts).await?,
        // Making the workspace again was all that there was to do.
        Order::Resume if was_gone && orders::has_nothing_to_resume(parts.run()) => {}
        Order::Resume => orders::resume(parts).await?,
        Order::ChooseModel { model } => settings::choose(parts, Setting::Model, &model).await?,
        Order::Set { approve, model, effort } => settings::set(parts, approve, model, effort).await?,
        Order::RollBack { to, dry_run: true, rewind, .. } => {
            return rollback::preview(parts, to, rewind).await.map(Reply::RolledBack);
        }
        Order::RollBack { to, note, rewind, .. } => {
            parts.files.set_rolling_back(true);
            let report = rollback::roll_back(parts, to, note, rewind).await;
            parts.files.set_rolling_back(false);
            return report.map(Reply::RolledBack);
        }
        Order::Accept { picks, destination, force, despite_goal } => {
            return changes::accept(parts, picks, destination, Waiver::new(force, despite_goal))
                .await
                .map(Reply::Outcome);
        }
        Order::UndoAccept => return changes::undo(parts).await.map(Reply::Outcome),
        Order::Reject { picks } => return changes::reject_as(parts, picks, Author::User).await.map(Reply::Outcome),
        Order::Sync => return changes::sync(parts).await.map(Reply::Outcome),
        Order::Preview { on: true } => ask_for_preview(parts).await?,
        Order::Preview { on: false } => parts.scripts.stop_preview(&mut parts.recorder, &mut parts.files).await?,
        Order::RemoveRule { rule } => settings::remove_rule(parts, rule),
        Order::Archive => upkeep::archive(parts).await?,
        Order::MarkViewed { paths, checkpoint } => {
            parts.recorder.record(Event::Viewed { paths, checkpoint, dismissed: Vec::new() })
        }
        Order::Dismiss { findings } => parts.recorder.record(Event::dismissal(findings)),
        Order::Prove { seconds } => proving::start(parts, seconds).await?,
        // They have given way to this job already.
        Order::StopProving => {}
        Order::MarkSeen { step } => parts.recorder.record(Event::Seen(step)),
        Order::BeginEditing => {
            if parts.run().phase.is_active() {
                orders::pause(parts).await?
            } else {
                save(parts).await?
            }
            parts.scripts.set_editing(true);
        }
        Order::EndEditing { resume } => changes::end_editing(parts, resume).await?,
        Order::Discard { force, shown } => upkeep::discard(parts, force, shown).await?,
    }
    Ok(Reply::Done)
}

fn needs_files_now(job: &Job) -> bool {
    match job {
        Job::Order(
            Order::Resume
            | Order::Say { .. }
            | Order::ChooseModel { .. }
            | Order::TakeOver { .. }
            | Order::HandOver { .. },
        ) => false,
        Job::Order(order) => needs_workspace(order) || matches!(order, Order::Archive),
        job => matches!(job, Job::Attach(_) | Job::Save | Job::Select(_)),
    }
}

fn needs_workspace(order: &Order) -> bool {
    !matches!(
        order,
        Order::Discard { .. }
            | Order::MarkViewed { .. }
            | Order::MarkSeen { .. }
            | Order::Dismiss { .. }
            | Order::StopProving
            | Order::Pause
            | Order::Set { .. }
            | Order::RemoveRule { .. }
            | Order::Archive
            | Order::Preview { on: false }
    )
}

async fn ask_for_preview(Parts { recorder, files, scripts, surroundings, .. }: &mut Parts) -> Result<()> {
    let settings = surroundings.project_settings(recorder.run())?;
    let Some(command) = settings.preview else {
        let cause = match settings.awaits_trust {
            true => format!("{PROJECT_FILE} is not trusted"),
            false => "this project has no preview command".to_owned(),
        };
        let remedy =
            format!("Put one in {PROJECT_FILE}, such as preview = \"npm run dev\", then run `foredeck trust`.");
        return Err(Problem::new(cause, remedy));
    };
    recorder.head()?;
    scripts.stop_preview(recorder, files).await?;
    scripts.ask_for_preview(recorder, command);
    Ok(())
}

/// On the host: takes in what the user's supervisor did for this run.
async fn adopt_events(parts: &mut Parts, after: StepNumber, events: Vec<Event>) -> Result<()> {
    let run = parts.run();
    refuse_if_discarded(run)?;
    let is_overtaken = |event: &Event| match event {
        Event::Step(_) => run.last_step != after,
        Event::Checkpoint(new) => run.phase.is_active() || Some(new.head.files) != run.head.map(|head| head.files),
        _ => false,
    };
    if events.iter().any(is_overtaken) {
        return Err(Problem::new(format!("{} has moved on meanwhile", run.name()), "Nothing was changed. Try again."));
    }
    let has_delivered = events.iter().any(|event| matches!(event, Event::Accepted(_) | Event::AcceptUndone { .. }));
    for event in events {
        match event {
            Event::Step(step) => parts.recorder.put_step(*step),
            Event::Opened(request) => _ = parts.recorder.open_request(request.step, request.summary, request.detail),
            // The ids are the other supervisor's, and it only ever withdraws.
            Event::Closed { .. } => withdraw_holds(&mut parts.recorder),
            event => parts.recorder.record(event),
        }
    }
    if has_delivered {
        parts.files.refresh_left_out(&mut parts.recorder).await;
    }
    if parts.run().phase == State::Accepted {
        wind_up(parts).await;
    }
    Ok(())
}
