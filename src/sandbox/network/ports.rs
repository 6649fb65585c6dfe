//! Joins the two sides of `localhost`.
//!
//! A server of the run's is also offered on the machine, so that the user's browser reaches it. A server of the
//! machine's gets a stand-in inside, at which a connection waits for the gate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::gate::Gate;
use super::sockets::{Sockets, accept_all, relay};
use crate::policy::Address;

const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// One server may take another's place and leave the number of sockets as it was, so they are listed this often anyway.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);
const IDLE_PATIENCE: Duration = Duration::from_secs(60);
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The inodes of the listeners that offer any run's servers on the machine. One run must not reach another's.
static OFFERS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub struct Ports {
    links: Arc<Mutex<Links>>,
    is_busy: watch::Sender<bool>,
}

struct Links {
    sockets: Arc<Sockets>,
    gate: Gate,
    proxy_ports: [u16; 2],
    offered: BTreeMap<u16, JoinSet<()>>,
    stand_ins: BTreeMap<u16, JoinSet<()>>,
    /// The inodes of the stand-ins, which linger for a moment after they are dropped.
    own: BTreeSet<u64>,
    /// When the servers were last listed, and how many sockets the machine and the run had then.
    listed: Option<(Instant, [Option<String>; 2])>,
}

struct Server {
    /// The loopback address that reaches it.
    address: SocketAddr,
    inode: u64,
}

/// `process` is a folder of `/proc`.
fn servers(process: &str) -> Vec<Server> {
    const LISTENING: &str = "0A";
    let server = |row: String| {
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (host, port) = local.split_once(':')?;
        let words =
            host.as_bytes().chunks(8).filter_map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
        let bytes: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
        let host =
            <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
        let address = SocketAddr::new(host.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?);
        Some(Server { address, inode: inode.parse().ok()? })
    };
    let on_loopback = |mut server: Server| {
        if server.address.ip().is_unspecified() {
            server.address.set_ip(LOOPBACK[usize::from(server.address.is_ipv6())]);
        }
        LOOPBACK.contains(&server.address.ip()).then_some(server)
    };
    let tables = ["tcp", "tcp6"].into_iter().filter_map(|name| File::open(format!("/proc/{process}/net/{name}")).ok());
    // The servers come first, and the connections after them are slow to list.
    let listed = tables.flat_map(|table| BufReader::new(table).lines().skip(1).map_while(|row| server(row.ok()?)));
    listed.filter_map(on_loopback).collect()
}

/// Cheap, whereas the kernel walks a table of many MB to list the servers.
fn socket_counts(process: &str) -> Option<String> {
    let count = |name| {
        let text = std::fs::read_to_string(format!("/proc/{process}/net/{name}")).ok()?;
        text.lines().find(|line| line.starts_with("TCP"))?.split_whitespace().nth(2).map(str::to_owned)
    };
    Some(format!("{} {}", count("sockstat")?, count("sockstat6").unwrap_or_default()))
}

fn inode(listener: &TcpListener) -> u64 {
    rustix::fs::fstat(listener).map_or(0, |status| status.st_ino)
}

/// On both loopback addresses, or on neither if the first is taken.
fn listen_on_loopback(port: u16, listen: impl Fn(SocketAddr) -> io::Result<TcpListener>) -> Vec<TcpListener> {
    LOOPBACK.iter().map_while(|&host| listen((host, port).into()).ok()).collect()
}

impl Ports {
    pub fn watch(sockets: Arc<Sockets>, gate: Gate, proxy_ports: [u16; 2]) -> Self {
        let (offered, stand_ins, own) = Default::default();
        let links = Arc::new(Mutex::new(Links { sockets, gate, proxy_ports, offered, stand_ins, own, listed: None }));
        let ((is_busy, mut busy), watched) = (watch::channel(false), Arc::downgrade(&links));
        tokio::spawn(async move {
            loop {
                let interval = if *busy.borrow_and_update() { BUSY_INTERVAL } else { IDLE_INTERVAL };
                let _ = tokio::time::timeout(interval, busy.changed()).await;
                let Some(links) = watched.upgrade() else { return };
                links.lock().unwrap_or_else(PoisonError::into_inner).refresh_if_due(*busy.borrow());
            }
        });
        Self { links, is_busy }
    }

    pub fn refresh(&self) {
        self.links.lock().unwrap_or_else(PoisonError::into_inner).refresh();
    }

    pub fn set_busy(&self, is_busy: bool) {
        self.is_busy.send_if_modified(|was_busy| std::mem::replace(was_busy, is_busy) != is_busy);
    }
}

impl Links {
    fn socket_counts(&self) -> [Option<String>; 2] {
        [socket_counts("self"), socket_counts(&self.sockets.holder().unwrap_or_default().to_string())]
    }

    fn refresh_if_due(&mut self, is_busy: bool) {
        let ([machines, runs], patience) = (self.socket_counts(), if is_busy { BUSY_PATIENCE } else { IDLE_PATIENCE });
        // The machine's servers matter only to a run that is doing something.
        let minds_machine = is_busy || !self.offered.is_empty();
        let is_current = self.listed.as_ref().is_some_and(|(at, [machine_then, run_then])| {
            at.elapsed() < patience
                && runs.is_some()
                && *run_then == runs
                && (!minds_machine || *machine_then == machines)
        });
        if !is_current {
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        self.listed = Some((Instant::now(), self.socket_counts()));
        let mut offers = OFFERS.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut machines, mut runs) =
            (servers("self"), servers(&self.sockets.holder().unwrap_or_default().to_string()));
        for (ours, servers) in [(&mut *offers, &mut machines), (&mut self.own, &mut runs)] {
            ours.retain(|inode| servers.iter().any(|server| server.inode == *inode));
            servers.retain(|server| !ours.contains(&server.inode));
        }
        runs.retain(|server| !self.proxy_ports.contains(&server.address.port()));
        let has = |servers: &[Server], port: u16| servers.iter().any(|server| server.address.port() == port);
        self.offered.retain(|&port, _| has(&runs, port));
        self.stand_ins.retain(|&port, _| has(&machines, port));
        for server in runs.iter().filter(|server| !has(&machines, server.address.port())) {
            if !self.offered.contains_key(&server.address.port()) {
                offers.extend(self.offer(server.address));
            }
        }
        for port in machines.iter().map(|server| server.address.port()).filter(|&port| !has(&runs, port)) {
            if !self.stand_ins.contains_key(&port) {
                self.stand_in(port);
            }
        }
    }

    /// Gives the inodes of its listeners.
    fn offer(&mut self, server: SocketAddr) -> Vec<u64> {
        let listen = |address| TcpListener::bind(address).and_then(|it| it.set_nonblocking(true).map(|()| it));
        let listeners = listen_on_loopback(server.port(), listen);
        let inodes = listeners.iter().map(inode).collect();
        for listener in listeners {
            let sockets = Arc::clone(&self.sockets);
            self.offered.entry(server.port()).or_default().spawn(accept_all(listener, move |client| {
                let sockets = Arc::clone(&sockets);
                async move { relay(client, sockets.connect(server).await?).await }
            }));
        }
        inodes
    }

    fn stand_in(&mut self, port: u16) {
        for listener in listen_on_loopback(port, |address| self.sockets.listen(address)) {
            self.own.insert(inode(&listener));
            let gate = self.gate.clone();
            let pass = move |client| gate.clone().pass(Address::local(port), client);
            self.stand_ins.entry(port).or_default().spawn(accept_all(listener, pass));
        }
    }
}
