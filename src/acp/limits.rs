//! Recognises a rate or usage limit in an agent's error, and when it resets.

use std::sync::LazyLock;

use jiff::ZonedDateTime;
use regex::{Captures, Regex};

use crate::run::Timestamp;

static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"rate.?limit|usage.?limit|too many requests|resource.?exhausted|(hit|reached) your [a-z0-9 -]{0,20}limit|hour limit|weekly limit|quota will reset|exhausted your (daily quota|capacity)|(status|error|code|http)\W{0,3}429\b",
    )
});
static OVERLOAD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"overloaded|at capacity|high demand|no capacity available|(status|error|code|http)\W{0,3}(529|503)\b")
});
/// Waiting does not refill an empty account.
static UNPAID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"insufficient.quota|credit balance|out of credits|no credit left"));
static WAIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:again|retry|resets?)[a-z]*[ -](?:in|after):? ((?:[0-9.]+ ?[a-z]*[, ]*(?:and )?)+)"));
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]*)"));
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:resets?|again)(?: at| on)? (?:(?<month>[a-z]{3})[a-z]* (?<day>[0-9]{1,2})(?:st|nd|rd|th)?,? (?:(?<year>[0-9]{4}),? )?(?:at )?)?",
        r"(?<hour>[0-9]{1,2})(?::(?<minute>[0-9]{2}))?\s?(?<half>[ap])m(?: \((?<zone>[a-z0-9_/+-]+)\))?"
    ))
});
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// Gemini names no time. Google's documentation says that daily quotas reset at midnight there.
const DAILY_QUOTA: (&str, &str) = ("exhausted your daily quota", "America/Los_Angeles");

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("a valid pattern")
}

pub fn is_limit(said: &str) -> bool {
    (LIMIT.is_match(said) || is_overload(said)) && !UNPAID.is_match(said)
}

/// The provider is busy, which is nothing to do with the user's account.
pub fn is_overload(said: &str) -> bool {
    OVERLOAD.is_match(said)
}

/// From "try again in 2 hours 5 minutes", "retry after 30 seconds", "resets Dec 30, 9am (Europe/Oslo)" or
/// "try again at Dec 27th, 2026 2:10 AM".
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
    let next = match CLOCK.captures(said) {
        Some(clock) => on_the_clock(&clock, now)?,
        None if said.contains(DAILY_QUOTA.0) => now.in_tz(DAILY_QUOTA.1).ok()?.tomorrow().ok()?.start_of_day().ok()?,
        None => return None,
    };
    (next > *now).then(|| next.timestamp().as_millisecond() as u64)
}

fn on_the_clock(clock: &Captures<'_>, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let now = clock.name("zone").and_then(|zone| now.in_tz(zone.as_str()).ok()).unwrap_or_else(|| now.clone());
    let number = |name: &str| clock.name(name)?.as_str().parse::<i8>().ok();
    let hour = number("hour")? % 12 + if clock["half"].eq_ignore_ascii_case("p") { 12 } else { 0 };
    let time = jiff::civil::Time::new(hour, number("minute").unwrap_or(0), 0, 0).ok()?;
    let Some(month) = clock.name("month") else {
        let today = now.with().time(time).build().ok()?;
        return if today > now { Some(today) } else { today.tomorrow().ok() };
    };
    let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month.as_str()))? as i8 + 1;
    // Without a year, a month that is far behind is next year's.
    let year = clock.name("year").and_then(|year| year.as_str().parse().ok());
    let year = year.unwrap_or(now.year() + i16::from(now.month() - month > 6));
    now.with().date(jiff::civil::Date::new(year, month, number("day")?).ok()?).time(time).build().ok()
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
    fn the_agents_own_words_give_the_day_and_the_zone() {
        let at = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
        let now = at("2026-12-26T12:00:00Z").to_zoned_datetime(jiff::tz::TimeZone::UTC);
        for (said, resets) in [
            (
                "You've hit your usage limit. Upgrade to Pro or try again at Dec 27th, 2026 2:10 AM.",
                Some("2026-12-27T02:10:00Z"),
            ),
            ("You've hit your weekly limit · resets Dec 30, 9am (Europe/Oslo)", Some("2026-12-30T08:00:00Z")),
            ("You've hit your weekly limit · resets Jan 2 at 9:30pm (UTC)", Some("2027-01-02T21:30:00Z")),
            ("You've hit your weekly limit · resets Dec 25, 9am", None),
            ("You have exhausted your daily quota on this model.", Some("2026-12-27T08:00:00Z")),
            ("API Error: 529 Overloaded", None),
            ("Selected model is at capacity. Please try a different model.", None),
        ] {
            assert!(is_limit(said), "{said}");
            assert_eq!(reset_time(said, &now), resets.map(|resets| at(resets).as_millisecond() as u64), "{said}");
        }
    }

    #[test]
    fn a_mutated_message_never_gives_a_time_in_the_past() {
        let samples = [
            "You've hit your usage limit. Try again in 2 hours, 5 minutes and 1.5 seconds.",
            "5-hour limit reached · resets 3:30pm (Europe/Oslo)",
            "usage limit; try again at Dec 27th, 2026 2:10 AM",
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
