//! Finding the work that only a workspace has.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::changes::changed_files;
use super::create::{below, nested_repositories};
use super::merge::Merge;
use super::tree::Difference;
use crate::problem::Result;
use crate::run::Head;

#[derive(Default)]
pub struct Unaccepted {
    pub files: Vec<String>,
    pub asides: Vec<Aside>,
}

/// A side branch, a tag or a stash entry.
pub struct Aside {
    /// From the top of the project; empty for its own repository.
    pub repository: PathBuf,
    pub name: String,
    pub commit: String,
}

impl Unaccepted {
    pub fn names(&self) -> Vec<String> {
        let describe = |Aside { repository, name, .. }: &Aside| match repository.as_os_str().is_empty() {
            true => format!("commits in the workspace's `{name}`"),
            false => format!("commits in `{name}` of {}", repository.display()),
        };
        self.files.iter().cloned().chain(self.asides.iter().map(describe)).collect()
    }
}

impl Workspace {
    /// What would be lost with the workspace: changes that the checkout lacks, judged by content,
    /// and commits or stashes that are neither in these files nor in the user's repository.
    pub fn unaccepted(&self, now: Head, commit: Option<&str>) -> Result<Unaccepted> {
        // The commit that holds these files counts only while a ref of the user's still reaches it.
        let is_reached = |commit| {
            self.git
                .run(&self.checkout, &["for-each-ref", "--count=1", "--contains", commit])
                .is_ok_and(|refs| !refs.is_empty())
        };
        let in_branch = commit.is_some_and(is_reached);
        let changes = if in_branch { Vec::new() } else { changed_files(&self.store, now.base, now.files)? };
        let merge = Merge::plan(&self.store, &changes, &self.checkout)?;
        let writes = merge.writes.iter().filter_map(Difference::of_files).map(|write| write.path);
        let files =
            writes.chain(merge.conflicts.into_iter().map(|conflict| conflict.path)).map(|path| path.to_string());
        let left_out = self.load(now.checkpoint).map(|checkpoint| checkpoint.left_out).unwrap_or_default();
        let repositories = std::iter::once(Path::new("")).chain(nested_repositories(&left_out));
        Ok(Unaccepted { files: files.collect(), asides: repositories.flat_map(|path| self.asides(path)).collect() })
    }

    fn asides(&self, repository: &Path) -> Vec<Aside> {
        let [own, users] = [&self.top, &self.checkout].map(|top| below(top, repository));
        let list = |top: &Path, arguments: &[&str]| self.git.line(top, arguments).unwrap_or_default();
        let format = "--format=%(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end) %(refname:short)";
        let references = ["for-each-ref", format, "refs/heads", "refs/tags"];
        let listed = [
            list(&own, &[&references[..], &["--no-merged", "HEAD"]].concat()),
            list(&own, &["stash", "list", "--format=%H %gd"]),
        ];
        let users_references = list(&users, &references);
        let is_only_here = |(commit, name): &(&str, &str)| {
            !name.starts_with("rolled-back/")
                && !users_references.contains(commit)
                && self.git.commit(&users, commit).is_none()
        };
        let found =
            listed.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(' ')).filter(is_only_here);
        let aside = |(commit, name): (&str, &str)| Aside {
            repository: repository.to_owned(),
            name: name.to_owned(),
            commit: commit.to_owned(),
        };
        found.map(aside).collect()
    }
}
