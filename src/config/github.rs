//! The `[github]` table of `config.toml`.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::run::Repository;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GithubSettings {
    pub api_url: String,
    /// The host in the addresses of issues and remotes, where it does not follow from `api_url`.
    pub host: Option<String>,
    /// Whose comments start and steer runs, besides those of the token's own user.
    pub allowed_users: Vec<String>,
    #[serde(rename = "poll_seconds", deserialize_with = "interval")]
    pub poll_interval: Duration,
    /// Whether a run that is ready again pushes to its pull request unasked.
    pub push_follow_ups: bool,
    pub remote: String,
    /// For projects whose remote does not say.
    pub repository: Option<Repository>,
}

impl Default for GithubSettings {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".to_owned(),
            host: None,
            allowed_users: Vec::new(),
            poll_interval: Duration::from_secs(60),
            push_follow_ups: true,
            remote: "origin".to_owned(),
            repository: None,
        }
    }
}

fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let seconds = Some(f64::deserialize(deserializer)?).filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| D::Error::custom("expected 0.1 to 86400 seconds"))
}
