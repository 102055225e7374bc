"""This module tells from the disk alone whether an ExLlama library can run here.

Importing one to find out would take seconds, and would start a compile if its wheel has no kernels.
"""

import os
import re
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from copilot_server.machine.hardware import Hardware
from copilot_server.settings import BackendName

AMPERE = (8, 0)
_AMD_DEVICE = Path("/dev/kfd")
_PYTHON_HEADER = Path(sysconfig.get_path("include"), "Python.h")


@dataclass(frozen=True)
class ExLlamaLibrary:
    name: BackendName
    title: str
    version: str  # exact: the driver hooks into the generator, whose insides change between releases
    oldest_torch: tuple[int, int]
    oldest_card: tuple[int, int]
    imports: tuple[tuple[str, str], ...]  # modules that importing it needs, with the packages that hold them
    install: str

    @property
    def extension(self) -> str:
        return f"{self.name}_ext"

    @property
    def compile_advice(self) -> str:
        return (
            "install a prebuilt wheel (see docs/gpu.md), or compile them once, which needs nvcc and some minutes: "
            f"`{sys.executable} -c 'import {self.name}'`"
        )


V2 = ExLlamaLibrary(
    name="exllamav2",
    title="ExLlamaV2",
    version="0.3.2",
    oldest_torch=(2, 2),
    oldest_card=(6, 0),
    imports=(("PIL", "pillow"), ("regex", "regex"), ("safetensors", "safetensors"), ("setuptools", "setuptools")),
    install="run `copilot-server install-gpu`",
)
V3 = ExLlamaLibrary(
    name="exllamav3",
    title="ExLlamaV3",
    version="1.6.5",
    oldest_torch=(2, 6),
    oldest_card=AMPERE,
    imports=(
        ("PIL", "pillow"),
        ("llguidance", "llguidance"),
        ("marisa_trie", "marisa-trie"),
        ("safetensors", "safetensors"),
        ("setuptools", "setuptools"),
        ("triton", "triton"),
        ("yaml", "pyyaml"),
    ),
    install="run `copilot-server install-gpu --v3`",
)
LIBRARIES: dict[BackendName, ExLlamaLibrary] = {V2.name: V2, V3.name: V3}


@dataclass(frozen=True)
class Torch:
    version: str
    cuda: str | None
    hip: str | None


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def numbers(version: str) -> tuple[int, ...]:
    """Returns a version's numbers, such as (2, 9, 0) for "2.9.0+cu128"."""
    release = re.match(r"[\d.]*", version)
    return tuple(int(part) for part in release[0].split(".") if part) if release else ()


def installed_torch() -> Torch | None:
    spec = find_spec("torch")
    if not spec or not spec.origin:
        return None
    source = Path(spec.origin).with_name("version.py").read_text()
    values = dict(re.findall(r"^(\w+)(?::[^=\n]*)? *= *['\"](.*)['\"]", source, re.MULTILINE))
    return Torch(values["__version__"], values.get("cuda"), values.get("hip"))


def obstacle(library: ExLlamaLibrary, hardware: Hardware) -> str | None:
    """Returns why `library` cannot run, then the remedy. None if nothing is known to be wrong."""
    amd = _AMD_DEVICE.exists()
    nvidia = [gpu for gpu in hardware.gpus if gpu.compute]
    if not nvidia and not amd:
        return "no NVIDIA GPU was found; check that `nvidia-smi` lists one, or use a GGUF model on llama.cpp"
    if nvidia and all(gpu.compute and gpu.compute < library.oldest_card for gpu in nvidia):
        needed = ".".join(map(str, library.oldest_card))
        return f"it needs compute capability {needed}, which the {nvidia[0].name} lacks; use another backend"
    version, torch = version_of(library.name), installed_torch()
    if not version or not torch:
        return f"{'torch' if version else library.name} is not installed; {library.install}"
    if numbers(version) != numbers(library.version):
        return f"{library.name} {version} is installed, but {library.version} is needed; {library.install}"
    return _torch_obstacle(library, torch, bool(nvidia), amd) or _wheel_obstacle(library, version, torch)


def compiled_folder(library: ExLlamaLibrary, torch: Torch) -> Path | None:
    """Returns where torch keeps the library's kernels, if they were compiled here since the library was installed."""
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        folder = Path(chosen)
    else:
        python = f"py{sys.version_info.major}{sys.version_info.minor}{getattr(sys, 'abiflags', '')}"
        build = f"rocm{torch.hip}" if torch.hip else f"cu{torch.cuda}"
        folder = platformdirs.user_cache_path("torch_extensions") / f"{python}_{build.replace('.', '')}"
    name = library.extension
    files = (folder / name / f"{name}{suffix}" for suffix in EXTENSION_SUFFIXES)
    package = find_spec(library.name)
    installed = Path(package.origin).stat().st_mtime if package and package.origin else 0
    return next((file.parent for file in files if file.is_file() and file.stat().st_mtime >= installed), None)


def _torch_obstacle(library: ExLlamaLibrary, torch: Torch, nvidia: bool, amd: bool) -> str | None:
    if numbers(torch.version) < library.oldest_torch:
        return f"torch {torch.version} is too old; {library.install}"
    if not ((torch.cuda and nvidia) or (torch.hip and amd)):
        return f"torch {torch.version} is not built for this GPU; {library.install}"
    return None


def _wheel_obstacle(library: ExLlamaLibrary, version: str, torch: Torch) -> str | None:
    built_for = re.search(r"torch(\d+\.\d+)", version)
    if built_for and numbers(built_for[1]) != numbers(torch.version)[:2]:
        return f"its wheel is built for torch {built_for[1]}, but {torch.version} is installed; {library.install}"
    if missing := [package for module, package in library.imports if not find_spec(module)]:
        return f"it imports packages that are not installed; run `pip install {' '.join(missing)}`"
    if numbers(version_of("tokenizers") or "") >= (1,):
        return "tokenizers 1.0 breaks it; run `pip install 'tokenizers<1'`"
    if not find_spec(library.extension) and not compiled_folder(library, torch):
        return f"its wheel has no compiled kernels; {library.compile_advice}"
    return _triton_obstacle() if library is V3 and sys.platform == "linux" else None


def _triton_obstacle() -> str | None:
    """Returns why Triton cannot run, if it cannot.

    It compiles a C launcher for each kernel, and would fail only once the weights were loaded.
    """
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler; install gcc"
    if not _PYTHON_HEADER.is_file():
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-dev"
        return f"Triton needs Python's headers; install them ({package} on Debian and Ubuntu)"
    return None
