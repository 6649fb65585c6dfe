//! Sockets inside a run's network. Only on Linux is that another network than the machine's.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::sandbox::outside::descriptors;
use crate::sandbox::plan::Connectivity;

/// The name server's address. Those of names follow it, in a range that is reserved for tests of networks.
#[cfg(target_os = "linux")]
pub const NAMED_ADDRESSES: std::net::Ipv4Addr = std::net::Ipv4Addr::new(198, 18, 0, 1);

const BACKLOG: i32 = 512;

#[derive(Clone, Copy)]
pub enum SocketKind {
    Tcp,
    Tcp6,
    #[cfg(target_os = "linux")]
    Udp,
}

impl SocketKind {
    #[cfg(target_os = "linux")]
    pub const ALL: [Self; 3] = [Self::Tcp, Self::Tcp6, Self::Udp];

    fn of(address: SocketAddr) -> Self {
        if address.is_ipv4() { Self::Tcp } else { Self::Tcp6 }
    }

    pub fn create(self) -> io::Result<OwnedFd> {
        let (family, kind) = match self {
            Self::Tcp => (AddressFamily::INET, SocketType::STREAM),
            Self::Tcp6 => (AddressFamily::INET6, SocketType::STREAM),
            #[cfg(target_os = "linux")]
            Self::Udp => (AddressFamily::INET, SocketType::DGRAM),
        };
        let socket = rustix::net::socket(family, kind, None)?;
        Ok(rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).map(|()| socket)?)
    }
}

/// The process that holds the network, and the socket over which it is asked.
pub struct Sockets(Option<(Child, Mutex<UnixStream>)>);

impl Sockets {
    pub fn open(executable: &Path) -> io::Result<Self> {
        if !cfg!(target_os = "linux") {
            return Ok(Self(None));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut holder = Command::new(executable);
        holder.args(["contain", "network"]).env_clear().current_dir("/").stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = holder.stdin(OwnedFd::from(theirs)).spawn()?;
        // It holds the other end too, and an end of the child must show as the end of the socket.
        drop(holder);
        let (errors, sockets) = (child.stderr.take(), Self(Some((child, Mutex::new(ours)))));
        let Err(error) = sockets.create(SocketKind::Tcp) else { return Ok(sockets) };
        let mut said = String::new();
        drop(sockets);
        errors.map(|mut errors| errors.read_to_string(&mut said));
        Err(if said.is_empty() { error } else { io::Error::other(said) })
    }

    pub fn holder(&self) -> Option<u32> {
        self.0.as_ref().map(|(holder, _)| holder.id())
    }

    pub fn connectivity(&self) -> Connectivity {
        self.holder().map_or(Connectivity::Machine, Connectivity::HeldBy)
    }

    /// It never blocks.
    fn create(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let socket = match &self.0 {
            None => kind.create()?,
            Some((_, channel)) => {
                let channel = channel.lock().unwrap_or_else(PoisonError::into_inner);
                io::Write::write_all(&mut &*channel, &[kind as u8])?;
                descriptors::receive(channel.as_fd())?
                    .pop()
                    .ok_or_else(|| io::Error::other("the sandbox has no network"))?
            }
        };
        Ok(rustix::io::ioctl_fionbio(&socket, true).map(|()| socket)?)
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.create(SocketKind::of(address))?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(socket.into())
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        TcpSocket::from_std_stream(self.create(SocketKind::of(address))?.into()).connect(address).await
    }

    #[cfg(target_os = "linux")]
    pub fn name_server(&self) -> io::Result<tokio::net::UdpSocket> {
        let socket = self.create(SocketKind::Udp)?;
        rustix::net::bind(&socket, &SocketAddr::from((NAMED_ADDRESSES, 53)))?;
        tokio::net::UdpSocket::from_std(socket.into())
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        if let Some((holder, _)) = &mut self.0 {
            let _ = holder.kill().and_then(|()| holder.wait());
        }
    }
}

/// Serves each connection in a task of its own. Dropping the future ends them all.
pub async fn accept_all<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) {
    let (Ok(listener), mut served) = (tokio::net::TcpListener::from_std(listener), JoinSet::new()) else { return };
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => drop(served.spawn(serve(client))),
                // Out of file descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
            Some(_) = served.join_next() => {}
        }
    }
}

/// Copies both ways until both sides have closed.
pub async fn relay(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    const BUFFER: usize = 64 << 10;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER).await.map(drop)
}

#[cfg(all(test, target_os = "linux"))]
impl Sockets {
    pub fn without_network() -> Self {
        Self(None)
    }
}
