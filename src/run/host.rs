//! Runs on another machine, and what is sent there for them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{FilePath, ObjectId, RunId, Sequence};

/// Where the real run is, of which this one is a mirror.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mirror {
    pub run: RunId,
    /// The host's copy of the project.
    pub guest: PathBuf,
    /// The newest of the host's records that has been copied.
    pub sequence: Sequence,
    /// Why the host cannot be reached, while it cannot.
    pub outage: Option<String>,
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
}
