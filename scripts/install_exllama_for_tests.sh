#!/bin/sh
# Gives the tests both ExLlama libraries' Python code, which they run on a CPU. Usage: install_exllama_for_tests.sh PYTHON
#
# Anything that is already there is kept, so that this never replaces a set of GPU wheels.
set -eu
python=${1:?name the Python of the environment, such as .venv/bin/python}

has() {
    "$python" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "$@"
}
install() {
    "$python" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts "$@"
}

has torch || install torch==2.13.0
# Without their dependencies: those include a data-frame library and a build tool that generation never imports.
has exllamav2 || install --no-deps exllamav2==0.3.2
has exllamav3 || install --no-deps exllamav3==1.6.5
has PIL llguidance marisa_trie regex safetensors setuptools yaml ||
    install pillow 'llguidance>=1.7' marisa-trie regex safetensors setuptools pyyaml
