//! A run's network, and the three ways across its boundary. All lead through the `Gate`.
//!
//! `proxy` serves programs that follow `HTTPS_PROXY`, and `names` those that do not. `ports` joins the servers on the
//! two sides of `localhost`.

mod gate;
#[cfg(target_os = "linux")]
mod names;
#[cfg(target_os = "linux")]
mod ports;
mod proxy;
mod sockets;
mod upstream;

pub use gate::Reach;
#[cfg(target_os = "linux")]
pub use sockets::NAMED_ADDRESSES;
#[cfg(target_os = "linux")]
pub use sockets::SocketKind;
pub use sockets::Sockets;
pub use upstream::Upstream;

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::crossing::{Crossing, Origin};
use super::plan::Connectivity;
use gate::Gate;

/// Dropping it ends every connection.
pub struct Network {
    sockets: Arc<Sockets>,
    /// The agent's and the scripts'.
    proxy_ports: [u16; 2],
    reach: watch::Sender<Reach>,
    #[cfg(target_os = "linux")]
    ports: ports::Ports,
    _services: JoinSet<()>,
}

impl Network {
    pub fn start(executable: &Path, crossings: mpsc::UnboundedSender<Crossing>) -> io::Result<Self> {
        let (sockets, (reach, current)) = (Arc::new(Sockets::open(executable)?), watch::channel(Reach::default()));
        let (gate, mut services) = (Gate { origin: None, reach: current, crossings }, JoinSet::new());
        let mut start_proxy = |origin| -> io::Result<u16> {
            let listener = sockets.listen((Ipv4Addr::LOCALHOST, 0).into())?;
            let port = listener.local_addr()?.port();
            services.spawn(proxy::serve(listener, Gate { origin: Some(origin), ..gate.clone() }, Arc::clone(&sockets)));
            Ok(port)
        };
        let proxy_ports = [start_proxy(Origin::Agent)?, start_proxy(Origin::Script)?];
        #[cfg(target_os = "linux")]
        services.spawn(names::serve(sockets.name_server()?, gate.clone(), Arc::clone(&sockets)));
        Ok(Self {
            #[cfg(target_os = "linux")]
            ports: ports::Ports::watch(Arc::clone(&sockets), gate, proxy_ports),
            sockets,
            proxy_ports,
            reach,
            _services: services,
        })
    }

    pub fn connectivity(&self) -> Connectivity {
        self.sockets.connectivity()
    }

    pub fn proxy_port(&self, origin: Origin) -> u16 {
        self.proxy_ports[origin as usize]
    }

    pub fn set_reach(&self, reach: Reach) {
        self.reach.send_replace(reach);
    }

    /// Looks now for servers that have started or stopped on either side.
    pub fn refresh_ports(&self) {
        #[cfg(target_os = "linux")]
        self.ports.refresh();
    }

    /// While a command or a script runs, a new server is noticed sooner.
    pub fn set_busy(&self, _is_busy: bool) {
        #[cfg(target_os = "linux")]
        self.ports.set_busy(_is_busy);
    }
}
