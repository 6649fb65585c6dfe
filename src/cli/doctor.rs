//! `doctor`: what is in place, what is missing, and installing adapters.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::output;
use super::report::Report;
use crate::acp::{Profile, version_of};
use crate::config::{Folders, HostSettings, KubernetesSettings, PROJECT_FILE, ProjectSettings, Settings};
use crate::journal;
use crate::kubernetes::{Cluster, Owner, manifest};
use crate::problem::{Problem, Result};
use crate::process::{Environment, landlock};
use crate::sandbox::{self, remedy};
use crate::secrets::mask_secrets;
use crate::workspace::Git;

const SANDBOX: &str = "sandbox";
const KEYS: &[&str] =
    &["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "GITHUB_TOKEN", "GH_TOKEN"];

#[derive(Args)]
pub struct DoctorArguments {
    /// Offer to install missing adapters into Foredeck's own folder
    #[arg(long)]
    fix: bool,
    /// With --fix, these agents, or `sandbox`; otherwise the agents whose own program you have
    #[arg(requires = "fix", value_name = "AGENT")]
    agents: Vec<String>,
    /// Install without asking
    #[arg(long, short, requires = "fix")]
    yes: bool,
    /// Also print what a bug report needs, with secrets masked
    #[arg(long, conflicts_with = "fix")]
    report: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Absent, and optional.
    Missing,
    Warning,
    /// Foredeck cannot work like this.
    Error,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
    version: Option<String>,
    #[serde(rename = "untested")]
    is_untested: bool,
}

fn fine(name: &str, detail: impl Into<String>) -> Check {
    Check {
        name: name.to_owned(),
        status: Status::Ok,
        detail: detail.into(),
        remedy: None,
        version: None,
        is_untested: false,
    }
}

fn amiss(name: &str, status: Status, problem: Problem) -> Check {
    Check { status, remedy: Some(problem.remedy), ..fine(name, problem.cause) }
}

fn locate(profile: &Profile, folders: &Folders, here: &Path, environment: &Environment) -> Result<PathBuf> {
    profile.locate(environment, here, &std::env::current_exe().map_err(Problem::internal)?, &folders.adapters())
}

fn agent(profile: &Profile, folders: &Folders, here: &Path, environment: &Environment) -> Check {
    let companion = profile.companion.as_ref().filter(|program| environment.find_program(program, here).is_some());
    match (locate(profile, folders, here, environment), companion) {
        (Ok(program), _) => {
            let version = profile.version(&program, environment);
            let check = match profile.check_node(environment).and_then(|()| profile.check_version(version.as_deref())) {
                Ok(None) => fine(&profile.name, program.display().to_string()),
                Ok(Some(caveat)) => {
                    amiss(&profile.name, Status::Warning, Problem::new(caveat, profile.how_to_install()))
                }
                Err(problem) => amiss(&profile.name, Status::Warning, problem),
            };
            Check { version, is_untested: profile.is_untested, ..check }
        }
        (Err(problem), Some(companion)) => {
            let node = profile.check_node(environment).err().map(|it| format!("; {}", it.cause)).unwrap_or_default();
            let cause = format!("you have `{companion}`, but not the adapter through which it speaks ACP{node}");
            amiss(&profile.name, Status::Warning, Problem::new(cause, problem.remedy))
        }
        (Err(problem), None) => amiss(&profile.name, Status::Missing, problem),
    }
}

fn project(folders: &Folders, here: &Path, environment: &Environment) -> Check {
    let found = Git::new(environment).find_project(here);
    match found.and_then(|top| Ok((ProjectSettings::load(folders, &top)?, top))) {
        Ok((settings, _)) if settings.awaits_trust => amiss(
            "project",
            Status::Warning,
            Problem::new(format!("{PROJECT_FILE} is not trusted"), "Read it, then run `foredeck trust`."),
        ),
        Ok((_, top)) => fine("project", top.display().to_string()),
        Err(problem) => amiss("project", Status::Warning, problem),
    }
}

fn terminal(environment: &Environment) -> Check {
    let (name, size) = (environment.get("TERM").unwrap_or("dumb"), crossterm::terminal::size().ok());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].iter().find_map(|name| environment.get(name)).unwrap_or_default();
    let warn = |cause: &str, remedy: &str| amiss("terminal", Status::Warning, Problem::new(cause, remedy));
    let colours = match environment.get("COLORTERM") {
        _ if environment.get("NO_COLOR").is_some() => "no colour",
        Some("truecolor" | "24bit") => "true colour",
        _ if name.contains("256") => "256 colours",
        _ => "16 colours",
    };
    match size.filter(|_| std::io::stdout().is_terminal()) {
        None => fine("terminal", "the output is not a terminal; commands work, and the dashboard needs one"),
        Some(_) if name == "dumb" => {
            warn("TERM names no terminal that can draw", "Set TERM, for example to xterm-256color.")
        }
        Some((columns, rows)) if columns < 80 || rows < 24 => {
            warn(&format!("it is {columns}x{rows}"), "The dashboard is best from 80x24.")
        }
        Some(_) if !locale.to_lowercase().contains("utf") => {
            warn("the locale is not UTF-8", "Set LANG=C.UTF-8, or use the ASCII mode.")
        }
        Some((columns, rows)) => fine("terminal", format!("{name}, {columns}x{rows}, {colours}")),
    }
}

fn examine(folders: &Folders, here: &Path, environment: &Environment) -> Vec<Check> {
    let no_git =
        || amiss("git", Status::Error, Problem::new("git was not found", "Install git and put it on your PATH."));
    let mut checks = vec![version_of("git", environment).map_or_else(no_git, |version| fine("git", version))];
    let settings = Settings::load(folders);
    match &settings {
        Ok(settings) if settings.warnings.is_empty() => {
            checks.push(fine("settings", folders.settings().display().to_string()))
        }
        Ok(settings) => {
            checks.extend(settings.warnings.iter().map(|it| amiss("settings", Status::Warning, it.clone())))
        }
        Err(problem) => checks.push(amiss("settings", Status::Error, problem.clone())),
    }
    checks.push(match folders.clone().create().and_then(|folders| journal::examine(&folders.journal())) {
        Ok(()) => fine("state", folders.state.display().to_string()),
        Err(problem) => amiss("state", Status::Error, problem),
    });
    checks.push(project(folders, here, environment));
    let settings = settings.unwrap_or_default();
    for name in Profile::names(&settings) {
        let profile = Profile::find(name, &settings);
        checks.push(
            profile.map_or_else(|it| amiss(name, Status::Warning, it), |it| agent(&it, folders, here, environment)),
        );
    }
    let untested =
        Profile::untested_names(&settings).into_iter().filter_map(|name| Profile::find(&name, &settings).ok());
    let (missing, present): (Vec<_>, Vec<_>) =
        untested.map(|it| agent(&it, folders, here, environment)).partition(|it| it.status == Status::Missing);
    let names: Vec<_> = missing.into_iter().map(|check| check.name).collect();
    checks.extend(present);
    checks.extend((!names.is_empty()).then(|| {
        let cause = format!("untested agents from the ACP registry: {}", names.join(", "));
        amiss("others", Status::Missing, Problem::new(cause, "`foredeck doctor --fix NAME` installs one, or says how."))
    }));
    let keys: Vec<_> = KEYS.iter().copied().filter(|name| environment.get(name).is_some()).collect();
    checks.push(match keys.is_empty() {
        true => amiss(
            "keys",
            Status::Missing,
            Problem::new("no usual key variable is set", "An agent that is signed in needs none."),
        ),
        false => fine("keys", format!("set: {}", keys.join(", "))),
    });
    checks.push(sandbox_check());
    checks.push(terminal(environment));
    checks
}

async fn cluster(
    name: &str,
    settings: &KubernetesSettings,
    folders: &Folders,
    environment: &Environment,
) -> Result<Check> {
    let (cluster, owner) = (Cluster::new(settings, environment), Owner::new("", &folders.state));
    let pod = manifest(settings, folders, environment, &owner, &owner.pod_name("doctor", 0))?;
    let answers = futures::future::try_join_all(Cluster::RIGHTS.map(|right| cluster.has_right(right))).await?;
    let missing = Cluster::RIGHTS.iter().zip(answers).filter(|(_, has_it)| !has_it);
    let missing: Vec<_> = missing.map(|(right, _)| right.replace(" --subresource=", "/")).collect();
    if !missing.is_empty() {
        let cause = format!("your account is forbidden to {}", missing.join(", "));
        return Err(Problem::new(cause, "Ask for the role in Foredeck's kubernetes/rbac.yaml."));
    }
    cluster.rehearse(&pod).await?;
    Ok(fine(
        name,
        format!("the cluster would take a pod of {}; only a run tries the image and the secret", settings.image),
    ))
}

async fn hosts(folders: &Folders, here: &Path, environment: &Environment) -> Vec<Check> {
    let mut checks = Vec::new();
    for (name, host) in Settings::load(folders).unwrap_or_default().hosts {
        let name = format!("host {name}");
        let checked = match host {
            HostSettings::Kubernetes(settings) => cluster(&name, &settings, folders, environment).await,
            HostSettings::Command(command) => {
                let program = command.first().and_then(|program| environment.find_program(program, here));
                let missing = || Problem::new("its command was not found", "Correct it in config.toml.");
                program.map(|it| fine(&name, format!("{}; only a run tries it", it.display()))).ok_or_else(missing)
            }
        };
        checks.push(checked.unwrap_or_else(|problem| amiss(&name, Status::Warning, problem)));
    }
    checks
}

fn sandbox_check() -> Check {
    let untested = if cfg!(target_os = "linux") { "" } else { " (untested on this system)" };
    let landlock = format!("with --sandbox: {}", landlock::probe().label());
    match std::env::current_exe().map_err(Problem::internal).and_then(|executable| sandbox::self_test(&executable)) {
        Ok(()) => {
            fine(SANDBOX, format!("the self-test passes, so `--approve auto` contains a run{untested}; {landlock}"))
        }
        Err(Problem { cause, remedy, .. }) => amiss(
            SANDBOX,
            Status::Warning,
            Problem::new(format!("`auto` acts as `edits`: {cause}; {landlock}"), remedy),
        ),
    }
}

/// Offers the AppArmor profile that Ubuntu needs. Says whether the sandbox holds afterwards.
fn fix_sandbox(installs_unasked: bool) -> Result<bool> {
    let executable = std::env::current_exe().map_err(Problem::internal)?;
    if sandbox::self_test(&executable).is_err() && remedy::needs_profile() {
        let profile = remedy::profile(&executable)?;
        output::note(&profile);
        if installs_unasked || output::confirm("Install this AppArmor profile with sudo? It restricts nothing.") {
            remedy::install_profile(&profile)?;
            output::note("Installed. If a supervisor is running, `foredeck shutdown` lets the next one have it too.");
        }
    }
    Ok(sandbox::self_test(&executable).is_ok())
}

/// Says whether all that was wanted is now there.
fn fix(folders: &Folders, arguments: &DoctorArguments, here: &Path, environment: &Environment) -> Result<bool> {
    let (settings, adapters, mut is_whole) = (Settings::load(folders)?, folders.clone().create()?.adapters(), true);
    let is_named = !arguments.agents.is_empty();
    for name in if is_named { arguments.agents.iter().map(String::as_str).collect() } else { Profile::names(&settings) }
    {
        if name == SANDBOX {
            is_whole &= fix_sandbox(arguments.yes)?;
            continue;
        }
        let profile = Profile::find(name, &settings)?;
        let is_wanted =
            is_named || profile.companion.as_ref().is_some_and(|it| environment.find_program(it, here).is_some());
        let found = locate(&profile, folders, here, environment).ok().map(|it| profile.version(&it, environment));
        let is_outdated = found.as_ref().is_some_and(|it| !matches!(profile.check_version(it.as_deref()), Ok(None)));
        if !is_outdated && (!is_wanted || found.is_some()) {
            continue;
        }
        if let Some(package) = profile.package().filter(|_| profile.check_node(environment).is_ok()) {
            if !arguments.yes && !output::confirm(&format!("Install {package} with npm into {}?", adapters.display())) {
                output::note("Not installed. `--yes` installs without asking.");
                continue;
            }
            output::note(&format!("Installing {package}…"));
        }
        is_whole &=
            profile.install(&adapters, environment).inspect_err(|problem| output::complain("error", problem)).is_ok();
    }
    Ok(is_whole)
}

pub async fn doctor(folders: &Folders, arguments: &DoctorArguments, as_json: bool) -> Result<ExitCode> {
    let (here, environment) = (std::env::current_dir().map_err(Problem::internal)?, Environment::current());
    let is_fixed = !arguments.fix || fix(folders, arguments, &here, &environment)?;
    let mut checks = examine(folders, &here, &environment);
    checks.extend(hosts(folders, &here, &environment).await);
    if arguments.report {
        // An error in the settings quotes its line.
        checks.iter_mut().for_each(|check| check.detail = mask_secrets(std::mem::take(&mut check.detail)));
    }
    let is_well = is_fixed && checks.iter().all(|check| check.status != Status::Error);
    let report = arguments.report.then(|| Report::gather(folders, &environment));
    if as_json {
        output::json(&json!({"ok": is_well, "findings": checks, "report": report}));
    }
    for Check { name, status, detail, remedy, version, is_untested } in checks.iter().filter(|_| !as_json) {
        let mark = match status {
            Status::Ok => '✓',
            Status::Missing => '-',
            Status::Warning => '!',
            Status::Error => '✗',
        };
        let facts =
            version.as_deref().filter(|_| *status == Status::Ok).into_iter().chain(is_untested.then_some("untested"));
        output::line(&format!(
            "{mark} {name:<10} {detail}{}",
            facts.map(|fact| format!(" ({fact})")).collect::<String>()
        ));
        remedy.iter().for_each(|remedy| output::line(&format!("{:13}{remedy}", "")));
    }
    if let Some(report) = report.filter(|_| !as_json) {
        output::line(&report.text());
        output::note(
            "Secrets are masked by their shape and name. The log names paths and commands, so read it before you share it.",
        );
    }
    Ok(ExitCode::from(u8::from(!is_well)))
}
