//! A sandbox from Linux's unprivileged namespaces. All of this runs in `foredeck contain`, which has one thread.

mod errors;
mod mounts;
mod network;

pub use network::hold_network;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal, wait};
use rustix::thread::{CapabilitySet, UnshareFlags, move_into_link_name_space, remove_capability_from_bounding_set};

use super::plan::{Change, Connectivity, Plan};
use errors::{checked, during};

/// How long a process that the program has left behind gets to save its state.
const GRACE: Duration = Duration::from_millis(1500);

fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing file descriptors from other threads, and that flag is never given.
    match unsafe { rustix::thread::unshare_unsafe(namespaces) } {
        // The system's own words for this are about disks.
        Err(rustix::io::Errno::NOSPC) => Err(io::Error::other("cannot create a namespace: the system allows no more")),
        result => during("create a namespace", result),
    }
}

/// The user keeps their ids, so files keep their owner.
fn become_owner(also: UnshareFlags) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | also)?;
    let maps = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    maps.iter()
        .try_for_each(|(name, text)| during("use a user namespace", fs::write(format!("/proc/self/{name}"), text)))
}

fn namespace(process: u32, kind: &str) -> io::Result<File> {
    during("find the run's sandbox", File::open(format!("/proc/{process}/ns/{kind}")))
}

fn join(namespace: &File) -> io::Result<()> {
    during("join the run's sandbox", move_into_link_name_space(namespace.as_fd(), None))
}

/// Runs the command in the sandbox, and gives its exit code. It is not started if any step fails.
pub fn enter(plan: &Plan, mut command: Command) -> io::Result<u8> {
    let folder = during("find the workspace", std::env::current_dir())?;
    // Opened now, because both processes share the mounts, in which there is for a moment no /dev.
    let null = during("open /dev/null", File::options().write(true).open("/dev/null"))?;
    match plan.network {
        Connectivity::HeldBy(holder) => {
            [namespace(holder, "user")?, namespace(holder, "net")?].iter().try_for_each(join)?
        }
        Connectivity::Offline => become_owner(UnshareFlags::NEWNET)?,
        Connectivity::Machine => become_owner(UnshareFlags::empty())?,
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC)?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: this process has one thread, so the child may go on as usual.
    if let Some(first) = Pid::from_raw(during("start a process", checked(unsafe { libc::fork() }))?) {
        // The program gets the same signal, and this process must outlive it: its end ends the whole sandbox.
        // SAFETY: ignoring a signal runs no code.
        unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
        return wait_for(first, &null);
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Without a terminal, nothing can be typed into the user's shell.
    rustix::process::setsid()?;
    mounts::apply(&plan.layout)?;
    drop_privileges()?;
    let program = command.get_program().display().to_string();
    let child = during(format_args!("run {program}"), command.current_dir(folder).spawn())?;
    let code = wait_for(Pid::from_child(&child), &null);
    end_the_rest();
    code
}

/// Reaps orphans meanwhile.
fn wait_for(child: Pid, null: &File) -> io::Result<u8> {
    // So that whoever reads the program's output notices when it closes it.
    rustix::stdio::dup2_stdout(null)?;
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((process, status))) if process == child => {
                return Ok(
                    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
                );
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn end_the_rest() {
    // SAFETY: it takes no pointer. As the first process of a namespace, this one reaches only those in it.
    unsafe { libc::kill(-1, libc::SIGTERM) };
    let began = Instant::now();
    while began.elapsed() < GRACE {
        match wait(WaitOptions::NOHANG) {
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            Ok(Some(_)) => {}
            Err(_) => return,
        }
    }
}

/// An ordinary user's program starts with no capability. Root's keeps those that it needs for its own files.
fn drop_privileges() -> io::Result<()> {
    // Without SETFCAP, root could not start an agent's own sandbox inside this one.
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::SETFCAP;
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)).filter(|it| !kept.contains(*it)) {
        match remove_capability_from_bounding_set(capability) {
            // The kernel knows no more of them.
            Err(rustix::io::Errno::INVAL) => break,
            result => during("give up privileges", result)?,
        }
    }
    during("give up privileges", rustix::thread::set_no_new_privs(true))
}

/// Changes the mounts of the sandbox that `process` is in.
pub fn change(process: u32, change: &Change) -> io::Result<()> {
    let (user, inside) = (namespace(process, "user")?, namespace(process, "mnt")?);
    join(&user)?;
    // A copy of the machine's mounts, in which this process may take parts of them.
    unshare(UnshareFlags::NEWNS)?;
    mounts::change(change, || join(&inside))
}
