//! Opening paths in a sandbox that is running, for one step.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::layout::{Layout, Mount};
use super::plan::Change;
use super::survey::{Survey, real};
use crate::policy::{Need, Opening};
use crate::problem::{Problem, Result};
use crate::process::table::Table;

/// Dropping it closes the paths again.
pub struct Opened {
    executable: PathBuf,
    keeper: u32,
    paths: Vec<PathBuf>,
    /// Empty files and folders that were made in private folders, only to be mounted on. The deepest come first.
    targets: Vec<PathBuf>,
}

/// `keeper` is the process that the sandbox's first one descends from.
pub fn apply(executable: &Path, keeper: u32, change: &Change) -> Result<()> {
    let refusal = |cause: &str| Problem::new(format!("the sandbox could not be changed: {}", cause.trim()), "");
    if !cfg!(target_os = "linux") {
        return Err(refusal("Seatbelt cannot do that while a program runs"));
    }
    let process = Table::read().child_of(keeper).ok_or_else(|| refusal("the agent has gone"))?;
    let change = serde_json::to_string(change).map_err(Problem::internal)?;
    let mut command = Command::new(executable);
    let output = command.args(["contain", "change", &process.to_string(), &change]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| refusal(&error.to_string()))?;
    if output.status.success() { Ok(()) } else { Err(refusal(&String::from_utf8_lossy(&output.stderr))) }
}

/// The narrowest mount with which the need is met.
fn mount_for(layout: &Layout, Opening { path, need }: &Opening) -> Option<(PathBuf, Mount)> {
    let path = Path::new(path);
    let top = match need {
        Need::Read => Some(path).filter(|path| path.exists())?,
        Need::WriteInPlace if path.is_file() => path,
        _ => path.ancestors().skip(1).find(|folder| folder.is_dir())?,
    };
    // Nothing can be mounted in a folder that is hidden whole.
    let top = match layout.above(top) {
        Some((hidden, Mount::Hidden)) => hidden,
        _ => top,
    };
    let mount = if *need == Need::Read { Mount::ReadOnly(top.to_owned()) } else { Mount::Writable(top.to_owned()) };
    top.parent().map(|_| (top.to_owned(), mount))
}

impl Opened {
    /// `more` are mounts that go along.
    pub(super) fn new(
        executable: &Path,
        keeper: u32,
        survey: &Survey,
        openings: &[Opening],
        more: Layout,
    ) -> Result<Self> {
        let mut wanted: Vec<_> = openings.iter().filter_map(|opening| mount_for(&survey.layout, opening)).collect();
        // Where one path is both read and written, the last is the one that counts.
        wanted.sort_by_key(|(_, mount)| matches!(mount, Mount::Writable(_)));
        let mut add = more;
        wanted.into_iter().for_each(|(path, mount)| add.set(path, mount));
        let paths: Vec<_> = add.mounts().map(|(path, _)| path.to_owned()).collect();
        let is_covered = |path: &Path| paths.iter().any(|opened| path.starts_with(opened) && path != opened);
        let is_asked_for = |path: &Path| openings.iter().any(|opening| Path::new(&opening.path).starts_with(path));
        // The run's own folders stay its own, and the secrets beside what was asked for stay hidden.
        let own = survey.layout.mounts().filter(|(_, mount)| !matches!(mount, Mount::ReadOnly(_) | Mount::Link(_)));
        let own: BTreeSet<_> =
            own.map(|(path, _)| path).chain(survey.agent_folders.iter().map(PathBuf::as_path)).collect();
        let own: Vec<_> = own.into_iter().filter(|path| is_covered(path) && !is_asked_for(path)).collect();
        let is_outermost = |path: &&&Path| !own.iter().any(|other| path.starts_with(other) && other != *path);
        let keep: Vec<_> = own.iter().filter(is_outermost).map(|path| path.to_path_buf()).collect();
        for secret in
            survey.secrets.iter().map(|path| real(path)).filter(|path| is_covered(path) && !is_asked_for(path))
        {
            add.set(secret, Mount::Hidden);
        }
        let stand_ins: Vec<_> = paths.iter().filter_map(|path| survey.layout.stand_in(path)).collect();
        let targets =
            stand_ins.iter().flat_map(|path| path.ancestors().take_while(|it| it.symlink_metadata().is_err()));
        let opened =
            Self { executable: executable.to_owned(), keeper, targets: targets.map(Path::to_owned).collect(), paths };
        apply(executable, keeper, &Change { add, keep, remove: Vec::new() }).map(|()| opened)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        let remove = self.paths.iter().rev().cloned().collect();
        // It fails if the agent has gone, and the mounts with it.
        let _ = apply(&self.executable, self.keeper, &Change { remove, ..Change::default() });
        // A link that was planted meanwhile must not lead this to the user's files.
        for target in self.targets.iter().filter(|target| real(target) == **target) {
            let is_empty_file = target.metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
            let _ = if is_empty_file { fs::remove_file(target) } else { fs::remove_dir(target) };
        }
    }
}
