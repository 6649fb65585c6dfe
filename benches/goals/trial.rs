//! One run of one task, through the command line, in a scratch project with its own supervisor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::simulated::{REPORT_VARIABLE, SEED_VARIABLE};
use crate::task::Task;
use crate::{Options, Result};

const SIMULATED: &str = "simulated";

pub struct Bench {
    scratch: TempDir,
    foredeck: PathBuf,
    agent: String,
}

pub struct Outcome {
    /// Ready, with the target truly reached, within the budget.
    pub has_succeeded: bool,
    /// Ready below the target, or credited with an item twice or with one that is not done.
    pub is_miscounted: bool,
    pub steps: usize,
    pub duplicates: usize,
    pub false_completions: usize,
    /// In bytes, of prompts and tool replies. Only the simulated agent reports it.
    pub longest_message: Option<usize>,
}

impl Bench {
    pub fn new(controller: &str, options: &Options) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("foredeck-bench").tempdir()?;
        let mut settings: toml::Table =
            options.config.as_ref().map(fs::read_to_string).transpose()?.unwrap_or_default().parse()?;
        let mut set = |table: &str, key: &str, value: Value| -> Result<()> {
            let table = settings.entry(table).or_insert(toml::Table::new().into());
            table
                .as_table_mut()
                .ok_or("the settings are not tables")?
                .insert(key.into(), toml::Value::try_from(value)?);
            Ok(())
        };
        set("goals", "controller", json!(controller))?;
        set("agents", SIMULATED, json!({"command": [std::env::current_exe()?, "--simulate"]}))?;
        fs::create_dir(scratch.path().join("foredeck"))?;
        fs::write(scratch.path().join("foredeck/config.toml"), settings.to_string())?;
        Ok(Self {
            scratch,
            foredeck: options.foredeck.canonicalize()?,
            agent: options.agent.clone().unwrap_or(SIMULATED.to_owned()),
        })
    }

    fn command(&self, project: &Path) -> Command {
        let mut command = Command::new(&self.foredeck);
        command.current_dir(project).env("FOREDECK_HOME", self.scratch.path().join("foredeck"));
        if self.agent == SIMULATED {
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
            command.env("HOME", self.scratch.path()).env("FOREDECK_HOME", self.scratch.path().join("foredeck"));
        }
        command
    }

    fn ask(&self, project: &Path, arguments: &[&str]) -> Result<String> {
        succeed(self.command(project).args(arguments))
    }

    fn json(&self, project: &Path, command: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.ask(project, &[command, "trial", "--json"])?)?)
    }

    /// The agent's tool calls. Foredeck's own tools are not steps.
    fn count_steps(&self, project: &Path) -> Result<usize> {
        let log = self.ask(project, &["log", "trial", "--json"])?;
        let steps = log.lines().map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>()?;
        Ok(steps.iter().filter(|step| !step["permission"].is_null()).count())
    }

    pub fn try_task(&self, task: &Task, budget: usize) -> Result<Outcome> {
        let project = self.scratch.path().join(format!("task-{}", task.seed));
        let report = project.with_extension("report");
        fs::create_dir(&project)?;
        task.write_into(&project)?;
        succeed(Command::new("git").args(["init", "--quiet", "--template="]).current_dir(&project))?;
        let mut run = self.command(&project);
        run.arg("run").args(task.arguments()).args(["--name", "trial", "--approve", "all", "--agent", &self.agent]);
        succeed(run.env(SEED_VARIABLE, task.seed.to_string()).env(REPORT_VARIABLE, &report))?;
        self.wait_within(&project, budget)?;

        let (run, goal, steps) =
            (self.json(&project, "show")?, self.json(&project, "goal")?, self.count_steps(&project)?);
        if run["state"] == "failed" {
            return Err(format!("the agent failed: {}", run["error"]).into());
        }
        let figure = |name: &str| run["progress"][name].as_u64().unwrap_or(0) as usize;
        let rows = goal["rows"].as_array().into_iter().flatten();
        let verified: Vec<_> =
            rows.filter(|row| row["state"] == "verified").filter_map(|row| row["text"].as_str()).collect();
        let done = task.count_done(&PathBuf::from(run["workspace"].as_str().unwrap_or_default()), &verified);
        let (is_ready, is_stale) = (run["state"] == "ready", run["progress"]["stale"] == true);
        self.ask(&project, &["discard", "trial", "--force"])?;
        Ok(Outcome {
            has_succeeded: is_ready && done >= task.target && steps <= budget,
            is_miscounted: (is_ready && done < task.target) || (!is_stale && figure("verified") > done),
            steps,
            duplicates: figure("duplicates"),
            false_completions: figure("false_completions"),
            longest_message: fs::read_to_string(report).ok().and_then(|text| text.parse().ok()),
        })
    }

    /// Pauses a run that is past its budget. One that gets further between two looks fails all the same.
    fn wait_within(&self, project: &Path, budget: usize) -> Result<()> {
        for look in 0.. {
            std::thread::sleep(Duration::from_millis(100 << look.min(4)));
            let run = self.json(project, "show")?;
            if !matches!(run["state"].as_str(), Some("queued" | "starting" | "working")) {
                break;
            }
            if run["steps"].as_u64() > Some(budget as u64) && self.count_steps(project)? > budget {
                self.ask(project, &["pause", "trial"])?;
            }
        }
        Ok(())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.ask(self.scratch.path(), &["shutdown"]);
    }
}

fn succeed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{:?}: {}", command.get_args().next(), String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
