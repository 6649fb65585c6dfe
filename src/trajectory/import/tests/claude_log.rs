//! Records of a Claude Code log, to write small ones from.

use serde_json::{Value, json};

pub const SESSION: &str = "11111111-1111-1111-1111-111111111111";

pub fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

pub fn time(second: u64) -> u64 {
    1_700_000_000 + second
}

pub fn user(second: u64, content: impl Into<Value>) -> Value {
    json!({"type": "user", "uuid": format!("u{second}"), "timestamp": time(second), "message": {"content": content.into()}})
}

pub fn task() -> Value {
    with(user(0, "Fix it"), json!({"parentUuid": null, "sessionId": SESSION, "cwd": "/p"}))
}

/// Blocks of the same second are of one reply.
pub fn reply(second: u64, block: Value) -> Value {
    let message = json!({"id": format!("m{second}"), "content": [block], "usage": {"output_tokens": 10}});
    json!({"type": "assistant", "uuid": format!("u{second}"), "timestamp": time(second), "message": message})
}

pub fn says(second: u64, words: &str) -> Value {
    reply(second, json!({"type": "text", "text": words}))
}

pub fn call(second: u64, id: &str, tool: &str, input: Value) -> Value {
    reply(second, json!({"type": "tool_use", "id": id, "name": tool, "input": input}))
}

pub fn read(second: u64, file: &str) -> Value {
    call(second, file, "Read", json!({"file_path": file}))
}

pub fn delegate(second: u64, id: &str) -> Value {
    call(second, id, "Agent", json!({"description": id, "prompt": format!("Please {id}")}))
}

pub fn result(second: u64, id: &str, output: &str) -> Value {
    user(second, json!([{"type": "tool_result", "tool_use_id": id, "content": output}]))
}

pub fn error(second: u64, id: &str, output: &str) -> Value {
    user(second, json!([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": true}]))
}

pub fn detailed(second: u64, id: &str, details: Value) -> Value {
    with(result(second, id, "ok"), json!({"toolUseResult": details}))
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}
