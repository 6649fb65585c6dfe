//! An agent's request for permission: the checkpoint before it, the policy's ruling, and the user's decision.

use std::cell::LazyCell;
use std::path::Path;

use super::agent::{Mail, Session};
use super::control::{explain_refusal, hand_over, note_answer, save_steps, track};
use super::inbox::Asker;
use super::messages::redirect;
use super::parts::Parts;
use super::planning::present_own_plan;
use super::publishing::warn_of_unseen;
use super::{confinement, crossings};
use crate::acp::{PermissionReply, Proposal, Quirk, ToolCall};
use crate::config::ProjectSettings;
use crate::journal::Durability;
use crate::policy::{Grant, Policy, Ruling, Verdict};
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::run::{
    Approval, Decision, Event, Permission, Request, RequestDetail, RequestId, RuleScope, StepKind, StepNumber,
};
use crate::supervisor::files::Holder;
use crate::supervisor::prompts;
use crate::text::cut_middle;
use crate::workspace::make_parents;

const NO_ONCE: &str = "the agent offers no way to allow this just once";

pub async fn ask_permission(parts: &mut Parts, mut proposals: Vec<Proposal>, mut reply: PermissionReply) -> Result<()> {
    if let Some(plan) = proposals.iter_mut().find_map(|proposal| proposal.plan.take()) {
        return present_own_plan(parts, plan, reply).await;
    }
    proposals.retain(|proposal| !proposal.call.is_housekeeping);
    if proposals.is_empty() {
        note_answer(parts);
        reply.decide(true);
        return Ok(());
    }
    let mut steps = Vec::new();
    for proposal in &proposals {
        parts.actions.expect_request(&proposal.call);
        let Some(step) = track(parts, proposal.call.clone()) else { continue };
        parts.actions.await_approval(&mut parts.recorder, step, proposal);
        steps.push(step);
    }
    // The agent is blocked, so this checkpoint holds exactly what came before. It may also reveal a loop.
    save_steps(parts).await?;
    if let Some(reason) = reason_to_hold_back(parts) {
        hold_back(parts, &steps, reason);
        redirect(parts);
        return Ok(());
    }
    if has_unread_mail(parts, &proposals[0].call) {
        hold_back(parts, &steps, "a message must reach the subagent first");
        reply.decide(false);
        return Ok(());
    }
    let Some(ruling) = judge(parts, &proposals).await?.filter(|_| !steps.is_empty()) else { return Ok(()) };
    tracing::info!(?steps, "the policy says {:?}, because {}", ruling.verdict, ruling.reason);
    steps.iter().for_each(|&step| parts.recorder.change_step(step, |step| step.irreversible = !ruling.undoable));
    let by_policy = Permission::Policy { rule: ruling.reason.clone() };
    match ruling.verdict {
        Verdict::Deny => {
            parts.actions.refuse(&mut parts.recorder, &steps, Some(&by_policy));
            let actions = proposals.iter().map(|proposal| &proposal.call.action);
            let commands: Vec<_> = actions.map(|action| action.command.as_deref().unwrap_or(&action.title)).collect();
            let explanation = match parts.run().is_planning {
                true => prompts::REFUSED_WHILE_PLANNING.to_owned(),
                false if parts.run().assignment.is_reviewer => prompts::REFUSED_WHILE_REVIEWING.to_owned(),
                false => format!(
                    "`{}` was denied, because {}. Do not work around the rule.",
                    cut_middle(&commands.join("; "), 500),
                    ruling.reason
                ),
            };
            explain(parts, (&steps, &mut reply), explanation, true);
            reply.decide(false);
        }
        Verdict::Allow if reply.can_allow() => {
            let step = allow(parts, &steps, &by_policy);
            crossings::grant(parts, step, ruling.grant, false);
            // A command can act anywhere, so a crash must not leave it out of the feed.
            if proposals.iter().any(|proposal| proposal.call.action.command.is_some()) {
                parts.recorder.flush(Durability::Streamed).await?;
            }
            reply.decide(true);
        }
        Verdict::Allow | Verdict::Ask => {
            let summaries: Vec<_> = steps.iter().filter_map(|&step| parts.actions.sentence(step)).collect();
            let reason = if reply.can_allow() { ruling.reason.clone() } else { NO_ONCE.to_owned() };
            let reason =
                confinement::refusal(parts.run()).map_or(reason.clone(), |refusal| format!("{reason}. {refusal}"));
            let grant = ruling.grant.clone();
            let mut approval = approval(proposals, Ruling { reason, ..ruling });
            approval.warning = warn_of_unseen(parts, approval.command.as_deref()).await;
            parts.inbox.ask_approval(&mut parts.recorder, summaries.join("; "), approval, steps, (reply, grant));
        }
    }
    Ok(())
}

fn allow(parts: &mut Parts, steps: &[StepNumber], permission: &Permission) -> Option<StepNumber> {
    if parts.session.as_ref().is_some_and(|session| session.has(Quirk::EditsMakeNoFolders)) {
        let edits = parts.recorder.open_steps().filter(|it| steps.contains(&it.number) && it.kind == StepKind::Edit);
        for file in edits.flat_map(|step| &step.files) {
            // The edit then fails too, and the agent hears why.
            if let Err(error) = make_parents(&parts.run().assignment.workspace, Path::new(file)) {
                tracing::warn!("the folder for {file} was not made: {error}");
            }
        }
    }
    parts.actions.allow(&mut parts.recorder, steps, permission)
}

fn hold_back(parts: &mut Parts, steps: &[StepNumber], reason: &str) {
    tracing::info!(?steps, "refused, because {reason}");
    steps.iter().for_each(|&step| parts.recorder.add_text(step, &format!("Held back, because {reason}.")));
    parts.actions.refuse(&mut parts.recorder, steps, None);
}

/// If that cannot be delivered, the turn is cancelled, so that the subagent does not work on without it.
fn has_unread_mail(Parts { recorder, actions, session, .. }: &mut Parts, call: &ToolCall) -> bool {
    let subagent = actions.subagent(recorder, call.parent.as_deref());
    let mail = subagent.map_or(Mail::Read, |subagent| actions.background_mut().check_mail(subagent, call));
    if let Some(session) = session.as_mut().filter(|_| mail == Mail::Undeliverable) {
        session.explain_refusal(recorder, prompts::CONTINUE.to_owned(), true);
    }
    mail != Mail::Read
}

/// A subagent hears why at once if it can. Otherwise, and for the agent's own calls, see [`explain_refusal`].
fn explain(
    parts: &mut Parts,
    (steps, reply): (&[StepNumber], &mut PermissionReply),
    explanation: String,
    has_reason: bool,
) {
    // The agent's own interface has explained it in its own words.
    if reply.dialog().is_some_and(|dialog| dialog.is_answered()) {
        return;
    }
    if reply.give_reason(&explanation) {
        return parts.recorder.show_added(&explanation);
    }
    let subagent = parts.recorder.open_steps().find(|step| steps.contains(&step.number)).and_then(|step| step.parent);
    let has_hook = parts.session.as_ref().is_some_and(|session| session.has(Quirk::ReportsTasks));
    match subagent {
        Some(_) if has_hook && !has_reason => {}
        Some(_) if has_hook && parts.actions.background_mut().post(subagent, &explanation) => {
            parts.recorder.queue(prompts::told_to_subagent(&explanation))
        }
        Some(_) => explain_refusal(parts, prompts::meant_for_subagent(&explanation), has_reason),
        None => explain_refusal(parts, explanation, has_reason),
    }
}

/// Why a call that asks now must not go ahead, whatever the policy says.
fn reason_to_hold_back(parts: &mut Parts) -> Option<&'static str> {
    let run = parts.recorder.run();
    let reasons = [
        (!run.phase.is_active(), "the run is stopped"),
        (
            parts.session.as_ref().is_some_and(|session| session.is_being_redirected(run)),
            "a message must reach the agent first",
        ),
        (run.spent_budget(now()).is_some(), "the budget is spent"),
        (parts.actions.oversight().has_symptom(), "the agent is going round in circles"),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

fn approval(proposals: Vec<Proposal>, ruling: Ruling) -> Approval {
    let joined = |part: fn(&Proposal) -> Option<String>| {
        Some(proposals.iter().filter_map(part).collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    };
    Approval {
        plan: None,
        host: None,
        warning: None,
        intent: joined(|proposal| proposal.call.action.intent.clone()),
        reason: ruling.reason,
        undoable: ruling.undoable,
        proposed_rules: ruling.proposed_rules,
        command: joined(|proposal| proposal.call.action.command.clone()),
        folder: joined(|proposal| proposal.call.action.folder.clone()),
        arguments: joined(|proposal| {
            // With nothing else to show, the whole title stands in: the summary may have cut it.
            let action = &proposal.call.action;
            let title = Some(action.title.clone()).filter(|_| action.command.is_none() && proposal.changes.is_empty());
            proposal.arguments.clone().or(title)
        }),
        changes: proposals.into_iter().flat_map(|proposal| proposal.changes).collect(),
    }
}

/// The strictest ruling. While the settings are broken their deny rules are unknown, so everything asks.
async fn judge(
    Parts { recorder, files, surroundings, session, .. }: &mut Parts,
    proposals: &[Proposal],
) -> Result<Option<Ruling>> {
    let actions: Vec<_> = proposals.iter().map(|proposal| proposal.call.action.clone()).collect();
    let (mode, is_read_only) = (recorder.run().assignment.approve, recorder.run().is_read_only());
    let why = if recorder.run().is_planning {
        "nothing may change until the plan is approved"
    } else {
        "a reviewer only reads"
    };
    let rules = match surroundings.rules(recorder.run()) {
        Ok(rules) => rules,
        Err(problem) => return Ok(Some(Ruling::ask(format!("the rules cannot be read: {}", problem.cause)))),
    };
    let has_sandbox = session.as_ref().and_then(Session::contained_keeper).is_some();
    let survey = surroundings.survey(recorder.run());
    files
        .read(move |workspace| {
            let (locator, survey) = (workspace.locator(), LazyCell::new(survey));
            let locate = |path: &str| locator.locate(path);
            let policy = Policy { machine: Some(&survey), has_sandbox, ..Policy::new(mode, &rules, &locate) };
            let judge = |action| if is_read_only { policy.judge_read_only(action, why) } else { policy.judge(action) };
            let (mut rulings, mut grant): (Vec<_>, _) = (actions.iter().map(judge).collect(), Grant::default());
            rulings.iter_mut().for_each(|ruling| grant.extend(std::mem::take(&mut ruling.grant)));
            let strictest = rulings.into_iter().max_by_key(|ruling| (ruling.verdict, !ruling.undoable));
            Ok(strictest.map(|ruling| Ruling { grant, ..ruling }))
        })
        .await
}

/// Adds the allow rules for an approval that is about to be given, and gives them.
pub fn allow_always(parts: &mut Parts, id: RequestId, rules: &[String], scope: RuleScope) -> Result<Vec<String>> {
    require_allowable(parts, id)?;
    let rules: Vec<_> = rules.iter().map(|rule| rule.trim().to_owned()).filter(|rule| !rule.is_empty()).collect();
    let Some(RequestDetail::Approval(approval)) = parts.run().request(id).map(|request| &request.detail) else {
        return Ok(rules);
    };
    let rules = if rules.is_empty() { approval.proposed_rules.clone() } else { rules };
    if rules.is_empty() {
        return Err(Problem::new(
            "no rule could safely allow this always",
            format!("Approve it once with `foredeck approve {id}`."),
        ));
    }
    match scope {
        RuleScope::Run => parts.recorder.record(Event::Allowed(rules.clone())),
        RuleScope::Project => {
            ProjectSettings::allow(&parts.recorder.hub().folders, &parts.run().assignment.project, &rules)?
        }
    }
    Ok(rules)
}

fn require_allowable(parts: &mut Parts, id: RequestId) -> Result<()> {
    match parts.inbox.asker(id) {
        Some(Asker::Permission { reply, .. }) if !reply.can_allow() => {
            Err(Problem::new(NO_ONCE, "Deny it: allowing it always would end your say in later calls."))
        }
        _ => Ok(()),
    }
}

pub async fn decide_approval(parts: &mut Parts, request: &Request, decision: Decision) -> Result<()> {
    let is_approved = decision == Decision::Approve;
    if is_approved {
        require_allowable(parts, request.id)?;
    }
    hand_over(parts, Holder::Agent).await?;
    let Some(Asker::Permission { steps, mut reply, grant }) = parts.inbox.take_asker(request.id) else {
        return Err(Problem::internal("nothing waits for that approval"));
    };
    parts.recorder.record(Event::Closed { request: request.id, decision: Some(decision.clone()) });
    if let Decision::Deny { reason } = decision {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        parts.actions.refuse(&mut parts.recorder, &steps, Some(&Permission::User));
        if let Some(reason) = &reason {
            parts.recorder.add_text(request.step, &format!("Denied: {reason}"));
        }
        explain(parts, (&steps, &mut reply), prompts::denial(request, reason.as_deref()), reason.is_some());
    } else {
        let step = allow(parts, &steps, &Permission::User);
        crossings::grant(parts, step, grant, true);
    }
    // The agent hears only what the journal already holds.
    parts.recorder.flush(Durability::Synced).await?;
    reply.decide(is_approved);
    Ok(())
}
