//! A workspace that was set up in advance, and the start of a run from it.
//!
//! What a set-up makes is full of absolute paths. So a spare is made at the very path that its run will have, and is
//! only parked beside that. No agent ever has it before that run's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::changes::changed_files;
use super::cleanup::{SNAPSHOT, SPARE, remove_folder, remove_in_background};
use super::cloning::{Cloner, share_blocks};
use super::effort::Effort;
use super::installations::Installation;
use super::output::{Lending, plan_set_aside, plan_set_aside_rules};
use super::scan::Scanner;
use super::source::Source;
use super::tree::{Scope, compare, lookup};
use super::working_copy::Workspace;
use super::write::BACKDATING;
use crate::problem::{FileContext, Problem, ProblemKind, Result};
use crate::run::{CheckpointId, FilePath, Head, Loan, ObjectId, ScriptKind};

/// Tools and unpinned packages move on, which no file of the project shows.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// A set-up that uses these makes something that fits one run or one moment only.
const RUN_VARIABLES: &str = "FOREDECK_(RUN|PORT|CHECKOUT)";
/// A script that skips its work where packages exist.
const SKIPS_WORK: &str = r#"-[def] +"?([^ ]*/)?(node_modules|\.?venv|target)"#;
/// In a `package.json`: a package that is a copy of the project's own code.
const COPIED_PACKAGE: &str = r#"": *"file:|"injected""#;
const ALL_BUT_PROSE: &[&str] = &[":!*.md", ":!.foredeck.toml"];

/// What a set-up's result depends on besides the files, as hashes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    /// The commands, the programs that they find, and the sandbox.
    pub tools: ObjectId,
    pub variables: ObjectId,
}

/// What a new workspace got from a spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Nothing,
    Dependencies,
    /// It needs no set-up.
    Everything,
}

/// A spare whose set-up is running.
pub struct UnfinishedSpare {
    clean: Head,
    lending: Lending,
    source: ObjectId,
    store_generation: u64,
    keeps_installations: bool,
}

#[derive(Serialize, Deserialize)]
struct Spare {
    recipe: Recipe,
    /// The digest of the snapshot that it was made from.
    source: ObjectId,
    before_setup: Head,
    head: Head,
    finished: SystemTime,
    installations: Vec<(FilePath, Installation)>,
}

/// Whether the set-up's commands, or the project's files at these git `paths`, match the pattern.
fn mentions(workspace: &Workspace, setup: &[String], pattern: &str, paths: &[&str]) -> bool {
    let in_setup = regex::Regex::new(pattern).map_or(true, |it| setup.iter().any(|command| it.is_match(command)));
    let mut search = workspace.git.command(&workspace.checkout);
    search.args(["grep", "--untracked", "-qIE", "-e", pattern, "--"]).args(paths);
    // It exits with 1 for no match. Any other failure counts as a match.
    in_setup || !search.output().is_ok_and(|output| output.status.code() == Some(1))
}

pub fn suits_any_run(workspace: &Workspace, setup: &[String]) -> bool {
    !mentions(workspace, setup, RUN_VARIABLES, ALL_BUT_PROSE)
}

fn parked(run_folder: &Path) -> PathBuf {
    run_folder.join(SPARE).join("top")
}

fn record(run_folder: &Path) -> PathBuf {
    run_folder.join(SPARE).join("spare.json")
}

impl UnfinishedSpare {
    pub fn begin(workspace: &mut Workspace, setup: &[String], effort: &Effort) -> Result<Self> {
        let (store_generation, source) = (workspace.store.generation(), Source::snapshot(workspace, None, effort)?);
        let (clean, source) = (workspace.create(&source, effort)?, source.digest(workspace)?);
        drop_snapshot(workspace)?;
        let lending = Lending::begin(workspace, clean, ScriptKind::Setup)?;
        let keeps_installations = !mentions(workspace, setup, SKIPS_WORK, ALL_BUT_PROSE)
            && !mentions(workspace, &[], COPIED_PACKAGE, &["*package.json"]);
        Ok(Self { clean, lending, source, store_generation, keeps_installations })
    }

    pub fn head(&self) -> Head {
        self.clean
    }

    /// Tidies up as after any set-up, and parks the workspace. `model` is another workspace with the same set-up.
    pub fn finish(self, workspace: &mut Workspace, recipe: Recipe, model: &Path) -> Result<()> {
        let Self { clean, lending, source, .. } = self;
        let loan = Loan { clean, to: Some(ScriptKind::Setup), shown: None };
        lending.keep_installed(workspace, clean)?;
        let now = workspace.checkpoint(clean)?;
        let now = workspace.write(&plan_set_aside_rules(workspace, now, loan)?)?.head;
        let now = workspace.write(&plan_set_aside(workspace, now, loan, Some(&lending))?)?.head;
        workspace.clear_intent()?;
        let head = workspace.without_set_aside(now)?;
        if workspace.store.generation() != self.store_generation
            || !changed_files(&workspace.store, clean.files, head.files)?.is_empty()
        {
            return Err(Problem::internal("its files could not be put back as they were before the set-up"));
        }
        let cloner = Cloner::default();
        for (path, _) in workspace.scanner.hidden() {
            let own = workspace.top.join(path.as_path());
            share_blocks(&cloner, &own, &model.join(path.as_path())).at("clone the files in", &own)?;
        }
        let installations = if self.keeps_installations { installations(workspace, clean)? } else { Vec::new() };
        let spare = Spare { recipe, source, before_setup: clean, head, finished: SystemTime::now(), installations };
        let (top, folder) = (&workspace.top, workspace.run_folder());
        crate::file::replace(&record(folder), &serde_json::to_vec(&spare).map_err(Problem::internal)?)?;
        fs::rename(top, parked(folder)).at("move", top)?;
        // A power cut must not leave empty files in a spare that passes for whole.
        #[cfg(target_os = "linux")]
        fs::File::open(folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?)).at("flush", folder)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        workspace.scanner = Scanner::default();
        Ok(())
    }
}

/// The newest scan must be of the files after the set-up.
fn installations(workspace: &Workspace, clean: Head) -> Result<Vec<(FilePath, Installation)>> {
    let mut found = BTreeMap::new();
    for (hidden, _) in workspace.scanner.hidden() {
        // A virtualenv ignores itself from within, so only what it holds is hidden.
        let at = |path: FilePath| Installation::at(&workspace.top.join(path.as_path())).map(|kind| (path, kind));
        if let Some((path, kind)) = hidden.parents().chain([hidden.clone()]).find_map(at)
            && lookup(&workspace.store, clean.files, &path)?.is_none()
        {
            found.insert(path, kind);
        }
    }
    Ok(found.into_iter().collect())
}

impl Spare {
    fn read(run_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record(run_folder)).ok()?).ok()
    }

    fn take_whole(&self, workspace: &mut Workspace) -> Result<Head> {
        workspace.make_empty()?;
        fs::rename(parked(workspace.run_folder()), &workspace.top).at("move a spare to", &workspace.top)?;
        let head = workspace.checkpoint(self.head)?;
        if head.files == self.head.files { Ok(head) } else { Err(Problem::internal("its files have changed")) }
    }

    /// Moves into the new workspace the installations that still serve. Says whether there were any.
    fn hand_down(&self, workspace: &Workspace, head: Head) -> Result<bool> {
        let changed = compare(&workspace.store, Some(self.before_setup.files), Some(head.files), Scope::Everything)?;
        let changed: Vec<_> = changed.iter().filter_map(|it| it.of_files()).map(|it| it.path).collect();
        let mut has_moved = false;
        for (path, kind) in self.installations.iter().filter(|(_, kind)| kind.outlasts(&changed)) {
            let (from, to) = (parked(workspace.run_folder()).join(path.as_path()), workspace.top.join(path.as_path()));
            let has_place = to.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
            if has_place && to.symlink_metadata().is_err() {
                kind.prune(&from)?;
                super::ignored::exclude(&workspace.git, &workspace.top, &[path.as_path().to_owned()])?;
                fs::rename(&from, &to).at("move", &from)?;
                has_moved = true;
            }
        }
        Ok(has_moved)
    }
}

/// Makes a run's first workspace from its snapshot, or else from the checkout or its revision `from`.
/// `recipe` is absent if the run has no set-up.
pub fn create_first(
    workspace: &mut Workspace,
    from: Option<&str>,
    recipe: Option<Recipe>,
    effort: &Effort,
) -> Result<(Head, Reuse)> {
    let folder = workspace.run_folder().to_owned();
    let fits = |spare: &Spare| {
        recipe.is_some_and(|it| it.tools == spare.recipe.tools)
            && spare.finished.elapsed().is_ok_and(|age| age < SHELF_LIFE)
    };
    let spare = Spare::read(&folder).filter(fits);
    // From here on the spare is no longer whole, so an attempt after a crash must do without it.
    let _ = fs::remove_file(record(&folder));
    if let Some(spare) = spare.as_ref().filter(|spare| Some(spare.recipe) == recipe)
        && Source::snapshot(workspace, from, effort)?.digest(workspace)? == spare.source
    {
        match spare.take_whole(workspace) {
            Ok(head) => return Ok((head, Reuse::Everything)),
            Err(problem) => tracing::warn!("the spare workspace is not used: {}", problem.cause),
        }
    }
    // The sandbox's copy of the git settings belongs to the spare's repository.
    remove_folder(&folder.join("sandbox"))?;
    // The new files must be younger than all that the spare has built, or a build tool would take that for theirs.
    let age = spare.as_ref().map_or(Duration::MAX, |spare| spare.finished.elapsed().unwrap_or_default());
    std::thread::sleep((BACKDATING + Duration::from_secs(1)).saturating_sub(age));
    let head = create_anew(workspace, from, effort)?;
    let kept = spare.map(|spare| spare.hand_down(workspace, head)).transpose();
    let kept = kept.inspect_err(|problem| tracing::warn!("the spare's packages are not used: {}", problem.cause));
    match kept {
        Ok(None | Some(false)) => Ok((head, Reuse::Nothing)),
        Ok(Some(true)) => Ok((workspace.checkpoint(head)?, Reuse::Dependencies)),
        Err(_) => Ok((create_anew(workspace, from, effort)?, Reuse::Nothing)),
    }
}

fn create_anew(workspace: &mut Workspace, from: Option<&str>, effort: &Effort) -> Result<Head> {
    if let Some(snapshot) = Source::snapshot_in(workspace.run_folder())? {
        return workspace.create(&snapshot, effort).or_else(|problem| match problem.is(ProblemKind::Damaged) {
            true => drop_snapshot(workspace).and(Err(Problem::new(
                "the files that were saved when the run was queued are damaged",
                "Resume the run to start it from your checkout as it is now.",
            ))),
            false => Err(problem),
        });
    }
    let generation = workspace.store.generation();
    let attempt = |workspace: &mut Workspace| workspace.create(&Source::read(workspace, from, effort)?, effort);
    // Objects that were relied on have turned out damaged. The checkout still has them all.
    attempt(workspace)
        .or_else(|problem| if workspace.store.generation() == generation { Err(problem) } else { attempt(workspace) })
}

/// Saves the checkout, or its revision `from`, for a workspace that is made later.
pub fn take_snapshot(workspace: &Workspace, from: Option<&str>, effort: &Effort) -> Result<()> {
    Source::snapshot(workspace, from, effort).map(drop)
}

fn drop_snapshot(workspace: &Workspace) -> Result<()> {
    remove_folder(&workspace.run_folder().join(SNAPSHOT))
}

/// Deletes what the first workspace was made from. The journal must have its checkpoint.
pub fn drop_sources(workspace: &Workspace) -> Result<()> {
    drop_snapshot(workspace).and_then(|()| remove_in_background(&workspace.run_folder().join(SPARE)))
}

pub fn has_sources(run_folder: &Path) -> bool {
    has_snapshot(run_folder) || run_folder.join(SPARE).exists()
}

pub fn has_snapshot(run_folder: &Path) -> bool {
    run_folder.join(SNAPSHOT).exists()
}

/// The checkpoints and trees that a run without a workspace needs in order to get one.
pub fn stored_sources(run_folder: &Path) -> Result<(Vec<CheckpointId>, Vec<ObjectId>)> {
    let heads = Spare::read(run_folder).into_iter().flat_map(|spare| [spare.before_setup, spare.head]);
    let tree = Source::snapshot_in(run_folder)?.and_then(|snapshot| snapshot.tree());
    Ok((heads.map(|head| head.checkpoint).collect(), Vec::from_iter(tree)))
}
