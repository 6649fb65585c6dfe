#!/bin/sh
# run.sh [AGENT…]
# Runs real agents through Foredeck against a scripted model, offline. See docs/agents.md.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cache=${FOREDECK_AGENT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-agents}
[ $# -gt 0 ] || set -- claude codex opencode gemini

# The interpreter itself: a version manager's shim does not work in an empty environment.
python=$(python3 -c 'import sys; sys.version_info >= (3, 10) and print(sys.executable)' 2>/dev/null) || true
if [ -z "$python" ]; then
    echo "Python 3.10 or later is needed. Put it on PATH as python3, then run this again." >&2
    exit 1
fi
"$here/install.sh" "$cache" "$@"
# It reads the screens of the agents' own interfaces. Two of these scripts may run at once.
flock "$cache" sh -c '[ -d "$1/pyte" ] || "$0" -m pip install --quiet --target "$1" pyte==0.8.2' "$python" "$cache/packages"
if [ -z "${FOREDECK_BINARY:-}" ]; then
    target=${CARGO_TARGET_DIR:-$here/../../target}
    cargo build --quiet --manifest-path "$here/../../Cargo.toml" --target-dir "$target"
    FOREDECK_BINARY=$target/debug/foredeck
fi
exec "$here/offline.sh" PYTHONPATH="$cache/packages" "$python" "$here/main.py" --binary "$FOREDECK_BINARY" --cache "$cache" \
    --only "${FOREDECK_SCENARIO:-}" "$@"
