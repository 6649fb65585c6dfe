//! An entry's fields are `run`'s arguments, so they are looked up in, and parsed by, its own definition.

use std::collections::BTreeMap;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Args, FromArgMatches, ValueHint};
use serde_json::Value;

use crate::cli::run_flags::RunArguments;
use crate::config::suggestion;
use crate::problem::{Problem, Result};
use crate::text::one_line;

pub struct Row {
    /// "row 3", "line 12".
    pub place: String,
    /// Or why they cannot be read.
    pub values: Result<Vec<(String, Value)>>,
}

/// Each entry is checked with the supervisor before the first starts.
pub const MOST_ENTRIES: usize = 10_000;

pub fn check_number(entries: usize) -> Result<()> {
    let cause = || format!("it has more than the limit of {MOST_ENTRIES} entries");
    if entries > MOST_ENTRIES { Err(Problem::usage(cause(), "Split it into several files.")) } else { Ok(()) }
}

/// For people only.
const REMARKS: &[&str] = &["note", "notes", "comment", "comments", "id"];
const YES: &[&str] = &["true", "yes", "y", "1", "x", "on", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero"];
const NO: &[&str] = &["false", "no", "n", "0", "off", "falsch", "nein", "faux", "non", "falso"];

pub struct Fields(clap::Command);

/// The values of each field as `run` would be given them. A switch that is on has one empty value.
pub type Flags = BTreeMap<String, Vec<String>>;

fn name_of(field: &Arg) -> &str {
    field.get_long().unwrap_or(field.get_id().as_str())
}

/// "Max steps", "max_steps" and "--max-steps" are one; so are "check", "checks" and "check 2".
fn plain(name: &str) -> String {
    let letters: String = name.chars().filter(|character| character.is_alphanumeric()).collect();
    letters.to_lowercase().trim_end_matches(|character: char| character.is_ascii_digit() || character == 's').to_owned()
}

impl Fields {
    pub fn of_run() -> Self {
        let mut command =
            RunArguments::augment_args(clap::Command::new("run")).no_binary_name(true).disable_help_flag(true);
        command.build();
        Self(command)
    }

    fn all(&self) -> impl Iterator<Item = &Arg> {
        self.0.get_arguments().filter(|field| !["wait", "native"].contains(&name_of(field)))
    }

    /// Nothing for a remark.
    pub fn find(&self, name: &str) -> Result<Option<&Arg>> {
        let (name, wanted) = (name.trim(), plain(name));
        if name.starts_with('#') || REMARKS.contains(&name.to_lowercase().as_str()) {
            return Ok(None);
        }
        self.all().find(|field| plain(name_of(field)) == wanted).map(Some).ok_or_else(|| {
            let hint = match wanted.as_str() {
                "wait" => "Use `foredeck batch --wait`.".to_owned(),
                _ => suggestion(&name.to_lowercase(), &self.all().map(name_of).collect::<Vec<_>>()),
            };
            Problem::usage(
                format!("`{}` is not a field", one_line(name, 40)),
                format!("{hint} To have it ignored, put # before its name."),
            )
        })
    }

    /// Whether the field says what to do, which every entry must.
    pub fn is_subject(&self, name: &str) -> bool {
        name.len() < 20
            && !name.contains(|character: char| character.is_ascii_digit() || character == '#')
            && matches!(plain(name).as_str(), "task" | "issue")
    }

    pub fn are_same(&self, one: &str, other: &str) -> bool {
        plain(one) == plain(other)
    }

    pub fn repeats(&self, name: &str) -> bool {
        self.find(name).ok().flatten().is_some_and(|field| matches!(field.get_action(), ArgAction::Append))
    }

    pub fn flags(&self, values: &[(String, Value)]) -> Result<Flags> {
        let mut flags = Flags::new();
        for (name, value) in values {
            let Some(field) = self.find(name)? else { continue };
            let repeats = matches!(field.get_action(), ArgAction::Append);
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let Some(word) = word(field, value).map_err(|problem| problem.during(name_of(field)))? else {
                    continue;
                };
                let words = flags.entry(name_of(field).to_owned()).or_default();
                words.push(word);
                if words.len() > 1 && !repeats {
                    return Err(Problem::usage(format!("`{}` has several values", name_of(field)), "Give it one."));
                }
            }
        }
        Ok(flags)
    }

    /// A relative path is taken from `folder`, unless it only exists from the current one.
    pub fn parse(&self, flags: &Flags, folder: &Path) -> Result<RunArguments> {
        let mut words = Vec::new();
        for field in self.all().filter(|field| !field.is_positional()) {
            for value in flags.get(name_of(field)).into_iter().flatten() {
                let is_path = matches!(field.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath);
                let is_beside = is_path && (folder.join(value).exists() || !Path::new(value).exists());
                let value = if is_beside { folder.join(value).to_string_lossy().into_owned() } else { value.clone() };
                words.push(format!("--{}{}{value}", name_of(field), if value.is_empty() { "" } else { "=" }));
            }
        }
        words.extend(flags.get("task").into_iter().flatten().flat_map(|task| ["--".to_owned(), task.clone()]));
        let matches = self.0.clone().try_get_matches_from(words);
        matches.and_then(|matches| RunArguments::from_arg_matches(&matches)).map_err(|error| explained(&error))
    }
}

/// Nothing for a value that is empty or off.
fn word(field: &Arg, value: &Value) -> Result<Option<String>> {
    let text = match value {
        Value::Null => return Ok(None),
        Value::String(text) => text
            .trim_matches(|character: char| character.is_whitespace() || "\u{feff}\u{200b}".contains(character))
            .to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return Err(Problem::usage("this is a table", "Give text, a number, or true or false.")),
    };
    let lower = text.to_lowercase();
    let unit = field.get_value_names().and_then(<[_]>::first).map(|name| name.as_str());
    match unit {
        _ if text.is_empty() => Ok(None),
        _ if !field.get_action().takes_values() => match YES.contains(&lower.as_str()) {
            is_on if is_on || NO.contains(&lower.as_str()) => Ok(is_on.then(String::new)),
            _ => Err(Problem::usage(format!("`{text}` is neither yes nor no"), "Write true or false.")),
        },
        _ if text == "-" => {
            Err(Problem::usage("`-` is no value, and an entry cannot read stdin", "Write it out, or leave it empty."))
        }
        Some("N" | "USD") => {
            let takes_fractions = field.get_value_parser().type_id() == std::any::TypeId::of::<f64>();
            number(&text, value.is_string(), takes_fractions).map(Some)
        }
        _ if !field.get_possible_values().is_empty() => Ok(Some(lower)),
        _ => Ok(Some(text)),
    }
}

/// Reads "1,5", "$ 2.50", "1 000" and "20.0". What is no number is left for `run`'s own parser to refuse.
fn number(text: &str, is_formatted: bool, takes_fractions: bool) -> Result<String> {
    let mut digits: String =
        text.chars().filter(|&character| !character.is_whitespace() && !"$'’".contains(character)).collect();
    if let Some(mark) = digits.rfind([',', '.']).filter(|_| is_formatted) {
        let (whole, last) = (&digits[..mark], &digits[mark + 1..]);
        let (sign, is_round) = (&digits[mark..=mark], last.len() == 3 && !whole.is_empty() && !whole.starts_with('0'));
        let groups: Vec<_> = whole.split([',', '.']).collect();
        if groups.iter().skip(1).any(|group| group.len() != 3) {
            return Ok(text.to_owned());
        }
        if is_round && takes_fractions && groups.len() == 1 && sign == "," {
            let remedy = format!("Write {whole}{last} or {whole}.{last}.");
            return Err(Problem::usage(format!("`{text}` could be thousands or a fraction"), remedy));
        }
        let is_grouping = is_round && (whole.contains(sign) || (groups.len() == 1 && !takes_fractions));
        digits = format!("{}{}{last}", groups.concat(), if is_grouping { "" } else { "." });
    }
    Ok(digits.parse::<f64>().map_or_else(|_| text.to_owned(), |number| number.to_string()))
}

fn explained(error: &clap::Error) -> Problem {
    let context = |kind| error.get(kind).map(ToString::to_string);
    let field = context(ContextKind::InvalidArg).unwrap_or_default();
    let field = field.trim_start_matches('-').split(' ').next().unwrap_or_default();
    let cause = format!("{field} cannot be `{}`", context(ContextKind::InvalidValue).unwrap_or_default());
    match (error.kind(), std::error::Error::source(error)) {
        (ErrorKind::MissingRequiredArgument, _) => {
            Problem::usage("the task is empty", "Say what the agent should do, or give an issue.")
        }
        (ErrorKind::InvalidValue, _) => {
            Problem::usage(cause, format!("Choose from: {}.", context(ContextKind::ValidValue).unwrap_or_default()))
        }
        (_, Some(reason)) if reason.to_string().starts_with("give") => {
            Problem::usage(cause, format!("{}.", crate::text::capitalized(&reason.to_string())))
        }
        (ErrorKind::ValueValidation, _) => Problem::usage(cause, "Give a whole number above 0."),
        _ => {
            let said = error.to_string();
            Problem::usage(
                said.lines().next().unwrap_or_default().trim_start_matches("error: "),
                "See `foredeck run --help`.",
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_spreadsheets_write_them() {
        for (text, plain) in
            [("1,5", "1.5"), ("$ 2.50", "2.5"), ("1.234,50", "1234.5"), ("1,234.50", "1234.5"), ("0,125", "0.125")]
        {
            assert_eq!(number(text, true, true).unwrap(), plain);
        }
        for (text, plain) in
            [("1,000", "1000"), ("1.000", "1000"), ("1\u{a0}000", "1000"), ("20,00", "20"), ("1,2,3", "1,2,3")]
        {
            assert_eq!(number(text, true, false).unwrap(), plain);
        }
        assert!(number("1,500", true, true).is_err());
    }

    #[test]
    fn no_two_flags_of_run_read_as_one_field() {
        let fields = Fields::of_run();
        for field in fields.all() {
            assert_eq!(fields.find(&name_of(field).to_uppercase()).unwrap().unwrap().get_id(), field.get_id());
        }
    }
}
