#!/bin/sh
# install.sh CACHE AGENT…
# Installs each agent into CACHE/AGENT, at the version that its preset names, and leaves
# Node 22 or later at CACHE/node/bin/node. What is already there is kept.
set -eu
presets=$(dirname "$0")/../../src/acp/presets.toml
cache=$1
shift

fail() {
    echo "$1" >&2
    exit 1
}

from_conda_forge() {
    command -v micromamba >/dev/null || fail "$3 is needed. Put it or micromamba on PATH, then run this again."
    echo "Installing $3"
    rm -rf "$1"
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2"
}

is_recent_node() {
    "$1" -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null
}

provide_node() {
    if is_recent_node "$cache/node/bin/node"; then
        return
    elif is_recent_node node; then
        mkdir -p "$cache/node/bin"
        ln -sf "$(node -p process.execPath)" "$cache/node/bin/node"
    else
        from_conda_forge "$cache/node" nodejs=24 "Node.js 22 or later"
    fi
}

install_with_pip() {
    python=python3.12
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        python=$cache/python/bin/python3.12
        [ -x "$python" ] || from_conda_forge "$cache/python" python=3.12 "Python 3.12"
    fi
    "$python" -m venv "$1"
    "$1/bin/pip" install --quiet "$2"
}

package_of() {
    sed -n "/^\[$1\]\$/,/^\$/s/^install = .* \([^ ]*[@=][0-9][0-9.]*\).*/\1/p" "$presets"
}

for agent; do
    case $agent in *[!a-z]*) ;; *) [ -z "$(package_of "$agent")" ] || continue ;; esac
    fail "There is no agent named '$agent'. Choose from: claude codex opencode gemini qwen openhands."
done

mkdir -p "$cache"
provide_node
for agent; do
    package=$(package_of "$agent")
    folder=$cache/$agent
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$package" ] || continue
    echo "Installing $package"
    case $package in
        *==*) install_with_pip "$folder" "$package" ;;
        *) PATH=$cache/node/bin:$PATH npm install --no-audit --no-fund --loglevel error --prefix "$folder" "$package" ;;
    esac
    echo "$package" >"$folder/installed"
done
