//! OpenAI's Chat Completions, with what OpenRouter, Gemini and local servers add to it or leave out.

use serde_json::{Value, json};

use super::exchange::append;
use super::gemini::NO_SIGNATURE;
use super::history::{Answer, History, Item, Replay};
use crate::builtin::conversation::{Call, Image, Thought};

pub fn messages(history: &History<'_>) -> Value {
    let result = |(call, text): &(&Call, String)| json!({"role": "tool", "tool_call_id": call.id, "content": text});
    let messages = history.items.iter().flat_map(|item| match item {
        Item::User(text, images) => vec![user(text, images)],
        Item::Assistant(answer) => vec![assistant(answer, history)],
        Item::Results(results) => results.iter().map(result).collect(),
    });
    [json!({"role": "system", "content": history.instructions})].into_iter().chain(messages).collect()
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
    let images = images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.url()}}));
    json!({"role": "user", "content": text.into_iter().chain(images).collect::<Value>()})
}

fn assistant(answer: &Answer<'_>, history: &History<'_>) -> Value {
    let needs_signature = history.replay != Replay::Valid && history.model.contains("gemini");
    let call = |(index, call): (usize, &Call)| {
        let function = json!({"name": call.tool, "arguments": call.arguments.to_string()});
        let mut written = json!({"type": "function", "id": call.id, "function": function});
        let signature = call.signatures.iter().flatten().next().map(String::as_str);
        if let Some(signature) = signature.or((needs_signature && index == 0).then_some(NO_SIGNATURE)) {
            written["extra_content"] = json!({"google": {"thought_signature": signature}});
        }
        written
    };
    let mut message = json!({"role": "assistant", "content": answer.text.unwrap_or_default()});
    if !answer.calls.is_empty() {
        message["tool_calls"] = answer.calls.iter().enumerate().map(call).collect();
    }
    let details = answer.thoughts.iter().filter_map(|thought| match thought {
        Thought::Opaque(detail) if detail["type"].as_str()?.starts_with("reasoning.") => Some(detail),
        _ => None,
    });
    let details: Vec<_> = details.collect();
    if !details.is_empty() {
        message["reasoning_details"] = json!(details);
    } else if let Some(reasoning) = answer.reasoning() {
        message["reasoning_content"] = reasoning.into();
    }
    message
}

fn pieces<'a>(frames: &'a [Value], field: &'a str) -> impl Iterator<Item = &'a Value> {
    frames.iter().filter_map(move |frame| frame["choices"][0]["delta"][field].as_array()).flatten()
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Puts streamed calls together. Some servers give no `index`, or the same one to every call, so a piece also starts
/// a call if it names a tool with a new id, or after arguments that are complete.
pub fn calls(frames: &[Value]) -> Vec<Call> {
    let mut calls: Vec<(Option<u64>, Call)> = Vec::new();
    for piece in pieces(frames, "tool_calls") {
        let (index, id) = (piece["index"].as_u64(), filled(&piece["id"]));
        let (name, arguments) = (filled(&piece["function"]["name"]), &piece["function"]["arguments"]);
        let by_id = || calls.iter().rposition(|(_, call)| Some(call.id.as_str()) == id);
        let earlier = match index {
            Some(_) => calls.iter().rposition(|(known, _)| *known == index),
            None => by_id().or(calls.len().checked_sub(1)),
        };
        let is_another = |call: &Call| {
            let has_arguments = arguments.is_object() || filled(arguments).is_some();
            let has_new_id = id.is_some_and(|id| id != call.id);
            name.is_some_and(|name| {
                !call.tool.is_empty()
                    && (name != call.tool
                        || (has_new_id && index.is_none())
                        || ((has_new_id || id.is_none() && index.is_none() || has_arguments) && is_complete(call)))
            })
        };
        let position = earlier.filter(|&position| !is_another(&calls[position].1)).unwrap_or_else(|| {
            calls.push((index, Call::default()));
            calls.len() - 1
        });
        let call = &mut calls[position].1;
        if call.id.is_empty() {
            call.id = id.unwrap_or_default().to_owned();
        }
        if let Some(name) = name {
            call.tool = name.to_owned();
        }
        match arguments {
            Value::String(text) => append(&mut call.arguments, text),
            Value::Null => {}
            whole => call.arguments = whole.to_string().into(),
        }
        if let Some(signature) = filled(&piece["extra_content"]["google"]["thought_signature"]) {
            call.signatures = Some(vec![signature.to_owned()]);
        }
    }
    let parsed = |(_, call): (_, Call)| Call { arguments: parse(&call).unwrap_or(call.arguments), ..call };
    calls.into_iter().map(parsed).collect()
}

fn parse(call: &Call) -> Option<Value> {
    serde_json::from_str(call.arguments.as_str()?).ok()
}

fn is_complete(call: &Call) -> bool {
    call.arguments.as_str().is_some_and(|text| text.trim_end().ends_with('}')) && parse(call).is_some()
}

/// OpenRouter's `reasoning_details`. A text or summary arrives in pieces, a signature ends it, and `index` tells nothing.
pub fn details(frames: &[Value]) -> Vec<Value> {
    let mut details: Vec<Value> = Vec::new();
    for piece in pieces(frames, "reasoning_details") {
        let Some(fields) = piece.as_object() else { continue };
        let is_open = |last: &&mut Value| {
            matches!(piece["type"].as_str(), Some("reasoning.text" | "reasoning.summary"))
                && last["type"] == piece["type"]
                && filled(&last["signature"]).is_none()
        };
        let Some(last) = details.last_mut().filter(is_open) else {
            details.push(piece.clone());
            continue;
        };
        for (name, value) in fields {
            match (name.as_str(), filled(value)) {
                ("text" | "summary", Some(text)) => append(&mut last[name], text),
                (_, Some(_)) if filled(&last[name]).is_none() => last[name] = value.clone(),
                _ => {}
            }
        }
    }
    details
}

/// Thinking that a server streams only as details.
pub fn thought(frame: &Value) -> Option<&str> {
    let delta = &frame["choices"][0]["delta"];
    let detail = &delta["reasoning_details"][0];
    let is_repeated = filled(&delta["reasoning"]).or(filled(&delta["reasoning_content"])).is_some();
    filled(&detail["text"]).or(filled(&detail["summary"])).filter(|_| !is_repeated)
}

/// What OpenRouter charged. With the user's own key for the provider, that is only its fee.
pub fn charged(frames: &[Value]) -> Option<f64> {
    let usage = frames.iter().rev().map(|frame| &frame["usage"]).find(|usage| usage["cost"].is_number())?;
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    Some(usage["cost"].as_f64()? + upstream.unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pieces: &[(Option<u64>, &str, &str, &str)]) -> String {
        let frame = |(index, id, name, arguments): &(Option<u64>, &str, &str, &str)| {
            let piece = json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
            json!({"choices": [{"delta": {"tool_calls": [piece]}}]})
        };
        let calls = calls(&pieces.iter().map(frame).collect::<Vec<_>>());
        calls.iter().map(|call| format!("{}{} ", call.tool, call.arguments)).collect()
    }

    #[test]
    fn streamed_calls_are_told_apart_however_they_are_numbered() {
        let (start, end, whole) = ("{\"a\":", "1}", "{\"a\":1}");
        let streams: [&[_]; 8] = [
            &[(Some(0), "x", "t", start), (Some(1), "y", "t", start), (Some(0), "", "", end), (Some(1), "", "", end)],
            &[(Some(7), "x", "t", whole), (Some(u64::MAX), "x", "t", whole)],
            &[(Some(0), "x", "t", whole), (Some(0), "y", "t", ""), (Some(0), "", "", whole)],
            &[
                (Some(0), "x", "t", start),
                (Some(0), "z", "t", end),
                (Some(1), "y", "t", whole),
                (Some(1), "y", "t", ""),
            ],
            &[(None, "x", "t", start), (None, "", "", end), (None, "y", "t", whole)],
            &[(None, "x", "t", start), (None, "y", "t", start), (None, "x", "", end), (None, "y", "", end)],
            &[(None, "", "t", whole), (None, "", "t", ""), (None, "", "", whole)],
            &[(None, "x", "t", whole), (None, "x", "t", whole)],
        ];
        for stream in streams {
            assert_eq!(read(stream), "t{\"a\":1} t{\"a\":1} ", "{stream:?}");
        }
    }
}
