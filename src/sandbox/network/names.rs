//! The sandbox's name server, for programs that ignore a proxy. No question leaves the machine.
//!
//! Each name gets a made-up address of its own, on which the supervisor listens. So a connection shows the host that
//! it is meant for.

use std::net::Ipv4Addr;
use std::sync::Arc;

use simple_dns::rdata::{A, RData};
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;

use super::gate::Gate;
use super::sockets::{NAMED_ADDRESSES, Sockets, accept_all};
use crate::policy::Address;

const MOST_NAMES: usize = 100;
/// Listening on more would keep the run's own servers from those ports.
const USUAL_PORTS: [u16; 3] = [22, 80, 443];

pub async fn serve(socket: UdpSocket, gate: Gate, sockets: Arc<Sockets>) {
    let (mut names, mut buffer) = (Names { known: Vec::new(), listeners: JoinSet::new(), gate, sockets }, [0; 1500]);
    while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
        if let Some(reply) = names.answer(&buffer[..length]) {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

struct Names {
    known: Vec<String>,
    listeners: JoinSet<()>,
    gate: Gate,
    sockets: Arc<Sockets>,
}

impl Names {
    fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let (question, mut reply) = (query.questions.first()?.clone(), Packet::new_reply(query.id()));
        if question.qtype == QTYPE::TYPE(TYPE::A)
            && let Some(address) = self.address_of(&question.qname.to_string().to_ascii_lowercase())
        {
            reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, 60, RData::A(A::from(address))));
        }
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question);
        reply.build_bytes_vec().ok()
    }

    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        let nth = |index: usize| Ipv4Addr::from_bits(NAMED_ADDRESSES.to_bits() + 1 + index as u32);
        if Address::new(name, 0)?.is_local() {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if let Some(index) = self.known.iter().position(|known| known == name) {
            return Some(nth(index));
        }
        let made_up = Some(self.known.len()).filter(|&count| count < MOST_NAMES).map(nth)?;
        self.known.push(name.to_owned());
        let allowed = self.gate.reach.borrow().allowed.clone();
        let port = |pattern: &String| {
            let port = pattern.rsplit_once(':')?.1.parse().ok()?;
            Address::new(name, port)?.matches(pattern).then_some(port)
        };
        for port in USUAL_PORTS.into_iter().chain(allowed.iter().filter_map(port)) {
            if let Ok(listener) = self.sockets.listen((made_up, port).into()) {
                let (gate, address) = (self.gate.clone(), Address::new(name, port)?);
                self.listeners.spawn(accept_all(listener, move |client| gate.clone().pass(address.clone(), client)));
            }
        }
        Some(made_up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mutated_query_is_answered_under_its_id_or_dropped() {
        let query = |name: &[u8], kind| {
            [b"\x12\x34\x01\0\0\x01\0\0\0\0\0\x01", name, &[0, 0, kind, 0, 1], b"\0\0\x29\x10\0\0\0\0\0\0\0"].concat()
        };
        let answer = |query: &[u8]| {
            let (reach, crossings) =
                (tokio::sync::watch::channel(<_>::default()).1, tokio::sync::mpsc::unbounded_channel().0);
            // With no room for another name, nothing listens.
            let (known, gate) = (vec!["example.com".to_owned(); MOST_NAMES], Gate { origin: None, reach, crossings });
            Names { known, listeners: JoinSet::new(), gate, sockets: Arc::new(Sockets::without_network()) }
                .answer(query)
        };
        let samples = [query(b"\x07example\x03com", 1), query(b"\x09localhost", 1), query(b"\x01a", 28)];
        assert!(answer(&samples[0]).unwrap().ends_with(&[198, 18, 0, 2]));
        crate::fuzz::survives(samples, move |query| {
            assert!(answer(query).is_none_or(|reply| reply[..2] == query[..2]))
        });
    }
}
