"""A scripted ACP agent for the tests: agent.py SCRIPT.json

The script holds "turns", a list of moves for each prompt, and optionally "steering", "load", "rewind",
"images", "models", "options" and "version".
Its place in the script is kept in SCRIPT.turn, so a restarted agent goes on from there.
Everything that the client sends is appended to SCRIPT.log.

Like Codex, it does not stop a running command on cancel, and runs commands in their own session.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

SCRIPT = Path(sys.argv[1])
script = json.loads(SCRIPT.read_text())
output_lock = threading.Lock()
cancelled = threading.Event()
in_turn = threading.Event()
replies = {}
numbers = itertools.count(1)
session = {}


def log(entry):
    with output_lock, SCRIPT.with_suffix(".log").open("a") as file:
        file.write(json.dumps(entry) + "\n")


def write(line):
    with output_lock:
        print(line, flush=True)


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}))


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}})


def request(method, **params):
    number = next(numbers)
    replies[number] = queue.Queue()
    send(id=number, method=method, params={"sessionId": "s1", **params})
    return replies[number].get()


def call(move, work, **fields):
    fields["toolCallId"] = f"call-{os.getpid()}-{next(numbers)}"
    asks = move.get("ask", True)
    update("tool_call", status="pending" if asks else "in_progress", **fields)
    if asks:
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
        outcome = request("session/request_permission", toolCall=fields, options=options)["result"]["outcome"]
        if outcome.get("optionId") != "allow_once":
            update("tool_call_update", toolCallId=fields["toolCallId"], status="failed")
            return "stop" if move.get("stop_if_denied") else None
    result = work()
    if result is not None:
        update("tool_call_update", toolCallId=fields["toolCallId"], status="completed", rawOutput=result)


def edit(move):
    path = Path(move["edit"]).absolute()

    def work():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(move["text"].encode())
        return {}

    old = path.read_text(errors="replace") if path.is_file() else None
    diff = {"type": "diff", "path": str(path), "oldText": old, "newText": move["text"]}
    return call(move, work, kind="edit", title="Edit", locations=[{"path": str(path)}], content=[diff])


def run(move):
    def work():
        process = subprocess.Popen(move["run"], shell=True, start_new_session=True, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        while not cancelled.is_set():
            try:
                output = process.communicate(timeout=0.02)[0]
                return {"output": output.decode(errors="replace"), "exit_code": process.returncode}
            except subprocess.TimeoutExpired:
                pass

    return call(move, work, kind="execute", title="Terminal", rawInput={"command": move["run"]})


def use_tool(move):
    server = session["mcpServers"][0]
    process = subprocess.Popen([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def exchange(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline()) if "id" in message else None

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    exchange(id=1, method="initialize", params=hello)
    exchange(method="notifications/initialized")
    reply = exchange(id=2, method="tools/call", params={"name": move["tool"], "arguments": move.get("arguments", {})})
    log({"tool_result": reply["result"]["content"][0]["text"]})
    process.stdin.close()
    process.wait()


def make(move):
    if "say" in move:
        for start in range(0, len(move["say"]), 16):
            update("agent_message_chunk", content={"type": "text", "text": move["say"][start:start + 16]})
    elif "edit" in move:
        return edit(move)
    elif "run" in move:
        return run(move)
    elif "read" in move:
        return call(move, dict, kind="read", title="Read", locations=[{"path": str(Path(move["read"]).absolute())}])
    elif "plan" in move:
        update("plan", entries=[{"content": text, "status": status} for text, status in move["plan"]])
    elif "question" in move:
        properties = {"question_0": {"type": "string", "oneOf": [{"const": option} for option in move["options"]]},
                      "question_0_custom": {"type": "string"}}
        request("elicitation/create", mode="form", message=move["question"], requestedSchema={"properties": properties})
    elif "tool" in move and move.get("background"):
        threading.Thread(target=use_tool, args=(move,), daemon=True).start()
    elif "tool" in move:
        use_tool(move)
    elif "request" in move:
        params = {**move.get("params", {}), "padding": "x" * move.get("padding", 0)}
        asking = threading.Thread(target=request, args=(move["request"],), kwargs=params)
        asking.start()
        asking.join(0 if move.get("background") else None)
    elif "afterwards" in move:
        threading.Thread(target=lambda: [make(later) for later in move["afterwards"]], daemon=True).start()
    elif "await" in move:
        while not Path(move["await"]).exists() and not cancelled.is_set():
            time.sleep(0.01)
    elif "update" in move:
        update(move["update"], **move["fields"])
    elif "notify" in move:
        send(method=move["notify"], params=move["params"])
    elif "print" in move:
        write(move["print"] * move.get("times", 1))
    elif "flood" in move:
        while not Path(move["flood"]).exists() and not cancelled.is_set():
            update("agent_message_chunk", content={"type": "text", "text": "More and more. " * 20})
    elif "exit" in move:
        print(move.get("stderr", ""), file=sys.stderr, flush=True)
        os._exit(move["exit"])


def take_turn(number):
    # One byte a turn, appended, since several runs may share a script.
    with SCRIPT.with_suffix(".turn").open("ab", buffering=0) as counter:
        counter.write(b".")
        turn = counter.tell() - 1
    for move in script["turns"][turn] if turn < len(script["turns"]) else []:
        if "error" in move:
            return send(id=number, error=move["error"])
        if "stop" in move:
            return send(id=number, result={"stopReason": move["stop"]})
        if cancelled.is_set() or make(move) == "stop":
            break
    in_turn.clear()
    send(id=number, result={"stopReason": "cancelled" if cancelled.is_set() else "end_turn"})


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": script.get("load", False),
                                                            "promptCapabilities": {"image": script.get("images", False)}},
                "agentInfo": {"name": "scripted", "version": script.get("version")},
                "_meta": {name: {"supported": script.get(name, False)} for name in ("steering", "rewind")}}
    if method in ("session/new", "session/load"):
        session.update(params)
        if method == "session/load":
            update("agent_message_chunk", content={"type": "text", "text": "Replayed history."})
        models = [{"value": model, "name": model} for model in script.get("models", [])]
        option = {"id": "model", "category": "model", "currentValue": models[0]["value"], "options": models} if models else None
        return {"sessionId": "s1", "configOptions": [option] if option else script.get("options", [])}
    if method == "_session/steering":
        return {"outcome": "injected" if in_turn.is_set() else "promptRequired"}
    return {}


threading.excepthook = lambda crash: (sys.excepthook(crash.exc_type, crash.exc_value, crash.exc_traceback), os._exit(70))
log({"environment": dict(os.environ), "pid": os.getpid()})
for line in sys.stdin:
    message = json.loads(line)
    log(message)
    method = message.get("method")
    if method is None:
        replies[message["id"]].put(message)
    elif method == "session/cancel":
        cancelled.set()
    elif method == "session/prompt":
        cancelled.clear()
        in_turn.set()
        threading.Thread(target=take_turn, args=(message["id"],), daemon=True).start()
    elif method in script.get("errors", {}):
        send(id=message["id"], error=script["errors"][method])
    elif "id" in message:
        send(id=message["id"], result=answer(method, message["params"]))
