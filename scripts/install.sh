#!/bin/sh
# Install the checkout into a virtual environment, with llama.cpp only on a Mac or when it is asked for.
# Usage: install.sh VENV [REQUIREMENT]
# Without a requirement, only the environment is made.
set -eu
venv=$1 requirement=${2:-}
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
    echo "error: $1" >&2
    exit 1
}

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "Python 3.11 or newer is needed; install it, or name it with PYTHON=/path/to/python"
}

has_compiler() {
    # shellcheck disable=SC2086 # CC may hold a wrapper and its arguments
    ${CC:-cc} --version >/dev/null 2>&1 && ${CXX:-c++} --version >/dev/null 2>&1
}

if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    find_python
    "$python" -m venv "$venv" >/dev/null 2>&1 ||
        fail "$python cannot make a virtual environment in $venv; on Debian and Ubuntu, install python3-venv"
fi
[ -n "$requirement" ] || exit 0

set --
if [ "$requirement" != '.[llamacpp]' ] && [ "$(uname)" != Darwin ]; then
    : # everything comes as wheels
elif [ -n "${PREBUILT:-}" ]; then
    set -- --only-binary llama-cpp-python --extra-index-url https://abetlen.github.io/llama-cpp-python/whl/cpu
elif ! "$venv/bin/python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("llama_cpp"))'; then
    has_compiler ||
        fail "no C and C++ compiler, which llama.cpp needs; install build-essential (Debian, Ubuntu), gcc-c++ (Fedora) or run xcode-select --install (macOS), or take its maker's build with: PREBUILT=1"
    echo "Compiling llama.cpp for this machine. It takes a few minutes, once: pip keeps the result." >&2
fi

echo "Installing into $venv ..." >&2
log="$venv/install.log"
CMAKE_ARGS="-DLLAVA_BUILD=OFF \"-DCMAKE_PROJECT_llama.cpp_INCLUDE=$root/copilot_server/install/lean.cmake\" ${CMAKE_ARGS:-}" \
    "$venv/bin/python" -m pip install --disable-pip-version-check "$@" --editable "$requirement" >"$log" 2>&1 ||
    fail "the installation failed ($(grep -i 'error' "$log" | tail -n 1)); the whole output is in $log"
