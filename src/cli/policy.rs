//! `explain` and `trust`.

use serde_json::json;

use super::output;
use super::session::Session;
use crate::config::{Folders, PROJECT_FILE, ProjectSettings, Settings};
use crate::narrate::{self, ActionEnd, Stage};
use crate::policy::{Policy, Verdict};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{Action, ActionKind, ApprovalMode};
use crate::workspace::{Git, Locator};

/// The project, or outside one the current folder, stands in for a workspace. Nothing is run or started.
pub fn explain(folders: &Folders, command: Option<String>, mode: ApprovalMode, as_json: bool) -> Result<()> {
    let command = match command.filter(|command| command != "-") {
        Some(command) => command,
        None => {
            let bytes = crate::limits::read_whole(std::io::stdin(), "stdin".as_ref())?;
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
        }
    };
    if command.trim().is_empty() {
        return Err(Problem::usage("the command is empty", "Give it as an argument or on stdin."));
    }
    let (here, git) = (std::env::current_dir().map_err(Problem::internal)?, Git::new(&Environment::current()));
    let top = git.find_project(&here).unwrap_or_else(|_| here.clone());
    let (settings, project) = (Settings::load(folders)?, ProjectSettings::load(folders, &top)?);
    let (locator, rules) =
        (Locator { top: &top, git: &git, limits: settings.checkpoints }, settings.rules.with(project.rules));
    let folder = here
        .strip_prefix(&top)
        .ok()
        .map(|folder| folder.to_string_lossy().into_owned())
        .filter(|folder| !folder.is_empty());
    let action = Action { kind: ActionKind::Command, command: Some(command), folder, ..Action::default() };
    let ruling = Policy { mode, rules: &rules, locate: &|path| locator.locate(path) }.judge(&action);
    let summary = narrate::sentence(&action, Stage::Ended(ActionEnd::default()));
    let (verdict, because) = match ruling.verdict {
        Verdict::Allow => ("allow", "Allowed"),
        Verdict::Ask => ("ask", "Asks"),
        Verdict::Deny => ("deny", "Denied"),
    };
    if as_json {
        output::json(&json!({
            "summary": summary,
            "understood": narrate::is_understood(&action),
            "verdict": verdict,
            "reason": ruling.reason,
            "undoable": ruling.undoable,
            "proposed_rules": ruling.proposed_rules,
        }));
        return Ok(());
    }
    output::line(&format!(
        "{summary}\n{because} because {}.\n{}",
        ruling.reason,
        crate::run::undo_remark(ruling.undoable)
    ));
    ruling.proposed_rules.iter().for_each(|rule| output::line(&format!("\"Always\" would allow: {rule}")));
    Ok(())
}

/// The project's settings file, and whether it awaits trust.
async fn project_file(session: &mut Session) -> Result<(Option<String>, bool)> {
    let project = session.project().await?;
    let reply = session.client.call(Command::ProjectFile { project }).await?;
    expect_reply!(reply, Reply::ProjectFile { text, awaits_trust, warnings } => {
        warnings.iter().for_each(|warning| output::complain("warning", warning));
        (text, awaits_trust)
    })
}

pub async fn warn_if_untrusted(session: &mut Session) -> Result<()> {
    if project_file(session).await?.1 {
        output::note(&format!(
            "warning: {PROJECT_FILE} is new or has changed, so its commands, allow rules and goal are ignored.\nRead it, then run `foredeck trust`."
        ));
    }
    Ok(())
}

pub async fn trust(session: &mut Session) -> Result<()> {
    let Some(text) = project_file(session).await?.0 else {
        session.print(
            &json!({"trusted": null}),
            &format!("This project has no {PROJECT_FILE}, so there is nothing to trust."),
        );
        return Ok(());
    };
    let project = session.project().await?;
    session.client.call(Command::Trust { project, text: text.clone() }).await?;
    session.print(&json!({"trusted": text}), &format!("Trusted {PROJECT_FILE} as it is now:\n{}", text.trim_end()));
    Ok(())
}
