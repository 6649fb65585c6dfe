//! `skills` and `workflow`.

use std::path::Path;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::builtin::Model;
use crate::config::{Folders, Settings};
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;
use crate::protocol::{Command, Reply, expect_reply};
use crate::skills::{Library, Skill, refinement_request, why_no_workflow, with_refined_steps};
use crate::text::one_line;
use crate::workspace::Git;

pub fn list(folders: &Folders, as_json: bool) -> Result<()> {
    let (here, environment) = (std::env::current_dir().map_err(Problem::internal)?, Environment::current());
    let project = Git::new(&environment).find_project(&here)?;
    let library = Library::load(
        folders,
        &project,
        environment.get("HOME").map(Path::new),
        &Settings::load(folders)?.disabled_skills,
    );
    library.warnings.iter().for_each(|warning| output::complain("warning", warning));
    if as_json {
        let described = |it: &Skill| json!({"name": it.name, "description": it.description, "when": it.occasion(), "source": it.source, "text": it.body});
        output::json(&library.skills.iter().map(described).collect());
    } else {
        let rows =
            library.skills.iter().map(|it| vec![it.name.clone(), one_line(&it.occasion(), 50), it.source.clone()]);
        output::table(
            &[["NAME", "WHEN", "FROM"].map(str::to_owned).to_vec()].into_iter().chain(rows).collect::<Vec<_>>(),
        );
    }
    Ok(())
}

async fn refined(draft: &str) -> Result<String> {
    let model = Model::new(Settings::load(&Folders::locate()?)?.model, &Environment::current(), None)?;
    let useless =
        || Problem::new("the model's reply holds no numbered steps", "The draft is as it was. Edit it, or try again.");
    with_refined_steps(draft, &model.ask(refinement_request(draft)).await?).ok_or_else(useless)
}

/// Only for a project's first such run: after that, the user knows.
pub async fn suggest_workflow(session: &mut Session, name: &str) -> Result<()> {
    let runs = session.runs(false).await?;
    let fit: Vec<_> = runs.iter().filter(|run| why_no_workflow(run).is_none()).collect();
    if matches!(fit[..], [run] if run.name() == name) {
        output::note(&format!(
            "It met its goal, so later tasks can learn from it: `foredeck workflow {name}` drafts that."
        ));
    }
    Ok(())
}

pub async fn workflow(session: &mut Session, name: &str, approve: bool, refine: bool) -> Result<()> {
    let run = session.find(name).await?.id;
    let file = |reply| expect_reply!(reply, Reply::SkillFile { path, text } => (path, text));
    let (mut path, mut text) = file(session.client.call(Command::Workflow { run }).await?)?;
    let is_skill = |path: &Path| path.parent().is_some_and(|folder| folder.ends_with("skills"));
    if refine && is_skill(&path) {
        return Err(Problem::new("that workflow is approved already", format!("Edit it at {}.", path.display())));
    } else if refine {
        text = refined(&text).await?;
        std::fs::write(&path, &text).at("write", &path)?;
    } else if approve {
        path = file(session.client.call(Command::ApproveWorkflow { run, text: text.clone() }).await?)?.0;
    }
    let is_approved = is_skill(&path);
    session.print(&json!({"path": path, "text": text, "approved": is_approved}), text.trim_end());
    output::note(&match is_approved {
        true => format!("\nApproved: later tasks that match get it. Edit or delete it at {}", path.display()),
        false => format!(
            "\nThis draft is {}\nEdit it if you like, then run `foredeck workflow {name} --approve`.",
            path.display()
        ),
    });
    Ok(())
}
