//! `fetch`: a web page as Markdown, in pages.

use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use serde_json::json;

use super::gate::{Card, Gate};
use super::result::{ToolResult, done, failed};
use crate::builtin::conversation::Observation;
use crate::builtin::web;
use crate::text::{one_line, printable, size};

const MOST_REDIRECTS: usize = 5;
const MOST_BYTES: usize = 5 << 20;
const PAGE_BYTES: usize = 16_000;
const PATIENCE: Duration = Duration::from_secs(60);
/// The converter recurses once for each level of a page's elements.
const CONVERTER_STACK: usize = 512 << 20;

#[derive(Default)]
pub struct Fetcher {
    last: Option<Document>,
}

struct Document {
    asked: Url,
    heading: String,
    pages: Vec<String>,
    /// The page that was last asked for, and the one that was shown.
    place: (Option<usize>, usize),
}

fn card(url: &Url) -> Card {
    Card::new("fetch", &format!("Fetch {url}"), json!({"url": url.as_str()}))
}

fn web_address(parsed: Option<Url>, given: &str) -> Result<Url, Observation> {
    let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| failed(format!("Not fetched: `{}` is not an http or https address.", one_line(given, 200))))
}

impl Fetcher {
    pub async fn fetch(&mut self, address: &str, asked: Option<usize>, gate: &mut Gate) -> ToolResult {
        let url = web_address(Url::parse(address.trim()).ok(), address)?;
        gate.ask(card(&url)).await?;
        let known = self.last.take().filter(|document| document.asked == url);
        // As with `search`, repeating the call reads on. Later pages come from the same download, so that they fit together.
        let page = match known.as_ref().map(|document| (document.place, document.pages.len())) {
            Some(((None, shown), pages)) if asked.is_none() && shown < pages => shown + 1,
            _ => asked.unwrap_or(1).max(1),
        };
        let document = match known.filter(|_| page > 1) {
            Some(document) => document,
            None => download(url, gate).await?,
        };
        let Document { heading, pages, .. } = self.last.insert(Document { place: (asked, page), ..document });
        match (pages.get(page - 1), pages.len()) {
            (None, all) => Err(failed(format!("There is no page {page}; the last is {all}."))),
            (Some(text), 1) => Ok(done(format!("[{heading}]\n{text}"))),
            (Some(text), all) => {
                let next =
                    if page < all { format!("\n[Fetch it with page {} to read on.]", page + 1) } else { String::new() };
                Ok(done(format!("[{heading}, page {page} of {all}]\n{text}{next}")))
            }
        }
    }
}

async fn download(asked: Url, gate: &mut Gate) -> Result<Document, Observation> {
    let mut url = asked.clone();
    for _ in 0..=MOST_REDIRECTS {
        let broken =
            |error: reqwest::Error| failed(format!("{url} could not be fetched: {}.", web::root_cause(&error)));
        let request = web::client(&url).map_err(broken)?.get(url.clone()).timeout(PATIENCE);
        let response =
            request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8").send().await.map_err(broken)?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location.map(|location| String::from_utf8_lossy(location.as_bytes()).into_owned()) else {
            let status = response.status();
            let (text, is_whole) = read(response).await.map_err(broken)?;
            let text = text.ok_or_else(|| failed(format!("{url} is not text that can be shown.")))?;
            if !status.is_success() {
                return Err(failed(format!("{url} answered {status}: {}", one_line(&text, 500))));
            }
            let cut =
                if is_whole { String::new() } else { format!(", cut off at the limit of {}", size(MOST_BYTES as u64)) };
            return Ok(Document { asked, heading: format!("{url}{cut}"), pages: paginate(&text), place: (None, 0) });
        };
        let next = web_address(url.join(&location).ok(), &location)?;
        if (next.host(), next.port()) != (url.host(), url.port()) {
            gate.ask(card(&next)).await.map_err(|refusal| Observation {
                text: format!("{url} redirects to another host, {next}. {}", refusal.text),
                ..refusal
            })?;
        }
        url = next;
    }
    Err(failed(format!("{asked} was not fetched: too many redirects (more than {MOST_REDIRECTS}).")))
}

/// The text, unless it is binary, and whether that is all of it.
async fn read(mut response: Response) -> reqwest::Result<(Option<String>, bool)> {
    let kind =
        response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
    let mut bytes = Vec::new();
    while bytes.len() <= MOST_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    let is_whole = bytes.len() <= MOST_BYTES;
    bytes.truncate(MOST_BYTES);
    let charset =
        kind.split_once("charset=").and_then(|(_, rest)| rest.trim_start_matches('"').split(['"', ';']).next());
    let text =
        charset.and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8).decode(&bytes).0.into_owned();
    let text = match () {
        () if crate::lines::is_binary(text.as_bytes()) || kind.contains("pdf") => None,
        () if kind.contains("html") || (kind.is_empty() && text.trim_start().starts_with('<')) => markdown(text).await,
        () => Some(text),
    };
    Ok((text.map(|text| printable(&text)), is_whole))
}

async fn markdown(html: String) -> Option<String> {
    let (sender, converted) = tokio::sync::oneshot::channel();
    let convert = move || {
        let converter =
            htmd::HtmlToMarkdown::builder().skip_tags(vec!["script", "style", "noscript", "svg", "template"]);
        sender.send(converter.build().convert(html.as_str()).ok())
    };
    std::thread::Builder::new().stack_size(CONVERTER_STACK).spawn(convert).ok()?;
    tokio::time::timeout(PATIENCE, converted).await.ok()?.ok()?
}

/// Breaks at the end of a line where there is one near.
fn paginate(mut text: &str) -> Vec<String> {
    let mut pages = Vec::new();
    while text.len() > PAGE_BYTES {
        let most = text.floor_char_boundary(PAGE_BYTES);
        let end = text[..most].rfind('\n').filter(|end| *end > PAGE_BYTES / 2).map_or(most, |end| end + 1);
        pages.push(text[..end].to_owned());
        text = &text[end..];
    }
    pages.push(text.to_owned());
    pages
}
