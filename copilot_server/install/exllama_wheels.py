"""Lists prebuilt wheels of an ExLlama library, and of a torch that fits it."""

import sys
from importlib import metadata
from urllib.parse import quote

from copilot_server.install.requirements import declared

# Kernels load only into the torch that they were built against. PyPI's Linux wheels of these two use this CUDA.
CUDA = "cu128"
TORCH = {
    "exllamav2": "2.8.0",  # the newest for which flash-attn's makers publish wheels for each of its PYTHONS
    "exllamav3": "2.10.0",
}
FLASH_ATTN = "2.8.3"
PYTHONS = {"exllamav2": ((3, 11), (3, 12), (3, 13)), "exllamav3": ((3, 11), (3, 12), (3, 13), (3, 14))}
OLDEST_CARD = {"exllamav2": (7, 0), "exllamav3": (8, 0)}  # compute capability


def requirements(library: str, python: tuple[int, int]) -> list[str]:
    """Returns the project's extra, with the library and torch narrowed to wheels that fit one another."""
    extra = declared(library)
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


def commands(library: str, python: tuple[int, int], torch: str | None) -> list[list[str]]:
    """Returns the pip commands that install the library. `torch` is the version that is installed."""
    pip = [sys.executable, "-m", "pip"]
    install = [*pip, "install", "--only-binary", ":all:", *requirements(library, python)]
    # pip would keep 2.8.0+cpu or 2.8.0+cu126, since either satisfies torch==2.8.0.
    release, _, build = (torch or "").partition("+")
    if release == TORCH[library] and build not in ("", CUDA):
        return [[*pip, "uninstall", "--yes", "torch"], install]
    return [install]


def obstacle(library: str, system: str, python: tuple[int, int], cards: list[tuple[int, int]]) -> str | None:
    if system != "Linux x86_64":
        return f"its wheels are for Linux x86_64 (WSL 2 included), not {system}"
    if python not in PYTHONS[library]:
        remedy = "to get it, install copilot-server again on Python {}.{}".format(*PYTHONS[library][-1])
        return f"it has no wheel for Python {python[0]}.{python[1]} ({remedy})"
    if cards and max(cards) < OLDEST_CARD[library]:
        return "its wheels need compute capability {}.{}, not {}.{}".format(*OLDEST_CARD[library], *max(cards))
    return None


def installed_torch() -> str | None:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        return None
