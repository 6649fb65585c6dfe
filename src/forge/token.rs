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
const GENERAL: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
/// Anything shorter is no real token, and could be part of any word.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    pub const REMEDY: &str = "Set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login`; then try again.";

    /// In the order of `gh`. The general variables usually hold a token for github.com, so on another site they come last.
    pub async fn find(site: &Site, environment: &Environment) -> Option<Self> {
        let among = |names: [&str; 2]| names.into_iter().find_map(|name| Self::new(environment.get(name)?));
        match among(if site.is_public() { GENERAL } else { ENTERPRISE }) {
            Some(token) => Some(token),
            None => Self::ask_gh(site, environment).await.or_else(|| among(GENERAL)),
        }
    }

    fn new(text: &str) -> Option<Self> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(text.to_owned()))
    }

    async fn ask_gh(site: &Site, environment: &Environment) -> Option<Self> {
        let mut gh = tokio::process::Command::new(environment.find_program("gh", Path::new("/"))?);
        gh.args(["auth", "token", "--hostname", site.host()]).env_clear();
        gh.envs(environment.0.iter().filter(|(name, _)| !GENERAL.contains(&name.as_str())));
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::config::GithubSettings;

    #[tokio::test]
    async fn the_order_is_that_of_gh_and_a_sites_own_login_comes_before_the_general_variables() {
        let programs = tempfile::tempdir().unwrap();
        let gh = programs.path().join("gh");
        std::fs::write(&gh, "#!/bin/sh\n[ \"$4\" = git.example ] && echo \"${GH_TOKEN:-login}\"\n").unwrap();
        std::fs::set_permissions(&gh, std::fs::Permissions::from_mode(0o755)).unwrap();
        let variables = [("PATH", programs.path().to_str().unwrap()), ("GH_TOKEN", "gh"), ("GITHUB_TOKEN", "github")];
        let environment = Environment(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        for (host, expected) in
            [("api.github.com", "gh"), ("git.example/api/v3", "login"), ("other.example/api/v3", "gh")]
        {
            let site = Site::new(&GithubSettings { api_url: format!("https://{host}"), ..GithubSettings::default() });
            assert_eq!(Token::find(&site.unwrap(), &environment).await.unwrap().0, expected, "{host}");
        }
    }
}
