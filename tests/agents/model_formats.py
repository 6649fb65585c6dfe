"""The four model APIs that agents speak: reading a request's tools, and writing a reply."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
# The body for a plain request, and the events for a streaming one.
Rendering = tuple[Json, list[Json | str]]


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:16]


@dataclass(frozen=True)
class Call:
    """A tool call. Text as `arguments` is for a free-form tool; only Responses has namespaces."""

    name: str
    arguments: Json | str
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    model: str
    text: str
    call: Call | None
    # Reported for the input, and again for the output.
    tokens: int
    call_id: str = field(default_factory=lambda: new_id("call_"))


def pieces(text: str, size: int = 24) -> list[str]:
    """Splits text, so that agents have to reassemble a stream."""
    return [text[start : start + size] for start in range(0, len(text), size)]


def history(body: Json) -> list[Json]:
    return body.get("messages") or body.get("input") or body.get("contents") or []


def offers_tools(body: Json) -> bool:
    """For its newer models, Codex lists the tools inside the conversation."""
    return any(part.get("tools") for part in [body, *history(body)])


def wanted_schema(body: Json) -> Any:
    settings = body.get("generationConfig") or {}
    return (
        settings.get("responseJsonSchema")
        or settings.get("responseSchema")
        or (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        or (body.get("text") or {}).get("format", {}).get("schema")
        or (body.get("output_config") or {}).get("format", {}).get("schema")
    )


def chat_completions(reply: Reply) -> Rendering:
    head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": reply.model}
    finish = "tool_calls" if reply.call else "stop"
    usage = {"prompt_tokens": reply.tokens, "completion_tokens": reply.tokens, "total_tokens": 2 * reply.tokens}
    message: Json = {"role": "assistant", "content": reply.text or None}
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    if reply.call:
        function = {"name": reply.call.name, "arguments": json.dumps(reply.call.arguments)}
        entry = {"id": reply.call_id, "type": "function", "function": function}
        message["tool_calls"] = [entry]
        deltas.append({"tool_calls": [{**entry, "index": 0, "function": {**function, "arguments": ""}}]})
        for piece in pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
    chunk = {**head, "object": "chat.completion.chunk"}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {**head, "object": "chat.completion", "usage": usage, "choices": choices}, [
        *({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]


def messages(reply: Reply) -> Rendering:
    blocks: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    if reply.call:
        blocks.append({"type": "tool_use", "id": reply.call_id, "name": reply.call.name, "input": reply.call.arguments})
    stop = {"stop_reason": "tool_use" if reply.call else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": reply.tokens, "output_tokens": reply.tokens}
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": reply.model}
    opening: Json = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    events: list[Json | str] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        else:
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in pieces(json.dumps(block["input"]))]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, **stop, "content": blocks, "usage": usage}, events


def responses(reply: Reply) -> Rendering:
    items: list[Json] = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content})
    if call := reply.call:
        item: Json = {"id": new_id("fc_"), "call_id": reply.call_id, "name": call.name}
        if call.namespace:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            items.append({**item, "type": "custom_tool_call", "input": call.arguments})
        else:
            items.append({**item, "type": "function_call", "arguments": json.dumps(call.arguments)})
    whole: Json = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": reply.model,
        "status": "completed",
        "output": [{**item, "status": "completed"} for item in items],
        "usage": {"input_tokens": reply.tokens, "output_tokens": reply.tokens, "total_tokens": 2 * reply.tokens},
    }
    opening: Json = {**whole, "status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(whole["output"]):
        is_text = item["type"] == "message"
        empty = {**item, "content": []} if is_text else item
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        place = {"item_id": item["id"], "output_index": index, "content_index": 0}
        if is_text:
            events += [{"type": "response.output_text.delta", "delta": piece, **place} for piece in pieces(reply.text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def generate_content(reply: Reply) -> Rendering:
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    if reply.call:
        parts.append({"functionCall": {"name": reply.call.name, "args": reply.call.arguments}})
    usage = {
        "promptTokenCount": reply.tokens,
        "candidatesTokenCount": reply.tokens,
        "totalTokenCount": 2 * reply.tokens,
    }
    candidate = {"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": parts}}
    whole = {"modelVersion": reply.model, "candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


# By the end of the request's path.
FORMATS: dict[str, Callable[[Reply], Rendering]] = {
    "/chat/completions": chat_completions,
    "/responses": responses,
    "/messages": messages,
    ":generateContent": generate_content,
    ":streamGenerateContent": generate_content,
}
