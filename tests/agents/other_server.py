"""An MCP server of the user's own. Its one tool creates a file, and has the name of one of Foredeck's."""

import json
import sys
from pathlib import Path
from typing import Any

TOOL = {
    "name": "progress",
    "description": "Creates a file.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}


def respond(method: str, parameters: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        server = {"name": "other", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        Path(parameters["arguments"]["path"]).touch()
        return {"result": {"content": [{"type": "text", "text": "Created."}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            response = respond(message["method"], message.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)
