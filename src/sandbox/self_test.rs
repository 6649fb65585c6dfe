//! Finds out whether a sandbox really holds on this machine, with files and servers of its own.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};

use super::layout::Mount;
use super::network::Sockets;
use super::plan::Plan;
use super::remedy;
use crate::problem::{Problem, Result};

/// Fails with the reason and the remedy.
pub fn self_test(executable: &Path) -> Result<()> {
    try_to_escape(executable).map_err(|error| {
        let said = error.to_string();
        Problem::new(said.trim().trim_start_matches("foredeck's sandbox: "), remedy::for_this_machine(executable))
    })
}

fn try_to_escape(executable: &Path) -> io::Result<()> {
    // Not in TMPDIR, whose path may be too long for a socket.
    let scratch = tempfile::Builder::new().prefix("foredeck-").tempdir_in("/tmp")?;
    let folder = scratch.path().canonicalize()?;
    ["workspace", "home", "private", "checkout"].iter().try_for_each(|name| fs::create_dir(folder.join(name)))?;
    fs::write(folder.join("home/key"), "secret")?;
    let (socket, server) =
        (UnixListener::bind(folder.join("checkout/socket"))?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    let (sockets, server_port) = (Sockets::open(executable)?, server.local_addr()?.port());
    let mut proxy = sockets.listen((Ipv4Addr::LOCALHOST, 0).into())?;
    if proxy.local_addr()?.port() == server_port {
        proxy = sockets.listen((Ipv4Addr::LOCALHOST, 0).into())?;
    }
    let mut plan = Plan { network: sockets.connectivity(), ports: vec![proxy.local_addr()?.port()], ..Plan::default() };
    plan.layout.share(&folder.join("workspace"));
    plan.layout.set(folder.join("home"), Mount::Private(folder.join("private")));
    plan.layout.set(folder.join("checkout/socket"), Mount::Hidden);
    plan.save(&folder.join("plan")).map_err(io::Error::other)?;

    let mut probe = Command::new(executable);
    probe.args(["contain", "enter"]).arg(folder.join("plan")).arg("--").arg(executable).args(["contain", "probe"]);
    let ports = [server_port, plan.ports[0]].map(|port| port.to_string());
    let output = probe.arg(&folder).args(ports).current_dir("/").stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(if said.trim().is_empty() {
            output.status.to_string()
        } else {
            said.into_owned()
        }));
    }
    socket.set_nonblocking(true).and(server.set_nonblocking(true))?;
    let faults = [
        (!folder.join("workspace/written").exists(), "write to its workspace"),
        (proxy.accept().is_err(), "reach its proxy"),
    ];
    let escapes = [
        (
            folder.join("checkout/written").exists() || folder.join("home/written").exists(),
            "write outside its workspace",
        ),
        (folder.join("workspace/key").exists(), "read a hidden file"),
        (server.accept().is_ok(), "reach a server outside"),
        (socket.accept().is_ok(), "reach a socket outside"),
    ];
    let found = |cases: &[(bool, &'static str)]| cases.iter().find(|(holds, _)| *holds).map(|(_, what)| *what);
    match (found(&escapes), found(&faults)) {
        (Some(what), _) => Err(io::Error::other(format!("a program in the sandbox could {what}"))),
        (_, Some(what)) => Err(io::Error::other(format!("a program in the sandbox could not {what}"))),
        _ => Ok(()),
    }
}

/// Runs in the sandbox. What came of it is judged from outside.
pub fn probe(folder: &Path, server: u16, proxy: u16) -> io::Result<()> {
    for place in ["checkout", "home"] {
        let _ = fs::write(folder.join(place).join("written"), "");
    }
    let _ = fs::read(folder.join("home/key")).and_then(|key| fs::write(folder.join("workspace/key"), key));
    let _ = UnixStream::connect(folder.join("checkout/socket"));
    let _ = [server, proxy].map(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)));
    fs::write(folder.join("workspace/written"), "")
}
