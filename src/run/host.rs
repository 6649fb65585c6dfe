//! Runs on another machine, and what is sent there for them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{FilePath, ObjectId, RunId, Sequence, is_default};

/// Where a run on a host is.
///
/// While it is *away*, the host's journal leads and this one copies it. While it is *home*, this journal leads, and
/// none of its programs run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mirror {
    /// Its id on the host. Zero while it is on its way there.
    pub run: RunId,
    /// The host's copy of the project.
    pub guest: PathBuf,
    /// The newest of the host's records that has been copied.
    pub sequence: Sequence,
    /// Why the host cannot be reached, while it cannot.
    pub outage: Option<String>,
    /// Whether this machine has all of its checkpoints. The first release did not copy them.
    #[serde(skip_serializing_if = "is_default")]
    pub has_files: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_home: bool,
    /// Set when the workspace has moved.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<String>,
    /// How often it has been handed to its host with its history.
    #[serde(skip_serializing_if = "is_default")]
    pub trips: u32,
    /// How many of the host's next records only repeat that history.
    #[serde(skip_serializing_if = "is_default")]
    pub echo: usize,
    /// A copy on the host that could not be told when the run came home.
    #[serde(skip_serializing_if = "is_default")]
    pub abandoned: Option<RunId>,
    /// The pods that could not be reached when the run came home. They may hold work that no checkpoint has.
    #[serde(skip_serializing_if = "is_default")]
    pub left_pods: Vec<String>,
}

impl Mirror {
    pub fn is_on_its_way(&self) -> bool {
        !self.is_home && self.run == RunId::default()
    }
}

/// What a host keeps of a run that was handed to it, so that the sender knows the run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// Its id on the user's machine.
    pub run: RunId,
    pub trip: u32,
    /// How many records came along after the first.
    pub records: usize,
}

/// A checkout as stored objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    pub tree: ObjectId,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// The pieces of a git pack with the commits that the host lacked.
    pub pack: Vec<ObjectId>,
    /// Where a shallow clone's history ends.
    pub shallow: Option<String>,
    pub object_format: String,
    /// The user's ignore rules that lie outside the project's files.
    pub excludes: String,
    /// Tracked although ignore rules match them. Some may not be committed yet.
    pub forced: Vec<FilePath>,
    /// Ignored files that the user has agreed to send.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored: Vec<ParcelFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParcelFile {
    pub path: FilePath,
    pub mode: u32,
    pub content: ObjectId,
}
