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
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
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
use crate::problem::{Problem, Result};
use crate::process::Launcher;
use requests::Peers;
use settings::ThreadSettings;
use supervision::Supervision;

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
        let mut from_server = BufReader::new(output).lines();
        let ending = loop {
            tokio::select! {
                order = link.next_order() => match order {
                    Some(order) => supervision.obey(order),
                    None => break AgentEvent::Left,
                },
                Some(message) = from_interface.recv() => supervision.hear_interface(message),
                line = from_server.next_line() => match line {
                    Ok(Some(line)) => serde_json::from_str(&line).into_iter().for_each(|it| supervision.hear_server(it)),
                    _ => {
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

async fn write_to_server(mut input: ChildStdin, mut messages: UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await
        && input.write_all(format!("{message}\n").as_bytes()).await.is_ok()
    {}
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
            message = stream.next() => if let Message::Text(text) = message?.ok()? {
                heard.send(serde_json::from_str(&text).ok()?).await.ok()?;
            }
        }
    }
}
