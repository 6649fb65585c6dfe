//! `foredeck demo`: the dashboard on a throwaway project, with a throwaway `FOREDECK_HOME`.
//!
//! Each part is an ordinary command of this binary, so that the supervisor and the agents inherit that home.

use std::fs;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::output;
use crate::demo::{AGENT, PROJECT, RUNS};
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;

struct Demo {
    executable: PathBuf,
    project: PathBuf,
    environment: Environment,
}

pub async fn run() -> Result<ExitCode> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Problem::new("the demo needs a terminal", "Run `foredeck demo` in one, without redirecting it."));
    }
    let listen = |kind| signal(kind).map_err(Problem::internal);
    let (mut terminated, mut hung_up) = (listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    // The dashboard deals with Ctrl-C. We must outlive it to clean up.
    let _interrupts = listen(SignalKind::interrupt())?;
    let scratch = tempfile::Builder::new().prefix("foredeck-demo-").tempdir();
    let scratch = scratch.at("create a folder in", &std::env::temp_dir())?;
    let demo = Demo::prepare(scratch.path())?;
    let shown = async {
        demo.start_runs().await?;
        let mut dashboard = demo.command(&demo.executable).arg(RUNS[0].name).spawn().at("start", &demo.executable)?;
        tokio::select! {
            _ = dashboard.wait() => {}
            _ = terminated.recv() => {}
            _ = hung_up.recv() => {}
        }
        // It has an id only while it runs.
        let _ = dashboard.id().and_then(|id| Pid::from_raw(id as i32)).map(|id| kill_process(id, Signal::TERM));
        dashboard.wait().await.map_err(Problem::internal)
    };
    let shown = shown.await;
    let stopped = demo.quietly(&demo.executable, &["shutdown"]).await;
    let (status, ()) = (shown?, stopped?);
    let folder = scratch.path().to_owned();
    scratch.close().at("remove", &folder)?;
    output::note("The demo's files are removed. To supervise real agents, run `foredeck` in a project of your own.");
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Demo {
    fn prepare(scratch: &Path) -> Result<Self> {
        let executable = std::env::current_exe().map_err(Problem::internal)?;
        let (home, project) = (scratch.join("home"), scratch.join(PROJECT));
        crate::demo::write_project(&project)?;
        let settings = crate::demo::settings(&executable);
        fs::create_dir(&home).and_then(|()| fs::write(home.join("config.toml"), settings)).at("write in", &home)?;
        let mut environment = Environment::current().without_git_locations();
        environment.set("FOREDECK_HOME", home.to_string_lossy());
        // The user's hooks, signing and ignore rules have no say here.
        environment.set("GIT_CONFIG_GLOBAL", "/dev/null");
        environment.set("GIT_CONFIG_NOSYSTEM", "1");
        Ok(Self { executable, project, environment })
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).env_clear().envs(&self.environment.0);
        command
    }

    async fn quietly(&self, program: &Path, arguments: &[&str]) -> Result<()> {
        let output = self.command(program).args(arguments).stdin(Stdio::null()).output().await.at("start", program)?;
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = format!("the demo's `{}` failed: {}", arguments[0], said.trim().trim_start_matches("error: "));
        output.status.success().then_some(()).ok_or_else(|| Problem::new(cause, "Deal with that, then try again."))
    }

    async fn start_runs(&self) -> Result<()> {
        let git = self.environment.find_program("git", &self.project);
        let git = git.ok_or_else(|| Problem::new("the demo needs git", "Install it, then try again."))?;
        let steps: [&[&str]; 5] = [
            &["init", "--quiet"],
            &["config", "user.name", "Demo"],
            &["config", "user.email", "demo@example.com"],
            &["add", "--force", "."],
            &["commit", "--quiet", "--message", "Open the shop"],
        ];
        for arguments in steps {
            self.quietly(&git, arguments).await?;
        }
        for run in &RUNS {
            let arguments = [&["run", run.task, "--name", run.name, "--agent", AGENT], run.goal].concat();
            self.quietly(&self.executable, &arguments).await?;
        }
        Ok(())
    }
}
