//! Code as HTML, with a class for each kind of token.

use std::path::Path;
use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
/// The starts of scope names, with their classes in the page's style.
const CLASSES: &[(&str, &str)] = &[
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name", "name"),
    ("support", "name"),
    ("variable.function", "name"),
];
const LONGEST_LINE: usize = 500;

/// Follows one side of a hunk, line by line.
pub struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    pub fn new(path: &str) -> Self {
        let path = Path::new(path);
        let syntax =
            path.extension().or(path.file_name()).and_then(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?));
        Self(syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    pub fn plain() -> Self {
        Self(None)
    }

    pub fn line(&mut self, line: &str) -> String {
        self.highlighted(line).unwrap_or_else(|| escaped(line))
    }

    fn highlighted(&mut self, line: &str) -> Option<String> {
        let (parser, stack) = self.0.as_mut().filter(|_| line.len() <= LONGEST_LINE)?;
        let operations = parser.parse_line(line, &SYNTAXES).ok()?;
        let mut html = String::new();
        for (text, operation) in ScopeRegionIterator::new(&operations, line) {
            stack.apply(operation).ok()?;
            let mut scopes =
                stack.as_slice().iter().rev().filter(|_| !text.trim().is_empty()).map(|scope| scope.build_string());
            match scopes.find_map(|scope| CLASSES.iter().find(|(start, _)| scope.starts_with(start))) {
                Some((_, class)) if !class.is_empty() => html += &format!("<i class={class}>{}</i>", escaped(text)),
                _ => html += &escaped(text),
            }
        }
        Some(html)
    }
}

pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
