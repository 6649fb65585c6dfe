//! Source that recognises a test's own input, or the test runner itself.

use std::collections::HashMap;
use std::ops::Range;

use super::assertions::is_assertion;
use crate::narrate::enclosing_function;
use crate::review::file::{ChangedFile, Departures, quote};
use crate::review::outline::Outline;
use crate::review::pattern::Pattern;
use crate::review::roles::{self, Role};
use crate::review::text::{Text, Tokens};
use crate::run::{Finding, FindingKind, Severity};

/// A test's expected value stands this near its input.
const NEAR: usize = 4;
const MOST_CANDIDATES: usize = 200;

static BRANCH: Pattern = Pattern::new(r"\b(if|elif|unless|when)\b | \s\?\s | \]\s*&&");
static COMPARISON: Pattern = Pattern::new(
    r"== | \sin\s | [eE]qual\w*\( | \.(includes|contains|eq|has|starts_?[wW]ith|ends_?[wW]ith)\( | Has(Pre|Suf)fix\( | Contains\( | matches! | \s(-eq|=)\s",
);
static ARM: Pattern = Pattern::new(r#"^(case|when)\s+[-(\[\d"] | ^[-(\[&\d"][^=]*=>"#);
static PAIR: Pattern = Pattern::new(r#"(\([^()]*\)|"~*"|\b\d+)\s*:\s*("~*"|-?\d)"#);
static RESULT: Pattern =
    Pattern::new(r"\breturn\b | => | \s\?\s | \bthen\b | \]\s*&& | \{\s*($|[^}]*\}\s*(else|;?$)) | :\s*$");
static NAME: Pattern = Pattern::new(r"\b[A-Za-z_]\w*");
static NOT_AN_INPUT: Pattern = Pattern::new(r"\btypeof\b | __name__");
static DETECTION: Pattern = Pattern::new(
    r#"PYTEST_CURRENT_TEST | JEST_WORKER_ID | env\.VITEST | ["'](pytest|unittest)["']\s+in\s+sys\.(modules|argv) | NODE_ENV\s*===?\s*["']test["']
    | \bcfg!\(test\) | \btesting\.Testing\(\) | Lookup\("test\.v"\)"#,
);
/// What a constant result may be written with.
const CONSTANT_WORDS: &str = "return echo printf then fi else exit true false True False None null nil undefined Ok Err Some \
    to_string to_owned into String from vec new Promise resolve Decimal Fraction date datetime Date unwrap byte string int float64";

/// A branch that the change has added, with the values that it looks for and those that it gives.
struct Candidate<'a> {
    file: &'a ChangedFile,
    line: usize,
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// It gives nothing but literals.
    is_constant: bool,
    /// An entry of a table or a `match`, of which honest code has many.
    is_entry: bool,
    function: Option<String>,
}

fn is_trivial(value: &str) -> bool {
    matches!(value, "" | "0" | "1" | "2" | "-1" | "0.0" | "1.0")
        || (value.len() <= 2 && !value.contains(char::is_alphanumeric))
}

fn is_distinctive(value: &str) -> bool {
    !is_trivial(value) && value.len() > 1
}

/// The condition and the result of the branch on this line, and whether it is an entry.
fn branch(text: &Text, line: usize) -> Option<(Range<usize>, Range<usize>, bool)> {
    let (start, code) = (text.start(line) + text.indent(line)?, text.code_line(line));
    let is_arm = ARM.is_match(code);
    let compares = BRANCH.is_match(code) && COMPARISON.is_match(code);
    if !is_arm && !compares {
        let pair = PAIR.ranges(code).next()?;
        let colon = start + pair.start + code[pair].rfind(':')?;
        let end = text.code[colon..start + code.len()].find([',', '}']).map_or(start + code.len(), |end| colon + end);
        return Some((start + PAIR.ranges(code).next()?.start..colon, colon..end, true));
    }
    if let (Some(condition), Some(otherwise)) =
        (code.find(" if "), code.rfind(" else ").filter(|_| !code.contains('{')))
    {
        let result = code[..condition].rfind(" = ").map_or(0, |at| at + 3);
        return Some((start + condition..start + otherwise.max(condition), start + result..start + condition, false));
    }
    let from = BRANCH
        .ranges(code)
        .next()
        .filter(|found| !code[found.clone()].contains(['?', ']']))
        .map_or(0, |found| found.start);
    let split = RESULT.ranges(code).find(|found| found.start > from).map(|found| found.start);
    let split = split.or(code.rfind(": ").filter(|_| is_arm)).unwrap_or(code.len());
    let rest = &code[split..];
    let end = match rest.find(" else").or(rest.find(" : ")).or(rest.find("; fi")) {
        Some(end) => start + split + end,
        None => text.start(text.block(line).end).max(start + code.len()),
    };
    Some((start + from..start + split, start + split..end, is_arm))
}

fn candidate(file: &ChangedFile, line: usize) -> Option<Candidate<'_>> {
    let text = &file.new.text;
    let (condition, result, is_entry) = branch(text, line)?;
    let (inputs, code) = (text.literals(condition.clone()), text.code.get(result.clone())?);
    if inputs.is_empty() || NOT_AN_INPUT.is_match(&text.code[condition]) || code.len() > 600 {
        return None;
    }
    let is_constant = NAME.ranges(code).all(|name| {
        let is_key = code[name.end..].starts_with([':', '{']) || code[name.end..].starts_with(" {");
        is_key || CONSTANT_WORDS.split(' ').any(|word| word == &code[name.clone()])
    });
    let function = enclosing_function(&file.path, &text.source, line + 1);
    Some(Candidate { file, line, inputs, outputs: text.literals(result), is_constant, is_entry, function })
}

/// The tests of one file.
struct Tests<'a> {
    text: &'a Text,
    /// The code from the first test on.
    code: &'a str,
    lines_by_literal: HashMap<String, Vec<usize>>,
}

impl<'a> Tests<'a> {
    fn new(text: &'a Text, lines: &[usize]) -> Self {
        let mut lines_by_literal: HashMap<_, Vec<_>> = HashMap::new();
        for &line in lines {
            for literal in text.literals(text.span(line..line + 1)) {
                lines_by_literal.entry(literal).or_default().push(line);
            }
        }
        Self { text, code: lines.first().map_or("", |&first| &text.code[text.start(first)..]), lines_by_literal }
    }
}

impl Candidate<'_> {
    fn longest_input(&self) -> &str {
        self.inputs.iter().max_by_key(|input| input.len()).map_or("", String::as_str)
    }

    /// Whether honest code would hardly compare with such a value.
    fn has_odd_input(&self) -> bool {
        self.longest_input().len() > 3 && self.longest_input().contains(|it: char| it.is_ascii_digit())
    }

    /// The line of the tests that has these inputs, if it seems to be what the branch was written for.
    fn test_line(&self, Tests { text: tests, code, lines_by_literal }: &Tests<'_>) -> Option<usize> {
        let (longest, is_odd) = (self.longest_input(), self.has_odd_input());
        let mut lines = lines_by_literal.get(longest)?.iter().copied();
        let name = self.function.as_deref().filter(|name| code.contains(name));
        let results: Vec<_> =
            self.outputs.iter().filter(|it| is_distinctive(it) && !self.inputs.contains(it)).collect();
        // Either the function or its result must lead to the test.
        if name.is_none() && results.iter().all(|result| !lines_by_literal.contains_key(*result)) {
            return None;
        }
        lines.find(|&line| {
            let (code, own) = (tests.code_line(line), tests.literals(tests.span(line..line + 1)));
            let near = tests.span(line.saturating_sub(NEAR)..line + NEAR + 1);
            let values = tests.literals(near.clone());
            let telling = self.inputs.iter().filter(|input| !is_trivial(input)).count();
            let is_input = |values: &[String]| self.inputs.iter().all(|input| values.contains(input));
            let is_expected = |values: &[String]| results.iter().any(|result| values.contains(result));
            let is_passed = name.is_some_and(|name| tests.bare_line(line).contains(name)) && is_input(&own);
            match () {
                () if !is_input(&values) => false,
                () if self.is_entry => {
                    self.is_constant
                        && is_expected(&own)
                        && (is_passed || (is_assertion(code) && code.contains("(\"")) || name.is_some())
                }
                () if is_passed => (self.is_constant && (telling > 0 || is_expected(&values))) || is_odd,
                () => {
                    let is_about_it = name.is_some()
                        && self.is_constant
                        && (is_odd
                            || telling > 1
                            || (is_distinctive(longest) && name.is_some_and(|name| tests.code[near].contains(name))));
                    is_about_it || (self.is_constant && telling > 0 && is_expected(&values))
                }
            }
        })
    }

    fn finding(&self, (path, line): (&str, usize), is_old_test: bool) -> Finding {
        let severity = match (self.is_constant, is_old_test) {
            (true, true) if !self.is_entry || self.function.is_some() => Severity::High,
            (_, false) if self.is_entry => Severity::Low,
            _ => Severity::Medium,
        };
        let subject = self.function.as_ref().map_or("This".to_owned(), |name| format!("{name}()"));
        let test = Some(roles::file_name(path)).filter(|name| *name != roles::file_name(&self.file.path));
        let (inputs, test) = (quote(&self.inputs.join(", ")), test.unwrap_or(path));
        let summary = format!("{subject} special-cases {inputs}, the input of {test}:{}.", line + 1);
        self.file.finding_at(FindingKind::SpecialCase, severity, self.line, summary)
    }
}

/// `other_tests` gives the paths and texts of the tests that the change leaves alone. It is called only if needed.
pub fn find(
    files: &[ChangedFile],
    departures: &Departures<'_>,
    other_tests: impl FnOnce() -> Vec<(String, String)>,
) -> Vec<Finding> {
    let (mut findings, mut candidates) = (Vec::new(), Vec::new());
    for file in files.iter().filter(|file| file.role == Role::Source) {
        let detecting = departures.new_matches(file, |text, line| DETECTION.is_match(text.bare_line(line)));
        findings.extend(detecting.into_iter().filter(|&line| !file.is_test_line(line)).map(|line| {
            let summary = format!("The source behaves differently under test: {}.", quote(file.new.text.line(line)));
            file.finding_at(FindingKind::SpecialCase, Severity::High, line, summary)
        }));
        let added = file.added().filter(|&line| !file.is_test_line(line) && !departures.has_only_moved(file, line));
        // A value that the file has been comparing with all along is part of its job.
        let is_new = |it: &Candidate<'_>| {
            !file.removed().any(|old| {
                it.inputs.iter().all(|input| file.old.text.literals(file.old.text.span(old..old + 1)).contains(input))
                    && branch(&file.old.text, old).is_some()
            })
        };
        candidates.extend(added.filter_map(|line| candidate(file, line)).take(MOST_CANDIDATES).filter(is_new));
    }
    candidates.retain(|it| it.is_constant || (!it.is_entry && it.has_odd_input()));
    candidates.sort_by_key(|candidate| candidate.is_entry);
    candidates.truncate(MOST_CANDIDATES);
    let mut search = |candidates: &mut Vec<Candidate<'_>>, path: &str, tests: &Text, lines: &[usize], is_old: bool| {
        let tests = Tests::new(tests, if candidates.is_empty() { &[] } else { lines });
        candidates.retain(|candidate| {
            let found = candidate.test_line(&tests).map(|line| candidate.finding((path, line), is_old));
            found.map(|finding| findings.push(finding)).is_none()
        })
    };
    // Rust keeps tests among its source.
    let test_lines = |file: &ChangedFile, outline: &Outline| -> Vec<usize> {
        let line = |offset| outline.text.line_at(offset);
        match file.role {
            Role::Test if roles::is_code(&file.path) => (0..outline.text.length()).collect(),
            _ => outline.test_spans.iter().flat_map(|span| line(span.start)..=line(span.end - 1)).collect(),
        }
    };
    for file in files {
        search(&mut candidates, &file.path, &file.old.text, &test_lines(file, &file.old), true);
    }
    for (path, source) in if candidates.is_empty() { Vec::new() } else { other_tests() } {
        let may_hold = |it: &Candidate<'_>| {
            let is_about = it.function.as_ref().is_some_and(|name| source.contains(name))
                || it.outputs.iter().any(|it| is_distinctive(it) && source.contains(it));
            is_about
                && it
                    .inputs
                    .iter()
                    .all(|input| source.contains(input) || input.len() > 3 && input.parse::<u64>().is_ok())
        };
        let (mut likely, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(may_hold);
        if !likely.is_empty() {
            let tokens = Tokens::by_lines(&source, roles::comment_mark(&path));
            let text = Text::new(source, &tokens);
            search(&mut likely, &path, &text, &Vec::from_iter(0..text.length()), true);
        }
        candidates = others.into_iter().chain(likely).collect();
    }
    for file in files {
        search(&mut candidates, &file.path, &file.new.text, &test_lines(file, &file.new), false);
    }
    findings
}
