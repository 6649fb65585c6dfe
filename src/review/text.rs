//! One version of a file, with its comments and strings told from its code.

use std::ops::Range;

use super::pattern::Pattern;

/// Stands for each line that a patch does not show.
pub const UNKNOWN_LINE: &str = "⋯";
/// No rule reads further into a statement, or further up for what encloses it.
const LONGEST_STATEMENT: usize = 4000;
const MOST_LINES_ABOVE: usize = 400;

static LITERAL: Pattern = Pattern::new(r#""[~\n]*" | [-$]?\b(0x[0-9a-fA-F_]+|\d[\d_]*(\.\d+)?)"#);

/// Where the comments and the strings are, in bytes.
#[derive(Default)]
pub struct Tokens {
    pub comments: Vec<Range<usize>>,
    pub strings: Vec<Range<usize>>,
}

impl Tokens {
    /// Without a grammar, or with only a part of the file. It knows no string that spans lines.
    pub fn by_lines(source: &str, comment_mark: &str) -> Self {
        let (mut tokens, mut start) = (Self::default(), 0);
        for line in source.split_inclusive('\n') {
            let (bytes, mut at) = (line.as_bytes(), 0);
            let is_in_block =
                comment_mark == "//" && ["* ", "*/", "*\n"].iter().any(|it| line.trim_start().starts_with(it));
            while at < bytes.len() {
                let rest = &bytes[at..];
                let is_apart = at == 0 || bytes[at - 1].is_ascii_whitespace() || bytes[at - 1] == b';';
                let is_mark =
                    rest.starts_with(comment_mark.as_bytes()) || (comment_mark == "//" && rest.starts_with(b"/*"));
                if is_in_block || (is_apart && is_mark) {
                    tokens.comments.push(start + at..start + line.len());
                    break;
                }
                let length = if matches!(rest[0], b'"' | b'\'' | b'`') { string_length(rest) } else { None };
                // In a shell, what stands in "$1" or "$(…)" is code.
                let is_text = comment_mark != "#" || !rest.starts_with(b"\"$");
                tokens.strings.extend(length.filter(|_| is_text).map(|length| start + at..start + at + length));
                at += length.unwrap_or(1);
            }
            start += line.len();
        }
        tokens
    }
}

fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *text.get(at).filter(|_| at < LONGEST_STATEMENT)? != text[0] {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

/// The three forms have the same length, so a place in one is a place in all. Lines count from 0.
#[derive(Default)]
pub struct Text {
    pub source: String,
    /// With spaces for comments.
    pub bare: String,
    /// The same, with every string as `"~~~"`.
    pub code: String,
    starts: Vec<usize>,
    indents: Vec<Option<usize>>,
}

impl Text {
    pub fn new(source: String, tokens: &Tokens) -> Self {
        let blank =
            |bytes: &mut [u8], with: u8| bytes.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = with);
        let mut bare = source.clone().into_bytes();
        tokens.comments.iter().for_each(|range| blank(&mut bare[range.clone()], b' '));
        let mut code = bare.clone();
        for range in tokens.strings.iter().filter(|range| range.len() >= 2) {
            blank(&mut code[range.clone()], b'~');
            (code[range.start], code[range.end - 1]) = (b'"', b'"');
        }
        let starts =
            source.split_inclusive('\n').scan(0, |next, line| Some(std::mem::replace(next, *next + line.len())));
        let [bare, code] = [bare, code].map(|bytes| String::from_utf8(bytes).unwrap_or_else(|_| source.clone()));
        let indent = |line: &str| line.find(|it: char| !it.is_whitespace()).filter(|_| !line.starts_with('~'));
        let indents = code.split_inclusive('\n').map(indent).collect();
        Self { starts: starts.collect(), indents, source, bare, code }
    }

    pub fn length(&self) -> usize {
        self.starts.len()
    }

    pub fn start(&self, line: usize) -> usize {
        self.starts.get(line).copied().unwrap_or(self.source.len())
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).saturating_sub(1)
    }

    pub fn span(&self, lines: Range<usize>) -> Range<usize> {
        self.start(lines.start)..self.start(lines.end)
    }

    pub fn line(&self, line: usize) -> &str {
        self.source[self.span(line..line + 1)].trim()
    }

    pub fn bare_line(&self, line: usize) -> &str {
        self.bare[self.span(line..line + 1)].trim()
    }

    pub fn code_line(&self, line: usize) -> &str {
        self.code[self.span(line..line + 1)].trim()
    }

    pub fn comment(&self, line: usize) -> String {
        let span = self.span(line..line + 1);
        let pairs = self.source[span.clone()].bytes().zip(self.bare[span].bytes());
        let bytes: Vec<_> = pairs.map(|(own, bare)| if bare == b' ' { own } else { b' ' }).collect();
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }

    /// Nothing for a line without code of its own.
    pub fn indent(&self, line: usize) -> Option<usize> {
        self.indents.get(line).copied().flatten()
    }

    /// The lines that open the blocks around this one, from the inside out.
    pub fn headers(&self, line: usize) -> impl Iterator<Item = usize> {
        let (mut limit, mut above) =
            (self.indent(line).unwrap_or(0), (line.saturating_sub(MOST_LINES_ABOVE)..line).rev());
        std::iter::from_fn(move || {
            let is_outer = |&it: &usize| self.indent(it).is_some_and(|indent| indent < limit);
            // A closing bracket only ends a header that began further up.
            let is_header = |it: &usize| is_outer(it) && !self.code_line(*it).starts_with(')');
            let header = (limit > 0).then(|| above.find(is_header))?.filter(|&it| self.line(it) != UNKNOWN_LINE)?;
            limit = self.indent(header)?;
            Some(header)
        })
        .fuse()
    }

    /// The lines below this one that are indented further.
    pub fn block(&self, line: usize) -> Range<usize> {
        let own = self.indent(line).unwrap_or(0);
        let is_outside = |&below: &usize| self.indent(below).is_some_and(|indent| indent <= own);
        line + 1..(line + 1..self.length()).find(is_outside).unwrap_or(self.length())
    }

    /// From `start` to the end of its statement, through open brackets and chained calls.
    pub fn statement(&self, start: usize) -> Range<usize> {
        let (bytes, mut depth) = (self.code.as_bytes(), 0usize);
        let limit = self.source.floor_char_boundary(start + LONGEST_STATEMENT);
        for at in start..limit {
            let goes_on = || {
                let next = bytes[at..].trim_ascii_start();
                next.starts_with(b".")
                    || bytes[at + 1..].starts_with(b"~")
                    || bytes[start..at].trim_ascii_end().ends_with(b"\\")
            };
            match bytes[at] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth > 0 => depth -= 1,
                b')' | b']' | b'}' => return start..at,
                b';' if depth == 0 => return start..at,
                b'\n' if depth == 0 && !goes_on() => return start..at,
                _ => {}
            }
        }
        start..limit
    }

    /// Its strings, without their quotes, and its numbers.
    pub fn literals(&self, span: Range<usize>) -> Vec<String> {
        let found = LITERAL.ranges(self.code.get(span.clone()).unwrap_or_default());
        let literal = |range: Range<usize>| {
            let (text, quotes) = (self.source.get(span.start + range.start..span.start + range.end)?, ['"', '\'', '`']);
            Some(match text.find(quotes) {
                Some(opening) => text[opening..].trim_end_matches('#').trim_matches(quotes).to_owned(),
                None if text.starts_with('$') => return None,
                None => text.replace('_', ""),
            })
        };
        found.filter_map(literal).collect()
    }
}
