//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::exchange::append;
use super::history::{History, Item, is_thought};
use crate::builtin::conversation::{Call, Image};

pub fn messages(history: &History<'_>) -> Value {
    let text = |text: &str| json!({"type": "text", "text": text});
    let image = |image: &Image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}});
    let call = |call: &Call| json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments});
    let result =
        |(call, text): &(&Call, String)| json!({"type": "tool_result", "tool_use_id": call.id, "content": text});
    let message = |(index, item): (usize, &Item<'_>)| {
        let (role, mut blocks): (_, Vec<_>) = match item {
            Item::User(words, images) => {
                let words = (!words.trim().is_empty()).then(|| text(words));
                ("user", words.into_iter().chain(images.iter().map(image)).collect())
            }
            Item::Assistant(answer) => ("assistant", answer.blocks("tool_use", text, call)),
            Item::Results(results) => ("user", results.iter().map(result).collect()),
        };
        // A request without tools is a single question, which is not worth caching.
        let is_cached = history.settled == Some(index) || index + 1 == history.items.len();
        if let Some(last) = blocks.last_mut().filter(|_| is_cached && !history.tools.is_empty()) {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
        json!({"role": role, "content": blocks})
    };
    history.items.iter().enumerate().map(message).collect()
}

/// The reply's blocks in their order, since Claude also thinks between its calls. None if it did not think.
pub fn blocks(frames: &[Value]) -> Vec<Value> {
    let mut blocks: Vec<Value> = Vec::new();
    for frame in frames {
        let block = &frame["content_block"];
        match block["type"].as_str() {
            Some("tool_use") => blocks.push(json!({"type": "tool_use"})),
            Some(_) => blocks.push(block.clone()),
            None => {}
        }
        for field in ["text", "thinking", "signature"] {
            if let (Some(block), Some(piece)) = (blocks.last_mut(), frame["delta"][field].as_str()) {
                append(&mut block[field], piece);
            }
        }
    }
    let has = |block: &Value, field: &str| block[field].as_str().is_some_and(|text| !text.trim().is_empty());
    blocks.retain(|block| match block["type"].as_str() {
        Some("text") => has(block, "text"),
        Some("thinking") => has(block, "signature"),
        kind => matches!(kind, Some("tool_use" | "redacted_thinking")),
    });
    if blocks.iter().any(is_thought) { blocks } else { Vec::new() }
}
