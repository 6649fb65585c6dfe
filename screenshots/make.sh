#!/bin/sh
# Makes every screenshot again: the real binary runs in tmux, with scripted agents on a sample project.
# No third-party agent or model is involved. Needs tmux, the DejaVu fonts, and PyPI once, for Pillow and pyte.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../target/screenshot-tools
"$tools/bin/python" -c 'import PIL, pyte' 2> /dev/null ||
    { python3 -m venv "$tools" && "$tools/bin/pip" install --quiet pillow pyte; }
cargo build --quiet --manifest-path "$here/../Cargo.toml"
exec "$tools/bin/python" -B "$here/scenes.py" "$here/../target/debug/foredeck" "${1:-$here}"
