//! The project's `preview` command, serving a run's files on a port of its own.

use std::time::Duration;

use super::running::Running;
use crate::process::{Launcher, ScriptEvent};
use crate::run::{Author, Event, StepStatus};
use crate::supervisor::recorder::Recorder;
use crate::text::{one_line, printable};

const LONGEST_PREVIEW: Duration = Duration::from_secs(7 * 86_400);

/// Only an address on this machine is believed, since the line comes from the workspace's code.
fn local_address(line: &str) -> Option<String> {
    let line = printable(line).replace("://0.0.0.0", "://localhost").replace("://[::]", "://localhost");
    let word = line[line.find("http://").or(line.find("https://"))?..].split([' ', ')', '\n', '"', '\'']).next()?;
    let address = reqwest::Url::parse(word.trim_end_matches(['.', ','])).ok()?;
    matches!(address.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")).then(|| address.into())
}

pub struct Preview {
    running: Running,
    /// Whether it has printed an address of its own.
    has_address: bool,
}

impl Preview {
    pub fn start(recorder: &mut Recorder, mut launcher: Launcher, command: String) -> Self {
        launcher.environment.set("PORT", recorder.run().id.ports().start().to_string());
        let summary = serving_at(recorder.run().preview.as_deref().unwrap_or_default());
        Self {
            running: Running::start(recorder, (Author::Preview, &summary), launcher, vec![command], LONGEST_PREVIEW),
            has_address: false,
        }
    }

    pub async fn next(&mut self) -> ScriptEvent {
        self.running.next().await
    }

    /// Once it has ended, says how it failed, if it did.
    pub fn follow(&mut self, recorder: &mut Recorder, event: ScriptEvent) -> Option<Result<(), String>> {
        if let ScriptEvent::Printed(line) = &event
            && let Some(address) = local_address(line).filter(|_| !self.has_address)
        {
            self.has_address = true;
            recorder.change_step(self.running.step(), |step| step.summary = serving_at(&address));
            recorder.record(Event::Previewed(Some(address)));
        }
        self.running.follow(recorder, event)
    }

    pub async fn end(self, recorder: &mut Recorder, status: StepStatus, summary: &str) {
        self.running.end(recorder, status, summary).await;
    }
}

fn serving_at(address: &str) -> String {
    one_line(&format!("Serving a preview at {address}"), 160)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_address_is_taken_from_the_output() {
        let vite = "  Local: \x1b[36mhttp://localhost:\x1b[1m5174\x1b[22m/\x1b[39m\n";
        assert_eq!(local_address(vite).as_deref(), Some("http://localhost:5174/"));
        assert_eq!(local_address("Serving HTTP (http://0.0.0.0:8000/) ...").as_deref(), Some("http://localhost:8000/"));
        assert_eq!(local_address("See http://localhost@example.com/"), None);
    }
}
