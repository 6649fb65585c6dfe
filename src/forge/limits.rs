//! When the next request may go, by GitHub's rules for its primary and secondary rate limits.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// The primary limit is counted by the hour.
const LONGEST_WAIT: Duration = Duration::from_secs(3660);
const SECONDARY_WAIT: Duration = Duration::from_secs(60);

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

/// The time on GitHub's clock, which this machine's may be far from.
pub fn server_time(headers: &HeaderMap) -> jiff::Timestamp {
    let parse = |date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok();
    headers.get("date").and_then(|date| parse(date.as_bytes())).unwrap_or_else(jiff::Timestamp::now)
}

/// A 403 is also what a missing permission gives.
pub fn is_limited(status: StatusCode, headers: &HeaderMap, body: &str) -> bool {
    let says_so = || {
        headers.contains_key("retry-after")
            || number(headers, "x-ratelimit-remaining") == Some(0)
            || body.to_lowercase().contains("rate limit")
    };
    status == StatusCode::TOO_MANY_REQUESTS || (status == StatusCode::FORBIDDEN && says_so())
}

/// How long to send nothing after this reply. `refusals` counts the limited replies in a row, this one included.
pub fn silence(headers: &HeaderMap, refusals: u32) -> Option<Duration> {
    let until_reset = || {
        let now = u64::try_from(server_time(headers).as_second()).ok()?;
        let reset =
            number(headers, "x-ratelimit-reset").filter(|_| number(headers, "x-ratelimit-remaining") == Some(0));
        Some(reset?.saturating_sub(now).saturating_add(1))
    };
    let stated = number(headers, "retry-after").or_else(until_reset).map(Duration::from_secs);
    let doubling = || refusals.checked_sub(1).map(|earlier| SECONDARY_WAIT * (1 << earlier.min(6)));
    stated.or_else(doubling).map(|wait| wait.clamp(SHORTEST_WAIT, LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn waits_are_those_that_github_asks_for() {
        let seconds = |pairs: &[_], refusals| silence(&headers(pairs), refusals).map(|wait| wait.as_secs());
        let (date, reset) = (("date", "Thu, 01 Jan 1970 00:01:40 GMT"), ("x-ratelimit-reset", "130"));
        assert_eq!(seconds(&[("retry-after", "7"), date, reset, ("x-ratelimit-remaining", "0")], 1), Some(7));
        assert_eq!(seconds(&[date, reset, ("x-ratelimit-remaining", "0")], 0), Some(31));
        assert_eq!(seconds(&[date, reset, ("x-ratelimit-remaining", "9")], 0), None);
        assert_eq!([1, 2, 3, 99].map(|refusals| seconds(&[], refusals).unwrap()), [60, 120, 240, 3660]);
    }

    #[test]
    fn a_missing_permission_is_no_rate_limit() {
        let none = HeaderMap::new();
        assert!(!is_limited(StatusCode::FORBIDDEN, &none, "Resource not accessible by personal access token"));
        assert!(is_limited(StatusCode::FORBIDDEN, &none, "You have exceeded a secondary rate limit."));
    }
}
