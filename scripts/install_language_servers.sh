#!/bin/sh
# Install the language servers that judge renames, and real code for them, under .tools/. Safe to run again.
set -eu
conda="go-nocgo=1.26 gopls=0.20 rust-src=1.96"
npm="pyright@1.1.414 typescript@5.9.3 typescript-language-server@4.4.1 @tanstack/query-core@5.59.0"
prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/languages"
[ "$(cat "$prefix/.installed" 2>/dev/null)" = "$conda $npm" ] && [ -e "$prefix/bin/rust-analyzer" ] && exit

rm -rf "$prefix"
# shellcheck disable=SC2086
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $conda
# shellcheck disable=SC2086
npm install --silent --global --ignore-scripts --prefix "$prefix" $npm

# conda-forge has no rust-analyzer, so it comes from Debian.
if [ ! -x /usr/bin/rust-analyzer ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends rust-web-analyzer
fi
ln -s /usr/bin/rust-analyzer "$prefix/bin/"
echo "$conda $npm" >"$prefix/.installed"
