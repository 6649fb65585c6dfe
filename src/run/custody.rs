//! Who wrote a run's files, who may write them now, and what accept does not take.

use serde::{Deserialize, Serialize};

use super::{ChangeSize, CheckpointId, FilePath, ObjectId};

/// The newest checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub checkpoint: CheckpointId,
    pub files: ObjectId,
    pub base: ObjectId,
    /// How far it is from its base.
    pub unaccepted: ChangeSize,
}

/// A new head, as the journal records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewHead {
    #[serde(flatten)]
    pub head: Head,
    /// Set if a transaction wrote the workspace. Once this is in the journal, the transaction is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<ObjectId>,
    /// Set if the list has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out: Option<Vec<LeftOut>>,
    /// The files in which a sync's conflict is still open. Set if that list has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflicts: Option<Vec<String>>,
}

impl From<Head> for NewHead {
    fn from(head: Head) -> Self {
        Self { head, receipt: None, left_out: None, conflicts: None }
    }
}

/// In whose name a step was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Agent,
    User,
    Setup,
    Check,
    Preview,
    Teardown,
    Foredeck,
}

/// A program of the project's or the user's that Foredeck runs in a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScriptKind {
    Setup,
    Check,
    /// The tests, run on the run's base with its changes taken out for the moment.
    Recount,
    /// The tests, run with a part of the run's changes taken out for the moment.
    Experiment,
    Preview,
    Teardown,
}

impl From<ScriptKind> for Author {
    fn from(script: ScriptKind) -> Self {
        match script {
            ScriptKind::Setup => Self::Setup,
            ScriptKind::Check | ScriptKind::Recount | ScriptKind::Experiment => Self::Check,
            ScriptKind::Preview => Self::Preview,
            ScriptKind::Teardown => Self::Teardown,
        }
    }
}

/// The journal's note that a script has the workspace, so that what it wrote can be set aside even after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    /// The files as they were before the script began.
    #[serde(flatten)]
    pub clean: Head,
    /// The first release did not record this.
    #[serde(default)]
    pub to: Option<ScriptKind>,
    /// The tree that the script is given instead of the run's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<ObjectId>,
}

/// Something in a workspace that accept takes only if it is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeftOut {
    /// A folder's path ends in a slash.
    pub path: String,
    pub why: WhyLeftOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyLeftOut {
    Ignored,
    /// A git worktree inside the workspace, with work of its own.
    Worktree,
    /// The set-up made the file, and it was edited afterwards.
    Setup,
    /// It was written while a script had the workspace, and the earlier version was put back.
    SetAside,
    /// The agent's git command took work of the user's out of the workspace: uncommitted, or in commits that it left behind.
    Uncommitted,
    Unreadable,
}

impl WhyLeftOut {
    /// Whether naming the path `named` takes this file. Nobody who names a folder means to lose their own work in it.
    pub fn is_taken_by(self, file: &FilePath, named: &FilePath) -> bool {
        if self == Self::Uncommitted { file.as_path() == named.as_path() } else { file.is_within(named) }
    }
}

impl LeftOut {
    /// Whether deleting the workspace would lose it. The user's own work is still in their checkout.
    pub fn is_only_copy(&self) -> bool {
        self.why != WhyLeftOut::Uncommitted
    }

    pub fn label(&self) -> String {
        let why = match self.why {
            WhyLeftOut::Ignored => "ignored by git",
            WhyLeftOut::Worktree => "a git worktree inside the workspace",
            WhyLeftOut::Setup => "an edit to a file that the set-up made",
            WhyLeftOut::SetAside => "written while a script ran, and set aside",
            WhyLeftOut::Uncommitted => "git removed your own or accepted work on it; your checkout keeps that",
            WhyLeftOut::Unreadable => "cannot be read",
        };
        format!("{} ({why})", self.path)
    }

    /// What accept says on taking it, where that is something other than the file in the workspace.
    pub fn notice_when_taken(&self) -> Option<String> {
        let what = match self.why {
            WhyLeftOut::SetAside => "the version that was set aside",
            WhyLeftOut::Uncommitted => "the removal of your work on it",
            WhyLeftOut::Ignored | WhyLeftOut::Worktree | WhyLeftOut::Setup | WhyLeftOut::Unreadable => return None,
        };
        Some(format!("You named {}, so this includes {what}.", self.path))
    }

    pub fn line(&self) -> String {
        format!("Left out: {}", self.label())
    }
}

/// What to add to a verdict that was reached with these files left out. Nothing if they cannot have affected it.
pub fn verdict_caveat(left_out: &[LeftOut]) -> Option<String> {
    // What was set aside is neither among the files that were checked nor in the checkout.
    let (extra, lacking): (Vec<_>, Vec<_>) =
        left_out.iter().filter(|it| it.why != WhyLeftOut::SetAside).partition(|it| it.is_only_copy());
    let [extra, lacking] = [extra, lacking].map(|files| {
        let paths: Vec<_> = files.iter().map(|it| &it.path).collect();
        (!paths.is_empty()).then(|| crate::text::name_some(&paths, 3))
    });
    let extra = extra.map(|paths| format!("may rest on {paths}, which accept leaves out"));
    let lacking = lacking.map(|paths| format!("was reached without your changes to {paths}"));
    extra.into_iter().chain(lacking).reduce(|extra, lacking| format!("{extra}, and {lacking}"))
}
