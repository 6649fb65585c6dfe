//! Keeps what a contained program writes in `.git` from being run by a git outside.
//!
//! A repository's `config` becomes a link to a folder of the run's. Inside the sandbox another folder is mounted there,
//! so git has settings and hooks that it can change, and none of those count outside.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::layout::{Layout, Mount};
use crate::problem::{FileContext, Problem, Result};
use crate::process::Environment;

/// Signing needs the user's keys.
pub const UNSIGNED: &str = "\n[commit]\n\tgpgsign = false\n[tag]\n\tgpgsign = false\n";
/// A linked object of this size is mounted read-only, and a smaller one is copied.
const LARGE_OBJECT: u64 = 1 << 20;

#[derive(Clone)]
pub struct Repository {
    git_folder: PathBuf,
    /// Holds `trusted`, `inside` and `hooks`.
    own: PathBuf,
}

type Settings = Vec<(String, String)>;

impl Repository {
    /// `folder` is the sandbox's own. What the repository's settings are now is trusted from here on.
    pub fn guard(top: &Path, folder: &Path) -> Result<Self> {
        let name = &blake3::hash(top.as_os_str().as_encoded_bytes()).to_hex()[..12];
        let repository = Self { git_folder: top.join(".git"), own: folder.join("git").join(name) };
        let (config, hooks) = (repository.git_folder.join("config"), repository.git_folder.join("hooks"));
        if fs::read_link(&config).ok() != Some(repository.trusted()) {
            let settings = fs::read(&config).at("read", &config)?;
            crate::file::replace_durably(&repository.trusted(), &settings)?;
            crate::file::replace(&repository.inside(), (without_proxies(&settings) + UNSIGNED).as_bytes())?;
            let link = config.with_extension("link");
            let _ = fs::remove_file(&link);
            symlink(repository.trusted(), &link).and_then(|()| fs::rename(&link, &config)).at("write", &config)?;
        }
        [&hooks, &repository.own.join("hooks")]
            .into_iter()
            .try_for_each(|it| fs::create_dir_all(it).at("create", it))?;
        Ok(repository)
    }

    fn trusted(&self) -> PathBuf {
        self.own.join("trusted/config")
    }

    fn inside(&self) -> PathBuf {
        self.own.join("inside/config")
    }

    pub fn add_mounts(&self, layout: &mut Layout) -> Result<()> {
        // As a mount of its own, the folder cannot be moved away and replaced.
        layout.share(&self.git_folder);
        layout.set(self.git_folder.join("config"), Mount::Pinned);
        layout.set(self.git_folder.join("hooks"), Mount::Writable(self.own.join("hooks")));
        layout.set(self.own.join("trusted"), Mount::Writable(self.own.join("inside")));
        ["objects", "lfs/objects", "git-crypt"]
            .iter()
            .try_for_each(|name| unshare_objects(&self.git_folder.join(name), layout))
    }

    /// Before a command runs outside: which branch follows which is the agent's to say.
    pub fn carry_out(&self, environment: &Environment) {
        let is_tracking = |key: &str, value: &str| {
            let is_name = value.chars().all(|next| next.is_alphanumeric() || "-_".contains(next));
            key.starts_with("branch.") && (key.ends_with(".merge") || (key.ends_with(".remote") && is_name))
        };
        carry(&self.inside(), &self.trusted(), is_tracking, environment);
    }

    /// After it: `git push -u` and `git remote add` count inside too.
    pub fn carry_in(&self, environment: &Environment) {
        let is_carried = |key: &str, _: &str| ["branch.", "remote.", "submodule."].iter().any(|it| key.starts_with(it));
        carry(&self.trusted(), &self.inside(), is_carried, environment);
    }

    pub fn holds_trusted_settings(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| file == self.trusted())
    }
}

/// Only the sandbox's own proxy can be reached.
fn without_proxies(settings: &[u8]) -> String {
    let settings = String::from_utf8_lossy(settings);
    settings.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("proxy =")).collect()
}

/// The objects are hard links to the user's, so a write to one would damage the user's repository.
fn unshare_objects(folder: &Path, layout: &mut Layout) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
        match metadata.len() {
            _ if metadata.is_dir() => unshare_objects(&path, layout)?,
            _ if !metadata.is_file() || metadata.nlink() == 1 => {}
            LARGE_OBJECT.. => layout.show(&path),
            _ => {
                let copy = tempfile::NamedTempFile::new_in(folder).at("write in", folder)?;
                fs::copy(&path, copy.path()).at("copy", &path)?;
                copy.persist(&path).at("write", &path)?;
            }
        }
    }
    Ok(())
}

fn git_config(folder: &Path, arguments: &[&str], environment: &Environment) -> Vec<String> {
    let mut git = Command::new(environment.find_program("git", "/".as_ref()).unwrap_or_else(|| "git".into()));
    git.current_dir(folder).env_clear().envs(&environment.0).stdin(Stdio::null()).arg("config").args(arguments);
    let output = git.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).split_terminator('\0').map(str::to_owned).collect()
}

fn setting(entry: &str) -> (String, String) {
    let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
    (key.to_owned(), value.to_owned())
}

fn carry(from: &Path, to: &Path, is_carried: impl Fn(&str, &str) -> bool, environment: &Environment) {
    if from.is_symlink() || to.is_symlink() {
        return;
    }
    let run = |file: &Path, arguments: &[&str]| {
        git_config("/".as_ref(), &[&["--file", &file.to_string_lossy()], arguments].concat(), environment)
    };
    let [wanted, present] = [from, to].map(|file| -> Settings {
        run(file, &["--list", "-z"])
            .iter()
            .map(|entry| setting(entry))
            .filter(|(key, value)| is_carried(key, value))
            .collect()
    });
    for (key, value) in present.iter().filter(|setting| !wanted.contains(setting)) {
        run(to, &["--fixed-value", "--unset-all", "--", key, value]);
    }
    for (key, value) in wanted.iter().filter(|setting| !present.contains(setting)) {
        run(to, &["--add", "--", key, value]);
    }
}

/// Settings that `git init` and `git clone` write, and that name no program.
fn is_plain(key: &str) -> bool {
    let (section, name) = (key.split('.').next().unwrap_or_default(), key.rsplit('.').next().unwrap_or_default());
    let names = match section {
        "core" => {
            "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf"
        }
        "remote" => "url pushurl fetch tagopt promisor partialclonefilter gh-resolved",
        "branch" => "remote merge rebase",
        "user" => "name email",
        "extensions" => "objectformat",
        _ => "",
    };
    names.split(' ').any(|plain| plain == name)
}

/// Refuses a folder whose repository has settings that a contained program wrote, and that could start a program.
pub fn check_settings(folder: &Path, guarded: &[Repository], environment: &Environment) -> Result<()> {
    let listed = git_config(folder, &["--list", "--show-scope", "--show-origin", "-z"], environment);
    // Git names the file from the top of the repository.
    let top = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
    let is_planted = |[scope, origin, entry]: &&[String; 3]| {
        let file = top.join(origin.trim_start_matches("file:"));
        let is_trusted = guarded.iter().any(|repository| repository.holds_trusted_settings(&file));
        matches!(scope.as_str(), "local" | "worktree") && !is_trusted && !is_plain(&setting(entry).0)
    };
    match listed.as_chunks().0.iter().find(is_planted) {
        Some([.., entry]) => Err(Problem::new(
            format!("the git setting `{}` in {} may have been written in the sandbox", setting(entry).0, top.display()),
            "Remove it, since it could start a program outside.",
        )),
        None => Ok(()),
    }
}

/// Has git run no hook from the workspace, and enter no repository that was not checked.
pub fn restrain_git(environment: &mut Environment) {
    let users_hooks = git_config("/".as_ref(), &["--global", "--path", "-z", "core.hooksPath"], environment);
    let hooks = users_hooks.first().map(String::as_str).filter(|path| path.starts_with('/')).unwrap_or("/dev/null");
    let first: usize = environment.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let off = ["submodule.recurse", "fetch.recurseSubmodules", "push.recurseSubmodules"].map(|key| (key, "false"));
    for (index, (key, value)) in (first..).zip(off.into_iter().chain([("core.hooksPath", hooks)])) {
        environment.set(&format!("GIT_CONFIG_KEY_{index}"), key);
        environment.set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        environment.set("GIT_CONFIG_COUNT", (index + 1).to_string());
    }
}
