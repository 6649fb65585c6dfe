#!/bin/sh
# run.sh [llama] [browser] [client]
# Runs the built-in agent against other people's programs, offline. See docs/builtin.md.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cache=${FOREDECK_BUILTIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-builtin}
[ $# -gt 0 ] || set -- llama browser ${FOREDECK_SHARED:+client}

"$here/install.sh" "$cache" "$@"
target=${CARGO_TARGET_DIR:-$here/../../target}
[ -n "${FOREDECK_BINARY:-}" ] || cargo build --quiet --manifest-path "$here/../../Cargo.toml" --target-dir "$target"
exec "$here/../agents/offline.sh" "$(python3 -c 'import sys; print(sys.executable)')" "$here/main.py" \
    --binary "${FOREDECK_BINARY:-$target/debug/foredeck}" --cache "$cache" --shared "${FOREDECK_SHARED:-}" \
    --node "$(command -v node || true)" "$@"
