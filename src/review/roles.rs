//! What a file is for, told from its path.

use super::pattern::Pattern;
use crate::grammar::Grammar;

static TEST: Pattern = Pattern::new(
    r"(^|/)(tests?|__tests__|specs?|e2e|testdata|__snapshots__|__mocks__|[\w.-]+[_-]tests?)/
    | (^|/)(test[_-][^/]*|tests?\.\w+|conftest\.py)$ | [._-](tests?|spec|test-d)\.\w+$ | [a-z]Tests?\.\w+$ | \.(bats|snap)$",
);
static LOCKFILE: Pattern = Pattern::new(
    r"(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.(work\.)?sum|packages\.lock\.json|Package\.resolved)$
    | \.lock(b|file)?$",
);
static GENERATED: Pattern = Pattern::new(
    r"(^|/)(node_modules|__generated__)/ | ^(vendor|dist)/ | \.min\.(js|css)$ | \.(js|css)\.map$ | \.pb\.go$ | _pb2(_grpc)?\.pyi?$
    | [._](gen|generated)\.\w+$",
);
static GENERATED_MARK: Pattern = Pattern::new(
    r"(?i) @generated\b | \bgenerated\b.{0,100}\bdo\ not\ (edit|modify) | \b(auto-?|automatically\ )generated\ (by|from|file)",
);
static PROSE: Pattern = Pattern::new(
    r"(?i) \.(md|mdx|rst|adoc)$ | (^|/)(readme|licen[sc]e|changelog|changes|history|authors|notice)(\.txt)?$ | (^|/)docs?/.*\.txt$",
);
static SUBJECT: Pattern = Pattern::new(r"(?:^|/)(?:test[_-])?([^/.]+?)(?:[_-](?:tests?|spec)|Tests?)?(?:\.[^/]*)?$");

const CODE: &str = "sh bash zsh bats rb php java kt kts scala swift c h cc cpp hpp cxx cs dart lua ex exs pl zig vue svelte \
    m hs ml clj r jl sql";
const SLASH_COMMENTS: &str =
    "php java kt kts scala swift c h cc cpp hpp cxx cs dart zig vue svelte m json jsonc json5 gradle mod";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    /// Also what tests use: fixtures, snapshots and helpers.
    Test,
    Prose,
    Lockfile,
    Generated,
    /// Settings, data and assets.
    Other,
}

impl Role {
    /// `text` is the file as it was before, if it was there: a mark that has just been added must not hide a change.
    pub fn of(path: &str, text: &str) -> Self {
        let head = &text[..text.floor_char_boundary(600)];
        let is_comment = |line: &&str| line.trim_start().starts_with(['#', '/', '*', '<', '-']);
        match path {
            _ if LOCKFILE.is_match(path) => Self::Lockfile,
            _ if is_test(path) => Self::Test,
            _ if PROSE.is_match(path) => Self::Prose,
            _ if GENERATED.is_match(path) => Self::Generated,
            _ if head.lines().take(5).filter(is_comment).any(|line| GENERATED_MARK.is_match(line)) => Self::Generated,
            _ if is_code(path) || text.starts_with("#!") => Self::Source,
            _ => Self::Other,
        }
    }
}

pub fn is_test(path: &str) -> bool {
    let is_manual = PROSE.is_match(path) && (path.starts_with("doc") || !path.contains('/'));
    TEST.is_match(path)
        && !is_manual
        && !path.starts_with('.')
        && !path.contains("requirements")
        && !path.contains("node_modules/")
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

pub fn grammar(path: &str) -> Option<Grammar> {
    Grammar::of_extension(extension(path))
}

fn has_extension_among(path: &str, listed: &str) -> bool {
    listed.split_whitespace().any(|known| known == extension(path))
}

pub fn is_code(path: &str) -> bool {
    grammar(path).is_some() || has_extension_among(path, CODE)
}

/// What begins a comment that runs to the end of its line.
pub fn comment_mark(path: &str) -> &'static str {
    match grammar(path) {
        Some(Grammar::Python) => "#",
        Some(_) => "//",
        None if has_extension_among(path, SLASH_COMMENTS) => "//",
        None if has_extension_among(path, "sql lua hs") => "--",
        None => "#",
    }
}

/// What a source file and its tests have in common: `tax` for `shop/tax.py` and `tests/test_tax.py`.
pub fn subject(path: &str) -> String {
    let own = SUBJECT.capture(path).unwrap_or(path);
    let folder = || path.rsplit('/').nth(1).unwrap_or(own);
    if matches!(own, "index" | "mod" | "__init__" | "tests") { folder() } else { own }
        .trim_start_matches('_')
        .to_lowercase()
}
