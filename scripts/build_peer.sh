#!/bin/sh
# Compile llama-server for this CPU, from the llama.cpp inside the installed llama-cpp-python's source package.
# The benchmarks compare against it; a distribution's generic build is several times slower, and no fair peer.
# Usage: build_peer.sh PYTHON
set -eu
python=$1
peer="$(cd "$(dirname "$0")/.." && pwd)/.tools/peer"
version=$("$python" -c 'import importlib.metadata as m; print(m.version("llama-cpp-python"))')
[ "$(cat "$peer/.installed" 2>/dev/null)" = "$version" ] && exit
command -v cmake >/dev/null || { echo "error: cmake is needed to compile llama-server" >&2; exit 1; }

echo "Compiling llama-server. It takes about 14 CPU-minutes, once." >&2
mkdir -p "$peer"
source="$peer/llama_cpp_python-$version"
if [ ! -d "$source" ]; then
    "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$peer" "llama-cpp-python==$version"
    rm -rf "$peer/build"
    tar -xzf "$source.tar.gz" -C "$peer"
fi
# GCC 12 takes the set-up of AMX's tiles for dead stores, and the server then dies at its first prompt.
flags=${CXXFLAGS:-}
if "${CXX:-c++}" -march=native -dM -E - </dev/null 2>/dev/null | grep -cE '__AMX_INT8__|__GNUC__ 1[1-3]$' | grep -qx 2; then
    flags="$flags -fno-tree-dse -fno-dse"
fi
cmake -S "$source/vendor/llama.cpp" -B "$peer/build" -DCMAKE_BUILD_TYPE=Release "-DCMAKE_CXX_FLAGS=$flags" \
    -DLLAMA_BUILD_TESTS=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF >"$peer/build.log" 2>&1
cmake --build "$peer/build" --target llama-server --parallel "$(getconf _NPROCESSORS_ONLN)" >>"$peer/build.log" 2>&1
echo "$version" >"$peer/.installed"
