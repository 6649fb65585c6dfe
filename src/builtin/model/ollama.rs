//! Ollama's own API. It is spoken here because `genai` cannot send `num_ctx`, without which Ollama silently drops the
//! start of a conversation that exceeds its small default.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::exchange::{Completion, Piece, Request, Stop, Tokens};
use super::failure::Failure;
use super::history::{Item, ToolDescription, tool_name};
use super::thinking;
use crate::builtin::conversation::{Call, Reply, Thought};

fn body(request: &Request<'_>) -> Value {
    let history = &request.history;
    let call = |call: &Call| json!({"id": call.id, "function": {"name": call.tool, "arguments": call.arguments}});
    let result = |(call, text): &(&Call, String)| json!({"role": "tool", "tool_call_id": call.id, "tool_name": tool_name(call), "content": text});
    let messages = history.items.iter().flat_map(|item| match item {
        Item::User(text, images) => {
            let images: Vec<_> = images.iter().map(|image| &image.base64).collect();
            vec![json!({"role": "user", "content": text, "images": images})]
        }
        Item::Assistant(answer) => vec![json!({
            "role": "assistant", "content": answer.text.unwrap_or_default(),
            "thinking": answer.reasoning().unwrap_or_default(),
            "tool_calls": answer.calls.iter().map(call).collect::<Value>(),
        })],
        Item::Results(results) => results.iter().map(result).collect(),
    });
    let tool = |tool: &ToolDescription| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    };
    let mut body = thinking::fields(request);
    body["model"] = request.model.into();
    body["stream"] = true.into();
    body["options"] = json!({"num_ctx": request.context_tokens});
    if let Some(most) = request.max_output_tokens {
        body["options"]["num_predict"] = most.into();
    }
    if !history.tools.is_empty() {
        body["tools"] = history.tools.iter().map(tool).collect();
    }
    body["messages"] =
        [json!({"role": "system", "content": history.instructions})].into_iter().chain(messages).collect();
    body
}

pub async fn stream(
    web: &reqwest::Client,
    request: &Request<'_>,
    patience: Duration,
    hear: &mut (impl FnMut(Piece<'_>) + Send),
) -> Result<Completion, Failure> {
    let service = request.service;
    let (silence, broken) = (|_| Failure::silence(patience), |error| Failure::of_connection(&error, service));
    let mut post = web.post(format!("{}api/chat", service.base_url)).json(&body(request));
    if let Some(key) = &service.key {
        post = post.bearer_auth(key);
    }
    let mut response = timeout(patience, post.send()).await.map_err(silence)?.map_err(broken)?;
    if !response.status().is_success() {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = timeout(patience, response.text()).await.map_err(silence)?.unwrap_or_default();
        return Err(Failure::of_status(status, &body, Some(&headers), request));
    }
    let (mut unread, mut reply, mut reasoning) = (Vec::new(), Reply::default(), String::new());
    loop {
        let mut frames = serde_json::Deserializer::from_slice(&unread).into_iter::<Value>();
        let frame = match frames.next() {
            Some(Ok(frame)) => frame,
            Some(Err(error)) if !error.is_eof() => return Err(Failure::cut_short()),
            _ => {
                let chunk = timeout(patience, response.chunk()).await.map_err(silence)?.map_err(broken)?;
                unread.extend(chunk.ok_or_else(Failure::cut_short)?);
                continue;
            }
        };
        let length = frames.byte_offset();
        unread.drain(..length);
        if !frame["error"].is_null() {
            return Err(Failure::in_stream(&frame, request));
        }
        let message = &frame["message"];
        let [thought, text] = ["thinking", "content"].map(|field| message[field].as_str().unwrap_or_default());
        hear(Piece::Thought(thought));
        hear(Piece::Text(text));
        reasoning += thought;
        reply.text += text;
        reply.calls.extend(message["tool_calls"].as_array().into_iter().flatten().map(read_call));
        if frame["done"] == true {
            reply.thoughts.extend((!reasoning.is_empty()).then_some(Thought::Reasoning(reasoning)));
            let stop = if frame["done_reason"] == "length" { Stop::OutOfTokens } else { Stop::Finished };
            return Ok(Completion { reply, stop, tokens: tokens(&frame), charged: None });
        }
    }
}

fn read_call(call: &Value) -> Call {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let function = &call["function"];
    Call {
        id: text(&call["id"]),
        tool: text(&function["name"]),
        arguments: function["arguments"].clone(),
        signatures: None,
    }
}

fn tokens(end: &Value) -> Option<Tokens> {
    Some(Tokens {
        input: end["prompt_eval_count"].as_u64()?,
        cache_read: end["prompt_eval_cached_count"].as_u64().unwrap_or(0),
        cache_write: 0,
        output: end["eval_count"].as_u64().unwrap_or(0),
    })
}
