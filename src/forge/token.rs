//! The user's token. It lives in memory only, so it can be neither printed nor serialized.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reqwest::header::HeaderValue;

use super::Site;
use crate::problem::{Problem, Result};
use crate::process::Environment;

/// `gh` may be waiting for a keyring that nobody unlocks.
const GH_PATIENCE: Duration = Duration::from_secs(20);
/// Anything shorter is no real token, and could be part of any word.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    pub const REMEDY: &str = "Set GITHUB_TOKEN or GH_TOKEN, or run `gh auth login`; then try again.";

    pub async fn find(site: &Site, environment: &Environment) -> Option<Self> {
        let enterprise = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"].into_iter().filter(|_| !site.is_public());
        let mut names = enterprise.chain(["GITHUB_TOKEN", "GH_TOKEN"]);
        match names.find_map(|name| Self::new(environment.get(name)?)) {
            Some(token) => Some(token),
            None => Self::ask_gh(site, environment).await,
        }
    }

    fn new(text: &str) -> Option<Self> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned()))
    }

    async fn ask_gh(site: &Site, environment: &Environment) -> Option<Self> {
        let mut gh = tokio::process::Command::new(environment.find_program("gh", Path::new("/"))?);
        gh.args(["auth", "token", "--hostname", site.host()]).env_clear().envs(&environment.0);
        let output = tokio::time::timeout(GH_PATIENCE, gh.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = output.ok()?.ok().filter(|output| output.status.success())?;
        Self::new(&String::from_utf8_lossy(&output.stdout))
    }

    pub(super) fn header(&self) -> Result<HeaderValue> {
        let mut header = HeaderValue::from_str(&format!("Bearer {}", self.0))
            .map_err(|_| Problem::new("the GitHub token holds characters that no token has", Self::REMEDY))?;
        header.set_sensitive(true);
        Ok(header)
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        if self.0.len() < SHORTEST_SECRET { text.to_owned() } else { text.replace(&self.0, "[token]") }
    }
}
