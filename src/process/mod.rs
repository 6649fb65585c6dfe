//! Starting other programs, and making sure that all they start ends with them.

mod environment;
mod group;
pub mod keeper;
mod kept;
pub mod landlock;
#[cfg(target_os = "macos")]
mod macos;
mod pty;
mod relocation;
mod script;
pub mod table;
mod writers;

pub use environment::{Environment, WITHHELD, is_listed};
pub use group::Group;
pub use kept::{Kept, Launcher, describe_exit, end_leftovers};
pub use pty::{Pty, TerminalSize, run_in_terminal};
pub use relocation::Relocation;
pub use script::{Script, ScriptEvent};
pub use writers::{Writer, find_writer};

/// Milliseconds since the Unix epoch.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// "14:05" in the user's time zone, with the day if that is not today.
pub fn clock_time(milliseconds: u64) -> String {
    let local = |at: u64| {
        jiff::Timestamp::from_millisecond(at as i64).unwrap_or_default().to_zoned_datetime(jiff::tz::TimeZone::system())
    };
    let (then, today) = (local(milliseconds), local(now()).date());
    then.strftime(if then.date() == today { "%H:%M" } else { "%a %-d %b %H:%M" }).to_string()
}

/// 32 bytes that nobody can guess.
pub fn random_id() -> crate::problem::Result<crate::run::ObjectId> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| crate::run::ObjectId(bytes)).map_err(crate::problem::Problem::internal)
}

/// Glibc keeps what a burst of events has freed, several MB for each thread, unless it is asked to give it back.
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks each heap that it trims.
    tokio::task::spawn_blocking(|| unsafe { libc::malloc_trim(0) });
}

/// Runs work that blocks, such as a scan or a git command, away from the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> crate::problem::Result<T> + Send + 'static,
) -> crate::problem::Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(crate::problem::Problem::internal)?
}
