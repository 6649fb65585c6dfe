//! Git's own record of the commands that it has run in a workspace. An agent's script does not say what it calls.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::status::open_file;

const FILE: &str = ".git/foredeck-trace";
const LONGEST_READ: u64 = 64 << 20;

/// The environment variables that have git keep the record.
pub fn git_trace_variables(top: &Path) -> [(&'static str, String); 2] {
    [("GIT_TRACE2", top.join(FILE).to_string_lossy().into_owned()), ("GIT_TRACE2_BRIEF", "1".to_owned())]
}

/// The commands since this was last called. Those in a repository elsewhere, as a test suite makes them, are left out.
pub fn take(top: &Path) -> BTreeSet<String> {
    let Ok(file) = open_file(&top.join(FILE)) else { return BTreeSet::new() };
    let _ = std::fs::remove_file(top.join(FILE));
    let (mut commands, mut started) = (BTreeSet::new(), Vec::new());
    for line in BufReader::new(file.take(LONGEST_READ)).split(b'\n').map_while(Result::ok) {
        match String::from_utf8_lossy(&line).split_once(' ') {
            Some(("start", command)) => started.push(command.to_owned()),
            Some(("worktree", folder)) => {
                let is_inside = shlex::split(folder).is_none_or(|words| Path::new(&words.join(" ")).starts_with(top));
                commands.extend(started.pop().filter(|_| is_inside));
            }
            _ => {}
        }
    }
    commands
}
