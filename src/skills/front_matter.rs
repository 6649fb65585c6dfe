//! The YAML at the top of a skill. Other tools read it loosely, so people do not write it strictly.

use serde::Deserialize;

use crate::config::close_word;
use crate::run::one_or_many;

/// Without one of these a skill always applies, so a slip in their spelling must not pass.
const CONDITIONS: &[&str] = &["triggers", "keywords", "paths", "globs"];

/// Other tools keep more here, which is ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(deserialize_with = "one_or_many", alias = "keywords", alias = "trigger")]
    pub triggers: Vec<String>,
    /// How many of the triggers must occur.
    pub min_triggers: Option<usize>,
    #[serde(deserialize_with = "one_or_many", alias = "globs")]
    pub paths: Vec<String>,
    pub inputs: Option<serde::de::IgnoredAny>,
}

/// A line that begins with a key, which is given in our spelling.
fn entry(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_key =
        key.starts_with(char::is_alphabetic) && key.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
    is_key.then(|| (key.to_lowercase().replace('-', "_"), value.trim()))
}

/// The line as strict YAML would have it.
fn strict(line: &str) -> Result<String, String> {
    let Some((key, value)) = entry(line) else { return Ok(line.to_owned()) };
    let is_slip = |known: &&str| *known != key && key != "trigger" && known.len().abs_diff(key.len()) < 2;
    if let Some(known) = close_word(&key, CONDITIONS).filter(is_slip) {
        return Err(format!("`{key}` is not known, and may be meant as `{known}`"));
    }
    let is_plain = !value.is_empty() && !value.starts_with(['"', '\'', '[', '{', '>', '|', '#']);
    Ok(match key.as_str() {
        "paths" | "globs" if is_plain && !value.contains('{') => {
            let patterns = value.split(" #").take(1).flat_map(|it| it.split(',')).map(str::trim);
            format!("{key}: {}", serde_json::Value::from_iter(patterns))
        }
        _ if is_plain && (value.contains(": ") || value.starts_with(['*', '@', '`'])) => {
            format!("{key}: {}", serde_json::Value::from(value))
        }
        _ => format!("{key}: {value}"),
    })
}

/// Also gives the body. An error completes "the front matter is wrong:".
pub fn read(text: &str) -> Result<(FrontMatter, &str), String> {
    let text = text.trim_start();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(is_fence) else { return Ok((FrontMatter::default(), text)) };
    let head: Vec<_> = lines.clone().take_while(|line| !is_fence(line)).collect();
    let Some(closing) = lines.nth(head.len()) else {
        let has_keys = head.first().is_some_and(|line| entry(line).is_some());
        return if has_keys { Err("no `---` line ends it".to_owned()) } else { Ok((FrontMatter::default(), text)) };
    };
    let body = &text[opening.len() + head.concat().len() + closing.len()..];
    match head.iter().map(|line| strict(line.trim_end())).collect::<Result<Vec<_>, _>>()?.join("\n").trim() {
        "" => Ok((FrontMatter::default(), body)),
        yaml => serde_saphyr::from_str(yaml)
            .map(|front| (front, body))
            .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned()),
    }
}
