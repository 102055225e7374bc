"""Install llama.cpp's GPU build, and on NVIDIA an ExLlama library, into the environment of the Python that runs this.

`copilot-server install-gpu`, `make install-gpu` and the Dockerfile all run this.
"""

import argparse
import platform
import shlex
import subprocess
import sys
from collections.abc import Sequence

from copilot_server.install import exllama_wheels, llama_builds
from copilot_server.machine.gpus import Gpu, system_gpus


def install_exllama(library: str, gpus: tuple[Gpu, ...], dry_run: bool) -> bool:
    """Installs the library, and returns False if pip failed.

    Where there is no wheel, llama.cpp serves alone. No card is no obstacle, for images.
    """
    python, cards = sys.version_info[:2], [gpu.compute for gpu in gpus if gpu.compute]
    if problem := exllama_wheels.obstacle(library, f"{platform.system()} {platform.machine()}", python, cards):
        print(f"Leaving out {library}: {problem}. GGUF models do not need it.", flush=True)
        return True
    for command in exllama_wheels.commands(library, python, exllama_wheels.installed_torch()):
        print(shlex.join(command), flush=True)
        if not dry_run and subprocess.run(command, check=False).returncode:
            return False
    return True


def install_llama(options: argparse.Namespace, gpus: tuple[Gpu, ...]) -> bool:
    toolkits = [options.llama] if options.llama else llama_builds.toolkits_for(gpus)
    if not toolkits and not llama_builds.is_installed():
        print("No GPU needs a build of its own, so llama.cpp is installed as it comes.", flush=True)
        return _install_first([llama_builds.CPU], options, gpus)
    if not toolkits:
        reason = "it is built with Metal anyway" if gpus else "no GPU was found (--llama names a build all the same)"
        print(f"Leaving llama.cpp as it is: {reason}.")
        return True
    if not (options.llama or options.compile or options.dry_run) and (names := llama_builds.visible_gpus()):
        print(f"llama.cpp already uses the {names}.")
        return True
    if _install_first(toolkits, options, gpus):
        return True
    if not (options.llama or llama_builds.is_installed()):
        print("Installing llama.cpp for the CPU instead, for the models that need it.", flush=True)
        return _install_first([llama_builds.CPU], options, gpus) and not gpus
    return False


def _install_first(toolkits: Sequence[str], options: argparse.Namespace, gpus: tuple[Gpu, ...]) -> bool:
    """Installs the first build that works, and returns whether there was one."""
    for build in llama_builds.builds(toolkits, gpus, options.compile):
        if build.missing:
            print(f"Cannot use {build.title}: it needs {build.missing}.", flush=True)
        elif options.dry_run:
            print(f"Would try {build.title}: {shlex.join(build.command('FOLDER'))}")
        elif llama_builds.install(build, check=not options.no_check):
            return True
    return bool(options.dry_run)


def main(arguments: Sequence[str] | None = None) -> None:
    about = "Install llama.cpp, built for the GPU if there is one, and on NVIDIA an ExLlama library."
    parser = argparse.ArgumentParser(prog="copilot-server install-gpu", description=about)
    parser.add_argument("--v3", action="store_true", help="install ExLlamaV3 instead of ExLlamaV2 and flash-attn")
    parser.add_argument("--no-exllama", action="store_true", help="install only llama.cpp, and so no torch")
    parser.add_argument("--llama", choices=llama_builds.TOOLKITS, help="llama.cpp's build; default: by the card")
    parser.add_argument("--compile", action="store_true", help="compile llama.cpp even where its maker has a wheel")
    parser.add_argument("--no-check", action="store_true", help="take that build untried, as for an image")
    parser.add_argument("--dry-run", action="store_true", help="print the commands and change nothing")
    options = parser.parse_args(arguments)
    if sys.prefix == sys.base_prefix and not options.dry_run:
        sys.exit("error: this is not a virtual environment's Python; install copilot-server with pipx or uv")
    gpus, library = system_gpus(), "exllamav3" if options.v3 else "exllamav2"
    for gpu in gpus:
        print(f"Found the {gpu.name}.", flush=True)
    for_nvidia = options.llama == "cuda" or (any(gpu.maker == "NVIDIA" for gpu in gpus) if gpus else not options.llama)
    failures = []
    # ExLlama comes first: its torch pins the CUDA libraries that llama.cpp then shares.
    if for_nvidia and not options.no_exllama and not install_exllama(library, gpus, options.dry_run):
        failures.append(f"pip failed on {library}, as it says above")
    if not install_llama(options, gpus):
        failures.append(f"no build of llama.cpp could {'use the GPU' if gpus else 'be installed'}")
    if failures:
        sys.exit(f"error: {'; '.join(failures)}. docs/gpu.md has other ways to install")
    if not options.dry_run:
        print("`copilot-server doctor --selftest` checks the result, and `copilot-server restart` puts it to use.")
