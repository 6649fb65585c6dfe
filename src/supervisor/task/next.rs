//! What a run does next. This is a pure function of the run, its situation and the time.

use std::time::Duration;

use super::goals::Occasion;
use crate::run::{Run, Timestamp};

/// How long a cancelled turn may take to end, before its agent is ended instead.
pub const CANCEL_PATIENCE: Duration = Duration::from_secs(60);

/// What the task knows besides the run's events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub agent: AgentState,
    pub has_slot: bool,
    pub setup: SetupState,
    pub verifying: Option<Occasion>,
    pub experiments: ExperimentState,
    pub wants_preview: bool,
    /// The run has been stopped for so long that its agent is not worth its memory.
    pub has_idled: bool,
    /// Commands or subagents of the agent's are still at work, or have just ended and will wake it.
    pub has_background: bool,
    /// The run has got a new budget, a sandbox or a terminal since the agent was started.
    pub needs_restart: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentState {
    #[default]
    Absent,
    /// It is starting, or a message is on its way to it.
    Busy,
    Ready,
    InTurn,
    /// Its turn was cancelled this long ago.
    Cancelling(Duration),
}

/// A set-up that a rollback has made stale waits until the run goes on, so that nothing writes in a paused run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SetupState {
    #[default]
    NotNeeded,
    Due,
    Running,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExperimentState {
    #[default]
    Absent,
    Due,
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    EndAgent,
    AwaitParents,
    MakeWorkspace,
    TakeSlot,
    SetUp,
    StartPreview,
    TakeBaseline,
    RecountTests,
    Experiment,
    StopVerifying,
    Launch,
    Redirect,
    Prompt,
    PresentPlan,
    AwaitTask,
    /// The agent's turn is over: verify the goal, or be ready.
    Conclude,
    Wait,
}

/// Gives the move, and the reason for the log.
pub fn next_move(run: &Run, situation: &Situation, now: Timestamp) -> (Move, &'static str) {
    let Situation { agent, has_slot, setup, verifying, experiments, wants_preview, has_idled, has_background, .. } =
        *situation;
    let is_experiment_due = experiments == ExperimentState::Due;
    if matches!(agent, AgentState::Cancelling(waited) if waited >= CANCEL_PATIENCE) {
        return (Move::EndAgent, "it has not stopped after a cancel");
    }
    let is_set_up = setup == SetupState::NotNeeded || (setup == SetupState::Due && !run.phase.is_active());
    if run.conversation.is_attached && run.head.is_some() && is_set_up && experiments != ExperimentState::Running {
        match agent {
            AgentState::Absent => return (Move::Launch, "a terminal waits for the agent's own interface"),
            AgentState::Ready | AgentState::Busy if situation.needs_restart => {
                return (Move::EndAgent, "it must be started anew for the terminal");
            }
            _ => {}
        }
    }
    if !run.phase.is_active() {
        return match setup {
            _ if experiments == ExperimentState::Running => (Move::Wait, "an experiment is running"),
            SetupState::Due if wants_preview || is_experiment_due => (Move::SetUp, "a script needs it"),
            SetupState::NotNeeded if is_experiment_due => (Move::Experiment, "the user asked for it"),
            SetupState::NotNeeded if wants_preview => (Move::StartPreview, "the user asked for it"),
            _ if has_idled && agent != AgentState::Absent => (Move::EndAgent, "it has been idle"),
            _ => (Move::Wait, "the run is stopped"),
        };
    }
    let (goal, is_in_turn) = (&run.assignment.goal, matches!(agent, AgentState::InTurn | AgentState::Cancelling(_)));
    let is_workspace_idle = !is_in_turn && !has_background && verifying.is_none();
    // A group's agent is needed only if the merged files fail.
    let has_message =
        run.outbox.iter().any(|note| !note.can_wait) || (run.conversation.needs_briefing() && !run.assignment.is_group);
    let lacks_baseline = (!goal.checks.is_empty() || goal.tests.is_some() || !goal.items.is_empty())
        && !run.ledger.standing.has_baseline
        && (run.conversation.needs_briefing() || (run.assignment.adopted.is_some() && run.calls == 0));
    let has_new_base = run.ledger.roster_base.zip(run.head).is_some_and(|(counted, head)| counted != head.base);
    match (agent, verifying) {
        _ if run.awaits_parents() => (Move::AwaitParents, "it starts on their files"),
        // A fork needs its parent's repository as it is now, and a hosted run's files are about to be sent.
        _ if run.head.is_none() && !has_slot && run.assignment.fork.is_none() && run.assignment.host.is_none() => {
            (Move::TakeSlot, "a queued run takes no workspace")
        }
        _ if run.head.is_none() => (Move::MakeWorkspace, "the run has none"),
        _ if run.assignment.host.is_some() => (Move::Wait, "its programs run only on its host"),
        _ if experiments != ExperimentState::Absent && (has_message || !is_workspace_idle) => {
            (Move::StopVerifying, "the agent needs the files")
        }
        _ if experiments == ExperimentState::Running => (Move::Wait, "an experiment is running"),
        _ if run.throttle.as_ref().is_some_and(|throttle| throttle.retry > now) => {
            (Move::Wait, "a usage limit has not reset")
        }
        // An agent that has woken by itself cannot be made to queue.
        _ if !has_slot && !is_in_turn && !has_background => (Move::TakeSlot, "the run is to work"),
        _ if setup == SetupState::Running => (Move::Wait, "the set-up is running"),
        _ if setup == SetupState::Due && is_workspace_idle => (Move::SetUp, "it has not run on these files"),
        _ if wants_preview => (Move::StartPreview, "the user asked for it"),
        _ if run.awaits_task() && !is_in_turn => (Move::AwaitTask, "the user has said nothing yet"),
        _ if is_experiment_due => (Move::Experiment, "the goal is met, and its tests are quick"),
        // Only the verifiers that follow a turn give way to a message.
        (_, Some(Occasion::TurnEnd { .. })) if has_message => {
            (Move::StopVerifying, "there is something to tell the agent")
        }
        (_, Some(_)) => (Move::Wait, "the verifiers are running"),
        (AgentState::Ready, _) if lacks_baseline => (Move::TakeBaseline, "the agent has not begun"),
        _ if has_new_base && goal.tests.is_some() && is_workspace_idle => (Move::RecountTests, "the base has moved"),
        _ if is_in_turn && !run.notes_before_command().is_empty() => (Move::Redirect, "a message waits"),
        (AgentState::InTurn | AgentState::Cancelling(_) | AgentState::Busy, _) => (Move::Wait, "the agent is at work"),
        (AgentState::Absent, _) if has_message => (Move::Launch, "there is something to tell the agent"),
        (AgentState::Ready, _) if has_message && situation.needs_restart => {
            (Move::EndAgent, "it needs its new budget or its sandbox")
        }
        (AgentState::Ready, _) if has_message => (Move::Prompt, "there is something to tell the agent"),
        _ if has_background => (Move::Wait, "the agent's background work has not ended"),
        _ if !run.requests.is_empty() => (Move::Wait, "a request is open"),
        _ if run.is_planning => (Move::PresentPlan, "the agent has finished planning"),
        _ => (Move::Conclude, "the agent has finished, and nothing waits to be said"),
    }
}

#[cfg(test)]
mod tests {
    use super::AgentState::*;
    use super::*;
    use crate::run::{ChangeSize, Head, Note, ObjectId, Request, RequestDetail, RequestId, State, Throttle};

    const AFTER_TURN: Option<Occasion> = Some(Occasion::TurnEnd { covers_everything: true });

    /// A run whose agent knows its task.
    fn working() -> Run {
        let id = ObjectId([0; 32]);
        let head = Some(Head { checkpoint: id, files: id, base: id, unaccepted: ChangeSize::default() });
        let mut run = Run { phase: State::Working, head, ..Run::default() };
        run.conversation.briefed = true;
        run
    }

    fn with_note(can_wait: bool) -> Run {
        Run { outbox: vec![Note { text: "more".into(), step: None, can_wait }], ..working() }
    }

    fn with(agent: AgentState) -> Situation {
        Situation { agent, has_slot: true, ..Situation::default() }
    }

    fn next(run: &Run, situation: Situation) -> Move {
        next_move(run, &situation, 1000).0
    }

    #[test]
    fn a_new_run_goes_from_its_workspace_to_its_first_prompt() {
        let mut run = Run::default();
        run.assignment.goal.checks.push("make test".into());
        assert_eq!(
            [Situation::default(), with(Absent)].map(|it| next(&run, it)),
            [Move::TakeSlot, Move::MakeWorkspace]
        );
        run.head = working().head;
        assert_eq!(next(&run, Situation::default()), Move::TakeSlot);
        assert_eq!(next(&run, Situation { setup: SetupState::Due, ..with(Absent) }), Move::SetUp);
        assert_eq!(next(&run, Situation { setup: SetupState::Running, ..with(Absent) }), Move::Wait);
        assert_eq!(
            [Absent, Busy, Ready].map(|agent| next(&run, with(agent))),
            [Move::Launch, Move::Wait, Move::TakeBaseline]
        );
        assert_eq!(next(&run, Situation { verifying: Some(Occasion::Baseline), ..with(Ready) }), Move::Wait);
        run.ledger.standing.has_baseline = true;
        assert_eq!(next(&run, with(Ready)), Move::Prompt);
    }

    #[test]
    fn a_message_interrupts_only_the_verifiers_that_follow_a_turn() {
        assert_eq!(next(&with_note(false), Situation { verifying: AFTER_TURN, ..with(Ready) }), Move::StopVerifying);
        assert_eq!(next(&with_note(true), Situation { verifying: AFTER_TURN, ..with(Ready) }), Move::Wait);
        assert_eq!(
            next(&with_note(false), Situation { verifying: Some(Occasion::Submission), ..with(InTurn) }),
            Move::Wait
        );
        assert_eq!(next(&with_note(false), with(InTurn)), Move::Redirect);
    }

    #[test]
    fn experiments_give_way_to_the_agent_and_hold_everything_else() {
        let [due, running] =
            [ExperimentState::Due, ExperimentState::Running].map(|it| Situation { experiments: it, ..with(Ready) });
        for run in [working(), Run { phase: State::Ready, ..working() }] {
            assert_eq!([due, running].map(|situation| next(&run, situation)), [Move::Experiment, Move::Wait]);
            assert_eq!(next(&run, Situation { setup: SetupState::Due, ..due }), Move::SetUp);
        }
        assert_eq!(next(&with_note(false), running), Move::StopVerifying);
        assert_eq!(next(&working(), Situation { agent: InTurn, ..running }), Move::StopVerifying);
    }

    #[test]
    fn a_turn_that_has_ended_is_concluded_unless_something_is_open() {
        assert_eq!([Absent, Ready].map(|agent| next(&with_note(true), with(agent))), [Move::Conclude; 2]);
        assert_eq!(next(&Run { is_planning: true, ..working() }, with(Ready)), Move::PresentPlan);
        let detail = RequestDetail::Alert { remedy: String::new() };
        let requests =
            vec![Request { id: RequestId(1), step: 1, at: 0, summary: String::new(), on_host: None, detail }];
        assert_eq!(next(&Run { requests, ..working() }, with(Ready)), Move::Wait);
    }

    #[test]
    fn a_terminal_gets_the_agent_between_turns_even_in_a_stopped_run() {
        let mut run = Run { phase: State::Ready, ..working() };
        run.conversation.is_attached = true;
        let over_acp = |agent| Situation { needs_restart: true, ..with(agent) };
        assert_eq!(
            [over_acp(Ready), with(Absent), with(Ready)].map(|it| next(&run, it)),
            [Move::EndAgent, Move::Launch, Move::Wait]
        );
        assert_eq!(next(&Run { phase: State::Working, ..run }, over_acp(InTurn)), Move::Wait);
    }

    #[test]
    fn background_work_holds_the_verdict_but_not_a_message() {
        let waiting = Situation { has_background: true, has_idled: true, ..with(Ready) };
        assert_eq!([working(), with_note(false)].map(|run| next(&run, waiting)), [Move::Wait, Move::Prompt]);
    }

    #[test]
    fn time_ends_a_limit_and_the_patience_with_a_cancel() {
        let run =
            Run { throttle: Some(Throttle { said: String::new(), resets: None, retry: 5000 }), ..with_note(false) };
        assert_eq!([4999, 5000].map(|now| next_move(&run, &Situation::default(), now).0), [Move::Wait, Move::TakeSlot]);
        let waits = [CANCEL_PATIENCE - Duration::from_millis(1), CANCEL_PATIENCE];
        assert_eq!(waits.map(|waited| next(&working(), with(Cancelling(waited)))), [Move::Wait, Move::EndAgent]);
    }

    #[test]
    fn tests_are_counted_again_on_a_new_base_before_the_verdict() {
        let mut run = working();
        (run.assignment.goal.tests, run.ledger.roster_base) = (Some("make test".into()), Some(ObjectId([1; 32])));
        assert_eq!([Ready, InTurn].map(|agent| next(&run, with(agent))), [Move::RecountTests, Move::Wait]);
    }

    #[test]
    fn in_no_situation_do_two_get_the_workspace_or_does_a_stopped_run_work() {
        let occasions =
            [None, Some(Occasion::Baseline), Some(Occasion::NewBase), Some(Occasion::Submission), AFTER_TURN];
        let mut checked = with_note(false);
        (checked.assignment.goal.tests, checked.conversation.briefed) = (Some("make test".into()), false);
        for agent in [Absent, Busy, Ready, InTurn, Cancelling(Duration::ZERO)] {
            for setup in [SetupState::NotNeeded, SetupState::Due, SetupState::Running] {
                for (verifying, run) in
                    occasions.iter().flat_map(|it| [working(), with_note(false), checked.clone()].map(|run| (*it, run)))
                {
                    let situation = Situation { setup, verifying, ..with(agent) };
                    let is_taken =
                        matches!(agent, InTurn | Cancelling(_)) || setup == SetupState::Running || verifying.is_some();
                    let writers = [
                        Move::SetUp,
                        Move::TakeBaseline,
                        Move::RecountTests,
                        Move::Prompt,
                        Move::PresentPlan,
                        Move::Conclude,
                    ];
                    assert!(!is_taken || !writers.contains(&next(&run, situation)), "{situation:?}");
                    assert_eq!(next(&Run { phase: State::Paused, ..run }, situation), Move::Wait, "{situation:?}");
                }
            }
        }
    }
}
