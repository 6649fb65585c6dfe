//! OpenAI's Responses API. Nothing is stored there, so each request carries the reasoning back, encrypted.

use serde_json::{Value, json};

use super::history::{History, Item};
use crate::builtin::conversation::{Call, Image};

pub fn input(history: &History<'_>) -> Value {
    let call = |call: &Call| json!({"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": call.arguments.to_string()});
    let result =
        |(call, text): &(&Call, String)| json!({"type": "function_call_output", "call_id": call.id, "output": text});
    let items = history.items.iter().flat_map(|item| match item {
        Item::User(text, images) => vec![user(text, images)],
        Item::Assistant(answer) => answer.blocks("function_call", assistant, call),
        Item::Results(results) => results.iter().map(result).collect(),
    });
    items.collect()
}

fn user(text: &str, images: &[Image]) -> Value {
    let text = (!text.is_empty()).then(|| json!({"type": "input_text", "text": text}));
    let images = images.iter().map(|image| json!({"type": "input_image", "detail": "auto", "image_url": image.url()}));
    json!({"type": "message", "role": "user", "content": text.into_iter().chain(images).collect::<Value>()})
}

fn assistant(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

fn output(frames: &[Value]) -> impl Iterator<Item = &Value> {
    frames.iter().filter(|frame| frame["type"] == "response.output_item.done").map(|frame| &frame["item"])
}

fn parts(item: &Value) -> impl Iterator<Item = &Value> {
    item["content"].as_array().into_iter().flatten()
}

/// The reply's items without their ids, which the server would look for in its store. None if they lack its `text`.
pub fn blocks(frames: &[Value], text: &str) -> Vec<Value> {
    let block = |item: &Value| match item["type"].as_str()? {
        "function_call" => Some(json!({"type": "function_call"})),
        "reasoning" => {
            let summary = item["summary"].as_array().cloned().unwrap_or_default();
            Some(
                json!({"type": "reasoning", "summary": summary, "encrypted_content": item["encrypted_content"].as_str()?}),
            )
        }
        "message" => {
            let text: String = parts(item).filter_map(|part| part["text"].as_str()).collect();
            let mut message = (!text.trim().is_empty()).then(|| assistant(&text))?;
            // Without it, the model takes its remarks between calls for final answers.
            if item["phase"].is_string() {
                message["phase"] = item["phase"].clone();
            }
            Some(message)
        }
        _ => None,
    };
    let blocks: Vec<_> = output(frames).filter_map(block).collect();
    let is_whole = text.trim().is_empty() || blocks.iter().any(|block| block["type"] == "message");
    if is_whole { blocks } else { Vec::new() }
}

pub fn is_refusal(frames: &[Value]) -> bool {
    frames.iter().any(|frame| frame["response"]["incomplete_details"]["reason"] == "content_filter")
        || output(frames).flat_map(parts).any(|part| part["type"] == "refusal")
}

pub fn error(frames: &[Value]) -> Option<&Value> {
    frames.iter().find(|frame| frame["type"] == "response.failed").map(|frame| &frame["response"]["error"])
}

/// A summary comes in parts, with nothing between them.
pub fn thought(frame: &Value) -> Option<&str> {
    (frame["type"] == "response.reasoning_summary_part.done").then_some("\n\n")
}
