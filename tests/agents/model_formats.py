"""The four model APIs that agents speak: reading a request's tools, and writing a reply."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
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
    # By their ids.
    calls: dict[str, Call]
    # Reported for the input, and again for the output.
    tokens: int
    thinking: str = ""


def pieces(text: str, size: int = 24) -> list[str]:
    """Splits text, so that agents have to reassemble a stream."""
    return [text[start : start + size] for start in range(0, len(text), size)]


def history(body: Json) -> list[Json]:
    return body.get("messages") or body.get("input") or body.get("contents") or []


def offered_tools(body: Json) -> list[Json]:
    """For its newer models, Codex lists the tools inside the conversation."""

    def flat(tool: Json) -> list[Json]:
        members = tool.get("tools") or tool.get("functionDeclarations")
        return [each for member in members for each in flat(member)] if members else [tool.get("function", tool)]

    return [each for part in [body, *history(body)] for tool in part.get("tools") or [] for each in flat(tool)]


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
    finish = "tool_calls" if reply.calls else "stop"
    usage = {"prompt_tokens": reply.tokens, "completion_tokens": reply.tokens, "total_tokens": 2 * reply.tokens}
    message: Json = {"role": "assistant", "content": reply.text or None}
    deltas: list[Json] = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(reply.text))]
    deltas[1:1] = [{"reasoning_content": piece} for piece in pieces(reply.thinking)]
    for index, (call_id, call) in enumerate(reply.calls.items()):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        entry = {"id": call_id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
        deltas.append({"tool_calls": [{**entry, "index": index, "function": {**function, "arguments": ""}}]})
        for piece in pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = {**head, "object": "chat.completion.chunk"}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {**head, "object": "chat.completion", "usage": usage, "choices": choices}, [
        *({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]


def messages(reply: Reply) -> Rendering:
    blocks: list[Json] = [{"type": "thinking", "thinking": reply.thinking, "signature": "c2ln"}] if reply.thinking else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    for call_id, call in reply.calls.items():
        blocks.append({"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments})
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": reply.tokens, "output_tokens": reply.tokens}
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": reply.model}
    opening: Json = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    events: list[Json | str] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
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
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items.append({"type": "reasoning", "id": new_id("rs_"), "summary": summary, "encrypted_content": "c2ln"})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content})
    for call_id, call in reply.calls.items():
        item: Json = {"id": new_id("fc_"), "call_id": call_id, "name": call.name}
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
    parts: list[Json] = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls.values()]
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
