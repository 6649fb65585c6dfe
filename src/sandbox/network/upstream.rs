//! Connecting from the supervisor, through a company's proxy if the user has one.

use std::io;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::policy::Address;
use crate::process::Environment;

const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_HEAD: usize = 64 << 10;

#[derive(Default)]
pub struct Upstream(Option<Matcher>);

/// Reads up to the empty line of an HTTP message, and not a byte of what follows.
pub async fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (mut head, mut buffer) = (Vec::new(), [0; 4096]);
    while !head.ends_with(b"\r\n\r\n") {
        let (known, length) = (head.len(), stream.peek(&mut buffer).await?);
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if known > LONGEST_HEAD {
            let cause = format!("its headers are longer than the limit of {} KiB", LONGEST_HEAD >> 10);
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        head.extend(&buffer[..length]);
        let end = head.windows(4).position(|window| window == b"\r\n\r\n").map_or(head.len(), |start| start + 4);
        head.truncate(end);
        stream.read_exact(&mut buffer[..end - known]).await?;
    }
    Ok(head)
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    tokio::time::timeout(PATIENCE, TcpStream::connect((host, port))).await?
}

/// The connection to a proxy, and the header line that logs in to it.
async fn connect_to_proxy(proxy: &Intercept) -> io::Result<(TcpStream, String)> {
    if proxy.uri().scheme_str() != Some("http") {
        return Err(io::Error::other(
            "the sandbox can pass connections only to a proxy whose address starts with http://",
        ));
    }
    let login = proxy.basic_auth().and_then(|login| login.to_str().ok());
    let stream =
        connect(proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']), proxy.uri().port_u16().unwrap_or(80));
    Ok((stream.await?, login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default()))
}

impl Upstream {
    /// `fallback` is the proxy that a tool's settings name.
    pub fn of(environment: &Environment, fallback: Option<&str>) -> Self {
        let variable = |name: &str| environment.get(name).or(environment.get(&name.to_uppercase())).unwrap_or_default();
        let all = Some(variable("all_proxy")).filter(|all| !all.is_empty()).or(fallback).unwrap_or_default();
        let matcher = Matcher::builder().http(variable("http_proxy")).https(variable("https_proxy")).all(all);
        Self(Some(matcher.no(variable("no_proxy")).build()))
    }

    fn proxy(&self, scheme: &str, address: &Address) -> Option<Intercept> {
        let uri = format!("{scheme}://{}", address.authority()).parse().ok()?;
        self.0.as_ref().filter(|_| !address.is_local())?.intercept(&uri)
    }

    async fn connect_directly(address: &Address) -> io::Result<TcpStream> {
        if !address.is_local() || address.host.parse::<std::net::IpAddr>().is_ok() {
            return connect(&address.host, address.port).await;
        }
        match connect("127.0.0.1", address.port).await {
            Err(_) => connect("::1", address.port).await,
            connected => connected,
        }
    }

    /// A stream of bytes to the server.
    pub async fn tunnel(&self, address: &Address) -> io::Result<TcpStream> {
        let Some(proxy) = self.proxy("https", address) else { return Self::connect_directly(address).await };
        let ((mut stream, login), target) = (connect_to_proxy(&proxy).await?, address.authority());
        stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes()).await?;
        let (head, mut headers) = (read_head(&mut stream).await?, [httparse::EMPTY_HEADER; 64]);
        let mut response = httparse::Response::new(&mut headers);
        match response.parse(&head).ok().and(response.code) {
            Some(200..300) => Ok(stream),
            code => Err(io::Error::other(format!("your proxy answered {}", code.unwrap_or_default()))),
        }
    }

    /// For a request in plain HTTP. With a proxy, also gives the header line that logs in to it.
    pub async fn plain(&self, address: &Address) -> io::Result<(TcpStream, Option<String>)> {
        match self.proxy("http", address) {
            Some(proxy) => connect_to_proxy(&proxy).await.map(|(stream, login)| (stream, Some(login))),
            None => Self::connect_directly(address).await.map(|stream| (stream, None)),
        }
    }
}
