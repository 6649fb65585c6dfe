//! A run's experiments while they are under way. Each has the workspace on loan, with a variant laid over its files.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::config::Settings;
use crate::goal::{Experiment, Experiments, Trial, Verifier};
use crate::problem::Result;
use crate::process::{Launcher, now};
use crate::run::{Author, Step, StepKind, StepNumber, StepStatus};
use crate::supervisor::files::Files;
use crate::supervisor::recorder::Recorder;
use crate::text::{count, one_line};

/// With a change taken out, tests may hang. They get so many times their usual time, and this much more.
const SLOWDOWN: (u32, Duration) = (4, Duration::from_secs(20));

/// Experiments run in the workspace itself, because a copy would lack what the set-up built and an editable install
/// would still point at the original.
#[derive(Default)]
pub struct Prover {
    series: Option<Series>,
}

struct Series {
    experiments: Experiments,
    step: StepNumber,
    began: Instant,
    budget: Duration,
    /// How long the tests took on the run's own files.
    usual: Option<Duration>,
    /// Python takes a file with the size and the second of its cached form for unchanged, so none is varied before this.
    earliest_variant: Instant,
    running: Option<Running>,
}

struct Running {
    task: JoinHandle<(Option<Trial>, Duration)>,
    stop: watch::Sender<()>,
}

impl Prover {
    pub fn is_busy(&self) -> bool {
        self.series.is_some()
    }

    pub fn is_running(&self) -> bool {
        self.series.as_ref().is_some_and(|series| series.running.is_some())
    }

    pub fn begin(&mut self, recorder: &mut Recorder, experiments: Experiments, budget: Duration, has_python: bool) {
        let step =
            Step { is_experiment: true, ..Step::new(StepKind::Other, StepStatus::Running, "Preparing experiments") };
        let (step, began) = (recorder.add_step(Author::Check, step), Instant::now());
        let earliest_variant = began + Duration::from_millis(if has_python { 1020 - now() % 1000 } else { 0 });
        self.series = Some(Series { experiments, step, began, budget, usual: None, earliest_variant, running: None });
    }

    /// Gives nothing when all is done, and then closes the step.
    pub fn next(&mut self, recorder: &mut Recorder) -> Option<Experiment> {
        let series = self.series.as_mut()?;
        // This one, and the closing one.
        let has_time = series.began.elapsed() + series.usual.unwrap_or_default() * 2 < series.budget;
        let Some(experiment) = series.experiments.next(has_time) else {
            let why = format!("their {} s were over", series.budget.as_secs());
            self.close(recorder, &why);
            return None;
        };
        let summary = one_line(&format!("Experiment {}", experiment.label), 160);
        recorder.change_step(series.step, |step| step.summary = summary);
        Some(experiment)
    }

    pub fn launch(&mut self, launcher: Launcher, commands: Vec<String>, settings: &Settings) {
        let Some(series) = &mut self.series else { return };
        let longest = Duration::from_secs(settings.check_timeout_seconds.min(1 << 30));
        let patience = series.usual.map_or(longest, |usual| longest.min(usual * SLOWDOWN.0 + SLOWDOWN.1));
        let ((stop, stopped), rest_until) = (watch::channel(()), series.earliest_variant);
        let verifier = Verifier { launcher, parallel: settings.goals.parallel.get(), patience, stop: stopped };
        let task = tokio::spawn(async move {
            let began = Instant::now();
            let result = (Trial::run(verifier, commands).await, began.elapsed());
            sleep_until(rest_until).await;
            result
        });
        series.running = Some(Running { task, stop });
    }

    /// Waits for the experiment that is running. Gives nothing at once if none is. Safe to cancel.
    pub async fn await_trial(&mut self) -> Option<()> {
        let series = self.series.as_mut()?;
        let (trial, took) = (&mut series.running.as_mut()?.task).await.unwrap_or_default();
        series.running = None;
        series.usual.get_or_insert(took);
        series.experiments.record(trial.unwrap_or_default());
        Some(())
    }

    /// Afterwards the files are the run's own again. What has been found so far is kept.
    pub async fn stop(&mut self, recorder: &mut Recorder, files: &mut Files) -> Result<()> {
        let running = self.series.as_mut().and_then(|series| series.running.take());
        self.close(recorder, "they were stopped");
        let Some(Running { task, stop }) = running else { return Ok(()) };
        drop(stop);
        // No process of the tests is left when it has ended.
        let _ = task.await;
        files.take_back(recorder).await.map(drop)
    }

    fn close(&mut self, recorder: &mut Recorder, why: &str) {
        let Some(Series { experiments, step, began, .. }) = self.series.take() else { return };
        let proof = experiments.finish(why);
        let facts = [
            Some(count(proof.findings.len(), "finding")),
            proof.proven.label(),
            (!proof.not_checked.is_empty()).then(|| format!("{} not checked", proof.not_checked.len())),
        ];
        let summary =
            format!("Experimented with the tests: {}", facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
        let findings = proof.findings.iter().map(ToString::to_string).take(100);
        let lines = proof
            .proven
            .sentences()
            .into_iter()
            .chain(findings)
            .chain(proof.not_checked.iter().map(ToString::to_string));
        recorder.add_text(step, &lines.collect::<Vec<_>>().join("\n"));
        recorder.change_step(step, |step| {
            (step.status, step.summary, step.proof) = (StepStatus::Ok, summary, Some(Box::new(proof)));
            step.milliseconds = Some(began.elapsed().as_millis() as u64);
        });
    }
}
