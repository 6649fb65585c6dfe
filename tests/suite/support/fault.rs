//! Stops a supervisor at one of the points that `src/fault.rs` describes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Output, Stdio};

use super::{World, eventually, write};

/// The stages of a transaction, in order.
pub const STAGES: [&str; 6] = ["announced", "removed", "staged", "exchanged", "written", "recorded"];

pub struct Fault {
    file: PathBuf,
    reached: PathBuf,
}

impl Fault {
    /// `action` is `abort`, `panic` or `wait`. It is called off, and a waiting supervisor goes on, when this is dropped.
    pub fn set(world: &World, point: &str, action: &str) -> Self {
        let [file, reached, draft] = ["fault", "fault.reached", "fault.draft"].map(|name| world.root.join(name));
        write(&draft, format!("{point} {action}"));
        fs::rename(draft, &file).unwrap();
        Self { file, reached }
    }

    pub fn is_reached(&self) -> bool {
        self.reached.exists()
    }

    /// Waits until the point is reached, or the command has ended without that.
    pub fn stops(&self, command: &mut Child) -> bool {
        eventually("the fault", || (self.is_reached() || command.try_wait().unwrap().is_some()).then_some(()));
        self.is_reached()
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
        let _ = fs::remove_file(&self.reached);
    }
}

pub fn spawn(world: &World, arguments: &[impl AsRef<str>]) -> Child {
    let arguments: Vec<_> = arguments.iter().map(AsRef::as_ref).collect();
    world.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Runs a command, and calls `meanwhile` while the supervisor waits at `point`.
pub fn hold_at(world: &World, point: &str, arguments: &[&str], meanwhile: impl FnOnce()) -> Output {
    let (fault, mut command) = (Fault::set(world, point, "wait"), spawn(world, arguments));
    assert!(fault.stops(&mut command), "{arguments:?} never got to {point}");
    meanwhile();
    drop(fault);
    command.wait_with_output().unwrap()
}

/// Runs a command during which the supervisor is killed at `point`.
pub fn crash_at(world: &World, point: &str, arguments: &[&str]) {
    let fault = Fault::set(world, point, "abort");
    assert!(!world.command(arguments).output().unwrap().status.success());
    assert!(fault.is_reached(), "{arguments:?} never got to {point}");
}

/// The temporary files beside a path are named after this.
pub fn hash_of(path: &Path) -> String {
    blake3::hash(path.to_str().unwrap().as_bytes()).to_string()
}
