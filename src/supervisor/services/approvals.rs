//! What goes ahead unasked in a project: its rules, and the mode for a new run.

use std::path::Path;

use super::shared::Services;
use crate::config::{ListedRule, RuleSource, Settings};
use crate::problem::Result;
use crate::protocol::{DefaultApproval, Order, Reply};
use crate::run::{ApprovalMode, State};
use crate::supervisor::hub::Hub;
use crate::supervisor::job::Job;

pub async fn default_approval(hub: &Hub) -> Result<DefaultApproval> {
    Ok(match Settings::load(&hub.folders)?.default_approve {
        Some(mode) => DefaultApproval { mode, is_set: true },
        None if hub.test_sandbox().await.is_ok() => DefaultApproval { mode: ApprovalMode::Auto, is_set: false },
        None => DefaultApproval::default(),
    })
}

pub async fn rules(hub: &Hub, project: &Path) -> Result<Vec<ListedRule>> {
    let mut rules = ListedRule::all(&hub.folders, project)?;
    for run in hub.journal.runs(Some(project)).await?.0.iter().filter(|run| run.phase != State::Discarded) {
        let source = RuleSource::Run { id: run.id, name: run.name().to_owned() };
        rules.extend(run.allowed.iter().map(|rule| ListedRule {
            rule: rule.clone(),
            allows: true,
            source: source.clone(),
        }));
    }
    Ok(rules)
}

pub async fn remove_rule(services: &Services, project: &Path, listed: ListedRule) -> Result<Reply> {
    match listed.source {
        RuleSource::Run { id, .. } => {
            services.registry.submit(id, Job::Order(Order::RemoveRule { rule: listed.rule }), None).await.map(drop)?
        }
        _ => listed.remove(&services.hub.folders, project)?,
    }
    Ok(Reply::Done)
}
