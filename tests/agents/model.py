"""A scripted model on loopback. It plays turns in order and records what it was sent."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from model_formats import FORMATS, Call, Json, Reply, history, offers_tools, wanted_schema

# Background requests that carry tools: next-prompt suggestions and memory extraction.
SIDE_MARKERS = ("[SUGGESTION MODE:", "Managed memory has")


@dataclass(frozen=True)
class Turn:
    """One answer: words, a tool call, both, or an HTTP error with `text` as its message."""

    text: str = ""
    call: Call | None = None
    status: int = 200
    tokens: int = 500
    # The turn, and those behind it, wait for a conversation that holds this text.
    after: str = ""


# Played while no turn is due, as for a request that the agent is about to cancel.
FILLER = Turn("Nothing more is scripted.")


@dataclass(frozen=True)
class Request:
    model: str
    conversation: str


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: list[Turn] = []
        self.requests: list[Request] = []
        # Hold it to keep the agent waiting until its script is ready.
        self.lock = threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, *turns: Turn | Call) -> None:
        """Replaces the turns that are left."""
        with self.lock:
            self.turns = [Turn(call=turn) if isinstance(turn, Call) else turn for turn in turns]

    def take_turn(self, model: str, body: Json) -> Turn:
        schema = wanted_schema(body)
        stock = Turn(json.dumps(sample(schema)) if schema else "A title", tokens=0)
        if not offers_tools(body) or any(marker in json.dumps(history(body)[-1:]) for marker in SIDE_MARKERS):
            return stock
        conversation = json.dumps(history(body), ensure_ascii=False)
        with self.lock:
            self.requests.append(Request(model, conversation))
            # A side request too, but recorded, since its model could act.
            if schema:
                return stock
            if not self.turns or self.turns[0].after not in conversation:
                return FILLER
            # An error stays, because agents retry.
            return self.turns.pop(0) if self.turns[0].status == 200 else self.turns[0]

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
        whole, events = render(Reply(model, turn.text, turn.call, turn.tokens))
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            self.stream(events)
        else:
            self.send(json.dumps(whole))
