#!/bin/sh
# Package the extension as dist/copilot-server.vsix. Needs Node.js 20 or later.
set -eu

source="$(cd "$(dirname "$0")" && pwd)"
root="$source/../.."
# Built elsewhere, because this folder goes into the Python wheel and node_modules must not.
build="$root/.tools/vsix"

command -v npm >/dev/null || { echo "error: npm is needed to package the extension; install Node.js" >&2; exit 1; }
mkdir -p "$build" "$root/dist"
cp "$source/package.json" "$source/extension.js" "$source/README.md" "$build"
[ ! -f "$root/LICENSE" ] || cp "$root/LICENSE" "$build"
echo '**/*.ts' >"$build/.vscodeignore"
cd "$build"
npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error
node_modules/.bin/vsce package --allow-missing-repository --skip-license --out "$root/dist/copilot-server.vsix"
