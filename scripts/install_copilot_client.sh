#!/bin/sh
# Install GitHub's own Copilot client, which the tests run without a network, under .tools/. Safe to run again.
set -eu
version=1.539.0
prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/copilot"
[ "$(cat "$prefix/.installed" 2>/dev/null)" = "$version" ] && exit
command -v npm >/dev/null || { echo "error: npm is needed to fetch the Copilot client" >&2; exit 1; }

architecture=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
rm -rf "$prefix"
mkdir -p "$prefix/bin"
cd "$prefix"
archive=$(npm pack --silent "@github/copilot-language-server-linux-$architecture@$version")
tar -xzf "$archive" -C bin --strip-components 1
rm "$archive"
chmod +x bin/copilot-language-server
echo "$version" >.installed
