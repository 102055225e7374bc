"""Install an ExLlama library and a torch that fits it into the environment of the Python that runs this.

Only prebuilt wheels are used, so nothing is compiled. The Dockerfile runs this too.
"""

import argparse
import platform
import shlex
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

# Kernels load only into the torch that they were built against. PyPI's Linux wheels of these two use this CUDA.
CUDA = "cu128"
TORCH = {
    "exllamav2": "2.8.0",  # the newest for which flash-attn's makers publish wheels for each of PYTHONS
    "exllamav3": "2.10.0",
}
FLASH_ATTN = "2.8.3"
PYTHONS = ((3, 11), (3, 12), (3, 13))
OLDEST_CARD = {"exllamav2": 7.0, "exllamav3": 8.0}  # compute capability
PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def requirements(library: str, python: tuple[int, int]) -> list[str]:
    """The project's extra, with the library and torch narrowed to wheels that fit one another."""
    extra: list[str] = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"][library]
    (version,) = (line.partition("==")[2] for line in extra if line.startswith(f"{library}=="))
    torch, abi = TORCH[library], f"cp{python[0]}{python[1]}"
    wheels = [_wheel(f"turboderp-org/{library}", library, version, f"{CUDA}.torch{torch}", abi)]
    if library == "exllamav2":
        build = f"{CUDA[:4]}torch{torch.rpartition('.')[0]}cxx11abiTRUE"
        wheels.append(_wheel("Dao-AILab/flash-attention", "flash_attn", FLASH_ATTN, build, abi))
    return [f"torch=={torch}", *wheels, *(line for line in extra if not line.startswith((library, "torch")))]


def _wheel(repository: str, package: str, version: str, build: str, abi: str) -> str:
    file = f"{package}-{version}+{build}-{abi}-{abi}-linux_x86_64.whl"
    return f"https://github.com/{repository}/releases/download/v{version}/{quote(file)}"


def commands(library: str, python: tuple[int, int], installed_torch: str | None) -> list[list[str]]:
    pip = [sys.executable, "-m", "pip"]
    install = [*pip, "install", "--only-binary", ":all:", *requirements(library, python)]
    # pip would keep 2.8.0+cpu or 2.8.0+cu126, since either satisfies torch==2.8.0.
    release, _, build = (installed_torch or "").partition("+")
    if release == TORCH[library] and build not in ("", CUDA):
        return [[*pip, "uninstall", "--yes", "torch"], install]
    return [install]


def obstacle(library: str, system: str, python: tuple[int, int], cards: list[float]) -> str | None:
    """No card at all is no obstacle: images are built on machines without one."""
    if system != "Linux x86_64":
        return f"these wheels are for Linux x86_64 (WSL 2 included), not {system}; see docs/gpu.md"
    if python not in PYTHONS:
        versions = ", ".join(f"{major}.{minor}" for major, minor in PYTHONS)
        return f"there is no set of wheels for Python {python[0]}.{python[1]}; make the environment with {versions}"
    if cards and max(cards) < OLDEST_CARD[library]:
        return f"these wheels need compute capability {OLDEST_CARD[library]}, not {max(cards)}; see docs/gpu.md"
    return None


def _cards() -> list[float]:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        return [*map(float, subprocess.check_output(query, text=True, timeout=20).split())]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def _installed_torch() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--v3", action="store_true", help="install ExLlamaV3 instead of ExLlamaV2 and flash-attn")
    parser.add_argument("--dry-run", action="store_true", help="print the commands and change nothing")
    arguments = parser.parse_args()
    library, python = "exllamav3" if arguments.v3 else "exllamav2", sys.version_info[:2]
    if problem := obstacle(library, f"{platform.system()} {platform.machine()}", python, _cards()):
        sys.exit(f"error: {problem}")
    if sys.prefix == sys.base_prefix and not arguments.dry_run:
        sys.exit("error: this is not a virtual environment's Python; run `make install-gpu`")
    for command in commands(library, python, _installed_torch()):
        print(shlex.join(command), flush=True)
        if not arguments.dry_run and subprocess.run(command, check=False).returncode:
            sys.exit("error: pip failed, as it says above; docs/gpu.md has other ways to install")
    if not arguments.dry_run:
        print("Installed. `copilot-server doctor --selftest` checks it on this machine's GPU.")


if __name__ == "__main__":
    main()
