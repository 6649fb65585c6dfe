//! Requests in the inbox: opening them, deciding them and withdrawing them.

use tokio::time::Instant;

use super::actions::Course;
use super::{Replier, Runner, prompts};
use crate::acp::{self, Form, PermissionReply, Proposal};
use crate::config::ProjectSettings;
use crate::journal::Durability;
use crate::policy::{Policy, Ruling, Verdict};
use crate::problem::{Problem, Result};
use crate::process::now;
use crate::protocol::Reply;
use crate::run::{
    Approval, Decision, Event, Permission, Request, RequestDetail, RequestId, RuleScope, State, StepNumber, StepStatus,
};

const NO_ONCE: &str = "the agent offers no way to allow this just once";

/// Who waits for a request's outcome. Dropping one tells the agent that the request is withdrawn.
pub enum Asker {
    Permission {
        steps: Vec<StepNumber>,
        reply: PermissionReply,
    },
    Form {
        form: Form,
        reply: acp::Reply,
    },
    /// `ask_user`, until its deadline. After that the answer goes as a message.
    Tool(Option<(Replier, Instant)>),
    /// The supervisor itself, before it starts the agent.
    Payer,
}

impl Asker {
    pub fn deadline(&self) -> Option<Instant> {
        if let Self::Tool(Some((_, deadline))) = self { Some(*deadline) } else { None }
    }
}

impl Runner {
    pub(super) fn open_request(&mut self, step: StepNumber, summary: String, detail: RequestDetail) -> RequestId {
        let id = self.hub.new_request_id();
        self.recorder.record(Event::Opened(Box::new(Request { id, step, at: now(), summary, on_host: None, detail })));
        id
    }

    pub(super) async fn ask_permission(&mut self, mut proposals: Vec<Proposal>, reply: PermissionReply) -> Result<()> {
        proposals.retain(|proposal| !proposal.call.is_housekeeping);
        if proposals.is_empty() {
            self.note_answer();
            reply.decide(true);
            return Ok(());
        }
        let mut steps = Vec::new();
        for proposal in &proposals {
            // The same call may ask again after it was approved, or even refused.
            self.calls.retain(|id, step| {
                *id != proposal.call.id || self.actions.get(step).is_some_and(|action| !action.has_ended())
            });
            // Another request under an id whose first is still open gets its own step, and so its own decision.
            let is_asking = |step: &StepNumber| {
                self.actions.get(step).is_some_and(|it| matches!(it.course, Course::AwaitingApproval))
            };
            if let Some(first) = self.calls.get(&proposal.call.id).copied().filter(is_asking) {
                self.calls.remove(&proposal.call.id);
                self.calls.insert(format!("{} in step {first}", proposal.call.id), first);
            }
            let Some(step) = self.track(proposal.call.clone()) else { continue };
            self.actions.entry(step).and_modify(|tracked| tracked.action.clone_from(&proposal.call.action));
            self.set_course(step, Course::AwaitingApproval);
            steps.push(step);
        }
        // The agent is blocked, so this checkpoint holds exactly what came before. It may also reveal a loop.
        self.save_steps().await?;
        if !self.run().phase.is_active() || self.is_being_redirected() || self.must_intervene() {
            steps.iter().for_each(|&step| self.set_course(step, Course::Refused));
            self.redirect();
            return Ok(());
        }
        let (Some(ruling), Some(&first)) = (self.judge(&proposals).await?, steps.first()) else { return Ok(()) };
        steps.iter().for_each(|&step| self.recorder.change_step(step, |step| step.irreversible = !ruling.undoable));
        if ruling.verdict == Verdict::Deny || (ruling.verdict == Verdict::Allow && reply.can_allow()) {
            self.permit(&steps, &Permission::Policy { rule: ruling.reason.clone() });
            if ruling.verdict == Verdict::Deny {
                steps.iter().for_each(|&step| self.set_course(step, Course::Refused));
                let refused = proposals
                    .iter()
                    .filter_map(|proposal| proposal.call.action.command.as_deref())
                    .collect::<Vec<_>>()
                    .join("; ");
                let refused = crate::text::cut_middle(&refused, 500);
                let explanation = match self.run().is_planning {
                    true => prompts::REFUSED_WHILE_PLANNING.to_owned(),
                    false => format!("`{refused}` was denied, because {}. Do not work around the rule.", ruling.reason),
                };
                self.explain_refusal(explanation, true);
            }
            reply.decide(ruling.verdict == Verdict::Allow);
            return Ok(());
        }
        let summaries: Vec<_> =
            steps.iter().filter_map(|step| self.actions.get(step)).map(|action| action.sentence(&[])).collect();
        let joined = |part: fn(&Proposal) -> Option<String>| {
            Some(proposals.iter().filter_map(part).collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
        };
        let approval = Approval {
            plan: None,
            reason: if reply.can_allow() { ruling.reason } else { NO_ONCE.to_owned() },
            undoable: ruling.undoable,
            proposed_rules: ruling.proposed_rules,
            command: joined(|proposal| proposal.call.action.command.clone()),
            folder: joined(|proposal| proposal.call.action.folder.clone()),
            arguments: joined(|proposal| {
                // With nothing else to show, the whole title stands in: the summary may have cut it.
                let action = &proposal.call.action;
                let title =
                    Some(action.title.clone()).filter(|_| action.command.is_none() && proposal.changes.is_empty());
                proposal.arguments.clone().or(title)
            }),
            changes: proposals.into_iter().flat_map(|proposal| proposal.changes).collect(),
        };
        let id = self.open_request(first, summaries.join("; "), RequestDetail::Approval(approval));
        self.askers.insert(id, Asker::Permission { steps, reply });
        Ok(())
    }

    /// The strictest ruling. While the settings are broken their deny rules are unknown, so everything asks.
    async fn judge(&mut self, proposals: &[Proposal]) -> Result<Option<Ruling>> {
        let actions: Vec<_> = proposals.iter().map(|proposal| proposal.call.action.clone()).collect();
        let (mode, rules) = match self.rules() {
            Ok(rules) => (self.run().assignment.approve, rules),
            Err(problem) => {
                let reason = format!("the rules cannot be read: {}", problem.cause);
                return Ok(Some(Ruling { verdict: Verdict::Ask, reason, undoable: false, proposed_rules: Vec::new() }));
            }
        };
        let is_planning = self.run().is_planning;
        self.in_workspace(move |workspace| {
            let locator = workspace.locator();
            let policy = Policy { mode, rules: &rules, locate: &|path| locator.locate(path) };
            Ok(actions
                .iter()
                .map(|action| if is_planning { policy.judge_while_planning(action) } else { policy.judge(action) })
                .max_by_key(|ruling| (ruling.verdict, !ruling.undoable)))
        })
        .await
    }

    /// Gives the rules that were added.
    pub(super) async fn approve_always(
        &mut self,
        id: RequestId,
        mut rules: Vec<String>,
        scope: RuleScope,
    ) -> Result<Vec<String>> {
        self.require_allowable(id)?;
        rules = rules.iter().map(|rule| rule.trim().to_owned()).filter(|rule| !rule.is_empty()).collect();
        if let Some(RequestDetail::Approval(approval)) = self.run().request(id).map(|request| &request.detail) {
            rules = if rules.is_empty() { approval.proposed_rules.clone() } else { rules };
            if rules.is_empty() {
                return Err(Problem::new(
                    "no rule could safely allow this always",
                    format!("Approve it once with `foredeck approve {id}`."),
                ));
            }
            match scope {
                RuleScope::Run => self.recorder.record(Event::Allowed(rules.clone())),
                RuleScope::Project => {
                    ProjectSettings::allow(&self.hub.folders, &self.run().assignment.project, &rules)?
                }
            }
        }
        self.decide(id, Decision::Approve).await.map(|()| rules)
    }

    fn permit(&mut self, steps: &[StepNumber], permission: &Permission) {
        for &step in steps {
            self.recorder.change_step(step, |step| step.permission = Some(permission.clone()));
            self.set_course(step, Course::Running);
        }
    }

    pub(super) async fn decide(&mut self, id: RequestId, decision: Decision) -> Result<()> {
        let request = self.run().request(id).cloned().ok_or_else(|| id.closed())?;
        let wrong =
            |article: &str, remedy: String| Err(Problem::new(format!("{id} is {article} {}", request.kind()), remedy));
        match (&request.detail, &decision) {
            _ if request.plan().is_some() => self.decide_plan(&request, decision),
            (RequestDetail::Approval(_), Decision::Answer { .. }) => {
                wrong("an", format!("Use `foredeck approve {id}` or `foredeck deny {id}`."))
            }
            (RequestDetail::Approval(_), _) => self.decide_approval(&request, decision).await,
            (RequestDetail::Question(_), Decision::Approve) => wrong("a", format!("Use `foredeck answer {id} TEXT`.")),
            _ if matches!(self.askers.get(&id), Some(Asker::Payer)) => self.decide_payer(&request, decision).await,
            (RequestDetail::Question(_), _) => self.decide_question(&request, decision).await,
            (RequestDetail::Alert { .. }, Decision::Approve) => self.resume(),
            (RequestDetail::Alert { .. }, Decision::Answer { text }) => self.say(text.clone(), false).await,
            (RequestDetail::Alert { .. }, Decision::Deny { .. }) => {
                self.recorder.record(Event::Closed { request: id, decision: Some(decision) });
                self.enter(State::Paused, None);
                Ok(())
            }
        }
    }

    fn require_allowable(&self, id: RequestId) -> Result<()> {
        match self.askers.get(&id) {
            Some(Asker::Permission { reply, .. }) if !reply.can_allow() => {
                Err(Problem::new(NO_ONCE, "Deny it: allowing it always would end your say in later calls."))
            }
            _ => Ok(()),
        }
    }

    async fn decide_approval(&mut self, request: &Request, decision: Decision) -> Result<()> {
        let is_approved = decision == Decision::Approve;
        if is_approved {
            self.require_allowable(request.id)?;
        }
        let Some(Asker::Permission { steps, reply }) = self.askers.remove(&request.id) else {
            return Err(Problem::internal("nothing waits for that approval"));
        };
        self.recorder.record(Event::Closed { request: request.id, decision: Some(decision.clone()) });
        self.permit(&steps, &Permission::User);
        if let Decision::Deny { reason } = decision {
            let reason = reason.filter(|reason| !reason.trim().is_empty());
            steps.iter().for_each(|&step| self.set_course(step, Course::Refused));
            if let Some(reason) = &reason {
                self.recorder.add_text(request.step, &format!("Denied: {reason}"));
            }
            self.explain_refusal(prompts::denial(request, reason.as_deref()), reason.is_some());
        }
        // The agent hears only what the journal already holds.
        self.recorder.flush(Durability::Synced).await?;
        reply.decide(is_approved);
        Ok(())
    }

    pub(super) fn withdraw(&mut self, which: impl Fn(&Request, Option<&Asker>) -> bool) {
        let withdrawn = self.run().requests.iter().filter(|request| which(request, self.askers.get(&request.id)));
        for request in withdrawn.cloned().collect::<Vec<_>>() {
            self.recorder.record(Event::Closed { request: request.id, decision: None });
            match self.askers.remove(&request.id) {
                Some(Asker::Permission { steps, .. }) => {
                    steps.into_iter().for_each(|step| self.set_course(step, Course::Refused))
                }
                Some(Asker::Tool(Some((reply, _)))) => drop(reply.send(Ok(Reply::Text(prompts::WITHDRAWN.to_owned())))),
                _ => {}
            }
            if matches!(request.detail, RequestDetail::Question(_)) {
                self.close_question(&request, StepStatus::Failed, "withdrawn");
            }
        }
    }

    pub(super) fn withdraw_requests(&mut self) {
        self.withdraw(|_, _| true);
    }

    /// For a call that has ended while its approval was open: the agent did not wait.
    pub(super) fn withdraw_requests_of(&mut self, step: StepNumber) {
        let waits_on_step =
            |asker: Option<&Asker>| matches!(asker, Some(Asker::Permission { steps, .. }) if *steps == [step]);
        if let Some(&id) = self.askers.iter().find(|(_, asker)| waits_on_step(Some(asker))).map(|(id, _)| id) {
            self.askers.remove(&id);
            self.recorder.record(Event::Closed { request: id, decision: None });
            self.permit(&[step], &Permission::Unasked);
        }
    }
}
