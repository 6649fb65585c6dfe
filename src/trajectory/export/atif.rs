//! ATIF. The task is its first step, and each of the run's steps is one more.
//! What the format has no field for goes under `extra.foredeck`.

use serde_json::{Value, json};

use super::report::{Report, decision, time};
use crate::run::{FeedEntry, Speaker, Step, StepKind};

/// Nothing newer is used, and the most readers take it.
const VERSION: &str = "ATIF-v1.6";

pub fn write(report: &Report, masked: Option<usize>) -> String {
    let run = &report.run;
    let origin = run.origin.as_ref();
    let task = json!({"source": "user", "message": run.assignment.task});
    let mut steps: Vec<_> =
        std::iter::once(task).chain(report.steps.iter().map(|(entry, patch)| step(report, entry, patch))).collect();
    for (id, step) in (1..).zip(&mut steps) {
        step["step_id"] = json!(id);
    }
    let verdicts: Vec<_> = report
        .verdicts
        .iter()
        .map(|[check, state, reason]| json!({"check": check, "state": state, "reason": reason}))
        .collect();
    let mut document = json!({
        "schema_version": VERSION,
        "session_id": format!("{}-{}", run.name(), run.created),
        "agent": {"name": run.assignment.agent, "version": "unknown", "model_name": run.conversation.model},
        "notes": report.notes(masked).join(" "),
        "final_metrics": {"total_cost_usd": run.usage.cost, "total_steps": steps.len()},
        "steps": steps,
        "extra": {"foredeck": {
            "name": run.name(),
            "outcome": origin.map_or(Some(run.state().to_string()), |origin| origin.outcome.clone()),
            "instance": origin.and_then(|origin| origin.instance.as_ref()),
            "tokens": run.usage.tokens,
            "milliseconds": run.worked_by(report.now),
            "verdicts": verdicts,
            "review": report.review.as_ref().map(|review| json!({
                "findings": review.findings,
                "dismissed": review.dismissed,
                "not_checked": review.not_checked,
                "evidence": review.evidence,
            })),
            "masked_secrets": masked,
            "patch": report.patch,
        }},
    });
    drop_nulls(&mut document);
    format!("{document:#}\n")
}

fn step(report: &Report, FeedEntry { step, text }: &FeedEntry, patch: &str) -> Value {
    let id = format!("call-{}", step.number);
    let (source, message) = match (step.kind, step.speaker) {
        (StepKind::Message, Some(Speaker::User)) => ("user", text),
        (StepKind::Message, Some(Speaker::Agent)) => ("agent", text),
        (StepKind::Message, None) => ("system", text),
        (kind, _) if step.is_call || step.is_thinking || kind == StepKind::Question => ("agent", &step.summary),
        _ => ("system", &step.summary),
    };
    let call = step.is_call.then(|| {
        let (name, mut arguments) = match &step.command {
            Some(command) => (json!("bash"), json!({"command": command})),
            None => {
                (json!(step.kind), json!({"path": step.files.first(), "paths": step.files.get(1).map(|_| &step.files)}))
            }
        };
        arguments["description"] = json!(step.intent);
        json!([{"tool_call_id": id, "function_name": name, "arguments": arguments}])
    });
    let has_result = step.kind != StepKind::Message && !step.is_thinking && (step.is_call || !text.is_empty());
    let result = json!({"source_call_id": step.is_call.then_some(&id), "content": text});
    let rollback = report.run.rollbacks.iter().find(|rollback| rollback.step == step.number);
    json!({
        "step_id": 0,
        "timestamp": time(step.at).map(|time| time.to_string()),
        "source": source,
        "message": message,
        "reasoning_content": step.is_thinking.then_some(text),
        "tool_calls": call,
        "observation": has_result.then(|| json!({"results": [result]})),
        "extra": {"foredeck": {
            // Checkpoints mean nothing outside this machine's store.
            "step": Step { checkpoint: None, change: None, ..step.clone() },
            "parent_step_id": report.parent_of(step).map(|parent| parent + 1),
            "decision": decision(step),
            "rolled_back": report.run.is_taken_back(step).then_some(true),
            "rolled_back_to": rollback.map(|rollback| rollback.to),
            "patch": Some(patch).filter(|patch| !patch.is_empty()),
        }},
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
