//! Reading TOML files that people edit, with errors that point at the place.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::policy::Rules;
use crate::problem::{FileContext, Problem, Result};

pub struct TomlFile {
    name: String,
    text: String,
    /// Set if its encoding had to be guessed.
    notice: Option<Problem>,
}

impl TomlFile {
    pub fn embedded(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), notice: None }
    }

    /// Nothing if the file does not exist.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match crate::file::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => crate::limits::read_whole(file.at("read", path)?, path)?,
        };
        let (name, decoded) = (path.display().to_string(), crate::encoding::decode(&bytes));
        let text = decoded.lines();
        crate::limits::check_toml(&text)
            .map_err(|problem| Problem::new(problem.cause, "Make it smaller.").during(&name))?;
        Ok(Some(Self { text, notice: decoded.notice(&name), name }))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let cause = crate::limits::describe_toml_error(&error);
            self.problem(error.span().map_or(0, |span| span.start), &cause, "Correct that line.")
        })
    }

    /// A guessed encoding, and top-level keys that this version does not know. Those may be a newer version's.
    pub fn warnings(&self, known: &[&str]) -> Result<Vec<Problem>> {
        let present: BTreeMap<Spanned<String>, toml::Value> = self.parse()?;
        let warning = |key: &Spanned<String>| {
            self.problem(
                key.span().start,
                &format!("`{key}` is not a setting, so it is ignored"),
                &suggestion(key.get_ref(), known),
            )
        };
        let unknown = present.keys().filter(|key| !known.contains(&key.get_ref().as_str()));
        Ok(self.notice.clone().into_iter().chain(unknown.map(warning)).collect())
    }

    /// Names each of these rules of the file's that can never match.
    pub fn dead_rules(&self, rules: &Rules) -> Vec<Problem> {
        let place = |(rule, problem): (&str, Problem)| {
            self.problem(self.text.find(rule).unwrap_or(0), &problem.cause, &problem.remedy)
        };
        rules.that_never_match().map(place).collect()
    }

    /// A problem with what stands at this byte offset.
    pub fn problem(&self, offset: usize, cause: &str, remedy: &str) -> Problem {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let start = before.rfind('\n').map_or(0, |index| index + 1);
        let line = before.matches('\n').count() + 1;
        let column = before[start..].chars().count() + 1;
        // The line itself is not quoted: it may hold a key, and this message may reach the journal.
        Problem::new(format!("{}:{line}:{column}: {cause} (line {line}, column {column})", self.name), remedy)
    }
}

/// Changes a file that a person keeps, with its comments, its mode and any link to it. Gives the new text.
pub(super) fn edit(path: &Path, change: impl FnOnce(&mut toml_edit::DocumentMut) -> Result<()>) -> Result<String> {
    let file = TomlFile::read(path)?.unwrap_or_else(|| TomlFile::embedded("", ""));
    file.parse::<toml::Table>()?;
    let mut document: toml_edit::DocumentMut = file.text.parse().map_err(Problem::internal)?;
    change(&mut document)?;
    let (text, path) = (document.to_string(), path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    let saved =
        if fs::read(&path).is_ok_and(|old| old.contains(&b'\r')) { text.replace('\n', "\r\n") } else { text.clone() };
    let mode = path.metadata().map(|metadata| metadata.permissions());
    crate::file::replace_durably(&path, saved.as_bytes())?;
    mode.map_or(Ok(()), |mode| fs::set_permissions(&path, mode)).at("write", &path).map(|()| text)
}

/// The known word that this one may be a slip for.
pub fn close_word<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    similar::get_close_matches(word, known, 1, 0.7).first().copied()
}

/// "Did you mean `x`?" when a known word is close, else the known words.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    match close_word(word, known) {
        Some(close) => format!("Did you mean `{close}`?"),
        None => format!("Choose from: {}.", known.join(", ")),
    }
}
