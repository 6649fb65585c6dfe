//! Lenient reading of JSON and prompts, whose shapes differ between versions of one tool.

use serde_json::Value;

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The first of these fields that is not null.
pub fn first<'a>(value: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &value[*key]).find(|field| !field.is_null()).unwrap_or(&Value::Null)
}

/// The sum of the whole numbers in these fields, if there is one.
pub fn sum(value: &Value, keys: &[&str]) -> Option<u64> {
    keys.iter().filter_map(|key| value[*key].as_u64()).reduce(u64::saturating_add)
}

/// A string, or the text of a list of content parts.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"),
        _ if string(&value["type"]).contains("image") => "[image]".to_owned(),
        _ => match first(value, &["text", "content", "message"]) {
            Value::Null if value["type"].is_string() => String::new(),
            Value::Null => value.to_string(),
            inner => text(inner),
        },
    }
}

/// An object, also one that was written into a string.
pub fn unpacked(value: &Value) -> Value {
    let inner = value.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_object);
    inner.unwrap_or_else(|| value.clone())
}

pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// Whether one of these words, which are separated by spaces, is the word.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// Sessions have UUIDs. Anything else is a placeholder, and does not tell two runs apart.
pub fn is_session_id(text: &str) -> bool {
    text.len() == 36 && text.chars().all(|character| character == '-' || character.is_ascii_hexdigit())
}

/// The task without the instructions that a benchmark harness puts around it.
pub fn task_in(prompt: &str) -> &str {
    const FRAMES: &[(&str, &str)] = &[
        ("NEW TASK DESCRIPTION ---------------------", "--------------------- END OF NEW TASK"),
        ("<pr_description>", "</pr_description>"),
        ("<issue_description>", "</issue_description>"),
        ("\nISSUE:\n", "\nINSTRUCTIONS:\n"),
        ("\n# Problem Statement\n", "\nIMPORTANT: You should ONLY"),
        ("Please solve this issue: ", "\nYou can execute bash commands"),
        ("\nTask Description:\n", "\nCurrent terminal state:"),
    ];
    let inner = FRAMES.iter().find_map(|(open, close)| between(prompt, open, close));
    inner.map_or(prompt, |task| task.trim().trim_start_matches("Consider the following PR description:").trim())
}
