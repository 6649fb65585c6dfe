//! The one way in which Foredeck changes a workspace or a checkout.
//!
//! An operation only builds a [`Plan`]. Carrying it out saves what will be overwritten, writes an intent file that
//! lists the writes, and then replaces each path. The plan's receipt in the journal is the point of no return:
//! [`recover`] takes back the writes of an intent whose receipt is not there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::checkpoint::{Checkpoint, Receipt};
use super::git::Git;
use super::merge::{Merge, identify, inspect};
use super::replace::{self, Folder, Tidied};
use super::repository::GitHead;
use super::status::mode_of;
use super::store::Store;
use super::tree::{Difference, Node};
use super::write::{Blobs, is_folder};
use crate::fault;
use crate::problem::{FileContext, Problem, Result};
use crate::run::{CheckpointId, FilePath, ObjectId, Run, Timestamp};

/// The files in a run's folder that tell of an unfinished transaction. The first release wrote the last two.
pub const INTENT_FILES: [&str; 3] = ["intent", "accepting", "rewriting"];

/// One for each checkout.
#[derive(Clone, Default)]
pub struct CheckoutLock(Arc<RwLock<()>>);

/// The right to write a checkout. It is taken before the plan is made, and held until the journal has the result.
pub struct CheckoutGuard {
    _held: OwnedRwLockWriteGuard<()>,
}

impl CheckoutLock {
    pub async fn write(&self) -> CheckoutGuard {
        CheckoutGuard { _held: Arc::clone(&self.0).write_owned().await }
    }

    /// While this is held, the checkout holds no half of an accept.
    pub async fn read(&self) -> OwnedRwLockReadGuard<()> {
        Arc::clone(&self.0).read_owned().await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Accept,
    Undo,
    Reject,
    Sync,
    Rollback,
    SetAside,
    /// Takes some or all of the run's changes out of the workspace, so that its tests can be run without them.
    Show,
}

impl Operation {
    pub fn writes_checkout(self) -> bool {
        matches!(self, Self::Accept | Self::Undo)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Undo => "undo of an accept",
            Self::Reject => "rejection",
            Self::Sync => "sync",
            Self::Rollback => "rollback",
            Self::SetAside => "setting aside of a script's output",
            Self::Show => "taking out of changes for a run of the tests",
        }
    }
}

#[must_use]
pub struct Plan {
    pub(super) intent: Intent,
    /// What the next checkpoint takes over, such as its base.
    pub(super) next: Checkpoint,
    /// Where the workspace's HEAD goes.
    pub(super) git_head: Option<GitHead>,
    /// The work that it takes back began then. Git's index in the workspace must not keep any of that.
    pub undoes_since: Option<Timestamp>,
    /// Present if the checkout is written, and otherwise the workspace is.
    pub(super) _guard: Option<Arc<CheckoutGuard>>,
}

impl Plan {
    pub(super) fn for_workspace(operation: Operation, writes: Vec<Difference>, next: Checkpoint) -> Result<Self> {
        let intent = Intent { operation, receipt: crate::process::random_id()?, writes, git_head: None };
        Ok(Self { intent, next, git_head: None, undoes_since: None, _guard: None })
    }

    pub(super) fn for_checkout(intent: Intent, next: Checkpoint, guard: Arc<CheckoutGuard>) -> Self {
        Self { intent, next, git_head: None, undoes_since: None, _guard: Some(guard) }
    }

    pub fn operation(&self) -> Operation {
        self.intent.operation
    }

    pub fn receipt(&self) -> ObjectId {
        self.intent.receipt
    }

    pub fn provenance(&self) -> Option<ObjectId> {
        self.next.provenance
    }

    /// How many paths it writes.
    pub fn size(&self) -> usize {
        self.intent.writes.len()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub operation: Operation,
    pub(super) receipt: ObjectId,
    pub(super) writes: Vec<Difference>,
    /// Where the workspace's HEAD was, if it is to be moved.
    pub(super) git_head: Option<GitHead>,
}

/// The first release's note of a rollback or a sync.
#[derive(Deserialize)]
struct Rewriting {
    from: CheckpointId,
    writes: Vec<Difference>,
}

impl Intent {
    /// True also if that cannot be found out.
    pub fn exists(folder: &Path) -> bool {
        INTENT_FILES.iter().any(|name| folder.join(name).try_exists().unwrap_or(true))
    }

    /// The transaction that the journal's `run` does not show as finished, if there is one.
    pub fn unfinished(store: &Store, folder: &Path, run: &Run) -> Result<Option<Self>> {
        let [intent, accepting, rewriting] = INTENT_FILES.map(|name| folder.join(name));
        let unreadable = |path: &Path, cause: String| {
            Problem::new(
                format!("{} tells of an unfinished write, and cannot be read: {cause}", path.display()),
                "Check your checkout and the workspace for half-written changes. Then delete that file, and try again.",
            )
        };
        let read = |path: &Path| match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|error| unreadable(path, error.to_string())),
        };
        let found = if let Some(text) = read(&intent)? {
            Some(serde_json::from_str(&text).map_err(|error| unreadable(&intent, error.to_string()))?)
        } else if let Some(text) = read(&accepting)?.filter(|text| !text.is_empty()) {
            let receipt = text.parse().map_err(|_| unreadable(&accepting, "it names no receipt".to_owned()))?;
            let writes =
                store.get_json::<Receipt>(receipt).map_err(|problem| unreadable(&accepting, problem.cause))?.writes;
            Some(Self { operation: Operation::Accept, receipt, writes, git_head: None })
        } else if let Some(text) = read(&rewriting)? {
            let Rewriting { from, writes } =
                serde_json::from_str(&text).map_err(|error| unreadable(&rewriting, error.to_string()))?;
            let is_unfinished = run.head.is_some_and(|head| head.checkpoint == from);
            is_unfinished.then_some(Self { operation: Operation::Rollback, receipt: from, writes, git_head: None })
        } else {
            None
        };
        Ok(found.filter(|intent| ![run.last_receipt, run.last_workspace_receipt].contains(&Some(intent.receipt))))
    }

    /// The stored files that taking it back needs.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.writes
            .iter()
            .flat_map(|write| [write.before, write.after])
            .flatten()
            .filter_map(Node::blob)
            .chain([self.receipt])
    }

    pub fn clear(folder: &Path) -> Result<()> {
        INTENT_FILES.map(|name| folder.join(name)).iter().try_for_each(|path| match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.at("remove", path),
        })
    }
}

/// The folder that is written, and where the files for it come from.
pub struct Target<'a> {
    pub top: &'a Path,
    pub blobs: Blobs<'a>,
    pub is_checkout: bool,
}

impl Target<'_> {
    /// Saves what is about to be overwritten, announces the writes in the run's `folder`, and makes them.
    pub fn write(&self, intent: &Intent, folder: &Path) -> Result<()> {
        self.prepare(&intent.writes)?;
        crate::file::replace_durably(
            &folder.join(INTENT_FILES[0]),
            &serde_json::to_vec(intent).map_err(Problem::internal)?,
        )?;
        fault::point("announced");
        self.apply(&intent.writes)
    }

    /// Finds damage before anything is touched, and makes sure that what is there now survives a power cut.
    fn prepare(&self, writes: &[Difference]) -> Result<()> {
        let store = self.blobs.store;
        let needed = writes.iter().filter_map(|write| write.after.filter(|node| node.is_covered())?.blob());
        needed.into_iter().try_for_each(|id| store.check(id))?;
        let overwritten = || writes.iter().filter_map(|write| Some((write.before?.blob()?, &write.path)));
        for (id, path) in overwritten().filter(|&(id, _)| store.check(id).is_err()) {
            // Too large for checkpoints, or damaged since it was saved. The file itself is still there.
            inspect(store, &self.top.join(path.as_path()))?;
            store.check(id)?;
        }
        store.make_durable(overwritten().map(|(id, _)| id))
    }

    pub fn apply(&self, writes: &[Difference]) -> Result<()> {
        if self.is_checkout {
            return replace::apply(self.top, writes, self.blobs, Folder::Checkout);
        }
        let locked = self.unlock_folders(writes)?;
        let written = replace::apply(self.top, writes, self.blobs, Folder::Workspace);
        let set_by_plan: BTreeSet<_> = writes.iter().map(|write| &write.path).collect();
        for (path, mode) in locked.iter().filter(|(path, _)| written.is_err() || !set_by_plan.contains(path)) {
            let _ = fs::set_permissions(self.top.join(path.as_path()), Permissions::from_mode(*mode));
        }
        written
    }

    /// Makes a workspace's read-only folders writable for the moment, and gives their modes.
    fn unlock_folders(&self, writes: &[Difference]) -> Result<BTreeMap<FilePath, u32>> {
        let mut locked = BTreeMap::new();
        for parent in writes.iter().flat_map(|write| write.path.parents()).collect::<BTreeSet<_>>() {
            let full = self.top.join(parent.as_path());
            // Below a link that is about to be replaced lies somebody else's folder.
            let is_real = full.canonicalize().is_ok_and(|real| real == full);
            if let Some(metadata) = full.metadata().ok().filter(|metadata| is_real && metadata.is_dir())
                && mode_of(&metadata) & 0o200 == 0
            {
                fs::set_permissions(&full, Permissions::from_mode(mode_of(&metadata) | 0o200)).at("write in", &full)?;
                locked.insert(parent, mode_of(&metadata));
            }
        }
        Ok(locked)
    }
}

/// What is left of a transaction that was taken back.
#[derive(Default)]
pub struct Remains {
    /// Somebody has edited these since, on the same lines, so they may still hold a part of it.
    pub edited: Vec<FilePath>,
    /// Versions that somebody saved during it, and that had to be put beside their files.
    pub rescued: Vec<PathBuf>,
}

/// Takes the writes of an unfinished transaction back. Edits made since are kept, as they are by an undo.
/// It can be repeated after another crash.
pub fn recover(target: &Target<'_>, intent: &Intent, git: &Git) -> Result<Remains> {
    let (mut remains, mut reversals) = (Remains::default(), Vec::new());
    for write in &intent.writes {
        match replace::tidy(target.top, write)? {
            Tidied::Untouched => continue,
            Tidied::Rescued(place) => remains.rescued.push(place),
            Tidied::Unknown => {}
        }
        // A change of type removes first and creates later, so the crash may lie between the two.
        let is_between = is_folder(write.before) != is_folder(write.after)
            && write.before.is_some()
            && identify(&target.top.join(write.path.as_path()))?.is_none();
        let before = write.before.map(Node::as_saved);
        reversals.push(Difference {
            path: write.path.clone(),
            before: write.after.filter(|_| !is_between),
            after: before,
        });
    }
    let Merge { writes, conflicts } = Merge::plan(target.blobs.store, &reversals, target.top)?;
    remains.edited = conflicts.into_iter().map(|conflict| conflict.path).collect();
    // On a full disk: what frees space goes first, then what needs it for a moment, one file at a time.
    let (removals, rest): (Vec<_>, Vec<_>) = writes.into_iter().partition(|write| write.after.is_none());
    let (swaps, rest): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|it| it.before.is_some() && it.of_files().as_ref() == Some(it));
    for round in [&removals[..]].into_iter().chain(swaps.chunks(1)).chain([&rest[..]]) {
        target.prepare(round)?;
        target.apply(round)?;
    }
    if let Some(Err(problem)) = intent.git_head.as_ref().map(|head| head.restore(git, target.top)) {
        tracing::warn!("the workspace's HEAD was not moved back: {}", problem.cause);
    }
    Ok(remains)
}
