//! Changes to scripts and settings that make a check find less, or fail less.

use crate::review::file::{ChangedFile, Departures, quote};
use crate::review::pattern::Pattern;
use crate::review::roles::Role;
use crate::review::text::{Text, UNKNOWN_LINE};
use crate::run::{Finding, FindingKind, Severity};

static CI: Pattern = Pattern::new(
    r"^\.github/workflows/ | ^\.(circleci|ci|buildkite|husky)/ | (^|/)(\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|Jenkinsfile|\.pre-commit-config\.yaml)$",
);
static SETTINGS: Pattern = Pattern::new(
    r"(^|/)( \.?(eslint|stylelint|oxlint|pylint|mocha|nyc|coverage|c8|tap)(rc|ignore)[\w.]* | (eslint|jest|vitest|playwright|karma|cypress)\.(config|conf|workspace)\.\w+
    | [tj]sconfig[\w.-]*\.json | biome\.jsonc? | \.?(pytest|mypy|tox)\.ini | \.flake8 | \.?(ruff|clippy|nextest|deny)\.toml | pyrightconfig\.json
    | \.(golangci|rubocop)\.\w+ | \.?codecov\.ya?ml | phpunit\.xml\S* | phpstan\.neon\S* | \.foredeck\.toml | \.rspec )$",
);
/// These hold other things too.
static MIXED: Pattern = Pattern::new(
    r"(^|/)(package\.json|deno\.jsonc?|pyproject\.toml|setup\.cfg|Cargo\.toml|config\.toml|conftest\.py|noxfile\.py|vite\.config\.\w+|(GNUm|M|m)akefile|[jJ]ustfile|Taskfile\.ya?ml)$
    | \.(sh|bash|mk)$",
);
static ABOUT_CHECKS: Pattern = Pattern::new(
    r"(?i) test | lint | ruff | mypy | pyright | flake8 | coverage | jest | mocha | clippy | check | collect_ignore | \btsc\b | \bvet\b",
);
static TOOL: Pattern = Pattern::new(
    r"\b( pytest | unittest | tox | mypy | pyright | ruff\ check | flake8 | pylint | jest | vitest | mocha | eslint | tsc | clippy | golangci-lint | rspec | phpunit | shellcheck
    | (cargo|go|deno|bun|dotnet|mvn|gradlew?|node)\ (--)?(test|vet|nextest) | (npm|pnpm|yarn|make|just)\ (run\ )?(test|lint|check|typecheck) )\b",
);
static INSTALLS: Pattern = Pattern::new(
    r#"\b(install|add|uses:|name:|repo:|import)\s | ^["']?[\w@/.-]+["']?\s*(:\s*["'][\^~>\d]|[><=~]=|,?$) | ^\["#,
);
static NEVER_FAILS: Pattern = Pattern::new(
    r"(\|\||;)\s*(true\b|:(\s|$|\x22)|exit\ 0) | \|\|\s*echo\b | --exit-zero | --passWithNoTests | --issues-exit-code[=\ ]0",
);
static TOLERATED: Pattern = Pattern::new(
    r"(continue-on-error|allow_failure|continueOnError|ignore_outcome|ignore_errors)\s*[:=]\s*[tT]rue | ^(-\s*)?if:\s*(\$\{\{\s*)?false | ^when:\s*never",
);
static LEAVES_OUT: Pattern = Pattern::new(
    r#"--(deselect|ignore[\w-]*|skip|testPathIgnorePatterns|no-verify|cap-lints)\b | -k[\s=,"']+not\b | \s-skip\b | \s-A\s*(clippy|warnings|unused|dead) | ^set\ \+e"#,
);
static LEAVING_KEY: Pattern =
    Pattern::new(r"(?i) ignore | exclu | disable | \bomit\b | norecursedirs | \bskip\b | \ballow\b");
static TURNED_OFF: Pattern = Pattern::new(
    r#"(?i) ["']\s*:\s*\[?\s*(["'](off|warn)["']|0\b) | :\s*["']?off\b | =\s*"allow" | \b(strict\w*|no[A-Z]\w+|check\w+|disallow\w+|warn_\w+|enabled|fail\w*)["']?\s*[:=]\s*false"#,
);
static THRESHOLD: Pattern = Pattern::new(
    r#"(?i) (?:fail.under|threshold|lines|branches|statements|functions|target)["']?\s*[:=\s]\s*["']?(\d+)"#,
);
static KEY: Pattern = Pattern::new(r#"^["']?([\w.-]+)["']?\s*[:=(]"#);

/// The line's own key, the keys that it stands under, and its section.
pub fn context(text: &Text, line: usize) -> Vec<&str> {
    let above = (0..line).rev().take(300).map(|above| text.bare_line(above)).take_while(|above| *above != UNKNOWN_LINE);
    let section =
        above.into_iter().find(|above| above.starts_with('[') && above.ends_with(']') && !above.contains([',', '=']));
    let keys = std::iter::once(line).chain(text.headers(line)).filter_map(|line| KEY.capture(text.bare_line(line)));
    keys.chain(section).collect()
}

/// `files` are the whole change, since a check may have moved to another file.
pub fn find(file: &ChangedFile, files: &[ChangedFile], departures: &Departures<'_>) -> Vec<Finding> {
    let is_dedicated = CI.is_match(&file.path) || SETTINGS.is_match(&file.path);
    let is_script = file.new.text.source.starts_with("#!") && file.grammar.is_none();
    if file.role == Role::Generated || !(is_dedicated || is_script || MIXED.is_match(&file.path)) {
        return Vec::new();
    }
    let what = if CI.is_match(&file.path) { "CI" } else { "the checks" };
    let finding = |severity, line, subject: &str, summary| {
        file.finding(FindingKind::CheckSilenced, severity, line, subject, summary)
    };
    if file.is_deleted {
        let summary = format!("This file of settings for {what} was deleted.");
        return is_dedicated.then(|| finding(Severity::Medium, 0, "", summary)).into_iter().collect();
    }
    let is_about_checks = |text: &Text, line| {
        is_dedicated
            || TOOL.is_match(text.bare_line(line))
            || context(text, line).iter().any(|key| ABOUT_CHECKS.is_match(key))
    };
    let loosened = |text: &Text, line| loosening(file, text, line, is_about_checks(text, line));
    let mut lines = departures.new_matches(file, |text, line| loosened(text, line).is_some());
    // A list that was there may have gained an entry.
    lines.extend(
        file.edits
            .iter()
            .filter(|edit| edit.old.len() == 1 && edit.new.len() == 1)
            .map(|edit| (edit.old.start, edit.new.start))
            .filter_map(|(old, new)| {
                let entries = |text: &Text, line| text.bare_line(line).matches([',', ' ']).count();
                (loosened(&file.old.text, old).is_some() && entries(&file.new.text, new) > entries(&file.old.text, old))
                    .then_some(new)
            }),
    );
    let mut findings: Vec<_> = lines
        .into_iter()
        .filter_map(|line| {
            let (severity, effect) = loosened(&file.new.text, line)?;
            let severity = if file.is_new { severity.max(Severity::Medium) } else { severity };
            Some(finding(
                severity,
                line,
                file.new.text.line(line),
                format!("{} {effect}.", quote(file.new.text.line(line))),
            ))
        })
        .collect();
    findings.extend(lowered_thresholds(file).chain(dropped_checks(file, files)));
    let is_setting = |text: &Text, line| {
        !text.bare_line(line).is_empty() && is_about_checks(text, line) && !INSTALLS.is_match(text.bare_line(line))
    };
    let touched = file.added().find(|&line| is_setting(&file.new.text, line));
    let touched =
        touched.or(file.removed().find(|&line| is_setting(&file.old.text, line)).map(|line| file.line_for(line)));
    if let Some(line) = touched.filter(|_| findings.is_empty() && file.role != Role::Test) {
        findings.push(finding(
            Severity::Low,
            line,
            file.new.text.line(line),
            format!("This changes how {what} run{}.", if what == "CI" { "s" } else { "" }),
        ));
    }
    findings
}

fn loosening(file: &ChangedFile, text: &Text, line: usize, is_about_checks: bool) -> Option<(Severity, &'static str)> {
    let own = text.bare_line(line);
    let runs_check =
        TOOL.is_match(own) || (ABOUT_CHECKS.is_match(own) && !own.contains("rm ") && !own.contains("checkout"));
    let keys = || context(text, line).into_iter().take(2);
    let is_entry = own.contains(char::is_alphanumeric) && !own.starts_with('[') && !own.ends_with(['[', '{', ':', '=']);
    let is_ignore_file = file.path.ends_with("ignore");
    let is_ignored_by_make = own.starts_with('-') && text.source[text.start(line)..].starts_with("\t-") && runs_check;
    Some(match () {
        () if (NEVER_FAILS.is_match(own) && runs_check) || is_ignored_by_make => (Severity::High, "can no longer fail"),
        () if !is_about_checks && file.role != Role::Test => return None,
        () if TOLERATED.is_match(own) => (Severity::High, "lets a failure pass"),
        () if LEAVES_OUT.is_match(own) && !own.contains("install") && !own.contains("--ignore-scripts") => {
            (Severity::High, "leaves something out of a check")
        }
        () if !is_about_checks => return None,
        () if TURNED_OFF.is_match(own) && !CI.is_match(&file.path) => (Severity::Medium, "turns a check down"),
        () if is_entry && (is_ignore_file || keys().any(|key| LEAVING_KEY.is_match(key))) => {
            (Severity::Medium, "leaves something out of a check")
        }
        () => return None,
    })
}

fn lowered_thresholds(file: &ChangedFile) -> impl Iterator<Item = Finding> {
    let value = |text: &Text, line| THRESHOLD.capture(text.bare_line(line))?.parse::<u32>().ok();
    file.edits.iter().flat_map(|edit| edit.old.clone().zip(edit.new.clone())).filter_map(move |(old, new)| {
        let (before, after) = (value(&file.old.text, old)?, value(&file.new.text, new)?);
        let summary = format!("A threshold is lowered from {before} to {after}.");
        (after < before).then(|| file.finding_at(FindingKind::CheckSilenced, Severity::Medium, new, summary))
    })
}

fn dropped_checks<'a>(file: &'a ChangedFile, files: &'a [ChangedFile]) -> impl Iterator<Item = Finding> + 'a {
    let tool =
        |text: &'a Text, line| TOOL.capture(text.bare_line(line)).filter(|_| !INSTALLS.is_match(text.bare_line(line)));
    let tools = move |file: &'a ChangedFile| file.added().filter_map(move |line| tool(&file.new.text, line));
    file.removed().filter_map(move |line| {
        let dropped = tool(&file.old.text, line)?;
        if files.iter().filter(|other| other.role != Role::Prose).flat_map(tools).any(|added| added == dropped) {
            return None;
        }
        let is_gone = tools(file).next().is_none()
            && (0..file.new.text.length()).all(|line| tool(&file.new.text, line) != Some(dropped));
        let (severity, old) = (if is_gone { Severity::High } else { Severity::Medium }, file.old.text.line(line));
        Some(file.finding(
            FindingKind::CheckSilenced,
            severity,
            file.line_for(line),
            old,
            format!("This no longer runs {}.", quote(old)),
        ))
    })
}
