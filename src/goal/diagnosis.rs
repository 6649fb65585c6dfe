//! Telling a goal that cannot work from one that the agent has yet to meet.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::protection::scripts;
use super::reports::KNOWN_RUNNERS;
use super::roster::UNREADABLE;
use super::verifier::Execution;
use crate::problem::Problem;
use crate::run::Assignment;
use crate::text::{one_line, printable};

const PROGRAM_NAMES: &[&str] = &["app", "cli", "index", "main", "server"];

/// What `sh` says of a command that was written for bash.
static NEEDS_BASH: LazyLock<Regex> = LazyLock::new(|| {
    let builtins = r"(source|\[\[|pushd|popd|shopt|declare|function|mapfile|set): (not found|Illegal option)";
    let syntax = r#"Syntax error: ("\(" unexpected|redirection unexpected|Bad fd number)|Bad substitution"#;
    Regex::new(&format!(r"(?m)^\S+: \d+: ({builtins}|{syntax})")).expect("a valid pattern")
});
/// What a shell says of the command itself, rather than of a script that the agent could mend.
static MISTYPED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\S*\b(ba|da|z)?sh: (-c: line )?\d+: [sS]yntax error").expect("a valid pattern"));
/// What package managers and build tools say when they have nothing to run.
static NOTHING_TO_RUN: LazyLock<Regex> = LazyLock::new(|| {
    let said = [
        r#"Missing script:.*|Command "\S+" not found|Could not read package\.json|could not find `Cargo\.toml`"#,
        r"go\.mod file not found|No targets specified and no makefile found|No rule to make target '\S+'\.",
        r"file or directory not found: \S+|python\S*: No module named \S+|no such command: \S+",
    ];
    Regex::new(&said.join("|")).expect("a valid pattern")
});
/// Tests that do not build print no results, and making them build may be the task.
static BUILD_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let said = r"(?m)\berror( ?\[?[A-Z]+\d+\]?)?: |\w+Error\b|Traceback|could not compile|(?i:build fail|compilation (error|fail))";
    Regex::new(&format!(r"{said}|^\S+\.\w+:\d+:\d+: ")).expect("a valid pattern")
});

/// Where a goal's commands have run.
struct Place<'a> {
    assignment: &'a Assignment,
}

impl Place<'_> {
    fn change_it(&self) -> String {
        format!("change the goal with `foredeck goal {}`", self.assignment.name)
    }

    /// The remedy if the user has this path, and the commands do not find it.
    fn remedy_for(&self, path: &str) -> Option<String> {
        let Assignment { project, subfolder, .. } = self.assignment;
        let own = self.assignment.working_folder();
        if Path::new(path).is_absolute() || self.assignment.working_path().join(path).exists() {
            None
        } else if project.join(own).join(path).exists() && path.starts_with("../") {
            Some(crate::run::remedy_for_sibling(path))
        } else if project.join(own).join(path).exists() {
            Some(format!(
                "Git ignores `{path}`, so it was not copied. Name it under `copy` or make it in `setup`, in .foredeck.toml."
            ))
        } else {
            project.join(subfolder).join(path).exists().then(|| self.remedy_for_subfolder()).flatten()
        }
    }

    fn remedy_for_subfolder(&self) -> Option<String> {
        let Assignment { subfolder, here, .. } = self.assignment;
        (!subfolder.is_empty() && !here).then(|| {
            format!(
                "Goals run at the top of the project. Start the run with `--here`, or {} to begin with `cd {subfolder} &&`.",
                self.change_it()
            )
        })
    }

    /// Whether what is missing may be the work itself: the task names it, or it has the usual name of a program.
    fn is_to_be_made(&self, missing: &str) -> bool {
        let name = missing.trim_matches(['"', '\'', '.', '`']).rsplit(['/', ' ']).next().unwrap_or_default();
        name.split_once('.')
            .is_some_and(|(stem, _)| PROGRAM_NAMES.contains(&stem) || self.assignment.task.contains(name))
    }
}

pub fn of_failure(command: &str, execution: &Execution, assignment: &Assignment) -> Option<Problem> {
    let (output, place) = (printable(&execution.output), Place { assignment });
    let problem = |why: &str, remedy: String| Some(Problem::new(format!("`{}` {why}", one_line(command, 60)), remedy));
    let said = || format!("cannot run: {}", execution.last_words());
    let scripts = scripts(command);
    let named = output.split(|it: char| it.is_whitespace() || "'\"`:,()".contains(it));
    let beside = assignment.workspace.parent().map(|folder| format!("{}/", folder.display())).unwrap_or_default();
    let siblings = named.filter_map(|word| match word.strip_prefix(&beside) {
        Some(rest) => (!Path::new(word).starts_with(&assignment.workspace)).then(|| format!("../{rest}")),
        None => word.starts_with("../").then(|| word.to_owned()),
    });
    if let Some((path, remedy)) =
        scripts.iter().cloned().chain(siblings.take(100)).find_map(|it| Some((it.clone(), place.remedy_for(&it)?)))
    {
        return problem(&format!("needs `{path}`, which the workspace does not have there"), remedy);
    }
    if NEEDS_BASH.is_match(&output) {
        let remedy = "Put `shell = \"bash\"` in config.toml, or run a script with `bash` rather than `sh`.";
        return problem(
            &format!("is written for bash, and was run by sh: {}", execution.last_words()),
            remedy.to_owned(),
        );
    }
    let is_missing = |script: &&String| {
        let is_named = Path::new(script).file_name().is_some_and(|name| output.contains(&*name.to_string_lossy()));
        is_named && !script.contains(['$', '*', '~']) && !assignment.working_path().join(script).exists()
    };
    let correct =
        || place.remedy_for_subfolder().unwrap_or_else(|| format!("Add what is missing, or {}.", place.change_it()));
    let is_absent =
        ["No such file", "not found", "Cannot find module", "an't open"].iter().any(|it| output.contains(it));
    match (scripts.iter().find(is_missing).filter(|_| is_absent), NOTHING_TO_RUN.find(&output)) {
        (Some(script), _) if place.is_to_be_made(script) => None,
        (Some(script), _) => problem(&format!("runs `{script}`, which does not exist"), correct()),
        (_, Some(found)) if place.is_to_be_made(found.as_str()) => None,
        (_, Some(found)) => problem(&format!("has nothing to run: {}", one_line(found.as_str(), 120)), correct()),
        _ if MISTYPED.is_match(&output) => {
            problem(&said(), format!("Correct its quotes or brackets: {}.", place.change_it()))
        }
        _ if execution.passed().is_none() => problem(
            &execution.describe(),
            format!("Install what it needs, or add that to `setup`, or {}.", place.change_it()),
        ),
        _ => None,
    }
}

pub fn of_unread_tests(command: &str, execution: &Execution, assignment: &Assignment) -> Option<Problem> {
    let place = Place { assignment };
    let may_be_mended = execution.passed() != Some(true) && BUILD_FAILURE.is_match(&printable(&execution.output));
    let is_to_be_written = scripts(command)
        .iter()
        .any(|script| place.is_to_be_made(script) && !place.assignment.working_path().join(script).exists());
    let outcome = if execution.passed() == Some(true) {
        "succeeds".to_owned()
    } else {
        format!("ends with {}", execution.describe())
    };
    let remedy =
        format!("Tests are read from {KNOWN_RUNNERS}. For anything else use `--check`: {}.", place.change_it());
    (execution.has_exited() && !may_be_mended && !is_to_be_written)
        .then(|| Problem::new(format!("`{}` {outcome}, but {UNREADABLE}", one_line(command, 60)), remedy))
}
