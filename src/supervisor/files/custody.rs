//! Who may write a run's files now.

use crate::run::{Author, Loan, Run, ScriptKind};
use crate::workspace::Lending;

/// Who has the workspace while no script does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Agent,
    User,
}

impl From<Holder> for Author {
    fn from(holder: Holder) -> Self {
        match holder {
            Holder::Agent => Self::Agent,
            Holder::User => Self::User,
        }
    }
}

pub enum Custody {
    /// There is no workspace on this machine: not yet, or because the run is on a host.
    Absent,
    Held(Holder),
    Lent {
        loan: Loan,
        from: Holder,
        /// Lost in a crash.
        lending: Option<Lending>,
        /// False once the script has ended, for as long as its writes have not been set aside.
        is_running: bool,
    },
    /// The workspace was deleted, and can be made again from the newest checkpoint.
    Freed,
}

impl Custody {
    /// As the journal has it. No process of the run outlives its task, so no script is running.
    pub fn of(run: &Run) -> Self {
        let holder = if run.phase.is_active() || !run.unsaved.is_empty() { Holder::Agent } else { Holder::User };
        match run.loan {
            _ if run.head.is_none() || run.is_away() => Self::Absent,
            _ if run.is_freed => Self::Freed,
            Some(loan) => Self::Lent { loan, from: holder, lending: None, is_running: false },
            None => Self::Held(holder),
        }
    }

    /// Whether a script has it and must not be disturbed. A preview gives way to whoever needs the files.
    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::Lent { loan, is_running: true, .. } if loan.to != Some(ScriptKind::Preview))
    }
}

/// The permission to launch one script. Only the holder of the workspace gives one out.
#[must_use]
pub struct Lease(pub(super) ScriptKind);

impl Lease {
    pub fn script(&self) -> ScriptKind {
        self.0
    }
}
