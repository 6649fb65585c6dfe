//! The calls that wait for a decision, which can come from the run or from Claude Code's own dialog.
//!
//! `PreToolUse` is held while the policy judges. If the user must be asked, it makes Claude Code show its dialog, and
//! `PermissionRequest` is held instead. Only one dialog is shown at a time, so that its end says which call was answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Map, Value, json};

use super::hook::Hook;
use super::status::{Activity, Status};
use crate::acp::event::AgentEvent;
use crate::acp::json::items;
use crate::acp::native::link::{Reports, is_yes, reason};
use crate::acp::order::DialogId;
use crate::acp::reply::{DialogKind, Reply};
use crate::process::now;
use crate::run::{Decision, Timestamp};

/// Once its dialog has closed, a call that is not reported as refused within this time is running.
const MILLISECONDS_TO_REFUSE: u64 = 600;

#[derive(Default)]
pub struct Dialogs(Vec<Asked>);

struct Asked {
    dialog: DialogId,
    /// That of its `PreToolUse`.
    event: Value,
    hook: Option<Hook>,
    stage: Stage,
    is_answered: Arc<AtomicBool>,
}

enum Stage {
    Judged,
    /// To be shown, with this reason.
    Queued(String),
    Shown {
        since: Timestamp,
        was_seen: bool,
        closed: Option<Timestamp>,
    },
    /// By the run.
    Decided(Value),
    /// In the dialog.
    Answered,
}

impl Asked {
    fn call(&self) -> &str {
        self.event["tool_use_id"].as_str().unwrap_or_default()
    }

    fn is_shown(&self) -> bool {
        matches!(self.stage, Stage::Shown { .. })
    }

    /// Passes the run's decision on, if a hook waits for it.
    fn pass_on(&mut self) {
        let Stage::Decided(answer) = &self.stage else { return };
        let Some(hook) = self.hook.take() else { return };
        let mut input = hook.event["tool_input"].clone();
        if answer["answers"].is_object() {
            let answered = |(index, it): (usize, &Value)| {
                Some((it["question"].as_str()?.to_owned(), answer["answers"][index.to_string()].clone()))
            };
            input["answers"] =
                items(&input["questions"]).enumerate().filter_map(answered).collect::<Map<_, _>>().into();
        }
        match (hook.name(), is_yes(answer)) {
            ("PermissionRequest", true) => {
                hook.answer(json!({"decision": {"behavior": "allow", "updatedInput": input}}))
            }
            ("PermissionRequest", false) => {
                hook.answer(json!({"decision": {"behavior": "deny", "message": reason(answer)}}))
            }
            (_, true) => hook.answer(json!({"permissionDecision": "allow"})),
            (_, false) => {
                hook.answer(json!({"permissionDecision": "deny", "permissionDecisionReason": reason(answer)}))
            }
        }
    }

    fn take_answer(&mut self, decision: Decision, reports: &mut Reports) {
        self.is_answered.store(true, Relaxed);
        (self.stage, self.hook) = (Stage::Answered, None);
        reports.add(AgentEvent::Answered(self.dialog, decision));
    }
}

impl Dialogs {
    pub fn open(&mut self, hook: Hook, reports: &mut Reports) -> Reply {
        // The dialog of a subagent that works in the background is not on the screen.
        let kind = if hook.event["agent_id"].is_string() { DialogKind::Unusable } else { DialogKind::ActsAtOnce };
        let (dialog, is_answered, reply) = reports.open_dialog(kind);
        self.0.push(Asked { dialog, event: hook.event.clone(), hook: Some(hook), stage: Stage::Judged, is_answered });
        reply
    }

    pub fn has_open(&self) -> bool {
        self.0.iter().any(|asked| !matches!(asked.stage, Stage::Decided(_) | Stage::Answered))
    }

    pub fn show(&mut self, dialog: DialogId, reason: String) {
        if let Some(asked) = self.0.iter_mut().find(|asked| asked.dialog == dialog) {
            asked.stage = Stage::Queued(reason);
        }
        self.show_next();
    }

    fn show_next(&mut self) {
        let is_free = !self.0.iter().any(Asked::is_shown);
        for asked in self.0.iter_mut().filter(|_| is_free) {
            if let Stage::Queued(reason) = &asked.stage
                && let Some(hook) = asked.hook.take()
            {
                hook.answer(json!({"permissionDecision": "ask", "permissionDecisionReason": reason}));
                return asked.stage = Stage::Shown { since: now(), was_seen: false, closed: None };
            }
        }
    }

    /// Gives the call if it may now run.
    pub fn decide(&mut self, dialog: DialogId, answer: Value) -> Option<String> {
        let asked = self.0.iter_mut().find(|asked| asked.dialog == dialog)?;
        let call = is_yes(&answer).then(|| asked.call().to_owned());
        asked.stage = Stage::Decided(answer);
        asked.pass_on();
        self.show_next();
        call
    }

    /// This hook names no call. It also comes for an allowed one, if the user's own settings ask about it.
    pub fn hear_request(&mut self, hook: Hook) {
        let is_same = |asked: &Asked, field: &str| asked.event[field] == hook.event[field];
        let is_due = |asked: &Asked| asked.hook.is_none() && is_same(asked, "tool_name");
        // Claude Code completes the input of some tools, so that it is no longer the same.
        let is_meant = |asked: &Asked| is_due(asked) && (asked.is_shown() || is_same(asked, "tool_input"));
        if let Some(asked) = self.0.iter_mut().filter(|asked| is_meant(asked)).max_by_key(|asked| asked.is_shown()) {
            asked.hook = Some(hook);
            asked.pass_on();
        }
    }

    /// Says whether the call was still known.
    pub fn end(&mut self, event: &Value, has_run: bool, reports: &mut Reports) -> bool {
        let Some(mut asked) = self.0.extract_if(.., |asked| event["tool_use_id"] == asked.call()).next() else {
            return false;
        };
        let answers = event["tool_response"]["answers"].as_object().into_iter().flat_map(Map::values);
        let answers: Vec<_> = answers.filter_map(Value::as_str).collect();
        match &asked.stage {
            Stage::Shown { .. } if !has_run => asked.take_answer(Decision::Deny { reason: None }, reports),
            Stage::Shown { .. } if answers.is_empty() => asked.take_answer(Decision::Approve, reports),
            Stage::Shown { .. } => asked.take_answer(Decision::Answer { text: answers.join("; ") }, reports),
            Stage::Decided(answer) if has_run && !is_yes(answer) => reports.add(AgentEvent::Unsupported(
                "A call that shows as denied has run: it was approved in the terminal a moment earlier".to_owned(),
            )),
            _ => {}
        }
        self.show_next();
        true
    }

    /// Notices an answer in the dialog.
    pub fn look(&mut self, status: Option<Status>, reports: &mut Reports) {
        for asked in &mut self.0 {
            let Stage::Shown { since, was_seen, closed } = &mut asked.stage else { continue };
            match status {
                _ if asked.hook.as_ref().is_some_and(Hook::is_gone) => {
                    asked.take_answer(Decision::Deny { reason: None }, reports)
                }
                Some(status) if status.activity == Activity::Waiting => {
                    (*was_seen, *closed) = (*was_seen || status.since >= *since || asked.hook.is_some(), None);
                    asked.is_answered.store(false, Relaxed);
                }
                Some(status) if *was_seen => {
                    asked.is_answered.store(true, Relaxed);
                    if now() >= *closed.get_or_insert(now()) + MILLISECONDS_TO_REFUSE {
                        let is_running = status.activity == Activity::Busy;
                        asked.take_answer(
                            if is_running { Decision::Approve } else { Decision::Deny { reason: None } },
                            reports,
                        );
                    }
                }
                _ => {}
            }
        }
        self.show_next();
    }

    pub fn end_turn(&mut self) {
        self.0.clear();
    }
}
