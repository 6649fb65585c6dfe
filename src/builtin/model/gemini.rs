//! Gemini's `generateContent`, for which `genai` writes the messages.

use genai::chat::{ChatMessage, ContentPart, MessageContent, ToolCall, ToolResponse};

use super::history::{Answer, History, Item, tool_name};
use super::thinking::is_early_gemini;
use crate::builtin::conversation::{Call, Image, Thought};

/// From version 3, Gemini refuses a reply whose first call is unsigned. It documents this for calls that it did not make.
pub const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn messages(history: &History<'_>) -> Vec<ChatMessage> {
    let image = |image: &Image| ContentPart::from_binary_base64(&image.media_type, image.base64.as_str(), None);
    let result = |(call, text): &(&Call, String)| ToolResponse::new(&call.id, text).with_fn_name(tool_name(call));
    let message = |item: &Item<'_>| match item {
        Item::User(text, images) => {
            let text = (!text.is_empty()).then(|| ContentPart::from_text(*text));
            let parts: Vec<_> = text.into_iter().chain(images.iter().map(image)).collect();
            ChatMessage::user(MessageContent::from_parts(parts))
        }
        Item::Assistant(answer) => assistant(answer, !is_early_gemini(history.model)),
        Item::Results(results) => results.iter().map(result).collect::<Vec<_>>().into(),
    };
    history.items.iter().map(message).collect()
}

fn assistant(answer: &Answer<'_>, needs_signature: bool) -> ChatMessage {
    let signatures = answer.thoughts.iter().filter_map(|thought| match thought {
        Thought::Signature(signature) => Some(ContentPart::ThoughtSignature(signature.clone())),
        _ => None,
    });
    let calls = answer.calls.iter().enumerate().map(|(index, call)| {
        let stand_in = (needs_signature && index == 0).then(|| vec![NO_SIGNATURE.to_owned()]);
        ContentPart::ToolCall(ToolCall {
            call_id: call.id.clone(),
            fn_name: call.tool.clone(),
            fn_arguments: call.arguments.clone(),
            thought_signatures: call.signatures.clone().or(stand_in),
        })
    });
    let parts: Vec<_> = signatures.chain(answer.text.map(ContentPart::from_text)).chain(calls).collect();
    ChatMessage::assistant(MessageContent::from_parts(parts))
}
