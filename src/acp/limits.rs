//! Recognises a rate or usage limit in an agent's error, and when it resets.

use std::sync::LazyLock;

use jiff::ZonedDateTime;
use regex::Regex;

use crate::run::Timestamp;

static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"rate.?limit|usage.?limit|too many requests|resource.?exhausted|(hit|reached) your [a-z0-9 -]{0,20}limit|hour limit|weekly limit|quota will reset|(status|error|code|http)\W{0,3}429\b",
    )
});
/// Waiting does not refill an empty account.
static UNPAID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"insufficient.quota|credit balance|out of credits|no credit left"));
static WAIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:again|retry|resets?)[a-z]*[ -](?:in|after):? ((?:[0-9.]+ ?[a-z]*[, ]*(?:and )?)+)"));
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]*)"));
static CLOCK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:resets?|again)(?: at)? ([0-9]{1,2})(?::([0-9]{2}))? ?([ap])m(?: \(([a-z_/+-]+)\))?"));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("a valid pattern")
}

pub fn is_limit(said: &str) -> bool {
    LIMIT.is_match(said) && !UNPAID.is_match(said)
}

/// From "try again in 2 hours 5 minutes", "retry after 30 seconds" or "resets 3pm (Europe/Oslo)".
pub fn reset_time(said: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Some(wait) = WAIT.captures(said) {
        let milliseconds = AMOUNT
            .captures_iter(&wait[1].to_lowercase())
            .filter_map(|part| {
                let unit = match part[2].as_bytes() {
                    [b'm', b's'] | [b'm', b'i', b'l', ..] => 1.0,
                    [b'm', ..] => 60e3,
                    [b'h', ..] => 3_600e3,
                    [b'd', ..] => 86_400e3,
                    _ => 1e3,
                };
                Some(part[1].parse::<f64>().ok()? * unit)
            })
            .sum::<f64>();
        return Some((now.timestamp().as_millisecond() as u64).saturating_add(milliseconds as u64));
    }
    let clock = CLOCK.captures(said)?;
    let now = clock.get(4).and_then(|zone| now.in_tz(zone.as_str()).ok()).unwrap_or_else(|| now.clone());
    let hour = clock[1].parse::<i8>().ok()? % 12 + if clock[3].eq_ignore_ascii_case("p") { 12 } else { 0 };
    let minute = clock.get(2).map_or(Some(0), |minute| minute.as_str().parse().ok())?;
    let today = now.with().time(jiff::civil::Time::new(hour, minute, 0, 0).ok()?).build().ok()?;
    let next = if today > now { today } else { today.tomorrow().ok()? };
    Some(next.timestamp().as_millisecond() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_told_from_other_errors_and_their_resets_are_read() {
        let now = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        for (said, seconds) in [
            ("You've hit your usage limit. Try again in 2 hours 5 minutes.", Some(7500)),
            ("You've hit your limit · resets 3pm", Some(15 * 3600)),
            ("You've hit your usage limit. Try again at 12:30 AM.", Some(1800)),
            ("RESOURCE_EXHAUSTED: Your quota will reset after 1h2m3s.", Some(3723)),
            ("rate limit; retry after 30 seconds", Some(30)),
            ("API Error: 429", None),
        ] {
            assert!(is_limit(said), "{said}");
            assert_eq!(reset_time(said, &now), seconds.map(|seconds| seconds * 1000), "{said}");
        }
        assert!(!is_limit("the model's account has no credit left (HTTP 429: check your plan)"));
        assert!(!is_limit("status 429: insufficient_quota") && !is_limit("line 429 exceeds the context limit"));
    }

    #[test]
    fn a_mutated_message_never_gives_a_time_in_the_past() {
        let samples = [
            "You've hit your usage limit. Try again in 2 hours, 5 minutes and 1.5 seconds.",
            "5-hour limit reached · resets 3:30pm (Europe/Oslo)",
            "status 429: Your quota will reset after 1h2m3s.",
        ];
        crate::fuzz::survives(samples, |input| {
            let (said, now) = (String::from_utf8_lossy(input), 1_774_745_000_000);
            let clock = jiff::Timestamp::from_millisecond(now).unwrap().to_zoned_datetime(jiff::tz::TimeZone::UTC);
            is_limit(&said);
            if let Some(reset) = reset_time(&said, &clock) {
                assert!(reset >= now as u64 && !crate::process::clock_time(reset).is_empty());
            }
        });
    }
}
