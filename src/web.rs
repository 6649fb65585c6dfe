//! What every HTTP client of ours starts from.

/// TLS comes from `ring`, which builds much faster than reqwest's default and must be installed first.
pub fn client_builder() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("foredeck/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(std::time::Duration::from_secs(30))
}
