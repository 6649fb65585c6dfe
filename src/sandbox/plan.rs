//! What the supervisor hands to the process that enters a sandbox. It is a file, so it holds no secret.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::problem::{Problem, Result};
use crate::process::Launcher;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    pub network: Connectivity,
    /// Where all programs share the machine's network, the ports that this one may connect to.
    pub ports: Vec<u16>,
    /// These are set last, so that an agent's settings cannot take them back.
    pub variables: BTreeMap<String, String>,
    /// A folder that goes in front of PATH.
    pub shims: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Connectivity {
    #[default]
    Offline,
    /// The run's own network, which this process holds.
    HeldBy(u32),
    Machine,
}

/// Mounts to add to a sandbox that is running, and to take away again.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub add: Layout,
    /// These stay as they are inside, although an added mount lies above them.
    pub keep: Vec<PathBuf>,
    pub remove: Vec<PathBuf>,
}

/// A login shell sets PATH anew. The profile in the private home folder then puts this variable back in front.
pub const PATH_VARIABLE: &str = "FOREDECK_PATH";

/// The words that start a program by the plan at `path`.
pub fn wrapper(executable: &Path, path: &Path) -> Vec<OsString> {
    vec![executable.into(), "contain".into(), "enter".into(), path.into(), "--".into()]
}

/// Has read-only mounts limit the launcher's writes, instead of Landlock. Nothing is hidden, and the network stays open.
pub fn limit_writes_by_mounts(launcher: &mut Launcher, run_folder: &Path) -> Result<()> {
    let (mut plan, path) =
        (Plan { network: Connectivity::Machine, ..Plan::default() }, run_folder.join("sandbox/writes.json"));
    // The sandbox has devices of its own.
    let writable = std::mem::take(&mut launcher.writable).into_iter().filter(|path| !path.starts_with("/dev"));
    writable.filter_map(|path| path.canonicalize().ok()).for_each(|path| plan.layout.share(&path));
    launcher.wrapper = wrapper(&launcher.executable, &path);
    plan.save(&path)
}

impl Plan {
    pub fn save(&self, path: &Path) -> Result<()> {
        crate::file::replace(path, &serde_json::to_vec(self).map_err(Problem::internal)?)
    }

    pub fn apply_variables(&self, command: &mut std::process::Command) {
        command.envs(&self.variables);
        if let Some(shims) = &self.shims {
            let path = format!("{}:{}", shims.display(), std::env::var("PATH").as_deref().unwrap_or("/usr/bin:/bin"));
            command.env("PATH", &path).env(PATH_VARIABLE, &path);
        }
    }
}
