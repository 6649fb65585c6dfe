//! Work in a workspace that accept does not take unless it is named: listing it, and naming it.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::changed_files;
use super::checkpoint::{Checkpoint, Receipt};
use super::hidden::{Depth, Hidden};
use super::merge::{Merge, identify, inspect};
use super::provenance::{Provenance, Provider};
use super::tree::{Difference, Lookup, Node};
use super::working_copy::Workspace;
use crate::problem::Result;
use crate::run::{FilePath, Head, LeftOut, ObjectId, Pick, Selection, WhyLeftOut};

/// Beyond this many, files are listed by their folders at the top.
const MOST_LISTED: usize = 50;

/// What is hidden from accept, as of the newest scan.
pub(super) fn survey(workspace: &Workspace, provenance: &Provenance) -> Result<Vec<Hidden>> {
    let roots = workspace.scanner.hidden().into_iter().filter(|(root, _)| !provenance.is_installation(root));
    roots.map(|(root, node)| Hidden::list(&workspace.top, &root, node, Depth::Survey)).collect()
}

/// The versions of left-out files that the accepts in force have taken, oldest first.
fn named_before(workspace: &Workspace, receipts: &[ObjectId]) -> Result<Vec<Difference>> {
    let receipts = receipts.iter().map(|&id| workspace.store.get_json::<Receipt>(id).map(|receipt| receipt.named));
    Ok(receipts.collect::<Result<Vec<_>>>()?.concat())
}

/// Lists what the checkout lacks of it. `now` must be the result of the newest scan, if the workspace `has_files`.
/// `edited` are paths whose text the agent has written itself; the head that is given back remembers the hidden ones.
pub fn list_left_out(
    workspace: &mut Workspace,
    now: Head,
    edited: &BTreeSet<FilePath>,
    receipts: &[ObjectId],
) -> Result<(Head, Vec<LeftOut>)> {
    let checkpoint = workspace.load_head(now)?;
    let mut provenance = Provenance::load(&workspace.store, checkpoint.provenance)?;
    let (mut files, known) = (Lookup::new(&workspace.store, now.files), provenance.edited.len());
    for path in edited.iter().filter(|path| workspace.top.join(path.as_path()).is_file()) {
        provenance.edited.extend(files.offered(path)?.is_none().then(|| path.clone()));
    }
    let found = find(workspace, &checkpoint, &provenance, receipts)?;
    let head = match provenance.edited.len() == known {
        true => now,
        false => workspace.save(&Checkpoint { provenance: provenance.save(&workspace.store)?, ..checkpoint })?,
    };
    Ok((head, shorten(found)))
}

fn find(
    workspace: &Workspace,
    checkpoint: &Checkpoint,
    provenance: &Provenance,
    receipts: &[ObjectId],
) -> Result<BTreeSet<LeftOut>> {
    let (hidden, mut found) = (survey(workspace, provenance)?, BTreeSet::new());
    let has_candidates = hidden
        .iter()
        .any(|it| it.files.iter().any(|file| provenance.is_work(file)) || !it.worktrees.is_empty())
        || !(provenance.edited.is_empty() && provenance.set_aside.is_empty() && checkpoint.base.uncommitted.is_empty());
    let named = if has_candidates { named_before(workspace, receipts)? } else { Vec::new() };
    let named: BTreeSet<_> = named.iter().map(|change| (&change.path, change.after.and_then(Node::blob))).collect();
    let is_pending = |path: &FilePath| is_missing_from_checkout(workspace, path, &named);
    let folder = |path: &FilePath, why| LeftOut { path: format!("{path}/"), why };
    let file = |path: &FilePath| {
        let is_setups = provenance.provided(path).is_some_and(|provided| provided.by == Provider::Setup);
        LeftOut { path: path.to_string(), why: if is_setups { WhyLeftOut::Setup } else { WhyLeftOut::Ignored } }
    };

    let mut listed = BTreeSet::new();
    for hidden in &hidden {
        let work = hidden.files.iter().filter(|file| provenance.is_work(file) && is_pending(&file.path));
        let work: Vec<_> = work.map(|file| &file.path).collect();
        let is_all_new =
            work.len() == hidden.files.len() && work.iter().all(|path| provenance.provided(path).is_none());
        let is_whole = work.first().is_some_and(|path| **path != hidden.root) && is_all_new;
        if is_whole || (hidden.is_cut_short && !is_delivered(workspace, &hidden.root, &is_pending)?) {
            found.insert(folder(&hidden.root, WhyLeftOut::Ignored));
        } else {
            found.extend(work.iter().map(|path| file(path)));
        }
        listed.extend(work);
        for worktree in hidden.worktrees.iter().filter(|worktree| has_own_work(workspace, worktree)) {
            found.extend(
                (!is_delivered(workspace, worktree, &is_pending)?).then(|| folder(worktree, WhyLeftOut::Worktree)),
            );
        }
        found.extend(
            hidden.unreadable.iter().map(|path| LeftOut { path: path.to_string(), why: WhyLeftOut::Unreadable }),
        );
    }
    let mut files = Lookup::new(&workspace.store, checkpoint.tree);
    for path in provenance.edited.iter().filter(|path| !listed.contains(path)) {
        let is_provided = hidden.iter().flat_map(|it| &it.files).any(|file| file.path == *path);
        found.extend((!is_provided && files.offered(path)?.is_none() && is_pending(path)).then(|| file(path)));
    }
    for (change, why) in withheld(workspace, checkpoint, provenance)? {
        if !named.contains(&(&change.path, change.after.and_then(Node::blob))) {
            found.insert(LeftOut { path: change.path.to_string(), why });
        }
    }
    Ok(found)
}

/// Judged by content. What cannot be read counts as missing.
fn is_missing_from_checkout(
    workspace: &Workspace,
    path: &FilePath,
    named: &BTreeSet<(&FilePath, Option<ObjectId>)>,
) -> bool {
    let [ours, theirs] = [&workspace.top, &workspace.checkout].map(|top| top.join(path.as_path()));
    let Ok(size) = ours.symlink_metadata().map(|metadata| metadata.len()) else { return false };
    let was_named = named.range((path, None)..).next().is_some_and(|(other, _)| *other == path);
    if !was_named && !theirs.symlink_metadata().is_ok_and(|metadata| metadata.len() == size) {
        return true;
    }
    let content = |full| identify(full).ok().flatten().and_then(Node::blob);
    content(&ours).is_none_or(|id| !named.contains(&(path, Some(id))) && content(&theirs) != Some(id))
}

fn is_delivered(workspace: &Workspace, folder: &FilePath, is_pending: &impl Fn(&FilePath) -> bool) -> Result<bool> {
    Ok(workspace.checkout.join(folder.as_path()).is_dir()
        && !Hidden::list(&workspace.top, folder, Node::Omitted, Depth::Work)?
            .files
            .iter()
            .any(|file| is_pending(&file.path)))
}

/// Whether a worktree has changes, or commits that the workspace lacks. If git cannot say, it has.
fn has_own_work(workspace: &Workspace, worktree: &FilePath) -> bool {
    let (git, full) = (&workspace.git, workspace.top.join(worktree.as_path()));
    !git.run(&full, &["status", "--porcelain"]).is_ok_and(|changes| changes.is_empty())
        || !git.commit(&full, "HEAD").is_some_and(|commit| git.is_ancestor(&workspace.top, &commit, "HEAD"))
}

/// Changes that are not in the workspace's files, and that the checkout lacks too. The newest come last.
fn withheld(
    workspace: &Workspace,
    checkpoint: &Checkpoint,
    provenance: &Provenance,
) -> Result<Vec<(Difference, WhyLeftOut)>> {
    let set_aside = provenance.set_aside.iter().map(|change| (change, WhyLeftOut::SetAside));
    let uncommitted = checkpoint.base.uncommitted.iter().map(|change| (change, WhyLeftOut::Uncommitted));
    let (mut files, mut withheld) = (Lookup::new(&workspace.store, checkpoint.tree), Vec::new());
    for (change, why) in set_aside.chain(uncommitted) {
        // After a rollback to the step that set it aside, it is one of the run's changes.
        if why == WhyLeftOut::SetAside && Node::same(files.offered(&change.path)?, change.after) {
            continue;
        }
        let merge = Merge::plan(&workspace.store, std::slice::from_ref(change), &workspace.checkout)?;
        withheld.extend((!merge.writes.is_empty() || !merge.conflicts.is_empty()).then(|| (change.clone(), why)));
    }
    Ok(withheld)
}

fn shorten(found: BTreeSet<LeftOut>) -> Vec<LeftOut> {
    if found.len() <= MOST_LISTED {
        return found.into_iter().collect();
    }
    let at_top =
        |it: LeftOut| LeftOut { path: it.path.split_inclusive('/').next().unwrap_or_default().to_owned(), ..it };
    found.into_iter().map(at_top).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Sorts the user's picks into those among the run's changes and those that name something left out.
/// A path that has both gives its changes first, and what is left out when it is named again.
pub fn select_left_out(workspace: &Workspace, now: Head, picks: Vec<Pick>, receipts: &[ObjectId]) -> Result<Selection> {
    let (store, checkpoint) = (&workspace.store, workspace.load_head(now)?);
    let changes = if picks.is_empty() { Vec::new() } else { changed_files(store, now.base, now.files)? };
    let is_ordinary = |pick: &Pick| {
        pick.lines.is_some() || pick.path.0.is_empty() || changes.iter().any(|change| change.path.is_within(&pick.path))
    };
    let (mut picks, others): (Vec<_>, Vec<_>) = picks.into_iter().partition(is_ordinary);
    if others.is_empty() {
        return Ok(picks.into());
    }
    let (provenance, earlier) = (Provenance::load(store, checkpoint.provenance)?, named_before(workspace, receipts)?);
    let mut withheld = withheld(workspace, &checkpoint, &provenance)?;
    withheld
        .retain(|(change, _)| !earlier.iter().any(|taken| taken.path == change.path && taken.after == change.after));
    // Or repeating `accept RUN FILE` would first bring the agent's lines, and then remove the user's.
    let accepted = receipts.iter().map(|&id| store.get_json::<Receipt>(id)).collect::<Result<Vec<_>>>()?;
    let was_accepted_since = |removal: &Difference| {
        let newest = accepted.iter().flat_map(|it| &it.accepted).rfind(|it| it.path == removal.path);
        newest.is_some_and(|newest| !Node::same(newest.after, removal.before))
    };
    withheld.retain(|(change, why)| *why != WhyLeftOut::Uncommitted || !was_accepted_since(change));
    let (mut named, mut named_paths) = (BTreeMap::new(), Vec::new());
    for pick in others {
        let within = withheld.iter().filter(|(change, why)| why.is_taken_by(&change.path, &pick.path));
        let mut found: Vec<_> = within.map(|(change, _)| change.clone()).collect();
        for path in hidden_files(workspace, &provenance, &pick.path)? {
            let before = earlier.iter().rfind(|taken| taken.path == path).map(|taken| taken.after);
            let before = before.unwrap_or_else(|| provenance.provided(&path)?.original);
            found.push(Difference { before, after: inspect(store, &workspace.top.join(path.as_path()))?, path });
        }
        // With nothing found, the pick is left for accept to refuse.
        if found.is_empty() {
            picks.push(pick)
        } else {
            named_paths.push(pick.path)
        }
        named.extend(found.into_iter().map(|change| (change.path.clone(), change)));
    }
    let named: Vec<_> = named.into_values().collect();
    Ok(Selection { picks, named_paths, named: (!named.is_empty()).then(|| store.put_json(&named)).transpose()? })
}

/// The hidden work in or at `path`. If there is none, an ignored path that is named gives all that it holds.
fn hidden_files(workspace: &Workspace, provenance: &Provenance, path: &FilePath) -> Result<Vec<FilePath>> {
    let is_behind_link = path.parents().any(|parent| workspace.top.join(parent.as_path()).is_symlink());
    let is_gits = path.as_path().iter().any(|name| name.eq_ignore_ascii_case(".git") || name == "..");
    let edited = provenance.edited.iter().filter(|it| it.is_within(path) && workspace.top.join(it.as_path()).is_file());
    let mut work: BTreeSet<_> = edited.cloned().collect();
    for (root, node) in workspace.scanner.hidden().into_iter().filter(|_| !is_behind_link && !is_gits) {
        let list = |depth| match path.is_within(&root) && *path != root {
            true => Hidden::list(&workspace.top, path, Node::Omitted, depth),
            false => Hidden::list(&workspace.top, &root, node, depth),
        };
        if root.is_within(path) || path.is_within(&root) {
            let files = list(Depth::Work)?.files.into_iter().filter(|file| provenance.is_work(file));
            work.extend(files.filter(|_| !provenance.is_installation(&root)).map(|file| file.path));
        }
        if work.is_empty() && path.is_within(&root) {
            work.extend(list(Depth::Everything)?.files.into_iter().map(|file| file.path));
        }
    }
    Ok(work.into_iter().collect())
}
