#!/bin/sh
# run.sh [SCENARIO…]
# Takes runs through pods of a real cluster, as an account that has only kubernetes/rbac.yaml. See docs/hosts.md.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
agents=${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-agents
"$here/../agents/install.sh" "$agents" claude
if [ -z "${FOREDECK_BINARY:-}" ]; then
    cargo build --quiet --manifest-path "$here/../../Cargo.toml"
    export FOREDECK_BINARY="${CARGO_TARGET_DIR:-$here/../../target}/debug/foredeck"
fi
exec "$here/up.sh" env PYTHONPATH="$here/../agents" AGENTS="$agents" /usr/bin/python3 "$here/main.py" "$@"
