//! A batch file's entries as plain fields and values, whichever format it has.

use std::path::Path;

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::fields::{Fields, MOST_ENTRIES, Row, check_number};
use super::{markdown, table};
use crate::limits::{check_toml, describe_json_error, describe_toml_error, read_whole};
use crate::problem::{FileContext, Problem, Result};

/// Each format is searched line by line, also where the lines hold no entry. A spreadsheet may save all of its
/// 1,048,576 rows.
const MOST_LINES: usize = 1_100_000;
const TOML_EXAMPLE: &str = "Write each entry as a [[tasks]] table with a line such as task = \"Fix the parser\".";
const JSON_EXAMPLE: &str = "Write one object a line, such as {\"task\": \"Fix the parser\"}.";

pub fn read(path: &Path, fields: &Fields) -> Result<Vec<Row>> {
    let bytes = match path == Path::new("-") {
        true => read_whole(std::io::stdin(), "stdin".as_ref())?,
        false => read_whole(std::fs::File::open(path).at("read", path)?, path)?,
    };
    if bytes.iter().filter(|&&byte| byte == b'\n').nth(MOST_LINES).is_some() {
        let cause = format!("it has more than the limit of {MOST_LINES} lines, for at most {MOST_ENTRIES} entries");
        return Err(Problem::usage(cause, "Split it into several files.").during(&path.display().to_string()));
    }
    // Before the encoding is guessed, which takes longer.
    if path.extension().is_some_and(|extension| extension == "toml") {
        check_toml(&bytes).map_err(|problem| problem.during(&path.display().to_string()))?;
    }
    rows_of(&crate::cli::output::text_of(&bytes, path.display()), path, fields)
}

fn rows_of(text: &str, path: &Path, fields: &Fields) -> Result<Vec<Row>> {
    if text.contains('\0') {
        let remedy = "From a spreadsheet, save it as \"CSV UTF-8\".";
        return Err(Problem::usage(format!("{} is not a text file", path.display()), remedy));
    }
    let text = &unfenced(text.trim_end_matches('\u{1a}'));
    let rows = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("toml") => from_toml(text, fields),
        Some("jsonl" | "ndjson" | "json") => Ok(from_json(text)),
        _ if let Some(table) = markdown::as_csv(text) => table::read(&table, fields),
        Some("csv" | "tsv") => table::read(text, fields),
        _ if text.trim_start().starts_with('{') || serde_json::from_str::<Value>(text).is_ok() => Ok(from_json(text)),
        _ if text.lines().any(|line| line.starts_with('['))
            || (check_toml(text).is_ok() && DeTable::parse(text).is_ok()) =>
        {
            from_toml(text, fields)
        }
        _ => table::read(text, fields),
    };
    let empty = || Problem::usage("it has no entries", "Give each a `task`; docs/batches.md has examples.");
    rows.and_then(|rows| if rows.is_empty() { Err(empty()) } else { check_number(rows.len()).map(|()| rows) })
        .map_err(|problem| problem.during(&path.display().to_string()))
}

/// Without the Markdown fence of a list that was pasted from a chat. Lines keep their numbers.
fn unfenced(text: &str) -> String {
    let fenced = text.trim_end().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    fenced.map_or_else(|| text.to_owned(), |(_, inside)| format!("\n{inside}"))
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..text.floor_char_boundary(offset)].matches('\n').count() + 1
}

fn entry(place: String, value: Value, remedy: &str) -> Row {
    let values = match value {
        Value::Object(values) => Ok(values.into_iter().collect()),
        Value::String(_) => Ok(vec![("task".to_owned(), value)]),
        _ => Err(Problem::usage("this is not an entry", remedy)),
    };
    Row { place, values }
}

/// Also takes objects that span lines, and one array of them.
fn from_json(text: &str) -> Vec<Row> {
    let (mut rows, mut rest) = (Vec::new(), text);
    let mut line = 1;
    loop {
        let trimmed =
            rest.trim_start_matches(|character: char| character.is_whitespace() || ",\u{feff}".contains(character));
        line += rest[..rest.len() - trimmed.len()].matches('\n').count();
        let mut values = serde_json::Deserializer::from_str(trimmed).into_iter::<Value>();
        let (place, mut length) = (format!("line {line}"), trimmed.find('\n').unwrap_or(trimmed.len()));
        match values.next() {
            None => return rows,
            Some(_) if rows.len() > MOST_ENTRIES => return rows,
            Some(_) if trimmed.starts_with('#') || trimmed.starts_with("//") => {}
            Some(Ok(value)) => {
                length = values.byte_offset();
                let numbered = |(index, value)| entry(format!("entry {}", index + 1), value, JSON_EXAMPLE);
                match value {
                    Value::Array(entries) if rows.is_empty() => {
                        rows.extend(entries.into_iter().take(MOST_ENTRIES + 1).enumerate().map(numbered))
                    }
                    value => rows.push(entry(place, value, JSON_EXAMPLE)),
                }
            }
            Some(Err(error)) => {
                let said = describe_json_error(&error);
                let cause = format!("this is not JSON: {}", said.split(" at line").next().unwrap_or_default());
                // What follows the start of a value that spans lines would only give more errors.
                if trimmed[..length].trim().len() == 1 {
                    let place = format!("line {}", line + error.line().saturating_sub(1));
                    rows.push(Row { place, values: Err(Problem::usage(cause, JSON_EXAMPLE)) });
                    return rows;
                }
                rows.push(Row { place, values: Err(Problem::usage(cause, JSON_EXAMPLE)) });
            }
        }
        line += trimmed[..length].matches('\n').count();
        rest = &trimmed[length..];
    }
}

/// Entries are the tables of any array, or tables that bear their run's name. Other keys are defaults.
fn from_toml(text: &str, fields: &Fields) -> Result<Vec<Row>> {
    let unreadable = |error: toml::de::Error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        Problem::usage(format!("line {line}: {}", describe_toml_error(&error)), "Correct that line.")
    };
    check_number(text.lines().filter(|line| line.starts_with("[[")).count())?;
    check_toml(text)?;
    let spans = DeTable::parse(text).map_err(unreadable)?.into_inner();
    let document: Map<String, Value> = toml::from_str(text).map_err(unreadable)?;
    let (mut entries, mut defaults) = (Vec::new(), Vec::new());
    let is_entry =
        |value: &Value| value.as_object().is_some_and(|table| table.keys().any(|key| fields.is_subject(key)));
    let named = |name: &str, value: &Value| {
        let mut value = value.clone();
        value.as_object_mut().map(|table| table.entry("name").or_insert(name.into()));
        value
    };
    for (key, spanned) in &spans {
        let (key, value) = (key.get_ref().as_ref(), document.get(key.get_ref().as_ref()).unwrap_or(&Value::Null));
        let is_list = |values: &[Value]| values.iter().any(Value::is_object) || fields.is_subject(key);
        match (spanned.get_ref(), value) {
            (DeValue::Array(places), Value::Array(values)) if is_list(values) => {
                entries.extend(places.iter().map(|place| place.span().start).zip(values.iter().cloned()));
            }
            (_, Value::Object(table)) if matches!(key.to_lowercase().as_str(), "default" | "defaults") => {
                defaults.extend(table.clone());
            }
            (_, Value::Object(_)) if is_entry(value) => entries.push((spanned.span().start, named(key, value))),
            (DeValue::Table(places), Value::Object(tables)) if tables.values().all(Value::is_object) => {
                let each = |(name, place): (&toml::Spanned<_>, &toml::Spanned<_>)| {
                    let name: &std::borrow::Cow<'_, str> = name.get_ref();
                    Some((place.span().start, named(name, tables.get(name.as_ref())?)))
                };
                entries.extend(places.iter().filter_map(each));
            }
            (_, Value::Object(_)) => entries.push((spanned.span().start, named(key, value))),
            _ => defaults.push((key.to_owned(), value.clone())),
        }
    }
    if entries.is_empty() && defaults.iter().any(|(key, _)| fields.is_subject(key)) {
        entries.push((0, Value::Object(Map::new())));
    }
    for (key, _) in &defaults {
        fields.find(key).map_err(|problem| problem.during("in the defaults"))?;
    }
    check_number(entries.len())?;
    entries.sort_by_key(|(offset, _)| *offset);
    let (mut line, mut counted) = (1, 0);
    let row = |(index, (offset, value))| {
        (line, counted) = (line + line_at(&text[counted..], offset - counted) - 1, offset);
        let mut row = entry(format!("entry {} (line {line})", index + 1), value, TOML_EXAMPLE);
        if let Ok(values) = &mut row.values {
            let is_unset = |(key, _): &&(String, Value)| values.iter().all(|(own, _)| !fields.are_same(own, key));
            let unset: Vec<_> = defaults.iter().filter(is_unset).cloned().collect();
            values.extend(unset);
        }
        row
    };
    Ok(entries.into_iter().enumerate().map(row).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mutated_file_gives_rows_or_is_refused() {
        let samples = [
            "agent = 'codex'\n[defaults]\nmax_steps = 40\n[[tasks]]\ntask = \"Fix it\"\ncheck = ['a', 'b']\n[named]\ntask = 'More'\n",
            "{\"task\": \"Fix it\", \"attempts\": 2, \"check\": [\"a\"]}\n{\"task\": \"More\", \"max-cost\": 1.5, \"plan\": true}\n",
            "```\n[{\"task\": \"Fix it\"}, \"More\"]\n```",
            "Tasks\ntask,max steps,check,plan\r\n\"Fix \"\"it\"\", now\",40,\"a\nb\",yes\n\n# Remark\nMore,1,,\nTotal,41\n",
            "# Plan\n| task | name | after |\n|:--|--|--:|\n| Fix `a` \\| b | a | |\n| More | b | a |\n",
            "\u{feff}task;max cost\nPrüfen;1,50\n",
        ];
        let fields = Fields::of_run();
        assert!(samples.iter().all(|sample| {
            rows_of(&crate::encoding::decode(sample.as_bytes()).lines(), "tasks".as_ref(), &fields).is_ok()
        }));
        crate::fuzz::survives(samples, move |input| {
            let (explained, input) = (crate::fuzz::assert_explained, &crate::encoding::decode(input).lines());
            for name in ["tasks", "tasks.toml", "tasks.jsonl", "tasks.csv"] {
                for row in rows_of(input, name.as_ref(), &fields).inspect_err(explained).unwrap_or_default() {
                    let flags = row.values.and_then(|values| fields.flags(&values));
                    flags.and_then(|flags| fields.parse(&flags, "".as_ref())).err().iter().for_each(explained);
                }
            }
        });
    }
}
