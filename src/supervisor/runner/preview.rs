//! The project's `preview` command, serving a run's files on a port of its own.

use std::time::Duration;

use super::Runner;
use crate::config::PROJECT_FILE;
use crate::problem::{Problem, Result};
use crate::process::{Script, ScriptEvent};
use crate::run::{Event, StepNumber, StepStatus};
use crate::text::{one_line, printable};

const LONGEST_PREVIEW: Duration = Duration::from_secs(7 * 86_400);

/// Only an address on this machine is believed, since the line comes from the workspace's code.
fn local_address(line: &str) -> Option<String> {
    let line = printable(line).replace("://0.0.0.0", "://localhost").replace("://[::]", "://localhost");
    let word = line[line.find("http://").or(line.find("https://"))?..].split([' ', ')', '\n', '"', '\'']).next()?;
    let address = reqwest::Url::parse(word.trim_end_matches(['.', ','])).ok()?;
    matches!(address.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")).then(|| address.into())
}

impl Runner {
    pub(super) async fn start_preview(&mut self) -> Result<()> {
        let settings = self.project_settings()?;
        let Some(command) = settings.preview else {
            let cause = if settings.awaits_trust {
                format!("{PROJECT_FILE} is not trusted")
            } else {
                "this project has no preview command".to_owned()
            };
            let remedy =
                format!("Put one in {PROJECT_FILE}, such as preview = \"npm run dev\", then run `foredeck trust`.");
            return Err(Problem::new(cause, remedy));
        };
        self.head()?;
        self.stop_preview().await;
        let is_set_up_first = self.is_preparation_due() && !self.run().phase.is_active();
        let commands = settings.setup.into_iter().filter(|_| is_set_up_first).chain([command]).collect();
        let (mut launcher, port) = (self.chore_launcher()?, *self.run().id.ports().start());
        launcher.environment.set("PORT", port.to_string());
        let chore = self.begin_chore(Script::start(launcher, commands, LONGEST_PREVIEW), "Serving a preview");
        self.show_address(chore.step, format!("http://localhost:{port}/"));
        self.preview = Some((chore, false));
        Ok(())
    }

    fn show_address(&mut self, step: StepNumber, address: String) {
        self.recorder
            .change_step(step, |step| step.summary = one_line(&format!("Serving a preview at {address}"), 160));
        self.recorder.record(Event::Previewed(Some(address)));
    }

    pub(super) async fn hear_preview(&mut self, event: ScriptEvent) {
        let Some((mut chore, mut has_told_address)) = self.preview.take() else { return };
        if let ScriptEvent::Printed(line) = &event
            && let Some(address) = local_address(line).filter(|_| !has_told_address)
        {
            has_told_address = true;
            self.show_address(chore.step, address);
        }
        match self.follow_chore(&mut chore, event) {
            None => return self.preview = Some((chore, has_told_address)),
            Some(Ok(())) => self.end_chore(chore, StepStatus::Ok, "The preview ended").await,
            Some(Err(failure)) => {
                self.end_chore(chore, StepStatus::Failed, &format!("The preview failed: {failure}")).await
            }
        };
        self.recorder.record(Event::Previewed(None));
    }

    pub(super) async fn stop_preview(&mut self) {
        if let Some((chore, _)) = self.preview.take() {
            self.end_chore(chore, StepStatus::Ok, "Served a preview").await;
        }
        if self.run().preview.is_some() {
            self.recorder.record(Event::Previewed(None));
        }
    }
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
