//! What the supervisor hands to the process that enters a sandbox. It is a file, so it holds no secret.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::problem::{Problem, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub layout: Layout,
    /// The process whose namespaces hold the run's network.
    pub network: Option<u32>,
    /// Where all programs share the machine's network, the ports that this one may connect to.
    pub ports: Vec<u16>,
    /// These are set last, so that an agent's settings cannot take them back.
    pub variables: BTreeMap<String, String>,
    /// A folder that goes in front of PATH.
    pub shims: Option<PathBuf>,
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
