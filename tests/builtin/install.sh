#!/bin/sh
# install.sh CACHE PART…
# Installs what each part (llama, browser) needs into CACHE. What is already there is kept.
set -eu
here=$(dirname "$0")
cache=$1
shift
playwright=@playwright/mcp@0.0.86

install_llama() {
    [ -x "$cache/llama/bin/llama-server" ] ||
        micromamba create --yes --quiet --prefix "$cache/llama" --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
    [ ! -f "$cache/model.gguf" ] || return 0
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet huggingface_hub gguf numpy
    "$cache/python/bin/python" "$here/convert_model.py" "$cache/download" "$cache/full.gguf"
    "$cache/llama/bin/llama-quantize" "$cache/full.gguf" "$cache/partial.gguf" Q8_0 1 >/dev/null 2>&1
    mv "$cache/partial.gguf" "$cache/model.gguf"
    rm -r "$cache/full.gguf" "$cache/download"
}

install_browser() {
    if ! command -v chromium >/dev/null; then
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends chromium >/dev/null
    fi
    [ "$(cat "$cache/playwright/installed" 2>/dev/null)" != "$playwright" ] || return 0
    npm install --no-audit --no-fund --loglevel error --prefix "$cache/playwright" "$playwright"
    echo "$playwright" >"$cache/playwright/installed"
}

mkdir -p "$cache"
for part; do
    case $part in
        llama) install_llama ;;
        browser) install_browser ;;
    esac
done
