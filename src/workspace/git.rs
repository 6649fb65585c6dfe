//! Running the user's own git, so that filters and settings behave as they expect.

use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;

#[derive(Clone)]
pub struct Git {
    environment: Environment,
    containment: Option<Containment>,
}

/// A workspace in which a contained program may have made a repository, with settings that start programs.
#[derive(Clone)]
pub struct Containment {
    pub workspace: PathBuf,
    /// The words that run a program in its sandbox, once it has one.
    pub wrapper: Arc<dyn Fn() -> Option<Vec<OsString>> + Send + Sync>,
}

/// No setting makes these start a program, as long as they fetch nothing.
const INERT: &[&str] = &["check-ignore", "config", "for-each-ref", "ls-files", "rev-parse", "symbolic-ref"];

impl Git {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.without_git_locations(), containment: None }
    }

    pub fn with(self, containment: Option<Containment>) -> Self {
        Self { containment, ..self }
    }

    pub fn use_environment(&mut self, environment: &Environment) {
        self.environment = environment.without_git_locations();
    }

    pub(super) fn is_contained(&self) -> bool {
        self.containment.is_some()
    }

    /// The command for this subcommand in a repository that a contained program may have written.
    fn warily(&self, top: &Path, subcommand: &str) -> Command {
        let mut git = self.command(top);
        let Some(containment) = self.containment.as_ref().filter(|it| top.starts_with(&it.workspace)) else {
            return git;
        };
        git.env("GIT_ALLOW_PROTOCOL", "none");
        let wrapper = (containment.wrapper)().filter(|_| !INERT.contains(&subcommand));
        let Some((program, words)) = wrapper.as_ref().and_then(|words| words.split_first()) else { return git };
        let is_kept =
            |name: &str| ["PATH", "HOME", "LC_ALL", "GIT_OPTIONAL_LOCKS", "GIT_CONFIG_NOSYSTEM"].contains(&name);
        let variables =
            git.get_envs().filter_map(|(name, value)| Some((name.to_str().filter(|name| is_kept(name))?, value?)));
        let mut contained = Command::new(program);
        contained.args(words).arg(git.get_program()).args(git.get_args());
        contained.current_dir(top).env_clear().envs(variables).stdin(Stdio::null());
        contained
    }

    /// Git with no hooks, no prompts and no optional writes to the index.
    pub fn command(&self, folder: &Path) -> Command {
        let mut command = self.with_hooks(folder);
        command.args(["-c", "core.hooksPath=/dev/null"]);
        command
    }

    fn with_hooks(&self, folder: &Path) -> Command {
        // Given a bare name and a PATH of its own, the library would fork the whole supervisor.
        let mut command = Command::new(self.environment.find_program("git", folder).unwrap_or_else(|| "git".into()));
        command
            .current_dir(folder)
            .env_clear()
            .envs(&self.environment.0)
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")])
            .args(["-c", "core.fsmonitor=false"])
            .stdin(Stdio::null());
        command
    }

    /// Runs git in the repository whose top is `top`, and never in one above it.
    pub fn run(&self, top: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let name = arguments.first().map(|name| name.as_ref().to_string_lossy()).unwrap_or_default();
        finish(
            self.warily(top, &name).env("GIT_CEILING_DIRECTORIES", top.parent().unwrap_or(top)).args(arguments),
            &name,
        )
    }

    /// The output without its last newline.
    pub fn line(&self, top: &Path, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(top, arguments)?).trim_end_matches('\n').to_owned())
    }

    /// For a repository that no contained program can have written.
    pub(super) fn run_with_input(&self, top: &Path, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<String> {
        let temporary = std::env::temp_dir();
        let mut file = tempfile::tempfile().at("write in", &temporary)?;
        file.write_all(input).and_then(|()| file.rewind()).at("write in", &temporary)?;
        let output = finish(self.command(top).args(arguments).stdin(file), &arguments[0].as_ref().to_string_lossy())?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.environment.get(name).is_some()
    }

    /// Tracked or not, but not ignored.
    pub fn files(&self, top: &Path) -> Result<Vec<String>> {
        let listed =
            self.run(top, &["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"])?;
        Ok(String::from_utf8_lossy(&listed).split_terminator('\0').map(str::to_owned).collect())
    }

    /// Where git keeps one of its own files, which depends on worktrees and submodules.
    pub fn own_path(&self, top: &Path, name: &str) -> Result<PathBuf> {
        Ok(top.join(path_from(self.run(top, &["rev-parse", "--git-path", name])?)))
    }

    /// The same for several files, with one start of git.
    pub fn own_paths<const COUNT: usize>(&self, top: &Path, names: [&str; COUNT]) -> Result<[PathBuf; COUNT]> {
        let options = names.iter().flat_map(|name| ["--git-path", name]);
        let output = self.run(top, &std::iter::once("rev-parse").chain(options).collect::<Vec<_>>())?;
        let lines = output.split_inclusive(|&byte| byte == b'\n');
        let mut paths: Vec<_> = lines.map(|line| top.join(path_from(line.to_vec()))).collect();
        if paths.len() != COUNT {
            // A folder has a newline in its name.
            paths = names.iter().map(|name| self.own_path(top, name)).collect::<Result<_>>()?;
        }
        paths.try_into().map_err(|_| Problem::internal("git gave too few paths"))
    }

    pub fn hooks_folder(&self, top: &Path) -> Result<PathBuf> {
        Ok(top.join(path_from(finish(self.with_hooks(top).args(["rev-parse", "--git-path", "hooks"]), "rev-parse")?)))
    }

    pub(super) fn is_ancestor(&self, top: &Path, commit: &str, of: &str) -> bool {
        self.run(top, &["merge-base", "--is-ancestor", commit, of]).is_ok()
    }

    /// Nothing if there is no such commit, as in a repository with none yet.
    pub fn commit(&self, top: &Path, revision: &str) -> Option<String> {
        let revision = format!("{revision}^{{commit}}");
        self.line(top, &["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]).ok()
    }

    /// The user's own ignore file, which applies to every repository.
    pub fn global_excludes(&self, top: &Path) -> Option<PathBuf> {
        let configured = self.run(top, &["config", "--path", "core.excludesFile"]).ok();
        let home = || self.environment.get("HOME").map(|home| Path::new(home).join(".config"));
        let standard =
            || Some(self.environment.get("XDG_CONFIG_HOME").map(PathBuf::from).or_else(home)?.join("git/ignore"));
        configured.map(|path| top.join(path_from(path))).or_else(standard)
    }

    /// False where git fails for a reason of its own, such as a repository that belongs to another user.
    fn is_outside_checkouts(&self, folder: &Path) -> bool {
        match finish(self.command(folder).args(["rev-parse", "--is-inside-work-tree"]), "rev-parse") {
            Ok(answer) => answer.trim_ascii() == b"false",
            Err(_) => {
                !folder.ancestors().any(|above| above.join(".git").exists()) && self.run(folder, &["version"]).is_ok()
            }
        }
    }

    /// For a folder that belongs to a repository, but to none of its checkouts.
    fn lacks_files(&self, folder: &Path) -> Option<Problem> {
        let listing = finish(self.command(folder).args(["worktree", "list", "--porcelain"]), "worktree").ok()?;
        let listing = String::from_utf8_lossy(&listing);
        let entries = listing.split("\n\n").filter(|entry| !entry.lines().any(|line| line == "bare"));
        let tops: Vec<_> = entries.filter_map(|entry| entry.lines().next()?.strip_prefix("worktree ")).collect();
        let remedy = match tops.is_empty() {
            true => "Make a worktree with `git worktree add`, and change to it.".to_owned(),
            false => format!("Change to one of its worktrees: {}.", crate::text::name_some(&tops, 5)),
        };
        Some(Problem::new(
            format!("{} belongs to a git repository, but has no checked-out files", folder.display()),
            remedy,
        ))
    }

    /// The top of the checkout that holds this folder.
    pub fn find_project(&self, folder: &Path) -> Result<PathBuf> {
        match finish(self.command(folder).args(["rev-parse", "--show-toplevel"]), "rev-parse") {
            Ok(top) => {
                let top = path_from(top);
                if top.to_str().is_none() {
                    let cause = format!("the path {} is not UTF-8", top.display());
                    return Err(Problem::new(cause, "Rename the folder. Names inside it may be anything."));
                }
                Ok(top.canonicalize().unwrap_or(top))
            }
            Err(_) if let Some(problem) = self.lacks_files(folder) => Err(problem),
            Err(_) if self.is_outside_checkouts(folder) => Err(Problem::new(
                format!("{} is not inside a git repository", folder.display()),
                "Change to your project's folder, or run `git init` here.",
            )),
            Err(problem) => Err(problem),
        }
    }
}

fn path_from(mut output: Vec<u8>) -> PathBuf {
    output.pop_if(|byte| *byte == b'\n');
    OsString::from_vec(output).into()
}

/// Runs a prepared git command and gives its output.
pub fn finish(command: &mut Command, name: &str) -> Result<Vec<u8>> {
    let output = command.output().map_err(|error| {
        Problem::new(
            format!("cannot run git: {error}"),
            crate::problem::shortage(&error).unwrap_or("Install git and put it on your PATH."),
        )
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let cause = format!("git {name} failed: {}", crate::text::cut_middle(said.trim(), 2000));
    Err(Problem::new(cause, "Fix what git reports, then try again."))
}
