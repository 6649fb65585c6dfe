//! Questions for the user, from an agent's own tool or from our MCP tools.

use std::time::Duration;

use tokio::time::Instant;

use super::approvals::Asker;
use super::{Replier, Runner, prompts};
use crate::acp::{self, Form};
use crate::config::ControllerMode;
use crate::goal::guidance;
use crate::journal::Durability;
use crate::problem::{Problem, Result};
use crate::protocol::{Reply, ToolUse};
use crate::run::{Choice, Decision, Event, Question, Request, RequestDetail, Step, StepKind, StepStatus};
use crate::text::one_line;
use crate::watchdog::Observation;

/// opencode drops an MCP call after about 60 seconds.
const TOOL_PATIENCE: Duration = Duration::from_secs(45);

impl Runner {
    pub(super) fn ask(&mut self, question: Question, asker: Asker) {
        self.note_answer();
        let summary = one_line(&question.question, 300);
        let step = self.add_step(Step::new(StepKind::Question, StepStatus::Running, format!("Asks: {summary}")));
        self.recorder.add_text(step, &question.question);
        let id = self.open_request(step, summary, RequestDetail::Question(question));
        self.askers.insert(id, asker);
    }

    /// Asks the form's next question, or submits it when none is left.
    pub(super) fn ask_form(&mut self, form: Form, reply: acp::Reply) {
        let is_cancelled =
            self.link.as_ref().and_then(|link| link.turn.as_ref()).is_some_and(|turn| turn.cancelled.is_some());
        match form.question().cloned() {
            _ if is_cancelled || !self.run().phase.is_active() => {}
            Some(question) => self.ask(question, Asker::Form { form, reply }),
            None => reply.send(form.submission()),
        }
    }

    pub(super) fn use_tool(&mut self, token: &str, call: ToolUse, reply: Replier) -> Option<(Replier, Result<Reply>)> {
        let result = match call {
            _ if self.link.as_ref().is_none_or(|link| link.token != token) => {
                Err(Problem::new("this tool server belongs to an agent that has been stopped", "Do not call it again."))
            }
            ToolUse::Progress => {
                self.oversight.observe(Observation::Bookkeeping { is_news: false });
                Ok(Reply::Text(match self.mode() {
                    ControllerMode::Tracking => prompts::progress(self.run()),
                    mode => guidance::report(self.run(), mode),
                }))
            }
            ToolUse::Submit { items } => return self.submit(&items, reply),
            ToolUse::AskUser { question, .. } if question.trim().is_empty() => {
                Err(Problem::usage("the question is empty", "Give `question` as text."))
            }
            ToolUse::AskUser { .. } if !self.run().phase.is_active() => Ok(Reply::Text(prompts::WITHDRAWN.to_owned())),
            ToolUse::AskUser { question, options } => {
                let options = options.into_iter().map(|label| Choice { label, description: String::new() }).collect();
                let asker = Asker::Tool(Some((reply, Instant::now() + TOOL_PATIENCE)));
                self.ask(Question { question, options, free_text: true, multiple: false }, asker);
                return None;
            }
        };
        Some((reply, result))
    }

    /// Tells `ask_user` calls that are about to time out, or whose turn is over, to expect a message.
    pub(super) fn release_slow_questions(&mut self) {
        let is_in_turn = self.is_in_turn();
        for asker in self.askers.values_mut() {
            if let Asker::Tool(waiting) = asker
                && let Some((reply, _)) = waiting.take_if(|(_, deadline)| *deadline <= Instant::now() || !is_in_turn)
            {
                let _ = reply.send(Ok(Reply::Text(prompts::ANSWER_PENDING.to_owned())));
            }
        }
    }

    pub(super) fn close_question(&mut self, request: &Request, status: StepStatus, outcome: &str) {
        let summary = format!("Asked: {} → {}", one_line(&request.summary, 120), one_line(outcome, 80));
        self.recorder.change_step(request.step, |step| (step.status, step.summary) = (status, summary));
        self.recorder.add_text(request.step, &format!("\n→ {outcome}"));
    }

    pub(super) async fn decide_question(&mut self, request: &Request, decision: Decision) -> Result<()> {
        let (answer, reason) = match &decision {
            Decision::Answer { text } if text.trim().is_empty() => {
                return Err(Problem::usage(
                    "the answer is empty",
                    format!("Give some text, or decline with `foredeck deny {}`.", request.id),
                ));
            }
            Decision::Answer { text } => (Some(text.clone()), None),
            Decision::Deny { reason } => (None, reason.clone()),
            Decision::Approve => (None, None),
        };
        if let (Some(Asker::Form { form, .. }), Some(answer)) = (self.askers.get_mut(&request.id), &answer) {
            form.answer(answer)?;
        }
        self.recorder.record(Event::Closed { request: request.id, decision: Some(decision) });
        match &answer {
            Some(answer) => self.close_question(request, StepStatus::Ok, answer),
            None => self.close_question(request, StepStatus::Denied, "declined"),
        }
        let in_words = prompts::answer(request, answer.as_deref(), reason.as_deref());
        let asker = self.askers.remove(&request.id);
        if matches!(asker, None | Some(Asker::Tool(None))) {
            self.queue(in_words, None);
            return Ok(());
        }
        self.recorder.flush(Durability::Synced).await?;
        match asker {
            Some(Asker::Form { form, reply }) if answer.is_some() => self.ask_form(form, reply),
            Some(Asker::Form { form, reply }) => {
                reply.send(form.refusal());
                self.explain_refusal(in_words, reason.is_some());
            }
            Some(Asker::Tool(Some((reply, _)))) => drop(reply.send(Ok(Reply::Text(answer.unwrap_or(in_words))))),
            _ => {}
        }
        Ok(())
    }
}
