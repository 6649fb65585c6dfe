//! Lenient reading of JSON whose shape differs from agent to agent.

use serde_json::Value;

/// The text at the first of these pointers that has any.
pub fn text_at<'a>(value: &'a Value, pointers: &[&str]) -> Option<&'a str> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str()).filter(|text| !text.is_empty())
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
