//! A host and a port that a run connects to, and the patterns that cover them.

use std::fmt;
use std::net::IpAddr;

const LOCAL: &str = "localhost";
const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// In lower case. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

/// Without a scheme, a login or a path: the host, and the port if there is one.
fn split(text: &str) -> Option<(String, Option<u16>)> {
    let rest = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
    let authority = rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()?;
    let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (authority, None),
    };
    Some((host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase(), port))
}

fn is_local(host: &str) -> bool {
    let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == LOCAL || host.ends_with(".localhost") || host.parse().is_ok_and(is_own)
}

impl Address {
    /// Nothing if `host` is neither a name nor an IP address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let is_valid = (is_name && (1..=LONGEST_NAME).contains(&host.len())) || host.parse::<IpAddr>().is_ok();
        is_valid.then(|| Self { host: host.to_ascii_lowercase(), port })
    }

    pub fn local(port: u16) -> Self {
        Self { host: LOCAL.to_owned(), port }
    }

    /// Reads a web address or `HOST:PORT`.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = split(text)?;
        Self::new(&host, port.unwrap_or(if text.starts_with("https:") { 443 } else { 80 }))
    }

    pub fn is_local(&self) -> bool {
        is_local(&self.host)
    }

    /// A pattern is a host, or `*.` and a domain. With no port of its own it covers every port.
    pub fn matches(&self, pattern: &str) -> bool {
        let Some((host, port)) = split(pattern) else { return false };
        let covers_host = match host.strip_prefix('*') {
            _ if self.is_local() => is_local(&host),
            Some("") => true,
            Some(domain) => domain.starts_with('.') && self.host.ends_with(domain),
            None => host == self.host,
        };
        covers_host && port.is_none_or(|port| port == self.port)
    }

    /// Whether `matches` could ever say yes to this pattern.
    pub(super) fn is_pattern(pattern: &str) -> bool {
        let is_host = |host: &str| !host.is_empty() && !host.contains(['*', '/', ' ', ',']);
        split(pattern).is_some_and(|(host, _)| host == "*" || is_host(host.strip_prefix("*.").unwrap_or(&host)))
    }

    pub fn authority(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

/// As a pattern that covers it. The web's usual ports go without saying.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            port if self.is_local() => write!(formatter, "{LOCAL}:{port}"),
            80 | 443 if !self.host.contains(':') => formatter.write_str(&self.host),
            _ => formatter.write_str(&self.authority()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_what_it_names() {
        for (address, pattern, is_covered) in [
            ("https://Docs.rs/serde", "docs.rs", true),
            ("https://docs.rs./", " https://DOCS.rs/ ", true),
            ("https://docs.rs.example.com", "docs.rs", false),
            ("https://docs.rs@example.com", "docs.rs", false),
            ("https://example.com\\@docs.rs", "docs.rs", false),
            ("https://a.b.example.com", "*.example.com", true),
            ("https://badexample.com", "*.example.com", false),
            ("https://badexample.com", "*example.com", false),
            ("example.com:8443", "example.com:443", false),
            ("http://[::1]:5432", "localhost:5432", true),
            ("http://127.0.0.2:5433", "localhost:5432", false),
            ("http://0.0.0.0:5432", "*", false),
        ] {
            let address = Address::parse(address).unwrap();
            assert_eq!(address.matches(pattern), is_covered, "{address} by {pattern}");
            assert!(address.matches(&address.to_string()));
        }
        assert_eq!(["https://$HOST/", "http://a\x1b.b", "a:b", ""].map(Address::parse), [None, None, None, None]);
    }
}
