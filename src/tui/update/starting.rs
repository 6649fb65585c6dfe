//! What may come before a run starts: the project's settings, installing its agent, and reading its issue.

use std::sync::LazyLock;

use regex::Regex;

use super::effect::{Effect, Purpose};
use crate::config::{PROJECT_FILE, Proposal};
use crate::policy::Rules;
use crate::problem::Result;
use crate::protocol::{Command, DefaultApproval, GithubCommand, Reply};
use crate::run::Assignment;
use crate::tui::intent::Intent;
use crate::tui::model::Model;
use crate::tui::overlay::{Alternative, Confirm, FieldName, Form, Overlay};

const TRUST: &str =
    "Its setup, teardown and preview commands, its goal and its allow rules run this project's code without asking.\n";

pub fn offer_trust(model: &mut Model) {
    let Some(text) = model.untrusted.clone() else { return model.tell("No project settings await your trust.") };
    let (lines, project) = (vec![TRUST.to_owned(), text.clone()], model.project.clone());
    let confirm =
        Confirm::new(format!("Trust {PROJECT_FILE}?"), lines, Some(Command::Trust { project, text }), model.now);
    model.overlays.push(Overlay::Confirm(confirm));
}

/// Says whether it was.
pub fn propose_if_due(model: &mut Model) -> bool {
    let is_due = model.proposal.is_due && !model.has_proposed;
    if is_due {
        propose(model);
    }
    is_due
}

pub fn propose(model: &mut Model) {
    model.has_proposed = true;
    let Proposal { text, claude_rules: rules, .. } = model.proposal.clone();
    let settle_with = |text: &Option<String>, rules: Rules, default_approve| {
        Some(Command::SettleProposal { project: model.project.clone(), text: text.clone(), rules, default_approve })
    };
    let settle = |text: &Option<String>, rules: Rules| settle_with(text, rules, None);
    let mut lines: Vec<_> = text.iter().flat_map(|text| [TRUST.to_owned(), text.clone()]).collect();
    if !rules.allow.is_empty() {
        lines.push(
            "Claude Code has these rules. Here they would hold for every agent, as a command's leading words:"
                .to_owned(),
        );
        lines.extend(rules.allow.iter().map(|rule| format!("  allow {rule}")));
        lines.extend(rules.deny.iter().map(|rule| format!("  deny  {rule}")));
    }
    let mut alternatives =
        vec![Alternative { intent: Intent::Decline, label: "never", command: settle(&None, Rules::default()) }];
    if model.default_approval.is_worth_offering() {
        lines.push(DefaultApproval::OFFER.to_owned());
        let command = settle_with(&text, Rules::default(), Some(model.default_approval.mode));
        alternatives.insert(0, Alternative { intent: Intent::SaveWithAuto, label: "save with auto", command });
    }
    let (title, verb, command) = match (&text, rules.allow.is_empty()) {
        (None, true) => {
            return model.tell(format!(
                "Nothing to propose: the project has a {PROJECT_FILE}, or no lockfile that Foredeck knows."
            ));
        }
        (None, false) => ("Use Claude Code's rules?".to_owned(), "use them", settle(&None, rules)),
        (Some(_), has_no_rules) => {
            if !has_no_rules {
                let (intent, command) = (Intent::SaveWithRules, settle(&text, rules));
                alternatives.insert(0, Alternative { intent, label: "save with Claude's rules", command });
            }
            (format!("Save and trust this {PROJECT_FILE}?"), "save", settle(&text, Rules::default()))
        }
    };
    let confirm = Confirm::new(title, lines, command, model.now);
    model.overlays.push(Overlay::Confirm(Confirm { labels: (verb, "later"), alternatives, ..confirm }));
}

/// Says whether the open form's agent has to be installed first.
pub fn offer_install(model: &mut Model) -> bool {
    let Some(Overlay::Form(form)) = model.overlays.last() else { return false };
    let agent = form.value(FieldName::Agent);
    let lacking =
        model.agents.iter().find(|offer| offer.name == agent && offer.missing.is_some() && model.runs_here(form));
    let Some(package) = lacking.and_then(|offer| offer.package.as_ref()) else { return false };
    let lines = vec![format!("npm fetches {package} into Foredeck's own folder, and then the run starts.")];
    let confirm = Confirm::new(format!("Install {agent}?"), lines, Some(Command::Install { agent }), model.now);
    model.overlays.push(Overlay::Confirm(Confirm { labels: ("install", "cancel"), ..confirm }));
    true
}

pub fn install(model: &mut Model, agent: String) -> Effect {
    if let Some(Overlay::Form(form)) = model.overlays.last_mut() {
        (form.preparing, form.problem) = (Some(format!("Installing {agent}…")), None);
    }
    Effect::Send(Command::Install { agent }, Purpose::Install)
}

/// The form that waited for this reply, if it is still open and the reply is good.
pub fn prepared<'a>(model: &'a mut Model, reply: &Result<Reply>) -> Option<&'a mut Form> {
    let waiting =
        model.overlays.iter().position(|overlay| matches!(overlay, Overlay::Form(form) if form.preparing.is_some()));
    let problem = reply.as_ref().err().map(ToString::to_string);
    let Some(index) = waiting else {
        problem.into_iter().for_each(|problem| model.warn(problem));
        return None;
    };
    let Overlay::Form(form) = &mut model.overlays[index] else { return None };
    (form.preparing, form.problem) = (None, problem);
    reply.is_ok().then_some(form)
}

/// The address that a task begins with, and the user's own words after it. A short form counts only alone.
fn issue_in(task: &str) -> Option<(String, String)> {
    static ADDRESS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"^((https?://)?[^\s/]+\.[^\s/]+/[^\s/]+/[^\s/]+/(issues|pull)/\d+\S*|([\w.-]+/[\w.-]+)?#\d+$)").ok()
    });
    let address = ADDRESS.as_ref()?.find(task)?;
    Some((address.as_str().to_owned(), task[address.end()..].trim().to_owned()))
}

fn assignment(command: &mut Command) -> Option<&mut Assignment> {
    if let Command::Start(assignment) | Command::Attempt { assignment, .. } | Command::Shard { assignment, .. } =
        command
    {
        Some(assignment)
    } else {
        None
    }
}

/// Reads the issue first, if that is what the command's task names.
pub fn read_issue(form: &mut Form, mut command: Command) -> Option<Effect> {
    let own = assignment(&mut command)?;
    let (address, words) = issue_in(&own.task)?;
    (own.task, form.preparing) = (words, Some(format!("Reading {address}…")));
    let read = GithubCommand::ReadIssue { project: own.project.clone(), address };
    Some(Effect::Send(Command::Github(read), Purpose::Issue(Box::new(command))))
}

pub fn finish_issue(model: &mut Model, mut command: Command, reply: Result<Reply>) -> Option<Effect> {
    let form = prepared(model, &reply)?;
    let Ok(Reply::Issue(issue)) = reply else { return None };
    issue.assign_to(assignment(&mut command)?);
    form.is_sent = true;
    Some(Effect::Send(command, Purpose::Form))
}
