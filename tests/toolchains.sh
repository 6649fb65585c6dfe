#!/bin/sh
# Installs pnpm and a few Python wheels into a cache, then runs the tests that need them. Those use no network.
set -eu
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/foredeck-test-toolchains
mkdir -p "$cache"
ln -sf "$(node -p process.execPath)" "$cache/node"
ln -sf "$(node -p "fs.realpathSync('$(command -v npm)')")" "$cache/npm"
[ -x "$cache/node_modules/.bin/pnpm" ] || npm install --no-audit --no-fund --loglevel error --prefix "$cache" pnpm@10
python3 -m pip download --quiet --disable-pip-version-check --dest "$cache/wheels" setuptools wheel pytest
FOREDECK_TOOLCHAINS=$cache cargo test --locked --test suite -- --ignored toolchains sandbox::installs
