"""A scripted model on loopback. It plays turns in order and records what it was sent."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from model_formats import FORMATS, Call, Json, Reply, history, new_id, offered_tools, wanted_schema

# Background requests that carry tools: next-prompt suggestions and memory extraction.
SIDE_MARKERS = ("[SUGGESTION MODE:", "Managed memory has")
# A subagent's task begins with this. Its requests are answered from a script of their own.
DELEGATED = "Delegated task:"


@dataclass(frozen=True)
class Turn:
    """One answer: words, tool calls, both, or an HTTP error with `text` as its message."""

    text: str = ""
    call: Call | list[Call] | None = None
    thinking: str = ""
    status: int = 200
    tokens: int = 500
    # The turn, and those behind it, wait for a conversation that holds this text.
    after: str = ""

    def calls(self) -> dict[str, Call]:
        calls = [self.call] if isinstance(self.call, Call) else self.call or []
        return {new_id("call_"): call for call in calls}


def as_turns(turns: tuple[Turn | Call, ...]) -> list[Turn]:
    return [Turn(call=turn) if isinstance(turn, Call) else turn for turn in turns]


def is_subagents(body: Json) -> bool:
    """The parent's conversation holds the task too, but only inside its own call."""
    told = (part for part in history(body) if part.get("role") == "user" or part.get("type") == "agent_message")
    return any(DELEGATED in json.dumps(part) for part in told)


# Played while no turn is due, as for a request that the agent is about to cancel.
FILLER = Turn("Nothing more is scripted.")


@dataclass(frozen=True)
class Request:
    model: str
    conversation: str
    body: Json


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, address: str = "127.0.0.1") -> None:
        super().__init__((address, 0), Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.turns: list[Turn] = []
        self.subagent_turns: list[Turn] = []
        self.requests: list[Request] = []
        # Those that the agent makes for itself, which take no turn of the script.
        self.side_requests: list[Request] = []
        # Hold it to keep the agent waiting until its script is ready.
        self.lock = threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, *turns: Turn | Call) -> None:
        """Replaces the turns that are left."""
        with self.lock:
            self.turns = as_turns(turns)

    def script_subagent(self, *turns: Turn | Call) -> None:
        with self.lock:
            self.subagent_turns = as_turns(turns)

    def take_turn(self, model: str, body: Json) -> Turn:
        schema = wanted_schema(body)
        stock = Turn(json.dumps(sample(schema)) if schema else "A title", tokens=0)
        conversation = json.dumps(history(body), ensure_ascii=False)
        if not offered_tools(body) or any(marker in json.dumps(history(body)[-1:]) for marker in SIDE_MARKERS):
            self.side_requests.append(Request(model, conversation, body))
            return stock
        with self.lock:
            self.requests.append(Request(model, conversation, body))
            # A side request too, but recorded, since its model could act.
            if schema:
                return stock
            turns = self.subagent_turns if is_subagents(body) else self.turns
            if not turns or turns[0].after not in conversation:
                return FILLER
            # An error stays, because agents retry.
            return turns.pop(0) if turns[0].status == 200 else turns[0]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def sample(schema: Json) -> Any:
    """The least value that fits a JSON schema."""
    if schema.get("enum"):
        return schema["enum"][0]
    kind = str(schema.get("type", "object")).lower()
    if kind == "object":
        return {key: sample(value) for key, value in schema.get("properties", {}).items()}
    return {"array": [], "boolean": False, "integer": 1, "number": 1}.get(kind, "Sample")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: ScriptedModel

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # A cancelled agent hangs up before the answer.

    def send(self, text: str, content_type: str = "application/json", status: int = 200) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def refuse(self, status: int, message: str) -> None:
        error = {"type": "api_error", "code": status, "message": message}
        self.send(json.dumps({"type": "error", "error": error}), status=status)

    def stream(self, events: list[Json | str]) -> None:
        frames = []
        for event in events:
            if isinstance(event, str):
                frames.append(f"data: {event}\n\n")
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                frames.append(f"{name}data: {json.dumps(event)}\n\n")
        self.send("".join(frames), "text/event-stream")

    def read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            data += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return data

    def do_GET(self) -> None:
        if self.path.split("?")[0].endswith("/models"):
            return self.send(json.dumps({"object": "list", "models": [], "data": [], "has_more": False}))
        self.refuse(404, "unknown path")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        path, data = self.path.split("?")[0], self.read_body()
        if path.endswith(("/count_tokens", ":countTokens", "/input_tokens")):
            return self.send(json.dumps({"input_tokens": len(data) // 4, "totalTokens": len(data) // 4}))
        render = next((render for ending, render in FORMATS.items() if path.endswith(ending)), None)
        if render is None:
            return self.refuse(404, "unknown path")
        try:
            body = json.loads(data)
        except ValueError:
            return self.refuse(400, "the body must be uncompressed JSON")
        # Gemini names the model in the path.
        model = body.get("model") or path.rsplit("/", 1)[-1].split(":")[0]
        turn = self.server.take_turn(model, body)
        if turn.status != 200:
            return self.refuse(turn.status, turn.text)
        whole, events = render(Reply(model, turn.text, turn.calls(), turn.tokens, turn.thinking))
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            self.stream(events)
        else:
            self.send(json.dumps(whole))
