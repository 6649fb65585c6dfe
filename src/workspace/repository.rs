//! A workspace's private git repository: the project's history, with no way back to the user's.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::{Git, finish};
use crate::problem::{FileContext, Result};
use crate::run::FilePath;

/// Settings that decide what `git status`, `diff`, `commit` and `push` do. Hooks are not carried.
const CARRIED_SETTINGS: &[&str] = &[
    "author.",
    "branch.",
    "commit.",
    "committer.",
    "core.askpass",
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.gitproxy",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sshcommand",
    "core.symlinks",
    "core.whitespace",
    "credential.",
    "diff.",
    "filter.",
    "gpg.",
    "http.",
    "index.sparse",
    "lfs.",
    "merge.",
    "pull.",
    "push.",
    "rebase.",
    "remote.",
    "ssh.",
    "submodule.",
    "tag.",
    "url.",
    "user.",
];
const COPIED_FILES: [&str; 5] = ["HEAD", "index", "shallow", "info/attributes", "info/sparse-checkout"];

/// Gives `target` a repository of its own with the history, index and settings of `source`.
/// No remote is kept that leads into one of the `forbidden` folders.
pub fn copy(git: &Git, source: &Path, target: &Path, forbidden: &[PathBuf]) -> Result<()> {
    copy_history(git, source, target)?;
    copy_settings(git, source, target, forbidden)
}

pub fn copy_history(git: &Git, source: &Path, target: &Path) -> Result<()> {
    let format = format!("--object-format={}", git.line(source, &["rev-parse", "--show-object-format"])?);
    let mut init = git.command(target);
    finish(init.env("GIT_DEFAULT_REF_FORMAT", "files").args(["init", "--quiet", "--template=", &format]), "init")?;
    let private = target.join(".git");
    fs::create_dir_all(private.join("info")).at("create", &private)?;

    let [objects, local_excludes, keys] = git.own_paths(source, ["objects", "info/exclude", "git-crypt"])?;
    link_objects(&objects, &private.join("objects"), 0)?;
    let common = source.join(git.line(source, &["rev-parse", "--git-common-dir"])?);
    link_folder(&common.join("lfs/objects"), &private.join("lfs/objects"))?;
    // A linked worktree that was unlocked by itself has keys of its own.
    [keys, common.join("git-crypt")].iter().try_for_each(|keys| link_folder(keys, &private.join("git-crypt")))?;
    let shared_index = git.line(source, &["rev-parse", "--shared-index-path"]).unwrap_or_default();
    let shared_index = Path::new(&shared_index).file_name().and_then(OsStr::to_str);
    let shared_index = shared_index.map(|name| git.own_path(source, name).map(|from| (name, from))).transpose()?;
    for (name, from) in COPIED_FILES.into_iter().zip(git.own_paths(source, COPIED_FILES)?).chain(shared_index) {
        if from.is_file() {
            fs::copy(&from, private.join(name)).at("copy", &from)?;
        }
    }
    let write = |name: &str, bytes: &[u8]| fs::write(private.join(name), bytes).at("write", &private.join(name));
    let head = git.line(source, &["symbolic-ref", "--quiet", "HEAD"]).ok().map(|name| format!("ref: {name}"));
    if let Some(head) = head.or_else(|| git.commit(source, "HEAD")) {
        write("HEAD", format!("{head}\n").as_bytes())?;
    }
    let listing = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"];
    write("packed-refs", &git.run(source, &listing)?)?;
    // A packed ref cannot point to another, as `origin/HEAD` does.
    let pointers = git.line(source, &["for-each-ref", "--format=%(refname) %(symref)", "refs/remotes/*/HEAD"])?;
    for (name, to) in pointers.lines().filter_map(|line| line.split_once(' ')).filter(|(_, to)| !to.is_empty()) {
        crate::file::replace(&private.join(name), format!("ref: {to}\n").as_bytes())?;
    }
    write("info/exclude", &excludes(git, source, local_excludes))
}

/// The repository's own file with the global one folded in, so that a scan does not depend on anybody's HOME.
pub fn excludes(git: &Git, top: &Path, own: PathBuf) -> Vec<u8> {
    let files = [git.global_excludes(top), Some(own)].into_iter().flatten();
    files.filter_map(|path| fs::read(path).ok()).collect::<Vec<_>>().join(&b'\n')
}

/// Gives the user's repository the LFS objects that a new commit refers to.
pub fn return_large_files(git: &Git, scratch: &Path, checkout: &Path) -> Result<()> {
    let common = checkout.join(git.line(checkout, &["rev-parse", "--git-common-dir"])?);
    link_folder(&scratch.join(".git/lfs/objects"), &common.join("lfs/objects"))
}

/// Objects never change, so hard links are safe. Borrowed objects are linked too: no alternates.
fn link_objects(source: &Path, target: &Path, depth: usize) -> Result<()> {
    for entry in fs::read_dir(source).at("read", source)?.flatten().filter(|entry| entry.file_name() != "info") {
        link_folder(&entry.path(), &target.join(entry.file_name()))?;
    }
    let alternates = fs::read(source.join("info/alternates")).unwrap_or_default();
    for line in alternates.split(|&byte| byte == b'\n').filter(|line| !line.is_empty() && !line.starts_with(b"#")) {
        let borrowed = source.join(OsStr::from_bytes(line));
        // Git itself follows five levels.
        if depth < 5 && borrowed.is_dir() {
            link_objects(&borrowed, target, depth + 1)?;
        }
    }
    Ok(())
}

fn link_folder(source: &Path, target: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(source) else { return Ok(()) };
    fs::create_dir_all(target).at("create", target)?;
    for entry in entries.flatten() {
        let (from, to) = (entry.path(), target.join(entry.file_name()));
        if from.is_dir() {
            link_folder(&from, &to)?;
        } else if fs::hard_link(&from, &to).is_err() && !to.exists() && from.exists() {
            fs::copy(&from, &to).at("copy", &from)?;
        }
    }
    Ok(())
}

/// Each with whether it is the repository's own, in the order in which git reads them.
fn settings(git: &Git, top: &Path) -> Result<Vec<(bool, String, String)>> {
    let listing = String::from_utf8_lossy(&git.run(top, &["config", "--list", "--show-scope", "-z"])?).into_owned();
    let fields: Vec<_> = listing.split('\0').collect();
    let setting = |[scope, setting]: &[&str; 2]| {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        (matches!(*scope, "local" | "worktree"), key.to_owned(), value.to_owned())
    };
    Ok(fields.as_chunks().0.iter().map(setting).collect())
}

/// A login that is written into a setting is not the agent's to see.
fn holds_secret(key: &str, value: &str) -> bool {
    let address = key.strip_prefix("url.").unwrap_or_default();
    key.ends_with(".extraheader") || value.contains("password=") || without_login(address) != address
}

pub fn copy_settings(git: &Git, source: &Path, target: &Path, forbidden: &[PathBuf]) -> Result<()> {
    let (config, given, present) = (&target.join(".git/config"), settings(git, source)?, settings(git, target)?);
    // They come from an `includeIf` that matches only the checkout's path or branch.
    let conditional: Vec<_> = given.iter().filter(|it| !it.0 && !present.contains(it)).map(|(_, key, _)| key).collect();
    let mut text = fs::read_to_string(config).at("read", config)?;
    for (is_own, key, value) in &given {
        let is_identity = ["user.", "commit.", "gpg."].iter().any(|prefix| key.starts_with(prefix));
        let is_carried = CARRIED_SETTINGS.iter().any(|prefix| key.starts_with(prefix)) && !holds_secret(key, value);
        if !is_carried || !(*is_own || is_identity || conditional.contains(&key)) {
            continue;
        }
        let mut value = without_login(value);
        if (key.ends_with(".url") || key.ends_with(".pushurl"))
            && let Ok(local) = source.join(value.trim_start_matches("file://")).canonicalize()
        {
            if forbidden.iter().any(|folder| local.starts_with(folder)) {
                continue;
            }
            value = local.to_string_lossy().into_owned();
        }
        text.push_str(&setting_text(key, &value));
    }
    fs::write(config, text).at("write", config)
}

/// A remote's address may hold a token, which is not the agent's to see.
fn without_login(value: &str) -> String {
    let address = value.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"));
    let login = address.and_then(|(scheme, rest)| Some((scheme, rest, rest.split('/').next()?.rfind('@')?)));
    login.map_or(value.to_owned(), |(scheme, rest, at)| format!("{scheme}://{}", &rest[at + 1..]))
}

fn setting_text(key: &str, value: &str) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header =
        section.split_once('.').map_or(section.to_owned(), |(section, part)| format!("{section} {}", quoted(part)));
    format!("[{header}]\n\t{name} = {}\n", quoted(value))
}

/// Fills in the copied index's file times, so that the agent's first `git status` is fast.
/// It also runs the project's filters, so a required one that is missing is found now.
pub fn refresh_index(git: &Git, top: &Path) -> Result<()> {
    git.run(top, &["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]).map(drop)
}

/// Where a repository's HEAD points.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitHead {
    pub branch: Option<String>,
    pub commit: Option<String>,
}

impl GitHead {
    /// Read from the files, since starting git would cost more than the rest of a checkpoint.
    pub fn read(top: &Path) -> Self {
        let read = |name: &str| fs::read_to_string(top.join(".git").join(name)).ok().map(|text| text.trim().to_owned());
        let head = read("HEAD");
        let Some(branch) = head.as_deref().and_then(|head| head.strip_prefix("ref: ")) else {
            return Self { branch: None, commit: head };
        };
        let packed = || {
            let listing = read("packed-refs")?;
            listing
                .lines()
                .filter_map(|line| line.split_once(' '))
                .find(|(_, name)| *name == branch)
                .map(|(id, _)| id.to_owned())
        };
        Self { commit: read(branch).or_else(packed), branch: Some(branch.to_owned()) }
    }

    /// Points HEAD and the index back here. Gives the refs that now keep the commits left behind.
    pub fn restore(&self, git: &Git, top: &Path) -> Result<Vec<String>> {
        let now = Self::read(top);
        if now == *self || !top.join(".git").is_dir() {
            return Ok(Vec::new());
        }
        let tip = self.branch.as_ref().and_then(|branch| git.commit(top, branch));
        let mut kept = Vec::new();
        let is_left = |commit: &String| !self.commit.as_ref().is_some_and(|own| git.is_ancestor(top, commit, own));
        for commit in [now.commit, tip].into_iter().flatten().filter(is_left) {
            let name = format!("refs/heads/rolled-back/{commit:.8}");
            if !kept.contains(&name) {
                git.run(top, &["update-ref", &name, &commit])?;
                kept.push(name);
            }
        }
        match (&self.branch, &self.commit) {
            (Some(branch), Some(commit)) => git.run(top, &["update-ref", branch, commit])?,
            (Some(branch), None) => git.run(top, &["update-ref", "-d", branch])?,
            (None, Some(commit)) => git.run(top, &["update-ref", "--no-deref", "HEAD", commit])?,
            (None, None) => return Ok(kept),
        };
        if let Some(branch) = &self.branch {
            git.run(top, &["symbolic-ref", "HEAD", branch])?;
        }
        git.run(top, &["read-tree", self.commit.as_deref().unwrap_or("--empty")])?;
        Ok(kept)
    }
}

/// Whether `git worktree add` made this folder. A submodule has such a file too, which points elsewhere.
pub fn is_linked_worktree(folder: &Path) -> bool {
    let pointer = folder.join(".git");
    let text = pointer.is_file().then(|| fs::read_to_string(&pointer).ok()).flatten().unwrap_or_default();
    text.strip_prefix("gitdir:")
        .and_then(|path| Path::new(path.trim()).parent())
        .is_some_and(|it| it.ends_with("worktrees"))
}

/// The folders whose `.git` a checkpoint has left out.
pub fn nested_repositories(not_covered: &[FilePath]) -> impl Iterator<Item = &Path> {
    not_covered.iter().map(|path| path.as_path()).filter(|path| path.ends_with(".git")).filter_map(Path::parent)
}

/// Without the trailing slash that joining an empty path leaves.
pub fn below(top: &Path, path: &Path) -> PathBuf {
    top.join(path).components().collect()
}
