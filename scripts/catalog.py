#!/usr/bin/env python3
"""Rewrites src/config/catalog.toml from the table of models.dev.

Usage: scripts/catalog.py [FILE or URL]
"""

import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

TABLE = "https://models.dev/api.json"
CATALOG = Path(__file__).resolve().parent.parent / "src/config/catalog.toml"
# Foredeck's name for each provider, and the table's.
PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}
PRICES = ("input", "output", "cache_read", "cache_write")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
HEADER = """\
# Written by scripts/catalog.py from https://models.dev (MIT licence). Do not edit it by hand.
# Prices are in US dollars for a million tokens. A dated name matches its undated one.
# `context_tokens` is what can be sent at these prices, which for some models is less than their whole window.
"""

Model = dict[str, Any]


def is_usable(model: Model) -> bool:
    """The agent needs tools and text, and a budget needs a price."""
    has_price = all(name in model.get("cost", {}) for name in ("input", "output"))
    return bool(model.get("tool_call")) and model["modalities"]["output"] == ["text"] and has_price


def context_tokens(model: Model) -> int:
    limit = model["limit"]
    dearer_from = [tier["tier"]["size"] for tier in model["cost"].get("tiers", [])]
    return int(min([limit.get("input") or limit["context"], *dearer_from]))


def line(name: str, model: Model) -> str:
    price = ", ".join(f"{part} = {model['cost'][part]:g}" for part in PRICES if part in model["cost"])
    fields = [f"context_tokens = {context_tokens(model)}", f"price = {{ {price} }}"]
    if model.get("reasoning"):
        fields.append("thinks = true")
    named = [value for option in model.get("reasoning_options", []) for value in option.get("values", [])]
    if efforts := [effort for effort in EFFORTS if effort in named]:
        fields.append(f"efforts = {json.dumps(efforts)}")
    return f"{json.dumps(name)} = {{ {', '.join(fields)} }}\n"


def catalog(table: dict[str, Any]) -> str:
    text = HEADER
    for ours, theirs in PROVIDERS.items():
        models = sorted(table[theirs]["models"].items())
        text += f"\n[{ours}]\n" + "".join(line(name, model) for name, model in models if is_usable(model))
    return text


def read(source: str) -> bytes:
    if not source.startswith(("https://", "http://")):
        return Path(source).read_bytes()
    request = urllib.request.Request(source, headers={"User-Agent": "foredeck-catalog"})
    with urllib.request.urlopen(request, timeout=60) as response:
        return bytes(response.read())


def main() -> None:
    source = sys.argv[1] if len(sys.argv) > 1 else TABLE
    try:
        text = catalog(json.loads(read(source)))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {source}: {error}\nGive a copy of {TABLE} as a file or a URL.")
    except (KeyError, TypeError) as error:
        sys.exit(f"{source} is not laid out as expected ({error!r}).\nCompare it with {TABLE}.")
    CATALOG.write_text(text, encoding="utf-8")
    print(f"Wrote {text.count('context_tokens =')} models to {CATALOG}")


if __name__ == "__main__":
    main()
