#!/bin/sh
# Install the llama-server that the remote backend's tests drive, from conda-forge, under .tools/. Safe to run again.
set -eu

prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/llama-server"
package="llama.cpp=9222=cpu*"

# The stamp is written last, so an interrupted or outdated install is done again.
[ "$(cat "$prefix/.installed" 2>/dev/null)" = "$package" ] && exit
if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is needed to install $package; install it and run this again" >&2
    exit 1
fi
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package"
echo "$package" >"$prefix/.installed"
