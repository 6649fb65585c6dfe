"""An ACP agent with no model. A prompt with `flood EVENTS RATE` makes it stream; any other ends at once.

A cycle is eight pieces of text, an edit and a command, each call being two events. RATE is events a second, or
0 for as fast as it can. With `write` after it, the edits really change files. A turn ends with FLOODDONE<turn>.
"""

import itertools
import json
import re
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
OLD_TEXT = "".join(f"let v{line} = {line};\n" for line in range(12))
output_lock = threading.Lock()
cancelled = threading.Event()


def send(**message: Any) -> None:
    with output_lock:
        sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        sys.stdout.flush()


def chunk(text: str) -> Json:
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def stream(folder: Path, turn: int, writes: bool) -> Iterator[Json]:
    for number, kind in enumerate(itertools.cycle(["text"] * 8 + ["edit", "execute"])):
        if kind == "text":
            yield chunk(f"Working on item {number} now. " + ("\n\n" if number % 8 == 7 else ""))
            continue
        name, new_text = f"src/f{number % 50}.rs", OLD_TEXT.replace("v5 = 5", f"v5 = {number} + {turn}")
        title = f"Edit {name}" if kind == "edit" else f"cargo test case_{number}"
        call = {"toolCallId": f"t{turn}-{number}"}
        arguments = {} if kind == "edit" else {"command": title}
        yield {"sessionUpdate": "tool_call", **call, "title": title, "rawInput": arguments, "kind": kind, "status": "in_progress"}
        if kind == "edit":
            result: Json = {"type": "diff", "path": str(folder / name), "oldText": OLD_TEXT, "newText": new_text}
            if writes:
                (folder / name).write_text(new_text)
        else:
            result = {"type": "content", "content": {"type": "text", "text": "test result: ok"}}
        yield {"sessionUpdate": "tool_call_update", **call, "status": "completed", "content": [result]}


def take_turn(request: Json, folder: Path, turn: int) -> None:
    def emit(update: Json) -> None:
        send(method="session/update", params={"sessionId": request["params"]["sessionId"], "update": update})

    orders = re.findall(r"flood (\d+) (\d+)( write)?", json.dumps(request["params"]["prompt"]))
    events, rate, writes = orders[-1] if orders else ("0", "0", "")
    began, interval = time.monotonic(), 1 / int(rate) if int(rate) else 0
    for sent, update in enumerate(itertools.islice(stream(folder, turn, bool(writes)), int(events))):
        if cancelled.is_set():
            break
        if interval:
            time.sleep(max(0, began + sent * interval - time.monotonic()))
        emit(update)
    emit(chunk(f"\n\nFLOODDONE{turn}\n"))
    send(id=request["id"], result={"stopReason": "cancelled" if cancelled.is_set() else "end_turn"})


def main() -> None:
    folder, turns = Path.cwd(), itertools.count(1)
    for line in sys.stdin:
        message = json.loads(line)
        match message.get("method"):
            case "initialize":
                send(id=message["id"], result={"protocolVersion": 1, "agentCapabilities": {}, "authMethods": []})
            case "session/new":
                folder = Path(message["params"]["cwd"])
                send(id=message["id"], result={"sessionId": "flood"})
            case "session/prompt":
                cancelled.clear()
                threading.Thread(target=take_turn, args=(message, folder, next(turns)), daemon=True).start()
            case "session/cancel":
                cancelled.set()
            case str() if "id" in message:
                send(id=message["id"], error={"code": -32601, "message": "method not found"})


main()
