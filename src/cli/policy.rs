//! `explain`, `rules` and `trust`.

use std::cell::LazyCell;
use std::path::Path;

use serde_json::json;

use super::output;
use super::session::Session;
use crate::config::{Folders, PROJECT_FILE, ProjectSettings, Settings};
use crate::narrate::{self, ActionEnd, Stage};
use crate::policy::{Policy, Ruling, Verdict};
use crate::problem::{Problem, Result};
use crate::process::Environment;
use crate::protocol::{Command, Reply, expect_reply};
use crate::run::{Action, ActionKind, ApprovalMode, Assignment, Run};
use crate::sandbox::{self, Site, Survey};
use crate::workspace::{Git, Locator};

/// The project, or outside one the current folder, stands in for a workspace. The command is not run.
pub fn explain(folders: &Folders, command: Option<String>, mode: Option<ApprovalMode>, as_json: bool) -> Result<()> {
    let command = match command.filter(|command| command != "-") {
        Some(command) => command,
        None => {
            let bytes = crate::limits::read_whole(std::io::stdin(), "stdin".as_ref())?;
            crate::encoding::decode(&bytes).text.trim_end_matches(['\r', '\n']).to_owned()
        }
    };
    if command.trim().is_empty() {
        return Err(Problem::usage("the command is empty", "Give it as an argument or on stdin."));
    }
    let (here, environment) = (std::env::current_dir().map_err(Problem::internal)?, Environment::current());
    let (git, executable) = (Git::new(&environment), std::env::current_exe().map_err(Problem::internal)?);
    let top = git.find_project(&here).unwrap_or_else(|_| here.clone());
    let (settings, project) = (Settings::load(folders)?, ProjectSettings::load(folders, &top)?);
    settings.warnings.iter().chain(&project.warnings).for_each(|warning| output::complain("warning", warning));
    let (locator, mode) =
        (Locator { top: &top, git: &git, limits: settings.checkpoints }, mode.or(settings.default_approve));
    let rules = settings.rules.with(project.rules).at_home(environment.get("HOME").unwrap_or("~").as_ref());
    let survey = LazyCell::new(|| {
        let assignment = Assignment { project: top.clone(), workspace: top.clone(), ..Assignment::default() };
        Survey::of(&Site::new(
            folders,
            &executable,
            &Run { assignment, ..Run::default() },
            &environment,
            &settings.sandbox,
        ))
    });
    let folder = here
        .strip_prefix(&top)
        .ok()
        .map(|folder| folder.to_string_lossy().into_owned())
        .filter(|folder| !folder.is_empty());
    let action = Action { kind: ActionKind::Command, command: Some(command), folder, ..Action::default() };
    let locate = |path: &str| locator.locate(path);
    let policy = Policy { machine: Some(&survey), ..Policy::new(mode.unwrap_or_default(), &rules, &locate) };
    let (ruling, no_sandbox) = judge(policy, &action, &executable);
    let summary = narrate::sentence(&action, Stage::Ended(ActionEnd::default()));
    let (verdict, because) = match ruling.verdict {
        Verdict::Allow => ("allow", "Allowed"),
        Verdict::Ask => ("ask", "Asks"),
        Verdict::Deny => ("deny", "Denied"),
    };
    if let Some(problem) = no_sandbox {
        output::complain("warning", &problem.during("there is no sandbox here, so `auto` acts as `edits`"));
    }
    if as_json {
        output::json(&json!({
            "summary": summary,
            "understood": narrate::is_understood(&action),
            "verdict": verdict,
            "reason": ruling.reason,
            "undoable": ruling.undoable,
            "contained": ruling.contained,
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

/// Also gives why there is no sandbox, if the verdict depends on one. Only then is the self-test run.
fn judge(policy: Policy<'_>, action: &Action, executable: &Path) -> (Ruling, Option<Problem>) {
    let uncontained = policy.judge(action);
    if policy.mode != ApprovalMode::Auto || uncontained.verdict != Verdict::Ask {
        return (uncontained, None);
    }
    match sandbox::self_test(executable) {
        Ok(()) => (Policy { has_sandbox: true, ..policy }.judge(action), None),
        Err(problem) => {
            let reason = format!("{}, and there is no sandbox here", uncontained.reason);
            (Ruling { reason, ..uncontained }, Some(problem))
        }
    }
}

pub async fn rules(session: &mut Session, remove: Option<String>) -> Result<()> {
    let project = session.project().await?;
    let mut rules =
        expect_reply!(session.client.call(Command::Rules { project: project.clone() }).await?, Reply::Rules(it) => it)?;
    if let Some(text) = &remove {
        rules.retain(|listed| listed.rule == text.trim());
        if rules.is_empty() {
            return Err(Problem::new(format!("there is no rule `{text}`"), "`foredeck rules` lists them."));
        }
        for rule in rules.iter().cloned() {
            session.client.call(Command::RemoveRule { project: project.clone(), rule }).await?;
        }
    }
    let lead = if remove.is_some() { "Removed " } else { "" };
    let rows: Vec<_> = rules.iter().map(|rule| vec![format!("{lead}{}", rule.label()), rule.source.label()]).collect();
    let text = if rows.is_empty() { "There are no rules.".to_owned() } else { crate::text::columns(&rows).join("\n") };
    session.print(&json!(rules), &text);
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
