//! The one error type: what went wrong, and what the user can do about it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
    /// The command was wrong as typed, so it exits 2 instead of 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub usage: bool,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), usage: false }
    }

    pub fn usage(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { usage: true, ..Self::new(cause, remedy) }
    }

    /// A fault of ours rather than of the user's input.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(
            format!("Foredeck failed internally: {cause}"),
            "Try again. If it keeps happening, report it with supervisor.log from Foredeck's state folder.",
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

pub trait FileContext<T> {
    /// Names the operation and the path that an I/O error belongs to.
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> FileContext<T> for Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        self.map_err(|error| {
            let error: std::io::Error = error.into();
            let remedy = match error.kind() {
                StorageFull | QuotaExceeded => "Free some disk space, then try again.",
                PermissionDenied | ReadOnlyFilesystem => "Check its owner and permissions, then try again.",
                _ => "Check that path, then try again.",
            };
            Problem::new(format!("cannot {verb} {}: {error}", path.display()), remedy)
        })
    }
}
