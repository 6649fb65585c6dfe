//! One GitHub installation, and the addresses that belong to it.

use std::net::IpAddr;

use reqwest::Url;

use crate::config::GithubSettings;
use crate::problem::{Problem, Result};
use crate::run::{Repository, Thread};

const PUBLIC_HOST: &str = "github.com";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// Ends in a slash.
    api: Url,
    /// Of its web pages and remotes.
    host: String,
}

impl Site {
    pub fn new(settings: &GithubSettings) -> Result<Self> {
        let api = Url::parse(&format!("{}/", settings.api_url.trim().trim_end_matches('/'))).ok().filter(|api| {
            matches!(api.scheme(), "https" | "http") && api.username().is_empty() && api.password().is_none()
        });
        let api = api.ok_or_else(|| {
            let remedy = "Set it to https://api.github.com, or for Enterprise Server to https://HOST/api/v3.";
            Problem::new("`api_url` in [github] is not a plain web address", remedy)
        })?;
        let own = api.host_str().unwrap_or_default();
        // An API on this machine is a proxy or a stand-in, and its address says nothing about the site.
        let implied = if is_loopback(&api) { PUBLIC_HOST } else { own.strip_prefix("api.").unwrap_or(own) };
        Ok(Self { host: settings.host.as_deref().unwrap_or(implied).to_lowercase(), api })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn is_public(&self) -> bool {
        self.host == PUBLIC_HOST
    }

    pub(super) fn is_local(&self) -> bool {
        is_loopback(&self.api)
    }

    pub(super) fn endpoint(&self, path: &str) -> Result<Url> {
        self.api.join(path).map_err(Problem::internal)
    }

    /// Whether the token may be sent there.
    pub(super) fn serves(&self, address: &Url) -> bool {
        address.origin() == self.api.origin()
    }

    fn has_host(&self, host: &str) -> bool {
        let bare = host.strip_prefix("www.").or(host.strip_prefix("ssh.")).unwrap_or(host);
        bare.eq_ignore_ascii_case(&self.host) || Some(host) == self.api.host_str()
    }

    /// Reads the address of an issue or a pull request, `owner/name#7`, or with `own` just `7`.
    pub fn thread(&self, text: &str, own: impl FnOnce() -> Result<Repository>) -> Result<Thread> {
        let text = text.trim();
        let number = |digits: &str| digits.parse::<u64>().ok().filter(|&number| number > 0);
        if let Some(number) = number(text.trim_start_matches('#')) {
            return Ok(Thread { repository: own()?, number });
        }
        if let Some((name, digits)) = text.split_once('#')
            && let (Ok(repository), Some(number)) = (name.to_owned().try_into(), number(digits))
        {
            return Ok(Thread { repository, number });
        }
        let example = format!("Give one like https://{}/owner/name/issues/7.", self.host);
        let wrong = || Problem::usage(format!("`{text}` is not the address of an issue or a pull request"), &example);
        let address = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
        let address = address.map_err(|_| wrong())?;
        let thread = match address.path().split('/').collect::<Vec<_>>()[..] {
            ["", owner, name, "issues" | "pull", digits, ..] => Repository::new(owner, name).zip(number(digits)),
            _ => None,
        };
        let (repository, number) = thread.ok_or_else(wrong)?;
        let host = address.host_str().unwrap_or_default();
        if !self.has_host(host) {
            return Err(Problem::new(
                format!("that issue is on {host}, but Foredeck is set up for {}", self.host),
                "If that is a GitHub Enterprise host, set `api_url` in [github] in config.toml to its API.",
            ));
        }
        Ok(Thread { repository, number })
    }

    /// Nothing for a path on this machine, or a repository on another site.
    pub fn repository_of(&self, remote: &str) -> Option<Repository> {
        let (host, path) = match remote.contains("://") {
            true => {
                Url::parse(remote).ok().and_then(|url| Some((url.host_str()?.to_owned(), url.path().to_owned())))?
            }
            false => remote.split_once(':').map(|(host, path)| (host.to_owned(), path.to_owned()))?,
        };
        let host = host.rsplit('@').next()?;
        // People with two accounts give the host an SSH alias, such as `github-work` or `github.com-work`.
        let is_alias = !host.contains(['.', '/']) || host.starts_with(&format!("{}-", self.host));
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        Repository::new(owner, name).filter(|_| is_alias || self.has_host(host))
    }
}

fn is_loopback(address: &Url) -> bool {
    let host = address.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(api_url: &str) -> Site {
        Site::new(&GithubSettings { api_url: api_url.to_owned(), ..GithubSettings::default() }).unwrap()
    }

    #[test]
    fn an_issue_must_be_on_the_configured_site() {
        let read = |site: &Site, text| site.thread(text, || Ok(Repository::new("acme", "shop").unwrap()));
        let public = site("https://api.github.com");
        for text in [
            "https://github.com/acme/shop/issues/7#issuecomment-1",
            " www.github.com/acme/shop/pull/7/files?w=1",
            "acme/shop#7",
            "#7",
        ] {
            assert_eq!(read(&public, text).unwrap().to_string(), "acme/shop#7", "{text}");
        }
        let enterprise = site("https://git.example/api/v3/");
        assert!(read(&enterprise, "https://git.example/a/b/issues/1").is_ok());
        assert!(read(&enterprise, "https://github.com/a/b/issues/1").is_err());
        assert!(read(&public, "https://github.com@other.example/a/b/issues/1").is_err());
        assert!(read(&public, "https://github.com/a/b").unwrap_err().is(crate::problem::ProblemKind::Usage));
        assert!(read(&public, "../b#1").is_err());
        assert_eq!(enterprise.endpoint("user").unwrap().as_str(), "https://git.example/api/v3/user");
    }

    #[test]
    fn remotes_name_their_repository_in_every_form() {
        let public = site("https://api.github.com");
        for remote in [
            "https://github.com/acme/shop",
            "https://user:secret@github.com/acme/shop.git/",
            "git@github.com:acme/shop.git",
            "git@github.com-work:acme/shop.git",
            "ssh://git@ssh.github.com:443/acme/shop.git",
            "gh:acme/shop",
        ] {
            assert_eq!(public.repository_of(remote).unwrap().to_string(), "acme/shop", "{remote}");
        }
        for remote in ["/srv/acme/shop.git", "file:///acme/shop.git", "git@other.example:acme/shop.git", "../shop"] {
            assert_eq!(public.repository_of(remote), None, "{remote}");
        }
    }
}
