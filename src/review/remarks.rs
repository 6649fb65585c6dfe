//! What a second agent is asked, and reading its reply.

use std::collections::HashMap;

use serde_json::Value;

use super::pattern::Pattern;
use super::roles::file_name;
use crate::run::{Anchor, Finding, FindingKind, Remark, ReviewFile, Severity};
use crate::text::{cut_middle, one_line, printable};

const LONGEST_PATCH: usize = 100_000;
const LONGEST_REMARK: usize = 400;
const MOST_REMARKS: usize = 50;
/// Remarks are asked for at the end of a reply, and only that is read: each line is searched for every changed file.
const LONGEST_REPLY: usize = 64 << 10;
const MOST_LINES: usize = 1000;

static LINE: Pattern = Pattern::new(r"^[`*\x22')\]]*(?::L?|\#L|[\s,(:]+(?:at\s+|on\s+)?(?i:lines?|l\.?)\s*)(\d+)");
static PLACE_END: Pattern = Pattern::new(r"^[^\d]*\d+(?:[-:]L?\d+)?[`*)\]]*(?:\([^)\s]*\))?");
static SEVERITY: Pattern =
    Pattern::new(r"(?i) ^[\W\d]*(?:\[|\b)(high|critical|medium|low|minor|nit|P[0-3])(?:\]|\)|\*\*|\s*[:|-])");

pub fn request_for_remarks(task: &str, patch: &str) -> String {
    format!(
        "Review another agent's change. The files here hold it already. Only read: edits and other commands are refused.\n\n\
         Its task was:\n{}\n\nIts change:\n{}\n\
         Look for wrong behaviour, missed cases, and tests that were weakened or got round. Leave out matters of taste.\n\
         End with one line for each remark, in the form `PATH:LINE: high|medium|low: one sentence`, with the line's number \
         in the file as it is now. If you have none, say `No remarks.`",
        cut_middle(task, 8000),
        cut_middle(patch, LONGEST_PATCH)
    )
}

/// A place and words, as the agent gave them.
struct Said {
    file: usize,
    line: Option<usize>,
    words: String,
}

/// Takes the form that was asked for, and those that models use instead: JSON, links, and "line 12 of".
pub fn read_remarks(agent: &str, reply: &str, files: &[ReviewFile]) -> Vec<Remark> {
    let (reply, paths) = (printable(end_of(reply)), Vec::from_iter(files.iter().map(|it| it.change.path.to_string())));
    let names = names_of(&paths);
    let mut said = in_json(&reply, &names);
    if said.is_empty() {
        said = in_lines(&reply, &names);
    }
    let remark = |Said { file, line, words }: Said| {
        let text = files[file].change.texts().unwrap_or_default().1;
        let first_change = files[file].hunks.first().map_or(1, |hunk| hunk.new.start + 1);
        let line = line.unwrap_or(first_change).min(crate::lines::split(text).len()).max(1);
        let label = SEVERITY.capture(&words);
        let severity = match label.map(str::to_lowercase).as_deref() {
            Some("high" | "critical" | "p0" | "p1") => Severity::High,
            Some("low" | "minor" | "nit" | "p3") => Severity::Low,
            _ => Severity::Medium,
        };
        let words = label.and_then(|label| words.split_once(label)).map_or(words.as_str(), |(_, rest)| rest);
        let summary = one_line(
            words.trim_start_matches(|it: char| it.is_whitespace() || ":-–—*|])".contains(it)),
            LONGEST_REMARK,
        );
        let finding = Finding::new(FindingKind::Remark, severity, (&paths[file], line), &summary.clone(), summary);
        let anchor = Anchor::new(text, line);
        (!finding.summary.is_empty())
            .then(|| Remark { finding: Finding { by: Some(agent.to_owned()), ..finding }, anchor })
    };
    said.into_iter().filter_map(remark).take(MOST_REMARKS).collect()
}

fn end_of(reply: &str) -> &str {
    let end = &reply[reply.floor_char_boundary(reply.len().saturating_sub(LONGEST_REPLY))..];
    end.rmatch_indices('\n').nth(MOST_LINES).map_or(end, |(at, _)| &end[at..])
}

/// A file's path, and its bare name if no other file has that.
type Names<'a> = (&'a str, Option<&'a str>);

fn names_of(paths: &[String]) -> Vec<Names<'_>> {
    let mut counts = HashMap::new();
    paths.iter().for_each(|path| *counts.entry(file_name(path)).or_insert(0) += 1);
    paths.iter().map(|path| (path.as_str(), Some(file_name(path)).filter(|name| counts[name] == 1))).collect()
}

/// The file that the text names first, and where that name is.
fn named_file(text: &str, names: &[Names<'_>]) -> Option<(usize, std::ops::Range<usize>)> {
    let find = |name: &str| {
        let is_whole = |at: &usize| {
            !text[..*at].ends_with(|it: char| it.is_alphanumeric() || "_-".contains(it))
                && !text[at + name.len()..].starts_with(char::is_alphanumeric)
        };
        text.match_indices(name).map(|(at, _)| at).find(is_whole).map(|at| at..at + name.len())
    };
    let found = names.iter().enumerate().filter_map(|(index, &(path, short))| {
        Some((index, [find(path), short.and_then(find)].into_iter().flatten().min_by_key(|place| place.start)?))
    });
    found.min_by_key(|(_, place)| (place.end, place.start))
}

fn in_json(reply: &str, names: &[Names<'_>]) -> Vec<Said> {
    let objects = reply
        .match_indices('{')
        .take(500)
        .filter_map(|(at, _)| serde_json::Deserializer::from_str(&reply[at..]).into_iter::<Value>().next()?.ok());
    let said = |object: Value| {
        let field = |names: &[&str]| names.iter().find_map(|name| object[name].as_str().map(str::to_owned));
        let (file, _) = named_file(&field(&["path", "file"])?, names)?;
        let words = field(&["summary", "remark", "comment", "message", "text", "body", "issue"])?;
        let words = field(&["severity"]).map_or(words.clone(), |severity| format!("{severity}: {words}"));
        // JSON can spell a control character in printable ones.
        Some(Said { file, line: object["line"].as_u64().map(|line| line as usize), words: printable(&words) })
    };
    objects.filter_map(said).collect()
}

fn in_lines(reply: &str, names: &[Names<'_>]) -> Vec<Said> {
    static LINE_BEFORE: Pattern = Pattern::new(r"(?i)\bline\s+(\d+)\s+(?:of|in)\W*$");
    let (mut said, mut goes_on) = (Vec::<Said>::new(), false);
    for text in reply.lines().map(str::trim) {
        let Some((file, name)) = named_file(text, names) else {
            // A remark's words often follow its place, on a line of their own.
            goes_on &= !text.is_empty() || said.last().is_some_and(|last| last.words.len() < 12);
            said.last_mut()
                .filter(|_| goes_on && !text.starts_with("```"))
                .into_iter()
                .for_each(|last| last.words += &format!(" {text}"));
            continue;
        };
        let (before, after) = (&text[..name.start], &text[name.end..]);
        let in_link = || after.strip_prefix("](")?.split(')').next()?.rsplit([':', 'L']).next();
        let line =
            LINE.capture(after).or_else(in_link).or(LINE_BEFORE.capture(before)).and_then(|line| line.parse().ok());
        let lead = before.rsplit_once(char::is_whitespace).map_or("", |(lead, _)| lead);
        let is_sentence = lead.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count() > 1
            || LINE_BEFORE.is_match(before);
        let place_end =
            PLACE_END.ranges(after).next().filter(|_| line.is_some() && !is_sentence).map(|place| place.end);
        let label = SEVERITY.capture(before).map(|label| format!("{label}: ")).unwrap_or_default();
        let words = place_end
            .map_or(text.trim_start_matches(['-', '*', ' ']).to_owned(), |end| format!("{label}{}", &after[end..]));
        said.push(Said { file, line, words });
        goes_on = true;
    }
    // Beside remarks at lines, a file that is merely named is part of the introduction.
    if said.iter().any(|said| said.line.is_some()) {
        said.retain(|said| said.line.is_some());
    }
    said
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{FileChange, FileVersion};

    #[test]
    fn a_remark_is_read_however_its_place_is_written() {
        let file = |path: &str| {
            ReviewFile::new(FileChange {
                path: path.into(),
                before: None,
                after: Some(FileVersion::text(&"x\n".repeat(20))),
            })
        };
        let files = [file("shop/tax.py"), file("tests/test_tax.py")];
        for (reply, severity) in [
            ("I read shop/tax.py and its tests.\n\nshop/tax.py:12: high: It rounds twice.", Severity::High),
            ("1. **High** `shop/tax.py:12-14` — It rounds twice.", Severity::High),
            ("- [P3] [tax.py](/work/shop/tax.py:12): It rounds twice.", Severity::Low),
            ("### shop/tax.py (line 12)\n\nIt rounds twice.\n\nThat is all.", Severity::Medium),
            (
                "```json\n{\"remarks\": [{\"file\": \"./shop/tax.py\", \"line\": 12, \"comment\": \"It rounds twice.\"}]}\n```",
                Severity::Medium,
            ),
        ] {
            let remarks = read_remarks("codex", reply, &files);
            let read: Vec<_> = remarks.iter().map(|it| (it.finding.to_string(), it.finding.severity)).collect();
            assert_eq!(read, [("shop/tax.py:12: codex says: It rounds twice.".to_owned(), severity)], "{reply}");
        }
        assert_eq!(
            read_remarks("a", "Line 900 of tests/test_tax.py proves little.", &files)[0].finding.place(),
            "tests/test_tax.py:20"
        );
        assert!(read_remarks("a", "No remarks.", &files).is_empty());
    }

    fn changed(path: &str) -> ReviewFile {
        ReviewFile::new(FileChange { path: path.into(), before: None, after: Some(FileVersion::text("x\ny\n")) })
    }

    #[test]
    fn only_the_end_of_a_long_reply_is_read() {
        for filler in ["{".repeat(LONGEST_REPLY), "x\n".repeat(MOST_LINES)] {
            let remarks = read_remarks("a", &format!("a.py:1: Early.\n{filler}\na.py:2: Late."), &[changed("a.py")]);
            assert_eq!(Vec::from_iter(remarks.iter().map(|it| it.finding.place())), ["a.py:2"]);
        }
    }

    #[test]
    fn a_mutated_reply_gives_only_printable_remarks_at_lines_that_exist() {
        let samples = [
            "shop/tax.py:2: high: It rounds twice.\n1. **Low** `tax.py:1-2` — Slow.\n- [P3] [é.py](/a/é.py#L2): No.",
            "### shop/tax.py (line 2)\n\nIt rounds twice.\n\nLine 9 of é.py proves little.",
            r#"{"remarks": [{"file": "./shop/tax.py", "line": 2, "severity": "high", "comment": "It rounds twice."}]}"#,
        ];
        let files = [changed("shop/tax.py"), changed("é.py")];
        crate::fuzz::survives(samples, move |input| {
            for Remark { finding, .. } in read_remarks("a", &String::from_utf8_lossy(input), &files) {
                assert!(finding.place().ends_with(":1") || finding.place().ends_with(":2"));
                assert!(!finding.summary.contains(char::is_control));
            }
        });
    }
}
