//! The one error type: what went wrong, and what the user can do about it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ProblemOnWire", into = "ProblemOnWire")]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
    pub kind: ProblemKind,
}

/// What code may act on. The cause and the remedy are only for people to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// The command was wrong as typed, so it exits 2 instead of 1.
    Usage,
    /// The connection to the supervisor ended.
    Disconnected,
    HostUnreachable,
    /// An agent's program was not found.
    NotInstalled,
    WorkspaceGone,
    /// A stored object is missing or altered.
    Damaged,
    /// A file changed between being read and being replaced.
    ChangedMeanwhile,
    /// Kubernetes has refused, and will again.
    Cluster,
    /// The changes of a run's parents do not merge.
    ParentsConflict,
    /// A run's changes do not apply to the commit that they were to go on.
    Misfit,
    #[default]
    #[serde(other)]
    Other,
}

/// Clients of the first release know no kinds, and read `usage` instead.
#[derive(Serialize, Deserialize)]
struct ProblemOnWire {
    cause: String,
    remedy: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    usage: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<ProblemKind>,
}

impl From<ProblemOnWire> for Problem {
    fn from(ProblemOnWire { cause, remedy, usage, kind }: ProblemOnWire) -> Self {
        Self { cause, remedy, kind: if usage { ProblemKind::Usage } else { kind.unwrap_or_default() } }
    }
}

impl From<Problem> for ProblemOnWire {
    fn from(Problem { cause, remedy, kind }: Problem) -> Self {
        let usage = kind == ProblemKind::Usage;
        Self { cause, remedy, usage, kind: Some(kind).filter(|&kind| kind != ProblemKind::Other) }
    }
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), kind: ProblemKind::Other }
    }

    pub fn usage(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(cause, remedy).of_kind(ProblemKind::Usage)
    }

    pub fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }

    pub fn is(&self, kind: ProblemKind) -> bool {
        self.kind == kind
    }

    /// A fault of ours rather than of the user's input.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(
            format!("Foredeck failed internally: {cause}"),
            "Try again. If it keeps happening, report it with the output of `foredeck doctor --report`.",
        )
    }

    /// Puts what was being attempted in front of the cause.
    pub fn during(self, attempt: &str) -> Self {
        Self { cause: format!("{attempt}: {}", self.cause), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n{}", self.cause, self.remedy)
    }
}

impl std::error::Error for Problem {}

/// The remedy, if the error means that the machine has run out of something, whatever was being done.
pub fn shortage(error: &std::io::Error) -> Option<&'static str> {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    match error.raw_os_error() {
        _ if matches!(error.kind(), StorageFull | QuotaExceeded) => Some("Free some disk space, then try again."),
        Some(libc::EMFILE | libc::ENFILE) => Some(
            "The supervisor has reached the limit on open files. Lower `idle_seconds` or `max_running`, or raise the \
             hard limit (`ulimit -Hn`); then run `foredeck shutdown`.",
        ),
        _ => None,
    }
}

pub trait FileContext<T> {
    /// Names the operation and the path that an I/O error belongs to.
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> FileContext<T> for Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        self.map_err(|error| {
            let error: std::io::Error = error.into();
            let remedy = shortage(&error).unwrap_or(match error.kind() {
                PermissionDenied | ReadOnlyFilesystem => "Check its owner and permissions, then try again.",
                _ => "Check that path, then try again.",
            });
            Problem::new(format!("cannot {verb} {}: {error}", path.display()), remedy)
        })
    }
}
