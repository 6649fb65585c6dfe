//! Errors of system calls, with what was being tried.

use std::io;

/// Puts what was being done in front of an error.
pub(super) fn during<T, E: Into<io::Error>>(attempt: impl std::fmt::Display, result: Result<T, E>) -> io::Result<T> {
    result.map_err(|error| {
        let error: io::Error = error.into();
        io::Error::new(error.kind(), format!("cannot {attempt}: {error}"))
    })
}

pub(super) fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
