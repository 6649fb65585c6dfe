//! A turn of the script as each API streams it.

use serde_json::{Value, json};

use super::rules::{Asked, list};

/// The last frame holds all that ends a reply.
pub fn frames(asked: &Asked<'_>, turn: &Value) -> Vec<String> {
    match asked.endpoint() {
        "completions" => chat(asked, turn),
        "responses" => responses(asked, turn),
        "messages" => anthropic(asked, turn),
        "chat" => ollama(turn),
        _ => gemini(asked, turn),
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn pieces(value: &Value) -> Vec<String> {
    let characters: Vec<_> = if value.is_null() { Vec::new() } else { text(value).chars().collect() };
    characters.chunks(7).map(String::from_iter).collect()
}

/// Unless the turn gives one, every reply numbers its calls from 0 again, as some servers do.
fn calls(turn: &Value) -> impl Iterator<Item = (usize, String, &Value, &Value)> {
    let id = |index, call: &Value| call[2].as_str().map_or(format!("id{index}"), str::to_owned);
    let calls = turn["calls"].as_array().into_iter().flatten().enumerate();
    calls.map(move |(index, call)| (index, id(index, call), &call[0], &call[1]))
}

fn input_tokens(turn: &Value) -> u64 {
    turn["input"].as_u64().unwrap_or(1000)
}

fn event(data: &Value) -> String {
    format!("{}data: {data}\n\n", data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default())
}

/// The model's name tells whose server this is: `vendor/name` is OpenRouter's, and `gemini-…` Google's, which numbers
/// no calls.
fn chat(asked: &Asked<'_>, turn: &Value) -> Vec<String> {
    let (model, thought) = (asked.model(), &turn["thought"]);
    let mut deltas = Vec::new();
    if model.starts_with("anthropic/") && thought.is_string() {
        let detail = |field: &str, text: &str| json!([{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, field: text}]);
        let piece = |piece: &String| json!({"reasoning": piece, "reasoning_details": detail("text", piece)});
        deltas.extend(pieces(thought).iter().map(piece));
        deltas.push(json!({"reasoning_details": detail("signature", &asked.sign(&text(thought), &[]))}));
    } else {
        deltas.extend(pieces(thought).iter().map(|piece| json!({"reasoning_content": piece})));
    }
    deltas.extend(pieces(&turn["text"]).iter().map(|piece| json!({"content": piece})));
    for (index, id, name, arguments) in calls(turn) {
        let mut first = json!({"id": id, "function": {"name": name, "arguments": ""}});
        if index == 0 && model.starts_with("google/") {
            let detail =
                json!({"type": "reasoning.encrypted", "format": "google-gemini-v1", "id": id, "data": asked.seal()});
            deltas.push(json!({"reasoning_details": [detail]}));
        } else if index == 0 && model.starts_with("gemini-") {
            first["extra_content"] = json!({"google": {"thought_signature": asked.seal()}});
        }
        let rest = pieces(arguments).into_iter().map(|piece| json!({"function": {"arguments": piece}}));
        for mut part in [first].into_iter().chain(rest) {
            if !model.starts_with("gemini-") {
                part["index"] = index.into();
            }
            deltas.push(json!({"tool_calls": [part]}));
        }
    }
    let choice =
        |delta: &Value, stop| event(&json!({"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}));
    let usage = json!({
        "prompt_tokens": input_tokens(turn), "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 400}, "cost": turn["cost"],
    });
    let end =
        choice(&json!({}), turn["stop"].as_str().or(Some("stop"))) + &event(&json!({"choices": [], "usage": usage}));
    deltas.iter().map(|delta| choice(delta, None)).chain([end + "data: [DONE]\n\n"]).collect()
}

fn responses(asked: &Asked<'_>, turn: &Value) -> Vec<String> {
    let mut items = Vec::new();
    if turn["thought"].is_string() {
        let mut item = json!({"type": "reasoning", "id": "rs_1", "summary": []});
        if list(&asked.body["include"]).contains(&json!("reasoning.encrypted_content")) {
            item["encrypted_content"] = asked.seal().into();
        }
        let summary = if asked.body["reasoning"]["summary"].is_string() { &turn["thought"] } else { &Value::Null };
        items.push((item, "response.reasoning_summary_text.delta", summary));
    }
    if turn["text"].is_string() {
        let phase = if turn["calls"].is_array() { "commentary" } else { "final_answer" };
        let content = json!([{"type": "output_text", "text": turn["text"]}]);
        let item = json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": phase, "content": content});
        items.push((item, "response.output_text.delta", &turn["text"]));
    }
    items.extend(calls(turn).map(|(_, id, name, arguments)| {
        let item =
            json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": text(arguments)});
        (item, "response.function_call_arguments.delta", arguments)
    }));
    let mut events = Vec::new();
    for (index, (item, kind, content)) in items.iter().enumerate() {
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
        events.extend(pieces(content).iter().map(|piece| json!({"type": kind, "output_index": index, "delta": piece})));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let status = match &turn["stop"] {
        _ if turn["error"].is_object() => "failed",
        Value::Null => "completed",
        _ => "incomplete",
    };
    let response = json!({
        "id": "resp_1", "model": asked.model(), "status": status,
        "error": turn["error"], "incomplete_details": {"reason": turn["stop"]},
        "usage": {"input_tokens": input_tokens(turn), "input_tokens_details": {"cached_tokens": 400}, "output_tokens": 50},
    });
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    events.iter().map(event).collect()
}

/// The turn's thought comes first, and again before each call after the first.
fn anthropic(asked: &Asked<'_>, turn: &Value) -> Vec<String> {
    let usage = json!({"input_tokens": input_tokens(turn) - 400, "cache_read_input_tokens": 400, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"role": "assistant", "usage": usage}})];
    let is_hidden = asked.model().contains("claude") && asked.body["thinking"]["display"] != "summarized";
    let shown = if is_hidden { &json!("") } else { &turn["thought"] };
    let thought =
        || turn["thought"].is_string().then(|| (json!({"type": "thinking", "thinking": ""}), "thinking", shown));
    let mut blocks = Vec::from_iter(thought());
    blocks.extend(turn["text"].is_string().then(|| (json!({"type": "text", "text": ""}), "text", &turn["text"])));
    for (index, id, name, arguments) in calls(turn) {
        blocks.extend(thought().filter(|_| index > 0));
        blocks.push((json!({"type": "tool_use", "id": id, "name": name, "input": {}}), "partial_json", arguments));
    }
    let mut earlier = Vec::new();
    for (index, (mut block, field, content)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let delta = |field: &str, piece: &str| {
            let kind = format!("{}_delta", field.replace("partial", "input"));
            json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}})
        };
        events.extend(pieces(content).iter().map(|piece| delta(field, piece)));
        if field == "thinking" {
            let signature = asked.sign(&text(content), &earlier);
            events.push(delta("signature", &signature));
            block["signature"] = signature.into();
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
        earlier.push(block);
    }
    let end = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}});
    events.iter().map(event).chain([event(&end) + &event(&json!({"type": "message_stop"}))]).collect()
}

fn gemini(asked: &Asked<'_>, turn: &Value) -> Vec<String> {
    let is_shown = asked.body["generationConfig"]["thinkingConfig"]["includeThoughts"] == true;
    let thoughts = pieces(&turn["thought"]).into_iter().filter(|_| is_shown);
    let thoughts = thoughts.map(|piece| json!({"text": piece, "thought": true}));
    let words = pieces(&turn["text"]).into_iter().map(|piece| json!({"text": piece}));
    let uses = calls(turn)
        .map(|(.., name, arguments)| json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": asked.seal()}));
    let frames = thoughts
        .chain(words)
        .chain(uses)
        .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    let usage =
        json!({"promptTokenCount": input_tokens(turn), "cachedContentTokenCount": 400, "candidatesTokenCount": 50});
    let end = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage});
    frames.chain([end]).map(|frame| event(&frame)).collect()
}

fn ollama(turn: &Value) -> Vec<String> {
    let thoughts = pieces(&turn["thought"]).into_iter().map(|piece| json!({"thinking": piece}));
    let words = pieces(&turn["text"]).into_iter().map(|piece| json!({"content": piece}));
    let uses = calls(turn)
        .map(|(.., name, arguments)| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}));
    let end = json!({
        "done": true, "done_reason": "stop",
        "prompt_eval_count": input_tokens(turn), "prompt_eval_cached_count": 400, "eval_count": 50,
    });
    let frames = thoughts.chain(words).chain(uses).map(|message| json!({"message": message, "done": false}));
    frames.chain([end]).map(|frame| format!("{frame}\n")).collect()
}
