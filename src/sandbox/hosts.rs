//! Reads the tools' settings line by line, whatever their format: the servers that they name, and their secrets.

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::Regex;

use crate::policy::{Address, is_secret_name};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constant, and tested")
}

/// A setting for a registry or a service, with the addresses that are its value.
static SERVICE: LazyLock<Regex> = LazyLock::new(|| {
    let key =
        r"registry(server)?|index(.url)?|find.links|base.?url|api.?base|endpoint|goproxy|mirror|ollama_host|\burl";
    regex(&format!(r#"(?i)(?:{key})["']?\s*[=:> ][\s"'\[]*((?:(?:sparse\+)?https?://[^\s"'<,|]+[\s"',|]*)+)"#))
});
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| regex(r#"https?://[^\s"'<,|]+"#));
static PROXY: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?im)^\s*(?:https?[-_]?)?proxy\s*[=: ]\s*["']?(http[^\s"']+)"#));
static LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r#"(https?://)[^/\s"']+@|(://)[^/\s"':]*:[^/\s"']*@"#));

/// Patterns for the addresses of the registries and services that this text sets.
pub fn services(text: &str) -> Vec<String> {
    let text = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).collect::<Vec<_>>().join("\n");
    let values = SERVICE.captures_iter(&text).filter_map(|found| found.iter().last().flatten());
    let addresses = values.flat_map(|value| ADDRESS.find_iter(value.as_str()));
    addresses.filter_map(|address| Address::parse(address.as_str())).map(|address| address.authority()).collect()
}

/// The HTTPS hosts among `registries` for which the sandbox's name server would be asked. `fixed` is `/etc/hosts`.
///
/// Behind a proxy, pnpm makes a new connection for each request, and takes four times as long.
pub fn direct<'a>(registries: impl Iterator<Item = &'a String>, fixed: &str) -> Vec<String> {
    let is_looked_up = |host: &str| {
        let is_fixed = fixed.split_whitespace().any(|name| name.eq_ignore_ascii_case(host));
        host.contains('.') && !host.ends_with(".local") && host.parse::<IpAddr>().is_err() && !is_fixed
    };
    let addresses = registries.filter_map(|registry| Address::parse(&format!("https://{registry}")));
    addresses.filter(|it| it.port == 443 && is_looked_up(&it.host)).map(|it| it.host).collect()
}

pub fn proxy(text: &str) -> Option<String> {
    Some(PROXY.captures(text)?[1].to_owned())
}

/// Takes the user and the password out of each address.
pub fn without_logins(text: &str) -> String {
    LOGIN.replace_all(text, "$1$2").into_owned()
}

/// A proxy goes too, since only the sandbox's own can be reached.
pub fn without_secrets(text: &str) -> String {
    let is_kept = |line: &&str| {
        let line = line.trim_start();
        // In `//registry.example.com/:_authToken=…` and `npmAuthToken: …`, the name ends at different marks.
        let name = line.split('=').next().and_then(|start| start.split([' ', '\t', '>']).next()).unwrap_or_default();
        let is_secret = is_secret_name(name) || name.contains("AuthIdent") || line.contains("password=");
        line.starts_with('[') || !(is_secret || PROXY.is_match(line))
    };
    text.lines().filter(is_kept).map(|line| without_logins(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_are_found_in_each_format() {
        for (text, expected) in [
            (
                "registry=https://npm.example.com/\r\n@a:registry = http://b.example.com:4873",
                "npm.example.com:443 b.example.com:4873",
            ),
            (
                "[global]\nextra-index-url =\n  https://u:p@a.example.com/simple\n  https://b.example.com",
                "a.example.com:443 b.example.com:443",
            ),
            ("[source.x]\nregistry = \"sparse+https://c.example.com/index/\"", "c.example.com:443"),
            ("npmRegistryServer: \"https://y.example.com\"", "y.example.com:443"),
            ("GOPROXY=https://g.example.com,https://h.example.com,direct", "g.example.com:443 h.example.com:443"),
            (r#"{"options": {"baseURL": "http://127.0.0.1:8080/v1"}}"#, "127.0.0.1:8080"),
            ("ANTHROPIC_BASE_URL=https://m.example.com", "m.example.com:443"),
            ("# registry=https://old.example.com\nhomepage=https://x.example.com\nAPP_URL=https://y.example.com", ""),
        ] {
            assert_eq!(services(text).join(" "), expected, "{text}");
        }
    }

    #[test]
    fn a_registry_goes_without_the_proxy_only_if_its_name_leads_to_the_sandbox() {
        let registries =
            "pypi.org a.example.com:443 b.example.com:80 c.example.com:443 nas.local:443 nexus:443 10.0.0.1:443";
        let registries: Vec<_> = registries.split(' ').map(str::to_owned).collect();
        assert_eq!(direct(registries.iter(), "10.0.0.2\tC.example.com\n"), ["pypi.org", "a.example.com"]);
    }

    #[test]
    fn a_copy_keeps_the_settings_and_loses_the_secrets() {
        let text = "registry=https://a.example.com/\n//a.example.com/:_authToken=one\n_auth=two\n  npmAuthToken: three\n\
                    index-url = https://user:four@b.example.com\n[credential]\n\thelper = \"!echo password=five\"\n\
                    <password>six</password>\nhttps-proxy=http://p.example.com:3128\n[url \"ssh://git@c.example.com\"]\n";
        let kept = "registry=https://a.example.com/\nindex-url = https://b.example.com\n[credential]\n[url \"ssh://git@c.example.com\"]\n";
        assert_eq!(without_secrets(text), kept);
        assert_eq!(proxy(text).as_deref(), Some("http://p.example.com:3128"));
        assert_eq!(without_logins("postgres://u:seven@db/shop"), "postgres://db/shop");
    }
}
