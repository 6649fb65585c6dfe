//! A supervisor that is this test's own child, and what can be seen once it is dead.

use std::fs::{self, File};
use std::process::Child;

use serde_json::Value;

use crate::support::{World, eventually};

pub struct Victim(Child);

impl Victim {
    pub fn start(world: &World) -> Self {
        let state = world.root.join("foredeck/state");
        fs::create_dir_all(&state).unwrap();
        let log = File::options().create(true).append(true).open(state.join("supervisor.log")).unwrap();
        let mut command = world.command(&["supervisor", "--foreground"]);
        Self(command.current_dir("/").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The run as the dead supervisor last recorded it. Read from a copy, since opening a journal repairs it.
pub fn last_record(world: &World) -> Value {
    let copy = tempfile::tempdir().unwrap();
    for name in ["journal.sqlite", "journal.sqlite-wal"] {
        fs::copy(world.root.join("foredeck/state").join(name), copy.path().join(name)).unwrap();
    }
    let journal = rusqlite::Connection::open(copy.path().join("journal.sqlite")).unwrap();
    let folded: String = journal.query_row("SELECT folded FROM runs", [], |row| row.get(0)).unwrap();
    serde_json::from_str(&folded).unwrap()
}

/// Keepers, agents, scripts and git all work in a folder of their world.
pub fn await_no_process(world: &World) {
    let works_here =
        |entry: fs::DirEntry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(&world.root));
    eventually("every process to end", || (!fs::read_dir("/proc").unwrap().flatten().any(works_here)).then_some(()));
}
