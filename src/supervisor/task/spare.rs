//! Setting up a workspace in the background, for the project's next run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::oneshot;

use super::parts::Parts;
use super::scripts::SETUP_PATIENCE;
use super::surroundings::Surroundings;
use crate::config::ProjectSettings;
use crate::problem::{FileContext, Problem, Result};
use crate::process::{Environment, Script, ScriptEvent, blocking};
use crate::run::{Assignment, Run, ScriptKind, StepStatus};
use crate::sandbox::Sandbox;
use crate::shell::{self, Part};
use crate::supervisor::files::Files;
use crate::supervisor::hub::Hub;
use crate::workspace::{Effort, UnfinishedSpare, disk_use, suits_any_run};

/// A spare is made only if this many workspaces like it would fit on the disk.
const ROOM: u64 = 4;

/// A set-up that has a teardown, or that starts containers and the like, does more than fill a workspace.
fn stays_in_workspace(project: &ProjectSettings) -> bool {
    let mut parts = project.setup.iter().flat_map(|command| shell::parse(command).parts);
    project.teardown.is_empty() && !parts.any(|part| Part::acts_outside(&part))
}

/// Begins a spare like this run's workspace, unless that is unwanted or unsafe.
pub async fn begin(Parts { recorder, files, surroundings, .. }: &mut Parts) -> Result<()> {
    let (hub, run) = (Arc::clone(recorder.hub()), recorder.run());
    let (project, environment) = (surroundings.project_settings(run)?, surroundings.require_environment()?.clone());
    // A host's copy of a project comes and goes with its runs.
    let is_guest = run.assignment.project.starts_with(hub.folders.guests()) || run.assignment.arrival.is_some();
    if is_guest || hub.spares.has(&run.assignment.project) || surroundings.recipe(run).is_none() {
        return Ok(());
    }
    if !stays_in_workspace(&project)
        || !files.read(move |workspace| Ok(suits_any_run(workspace, &project.setup))).await?
    {
        tracing::info!("no spare workspace is made, because the set-up acts outside it or depends on the run");
        return Ok(());
    }
    let Assignment { project, agent, approve, sandbox, workspace: model, .. } = run.assignment.clone();
    let work = |id, stopped| {
        let (mut spare, workspace) = (Run::new(id), hub.new_workspace(id, &project));
        let project = project.clone();
        spare.assignment = Assignment { project, agent, approve, sandbox, workspace, ..Assignment::default() };
        spare.confinement = run.confinement;
        let (hub, keep_alive) = (Arc::clone(&hub), hub.keep_alive());
        async move {
            let _keep_alive = keep_alive;
            let measured = model.clone();
            blocking(move || require_room(&measured)).await?;
            Box::pin(prepare(hub, spare, model, environment, stopped)).await
        }
    };
    if hub.spares.begin(&project, work).await {
        let step = recorder.report(StepStatus::Ok, "Began setting up a spare workspace for the next run");
        let advice = "It runs in the background, at the lowest priority. `foredeck gc` stops and removes it, and \
                      `spare_workspace = false` in config.toml or .foredeck.toml turns this off.";
        recorder.add_text(step, advice);
    }
    Ok(())
}

fn require_room(model: &Path) -> Result<()> {
    let disk = rustix::fs::statvfs(model).map_err(std::io::Error::from).at("measure", model)?;
    let has_room = disk.f_bavail.saturating_mul(disk.f_frsize) / ROOM > disk_use(model);
    if has_room { Ok(()) } else { Err(Problem::new("the disk is nearly full", "Free some space.")) }
}

/// `spare` is a run in name only: the journal never hears of it.
async fn prepare(
    hub: Arc<Hub>,
    mut spare: Run,
    model: PathBuf,
    environment: Environment,
    mut stopped: oneshot::Receiver<()>,
) -> Result<()> {
    let mut surroundings = Surroundings::new(Arc::clone(&hub));
    let mut files = Files::open(&hub, &spare, surroundings.settings().checkpoints);
    files.use_git_of(&environment);
    surroundings.offer_environment(&spare, environment, false);
    let (commands, copy) = (surroundings.project_settings(&spare)?.setup, surroundings.files_to_copy(&spare));
    let recipe = surroundings.recipe(&spare).ok_or_else(|| Problem::new("it is no longer wanted", ""))?;

    let (setup, effort) = (commands.clone(), Arc::new(Effort::default()));
    let (checkout, shared) = (files.read_checkout().await, Arc::clone(&effort));
    let unfinished = {
        let mut begun = std::pin::pin!(files.read(move |workspace| {
            workspace.copy = copy;
            UnfinishedSpare::begin(workspace, &setup, &shared)
        }));
        tokio::select! {
            begun = &mut begun => begun?,
            _ = &mut stopped => {
                effort.set_cancelled(true);
                return begun.await.and(Err(Problem::new("it was stopped", "")));
            }
        }
    };
    drop(checkout);
    // An accept or a sweep must not wait for a build.
    files.release_store();
    spare.head = Some(unfinished.head());

    let mut launcher = surroundings.script_launcher(&spare, files.share(ScriptKind::Setup))?;
    if let Some(nice) = launcher.environment.find_program("nice", &spare.assignment.project) {
        launcher.wrapper.splice(..0, [nice.into(), "-n".into(), "19".into()]);
    }
    let mut script = Script::start(launcher, commands, SETUP_PATIENCE);
    let failure = loop {
        tokio::select! {
            event = script.next() => if let ScriptEvent::Ended(failure) = event {
                break failure.map(|failure| format!("the set-up gave {failure}"));
            },
            Some(Some(_)) = OptionFuture::from(surroundings.sandbox().map(Sandbox::next_crossing)) => {
                break Some("the set-up needs an approval".to_owned());
            }
            _ = &mut stopped => break Some("it was stopped".to_owned()),
        }
    };
    script.stop().await;
    match failure {
        Some(cause) => Err(Problem::new(cause, "")),
        None => files.read(move |workspace| unfinished.finish(workspace, recipe, &model)).await,
    }
}
