//! Why a request to a model failed, in the user's terms, and whether trying again can help.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::exchange::Request;
use crate::builtin::conversation::Api;
use crate::builtin::web::root_cause;
use crate::config::{Effort, Service};
use crate::problem::Problem;
use crate::text::{one_line, printable};

/// How servers say that a request does not fit the model.
const OVERFLOW_SIGNS: &[&str] = &[
    "context length",
    "context_length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "maximum number of tokens",
];
/// How servers refuse a part of a request. The first sign that is found decides.
const REFUSAL_SIGNS: &[(&str, Refusal)] = &[
    ("/responses", Refusal::Api),
    ("responses api", Refusal::Api),
    ("reasoning.summary", Refusal::Summaries),
    ("reasoning summaries", Refusal::Summaries),
    ("encrypted content is not supported", Refusal::Thinking),
    ("thinking is not supported", Refusal::Thinking),
    ("include_thoughts", Refusal::Thinking),
    ("missing a thought_signature", Refusal::MissingThoughts),
    ("missing a `thought_signature`", Refusal::MissingThoughts),
    ("must be passed back", Refusal::MissingThoughts),
    ("reasoning_content is missing", Refusal::MissingThoughts),
    ("signature", Refusal::Thoughts),
    ("redacted_thinking", Refusal::Thoughts),
    ("invalid_encrypted_content", Refusal::Thoughts),
    ("reasoning_content", Refusal::Thoughts),
];
const TRY_LATER: &str = "Try again later.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Passing,
    Unreachable,
    ContextFull,
    Lasting,
}

/// Something that a server refused, and that another request can do without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// Of OpenAI's two, the server or the model takes only the other.
    Api,
    /// OpenAI shows summaries of thinking only to verified organisations.
    Summaries,
    /// The model does not think.
    Thinking,
    /// The earlier thoughts that were sent back, as after a change of account.
    Thoughts,
    /// Earlier calls that came without their thoughts.
    MissingThoughts,
}

pub struct Failure {
    pub fault: Fault,
    pub refusal: Option<Refusal>,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
    pub problem: Problem,
}

impl Failure {
    pub fn new(fault: Fault, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { fault, refusal: None, wait: None, problem: Problem::new(cause, remedy) }
    }

    pub fn cut_short() -> Self {
        let remedy = "Check that `base_url` and `provider` under [model] fit the server, or try again later.";
        Self::new(Fault::Passing, "the model's reply was cut short", remedy)
    }

    pub fn unreadable_calls() -> Self {
        let remedy = "Update the server, or name its own `provider` under [model].";
        Self::new(Fault::Passing, "the model's server announced tool calls, but sent none that could be read", remedy)
    }

    pub fn silence(patience: Duration) -> Self {
        let cause = format!("the model's server timed out: it sent nothing for {} seconds", patience.as_secs());
        Self::new(Fault::Passing, cause, "If the model is that slow, raise `timeout_seconds` under [model].")
    }

    pub fn of(error: &genai::Error, request: &Request<'_>) -> Self {
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                Self::of_status(status.as_u16(), body, Some(headers), request)
            }
            genai::Error::ChatResponse { body, .. } => Self::in_stream(body, request),
            genai::Error::WebStream { error, .. } => match (error.downcast_ref(), error.downcast_ref()) {
                (Some(inner), _) => Self::of(inner, request),
                (_, Some(error)) => Self::of_connection(error, request.service),
                _ => Self::cut_short(),
            },
            genai::Error::StreamParse { .. } | genai::Error::JsonValueExt(_) => Self::cut_short(),
            other => Self::new(Fault::Lasting, one_line(&other.to_string(), 300), "Check [model] in config.toml."),
        }
    }

    pub fn of_connection(error: &reqwest::Error, service: &Service) -> Self {
        if !error.is_connect() && !error.is_builder() {
            return Self::cut_short();
        }
        let address = service.base_url.origin().ascii_serialization();
        let cause = format!("cannot reach the model at {address}: {}", root_cause(error));
        Self::new(Fault::Unreachable, cause, "Check that its server runs, and `base_url` under [model].")
    }

    /// An error that came after the status 200. Its code is a status, or one of OpenAI's words.
    pub fn in_stream(body: &Value, request: &Request<'_>) -> Self {
        let code = body.get("code").unwrap_or(&body["error"]["code"]);
        let status = match code.as_str() {
            Some("rate_limit_exceeded" | "insufficient_quota") => 429,
            Some(word) if word.starts_with("invalid") => 400,
            _ => code.as_u64().and_then(|status| status.try_into().ok()).unwrap_or(500),
        };
        Self::of_status(status, &body.to_string(), None, request)
    }

    pub fn of_status(status: u16, body: &str, headers: Option<&HeaderMap>, request: &Request<'_>) -> Self {
        let (service, model) = (request.service, request.model);
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let said = ["/error/message", "/0/error/message", "/message", "/error", "/detail"];
        let said = said.iter().find_map(|pointer| json.pointer(pointer)?.as_str()).unwrap_or(body);
        let said = format!("HTTP {status}: {}", one_line(&printable(&hide_key(said, service)), 300));
        let (lower, wait) = (body.to_lowercase(), headers.and_then(retry_after).or_else(|| retry_delay(&json)));
        let is_bad_key = status == 401 || lower.contains("api_key_invalid") || lower.contains("api key not valid");
        let is_about_effort = ["effort", "think", "reasoning"].iter().any(|word| lower.contains(word));
        let failure = match status {
            _ if is_bad_key || status == 403 => {
                let variable = if service.key_variable.is_empty() { "`api_key_env`" } else { &service.key_variable };
                let cause = format!("the model's server refused the API key ({said})");
                Self::new(Fault::Lasting, cause, format!("Check {variable}."))
            }
            402 | 429 if status == 402 || lower.contains("insufficient_quota") => {
                Self::new(Fault::Lasting, format!("the model's account has no credit left ({said})"), "Add credit.")
            }
            429 => {
                let when = wait.map(|wait| format!("; retry after {} seconds", wait.as_secs_f64().ceil()));
                let cause = format!("the model's rate limit was reached{} ({said})", when.unwrap_or_default());
                Self::new(Fault::Passing, cause, TRY_LATER)
            }
            _ if status == 413 || OVERFLOW_SIGNS.iter().any(|sign| lower.contains(sign)) => Self::new(
                Fault::ContextFull,
                format!("the conversation does not fit the model's context ({said})"),
                "Set `context_tokens` under [model] to its true size, or use a model with more.",
            ),
            404 => Self::new(
                Fault::Lasting,
                format!("the server has no model `{model}` at that address ({said})"),
                "Check `name` and `base_url` under [model] in config.toml.",
            ),
            408 | 409 | 500.. => Self::new(Fault::Passing, format!("the model's server failed ({said})"), TRY_LATER),
            _ if lower.contains("v1/responses") => Self::new(
                Fault::Lasting,
                format!("the server refused the request to `{model}` ({said})"),
                "Check `api` under [model] in config.toml.",
            ),
            _ if is_about_effort && request.effort != Effort::Default => Self::new(
                Fault::Lasting,
                format!("the server refused the effort `{}` for `{model}` ({said})", request.effort.name()),
                "Choose another effort, or `default`.",
            ),
            _ => Self::new(
                Fault::Lasting,
                format!("the server refused the request to `{model}` ({said})"),
                "Check [model] in config.toml.",
            ),
        };
        let named = REFUSAL_SIGNS.iter().find(|(sign, _)| lower.contains(sign)).map(|(_, refusal)| *refusal);
        let refusal = match status {
            404 | 405 | 501 if request.api == Api::Responses => Some(Refusal::Api),
            400 | 404 | 422 if failure.fault == Fault::Lasting => named,
            _ => None,
        };
        Self { wait, refusal, ..failure }
    }
}

/// Before the text is shortened, which could leave half a key to be missed later.
fn hide_key(text: &str, service: &Service) -> String {
    service.key.iter().filter(|key| key.len() > 3).fold(text.to_owned(), |text, key| text.replace(key, "[hidden key]"))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?;
    seconds(text).or_else(|| {
        let due = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(due.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

/// Gemini puts it in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_from_a_date_and_from_geminis_body() {
        let wait =
            |text: &str| retry_after(&HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, text.parse().unwrap())]));
        assert_eq!(wait("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(wait("Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > Duration::from_secs(3600));
        assert_eq!((wait("-1"), wait("soon")), (None, None));
        let body = serde_json::json!({"error": {"details": [{}, {"retryDelay": "37s"}]}});
        assert_eq!(retry_delay(&body), Some(Duration::from_secs(37)));
    }
}
