//! Workflow memory: the draft that a good run gives, and the skill that the user makes of it.

use std::fs;
use std::path::PathBuf;

use crate::file::replace_durably;
use crate::problem::Result;
use crate::protocol::Reply;
use crate::run::{Run, RunId};
use crate::skills::{Skill, draft_workflow, why_no_workflow};
use crate::supervisor::hub::Hub;

const STEPS_READ: u64 = 2000;

fn file(hub: &Hub, run: &Run, folder: &str) -> PathBuf {
    hub.folders.project(&run.assignment.project).join(folder).join(format!("{}.md", run.name()))
}

async fn admitted(hub: &Hub, id: RunId) -> Result<Run> {
    let run = hub.run(id).await?;
    why_no_workflow(&run).map_or(Ok(run), Err)
}

/// A draft or a skill that exists is never written again, since the user may have edited it.
pub async fn draft(hub: &Hub, id: RunId) -> Result<Reply> {
    let run = admitted(hub, id).await?;
    for path in [file(hub, &run, "drafts"), file(hub, &run, "skills")] {
        if let Some(text) = crate::file::read_text(&path) {
            return Ok(Reply::SkillFile { path, text });
        }
    }
    let text =
        draft_workflow(&run, &hub.journal.feed(id, run.last_step.saturating_sub(STEPS_READ)..=run.last_step).await?);
    let path = file(hub, &run, "drafts");
    replace_durably(&path, text.as_bytes()).map(|()| Reply::SkillFile { path, text })
}

pub async fn approve(hub: &Hub, id: RunId, text: String) -> Result<Reply> {
    let run = admitted(hub, id).await?;
    let (draft, path) = (file(hub, &run, "drafts"), file(hub, &run, "skills"));
    Skill::parse(run.name(), &draft.to_string_lossy(), &text, false)?;
    replace_durably(&path, text.as_bytes())?;
    let _ = fs::remove_file(draft);
    Ok(Reply::SkillFile { path, text })
}
