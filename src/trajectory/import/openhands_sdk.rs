//! The events of the OpenHands SDK, each of which names its `kind`.

use serde_json::{Value, json};

use super::entry::{Entries, Entry, Fact};
use super::files::{Change, Edit};
use super::json::{first, items, string, sum, task_in, text, thinking};
use super::reader::{Format, Reader};
use super::tools;
use crate::run::Speaker;
use crate::text::is_among;
use crate::toolbox;

pub const FORMAT: Format =
    Format { name: "openhands-sdk", agent: "openhands", fits, reader: || Box::<OpenHandsSdk>::default() };

const BOOKKEEPING: &str = "SystemPromptEvent CondensationRequest CondensationSummaryEvent TokenEvent \
    LLMCompletionLogEvent StreamingDeltaEvent HookExecutionEvent";

/// The agent server's API gives events in pages, under `items`.
fn fits(record: &Value) -> bool {
    let event = items(first(record, &["items", "events"])).first().unwrap_or(record);
    string(&event["kind"]).ends_with("Event") && event["source"].is_string()
}

#[derive(Default)]
pub struct OpenHandsSdk {
    has_task: bool,
}

impl Reader for OpenHandsSdk {
    fn read(&mut self, event: &Value, entries: &mut Entries) {
        if let Some(page) = first(event, &["items", "events"]).as_array().filter(|_| event["kind"].is_null()) {
            return page.iter().for_each(|event| self.read(event, entries));
        }
        entries.set_time(&event["timestamp"]);
        let id = string(&event["tool_call_id"]);
        match string(&event["kind"]) {
            "MessageEvent" => {
                let message = text(&event["llm_message"]["content"]);
                match string(&event["source"]) {
                    "user" if !std::mem::replace(&mut self.has_task, true) => {
                        entries.say(Speaker::User, task_in(&message))
                    }
                    "user" => entries.say(Speaker::User, &message),
                    "agent" => read_reply(&event["llm_message"], &message, entries),
                    _ => entries.notice(&message, false),
                }
            }
            "ActionEvent" => {
                read_reply(event, &text(&event["thought"]), entries);
                let arguments =
                    if event["action"].is_object() { &event["action"] } else { &event["tool_call"]["arguments"] };
                let tool = string(&event["tool_name"]);
                let mut call = tools::call(id, tool, arguments);
                // Where the model gave no summary, the SDK writes one from the tool's name and its arguments.
                let summary = event["summary"].as_str().filter(|summary| !summary.starts_with(&format!("{tool}: {{")));
                call.action.intent = toolbox::intent(&json!({"description": summary})).or(call.action.intent);
                string(&event["llm_response_id"]).clone_into(&mut call.reply);
                entries.push(Entry::Called(call));
            }
            "ObservationEvent" => {
                let observation = &event["observation"];
                let mut ending = tools::ending(id, first(observation, &["content", "output", "message"]));
                ending.exit_code = observation["exit_code"].as_i64().or(observation["metadata"]["exit_code"].as_i64());
                ending.failed |=
                    observation["is_error"] == true || observation["error"] == true || observation["error"].is_string();
                ending.changes = edit_of(observation);
                entries.push(Entry::Ended(ending));
            }
            kind @ ("AgentErrorEvent" | "UserRejectObservation") => {
                let mut ending = tools::ending(id, first(event, &["error", "rejection_reason"]));
                (ending.failed, ending.refused) =
                    (true, kind == "UserRejectObservation" && event["rejection_source"] != "hook");
                entries.push(Entry::Ended(ending));
            }
            "ConversationStateUpdateEvent" => match string(&event["key"]) {
                "stats" => read_stats(&event["value"], entries),
                "full_state" => read_stats(&event["value"]["stats"], entries),
                "execution_status" => entries.text_fact(Fact::Outcome, &event["value"]),
                _ => {}
            },
            "ConversationErrorEvent" | "ServerErrorEvent" => {
                entries.notice(&text(first(event, &["detail", "code"])), true)
            }
            "Condensation" => entries.notice("The conversation was condensed.", false),
            "PauseEvent" => entries.notice("The user paused the agent.", false),
            kind if is_among(kind, BOOKKEEPING) => {}
            kind => entries.unknown(kind),
        }
    }
}

fn read_reply(reply: &Value, words: &str, entries: &mut Entries) {
    // Some models put their reasoning in the reply, and do not always close the tag.
    let unclosed = if words.starts_with("<think>") { (words, "") } else { ("", words) };
    let (inline, spoken) = words.split_once("</think>").unwrap_or(unclosed);
    let thinking = thinking(reply);
    entries.think(if thinking.is_empty() { inline.trim_start().trim_start_matches("<think>") } else { &thinking });
    entries.say(Speaker::Agent, spoken);
}

/// The agent and its condenser have an account each.
fn read_stats(stats: &Value, entries: &mut Entries) {
    let accounts = || stats["usage_to_metrics"].as_object().into_iter().flat_map(|accounts| accounts.values());
    let tokens = |account: &Value| sum(&account["accumulated_token_usage"], &["prompt_tokens", "completion_tokens"]);
    entries.fact(accounts().filter_map(tokens).reduce(u64::saturating_add).map(Fact::Tokens));
    entries.fact(
        accounts().filter_map(|account| account["accumulated_cost"].as_f64()).reduce(|a, b| a + b).map(Fact::Cost),
    );
    accounts().take(1).for_each(|account| entries.text_fact(Fact::Model, &account["model_name"]));
}

/// Versions that write `diff` put only snippets in the two contents.
pub fn edit_of(observation: &Value) -> Vec<Change> {
    let path = string(&observation["path"]);
    let new = observation["new_content"].as_str().map(|new| Edit::Write(new.to_owned()).of(path));
    match observation["old_content"].as_str() {
        _ if observation["diff"].is_string() => Vec::new(),
        Some(old) if observation["prev_exist"] != false => {
            [Edit::saw_whole(old).of(path)].into_iter().chain(new).collect()
        }
        None if observation["prev_exist"] == false => new.into_iter().collect(),
        _ => Vec::new(),
    }
}
