//! Lenient reading of JSON whose shape differs from agent to agent.

use serde_json::Value;

/// `Value::pointer` without its escapes, for which it allocates at each key. Every update is searched many times.
pub fn at<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    pointer.split('/').skip(1).try_fold(value, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}

/// The text at the first of these pointers that has any.
pub fn text_at<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| at(value, pointer)?.as_str()).filter(|text| !text.is_empty())
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
