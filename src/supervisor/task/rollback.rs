//! Going back to an earlier step.

use super::control::{end_agent, halt, save};
use super::goals::Goals;
use super::orders::post;
use super::parts::Parts;
use crate::problem::Result;
use crate::run::{
    Author, CheckpointId, Delivery, Event, FeedEntry, FilePath, Head, Ledger, Permission, Rewind, Rollback,
    RollbackReport, Speaker, State, Step, StepKind, StepNumber, StepStatus, Timestamp,
};
use crate::supervisor::files::{Files, Scan};
use crate::supervisor::hub::no_checkpoint;
use crate::supervisor::recorder::Recorder;
use crate::supervisor::waking::outdate_setup;
use crate::supervisor::{ledger, prompts};
use crate::text::{count, cut_middle, one_line};
use crate::workspace::{Plan, plan_rollback};

const STEPS_PER_PAGE: u64 = 500;

/// A step to go back to.
#[derive(Clone, Copy)]
struct Target {
    step: StepNumber,
    checkpoint: CheckpointId,
    /// The last step whose work the checkpoint holds.
    reached: StepNumber,
    began: Timestamp,
}

impl Target {
    async fn find(recorder: &mut Recorder, step: StepNumber) -> Result<Self> {
        let found = recorder.step(step).await?;
        recorder.run().assignment.require_files_of(step)?;
        let checkpoint = found.checkpoint.ok_or_else(|| no_checkpoint(step))?;
        Ok(Self { step, checkpoint, reached: found.shared_until.unwrap_or(step), began: found.at })
    }
}

async fn plan(recorder: &mut Recorder, files: &mut Files, now: Head, target: Target) -> Result<(Plan, RollbackReport)> {
    let Target { step: to, checkpoint, reached, began } = target;
    let (_checkout, family) = (files.read_checkout().await, files.family(recorder).await?.after_rollback(reached));
    let (mut plan, report) = files.read(move |workspace| plan_rollback(workspace, now, checkpoint, &family)).await?;
    plan.undoes_since = Some(began);
    let mut later = recorder.feed(to + 1..=recorder.run().last_step).await?.entries;
    // An accept and its undo leave nothing behind.
    let undos: Vec<_> = later.values().filter_map(|it| Some((it.step.undoes?, it.step.number))).collect();
    for (accept, undo) in undos {
        later.remove(&accept).and_then(|_| later.remove(&undo));
    }
    let is_own = |step: &&Step| step.permission == Some(Permission::Own) && !recorder.run().is_rolled_back(step.number);
    let own = later.values().map(|entry| &entry.step).filter(is_own);
    let own_steps = own.map(|step| format!("step {}: {}", step.number, step.summary)).collect();
    let what_stays = |FeedEntry { step, text, .. }: FeedEntry| {
        let is_unsent = step.delivery.is_some() && recorder.run().outbox.iter().any(|note| note.text == text);
        let remark = if is_unsent { " (the agent has yet to read this, and still will)" } else { "" };
        (is_unsent || step.may_last()).then(|| format!("step {}: {}{remark}", step.number, step.summary))
    };
    let not_undone = later.into_values().filter_map(what_stays).collect();
    Ok((plan, RollbackReport { not_undone, own_steps, ..report }))
}

pub async fn preview(parts: &mut Parts, to: StepNumber, wanted: Option<bool>) -> Result<RollbackReport> {
    let rewinds = rewinding(parts, wanted) != Rewinding::Not;
    let Parts { recorder, files, actions, .. } = parts;
    let target = Target::find(recorder, to).await?;
    let now = files.present_head(recorder, actions).await?;
    Ok(RollbackReport { rewinds, ..plan(recorder, files, now, target).await?.1 })
}

/// How the agent forgets what came after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rewinding {
    Not,
    /// It is asked to, with its next prompt.
    ByItself,
    /// It is started again on a shorter copy of its log.
    ByLog,
}

fn rewinding(parts: &Parts, wanted: Option<bool>) -> Rewinding {
    let conversation = &parts.run().conversation;
    let has_log = parts.surroundings.profile(parts.run()).is_ok_and(|profile| profile.dialect.is_some());
    match wanted {
        _ if !conversation.can_rewind || !conversation.briefed || conversation.cleared_at.is_some() => Rewinding::Not,
        Some(true) if has_log => Rewinding::ByLog,
        Some(true) | None if !has_log => Rewinding::ByItself,
        _ => Rewinding::Not,
    }
}

async fn rewind(recorder: &mut Recorder, to: StepNumber) -> Result<Rewind> {
    // The files at the start of an adopted run are those after its whole history.
    let to = recorder.run().assignment.adopted.as_ref().map_or(to, |adopted| to.max(adopted.steps + 1));
    let (mut after, mut said, mut last) = (None, Vec::new(), to);
    while after.is_none() && last > 0 {
        let first = last.saturating_sub(STEPS_PER_PAGE) + 1;
        let entries = recorder.feed(first..=last).await?.entries.into_values().rev();
        for entry in entries.filter(|entry| !recorder.run().was_rolled_back(entry.step.number, to)) {
            if after.is_none() {
                said.splice(..0, recall(&entry));
            }
            // A subagent's calls are in a log of its own.
            after = after.or(entry.step.call.filter(|_| entry.step.parent.is_none()));
        }
        last = first - 1;
    }
    Ok(Rewind { after, said })
}

fn recall(FeedEntry { step, text }: &FeedEntry) -> Option<String> {
    match step.speaker? {
        _ if step.delivery == Some(Delivery::Delivered) => Some(format!("The user said earlier: {text}")),
        Speaker::Agent if !step.is_thinking && step.parent.is_none() => Some(format!("You said earlier: {text}")),
        _ => None,
    }
}

pub async fn roll_back(
    parts: &mut Parts,
    to: StepNumber,
    note: Option<String>,
    wanted: Option<bool>,
) -> Result<RollbackReport> {
    parts.recorder.head()?;
    parts.recorder.step(to).await?;
    parts.run().assignment.require_files_of(to)?;
    halt(parts).await;
    let rewinding = rewinding(parts, wanted);
    if rewinding == Rewinding::ByLog {
        end_agent(parts).await;
    }
    parts.scripts.stop_preview(&mut parts.recorder, &mut parts.files).await?;
    parts.recorder.enter(State::Paused, None);
    save(parts).await?;
    let Parts { recorder, files, goals, .. } = parts;
    let (before, target) = (recorder.head()?, Target::find(recorder, to).await?);
    // So that the step before a rollback always undoes it, even if an earlier step ended later.
    if recorder.step(recorder.run().last_step).await?.checkpoint != Some(before.checkpoint) {
        recorder.report(StepStatus::Ok, "Saved the files before rolling back");
    }
    match restore(recorder, files, target, note, rewinding).await {
        Ok(report) => {
            *goals = Goals::default();
            Ok(report)
        }
        Err(problem) => {
            let problem = problem.during(&format!("the rollback to step {to} failed"));
            let step = recorder.add_step(
                Author::User,
                Step::new(StepKind::Rollback, StepStatus::Failed, one_line(&problem.cause, 160)),
            );
            recorder.add_text(step, &problem.to_string());
            Err(problem)
        }
    }
}

async fn restore(
    recorder: &mut Recorder,
    files: &mut Files,
    target: Target,
    note: Option<String>,
    rewinding: Rewinding,
) -> Result<RollbackReport> {
    let Target { step: to, reached, .. } = target;
    let (plan, mut report) = plan(recorder, files, recorder.head()?, target).await?;
    let ledger = match recorder.run().ledger == Ledger::default() {
        true => None,
        false => Some(ledger::restoration(&recorder.hub().journal, recorder.run(), reached).await?),
    };
    report.rewinds = rewinding != Rewinding::Not;
    let rewind = if report.rewinds { Some(rewind(recorder, reached).await?) } else { None };
    let run = recorder.run();
    let undoes_reject = run.evidence.rejections.range(reached + 1..).any(|&step| !run.is_rolled_back(step));
    files
        .commit(recorder, plan, |recorder, scan, kept_branches| {
            match kept_branches {
                Ok(kept) => report.kept_branches = kept,
                Err(_) => report.not_covered.push(FilePath::from(".git")),
            }
            let step = add_step(recorder, to, &scan, &report);
            recorder.record(Event::RolledBack(Rollback { step, to: reached }));
            if let Some(ledger) = ledger {
                recorder.record_goal(ledger);
            }
            outdate_setup(recorder);
            recorder.change_conversation(|conversation| conversation.rewind = rewind);
            if rewinding != Rewinding::ByLog {
                recorder.queue(prompts::rollback(to, &report));
            } else if recorder.run().outbox.iter().all(|note| note.text != prompts::REWOUND) {
                recorder.queue(prompts::REWOUND.to_owned());
            }
            if undoes_reject {
                recorder.queue(prompts::REJECTS_UNDONE.to_owned());
            }
            if let Some(note) = note.filter(|note| !note.trim().is_empty()) {
                post(recorder, note);
            }
            report
        })
        .await
}

fn add_step(recorder: &mut Recorder, to: StepNumber, scan: &Scan, report: &RollbackReport) -> StepNumber {
    let mut summary = format!("Rolled back to step {to}: {} restored", count(report.changes.len(), "file"));
    if !report.not_covered.is_empty() {
        summary += &format!(", {} not covered", report.not_covered.len());
    }
    if report.rewinds {
        summary += ", and the conversation rewound";
    }
    if report.accepts_kept > 0 {
        summary += "; your checkout still holds what you accepted";
    }
    let mut step = Step::new(StepKind::Rollback, StepStatus::Ok, summary);
    scan.mark(&mut step);
    let step = recorder.add_step(Author::User, step);
    let undo = format!("`foredeck accept {} --undo`", recorder.run().name());
    let lines: Vec<_> = report.accept_warning(&undo).into_iter().chain(report.lines()).collect();
    recorder.add_text(step, &cut_middle(&lines.join("\n"), 8000));
    step
}
