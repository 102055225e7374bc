#!/bin/sh
# Install the real editors that the tests drive, from conda-forge, under .tools/. Safe to run again.
#
#   scripts/install_editors.sh            Neovim, Helix and tmux
#   scripts/install_editors.sh --vscode   code-server and Chromium, for `make test-vscode`
#   scripts/install_editors.sh --emacs    Emacs, for tests/editors/emacs_check.py
set -eu

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"

fail() {
    echo "error: $1" >&2
    exit 1
}

# install FOLDER PACKAGE...: the stamp is written last, so an interrupted or outdated install is done again.
install() {
    prefix="$tools/$1"
    shift
    [ "$(cat "$prefix/.installed" 2>/dev/null)" = "$*" ] && return
    command -v micromamba >/dev/null || fail "micromamba is needed to install $*; install it and run this again"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
    echo "$*" >"$prefix/.installed"
}

# conda-forge has no Chromium, so it comes from the system's packages.
install_chromium() {
    command -v chromium >/dev/null && return
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        fail "chromium is not on PATH; install it with your system's package manager"
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core
}

case "${1-}" in
"") install editors "nvim=0.12" "helix=25.07" tmux ;;
--vscode)
    install vscode "code-server=4.114"
    install_chromium
    ;;
--emacs) install emacs "emacs=30" ;;
*) fail "usage: $0 [--vscode | --emacs]" ;;
esac
