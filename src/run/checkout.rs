//! Where the user's checkout stands, and how a run relates to that.

use serde::{Deserialize, Serialize};

use super::Assignment;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckoutState {
    /// Absent while HEAD is detached. During a rebase, it is the branch that is being rebased.
    pub branch: Option<String>,
    pub operation: Option<GitOperation>,
    /// Git signs commits here, and so may ask for a passphrase.
    pub signs: bool,
}

/// Something that git has begun, and that waits for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GitOperation {
    Merge,
    Rebase,
    Am,
    CherryPick,
    Revert,
}

impl GitOperation {
    /// The git command that continues or aborts it.
    pub fn command(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::Am => "am",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
        }
    }
}

impl CheckoutState {
    /// "main", "detached HEAD", "main, merge in progress".
    pub fn label(&self) -> String {
        let operation = self.operation.map(|it| format!(", {} in progress", it.command())).unwrap_or_default();
        format!("{}{operation}", self.branch.as_deref().unwrap_or("detached HEAD"))
    }

    /// A warning, if this is not the branch that the run began on.
    pub fn other_branch(&self, run: &Assignment) -> Option<String> {
        let began = run.branch.as_ref().filter(|began| self.branch.as_ref() != Some(began))?;
        let now = self.branch.as_deref().unwrap_or("a detached HEAD");
        Some(format!("Your checkout is on {now}, but {} began on {began}.", run.name))
    }
}

/// For a `path` that leads out of the project.
pub fn remedy_for_sibling(path: &str) -> String {
    format!(
        "A workspace has no neighbours. Use an absolute path for `{path}`, or in `setup` link to \"$FOREDECK_CHECKOUT/{path}\"."
    )
}
