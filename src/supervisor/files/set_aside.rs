//! What a script writes must not reach accept. It gets a step, so that it is not lost either.

use std::collections::BTreeSet;

use super::handle::Handle;
use crate::problem::Result;
use crate::run::{
    Author, Event, FileEffect, GoalChange, Head, Loan, NewHead, ScriptKind, Step, StepKind, StepStatus, Verdict,
};
use crate::supervisor::recorder::Recorder;
use crate::text::{name_some, one_line};
use crate::workspace::{Lending, Plan, Written, is_build_output, plan_set_aside, plan_set_aside_rules};

fn names(effects: &[FileEffect]) -> String {
    name_some(&effects.iter().map(|effect| &effect.path).collect::<Vec<_>>(), 2)
}

/// Puts the files back as they were at the loan's start, and gives them. `lending` is absent after a crash.
pub async fn set_aside(
    handle: &mut Handle,
    recorder: &mut Recorder,
    loan: Loan,
    lending: Option<Lending>,
) -> Result<Head> {
    let (clean, recorded, was_cut_off) = (loan.clean, recorder.head()?, lending.is_none());
    let named: BTreeSet<_> = recorder.run().left_out.iter().map(|it| it.path.clone()).collect();
    let (mut now, written) = handle
        .run(move |workspace| {
            // An earlier attempt may have got as far as noting what it set aside.
            let start = workspace.with_provenance(clean, workspace.provenance_of(recorded)?)?;
            let now = workspace.checkpoint(start)?;
            let mut written = workspace.effects(clean.files, now.files)?;
            if let Some(shown) = loan.shown {
                // Files that are as they were shown differ only because Foredeck made them so.
                let unlike: BTreeSet<_> = workspace.effects(shown, now.files)?.into_iter().map(|it| it.path).collect();
                written.retain(|effect| unlike.contains(&effect.path));
            }
            // The tests write the same in every experiment, and one step about that is enough.
            if loan.to == Some(ScriptKind::Experiment) && !was_cut_off {
                written.retain(|it| !named.contains(&it.path.to_string()) && !is_build_output(workspace, &it.path));
            }
            Ok((now, written))
        })
        .await?;
    if !written.is_empty() {
        add_step(recorder, loan.to, was_cut_off, now, &written);
    }
    let rules = handle.run(move |workspace| plan_set_aside_rules(workspace, now, loan)).await?;
    if rules.size() > 0 {
        now = write(handle, recorder, rules).await?;
    }
    let plan = handle.run(move |workspace| plan_set_aside(workspace, now, loan, lending.as_ref())).await?;
    let tidied = write(handle, recorder, plan).await?;
    // While a call of the agent's is open, the files at the loan's start were not recorded, and neither are these.
    if recorded.files == clean.files && tidied != recorder.head()? {
        recorder.record(Event::Checkpoint(tidied.into()));
    }
    let left = handle.run(move |workspace| workspace.effects(clean.files, tidied.files)).await?;
    if !left.is_empty() {
        let summary = format!("Could not be put back, and now among the run's changes: {}", names(&left));
        recorder.report(StepStatus::Failed, one_line(&summary, 160));
    } else if !matches!(loan.to, Some(ScriptKind::Check | ScriptKind::Recount)) {
        keep_verdict(recorder, clean, tidied);
    }
    Ok(tidied)
}

fn add_step(recorder: &mut Recorder, script: Option<ScriptKind>, was_cut_off: bool, now: Head, written: &[FileEffect]) {
    let files = names(written);
    let summary = match script.filter(|_| !was_cut_off) {
        Some(ScriptKind::Setup) => format!("The set-up wrote {files}; set aside"),
        Some(ScriptKind::Check | ScriptKind::Recount | ScriptKind::Experiment) => {
            format!("Written while the checks ran: {files}; set aside")
        }
        Some(ScriptKind::Preview) => format!("Written while the preview ran: {files}; set aside"),
        Some(ScriptKind::Teardown) => format!("The teardown wrote {files}; set aside"),
        None => format!("Set aside what a cut-off script left; roll back to this step if it was yours: {files}"),
    };
    let step = Step {
        checkpoint: Some(now.checkpoint),
        ..Step::new(StepKind::Other, StepStatus::Ok, one_line(&summary, 160))
    };
    let step = recorder.add_step(script.map_or(Author::Foredeck, Author::from), step);
    let name = recorder.run().name();
    let advice = format!(
        "These files are back as they were. If an edit was yours, `foredeck accept {name} PATH` takes it. \
         Roll back to this step to see all that was written."
    );
    recorder.add_text(step, &advice);
}

/// Carries out a plan in the middle of a loan, and gives the files afterwards. The journal's head keeps its files.
pub async fn write(handle: &mut Handle, recorder: &mut Recorder, plan: Plan) -> Result<Head> {
    let (recorded, provenance) = (recorder.head()?, plan.provenance());
    let head = handle.run(move |workspace| workspace.with_provenance(recorded, provenance)).await?;
    if plan.size() == 0 {
        if head != recorded {
            recorder.record(Event::Checkpoint(head.into()));
        }
        return handle.run(move |workspace| Ok(workspace.write(&plan)?.head)).await;
    }
    let receipt = Some(plan.receipt());
    let record = |recorder: &mut Recorder, written: Written| {
        recorder.record(Event::Checkpoint(NewHead { receipt, ..head.into() }));
        written.head
    };
    handle.commit(recorder, plan, record).await
}

/// For files that differ only in ignored ones, which a script has left or a freed workspace has lost.
pub fn keep_verdict(recorder: &mut Recorder, clean: Head, tidied: Head) {
    if tidied.files != clean.files && recorder.run().ledger.standing.files == Some(clean.files) {
        recorder.record_goal(GoalChange::Judged(Verdict::empty(clean.files, tidied.files)));
    }
}
