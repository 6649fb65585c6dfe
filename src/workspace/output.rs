//! Keeping what a script writes out of a run's changes, without losing it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::build_output::{is_build_file, is_in_build_folder};
use super::changes::changed_files;
use super::checkpoint::Checkpoint;
use super::coverage::Known;
use super::ignored::paths;
use super::left_out::survey;
use super::merge::{identify, inspect};
use super::provenance::{Provenance, Provider};
use super::repository::{below, nested_repositories};
use super::restore::Restoration;
use super::select::graft;
use super::transaction::{Operation, Plan};
use super::tree::{Difference, Lookup, Node, Scope};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::review::Variant;
use crate::run::{FilePath, Head, Loan, ObjectId, ScriptKind};

/// A new folder is ignored whole if it has one of these names, or would take more rules than this. In any other, the
/// files are ignored one by one, so that what the agent adds to it is still its work.
pub(super) const INSTALLATIONS: [&str; 4] = ["node_modules", ".venv", "venv", "target"];
const MOST_RULES: usize = 1000;

/// In the run's folder: a second name for each of its changed files that checkpoints do not hold.
pub(super) const HELD: &str = "held";

/// What is known of a workspace from just before a script got it. A crash loses this, and then nothing that is
/// found afterwards is taken for the script's.
#[derive(Clone)]
pub struct Lending {
    script: ScriptKind,
    /// The ignored files that the agent or the user had written.
    work: BTreeSet<FilePath>,
}

impl Lending {
    /// `clean` must be the result of the newest scan.
    pub fn begin(workspace: &Workspace, clean: Head, script: ScriptKind) -> Result<Self> {
        let held = workspace.run_folder().join(HELD);
        let _ = fs::remove_dir_all(&held);
        let checkpoint = workspace.load_head(clean)?;
        let mut files = Lookup::new(&workspace.store, clean.files);
        for path in &checkpoint.not_covered {
            if let Some(Node::File { id, .. }) = files.offered(path)? {
                // It survives the script's renaming or deleting it. If that fails, the loss is still reported.
                let _ = fs::create_dir_all(&held)
                    .and_then(|()| fs::hard_link(workspace.top.join(path.as_path()), held.join(id.to_string())));
            }
        }
        let provenance = Provenance::load(&workspace.store, checkpoint.provenance)?;
        let hidden = survey(workspace, &provenance)?.into_iter().flat_map(|hidden| hidden.files);
        Ok(Self { script, work: hidden.filter(|file| provenance.is_work(file)).map(|file| file.path).collect() })
    }

    /// What a set-up has made must stay, so the workspace ignores it from now on. Gives those paths.
    pub fn keep_installed(&self, workspace: &Workspace, clean: Head) -> Result<Vec<PathBuf>> {
        if self.script == ScriptKind::Setup { ignore_new(workspace, clean) } else { Ok(Vec::new()) }
    }
}

/// The paths that cover those of these sorted files that are not `known`. All lie in or at `path`.
fn cover(path: &Path, known: Option<&Known>, files: &[PathBuf]) -> Vec<PathBuf> {
    let whole = || known.is_none().then(|| path.to_owned()).into_iter().collect();
    if files[0] == path || (known.is_none() && INSTALLATIONS.iter().any(|name| path.ends_with(name))) {
        return whole();
    }
    let depth = path.iter().count();
    let within = |files: &[PathBuf]| {
        let name = files[0].iter().nth(depth).unwrap_or_default();
        cover(&path.join(name), known.and_then(|known| known.child(name.as_encoded_bytes())), files)
    };
    let groups = files.chunk_by(|one, other| one.iter().nth(depth) == other.iter().nth(depth));
    let paths: Vec<_> = groups.flat_map(within).collect();
    if known.is_none() && paths.len() > MOST_RULES { whole() } else { paths }
}

/// Has the workspace ignore the files that have appeared since `clean`, so that they stay but never reach
/// accept. They are found through git, since a scan would save all of an installation.
fn ignore_new(workspace: &Workspace, clean: Head) -> Result<Vec<PathBuf>> {
    let (known, not_covered) =
        (Known::of_tree(&workspace.store, clean.files)?, workspace.load_head(clean)?.not_covered);
    let repositories: Vec<_> = nested_repositories(&not_covered).chain([Path::new("")]).collect();
    let mut files = Vec::new();
    for repository in &repositories {
        let listing = ["ls-files", "-z", "--others", "--exclude-standard"];
        let listing = workspace.git.run(&below(&workspace.top, repository), &listing);
        // The set-up may have removed a nested repository.
        let listing = if repository.as_os_str().is_empty() { listing? } else { listing.unwrap_or_default() };
        files.extend(paths(&listing).map(|path| repository.join(path)).filter(|it| !repositories.contains(&&**it)));
    }
    files.sort();
    let new = if files.is_empty() { files } else { cover(Path::new(""), Some(&known), &files) };
    super::ignored::exclude(&workspace.git, &workspace.top, &new).map(|()| new)
}

/// The run's tree with a variant laid over it.
pub fn varied_tree(workspace: &Workspace, now: Head, variant: &Variant) -> Result<ObjectId> {
    let (store, mut changes) = (&workspace.store, Vec::new());
    let (mut base, mut own) = (Lookup::new(store, now.base), Lookup::new(store, now.files));
    for (path, content) in variant {
        let before = own.offered(path)?;
        let after = match (content, before) {
            (Some(bytes), Some(Node::File { mode, .. })) => {
                Some(Node::File { mode, id: store.put(bytes)?, size: bytes.len() as u64, saved: true })
            }
            (Some(_), _) => continue,
            (None, _) => base.offered(path)?,
        };
        changes.push(Difference { path: path.clone(), before, after });
    }
    graft(store, now.files, &changes)
}

/// Puts another tree in the place of the run's for the moment. Setting aside brings that back.
pub fn plan_show(workspace: &Workspace, now: Head, shown: ObjectId) -> Result<Plan> {
    let restoration = Restoration::plan(&workspace.store, now.files, shown, Scope::Restorable)?;
    Plan::for_workspace(Operation::Show, restoration.differences, workspace.load_head(now)?)
}

pub fn is_build_output(workspace: &Workspace, path: &FilePath) -> bool {
    is_build_file(&workspace.top, path.as_path()) || is_in_build_folder(&workspace.top, path.as_path())
}

/// Puts back the `.gitignore` files alone, since they decide which of the other files are left where they are.
pub fn plan_set_aside_rules(workspace: &Workspace, now: Head, loan: Loan) -> Result<Plan> {
    let rules = Restoration::plan(&workspace.store, now.files, loan.clean.files, Scope::Restorable)?.of_ignore_files();
    let mut next = workspace.load_head(now)?;
    let mut provenance = Provenance::load(&workspace.store, next.provenance)?;
    provenance.note_set_aside(noteworthy(workspace, loan, &rules.differences)?.into_iter());
    next.provenance = provenance.save(&workspace.store)?;
    Plan::for_workspace(Operation::SetAside, rules.differences, next)
}

/// Takes back what was written since the loan began, apart from ignored files such as caches.
/// `now` must be the result of the newest scan.
pub fn plan_set_aside(workspace: &Workspace, now: Head, loan: Loan, lending: Option<&Lending>) -> Result<Plan> {
    let clean = loan.clean;
    let Restoration { differences: mut writes, skipped } =
        Restoration::plan(&workspace.store, now.files, clean.files, Scope::Restorable)?;
    if lending.is_some_and(|lending| lending.script == ScriptKind::Setup) {
        // Its empty folders stay. Ignoring them would hide what the agent puts there.
        writes.retain(|it| !(it.before.is_some_and(Node::is_folder) && it.after.is_none()));
    }
    let (present, before) = (workspace.load_head(now)?, workspace.load_head(clean)?);
    let mut provenance = Provenance::load(&workspace.store, present.provenance)?;
    if let Some(Lending { script, work }) = lending {
        let by = if *script == ScriptKind::Setup { Provider::Setup } else { Provider::OtherScript };
        provenance.provide(&survey(workspace, &provenance)?, by, work);
        if !skipped.is_empty() {
            writes.extend(large_files(workspace, now, clean)?);
        }
    }
    provenance.note_set_aside(noteworthy(workspace, loan, &writes)?.into_iter());
    let next = Checkpoint { provenance: provenance.save(&workspace.store)?, ..before };
    Plan::for_workspace(Operation::SetAside, writes, next)
}

/// Of these writes, reversed, those that remove something which a person may have written.
fn noteworthy(workspace: &Workspace, loan: Loan, writes: &[Difference]) -> Result<Vec<Difference>> {
    let trees = [loan.clean.base, loan.shown.unwrap_or(loan.clean.base)];
    let ([mut base, mut shown], mut noteworthy) = (trees.map(|tree| Lookup::new(&workspace.store, tree)), Vec::new());
    for change in writes.iter().filter_map(Difference::of_files).map(|write| write.reversed()) {
        let is_output = change.before.is_none() && is_build_output(workspace, &change.path);
        // The checkout has the base's version, and what was shown is Foredeck's own, so there is nothing to lose.
        let known = [base.offered(&change.path)?, shown.offered(&change.path)?];
        let is_new = change.after.is_some() && !known.iter().any(|known| Node::same(*known, change.after));
        noteworthy.extend((is_new && !is_output).then_some(change));
    }
    Ok(noteworthy)
}

/// No checkpoint has them. A new one is ignored from now on, and any other is put back if it can still be had.
/// One that cannot stays a change, which the caller reports.
fn large_files(workspace: &Workspace, now: Head, clean: Head) -> Result<Vec<Difference>> {
    let mut large = changed_files(&workspace.store, now.files, clean.files)?;
    large.retain(|file| [file.before, file.after].into_iter().flatten().any(|node| !node.is_covered()));
    let (new, changed): (Vec<_>, Vec<_>) = large.into_iter().partition(|file| file.after.is_none());
    super::ignored::exclude(
        &workspace.git,
        &workspace.top,
        &new.iter().map(|file| file.path.as_path().to_owned()).collect::<Vec<_>>(),
    )?;
    let mut writes = Vec::new();
    for Difference { path, before, after } in changed {
        let Some(wanted) = after.and_then(Node::blob) else { continue };
        for source in
            [workspace.run_folder().join(HELD).join(wanted.to_string()), workspace.checkout.join(path.as_path())]
        {
            if !workspace.store.holds(wanted) && identify(&source)?.and_then(Node::blob) == Some(wanted) {
                inspect(&workspace.store, &source)?;
            }
        }
        if workspace.store.holds(wanted) {
            writes.push(Difference { path, before: before.map(Node::as_saved), after: after.map(Node::as_saved) });
        }
    }
    Ok(writes)
}
