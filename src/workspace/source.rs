//! What a new workspace is made from: the checkout, or a snapshot of it that waits for a queued run.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cleanup::{SNAPSHOT, remove_folder};
use super::effort::Effort;
use super::git_state::copy_operation;
use super::ignored::copy_ignored_file;
use super::repository::{self, below};
use super::stamps::Written;
use super::tree::{Difference, Node, Scope, compare};
use super::working_copy::Workspace;
use super::write::{self, Blobs};
use crate::problem::{FileContext, Problem, Result};
use crate::run::{Bytes, FilePath, ObjectId};

const RECORD: &str = "source.json";
/// In a git folder, these change although nothing that a set-up could see does.
const RESTLESS: [&str; 3] = ["objects", "lfs", "index"];

#[derive(Serialize, Deserialize)]
pub struct Source {
    /// Holds the repositories, the ignored files, and the files that are too large for the store.
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    is_snapshot: bool,
    content: Content,
    ignored: Vec<FilePath>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Content {
    Files { tree: ObjectId, repositories: Vec<FilePath> },
    Commit(String),
}

pub fn unknown_revision(revision: &str) -> Problem {
    Problem::new(format!("`{revision}` is not a commit of this project"), "Give a branch, a tag or a commit id.")
}

pub fn drop_snapshot(workspace: &Workspace) -> Result<()> {
    remove_folder(&workspace.run_folder().join(SNAPSHOT))
}

impl Source {
    /// The checkout as it is now, or its revision `from`.
    pub fn read(workspace: &Workspace, from: Option<&str>, effort: &Effort) -> Result<Self> {
        let Workspace { git, checkout, .. } = workspace;
        let content = match from {
            Some(revision) => {
                Content::Commit(git.commit(checkout, revision).ok_or_else(|| unknown_revision(revision))?)
            }
            None => {
                effort.begin_pass("read");
                let (tree, notes) = workspace.scan_upstream(None, effort)?;
                Content::Files { tree, repositories: notes.repositories }
            }
        };
        let ignored = workspace.copy.as_ref().map(|patterns| workspace.ignored_to_copy(patterns)).transpose()?;
        let ignored = ignored.iter().flatten().map(|path| Bytes(path.as_os_str().as_bytes().to_vec())).collect();
        Ok(Self { folder: checkout.clone(), is_snapshot: false, content, ignored })
    }

    /// The snapshot that a run's folder holds, if it has one.
    pub fn snapshot_in(run_folder: &Path) -> Result<Option<Self>> {
        let (folder, record) = (run_folder.join(SNAPSHOT).join("top"), run_folder.join(SNAPSHOT).join(RECORD));
        match fs::read(&record) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(Self {
                folder,
                is_snapshot: true,
                ..serde_json::from_slice(&bytes.at("read", &record)?).map_err(Problem::internal)?
            })),
        }
    }

    /// The run's snapshot, which is taken now if it has none. It copies only what the store does not hold.
    pub fn snapshot(workspace: &Workspace, from: Option<&str>, effort: &Effort) -> Result<Self> {
        if let Some(snapshot) = Self::snapshot_in(workspace.run_folder())? {
            return Ok(snapshot);
        }
        let (source, holder) = (Self::read(workspace, from, effort)?, workspace.run_folder().join(SNAPSHOT));
        let folder = holder.join("top");
        remove_folder(&holder)?;
        fs::create_dir_all(&folder).at("create", &folder)?;
        source.copy_repository(workspace, &folder, Path::new(""))?;
        let make_folder = |path: &Path| fs::create_dir_all(folder.join(path)).at("write in", &folder);
        for nested in source.repositories() {
            make_folder(nested).and_then(|()| source.copy_repository(workspace, &folder, nested))?;
        }
        for Difference { path, after, .. } in source.files(workspace)? {
            if let Some(node) = after.filter(|node| !node.is_covered()) {
                path.as_path().parent().map(make_folder).transpose()?;
                write::create(&folder.join(path.as_path()), &path, node, source.blobs(workspace))?;
            }
        }
        source.copy_ignored(&folder)?;
        // Last, so that half a snapshot never passes for a whole one.
        crate::file::replace_durably(&holder.join(RECORD), &serde_json::to_vec(&source).map_err(Problem::internal)?)?;
        Ok(Self { folder, is_snapshot: true, ..source })
    }

    /// What the store must keep for it.
    pub fn tree(&self) -> Option<ObjectId> {
        if let Content::Files { tree, .. } = self.content { Some(tree) } else { None }
    }

    fn repositories(&self) -> impl Iterator<Item = &Path> {
        let nested = if let Content::Files { repositories, .. } = &self.content { &repositories[..] } else { &[] };
        nested.iter().map(FilePath::as_path)
    }

    fn files(&self, workspace: &Workspace) -> Result<Vec<Difference>> {
        let mut files = compare(&workspace.store, None, self.tree(), Scope::Everything)?;
        files.retain(|file| file.after != Some(Node::Omitted));
        Ok(files)
    }

    fn blobs<'a>(&'a self, workspace: &'a Workspace) -> Blobs<'a> {
        Blobs { store: &workspace.store, unsaved_in: &self.folder }
    }

    fn copy_repository(&self, workspace: &Workspace, target: &Path, path: &Path) -> Result<()> {
        let (from, to) = (below(&self.folder, path), below(target, path));
        repository::copy(&workspace.git, &from, &to, &workspace.user_folders()?)?;
        let is_top_of_checkout = path.as_os_str().is_empty() && self.tree().is_some();
        if is_top_of_checkout { copy_operation(&workspace.git, &from, &to) } else { Ok(()) }
    }

    fn copy_ignored(&self, target: &Path) -> Result<()> {
        self.ignored
            .iter()
            .try_for_each(|path| copy_ignored_file(&self.folder, target, path.as_path(), self.is_snapshot))
    }

    /// Fills the workspace's folder, which must be empty.
    pub fn write(&self, workspace: &Workspace, effort: &Effort) -> Result<Written> {
        let (git, top) = (&workspace.git, &workspace.top);
        effort.begin_pass("written");
        let (written, copied) = std::thread::scope(|scope| {
            let copying = scope.spawn(|| self.copy_repository(workspace, top, Path::new("")));
            let fill = |files: Vec<_>| write::fill(top, &files, self.blobs(workspace), &workspace.checkout, effort);
            (
                self.files(workspace).and_then(fill),
                copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let written = written.and_then(|written| copied.map(|()| written))?;
        for nested in self.repositories() {
            self.copy_repository(workspace, top, nested)?;
            repository::refresh_index(git, &below(top, nested))?;
        }
        match &self.content {
            Content::Files { .. } => repository::refresh_index(git, top)?,
            Content::Commit(commit) => {
                git.run(top, &["read-tree", "--empty"])?;
                git.run(top, &["checkout", "--quiet", "--force", "--detach", commit])?;
            }
        }
        self.copy_ignored(top).map(|()| written)
    }

    /// Two snapshots with the same digest give workspaces that a set-up cannot tell apart.
    pub fn digest(&self, workspace: &Workspace) -> Result<ObjectId> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&serde_json::to_vec(self).map_err(Problem::internal)?);
        for repository in self.repositories().chain([Path::new("")]) {
            hasher.update(&workspace.git.run(&below(&self.folder, repository), &["ls-files", "-z", "--stage"])?);
        }
        hash_folder(&self.folder, &mut hasher).at("read", &self.folder)?;
        Ok(ObjectId(hasher.finalize().into()))
    }
}

fn hash_folder(folder: &Path, hasher: &mut blake3::Hasher) -> std::io::Result<()> {
    let mut names = fs::read_dir(folder)?.map(|entry| entry.map(|it| it.file_name())).collect::<Result<Vec<_>, _>>()?;
    names.retain(|name| !(folder.ends_with(".git") && RESTLESS.iter().any(|restless| name == restless)));
    names.sort();
    for name in names {
        let path = folder.join(&name);
        hasher.update(name.as_bytes()).update(b"\0");
        match fs::read_link(&path) {
            Ok(target) => _ = hasher.update(target.as_os_str().as_bytes()),
            Err(_) if path.is_dir() => hash_folder(&path, hasher)?,
            Err(_) => _ = hasher.update_reader(fs::File::open(&path)?)?,
        }
        hasher.update(b"\0");
    }
    Ok(())
}
