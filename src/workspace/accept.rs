//! Writing a merge into the user's checkout, all or nothing.
//!
//! The receipt (what each path held and will hold) is saved first, and a marker file names it.
//! The journal's `Accepted` event is the point of no return: a marker found without that event
//! means a crash, and the written files are put back.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::restore::{keep_overwritten, reversals};
use super::store::Store;
use super::tree::{Difference, Node};
use super::write::{self, Blobs, Flush};
use crate::problem::{FileContext, Problem, Result};
use crate::run::ObjectId;

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    /// Makes two equal accepts two receipts, which `settle` must tell apart.
    pub at: u64,
    /// What each path of the checkout held before and after.
    pub writes: Vec<Difference>,
    /// How the base moved.
    pub accepted: Vec<Difference>,
}

pub struct Landing<'a> {
    pub store: &'a Store,
    pub checkout: &'a Path,
    pub marker: PathBuf,
}

impl Landing<'_> {
    /// Gives the receipt. Call [`Self::settle`] once the journal has it.
    pub fn write(&self, receipt: &Receipt, blobs: Blobs<'_>) -> Result<ObjectId> {
        let (writes, receipt) = (&receipt.writes, self.store.put_json(receipt)?);
        keep_overwritten(self.store, self.checkout, writes)?;
        self.store.make_durable([receipt].into_iter())?;
        File::create(&self.marker)
            .and_then(|mut marker| marker.write_all(receipt.to_string().as_bytes()).and_then(|()| marker.sync_all()))
            .at("write", &self.marker)?;
        if let Err(problem) = write::apply(self.checkout, writes, blobs, Flush::EachFile) {
            self.settle(None).map_err(|second| {
                Problem::new(
                    format!("{}; putting the other files back failed too: {}", problem.cause, second.cause),
                    "Fix that, then run `foredeck shutdown`: they are put back when Foredeck next starts.",
                )
            })?;
            return Err(problem.during("the checkout was left as it was"));
        }
        Ok(receipt)
    }

    /// Finishes an accept that the journal holds, and takes back one that it does not.
    pub fn settle(&self, recorded: Option<ObjectId>) -> Result<()> {
        let Ok(text) = fs::read_to_string(&self.marker) else { return Ok(()) };
        if let Some(receipt) = text.parse().ok().filter(|&receipt| Some(receipt) != recorded) {
            self.take_back(&self.store.get_json::<Receipt>(receipt)?.writes)?;
        }
        fs::remove_file(&self.marker).at("remove", &self.marker)
    }

    fn take_back(&self, writes: &[Difference]) -> Result<()> {
        let reversals = reversals(self.store, self.checkout, writes)?;
        // On a full disk: what frees space goes first, then what needs it for a moment, one file at a time.
        let is_file = |node: Option<Node>| node.is_some_and(|node| !node.is_folder());
        let (removals, rest): (Vec<_>, Vec<_>) = reversals.into_iter().partition(|it| it.after.is_none());
        let (swaps, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(|it| is_file(it.before) && is_file(it.after));
        let blobs = Blobs { store: self.store, unsaved_in: self.checkout };
        let mut rounds = [&removals[..]].into_iter().chain(swaps.chunks(1)).chain([&rest[..]]);
        rounds.try_for_each(|round| write::apply(self.checkout, round, blobs, Flush::EachFile))
    }
}
