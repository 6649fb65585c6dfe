//! A plan for the user to approve: at the end of a turn under `--plan`, or when the agent leaves its own plan mode.

use super::agent::Session;
use super::control::{explain_refusal, hand_over, note_answer, save, wake};
use super::inbox::Asker;
use super::parts::Parts;
use crate::acp::PermissionReply;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::run::{
    Approval, Author, Decision, Event, Permission, Request, RequestDetail, RequestId, State, Step, StepKind, StepStatus,
};
use crate::supervisor::files::Holder;
use crate::supervisor::prompts;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::report_change;
use crate::text::{cut_middle, name_some, one_line};
use crate::workspace::plan_reject;

const LONGEST_PLAN: usize = 32_000;

/// The agent's last message, with its list of steps if the message lacks them.
async fn stated_plan(recorder: &mut Recorder) -> Result<String> {
    let step = recorder.run().last_words.unwrap_or(0);
    let said = recorder.feed(step..=step).await?.entries.remove(&step).unwrap_or_default().text;
    let is_list_needed = said.lines().count() < recorder.run().plan.len().max(2);
    let listed = (1..)
        .zip(&recorder.run().plan)
        .filter(|_| is_list_needed)
        .map(|(number, entry)| format!("\n{number}. {}", entry.text));
    let plan = format!("{}\n{}", said.trim(), listed.collect::<String>());
    Ok(if plan.trim().is_empty() {
        "The agent stated no plan.".to_owned()
    } else {
        cut_middle(plan.trim(), LONGEST_PLAN)
    })
}

/// An agent that does not ask cannot be refused, so what it changed is taken back.
async fn undo_early_changes(parts: &mut Parts) -> Result<()> {
    save(parts).await?;
    let now = parts.recorder.head()?;
    // A fork begins with changes that are not this agent's.
    if now.unaccepted.files == 0 || parts.run().assignment.fork.is_some() {
        return Ok(());
    }
    let plan = parts.files.read(move |workspace| plan_reject(workspace, now, &[])).await?;
    parts
        .files
        .commit(&mut parts.recorder, plan, |recorder, scan, _| {
            let mut step = Step::new(
                StepKind::Decision,
                StepStatus::Failed,
                "Took back changes made before the plan was approved",
            );
            scan.mark(&mut step);
            recorder.add_step(Author::Foredeck, step);
            let paths: Vec<_> = scan.effects.iter().map(|change| &change.path).collect();
            let note = format!(
                "Your changes to {} came before the plan was approved, and were undone.",
                name_some(&paths, 20)
            );
            report_change(recorder, Some(note));
        })
        .await
}

fn open_card(recorder: &mut Recorder, plan: String) -> RequestId {
    let body = plan.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ");
    let summary = one_line(&format!("Has a plan: {}", body.trim()), 200);
    let step =
        recorder.add_step(Author::Agent, Step::new(StepKind::Decision, StepStatus::Ok, "Brought its plan to you"));
    recorder.add_text(step, &plan);
    let reason = "the run may change nothing until you approve its plan".to_owned();
    let approval = Approval { reason, undoable: true, plan: Some(plan), ..Approval::default() };
    recorder.open_request(step, summary, RequestDetail::Approval(approval))
}

pub async fn present_plan(parts: &mut Parts) -> Result<()> {
    let plan = stated_plan(&mut parts.recorder).await?;
    undo_early_changes(parts).await?;
    parts.goals.end_round();
    parts.recorder.enter(State::Paused, None);
    open_card(&mut parts.recorder, plan);
    Ok(())
}

/// The agent waits in its call, so it hears the decision as it would in its own interface.
pub async fn present_own_plan(parts: &mut Parts, plan: String, reply: PermissionReply) -> Result<()> {
    note_answer(parts);
    if !parts.run().phase.is_active() || parts.session.as_ref().is_some_and(|it| it.is_being_redirected(parts.run())) {
        return Ok(());
    }
    parts.recorder.end_speech(None);
    let plan = match plan.trim() {
        "" => stated_plan(&mut parts.recorder).await?,
        plan => cut_middle(plan, LONGEST_PLAN),
    };
    if parts.run().is_planning {
        undo_early_changes(parts).await?;
    }
    let id = open_card(&mut parts.recorder, plan);
    parts.inbox.await_plan(id, reply);
    Ok(())
}

pub async fn decide_plan(parts: &mut Parts, request: &Request, decision: Decision) -> Result<()> {
    let (status, summary, words, message) = match &decision {
        Decision::Answer { text } if text.trim().is_empty() => {
            return Err(Problem::usage(
                "the edited plan is empty",
                format!("Give its text, or use `foredeck approve {}`.", request.id),
            ));
        }
        Decision::Approve => (
            StepStatus::Ok,
            "You approved the plan",
            "",
            prompts::plan_approved(request.plan().unwrap_or_default(), false),
        ),
        Decision::Answer { text } => {
            (StepStatus::Ok, "You edited and approved the plan", text.as_str(), prompts::plan_approved(text, true))
        }
        Decision::Deny { reason } => (
            StepStatus::Denied,
            "You sent the plan back",
            reason.as_deref().unwrap_or_default(),
            prompts::plan_sent_back(reason.as_deref()),
        ),
    };
    let recorder = &mut parts.recorder;
    let step = recorder.add_step(
        Author::User,
        Step { permission: Some(Permission::User), ..Step::new(StepKind::Decision, status, summary) },
    );
    recorder.add_text(step, words);
    if status == StepStatus::Ok {
        recorder.record(Event::PlanApproved);
    }
    let (is_approved, needs_words) = (status == StepStatus::Ok, decision != Decision::Approve);
    recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
    match parts.inbox.take_asker(request.id) {
        Some(Asker::Plan(reply)) => {
            // If it offers only to stop asking altogether, it is refused and then told.
            let is_allowed = is_approved && reply.can_allow();
            if needs_words || !is_allowed {
                explain_refusal(parts, message, true);
            }
            hand_over(parts, Holder::Agent).await?;
            parts.recorder.flush(Durability::Synced).await?;
            reply.decide(is_allowed);
            if is_allowed {
                return Ok(());
            }
        }
        _ => parts.recorder.queue(message),
    }
    if is_approved && parts.run().conversation.is_in_plan_mode {
        parts.session.iter().for_each(Session::leave_plan_mode);
        parts.recorder.change_conversation(|conversation| conversation.is_in_plan_mode = false);
    }
    wake(parts);
    Ok(())
}
