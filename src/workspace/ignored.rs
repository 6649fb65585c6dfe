//! Ignored files that a workspace needs: those copied from the checkout, and those that its set-up makes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Workspace;
use super::tree::{Scope, compare};
use crate::problem::{FileContext, Problem, Result};
use crate::run::ObjectId;

const INCLUDE_FILE: &str = ".worktreeinclude";

fn paths(listing: &[u8]) -> impl Iterator<Item = &Path> {
    listing.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path)))
}

impl Workspace {
    /// Copies the checkout's ignored files that match these patterns or `.worktreeinclude`, where the
    /// workspace lacks them. As in `.gitignore`, but only a pattern that names an ignored folder looks inside it.
    pub(super) fn copy_ignored(&self, patterns: &[String]) -> Result<()> {
        let included = fs::read(self.checkout.join(INCLUDE_FILE)).ok().and_then(|bytes| crate::text::decode(&bytes));
        let lines = patterns.iter().map(String::as_str).chain(included.iter().flat_map(|text| text.lines()));
        let lines: Vec<_> = lines
            .map(|line| line.trim().strip_prefix('.').filter(|it| it.starts_with('/')).unwrap_or(line.trim()))
            .collect();
        if lines.is_empty() {
            return Ok(());
        }
        let wrong = |error: ignore::Error| {
            Problem::new(format!("a pattern to copy is wrong: {error}"), format!("Correct `copy` or {INCLUDE_FILE}."))
        };
        let mut builder = GitignoreBuilder::new("");
        for line in &lines {
            builder.add_line(None, line).map_err(wrong)?;
        }
        let matcher = builder.build().map_err(wrong)?;
        let listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        paths(&self.git.run(&self.checkout, &listing)?)
            .try_for_each(|path| self.copy_matching(&path.components().collect::<PathBuf>(), &matcher, &lines))
    }

    fn copy_matching(&self, path: &Path, matcher: &Gitignore, patterns: &[&str]) -> Result<()> {
        let (from, to) = (self.checkout.join(path), self.top.join(path));
        let Ok(kind) = from.symlink_metadata().map(|metadata| metadata.file_type()) else { return Ok(()) };
        let is_wanted = matcher.matched_path_or_any_parents(path, kind.is_dir()).is_ignore();
        if from == self.state || path.ends_with(".git") || path.ancestors().any(|it| self.top.join(it).is_symlink()) {
            return Ok(());
        }
        if kind.is_dir() {
            let leads_inside = |pattern: &&str| {
                let fixed: PathBuf = pattern.split('/').take_while(|name| !name.contains(['*', '?', '['])).collect();
                fixed.starts_with(path) || (fixed != Path::new("") && path.starts_with(fixed))
            };
            let entries = (is_wanted || patterns.iter().any(leads_inside)).then(|| fs::read_dir(&from)).transpose();
            let mut entries = entries.at("read", &from)?.into_iter().flatten().flatten();
            return entries.try_for_each(|entry| self.copy_matching(&path.join(entry.file_name()), matcher, patterns));
        }
        if !is_wanted || to.exists() {
            return Ok(());
        }
        to.parent().map(fs::create_dir_all).transpose().at("create the folder of", &to)?;
        // A link to a file elsewhere would let the agent write to the user's own, so its content is copied.
        let stays_inside = |target: &PathBuf| {
            target.is_relative() && from.canonicalize().is_ok_and(|it| it.starts_with(&self.checkout))
        };
        match fs::read_link(&from).ok().filter(stays_inside) {
            Some(target) => std::os::unix::fs::symlink(target, &to).at("create", &to),
            None if from.is_file() => fs::copy(&from, &to).map(drop).at("copy", &from),
            None => Ok(()),
        }
    }

    /// What git neither tracks nor ignores. A folder stands for all in it.
    pub fn untracked(&self) -> Result<BTreeSet<PathBuf>> {
        let listing = ["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
        Ok(paths(&self.git.run(&self.top, &listing)?).map(Path::to_owned).collect())
    }

    /// Has this workspace ignore what appeared since `earlier`, so that it stays but never reaches accept.
    pub fn ignore_new(&self, earlier: &BTreeSet<PathBuf>) -> Result<Vec<String>> {
        let new: Vec<_> =
            self.untracked()?.difference(earlier).filter_map(|path| path.to_str().map(str::to_owned)).collect();
        self.exclude(&new).map(|()| new)
    }

    /// Has a new workspace ignore what the checkpoint that it was made from ignored. Says whether that was needed.
    pub(super) fn ignore_as_in(&self, original: ObjectId, made: ObjectId) -> Result<bool> {
        let mut appeared = compare(&self.store, Some(original), Some(made), Scope::Offered)?;
        appeared.retain(|difference| difference.before.is_none());
        // A folder comes before what it holds, and stands for it.
        appeared.dedup_by(|inner, outer| inner.path.as_path().starts_with(outer.path.as_path()));
        let paths: Vec<_> = appeared.iter().filter_map(|it| it.path.as_path().to_str().map(str::to_owned)).collect();
        self.exclude(&paths).map(|()| !paths.is_empty())
    }

    fn exclude(&self, paths: &[String]) -> Result<()> {
        let escape =
            |character: char| if "\\*?[ ".contains(character) { format!("\\{character}") } else { character.into() };
        let lines = paths.iter().filter(|path| !path.contains('\n'));
        let lines: String = lines.map(|path| format!("\n/{}", path.chars().map(escape).collect::<String>())).collect();
        if !lines.is_empty() {
            let path = self.git.own_path(&self.top, "info/exclude")?;
            path.parent().map(fs::create_dir_all).transpose().at("create the folder of", &path)?;
            fs::File::options()
                .create(true)
                .append(true)
                .open(&path)
                .and_then(|mut file| writeln!(file, "{lines}"))
                .at("write", &path)?;
        }
        Ok(())
    }
}
