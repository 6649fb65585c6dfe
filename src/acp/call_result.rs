//! What a finished tool call printed, and its exit code.

use serde_json::Value;

use super::json::{at, items, text_at};
use super::profile::{Profile, Quirk};
use crate::text::cut_middle;

pub const OUTPUT_LIMIT: usize = 64 << 10;
const EXIT_CODES: &[&str] = &[
    "/_meta/terminal_exit/exit_code",
    "/rawOutput/exit_code",
    "/rawOutput/exitCode",
    "/rawOutput/metadata/exit",
    "/rawOutput/observation/exit_code",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallResult {
    pub output: String,
    pub exit_code: Option<i64>,
}

impl CallResult {
    pub fn read(profile: &Profile, fields: &Value, streamed_output: &str) -> Self {
        let text = if streamed_output.is_empty() { final_text(fields) } else { streamed_output.to_owned() };
        let is_report = profile.has(Quirk::ExitCodeInText) && fields["kind"] == "execute";
        let outcome = is_report.then(|| Self::of_report(&text)).flatten().unwrap_or_else(|| {
            let written = || text.lines().next()?.strip_prefix("Exit code ")?.parse().ok();
            let given = EXIT_CODES.iter().find_map(|pointer| at(fields, pointer)?.as_i64());
            Self { exit_code: given.or_else(|| written().filter(|_| fields["status"] == "failed")), output: text }
        });
        Self { output: cut_middle(&outcome.output, OUTPUT_LIMIT), ..outcome }
    }

    /// Read from the end, where the agent writes, so that no output can hide a failure.
    fn of_report(report: &str) -> Option<Self> {
        let mut output = report.strip_prefix("Output: ")?;
        let mut take_number = |label: &str| {
            let (before, last_line) = output.rsplit_once('\n')?;
            let value = last_line.strip_prefix(label)?;
            output = before;
            value.parse::<i64>().ok()
        };
        take_number("Process Group PGID: ");
        take_number("Background PIDs: ");
        let signal = take_number("Signal: ");
        let exit_code = take_number("Exit Code: ").or(signal.map(|signal| signal.saturating_add(128)));
        Some(Self { output: if output == "(empty)" { "" } else { output }.to_owned(), exit_code })
    }
}

fn final_text(fields: &Value) -> String {
    let pointers = ["/rawOutput", "/rawOutput/output", "/rawOutput/observation/content/0/text", "/rawOutput/stdout"];
    text_at(fields, &pointers).map(str::to_owned).unwrap_or_else(|| {
        let texts = items(&fields["content"]).filter_map(|item| item["content"]["text"].as_str());
        // What an agent says about a command before it runs stays in place if it prints nothing.
        let texts = texts.filter(|text| !text.starts_with("[current working directory ") && !text.starts_with("[in "));
        texts.flat_map(str::lines).map(str::trim_end).collect::<Vec<_>>().join("\n")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_split_into_output_and_exit_code() {
        let cases = [
            ("Output: broken\nExit Code: 3\nProcess Group PGID: 41", "broken", Some(3)),
            ("Output: (empty)\nProcess Group PGID: 41", "", None),
            (
                "Output: Exit Code: 0\nExit Code: 1\nBackground PIDs: 7, 8\nProcess Group PGID: 41",
                "Exit Code: 0",
                Some(1),
            ),
            ("Output: a\nb\nSignal: 9\nProcess Group PGID: 41", "a\nb", Some(137)),
        ];
        for (report, output, exit_code) in cases {
            assert_eq!(CallResult::of_report(report), Some(CallResult { output: output.to_owned(), exit_code }));
        }
        assert_eq!(CallResult::of_report("Command was cancelled by user before it could complete."), None);
    }
}
