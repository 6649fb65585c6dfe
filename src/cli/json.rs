//! What `--json` prints. Scripts rely on these fields: add to them, but never rename or drop one.

use serde_json::{Value, json};
use similar::TextDiff;

use crate::run::{Approval, Ending, FeedEntry, Request, RequestDetail, Run};

pub fn run(run: &Run) -> Value {
    let assignment = &run.assignment;
    let mut value = json!({
        "name": assignment.name,
        "agent": assignment.agent,
        "task": assignment.task,
        "workspace": assignment.workspace,
        "state": run.state(),
        "progress": run.progress(),
        "project": assignment.project,
        "now": run.now(),
        "error": run.problem.as_ref().map(|problem| json!({"cause": problem.cause, "remedy": problem.remedy})),
        "approve": assignment.approve,
        "model": run.conversation.model,
        "effort": run.conversation.effort,
        "added": run.conversation.opening,
        "steps": run.last_step,
        "changes": run.unaccepted(),
        "checks": assignment.goal.checks,
        "plan": run.plan,
        "requests": run.requests.iter().map(|request| request.id).collect::<Vec<_>>(),
        "cost": run.usage.cost,
        "tokens": run.usage.tokens,
        "imported": run.origin,
        "seconds": run.worked_by(crate::process::now()) / 1000,
        "forked_from": assignment.fork.as_ref().map(|fork| json!({"run": fork.name, "step": fork.step})),
        "confinement": run.confinement,
        "caveats": run.caveats,
        "budget": assignment.budget,
        "issue": assignment.issue.as_ref().map(|issue| &issue.url),
        "pull_request": pull_request(run),
        "created": run.created,
        "credential": run.conversation.credential,
        "limit": run.throttle,
        "host": assignment.host,
        "link": run.is_away().then(|| if run.outage().is_some() { "down" } else { "up" }),
        "planning": run.is_planning,
        "preview": run.preview,
        "ports": [run.id.ports().start(), run.id.ports().end()],
        "skills": run.skills,
        "left_out": run.left_out,
        "last_words": run.closing.text(),
        "gave_up": run.has_given_up(),
        "asks": run.ending == Some(Ending::Question),
    });
    (value["branch"], value["began_on"]) = (json!(assignment.branch), json!(assignment.branch));
    (value["subfolder"], value["here"]) = (json!(assignment.subfolder), json!(assignment.here));
    value["after"] = json!(assignment.after);
    value["conflicts"] = json!(run.conflicts);
    value["pod"] = json!(run.pod());
    value["attached"] = json!(run.conversation.is_attached);
    value["adopted"] = json!(assignment.adopted.as_ref().map(|adopted| &adopted.conversation));
    value
}

/// The same with what only its project's other runs tell.
pub fn among(own: &Run, runs: &[Run]) -> Value {
    let mut value = run(own);
    value["group"] = json!(own.group_tally(runs));
    value
}

pub fn step(run: &Run, FeedEntry { step, text }: &FeedEntry) -> Value {
    json!({
        "step": step.number,
        "summary": step.summary,
        "kind": step.kind,
        "status": step.status,
        "command": step.command,
        "files": step.files,
        "checkpoint": step.checkpoint,
        "rolled_back": run.is_taken_back(step),
        "not_undone": run.is_rolled_back(step.number) && step.may_last(),
        "author": step.author(),
        "intent": step.intent,
        "parent": step.parent,
        "added": step.added,
        "thinking": step.is_thinking,
        "background": step.is_background,
        "at": step.at,
        "text": text,
        "speaker": step.speaker,
        "delivery": step.delivery,
        "exit_code": step.exit_code,
        "permission": step.permission,
        "not_saved": step.not_saved,
        "shared_until": step.shared_until,
        "changes": step.change.map(|change| change.size),
    })
}

pub fn request(run: &Run, request: &Request) -> Value {
    let mut value = json!({
        "id": request.id,
        "run": run.name(),
        "kind": request.kind(),
        "summary": request.summary,
        "project": run.assignment.project,
        "step": request.step,
        "at": request.at,
    });
    let detail = match &request.detail {
        RequestDetail::Approval(approval) => json!({
            "reason": approval.reason,
            "command": approval.command,
            "undoable": approval.undoable,
            "proposed_rules": approval.proposed_rules,
            "plan": approval.plan,
            "intent": approval.intent,
            "folder": approval.folder,
            "host": approval.host,
            "warning": approval.warning,
            "arguments": approval.arguments,
            "diff": proposed_diff(approval),
        }),
        RequestDetail::Question(question) => json!({
            "question": question.question,
            "options": question.options.iter().map(|option| &option.label).collect::<Vec<_>>(),
            "free_text": question.free_text,
            "multiple": question.multiple,
        }),
        RequestDetail::Alert { remedy } => json!({"remedy": remedy}),
    };
    for (key, field) in detail.as_object().into_iter().flatten() {
        value[key] = field.clone();
    }
    value
}

fn pull_request(run: &Run) -> Value {
    let Some(pull_request) = &run.github.pull_request else { return Value::Null };
    let mut value = json!(pull_request);
    value["branch"] = json!(run.github.shipment.as_ref().map(|shipment| &shipment.route.branch));
    value["error"] = json!(run.github.trouble);
    value
}

/// For reading only: an agent may describe an edit by a snippet, so line numbers can be off.
pub fn proposed_diff(approval: &Approval) -> Option<String> {
    let diffs = approval.changes.iter().filter_map(|change| {
        let ((before, after), path) = (change.texts()?, change.path.to_string());
        let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(before, after);
        Some(diff.unified_diff().missing_newline_hint(false).header(&path, &path).to_string())
    });
    Some(diffs.collect::<String>().trim_end_matches('\n').to_owned()).filter(|diff| !diff.is_empty())
}
