//! A run as it stands. Its size does not grow with its history; steps live in a [`super::Feed`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Acceptance, Assignment, ChangeSize, CheckpointId, Closing, Confinement, Conversation, Ending, Event, Evidence,
    Head, Ledger, LeftOut, Loan, NewHead, Note, ObjectId, PlanEntry, Preparation, Request, RequestId, Rollback, RunId,
    Speaker, Spending, Step, StepKind, StepNumber, StepStatus, Throttle, Timestamp, Usage,
};
use crate::problem::Problem;
use crate::text::name_some;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    #[default]
    Starting,
    Working,
    Waiting,
    Paused,
    Ready,
    Interrupted,
    Failed,
    Accepted,
    Discarded,
    Imported,
}

impl State {
    /// Whether the run moves on without the user.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Working)
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: RunId,
    pub assignment: Assignment,
    pub created: Timestamp,
    /// The state that it is in when no request is open.
    pub phase: State,
    /// When the phase began.
    pub since: Timestamp,
    pub problem: Option<Problem>,
    pub activity: Option<String>,
    pub conversation: Conversation,
    pub requests: Vec<Request>,
    pub outbox: Vec<Note>,
    pub last_step: StepNumber,
    /// The summary of the newest step.
    pub latest: String,
    /// The summaries of the actions under way.
    pub running: BTreeMap<StepNumber, String>,
    /// Steps that have no checkpoint yet.
    pub unsaved: BTreeSet<StepNumber>,
    /// Checkpoint 0.
    pub start: Option<CheckpointId>,
    pub head: Option<Head>,
    pub rollbacks: Vec<Rollback>,
    pub plan: Vec<PlanEntry>,
    pub ledger: Ledger,
    pub false_completions: usize,
    pub usage: Usage,
    /// Oldest first.
    pub acceptances: Vec<Acceptance>,
    /// The receipts of the accepts that were undone.
    pub undone: Vec<ObjectId>,
    /// Set while a script has the workspace.
    #[serde(rename = "verifying")]
    pub loan: Option<Loan>,
    /// Of the last time that the checkout was written.
    pub last_receipt: Option<ObjectId>,
    /// Of the last transaction that wrote the workspace.
    pub last_workspace_receipt: Option<ObjectId>,
    /// As of the last time that the files changed hands.
    pub left_out: Vec<LeftOut>,
    /// The files in which a sync's conflict was still open at that time.
    pub conflicts: Vec<String>,
    /// The checkpoint in which each file was marked as viewed.
    pub viewed: BTreeMap<String, CheckpointId>,
    pub allowed: Vec<String>,
    /// Tool calls so far.
    pub calls: u64,
    pub budget_start: Spending,
    pub confinement: Confinement,
    pub caveats: Vec<String>,
    /// Those of the caveats that say why it is less confined than was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confinement_caveats: Vec<String>,
    pub seen: StepNumber,
    /// Whether its workspace has been deleted to free space.
    #[serde(rename = "is_shelved")]
    pub is_freed: bool,
    /// Present if the run was imported.
    pub origin: Option<super::Origin>,
    /// Whether it is paused because of a shutdown.
    pub is_shut_down: bool,
    pub github: super::GithubTies,
    /// The newest step at which the goal was met.
    pub last_passed: Option<StepNumber>,
    /// Milliseconds at work up to `updated`. Waiting for the user does not count.
    pub worked: u64,
    pub updated: Timestamp,
    pub preparation: Preparation,
    /// The address of the preview, while it runs.
    pub preview: Option<String>,
    pub throttle: Option<Throttle>,
    pub is_planning: bool,
    /// Present once the run has been on a host.
    pub mirror: Option<super::Mirror>,
    pub skills: BTreeSet<String>,
    /// The agent's newest message, unless the user has spoken since.
    pub last_words: Option<StepNumber>,
    /// The text of that message.
    pub closing: Closing,
    /// Set while it is ready, if that message calls for the user.
    pub ending: Option<Ending>,
    /// The reason that the agent gave to `give_up`, until it is told to go on.
    pub given_up: Option<String>,
    /// Its files when it last turned ready.
    pub ready_files: Option<ObjectId>,
    pub evidence: Evidence,
}

impl Run {
    pub fn new(id: RunId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn apply(&mut self, at: Timestamp, event: &Event) {
        (self.worked, self.updated) = (self.worked_by(at), at);
        match event {
            Event::Created(assignment) => {
                self.assignment = (**assignment).clone();
                (self.created, self.since) = (at, at);
                self.is_planning = assignment.plan_first;
            }
            Event::Entered { state, problem } => {
                self.given_up.take_if(|_| state.is_active() && !self.phase.is_active());
                self.ending = (*state == State::Ready).then(|| self.closing.ending()).flatten();
                if *state == State::Ready {
                    self.ready_files = self.head.map(|head| head.files);
                }
                (self.phase, self.since) = (*state, at);
                self.problem = problem.clone();
                (self.activity, self.throttle) = (None, None);
                self.is_shut_down = false;
            }
            Event::Activity(activity) => self.activity = activity.clone(),
            Event::Connected(conversation) => self.conversation = conversation.clone(),
            Event::Step(step) => self.apply_step(step),
            Event::Text { step, text } if self.last_words == Some(*step) => self.closing.push(text),
            Event::Text { .. } => {}
            Event::Checkpoint(NewHead { head, receipt, left_out, conflicts }) => {
                self.start.get_or_insert(head.checkpoint);
                self.head = Some(*head);
                self.last_workspace_receipt = receipt.or(self.last_workspace_receipt);
                if let Some(left_out) = left_out {
                    self.left_out.clone_from(left_out);
                }
                conflicts.iter().for_each(|conflicts| self.conflicts.clone_from(conflicts));
            }
            Event::RolledBack(rollback) => self.rollbacks.push(*rollback),
            Event::Planned(plan) => self.plan = plan.clone(),
            Event::Used(usage) => self.usage = *usage,
            Event::Opened(request) => self.requests.push((**request).clone()),
            Event::Closed { request, .. } => self.requests.retain(|open| open.id != *request),
            Event::Queued(note) => self.outbox.push(note.clone()),
            Event::Requeued(texts) => {
                self.outbox
                    .splice(..0, texts.iter().map(|text| Note { text: text.clone(), step: None, can_wait: false }));
            }
            Event::Delivered { notes } => drop(self.outbox.drain(..self.outbox.len().min(*notes))),
            Event::Goal(goal) => self.apply_goal(at, &goal.change),
            Event::FellShort => self.false_completions += 1,
            Event::Accepted(acceptance) => {
                if let Acceptance::Checkout { receipt } = acceptance {
                    self.last_receipt = Some(*receipt);
                }
                self.acceptances.push(acceptance.clone());
            }
            Event::AcceptUndone { receipt } => {
                if let Some(Acceptance::Checkout { receipt }) = self.acceptances.pop() {
                    self.undone.push(receipt);
                }
                self.last_receipt = receipt.or(self.last_receipt);
            }
            Event::Viewed { paths, checkpoint, dismissed } => {
                self.viewed.retain(|path, _| !paths.contains(path));
                self.viewed.extend(paths.iter().filter_map(|path| Some((path.clone(), (*checkpoint)?))));
                self.evidence.dismissed.extend(dismissed.iter().cloned());
            }
            Event::Allowed(rules) => self.allowed.extend(rules.iter().cloned()),
            Event::Renewed(spending) => self.budget_start = *spending,
            Event::Limited { confinement, caveats, confinement_caveats } => {
                if let Some(own) = confinement_caveats {
                    self.confinement_caveats.clone_from(own);
                }
                (self.confinement, self.caveats) = (*confinement, caveats.clone())
            }
            Event::Lent(loan) => self.loan = *loan,
            Event::Seen(step) => self.seen = self.seen.max(*step),
            Event::Freed(is_freed) => self.is_freed = *is_freed,
            Event::Prepared(preparation) => self.preparation = *preparation,
            Event::Previewed(address) => self.preview.clone_from(address),
            Event::Throttled(throttle) => self.throttle = Some(throttle.clone()),
            Event::Mirrored(mirror) => {
                mirror.workspace.iter().for_each(|moved| self.assignment.workspace.clone_from(moved));
                self.mirror = Some(super::Mirror { workspace: None, ..(**mirror).clone() });
            }
            Event::PlanApproved => self.is_planning = false,
            Event::Taught(skill) => self.skills.extend([skill.clone()]),
            Event::Import(import) => self.apply_import(import),
            Event::ShutDown => self.is_shut_down = true,
            Event::Github(event) => self.github.apply(event),
        }
    }

    fn apply_step(&mut self, step: &Step) {
        if step.number > self.last_step {
            self.apply_new_step(step);
        }
        self.evidence.apply(step);
        if step.number >= self.last_step {
            self.last_step = step.number;
            // A subagent's report is to the agent, not to the user.
            if step.parent.is_none() || step.is_call {
                self.latest.clone_from(&step.summary);
            }
        }
        if step.status == StepStatus::Running && step.speaker != Some(Speaker::User) {
            self.running.insert(step.number, step.summary.clone());
        } else {
            self.running.remove(&step.number);
        }
        if (step.kind, step.status) == (StepKind::Verify, StepStatus::Ok) && self.is_goal_met() {
            self.last_passed = self.last_passed.max(Some(step.number));
        }
        if step.checkpoint.is_some() || self.origin.is_some() {
            self.unsaved.remove(&step.number);
        } else {
            self.unsaved.insert(step.number);
        }
    }

    /// What a step does once, however often it is recorded again.
    fn apply_new_step(&mut self, step: &Step) {
        if step.is_call {
            self.calls += 1;
            self.closing.overtake();
        }
        if let Some(speaker) = step.speaker.filter(|_| step.parent.is_none()) {
            self.last_words = (speaker == Speaker::Agent).then_some(step.number);
            self.closing = Closing::default();
            self.given_up.take_if(|_| speaker == Speaker::User);
        }
        if let Some(removed) = &step.removed_rule {
            self.allowed.retain(|rule| rule != removed);
        }
        self.assignment.approve = step.new_approval_mode.unwrap_or(self.assignment.approve);
        step.new_task.iter().for_each(|task| self.assignment.task.clone_from(task));
        self.given_up = step.gave_up.clone().or(self.given_up.take());
    }

    /// It has started in the agent's own interface, and the user has said nothing yet.
    pub fn awaits_task(&self) -> bool {
        self.assignment.native && self.assignment.task.trim().is_empty()
    }

    /// By the tool, or in its last words.
    pub fn has_given_up(&self) -> bool {
        self.given_up.is_some() || self.ending == Some(Ending::GaveUp)
    }

    /// Whether it goes no further without a decision, other than the one to accept it.
    pub fn needs_user(&self) -> bool {
        match self.state() {
            State::Waiting | State::Failed | State::Interrupted => true,
            State::Paused => self.problem.is_some(),
            State::Queued => self.has_conflicting_parents(),
            State::Ready => self.ending.is_some() || self.open_conflict().is_some(),
            _ => false,
        }
    }

    /// Looking for conflicts reads every changed file, so most runs are spared it.
    pub fn may_have_conflicts(&self) -> bool {
        !self.evidence.syncs.is_empty() || self.assignment.fork.is_some()
    }

    /// What to say if the agent has stopped without resolving a sync's conflict, so that accept would refuse.
    pub fn open_conflict(&self) -> Option<String> {
        (self.state() == State::Ready && !self.conflicts.is_empty() && !self.assignment.is_reviewer)
            .then(|| format!("A conflict from a sync is still open in {}", name_some(&self.conflicts, 3)))
    }

    /// What its row in a list says: the agent's last words once it has stopped, unless something is more pressing.
    pub fn remark(&self) -> String {
        if let Some(conflict) = self.open_conflict().filter(|_| self.ending.is_none()) {
            return conflict;
        }
        let has_stopped = matches!(self.state(), State::Ready | State::Paused) && self.now() == self.latest;
        self.closing
            .line()
            .filter(|_| has_stopped && self.do_last_words_stand())
            .unwrap_or_else(|| self.now().to_owned())
    }

    /// Words from a step that was rolled back tell of work that is gone.
    pub fn do_last_words_stand(&self) -> bool {
        self.last_words.is_some_and(|step| !self.is_rolled_back(step))
    }

    pub fn name(&self) -> &str {
        &self.assignment.name
    }

    /// "codex", or "codex@big" on a host.
    pub fn agent_label(&self) -> String {
        [Some(&self.assignment.agent), self.assignment.host.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join("@")
    }

    pub fn state(&self) -> State {
        if self.requests.is_empty() { self.phase } else { State::Waiting }
    }

    pub fn request(&self, id: RequestId) -> Option<&Request> {
        self.requests.iter().find(|request| request.id == id)
    }

    /// The front of the outbox, up to the first of the agent's own commands. That waits for the end of a turn.
    pub fn notes_before_command(&self) -> &[Note] {
        let command =
            self.outbox.iter().position(|note| note.step.is_some() && self.conversation.is_command(&note.text));
        &self.outbox[..command.unwrap_or(self.outbox.len())]
    }

    pub fn worked_by(&self, now: Timestamp) -> u64 {
        let is_at_work = self.updated > 0 && self.state() == State::Working;
        self.worked + if is_at_work { now.saturating_sub(self.updated) } else { 0 }
    }

    /// Whether the two are alternatives, of which one is meant to be accepted.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        if self.assignment.is_reviewer || other.assignment.is_reviewer {
            return self.id == other.id;
        }
        let family = |run: &Self| run.assignment.fork.as_ref().map_or(run.id, |fork| fork.run);
        let is_fork_of = |run: &Self, other: &Self| family(run) == other.id;
        let (own, others) = (&self.assignment, &other.assignment);
        (own.attempts.is_some() && own.attempts == others.attempts && own.project == others.project)
            || family(self) == family(other)
            || is_fork_of(self, other)
            || is_fork_of(other, self)
    }

    /// The receipts of the accepts that the checkout still holds, oldest first.
    pub fn receipts(&self) -> Vec<ObjectId> {
        let receipt = |acceptance: &Acceptance| match acceptance {
            Acceptance::Checkout { receipt } => Some(*receipt),
            Acceptance::Branch { .. } => None,
        };
        self.acceptances.iter().filter_map(receipt).collect()
    }

    /// The commit and the receipt of each accept onto a branch, oldest first.
    pub fn branch_receipts(&self) -> impl DoubleEndedIterator<Item = (&str, ObjectId)> {
        self.acceptances.iter().filter_map(|acceptance| match acceptance {
            Acceptance::Branch { commit, receipt, .. } => Some((commit.as_str(), (*receipt)?)),
            Acceptance::Checkout { .. } => None,
        })
    }

    /// This run and those that it is connected to by forks, among `runs`.
    pub fn family<'a>(&self, runs: &'a [Self]) -> Vec<&'a Self> {
        let parent =
            |run: &Self| run.assignment.fork.as_ref().and_then(|fork| runs.iter().find(|other| fork.run == other.id));
        let root =
            |run: &Self| std::iter::successors(parent(run), |run| parent(run)).last().map_or(run.id, |root| root.id);
        let own_root = root(self);
        runs.iter().filter(|run| root(run) == own_root).collect()
    }

    /// What to say beside its verdict, if that may rest on files that accept leaves out.
    pub fn verdict_caveat(&self) -> Option<String> {
        super::verdict_caveat(&self.left_out).filter(|_| self.progress().verified.is_some_and(|verified| verified > 0))
    }

    /// Sentences about what its verdict does not cover, for an accept of all of its changes or of a part.
    pub fn verdict_warnings(&self, is_part: bool) -> Vec<String> {
        let is_verified = self.is_goal_met() && !self.assignment.goal.is_empty();
        let part = "Its verdict was for all of its changes together. This part alone has not been verified.";
        let caveat = self.verdict_caveat().map(|caveat| format!("Its verdict {caveat}."));
        caveat.into_iter().chain((is_verified && is_part).then(|| part.to_owned())).collect()
    }

    /// The same, after a line for each thing that accept leaves out.
    pub fn accept_notes(&self, is_part: bool) -> Vec<String> {
        self.left_out.iter().map(LeftOut::line).chain(self.verdict_warnings(is_part)).collect()
    }

    /// The newest commit that an accept has put on this branch.
    pub fn commit_on(&self, branch: &str) -> Option<&str> {
        self.acceptances.iter().rev().find_map(|acceptance| match acceptance {
            Acceptance::Branch { name, commit, .. } if name == branch => Some(commit.as_str()),
            _ => None,
        })
    }

    /// The commit that was made of all of these files' changes.
    pub fn commit_of(&self, tree: ObjectId) -> Option<&str> {
        self.acceptances.iter().rev().find_map(|acceptance| match acceptance {
            Acceptance::Branch { commit, files, .. } if *files == Some(tree) => Some(commit.as_str()),
            _ => None,
        })
    }

    pub fn unaccepted(&self) -> ChangeSize {
        self.head.map(|head| head.unaccepted).or(self.origin.as_ref().map(|origin| origin.changes)).unwrap_or_default()
    }

    /// Whether it has changes to accept. A reviewer's are those of the run that it reads.
    pub fn has_work(&self) -> bool {
        self.unaccepted().files > 0 && !self.assignment.is_reviewer
    }

    /// Whether whatever may change a file is refused.
    pub fn is_read_only(&self) -> bool {
        self.is_planning || self.assignment.is_reviewer
    }

    /// The step with the reply of a run that has ended without changing a file.
    pub fn answer(&self) -> Option<StepNumber> {
        let only_talked = self.unaccepted().files == 0 && self.acceptances.is_empty();
        self.last_words.filter(|_| only_talked && matches!(self.state(), State::Ready | State::Accepted))
    }

    /// Whether it waits so long for a limit that another agent is worth offering.
    pub fn is_at_long_limit(&self, now: Timestamp) -> bool {
        const LONG: u64 = 10 * 60_000;
        self.throttle.as_ref().is_some_and(|throttle| throttle.retry > now + LONG)
    }

    /// Whether a host has it now.
    pub fn is_away(&self) -> bool {
        self.mirror.as_ref().is_some_and(|mirror| !mirror.is_home)
    }

    pub fn pod(&self) -> Option<&str> {
        self.mirror.as_ref()?.pod.as_deref()
    }

    pub fn left_pods(&self) -> &[String] {
        self.mirror.as_ref().map_or(&[], |mirror| &mirror.left_pods)
    }

    /// Why its host cannot be reached, while it cannot.
    pub fn outage(&self) -> Option<&String> {
        self.mirror.as_ref()?.outage.as_ref()
    }

    /// The one line that says where the run stands.
    pub fn now(&self) -> &str {
        let request = self.requests.first().map(|request| &request.summary);
        let problem = self.problem.as_ref().map(|problem| &problem.cause);
        self.outage()
            .or(request)
            .or(problem)
            .or(self.activity.as_ref())
            .or(self.running.values().next_back())
            .unwrap_or(&self.latest)
    }

    /// As the user is told: an accept stays in the checkout whatever happens to the workspace.
    pub fn is_taken_back(&self, step: &Step) -> bool {
        self.is_rolled_back(step.number) && !(step.kind == StepKind::Decision && step.irreversible)
    }

    /// What stands beside a step that a rollback has gone back past.
    pub fn rollback_remark(&self, step: &Step) -> Option<String> {
        let remark = match (step.may_last(), step.change) {
            (false, _) => "rolled back",
            (true, Some(_)) => "only its files rolled back",
            (true, None) => "not undone by the rollback",
        };
        self.is_taken_back(step).then(|| remark.to_owned())
    }

    /// Whether a step's work is absent from the current files. Rolling back to a step that was
    /// itself rolled back brings it and its history back.
    pub fn is_rolled_back(&self, step: StepNumber) -> bool {
        self.was_rolled_back(step, StepNumber::MAX)
    }

    /// The same for the files as they were after the step `as_of`.
    pub fn was_rolled_back(&self, step: StepNumber, as_of: StepNumber) -> bool {
        let mut reached = as_of;
        for rollback in self.rollbacks.iter().rev() {
            if rollback.step <= reached {
                if step > rollback.to {
                    return step < rollback.step || step > reached;
                }
                reached = rollback.to;
            }
        }
        step > reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rolled_back(rollbacks: &[(StepNumber, StepNumber)]) -> Vec<StepNumber> {
        let mut run = Run::default();
        for &(step, to) in rollbacks {
            run.apply(0, &Event::RolledBack(Rollback { step, to }));
        }
        (1..=10).filter(|&step| run.is_rolled_back(step)).collect()
    }

    #[test]
    fn a_rollback_hides_the_steps_between_and_can_be_undone() {
        assert_eq!(rolled_back(&[(5, 2)]), [3, 4]);
        assert_eq!(rolled_back(&[(5, 2), (6, 4)]), [5]);
        assert_eq!(rolled_back(&[(5, 2), (9, 6)]), [3, 4, 7, 8]);
        assert_eq!(rolled_back(&[(5, 2), (9, 0)]), [1, 2, 3, 4, 5, 6, 7, 8]);
    }
}
