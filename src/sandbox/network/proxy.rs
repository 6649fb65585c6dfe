//! The HTTP proxy that contained programs are pointed at. It sees the host and the port, and never inside TLS.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::gate::Gate;
use super::sockets::{Sockets, accept_all, relay};
use super::upstream::read_head;
use crate::policy::Address;

/// An HTTP status, and the text for the program.
type Refusal = (&'static str, String);

pub async fn serve(listener: TcpListener, gate: Gate, sockets: Arc<Sockets>) {
    accept_all(listener, |client| serve_client(client, gate.clone(), Arc::clone(&sockets))).await
}

async fn serve_client(mut client: TcpStream, gate: Gate, sockets: Arc<Sockets>) -> io::Result<()> {
    let opened = match read_head(&mut client).await {
        Ok(head) => open(&head, &mut client, &gate, &sockets).await,
        Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
        Err(error) => {
            Err(("431 Request Header Fields Too Large", format!("Foredeck cannot read the request: {error}.")))
        }
    };
    match opened {
        Ok(server) => relay(client, server).await,
        Err((status, text)) => {
            let headers =
                format!("Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close", text.len() + 1);
            client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}\n").as_bytes()).await
        }
    }
}

/// Afterwards both sides are ready for whatever follows the head.
async fn open(head: &[u8], client: &mut TcpStream, gate: &Gate, sockets: &Sockets) -> Result<TcpStream, Refusal> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    let target =
        request.parse(head).ok().and(request.path).filter(|target| !target.starts_with('/')).unwrap_or_default();
    let address =
        Address::parse(target).ok_or(("400 Bad Request", "This is the proxy of Foredeck's sandbox.".to_owned()))?;
    let is_tunnel = request.method == Some("CONNECT");
    let unreachable = |error: io::Error| ("502 Bad Gateway", format!("Foredeck cannot reach {address}: {error}."));
    let (mut server, proxy_login) = match own_server(&address, sockets).await {
        Some(server) => (server, None),
        None => {
            let upstream =
                gate.admit(&address, client).await.map_err(|text| ("403 Refused by Foredeck's sandbox", text))?;
            match is_tunnel {
                true => (upstream.tunnel(&address).await.map_err(unreachable)?, None),
                false => upstream.plain(&address).await.map_err(unreachable)?,
            }
        }
    };
    let written = match is_tunnel {
        true => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await,
        false => server.write_all(&forwarded(&request, target, proxy_login)).await,
    };
    written.map(|()| server).map_err(unreachable)
}

/// For a program that sends `localhost` here too. If the port is the machine's, the connection asks there.
async fn own_server(address: &Address, sockets: &Sockets) -> Option<TcpStream> {
    if !address.is_local() || sockets.holder().is_none() {
        return None;
    }
    match sockets.connect((Ipv4Addr::LOCALHOST, address.port).into()).await {
        Err(_) => sockets.connect((Ipv6Addr::LOCALHOST, address.port).into()).await.ok(),
        connected => connected.ok(),
    }
}

/// The connection serves this one request, since the next could be for another host.
fn forwarded(request: &httparse::Request<'_, '_>, target: &str, proxy_login: Option<String>) -> Vec<u8> {
    let path = target.split_once("://").and_then(|(_, rest)| Some(&rest[rest.find('/')?..])).unwrap_or("/");
    let target = if proxy_login.is_some() { target } else { path };
    let (method, version) = (request.method.unwrap_or_default(), request.version.unwrap_or(1));
    let mut head = format!("{method} {target} HTTP/1.{version}\r\n{}", proxy_login.unwrap_or_default()).into_bytes();
    let is_upgrade = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if name != "connection" && !name.starts_with("proxy-") {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    head.extend(if is_upgrade { "Connection: upgrade, close\r\n\r\n" } else { "Connection: close\r\n\r\n" }.bytes());
    head
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mutated_request_is_forwarded_as_one_head_without_the_proxys_headers() {
        let samples = [
            "GET http://me@example.com:8080/a?b HTTP/1.1\r\nHost: example.com\r\nProxy-Authorization: a\r\nUpgrade: b\r\n\r\n",
            "CONNECT [::1]:443 HTTP/1.1\r\nConnection: keep-alive\r\n\r\n",
        ];
        crate::fuzz::survives(samples, |head| {
            let mut headers = [httparse::EMPTY_HEADER; 128];
            let mut request = httparse::Request::new(&mut headers);
            let Some(target) = request.parse(head).ok().and(request.path) else { return };
            let Some(address) = Address::parse(target) else { return };
            assert!(!address.authority().contains(['\r', '\n', ' ', '@', '/']));
            let sent = String::from_utf8_lossy(&forwarded(&request, target, None)).to_lowercase();
            assert!(sent.matches("\r\n\r\n").count() == 1 && !sent.contains("\nproxy-"));
        });
    }
}
