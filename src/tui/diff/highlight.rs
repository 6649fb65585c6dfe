//! Syntax highlighting. Scopes map to the theme's roles, so code always matches the theme.

use std::ops::Range;
use std::time::{Duration, Instant};

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::run::FilePath;
use crate::tui::appearance::Role;

/// Minified code makes the parser crawl.
const LONGEST_LINE: usize = 1000;
const SNIPPET_PATIENCE: Duration = Duration::from_millis(1500);
const ROLES: &[(&str, Role)] = &[
    ("comment", Role::Comment),
    ("string", Role::String),
    ("constant", Role::Constant),
    ("keyword.operator", Role::Text),
    ("keyword", Role::Keyword),
    ("storage", Role::Keyword),
    ("entity.name.function", Role::Function),
    ("support.function", Role::Function),
    ("variable.function", Role::Function),
    ("markup.heading", Role::Function),
    ("markup.inserted", Role::Success),
    ("markup.deleted", Role::Failure),
    ("entity", Role::Type),
    ("support", Role::Type),
];

pub type Spans = Vec<(Range<usize>, Role)>;

pub struct Highlighter {
    syntaxes: SyntaxSet,
    roles: Vec<(Scope, Role)>,
}

impl Highlighter {
    pub fn new() -> Self {
        let roles = ROLES.iter().filter_map(|&(scope, role)| Some((Scope::new(scope).ok()?, role))).collect();
        Self { syntaxes: two_face::syntax::extra_no_newlines(), roles }
    }

    /// The spans of each line from the top of the file, for as many lines as time allows.
    pub fn highlight(&self, path: &FilePath, lines: impl Iterator<Item = String>, deadline: Instant) -> Vec<Spans> {
        let names = [path.as_path().file_name(), path.as_path().extension()];
        let syntax =
            names.into_iter().flatten().find_map(|name| self.syntaxes.find_syntax_by_extension(name.to_str()?));
        syntax.map(|syntax| self.spans(syntax, lines, deadline)).unwrap_or_default()
    }

    /// A block of code in a message, whose language is a name or an extension.
    pub fn highlight_snippet(&self, language: &str, code: &str) -> Vec<Spans> {
        let language = if matches!(language, "shell" | "console") { "sh" } else { language };
        let (lines, deadline) = (code.lines().map(str::to_owned), Instant::now() + SNIPPET_PATIENCE);
        self.syntaxes
            .find_syntax_by_token(language)
            .map(|syntax| self.spans(syntax, lines, deadline))
            .unwrap_or_default()
    }

    fn spans(&self, syntax: &SyntaxReference, lines: impl Iterator<Item = String>, deadline: Instant) -> Vec<Spans> {
        let (mut parser, mut stack) = (ParseState::new(syntax), ScopeStack::new());
        let spans = |line: String| {
            let changes =
                if line.len() > LONGEST_LINE { Vec::new() } else { parser.parse_line(&line, &self.syntaxes).ok()? };
            let (mut spans, mut start) = (Spans::new(), 0);
            for (offset, change) in
                changes.iter().map(|(offset, change)| (*offset, Some(change))).chain([(line.len(), None)])
            {
                spans.extend(self.role(&stack).filter(|_| offset > start).map(|role| (start..offset, role)));
                start = offset;
                change.map(|change| stack.apply(change)).transpose().ok()?;
            }
            Some(spans)
        };
        lines.take_while(|_| Instant::now() < deadline).map_while(spans).collect()
    }

    fn role(&self, stack: &ScopeStack) -> Option<Role> {
        let role =
            |scope: &Scope| self.roles.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, role)| *role);
        stack.as_slice().iter().rev().find_map(role)
    }
}
