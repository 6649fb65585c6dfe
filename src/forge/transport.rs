//! Requests to the API: one at a time, conditional where they can be, and never to another host.

use std::collections::HashMap;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, ETAG, HeaderMap, IF_NONE_MATCH, LINK, LOCATION};
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Site, Token, limits};
use crate::problem::{Problem, Result};
use crate::text::{age, one_line};

const API_VERSION: &str = "2022-11-28";
pub const PAGE_SIZE: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(60);
/// A longer rate limit is reported instead of waited for.
const PATIENCE: Duration = Duration::from_secs(65);
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const MOST_RETRIES: u32 = 3;
const MOST_REDIRECTS: u32 = 5;
const MOST_REMEMBERED: usize = 1000;

pub struct Transport {
    pub site: Site,
    pub token: Option<Token>,
    client: reqwest::Client,
    is_rejected: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    silent_until: Option<Instant>,
    refusals: u32,
    last_write: Option<Instant>,
    remembered: HashMap<Url, Answer>,
}

/// A reply of any status. The token has been taken out of it.
#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
    address: Url,
}

impl Transport {
    pub fn new(site: Site, token: Option<Token>) -> Result<Self> {
        let builder = crate::web::client_builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        let client = if site.is_local() { builder.no_proxy() } else { builder }.build().map_err(|error| {
            Problem::new(format!("HTTPS cannot be set up: {}", explain(&error)), "Install the system's certificates.")
        })?;
        Ok(Self { site, token, client, is_rejected: AtomicBool::new(false), state: Mutex::default() })
    }

    /// Whether GitHub's latest reply said that the token is no good.
    pub fn is_rejected(&self) -> bool {
        self.is_rejected.load(Ordering::Relaxed)
    }

    pub fn scrub(&self, text: &str) -> String {
        self.token.as_ref().map_or_else(|| text.to_owned(), |token| token.scrub(text))
    }

    /// Waits out short rate limits. Only a read is repeated after a fault: a write may have been carried out.
    pub async fn send(&self, method: Method, mut address: Url, body: Option<&Value>) -> Result<Answer> {
        let mut state = self.state.lock().await;
        let (is_read, mut retries, mut redirects) = (method == Method::GET, 0, 0);
        loop {
            if !self.site.serves(&address) {
                return Err(Problem::new(
                    format!(
                        "GitHub's reply points to {}, which is not followed",
                        address.origin().ascii_serialization()
                    ),
                    "The token goes to `api_url` only. If the API has moved, change that in [github] in config.toml.",
                ));
            }
            state.wait_for_turn(is_read).await?;
            let known = state.remembered.get(&address).filter(|_| is_read);
            let outcome = self.exchange(&method, &address, body, known).await;
            let has_failed = outcome.as_ref().map_or(true, |answer| answer.status.is_server_error());
            if has_failed && is_read && retries < MOST_RETRIES {
                sleep(Duration::from_millis(250 << retries)).await;
                retries += 1;
                continue;
            }
            let answer = outcome?;
            self.is_rejected.store(answer.status == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
            let is_limited = state.note_limits(&answer);
            let moved = answer.headers.get(LOCATION).and_then(|location| address.join(location.to_str().ok()?).ok());
            match moved.filter(|_| answer.status.is_redirection() && redirects < MOST_REDIRECTS) {
                Some(moved) => (address, redirects) = (moved, redirects + 1),
                None if is_limited && retries < MOST_RETRIES => retries += 1,
                None if is_limited => return Err(state.limited()),
                None if is_read => return Ok(state.remember(answer)),
                None => return Ok(answer),
            }
        }
    }

    /// The end of a file that the API hands out by a short-lived address elsewhere. The token does not go there.
    pub async fn download_end(&self, address: Url, most_bytes: usize) -> Option<String> {
        self.state.lock().await.wait_for_turn(true).await.ok()?;
        let answer = self.exchange(&Method::GET, &address, None, None).await.ok()?;
        let moved = address.join(answer.headers.get(LOCATION)?.to_str().ok()?).ok()?;
        let moved = Some(moved).filter(|moved| ["https", address.scheme()].contains(&moved.scheme()))?;
        let (mut response, mut end) = (self.client.get(moved).send().await.ok()?.error_for_status().ok()?, Vec::new());
        while let Some(piece) = response.chunk().await.ok()? {
            end.extend(piece);
            end.drain(..end.len().saturating_sub(most_bytes));
        }
        Some(self.scrub(&String::from_utf8_lossy(&end)))
    }

    async fn exchange(
        &self,
        method: &Method,
        address: &Url,
        body: Option<&Value>,
        known: Option<&Answer>,
    ) -> Result<Answer> {
        let mut request = self.client.request(method.clone(), address.clone());
        request = request.header("accept", "application/vnd.github+json").header("x-github-api-version", API_VERSION);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, token.header()?);
        }
        if let Some(tag) = known.and_then(|known| known.headers.get(ETAG)) {
            request = request.header(IF_NONE_MATCH, tag);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let unreachable = |error: reqwest::Error| {
            let cause = format!("cannot reach {}: {}", address.origin().ascii_serialization(), explain(&error));
            Problem::new(cause, "Check the network, and `api_url` in [github] in config.toml.")
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = self.scrub(&response.text().await.map_err(unreachable)?);
        Ok(Answer { status, headers, body, address: address.clone() })
    }
}

impl State {
    async fn wait_for_turn(&mut self, is_read: bool) -> Result<()> {
        if self.silent_until.is_some_and(|until| until > Instant::now() + PATIENCE) {
            return Err(self.limited());
        }
        let after_write = self.last_write.filter(|_| !is_read).map(|last| last + BETWEEN_WRITES);
        if let Some(turn) = self.silent_until.max(after_write) {
            sleep_until(turn).await;
        }
        if !is_read {
            self.last_write = Some(Instant::now());
        }
        Ok(())
    }

    /// Says whether the request was refused for a limit.
    fn note_limits(&mut self, answer: &Answer) -> bool {
        let is_limited = limits::is_limited(answer.status, &answer.headers, &answer.body);
        self.refusals = if is_limited { self.refusals + 1 } else { 0 };
        self.silent_until = limits::silence(&answer.headers, self.refusals).map(|wait| Instant::now() + wait);
        is_limited
    }

    fn limited(&self) -> Problem {
        let left = self.silent_until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()));
        Problem::new("GitHub's rate limit is reached", format!("Try again in {}.", age(left.as_millis() as u64)))
    }

    /// Gives the remembered answer in place of a "not modified".
    fn remember(&mut self, answer: Answer) -> Answer {
        if let Some(known) = self.remembered.get_mut(&answer.address).filter(|_| answer.status.as_u16() == 304) {
            known.headers.extend(answer.headers);
            return known.clone();
        }
        // A last page that is full keeps its tag when another page appears behind it.
        let is_full = || serde_json::from_str::<Vec<Value>>(&answer.body).is_ok_and(|page| page.len() >= PAGE_SIZE);
        self.remembered.remove(&answer.address);
        if answer.status.is_success() && answer.headers.contains_key(ETAG) && (answer.next().is_some() || !is_full()) {
            if self.remembered.len() >= MOST_REMEMBERED {
                self.remembered.clear();
            }
            self.remembered.insert(answer.address.clone(), answer.clone());
        }
        answer
    }
}

impl Answer {
    pub fn next(&self) -> Option<Url> {
        let links = self.headers.get(LINK)?.to_str().ok()?.split('<').filter_map(|link| link.split_once('>'));
        let (next, _) = links.into_iter().find(|(_, relation)| relation.contains("rel=\"next\""))?;
        self.address.join(next).ok()
    }

    /// The body of a success, or else what GitHub says is wrong.
    pub fn read(&self) -> Result<Value> {
        let parsed = serde_json::from_str::<Value>(&self.body);
        if self.status.is_success() {
            return parsed.map_err(|error| self.misshapen(&error));
        }
        let body = parsed.unwrap_or_default();
        let details = body["errors"].as_array().into_iter().flatten().map(|error| {
            let field = |name: &str| error[name].as_str().unwrap_or_default();
            let stated = error.as_str().or(error["message"].as_str()).map(str::to_owned);
            stated.unwrap_or_else(|| format!("{} {}", field("field"), field("code")))
        });
        let said: Vec<_> = body["message"].as_str().map(str::to_owned).into_iter().chain(details).collect();
        let remedy = match self.status.as_u16() {
            401 => format!("The token is missing, wrong or expired. {}", Token::REMEDY),
            403 => "Give the token access to this repository; docs/github.md lists the permissions.".to_owned(),
            404 => format!("Check the address. A private repository needs a token that can read it. {}", Token::REMEDY),
            500.. => "That is a fault on GitHub's side. Try again later.".to_owned(),
            _ => "Fix what GitHub reports, then try again.".to_owned(),
        };
        let said = if said.is_empty() { String::new() } else { format!(": {}", one_line(&said.join("; "), 400)) };
        Err(Problem::new(format!("GitHub answered {} for {}{said}", self.status, self.address.path()), remedy))
    }

    pub fn misshapen(&self, error: &serde_json::Error) -> Problem {
        Problem::new(
            format!("the reply for {} is not what GitHub's API gives: {error}", self.address.path()),
            "Check `api_url` in [github] in config.toml. For Enterprise Server it ends in /api/v3.",
        )
    }
}

/// The innermost cause, which is the one that says something.
fn explain(error: &reqwest::Error) -> String {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last().unwrap_or(error).to_string()
}
