//! Supervises an agent that runs in its own interface, on a pseudo-terminal.
//!
//! The run gets the same events and gives the same orders as over ACP. Nothing is read from the screen.

mod claude;
mod codex;
mod interface;
mod link;

use std::path::Path;

use futures::FutureExt;
use futures::future::BoxFuture;

pub use claude::run_hook;
pub use interface::{Interface, Socket};
pub use link::Link;

use super::dialect::Dialect;
use super::setup::Setup;
use crate::problem::Result;
use crate::process::Launcher;

/// Gives the keeper that the agent's commands descend from, and the driver. That ends when all the processes are gone.
pub fn start(
    setup: Setup,
    interface: Interface,
    program: &Path,
    (launcher, files): (Launcher, &Path),
    link: Link,
) -> Result<(u32, BoxFuture<'static, ()>)> {
    Ok(match interface.dialect {
        Dialect::Claude => {
            claude::start(setup, interface, program, (launcher, files), link).map(|(id, run)| (id, run.boxed()))?
        }
        Dialect::Codex => codex::start(setup, interface, program, launcher, link).map(|(id, run)| (id, run.boxed()))?,
    })
}
