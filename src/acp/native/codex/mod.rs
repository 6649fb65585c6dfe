//! Codex's own interface. It runs as a client of `codex app-server`, and Foredeck stands between the two.
//!
//! Codex's hooks would not do. Its dialog opens only after a hook has given up the decision, so a request could not be
//! open in both places; and a hook that fails lets the call go ahead.

mod requests;
mod settings;
mod supervision;
mod tools;

use std::path::Path;
use std::process::Stdio;

use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use super::interface::{self, Interface, Socket};
use super::link::Link;
use crate::acp::event::AgentEvent;
use crate::acp::setup::Setup;
use crate::acp::transport::ErrorTail;
use crate::limits::describe_json_error;
use crate::problem::{Problem, Result};
use crate::process::Launcher;
use requests::Peers;
use settings::ThreadSettings;
use supervision::Supervision;

/// The reply that resumes a conversation holds all of it.
const LONGEST_LINE: usize = 256 << 20;

pub fn start(
    setup: Setup,
    Interface { streams, socket, .. }: Interface,
    program: &Path,
    launcher: Launcher,
    mut link: Link,
) -> Result<(u32, impl Future<Output = ()> + use<>)> {
    let mut server = launcher.spawn(program, &settings::server_arguments(&setup), Stdio::piped())?;
    let mut screen =
        interface::spawn(&launcher, program, settings::interface_arguments(&setup, &socket.path), streams)?;
    let child = &mut server.child;
    let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Problem::internal("Codex's server has no streams"));
    };
    let ((to_server, for_server), (to_interface, for_interface)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let settings = ThreadSettings::new(&setup, &launcher.environment);
    let mut supervision = Supervision::new(&setup, settings, link.reports(), Peers { to_server, to_interface });
    let keeper = server.id();
    let driver = async move {
        let ((heard, mut from_interface), tail, mut tasks) = (mpsc::channel(64), ErrorTail::default(), JoinSet::new());
        tasks.spawn(write_to_server(input, for_server));
        tasks.spawn(tail.clone().follow(errors));
        let keeper = screen.id();
        tasks.spawn(async move { _ = serve_interface(socket, keeper, heard, for_interface).await });
        let (mut from_server, mut start) = (BufReader::new(output), Vec::new());
        let ending = loop {
            tokio::select! {
                order = link.next_order() => match order {
                    Some(order) => supervision.obey(order),
                    None => break AgentEvent::Left,
                },
                Some(message) = from_interface.recv() => supervision.hear_interface(message),
                line = next_line(&mut from_server, &mut start) => match line {
                    Ok(Some(line)) => supervision.hear_line(&line),
                    Err(problem) => break AgentEvent::Ended(problem),
                    Ok(None) => {
                        let cause = format!("{}'s server ended. Its last stderr:\n{}", setup.profile.title, tail.last_lines());
                        break AgentEvent::Ended(Problem::new(cause, "Deal with that, then attach again."));
                    }
                },
                exit = screen.wait() => break interface::ending(&setup.profile.title, exit),
            }
            link.send(supervision.take_events()).await;
        };
        tokio::join!(screen.end(), server.end());
        tasks.shutdown().await;
        link.send([ending]).await;
    };
    Ok((keeper, driver))
}

/// Nothing at the end of the stream. Safe to cancel, since `start` keeps what has been read.
async fn next_line(server: impl AsyncBufRead + Unpin, start: &mut Vec<u8>) -> Result<Option<String>> {
    let _ = server.take((LONGEST_LINE - start.len()) as u64).read_until(b'\n', start).await;
    match std::mem::take(start) {
        line if line.ends_with(b"\n") => Ok(Some(String::from_utf8_lossy(&line).into_owned())),
        // Its interface would wait for ever for a reply that was dropped.
        line if line.len() == LONGEST_LINE => Err(Problem::new(
            format!("Codex's server sent a line that is longer than the limit of {} MiB", LONGEST_LINE >> 20),
            "Go on with this run in the dashboard.",
        )),
        _ => Ok(None),
    }
}

async fn write_to_server(mut input: ChildStdin, mut messages: UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await
        && input.write_all(format!("{message}\n").as_bytes()).await.is_ok()
    {}
}

fn hang_up(cause: &dyn std::fmt::Display) {
    tracing::info!("the connection to Codex's interface ends: {cause}");
}

/// Only the interface may connect. A command of the agent's could otherwise answer its own requests.
async fn serve_interface(
    socket: Socket,
    keeper: u32,
    heard: mpsc::Sender<Value>,
    mut messages: UnboundedReceiver<Value>,
) -> Option<()> {
    // A prompt may hold large images.
    let limits = WebSocketConfig::default().max_frame_size(Some(64 << 20));
    let mut stream =
        tokio_tungstenite::accept_async_with_config(socket.accept(keeper).await, Some(limits)).await.ok()?;
    drop(socket);
    loop {
        tokio::select! {
            message = messages.recv() => stream.send(Message::text(message?.to_string())).await.ok()?,
            message = stream.next() => if let Message::Text(text) = message?.inspect_err(|error| hang_up(error)).ok()? {
                let message = crate::json::parse(&text).inspect_err(|error| hang_up(&describe_json_error(error)));
                heard.send(message.ok()?).await.ok()?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::acp::message::Message;
    use crate::acp::native::link::Reports;
    use crate::acp::order::Order;

    /// Ids that are text are the interface's.
    const TURN: &str = r#"{"id":"a","method":"thread/start","params":{"approvalPolicy":"never","config":{"model":"m"}}}
{"id":"a","result":{"thread":{"id":"t"}}}
{"id":"b","method":"turn/start","params":{"threadId":"t","input":[{"text":"Fix it"}],"additionalContext":{},"sandboxPolicy":{"type":"x"}}}
{"method":"turn/started","params":{"threadId":"t","turn":{"id":"u"}}}
{"method":"item/started","params":{"threadId":"t","item":{"type":"commandExecution","id":"c","command":"sh -c ls"}}}
{"id":1,"method":"item/commandExecution/requestApproval","params":{"threadId":"t","itemId":"c","command":"ls","availableDecisions":["accept"]}}
{"id":1,"result":{"decision":"accept"}}
{"id":2,"method":"item/tool/requestUserInput","params":{"threadId":"t","questions":[{"id":"q","question":"Which?","options":[{"label":"Red"}]}]}}
{"id":3,"method":"mcpServer/elicitation/request","params":{"mode":"form","message":"Name?","requestedSchema":{"properties":{"a":{"type":"string"}}}}}
{"method":"item/completed","params":{"threadId":"t","item":{"type":"fileChange","id":"d","changes":[{"path":"a","kind":{"type":"update"},"diff":"-a\n+b\n"}]}}}
{"method":"turn/plan/updated","params":{"threadId":"t","plan":[{"step":"Test","status":"inProgress"}]}}
{"method":"thread/tokenUsage/updated","params":{"threadId":"t","tokenUsage":{"last":{"totalTokens":5},"modelContextWindow":9}}}
{"method":"turn/completed","params":{"threadId":"t","turn":{"status":"failed","error":{"message":"status 429"}}}}"#;

    #[tokio::test]
    async fn an_endless_line_is_refused_at_the_limit() {
        let problem = next_line(BufReader::new(tokio::io::repeat(b'x')), &mut Vec::new()).await.unwrap_err();
        assert!(problem.cause.contains("limit of 256 MiB"));
    }

    #[test]
    fn no_mutated_message_makes_the_driver_panic() {
        let setup = Setup::sample("codex");
        crate::fuzz::survives([TURN], move |input| {
            let peers = Peers { to_server: mpsc::unbounded_channel().0, to_interface: mpsc::unbounded_channel().0 };
            let ((reports, mut orders), settings) = (Reports::sample(), ThreadSettings::new(&setup, &<_>::default()));
            let mut driver = Supervision::new(&setup, settings, reports, peers);
            for line in String::from_utf8_lossy(input).lines() {
                match serde_json::from_str::<Value>(line) {
                    Ok(message) if message["id"].is_string() == message["method"].is_string() => {
                        driver.hear_interface(message)
                    }
                    _ => driver.hear_line(line),
                }
                if driver.take_events().into_iter().any(|event| matches!(event, AgentEvent::Typed(_))) {
                    driver.obey(Order::Prompt(Message { text: "Fix it, and test".to_owned(), ..Message::default() }));
                }
                std::iter::from_fn(|| orders.try_recv().ok()).for_each(|order| driver.obey(order));
            }
        });
    }
}
