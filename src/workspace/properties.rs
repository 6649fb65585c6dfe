//! Seeded property tests: random file operations against a model that lives in memory.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;

use super::{CheckoutLock, Effort, Family, Git, History, Plan, Span, Store, Workspace, create_first};
use crate::config::Limits;
use crate::process::Environment;
use crate::run::{CheckpointId, Head, ObjectId, Pick, Run, Selection};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Thing {
    File(u32, Vec<u8>),
    Link(PathBuf),
    Folder(u32),
}

type Model = BTreeMap<PathBuf, Thing>;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FOREDECK_SEEDS").map_or(20, |seeds| seeds.parse().unwrap())
}

fn on_disk(top: &Path) -> Model {
    let (mut model, mut folders) = (Model::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
        {
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o7777;
            let thing = match metadata.file_type() {
                kind if kind.is_symlink() => Thing::Link(fs::read_link(&path).unwrap()),
                kind if kind.is_dir() => Thing::Folder(mode),
                _ => Thing::File(mode, fs::read(&path).unwrap()),
            };
            model.insert(path.strip_prefix(top).unwrap().to_owned(), thing);
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    model
}

/// An empty project, and a workspace that is yet to be created.
fn scratch() -> (tempfile::TempDir, Workspace) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let variables = [
        ("PATH", std::env::var("PATH").unwrap()),
        ("HOME", root.display().to_string()),
        ("GIT_CONFIG_NOSYSTEM", "1".to_owned()),
    ];
    let git = Git::new(&Environment(variables.map(|(name, value)| (name.to_owned(), value)).into()));
    git.run(&root, &["init", "--quiet", "project"]).unwrap();
    git.run(&root.join("project"), &["config", "core.autocrlf", "true"]).unwrap();
    let store = Arc::new(Store::new(root.join("store")));
    (
        folder,
        Workspace::new(
            root.join("run/workspace/project"),
            root.join("project"),
            root.join("run"),
            store,
            git,
            Limits::default(),
        ),
    )
}

fn carry_out(workspace: &mut Workspace, plan: &Plan) -> Head {
    let head = workspace.write(plan).unwrap().head;
    workspace.clear_intent().unwrap();
    head
}

fn roll_back(workspace: &mut Workspace, now: Head, target: CheckpointId) -> Head {
    let (plan, _) = super::plan_rollback(workspace, now, target, &Family::of(&Run::default(), &[])).unwrap();
    carry_out(workspace, &plan)
}

/// Gives the receipt too.
fn accept(workspace: &mut Workspace, now: Head, picks: Vec<Pick>) -> (Head, ObjectId) {
    let guard = Arc::new(CheckoutLock::default().write().now_or_never().unwrap());
    let (plan, _) =
        super::plan_accept(workspace, guard, (now, 1), (&Selection { picks, ..Selection::default() }, None), "")
            .unwrap();
    (carry_out(workspace, &plan), plan.receipt())
}

fn undo_accept(workspace: &mut Workspace, now: Head, receipt: ObjectId) -> Head {
    let guard = Arc::new(CheckoutLock::default().write().now_or_never().unwrap());
    let (plan, ..) = super::plan_undo(workspace, guard, now, receipt).unwrap();
    carry_out(workspace, &plan)
}

/// Puts a random thing, or nothing, at a random path, on disk and in the model.
fn mutate(random: &mut Rng, top: &Path, model: &mut Model) {
    let odd: &[u8] = if cfg!(target_os = "linux") { b"caf\xe9" } else { b"cafe" };
    let names = [b"a", b"b", &b"with space"[..], b"new\nline", odd];
    let folders: Vec<_> =
        model.iter().filter(|(_, thing)| matches!(thing, Thing::Folder(_))).map(|(path, _)| path.clone()).collect();
    let path = folders
        .get(random.usize(..=folders.len()))
        .cloned()
        .unwrap_or_default()
        .join(OsStr::from_bytes(names[random.usize(..names.len())]));
    let full = top.join(&path);
    let set_mode = |mode| fs::set_permissions(&full, Permissions::from_mode(mode)).unwrap();
    match (model.get_mut(&path), random.u8(..3)) {
        (Some(Thing::File(_, bytes)), 0) if !bytes.is_empty() => {
            // The same size, inode and modification time.
            let modified = full.metadata().unwrap().modified().unwrap();
            bytes[0] = bytes[0].wrapping_add(1);
            fs::write(&full, bytes).unwrap();
            return File::options().write(true).open(&full).unwrap().set_modified(modified).unwrap();
        }
        (Some(Thing::File(mode, _) | Thing::Folder(mode)), 1) => {
            *mode = 0o700 | random.u32(..0o100);
            return set_mode(*mode);
        }
        (Some(Thing::Folder(_)), _) => fs::remove_dir_all(&full).unwrap(),
        (Some(_), _) => fs::remove_file(&full).unwrap(),
        (None, _) => {}
    }
    model.retain(|other, _| !other.starts_with(&path));
    let thing = match random.u8(..8) {
        0 => return,
        1 => Thing::Link(["a", "../b", "/nowhere", "."][random.usize(..4)].into()),
        2..5 => Thing::Folder([0o755, 0o700][random.usize(..2)]),
        _ => Thing::File(
            [0o644, 0o755, 0o600][random.usize(..3)],
            (0..random.usize(..30)).map(|_| b"ab\r\n\n\0\xff"[random.usize(..7)]).collect(),
        ),
    };
    match &thing {
        Thing::Link(target) => symlink(target, &full).unwrap(),
        Thing::Folder(mode) => fs::create_dir(&full).map(|()| set_mode(*mode)).unwrap(),
        Thing::File(mode, bytes) => fs::write(&full, bytes).map(|()| set_mode(*mode)).unwrap(),
    }
    model.insert(path, thing);
}

#[test]
fn random_operations_and_rollbacks_always_match_the_model() {
    for seed in seeds() {
        let (mut random, mut model, (_folder, mut workspace)) = (Rng::with_seed(seed), Model::new(), scratch());
        (0..10).for_each(|_| mutate(&mut random, &workspace.checkout, &mut model));
        let (original, mut head) =
            (model.clone(), create_first(&mut workspace, None, None, &Effort::default()).unwrap().0);
        let mut history = vec![(head.checkpoint, model.clone())];
        for step in 0..30 {
            if random.u8(..3) == 0 {
                let (target, then) = history[random.usize(..history.len())].clone();
                (head, model) = (roll_back(&mut workspace, head, target), then);
            } else {
                (0..random.usize(1..6)).for_each(|_| mutate(&mut random, &workspace.top, &mut model));
                if step % 10 == 0 {
                    // Long enough for the scan to start trusting its cache.
                    std::thread::sleep(Duration::from_millis(60));
                }
                let full_scan_after = [Duration::ZERO, Duration::MAX][seed as usize % 2];
                head = workspace.quick_checkpoint(head, full_scan_after, &[]).unwrap();
            }
            assert_eq!(on_disk(&workspace.top), model, "seed {seed}, step {step}");
            history.push((head.checkpoint, model.clone()));
        }
        // Accept leaves the modes of folders that the checkout already has.
        let flat = |model: Model| {
            model
                .into_iter()
                .map(|(path, thing)| (path, if let Thing::Folder(_) = thing { Thing::Folder(0) } else { thing }))
                .collect::<Model>()
        };
        let (head, receipt) = accept(&mut workspace, head, Vec::new());
        assert_eq!(flat(on_disk(&workspace.checkout)), flat(model), "seed {seed}, accept");
        undo_accept(&mut workspace, head, receipt);
        assert_eq!(on_disk(&workspace.checkout), original, "seed {seed}, undo");
    }
}

/// Takes a checkpoint on the watcher's word, and compares it with one by a scanner that remembers nothing.
#[track_caller]
fn assert_watcher_is_exact(workspace: &mut Workspace, previous: Head, what: &str) -> Head {
    let quick = workspace.quick_checkpoint(previous, Duration::MAX, &[]).unwrap();
    let watching = (std::mem::take(&mut workspace.scanner), std::mem::take(&mut workspace.counter));
    let full = workspace.checkpoint(previous).unwrap();
    assert_eq!(quick, full, "{what}: {:?}", workspace.effects(quick.files, full.files));
    (workspace.scanner, workspace.counter) = watching;
    quick
}

#[test]
fn the_watcher_agrees_with_a_fresh_scan_through_moves_links_and_changing_rules() {
    for seed in seeds() {
        let (mut random, (_folder, mut workspace)) = (Rng::with_seed(seed), scratch());
        workspace.limits = Limits { untracked_bytes: 12, ignored_bytes: 6 };
        let (mut head, top) =
            (create_first(&mut workspace, None, None, &Effort::default()).unwrap().0, workspace.top.clone());
        let outside = top.with_file_name("outside");
        for step in 0..40 {
            for _ in 0..random.usize(1..5) {
                let mut path =
                    || (0..random.usize(1..4)).fold(top.clone(), |path, _| path.join(["a", "b"][random.usize(..2)]));
                let (one, other) = (path(), path());
                let rule = ["", "a", "b/", "/a/b", "*\n!a"][random.usize(..5)];
                let git = |folder: &Path, arguments: &[&str]| workspace.git.run(folder, arguments).map(|_| ()).ok();
                // Many of these fail, as when a path is missing; the rest are what matters.
                let _ = match random.u8(..20) {
                    0..4 => fs::create_dir_all(&one).ok(),
                    4..9 => fs::write(&one, "x".repeat(random.usize(..20))).ok(),
                    9 | 10 => fs::rename(&one, &other).ok(),
                    11 => fs::rename(&one, &outside).or_else(|_| fs::rename(&outside, &one)).ok(),
                    12 => fs::remove_dir_all(&one)
                        .and_then(|()| fs::create_dir(&one))
                        .or_else(|_| fs::remove_file(&one))
                        .ok(),
                    13 => fs::hard_link(&one, one.with_file_name("link"))
                        .and_then(|()| fs::write(one.with_file_name("link"), rule))
                        .ok(),
                    14 => fs::write(one.with_file_name(".gitignore"), rule).ok(),
                    15 => fs::write(top.join(".git/info/exclude"), rule).ok(),
                    16 => git(&top, &["add", "--force", "--", &one.to_string_lossy()]),
                    17 => git(&top, &["read-tree", "--empty"]),
                    18 if step > 30 => git(&one, &["init", "--quiet", "--template="]),
                    _ => fs::remove_file(one.with_file_name(".gitignore")).ok(),
                };
            }
            if step % 10 == 5 {
                std::thread::sleep(Duration::from_millis(60));
            }
            head = assert_watcher_is_exact(&mut workspace, head, &format!("seed {seed}, step {step}"));
        }
    }
}

#[test]
fn the_watcher_survives_a_flood_a_replaced_top_and_a_link_from_outside() {
    let (_folder, mut workspace) = scratch();
    let (mut head, top) =
        (create_first(&mut workspace, None, None, &Effort::default()).unwrap().0, workspace.top.clone());
    let (file, outside) = (top.join("quiet/file"), top.with_file_name("outside"));
    let mut check = |what: &str| {
        // Settled, so that only an event or a new stamp can have the file read again.
        std::thread::sleep(Duration::from_millis(60));
        let before = head;
        head = assert_watcher_is_exact(&mut workspace, head, what);
        assert_ne!(head.files, before.files, "{what}");
    };
    fs::create_dir(top.join("quiet")).unwrap();
    fs::write(&file, "first").unwrap();
    check("a new folder");

    // Two files in turn, since the kernel merges an event with the one before it.
    let noisy = ["one", "two"].map(|name| File::create(top.join(name)).unwrap());
    (0..40_000).for_each(|turn| noisy[turn % 2].write_all_at(b"x", 0).unwrap());
    fs::write(&file, "lost in the overflow").unwrap();
    check("an overflow");

    fs::rename(top.parent().unwrap(), top.parent().unwrap().with_file_name("moved")).unwrap();
    fs::create_dir_all(top.join("quiet")).unwrap();
    fs::write(&outside, "linked").unwrap();
    check("another top");
    fs::hard_link(&outside, &file).unwrap();
    check("a link");
    fs::write(&outside, "written from outside").unwrap();
    check("a write through the link");
}

#[test]
fn a_full_scan_finds_what_the_watcher_cannot_see() {
    let (_folder, mut workspace) = scratch();
    fs::write(workspace.checkout.join("file"), "first").unwrap();
    let start = create_first(&mut workspace, None, None, &Effort::default()).unwrap().0;
    let head = workspace.checkpoint(start).unwrap();
    let outside = workspace.top.with_file_name("outside");
    fs::hard_link(workspace.top.join("file"), &outside).unwrap();
    fs::write(&outside, "second").unwrap();
    let scanned = workspace.quick_checkpoint(head, Duration::ZERO, &[]).unwrap();
    assert_eq!(workspace.effects(head.files, scanned.files).unwrap().len(), 1);
}

#[test]
fn accepting_any_subset_of_hunks_changes_no_other_byte_and_undo_restores_all() {
    for seed in seeds() {
        let (mut random, (_folder, mut workspace)) = (Rng::with_seed(seed), scratch());
        let mut serial = 0;
        let mut lines = |random: &mut Rng, count: usize| {
            let line = |_| {
                serial += 1;
                [format!("line {serial} ").as_bytes(), [&b"\n"[..], b"\r\n", b"\xe9\rx\n"][random.usize(..3)]].concat()
            };
            (0..count).flat_map(line).collect::<Vec<u8>>()
        };
        // A file is stretches that nobody touches, each followed by an old and a new version of some lines.
        let mut parts = Vec::new();
        for index in 0..random.usize(2..8) {
            let (removed, added) = [(0, 2), (2, 0), (1, 1), (3, 1)][random.usize(..4)];
            let kept = if index == 0 && random.bool() { 0 } else { 7 };
            parts.push([lines(&mut random, kept), lines(&mut random, removed), lines(&mut random, added)]);
        }
        if random.bool() {
            parts.last_mut().unwrap()[1..].iter_mut().for_each(|version| _ = version.pop());
        }
        let text = |is_new: &dyn Fn(usize) -> bool| {
            parts
                .iter()
                .enumerate()
                .flat_map(|(index, part)| [&part[0][..], &part[1 + usize::from(is_new(index))]].concat())
                .collect::<Vec<u8>>()
        };
        let [theirs, ours] = [&workspace.checkout, &workspace.top].map(|top| top.join("file.txt"));
        fs::write(&theirs, text(&|_| false)).unwrap();
        fs::write(workspace.checkout.join("other.txt"), "untouched").unwrap();
        let (original, start) =
            (on_disk(&workspace.checkout), create_first(&mut workspace, None, None, &Effort::default()).unwrap().0);
        fs::write(&ours, text(&|_| true)).unwrap();
        fs::write(workspace.top.join("other.txt"), "not picked").unwrap();
        let mut head = workspace.checkpoint(start).unwrap();

        let history = History { store: workspace.store.clone(), workspace: workspace.top.clone() };
        let (mut pending, mut receipts): (Vec<usize>, Vec<_>) = ((0..parts.len()).collect(), Vec::new());
        for _ in 0..2 {
            let files = history.review(Span::SinceBase(head.checkpoint), &BTreeMap::new(), false, &[]).unwrap();
            let chosen: Vec<usize> = (0..pending.len()).filter(|_| random.bool()).collect();
            if !chosen.is_empty() {
                assert_eq!(files[0].hunks.len(), pending.len(), "seed {seed}");
                let picks: Vec<_> = chosen.iter().flat_map(|&hunk| files[0].picks(Some(hunk))).collect();
                let (landed, receipt) = accept(&mut workspace, head, picks);
                head = landed;
                receipts.push(receipt);
                chosen.iter().rev().for_each(|&hunk| _ = pending.remove(hunk));
            }
            assert_eq!(fs::read(&theirs).unwrap(), text(&|index| !pending.contains(&index)), "seed {seed}");
            assert_eq!(fs::read(workspace.checkout.join("other.txt")).unwrap(), b"untouched");
        }
        for receipt in receipts.into_iter().rev() {
            head = undo_accept(&mut workspace, head, receipt);
        }
        assert_eq!((on_disk(&workspace.checkout), head.base), (original, start.base), "seed {seed}");
    }
}
