//! The supervisor's MCP tools: `ask_user`, `progress`, `submit` and `give_up`; and what an agent's hook asks for.

use std::time::Duration;

use tokio::time::Instant;

use super::control::note_answer;
use super::inbox::Asker;
use super::parts::Parts;
use crate::goal::guidance;
use crate::problem::Problem;
use crate::protocol::{Reply, ToolUse};
use crate::run::{Author, Choice, Question, Step, StepKind, StepStatus};
use crate::supervisor::job::{Answer, Replier};
use crate::supervisor::prompts;
use crate::text::{cut_middle, one_line};
use crate::watchdog::Observation;

/// opencode drops an MCP call after about 60 seconds.
const TOOL_PATIENCE: Duration = Duration::from_secs(45);

/// Gives nothing if the reply is sent later.
pub fn use_tool(parts: &mut Parts, token: &str, call: ToolUse, reply: Replier) -> Option<Answer> {
    let (run, mode) = (parts.recorder.run(), parts.surroundings.mode());
    let result = match call {
        _ if parts.session.as_ref().is_none_or(|session| !session.has_token(token)) => {
            Err(Problem::new("this tool server belongs to an agent that has been stopped", "Do not call it again."))
        }
        ToolUse::Mail { subagent } => {
            let mail = parts.actions.background_mut().take_mail(&subagent);
            mail.iter()
                .for_each(|(step, text)| parts.recorder.show_added(&format!("To the subagent of step {step}: {text}")));
            Ok(Reply::Text(mail.map(|(_, text)| text).unwrap_or_default()))
        }
        ToolUse::Schedule { prompts } => {
            if let Some(session) = &mut parts.session {
                session.set_schedule(&mut parts.recorder, prompts);
            }
            Ok(Reply::Text(String::new()))
        }
        ToolUse::Progress => {
            parts.actions.oversight().observe(Observation::Bookkeeping { is_news: false });
            Ok(Reply::Text(guidance::report(run, mode)))
        }
        ToolUse::Submit { .. } if run.assignment.goal.item_target() == 0 => {
            Err(Problem::usage("this run's goal has no items to submit", "End your turn when the task is done."))
        }
        ToolUse::Submit { items } if items.is_empty() => {
            Err(Problem::usage("no items were given", "Give `items` as a list of strings."))
        }
        ToolUse::Submit { .. } if !run.phase.is_active() => {
            Err(Problem::new("the user has stopped the run", "Submit these items again when you are told to go on."))
        }
        ToolUse::Submit { items } => {
            let claimed = run.ledger.standing.claimed();
            note_answer(parts);
            parts.goals.submit(&mut parts.recorder, &items, reply, &parts.surroundings.settings().goals);
            let is_news = parts.run().ledger.standing.claimed() > claimed;
            parts.actions.oversight().observe(Observation::Bookkeeping { is_news });
            return None;
        }
        ToolUse::GiveUp { reason } if reason.trim().is_empty() => {
            Err(Problem::usage("no reason was given", "Give `reason` as text: what you tried, and what is in the way."))
        }
        ToolUse::GiveUp { .. } if !run.phase.is_active() => Ok(Reply::Text(prompts::GAVE_UP.to_owned())),
        ToolUse::GiveUp { reason } => {
            note_answer(parts);
            give_up(parts, &reason);
            Ok(Reply::Text(prompts::GAVE_UP.to_owned()))
        }
        ToolUse::AskUser { question, .. } if question.trim().is_empty() => {
            Err(Problem::usage("the question is empty", "Give `question` as text."))
        }
        ToolUse::AskUser { .. } if !run.phase.is_active() => Ok(Reply::Text(prompts::WITHDRAWN.to_owned())),
        ToolUse::AskUser { question, options } => {
            note_answer(parts);
            let options = options.into_iter().map(|label| Choice { label, description: String::new() }).collect();
            let asker = Asker::Tool(Some((reply, Instant::now() + TOOL_PATIENCE)));
            parts.inbox.ask_question(
                &mut parts.recorder,
                Question { question, options, free_text: true, ..Question::default() },
                asker,
            );
            return None;
        }
    };
    Some(Answer { reply, result })
}

/// The alert comes when the turn ends, so that the agent can say its last words.
fn give_up(Parts { recorder, actions, .. }: &mut Parts, reason: &str) {
    actions.oversight().observe(Observation::Bookkeeping { is_news: recorder.run().given_up.is_none() });
    let short = one_line(reason, 300);
    let step = Step::new(StepKind::Decision, StepStatus::Failed, one_line(&format!("Gave up: {short}"), 200));
    let step = recorder.add_step(Author::Agent, Step { gave_up: Some(short), ..step });
    recorder.add_text(step, &cut_middle(reason, 8000));
}
