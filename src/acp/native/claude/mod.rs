//! Claude Code's own interface, supervised through hooks that are passed for this launch only.

mod arguments;
mod dialogs;
mod hook;
mod status;
mod supervision;
mod tools;

use std::path::Path;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use hook::run_hook;

use super::interface::{self, Interface};
use super::link::Link;
use crate::acp::event::AgentEvent;
use crate::acp::logs::new_id;
use crate::acp::setup::Setup;
use crate::problem::Result;
use crate::process::Launcher;
use status::StatusFile;
use supervision::Supervision;

const POLL: Duration = Duration::from_millis(40);

pub fn start(
    setup: Setup,
    Interface { streams, keys, socket, home, opening, .. }: Interface,
    program: &Path,
    (mut launcher, files): (Launcher, &Path),
    mut link: Link,
) -> Result<(u32, impl Future<Output = ()> + use<>)> {
    let session = setup.reload.clone().map_or_else(new_id, Ok)?;
    let opening = opening.filter(|task| arguments::can_open_with(task));
    let arguments = arguments::of(&setup, &session, opening.as_deref(), (&socket.path, files))?;
    arguments::VARIABLES.into_iter().for_each(|(name, value)| launcher.environment.set(name, value));
    let status = StatusFile::new(&home);
    let mut process = interface::spawn(&launcher, program, arguments, streams)?;
    let (keeper, mut supervision) = (process.id(), Supervision::new(&setup, session, opening, link.reports(), keys));
    let driver = async move {
        let ((sender, mut hooks), mut connections) = (mpsc::unbounded_channel(), JoinSet::new());
        let mut poll = tokio::time::interval(POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let ending = loop {
            tokio::select! {
                order = link.next_order() => match order {
                    Some(order) => supervision.obey(order),
                    None => break AgentEvent::Left,
                },
                stream = socket.accept(keeper) => drop(connections.spawn(hook::serve(stream, sender.clone()))),
                Some(_) = connections.join_next() => {}
                Some(hook) = hooks.recv() => supervision.hear(hook),
                _ = poll.tick(), if supervision.needs_status() => {
                    if let Err(problem) = supervision.look(status.read(supervision.session())) {
                        break AgentEvent::Ended(problem);
                    }
                }
                exit = process.wait() => break interface::ending(&setup.profile.title, exit),
            }
            link.send(supervision.take_events()).await;
        };
        process.end().await;
        link.send([ending]).await;
    };
    Ok((keeper, driver))
}
