//! What set-up, checks and teardown write must not reach accept. It gets a step, so that it is not lost either.

use std::collections::BTreeSet;

use super::Runner;
use crate::problem::Result;
use crate::run::{Event, FileEffect, Head, Step, StepKind, StepStatus};
use crate::text::{name_some, one_line};
use crate::workspace::Writer;

fn named(effects: &[FileEffect]) -> String {
    name_some(&effects.iter().map(|effect| &effect.path).collect::<Vec<_>>(), 2)
}

fn summary(writer: Writer, files: &str) -> String {
    match writer {
        Writer::SetUp => format!("The set-up wrote {files}; set aside"),
        Writer::Checks | Writer::Recount => format!("The checks wrote {files}; set aside"),
        Writer::Teardown => format!("The teardown wrote {files}; set aside"),
        Writer::Unknown => {
            format!("Set aside what a cut-off script left; roll back to this step if it was yours: {files}")
        }
    }
}

impl Runner {
    pub(super) async fn set_aside_output(&mut self, clean: Head, writer: Writer) -> Result<Head> {
        let (mut head, mut effects) = self.in_workspace(move |workspace| workspace.checkpoint(clean)).await?;
        if writer == Writer::Recount {
            // Files that are as in the base differ only because the run's changes were taken out.
            let written = self.in_workspace(move |workspace| Ok(workspace.effects(clean.base, head.files))).await?;
            let written: BTreeSet<_> = written.into_iter().map(|effect| effect.path).collect();
            effects.retain(|effect| written.contains(&effect.path));
        }
        if !effects.is_empty() {
            let summary = summary(writer, &named(&effects));
            let step = self.add_step(Step {
                checkpoint: Some(head.checkpoint),
                ..Step::new(StepKind::Other, StepStatus::Ok, one_line(&summary, 160))
            });
            self.recorder.add_text(
                step,
                "These files are back as the agent left them. Roll back to this step to see what was written.",
            );
        }
        if head != clean {
            head = self.in_workspace(move |workspace| workspace.set_aside(head, clean, writer)).await?;
            let left = self.in_workspace(move |workspace| Ok(workspace.effects(clean.files, head.files))).await?;
            if !left.is_empty() {
                let summary = format!("Could not be put back, and now among the run's changes: {}", named(&left));
                self.add_step(Step::new(StepKind::Other, StepStatus::Failed, one_line(&summary, 160)));
            }
            if self.run().head == Some(clean) {
                self.recorder.record(Event::Checkpoint(head));
            }
        }
        self.recorder.record(Event::Verifying(None));
        Ok(head)
    }
}
