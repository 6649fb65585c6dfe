//! Doing blocking work on a workspace from a run's task, and writing through a transaction.

use std::sync::{Arc, Mutex};

use crate::fault;
use crate::journal::Durability;
use crate::problem::{Problem, ProblemKind, Result};
use crate::process::blocking;
use crate::run::StepStatus;
use crate::supervisor::hub::lock;
use crate::supervisor::project::{Project, StoreHold};
use crate::supervisor::recorder::Recorder;
use crate::text::{name_some, one_line};
use crate::workspace::{Operation, Plan, Remains, Workspace, Written};

pub struct Handle {
    workspace: Arc<Mutex<Workspace>>,
    project: Arc<Project>,
    store_hold: Option<StoreHold>,
    /// False once it is known that no transaction is unfinished.
    may_need_recovery: bool,
}

impl Handle {
    pub fn new(workspace: Workspace, project: Arc<Project>) -> Self {
        Self { workspace: Arc::new(Mutex::new(workspace)), project, store_hold: None, may_need_recovery: true }
    }

    pub fn configure(&self, change: impl FnOnce(&mut Workspace)) {
        change(&mut lock(&self.workspace));
    }

    /// Gives the project, whose checkout may be locked from now on.
    pub async fn hold_store(&mut self) -> Arc<Project> {
        if self.store_hold.is_none() {
            self.store_hold = Some(self.project.hold_store().await);
        }
        Arc::clone(&self.project)
    }

    pub fn release_store(&mut self) {
        self.store_hold = None;
    }

    pub async fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.hold_store().await;
        let workspace = Arc::clone(&self.workspace);
        blocking(move || work(&mut lock(&workspace))).await
    }

    /// Flushes the journal, announces the plan, writes it, has `record` add its events, and flushes again.
    /// Those events must name the plan's receipt. They reach the journal together or not at all.
    pub async fn commit<T>(
        &mut self,
        recorder: &mut Recorder,
        plan: Plan,
        record: impl FnOnce(&mut Recorder, Written) -> T,
    ) -> Result<T> {
        let (operation, savepoint) = (plan.operation(), recorder.savepoint().await?);
        tracing::info!(receipt = ?plan.receipt(), paths = plan.size(), "writing the {}", operation.name());
        self.may_need_recovery = true;
        // The plan comes back, so that its lock on the checkout lasts to the end.
        let (written, _plan) = self.run(move |workspace| Ok((workspace.write(&plan), plan))).await?;
        let written = match written {
            Ok(written) => written,
            Err(problem) => return Err(self.take_back_failure(recorder, operation, problem).await),
        };
        fault::point("written");
        let recorded = record(recorder, written);
        if let Err(problem) = recorder.flush(Durability::Synced).await {
            // A host may have recorded it all the same. The next recovery goes by what the journal then says.
            recorder.return_to(savepoint);
            return Err(problem);
        }
        fault::point("recorded");
        // If the intent stays, the next recovery finds its receipt in the journal.
        self.may_need_recovery = self.run(|workspace| workspace.clear_intent()).await.is_err();
        Ok(recorded)
    }

    async fn take_back_failure(&mut self, recorder: &mut Recorder, operation: Operation, problem: Problem) -> Problem {
        tracing::warn!("the {} failed, and is taken back: {}", operation.name(), problem.cause);
        match self.take_back(recorder, false).await {
            Ok(true) if operation.writes_checkout() => problem.during("the checkout was left as it was"),
            Ok(true) => problem,
            Ok(false) => Problem {
                remedy: format!("`foredeck log {}` names the files that could not be put back.", recorder.run().name()),
                ..problem.of_kind(ProblemKind::Other)
            },
            Err(second) => Problem::new(
                format!("{}; putting the other files back failed too: {}", problem.cause, second.cause),
                "Fix that, then repeat the command: they are put back first.",
            ),
        }
    }

    /// Takes back a transaction that the journal does not show as finished. The checkout must not be locked.
    pub async fn recover(&mut self, recorder: &mut Recorder) -> Result<()> {
        if self.may_need_recovery {
            Box::pin(self.take_back(recorder, true)).await?;
        }
        Ok(())
    }

    /// Says whether nothing of it is left. One that `was_cut_off` gets a step, since nobody has heard how it ended.
    async fn take_back(&mut self, recorder: &mut Recorder, was_cut_off: bool) -> Result<bool> {
        let (run, mut is_gone) = (recorder.run().clone(), true);
        if let Some(intent) = self.run(move |workspace| workspace.unfinished(&run)).await? {
            let (operation, project) = (intent.operation, self.hold_store().await);
            let _guard =
                if was_cut_off && operation.writes_checkout() { Some(project.checkout().write().await) } else { None };
            let remains = self.run(move |workspace| workspace.recover(&intent)).await;
            let remains = remains.map_err(|problem| {
                problem.during(&format!("an unfinished {} cannot be taken back", operation.name()))
            })?;
            fault::point("taken-back");
            is_gone = remains.edited.is_empty() && remains.rescued.is_empty();
            if was_cut_off || !is_gone {
                report(recorder, operation, &remains);
                // The intent is the only other record of what is left.
                recorder
                    .flush(Durability::Synced)
                    .await
                    .or_else(|problem| if is_gone { Ok(()) } else { Err(problem) })?;
            }
        }
        self.run(|workspace| workspace.clear_intent()).await?;
        self.may_need_recovery = false;
        Ok(is_gone)
    }
}

fn report(recorder: &mut Recorder, operation: Operation, Remains { edited, rescued }: &Remains) {
    let rescued: Vec<_> = rescued.iter().map(|path| path.display()).collect();
    let sentence = |most| {
        let mut sentence = format!("An unfinished {} was taken back", operation.name());
        if !edited.is_empty() {
            sentence += &format!(", except in {}, edited since", name_some(edited, most));
        }
        if !rescued.is_empty() {
            sentence += &format!("; what was saved meanwhile is in {}", name_some(&rescued, most));
        }
        sentence
    };
    let step = recorder.report(StepStatus::Failed, one_line(&sentence(2), 300));
    recorder.add_text(step, &format!("{}.", sentence(usize::MAX)));
}
