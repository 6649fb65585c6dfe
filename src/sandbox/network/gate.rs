//! Decides whether a connection may leave the sandbox.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot, watch};

use super::sockets::relay;
use super::upstream::Upstream;
use crate::policy::Address;
use crate::sandbox::crossing::{Connection, Crossing, Origin};

/// What is decided without the run, which may be busy. Each list holds patterns.
#[derive(Clone, Default)]
pub struct Reach {
    pub allowed: Vec<String>,
    /// An agent's telemetry, which is not worth a question.
    pub refused: Vec<String>,
    /// The hosts of the user's deny rules. The run refuses these, and says so in its feed.
    pub denied: Vec<String>,
    pub upstream: Arc<Upstream>,
}

#[derive(Clone)]
pub struct Gate {
    pub origin: Option<Origin>,
    pub reach: watch::Receiver<Reach>,
    pub crossings: mpsc::UnboundedSender<Crossing>,
}

impl Gate {
    /// Waits as long as the user takes. Fails with what to tell the program.
    pub async fn admit(&self, address: &Address, client: &TcpStream) -> Result<Arc<Upstream>, String> {
        let closed = || format!("Foredeck's sandbox does not reach {address}.");
        let (is_allowed, is_refused, upstream) = {
            let reach = self.reach.borrow();
            let lists = |patterns: &[String]| patterns.iter().any(|pattern| address.matches(pattern));
            (lists(&reach.allowed) && !lists(&reach.denied), lists(&reach.refused), Arc::clone(&reach.upstream))
        };
        match (is_allowed, is_refused) {
            (true, _) => return Ok(upstream),
            (_, true) => return Err(closed()),
            _ => {}
        }
        let (client, (verdict, decided)) =
            (client.as_fd().try_clone_to_owned().map_err(|_| closed())?, oneshot::channel());
        let _ = self.crossings.send(Crossing::Connection(Connection {
            address: address.clone(),
            origin: self.origin,
            client,
            verdict,
        }));
        decided.await.unwrap_or_else(|_| Err(closed())).map(|()| upstream)
    }

    /// For a client that believes that it is connected to `address` itself.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub async fn pass(self, address: Address, client: TcpStream) -> io::Result<()> {
        match self.admit(&address, &client).await {
            Ok(upstream) => relay(client, upstream.tunnel(&address).await?).await,
            // A reset, so that the program reports an error rather than an empty reply.
            Err(_) => Ok(rustix::net::sockopt::set_socket_linger(&client, Some(std::time::Duration::ZERO))?),
        }
    }
}
