//! The environment of a contained program.

use std::collections::BTreeMap;

use super::hosts::without_logins;
use crate::policy::is_secret_name;
use crate::process::{Environment, is_listed};

/// These lead to sockets and caches that the sandbox hides. A name that ends in `*` stands for all that begin so.
const DROPPED: &str = "DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR TMUX TMUX_* DOCKER_* \
                       SSH_* GPG_* GIT_ASKPASS GIT_CONFIG_COUNT GIT_CONFIG_VALUE_* KUBECONFIG NPM_CONFIG_CACHE \
                       NPM_CONFIG_USERCONFIG PIP_CACHE_DIR UV_CACHE_DIR YARN_CACHE_FOLDER GOCACHE GOMODCACHE GOPATH \
                       ALL_PROXY NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY PIP_PROXY CARGO_HTTP_PROXY";

/// Without secrets, apart from the variables that are `kept`.
pub fn without_secrets(environment: &Environment, kept: &[String]) -> Environment {
    let filter = |(name, value): (&String, &String)| {
        let is_switch = value.parse::<u16>().is_ok() || value.parse::<bool>().is_ok();
        let is_secret = is_secret_name(name) && !is_switch && !name.ends_with("_TOKENS");
        match is_listed(name, kept.iter().map(String::as_str)) {
            true => Some((name.clone(), value.clone())),
            false if is_secret || is_listed(&name.to_ascii_uppercase(), DROPPED.split_whitespace()) => None,
            false => Some((name.clone(), without_logins(value))),
        }
    };
    Environment(environment.0.iter().filter_map(filter).collect())
}

/// Sends programs to the sandbox's temporary folder, and to its proxy for every host but the `direct` ones.
pub fn pointing_inside(proxy_port: u16, direct: &[String], temporary: &str) -> BTreeMap<String, String> {
    let proxy = format!("http://127.0.0.1:{proxy_port}");
    let exempt = direct.iter().fold("localhost,127.0.0.1,::1,0.0.0.0".to_owned(), |list, host| list + "," + host);
    let mut variables = BTreeMap::new();
    for (name, value) in [("http_proxy", &proxy), ("https_proxy", &proxy), ("no_proxy", &exempt)] {
        variables.extend([name.to_owned(), name.to_ascii_uppercase()].map(|name| (name, value.to_owned())));
    }
    // A cache is on another mount than the workspace, so uv cannot link its files and would warn of that.
    variables
        .extend([("TMPDIR", temporary), ("UV_LINK_MODE", "copy")].map(|(name, value)| (name.into(), value.into())));
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_secrets_are_kept() {
        let given = "ANTHROPIC_API_KEY=a OPENAI_API_KEY=b AWS_ACCESS_KEY_ID=c NPM_TOKEN=d PGPASSWORD=e SSH_AUTH_SOCK=/s \
                     DATABASE_URL=postgres://u:f@db/shop GIT_AUTHOR_NAME=A MAX_THINKING_TOKENS=100000 PWD=/w npm_config_cache=/c";
        let pairs = given.split_whitespace().filter_map(|pair| pair.split_once('='));
        let environment = Environment(pairs.map(|(name, value)| (name.into(), value.into())).collect());
        let kept = without_secrets(&environment, &["ANTHROPIC_*".into()]);
        let kept: Vec<_> = kept.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            kept.join(" "),
            "ANTHROPIC_API_KEY=a DATABASE_URL=postgres://db/shop GIT_AUTHOR_NAME=A MAX_THINKING_TOKENS=100000 PWD=/w"
        );
    }
}
