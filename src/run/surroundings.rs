//! What a run works with besides its files: its set-up, its ports, and its agent's allowance.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{ObjectId, RunId, Timestamp};

const FIRST_PORT: u16 = 20_000;
const PORTS_PER_RUN: u16 = 10;
/// They end below the ports that systems hand out by themselves.
/// After this many runs the ranges are used again, starting from the first.
const PORT_RANGES: u64 = 1200;

/// Where the project's `setup` commands stand in a workspace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    #[default]
    Untried,
    /// What they installed and built belongs to other files.
    Due,
    Done,
    /// They are tried again once the files differ from these.
    Failed(ObjectId),
    TornDown,
}

/// A rate or usage limit that the run is waiting out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throttle {
    pub said: String,
    /// When the limit resets, if the agent told.
    pub resets: Option<Timestamp>,
    pub retry: Timestamp,
}

/// How far the checkout has moved on since a run's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lag {
    pub run: RunId,
    pub files: usize,
    pub commits: usize,
    /// It is compared with its parents' unaccepted changes too.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub has_parents: bool,
}

impl Lag {
    pub fn label(&self, has_verdict: bool) -> String {
        let commits = Some(self.commits).filter(|&commits| commits > 0);
        let commits = commits.map(|commits| format!("{}, ", crate::text::count(commits, "commit"))).unwrap_or_default();
        let verdict = if has_verdict { "; its verdict was for older files" } else { "" };
        let upstream = if self.has_parents { "its parents and your checkout" } else { "your checkout" };
        format!("{commits}{} behind {upstream}{verdict}", crate::text::count(self.files, "file"))
    }
}

impl RunId {
    pub fn ports(self) -> RangeInclusive<u16> {
        let first = FIRST_PORT + (self.0 % PORT_RANGES) as u16 * PORTS_PER_RUN;
        first..=first + PORTS_PER_RUN - 1
    }
}
