//! Lets a test stop the supervisor at an exact place. A release build has none of this.
//!
//! The file that `FOREDECK_FAULT` names holds a point's name and `abort`, `panic` or `wait`. The first thread to reach
//! that point renames the file to end in `.reached`, and then does so; `wait` lasts until that file is removed.

pub const VARIABLE: &str = "FOREDECK_FAULT";

#[cfg(not(debug_assertions))]
pub fn point(_: &str) {}

#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::path::PathBuf;
    use std::sync::LazyLock;

    static FILE: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os(VARIABLE).map(PathBuf::from));
    let Some(file) = &*FILE else { return };
    let (text, reached) = (std::fs::read_to_string(file).unwrap_or_default(), file.with_added_extension("reached"));
    match text.split_once(' ') {
        Some((point, _)) if point != name || std::fs::rename(file, &reached).is_err() => {}
        Some((_, "abort")) => {
            _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
        }
        Some((_, "panic")) => panic!("a test asked for this at `{name}`"),
        _ => {
            while reached.exists() && !text.is_empty() {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
    }
}
