//! What the response to a prompt says about how the turn ended.

use serde_json::Value;

use super::limits;
use super::profile::{Profile, Quirk};
use super::turn::TurnEnd;
use crate::problem::Problem;
use crate::run::Timestamp;
use crate::text::one_line;

/// How much of a turn's last message is kept, to look for an error in it.
const LAST_TEXT_LIMIT: usize = 4096;
/// Claude Code's adapter passes on nothing else that tells this error from others.
const BUDGET_SPENT: &str = "Reached maximum budget";

/// What has come during a turn that bears on its end.
#[derive(Default)]
pub struct Signs {
    last_text: String,
    reported_error: bool,
    /// When the limit that refused this turn resets.
    limit_resets: Option<Timestamp>,
}

impl Signs {
    pub fn note(&mut self, update: &Value) {
        let limit = &update["_meta"]["_claude/rateLimit"];
        if limit.is_object() {
            // On paid extra usage, the plan's limit is spent and the work goes on.
            let is_refused = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
            self.limit_resets = limit["resetsAt"].as_u64().filter(|_| is_refused).map(|at| at.saturating_mul(1000));
        }
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if self.last_text.len() < LAST_TEXT_LIMIT => {
                self.last_text.push_str(update["content"]["text"].as_str().unwrap_or_default());
            }
            Some("tool_call" | "tool_call_update") => self.last_text.clear(),
            Some("session_info_update") if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError" => {
                self.reported_error = true;
                self.last_text.clear();
            }
            _ => {}
        }
    }

    pub fn end(&self, profile: &Profile, response: Result<Value, Problem>) -> TurnEnd {
        let stopped = |why: &str| {
            let remedy = "Resume the run to let it carry on, or send it a message.";
            TurnEnd::Failed(Problem::new(format!("{} stopped: {why}", profile.title), remedy))
        };
        let response = match response {
            Ok(response) => response,
            Err(problem) => return self.failed(problem),
        };
        match response["stopReason"].as_str() {
            Some("cancelled") => TurnEnd::Cancelled,
            Some("refusal") => stopped("its model refused to go on"),
            Some("max_tokens") => stopped("its model reached the limit on tokens"),
            Some("max_turn_requests") => stopped("it reached its limit on model requests"),
            _ => match self.error_in_text(profile) {
                Some(said) => self.failed(failure(profile, &said, false)),
                None => TurnEnd::Finished,
            },
        }
    }

    fn failed(&self, problem: Problem) -> TurnEnd {
        if problem.cause.contains(BUDGET_SPENT) {
            return TurnEnd::BudgetSpent;
        }
        if self.limit_resets.is_none() && !limits::is_limit(&problem.cause) {
            return TurnEnd::Failed(problem);
        }
        let resets = self.limit_resets.or_else(|| limits::reset_time(&problem.cause, &jiff::ZonedDateTime::now()));
        let said = problem.cause.split_once(": ").map_or(problem.cause.as_str(), |(_, said)| said);
        TurnEnd::Limited { said: said.to_owned(), resets }
    }

    fn error_in_text(&self, profile: &Profile) -> Option<String> {
        let json = serde_json::from_str::<Value>(&self.last_text).unwrap_or_default();
        let said = json["error"]["message"].as_str();
        let is_error = profile.has(Quirk::ErrorsAsText) && (self.reported_error || said.is_some());
        is_error.then(|| said.unwrap_or(&self.last_text).to_owned())
    }
}

/// What an agent's error means for the user.
pub fn failure(profile: &Profile, said: &str, needs_login: bool) -> Problem {
    let (said, lower) = (one_line(said, 600), said.to_lowercase());
    let signs = ["authentication", "unauthorized", "api key", "api_key", "/login", "not logged in", "status 401"];
    if needs_login || signs.iter().any(|sign| lower.contains(sign)) {
        return profile.logged_out(&said);
    }
    Problem::new(format!("{} reported an error: {said}", profile.title), "Deal with that, then resume the run.")
}
