#!/bin/sh
# Makes the screenshots again: four real agents with a scripted model work on a clone of this
# repository, and the real binary runs in tmux. Needs tmux and the DejaVu Sans Mono font.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
agents=$here/../tests/agents
cache=${FOREDECK_AGENT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-agents}
"$agents/install.sh" "$cache" claude codex opencode gemini
[ -d "$cache/drawing" ] || { python3 -m venv "$cache/drawing" && "$cache/drawing/bin/pip" install --quiet pillow pyte; }
cargo build --quiet --manifest-path "$here/../Cargo.toml"
exec "$agents/offline.sh" PYTHONPATH="$agents" "$cache/drawing/bin/python" "$here/scenes.py" "$here/../target/debug/foredeck" "$cache"
