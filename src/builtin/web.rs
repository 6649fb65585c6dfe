//! HTTP for the model and for `fetch`.

use std::net::IpAddr;

use reqwest::Url;

/// Follows no redirect, which could take a key or an approved request to another host.
/// This machine's own servers are reached without a proxy.
pub fn client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let builder = crate::web::client_builder().redirect(reqwest::redirect::Policy::none());
    if is_local { builder.no_proxy() } else { builder }.build()
}

/// The outer errors say only that a request failed.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
