//! Lenient reading of JSON and prompts, whose shapes differ between versions of one tool.

use serde_json::Value;

use crate::run::Timestamp;
use crate::text::is_among;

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

/// Takes seconds since the epoch, or ISO 8601. A time without a zone counts as UTC.
pub fn time(time: &Value) -> Option<Timestamp> {
    let parsed = |time: &str| time.parse::<jiff::Timestamp>().or_else(|_| format!("{time}Z").parse()).ok();
    let written = time.as_str().and_then(parsed).and_then(|time| u64::try_from(time.as_millisecond()).ok());
    let counted = time.as_f64().map(|number| if number < 1e11 { number * 1000.0 } else { number } as u64);
    written.or(counted).filter(|at| (1..1 << 47).contains(at))
}

/// A model's thinking, in the fields in which LiteLLM and the providers put it beside a reply.
pub fn thinking(reply: &Value) -> String {
    let blocks = || items(&reply["thinking_blocks"]).iter().map(|block| string(&block["thinking"]));
    let summaries = items(&reply["output"]).iter().chain([&reply["responses_reasoning_item"]]);
    let forms = [
        string(&reply["reasoning_content"]).to_owned(),
        string(&reply["reasoning"]).to_owned(),
        string(&reply["provider_specific_fields"]["reasoning"]).to_owned(),
        blocks().collect::<Vec<_>>().join("\n"),
        summaries.map(|item| text(&item["summary"])).collect::<Vec<_>>().join("\n"),
    ];
    forms.into_iter().find(|form| !form.trim().is_empty()).unwrap_or_default()
}

/// How many tool calls there are anywhere in a value.
pub fn calls_within(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(calls_within).sum(),
        _ if is_among(string(&value["type"]), "tool_use function_call custom_tool_call local_shell_call") => 1,
        Value::Object(fields) => fields.values().map(calls_within).sum(),
        _ => 0,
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
