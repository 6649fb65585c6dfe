//! What the watchdog remembers of an action: enough to tell whether another is the same.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::run::{Action, ActionKind};
use crate::shell;
use crate::text::printable;

const TIME_UNITS: &[&str] = &["s", "ms", "µs", "us", "ns", "m", "sec", "secs", "second", "seconds", "min", "minutes"];

#[derive(Debug)]
pub struct Trace {
    pub action: u64,
    pub result: u64,
    pub failed: bool,
    pub changed_files: bool,
    /// It sleeps, so repeating it is waiting for something.
    pub waits: bool,
    /// The file that it set out to edit.
    pub edited: Option<String>,
    pub batch: u64,
}

pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Trace {
    pub fn new(action: &Action, failed: bool, output: &str, changed_files: bool) -> Self {
        let parts = action.command.as_deref().map(shell::parse).unwrap_or_default().parts;
        let deeds = || parts.iter().flat_map(|part| &part.meaning.deeds);
        let edited = match action.kind {
            ActionKind::Edit => action.paths.first(),
            // In a longer command, what failed may be the tests that follow the edit.
            _ => deeds().find(|deed| deed.verb == "edit" && !changed_files).and_then(|deed| deed.names.first()),
        };
        // Models reword the title of the same command, but for some tools it is all there is.
        let title = (action.command.is_none()).then_some(&action.title);
        let target = (&action.folder, &action.paths, &action.query, action.lines);
        let identity = (action.kind as u8, title, &action.command, target, &action.arguments);
        Self {
            action: fingerprint(identity),
            result: fingerprint((failed, without_timings(output))),
            failed,
            changed_files,
            waits: deeds().any(|deed| deed.verb == "wait"),
            edited: edited.cloned(),
            batch: 0,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.action, self.result) == (other.action, other.result)
    }

    /// Within a batch, the agent had no result from which to learn.
    pub fn is_same_attempt(&self, other: &Self) -> bool {
        let edits_failed = self.failed && other.failed && self.edited.is_some() && self.edited == other.edited;
        self.batch == other.batch && !other.changed_files && (edits_failed || self.is_same(other))
    }

    pub fn is_about(&self, subject: u64) -> bool {
        self.action == subject || self.edited.as_ref().is_some_and(|path| fingerprint(path) == subject)
    }
}

/// Drops durations, times of day and memory addresses, which differ between runs that are otherwise the same.
fn without_timings(output: &str) -> String {
    let output = printable(output);
    let (mut kept, mut rest) = (String::new(), output.as_str());
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        kept.push_str(&rest[..start]);
        rest = &rest[start..];
        let is_address = rest.starts_with("0x");
        let belongs = |next: char| {
            if is_address {
                next.is_ascii_hexdigit() || next == 'x'
            } else {
                next.is_ascii_digit() || ".:".contains(next)
            }
        };
        let (number, after) = rest.split_at(rest.find(|next| !belongs(next)).unwrap_or(rest.len()));
        let unit = after
            .strip_prefix(' ')
            .unwrap_or(after)
            .split(|next: char| !next.is_alphabetic())
            .next()
            .unwrap_or_default();
        let is_clock = number
            .split(':')
            .skip(1)
            .filter(|field| field.split('.').next().is_some_and(|whole| whole.len() == 2))
            .count()
            == 2;
        let is_duration = TIME_UNITS.contains(&unit) || kept.trim_end_matches([' ', ':']).ends_with("duration_ms");
        if !(is_duration || is_clock || (is_address && number.len() > 8)) {
            kept.push_str(number);
        }
        rest = after;
    }
    kept + rest
}
