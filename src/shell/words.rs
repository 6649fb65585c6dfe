//! Removes quotes from a word and finds what expands in it.
//!
//! The parser's own grammar for words backtracks and caches its input; this is one pass from left to right.

const DEEPEST: usize = 16;
const MOST_ALTERNATIVES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// Without quotes. What cannot be known stays as it was written.
    pub text: String,
    pub form: Form,
}

/// Ordered from the best known to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    #[default]
    Literal,
    Glob,
    /// Stands for the files that a search in the same command finds.
    Found,
    /// Known only when the command runs.
    Unknown,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), form: Form::Literal }
    }

    pub fn unknown(text: impl Into<String>) -> Self {
        Self { text: text.into(), form: Form::Unknown }
    }

    pub fn found() -> Self {
        Self { text: "the files found".to_owned(), form: Form::Found }
    }

    /// Other text that is as well known as this word.
    pub(super) fn with_text(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), form: self.form }
    }

    /// The words as one command, in quotes where they hold spaces.
    pub fn line(words: &[Self]) -> String {
        let quoted = |word: &Self| match word.text.is_empty() || word.text.contains(char::is_whitespace) {
            true if word.form == Form::Literal => format!("'{}'", word.text),
            _ => word.text.clone(),
        };
        words.iter().map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// Where `path` leads from this folder.
    pub fn join(&self, path: &Self) -> Self {
        if path.text.starts_with(['/', '~']) || (self.text.is_empty() && self.form == Form::Literal) {
            return path.clone();
        }
        Self { text: format!("{}/{}", self.text.trim_end_matches('/'), path.text), form: self.form.max(path.form) }
    }
}

pub trait Context {
    fn variable(&self, name: &str) -> Option<Word>;
    /// Takes note of a command substitution, and gives its output if that is certain.
    fn substitute(&mut self, command: &str) -> Option<Word>;
}

/// One word, or several where it has braces. `None` if it cannot be read.
pub fn expand(raw: &str, context: &mut dyn Context) -> Option<Vec<Word>> {
    let mut scanner = Scanner { context, word: Word::default(), braces: Vec::new(), depth: 0 };
    scanner.unquoted(raw)?;
    let Scanner { word, braces, .. } = scanner;
    let marks: String = braces.iter().map(|&index| char::from(word.text.as_bytes()[index])).collect();
    let is_list = marks.contains(',') || word.text.contains("..");
    if !(marks.contains('{') && marks.contains('}') && is_list) {
        return Some(vec![word]);
    }
    let commas = marks.strip_prefix('{').and_then(|marks| marks.strip_suffix('}')).unwrap_or_default();
    if commas.is_empty() || commas.len() > MOST_ALTERNATIVES || commas.contains(['{', '}']) {
        return Some(vec![Word::unknown(word.text)]);
    }
    let (before, after) = (&word.text[..braces[0]], &word.text[braces[braces.len() - 1] + 1..]);
    let alternative = |pair: &[usize]| word.with_text([before, &word.text[pair[0] + 1..pair[1]], after].concat());
    Some(braces.windows(2).map(alternative).collect())
}

/// A here-document or an arithmetic expression: quotes are ordinary characters there.
pub fn expand_text(raw: &str, context: &mut dyn Context) -> Option<Word> {
    let mut scanner = Scanner { context, word: Word::default(), braces: Vec::new(), depth: 0 };
    scanner.quoted(raw, None)?;
    Some(scanner.word)
}

struct Scanner<'a> {
    context: &'a mut dyn Context,
    word: Word,
    /// Where the unquoted braces and commas are in the word.
    braces: Vec<usize>,
    depth: usize,
}

fn take(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

impl Scanner<'_> {
    fn push(&mut self, text: &str, form: Form) {
        self.word.text.push_str(text);
        self.word.form = self.word.form.max(form);
    }

    fn unquoted(&mut self, mut rest: &str) -> Option<()> {
        while let Some(character) = take(&mut rest) {
            match character {
                '\\' => self.word.text.extend(take(&mut rest).filter(|&next| next != '\n')),
                '\'' => {
                    let (text, after) = rest.split_once('\'')?;
                    self.word.text.push_str(text);
                    rest = after;
                }
                '"' => rest = self.quoted(rest, Some('"'))?,
                '$' if rest.starts_with('"') => {}
                '$' if rest.starts_with('\'') => {
                    let end = 1 + unescaped(&rest[1..], b'\'')?;
                    let text = rest[1..end].replace("\\n", "\n").replace("\\t", "\t");
                    self.push(&text, if text.contains('\\') { Form::Unknown } else { Form::Literal });
                    rest = &rest[end + 1..];
                }
                '$' => rest = self.dollar(rest, false)?,
                '`' => rest = self.backquote(rest)?,
                _ => {
                    match character {
                        '*' | '?' => self.push("", Form::Glob),
                        ']' if self.word.text.contains('[') => self.push("", Form::Glob),
                        '(' => self.push("", Form::Unknown),
                        '{' | ',' | '}' => self.braces.push(self.word.text.len()),
                        _ => {}
                    }
                    self.word.text.push(character);
                }
            }
        }
        Some(())
    }

    fn quoted<'t>(&mut self, mut rest: &'t str, end: Option<char>) -> Option<&'t str> {
        loop {
            match take(&mut rest) {
                character if character == end => return Some(rest),
                None => return None,
                Some('\\') if rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    self.word.text.extend(take(&mut rest).filter(|&next| next != '\n'));
                }
                Some('$') => rest = self.dollar(rest, true)?,
                Some('`') => rest = self.backquote(rest)?,
                Some(character) => self.word.text.push(character),
            }
        }
    }

    fn backquote<'t>(&mut self, rest: &'t str) -> Option<&'t str> {
        let end = unescaped(rest, b'`')?;
        self.context.substitute(&rest[..end].replace("\\`", "`").replace("\\$", "$"));
        self.push(&format!("`{}`", &rest[..end]), Form::Unknown);
        Some(&rest[end + 1..])
    }

    fn dollar<'t>(&mut self, rest: &'t str, is_quoted: bool) -> Option<&'t str> {
        // After `<<EOF` on the same line, the tokenizer moves what these hold out of the word.
        if rest.starts_with(['(', '{']) && rest.trim_start_matches(['(', '{', ' ']).starts_with([')', '}']) {
            return None;
        }
        let (length, value) = match rest.bytes().next() {
            Some(b'(') => {
                let end = closing(rest, 0)?;
                let inner = &rest[1..end];
                let is_arithmetic = inner.starts_with('(') && closing(inner, 0) == Some(inner.len() - 1);
                (
                    end + 1,
                    if is_arithmetic { self.search(inner).map(|()| None)? } else { self.context.substitute(inner) },
                )
            }
            Some(b'{') => {
                let end = closing(rest, 0)?;
                let inner = &rest[1..end];
                // These forms assign to the variable, or run commands.
                if inner.contains('=') || inner.ends_with("@P") || inner.starts_with([' ', '\t', '\n', '|']) {
                    return None;
                }
                self.search(inner)?;
                (end + 1, self.context.variable(inner))
            }
            Some(b'?' | b'$' | b'!' | b'#' | b'@' | b'*' | b'-' | b'[') => (1, None),
            _ => match rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count() {
                0 => (0, Some(Word::literal("$"))),
                length => (length, self.context.variable(&rest[..length])),
            },
        };
        // Outside quotes, the shell splits a value and matches it against file names.
        let is_stable = |value: &Word| {
            is_quoted || value.form != Form::Literal || !value.text.contains([' ', '\t', '\n', '*', '?', '['])
        };
        match value.filter(is_stable) {
            Some(value) => self.push(&value.text, value.form),
            None => self.push(&format!("${}", &rest[..length]), Form::Unknown),
        }
        Some(&rest[length..])
    }

    /// Looks for command substitutions in text whose value does not matter.
    fn search(&mut self, text: &str) -> Option<()> {
        let depth = Some(self.depth + 1).filter(|&depth| depth <= DEEPEST)?;
        Scanner { context: self.context, word: Word::default(), braces: Vec::new(), depth }.quoted(text, None).map(drop)
    }
}

/// The index of the first `end` without a backslash before it.
fn unescaped(text: &str, end: u8) -> Option<usize> {
    let mut index = 0;
    while *text.as_bytes().get(index)? != end {
        index += if text.as_bytes()[index] == b'\\' { 2 } else { 1 };
    }
    Some(index)
}

/// The index of what closes the bracket or double quote that `text` starts with.
fn closing(text: &str, depth: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let end = match bytes.first().filter(|_| depth <= DEEPEST)? {
        b'(' => b')',
        b'{' => b'}',
        _ => b'"',
    };
    let (mut index, mut delimiter) = (1, None);
    loop {
        let previous = bytes[index.min(bytes.len()) - 1];
        match *bytes.get(index)? {
            byte if byte == end => return Some(index),
            b'\\' => index += 1,
            b'(' | b'{' if previous == b'$' => index += closing(&text[index..], depth + 1)?,
            _ if end == b'"' => {}
            b'"' | b'(' => index += closing(&text[index..], depth + 1)?,
            b'\'' => index += 1 + text[index + 1..].find('\'')?,
            b'#' if end == b')' && b" \t\n(;&|".contains(&previous) => index += text[index..].find('\n')? - 1,
            b'<' if previous == b'<' && end == b')' => {
                let rest = text[index + 1..].trim_start_matches(['-', ' ', '\'', '"', '\\']);
                let name = rest.split(|next: char| !next.is_alphanumeric() && next != '_').next();
                delimiter = name.filter(|name| !name.is_empty() && bytes[index - 2] != b'<');
            }
            b'\n' if let Some(name) = delimiter.take() => {
                let mut lines = text[index + 1..].split('\n');
                while let Some(line) = lines.next().filter(|line| line.trim_start_matches('\t') != name) {
                    index += line.len() + 1;
                }
            }
            _ => {}
        }
        index += 1;
    }
}
