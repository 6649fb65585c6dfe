//! The process table: `/proc` where there is one, `ps` elsewhere.

use std::collections::HashMap;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};

/// A process id is reused; with its start time it names one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub id: u32,
    pub started: String,
}

impl Process {
    pub fn has_argument(&self, argument: &str) -> bool {
        let from_ps = || Command::new("/bin/ps").args(["-ww", "-o", "args=", "-p", &self.id.to_string()]).output();
        let line = fs::read(format!("/proc/{}/cmdline", self.id)).or_else(|_| from_ps().map(|output| output.stdout));
        String::from_utf8_lossy(&line.unwrap_or_default()).split(['\0', ' ', '\n']).any(|word| word == argument)
    }

    /// Whether it waits for TCP connections. Only Linux tells.
    pub fn is_listening(&self) -> bool {
        const LISTENING: &str = "0A";
        let files = fs::read_dir(format!("/proc/{}/fd", self.id)).into_iter().flatten().flatten();
        let open: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
        let tables =
            ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{}/net/{name}", self.id)).unwrap_or_default());
        tables.iter().flat_map(|table| table.lines()).any(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, LISTENING, _, _, _, _, _, inode, ..] => open.contains(&format!("socket:[{inode}]").into()),
            _ => false,
        })
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = i32::try_from(self.id).ok().and_then(Pid::from_raw) {
            // It may have just ended, which is what the caller wants anyway.
            let _ = kill_process(pid, signal);
        }
    }
}

struct Row {
    parent: u32,
    started: String,
}

/// The live processes at one moment. Zombies are left out.
pub struct Table(HashMap<u32, Row>);

impl Table {
    pub fn read() -> Self {
        if cfg!(target_os = "linux") { Self::from_proc() } else { Self::from_ps() }
    }

    /// Cheap enough to repeat every second. It may lack other users' processes, and its start times must not be
    /// compared with those of [`Self::read`].
    pub fn read_own() -> Self {
        #[cfg(target_os = "macos")]
        return Self(
            super::macos::own_processes().map(|(id, parent, started)| (id, Row { parent, started })).collect(),
        );
        #[cfg(not(target_os = "macos"))]
        Self::read()
    }

    fn from_proc() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Self(ids.filter_map(|id| Some((id, row_from_proc(id)?))).collect())
    }

    fn from_ps() -> Self {
        let (own, text) = run_ps().unwrap_or_default();
        let rows = text.lines().filter_map(|line| {
            let mut fields = line.split_whitespace();
            let (id, parent) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            let alive = !fields.next()?.starts_with('Z') && id != own;
            alive.then(|| (id, Row { parent, started: fields.collect::<Vec<_>>().join(" ") }))
        });
        Self(rows.collect())
    }

    pub fn find(&self, id: u32) -> Option<Process> {
        self.0.get(&id).map(|row| Process { id, started: row.started.clone() })
    }

    pub fn is_alive(&self, process: &Process) -> bool {
        self.0.get(&process.id).is_some_and(|row| row.started == process.started)
    }

    fn descends_from(&self, id: u32, ancestor: u32) -> bool {
        let parent = |id: &u32| self.0.get(id).map(|row| row.parent);
        // The bound guards against a cycle from ids that were reused while the table was read.
        std::iter::successors(parent(&id), parent).take(self.0.len()).any(|id| id == ancestor)
    }

    pub fn child_of(&self, parent: u32) -> Option<u32> {
        self.0.iter().find(|(_, row)| row.parent == parent).map(|(&id, _)| id)
    }

    /// Parents come first. A shell that was signalled after its command would have time to start the next one.
    pub fn descendants(&self, ancestor: u32) -> Vec<Process> {
        let mut ids: Vec<_> = self.0.keys().copied().filter(|&id| self.descends_from(id, ancestor)).collect();
        let line = |id| std::iter::successors(Some(id), |id| self.0.get(id).map(|row| row.parent));
        ids.sort_by_cached_key(|&id| line(id).take(self.0.len()).position(|above| above == ancestor));
        ids.into_iter().filter_map(|id| self.find(id)).collect()
    }
}

/// On Linux it reads only the process's own line of parents.
pub fn descends_from(id: u32, ancestor: u32) -> bool {
    if !cfg!(target_os = "linux") {
        return Table::read().descends_from(id, ancestor);
    }
    let mut line = Table(HashMap::new());
    let mut next = id;
    while let Some(row) = row_from_proc(next).filter(|_| !line.0.contains_key(&next)) {
        let parent = row.parent;
        line.0.insert(std::mem::replace(&mut next, parent), row);
    }
    line.descends_from(id, ancestor)
}

/// Differs after each start of the machine.
pub fn boot() -> Option<&'static str> {
    static BOOT: LazyLock<Option<String>> = LazyLock::new(|| match cfg!(target_os = "linux") {
        true => fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
        false => Table::read().find(1).map(|first| first.started),
    });
    BOOT.as_deref()
}

/// The id of `ps`, which lists itself, and what it printed.
fn run_ps() -> Option<(u32, String)> {
    let arguments = ["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="];
    let child = Command::new("/bin/ps").args(arguments).env("LC_ALL", "C").stdout(Stdio::piped()).spawn().ok()?;
    let id = child.id();
    Some((id, String::from_utf8_lossy(&child.wait_with_output().ok()?.stdout).into_owned()))
}

fn row_from_proc(id: u32) -> Option<Row> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name comes first, in brackets, and may hold spaces and brackets itself.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    if *fields.first()? == "Z" {
        return None;
    }
    Some(Row { parent: fields.get(1)?.parse().ok()?, started: (*fields.get(19)?).to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_sources_find_a_child_and_tell_it_from_a_reused_id() {
        for read in [Table::read, Table::read_own, Table::from_ps] {
            let mut child = Command::new("sleep").arg("30").spawn().unwrap();
            let table = read();
            let process = table.find(child.id()).unwrap();
            assert!(table.descendants(std::process::id()).contains(&process));
            assert!(descends_from(child.id(), std::process::id()) && !descends_from(std::process::id(), child.id()));
            assert!(!table.is_alive(&Process { started: "earlier".into(), ..process.clone() }));
            process.signal(Signal::KILL);
            child.wait().unwrap();
            assert!(!read().is_alive(&process));
        }
    }
}
