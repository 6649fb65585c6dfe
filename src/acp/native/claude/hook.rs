//! Both ends of a hook: the program that Claude Code runs, and the driver's side of its connection.
//!
//! The program sends one line and waits for one. The driver may take as long as the user does.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use crate::limits::{describe_json_error, is_json_too_deep, json_too_deep, read_within};

/// What the interface shows when a listening hook wakes it.
pub const WAKE_SUMMARY: &str = "A message came through Foredeck";
const LONGEST_EVENT: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Call {
    event: Value,
    listens: bool,
}

#[derive(Serialize, Deserialize)]
enum Response {
    Output(Value),
    Wake(String),
}

/// A hook that is running. Dropping it lets Claude Code go on as it would have.
pub struct Hook {
    pub event: Value,
    /// It runs in the background, and can begin a turn.
    pub listens: bool,
    response: oneshot::Sender<Response>,
}

impl Hook {
    pub fn name(&self) -> &str {
        self.text("hook_event_name")
    }

    pub fn text(&self, field: &str) -> &str {
        self.event[field].as_str().unwrap_or_default()
    }

    /// Claude Code has ended it, as it does when the user presses Escape.
    pub fn is_gone(&self) -> bool {
        self.response.is_closed()
    }

    pub fn print(self, output: Value) {
        let _ = self.response.send(Response::Output(output));
    }

    /// For the fields that belong to its kind of event.
    pub fn answer(self, mut fields: Value) {
        fields["hookEventName"] = self.name().into();
        self.print(json!({"hookSpecificOutput": fields}));
    }

    pub fn tell_model(self, words: &str) {
        if !words.is_empty() {
            self.answer(json!({"additionalContext": words}));
        }
    }

    pub fn wake(self, words: String) {
        let _ = self.response.send(Response::Wake(words));
    }
}

pub async fn serve(mut stream: UnixStream, hooks: mpsc::UnboundedSender<Hook>) -> Option<()> {
    let (reader, mut writer) = stream.split();
    let (mut reader, mut line) = (BufReader::new(reader).take(LONGEST_EVENT as u64), Vec::new());
    reader.read_until(b'\n', &mut line).await.ok()?;
    let (Call { event, listens }, (response, responded)) = (serde_json::from_slice(&line).ok()?, oneshot::channel());
    hooks.send(Hook { event, listens, response }).ok()?;
    let response = tokio::select! {
        response = responded => response.unwrap_or(Response::Output(Value::Null)),
        _ = reader.read_u8() => return None,
    };
    writer.write_all(format!("{}\n", json!(response)).as_bytes()).await.ok()
}

/// The line for the driver. Fails with the reason if the driver would hang up on it.
fn call_of(input: impl Read, listens: bool) -> Result<String, String> {
    let too_long = || format!("it is longer than the limit of {} MiB", LONGEST_EVENT >> 20);
    let input = read_within(input, LONGEST_EVENT).map_err(|error| error.to_string())?.ok_or_else(too_long)?;
    let event = crate::json::parse(&String::from_utf8_lossy(&input)).map_err(|error| describe_json_error(&error))?;
    match format!("{}\n", json!(Call { event, listens })) {
        call if call.len() > LONGEST_EVENT => Err(too_long()),
        call if is_json_too_deep(&call) => Err(format!("it is {}", json_too_deep())),
        call => Ok(call),
    }
}

fn ask(socket: &Path, call: &str) -> io::Result<Response> {
    let (mut stream, mut line) = (std::os::unix::net::UnixStream::connect(socket)?, String::new());
    stream.write_all(call.as_bytes())?;
    io::BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// `foredeck hook --interface`.
pub fn run_hook(socket: &Path, listens: bool) -> ExitCode {
    let response = call_of(io::stdin(), listens)
        .map_err(|why| format!("Foredeck cannot read this event, so nothing goes ahead: {why}"))
        .and_then(|call| {
            ask(socket, &call).map_err(|error| format!("Foredeck cannot be reached, so nothing goes ahead: {error}"))
        });
    let (written, code) = match response {
        Ok(Response::Output(Value::Null)) => (Ok(()), 0),
        Ok(Response::Output(output)) => (writeln!(io::stdout(), "{output}"), 0),
        Ok(Response::Wake(words)) => (write!(io::stderr(), "{words}"), 2),
        Err(said) => (writeln!(io::stderr(), "{said}"), 1),
    };
    ExitCode::from(written.map_or(1, |()| code))
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::acp::message::Message;
    use crate::acp::native::claude::supervision::Supervision;
    use crate::acp::native::link::Reports;
    use crate::acp::order::Order;
    use crate::acp::setup::Setup;

    const TURN: &str = r#"{"hook_event_name":"SessionStart","session_id":"s"}
{"hook_event_name":"UserPromptSubmit","prompt":"Fix it"}
{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_use_id":"a","tool_input":{"command":"ls","run_in_background":true}}
{"hook_event_name":"PermissionRequest","tool_name":"Bash","tool_input":{"command":"ls"}}
{"hook_event_name":"PostToolUse","tool_name":"Bash","tool_use_id":"a","tool_response":{"stdout":"a","backgroundTaskId":"t"}}
{"hook_event_name":"PreToolUse","tool_name":"Edit","tool_use_id":"b","tool_input":{"file_path":"a","old_string":"a","new_string":"b"}}
{"hook_event_name":"PostToolUseFailure","tool_name":"Edit","tool_use_id":"b","error":"Exit code 1"}
{"hook_event_name":"PreToolUse","tool_name":"AskUserQuestion","tool_use_id":"c","tool_input":{"questions":[{"question":"Which?","options":[{"label":"Red"}]}]}}
{"hook_event_name":"PreToolUse","tool_name":"TodoWrite","tool_use_id":"d","tool_input":{"todos":[{"content":"Test","status":"pending"}]}}
{"hook_event_name":"SubagentStart","agent_id":"e"}
{"hook_event_name":"SubagentStop","agent_id":"e","last_assistant_message":"Found"}
{"hook_event_name":"PostToolBatch","tool_calls":[{"tool_use_id":"d","tool_response":"Done"}]}
{"hook_event_name":"MessageDisplay","message_id":"m","delta":"Do"}
{"hook_event_name":"Stop","last_assistant_message":"Done","background_tasks":[{"type":"shell"}]}
{"hook_event_name":"UserPromptSubmit","prompt":"<task-notification><task-id>t</task-id><status>completed</status></task-notification>"}
{"hook_event_name":"StopFailure","error":"API Error: 429"}"#;

    #[test]
    fn an_event_past_a_limit_is_refused_with_that_limit() {
        assert!(call_of(io::repeat(b' '), false).unwrap_err().contains("limit of 64 MiB"));
        for depth in [127, 100_000] {
            let deep = "[".repeat(depth) + &"]".repeat(depth);
            assert!(call_of(deep.as_bytes(), false).unwrap_err().contains("limit of 127 levels"));
        }
    }

    #[test]
    fn no_mutated_event_makes_the_driver_panic() {
        let setup = Setup::sample("claude");
        crate::fuzz::survives([TURN], move |input| {
            let ((reports, mut orders), keys) = (Reports::sample(), mpsc::unbounded_channel().0);
            let (mut driver, mut waiting) = (Supervision::new(&setup, "s".to_owned(), None, reports, keys), Vec::new());
            for call in input.split(|&byte| byte == b'\n').filter_map(|line| call_of(line, false).ok()) {
                let (Call { event, listens }, (response, responded)) =
                    (serde_json::from_str(&call).unwrap(), oneshot::channel());
                waiting.push(responded);
                driver.hear(Hook { event, listens, response });
                if driver
                    .take_events()
                    .into_iter()
                    .any(|event| matches!(event, crate::acp::event::AgentEvent::Typed(_)))
                {
                    driver.obey(Order::Prompt(Message { text: "Fix it, and test".to_owned(), ..Message::default() }));
                }
                std::iter::from_fn(|| orders.try_recv().ok()).for_each(|order| driver.obey(order));
                driver.look(None).unwrap();
            }
        });
    }
}
