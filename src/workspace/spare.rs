//! A workspace that was set up in advance.
//!
//! What a set-up makes is full of absolute paths. So a spare is made at the very path that its run will have, and is
//! only parked beside that. No agent ever has it before that run's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::changes::changed_files;
use super::cleanup::SPARE;
use super::cloning::{Cloner, share_blocks};
use super::effort::Effort;
use super::installations::Installation;
use super::output::{Lending, plan_set_aside, plan_set_aside_rules};
use super::scan::Scanner;
use super::source::{Source, drop_snapshot};
use super::tree::{Scope, compare, lookup};
use super::working_copy::Workspace;
use crate::problem::{FileContext, Problem, Result};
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

/// A spare whose set-up is running.
pub struct UnfinishedSpare {
    clean: Head,
    lending: Lending,
    source: ObjectId,
    store_generation: u64,
    keeps_installations: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Spare {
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
    pub fn read(run_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record(run_folder)).ok()?).ok()
    }

    /// The run's spare, if it is fresh and was made with these tools. Either way the run has none afterwards, since
    /// an attempt after a crash would no longer find it whole.
    pub fn claim(run_folder: &Path, recipe: Option<Recipe>) -> Option<Self> {
        let spare = Self::read(run_folder);
        let _ = fs::remove_file(record(run_folder));
        spare.filter(|spare| {
            recipe.is_some_and(|it| it.tools == spare.recipe.tools)
                && spare.finished.elapsed().is_ok_and(|age| age < SHELF_LIFE)
        })
    }

    /// The digest of the snapshot that it was made from, if it was made by this recipe.
    pub fn source(&self, recipe: Option<Recipe>) -> Option<ObjectId> {
        (Some(self.recipe) == recipe).then_some(self.source)
    }

    pub fn age(&self) -> Duration {
        self.finished.elapsed().unwrap_or_default()
    }

    pub fn checkpoints(&self) -> [CheckpointId; 2] {
        [self.before_setup.checkpoint, self.head.checkpoint]
    }

    pub fn take_whole(&self, workspace: &mut Workspace) -> Result<Head> {
        workspace.make_empty()?;
        fs::rename(parked(workspace.run_folder()), &workspace.top).at("move a spare to", &workspace.top)?;
        let head = workspace.checkpoint(self.head)?;
        if head.files == self.head.files { Ok(head) } else { Err(Problem::internal("its files have changed")) }
    }

    /// Moves into the new workspace the installations that still serve. Says whether there were any.
    pub fn hand_down(&self, workspace: &Workspace, head: Head) -> Result<bool> {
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
