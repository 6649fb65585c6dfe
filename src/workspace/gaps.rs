//! What works in the checkout and will not in a new workspace, as sentences for the user.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::ignored::{matcher, paths};
use super::output::INSTALLATIONS;
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::globs;
use crate::text::name_some;

/// The files that name a project's dependencies.
const MANIFESTS: &str = "Cargo.toml package.json pnpm-workspace.yaml tsconfig.json go.mod go.work pyproject.toml Pipfile \
                         requirements.txt requirements-dev.txt Gemfile composer.json pubspec.yaml Package.swift mix.exs \
                         settings.gradle settings.gradle.kts CMakeLists.txt";
static UPWARD_PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\.\./)+[\w@][\w.@/-]*").expect("a valid pattern"));

/// `protect` are the goal's patterns. What the commands of `setup` name is taken to be provided by them.
pub fn find_gaps(workspace: &Workspace, protect: &[String], setup: &str) -> Result<Vec<String>> {
    // The ignored files are few, apart from what a spare workspace has installed.
    let is_named = |name: &&str| workspace.copy.iter().flatten().chain(protect).any(|pattern| pattern.contains(name));
    let skipped = INSTALLATIONS.into_iter().filter(|name| !is_named(name)).flat_map(|name| ["--exclude", name]);
    let command: Vec<_> = ["ls-files", "-z", "--cached", "--others"].into_iter().chain(skipped).collect();
    let listing = workspace.git.run(&workspace.top, &command)?;
    let files: Vec<_> = paths(&listing).collect();
    let is_idle = |pattern: &&String| {
        let is_matched = |it: ignore::gitignore::Gitignore| {
            files.iter().any(|file| !it.matched_path_or_any_parents(file, false).is_none())
        };
        !pattern.starts_with('!') && !matcher(&[pattern]).is_ok_and(is_matched)
    };
    let guards_nothing = |pattern: &&String| {
        !globs(std::slice::from_ref(pattern)).is_ok_and(|set| files.iter().any(|file| set.is_match(file)))
    };
    let quoted = |pattern: &String| format!("`{pattern}`");
    let gaps = [
        ("Submodules are empty here", empty_submodules(workspace)),
        (
            "Nothing was copied for this, as no file matches it",
            workspace.copy.iter().flatten().filter(is_idle).map(quoted).collect(),
        ),
        ("No file matches this protected pattern", protect.iter().filter(guards_nothing).map(quoted).collect()),
        ("The workspace lacks what lies beside your project", missing_siblings(workspace, &files, setup)),
    ];
    let gaps = gaps.into_iter().filter(|(_, names)| !names.is_empty());
    Ok(gaps.map(|(what, names)| format!("{what}: {}", name_some(&names, 3))).collect())
}

/// Those that the checkout has not initialised, and all after a start from a commit.
fn empty_submodules(Workspace { git, top, .. }: &Workspace) -> Vec<String> {
    if !top.join(".gitmodules").is_file() {
        return Vec::new();
    }
    let listing = ["config", "--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$"];
    let listing = git.line(top, &listing).unwrap_or_default();
    let paths = listing.split('\0').filter_map(|setting| Some(setting.split_once('\n')?.1));
    let is_empty = |path: &&str| fs::read_dir(top.join(path)).is_ok_and(|mut names| names.next().is_none());
    paths.filter(is_empty).map(str::to_owned).collect()
}

/// What manifests and links name outside the project, if the checkout finds it there.
fn missing_siblings(Workspace { top, checkout, .. }: &Workspace, files: &[&Path], setup: &str) -> Vec<String> {
    let mut missing = BTreeMap::new();
    for file in files {
        let is_manifest = file.file_name().is_some_and(|name| MANIFESTS.split_whitespace().any(|it| name == it));
        let named: Vec<PathBuf> = match is_manifest.then(|| crate::file::read_text(&top.join(file))).flatten() {
            Some(text) => UPWARD_PATH.find_iter(&text).map(|found| found.as_str().into()).collect(),
            None => fs::read_link(top.join(file)).into_iter().collect(),
        };
        for path in named.iter().map(|path| from_top(&file.with_file_name(path))) {
            if path.starts_with("..") && checkout.join(&path).exists() && !top.join(&path).exists() {
                missing.entry(path).or_insert(file);
            }
        }
    }
    missing.retain(|path, _| !setup.contains(&*path.to_string_lossy()));
    missing.iter().map(|(path, file)| format!("{} (for {})", path.display(), file.display())).collect()
}

/// With `..` only at its start.
fn from_top(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, name| {
        match name {
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            name => plain.push(name),
        }
        plain
    })
}
