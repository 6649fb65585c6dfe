"""The built-in agent with a real llama.cpp server, Playwright's MCP server, and an ACP client that is not ours."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "agents"))
from model import ScriptedModel, Turn
from model_formats import Call


class World:
    def __init__(self, root, binary):
        self.root, self.binary, self.project = root, binary, root / "shop"
        self.project.mkdir()
        (root / "foredeck").mkdir()
        (self.project / "notes.txt").write_text("alpha\nbeta\n")
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(root), "TMPDIR": str(root), "FOREDECK_HOME": str(root / "foredeck")}
        self.run("sh", "-c", "git init -q && git add . && git -c user.name=T -c user.email=t@example.com commit -qm start")

    def run(self, *command):
        done = subprocess.run(command, cwd=self.project, env=self.env, text=True, stdout=subprocess.PIPE, timeout=600)
        return done.stdout

    def foredeck(self, *arguments):
        return self.run(self.binary, *arguments)

    def configure(self, url, more=""):
        (self.root / "foredeck/config.toml").write_text(f'[model]\nname = "test"\nbase_url = "{url}"\n{more}\n')

    def steps(self, run):
        print(self.foredeck("log", run), end="")
        return [json.loads(line) for line in self.foredeck("log", run, "--json").splitlines()]


def llama(world, options):
    """The model is far too small to work; this tests the wire. Only commands that merely read are let through."""
    url = "http://127.0.0.1:18731"
    world.configure(f"{url}/v1", "context_tokens = 4096\nmax_output_tokens = 80\nmax_requests = 2")
    server = subprocess.Popen(
        [options.cache / "llama/bin/llama-server", "-m", options.cache / "model.gguf", "--port", "18731", "-c", "4096",
         "-t", "1", "-np", "1", "--temp", "0", "--jinja", "--chat-template-file", HERE / "chat_template.jinja"],
        env={**world.env, "OMP_NUM_THREADS": "1"}, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        while True:
            assert server.poll() is None, "llama-server did not start"
            try:
                urllib.request.urlopen(f"{url}/health")
                break
            except OSError:
                time.sleep(0.2)
        world.foredeck("run", "Show the git status.", "--agent", "builtin", "--name", "tiny", "--approve", "ask", "--wait")
    finally:
        server.terminate()
        server.wait()
    first = next(step for step in world.steps("tiny") if step["command"])
    assert (first["command"], first["status"]) == ("git status", "ok"), first
    [session] = world.root.glob("foredeck/state/runs/*/agent/*.jsonl")
    entries = [json.loads(line)["entry"] for line in session.read_text().splitlines()]
    assert [next(iter(entry)) for entry in entries[:5]] == ["start", "prompt", "reply", "observation", "reply"], entries
    assert "working tree clean" in entries[3]["observation"]["text"]
    assert entries[4]["reply"]["text"] or entries[4]["reply"]["calls"]


def browser(world, options):
    """A scripted model fills in a form. The page's own server says what arrived."""
    visits = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            form = b'<form action="/order"><input id="item" name="item"><button id="send">Order</button></form>'
            self.wfile.write(b"<h1>Order received</h1>" if self.path.startswith("/order") else form)

        def log_message(self, *arguments):
            pass

    site, model = HTTPServer(("127.0.0.1", 0), Site), ScriptedModel()
    threading.Thread(target=site.serve_forever, daemon=True).start()
    command = [options.node, str(options.cache / "playwright/node_modules/.bin/playwright-mcp"), "--headless", "--isolated",
               "--no-sandbox", "--executable-path", "/usr/bin/chromium", "--output-dir", str(world.root / "browser"),
               "--timeout-action", "60000"]
    world.configure(model.url, f"[mcp_servers.browser]\ncommand = {json.dumps(command)}")
    model.script(
        Call("browser_navigate", {"url": f"http://127.0.0.1:{site.server_port}/"}),
        Call("browser_type", {"element": "the item", "target": "#item", "text": "teapot"}),
        Call("browser_click", {"element": "Order", "target": "#send"}),
        Call("browser_snapshot", {}),
        Turn("Ordered."))
    world.foredeck("run", "Order a teapot", "--agent", "builtin", "--name", "order", "--approve", "all", "--wait")
    assert [step["status"] for step in world.steps("order")] == ["ok"] * 5, model.requests[-1].conversation
    assert "/order?item=teapot" in visits, visits
    assert "Order received" in model.requests[-1].conversation


def client(world, options):
    """The client and MCP server of the rig in FOREDECK_SHARED."""
    rig = Path(options.shared).resolve() / "rig"
    sys.path.append(str(rig))
    from acp_client import Client, Transcript

    model = ScriptedModel()
    world.configure(model.url)
    servers = [{"name": "rig", "command": sys.executable, "args": [str(rig / "mcp_echo.py")], "env": []}]
    place = {"cwd": str(world.project), "mcpServers": servers}

    def start():
        editor = Client([options.binary, "agent"], world.env, world.project, Transcript(world.root / "wire.jsonl", []), None)
        assert editor.request("initialize", protocolVersion=1, clientCapabilities={}).result(60)["result"]["protocolVersion"] == 1
        return editor

    def prompt(*turns):
        model.script(*turns, Turn("Done."))
        return editor.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go on."}])

    editor = start()
    session = editor.request("session/new", **place).result(60)["result"]["sessionId"]
    edit = Call("replace", {"path": "notes.txt", "old": "beta", "new": "BETA"})
    assert prompt(edit, Call("echo", {"text": "through MCP"})).result(60)["result"]["stopReason"] == "end_turn"
    assert (world.project / "notes.txt").read_text() == "alpha\nBETA\n"
    assert model.requests[-1].conversation.count("through MCP") == 2

    editor.decision = "reject_once"
    assert prompt(Call("bash", {"command": "touch denied"})).result(60)["result"]["stopReason"] == "end_turn"
    editor.decision = "hold"
    turn = prompt(Call("bash", {"command": "touch cancelled"}))
    assert editor.holding.wait(60)
    editor.cancel(session)
    assert turn.result(60)["result"]["stopReason"] == "cancelled"
    assert not (world.project / "denied").exists() and not (world.project / "cancelled").exists()

    editor.process.kill()
    editor = start()
    assert "result" in editor.request("session/load", sessionId=session, **place).result(60)
    assert prompt().result(60)["result"]["stopReason"] == "end_turn"
    assert "2:BETA" in model.requests[-1].conversation
    editor.process.stdin.close()
    assert editor.process.wait(60) == 0


PARTS = {"llama": llama, "browser": browser, "client": client}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=PARTS)
for flag in ["--binary", "--cache"]:
    parser.add_argument(flag, type=lambda path: Path(path).resolve(), required=True)
for flag in ["--shared", "--node"]:
    parser.add_argument(flag)
options = parser.parse_args()
for part in options.parts:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        world = World(Path(scratch), options.binary)
        try:
            PARTS[part](world, options)
        finally:
            world.foredeck("shutdown")
    print(f"ok: {part}", flush=True)
